//! `docs/combines.md` names the routines that the rules are tagged with, and files that really
//! cover them.

use crate::support::{Run, gantry, root};
use std::collections::{BTreeMap, BTreeSet};
use walkdir::WalkDir;

tests![
    every_routine_has_one_row,
    paths_exist,
    the_rows_agree_with_the_tags,
    the_rules_of_a_row_fire_in_its_filetests
];

struct Row {
    routine: String,
    rule_files: Vec<String>,
    /// None for the routines beyond the 84.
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
        [_, routine, rules, filetests, ..] if rules.contains(".isle") => Some(Row {
            routine: routine.trim().replace('`', ""),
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
    assert_eq!(routines.len(), rows.len());
    let tested = rows.iter().filter(|row| !row.filetests.is_empty());
    assert_eq!(tested.count(), 84);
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

fn the_rows_agree_with_the_tags() {
    let mut tagged = BTreeSet::new();
    for entry in WalkDir::new(root().join("isle")) {
        let path = entry.unwrap().into_path();
        if path.is_file() {
            let text = std::fs::read_to_string(&path).unwrap();
            let file = path.strip_prefix(root()).unwrap().display();
            let tags = (text.lines()).filter_map(|line| line.strip_prefix(";; LLVM: "));
            let routines = tags.flat_map(|tag| tag.split(", "));
            let routines = routines.filter(|&routine| routine != "none");
            tagged.extend(routines.map(|routine| format!("{routine} in {file}")));
        }
    }
    let mut listed = BTreeSet::new();
    for row in rows() {
        let files = row.rule_files.iter();
        listed.extend(files.map(|file| format!("{} in {file}", row.routine)));
    }
    let unlisted = Vec::from_iter(tagged.difference(&listed));
    let untagged = Vec::from_iter(listed.difference(&tagged));
    assert!(
        unlisted.is_empty() && untagged.is_empty(),
        "not in docs/combines.md: {unlisted:#?}\nin no tag: {untagged:#?}"
    );
}

/// Each routine that `explain` names for a filetest, with the file of the rule.
fn fired(filetest: &str) -> BTreeSet<(String, String)> {
    let text = std::fs::read_to_string(root().join(filetest)).unwrap();
    let options = ["contract-fma", "reassociate-floats"].into_iter();
    let options = options.filter(|option| text.contains(option));
    let flags: Vec<_> = options.map(|option| format!("--{option}")).collect();
    let mut fired = BTreeSet::new();
    for level in ["opt_level=none", "opt_level=speed"] {
        let args = ["explain", filetest, "--set", level];
        let explained = gantry().args(args).args(&flags).succeeds();
        let tagged = (explained.lines()).filter_map(|line| line.split_once(", for LLVM's "));
        for (rule, routines) in tagged {
            let file = rule.split(['(', ':']).nth(1).unwrap();
            fired.extend((routines.split(", ")).map(|name| (name.to_owned(), file.to_owned())));
        }
    }
    fired
}

fn the_rules_of_a_row_fire_in_its_filetests() {
    let (mut explained, mut idle) = (BTreeMap::new(), Vec::new());
    for row in rows().iter().filter(|row| !row.filetests.is_empty()) {
        for filetest in &row.filetests {
            (explained.entry(filetest.clone())).or_insert_with(|| fired(filetest));
        }
        let fires = |file: &str, test: &str| {
            explained[test].contains(&(row.routine.clone(), file.to_owned()))
        };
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
