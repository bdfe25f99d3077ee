//! Copies blocks, and afterwards gives each use whichever copy of its value reaches it.

use super::{Frontiers, Graph, NOTHING, Node, Op, Place, Use, Value, Values, Variable};
use crate::cfg::{Block, Cfg};
use crate::table::{Table, elements};
use crate::types::Type;
use cranelift_codegen::packed_option::ReservedValue;
use rustc_hash::FxHashMap;

/// What has been copied since the graph was last tidied. No block may be in two regions, and no
/// copy may be copied.
#[derive(Default)]
pub struct Copies {
    /// Each value, and one that stands for it on other paths.
    pairs: Table<(Value, Value)>,
    /// The first block of the region that each copied block is in.
    regions: FxHashMap<Block, Block>,
}

elements!((Value, Value));

impl Copies {
    fn add_region(&mut self, region: &[Block]) {
        (self.regions).extend(region.iter().map(|&block| (block, region[0])));
    }
}

/// One copy of a region.
#[derive(Default)]
pub struct Duplicate {
    blocks: FxHashMap<Block, Block>,
    values: FxHashMap<Value, Value>,
}

impl Duplicate {
    pub fn block(&self, original: Block) -> Block {
        self.blocks[&original]
    }

    /// A value from outside the region stands for itself.
    pub fn value(&self, original: Value) -> Value {
        self.values.get(&original).copied().unwrap_or(original)
    }

    pub fn values(&self, originals: &[Value]) -> Values {
        originals.iter().map(|&value| self.value(value)).collect()
    }
}

impl Graph {
    /// Whether a region may be copied. An exception handler is known by the call that it serves,
    /// and no parameter can hold flags or an i128.
    pub fn can_copy(&self, region: &[Block]) -> bool {
        let stays_inside = |value| {
            let mut blocks = self.each_use(value).map(|found| self.use_block(found));
            blocks.all(|block| region.binary_search(&block).is_ok())
        };
        let fits =
            |value| !matches!(self.ty(value), Type::Flags | Type::I128) || stays_inside(value);
        region.iter().all(|&block| {
            let throws = self.op(self.terminator(block)) == Op::Intrinsic
                && !self.cfg[block].succs.is_empty();
            !throws && self.nodes(block).all(fits)
        })
    }

    /// Copies a region, which is in order and is entered only at its first block. Nothing leads
    /// to the copy yet. Its edges out, and those back to the start, lead where the originals do.
    pub fn copy(&mut self, region: &[Block], copies: &mut Copies) -> Duplicate {
        let duplicate = self.copy_nodes(region, copies);
        for &block in region {
            for index in 0..self.cfg[block].succs.len() {
                self.copy_edge(block, index, region[0], &duplicate);
            }
        }
        duplicate
    }

    /// As [`Graph::copy`], for the paths on which one block's branch goes to the successor with
    /// this index.
    pub fn copy_decided(
        &mut self,
        region: &[Block],
        (decided, outcome): (Block, usize),
        copies: &mut Copies,
    ) -> Duplicate {
        let duplicate = self.copy_nodes(region, copies);
        let place = self.reopen(duplicate.block(decided));
        self.emit(Node::new(Op::Jump, Type::Void, &[]), place);
        for &block in region {
            let all = 0..self.cfg[block].succs.len();
            for index in all.filter(|&index| block != decided || index == outcome) {
                self.copy_edge(block, index, region[0], &duplicate);
            }
        }
        duplicate
    }

    fn copy_nodes(&mut self, region: &[Block], copies: &mut Copies) -> Duplicate {
        let mut duplicate = Duplicate::default();
        copies.add_region(region);
        for &block in region {
            let twin = self.add_block(block);
            duplicate.blocks.insert(block, twin);
            let nodes: Table<Value> = self.revivable_nodes(block).collect();
            duplicate
                .values
                .reserve(nodes.len() + self.params(block).len());
            for param in Values::from_slice(self.params(block)) {
                let copy = self.add_param(twin, self.ty(param), Values::new());
                duplicate.values.insert(param, copy);
                copies.pairs.push((param, copy));
            }
            for &value in nodes.iter() {
                let (node, place) = (self.node(value), Place::end(twin, self.source(value)));
                let copy = match node.op.info().arity {
                    None => self.push_variadic(node, duplicate.values(self.inputs(value)), place),
                    Some(_) => {
                        let mut args = node.args;
                        for arg in args.iter_mut().take_while(|arg| **arg != NOTHING) {
                            *arg = duplicate.value(*arg);
                        }
                        self.push(Node { args, ..node }, place, NOTHING)
                    }
                };
                self.note_copy(value, copy);
                if self.is_pinned(value) {
                    self.pin(copy);
                }
                duplicate.values.insert(value, copy);
                copies.pairs.push((value, copy));
            }
            self.pass_labels(block, twin, |_, value| duplicate.value(value));
        }
        duplicate
    }

    /// A value may be dead only for now, as the argument of a copy that nothing uses yet.
    fn revivable_nodes(&self, block: Block) -> impl Iterator<Item = Value> {
        let all = std::iter::successors(Some(self.first(block)), |&value| Some(self.next(value)));
        let is_kept = |&value: &Value| {
            self.is_pinned(value) || self.resolve(value) == value && !self.node(value).has_effect()
        };
        let present = all.take_while(|&value| value != NOTHING);
        present.filter(is_kept)
    }

    fn copy_edge(&mut self, block: Block, index: usize, start: Block, duplicate: &Duplicate) {
        let (mut from, mut to) = (block, self.cfg[block].succs[index]);
        let mut twin = duplicate.block(block);
        let inner = duplicate.blocks.get(&to).filter(|_| to != start).copied();
        if inner.is_none() && self.op(self.terminator(block)) != Op::Jump {
            // The target becomes a join, and only a jump may lead to one.
            let only_jumps = self.revivable_nodes(to).all(|it| self.op(it) == Op::Jump);
            // Two loops must not come to share a header.
            let enters_loop = |&next: &Block| next > to && self.cfg.is_header(next);
            let can_skip = only_jumps
                && self.params(to).is_empty()
                && !self.cfg[to].succs.iter().any(enters_loop);
            from = match can_skip {
                true => to,
                false => self.split_edge(block, index),
            };
            to = self.cfg[from].succs[0];
            let edge = self.add_block(from);
            self.connect(twin, edge, &[]);
            twin = edge;
            self.emit(
                Node::new(Op::Jump, Type::Void, &[]),
                Place::end(edge, None.into()),
            );
        }
        let params = self.params(to).iter();
        let arguments: Values = params.map(|&param| self.argument(param, from)).collect();
        self.connect(twin, inner.unwrap_or(to), &duplicate.values(&arguments));
    }

    /// Restores SSA form after copying, and tidies the graph.
    pub fn mend(&mut self, mut copies: Copies) {
        copies.pairs.sort_unstable();
        let order = self.abandon_unreachable();
        // An argument of a dead parameter counts too, since mending may bring that to life.
        let mut broken = Vec::new();
        for pairs in copies.pairs.chunk_by(|a, b| a.0 == b.0) {
            let original = pairs[0].0;
            let region = copies.regions.get(&self.block(original));
            let is_outside = |&found: &Use| copies.regions.get(&self.use_block(found)) != region;
            let uses = Vec::from_iter(self.each_mention(original).filter(is_outside));
            broken.extend((!uses.is_empty()).then_some((pairs, uses)));
        }
        if broken.is_empty() {
            return self.tidy_to(Some(order), Cfg::renumber);
        }
        let drops_blocks = order.len() < self.cfg.len();
        let numbers = self.cfg.renumber(&order);
        self.renumber(numbers);
        let mut frontiers = None;
        let exists = |block: Block| !block.is_reserved_value();
        for (pairs, uses) in broken {
            let original = pairs[0].0;
            let versions = pairs.iter().map(|pair| pair.1).chain([original]);
            let mut assignments: Vec<_> = versions.map(|v| (self.block(v), v)).collect();
            assignments.retain(|&(block, _)| exists(block));
            let blocks = assignments.iter().map(|&(block, _)| block);
            let scope = blocks.reduce(|a, b| self.cfg.common_dominator(a, b));
            let (ty, scope) = (self.ty(original), scope.unwrap_or(Block::ENTRY));
            let frontiers = frontiers.get_or_insert_with(|| Frontiers::new(&self.cfg));
            let mut variable = Variable::new(&self.cfg, frontiers, ty, &assignments, scope);
            for found in uses {
                if exists(self.block(found.user)) {
                    let value = variable.at_end(self, self.use_block(found));
                    if self.op(found.user) == Op::Param {
                        self.rename_input(found.user, found.slot, value);
                        continue;
                    }
                    for slot in 0..self.inputs(found.user).len() {
                        if self.inputs(found.user)[slot] == original {
                            self.rename_input(found.user, slot, value);
                        }
                    }
                }
            }
        }
        // What the dropped blocks held is dead by now, or in a dead cycle.
        if drops_blocks {
            self.bury_homeless();
        }
        self.tidy_numbered();
    }

    fn bury_homeless(&mut self) {
        for value in self.values() {
            if self.block(value).is_reserved_value() {
                for slot in 0..self.inputs(value).len() {
                    self.set_input(value, slot, NOTHING);
                }
                self.bury(value);
            }
        }
    }
}
