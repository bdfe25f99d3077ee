//! Checks the final bytes against the function as it was selected.
//!
//! [`reference`] gives a name to every value of the selected function, and lists what each block
//! must do in order. [`walk`] then runs the decoded instructions on those names, along every edge,
//! until what is known at the start of each block no longer changes.
//!
//! The later passes are believed in nothing. Their offsets of blocks and of slots only say where
//! to look: if those are wrong, the check fails.

mod frame;
mod listing;
mod operation;
mod reference;
mod stack;
#[cfg(all(test, feature = "cli"))]
pub mod tests;
mod value;
mod walk;

use crate::cfg::Block;
use crate::emit::code::Code;
use crate::job::Job;
use crate::machine::Function;
use cranelift_codegen::entity::PrimaryMap;

/// The error says what is wrong with the code.
type Checked<T = ()> = Result<T, String>;

/// For each block, the one whose code stands for it: itself, or one that it only jumps to, or
/// one that does the same.
pub type StandIns = PrimaryMap<Block, Block>;

pub fn run(selected: &Function, stand_ins: &StandIns, code: &Code, job: Job) -> Checked {
    let listing = listing::Listing::decode(code, job)?;
    let frame = frame::Frame::new(selected, &listing, job)?;
    let reference = reference::Reference::new(selected, &frame, job)?;
    walk::run(&reference, &listing, &frame, stand_ins, job)
}

fn require(holds: bool, complaint: &str) -> Checked {
    if holds { Ok(()) } else { Err(complaint.into()) }
}
