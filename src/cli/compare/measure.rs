//! Compiles one function with one backend, and counts what came of it.

use crate::cli::compiler::Compiler;
use crate::cli::input::Input;
use crate::cli::listing::Listing;
use crate::cli::symbols::Symbols;
use anyhow::Result;
use iced_x86::{Instruction, Mnemonic, OpKind, Register};
use serde::Serialize;
use std::time::Instant;

/// Each function is compiled this often by each backend, and the shortest time counts.
const RUNS: usize = 3;

#[derive(Clone, Copy, Default, Serialize)]
pub struct Figures {
    pub instructions: usize,
    pub bytes: usize,
    pub spills: usize,
    pub copies: usize,
    pub compile_seconds: f64,
}

/// What one backend made of one function.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Side {
    Compiled {
        #[serde(flatten)]
        figures: Figures,
        assembly: Vec<String>,
    },
    Failed {
        error: String,
    },
}

impl Figures {
    pub fn plus(self, other: Figures) -> Figures {
        Figures {
            instructions: self.instructions + other.instructions,
            bytes: self.bytes + other.bytes,
            spills: self.spills + other.spills,
            copies: self.copies + other.copies,
            compile_seconds: self.compile_seconds + other.compile_seconds,
        }
    }
}

impl Side {
    pub fn figures(&self) -> Option<Figures> {
        match self {
            Side::Compiled { figures, .. } => Some(*figures),
            Side::Failed { .. } => None,
        }
    }
}

pub fn measure(compiler: &Compiler, Input { definition, isa }: &Input) -> Result<Side> {
    let mut compile_seconds = f64::INFINITY;
    let mut timed = || {
        let func = definition.func.clone();
        let start = Instant::now();
        let compiled = compiler.compile(func, &**isa);
        compile_seconds = compile_seconds.min(start.elapsed().as_secs_f64());
        compiled.map_err(|error| definition.locate(error))
    };
    for _ in 1..RUNS {
        timed()?;
    }
    let compiled = timed()?;

    let listing = Listing::new(&compiled, &**isa, &Symbols::default())?;
    let instructions = listing.lines.iter().filter_map(|line| line.instruction);
    let instructions: Vec<_> = instructions
        .filter(|inst| inst.mnemonic() != Mnemonic::Nop)
        .collect();
    let has_frame = instructions
        .iter()
        .any(|inst| (inst.op0_register(), inst.op1_register()) == (Register::RBP, Register::RSP));
    let figures = Figures {
        instructions: instructions.len(),
        bytes: compiled.code.code_buffer().len(),
        spills: instructions
            .iter()
            .filter(|inst| touches_frame(inst, has_frame))
            .count(),
        copies: instructions.iter().filter(|inst| is_copy(inst)).count(),
        compile_seconds,
    };
    let assembly = listing.lines.into_iter().map(|line| line.text).collect();
    Ok(Side::Compiled { figures, assembly })
}

/// Whether an instruction loads from or stores to the stack frame. Stock saves registers with
/// `mov` and Gantry with `push`, so both count.
fn touches_frame(inst: &Instruction, has_frame: bool) -> bool {
    let is_frame = |register| register == Register::RSP || has_frame && register == Register::RBP;
    match inst.mnemonic() {
        Mnemonic::Lea => false,
        Mnemonic::Push | Mnemonic::Pop => !is_frame(inst.op0_register()),
        _ => is_frame(inst.memory_base()),
    }
}

/// Whether an instruction copies one register to another, other than to set up a frame.
fn is_copy(inst: &Instruction) -> bool {
    use Mnemonic::{
        Mov, Movapd, Movaps, Movdqa, Movdqu, Movups, Vmovapd, Vmovaps, Vmovdqa, Vmovdqu, Vmovups,
    };
    matches!(
        inst.mnemonic(),
        Mov | Movaps
            | Movapd
            | Movups
            | Movdqa
            | Movdqu
            | Vmovaps
            | Vmovapd
            | Vmovups
            | Vmovdqa
            | Vmovdqu
    ) && inst.op_kinds().all(|kind| kind == OpKind::Register)
        && ![inst.op0_register(), inst.op1_register()].contains(&Register::RSP)
}
