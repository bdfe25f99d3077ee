//! Tells `src/cranelift/` which release of Cranelift the package is for.

use crate::Result;
use std::{env, fs};

/// The releases that changed something for Gantry. `cranelift_137` holds from 0.137 on.
const CHANGES: [u32; 4] = [136, 137, 138, 139];

pub fn declare() -> Result<()> {
    // The root's package has no number in its name, and is for the oldest release.
    let name = env::var("CARGO_PKG_NAME")?;
    let number = name.strip_prefix("gantry-x64-");
    let release = number.map(str::parse::<u32>).transpose()?;
    for change in CHANGES {
        set(&format!("cranelift_{change}"), release >= Some(change));
    }
    // `releases/table` may leave out this crate, and those that the command needs.
    println!("cargo::rustc-check-cfg=cfg(feature, values(\"cli\"))");
    let manifest = fs::read_to_string("Cargo.toml")?;
    set("cranelift_object", manifest.contains("cranelift-object"));
    Ok(())
}

fn set(name: &str, holds: bool) {
    println!("cargo::rustc-check-cfg=cfg({name})");
    if holds {
        println!("cargo::rustc-cfg={name}");
    }
}
