//! Shows that the checker refuses wrong code. Every other test shows that it accepts right code.

pub mod changes;
mod records;

use super::{Checked, StandIns};
use crate::Options;
use crate::cli::setup::Setup;
use crate::emit::code::Code;
use crate::job::Job;
use crate::machine;
use crate::pipeline::{self, Observer, Stage};
use crate::target::{StackLimit, Target};
use crate::watch::Watcher;
use cranelift_codegen::ir::{FuncRef, Function, GlobalValue};
use cranelift_codegen::isa::TargetIsa;
use std::time::Duration;

/// A function, and all that it takes to check some code against it.
pub struct Compiled {
    func: Function,
    target: Target,
    seen: Seen,
    pub code: Code,
}

#[derive(Default)]
struct Seen {
    selected: machine::Function,
    stand_ins: StandIns,
}

impl Watcher for Seen {}

impl Observer for Seen {
    fn pass(&mut self, name: &'static str, _time: Duration, result: Stage) {
        match (name, result) {
            ("select", Stage::Machine(function)) => self.selected = function.clone(),
            (_, Stage::Laid(layout)) => self.stand_ins = layout.stand_ins().clone(),
            _ => {}
        }
    }
}

fn verifying() -> Options {
    Options {
        verify: true,
        ..Options::default()
    }
}

impl Compiled {
    pub fn new(func: Function, isa: &dyn TargetIsa) -> Compiled {
        Compiled::for_target(func, Target::new(isa))
    }

    fn for_target(func: Function, target: Target) -> Compiled {
        let mut seen = Seen::default();
        let job = Job {
            func: &func,
            target: &target,
            options: &verifying(),
            callees: None,
        };
        let code = pipeline::compile(job, Some(&mut seen)).unwrap();
        Compiled {
            func,
            target,
            seen,
            code,
        }
    }

    fn parse(clif: &str, settings: &[&str]) -> Compiled {
        let func = cranelift_reader::parse_functions(clif).unwrap().remove(0);
        let mut setup = Setup::default().on_cpu("x86-64-v3");
        setup.triple = "x86_64-unknown-linux-gnu".parse().unwrap();
        let setup = setup.with(&["opt_level=speed"]).with(settings);
        Compiled::new(func, &*setup.isa().unwrap())
    }

    pub fn check(&self, code: &Code) -> Checked {
        let job = Job {
            func: &self.func,
            target: &self.target,
            options: &verifying(),
            callees: None,
        };
        super::run(&self.seen.selected, &self.seen.stand_ins, code, job)
    }
}

/// Landmarks are recorded on the same condition as the checker runs on.
#[test]
fn regalloc_checker_turns_the_checker_on() {
    for checks in [false, true] {
        let setting = format!("regalloc_checker={checks}");
        let compiled = Compiled::parse("function %f() {\nblock0:\nreturn\n}", &[&setting]);
        let job = Job {
            func: &compiled.func,
            target: &compiled.target,
            options: &Options::default(),
            callees: None,
        };
        let code = pipeline::compile(job, None).unwrap();
        assert_eq!(code.landmarks.is_empty(), !checks);
    }
}

/// Not every release of Cranelift can name a handler, so the target is told of one.
#[test]
fn a_stack_limits_handler_finds_the_stack_as_it_was() {
    for convention in ["tail", "preserve_all"] {
        let clif = format!(
            "function %f(i64 vmctx) {convention} {{
                gv0 = vmctx
                fn0 = colocated %overflow(i64)
            block0(v0: i64):
                call fn0(v0)
                return
            }}"
        );
        let Compiled {
            func, mut target, ..
        } = Compiled::parse(&clif, &[]);
        target.release.stack_limit = |_| {
            Some(StackLimit {
                limit: GlobalValue::from_u32(0),
                handler: Some(FuncRef::from_u32(0)),
            })
        };
        let compiled = Compiled::for_target(func, target);
        let mut code = compiled.code.clone();
        // The `pop rbp` before the jump.
        code.bytes[code.relocations[0].offset as usize - 2] = 0x90;
        assert!(compiled.check(&code).unwrap_err().contains("the handler"));
    }
}
