//! Every CLIF instruction that only computes, at every type, and what its meaning allows.

use super::with_graph;
use crate::cfg::Block;
use crate::cli::setup::Setup;
use crate::cli::values::{bits_of, data_value};
use crate::dag::{Graph, Op, Trap};
use crate::fuzz::operations::typings;
use crate::meaning::{self, Bits, Concrete, Domain, Inputs};
use crate::prove::effects::effect;
use crate::prove::sample::Sampler;
use crate::target::Target;
use crate::types::Type;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::instructions::InstructionFormat as Format;
use cranelift_codegen::ir::{
    self, AbiParam, ConstantData, Function, InstBuilder, MemFlagsData, Opcode,
};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::LazyLock;

/// The results of a call, or the code of its trap.
pub type Ending = Result<Vec<DataValue>, Trap>;

/// A function of one instruction, whose operands are `v0` and up.
pub struct Operation {
    pub func: Function,
    pub graph: Graph,
}

pub static OPERATIONS: LazyLock<Vec<Operation>> = LazyLock::new(|| {
    let isa = Setup::default().isa().unwrap();
    let target = Target::new(&*isa);
    let operation = |func: Function| {
        cranelift_codegen::verify_function(&func, &*isa).ok()?;
        let graph = with_graph(&func, &target, |graph, _| graph)?;
        Some(Operation { func, graph })
    };
    functions().into_iter().filter_map(operation).collect()
});

impl Operation {
    pub fn inst(&self) -> ir::Inst {
        let layout = &self.func.layout;
        layout.first_inst(layout.entry_block().unwrap()).unwrap()
    }

    pub fn opcode(&self) -> Opcode {
        self.func.dfg.insts[self.inst()].opcode()
    }

    /// Edge and random arguments.
    pub fn arguments(&self, seed: u64) -> Vec<DataValue> {
        let mut sampler = Sampler::new(seed, Vec::new());
        let sample = |param: &AbiParam| {
            let ty = Type::from_clif(param.value_type).unwrap();
            data_value(param.value_type, sampler.value(ty.bits(), ty))
        };
        self.func.signature.params.iter().map(sample).collect()
    }

    /// Whether the meanings allow this ending, which need not match in bits that are left open.
    pub fn allows(&self, args: &[DataValue], ending: &Ending) -> bool {
        let (params, trap) = (registers(args), Cell::new(None));
        let result = |index: usize| {
            Concrete::evaluate(|domain| {
                let results = evaluate(&self.graph, domain, &params).map_err(|code| trap.set(code));
                Some(results.ok()?[index])
            })
        };
        match ending {
            Ok(results) => (registers(results).iter().enumerate()).all(|(index, got)| {
                result(index).is_some_and(|(bits, open)| (bits ^ got) & !open == 0)
            }),
            Err(code) => result(0).is_none() && trap.get() == *code,
        }
    }
}

/// The values as the graph passes them, where an i128 is two.
fn registers(values: &[DataValue]) -> Vec<u128> {
    let split = |value: &DataValue| match (value, bits_of(value)) {
        (DataValue::I128(_), bits) => vec![bits & u128::from(u64::MAX), bits >> 64],
        (_, bits) => vec![bits],
    };
    values.iter().flat_map(split).collect()
}

/// A function of one instruction. `variant` picks its immediate, while there is another.
fn function(
    opcode: Opcode,
    control: ir::Type,
    operands: &[ir::Type],
    variant: u8,
) -> Option<Function> {
    let mut func = Function::new();
    let block = func.dfg.make_block();
    func.layout.append_block(block);
    func.signature.params = operands.iter().copied().map(AbiParam::new).collect();
    let v: Vec<_> = operands
        .iter()
        .map(|&ty| func.dfg.append_block_param(block, ty))
        .collect();
    let picks: Vec<_> = (0..16)
        .map(|byte| (byte * 7 + variant % 4 * 11) % 32)
        .collect();
    let picks = func.dfg.immediates.push(ConstantData::from(picks));
    let mut cursor = FuncCursor::new(&mut func).at_bottom(block);
    let (ins, index) = (cursor.ins(), usize::from(variant));
    let has_lane = u32::from(variant) < control.lane_count();
    match opcode.format() {
        Format::Unary if variant == 0 => drop(ins.Unary(opcode, control, v[0])),
        Format::Binary if variant == 0 => drop(ins.Binary(opcode, control, v[0], v[1])),
        Format::Ternary if variant == 0 => drop(ins.Ternary(opcode, control, v[0], v[1], v[2])),
        Format::IntCompare => drop(ins.icmp(*IntCC::all().get(index)?, v[0], v[1])),
        Format::FloatCompare => drop(ins.fcmp(*FloatCC::all().get(index)?, v[0], v[1])),
        Format::BinaryImm8 if has_lane => drop(ins.BinaryImm8(opcode, control, variant, v[0])),
        Format::TernaryImm8 if has_lane => drop(ins.insertlane(v[0], v[1], variant)),
        Format::Shuffle if variant < 4 => drop(ins.shuffle(v[0], v[1], picks)),
        _ if opcode == Opcode::Bitcast && variant == 0 => {
            let little_endian = MemFlagsData::new().with_endianness(ir::Endianness::Little);
            ins.bitcast(control, little_endian, v[0]);
        }
        _ => return None,
    }
    let results = cursor
        .func
        .dfg
        .inst_results(cursor.func.layout.first_inst(block)?)
        .to_vec();
    cursor.ins().return_(&results);
    func.signature.returns = results
        .iter()
        .map(|&v| AbiParam::new(func.dfg.value_type(v)))
        .collect();
    (!results.is_empty()).then_some(func)
}

fn functions() -> Vec<Function> {
    let opcodes = Opcode::all()
        .iter()
        .filter(|&&opcode| opcode != Opcode::ExtractVector);
    let mut functions = Vec::new();
    for typed in opcodes.flat_map(|&opcode| typings(opcode)) {
        let build = |variant| function(typed.opcode, typed.ctrl, &typed.operands, variant);
        functions.extend((0..).map_while(build));
    }
    functions
}

/// What a graph of one block returns.
fn evaluate(graph: &Graph, domain: &dyn Domain, params: &[u128]) -> Result<Vec<u128>, Trap> {
    let mut values = BTreeMap::<_, Bits>::new();
    for value in graph.contents(Block::ENTRY) {
        let node = graph.node(value);
        let args = graph
            .operands(value)
            .map(|operand| values[&operand])
            .collect();
        let n = Inputs { node, domain, args };
        let bits = match (node.op, meaning::of(node.op)) {
            (Op::Intrinsic, _) => return Ok(n.args.iter().map(|arg| arg.handle()).collect()),
            (Op::Param, _) => {
                let index = graph.params(Block::ENTRY).iter().position(|&p| p == value);
                n.constant(n.width(), params[index.unwrap()])
            }
            (_, Some(meaning)) => meaning(&n),
            (_, None) => {
                let effect = effect(&n).unwrap();
                match effect.traps.iter().find(|trap| trap.0.handle() == 1) {
                    Some(&(_, code)) => return Err(code),
                    None => effect.value.unwrap(),
                }
            }
        };
        values.insert(value, bits);
    }
    unreachable!("the function returns")
}
