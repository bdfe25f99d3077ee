//! The rules in `isle/`, the terms that they call, and the worklist that applies them.

mod address;
mod byte_moves;
mod conditions;
mod control;
mod costs;
mod facts;
mod fold;
mod nodes;
mod numbers;
mod rewriter;
mod scalar;
mod types;
mod vector;
mod worklist;

pub use byte_moves::prune_lanes;
pub use rewriter::{Phase, Rewriter};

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
    /// The routines of LLVM that it stands for.
    pub llvm: &'static [&'static str],
}

/// Every named rule. A [`RuleId`](crate::watch::RuleId) is an index here.
pub static RULES: &[Rule] = include!(concat!(env!("OUT_DIR"), "/rule_list.rs"));
