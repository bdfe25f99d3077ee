//! Where the frame is said to be. The walk confirms that the code puts it there.
//!
//! Offsets count from the return address, to which `rsp` points on entry.

use super::listing::Listing;
use super::{Checked, require};
use crate::abi::alignment;
use crate::job::Job;
use crate::machine::reg::{RBP, RSP};
use crate::machine::{Base, Function, Kind, Operand};
use cranelift_codegen::ir::StackSlot;
use cranelift_codegen::settings::TlsModel;
use iced_x86::Mnemonic;
use std::collections::BTreeMap;
use std::ops::Range;

/// Stands for the address to which a prologue aligns `rsp`. Its true offset is not known, so it
/// is taken as one that no other part of the frame can reach.
pub const ALIGNED: i64 = -(1 << 40) - 8;

/// Where the function's own stack arguments start.
pub const ARGUMENTS: i64 = 8;

pub struct Frame {
    /// Whether the function pushes `rbp`.
    pub present: bool,
    /// `rbp` and `rsp` in the body.
    pub rbp: i64,
    pub rsp: i64,
    /// Where the link is that leads out of the function, once there is room for tail calls.
    pub first_link: i64,
    /// What the prologue aligns `rsp` to, if it does.
    pub alignment: Option<i64>,
    pub incoming_bytes: i64,
    /// How far below the first `push rbp` the function and its calls may write.
    pub reach: i64,
    /// The slots in use.
    slots: BTreeMap<StackSlot, i64>,
    /// The starts and ends of the areas that the selected function reads and writes itself.
    shared: BTreeMap<i64, i64>,
}

pub fn is_aligned(offset: i64, alignment: i64) -> bool {
    (offset + 8) % alignment == 0
}

impl Frame {
    pub fn new(selected: &Function, listing: &Listing, job: Job) -> Checked<Frame> {
        let needs = &selected.frame;
        let incoming_bytes = i64::from(needs.incoming_bytes);
        let growth = i64::from(needs.tail_call_bytes.saturating_sub(needs.incoming_bytes));
        let first_link = -8 - growth;
        let present = listing
            .lines
            .iter()
            .any(|line| line.instruction.mnemonic() == Mnemonic::Push && line.reg(0) == Some(RBP));
        let realignment = realignment(listing);
        let rbp = realignment.map_or(first_link, |(_, below)| ALIGNED - below);
        let mut frame = Frame {
            present,
            rbp,
            rsp: match present {
                true => rbp - i64::from(listing.code.frame.size),
                false => 0,
            },
            first_link,
            alignment: realignment.map(|(alignment, _)| alignment),
            incoming_bytes,
            reach: 0,
            slots: BTreeMap::new(),
            shared: BTreeMap::new(),
        };
        let link = if calls(selected, job) { 16 } else { 0 };
        frame.reach = (-8 - frame.lowest(frame.rsp)).max(0) + link;
        frame.share(ARGUMENTS - growth..ARGUMENTS + incoming_bytes)?;
        frame.share_local(frame.rsp, needs.outgoing_bytes)?;
        for slot in used_slots(selected, job) {
            frame.place(slot, listing, job)?;
        }
        Ok(frame)
    }

    fn place(&mut self, slot: StackSlot, listing: &Listing, job: Job) -> Checked {
        if self.slots.contains_key(&slot) {
            return Ok(());
        }
        let data = &job.func.sized_stack_slots[slot];
        let above_rsp = listing.code.frame.slot_offsets.get(slot.as_u32() as usize);
        let offset = self.rsp + i64::from(*above_rsp.ok_or("a slot has no offset")?);
        let wanted = i64::from(alignment::of_slot(data));
        let is_met = is_aligned(offset, wanted) && wanted <= self.alignment.unwrap_or(16);
        require(is_met || data.size == 0, "a slot is not aligned")?;
        self.slots.insert(slot, offset);
        self.share_local(offset, data.size)
    }

    fn share_local(&mut self, offset: i64, bytes: u32) -> Checked {
        let end = offset + i64::from(bytes);
        require(bytes == 0 || end <= self.rbp, "the frame is too small")?;
        self.share(offset..end)
    }

    fn share(&mut self, area: Range<i64>) -> Checked {
        if !area.is_empty() {
            require(
                !self.is_shared(area.clone()),
                "two areas of the frame overlap",
            )?;
            self.shared.insert(area.start, area.end);
        }
        Ok(())
    }

    /// Whether any of these bytes belong to a slot or to arguments.
    pub fn is_shared(&self, bytes: Range<i64>) -> bool {
        let nearest = self.shared.range(..bytes.end).next_back();
        nearest.is_some_and(|(_, &end)| end > bytes.start)
    }

    pub fn slot(&self, slot: StackSlot) -> Checked<i64> {
        (self.slots.get(&slot).copied()).ok_or_else(|| format!("{slot} has no place"))
    }

    /// The lowest that an offset can truly be.
    pub fn lowest(&self, offset: i64) -> i64 {
        match self.alignment {
            Some(alignment) if offset <= ALIGNED => {
                offset - ALIGNED + self.first_link - (alignment - 16)
            }
            _ => offset,
        }
    }
}

/// The alignment of an `and rsp`, and how far `rsp` falls from there until `rbp` is set.
fn realignment(listing: &Listing) -> Option<(i64, i64)> {
    let mut lines = listing.lines.iter();
    let aligns =
        lines.find(|line| line.instruction.mnemonic() == Mnemonic::And && line.reg(0) == Some(RSP));
    let alignment = aligns?.imm(1)?.wrapping_neg();
    let falls = lines.take_while(|line| line.instruction.mnemonic() != Mnemonic::Mov);
    let falls = falls.map(|line| match line.instruction.mnemonic() {
        Mnemonic::Push => 8,
        Mnemonic::Sub => line.imm(1).unwrap_or(0),
        _ => 0,
    });
    (alignment > 16 && alignment.count_ones() == 1).then(|| (alignment, falls.sum()))
}

fn calls(selected: &Function, job: Job) -> bool {
    let mut insts = selected.blocks.values().flat_map(|code| &code.insts);
    insts.any(|inst| match inst.kind {
        Kind::Call(_) | Kind::TailCall(..) | Kind::StackSwitch => true,
        Kind::TlsAddress(_) => job.target.flags.tls_model() != TlsModel::Coff,
        _ => false,
    })
}

/// Those that instructions and stack maps name, with repeats.
fn used_slots(selected: &Function, job: Job) -> Vec<StackSlot> {
    let mut slots = Vec::new();
    if job.func.sized_stack_slots.is_empty() {
        return slots;
    }
    for inst in selected.blocks.values().flat_map(|code| &code.insts) {
        for operand in &inst.operands {
            if let Operand::Mem(address) = operand
                && let Base::Slot(slot) = address.base
            {
                slots.push(slot);
            }
        }
        if let (Kind::Call(_) | Kind::StackSwitch, Some(source)) =
            (&inst.kind, inst.source.expand())
        {
            let entries = job.func.dfg.user_stack_map_entries(source).into_iter();
            slots.extend(entries.flatten().map(|entry| entry.slot));
        }
    }
    slots
}
