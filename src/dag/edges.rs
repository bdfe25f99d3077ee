//! Edits to blocks and edges. [`Graph::tidy`] brings numbers, dominators and loops up to date.

use super::graph::Body;
use super::{Graph, NOTHING, Node, Op, Place, Value, Values};
use crate::cfg::Block;
use crate::types::Type;
use cranelift_codegen::entity::EntityRef;

impl Graph {
    /// A block with no nodes or edges, as likely to run as `model`.
    pub fn add_block(&mut self, model: Block) -> Block {
        self.reshaped = true;
        self.bodies.push(Body::default());
        let block = (self.cfg).add_block(self.cfg[model].rank, self.cfg[model].cold);
        self.cfg[block].loop_depth = self.cfg[model].loop_depth;
        block
    }

    /// What the jump that ends `from` passes, for each of its target's [`Graph::params`].
    pub fn arguments(&self, from: Block) -> Values {
        let params = self.params(self.cfg[from].succs[0]).iter();
        params.map(|&param| self.argument(param, from)).collect()
    }

    /// Adds an edge, with an argument for each of the target's [`Graph::params`].
    pub fn connect(&mut self, from: Block, to: Block, arguments: &[Value]) {
        debug_assert_eq!(arguments.len(), self.params(to).len());
        self.reshaped = true;
        self.touch(to);
        self.cfg.connect(from, to);
        for (index, &argument) in arguments.iter().enumerate() {
            self.push_argument(self.params(to)[index], argument);
        }
    }

    fn leave(&mut self, from: Block, to: Block) {
        self.reshaped = true;
        for index in 0..self.params(to).len() {
            self.remove_argument(self.params(to)[index], self.cfg[from].edge as usize);
        }
        self.touch(to);
        self.cfg.leave(from, to);
    }

    /// Removes every edge out of a block.
    pub fn disconnect(&mut self, from: Block) {
        for to in std::mem::take(&mut self.cfg[from].succs) {
            self.leave(from, to);
        }
    }

    /// Ends a new block with a jump.
    pub fn jump(&mut self, from: Block, to: Block, arguments: &[Value]) {
        let place = Place::end(from, None.into());
        self.emit(Node::new(Op::Jump, Type::Void, &[]), place);
        self.connect(from, to, arguments);
    }

    /// Ends a block with a branch, and returns a new block for each outcome, the true one first.
    pub fn branch(&mut self, place: Place, condition: Value) -> [Block; 2] {
        self.emit(Node::new(Op::Brif, Type::Void, &[condition]), place);
        [(); 2].map(|()| {
            let arm = self.add_block(place.block);
            self.connect(place.block, arm, &[]);
            arm
        })
    }

    /// Takes away a block's terminator and its edges, and returns the place for another.
    pub fn reopen(&mut self, block: Block) -> Place {
        let terminator = self.terminator(block);
        self.disconnect(block);
        self.unpin(terminator);
        Place::end(block, self.source(terminator))
    }

    /// Has a block end in a jump to `to`, whatever it ended in.
    pub fn redirect(&mut self, from: Block, to: Block, arguments: &[Value]) {
        let place = self.reopen(from);
        self.emit(Node::new(Op::Jump, Type::Void, &[]), place);
        self.connect(from, to, arguments);
    }

    /// Has a branch always go to the successor with this index.
    pub fn decide(&mut self, block: Block, index: usize) {
        let target = self.cfg[block].succs[index];
        self.redirect(block, target, &self.arguments_to(block, target));
    }

    fn arguments_to(&self, from: Block, to: Block) -> Values {
        let params = self.params(to).iter();
        params.map(|&param| self.argument(param, from)).collect()
    }

    /// Puts a new block on the edge to the successor with this index.
    pub fn split_edge(&mut self, from: Block, index: usize) -> Block {
        let to = self.cfg[from].succs[index];
        let (middle, arguments) = (self.add_block(to), self.arguments_to(from, to));
        self.cfg[middle].cold |= self.cfg[from].cold;
        self.jump(middle, to, &arguments);
        self.leave(from, to);
        self.cfg.retarget(from, index, middle);
        middle
    }

    /// Moves all from a place on to a new block. The old one is left without a terminator.
    pub fn split_block(&mut self, place: Place) -> Block {
        let tail = self.add_block(place.block);
        let mut value = place.before;
        while value != NOTHING {
            let next = self.next(value);
            self.move_to(value, Place::end(tail, None.into()));
            value = next;
        }
        self.take_exits(tail, place.block);
        self.pass_labels(place.block, tail, |_, value| value);
        tail
    }

    fn take_exits(&mut self, block: Block, from: Block) {
        let (succs, edge) = (
            std::mem::take(&mut self.cfg[from].succs),
            self.cfg[from].edge,
        );
        for &succ in &succs {
            self.cfg[succ].preds[edge as usize] = block;
        }
        let source = self.cfg[from].source.take();
        let info = &mut self.cfg[block];
        (info.succs, info.edge, info.source) = (succs, edge, source);
    }

    /// Leads some of the jumps to a block through a new one.
    pub fn gather(&mut self, preds: &[Block], to: Block) -> Block {
        let join = self.add_block(preds[0]);
        self.cfg[join].cold = preds.iter().all(|&pred| self.cfg[pred].cold);
        self.cfg[join].rank = preds
            .iter()
            .fold(0, |last, &pred| last.max(self.cfg[pred].rank));
        let params = Values::from_slice(self.params(to));
        let passed_on: Values = (params.iter())
            .map(|&param| self.add_param(join, self.ty(param), Values::new()))
            .collect();
        self.jump(join, to, &passed_on);
        for &pred in preds {
            self.redirect(pred, join, &self.arguments(pred));
        }
        join
    }

    /// Strips a block that cannot be reached of its effects and edges.
    pub fn abandon(&mut self, block: Block) {
        self.disconnect(block);
        let mut value = self.last(block);
        while value != NOTHING {
            self.unpin(value);
            value = self.previous(value);
        }
    }

    /// Appends to a block those that follow only it, that only follow it, and that `accepts`.
    #[inline]
    pub fn absorb_successors(&mut self, block: Block, accepts: impl Fn(&Self, Block) -> bool) {
        while let [next] = self.cfg[block].succs[..]
            && self.cfg[next].preds.len() == 1
            && next != block
            && self.op(self.terminator(block)) == Op::Jump
            && accepts(self, next)
        {
            self.absorb(block, next);
        }
    }

    fn absorb(&mut self, block: Block, next: Block) {
        for param in std::mem::take(&mut self.bodies[next.index()].params) {
            if self.resolve(param) == param {
                self.replace(param, self.inputs(param)[0]);
            }
            self.bury(param);
        }
        self.reopen(block);
        self.append_nodes(block, next);
        self.take_exits(block, next);
        self.pass_labels(next, block, |_, value| value);
        self.cfg[next].preds.clear();
        self.cfg[block].breadth = self.cfg[block].breadth.max(self.cfg[next].breadth);
        self.cfg[block].cold |= self.cfg[next].cold && block != Block::ENTRY;
    }
}
