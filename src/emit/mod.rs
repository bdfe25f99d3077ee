//! Bytes and metadata.

mod assembler;
mod atomic;
mod call;
pub mod code;
mod control;
mod data;
mod edges;
mod encode;
mod gather;
mod holdings;
mod labels;
mod metadata;
mod pool;
mod prologue;
mod x86;

use crate::cfg::Block;
use crate::fault::internal_error;
use crate::finish::{Layout, Spot};
use crate::job::Job;
use crate::machine::{Inst, Kind, Reg};
use assembler::{Assembler, Label};
use code::Code;
use cranelift_codegen::{CodegenError, CodegenResult};
use encode::Arg;
use smallvec::SmallVec;
use std::fmt::Display;

const FUNCTION_ALIGNMENT: u32 = 16;
const LOOP_ALIGNMENT: u32 = 16;
const CACHE_LINE: u32 = 64;

/// A loop that starts further from a boundary than this loses little by staying there.
const MAX_LOOP_PADDING: u8 = 10;

/// What an instruction takes on average, for sizing the buffer.
const TYPICAL_INST_BYTES: usize = 5;

struct Emitter<'a> {
    layout: &'a Layout,
    job: Job<'a>,
    asm: Assembler,
    pool: pool::Pool,
    /// Until the end, each offset in it is the number of a [`Label`].
    code: Code,
    open: metadata::Open,
    stubs: Vec<control::TrapStub>,
    /// With `machine_code_cfg_info`.
    edges: Option<edges::Edges>,
    /// If the function has value labels.
    labels: Option<labels::Labels>,
    /// The first failure. Emission carries on after it, so that no step has to check.
    error: Option<CodegenError>,
}

/// Each block is the label with its own number.
impl From<Block> for Label {
    fn from(block: Block) -> Label {
        Label(block.as_u32())
    }
}

pub fn run(layout: &Layout, job: Job) -> CodegenResult<Code> {
    let insts = layout.order.iter().map(|&block| layout.insts(block).len());
    let insts: usize = insts.sum();
    let mut emitter = Emitter {
        layout,
        job,
        asm: Assembler::new(layout.function.blocks.len(), insts * TYPICAL_INST_BYTES),
        pool: pool::Pool::default(),
        code: Code::default(),
        open: metadata::Open::default(),
        stubs: Vec::new(),
        edges: (job.target.flags.machine_code_cfg_info()).then(edges::Edges::default),
        labels: labels::Labels::new(layout),
        error: None,
    };
    emitter.reserve_records(insts);
    emitter.code.alignment = 1 << job.target.flags.log2_min_function_alignment().min(31);
    if job.may_grow() {
        emitter.code.alignment = emitter.code.alignment.max(FUNCTION_ALIGNMENT);
    }
    for (position, &block) in layout.order.iter().enumerate() {
        if layout.aligned.contains(block) {
            emitter.asm.align(LOOP_ALIGNMENT, MAX_LOOP_PADDING);
            emitter.code.alignment = emitter.code.alignment.max(LOOP_ALIGNMENT);
        }
        emitter.begin_block(block.into());
        if block == Block::ENTRY {
            emitter.prologue();
        }
        emitter.block(block, Spot::in_order(&layout.order, position));
    }
    emitter.finish()
}

impl Emitter<'_> {
    /// Emits a block, or a copy of it.
    fn block(&mut self, block: Block, spot: Spot) {
        let Some((terminator, body)) = self.layout.insts(block).split_last() else {
            return self.fail(format_args!("{block} is empty"));
        };
        self.landmark(block);
        self.begin_labels(block);
        if let Some((last, earlier)) = body.split_last()
            && let Some(callee) = self.returns_through(last, terminator)
        {
            self.insts(earlier);
            return self.leave_by(last, callee);
        }
        self.insts(body);
        self.locate(terminator.source.expand());
        self.follow_labels(terminator);
        self.terminator(terminator, block, spot);
    }

    fn insts(&mut self, insts: &[Inst]) {
        for inst in insts {
            self.locate(inst.source.expand());
            if self.labels.is_none() {
                self.inst(inst);
            } else if is_one_step(inst) {
                self.inst(inst);
                self.follow_labels(inst);
            } else {
                self.follow_labels(inst);
                self.inst(inst);
            }
        }
    }

    fn inst(&mut self, inst: &Inst) {
        match inst.kind {
            Kind::Real(code) => {
                self.may_trap(inst.trap);
                let (args, count) = explicit(inst);
                self.op(code, &args[..count]);
            }
            Kind::Call(ref call) => self.call(inst, call, &[]),
            Kind::Copy => self.copy(reg(inst, 0), arg(inst, 1)),
            Kind::Constant(id) => self.constant(reg(inst, 0), id),
            Kind::Load(ty) => self.load(ty, reg(inst, 0), arg(inst, 1), inst.trap),
            Kind::Store(ty) => self.store(ty, arg(inst, 0), arg(inst, 1), inst.trap),
            Kind::SymbolAddress(id) => self.symbol_address(reg(inst, 0), id),
            Kind::HighByte => self.high_byte(reg(inst, 0)),
            Kind::SetIf | Kind::MoveIf(_) | Kind::TrapIf => self.conditional(inst, &args(inst)),
            Kind::Locked(code) => self.locked(code, &args(inst), inst.trap),
            Kind::AtomicLoop(op, ty) => self.atomic_loop(inst, op, ty),
            Kind::GatherBytes(id) => self.gather_bytes(inst, id),
            Kind::CopyBytes => self.copy_bytes(),
            Kind::TlsAddress(id) => self.tls_address(id),
            Kind::HandlerAddress(block, index) => self.handler_address(arg(inst, 0), block, index),
            Kind::StackSwitch => self.stack_switch(inst),
            Kind::SetPinned => self.copy(crate::abi::PINNED, arg(inst, 0)),
            Kind::SequencePoint => self.debug_tags(inst, cranelift_codegen::MachDebugTagPos::Pre),
            Kind::ValueLabel(..) | Kind::Entry => {}
            _ => self.fail(format_args!("`{inst}` is not at the end of its block")),
        }
    }

    #[cold]
    fn fail(&mut self, fault: impl Display) {
        self.error.get_or_insert_with(|| internal_error(fault));
    }

    fn unsupported(&mut self, what: String) {
        self.error.get_or_insert(CodegenError::Unsupported(what));
    }

    fn finish(mut self) -> CodegenResult<Code> {
        self.code.data_start = self.asm.here().0;
        let alignment = self.pool.write(&mut self.asm, self.layout);
        self.code.alignment = self.code.alignment.max(alignment);
        if let Some(error) = self.error {
            return Err(error);
        }
        let assembled = self.asm.finish();
        if i32::try_from(assembled.bytes.len()).is_err() {
            return Err(CodegenError::CodeTooLarge);
        }
        let mut code = self.code;
        code.bytes = assembled.bytes;
        metadata::settle(&mut code, &assembled.offsets, self.layout);
        // Such a function is fetched at once if it lies within a cache line.
        if self.job.may_grow() && !self.layout.frame.present && code.data_start <= CACHE_LINE {
            code.alignment = code.alignment.max(code.data_start.next_power_of_two());
        }
        if let Some(edges) = &self.edges {
            edges.settle(&mut code, &assembled.offsets);
        }
        if let Some(labels) = self.labels {
            code.value_labels = labels.settle(&assembled.offsets);
        }
        Ok(code)
    }
}

/// Whether a debugger can stop only before the instruction and after it, and not in between.
fn is_one_step(inst: &Inst) -> bool {
    use Kind::*;
    matches!(
        inst.kind,
        Real(_) | Copy | Constant(_) | Load(_) | Store(_) | SetIf
    )
}

fn args(inst: &Inst) -> SmallVec<[Arg; 4]> {
    let mut args = SmallVec::new();
    for &operand in &inst.operands {
        if let Some(arg) = Arg::of(operand) {
            args.push(arg);
        }
    }
    args
}

/// The operands of a real instruction, as far as a form can have slots for them.
#[inline]
fn explicit(inst: &Inst) -> ([Arg; 4], usize) {
    let (mut args, mut count) = ([Arg::Rip; 4], 0);
    let given = inst.operands.iter().map_while(|&operand| Arg::of(operand));
    for (place, arg) in args.iter_mut().zip(given) {
        (*place, count) = (arg, count + 1);
    }
    (args, count)
}

/// An operand that the instruction's kind says is explicit.
#[inline]
fn arg(inst: &Inst, position: usize) -> Arg {
    let arg = Arg::of(inst.operands[position]);
    arg.unwrap_or_else(|| unreachable!("operand {position} of `{inst}` is not explicit"))
}

/// An operand that the instruction's kind says is a register.
#[inline]
fn reg(inst: &Inst, position: usize) -> Reg {
    match Arg::of(inst.operands[position]) {
        Some(Arg::Reg(reg)) => reg,
        _ => unreachable!("operand {position} of `{inst}` is not a register"),
    }
}
