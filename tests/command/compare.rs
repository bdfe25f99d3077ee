//! `gantry compare`.

use super::{ADD, INDEX, assert_fails, assert_has};
use crate::support::{Run, gantry_on};
use serde_json::{Value, json};

tests![side_by_side, figures, spills, what_stock_refuses];

fn compare_json(text: &str) -> Value {
    serde_json::from_str(&gantry_on(text, &["compare", "--json"]).succeeds()).unwrap()
}

fn side_by_side() {
    let input = format!("{ADD}{INDEX}");
    let text = gantry_on(&input, &["compare", "--function=%index"]).succeeds();
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_has(
        &words,
        &[
            "push rbp | mov eax, [rdi+rsi*4]",
            "1 function stock Gantry ratio instructions 6 2 0.33",
        ],
    );
    assert_fails(
        &mut gantry_on(input, &["compare", "--function=sub"]),
        1,
        &["`sub`", "add, index"],
    );
}

fn figures() {
    let report = compare_json(&INDEX.repeat(2));
    let function = &report["functions"][1];
    assert_eq!(function["name"], "index");
    assert_eq!(
        function["gantry"]["assembly"],
        json!(["  mov eax, [rdi+rsi*4]  # trap: heap_oob", "  ret"])
    );
    for (backend, expected) in [("stock", [12, 24, 0, 0]), ("gantry", [4, 8, 0, 0])] {
        let totals = &report["totals"][backend];
        assert_eq!(
            ["instructions", "bytes", "spills", "copies"].map(|key| totals[key].as_u64().unwrap()),
            expected
        );
        assert!(totals["compile_seconds"].as_f64().unwrap() > 0.0);
    }
}

/// No vector register survives a call, so the value is stored and loaded once.
fn spills() {
    let text =
        "function %f(f64) -> f64 {\n fn0 = %g()\nblock0(v0: f64):\n call fn0()\n return v0\n}";
    let totals = &compare_json(text)["totals"];
    assert_eq!(
        [&totals["stock"]["spills"], &totals["gantry"]["spills"]],
        [2, 2]
    );
}

fn what_stock_refuses() {
    let bytes = ADD.replace("i32", "i8x16").replace("iadd", "imul");
    let report = compare_json(&format!("{bytes}{INDEX}"));
    assert_has(
        report["functions"][0]["stock"]["error"].as_str().unwrap(),
        &["imul"],
    );
    assert!(report["functions"][0]["gantry"]["bytes"].is_u64());
    assert_eq!(report["totals"]["functions"], 1);
}
