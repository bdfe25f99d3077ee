//! Functions that are compiled callees first, so that each knows what its calls do.

use crate::call_graph::{CallGraph, Name};
use crate::summary::{Callees, Summary};
use cranelift_codegen::ir::{FuncRef, Function};
use rustc_hash::FxHashMap;
use std::sync::OnceLock;

pub struct Batch {
    /// Functions by position. Those of one wave know only of earlier waves, so the code does not
    /// depend on how many threads compile them.
    pub waves: Vec<Vec<usize>>,
    known: Vec<FxHashMap<FuncRef, usize>>,
    summaries: Vec<OnceLock<Summary>>,
}

/// A function to compile, alone or as one of a batch.
pub struct Unit<'a> {
    pub func: Function,
    home: Option<(&'a Batch, usize)>,
}

impl Batch {
    /// The functions must still call each other by their own names.
    pub fn new(functions: &[Function]) -> Batch {
        let graph = CallGraph::new(functions.iter().map(|func| (Some(Name::own(func)), func)));
        let mut batch = Batch {
            waves: Vec::new(),
            known: vec![FxHashMap::default(); functions.len()],
            summaries: vec![OnceLock::new(); functions.len()],
        };
        let mut wave_of = vec![None; functions.len()];
        for position in graph.callees_first() {
            let mut wave = 0;
            for &(reference, callee) in &graph.calls[position] {
                if let Some(earlier) = wave_of[callee] {
                    wave = wave.max(earlier + 1);
                    batch.known[position].insert(reference, callee);
                }
            }
            wave_of[position] = Some(wave);
            batch
                .waves
                .resize(batch.waves.len().max(wave + 1), Vec::new());
            batch.waves[wave].push(position);
        }
        batch
    }

    /// Whether one function may rely on what another does.
    pub fn relies(&self, caller: usize, callee: usize) -> bool {
        let has_summary = |at: usize| self.summaries.get(at).is_some_and(|it| it.get().is_some());
        has_summary(caller) && has_summary(callee)
    }

    pub fn unit(&self, position: usize, func: Function) -> Unit<'_> {
        let home = Some((self, position));
        Unit { func, home }
    }
}

impl From<Function> for Unit<'_> {
    fn from(func: Function) -> Self {
        Unit { func, home: None }
    }
}

impl<'a> Unit<'a> {
    pub fn callees(&self) -> Option<Callees<'a>> {
        let (batch, position) = self.home?;
        let find = |callee| batch.summaries[*batch.known[position].get(&callee)?].get();
        Some(Callees::new(&self.func, find))
    }

    /// Where its own summary goes.
    pub fn summary(&self) -> Option<&'a OnceLock<Summary>> {
        self.home
            .map(|(batch, position)| &batch.summaries[position])
    }
}
