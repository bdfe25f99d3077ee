//! Demanded lanes: the cheapest vector that will do for users that read only some bytes.

use crate::analysis::lanes::{Origins, bytes_read, is_horizontal};
use crate::dag::{Node, Op, Value};
use crate::machine::Form;
use crate::rules::{Rewriter, matchers};
use crate::shuffle::positions::ALL_BYTES;
use crate::types::Type::{F32, F64};

/// How far below the user a change is looked for.
const MAX_DEPTH: u32 = 6;

impl Rewriter<'_, '_> {
    /// The same node, around an operand that is cheaper in the bytes that it does not read.
    pub fn reading_fewer_lanes(&mut self, value: Value) -> Option<Value> {
        let node = self.graph.node(value);
        if !node.op.is_pure() || self.is_inner(value) || !self.has_effort_left() {
            return None;
        }
        (self.with_cheaper_operand(node, ALL_BYTES, MAX_DEPTH))
            .or_else(|| self.with_shorter_load(node))
    }

    fn with_cheaper_operand(&mut self, node: Node, demanded: u16, depth: u32) -> Option<Value> {
        let (old, new) = (0..node.operands().len()).find_map(|slot| {
            let operand = node.args[slot];
            if !self.graph.ty(operand).is_vector() || node.args[..slot].contains(&operand) {
                return None;
            }
            let uses = node.args.iter().filter(|&&arg| arg == operand).count();
            let dies = self.graph.uses(operand) as usize == uses && !self.is_outside_loop(operand);
            let cheaper = match bytes_read(self.graph, &node, operand, demanded) {
                ALL_BYTES => None,
                // The other operand is in a register anyway.
                0 if is_horizontal(node.op) && slot < 2 => Some(node.args[1 - slot]),
                _ if self.is_constant(operand) => None,
                0 => Some(self.graph.add_constant(self.graph.ty(operand), 0)),
                bytes if dies => self.cheaper_bytes(operand, bytes, depth),
                bytes => self.bypassing(operand, bytes),
            };
            Some((operand, cheaper?))
        })?;
        let args = node.args.map(|arg| if arg == old { new } else { arg });
        Some(self.add(Node { args, ..node }))
    }

    /// Rebuilds a value that has no other user.
    fn cheaper_bytes(&mut self, value: Value, bytes: u16, depth: u32) -> Option<Value> {
        let node = self.graph.node(value);
        // A splat of which two lanes are read still needs its shuffle.
        let width = node.ty.lane().bytes() as usize;
        let is_needed = node.op == Op::Splat && bytes.count_ones() as usize > width;
        if !node.op.is_pure() || depth == 0 || is_needed {
            return None;
        }
        self.look()?;
        (self.merged_bytes(value, bytes))
            .or_else(|| matchers::constructor_weakened_for_bytes(self, value, bytes.into()))
            .or_else(|| {
                let depth = match node.op {
                    // Merging has looked at the rest of an earlier plan.
                    _ if self.is_inner(value) && depth < MAX_DEPTH - 2 => 0,
                    // Each insert that is still here leaves fewer bytes, which ends a chain of them.
                    Op::Insertlane
                        if bytes_read(self.graph, &node, node.args[0], bytes) != bytes =>
                    {
                        depth
                    }
                    _ => depth - 1,
                };
                self.with_cheaper_operand(node, bytes, depth)
            })
    }

    /// An operand of a value that others use too, if it has these bytes already.
    fn bypassing(&mut self, value: Value, bytes: u16) -> Option<Value> {
        if !self.is_local(value) {
            return None;
        }
        let origins = Origins::of_operands(self.graph, self.facts, value, bytes)?;
        let source = self.unmoved_source(&origins)?;
        // A second use would cost a load of its own, which merging would then take back.
        (!self.takes_from_memory(value, source)).then_some(source)
    }

    /// An instruction that reads 4 or 8 bytes can take only a load of that size as its operand.
    fn with_shorter_load(&mut self, mut node: Node) -> Option<Value> {
        let slot = node.operands().len() - 1;
        let load = node.args[slot];
        if self.before_lowering() || !self.can_reload(load, 0) || !self.one_use(load) {
            return None;
        }
        let size = Form::for_op(self.job.target, node.op, node.ty, node.ty)?.memory_bytes;
        let scalar = [F32, F64].into_iter().find(|ty| ty.bytes() == size)?;
        let is_all_read = |bytes: u16| u32::from(bytes) == (1 << size) - 1;
        if !self.graph.ty(load).is_vector()
            || !node.ty.is_vector()
            || !is_all_read(bytes_read(self.graph, &node, load, ALL_BYTES))
        {
            return None;
        }
        let shorter = self.reload(scalar, load, 0);
        node.args[slot] = self.add(Node::new(Op::ScalarToVector, scalar.vector()?, &[shorter]));
        Some(self.add(node))
    }
}
