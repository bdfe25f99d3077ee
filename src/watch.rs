//! How `explain`, `prove` and `fuzz` see each change to the graph, and switch optional ones off.

use crate::analysis::Facts;
use crate::dag::{Graph, Value};
use cranelift_codegen::ir::condcodes::IntCC;

pub trait Watcher {
    /// Called for each rewrite, just before it takes place.
    fn rewrite(&mut self, _graph: &Graph, _firing: &Firing) {}

    /// Asked before an optional rule fires, and sometimes when it then does not.
    fn allows(&self, _rule: RuleId) -> bool {
        true
    }

    /// Asked just before a step, about the node that it starts from. It is taken if allowed.
    fn step(&mut self, _graph: &Graph, _step: Step, _subject: Value) -> bool {
        true
    }

    /// Says why a step is not taken.
    fn decline(&mut self, _graph: &Graph, _step: Step, _subject: Value, _reason: &str) {}
}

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
    /// What they told it of the branches above the root.
    pub comparisons: &'a [(IntCC, Value, Value)],
}

macro_rules! steps {
    ($($variant:ident $name:literal $what:literal,)*) => {
        /// A change that is no rule, since it edits blocks, parameters or memory. All are optional.
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
        pub enum Step {
            $(#[doc = $what] $variant,)*
        }

        impl Step {
            pub const ALL: &[Step] = &[$(Step::$variant),*];

            pub fn name(self) -> &'static str {
                [$($name),*][self as usize]
            }

            pub fn description(self) -> &'static str {
                [$($what),*][self as usize]
            }
        }
    };
}

steps! {
    PromoteSlot "promote_slot" "a slot becomes values",
    ForwardLoad "forward_load" "a load takes the value that memory is known to hold",
    LoadOnEdge "load_on_edge" "a load moves to the one edge on which its value is not known",
    DropStore "drop_store" "a store changes nothing that is read",
    MergeStores "merge_stores" "adjacent stores become one",
    JoinLanes "join_lanes" "the same work on adjacent fields is done on a vector",
    FoldResult "fold_result" "a callee always returns the same constant, or its argument",
    DropCall "drop_call" "a call has no effect, and its results are not used",
    FoldBranch "fold_branch" "a branch on a constant becomes a jump",
    FoldParam "fold_param" "a parameter is always passed one value",
    ThreadJump "thread_jump" "a jump skips a branch that it decides",
    BypassJoin "bypass_join" "jumps skip a block that only jumps on",
    BranchToTrap "branch_to_trap" "a branch to a trap becomes a conditional trap",
    MergeBranches "merge_branches" "two branches become one test of a range",
    FlattenBranch "flatten_branch" "a branch around cheap work becomes selects",
    SwitchToTable "switch_to_table" "a switch of constants becomes a table",
    RotateLoop "rotate_loop" "a loop's test moves to its end",
    Hoist "hoist" "an invariant leaves a loop",
    KeepInRegister "keep_in_register" "a location that a loop updates stays in a register",
    CarryStore "carry_store" "what one iteration stored is not loaded by the next",
    DeleteLoop "delete_loop" "a loop ends, and has no effect",
    UnswitchLoop "unswitch_loop" "a loop is copied for each outcome of an invariant branch",
    Vectorize "vectorize" "a loop runs on vectors",
    UnrollWhole "unroll_whole" "a loop becomes a copy of its body for each iteration",
    UnrollInPart "unroll_in_part" "a loop runs several iterations for each test",
    WidenCounter "widen_counter" "a counter gets the width that it is extended to",
    VersionLoop "version_loop" "a test before a loop shows that its indexes do not wrap",
    ReduceStrength "reduce_strength" "a multiple of a counter becomes a counter",
    RegroupSum "regroup_sum" "the invariant terms of a sum are added before the loop",
    DropCounter "drop_counter" "a loop does with one counter less",
    ShortDivision "short_division" "a 64-bit division takes 32 bits where its operands fit",
    OrderedExtreme "ordered_extreme" "a minimum or maximum is one instruction unless there is a tie",
    LockForFlags "lock_for_flags" "the flags of a locked instruction tell what it found",
    CopyReturn "copy_return" "a last call gets a return of its own, so that it can be a jump",
    Sink "sink" "a value is computed only on the paths that need it",
    Recompute "recompute" "a cheap value is computed again where it is used",
}
