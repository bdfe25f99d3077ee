//! The tests that a prologue has to make if the function has a stack limit.

use super::{Candidate, Reader, When};
use crate::abi::{self, Location, Signature};
use crate::check::Checked;
use crate::check::frame::ARGUMENTS;
use crate::check::operation::{Kind, Op, Sum};
use crate::check::value::{Root, Want};
use crate::cond::Cond;
use cranelift_codegen::ir::{ArgumentPurpose, GlobalValue, GlobalValueData};
use iced_x86::Mnemonic;

/// No stack lies closer to address 0, so only a larger frame can wrap around.
const MAY_WRAP_BYTES: i64 = 32 << 10;

impl Reader<'_, '_> {
    pub(super) fn stack_limit(&mut self) -> Checked {
        let reach = self.frame.reach;
        let Some(limit) = self.job.stack_limit().filter(|_| reach > 0) else {
            return Ok(());
        };
        let limit = (self.global(limit.limit)).ok_or("the stack limit is not based on `vmctx`")?;
        let compare = Op::flags_of(Mnemonic::Sub, 8);
        let on_stack = |offset| Want::of(Root::Stack(offset), 8);
        self.overflows_if_below(compare, vec![on_stack(-8 - reach), limit]);
        if reach >= MAY_WRAP_BYTES {
            let imm = reach;
            self.overflows_if_below(Op { imm, ..compare }, vec![on_stack(-8)]);
        }
        Ok(())
    }

    fn overflows_if_below(&mut self, compare: Op, args: Vec<Want>) {
        let names = &mut self.reference.names;
        let flags = names.name(compare, When::Always, Candidate::new(args, 0));
        let below = names.condition(flags, Cond::B);
        self.reference.overflows.push(below);
    }

    fn global(&mut self, mut global: GlobalValue) -> Option<Want> {
        let func = self.job.func;
        let mut offsets = Vec::new();
        while let GlobalValueData::Load { base, offset, .. } = func.global_values[global] {
            (offsets.len() < func.global_values.len()).then_some(())?;
            offsets.push(i64::from(offset));
            global = base;
        }
        let index = abi::special_param(&func.signature, ArgumentPurpose::VMContext)?;
        let signature = Signature::new(&func.signature, self.job.target).ok()?;
        let mut value = match signature.args.get(index)?.location {
            Location::Reg(reg) => {
                let mut arguments = self.reference.arguments.iter();
                Want::named(arguments.find(|argument| argument.0 == reg)?.1, 8)
            }
            Location::Stack(offset) => {
                offsets.push(offset.into());
                Want::of(Root::Stack(ARGUMENTS), 8)
            }
        };
        for &offset in offsets.iter().rev() {
            let names = &mut self.reference.names;
            let address = names.name_sum(Sum::new(Some(value), None, 0, offset), 8);
            let load = Candidate::new(vec![address], 8);
            value = Want::named(names.name(Op::new(Kind::Load, 0), When::Always, load), 8);
        }
        Some(value)
    }
}
