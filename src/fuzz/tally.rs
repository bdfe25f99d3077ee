//! Counts the steps that the optimiser takes, which shows what a run has tested.

use crate::watch::Step;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

static TAKEN: [AtomicU64; Step::ALL.len()] = [const { AtomicU64::new(0) }; Step::ALL.len()];

pub fn note(step: Step) {
    TAKEN[step as usize].fetch_add(1, Relaxed);
}

pub fn report() -> String {
    let line = |step: &Step| {
        format!(
            "{:>10} {}\n",
            TAKEN[*step as usize].load(Relaxed),
            step.name()
        )
    };
    Step::ALL.iter().map(line).collect()
}
