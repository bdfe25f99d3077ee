//! Appends CLIF to a function, and keeps the values that are in scope.

use crate::fuzz::operations::Operation;
use crate::fuzz::values::{self, one_in, pick};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::immediates::{Ieee16, Ieee32, Ieee64};
use cranelift_codegen::ir::instructions::InstructionFormat;
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{
    Block, Endianness, Function, Inst, InstBuilder, InstBuilderBase, InstructionData, MemFlagsData,
    Opcode, Signature, SourceLoc, UserFuncName, Value,
};
use fastrand::Rng;

/// The source location of instructions that keep loops finite and accesses in bounds.
/// The shrinker leaves those alone.
pub fn safeguard() -> SourceLoc {
    SourceLoc::new(1)
}

pub struct Writer<'a> {
    pub rng: &'a mut Rng,
    pub func: Function,
    pub block: Block,
    /// The values that dominate the end of `block`, oldest first.
    pub pool: Vec<Value>,
    /// Whether operands come from all over the pool, so that many values are live at once.
    pub crowded: bool,
    pub location: SourceLoc,
}

impl<'a> Writer<'a> {
    /// Starts a function, with its parameters in scope.
    pub fn new(rng: &'a mut Rng, name: &str, signature: Signature) -> Writer<'a> {
        let params: Vec<_> = signature.params.iter().map(|p| p.value_type).collect();
        let mut writer = Writer {
            crowded: one_in(rng, 4),
            rng,
            func: Function::with_name_signature(UserFuncName::testcase(name), signature),
            block: Block::from_u32(0),
            pool: Vec::new(),
            // Locations are relative to the first, so that must be a real one.
            location: SourceLoc::new(0),
        };
        let entry = writer.new_block(&params);
        writer.enter(entry, 0);
        writer
    }

    pub fn cursor(&mut self) -> FuncCursor<'_> {
        let cursor = FuncCursor::new(&mut self.func).with_srcloc(self.location);
        cursor.at_bottom(self.block)
    }

    pub fn type_of(&self, value: Value) -> Type {
        self.func.dfg.value_type(value)
    }

    pub fn safeguarded<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.location, safeguard());
        let written = write(self);
        self.location = outer;
        written
    }

    pub fn new_block(&mut self, params: &[Type]) -> Block {
        let block = self.func.dfg.make_block();
        for &ty in params {
            self.func.dfg.append_block_param(block, ty);
        }
        block
    }

    /// Continues in `block`, where the first `scope` values of the pool are still valid.
    pub fn enter(&mut self, block: Block, scope: usize) {
        self.func.layout.append_block(block);
        self.block = block;
        self.pool.truncate(scope);
        self.pool.extend(self.func.dfg.block_params(block));
    }

    pub fn constant(&mut self, ty: Type, bits: u128) -> Value {
        constant(&mut self.cursor(), ty, bits)
    }

    pub fn random_constant(&mut self, ty: Type) -> Value {
        let bits = values::bits(self.rng, ty);
        self.constant(ty, bits)
    }

    /// A value of this type: one in scope, a cast of one, or a constant.
    pub fn operand(&mut self, ty: Type) -> Value {
        if self.pool.is_empty() || one_in(self.rng, 6) {
            return self.random_constant(ty);
        }
        let fitting = self.pool.iter().rev().copied();
        let mut fitting: Vec<_> = fitting.filter(|&v| self.type_of(v) == ty).collect();
        if !self.crowded && !one_in(self.rng, 4) {
            fitting.truncate(3);
        }
        if !fitting.is_empty() && !one_in(self.rng, 8) {
            return pick(self.rng, &fitting);
        }
        let recent = self.pool.len().saturating_sub(8);
        let other = pick(self.rng, &self.pool[recent..]);
        self.cast(other, ty)
    }

    pub fn operands(&mut self, types: &[Type]) -> Vec<Value> {
        types.iter().map(|&ty| self.operand(ty)).collect()
    }

    pub fn cast(&mut self, value: Value, ty: Type) -> Value {
        let from = self.type_of(value);
        let signed = self.rng.bool();
        let little = MemFlagsData::new().with_endianness(Endianness::Little);
        match () {
            () if from == ty => value,
            () if from.bits() == ty.bits() => self.cursor().ins().bitcast(ty, little, value),
            () if from.is_int() && ty.is_int() => match from.bits() > ty.bits() {
                true => self.cursor().ins().ireduce(ty, value),
                false if signed => self.cursor().ins().sextend(ty, value),
                false => self.cursor().ins().uextend(ty, value),
            },
            // Stock cannot splat to a short vector.
            () if ty.is_vector() && ty.bits() == 128 && from == ty.lane_type() => {
                self.cursor().ins().splat(ty, value)
            }
            () => self.random_constant(ty),
        }
    }

    /// A scalar to branch or trap on, most often a compare.
    pub fn condition(&mut self) -> Value {
        let ty = pick(self.rng, &[I8, I8, I16, I32, I32, I64, I64, I128, F32, F64]);
        let (a, b) = (self.operand(ty), self.operand(ty));
        if ty.is_float() {
            let cc = pick(self.rng, FloatCC::all());
            self.cursor().ins().fcmp(cc, a, b)
        } else if one_in(self.rng, 3) {
            a
        } else {
            let cc = pick(self.rng, IntCC::all());
            self.cursor().ins().icmp(cc, a, b)
        }
    }

    /// Applies the operation to these operands, with random immediates.
    pub fn apply(&mut self, operation: &Operation, args: &[Value]) -> Inst {
        let Operation { opcode, ctrl, .. } = *operation;
        let lanes = operation.operands[0].lane_count() as u8;
        let data = match opcode.format() {
            InstructionFormat::Unary => InstructionData::Unary {
                opcode,
                arg: args[0],
            },
            InstructionFormat::Ternary => InstructionData::Ternary {
                opcode,
                args: [args[0], args[1], args[2]],
            },
            InstructionFormat::IntCompare => InstructionData::IntCompare {
                opcode,
                args: [args[0], args[1]],
                cond: pick(self.rng, IntCC::all()),
            },
            InstructionFormat::FloatCompare => InstructionData::FloatCompare {
                opcode,
                args: [args[0], args[1]],
                cond: pick(self.rng, FloatCC::all()),
            },
            InstructionFormat::BinaryImm8 => InstructionData::BinaryImm8 {
                opcode,
                arg: args[0],
                imm: self.rng.u8(..lanes),
            },
            InstructionFormat::TernaryImm8 => InstructionData::TernaryImm8 {
                opcode,
                args: [args[0], args[1]],
                imm: self.rng.u8(..lanes),
            },
            InstructionFormat::Shuffle => InstructionData::Shuffle {
                opcode,
                args: [args[0], args[1]],
                imm: (self.func.dfg.immediates).push(values::shuffle_mask(self.rng)[..].into()),
            },
            _ => InstructionData::Binary {
                opcode,
                args: [args[0], args[1]],
            },
        };
        self.build(data, ctrl)
    }

    pub fn build(&mut self, data: InstructionData, ctrl: Type) -> Inst {
        self.cursor().ins().build(data, ctrl).0
    }

    /// Adds an operation on values in scope, and brings its results into scope.
    pub fn compute(&mut self, operation: &Operation) {
        let mut args = self.operands(&operation.operands);
        let last = *operation.operands.last().unwrap_or(&I8);
        match operation.opcode {
            // Left to chance, these would trap so often that little else ran.
            Opcode::Udiv | Opcode::Sdiv | Opcode::Urem | Opcode::Srem if !one_in(self.rng, 6) => {
                let bit = 1 << self.rng.u32(..8);
                let bit = self.constant(last, bit);
                args[1] = self.cursor().ins().bor(args[1], bit);
            }
            Opcode::FcvtToSint | Opcode::FcvtToUint if !one_in(self.rng, 3) => return,
            Opcode::Ishl | Opcode::Ushr | Opcode::Sshr | Opcode::Rotl | Opcode::Rotr
                if self.rng.bool() =>
            {
                let count = self.rng.u32(..=operation.ctrl.lane_bits() + 1);
                args[1] = self.constant(last, count.into());
            }
            Opcode::Select | Opcode::SelectSpectreGuard if self.rng.bool() => {
                args[0] = self.condition();
            }
            _ => {}
        }
        let inst = self.apply(operation, &args);
        self.pool.extend(self.func.dfg.inst_results(inst));
    }
}

pub fn constant(cursor: &mut FuncCursor, ty: Type, bits: u128) -> Value {
    match ty {
        F16 => cursor.ins().f16const(Ieee16::with_bits(bits as u16)),
        F32 => cursor.ins().f32const(Ieee32::with_bits(bits as u32)),
        F64 => cursor.ins().f64const(Ieee64::with_bits(bits as u64)),
        I128 => {
            let low = cursor.ins().iconst(I64, bits as i64);
            let high = cursor.ins().iconst(I64, (bits >> 64) as i64);
            cursor.ins().iconcat(low, high)
        }
        _ if ty.is_int() => {
            let bits = bits & crate::types::low_bits(ty.bits());
            cursor.ins().iconst(ty, bits as i64)
        }
        _ => {
            let bytes = &bits.to_le_bytes()[..ty.bytes() as usize];
            let handle = cursor.func.dfg.constants.insert(bytes.into());
            match ty {
                F128 => cursor.ins().f128const(handle),
                _ => cursor.ins().vconst(ty, handle),
            }
        }
    }
}
