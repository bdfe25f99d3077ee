//! Carries states from block to block until none changes.

use super::state::State;
use super::{Open, Path, Walk};
use crate::cfg::Block;
use crate::check::reference::Exit;
use crate::check::{Checked, require};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use std::collections::BTreeSet;
use std::collections::hash_map::Entry;

/// A block and the position of its first instruction, or else its jump table and that's offset.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Node {
    pub block: Block,
    pub is_table: bool,
    pub at: usize,
}

impl Node {
    pub fn start(block: Block, at: usize) -> Node {
        let is_table = false;
        Node {
            block,
            is_table,
            at,
        }
    }
}

#[derive(Default)]
pub struct Graph {
    states: FxHashMap<Node, State>,
    /// The nodes whose states have changed. They are visited in sweeps, so that a loop is run
    /// again only once all of its back edges have been heard.
    pending: BTreeSet<Node>,
    current: Option<Node>,
    /// The edges along which no instruction runs.
    idle: FxHashMap<Node, SmallVec<[Node; 2]>>,
    /// The handlers whose addresses the code takes.
    pub promised: Vec<Node>,
}

impl Graph {
    pub fn arrive(&mut self, node: Node, state: State) {
        let has_changed = match self.states.entry(node) {
            Entry::Occupied(mut known) => known.get_mut().meet(&state),
            Entry::Vacant(place) => {
                place.insert(state);
                true
            }
        };
        if has_changed {
            self.pending.insert(node);
        }
    }

    pub fn next(&mut self) -> Option<(Node, State)> {
        use std::ops::Bound::{Excluded, Unbounded};
        let later =
            (self.current).and_then(|at| self.pending.range((Excluded(at), Unbounded)).next());
        let node = *later.or(self.pending.first())?;
        self.pending.remove(&node);
        self.current = Some(node);
        Some((node, self.states[&node].clone()))
    }

    pub fn finish(&self) -> Checked {
        let are_kept = self.promised.iter().all(|it| self.states.contains_key(it));
        require(are_kept, "the address of a handler is wrong")?;
        for (&from, targets) in &self.idle {
            let mut pending: Vec<_> = targets.iter().filter(|&&to| to <= from).collect();
            let mut seen = FxHashSet::default();
            while let Some(node) = pending.pop() {
                require(*node != from, "an endless loop has no code")?;
                if seen.insert(node) {
                    pending.extend(self.idle.get(node).into_iter().flatten());
                }
            }
        }
        Ok(())
    }
}

impl Walk<'_> {
    fn is_landmark_of(&self, landmark: Block, block: Block) -> bool {
        landmark == block || self.stand_ins.get(block) == Some(&landmark)
    }

    /// Blocks without code share an address. A block that is skipped has yet to reach the
    /// landmark of the one that stands for it.
    pub(super) fn landmarks_passed(&self, node: Node) -> usize {
        let landmarks = self
            .listing
            .lines
            .get(node.at)
            .map_or(&[][..], |line| line.blocks);
        let own = landmarks
            .iter()
            .position(|it| self.is_landmark_of(it.1, node.block));
        own.map_or(0, |at| at + usize::from(landmarks[at].1 == node.block))
    }

    /// Ends the path, if its block has nothing left to do and every successor that is still open
    /// starts at one of these landmarks.
    pub(super) fn leave(&mut self, path: &Path, landmarks: &[(u32, Block)]) -> bool {
        let cases;
        let successors = match (&path.open, &path.duties.exit) {
            _ if path.event().is_some() => return false,
            (Open::One(block), _) | (Open::All, Exit::Jump(block, _)) => {
                std::slice::from_ref(block)
            }
            (Open::All, Exit::Branch(_, arms)) => arms,
            (Open::All, Exit::Switch(_, targets)) => targets,
            (Open::Cases(open), Exit::Switch(_, targets)) => {
                cases = open.targets(targets);
                &cases[..]
            }
            _ => return false,
        };
        let is_here = |&block: &Block| landmarks.iter().any(|it| self.is_landmark_of(it.1, block));
        if !successors.iter().all(is_here) {
            return false;
        }
        for &block in successors {
            let node = Node::start(block, path.at);
            if path.steps == 0 {
                let idle = self.graph.idle.entry(Node::start(path.block, path.at));
                let idle = idle.or_default();
                idle.extend(Some(node).filter(|node| !idle.contains(node)));
            }
            self.enter(path.block, node, path.state.clone());
        }
        true
    }

    /// Takes an edge. Whatever holds an argument of the jump then holds its parameter.
    pub(super) fn enter(&mut self, from: Block, node: Node, mut state: State) {
        // Many parameters may have one argument, such as zero, and each place that holds that
        // gets all their names at once.
        let mut params = FxHashMap::<_, Vec<_>>::default();
        if let Exit::Jump(_, args) = &self.reference.blocks[from].exit {
            for (arg, &param) in args.iter().zip(&self.reference.blocks[node.block].params) {
                params.entry(arg.low(param.1)).or_default().push(param);
            }
        }
        let mut bindings = Vec::new();
        for (arg, names) in &params {
            (self.spills).find(&state, arg, |holder| bindings.push((holder, names)));
        }
        // No other edge can lead to a block of which some names are still about.
        if node.block <= from {
            state.forget_from(node.block.as_u32());
        }
        for (holder, names) in bindings {
            self.spills.name(&mut state, holder, names);
        }
        self.graph.arrive(node, state);
    }
}
