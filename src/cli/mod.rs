//! The `gantry` command.
