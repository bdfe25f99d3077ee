//! Random settings, none of which may change what a program does.

use super::values::{one_in, pick};
use fastrand::Rng;

const SWITCHES: [&str; 4] = [
    "enable_pinned_reg",
    "enable_probestack",
    "machine_code_cfg_info",
    "unwind_info",
];

/// Features that no other implies, so that any CPU can be without them.
const FEATURES: [&str; 5] = ["has_bmi1", "has_bmi2", "has_lzcnt", "has_fma", "has_avx2"];

pub fn random(rng: &mut Rng) -> Vec<String> {
    let mut settings = vec![
        format!(
            "opt_level={}",
            pick(rng, &["none", "speed", "speed", "speed_and_size"])
        ),
        // Stock has no tail calls without it.
        format!("preserve_frame_pointers={}", !one_in(rng, 4)),
        format!("log2_min_function_alignment={}", rng.u8(..7)),
        // With small pages, small frames are probed too.
        format!("probestack_size_log2={}", pick(rng, &[4, 6, 12])),
        "probestack_strategy=inline".to_owned(),
    ];
    settings.extend(SWITCHES.map(|name| format!("{name}={}", rng.bool())));
    settings.extend(one_in(rng, 5).then(|| "regalloc_algorithm=single_pass".to_owned()));
    let lacking = FEATURES.iter().filter(|_| one_in(rng, 5));
    settings.extend(lacking.map(|name| format!("{name}=false")));
    settings
}
