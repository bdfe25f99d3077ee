//! How a user sees that Gantry compiled a function: the log, pass times and `GANTRY_DUMP`.

use crate::examples::example;
use crate::library::TRIPLE_IT;
use crate::support::cranelift::{LINUX, by_gantry, stock};
use crate::support::{Run, Scratch, gantry};
use cranelift_codegen::timing::{self, Pass};
use std::any::Any;
use std::cell::RefCell;

tests![
    each_function_is_logged,
    passes_are_timed,
    a_dump_is_read_with_its_settings,
    a_dump_that_cannot_be_written_is_an_error,
];

thread_local! {
    static LOGGED: RefCell<Vec<String>> = RefCell::default();
    static TIMED: RefCell<Vec<Pass>> = RefCell::default();
}

struct Recorder;

impl log::Log for Recorder {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        metadata.target().starts_with("gantry_x64")
    }

    fn log(&self, record: &log::Record) {
        if self.enabled(record.metadata()) {
            LOGGED.with_borrow_mut(|lines| lines.push(record.args().to_string()));
        }
    }

    fn flush(&self) {}
}

impl timing::Profiler for Recorder {
    fn start_pass(&self, pass: Pass) -> Box<dyn Any> {
        TIMED.with_borrow_mut(|passes| passes.push(pass));
        Box::new(())
    }
}

fn each_function_is_logged() {
    log::set_logger(&Recorder).unwrap();
    log::set_max_level(log::LevelFilter::Debug);
    let size = by_gantry(TRIPLE_IT, &stock(LINUX, &[])).code_buffer().len();
    by_gantry(TRIPLE_IT, &stock("aarch64-unknown-linux-gnu", &[]));
    log::set_max_level(log::LevelFilter::Off);
    let expected = [
        &format!("compiled %triple to {size} bytes"),
        "leaving aarch64-unknown-linux-gnu to Cranelift's own backend",
    ];
    assert_eq!(LOGGED.take(), expected);
}

fn passes_are_timed() {
    let usual = timing::set_thread_profiler(Box::new(Recorder));
    by_gantry(TRIPLE_IT, &stock(LINUX, &[("opt_level", "speed")]));
    timing::set_thread_profiler(usual);
    let timed = TIMED.take();
    use Pass::*;
    for pass in [compile, preopt, vcode_lower, regalloc, vcode_emit] {
        assert!(timed.contains(&pass), "no `{pass}` in {timed:?}");
    }
}

fn a_dump_is_read_with_its_settings() {
    let scratch = Scratch::new();
    let folder = scratch.path("new/dump");
    // The second run finds its file there already.
    for _ in 0..2 {
        example("jit").env("GANTRY_DUMP", &folder).succeeds();
    }
    let files: Vec<_> = folder.read_dir().unwrap().collect();
    let [Ok(file)] = &files[..] else {
        panic!("expected one file, not {files:?}");
    };
    let text = std::fs::read_to_string(file.path()).unwrap();
    for part in ["set opt_level=speed", "set is_pic=", "imul"] {
        assert!(text.contains(part), "no `{part}` in\n{text}");
    }
    assert_eq!(text.contains(" has_sse3"), is_x86_feature_detected!("sse3"));

    let compared = gantry().arg("compare").arg(&folder).succeeds();
    let explained = gantry().arg("explain").arg(file.path()).succeeds();
    assert!(compared.contains("imul") && explained.contains("imul"));
}

fn a_dump_that_cannot_be_written_is_an_error() {
    let scratch = Scratch::new();
    let file = scratch.write("taken", "the user's");
    let ran = example("jit").env("GANTRY_DUMP", &file).run();
    assert_eq!(ran.status, Some(1));
    let expected = format!("GANTRY_DUMP: cannot write to {}", file.display());
    assert!(ran.stderr.contains(&expected), "{}", ran.stderr);
    assert_eq!(std::fs::read_to_string(file).unwrap(), "the user's");
}
