//! The passes, and the driver that times, shows and verifies each.

use crate::analysis::Facts;
use crate::dag::{self, Graph};
use crate::emit::code::Code;
use crate::job::Job;
use crate::machine::{self, verify};
use crate::rules::{self, Firing, History, Phase, Rewriter, RuleId};
use crate::{emit, finish};
use crate::{regalloc, schedule, select};
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::{CodegenError, CodegenResult};
use std::fmt::Display;
use std::time::{Duration, Instant};

/// Watches a compilation, and may switch optional rules off.
pub trait Observer {
    /// Called after each pass.
    fn pass(&mut self, _name: &'static str, _time: Duration, _result: Stage) {}

    /// Called for each rewrite, just before it takes place.
    fn rewrite(&mut self, _graph: &Graph, _firing: &Firing) {}

    /// Asked before an optional rule fires, and sometimes when it then does not.
    fn allows(&self, _rule: RuleId) -> bool {
        true
    }
}

/// The function as a pass left it.
#[derive(Clone, Copy)]
pub enum Stage<'a> {
    Graph(&'a Graph),
    Machine(&'a machine::Function),
    Laid(&'a finish::Layout),
    Code(&'a Code),
}

pub fn compile(
    job: Job,
    domtree: &DominatorTree,
    observer: Option<&mut dyn Observer>,
) -> CodegenResult<Code> {
    let mut driver = Driver {
        job,
        clock: observer.is_some().then(Instant::now),
        observer,
    };
    let mut graph = dag::build(job, domtree)?;
    driver.after_graph("build", &graph)?;
    let mut facts = Facts::default();
    let mut history = History::default();
    for (name, phase, pass) in GRAPH_PASSES {
        let observer = driver.observer.as_deref_mut();
        let mut rewriter = Rewriter::new(&mut graph, &mut facts, job, phase, observer);
        rewriter.history = history;
        pass(&mut rewriter)?;
        history = rewriter.history;
        driver.after_graph(name, &graph)?;
    }

    let mut function = select::run(&graph, &mut facts, job)?;
    drop((graph, facts, history));
    driver.after_machine("select", &function, verify::selected)?;
    schedule::run(&mut function, job);
    driver.after_machine("schedule", &function, verify::scheduled)?;
    regalloc::run(&mut function, job)?;
    driver.after_machine("allocate", &function, verify::allocated)?;

    let layout = finish::run(function, job)?;
    driver.after("finish", Stage::Laid(&layout), || Ok(()))?;
    let code = emit::run(&layout, job)?;
    driver.after("emit", Stage::Code(&code), || Ok(()))?;
    Ok(code)
}

type GraphPass = fn(&mut Rewriter) -> CodegenResult<()>;

const GRAPH_PASSES: [(&str, Phase, GraphPass); 3] = [
    ("combine", Phase::Combine, combine),
    ("lower", Phase::Lower, lower),
    ("choose", Phase::Choose, choose),
];

fn combine(rewriter: &mut Rewriter) -> CodegenResult<()> {
    if rewriter.job.hurries() {
        return Ok(());
    }
    if rewriter.job.optimizes() {
        rules::prune_lanes(rewriter.graph);
    }
    rewriter.settle()
}

fn lower(rewriter: &mut Rewriter) -> CodegenResult<()> {
    rewriter.trim_block_arguments();
    rewriter.settle()
}

fn choose(rewriter: &mut Rewriter) -> CodegenResult<()> {
    rewriter.graph.prune_unused_params();
    rewriter.sweep_down()
}

struct Driver<'a, 'o> {
    job: Job<'a>,
    observer: Option<&'o mut dyn Observer>,
    clock: Option<Instant>,
}

impl Driver<'_, '_> {
    fn after_graph(&mut self, name: &'static str, graph: &Graph) -> CodegenResult<()> {
        self.after(name, Stage::Graph(graph), || dag::verify(graph))
    }

    fn after_machine(
        &mut self,
        name: &'static str,
        function: &machine::Function,
        verify: fn(&machine::Function, Job) -> Result<(), String>,
    ) -> CodegenResult<()> {
        let job = self.job;
        self.after(name, Stage::Machine(function), || verify(function, job))
    }

    fn after(
        &mut self,
        name: &'static str,
        result: Stage,
        verify: impl FnOnce() -> Result<(), String>,
    ) -> CodegenResult<()> {
        if let (Some(observer), Some(start)) = (&mut self.observer, self.clock) {
            observer.pass(name, start.elapsed(), result);
        }
        if self.job.options.verify {
            verify().map_err(|fault| internal_error(format_args!("after {name}, {fault}")))?;
        }
        self.clock = self.clock.map(|_| Instant::now());
        Ok(())
    }
}

/// A fault in Gantry itself, reported instead of wrong code. Of Cranelift's errors, only
/// this one shows its text to every embedder.
pub fn internal_error(fault: impl Display) -> CodegenError {
    CodegenError::Unsupported(format!("internal error in Gantry: {fault}"))
}
