//! Every operation on values that CLIF allows, found from Cranelift's own type constraints.

use cranelift_codegen::ir::instructions::{InstructionFormat, ResolvedConstraint};
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{Opcode, Type};

pub const INTEGERS: &[Type] = &[I8, I16, I32, I64, I128];
pub const TYPES: &[Type] = &[
    I8, I16, I32, I64, I128, F32, F64, I8X16, I16X8, I32X4, I64X2, F32X4, F64X2,
];

#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct Operation {
    pub opcode: Opcode,
    /// The controlling type, or `INVALID` if the opcode has none.
    pub ctrl: Type,
    pub operands: Vec<Type>,
}

/// Whether the opcode only computes results from operands, trapping at most.
pub fn computes(opcode: Opcode) -> bool {
    use InstructionFormat::*;
    let plain = matches!(
        opcode.format(),
        Unary | Binary | Ternary | IntCompare | FloatCompare | BinaryImm8 | TernaryImm8 | Shuffle
    );
    let touches_state = opcode.can_load() || opcode.can_store() || opcode.other_side_effects();
    plain && !touches_state && opcode != Opcode::ExtractVector
}

/// The operations whose operands and results are all of [`TYPES`].
pub fn all() -> Vec<Operation> {
    let opcodes = Opcode::all().iter().filter(|&&opcode| computes(opcode));
    let operations = opcodes.flat_map(|&opcode| typings(opcode));
    operations
        .filter(|op| op.has_plain_results() && op.keeps_lanes())
        .collect()
}

/// The opcode with each list of operands of [`TYPES`] that its constraints allow.
pub fn typings(opcode: Opcode) -> Vec<Operation> {
    let constraints = opcode.constraints();
    let controls = match constraints.ctrl_typeset() {
        Some(set) => TYPES.iter().copied().filter(|&t| set.contains(t)).collect(),
        None => vec![INVALID],
    };
    let mut operations = Vec::new();
    for ctrl in controls {
        let mut lists = vec![Vec::new()];
        for index in 0..constraints.num_fixed_value_arguments() {
            let allowed = |ty: &&Type| match constraints.value_argument_constraint(index, ctrl) {
                ResolvedConstraint::Bound(bound) => bound == **ty,
                ResolvedConstraint::Free(set) => set.contains(**ty),
            };
            let longer = |list: &Vec<Type>| -> Vec<_> {
                let types = TYPES.iter().filter(allowed);
                types.map(|&ty| [&list[..], &[ty]].concat()).collect()
            };
            lists = lists.iter().flat_map(longer).collect();
        }
        operations.extend(lists.into_iter().map(|operands| Operation {
            opcode,
            ctrl,
            operands,
        }));
    }
    operations
}

impl Operation {
    fn has_plain_results(&self) -> bool {
        let constraints = self.opcode.constraints();
        (0..constraints.num_fixed_results())
            .all(|index| TYPES.contains(&constraints.result_type(index, self.ctrl)))
    }

    /// The constraints let a conversion change the number or width of a vector's lanes,
    /// which has no meaning.
    fn keeps_lanes(&self) -> bool {
        use Opcode::*;
        let from = self.operands[0];
        match self.opcode {
            FcvtToSint | FcvtToUint | FcvtToSintSat | FcvtToUintSat | FcvtFromSint
            | FcvtFromUint | X86Cvtt2dq => from.lane_count() == self.ctrl.lane_count(),
            VhighBits => self.ctrl.bits() >= from.lane_count(),
            _ => true,
        }
    }
}
