//! Instructions that only vectors have, and the widening of short vectors.
//!
//! A vector of under 128 bits lies in the low bytes of a full one, with junk above. That
//! is harmless lane by lane. The operations that mix lanes are adjusted here.

use super::{Builder, Values, convert_type, unsupported};
use crate::dag::{Node, Op, Value};
use crate::types::{Type, low_bits};
use cranelift_codegen::CodegenResult;
use cranelift_codegen::ir::{self, Endianness, InstructionData, Opcode, types};

impl Builder<'_> {
    /// The result, unless the operation of the same name already means the right thing.
    pub(super) fn vector(
        &mut self,
        inst: ir::Inst,
        args: &[Value],
    ) -> CodegenResult<Option<Value>> {
        let dfg = &self.func.dfg;
        let ([result], [first, ..]) = (dfg.inst_results(inst), dfg.inst_args(inst)) else {
            return Ok(None);
        };
        let (to, from) = (dfg.value_type(*result), dfg.value_type(*first));
        let data = dfg.insts[inst];
        let (ty, input) = (convert_type(to)?, convert_type(from)?);
        let refuse = || unsupported(format_args!("`{}` on {from}", dfg.display_inst(inst)));
        if [to, from].iter().any(|ty| ty.lane_type() == types::F16) && !only_moves(data.opcode()) {
            return Err(refuse());
        }
        Ok(Some(match data {
            InstructionData::BinaryImm8 { imm, .. } => self.extract(ty, args[0], imm.into()),
            InstructionData::TernaryImm8 { imm, .. } => {
                let lane = self.cast(args[1], ty.lane());
                self.add(Node::new(Op::Insertlane, ty, &[args[0], lane]).with(u64::from(imm)))
            }
            InstructionData::Shuffle { imm, .. } => {
                let picks = dfg.immediates[imm].as_slice().try_into();
                self.shuffle(args[0], args[1], picks.map_err(|_| refuse())?)
            }
            InstructionData::LoadNoOffset { flags, .. } => {
                let big = dfg.mem_flags[flags].explicit_endianness() == Some(Endianness::Big);
                self.reinterpret(args[0], from, to, big)?
            }
            _ => match data.opcode() {
                Opcode::Splat => self.with_lane(Op::Splat, ty, args[0]),
                Opcode::ScalarToVector => self.with_lane(Op::ScalarToVector, ty, args[0]),
                Opcode::VanyTrue => self.reduce(Op::VanyTrue, ty, args[0], from, input),
                Opcode::VallTrue => self.reduce(Op::VallTrue, ty, args[0], from, input),
                Opcode::VhighBits => self.reduce(Op::VhighBits, ty, args[0], from, input),
                Opcode::Snarrow => self.pack(Op::Snarrow, ty, args, from),
                Opcode::Unarrow => self.pack(Op::Unarrow, ty, args, from),
                Opcode::Uunarrow => self.pack(Op::Uunarrow, ty, args, from),
                Opcode::IaddPairwise => self.pack(Op::IaddPairwise, ty, args, from),
                Opcode::SwidenLow | Opcode::SwidenHigh | Opcode::UwidenLow | Opcode::UwidenHigh
                    if from.bits() < 128 =>
                {
                    self.widen_short(data.opcode(), ty, args[0], from)
                }
                Opcode::FcvtFromSint
                | Opcode::FcvtFromUint
                | Opcode::FcvtToSintSat
                | Opcode::FcvtToUintSat
                | Opcode::X86Cvtt2dq
                | Opcode::FcvtToSint
                | Opcode::FcvtToUint => {
                    let converted = (to.lane_count() == from.lane_count())
                        .then(|| self.convert(data.opcode(), ty, args[0], input, to.lane_count()));
                    converted.flatten().ok_or_else(refuse)?
                }
                _ => return Ok(None),
            },
        }))
    }

    fn shuffle(&mut self, a: Value, b: Value, picks: [u8; 16]) -> Value {
        self.add(Node::new(Op::Shuffle, Type::I8X16, &[a, b]).with(u128::from_le_bytes(picks)))
    }

    /// The same bits as a scalar of this type. Lanes of f16 are kept as integers.
    fn cast(&mut self, value: Value, ty: Type) -> Value {
        match self.graph.ty(value) == ty {
            true => value,
            false => self.op(Op::Bitcast, ty, &[value]),
        }
    }

    fn extract(&mut self, ty: Type, vector: Value, index: u64) -> Value {
        let lane = if ty == Type::F16 { Type::I16 } else { ty };
        let value = self.add(Node::new(Op::Extractlane, lane, &[vector]).with(index));
        self.cast(value, ty)
    }

    fn with_lane(&mut self, op: Op, ty: Type, lane: Value) -> Value {
        let lane = self.cast(lane, ty.lane());
        self.op(op, ty, &[lane])
    }

    /// A `bitcast` with a vector on at least one side.
    fn reinterpret(
        &mut self,
        mut value: Value,
        from: ir::Type,
        to: ir::Type,
        big_endian: bool,
    ) -> CodegenResult<Value> {
        let (input, ty) = (convert_type(from)?, convert_type(to)?);
        if !from.is_vector() {
            value = match input.vector() {
                Some(vector) => self.op(Op::ScalarToVector, vector, &[value]),
                None if input == Type::F16 => {
                    self.with_lane(Op::ScalarToVector, Type::I16X8, value)
                }
                None => self.op(Op::Bitcast, ty, &[value]),
            };
        }
        // Reversing the bytes of the old lanes and then of the new ones is one permutation.
        let flip = (from.lane_type().bytes() - 1) ^ (to.lane_type().bytes() - 1);
        if big_endian && flip != 0 {
            value = self.shuffle(
                value,
                value,
                std::array::from_fn(|byte| byte as u8 ^ flip as u8),
            );
        }
        Ok(match to.bits() {
            _ if to.is_vector() => value,
            128 => self.op(Op::Bitcast, ty, &[value]),
            _ => self.extract(ty, value, 0),
        })
    }

    /// A test of all lanes, with any junk replaced by lanes that do not change the answer.
    fn reduce(
        &mut self,
        op: Op,
        ty: Type,
        mut vector: Value,
        from: ir::Type,
        lanes: Type,
    ) -> Value {
        if from.bits() < 128 {
            let real = low_bits(from.bits());
            let (logic, bits) = match op {
                Op::VallTrue => (Op::Bor, !real),
                _ => (Op::Band, real),
            };
            let constant = self.constant(lanes, bits);
            vector = self.op(logic, lanes, &[vector, constant]);
        }
        let node = Node::new(op, ty, &[vector]);
        self.add(match op {
            Op::VanyTrue => node,
            _ => node.with(lanes.as_int()),
        })
    }

    /// An operation whose result is half from one operand, then half from the other.
    fn pack(&mut self, op: Op, ty: Type, args: &[Value], from: ir::Type) -> Value {
        if from.bits() == 128 {
            return self.op(op, ty, args);
        }
        let size = from.bytes() as u8;
        let picks = std::array::from_fn(|byte| byte as u8 % size + byte as u8 / size % 2 * 16);
        let both = self.shuffle(args[0], args[1], picks);
        self.op(op, ty, &[both, both])
    }

    fn widen_short(
        &mut self,
        opcode: Opcode,
        ty: Type,
        mut vector: Value,
        from: ir::Type,
    ) -> Value {
        if matches!(opcode, Opcode::SwidenHigh | Opcode::UwidenHigh) {
            let half = from.bytes() as u8 / 2;
            vector = self.shuffle(
                vector,
                vector,
                std::array::from_fn(|byte| (byte as u8 + half) % 16),
            );
        }
        let op = match opcode {
            Opcode::SwidenLow | Opcode::SwidenHigh => Op::SwidenLow,
            _ => Op::UwidenLow,
        };
        // Half of two lanes is a scalar.
        match ty.vector() {
            Some(lanes) => {
                let wide = self.op(op, lanes, &[vector]);
                self.extract(ty, wide, 0)
            }
            None => self.op(op, ty, &[vector]),
        }
    }

    /// A conversion between integers and floats, if it has a meaning for these types.
    fn convert(
        &mut self,
        opcode: Opcode,
        ty: Type,
        x: Value,
        input: Type,
        lanes: u32,
    ) -> Option<Value> {
        let op = match (opcode, input, ty) {
            (Opcode::FcvtFromSint, ..) => Op::FcvtFromSint,
            (Opcode::FcvtFromUint, ..) => Op::FcvtFromUint,
            (Opcode::FcvtToSintSat, ..) => Op::FcvtToSintSat,
            (Opcode::FcvtToUintSat, ..) => Op::FcvtToUintSat,
            (Opcode::X86Cvtt2dq, Type::F32X4, Type::I32X4) => Op::Cvtt,
            (Opcode::X86Cvtt2dq, Type::F64X2, Type::I32X4 | Type::I64X2) => {
                let low = self.op(Op::Cvttpd2dq, Type::I32X4, &[x]);
                return Some(match ty {
                    Type::I64X2 => self.op(Op::SwidenLow, ty, &[low]),
                    _ => low,
                });
            }
            _ => return None,
        };
        if input.lane_bits() == ty.lane_bits() {
            return Some(self.op(op, ty, &[x]));
        }
        let convert_lane = |index| {
            let lane = self.extract(input.lane(), x, index);
            self.op(op, ty.lane(), &[lane])
        };
        let converted: Values = (0..lanes.into()).map(convert_lane).collect();
        let zero = self.constant(ty, 0);
        Some((0u64..).zip(converted).fold(zero, |vector, (index, lane)| {
            self.add(Node::new(Op::Insertlane, ty, &[vector, lane]).with(index))
        }))
    }
}

/// Whether the instruction has no need to know what the bits of a lane mean.
fn only_moves(opcode: Opcode) -> bool {
    use Opcode::*;
    matches!(
        opcode,
        Bitcast
            | Splat
            | ScalarToVector
            | Insertlane
            | Extractlane
            | Select
            | SelectSpectreGuard
            | Bitselect
            | Blendv
            | Band
            | Bor
            | Bxor
            | Bnot
            | VanyTrue
            | VallTrue
            | VhighBits
    )
}
