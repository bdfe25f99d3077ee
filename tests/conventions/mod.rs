//! Calls between Gantry, stock and C, and the parts of the ABI that need a linker.

mod case;

use crate::support::{Run, Scratch, gantry, root};
use case::Case;
use std::path::PathBuf;

tests![
    system_v,
    fast,
    tail,
    winch,
    windows_fastcall,
    preserve_all,
    thread_locals,
    stack_switches,
    pinned_register,
    stack_probes,
    aligned_frames_unwind,
    atomics_under_contention,
];

const CASES: usize = 60;

const SIGNATURE_SETTINGS: [&str; 3] = [
    "enable_llvm_abi_extensions=true",
    "enable_multi_ret_implicit_sret=true",
    // Stock cannot make a tail call without it.
    "preserve_frame_pointers=true",
];

fn compile(scratch: &Scratch, clif: PathBuf, backend: &str, settings: &[&str]) -> PathBuf {
    let object = scratch.path(&format!("{backend}.o"));
    let mut command = gantry();
    command.args(["compile", "--backend", backend, "--verify"]);
    command.args(settings.iter().flat_map(|setting| ["--set", setting]));
    command.arg(clif).arg("-o").arg(&object).succeeds();
    object
}

fn sides_agree(convention: &'static str) {
    let scratch = Scratch::new();
    let cases = Vec::from_iter((0..CASES).map(|number| Case::new(number, convention)));
    let [ours, stock] = ["gantry", "stock"].map(|side| {
        let clif = String::from_iter(cases.iter().map(|case| case.clif(side)));
        let clif = scratch.write(&format!("{side}.clif"), clif);
        compile(&scratch, clif, side, &SIGNATURE_SETTINGS)
    });
    let in_c = String::from_iter(cases.iter().filter(|case| case.in_c).map(Case::c));
    let sides = ["gantry", "stock", "c"];
    let rows = cases
        .iter()
        .map(|case| case.table_row(&sides[..2 + usize::from(case.in_c)]));
    let main = format!(
        "int main() {{ {} printf(\"%d\", calls); }}",
        String::from_iter(rows)
    );
    let driver = scratch.write(
        "driver.c",
        [include_str!("driver.h"), &in_c, &main].concat(),
    );
    let calls = scratch.link_and_run(["-O1".into(), driver, ours, stock]);
    assert!(calls.parse::<usize>().unwrap() >= 4 * CASES);
}

fn system_v() {
    sides_agree("system_v");
}

fn fast() {
    sides_agree("fast");
}

fn tail() {
    sides_agree("tail");
}

fn winch() {
    sides_agree("winch");
}

fn windows_fastcall() {
    sides_agree("windows_fastcall");
}

fn preserve_all() {
    sides_agree("preserve_all");
}

/// Links `programs/NAME.clif` with `programs/NAME.c`, and returns what the program prints.
fn run_program(name: &str, settings: &[&str]) -> String {
    let scratch = Scratch::new();
    let source = root().join("tests/conventions/programs").join(name);
    let object = compile(&scratch, source.with_extension("clif"), "gantry", settings);
    scratch.link_and_run(["-pthread".into(), source.with_extension("c"), object])
}

fn thread_locals() {
    let printed = run_program("thread_local", &["tls_model=elf_gd"]);
    assert_eq!(printed, "thread 15, main 12 then 13\n");
}

fn stack_switches() {
    let printed = run_program("stack_switch", &["stack_switch_model=basic"]);
    assert_eq!(printed, "2 6 12\n");
}

fn pinned_register() {
    assert_eq!(
        run_program("pinned", &["enable_pinned_reg=true"]),
        "40 42\n"
    );
}

fn stack_probes() {
    let settings = ["enable_probestack=true", "probestack_strategy=inline"];
    assert_eq!(
        run_program("probes", &settings),
        "3 pages in order\n40 pages in order\nat least 2 pages in order\n"
    );
}

fn aligned_frames_unwind() {
    assert_eq!(
        run_program("aligned", &[]),
        "in the body: 0 bytes off, reaches main\nat the stack check: reaches main\n"
    );
}

fn atomics_under_contention() {
    let printed = run_program("atomics", &["has_cmpxchg16b=true"]);
    assert_eq!(printed, "400000 -400000 0 400000 400000\n");
}
