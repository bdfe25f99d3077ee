//! What a compiled function is known to do, for the functions that are compiled after it.

use cranelift_codegen::ir::{FuncRef, Function, Signature};
use smallvec::SmallVec;

#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    pub signature: Signature,
    pub conduct: Conduct,
    /// For each result, or half of an `i128`, its value if that is always the same.
    pub constants: SmallVec<[Option<u128>; 1]>,
    /// A bit for each register that may differ when it returns.
    pub destroyed: u32,
    pub has_frame: bool,
}

/// What a function may do besides computing its results. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Conduct {
    /// It returns, and may read memory.
    Quiet,
    /// It may trap or run for ever.
    Stops,
    /// It may write outside its frame, throw, or meet another thread.
    Anything,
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
