//! Addresses, loads and stores.
//!
//! An access is either one that the selected function makes, or else it is to the constants after
//! the code, or to a part of the frame that only the code knows of.

use super::{Path, Walk};
use crate::check::frame::{ALIGNED, ARGUMENTS, is_aligned};
use crate::check::listing::{self, Line};
use crate::check::operation::{Kind, Op, Sum};
use crate::check::reference::{Access, Candidate, Event, When};
use crate::check::value::{Known, Name, Root, Value};
use crate::check::{Checked, require};
use crate::emit::code::Relocation;
use crate::machine::reg::RSP;
use cranelift_codegen::binemit::Reloc;
use iced_x86::{Mnemonic, Register};

const UNALIGNED: &str = "its operand may not be aligned";

impl<'a> Walk<'a> {
    /// The low `width` bytes of the address of the memory operand.
    pub(super) fn address(&self, path: &Path, line: &Line, width: u8) -> Checked<Value> {
        let instruction = &line.instruction;
        require(!instruction.has_segment_prefix(), "it has a segment prefix")?;
        if instruction.memory_base() == Register::RIP {
            return Ok(self.relative_address(line)?.low(width));
        }
        require(line.relocation.is_none(), "it has a relocation")?;
        let term = |register: Register| match listing::reg(register) {
            _ if register == Register::None => Ok(None),
            Some(reg) if register.is_gpr64() => Ok(Some(&**path.state.reg(reg))),
            _ => Err("its address is not of 64 bits"),
        };
        let sum = Sum::new(
            term(instruction.memory_base())?,
            term(instruction.memory_index())?,
            instruction.memory_index_scale().ilog2() as u8,
            instruction.memory_displacement64() as i64,
        );
        Ok(self.reference.names.sum(sum, width))
    }

    fn relative_address(&self, line: &Line) -> Checked<Value> {
        if let Some(relocation) = line.relocation {
            let is_near = relocation.kind == self.job.target.release.near_address
                && !self.job.target.flags.is_pic()
                && (self.reference.symbols.get(&relocation.target)).is_some_and(|it| it.1);
            require(is_near, "its symbol may be out of reach")?;
            return self.symbol(relocation, tail(line, relocation));
        }
        let (mut address, offset) = (Value::default(), line.instruction.ip_rel_memory_address());
        for (index, table) in (0..).zip(&self.reference.function.tables) {
            if self.listing.data(offset, table.len()) == Some(table) {
                address.add(Root::Table(index), 8);
            }
        }
        Ok(address)
    }

    pub(super) fn symbol(&self, relocation: &Relocation, beyond: i64) -> Checked<Value> {
        let symbol = self.reference.symbols.get(&relocation.target);
        let (number, _) = *symbol.ok_or("the function does not name its symbol")?;
        let offset = relocation.addend.wrapping_add(beyond);
        Ok(Value::of(Root::Symbol(number, offset), 8))
    }

    /// What the memory operand holds.
    pub(super) fn load(&self, path: &mut Path, line: &Line, bytes: u8) -> Checked<Value> {
        let instruction = &line.instruction;
        if instruction.memory_base() == Register::RIP && !instruction.has_segment_prefix() {
            match line.relocation {
                None => return self.pooled(line, bytes),
                Some(entry) if entry.kind == Reloc::X86GOTPCRel4 => {
                    let is_whole = bytes == 8 && entry.addend + tail(line, entry) == 0;
                    require(is_whole, "it misses the symbol's entry")?;
                    return self.symbol(entry, tail(line, entry));
                }
                Some(_) => {}
            }
        }
        let address = self.address(path, line, 8)?;
        let alignment = line.operation.alignment();
        let (mut value, mut is_new) = (Value::default(), false);
        let op = Op::new(Kind::Load, 0);
        self.in_window(path, op, &[&address], &mut |path, candidate, name| {
            if bytes <= candidate.bytes
                && (alignment == 1 || candidate.aligned && candidate.bytes >= alignment)
            {
                value.add(Root::Name(name), bytes);
                is_new |= !path.loaded.contains(&name);
            }
        });
        if let Some(&Event::Load(ref access, name)) = path.event()
            && is_access(access, &address, bytes)
            && (line.trap.is_some() || value.roots().is_empty() || access.trap.is_none() && !is_new)
        {
            self.access(path, line, access, &address)?;
            path.retry = Some(path.at + 1);
            value.add(Root::Name(name), bytes);
            return Ok(value);
        }
        if !value.roots().is_empty() {
            self.require_room(path, &address)?;
            let names = value.roots().iter().filter_map(|root| match root.0 {
                Root::Name(name) => Some(name),
                _ => None,
            });
            path.loaded.extend(names);
        }
        match address.stack_offset() {
            Some(offset) if self.is_private(path, offset, bytes)? => {
                require(is_aligned(offset, alignment.into()), UNALIGNED)?;
                let mut kept = self.spills.read(&path.state, offset, bytes);
                kept.include(&value);
                Ok(kept)
            }
            _ if value.roots().is_empty() => Err("the function makes no such load here".into()),
            _ => Ok(value),
        }
    }

    /// Visits the uses of an operation that are allowed at this point of the block.
    pub(super) fn in_window(
        &self,
        path: &Path,
        op: Op,
        values: &[&Value],
        visit: &mut dyn FnMut(&Path, &Candidate, Name),
    ) {
        let now = When::InEpoch(path.block, path.duties.epochs[path.done]);
        for when in [now, When::InBlock(path.block), When::Always] {
            (self.reference.names).find(op, when, values, &mut |candidate, name| {
                if candidate.after <= path.done {
                    visit(path, candidate, name);
                }
            });
        }
    }

    fn pooled(&self, line: &Line, bytes: u8) -> Checked<Value> {
        let offset = line.instruction.ip_rel_memory_address();
        let data = self.listing.data(offset, bytes.into());
        let data = data.ok_or("it reads outside the function's data")?;
        let alignment = u32::from(line.operation.alignment());
        let is_met = offset.is_multiple_of(alignment.into());
        require(
            is_met && self.listing.code.alignment >= alignment,
            UNALIGNED,
        )?;
        let mut halves = [[0; 16]; 2];
        let room = halves.as_flattened_mut().get_mut(..data.len());
        room.ok_or("it reads too much")?.copy_from_slice(data);
        let known = Known::exactly(halves.map(u128::from_le_bytes), bytes);
        Ok(Value::constant(known))
    }

    pub(super) fn store(
        &mut self,
        path: &mut Path,
        line: &Line,
        bytes: u8,
        value: &Value,
    ) -> Checked {
        let address = self.address(path, line, 8)?;
        let offset = address.stack_offset();
        // A probe may touch the very place that the first event stores to.
        let may_be_probe = line.reg(1) == Some(RSP) && !path.state.has_begun && bytes == 4;
        if let Some(Event::Store(access, want)) = path.event()
            && is_access(access, &address, bytes)
            && !may_be_probe
        {
            require(value.holds(want), "it stores the wrong value")?;
            path.state.has_begun = true;
            let written = offset.map(|offset| offset..offset.saturating_add(bytes.into()));
            if let Some(written) = written.filter(|it| self.frame.is_shared(it.clone())) {
                self.spills.erase(&mut path.state, written);
            }
            return self.access(path, line, access, &address);
        }
        let offset = offset.ok_or("the function makes no such store here")?;
        require(
            is_aligned(offset, line.operation.alignment().into()),
            UNALIGNED,
        )?;
        self.keep(path, offset, bytes, value)
    }

    /// The instruction is the access that is the next event.
    fn access(&self, path: &mut Path, line: &Line, access: &Access, address: &Value) -> Checked {
        require(access.aligned || line.operation.alignment() == 1, UNALIGNED)?;
        self.require_room(path, address)?;
        self.may_trap(path, line, access.trap)?;
        path.finish_event();
        Ok(())
    }

    /// The slots exist only while `rsp` is below them.
    fn require_room(&self, path: &Path, address: &Value) -> Checked {
        let is_local = address.stack_offset().is_some_and(|it| it < self.frame.rbp);
        let has_room = !is_local || path.state.rsp()? <= self.frame.rsp;
        require(has_room, "the frame is not there")
    }

    /// Whether nothing but the code itself can have written these bytes of the stack.
    pub(super) fn is_private(&self, path: &Path, offset: i64, bytes: u8) -> Checked<bool> {
        let (rsp, end) = (path.state.rsp()?, offset.saturating_add(bytes.into()));
        let in_padding = rsp <= ALIGNED && end > ALIGNED && offset < self.frame.first_link;
        let is_shared = path.state.has_begun && self.frame.is_shared(offset..end);
        Ok(rsp <= offset && end <= ARGUMENTS && !in_padding && !is_shared)
    }

    /// A store that the selected function knows nothing of.
    pub(super) fn keep(
        &mut self,
        path: &mut Path,
        offset: i64,
        bytes: u8,
        value: &Value,
    ) -> Checked {
        // Arguments that are given up are removed from under the return address.
        let leaves = (self.listing.lines.get(path.at + 1)).is_some_and(|next| {
            matches!(next.instruction.mnemonic(), Mnemonic::Ret | Mnemonic::Jmp)
                && next.local_target().is_none()
        });
        let is_last_step = leaves && path.state.rsp()? == offset && bytes == 8;
        let is_allowed = self.is_private(path, offset, bytes)?
            || is_last_step && value.has(Root::ReturnAddress, 8);
        require(is_allowed, "the function makes no such store here")?;
        self.touch(&mut path.state, offset);
        self.spills.write(&mut path.state, offset, bytes, value)
    }
}

fn is_access(access: &Access, address: &Value, bytes: u8) -> bool {
    access.bytes == bytes && address.holds(&access.address)
}

/// The distance from a relocated field to the end of its instruction.
pub fn tail(line: &Line, relocation: &Relocation) -> i64 {
    i64::from(line.instruction.next_ip32()) - i64::from(relocation.offset)
}
