//! What a compiled function is known to do, for the functions that are compiled after it.

use cranelift_codegen::ir::{FuncRef, Function, Signature};
use smallvec::SmallVec;

#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    pub signature: Signature,
    pub conduct: Conduct,
    /// For each result, or half of an `i128`, what it always is.
    pub results: SmallVec<[Option<Returned>; 1]>,
    /// A bit for each register that may differ when it returns.
    pub destroyed: u32,
    pub has_frame: bool,
}

/// What a function may do besides reading memory and computing its results.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Conduct {
    /// It may write outside its frame, or meet another thread.
    pub writes: bool,
    /// It may trap, throw or run for ever, and so be seen in a backtrace.
    pub stops: bool,
}

impl Conduct {
    pub const ANYTHING: Conduct = Conduct {
        writes: true,
        stops: true,
    };

    pub fn is_quiet(self) -> bool {
        !self.writes && !self.stops
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Returned {
    Constant(u128),
    /// The low bits of an argument. Each half of an `i128` counts as one.
    Argument(usize),
}

impl Summary {
    /// Whether a call of it needs no frame in the caller.
    pub fn is_light(&self) -> bool {
        !self.conduct.stops && !self.has_frame
    }
}

/// The summaries of what a function calls, by [`FuncRef`].
pub struct Callees<'a>(Vec<Option<&'a Summary>>);

impl<'a> Callees<'a> {
    /// `find` must answer only for a function that nothing can replace.
    pub fn new(func: &Function, find: impl Fn(FuncRef) -> Option<&'a Summary>) -> Callees<'a> {
        let callees = func.dfg.ext_funcs.iter().map(|(reference, callee)| {
            let signature = func.dfg.signatures.get(callee.signature);
            let is_direct = callee.colocated && !callee.patchable;
            find(reference).filter(|summary| is_direct && signature == Some(&summary.signature))
        });
        Callees(callees.collect())
    }

    pub fn get(&self, callee: FuncRef) -> Option<&'a Summary> {
        *self.0.get(callee.as_u32() as usize)?
    }
}
