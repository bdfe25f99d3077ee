//! Drops zero extensions of registers whose upper bits are already clear, and repeated ones.
//!
//! A spill keeps that true without keeping those bits: it stores at least 32, and whatever
//! brings a value back into a register clears the rest.

use super::Usage;
use crate::cfg::Block;
use crate::job::Job;
use crate::machine::{Class, Function, Inst, Kind, Operand, Reg, Slot};
use crate::table::{Table, elements};
use crate::types::Type;
use cranelift_codegen::entity::{EntityRef, entity_impl};
use cranelift_codegen::packed_option::PackedOption;
use iced_x86::{Code, Mnemonic};
use std::mem::replace;

/// What is known of one register.
#[derive(Clone, Copy)]
struct Knowledge {
    /// A count of low bits above which all 64 are zero.
    width: u8,
    /// It is a 32-bit argument of the function, or result of a call.
    is_received: bool,
    /// Its low 32 bits are extended somewhere, perhaps after passing through parameters.
    is_wanted: bool,
    replacement: Option<Reg>,
    /// The result of its last extension, the bits that that keeps, and its block.
    extended: Option<Reg>,
    extended_bits: u8,
    extended_in: Block,
    /// The latest of the [`Flow`]s from it and to it.
    outflow: PackedOption<FlowId>,
    inflow: PackedOption<FlowId>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct FlowId(u32);
entity_impl!(FlowId);

/// An argument of a jump, and the parameter that it becomes.
struct Flow {
    argument: Reg,
    param: Reg,
    /// The previous flows from the same argument, and to the same parameter.
    same_argument: PackedOption<FlowId>,
    same_param: PackedOption<FlowId>,
}

elements!(Knowledge, Flow);

impl Knowledge {
    /// Extending such a value at once leaves one value live instead of two.
    fn is_extended_at_birth(&self) -> bool {
        self.is_received & self.is_wanted
    }
}

struct Survey {
    /// By [`Reg::index`].
    regs: Table<Knowledge>,
    flows: Table<Flow>,
    /// The inputs of the extensions from 32 bits.
    extended: Table<Reg>,
    has_extensions: bool,
}

pub fn drop_redundant(function: &mut Function, job: Job) -> Usage {
    let mut survey = Survey::new(function);
    if !survey.has_extensions {
        return Usage::count(function);
    }
    if !job.hurries() {
        survey.find_wanted();
    }
    survey.widen_params();
    let regs = &mut survey.regs[..];
    let mut usage = Usage(Table::filled(0, function.reg_count()));
    // Definitions dominate uses, so one pass in block order sees each replacement in time.
    for block in function.cfg.blocks() {
        let mut extends_results = false;
        function.blocks[block].insts.retain_mut(|inst| {
            for operand in &mut inst.operands {
                operand.map_uses(|reg| {
                    let reg = regs[reg.index()].replacement.unwrap_or(reg);
                    usage.0[reg.index()] += 1;
                    reg
                });
            }
            let Some((output, input, bits)) = extension(inst) else {
                let is_early = |reg: Reg| regs[reg.index()].is_extended_at_birth();
                extends_results |= receives(inst) && inst.defs().any(is_early);
                return true;
            };
            let known = &mut regs[input.index()];
            let same = match known.extended {
                _ if known.width <= bits => input,
                Some(same) if (known.extended_in, known.extended_bits) == (block, bits) => same,
                _ => {
                    known.extended = Some(output);
                    (known.extended_in, known.extended_bits) = (block, bits);
                    return true;
                }
            };
            regs[output.index()].replacement = Some(same);
            usage.forget(input);
            false
        });
        if extends_results {
            extend_results(function, block, regs, &mut usage);
        }
    }
    for reg in (function.value_labels.iter_mut()).filter_map(|it| it.reg.as_mut()) {
        *reg = regs[reg.index()].replacement.unwrap_or(*reg);
    }
    usage
}

impl Survey {
    /// Parameters start with a width of 0.
    fn new(function: &Function) -> Survey {
        let unknown = Knowledge {
            width: 64,
            is_received: false,
            is_wanted: false,
            replacement: None,
            extended: None,
            extended_bits: 0,
            extended_in: Block::ENTRY,
            outflow: None.into(),
            inflow: None.into(),
        };
        let mut survey = Survey {
            regs: Table::filled(unknown, function.reg_count()),
            flows: Table::new(),
            extended: Table::new(),
            has_extensions: false,
        };
        for (block, code) in &function.blocks {
            for param in &code.params {
                survey.regs[param.index()].width = 0;
            }
            for inst in &code.insts {
                survey.add(function, block, inst);
            }
        }
        survey
    }

    #[inline]
    fn add(&mut self, function: &Function, block: Block, inst: &Inst) {
        if let Some(reg) = inst.operands.first().and_then(|first| first.def())
            && !reg.is_real()
        {
            self.regs[reg.index()].width = bits_written(function, inst);
        }
        if let Some((_, input, bits)) = extension(inst) {
            self.has_extensions = true;
            if bits == 32 && self.regs[input.index()].width != 32 {
                self.extended.push(input);
            }
        } else if receives(inst) {
            for reg in inst.defs() {
                self.regs[reg.index()].is_received = function.reg_type(reg) == Type::I32;
            }
        } else if matches!(inst.kind, Kind::Jump) && !inst.operands.is_empty() {
            let params = &function.blocks[function.cfg[block].succs[0]].params;
            for (argument, &param) in inst.uses().zip(params) {
                let id = FlowId::new(self.flows.len()).into();
                self.flows.push(Flow {
                    argument,
                    param,
                    same_argument: replace(&mut self.regs[argument.index()].outflow, id),
                    same_param: replace(&mut self.regs[param.index()].inflow, id),
                });
            }
        }
    }

    fn find_wanted(&mut self) {
        while let Some(reg) = self.extended.pop() {
            let known = &mut self.regs[reg.index()];
            let mut next = known.inflow;
            if replace(&mut known.is_wanted, true) {
                continue;
            }
            if known.is_extended_at_birth() {
                known.width = 32;
            }
            while let Some(flow) = next.map(|id| &self.flows[id.index()]) {
                self.extended.push(flow.argument);
                next = flow.same_param;
            }
        }
    }

    /// A parameter is as wide as its widest argument. Widths take five values, so each register
    /// is revisited at most four times.
    fn widen_params(&mut self) {
        let firsts = self
            .flows
            .iter()
            .rev()
            .filter(|flow| flow.same_argument.is_none());
        let mut pending: Table<Reg> = firsts.map(|flow| flow.argument).collect();
        while let Some(argument) = pending.pop() {
            let Knowledge {
                width,
                outflow: mut next,
                ..
            } = self.regs[argument.index()];
            while let Some(flow) = next.map(|id| &self.flows[id.index()]) {
                let param = &mut self.regs[flow.param.index()];
                if param.width < width {
                    param.width = width;
                    pending.push(flow.param);
                }
                next = flow.same_argument;
            }
        }
    }
}

#[inline]
fn receives(inst: &Inst) -> bool {
    matches!(inst.kind, Kind::Entry | Kind::Call(_)) && !inst.is_terminator()
}

/// Has each value that is extended at birth defined by an extension of what defined it before.
fn extend_results(function: &mut Function, block: Block, regs: &[Knowledge], usage: &mut Usage) {
    let mut old: Table<Inst> = function.blocks[block].insts.drain(..).collect();
    let mut insts = std::mem::take(&mut function.blocks[block].insts);
    for inst in old.drain(..) {
        let (position, source) = (insts.len(), inst.source);
        insts.push(inst);
        for at in 0..insts[position].operands.len() {
            if let Operand::FixedDef(reg, real) = insts[position].operands[at]
                && regs[reg.index()].is_extended_at_birth()
            {
                let raw = function.new_reg(Type::I32);
                insts[position].operands[at] = Operand::FixedDef(raw, real);
                let inst = Inst::real(Code::Mov_r32_rm32, [Operand::Def(reg), Operand::Use(raw)]);
                usage.add(&inst);
                insts.push(Inst { source, ..inst });
            }
        }
    }
    function.blocks[block].insts = insts;
}

/// The output and input of a zero extension, and the bits that it keeps.
#[inline]
fn extension(inst: &Inst) -> Option<(Reg, Reg, u8)> {
    let Kind::Real(code) = inst.kind else {
        return None;
    };
    let bits = kept_bits(code)?;
    match inst.operands[..] {
        [Operand::Def(output), Operand::Use(input)] if !output.is_real() => {
            Some((output, input, bits))
        }
        _ => None,
    }
}

fn kept_bits(code: Code) -> Option<u8> {
    match code {
        Code::Movzx_r32_rm8 | Code::Movzx_r64_rm8 => Some(8),
        Code::Movzx_r32_rm16 | Code::Movzx_r64_rm16 => Some(16),
        Code::Mov_r32_rm32 | Code::Mov_rm32_r32 => Some(32),
        _ => None,
    }
}

/// The significant bits of the instruction's first operand, which it defines.
fn bits_written(function: &Function, inst: &Inst) -> u8 {
    let rounded = |bits: u32| bits.next_power_of_two().clamp(8, 64) as u8;
    match inst.kind {
        Kind::Constant(id) => rounded(128 - function.constants[id].leading_zeros()),
        Kind::Load(ty) | Kind::MoveIf(ty) => rounded(ty.bits()),
        Kind::HighByte => 8,
        Kind::Real(code) => {
            let form = inst.form().filter(|form| form.writes_first);
            let writes_32_bits = matches!(
                form.and_then(|form| form.slots.first()),
                Some(Slot::Reg(Class::Gpr, 4) | Slot::RegOrMem(Class::Gpr, 4))
            );
            match code.mnemonic() {
                _ if !writes_32_bits => kept_bits(code).unwrap_or(64),
                // These may leave the whole destination as it was.
                Mnemonic::Bsf | Mnemonic::Bsr | Mnemonic::Cmpxchg => 64,
                Mnemonic::Pextrb | Mnemonic::Vpextrb => 8,
                Mnemonic::Pextrw | Mnemonic::Vpextrw => 16,
                Mnemonic::Pmovmskb | Mnemonic::Vpmovmskb => 16,
                _ => kept_bits(code).unwrap_or(32),
            }
        }
        _ => 64,
    }
}
