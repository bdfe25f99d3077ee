//! Appends instructions to a block.

use super::{Function, Inst, Kind, Operand, Reg};
use crate::cfg::Block;
use crate::types::Type;
use cranelift_codegen::ir;

pub struct Builder {
    pub function: Function,
    pub block: Block,
    /// The CLIF instruction that new instructions serve.
    pub source: Option<ir::Inst>,
    /// Where the block goes on after a `try_call` that returns.
    pub last_successor: Option<Block>,
}

impl Builder {
    #[inline]
    pub fn push(&mut self, inst: Inst) {
        self.push_at(inst);
    }

    /// Returns the instruction's position in the block.
    #[inline]
    pub fn push_at(&mut self, mut inst: Inst) -> u32 {
        inst.source = self.source.into();
        let insts = &mut self.function.blocks[self.block].insts;
        insts.push(inst);
        insts.len() as u32 - 1
    }

    #[inline]
    pub fn new_reg(&mut self, ty: Type) -> Reg {
        self.function.new_reg(ty)
    }

    /// A `shuffle` that no rule has lowered.
    pub fn gather_bytes(&mut self, result: Reg, [a, b]: [Reg; 2], indices: u128) {
        use Operand::{EarlyDef, Use};
        let kind = Kind::GatherBytes(self.function.constant(indices));
        let [low, high] = [(); 2].map(|()| EarlyDef(self.new_reg(Type::I32)));
        self.push(Inst::new(
            kind,
            [EarlyDef(result), Use(a), Use(b), low, high],
        ));
    }

    /// A new register that holds `bits`.
    pub fn constant(&mut self, ty: Type, bits: u128) -> Reg {
        let reg = self.new_reg(ty);
        let id = self.function.constant(bits);
        self.push(Inst::new(Kind::Constant(id), [Operand::Def(reg)]));
        reg
    }
}
