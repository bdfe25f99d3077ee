//! Instruction selection.

mod intrinsic;
