//! Any shuffle of bytes on plain SSE2, a word at a time through general registers.

use super::encode::Arg::{self, Imm};
use super::{Emitter, reg};
use crate::machine::{ConstantId, Inst};
use iced_x86::Code::*;

impl Emitter<'_> {
    pub(super) fn gather_bytes(&mut self, inst: &Inst, id: ConstantId) {
        let [result, a, b, low, high] = [0, 1, 2, 3, 4].map(|at| Arg::Reg(reg(inst, at)));
        let indices = self.layout.function.constants[id].to_le_bytes();
        // Brings a byte, or else a zero, to one side of a word.
        let fetch = |this: &mut Self, to: Arg, index: u8, side: u8| {
            let Some(&source) = [a, b].get(usize::from(index / 16)) else {
                return this.op(Xor_r32_rm32, &[to, to]);
            };
            let word = Imm((index % 16 / 2).into());
            this.op(Pextrw_r32_xmm_imm8, &[to, source, word]);
            match (index % 2, side) {
                (0, 1) => this.op(Shl_rm32_imm8, &[to, Imm(8)]),
                (1, 0) => this.op(Shr_rm32_imm8, &[to, Imm(8)]),
                _ => {}
            }
        };
        self.zero_vector(reg(inst, 0));
        for (word, &[first, second]) in (0..).zip(indices.as_chunks().0) {
            if first.min(second) >= 32 {
                continue;
            }
            fetch(self, high, second, 1);
            if first % 2 != 0 || second != first | 1 {
                fetch(self, low, first, 0);
                self.op(Mov_r8_rm8, &[high, low]);
            }
            self.op(Pinsrw_xmm_r32m16_imm8, &[result, high, Imm(word)]);
        }
    }
}
