//! Runs both arms of a branch and selects the results, where the arms are cheap.

use crate::analysis::memory::{self, Location, without_constant};
use crate::analysis::{constants, weight};
use crate::cfg::Block;
use crate::compose::Composer;
use crate::dag::{Access, Graph, Op, Value, Values};
use crate::job::Job;
use crate::rules::Rewriter;
use crate::watch::Step;
use cranelift_codegen::ir::condcodes::IntCC;

/// The most work that both arms may have together, and the most selects.
const MAX_WEIGHT: u32 = 4;
const MAX_SELECTS: usize = 3;

struct Diamond {
    /// The true one first.
    arms: [Block; 2],
    join: Block,
    /// The stores to one location that both arms end in.
    stores: Option<[Value; 2]>,
}

pub fn flatten(rewriter: &mut Rewriter, block: Block) -> Option<()> {
    let branch = rewriter.graph.terminator(block);
    let diamond = Diamond::below(rewriter.graph, rewriter.job, block)?;
    if !diamond.pays(rewriter.graph, block) || !rewriter.takes(Step::FlattenBranch, branch) {
        return None;
    }
    let (graph, Diamond { arms, join, stores }) = (&mut *rewriter.graph, diamond);
    let (place, condition) = (graph.place(branch), graph.args(branch)[0]);
    for value in Values::from_iter(diamond_work(graph, arms, stores)) {
        graph.relocate(value, place);
    }
    if let Some([kept, other]) = stores {
        let [a, b] = [kept, other].map(|store| graph.args(store)[0]);
        let stored = Composer::at(graph, place).select(condition, a, b);
        graph.relocate(kept, place);
        graph.set_input(kept, 0, stored);
    }
    let params = Values::from_slice(graph.params(join));
    let arguments = params.into_iter().map(|param| {
        let [a, b] = arms.map(|arm| graph.argument(param, arm));
        match graph.is_live(param) {
            true => Composer::at(graph, place).select(condition, a, b),
            false => a,
        }
    });
    let arguments: Values = arguments.collect();
    graph.redirect(block, join, &arguments);
    for arm in arms {
        graph.blur_labels(arm, block);
        graph.abandon(arm);
    }
    Some(())
}

/// What the arms compute, but for their jumps and stores.
fn diamond_work(
    graph: &Graph,
    arms: [Block; 2],
    stores: Option<[Value; 2]>,
) -> impl Iterator<Item = Value> {
    let is_store = move |value| stores.is_some_and(|stores| stores.contains(&value));
    let all = arms.into_iter().flat_map(|arm| graph.nodes(arm));
    all.filter(move |&value| graph.op(value) != Op::Jump && !is_store(value))
}

impl Diamond {
    fn below(graph: &Graph, job: Job, block: Block) -> Option<Diamond> {
        let arms = [0, 1].map(|index| graph.cfg[block].succs[index]);
        let [join, other] = arms.map(|arm| {
            let jumps =
                graph.op(graph.terminator(arm)) == Op::Jump && graph.live_params(arm).is_empty();
            jumps.then(|| graph.cfg[arm].succs[0])
        });
        let join = join.filter(|_| join == other)?;
        let [first, second] = arms.map(|arm| {
            let last = graph
                .nodes_backwards(arm)
                .filter(|&v| !graph.op(v).is_pure())
                .nth(1);
            last.filter(|&value| graph.op(value) == Op::Store && !memory::may_trap(graph, value))
        });
        let stores = first.zip(second).map(|(a, b)| [a, b]).filter(|&[a, b]| {
            let kind = |store| {
                (
                    graph.ty(graph.args(store)[0]),
                    graph.node(store).imm::<Access>().flags,
                )
            };
            kind(a) == kind(b) && Location::of(graph, job, a).is_same(&Location::of(graph, job, b))
        });
        let is_safe = |value| match graph.op(value) {
            Op::Load => {
                !graph.is_pinned(value)
                    && Location::of(graph, job, value).is_inside_slot(graph, job)
            }
            op => op.is_pure(),
        };
        let total = diamond_work(graph, arms, stores).try_fold(0, |total, value| {
            Some(total + weight(graph, value)).filter(|&sum| sum <= MAX_WEIGHT && is_safe(value))
        });
        total.map(|_| Diamond { arms, join, stores })
    }

    fn pays(&self, graph: &Graph, block: Block) -> bool {
        let condition = graph.args(graph.terminator(block))[0];
        let choices = |param| self.arms.map(|arm| graph.argument(param, arm));
        let mut selected = graph.live_params(self.join);
        selected.retain(|&mut param| choices(param)[0] != choices(param)[1]);
        let stored = self.stores.map(|[store, _]| graph.args(store)[0]);
        if selected.is_empty() && stored.is_none() {
            return true;
        }
        // Vector registers have no conditional move, but a float compare gives a mask.
        let compared = graph.ty(graph.args(condition)[0]);
        let has_select = |value: Value| {
            graph.ty(value).in_gpr()
                || graph.op(condition) == Op::Fcmp && graph.ty(value) == compared
        };
        selected.len() + usize::from(stored.is_some()) <= MAX_SELECTS
            && selected.iter().copied().chain(stored).all(has_select)
            && self
                .arms
                .iter()
                .all(|&arm| graph.cfg[arm].cold == graph.cfg[block].cold)
            && !self.decides_next_branch(graph)
            && !selected
                .iter()
                .any(|&param| is_wrapping_counter(graph, param, condition))
    }

    /// Threading does better with those.
    fn decides_next_branch(&self, graph: &Graph) -> bool {
        let branch = graph.terminator(self.join);
        let decides = |&arm: &Block| {
            let argument = |param| {
                if graph.block(param) == self.join {
                    graph.argument(param, arm)
                } else {
                    param
                }
            };
            constants::evaluate(graph, graph.args(branch)[0], &argument).is_some()
        };
        matches!(graph.op(branch), Op::Brif | Op::BrTable)
            && !graph.cfg.is_header(self.join)
            && self.arms.iter().any(decides)
    }
}

/// A counter that is set back when it equals a bound seldom is. The branch is predicted, while a
/// select would lengthen the path from one iteration to the next.
fn is_wrapping_counter(graph: &Graph, param: Value, condition: Value) -> bool {
    let node = graph.node(condition);
    let is_equality = node.op == Op::Icmp && matches!(node.imm(), IntCC::Equal | IntCC::NotEqual);
    let is_carried_into = |&operand: &Value| {
        let (counter, _) = without_constant(graph, operand);
        graph.op(counter) == Op::Param
            && graph.cfg.is_header(graph.block(counter))
            && (counter == param || graph.inputs(counter).contains(&param))
    };
    is_equality && node.operands().iter().any(is_carried_into)
}
