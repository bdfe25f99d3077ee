//! Runs the search, and prices its answer.

use super::request::{Action, Id, Request, absorbs};
use super::search::Search;
use super::{Instruction, Mask, cost};
use crate::target::Target;
use smallvec::SmallVec;

#[derive(Clone, Debug)]
pub struct Plan {
    /// The last one gives the result.
    pub actions: SmallVec<[Action; 4]>,
    /// The bytes of the result, including those that nobody asked for.
    pub holds: Mask,
    /// Loads are taken as paid for, so one that becomes an operand is a saving.
    pub cost: i32,
}

impl Request {
    /// The cheapest plan, if it costs less than `limit`. Without a limit there always
    /// is one, unless copies of signs are wanted. It adds to `effort` what the search took.
    pub fn plan(&self, target: &Target, limit: Option<i32>, effort: &mut usize) -> Option<Plan> {
        let loads = self.sources.iter().filter(|source| source.load.is_some());
        let paid = cost::LOAD * loads.count() as i32;
        let mut search = Search::new(self, target);
        let result = search.solve(self.want, limit.map_or(i32::MAX, |limit| limit + paid));
        *effort += search.effort;
        let result = result?;
        let mut plan = Plan {
            actions: SmallVec::new(),
            holds: search.holds(result),
            cost: 0,
        };
        plan.collect(&search, result);
        plan.cost = plan.price(self) - paid;
        limit.is_none_or(|limit| plan.cost < limit).then_some(plan)
    }
}

impl Plan {
    /// Copies a step and those that it needs, each once. The depth is that of the plan.
    fn collect(&mut self, search: &Search, step: Id) -> Id {
        let action = match search.action(step) {
            Action::Run(instruction, [a, b]) => {
                let first = self.collect(search, a);
                let second = if a == b {
                    first
                } else {
                    self.collect(search, b)
                };
                Action::Run(instruction, [first, second])
            }
            leaf => leaf,
        };
        let known = self.actions.iter().position(|&other| other == action);
        known.unwrap_or_else(|| {
            self.actions.push(action);
            self.actions.len() - 1
        })
    }

    /// Each reader pays for a constant, as it does in the graph. If a plan cost less than the
    /// nodes that it becomes, two plans could each seem to beat the other.
    fn price(&self, request: &Request) -> i32 {
        let price = |(id, action): (Id, &Action)| match *action {
            Action::Run(instruction, _) => instruction.cost(),
            Action::Constant(bits) if id + 1 == self.actions.len() => cost::constant(bits, false),
            Action::Constant(bits) => (self.readers(id))
                .map(|(reader, slot)| cost::constant(bits, absorbs(&reader, slot, Some(16))))
                .sum(),
            Action::Source(index) if self.is_absorbed(id, request.sources[index].load) => 0,
            Action::Source(index) => request.sources[index].cost(),
        };
        self.actions.iter().enumerate().map(price).sum()
    }

    /// Whether the only reader of an action takes it from where it is.
    fn is_absorbed(&self, id: Id, load: Option<usize>) -> bool {
        let mut readers = self.readers(id);
        (readers.next()).is_some_and(|(reader, slot)| absorbs(&reader, slot, load))
            && readers.next().is_none()
    }

    /// The instructions that read an action, and as which operand.
    fn readers(&self, id: Id) -> impl Iterator<Item = (Instruction, usize)> {
        let runs = self.actions[id..]
            .iter()
            .filter_map(|action| match *action {
                Action::Run(instruction, operands) => Some((instruction, operands)),
                _ => None,
            });
        runs.flat_map(move |(instruction, operands)| {
            let slots = (0..instruction.arity()).filter(move |&slot| operands[slot] == id);
            slots.map(move |slot| (instruction, slot))
        })
    }
}
