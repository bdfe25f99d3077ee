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
use crate::dag::{self, Graph};
use crate::job::Job;
use crate::pipeline::Observer;
use crate::rules::{Phase, Rewriter};
use crate::target::Target;
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::Function;
use std::path::Path;

/// Builds the graph of `func`, unless Gantry refuses it.
fn with_graph<T>(
    func: &Function,
    target: &Target,
    work: impl FnOnce(Graph, Job) -> T,
) -> Option<T> {
    let job = Job {
        func,
        target,
        options: &Options::default(),
    };
    let domtree = DominatorTree::with_function(func, &ControlFlowGraph::with_function(func));
    Some(work(dag::build(job, &domtree).ok()?, job))
}

/// The graph as selection would get it.
fn rewrite(
    func: &Function,
    target: &Target,
    mut observer: Option<&mut dyn Observer>,
) -> Option<Graph> {
    with_graph(func, target, |mut graph, job| {
        let mut facts = Facts::default();
        let mut history = crate::rules::History::default();
        for phase in [Phase::Combine, Phase::Lower, Phase::Choose] {
            let mut rewriter =
                Rewriter::new(&mut graph, &mut facts, job, phase, observer.as_deref_mut());
            rewriter.history = history;
            match phase {
                Phase::Choose => rewriter.sweep_down().ok()?,
                _ => drop(rewriter.sweep_up().ok()?),
            }
            history = rewriter.history;
        }
        Some(graph)
    })?
}

fn filetest_functions() -> Vec<Function> {
    let folders = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors();
    let folder = folders
        .map(|folder| folder.join("filetests"))
        .find(|path| path.is_dir());
    let mut functions = Vec::new();
    for path in source::find(&[folder.unwrap()]).unwrap() {
        let source = Source::read(&path).unwrap();
        let file = source.parse(Setup::default().call_conv()).unwrap();
        if !file.commands.concat().contains(&"expect-fail") {
            functions.extend(
                file.definitions
                    .into_iter()
                    .map(|definition| definition.func),
            );
        }
    }
    functions
}
