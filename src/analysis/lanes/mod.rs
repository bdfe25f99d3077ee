//! Where the bytes of a vector come from, and which of them are read.

mod demand;
mod memo;
mod moves;
mod origins;
mod transfer;

pub use demand::{Reach, bytes_read, demanded_bytes, is_horizontal, reach};
pub use memo::{Memo, Merge};
pub use moves::{Moves, instruction_of, leaves_vector};
pub use origins::{MAX_STEPS, Origin, Origins, Run};
pub use transfer::transfer;
