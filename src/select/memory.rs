//! Loads, stores and addresses.

use super::{Selected, Selector};
use crate::dag::{Access, NOTHING, Node, Op, Value};
use crate::machine::{Address, Base, Effect, Form, Inst, Kind, Operand, SymbolId};
use crate::types::Type;
use cranelift_codegen::CodegenResult;
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{MemFlagsData, StackSlot};
use iced_x86::Code;

/// The largest displacement that leaves room for a slot's offset or a symbol's distance.
const NEAR: u32 = 1 << 29;

impl Selector<'_> {
    pub(super) fn memory(&mut self, value: Value, node: &Node) -> CodegenResult<()> {
        let [a, b, _] = node.args;
        let inst = match node.op {
            Op::Load => {
                let access: Access = node.imm();
                let address = Operand::Mem(self.address_of(a, access.offset)?);
                let result = Operand::Def(self.define(value, node.ty));
                Inst {
                    effect: Effect::Load(self.mem_flags(access)),
                    trap: access.trap,
                    ..Inst::new(Kind::Load(node.ty), [result, address])
                }
            }
            Op::Store => {
                let access: Access = node.imm();
                let address = Operand::Mem(self.address_of(b, access.offset)?);
                let stored = self.stored(a, node.ty)?;
                Inst {
                    effect: Effect::Store(self.mem_flags(access)),
                    trap: access.trap,
                    ..Inst::new(Kind::Store(node.ty), [address, stored])
                }
            }
            Op::Symbol => {
                let result = Operand::Def(self.define(value, Type::I64));
                let symbol = SymbolId::new(node.imm as usize);
                Inst::new(Kind::SymbolAddress(symbol), [result])
            }
            _ => {
                let address = match node.op {
                    Op::Table => Address::new(Base::Table(node.imm as u32), 0),
                    Op::Lea => self.mode(node)?,
                    _ => self.address_of(value, 0)?,
                };
                let code = match node.ty {
                    Type::I64 => Code::Lea_r64_m,
                    _ => Code::Lea_r32_m,
                };
                let result = Operand::Def(self.define(value, node.ty));
                Inst::real(code, [result, Operand::Mem(address)])
            }
        };
        self.push(value, inst);
        Ok(())
    }

    pub(super) fn masked(&mut self, value: Value, node: &Node) -> CodegenResult<()> {
        let ([mask, pointer, stored], is_pair) = (node.args, node.imm == 32);
        let form = Form::for_op(self.job.target, node.op, node.ty, node.ty);
        let code = form.and_then(|form| {
            if is_pair {
                form.doubled
            } else {
                Some(form.code)
            }
        });
        let code = code.ok_or_else(|| self.fault(value, "has no form"))?;
        let register = if is_pair { Self::pair_reg } else { Self::reg };
        let (mask, address) = (
            Operand::Use(register(self, mask)?),
            Operand::Mem(self.address_of(pointer, 0)?),
        );
        let flags = MemFlagsData::new().with_notrap();
        let (effect, operands) = if node.op == Op::MaskedLoad {
            let result = self.define(value, if is_pair { Type::Pair } else { node.ty });
            (Effect::Load(flags), [Operand::Def(result), mask, address])
        } else {
            (
                Effect::Store(flags),
                [address, mask, Operand::Use(register(self, stored)?)],
            )
        };
        self.push(
            value,
            Inst {
                effect,
                ..Inst::real(code, operands)
            },
        );
        Ok(())
    }

    /// Lets the load of a cast's operand serve as the cast, if it can: a load goes to
    /// either class of register, and zeroes what it does not fill.
    pub(super) fn load_in_place(&mut self, cast: Value, node: &Node) -> bool {
        let load = node.args[0];
        let from = self.graph.ty(load);
        let Selected { reg, inst, .. } = self.selected[load];
        let (Op::Load, Some(mut reg)) = (self.graph.op(load), reg) else {
            return false;
        };
        if from.in_xmm() != node.ty.in_xmm() {
            if self.graph.uses(load) > 1 || from.bits() < 32 {
                return false;
            }
            let float = from.as_float().filter(|_| from.in_gpr());
            let ty = float.unwrap_or(from.as_int());
            reg = self.out.new_reg(ty);
            let block = self.graph.place(load).block;
            let inst = &mut self.out.function.blocks[block].insts[inst as usize];
            (inst.kind, inst.operands[0]) = (Kind::Load(ty), Operand::Def(reg));
            self.selected[load].reg = None;
        }
        if node.op == Op::ScalarToVector {
            self.out.function.widen_reg(reg, node.ty);
        }
        self.selected[cast].reg = Some(reg);
        true
    }

    fn stored(&mut self, value: Value, ty: Type) -> CodegenResult<Operand> {
        let constant = self.graph.constant(value).filter(|_| ty.in_gpr());
        match constant.and_then(|bits| ty.signed(bits).try_into().ok()) {
            Some(imm) => Ok(Operand::Imm(imm)),
            None => self.reg(value).map(Operand::Use),
        }
    }

    /// A rule that narrows an access may have lost its alignment.
    pub(super) fn mem_flags(&self, access: Access) -> MemFlagsData {
        let original = access.clif_flags(self.job.func);
        if original.aligned() == access.aligned {
            return original;
        }
        (MemFlagsData::new().with_trap_code(access.trap)).with_alias_region(original.alias_region())
    }

    pub(super) fn address_of(&mut self, pointer: Value, offset: i32) -> CodegenResult<Address> {
        let node = self.graph.node(pointer);
        match node.op {
            Op::Address if offset == 0 => self.mode(&node),
            _ => self.based_on(pointer, offset, false),
        }
    }

    /// The address that an `address` or `lea` node describes.
    fn mode(&mut self, node: &Node) -> CodegenResult<Address> {
        let (shift, disp) = node.imm_pair::<u64, u64>();
        let present = |value| self.graph.constant(value) != Some(0);
        let [base, index] =
            [node.args[0], node.args[1]].map(|v| if present(v) { v } else { NOTHING });
        let mut address = match base {
            NOTHING => Address::new(Base::None, disp as i32),
            base => self.based_on(base, disp as i32, index != NOTHING)?,
        };
        if index != NOTHING {
            address.index = Some(self.reg(index)?);
            address.shift = shift as u8;
        }
        Ok(address)
    }

    fn based_on(&mut self, base: Value, disp: i32, indexed: bool) -> CodegenResult<Address> {
        let node = self.graph.node(base);
        let near = disp.unsigned_abs() < NEAR;
        let base = match self.near_symbol(base) {
            Some(symbol) if near && !indexed => Base::Symbol(symbol),
            _ if near && node.op == Op::StackAddr => Base::Slot(StackSlot::new(node.imm as usize)),
            _ => Base::Reg(self.reg(base)?),
        };
        Ok(Address::new(base, disp))
    }

    /// A symbol that an instruction can reach from `rip`. In position-independent code
    /// even a colocated one may be interposed, so its address comes from the GOT.
    pub(super) fn near_symbol(&self, value: Value) -> Option<SymbolId> {
        if self.graph.op(value) != Op::Symbol || self.job.target.flags.is_pic() {
            return None;
        }
        let id = SymbolId::new(self.graph.node(value).imm as usize);
        let symbol = &self.graph.symbols[id];
        (symbol.colocated && symbol.offset.unsigned_abs() < NEAR.into()).then_some(id)
    }
}
