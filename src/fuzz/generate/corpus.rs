//! Filetests as raw material. Random code seldom hits a combine or just misses one, so
//! their instructions are spliced into programs, with small changes.

use super::Generator;
use crate::fuzz::operations::{self, Operation, TYPES};
use crate::fuzz::values::{self, one_in, pick};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{Function, Inst, InstBuilder, InstructionData, Opcode, Type, Value};
use cranelift_codegen::settings::{self, Flags};
use fastrand::Rng;

/// Longer functions test something other than a pattern.
const MAX_INSTRUCTIONS: usize = 120;

/// Replacements that turn a function into the same at other widths.
const RETYPINGS: &[&[(&str, &str)]] = &[
    &[("i32", "i64")],
    &[("i64", "i32")],
    &[("i32", "i16")],
    &[("i64", "i16")],
    &[("i32", "i8")],
    &[("i16", "i32")],
    &[("i8", "i16")],
    &[("i64", "i128")],
    &[("f32", "f64")],
    &[("f64", "f32")],
    &[("i32x4", "i16x8")],
    &[("i32x4", "i64x2")],
    &[("i16x8", "i32x4")],
    &[("i16x8", "i8x16")],
    &[("i64x2", "i32x4")],
    &[("i32x4", "i64x2"), ("i16x8", "i32x4")],
    &[("i16x8", "i8x16"), ("i32x4", "i16x8")],
    &[("f32x4", "f64x2"), ("i32x4", "i64x2")],
];

#[derive(Default)]
pub struct Corpus {
    functions: Vec<Function>,
}

impl Corpus {
    pub fn add(&mut self, function: Function) {
        if function.dfg.num_insts() <= MAX_INSTRUCTIONS && is_valid(&function) {
            self.functions.push(function);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.functions.is_empty()
    }
}

fn is_valid(function: &Function) -> bool {
    cranelift_codegen::verify_function(function, &Flags::new(settings::builder())).is_ok()
}

fn retyped(rng: &mut Rng, function: &Function) -> Option<Function> {
    let original = function.to_string();
    let fitting = RETYPINGS
        .iter()
        .filter(|pairs| original.contains(pairs[0].0));
    let pairs = rng.choice(fitting.collect::<Vec<_>>())?;
    let text = (pairs.iter()).fold(original, |text, (from, to)| text.replace(from, to));
    let function = cranelift_reader::parse_functions(&text).ok()?.pop()?;
    is_valid(&function).then_some(function)
}

/// One function on its way into a program.
struct Splice<'a> {
    source: &'a Function,
    copies: SecondaryMap<Value, Option<Value>>,
    /// Each chance of a change is one in this many.
    rarity: u32,
}

impl Generator<'_> {
    pub fn splice(&mut self) {
        let functions = &self.menu.corpus.functions;
        let original = &functions[self.out.rng.usize(..functions.len())];
        let other_widths = one_in(self.out.rng, 4).then(|| retyped(self.out.rng, original));
        let source = other_widths
            .as_ref()
            .and_then(Option::as_ref)
            .unwrap_or(original);
        let mut splice = Splice {
            source,
            copies: SecondaryMap::new(),
            rarity: pick(self.out.rng, &[4, 8, 8, 1000]),
        };
        for block in source.layout.blocks() {
            for inst in source.layout.block_insts(block) {
                self.copy(&mut splice, inst);
            }
        }
    }

    fn copy(&mut self, splice: &mut Splice, inst: Inst) {
        let dfg = &splice.source.dfg;
        let mut values = dfg.inst_args(inst).iter().chain(dfg.inst_results(inst));
        if !values.all(|&value| TYPES.contains(&dfg.value_type(value))) {
            return;
        }
        let data = dfg.insts[inst];
        let ctrl = dfg.ctrl_typevar(inst);
        let results = match (data, constant_bits(splice.source, data)) {
            (_, Some(bits)) => vec![self.copy_constant(splice, result_type(splice, inst), bits)],
            (InstructionData::Load { opcode, .. }, _) => {
                let at = self.location();
                vec![self.load_by(opcode, &at, ctrl)]
            }
            (
                InstructionData::LoadNoOffset {
                    opcode: Opcode::Bitcast,
                    arg,
                    ..
                },
                _,
            ) => {
                let value = self.copied(splice, arg);
                vec![self.out.cast(value, ctrl)]
            }
            (InstructionData::Store { args, .. }, _) => {
                let (value, at) = (self.copied(splice, args[0]), self.location());
                return self.store(&at, value);
            }
            _ if operations::computes(data.opcode()) => self.copy_operation(splice, inst),
            // What the function returned, branched on or passed along is what it was after.
            _ => {
                for value in dfg.inst_values(inst) {
                    if let Some(copy) = splice.copies[dfg.resolve_aliases(value)] {
                        self.consume(copy);
                    }
                }
                return;
            }
        };
        for (&original, copy) in dfg.inst_results(inst).iter().zip(results) {
            splice.copies[original] = Some(copy);
            if one_in(self.out.rng, 2 * splice.rarity) {
                self.consume(copy);
            }
        }
    }

    /// Gives a value a use that no compiler can remove.
    fn consume(&mut self, mut value: Value) {
        let ty = self.out.type_of(value);
        if ty.is_int() && one_in(self.out.rng, 4) {
            let other = pick(self.out.rng, self.menu.types);
            let (a, b) = (self.out.operand(other), self.out.operand(other));
            value = self.out.cursor().ins().select(value, a, b);
        }
        let at = self.location();
        self.store(&at, value);
        self.out.pool.push(value);
    }

    fn copied(&mut self, splice: &mut Splice, value: Value) -> Value {
        let value = splice.source.dfg.resolve_aliases(value);
        let ty = splice.source.dfg.value_type(value);
        *splice.copies[value].get_or_insert_with(|| match one_in(self.out.rng, 3) {
            true => self.load(ty),
            false => self.out.operand(ty),
        })
    }

    fn copy_constant(&mut self, splice: &Splice, ty: Type, bits: u128) -> Value {
        let rng = &mut *self.out.rng;
        let lane_ones = u128::MAX / crate::types::low_bits(ty.lane_bits());
        let bits = match rng.u32(..5 * splice.rarity) {
            0 => bits.wrapping_add(lane_ones),
            1 => bits.wrapping_sub(lane_ones),
            2 => bits ^ 1 << rng.u32(..ty.bits()),
            3 => pick(rng, &[bits << 1, bits >> 1, !bits]),
            4 => values::bits(rng, ty),
            _ => bits,
        };
        self.out.constant(ty, bits)
    }

    fn copy_operation(&mut self, splice: &mut Splice, inst: Inst) -> Vec<Value> {
        let dfg = &splice.source.dfg;
        let operation = Operation {
            opcode: dfg.insts[inst].opcode(),
            ctrl: dfg.ctrl_typevar(inst),
            operands: (dfg.inst_args(inst).iter().map(|&v| dfg.value_type(v))).collect(),
        };
        if !(self.menu.allows)(&operation) {
            return Vec::new();
        }
        let originals = dfg.inst_args(inst).iter();
        let mut args: Vec<_> = originals.map(|&value| self.copied(splice, value)).collect();
        let rng = &mut *self.out.rng;
        if let [.., a, b] = operation.operands[..]
            && a == b
            && one_in(rng, splice.rarity)
        {
            let last = args.len() - 1;
            args.swap(last - 1, last);
        }
        let mut data = dfg.insts[inst];
        let change = one_in(rng, splice.rarity);
        match &mut data {
            InstructionData::IntCompare { cond, .. } if change => *cond = pick(rng, IntCC::all()),
            InstructionData::FloatCompare { cond, .. } if change => {
                *cond = pick(rng, FloatCC::all());
            }
            InstructionData::Shuffle { imm, .. } => {
                let mut mask = dfg.immediates[*imm].as_slice().to_vec();
                if change {
                    mask[rng.usize(..16)] = rng.u8(..32);
                }
                *imm = self.out.func.dfg.immediates.push(mask.into());
            }
            _ => {}
        }
        (data.arguments_mut(&mut self.out.func.dfg.value_lists)).copy_from_slice(&args);
        let copy = self.out.build(data, operation.ctrl);
        self.out.func.dfg.inst_results(copy).to_vec()
    }
}

fn result_type(splice: &Splice, inst: Inst) -> Type {
    let dfg = &splice.source.dfg;
    dfg.value_type(dfg.first_result(inst))
}

fn constant_bits(function: &Function, data: InstructionData) -> Option<u128> {
    Some(match data {
        InstructionData::UnaryImm { imm, .. } => imm.bits() as u128,
        InstructionData::UnaryIeee32 { imm, .. } => imm.bits().into(),
        InstructionData::UnaryIeee64 { imm, .. } => imm.bits().into(),
        InstructionData::UnaryConst {
            constant_handle, ..
        } => {
            let bytes = function.dfg.constants.get(constant_handle).as_slice();
            u128::from_le_bytes(bytes.try_into().ok()?)
        }
        _ => return None,
    })
}
