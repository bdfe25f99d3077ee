//! `gantry explain`, and the options that switch rules off.

use super::{ADD, INDEX, assert_fails, assert_has};
use crate::support::{Run, Scratch, gantry, gantry_on, root};

tests![
    rules_have_places,
    switching_rules_off,
    required_rules_stay_on,
    dot,
    html
];

const FOLDED: &str = "mov eax, [rdi+rsi*4]";

fn explain(text: &str, options: &[&str]) -> String {
    gantry_on(text, &["explain"]).args(options).succeeds()
}

/// Each rule that fired: whether it is optional, its name, its file and its line.
fn rules(explained: &str) -> Vec<(bool, &str, &str, usize)> {
    let rules = explained.lines().filter_map(|line| {
        let (words, place) = line.trim().split_once(')')?.0.split_once(" (")?;
        let (file, number) = place.split_once(':')?;
        Some((
            words.starts_with('#'),
            words.rsplit(' ').next()?,
            file,
            number.parse().ok()?,
        ))
    });
    rules.collect()
}

fn rules_have_places() {
    let text = explain(&format!("{ADD}{INDEX}"), &["--function", "index"]);
    assert_has(
        &text,
        &[
            "function %index",
            "  #1 ",
            "), for LLVM's matchWrapper\n",
            "    - n",
            "ishl.i64",
            "    + n",
            FOLDED,
        ],
    );
    assert!(!text.contains("%add") && !rules(&text).is_empty());
    for (_, name, file, line) in rules(&text) {
        let source = std::fs::read_to_string(root().join(file)).unwrap();
        assert_has(source.lines().nth(line - 1).unwrap(), &[name]);
    }
    assert_has(
        &explain(INDEX, &["--passes"]),
        &["v5 = load.i32 v4", "build: ", " = load.i32 "],
    );
}

fn switching_rules_off() {
    let full = explain(INDEX, &[]);
    let optional: Vec<_> = rules(&full)
        .into_iter()
        .filter(|rule| rule.0)
        .map(|rule| rule.1)
        .collect();
    let disabled = explain(INDEX, &["--disable-rule", &optional.join(",")]);
    assert!(
        rules(&disabled)
            .iter()
            .all(|rule| !optional.contains(&rule.1)),
        "{disabled}"
    );

    for limit in 0..=optional.len() {
        let limited = explain(INDEX, &["--max-rewrites", &limit.to_string()]);
        assert_eq!(rules(&limited).iter().filter(|rule| rule.0).count(), limit);
    }
    let listing = gantry_on(INDEX, &["compile", "--asm", "--max-rewrites=0"]).succeeds();
    assert!(!listing.contains(FOLDED), "{listing}");
}

fn required_rules_stay_on() {
    let divide = ADD.replace("iadd", "udiv");
    let text = explain(&divide, &["--max-rewrites=0"]);
    let name = rules(&text)[0].1;
    assert_fails(
        gantry().args(["explain", "examples/hello.clif", "--disable-rule", name]),
        2,
        &["not optional"],
    );
}

fn dot() {
    let built = explain(INDEX, &["--dot", "--after=build"]);
    assert_has(
        &built,
        &["digraph \"%index after build\" {", "ishl.i64\"", " -> n"],
    );
    assert!(!explain(INDEX, &["--dot"]).contains("ishl"));
    assert_fails(
        gantry().args(["explain", "examples/hello.clif", "--dot", "--after=emit"]),
        2,
        &["build, "],
    );
}

fn html() {
    let scratch = Scratch::new();
    let input = scratch.write("<script>&.clif", INDEX);
    let page = gantry().args(["explain", "--html"]).arg(input).succeeds();
    assert_has(&page, &["&lt;script&gt;&amp;.clif"]);
    assert_eq!(page.matches("<script").count(), 1);
    assert!(!page.contains("src=") && !page.contains("href="));

    // The load is CLIF's fourth instruction, and every column has a line that stems from it.
    let columns: Vec<_> = page.split("<section").skip(1).collect();
    for column in &columns {
        assert_has(column, &["class=\"line\" data-source=\"3\""]);
    }
    assert_has(
        columns.last().unwrap(),
        &[&format!("data-source=\"3\">  {FOLDED}")],
    );
}
