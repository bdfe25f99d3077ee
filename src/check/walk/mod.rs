//! Runs the decoded instructions beside the selected function.
//!
//! A path starts where a block does, and ends where the code of a successor starts. There its
//! state is met with that of the other paths to the same block at the same address. A block that
//! has been copied has several addresses, and one that has been skipped shares another's.

mod branches;
mod calls;
mod data;
mod edges;
mod gather;
mod memory;
mod prologue;
mod sequences;
mod state;
mod switch;

use super::frame::Frame;
use super::listing::{Line, Listing};
use super::reference::{Duties, Event, Reference};
use super::value::Name;
use super::{Checked, StandIns, require};
use crate::cfg::Block;
use crate::cond::Cond;
use crate::job::Job;
use cranelift_codegen::ir::TrapCode;
use iced_x86::Mnemonic;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;
use state::State;

pub fn run(
    reference: &Reference,
    listing: &Listing,
    frame: &Frame,
    stand_ins: &StandIns,
    job: Job,
) -> Checked {
    let mut walk = Walk {
        reference,
        listing,
        frame,
        stand_ins,
        job,
        unwinding: prologue::Unwinding::new(listing, frame, job)?,
        spills: state::Spills::new(listing.lines.len()),
        graph: edges::Graph::default(),
        forks: Vec::new(),
    };
    let state = walk.entry_state()?;
    walk.graph
        .arrive(edges::Node::start(Block::ENTRY, 0), state);
    while let Some((node, state)) = walk.graph.next() {
        walk.visit(node, state)?;
        while let Some(path) = walk.forks.pop() {
            walk.follow(path, 0)?;
        }
    }
    walk.graph.finish()
}

struct Walk<'a> {
    reference: &'a Reference<'a>,
    listing: &'a Listing<'a>,
    frame: &'a Frame,
    stand_ins: &'a StandIns,
    job: Job<'a>,
    unwinding: prologue::Unwinding,
    spills: state::Spills,
    graph: edges::Graph,
    /// The other sides of the branches that the current path has passed.
    forks: Vec<Path<'a>>,
}

#[derive(Clone)]
struct Path<'a> {
    state: State,
    /// The position of the next instruction.
    at: usize,
    block: Block,
    duties: &'a Duties<'a>,
    /// How many of the block's events have happened.
    done: usize,
    open: Open,
    /// The conditions of the selected function that can be read from the flags.
    truths: SmallVec<[(Cond, Name); 4]>,
    /// How many instructions have run, and how many since the last jump.
    steps: usize,
    straight: usize,
    /// The loads since the last event that may change memory.
    loaded: FxHashSet<Name>,
    /// The position after the last load that was an event.
    retry: Option<usize>,
    /// Whether an event accounts for the current instruction's trap record.
    has_trapped: bool,
}

/// The successors that the selected function may still go to.
#[derive(Clone)]
enum Open {
    All,
    One(Block),
    Cases(switch::Cases),
}

/// What follows an instruction.
enum Next {
    Following,
    At(usize),
    /// The path has ended.
    Nothing,
}

impl<'a> Path<'a> {
    fn event(&self) -> Option<&'a Event<'a>> {
        self.duties.events.get(self.done)
    }

    fn finish_event(&mut self) {
        self.done += 1;
        if self.duties.epochs[self.done] != self.duties.epochs[self.done - 1] {
            self.loaded.clear();
        }
    }

    fn require_events_done(&self) -> Checked {
        require(self.event().is_none(), "an effect or a trap is missing")
    }
}

impl<'a> Walk<'a> {
    fn visit(&mut self, node: edges::Node, state: State) -> Checked {
        if node.is_table {
            return self.dispatch(node, state);
        }
        let path = Path {
            state,
            at: node.at,
            block: node.block,
            duties: &self.reference.blocks[node.block],
            done: 0,
            open: Open::All,
            truths: SmallVec::new(),
            steps: 0,
            straight: 0,
            loaded: FxHashSet::default(),
            retry: None,
            has_trapped: false,
        };
        self.follow(path, self.landmarks_passed(node))
    }

    /// `passed` counts the landmarks at the first instruction that lie behind.
    fn follow(&mut self, mut path: Path<'a>, mut passed: usize) -> Checked {
        loop {
            let line = self.listing.line(path.at)?;
            if line.blocks.len() > passed && self.leave(&path, &line.blocks[passed..]) {
                return Ok(());
            }
            passed = 0;
            let next = self.step(&mut path, line).map_err(|why| {
                let (offset, instruction) = (line.instruction.ip(), &line.instruction);
                format!("at {offset:#x} in {}, `{instruction}`: {why}", path.block)
            })?;
            match next {
                Next::Following => (path.at, path.straight) = (path.at + 1, path.straight + 1),
                Next::At(at) => (path.at, path.straight) = (at, 0),
                Next::Nothing => return Ok(()),
            }
        }
    }

    fn step(&mut self, path: &mut Path<'a>, line: &'a Line<'a>) -> Checked<Next> {
        path.steps += 1;
        path.has_trapped = false;
        let is_finite = path.steps <= self.listing.lines.len();
        require(is_finite, "it is in a loop that the function does not have")?;
        let next = match self.sequence(path, line)? {
            Some(next) => next,
            None => self.instruction(path, line)?,
        };
        let is_explained = line.trap.is_none() || path.has_trapped;
        require(is_explained, "it has a trap code but should not")?;
        if !line.unwind.is_empty() {
            self.check_unwinding(path, line)?;
        }
        Ok(next)
    }

    fn instruction(&mut self, path: &mut Path<'a>, line: &'a Line<'a>) -> Checked<Next> {
        match line.instruction.mnemonic() {
            Mnemonic::Jmp => return self.jump(path, line),
            Mnemonic::Call => return self.call(path, line),
            Mnemonic::Ret => return self.ret(path, line),
            Mnemonic::Ud2 => return self.trap(path, line),
            Mnemonic::Nop => require(line.relocation.is_none(), "it has a relocation")?,
            Mnemonic::Push => self.push(path, line)?,
            Mnemonic::Pop | Mnemonic::Leave => self.pop(path, line)?,
            Mnemonic::Vzeroupper => path.state.clear_upper_halves(),
            _ if line.instruction.is_jcc_short_or_near() => return self.branch(path, line),
            _ => self.data(path, line)?,
        }
        Ok(Next::Following)
    }

    /// The instruction may fault with this code.
    fn may_trap(&self, path: &mut Path, line: &Line, code: Option<TrapCode>) -> Checked {
        if code.is_none() {
            return Ok(());
        }
        require(line.trap == code, "its trap code is wrong or missing")?;
        path.has_trapped = true;
        self.require_frame(&path.state)
    }

    /// A later instruction of a sequence, if nothing is recorded of it.
    fn plain(&self, at: usize) -> Option<&'a Line<'a>> {
        let line = self.listing.lines.get(at)?;
        let has_records = line.trap.is_some() || line.relocation.is_some();
        (!has_records && line.blocks.is_empty() && line.unwind.is_empty()).then_some(line)
    }

    /// The instruction that ran this many steps ago, if no jump lies between.
    fn earlier(&self, path: &Path, steps: usize) -> Option<&'a Line<'a>> {
        (steps <= path.straight).then(|| &self.listing.lines[path.at - steps])
    }
}
