//! Loads, stores and addresses.

use super::{Builder, Values, convert_type, unsupported};
use crate::dag::{Access, Node, Op, Value};
use crate::symbol::Symbol;
use crate::types::Type;
use cranelift_codegen::CodegenResult;
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{self, Endianness, GlobalValueData, InstructionData, Opcode, types};

impl Builder<'_> {
    /// Builds the instruction if it is of this kind.
    #[inline]
    pub(super) fn memory(&mut self, inst: ir::Inst, data: &InstructionData) -> CodegenResult<bool> {
        let func = self.func;
        let value = match *data {
            InstructionData::Load {
                opcode,
                arg,
                flags,
                offset,
            } => {
                let result = func.dfg.first_result(inst);
                let (ty, (address, access)) = (
                    func.dfg.value_type(result),
                    self.access(arg, flags, offset)?,
                );
                self.values[result.index()] = self.extending_load(opcode, ty, address, access)?;
                return Ok(true);
            }
            InstructionData::Store {
                opcode,
                args: [value, address],
                flags,
                offset,
            } => {
                let ty = match opcode {
                    Opcode::Istore8 => types::I8,
                    Opcode::Istore16 => types::I16,
                    Opcode::Istore32 => types::I32,
                    _ => func.dfg.value_type(value),
                };
                let (address, access) = self.access(address, flags, offset)?;
                self.store(ty, self.value(value), address, access)?;
                return Ok(true);
            }
            InstructionData::StackAddr {
                stack_slot, offset, ..
            } => {
                let slot = Node::new(Op::StackAddr, Type::I64, &[]).with(stack_slot.index() as u64);
                let slot = self.add(slot);
                self.offset_by(slot, offset.into())
            }
            InstructionData::FuncAddr { func_ref, .. } => {
                let callee = &func.dfg.ext_funcs[func_ref];
                self.symbol(&callee.name, 0, callee.colocated)
            }
            InstructionData::UnaryGlobalValue {
                opcode,
                global_value,
            } if opcode != Opcode::TlsValue => {
                let GlobalValueData::Symbol {
                    name,
                    offset,
                    colocated,
                    ..
                } = &func.global_values[global_value]
                else {
                    return Err(unsupported(format_args!("{global_value} is not a symbol")));
                };
                self.symbol(name, offset.bits(), *colocated)
            }
            _ => return Ok(false),
        };
        let result = func.dfg.first_result(inst);
        let ty = self.type_of(result)?;
        self.values[result.index()] = match ty.in_gpr() {
            true => self.resize(value, ty, Op::Uextend),
            false => value,
        };
        Ok(true)
    }

    /// A constant that is added to the pointer joins the offset, which often leaves the sum dead.
    #[inline]
    fn access(
        &mut self,
        pointer: ir::Value,
        flags: ir::MemFlags,
        offset: ir::immediates::Offset32,
    ) -> CodegenResult<(Value, Access)> {
        let (mut address, mut offset) = (self.value(pointer), i32::from(offset));
        if self.graph.ty(address) != Type::I64 {
            let ty = self.type_of(pointer)?;
            return Err(unsupported(format_args!("addresses of type {ty}")));
        }
        if let (Op::Iadd, [base, added, _]) = (self.graph.op(address), self.graph.args(address))
            && let Some(added) = self.graph.signed_constant(added)
            && let Ok(sum) = i32::try_from(added.wrapping_add(offset.into()))
        {
            (address, offset) = (base, sum);
        }
        let data = self.func.dfg.mem_flags[flags];
        let access = Access {
            offset,
            trap: data.trap_code().filter(|_| self.accesses_trap),
            aligned: data.aligned(),
            flags: Some(flags),
            readonly: data.readonly(),
            private: None,
        };
        self.graph.may_trap_in_memory |= access.trap.is_some();
        Ok((address, access))
    }

    /// As an intrinsic, an access is never dropped, merged or moved.
    fn volatile(&mut self, mut stored: Values, address: Value, access: Access) -> Value {
        stored.push(self.offset_by(address, access.offset.into()));
        self.graph.add_intrinsic(&stored, self.place)
    }

    fn symbol(&mut self, name: &ir::ExternalName, offset: i64, colocated: bool) -> Value {
        let symbol = Symbol {
            name: name.clone(),
            offset,
            colocated,
        };
        let known = self.symbols.entry(symbol);
        let id = *known.or_insert_with_key(|symbol| self.graph.symbols.push(symbol.clone()));
        self.add(Node::new(Op::Symbol, Type::I64, &[]).with(id.index() as u64))
    }

    #[inline]
    fn offset_by(&mut self, address: Value, offset: i64) -> Value {
        if offset == 0 {
            return address;
        }
        let offset = self.constant(Type::I64, offset as u128);
        self.op(Op::Iadd, Type::I64, &[address, offset])
    }

    fn extending_load(
        &mut self,
        opcode: Opcode,
        ty: ir::Type,
        address: Value,
        access: Access,
    ) -> CodegenResult<Value> {
        let (loaded, extension) = match opcode {
            Opcode::Uload8 => (types::I8, Op::Uextend),
            Opcode::Sload8 => (types::I8, Op::Sextend),
            Opcode::Uload16 => (types::I16, Op::Uextend),
            Opcode::Sload16 => (types::I16, Op::Sextend),
            Opcode::Uload32 => (types::I32, Op::Uextend),
            Opcode::Sload32 => (types::I32, Op::Sextend),
            Opcode::Uload8x8 => (types::I8X8, Op::UwidenLow),
            Opcode::Sload8x8 => (types::I8X8, Op::SwidenLow),
            Opcode::Uload16x4 => (types::I16X4, Op::UwidenLow),
            Opcode::Sload16x4 => (types::I16X4, Op::SwidenLow),
            Opcode::Uload32x2 => (types::I32X2, Op::UwidenLow),
            Opcode::Sload32x2 => (types::I32X2, Op::SwidenLow),
            _ => return self.load(ty, address, access),
        };
        let value = self.load(loaded, address, access)?;
        Ok(self.op(extension, convert_type(ty)?, &[value]))
    }

    fn load(&mut self, clif: ir::Type, address: Value, access: Access) -> CodegenResult<Value> {
        let ty = convert_type(clif)?;
        let flags = access.clif_flags(self.func);
        let value = if (self.release.is_volatile)(flags) {
            let read = self.volatile(Values::new(), address, access);
            self.results(read, ty, &mut 0)
        } else if let Some(carrier) = short_vector_carrier(clif) {
            let bits = self.add(Node::new(Op::Load, carrier, &[address]).with(access));
            self.op(Op::ScalarToVector, carrier.vector().unwrap_or(ty), &[bits])
        } else {
            let mut offset = 0;
            self.assemble(ty, |builder, part| {
                let address = builder.offset_by(address, offset);
                offset += 8;
                builder.add(Node::new(Op::Load, part, &[address]).with(access))
            })
        };
        Ok(self.in_byte_order(value, ty, flags))
    }

    fn store(
        &mut self,
        clif: ir::Type,
        mut value: Value,
        address: Value,
        access: Access,
    ) -> CodegenResult<()> {
        let ty = convert_type(clif)?;
        if ty.in_gpr() {
            value = self.resize(value, ty, Op::Uextend);
        }
        let flags = access.clif_flags(self.func);
        value = self.in_byte_order(value, ty, flags);
        let mut parts = Values::new();
        if (self.release.is_volatile)(flags) {
            self.split(value, &mut parts);
            self.volatile(parts, address, access);
            return Ok(());
        }
        if let Some(carrier) = short_vector_carrier(clif) {
            value = self.op(Op::Extractlane, carrier, &[value]);
        }
        self.split(value, &mut parts);
        for (offset, part) in [0, 8].into_iter().zip(parts) {
            let address = self.offset_by(address, offset);
            self.add(Node::new(Op::Store, self.graph.ty(part), &[part, address]).with(access));
        }
        Ok(())
    }

    /// Converts between a value and its bytes in memory, either way.
    #[inline]
    fn in_byte_order(&mut self, value: Value, ty: Type, flags: ir::MemFlagsData) -> Value {
        if flags.explicit_endianness() != Some(Endianness::Big) || ty.lane_bits() == 8 {
            value
        } else if ty.is_vector() {
            self.reverse_lane_bytes(value, ty)
        } else if ty.is_int() {
            self.op(Op::Bswap, ty, &[value])
        } else {
            let bits = self.op(Op::Bitcast, ty.as_int(), &[value]);
            let swapped = self.op(Op::Bswap, ty.as_int(), &[bits]);
            self.op(Op::Bitcast, ty, &[swapped])
        }
    }

    pub(super) fn reverse_lane_bytes(&mut self, value: Value, ty: Type) -> Value {
        let last = ty.lane().bytes() as u8 - 1;
        let picks = u128::from_le_bytes(std::array::from_fn(|byte| byte as u8 ^ last));
        self.add(Node::new(Op::Shuffle, Type::I8X16, &[value, value]).with(picks))
    }
}

/// The scalar that moves a vector of under 128 bits to and from memory.
#[inline]
fn short_vector_carrier(ty: ir::Type) -> Option<Type> {
    match ty.is_vector().then(|| ty.bits())? {
        16 => Some(Type::I16),
        32 => Some(Type::F32),
        64 => Some(Type::F64),
        _ => None,
    }
}
