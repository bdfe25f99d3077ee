//! The graph of blocks as they are written, copies and the early exit included.

use super::Emitter;
use super::assembler::Label;
use super::code::Code;
use crate::cond::Cond;

#[derive(Default)]
pub struct Edges {
    /// The last is the block that is being written.
    starts: Vec<Label>,
    jumps: Vec<(Label, Label)>,
    falls: Vec<(Label, Label)>,
}

impl Edges {
    fn current(&self) -> Label {
        self.starts[self.starts.len() - 1]
    }

    pub fn settle(&self, code: &mut Code, offsets: &[u32]) {
        let offset = |label: &Label| offsets[label.0 as usize];
        let ends = |(from, to): &(Label, Label)| (offset(from), offset(to));
        code.block_starts = self.starts.iter().map(offset).collect();
        // An empty block is one with the next.
        code.block_starts.dedup();
        let falls = self.falls.iter().map(ends).filter(|(from, to)| from != to);
        code.block_edges = self.jumps.iter().map(ends).chain(falls).collect();
        code.block_edges.sort_unstable();
        code.block_edges.dedup();
    }
}

impl Emitter<'_> {
    pub(super) fn begin_block(&mut self, start: Label) {
        self.asm.bind(start);
        if let Some(edges) = &mut self.edges {
            edges.starts.push(start);
        }
    }

    pub(super) fn fall_into_new_block(&mut self) {
        let start = self.asm.here();
        self.fall_edge(start);
        self.begin_block(start);
    }

    pub(super) fn fall_edge(&mut self, to: Label) {
        if let Some(edges) = &mut self.edges {
            edges.falls.push((edges.current(), to));
        }
    }

    /// Records an edge that the caller writes the code for.
    pub(super) fn edge(&mut self, to: Label) {
        if let Some(edges) = &mut self.edges {
            edges.jumps.push((edges.current(), to));
        }
    }

    pub(super) fn branch_edge(&mut self, cond: Cond, to: Label) {
        self.edge(to);
        self.jump_if(cond, to);
    }
}
