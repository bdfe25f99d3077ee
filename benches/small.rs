//! What a JIT's user waits for one small function: `cargo bench --bench small`.
//!
//! The time is that of `define_function`, with Cranelift's verifier off. The first function of a
//! process is shown apart, since it also pays for faulting the compiler in.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AbiParam, Function, InstBuilder, MemFlagsData};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};
use fastrand::Rng;
use std::env;
use std::error::Error;
use std::process::Command;
use std::time::Instant;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const SIZES: [usize; 3] = [10, 100, 1000];
const BACKENDS: [&str; 3] = ["stock", "gantry", "control"];
const ROUNDS: usize = 9;
const INSTRUCTIONS_PER_ROUND: usize = 20_000;

fn main() -> Result<()> {
    let args: Vec<_> = env::args().skip(1).filter(|arg| arg != "--bench").collect();
    if let [backend, size] = &args[..] {
        let flags = [("opt_level", "speed"), ("enable_verifier", "false")];
        let module = JITModule::new(JITBuilder::with_flags(&flags, default_libcall_names())?);
        let [first, later] = match backend.as_str() {
            "gantry" => define_all(gantry_x64::wrap(module), size.parse()?)?,
            _ => define_all(module, size.parse()?)?,
        };
        println!("{first} {later}");
        return Ok(());
    }
    println!("instructions  function  stock, µs  gantry  control");
    for size in SIZES {
        let mut least = [[f64::MAX; 2]; BACKENDS.len()];
        for _ in 0..ROUNDS {
            for (backend, least) in BACKENDS.into_iter().zip(&mut least) {
                let mut child = Command::new(env::current_exe()?);
                let output = child.args([backend, &size.to_string()]).output()?;
                if !output.status.success() {
                    return Err(String::from_utf8_lossy(&output.stderr).into());
                }
                let figures = str::from_utf8(&output.stdout)?.split_whitespace();
                for (least, figure) in least.iter_mut().zip(figures) {
                    *least = least.min(figure.parse()?);
                }
            }
        }
        for (column, which) in ["first", "later"].into_iter().enumerate() {
            let [stock, gantry, control] = least.map(|times| times[column]);
            let (gantry, control) = (gantry / stock, control / stock);
            println!("{size:12}  {which:8}  {stock:9.1}  {gantry:6.2}  {control:7.2}");
        }
    }
    Ok(())
}

/// Microseconds for the first function, and on average for the others.
fn define_all(mut module: impl Module, size: usize) -> Result<[f64; 2]> {
    let mut context = module.make_context();
    let mut times = Vec::new();
    for seed in 0..=INSTRUCTIONS_PER_ROUND / size {
        write(
            &mut context.func,
            &module,
            size,
            Rng::with_seed(seed as u64),
        );
        let id = module.declare_anonymous_function(&context.func.signature)?;
        let start = Instant::now();
        module.define_function(id, &mut context)?;
        times.push(start.elapsed().as_secs_f64() * 1e6);
        module.clear_context(&mut context);
    }
    let later = &times[1..];
    Ok([times[0], later.iter().sum::<f64>() / later.len() as f64])
}

/// Arithmetic on a few variables, with loads, stores and an `if` now and then.
fn write(func: &mut Function, module: &impl Module, size: usize, mut rng: Rng) {
    func.signature.params = vec![AbiParam::new(I64); 3];
    func.signature.returns = vec![AbiParam::new(I64)];
    let mut scratch = FunctionBuilderContext::new();
    let mut b = FunctionBuilder::new(func, &mut scratch);
    let entry = b.create_block();
    b.append_block_params_for_function_params(entry);
    b.switch_to_block(entry);
    let params = b.block_params(entry).to_vec();
    let variables = [1, 2, 1, 2].map(|param| {
        let variable = b.declare_var(I64);
        b.def_var(variable, params[param]);
        variable
    });
    while b.func.dfg.num_insts() + 2 < size {
        let [target, source] = [(); 2].map(|()| variables[rng.usize(..variables.len())]);
        let (x, y) = (b.use_var(target), b.use_var(source));
        let field = 8 * rng.i32(0..16);
        let flags = MemFlagsData::trusted();
        let constant = rng.i64(2..1000);
        let result = match rng.u8(..8) {
            0 => b.ins().load(I64, flags, params[0], field),
            1 => {
                b.ins().store(flags, y, params[0], field);
                x
            }
            2 => {
                let (arm, join) = (b.create_block(), b.create_block());
                let is_less = b.ins().icmp(IntCC::SignedLessThan, x, y);
                b.ins().brif(is_less, arm, &[], join, &[]);
                b.switch_to_block(arm);
                b.ins().store(flags, x, params[0], field);
                b.ins().jump(join, &[]);
                b.switch_to_block(join);
                x
            }
            3 => b.ins().imul(x, y),
            4 => {
                let constant = b.ins().iconst(I64, constant);
                b.ins().bxor(x, constant)
            }
            _ => b.ins().iadd(x, y),
        };
        b.def_var(target, result);
    }
    let [x, y] = [0, 1].map(|index| b.use_var(variables[index]));
    let result = b.ins().isub(x, y);
    b.ins().return_(&[result]);
    b.seal_all_blocks();
    b.finalize(module.target_config());
}
