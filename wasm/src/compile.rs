//! `gantry-wasm compile`.

use crate::engine::{Backend, Settings};
use crate::run;
use anyhow::{Context, Result};
use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};
use serde::{Deserialize, Serialize};
use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;
use wasmtime::Module;

#[derive(clap::Args)]
pub struct Args {
    /// A module, as binary or text
    file: PathBuf,
    /// Write the compiled module, an ELF file that `run` and objdump accept. Name it NAME.cwasm
    #[arg(short, long)]
    output: Option<PathBuf>,
    /// Write each function's CLIF, as the backend gets it, into this folder
    #[arg(long, value_name = "DIR")]
    emit_clif: Option<PathBuf>,
    #[arg(long, value_enum, default_value_t)]
    backend: Backend,
    #[command(flatten)]
    settings: Settings,
}

/// Static counts over a module's functions. Constants and jump tables are decoded as if they were
/// instructions, and seldom look like a copy or a stack access.
#[derive(Default, Deserialize, Serialize)]
pub struct Counts {
    /// Without the padding between functions and after the last.
    pub code_bytes: usize,
    /// Moves from one register to another.
    pub copies: usize,
    /// Instructions with an operand on the stack, pushes and pops.
    pub stack_accesses: usize,
}

#[derive(Serialize)]
struct Report {
    compile_cpu_s: f64,
    compile_peak_kib: u64,
    text_bytes: usize,
    #[serde(flatten)]
    counts: Counts,
}

pub fn main(args: &Args) -> Result<ExitCode> {
    if let Some(dir) = &args.emit_clif {
        fs::create_dir_all(dir).with_context(|| dir.display().to_string())?;
    }
    let engine = args.settings.engine(args.backend, |config| {
        if let Some(dir) = &args.emit_clif {
            config.emit_clif(dir);
        }
    })?;
    let (module, stats) = run::load(&engine, &args.file)?;
    if let Some(path) = &args.output {
        fs::write(path, module.serialize()?).with_context(|| path.display().to_string())?;
    }
    let report = Report {
        compile_cpu_s: stats.compile_cpu_s,
        compile_peak_kib: stats.compile_peak_kib,
        text_bytes: stats.text_bytes,
        counts: count(&module),
    };
    println!("{}", serde_json::to_string(&report)?);
    Ok(ExitCode::SUCCESS)
}

fn count(module: &Module) -> Counts {
    let mut counts = Counts::default();
    for function in module.functions() {
        let bytes = &module.text()[function.offset..][..function.len];
        counts.code_bytes += bytes.len();
        for instruction in Decoder::new(64, bytes, DecoderOptions::NONE) {
            counts.copies += usize::from(is_copy(&instruction));
            counts.stack_accesses += usize::from(accesses_stack(&instruction));
        }
    }
    counts
}

fn is_copy(instruction: &Instruction) -> bool {
    use Mnemonic::{Mov, Movapd, Movaps, Movdqa, Vmovapd, Vmovaps, Vmovdqa};
    matches!(
        instruction.mnemonic(),
        Mov | Movaps | Movapd | Movdqa | Vmovaps | Vmovapd | Vmovdqa
    ) && instruction.op_kinds().all(|kind| kind == OpKind::Register)
}

fn accesses_stack(instruction: &Instruction) -> bool {
    match instruction.mnemonic() {
        Mnemonic::Push | Mnemonic::Pop => true,
        Mnemonic::Lea => false,
        // Wasmtime keeps frame pointers.
        _ => matches!(instruction.memory_base(), Register::RSP | Register::RBP),
    }
}
