//! One function for each way that the verifier lets an instruction be typed.

use super::model::Extras;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::instructions::{InstructionFormat, ResolvedConstraint};
use cranelift_codegen::ir::{
    AbiParam, ConstantData, Endianness, Function, Inst, InstBuilder, MemFlagsData, Opcode,
    TrapCode, Type, types,
};
use cranelift_codegen::isa::CallConv;
use cranelift_codegen::{settings, verify_function};

/// The function takes a pointer to slots of 16 bytes: three operands, then two results.
pub const FIRST_RESULT: usize = 3;

pub struct Case {
    pub func: Function,
    pub inst: Inst,
    pub extras: Extras,
    pub args: Vec<Type>,
    pub results: Vec<Type>,
}

impl Case {
    pub fn opcode(&self) -> Opcode {
        self.func.dfg.insts[self.inst].opcode()
    }

    pub fn describe(&self) -> String {
        let inst = self.func.dfg.display_inst(self.inst);
        format!("`{inst}` from {:?} to {:?}", self.args, self.results)
    }
}

pub fn all() -> Vec<Case> {
    let flags = settings::Flags::new(settings::builder());
    let mut cases = Vec::new();
    for &opcode in Opcode::all()
        .iter()
        .filter(|&&opcode| only_computes(opcode))
    {
        let constraints = opcode.constraints();
        let controls = match constraints.ctrl_typeset() {
            Some(set) => all_types().filter(|&ty| set.contains(ty)).collect(),
            None => vec![types::INVALID],
        };
        for control in controls {
            for args in operand_types(opcode, control) {
                let built = (0..).map_while(|variant| build(opcode, control, &args, variant));
                cases.extend(built.filter(|case| verify_function(&case.func, &flags).is_ok()));
            }
        }
    }
    cases
}

/// Whether the instruction makes values from values, and at most traps besides.
fn only_computes(opcode: Opcode) -> bool {
    let constraints = opcode.constraints();
    // `extract_vector` takes only dynamic vectors, which have no size.
    let others = opcode.can_load()
        || opcode.can_store()
        || opcode.is_call()
        || opcode == Opcode::ExtractVector;
    constraints.num_fixed_results() > 0 && constraints.num_fixed_value_arguments() > 0 && !others
}

fn all_types() -> impl Iterator<Item = Type> {
    use types::*;
    let lanes = [I8, I16, I32, I64, I128, F16, F32, F64, F128].into_iter();
    let types = lanes.flat_map(|lane| [1, 2, 4, 8, 16].into_iter().filter_map(move |n| lane.by(n)));
    types.filter(|ty| ty.bits() <= 128)
}

fn operand_types(opcode: Opcode, control: Type) -> Vec<Vec<Type>> {
    let constraints = opcode.constraints();
    let mut lists = vec![Vec::new()];
    for index in 0..constraints.num_fixed_value_arguments() {
        let choices: Vec<Type> = match constraints.value_argument_constraint(index, control) {
            ResolvedConstraint::Bound(ty) => vec![ty],
            ResolvedConstraint::Free(set) => all_types().filter(|&ty| set.contains(ty)).collect(),
        };
        let longer = |list: Vec<Type>| choices.iter().map(move |&ty| [&list[..], &[ty]].concat());
        lists = lists.into_iter().flat_map(longer).collect();
    }
    lists
}

/// The variant picks a condition, a lane or a byte order. `None` means that there are no more.
fn build(opcode: Opcode, control: Type, args: &[Type], variant: usize) -> Option<Case> {
    let mut func = Function::new();
    func.signature.call_conv = CallConv::triple_default(&target_lexicon::HOST);
    func.signature.params.push(AbiParam::new(types::I64));
    let block = func.dfg.make_block();
    let slots = func.dfg.append_block_param(block, types::I64);
    let mut at = FuncCursor::new(&mut func);
    at.insert_block(block);
    let plain = MemFlagsData::new();
    let load = |(slot, &ty)| at.ins().load(ty, plain, slots, 16 * slot);
    let v: Vec<_> = (0..).zip(args).map(load).collect();

    let extras = Extras {
        big_endian: variant == 1,
        picks: [3, 31, 16, 0, 7, 7, 20, 9, 15, 1, 2, 28, 29, 12, 17, 5],
    };
    let lane = [0, args[0].lane_count() as u8 - 1].get(variant).copied();
    let (inst, _) = match (opcode.format(), variant) {
        (InstructionFormat::Unary, 0) => at.ins().Unary(opcode, control, v[0]),
        (InstructionFormat::Binary, 0) => at.ins().Binary(opcode, control, v[0], v[1]),
        (InstructionFormat::Ternary, 0) => at.ins().Ternary(opcode, control, v[0], v[1], v[2]),
        (InstructionFormat::IntAddTrap, 0) => {
            at.ins()
                .IntAddTrap(opcode, control, TrapCode::INTEGER_OVERFLOW, v[0], v[1])
        }
        (InstructionFormat::Shuffle, 0) => {
            let picks = at
                .func
                .dfg
                .immediates
                .push(ConstantData::from(&extras.picks[..]));
            at.ins().Shuffle(opcode, control, picks, v[0], v[1])
        }
        (InstructionFormat::IntCompare, _) => {
            at.ins()
                .IntCompare(opcode, control, *IntCC::all().get(variant)?, v[0], v[1])
        }
        (InstructionFormat::FloatCompare, _) => {
            at.ins()
                .FloatCompare(opcode, control, *FloatCC::all().get(variant)?, v[0], v[1])
        }
        (InstructionFormat::BinaryImm8, _) => at.ins().BinaryImm8(opcode, control, lane?, v[0]),
        (InstructionFormat::TernaryImm8, _) => {
            at.ins().TernaryImm8(opcode, control, lane?, v[0], v[1])
        }
        (InstructionFormat::LoadNoOffset, _) if control.bits() == args[0].bits() => {
            let order = *[Endianness::Little, Endianness::Big].get(variant)?;
            let flags = at
                .func
                .dfg
                .mem_flags
                .insert(plain.with_endianness(order))
                .unwrap();
            at.ins().LoadNoOffset(opcode, control, flags, v[0])
        }
        (InstructionFormat::LoadNoOffset, _) | (_, 1..) => return None,
        (format, _) => panic!("no way to build {opcode}, of format {format:?}"),
    };

    let results = at.func.dfg.inst_results(inst).to_vec();
    for (slot, &result) in (FIRST_RESULT as i32..).zip(&results) {
        at.ins().store(plain, result, slots, 16 * slot);
    }
    at.ins().return_(&[]);
    Some(Case {
        results: results
            .iter()
            .map(|&result| func.dfg.value_type(result))
            .collect(),
        args: args.to_vec(),
        func,
        inst,
        extras,
    })
}
