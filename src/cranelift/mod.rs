//! The boundary with Cranelift. Nothing outside this module knows which release that is.

/// Implements trait methods by calling the same methods of a field.
macro_rules! forward {
    ([self.$field:ident] $(
        fn $name:ident(&self $(, $arg:ident: $ty:ty)*) $(-> $result:ty)?;
    )*) => {$(
        fn $name(&self $(, $arg: $ty)*) $(-> $result)? {
            self.$field.$name($($arg),*)
        }
    )*};
    ([mut self.$field:ident] $(
        fn $name:ident(&mut self $(, $arg:ident: $ty:ty)*) -> $result:ty;
    )*) => {$(
        fn $name(&mut self $(, $arg: $ty)*) -> $result {
            self.$field.$name($($arg),*)
        }
    )*};
}

mod backend;
mod dump;
#[cfg(cranelift_object)]
mod eh_frame;
#[cfg(cranelift_137)]
mod isa;
#[cfg(feature = "jit")]
pub mod jit;
mod listing;
mod module;
pub mod release;
mod stencil;
mod target;

pub use backend::{Backend, compile};
#[cfg(cranelift_137)]
pub use isa::{lookup, native};
pub use module::{Wrapped, wrap};
#[cfg(feature = "cli")]
pub use stencil::compiled_code;
#[cfg(all(test, feature = "cli"))]
pub use stencil::install;

/// Gantry's version, for the key of a cache of compiled code.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
