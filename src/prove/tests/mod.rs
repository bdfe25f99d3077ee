//! Tests of what the proofs rest on, and of compiled code where they do not reach. None needs z3.

mod determinism;
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod faults;
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod hardware;
mod interpreter;
mod near_misses;
mod operations;
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod page;
mod rewrites;
mod terms;

use crate::Options;
use crate::analysis::Facts;
use crate::cli::setup::Setup;
use crate::cli::source::{self, Source};
use crate::dag::Graph;
use crate::job::Job;
use crate::pipeline::{Driver, Observer};
use crate::target::Target;
use cranelift_codegen::ir::Function;
use std::path::Path;

/// Builds the graph of `func`, unless Gantry refuses it.
pub(super) fn with_graph<T>(
    func: &Function,
    target: &Target,
    work: impl FnOnce(Graph, Job) -> T,
) -> Option<T> {
    let job = Job {
        func,
        target,
        options: &Options::default(),
        callees: None,
    };
    Some(work(crate::build::run(job).ok()?, job))
}

/// The graph as selection would get it.
pub(super) fn rewrite(
    func: &Function,
    target: &Target,
    observer: Option<&mut dyn Observer>,
) -> Option<Graph> {
    let job = Job {
        func,
        target,
        options: &Options::default(),
        callees: None,
    };
    let mut driver = Driver::new(job, observer);
    driver.optimize(&mut Facts::default()).ok()
}

pub(super) fn filetest_functions() -> Vec<Function> {
    let folders = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors();
    let folder = folders
        .map(|folder| folder.join("filetests"))
        .find(|path| path.is_dir());
    let mut functions = Vec::new();
    for path in source::find(&[folder.unwrap()]).unwrap() {
        let source = Source::read(&path).unwrap();
        let file = source.parse(Setup::default().call_conv()).unwrap();
        if !file.expects_failure() {
            functions.extend(
                file.definitions
                    .into_iter()
                    .map(|definition| definition.func),
            );
        }
    }
    functions
}
