//! Reads the comments that say which of LLVM's routines the rules below them stand for.

const PREFIX: &str = ";; LLVM: ";

/// The routines in the last tag of `above`. A long tag takes several lines.
pub fn routines(above: &str) -> Vec<&str> {
    let lines = above.lines().rev().map(|line| line.strip_prefix(PREFIX));
    let tag = Vec::from_iter(lines.skip_while(Option::is_none).map_while(|line| line));
    let names = tag.into_iter().rev().flat_map(|line| line.split(", "));
    names.filter(|&name| name != "none").collect()
}
