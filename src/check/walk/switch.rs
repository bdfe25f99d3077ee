//! Jump tables, and the tests that stand in for them.

use super::branches::Fork;
use super::edges::Node;
use super::state::State;
use super::{Next, Open, Path, Walk};
use crate::cfg::Block;
use crate::check::listing::{self, Line};
use crate::check::reference::Exit;
use crate::check::value::{Known, Value, Want};
use crate::check::{Checked, require};
use crate::cond::Cond;
use crate::machine::switch;
use iced_x86::{Code, Mnemonic, Register};
use rustc_hash::FxHashSet;

/// The values that an index can still have. One past the table's end stands for all the rest.
#[derive(Clone)]
pub struct Cases(Vec<usize>);

impl Cases {
    fn all(targets: &[Block]) -> Cases {
        Cases((0..targets.len() + usize::from(!is_clamped(targets))).collect())
    }

    pub fn targets(&self, targets: &[Block]) -> Vec<Block> {
        let last = targets.len() - 1;
        let mut open: Vec<_> = self.0.iter().map(|&case| targets[case.min(last)]).collect();
        open.sort_unstable();
        open.dedup();
        open
    }
}

/// Whether selection has kept the index within the table.
fn is_clamped(targets: &[Block]) -> bool {
    switch::ranges(targets).is_none()
}

/// The indices for which a condition holds.
enum Tested {
    Range(std::ops::Range<i64>),
    Bits(u64),
}

impl<'a> Walk<'a> {
    pub(super) fn case_test(&mut self, path: &mut Path<'a>, fork: Fork) -> Option<Next> {
        let (Exit::Switch(index, targets), None) = (&path.duties.exit, path.event()) else {
            return None;
        };
        let (cond, sides) = match fork.cond {
            Cond::E | Cond::B => (fork.cond, [fork.taken, fork.other]),
            _ => (fork.cond.opposite(), [fork.other, fork.taken]),
        };
        let tested = self.tested(path, index.low(4), cond)?;
        let is_exact = match &tested {
            Tested::Range(range) => range.start >= 0 && range.end <= targets.len() as i64,
            Tested::Bits(_) => is_clamped(targets) && targets.len() <= 64,
        };
        let open = match &path.open {
            Open::Cases(open) if is_exact => open.clone(),
            Open::All if is_exact => Cases::all(targets),
            _ => return None,
        };
        let (inside, outside): (Vec<_>, Vec<_>) = open.0.iter().partition(|&&case| match &tested {
            Tested::Range(range) => range.contains(&(case as i64)),
            Tested::Bits(mask) => mask >> case & 1 != 0,
        });
        for (cases, at) in [inside, outside].into_iter().zip(sides) {
            if !cases.is_empty() {
                self.split(path, at, Open::Cases(Cases(cases)));
            }
        }
        Some(Next::Nothing)
    }

    /// Reads the instructions that have just set the flags.
    fn tested(&self, path: &Path, index: Want, cond: Cond) -> Option<Tested> {
        let test = self.earlier(path, 1)?;
        let (first, width) = (test.reg(0)?, test.operation.literal.op.width);
        let is_index = |reg| path.state.reg(reg).holds(&index);
        let with = match (test.instruction.mnemonic(), width, cond) {
            (Mnemonic::Bt, 8, Cond::B) if is_index(test.reg(1)?) => {
                return Some(Tested::Bits(path.state.reg(first).known.number(8)? as u64));
            }
            (Mnemonic::Test, 4, Cond::E) if test.reg(1) == Some(first) => 0,
            (Mnemonic::Cmp, 4, _) => i64::from(test.imm(1)? as u32),
            _ => return None,
        };
        let start = match is_index(first) {
            true => 0,
            false => {
                let lea = &self
                    .earlier(path, 2)
                    .filter(|it| it.reg(0) == Some(first))?
                    .instruction;
                let base = listing::reg(lea.memory_base())?;
                let is_offset =
                    lea.code() == Code::Lea_r32_m && lea.memory_index() == Register::None;
                (is_offset && is_index(base)).then_some(())?;
                -i64::from(lea.memory_displacement32() as i32)
            }
        };
        match cond {
            Cond::E => Some(Tested::Range(start + with..start + with + 1)),
            Cond::B => Some(Tested::Range(start..start + with)),
            _ => None,
        }
    }

    /// `lea table`, `movsxd target, [table + 4 * index]`, `add target, table`, `jmp target`.
    pub(super) fn table_jump(&mut self, path: &mut Path, lea: &Line) -> Checked<Option<Next>> {
        let (Exit::Switch(index, targets), Open::All) = (&path.duties.exit, &path.open) else {
            return Ok(None);
        };
        let part = |distance, code| {
            (self.plain(path.at + distance)).filter(|line| line.instruction.code() == code)
        };
        let (Some(load), Some(add), Some(jump)) = (
            part(1, Code::Movsxd_r64_rm32),
            part(2, Code::Add_r64_rm64),
            part(3, Code::Jmp_rm64),
        ) else {
            return Ok(None);
        };
        let (entry, table, target) = (&load.instruction, lea.reg(0), load.reg(0));
        let holder = listing::reg(entry.memory_index());
        let is_wired = lea.instruction.code() == Code::Lea_r64_m
            && entry.memory_base() == lea.instruction.op0_register()
            && (entry.memory_index_scale(), entry.memory_displacement64()) == (4, 0)
            && !entry.has_segment_prefix()
            && [add.reg(0), add.reg(1), jump.reg(0)] == [target, table, target]
            && ![target, holder].contains(&table);
        require(is_wired, "it does not jump through its table")?;
        let held = path.state.reg(holder.ok_or("the table has no index")?);
        let is_whole = index.root.is_some_and(|root| root.1 == 8)
            || held.holds(&Want::constant(Known::NOTHING.zero_extended(4, 8)));
        require(held.holds(index) && is_whole, "the table's index is wrong")?;
        require(is_clamped(targets), "the table's index is not clamped")?;
        for reg in [table, target].into_iter().flatten() {
            self.set_reg(path, reg, Value::default())?;
        }
        // The copies of a dispatch meet at their table, and not each at every target.
        let node = Node {
            block: path.block,
            is_table: true,
            at: lea.instruction.ip_rel_memory_address() as usize,
        };
        self.graph.arrive(node, path.state.clone());
        Ok(Some(Next::Nothing))
    }

    pub(super) fn dispatch(&mut self, table: Node, state: State) -> Checked {
        let Exit::Switch(_, targets) = &self.reference.blocks[table.block].exit else {
            return Ok(());
        };
        let fault = |why| format!("in the jump table of {}, {why}", table.block);
        let entries = self.listing.data(table.at as u64, 4 * targets.len());
        let entries = entries.ok_or_else(|| fault("entries are missing".into()))?;
        let mut seen = FxHashSet::default();
        for (&block, &entry) in targets.iter().zip(entries.as_chunks().0) {
            if seen.insert((block, entry)) {
                let offset =
                    (table.at as u64).wrapping_add_signed(i32::from_le_bytes(entry).into());
                let at = self.listing.position(offset).map_err(fault)?;
                self.enter(table.block, Node::start(block, at), state.clone());
            }
        }
        Ok(())
    }
}
