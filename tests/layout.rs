//! The top-level modules import each other one way only.

use crate::support::root;
use std::collections::BTreeSet;
use std::path::Path;
use walkdir::WalkDir;

tests![
    no_module_imports_a_later_one,
    the_passes_are_listed_as_they_run,
    imports_are_found_however_they_are_written
];

/// What the passes build on.
const BELOW: &str = "table types symbol cond cfg fault options target call_graph summary job dag machine abi shuffle meaning \
                     compose analysis watch rules";
const PASSES: &str = "inline build promote simplify loops place lower select schedule regalloc \
                      finish emit";
/// What checks and drives them.
const ABOVE: &str = "check pipeline cranelift cli prove fuzz harness command lib main";

/// The module behind a name at the crate's root.
fn home(name: &str) -> &str {
    match name {
        "Options" | "Lever" => "options",
        "Backend" | "Wrapped" | "VERSION" | "compile" | "wrap" | "lookup" | "native" => "cranelift",
        module => module,
    }
}

fn first_name(path: &str) -> &str {
    let mut words = (path.trim_start()).split(|c: char| !c.is_alphanumeric() && c != '_');
    words.next().unwrap_or_default()
}

/// The names at the crate's root that a file mentions, outside its comments and tests.
/// It lies `depth` modules below the root.
fn imports(text: &str, depth: usize) -> BTreeSet<String> {
    let text = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let lines = text.lines().map(|line| line.split("//").next().unwrap());
    let code = Vec::from_iter(lines).join("\n");
    // An indented `super` belongs to a module within the file.
    let code = code.replace(&format!("\nuse {}", "super::".repeat(depth)), " crate::");
    let mut names = BTreeSet::new();
    for path in code.split("crate::").skip(1) {
        names.insert(first_name(path));
        let mut nesting = 0;
        for (at, c) in path.char_indices() {
            nesting += i32::from(c == '{') - i32::from(c == '}');
            match (nesting, c) {
                (..=0, _) => break,
                (1, '{' | ',') => _ = names.insert(first_name(&path[at + 1..])),
                _ => {}
            }
        }
    }
    let names = names.into_iter().filter(|name| !name.is_empty());
    names.map(|name| home(name).to_owned()).collect()
}

/// The modules from the root down to a file.
fn module_path(file: &Path) -> Vec<String> {
    let path = file.strip_prefix(root().join("src")).unwrap();
    let path = path.with_extension("");
    let parts = path.iter().map(|part| part.to_str().unwrap().to_owned());
    parts.filter(|part| part != "mod").collect()
}

/// In one order that every import follows, there can be no cycle either.
fn no_module_imports_a_later_one() {
    let order = [BELOW, PASSES, ABOVE].map(str::split_whitespace);
    let order = Vec::from_iter(order.into_iter().flatten());
    let rank = |module: &str| {
        let found = order.iter().position(|&listed| listed == module);
        found.unwrap_or_else(|| panic!("`{module}` needs a place in tests/layout.rs"))
    };
    let mut faults = Vec::new();
    for entry in WalkDir::new(root().join("src")) {
        let file = entry.unwrap().into_path();
        if file.extension().is_none_or(|extension| extension != "rs") {
            continue;
        }
        let path = module_path(&file);
        if path.iter().any(|part| part == "tests") {
            continue;
        }
        let own = rank(&path[0]);
        let imported = imports(&std::fs::read_to_string(&file).unwrap(), path.len());
        let later = imported.iter().filter(|module| rank(module) > own);
        faults.extend(later.map(|module| format!("{} imports {module}", file.display())));
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

fn the_passes_are_listed_as_they_run() {
    let text = std::fs::read_to_string(root().join("src/pipeline.rs")).unwrap();
    // Inlining works on CLIF, before the pipeline, and building precedes its table of passes.
    let passes = PASSES.split_whitespace().skip(2);
    let places = passes.map(|pass| text.find(&format!("{pass}::run")).expect(pass));
    assert!(places.is_sorted());
}

fn imports_are_found_however_they_are_written() {
    let text = "use crate::{a::{x, y},\n    b, Options,\n};\nuse super::super::c;\nuse super::z;\n\
                fn f() { crate::d::g(1, w) } // crate::e\n#[cfg(test)]\nmod tests { use crate::t; }";
    assert_eq!(
        Vec::from_iter(imports(text, 2)),
        ["a", "b", "c", "d", "options"]
    );
}
