//! The rules in `isle/`, the terms that they call, and the sweeps that apply them.

mod address;
mod byte_moves;
mod conditions;
mod costs;
mod facts;
mod fold;
mod history;
mod nodes;
mod numbers;
mod rewriter;
mod scalar;
mod sweep;
mod types;
mod vector;

pub use byte_moves::prune_lanes;
pub use history::History;
pub use rewriter::{Phase, Rewriter};

use crate::analysis::Facts;
use crate::dag::Value;

/// The code that `build.rs` makes of the rules.
#[allow(warnings, clippy::all)]
mod matchers {
    use super::Rewriter as C;
    use super::conditions::names::*;
    use super::nodes::traps::*;
    use crate::cond::Cond;
    use crate::dag::{Access, NOTHING, Op, Trap, Value};
    use crate::types::Type::{self, *};
    use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
    use iced_x86::CpuidFeature::{self, *};

    type Unit = ();

    include!(concat!(env!("OUT_DIR"), "/matchers.rs"));
}

#[derive(Debug)]
pub struct Rule {
    pub name: &'static str,
    /// The path from the project's root.
    pub file: &'static str,
    pub line: u32,
    /// Whether code is still correct without the rule.
    pub optional: bool,
}

/// Every named rule. A [`RuleId`] is an index here.
pub static RULES: &[Rule] = include!(concat!(env!("OUT_DIR"), "/rule_list.rs"));

pub type RuleId = usize;

/// One rewrite, seen just before it takes place: both sides are still in the graph.
pub struct Firing<'a> {
    /// The rule that matched, then the named rules of the terms that built its result.
    pub rules: &'a [RuleId],
    pub root: Value,
    pub replacement: Value,
    /// The effects that the rule made, in order. If the root is an effect, they replace it.
    pub effects: &'a [Value],
    /// What the analyses told the rule. Asked afresh, on a graph that has changed since,
    /// they may know less.
    pub facts: &'a Facts,
}
