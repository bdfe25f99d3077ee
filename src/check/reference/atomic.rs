//! What a compare-and-swap loop stands for.

use super::{Access, Event, Flags, Reader};
use crate::check::Checked;
use crate::check::operation::Shape;
use crate::check::value::Want;
use crate::cond::Cond;
use crate::machine::{Address, Base, FlagsId, Inst, Kind, Operand, cmpxchg, sized};
use crate::types::Type;
use cranelift_codegen::ir::AtomicRmwOp as Rmw;
use iced_x86::Code::{self, *};
use std::num::NonZeroU32;

impl Reader<'_, '_> {
    /// One turn of the loop. Values have one part, or two for an `i128`, the low one first.
    pub(super) fn atomic_loop(&mut self, inst: &Inst, op: Rmw, ty: Type) -> Checked {
        let part = ty.min(Type::I64);
        let (bytes, count) = (part.bytes() as u8, (ty.bytes() / part.bytes()) as usize);
        let Some(([Operand::LateUse(pointer)], rest)) = inst.operands.split_first_chunk() else {
            return Err("there is no address".into());
        };
        let (mut operand, mut old) = (Vec::new(), Vec::new());
        for (&input, offset) in rest.iter().zip([0, 8]).take(count) {
            operand.push(self.read(input)?);
            let access = Access {
                address: self.address(Address::new(Base::Reg(*pointer), offset), 8)?,
                bytes,
                aligned: false,
                trap: inst.trap,
            };
            let name = self.fresh();
            self.add(Event::Load(access, name), false);
            old.push(Want::named(name, bytes));
        }
        let new = self.updated(op, part, &old, &operand)?;
        let mut args = vec![self.want(*pointer)?];
        match count {
            1 => args.extend([new[0].low(bytes), old[0]]),
            _ => args.extend(old.into_iter().chain(new)),
        }
        let swap = self.operations.get(Shape {
            code: cmpxchg(ty),
            imm: None,
            memory: Some(0),
            locked: true,
        });
        let (found, flags) = self.ordered(&swap, args, inst);
        let failed = self.holds(flags.ok_or("a swap sets flags")?, Cond::Ne);
        self.add(Event::RetryIf(failed), false);
        for (result, want) in rest.iter().filter_map(|it| it.def()).zip(found) {
            self.define(result, want);
        }
        Ok(())
    }

    fn updated(&mut self, op: Rmw, part: Type, old: &[Want], by: &[Want]) -> Checked<Vec<Want>> {
        let forms = match op {
            Rmw::Xchg => return Ok(by.to_vec()),
            Rmw::Add => [Add_r64_rm64, Adc_r64_rm64],
            Rmw::Sub => [Sub_r64_rm64, Sbb_r64_rm64],
            Rmw::And | Rmw::Nand => [And_r64_rm64; 2],
            Rmw::Or => [Or_r64_rm64; 2],
            Rmw::Xor => [Xor_r64_rm64; 2],
            Rmw::Umin | Rmw::Umax | Rmw::Smin | Rmw::Smax => {
                let compare = sized(part, [Cmp_r8_rm8, Cmp_r16_rm16, Cmp_r32_rm32, Cmp_r64_rm64]);
                [compare, Sbb_r64_rm64]
            }
        };
        let (new, flags) = self.in_parts(forms, old, by);
        let replaces_if = match op {
            Rmw::Nand => return Ok(self.in_parts([Not_rm64; 2], &new, &new).0),
            Rmw::Umin => Cond::Ae,
            Rmw::Umax => Cond::B,
            Rmw::Smin => Cond::Ge,
            Rmw::Smax => Cond::L,
            _ => return Ok(new),
        };
        let flags = flags.ok_or("a compare sets flags")?;
        let choose = |(&old, &by)| self.select(flags, replaces_if, [old, by], 8);
        Ok(old.iter().zip(by).map(choose).collect())
    }

    /// Applies a form to each part, with the carry from one to the next.
    fn in_parts(&mut self, forms: [Code; 2], a: &[Want], b: &[Want]) -> (Vec<Want>, Option<Flags>) {
        let (mut results, mut flags) = (Vec::new(), None);
        let with_flags = Inst {
            flags_out: Some(FlagsId(NonZeroU32::MIN)),
            ..Inst::new(Kind::Copy, [])
        };
        for ((code, &a), &b) in forms.into_iter().zip(a).zip(b) {
            let operation = self.operations.get(Shape {
                code,
                imm: None,
                memory: None,
                locked: false,
            });
            let width = operation.literal.op.width;
            let carry = flags.map(|flags| Want::named(self.holds(flags, Cond::B), 1));
            let inputs = [a.low(width), b.low(width), carry.unwrap_or(Want::ANYTHING)];
            let (result, set) = self.compute(&operation, &inputs, &with_flags);
            results.extend(result);
            flags = set;
        }
        (results, flags)
    }
}
