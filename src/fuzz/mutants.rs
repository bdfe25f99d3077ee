//! Changes single instructions of compiled programs. The checker must refuse each change, unless
//! the program does the same with it.

use super::Args;
use super::case::{Case, Fuzzer};
use super::oracles::run_natively;
use super::watchdog;
use crate::check::tests::Compiled;
use crate::check::tests::changes::{self, Change};
use crate::cli::batch::Unit;
use crate::cli::compiler::{self, Compiler};
use crate::cli::jit::Jit;
use crate::emit::code::Code;
use clap::Parser;
use cranelift_codegen::Context;
use cranelift_codegen::ir::Function;
use fastrand::Rng;

const CHANGES_OF_EACH_KIND: usize = 200;
const CHANGES_OF_EACH_KIND_IN_A_PROGRAM: usize = 10;

#[derive(Parser)]
struct Command {
    #[command(flatten)]
    args: Args,
}

/// Loads the program with the code that `code_of` gives for each function.
fn load(case: &Case, mut code_of: impl FnMut(usize, &Function) -> Code) -> Jit {
    let (isa, functions) = (&case.configuration.isa, case.program.functions.clone());
    let compile = |index, Unit { func, .. }: Unit| {
        let code = code_of(index, &func);
        let mut context = Context::for_function(func);
        crate::cranelift::install(&code, &mut context)?;
        let code = context.take_compiled_code().expect("it was just installed");
        let func = context.func;
        Ok(Some(compiler::Compiled { func, code }))
    };
    Jit::with(
        &Compiler::Stock,
        isa,
        functions,
        |it| it.to_string(),
        compile,
    )
    .unwrap()
}

#[test]
fn a_changed_instruction_is_refused_unless_it_keeps_the_meaning() {
    let fuzzer = Fuzzer::new(&Command::parse_from(["fuzz"]).args).unwrap();
    let (mut left, mut accepted) = ([CHANGES_OF_EACH_KIND; Change::ALL.len()], 0);
    for seed in 0.. {
        if left.iter().all(|&count| count == 0) {
            break;
        }
        let (case, mut rng) = (fuzzer.case(seed), Rng::with_seed(seed));
        // Callees are compiled first, wherever they stand.
        let mut all = std::collections::BTreeMap::new();
        let original = load(&case, |index, func| {
            all.insert(index, Compiled::new(func.clone(), &*case.configuration.isa));
            all[&index].code.clone()
        });
        let main = all.len() - 1;
        for (change, left) in Change::ALL.into_iter().zip(&mut left) {
            for _ in 0..CHANGES_OF_EACH_KIND_IN_A_PROGRAM.min(*left) {
                let Some((code, what)) = changes::apply(&all[&main].code, change, &mut rng) else {
                    break;
                };
                *left -= 1;
                if all[&main].check(&code).is_err() {
                    continue;
                }
                accepted += 1;
                println!("seed {seed}: accepted that {what}");
                let changed = load(&case, |index, _| match index == main {
                    true => code.clone(),
                    false => all[&index].code.clone(),
                });
                for input in &case.inputs {
                    let run =
                        |jit| watchdog::watch(seed, || run_natively(jit, &case.program, input));
                    let difference = run(&changed).difference(&run(&original));
                    assert_eq!(difference, None, "seed {seed}: {what}");
                }
            }
        }
    }
    // Runs cannot show that a change is harmless, so few may rest on them.
    println!("{accepted} changes were accepted");
    assert!(accepted < 100);
}
