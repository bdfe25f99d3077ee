//! The terms of the rules about floats.

use crate::analysis::demanded::signs;
use crate::cond::Cond;
use crate::dag::{Node, Op, Value};
use crate::rules::Rewriter;
use crate::rules::conditions::names::*;
use crate::types::{Type, low_bits};
use cranelift_codegen::ir::condcodes::FloatCC;
use iced_x86::CpuidFeature;

/// How many levels of logic are looked into.
const MAX_DEPTH: u32 = 4;

impl Rewriter<'_, '_> {
    pub fn may_reassociate(&self) -> bool {
        self.job.options.reassociate_floats
    }

    pub fn may_contract(&self) -> bool {
        self.job.options.contract_fma && self.has(CpuidFeature::FMA) && self.before_lowering()
    }

    pub fn magnitude_bits(&self, ty: Type) -> u128 {
        !signs(ty)
    }

    pub fn exact_reciprocal(&self, ty: Type, k: u64) -> Option<u64> {
        let fraction = k & low_bits(self.fraction_bits(ty) as u32) as u64;
        let (sign, one) = (k & self.sign_bit(ty), self.float_of_int(ty, 1));
        let usable = fraction == 0 && (1..2 * one).contains(&(k ^ sign));
        usable.then(|| (2 * one - (k ^ sign)) | sign)
    }

    pub fn ignoring_equal(&self, ty: Type, cc: FloatCC, k: u64) -> Option<FloatCC> {
        match cc {
            _ if k & !self.sign_bit(ty) == 0 => None,
            F_LE => Some(F_LT),
            F_GE => Some(F_GT),
            F_ULT => Some(F_ULE),
            F_UGT => Some(F_UGE),
            _ => None,
        }
    }

    pub fn is_float_logic(&self, tree: Value) -> bool {
        self.one_use(tree) && self.moves_saved(tree, MAX_DEPTH) >= 0
    }

    /// How many moves between register files go away, less those that are added.
    fn moves_saved(&self, value: Value, depth: u32) -> i32 {
        let node = self.graph.node(value);
        match node.op {
            Op::Const => 0,
            Op::Bitcast => 1,
            Op::Band | Op::Bor | Op::Bxor | Op::Bnot if depth > 0 && self.one_use(value) => {
                let operands = node.operands().iter();
                operands.map(|&x| self.moves_saved(x, depth - 1)).sum()
            }
            _ => -1,
        }
    }

    pub fn two_flag_cond(&self, cond: Cond) -> Option<()> {
        matches!(cond, Cond::FloatEq | Cond::FloatNe).then_some(())
    }

    pub fn float_mask(&mut self, condition: Value) -> Option<Value> {
        let node = self.graph.node(condition);
        match node.op {
            Op::Setcc if self.is_local(condition) && self.only_chooses_floats(condition) => {
                self.compare_as_mask(node.imm(), node.args[0])
            }
            Op::Band if self.graph.constant(node.args[1]) == Some(1) => {
                let moved = self.uncast(node.args[0]);
                let (mask, ty) = (moved.args[0], self.graph.ty(moved.args[0]));
                let is_float = moved.op == Op::Bitcast && self.scalar_float(ty).is_some();
                (is_float && self.is_mask(ty, mask)).then_some(mask)
            }
            _ => None,
        }
    }

    /// Whether the flags would go unused. Each further `select` of floats would be a branch.
    fn only_chooses_floats(&self, condition: Value) -> bool {
        self.one_use(condition) || self.graph.op(self.root) == Op::Select
    }

    pub fn compare_as_mask(&mut self, cond: Cond, flags: Value) -> Option<Value> {
        let Node {
            op,
            args: [a, b, _],
            ..
        } = self.graph.node(flags);
        // Without AVX there is no "greater", and no "unordered or equal".
        let (predicate, operands): (u64, _) = match cond {
            _ if op != Op::Ucomis => return None,
            Cond::FloatEq => (0, [a, b]),
            Cond::A => (1, [b, a]),
            Cond::Ae => (2, [b, a]),
            Cond::P => (3, [a, b]),
            Cond::FloatNe => (4, [a, b]),
            Cond::Be => (5, [b, a]),
            Cond::B => (6, [b, a]),
            Cond::Np => (7, [a, b]),
            Cond::E if self.has(CpuidFeature::AVX) => (8, [a, b]),
            Cond::Ne if self.has(CpuidFeature::AVX) => (12, [a, b]),
            _ => return None,
        };
        Some(self.add(Node::new(Op::CmpMask, self.graph.ty(a), &operands).with(predicate)))
    }
}
