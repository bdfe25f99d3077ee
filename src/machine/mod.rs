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
pub use form::{Class, Encoding, Form, Scheme, Slot};
pub use function::{BlockCode, ConstantId, Function, Labelled};
pub use inst::{
    Address, Base, Call, Callee, Catch, Effect, FlagsId, FlagsUse, Inst, Kind, Operand, Table,
    cmpxchg, sized,
};
pub use reg::Reg;
pub use worklist::Worklist;

use crate::cfg::Block;
use crate::table::elements;
use crate::types::Type;

elements!(Option<Block>, Type, Inst, Reg, Option<Reg>);
elements!((Reg, Reg), (Reg, Block), (Block, Reg));
