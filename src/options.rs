//! The choices that Gantry adds to Cranelift's settings.

/// Gantry's own options. The default gives exact CLIF results.
///
/// ```
/// let mut options = gantry_x64::Options::default();
/// options.verify = true;
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Options {
    /// Checks that each pass leaves the function well formed, and that the final bytes and their
    /// metadata do what the selected instructions do. It does not check that the optimiser keeps
    /// the meaning. This is slow, and independent of Cranelift's `enable_verifier`.
    pub verify: bool,
    /// Lets a float multiply and an add become one fused operation, which rounds once.
    pub contract_fma: bool,
    /// Lets float operations be regrouped, which changes rounding and overflow.
    pub reassociate_floats: bool,
    /// Allocates registers with regalloc2, as Cranelift does, instead of Gantry's own allocator.
    pub use_regalloc2: bool,
    /// Puts small functions, and those with one call, in the place of their calls. They are then
    /// missing from backtraces. It takes a [`Wrapped`](crate::Wrapped) module, which knows the callees.
    pub inline: bool,
    /// Treats every load and store as `notrap`. If one does fault, the fault has no trap code, and
    /// the stores around it may or may not have happened.
    pub assume_no_memory_traps: bool,
    /// Has an ISA from `Backend::isa` report `opt_level=none`, so that Cranelift leaves out its
    /// e-graph pass. Gantry still works at the level that was set. `wrap` and `compile` never run
    /// that pass.
    pub skip_egraph: bool,
    /// The parts to switch off, so that the benchmark can say what each is worth. It may change
    /// in any release.
    #[cfg(feature = "unstable")]
    pub without: Vec<Lever>,
}

/// A part of the backend that only makes the code better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lever {
    /// The rules in `isle/combine/`.
    Combines,
    /// Ordering a block by register pressure.
    Scheduling,
    /// Dropping zero extensions and tests, and moving cheap values out of loops and past calls.
    Cleanup,
    /// Rotating and aligning loops, and copying, merging and skipping blocks.
    Layout,
    /// Early exits and shared epilogues.
    Frames,
}
