//! Puts a variable that several blocks assign into SSA form.

use super::{Graph, NOTHING, Value};
use crate::cfg::{Block, Cfg};
use crate::types::Type;
use cranelift_codegen::entity::EntityRef;
use smallvec::SmallVec;

/// Frontiers can grow with the square of the blocks. Beyond this many for each, they are given up.
const FRONTIER_PER_BLOCK: usize = 16;

/// For each block, the joins at which what it assigns meets other values, directly or by way of
/// a loop's header.
pub struct Frontiers {
    /// `None` if every join must be taken for one.
    of: Option<Vec<SmallVec<[Block; 4]>>>,
    /// The variable that last needed a parameter in each block.
    needed_by: Vec<u32>,
    variables: u32,
}

impl Frontiers {
    pub fn new(cfg: &Cfg) -> Frontiers {
        Frontiers {
            of: Frontiers::find(cfg),
            needed_by: vec![0; cfg.len()],
            variables: 0,
        }
    }

    fn find(cfg: &Cfg) -> Option<Vec<SmallVec<[Block; 4]>>> {
        let mut frontiers = Vec::from_iter(cfg.blocks().map(|_| SmallVec::new()));
        // A header that the block reaches already, and that will stand for it.
        let mut headers: Vec<Option<Block>> = vec![None; cfg.len()];
        let mut budget = FRONTIER_PER_BLOCK * cfg.len();
        for join in cfg.blocks().rev().filter(|&join| cfg[join].preds.len() > 1) {
            let top = cfg[join].idom?;
            for mut block in cfg[join].preds.iter().copied() {
                while block != top && frontiers[block.index()].last() != Some(&join) {
                    budget = budget.checked_sub(1)?;
                    if let Some(header) = headers[block.index()].filter(|&header| header > top) {
                        block = header;
                        continue;
                    }
                    frontiers[block.index()].push(join);
                    if block != join && cfg.dominates(join, block) {
                        headers[block.index()].get_or_insert(join);
                    }
                    block = cfg[block].idom?;
                }
            }
        }
        Some(frontiers)
    }

    /// The blocks below `scope` that may need a parameter.
    fn joins(&mut self, cfg: &Cfg, mut pending: Vec<Block>, scope: Block) -> Vec<Block> {
        let is_below = |join: Block| join != scope && cfg.dominates(scope, join);
        let Some(frontiers) = &self.of else {
            let is_join = |&block: &Block| cfg[block].preds.len() > 1 && is_below(block);
            return cfg.blocks().filter(is_join).collect();
        };
        self.variables += 1;
        let mut joins = Vec::new();
        while let Some(block) = pending.pop() {
            for &join in &frontiers[block.index()] {
                if self.needed_by[join.index()] != self.variables && is_below(join) {
                    self.needed_by[join.index()] = self.variables;
                    joins.push(join);
                    pending.push(join);
                }
            }
        }
        joins
    }
}

/// A block that assigns the variable, or in which values of it meet.
struct Site {
    block: Block,
    /// What the block leaves in it, if it assigns it.
    assigned: Option<Value>,
    /// For a join, its parameter, or [`NOTHING`] until something needs that.
    param: Option<Value>,
    /// The nearest site that dominates this one.
    above: Option<usize>,
}

pub struct Variable {
    ty: Type,
    /// In the preorder of the dominator tree.
    sites: Vec<Site>,
    /// The parameters whose arguments are still to be set.
    open: Vec<Value>,
}

impl Variable {
    /// `assignments` has the last value that each block assigns. The variable must not be live
    /// on the way into `scope`, which dominates them all.
    pub fn new(
        cfg: &Cfg,
        frontiers: &mut Frontiers,
        ty: Type,
        assignments: &[(Block, Value)],
        scope: Block,
    ) -> Variable {
        let site = |block, assigned, param| Site {
            block,
            assigned,
            param,
            above: None,
        };
        let assigning = assignments.iter().map(|&(block, _)| block).collect();
        let joins = frontiers.joins(cfg, assigning, scope).into_iter();
        let mut sites: Vec<_> = (assignments.iter())
            .map(|&(block, value)| site(block, Some(value), None))
            .chain(joins.map(|join| site(join, None, Some(NOTHING))))
            .collect();
        sites.sort_by_key(|site| cfg.preorder(site.block));
        sites.dedup_by(|join, kept| {
            let is_same = join.block == kept.block;
            kept.param = kept.param.or(join.param.filter(|_| is_same));
            is_same
        });
        let mut variable = Variable {
            ty,
            sites,
            open: Vec::new(),
        };
        for index in 1..variable.sites.len() {
            let block = variable.sites[index].block;
            variable.sites[index].above = variable.climb(cfg, Some(index - 1), block);
        }
        variable
    }

    fn climb(&self, cfg: &Cfg, from: Option<usize>, block: Block) -> Option<usize> {
        std::iter::successors(from, |&index| self.sites[index].above)
            .find(|&index| cfg.dominates(self.sites[index].block, block))
    }

    fn nearest(&self, cfg: &Cfg, block: Block) -> Option<usize> {
        let number = cfg.preorder(block);
        let after = (self.sites).partition_point(|site| cfg.preorder(site.block) <= number);
        self.climb(cfg, after.checked_sub(1), block)
    }

    /// Zero, where nothing has been assigned.
    pub fn at_start(&mut self, graph: &mut Graph, block: Block) -> Value {
        let value = match self.nearest(&graph.cfg, block) {
            Some(index) if self.sites[index].block != block => self.after(graph, Some(index)),
            Some(index) if self.sites[index].param.is_some() => self.param(graph, index),
            site => self.after(graph, site.and_then(|index| self.sites[index].above)),
        };
        self.close_params(graph);
        value
    }

    pub fn at_end(&mut self, graph: &mut Graph, block: Block) -> Value {
        let value = self.after(graph, self.nearest(&graph.cfg, block));
        self.close_params(graph);
        value
    }

    fn after(&mut self, graph: &mut Graph, site: Option<usize>) -> Value {
        let value = match site {
            Some(index) => (self.sites[index].assigned).unwrap_or_else(|| self.param(graph, index)),
            None => graph.add_constant(self.ty, 0),
        };
        graph.resolve(value)
    }

    fn param(&mut self, graph: &mut Graph, index: usize) -> Value {
        let site = &mut self.sites[index];
        if let Some(param) = site.param.filter(|&param| param != NOTHING) {
            return param;
        }
        let param = graph.add_open_param(site.block, self.ty);
        site.param = Some(param);
        self.open.push(param);
        param
    }

    fn close_params(&mut self, graph: &mut Graph) {
        while let Some(param) = self.open.pop() {
            for edge in 0..graph.inputs(param).len() {
                let pred = graph.cfg[graph.block(param)].preds[edge];
                let argument = self.after(graph, self.nearest(&graph.cfg, pred));
                graph.rename_input(param, edge, argument);
            }
        }
    }
}
