//! Derives the graph's operations from `isle/nodes/`, compiles the rules in `isle/`, and
//! tabulates the instruction forms.

#[path = "build/commute.rs"]
mod commute;
#[path = "build/decide.rs"]
mod decide;
#[path = "build/encodings.rs"]
mod encodings;
#[path = "build/forms.rs"]
mod forms;
#[path = "build/groups.rs"]
mod groups;
#[path = "build/matchers.rs"]
mod matchers;
#[path = "build/nodes.rs"]
mod nodes;
#[path = "build/release.rs"]
mod release;
#[path = "build/rules.rs"]
mod rules;
#[path = "build/shadow.rs"]
mod shadow;
#[path = "build/tags.rs"]
mod tags;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// A file's path from the project's root, and its text.
type Source = (String, String);

fn main() {
    if let Err(error) = generate() {
        eprintln!("{error}");
        std::process::exit(1);
    }
}

fn generate() -> Result<()> {
    release::declare()?;
    let root = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?);
    println!("cargo::rerun-if-changed={}", root.join("isle").display());

    let nodes = nodes::parse(&sources(&root, "table")?)?;
    let mut isle = sources(&root, "isle")?;
    isle.push(("isle/nodes".to_string(), nodes::to_isle(&nodes)));
    let texts: Vec<_> = isle.iter().map(|(_, text)| text).collect();
    let texts = format!("&{texts:?}");
    let compiled = rules::compile(isle, &nodes)?;

    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("forms.rs"), forms::to_rust())?;
    fs::write(out.join("ops.rs"), nodes::to_rust(&nodes))?;
    fs::write(out.join("matchers.rs"), compiled.matchers)?;
    fs::write(out.join("rule_list.rs"), compiled.list)?;
    fs::write(out.join("rule_sources.rs"), texts)?;
    Ok(())
}

/// The files under `isle/` with this extension, sorted by path.
fn sources(root: &Path, extension: &str) -> Result<Vec<Source>> {
    let mut found = Vec::new();
    let mut folders = vec!["isle".to_string()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(root.join(&folder))? {
            let entry = entry?;
            let name = format!("{folder}/{}", entry.file_name().to_string_lossy());
            if entry.path().is_dir() {
                folders.push(name);
            } else if entry.path().extension().is_some_and(|e| e == extension) {
                found.push((name, fs::read_to_string(entry.path())?));
            }
        }
    }
    found.sort();
    Ok(found)
}
