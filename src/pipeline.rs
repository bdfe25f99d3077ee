//! The passes, and the driver that times, shows and verifies each.

use crate::analysis::Facts;
use crate::dag::{self, Graph};
use crate::emit::code::Code;
use crate::job::Job;
use crate::machine::{self, verify};
use crate::rules::{Firing, Phase, Rewriter, RuleId};
use crate::{emit, finish};
use crate::{regalloc, schedule, select};
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::verifier::VerifierErrors;
use cranelift_codegen::{CodegenError, CodegenResult, ir};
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
    for &(name, phase, sweeps) in GRAPH_PASSES {
        driver.rewrite(&mut graph, &mut facts, phase, sweeps)?;
        driver.after_graph(name, &graph)?;
    }

    let mut function = select::run(&graph, &mut facts, job)?;
    drop((graph, facts));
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

/// Each with the most sweeps that it makes when optimising. A second one sees the use
/// counts that the first left.
const GRAPH_PASSES: &[(&str, Phase, usize)] = &[
    ("combine", Phase::Combine, 2),
    ("lower", Phase::Lower, 2),
    ("choose", Phase::Choose, 1),
];

struct Driver<'a, 'o> {
    job: Job<'a>,
    observer: Option<&'o mut dyn Observer>,
    clock: Option<Instant>,
}

impl Driver<'_, '_> {
    fn rewrite(
        &mut self,
        graph: &mut Graph,
        facts: &mut Facts,
        phase: Phase,
        sweeps: usize,
    ) -> CodegenResult<()> {
        let observer = self.observer.as_deref_mut();
        let mut rewriter = Rewriter::new(graph, facts, self.job, phase, observer);
        if phase == Phase::Choose {
            rewriter.graph.prune_params();
            return rewriter.sweep_down();
        }
        for _ in 0..if self.job.optimizes() { sweeps } else { 1 } {
            if !rewriter.sweep_up()? {
                break;
            }
        }
        Ok(())
    }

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

/// A fault in Gantry itself, reported instead of wrong code.
pub fn internal_error(fault: impl Display) -> CodegenError {
    let mut errors = VerifierErrors::new();
    errors.report((
        ir::entities::AnyEntity::Function,
        format!("internal error in Gantry: {fault}"),
    ));
    CodegenError::Verifier(errors)
}
