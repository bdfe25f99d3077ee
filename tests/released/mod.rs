//! What release 0.1.0 offered, all of which must keep working. Nothing here is ever removed: the
//! name of a rule or a pass that goes is listed in `src/cli/retired.rs`.

use crate::support::{Run, gantry, root};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CompileError, CompiledCode, Context};
use cranelift_jit::JITModule;
use cranelift_module::Module;
use cranelift_object::{ObjectModule, ObjectProduct};
use gantry_x64::{Backend, Options, Wrapped};
use serde_json::Value;
use std::fmt::Debug;
use std::hash::Hash;
use std::ops::Deref;

tests![
    public_items,
    cargo_features,
    commands_and_flags,
    json_fields,
    rule_names,
    pass_names,
];

const EXAMPLE: &str = "examples/checksum.clif";

/// Most of this is checked by compiling it.
fn public_items() {
    type Compiled<'a> = Result<&'a CompiledCode, CompileError<'a>>;
    let _: for<'a> fn(&'a mut Context, &dyn TargetIsa) -> Compiled<'a> = gantry_x64::compile;
    let _: for<'a> fn(&Backend, &'a mut Context, &dyn TargetIsa) -> Compiled<'a> = Backend::compile;
    let _: fn(Options) -> Backend = Backend::new;
    let _: fn(Wrapped<ObjectModule>) -> ObjectProduct = Wrapped::finish;

    fn wraps<M: Module>() {
        fn is_module<M, W: Module + Deref<Target = M>>(_: fn(M) -> W) {}
        is_module::<M, Wrapped<M>>(gantry_x64::wrap);
        let _: fn(&Backend, M) -> Wrapped<M> = Backend::wrap;
        let _: fn(Wrapped<M>) -> M = Wrapped::into_inner;
    }
    wraps::<JITModule>();
    wraps::<&mut ObjectModule>();

    fn is_shared<T: Clone + Debug + Default + Send + Sync>() {}
    fn is_key<T: Eq + Hash>() {}
    fn is_sent<T: Send>() {}
    is_shared::<Backend>();
    is_shared::<Options>();
    is_key::<Options>();
    is_sent::<Wrapped<ObjectModule>>();

    #[cfg(cranelift_137)]
    {
        use cranelift_codegen::isa::{Builder, LookupError, OwnedTargetIsa};
        let _: fn(target_lexicon::Triple) -> Result<Builder, LookupError> = gantry_x64::lookup;
        let _: fn() -> Result<Builder, &'static str> = gantry_x64::native;
        let _: fn(&Backend, OwnedTargetIsa) -> OwnedTargetIsa = Backend::isa;
    }

    let Options {
        verify,
        contract_fma,
        reassociate_floats,
        use_regalloc2,
        ..
    } = Options::default();
    assert_eq!(
        [verify, contract_fma, reassociate_floats, use_regalloc2],
        [false; 4]
    );
}

fn cargo_features() {
    for (path, name) in [("", "gantry-x64"), ("cranelift-137", "gantry-x64-137")] {
        let manifest = std::fs::read_to_string(root().join(path).join("Cargo.toml")).unwrap();
        let lines = [
            &format!("name = \"{name}\""),
            "name = \"gantry_x64\"",
            "name = \"gantry\"",
            "default = [\"cli\"",
            "cli = [",
            "unstable = [",
        ];
        for line in lines {
            assert!(manifest.contains(&format!("\n{line}")), "{name}: {line}");
        }
    }
}

/// Arguments are read from the left, so `--help` succeeds only after those that are known.
fn commands_and_flags() {
    const TARGET: &str = "--target x86_64 --cpu native --set is_pic";
    const CODE: &str = "--contract-fma --reassociate-floats --regalloc2 --verify --max-rewrites 1 \
                        --disable-rule fold_constants";
    let lines = [
        format!("compile {TARGET} {CODE} --asm --output o --jobs 1 --backend gantry"),
        "compile -o o -j 1 --backend stock".into(),
        format!("run {TARGET} {CODE} --backend stock"),
        format!("test {TARGET} {CODE} --bless --unfired-rules --verbose --timeout 1 --jobs 1"),
        "test --no-expect -v -j 1 --backend stock".into(),
        format!("compare {TARGET} {CODE} --function f --totals --json --jobs 1"),
        "compare -j 1".into(),
        format!("explain {TARGET} {CODE} --function f --dot --after build --output o"),
        "explain --passes -o o".into(),
        "explain --html".into(),
        format!("fuzz {CODE} --seed 1 --count 1 --cpu a,b --set is_pic --out o --print --jobs 1"),
        "fuzz --seconds 1 -j 1".into(),
        format!("prove {TARGET} --rule r --timeout 1 --require 1 --quiet --jobs 1"),
        "prove -q -j 1".into(),
    ];
    let status = |line: &str| {
        gantry()
            .args(line.split_whitespace())
            .arg("--help")
            .run()
            .status
    };
    for line in lines {
        assert_eq!(status(&line), Some(0), "{line}");
    }
    assert_eq!(status("compile --unknown"), Some(2));
    assert!(gantry().arg("--version").succeeds().starts_with("gantry "));
}

fn json_fields() {
    let json = gantry().args(["compare", "--json", EXAMPLE]).succeeds();
    let json: Value = serde_json::from_str(&json).unwrap();
    let (function, totals) = (&json["functions"][0], &json["totals"]);
    assert!(function["name"].is_string() && function["file"].is_string());
    assert!(totals["functions"].is_u64());
    for side in ["stock", "gantry"] {
        assert!(function[side]["assembly"][0].is_string());
        for figures in [&function[side], &totals[side]] {
            for count in ["instructions", "bytes", "spills", "copies"] {
                assert!(figures[count].is_u64(), "{side}: {count}");
            }
            assert!(figures["compile_seconds"].is_f64());
        }
    }
    let refused = "function %f(f128) -> f128 { block0(v0: f128): v1 = sqrt v0 return v1 }";
    let json = crate::support::gantry_on(refused, &["compare", "--json"])
        .run()
        .stdout;
    let json: Value = serde_json::from_str(&json).unwrap();
    assert!(json["functions"][0]["gantry"]["error"].is_string());
}

fn rule_names() {
    let optional = include_str!("optional_rules.txt").split_whitespace();
    let required = include_str!("required_rules.txt").split_whitespace();

    let mut compile = gantry();
    compile.args(["compile", "--asm", "examples/hello.clif"]);
    compile.args(optional.clone().flat_map(|name| ["--disable-rule", name]));
    compile.succeeds();

    // The names are checked before z3 is started or the file is read.
    let mut prove = gantry();
    prove.args(["prove", "absent.clif"]);
    let ran = prove
        .args(optional.chain(required).flat_map(|name| ["--rule", name]))
        .run();
    assert_eq!(ran.status, Some(1), "{}", ran.stderr);
}

fn pass_names() {
    let draws = |pass| {
        let args = ["explain", EXAMPLE, "--dot", "--after", pass];
        gantry().args(args).run().status == Some(0)
    };
    for pass in ["build", "combine", "lower", "choose"] {
        assert!(draws(pass), "{pass}");
    }
    let text = gantry().args(["explain", EXAMPLE]).succeeds();
    for pass in ["select", "schedule", "allocate", "finish", "emit"] {
        let mut first_words = text
            .lines()
            .filter_map(|line| line.split([' ', ':']).next());
        assert!(
            first_words.any(|word| word == pass) || draws(pass),
            "{pass}"
        );
    }
    assert!(!draws("unknown"));
}
