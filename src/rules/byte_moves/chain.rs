//! Chains of nodes that only move bytes, grown backwards from the last.

use crate::analysis::lanes::{Origins, leaves_vector};
use crate::dag::{Graph, Value};
use crate::rules::Rewriter;
use smallvec::SmallVec;

/// The most nodes in a chain. A vector that is built from its 16 bytes takes two each.
const MAX_NODES: usize = 34;
/// The most nodes that are looked through though they stay in use.
const MAX_SHARED: usize = 4;
/// The most scalars from general registers that a merged chain may have.
pub const MAX_SCALARS: usize = 2;

/// Some bytes of a value, in terms of values ever further back.
#[derive(Clone)]
pub struct Chain {
    pub origins: Origins,
    /// The nodes that were looked through, and that nothing needs once the chain is replaced.
    pub spent: SmallVec<[Value; 8]>,
    /// Their operands, once for each use that then ends.
    pub released: SmallVec<[Value; 16]>,
    /// How many more were looked through, though they stay in use.
    pub shared: usize,
}

impl Chain {
    /// Bytes of the operands of `root`, which is about to be replaced.
    pub fn below(graph: &Graph, root: Value, origins: Origins) -> Chain {
        let mut chain = Chain {
            origins,
            spent: SmallVec::new(),
            released: SmallVec::new(),
            shared: 0,
        };
        chain.spend(graph, root);
        chain
    }

    pub fn spend(&mut self, graph: &Graph, value: Value) {
        self.spent.push(value);
        for operand in graph.operands(value) {
            self.released.push(operand);
        }
    }

    pub fn with_origins(&self, origins: Origins) -> Chain {
        Chain {
            origins,
            ..self.clone()
        }
    }

    pub fn is_spent(&self, graph: &Graph, value: Value) -> bool {
        let ended = self.released.iter().filter(|&&operand| operand == value);
        ended.count() >= graph.uses(value) as usize
    }
}

impl Rewriter<'_, '_> {
    pub(super) fn chain_of(&mut self, value: Value, bytes: u16) -> Option<Chain> {
        let origins = Origins::of_operands(self.graph, self.facts, value, bytes)?;
        Some(Chain::below(self.graph, value, origins))
    }

    pub(super) fn dies_with(&self, chain: &Chain, value: Value) -> bool {
        chain.is_spent(self.graph, value) && !self.is_outside_loop(value)
    }

    /// Looks through one more node that then has no other use.
    pub(super) fn grow_by_spent(&mut self, chain: &mut Chain) -> Option<()> {
        (chain.spent.len() < MAX_NODES).then_some(())?;
        let source = self.look_through(chain, true)?;
        chain.spend(self.graph, source);
        Some(())
    }

    pub(super) fn grow(&mut self, chain: &mut Chain) -> Option<()> {
        self.grow_by_spent(chain).or_else(|| {
            (chain.shared < MAX_SHARED && self.job.optimizes()).then_some(())?;
            self.look_through(chain, false).map(|_| chain.shared += 1)
        })
    }

    fn look_through(&mut self, chain: &mut Chain, dying: bool) -> Option<Value> {
        self.look()?;
        let sources = chain.origins.sources();
        // Nothing beats inserting more scalars than this one by one.
        if sources.len() > MAX_SCALARS
            && sources.iter().filter(|&&v| self.is_plain_scalar(v)).count() > MAX_SCALARS
        {
            return None;
        }
        // The way through a general register is the dearest, and should go whatever else does.
        for vectors in [false, true] {
            for &source in sources {
                if self.graph.ty(source).is_vector() == vectors
                    && !self.graph.op(source).info().unique
                    && self.dies_with(chain, source) == dying
                    && let Some(origins) = chain.origins.through(self.graph, self.facts, source)
                {
                    chain.origins = origins;
                    return Some(source);
                }
            }
        }
        None
    }

    /// A scalar that can only come from a general register.
    pub(super) fn is_plain_scalar(&self, value: Value) -> bool {
        self.graph.ty(value).in_gpr()
            && !self.is_constant(value)
            && !self.can_reload(value, 0)
            && !leaves_vector(self.graph, value)
    }
}
