//! The README and `docs/` stay true to the tree.

use crate::support::root;
use std::path::PathBuf;

tests![links_lead_somewhere, the_worked_rule_is_quoted_as_it_stands];

fn read(path: impl Into<PathBuf>) -> String {
    std::fs::read_to_string(root().join(path.into())).unwrap()
}

fn links_lead_somewhere() {
    let pages = root()
        .join("docs")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let mut broken = Vec::new();
    for page in pages.chain([root().join("README.md")]) {
        for link in read(&page).split("](").skip(1) {
            let target = link.split([')', '#']).next().unwrap();
            if !target.starts_with("https://") && !page.parent().unwrap().join(target).exists() {
                broken.push(format!("{}: {target}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

fn the_worked_rule_is_quoted_as_it_stands() {
    let page = read("docs/rules.md");
    let sources = [
        ("```lisp\n", "isle/combine/arithmetic.isle"),
        ("```clif\n", "filetests/manual/no_borrow.clif"),
    ];
    for (fence, file) in sources {
        let quoted = page
            .split(fence)
            .nth(1)
            .unwrap()
            .split("```")
            .next()
            .unwrap();
        assert!(
            read(file).contains(quoted),
            "docs/rules.md misquotes {file}:\n{quoted}"
        );
    }
}
