//! Reads terminators, calls, and the other instructions that keep their place.

use super::{Event, Exit, Reader, Transfer};
use crate::cfg::Block;
use crate::check::Checked;
use crate::check::value::{Known, Want};
use crate::machine::Operand::{Clobbers, Def, EarlyDef, FixedDef, FixedUse, Use};
use crate::machine::reg::RegSet;
use crate::machine::{Callee, Inst, Kind};
use cranelift_codegen::ir;

const UNKNOWN: &str = "the checker does not know this instruction";

impl<'a> Reader<'a, '_> {
    pub(super) fn effect(&mut self, inst: &'a Inst) -> Checked {
        let event = match (&inst.kind, &inst.operands[..]) {
            (Kind::SequencePoint | Kind::ValueLabel(..), _) => return Ok(()),
            (Kind::Entry, _) => {
                self.reference.arguments = self.transfer(inst, None)?.outputs;
                return Ok(());
            }
            (&Kind::AtomicLoop(op, ty), _) => return self.atomic_loop(inst, op, ty),
            (Kind::TrapIf, _) => {
                let event = Event::TrapIf(self.condition(inst)?, inst.trap.ok_or(UNKNOWN)?);
                self.add(event, true);
                return Ok(());
            }
            (Kind::Call(call), _) => Event::Call(call, self.transfer(inst, Some(call.callee))?),
            (Kind::CopyBytes, _) => Event::CopyBytes(self.transfer(inst, None)?),
            (&Kind::TlsAddress(id), _) => Event::TlsAddress(id, self.transfer(inst, None)?),
            (Kind::StackSwitch, _) => Event::StackSwitch(self.transfer(inst, None)?),
            (Kind::SetPinned, &[Use(value)]) => Event::SetPinned(self.want(value)?),
            (&Kind::GatherBytes(id), &[EarlyDef(result), Use(a), Use(b), ..]) => {
                let indices = self.reference.function.constants[id].to_le_bytes();
                if indices.iter().all(|&index| index >= 32) {
                    self.define(result, Want::constant(Known::exactly([0; 2], 16)));
                    return Ok(());
                }
                Event::Gather {
                    sources: [self.want(a)?, self.want(b)?],
                    indices,
                    result: self.define_fresh(result).0,
                }
            }
            (&Kind::HandlerAddress(block, index), &[Def(result)]) => {
                let Some(handler) = self.handler(block, index) else {
                    self.define(result, Want::constant(Known::integer(0, 8)));
                    return Ok(());
                };
                Event::HandlerAddress(handler, self.define_fresh(result).0)
            }
            _ => return Err(UNKNOWN.into()),
        };
        self.add(event, false);
        Ok(())
    }

    pub(super) fn exit(&mut self, inst: &'a Inst) -> Checked<Exit> {
        let successors = &self.reference.function.cfg[self.block].succs[..];
        Ok(match (&inst.kind, successors, &inst.operands[..]) {
            (Kind::Jump, &[target], args) => {
                let args = args.iter().map(|&arg| self.read(arg));
                Exit::Jump(target, args.collect::<Checked<_>>()?)
            }
            (Kind::Branch, &[taken, other], _) => {
                Exit::Branch(self.condition(inst)?, [taken, other])
            }
            (Kind::JumpTable(table), _, &[index, ..]) => {
                Exit::Switch(self.read(index)?, table.targets.clone())
            }
            (Kind::Call(_), &[.., normal], _) => {
                self.effect(inst)?;
                Exit::Jump(normal, Vec::new())
            }
            (Kind::Trap, ..) => Exit::Trap(inst.trap),
            (Kind::Return, ..) => Exit::Return(self.transfer(inst, None)?.inputs),
            (&Kind::TailCall(callee, bytes), ..) => {
                Exit::TailCall(callee, bytes, self.transfer(inst, Some(callee))?)
            }
            _ => return Err(UNKNOWN.into()),
        })
    }

    fn transfer(&mut self, inst: &Inst, callee: Option<Callee>) -> Checked<Transfer> {
        let mut transfer = Transfer {
            callee: None,
            inputs: Vec::new(),
            outputs: Vec::new(),
            clobbers: RegSet::EMPTY,
            source: inst.source.expand(),
        };
        if let (Some(Callee::Indirect), Some(&address)) = (callee, inst.operands.first()) {
            transfer.callee = Some(self.read(address)?);
        }
        for &operand in &inst.operands {
            match operand {
                FixedUse(reg, real) => transfer.inputs.push((real, self.want(reg)?)),
                FixedDef(reg, real) => {
                    let (name, bytes) = self.define_fresh(reg);
                    transfer.outputs.push((real, name, bytes));
                }
                Clobbers(regs) => transfer.clobbers = transfer.clobbers | regs,
                _ => {}
            }
        }
        Ok(transfer)
    }

    /// `None` if the call is never made.
    fn handler(&mut self, source: ir::Block, index: u32) -> Option<Block> {
        let function = self.reference.function;
        let catchers = self.catchers.get_or_insert_with(|| {
            let catcher = |block: Block| match function.blocks[block].insts.last()?.kind {
                Kind::Call(_) => Some((function.cfg[block].source?, block)),
                _ => None,
            };
            function.cfg.blocks().filter_map(catcher).collect()
        });
        let successors = &function.cfg[*catchers.get(&source)?].succs;
        successors.get(index as usize).copied()
    }
}
