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
    /// Checks the function after every pass. This is slow, and independent of
    /// Cranelift's `enable_verifier`.
    pub verify: bool,
    /// Lets a float multiply and an add become one fused operation, which rounds once.
    pub contract_fma: bool,
    /// Lets float operations be regrouped, which changes rounding and overflow.
    pub reassociate_floats: bool,
    /// Allocates registers with regalloc2, as Cranelift does, instead of Gantry's own allocator.
    pub use_regalloc2: bool,
    /// Switches off scheduling by register pressure, to measure what it is worth.
    #[doc(hidden)]
    pub keep_order: bool,
    /// Switches off early exits, loop rotation and alignment, and the copying and merging of
    /// blocks, to measure what they are worth.
    #[doc(hidden)]
    pub plain_layout: bool,
}
