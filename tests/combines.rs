//! `docs/combines.md` names all of LLVM's routines, and files that really cover them.

use crate::support::{Run, gantry, root};
use std::collections::{BTreeMap, BTreeSet};

tests![
    every_routine_has_one_row,
    paths_exist,
    the_rules_of_a_row_fire_in_its_filetests
];

struct Row {
    routine: String,
    rule_files: Vec<String>,
    filetests: Vec<String>,
}

fn page() -> String {
    std::fs::read_to_string(root().join("docs/combines.md")).unwrap()
}

/// What stands between backticks.
fn quoted(text: &str) -> impl Iterator<Item = &str> {
    text.split('`').skip(1).step_by(2)
}

fn rows() -> Vec<Row> {
    let paths = |folder, cell| {
        quoted(cell)
            .map(|file| format!("{folder}/{file}"))
            .collect()
    };
    let row = |line| match str::split(line, '|').collect::<Vec<_>>()[..] {
        [_, routine, rules, filetests, _, _] if rules.contains(".isle") => Some(Row {
            routine: routine.trim().to_string(),
            rule_files: paths("isle", rules),
            filetests: paths("filetests", filetests),
        }),
        _ => None,
    };
    page().lines().filter_map(row).collect()
}

fn every_routine_has_one_row() {
    let rows = rows();
    let routines: BTreeSet<_> = rows.iter().map(|row| &row.routine).collect();
    assert_eq!((rows.len(), routines.len()), (84, 84));
}

fn paths_exist() {
    let page = page();
    let from_root = |text: &&str| {
        ["src/", "isle/", "filetests/"]
            .iter()
            .any(|top| text.starts_with(top))
    };
    for path in quoted(&page).filter(from_root) {
        assert!(root().join(path).exists(), "{path} does not exist");
    }
}

/// The rewrites in a filetest, with and without Cranelift's mid-end before them.
fn explain(filetest: &str) -> String {
    let text = std::fs::read_to_string(root().join(filetest)).unwrap();
    let options = ["contract-fma", "reassociate-floats"].into_iter();
    let options = options.filter(|option| text.contains(option));
    let flags: Vec<_> = options.map(|option| format!("--{option}")).collect();
    let at = |level| {
        gantry()
            .args(["explain", filetest, "--set", level])
            .args(&flags)
            .succeeds()
    };
    at("opt_level=none") + &at("opt_level=speed")
}

fn the_rules_of_a_row_fire_in_its_filetests() {
    let (mut explained, mut idle) = (BTreeMap::new(), Vec::new());
    for row in rows() {
        for filetest in &row.filetests {
            (explained.entry(filetest.clone())).or_insert_with(|| explain(filetest));
        }
        let fires = |file: &str, test: &str| explained[test].contains(&format!("({file}:"));
        let files = row.rule_files.iter();
        let unused_files = files.filter(|file| !row.filetests.iter().any(|test| fires(file, test)));
        let tests = row.filetests.iter();
        let unused_tests =
            tests.filter(|test| !row.rule_files.iter().any(|file| fires(file, test)));
        idle.extend(
            unused_files
                .chain(unused_tests)
                .map(|path| format!("{}: {path}", row.routine)),
        );
    }
    assert!(idle.is_empty(), "{idle:#?}");
}
