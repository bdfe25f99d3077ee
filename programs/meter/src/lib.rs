//! Has the entry points of `gantry_x64` that the patches use, and stands in for it. So one build
//! of a program compiles with either backend, and reports the cost.

use cpu_time::ThreadTime;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CompileError, CompiledCode, Context};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub mod jit;

pub static COMPILE_NANOS: AtomicU64 = AtomicU64::new(0);
pub static CODE_BYTES: AtomicU64 = AtomicU64::new(0);

static ON_GANTRY: LazyLock<bool> = LazyLock::new(|| match std::env::var("BACKEND").as_deref() {
    Ok("gantry") => true,
    Ok("stock") => false,
    _ => panic!("BACKEND must be `gantry` or `stock`"),
});

pub fn compile<'a>(
    context: &'a mut Context,
    isa: &dyn TargetIsa,
) -> Result<&'a CompiledCode, CompileError<'a>> {
    let start = ThreadTime::now();
    let code = match *ON_GANTRY {
        true => gantry_x64::compile(context, isa)?,
        false => context.compile(isa, &mut ControlPlane::default())?,
    };
    record(start, code);
    Ok(code)
}

fn record(start: ThreadTime, code: &CompiledCode) {
    COMPILE_NANOS.fetch_add(start.elapsed().as_nanos() as u64, Relaxed);
    CODE_BYTES.fetch_add(code.code_buffer().len() as u64, Relaxed);
}
