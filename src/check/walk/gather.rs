//! A shuffle that is made a word at a time. Its instructions are run byte by byte.

use super::{Next, Path, Walk};
use crate::check::Checked;
use crate::check::listing::Line;
use crate::check::value::{Name, Root, Value, Want};
use crate::machine::Reg;
use iced_x86::Code::*;
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, PartialEq)]
enum Byte {
    Zero,
    /// What this byte of a register was before the sequence.
    Of(Reg, u8),
}

/// The registers that have been written. Only four bytes of a general one count.
#[derive(Default)]
struct Registers(FxHashMap<Reg, [Byte; 16]>);

impl Registers {
    fn get(&self, reg: Reg) -> [Byte; 16] {
        let untouched = || std::array::from_fn(|at| Byte::Of(reg, at as u8));
        self.0.get(&reg).copied().unwrap_or_else(untouched)
    }

    /// `None` for an instruction that is no part of such a sequence.
    fn run(&mut self, line: &Line) -> Option<()> {
        let (to, last) = (line.reg(0)?, line.instruction.op_count() - 1);
        let from = line.reg(1).map(|reg| self.get(reg));
        let (old, mut new) = (self.get(to), [Byte::Zero; 16]);
        let word = |imm: i64| 2 * (imm as usize % 8);
        match (line.instruction.code(), line.imm(last)) {
            (Xor_r32_rm32 | Xorps_xmm_xmmm128 | VEX_Vxorps_xmm_xmm_xmmm128, _)
                if line.reg(last) == line.reg(last - 1) => {}
            (Pextrw_r32_xmm_imm8, Some(imm)) => new[..2].copy_from_slice(&from?[word(imm)..][..2]),
            (Shl_rm32_imm8, Some(8)) => new[1..4].copy_from_slice(&old[..3]),
            (Shr_rm32_imm8, Some(8)) => new[..3].copy_from_slice(&old[1..4]),
            (Mov_r8_rm8, _) => {
                new = old;
                new[0] = from?[0];
            }
            (Pinsrw_xmm_r32m16_imm8, Some(imm)) => {
                new = old;
                new[word(imm)..][..2].copy_from_slice(&from?[..2]);
            }
            _ => return None,
        }
        self.0.insert(to, new);
        Some(())
    }
}

impl Walk<'_> {
    /// `None` if the instructions from here on do not make the shuffle.
    pub(super) fn gather(
        &self,
        path: &mut Path,
        sources: &[Want; 2],
        indices: &[u8; 16],
        name: Name,
    ) -> Checked<Option<Next>> {
        let is_right =
            |(&byte, &index): (&Byte, &u8)| match (byte, sources.get(usize::from(index / 16))) {
                (Byte::Of(reg, at), Some(source)) => {
                    at == index % 16 && path.state.reg(reg).holds(source)
                }
                (byte, source) => byte == Byte::Zero && source.is_none(),
            };
        let (mut registers, mut at) = (Registers::default(), path.at);
        let mut line = self.listing.line(at)?;
        let Some(result) = line.reg(0) else {
            return Ok(None);
        };
        while !registers.get(result).iter().zip(indices).all(is_right) || at == path.at {
            at += 1;
            match (registers.run(line), self.listing.lines.get(at)) {
                (Some(()), Some(next)) if line.trap.is_none() => line = next,
                _ => return Ok(None),
            }
        }
        for &reg in registers.0.keys() {
            self.set_reg(path, reg, Value::default())?;
        }
        self.set_reg(path, result, Value::of(Root::Name(name), 16))?;
        path.truths.clear();
        path.finish_event();
        Ok(Some(Next::At(at)))
    }
}
