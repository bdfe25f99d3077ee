//! Names that a release had, and that the command must go on accepting.

/// Rules that have gone, or are no longer optional. Switching one off has no effect.
pub const RULES: &[&str] = &["inside_range", "outside_range", "share_counter_step"];

/// Passes that have gone, each with the pass that `--after` takes it for.
const PASSES: &[(&str, &str)] = &[("mid-end", "input")];

pub fn current_pass(name: &str) -> &str {
    let retired = PASSES.iter().find(|&&(old, _)| old == name);
    retired.map_or(name, |&(_, current)| current)
}
