//! A function's bytes depend on nothing that was compiled before it or beside it.

use super::filetest_functions;
use crate::Options;
use crate::cli::compiler::Compiler;
use crate::cli::setup::{LEVELS, Setup};

const THREADS: u64 = 4;
const FUNCTIONS: usize = 300;

#[test]
fn every_thread_and_order_gives_the_same_bytes() {
    let mut functions = filetest_functions();
    fastrand::Rng::with_seed(0).shuffle(&mut functions);
    functions.sort_by_key(|func| std::cmp::Reverse(func.dfg.num_blocks().min(3)));
    functions.truncate(FUNCTIONS);
    let settings = [
        "opt_level=speed",
        "enable_llvm_abi_extensions",
        "enable_multi_ret_implicit_sret",
    ];
    let isas = LEVELS.map(|level| {
        Setup::default()
            .on_cpu(level)
            .with(&settings)
            .isa()
            .unwrap()
    });
    let compiler = Compiler::gantry(Options::default());
    let compile_all = |seed: u64| {
        let mut order = Vec::from_iter(0..functions.len());
        fastrand::Rng::with_seed(seed).shuffle(&mut order);
        let mut bytes = vec![None; functions.len()];
        for index in order {
            let compiled = compiler.compile(functions[index].clone(), &*isas[index % isas.len()]);
            bytes[index] = compiled.ok().map(|it| it.code.code_buffer().to_vec());
        }
        bytes
    };
    let alone = compile_all(THREADS);
    assert!(
        alone.iter().flatten().count() > functions.len() / 2,
        "too few compile"
    );
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS)
            .map(|seed| scope.spawn(move || compile_all(seed)))
            .collect();
        for thread in threads {
            for ((func, alone), together) in
                functions.iter().zip(&alone).zip(thread.join().unwrap())
            {
                assert_eq!(*alone, together, "{func}");
            }
        }
    });
}
