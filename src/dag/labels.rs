//! The values that a debugger asks for. Naming one is no use of it, and changes no code.

use super::{Graph, NOTHING, Value};
use crate::cfg::Block;
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{self, ValueLabel};

/// Says that a variable takes a value where the CLIF defines `source`.
#[derive(Clone, Copy)]
pub struct Label {
    pub variable: ValueLabel,
    pub source: ir::Value,
    /// [`NOTHING`] if the variable only loses its old one.
    pub value: Value,
}

impl Graph {
    /// In the order in which the block assigns them.
    pub fn labels(&self, block: Block) -> &[Label] {
        &self.bodies[block.index()].labels
    }

    pub fn add_label(&mut self, block: Block, label: Label) {
        self.bodies[block.index()].labels.push(label);
    }

    /// Has `to` also assign what `from` does, with the values that `map` gives.
    pub fn pass_labels(&mut self, from: Block, to: Block, map: impl Fn(&Graph, Value) -> Value) {
        for index in 0..self.labels(from).len() {
            let label = self.labels(from)[index];
            let value = map(self, self.resolve(label.value));
            self.add_label(to, Label { value, ..label });
        }
    }

    /// Has `to` make unknown the variables that `from` may or may not assign.
    pub fn blur_labels(&mut self, from: Block, to: Block) {
        self.pass_labels(from, to, |_, _| NOTHING);
    }
}
