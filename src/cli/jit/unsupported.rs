//! Stands in for `host.rs` where generated code cannot be run.

use super::trampoline::Slot;
use super::{Jit, Outcome};

const REASON: &str = "running code needs x86-64 Linux";

pub fn prepare() -> anyhow::Result<()> {
    anyhow::bail!(REASON)
}

pub fn lookup(_name: &str) -> Option<*const u8> {
    None
}

pub fn call(_: &Jit, _trampoline: usize, _callee: usize, _: &mut [Slot]) -> Result<(), Outcome> {
    Err(Outcome::Crashed(REASON.to_owned()))
}
