//! Copies, constants, loads, stores and the addresses of symbols.

use super::Emitter;
use super::encode::Arg::{self, Imm, Mem, Rip};
use crate::machine::reg::{RAX, RCX, RDX, RSP};
use crate::machine::{Address, Base, Class, ConstantId, Operand, Reg, SymbolId, sized};
use crate::types::Type;
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::TrapCode;
use iced_x86::Code::*;

impl Emitter<'_> {
    pub(super) fn copy(&mut self, to: Reg, from: Arg) {
        let args = [Arg::Reg(to), from];
        match (to.real_class(), from) {
            (Class::Gpr, _) => self.op(Mov_r64_rm64, &args),
            // With the high register as the source, only this form has a two-byte prefix.
            (_, Arg::Reg(from)) if from.encoding() >= 8 && self.has_avx() => {
                self.op(VEX_Vmovaps_xmmm128_xmm, &args);
            }
            _ => self.sse(Movaps_xmm_xmmm128, VEX_Vmovaps_xmm_xmmm128, &args),
        }
    }

    pub(super) fn constant(&mut self, reg: Reg, id: ConstantId) {
        let bits = self.layout.function.constants[id];
        let pooled = Mem(Address::new(Base::Constant(id), 0));
        match (reg.real_class(), bits) {
            (Class::Gpr, _) => self.integer(reg, bits as i64),
            (_, 0) => self.zero_vector(reg),
            _ if self.layout.function.is_paired(id) => match bits {
                u128::MAX => self.op(VEX_Vpcmpeqd_ymm_ymm_ymmm256, &[Arg::Reg(reg); 3]),
                _ => self.op(VEX_Vbroadcasti128_ymm_m128, &[Arg::Reg(reg), pooled]),
            },
            (_, u128::MAX) => {
                let args = [Arg::Reg(reg); 3];
                self.sse(Pcmpeqd_xmm_xmmm128, VEX_Vpcmpeqd_xmm_xmm_xmmm128, &args);
            }
            _ if bits >> 32 == 0 => self.load(Type::F32, reg, pooled, None),
            _ if bits >> 64 == 0 => self.load(Type::F64, reg, pooled, None),
            _ => self.copy(reg, pooled),
        }
    }

    pub(super) fn integer(&mut self, reg: Reg, value: i64) {
        let code = match (u32::try_from(value), i32::try_from(value)) {
            (Ok(_), _) => Mov_r32_imm32,
            (_, Ok(_)) => Mov_rm64_imm32,
            _ => Mov_r64_imm64,
        };
        self.op(code, &[Arg::Reg(reg), Imm(value)]);
    }

    pub(super) fn zero_vector(&mut self, reg: Reg) {
        self.sse(
            Xorps_xmm_xmmm128,
            VEX_Vxorps_xmm_xmm_xmmm128,
            &[Arg::Reg(reg); 3],
        );
    }

    pub(super) fn load(&mut self, ty: Type, to: Reg, from: Arg, trap: Option<TrapCode>) {
        let (target, vector) = (Arg::Reg(to), to.real_class() == Class::Xmm);
        if vector && ty.bytes() < 4 {
            self.zero_vector(to);
        }
        self.may_trap(trap);
        let args = [target, from];
        match ty.bytes() {
            ..=8 if !vector => {
                let forms = [Movzx_r32_rm8, Movzx_r32_rm16, Mov_r32_rm32, Mov_r64_rm64];
                self.op(sized(ty, forms), &args);
            }
            2 if self.has_avx() => {
                self.op(
                    VEX_Vpinsrw_xmm_xmm_r32m16_imm8,
                    &[target, target, from, Imm(0)],
                );
            }
            2 => self.op(Pinsrw_xmm_r32m16_imm8, &[target, from, Imm(0)]),
            4 => self.sse(Movss_xmm_xmmm32, VEX_Vmovss_xmm_m32, &args),
            8 => self.sse(Movsd_xmm_xmmm64, VEX_Vmovsd_xmm_m64, &args),
            16 => self.sse(Movups_xmm_xmmm128, VEX_Vmovups_xmm_xmmm128, &args),
            32 => self.op(VEX_Vmovups_ymm_ymmm256, &args),
            _ => self.fail(format_args!("no load of {ty} into {to:?}")),
        }
    }

    pub(super) fn store(&mut self, ty: Type, to: Arg, from: Arg, trap: Option<TrapCode>) {
        let vector = matches!(from, Arg::Reg(reg) if reg.real_class() == Class::Xmm);
        if let (true, 2, Mem(address)) = (vector, ty.bytes(), to)
            && !self.job.target.supports(Pextrw_r32m16_xmm_imm8)
        {
            return self.store_half_by_gpr(address, from, trap);
        }
        self.may_trap(trap);
        let args = [to, from];
        match (ty.bytes(), from) {
            (..=8, Imm(_)) => {
                let forms = [Mov_rm8_imm8, Mov_rm16_imm16, Mov_rm32_imm32, Mov_rm64_imm32];
                self.op(sized(ty, forms), &args);
            }
            (..=8, _) if !vector => {
                let forms = [Mov_rm8_r8, Mov_rm16_r16, Mov_rm32_r32, Mov_rm64_r64];
                self.op(sized(ty, forms), &args);
            }
            (2, _) => {
                let args = [to, from, Imm(0)];
                self.sse(Pextrw_r32m16_xmm_imm8, VEX_Vpextrw_r32m16_xmm_imm8, &args);
            }
            (4, _) => self.sse(Movss_xmmm32_xmm, VEX_Vmovss_m32_xmm, &args),
            (8, _) => self.sse(Movsd_xmmm64_xmm, VEX_Vmovsd_m64_xmm, &args),
            (16, _) => self.sse(Movups_xmmm128_xmm, VEX_Vmovups_xmmm128_xmm, &args),
            (32, _) => self.op(VEX_Vmovups_ymmm256_ymm, &args),
            _ => self.fail(format_args!("no store of {ty} from a vector register")),
        }
    }

    /// SSE2 cannot store 16 bits of a vector register, and a spill has no temporary, so one
    /// is borrowed.
    fn store_half_by_gpr(&mut self, address: Address, from: Arg, trap: Option<TrapCode>) {
        let mut address = self.layout.frame.resolve(address);
        let free = |reg: &Reg| !Operand::Mem(address).uses().any(|used| used == *reg);
        let borrowed = Arg::Reg([RAX, RCX].into_iter().find(free).unwrap_or(RDX));
        if address.base == Base::Reg(RSP) {
            address.disp = address.disp.wrapping_add(8);
        }
        self.op(Push_r64, &[borrowed]);
        self.op(Movd_rm32_xmm, &[borrowed, from]);
        self.store(Type::I16, Mem(address), borrowed, trap);
        self.op(Pop_r64, &[borrowed]);
    }

    pub(super) fn symbol_address(&mut self, reg: Reg, id: SymbolId) {
        let symbol = &self.layout.function.symbols[id];
        let target = Arg::Reg(reg);
        if self.job.target.flags.is_pic() {
            self.op(Mov_r64_rm64, &[target, Rip]);
            self.relocate(4, Reloc::X86GOTPCRel4, &symbol.name, -4);
            self.add_offset(reg, symbol.offset);
        } else if symbol.colocated && i32::try_from(symbol.offset).is_ok() {
            self.op(Lea_r64_m, &[target, Mem(Address::new(Base::Symbol(id), 0))]);
        } else {
            self.op(Mov_r64_imm64, &[target, Imm(0)]);
            self.relocate(8, Reloc::Abs8, &symbol.name, symbol.offset);
        }
    }

    /// Adds a symbol's offset to its address, and leaves the flags alone.
    pub(super) fn add_offset(&mut self, reg: Reg, offset: i64) {
        match i32::try_from(offset) {
            Ok(0) => {}
            Ok(offset) => self.op(Lea_r64_m, &[Arg::Reg(reg), Arg::at(reg, offset)]),
            Err(_) => self.unsupported(format!("a symbol offset of {offset}, beyond 32 bits")),
        }
    }

    /// Without a REX prefix, the number of `spl` means `ah`.
    pub(super) fn high_byte(&mut self, to: Reg) {
        match to.index() {
            ..8 => self.asm.bytes(&[0x0f, 0xb6, 0xc4 | to.encoding() << 3]),
            _ => self.fail(format_args!("no extension of ah into {to:?}")),
        }
    }

    pub(super) fn copy_bytes(&mut self) {
        const REP_MOVSB: [u8; 2] = [0xf3, 0xa4];
        self.asm.bytes(&REP_MOVSB);
    }
}
