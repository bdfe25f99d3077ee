//! Machine instructions, from selection to emission.

mod builder;
mod form;
mod function;
mod inst;
mod print;
pub mod reg;
pub mod switch;
pub mod verify;
mod worklist;

pub use crate::symbol::{Symbol, SymbolId};
pub use builder::Builder;
pub use form::{Class, Form, Slot};
pub use function::{BlockCode, ConstantId, Function, Labelled};
pub use inst::{
    Address, Base, Call, Callee, Catch, Effect, FlagsId, FlagsUse, Inst, Kind, Operand, Table,
    cmpxchg, sized,
};
pub use reg::Reg;
pub use worklist::Worklist;
