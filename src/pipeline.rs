//! The passes, and the driver that times, shows and verifies each.

use crate::analysis::{Facts, conduct};
use crate::dag::{self, Graph};
use crate::emit::code::Code;
use crate::fault::internal_error;
use crate::job::Job;
use crate::machine::{self, verify};
use crate::rules::Rewriter;
use crate::summary::Summary;
use crate::watch::Watcher;
use crate::{build, check, emit, finish, loops, lower, place, promote};
use crate::{regalloc, schedule, select, simplify};
use cranelift_codegen::{CodegenResult, timing};
use std::time::{Duration, Instant};

/// Watches a whole compilation.
pub trait Observer: Watcher {
    /// Called after each pass.
    fn pass(&mut self, _name: &'static str, _time: Duration, _result: Stage) {}
}

/// The function as a pass left it.
#[derive(Clone, Copy)]
pub enum Stage<'a> {
    Graph(&'a Graph),
    Machine(&'a machine::Function),
    Laid(&'a finish::Layout),
    Code(&'a Code),
}

type GraphPass = fn(&mut Rewriter) -> CodegenResult<()>;

const GRAPH_PASSES: [(&str, GraphPass); 6] = [
    ("promote", promote::run),
    ("combine", simplify::run),
    ("loops", loops::run),
    ("place", place::run),
    ("lower", lower::run),
    ("choose", lower::choose),
];

pub fn compile(job: Job, observer: Option<&mut dyn Observer>) -> CodegenResult<Code> {
    let mut driver = Driver::new(job, observer);
    let mut facts = Facts::default();
    // Cranelift fixes the names of timers, so each stage takes the nearest.
    let timer = timing::preopt();
    let graph = driver.optimize(&mut facts)?;
    let summary =
        (job.callees.is_some() && job.optimizes()).then(|| conduct::summarize(&graph, job));
    drop(timer);

    let timer = timing::vcode_lower();
    let mut function = select::run(graph, &mut facts, job)?;
    drop(facts);
    driver.after_machine("select", &function, verify::unallocated)?;
    let selected = job.checks_code().then(|| function.clone());
    schedule::run(&mut function, job);
    driver.after_machine("schedule", &function, verify::unallocated)?;
    drop(timer);

    let timer = timing::regalloc();
    regalloc::run(&mut function, job)?;
    driver.after_machine("allocate", &function, verify::allocated)?;
    drop(timer);

    let _timer = timing::vcode_emit();
    let layout = finish::run(function, job)?;
    driver.after("finish", Stage::Laid(&layout), || Ok(()))?;
    let mut code = emit::run(&layout, job)?;
    code.summary = summary.map(|summary| Summary {
        destroyed: layout.destroyed(job).0,
        has_frame: layout.frame.present,
        ..summary
    });
    driver.after("emit", Stage::Code(&code), || Ok(()))?;
    if let Some(selected) = selected {
        check::run(&selected, layout.stand_ins(), &code, job)
            .map_err(|fault| internal_error(format_args!("after emit, {fault}")))?;
    }
    Ok(code)
}

pub struct Driver<'a, 'o> {
    job: Job<'a>,
    observer: Option<&'o mut dyn Observer>,
    clock: Option<Instant>,
}

impl<'a, 'o> Driver<'a, 'o> {
    pub fn new(job: Job<'a>, observer: Option<&'o mut dyn Observer>) -> Self {
        Driver {
            job,
            clock: observer.is_some().then(Instant::now),
            observer,
        }
    }

    /// The graph as selection gets it.
    pub fn optimize(&mut self, facts: &mut Facts) -> CodegenResult<Graph> {
        let mut graph = build::run(self.job)?;
        self.after_graph("build", &graph)?;
        for (name, pass) in GRAPH_PASSES {
            let watcher = self.observer.as_deref_mut().map(|o| o as &mut dyn Watcher);
            pass(&mut Rewriter::new(&mut graph, facts, self.job, watcher))?;
            self.after_graph(name, &graph)?;
        }
        Ok(graph)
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
