//! The selected function, as what the code is allowed to compute and what it has to do.

mod atomic;
mod control;
mod data;
mod limit;
mod names;

pub use names::{Candidate, Names, When};

use super::Checked;
use super::frame::Frame;
use super::operation::{Op, Operations};
use super::value::{Name, Root, Want};
use crate::cfg::Block;
use crate::job::Job;
use crate::machine::reg::{RBP, RSP, RegSet};
use crate::machine::{self, FlagsId, Function, Reg, SymbolId};
use cranelift_codegen::entity::PrimaryMap;
use cranelift_codegen::ir::{self, ExternalName, TrapCode};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub struct Reference<'a> {
    pub function: &'a Function,
    pub names: Names,
    pub blocks: PrimaryMap<Block, Duties<'a>>,
    /// The arguments that arrive in registers.
    pub arguments: Vec<Output>,
    /// For each name of a symbol, its number, and whether `rip` may be used to reach it.
    pub symbols: FxHashMap<&'a ExternalName, (u32, bool)>,
    /// The conditions on which the prologue must report a stack overflow.
    pub overflows: SmallVec<[Name; 2]>,
}

/// What one block has to do.
pub struct Duties<'a> {
    pub params: Vec<(Name, u8)>,
    pub events: Vec<Event<'a>>,
    /// For each number of events, how many of those may have changed memory.
    pub epochs: Vec<u32>,
    pub exit: Exit,
}

/// A value that must be in this register.
pub type Input = (Reg, Want);

/// A register, the value that appears in it, and its bytes.
pub type Output = (Reg, Name, u8);

/// Something that keeps its place in the order.
pub enum Event<'a> {
    /// A load that may trap, or is atomic or volatile.
    Load(Access, Name),
    Store(Access, Want),
    /// A locked instruction, a division that may trap, a fence and the like.
    Instruction {
        op: Op,
        args: Vec<Want>,
        results: SmallVec<[Name; 2]>,
        flags: Name,
        trap: Option<TrapCode>,
    },
    TrapIf(Name, TrapCode),
    /// Back to the end of the last load if the condition holds.
    RetryIf(Name),
    Call(&'a machine::Call, Transfer),
    CopyBytes(Transfer),
    TlsAddress(SymbolId, Transfer),
    StackSwitch(Transfer),
    Gather {
        sources: [Want; 2],
        indices: [u8; 16],
        result: Name,
    },
    HandlerAddress(Block, Name),
    GetPinned(Name),
    SetPinned(Want),
}

pub struct Access {
    pub address: Want,
    pub bytes: u8,
    pub aligned: bool,
    pub trap: Option<TrapCode>,
}

/// The registers of a call, or of something like one.
pub struct Transfer {
    /// The address of an indirect callee.
    pub callee: Option<Want>,
    pub inputs: Vec<Input>,
    pub outputs: Vec<Output>,
    pub clobbers: RegSet,
    pub source: Option<ir::Inst>,
}

pub enum Exit {
    Jump(Block, Vec<Want>),
    /// To the first block if the condition holds.
    Branch(Name, [Block; 2]),
    Switch(Want, Box<[Block]>),
    Trap(Option<TrapCode>),
    Return(Vec<Input>),
    /// With the size of the stack arguments.
    TailCall(machine::Callee, u32, Transfer),
}

impl<'a> Reference<'a> {
    pub fn new(function: &'a Function, frame: &Frame, job: Job) -> Checked<Reference<'a>> {
        let mut symbols = FxHashMap::default();
        for (id, symbol) in &function.symbols {
            let entry = symbols.entry(&symbol.name).or_insert((id.as_u32(), false));
            entry.1 |= symbol.colocated;
        }
        let mut reader = Reader {
            reference: Reference {
                function,
                names: Names::default(),
                blocks: PrimaryMap::with_capacity(function.blocks.len()),
                arguments: Vec::new(),
                symbols,
                overflows: SmallVec::new(),
            },
            frame,
            job,
            operations: Operations::default(),
            wants: vec![None; function.reg_count()],
            flags: FxHashMap::default(),
            catchers: None,
            block: Block::ENTRY,
            events: Vec::new(),
            epochs: Vec::new(),
        };
        reader.wants[RBP.index()] = Some(Want::of(Root::Stack(frame.rbp), 8));
        reader.wants[RSP.index()] = Some(Want::of(Root::Stack(frame.rsp), 8));
        for block in function.cfg.blocks() {
            let duties = reader.block(block)?;
            reader.reference.blocks.push(duties);
        }
        reader.stack_limit()?;
        Ok(reader.reference)
    }
}

/// Some flags of the selected function.
#[derive(Clone, Copy)]
struct Flags {
    name: Name,
    /// The flags of a `test` of the result, and which of them are the same.
    like_test: Option<(Name, u32)>,
}

/// Reads the blocks in order, so that every definition comes before its uses.
struct Reader<'a, 'f> {
    reference: Reference<'a>,
    frame: &'f Frame,
    job: Job<'f>,
    operations: Operations,
    /// By [`Reg::index`].
    wants: Vec<Option<Want>>,
    flags: FxHashMap<FlagsId, Flags>,
    /// The blocks that end in a `try_call`, once one has been asked for.
    catchers: Option<FxHashMap<ir::Block, Block>>,
    block: Block,
    events: Vec<Event<'a>>,
    epochs: Vec<u32>,
}

impl<'a> Reader<'a, '_> {
    fn block(&mut self, block: Block) -> Checked<Duties<'a>> {
        let code = &self.reference.function.blocks[block];
        (self.block, self.epochs) = (block, vec![0]);
        let params = code.params.iter().map(|&param| self.define_fresh(param));
        let params = params.collect();
        let (last, body) = code.insts.split_last().ok_or("a block is empty")?;
        let fault = |inst, why| format!("{block}: `{inst}`: {why}");
        for inst in body {
            self.inst(inst).map_err(|why| fault(inst, why))?;
        }
        let exit = self.exit(last).map_err(|why| fault(last, why))?;
        Ok(Duties {
            params,
            events: std::mem::take(&mut self.events),
            epochs: std::mem::take(&mut self.epochs),
            exit,
        })
    }

    fn want(&self, reg: Reg) -> Checked<Want> {
        self.wants[reg.index()].ok_or_else(|| format!("{reg:?} is not defined"))
    }

    fn bytes(&self, reg: Reg) -> u8 {
        match reg.is_real() {
            true => 8,
            false => self.reference.function.reg_type(reg).bytes() as u8,
        }
    }

    /// A register is only sure to keep the bytes of its type.
    fn define(&mut self, reg: Reg, want: Want) {
        self.wants[reg.index()] = Some(want.low(self.bytes(reg)));
    }

    fn fresh(&mut self) -> Name {
        self.reference.names.fresh(self.block.as_u32())
    }

    fn define_fresh(&mut self, reg: Reg) -> (Name, u8) {
        let (name, bytes) = (self.fresh(), self.bytes(reg));
        self.define(reg, Want::named(name, bytes));
        (name, bytes)
    }

    fn epoch(&self) -> u32 {
        self.epochs.last().copied().unwrap_or(0)
    }

    /// Adds an event, which loads may pass only if it is no more than a trap.
    fn add(&mut self, event: Event<'a>, is_only_a_trap: bool) {
        self.epochs.push(self.epoch() + u32::from(!is_only_a_trap));
        self.events.push(event);
    }

    fn symbol(&self, id: SymbolId) -> Want {
        let symbol = &self.reference.function.symbols[id];
        let number = self.reference.symbols[&symbol.name].0;
        Want::of(Root::Symbol(number, symbol.offset), 8)
    }
}
