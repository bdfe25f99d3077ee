//! Writes a line for each pass, with the rules that fired in it.

use super::record::{Family, Record, Rewrite};
use std::fmt::{self, Write};

pub fn write(out: &mut String, record: &Record, every_pass: bool) -> fmt::Result {
    writeln!(out, "function {}", record.name)?;
    for pass in &record.passes {
        writeln!(out, "{}: {}", pass.name, pass.summary)?;
        for line in pass.rewrites.iter().flat_map(Rewrite::lines) {
            writeln!(out, "  {line}")?;
        }
        if every_pass || pass.family == Family::Assembly {
            for line in &pass.lines {
                writeln!(out, "  {}", line.text)?;
            }
        }
    }
    writeln!(out)
}
