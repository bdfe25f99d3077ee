//! Demanded bits: the cheapest value that will do for a user that reads only some bits.
//!
//! A value with other users may be bypassed, but only one that dies with the user is rebuilt.
//! One change is made at a time, since each may rely on bits that the next would alter.

use crate::analysis::demanded::{bits_read, carried_into, lane_offset, signs, up_to_highest};
use crate::dag::{Node, Op, Value};
use crate::rules::Rewriter;
use crate::types::{Type, low_bits};
use cranelift_codegen::ir::condcodes::IntCC;

/// How far below the user a change is looked for.
const MAX_DEPTH: u32 = 5;

impl Rewriter<'_, '_> {
    pub fn demand(&mut self, ty: Type, value: Value, lane: u64) -> Option<Value> {
        self.demand_bits(value, ty.splat(lane.into()))
    }

    pub fn demand_bits(&mut self, value: Value, demanded: u128) -> Option<Value> {
        self.simplified(value, demanded, MAX_DEPTH)
    }

    pub fn cheaper_constant(&mut self, op: Op, constant: Value, demanded: u128) -> Option<Value> {
        let (ty, bits) = (self.graph.ty(constant), self.graph.constant(constant)?);
        let demanded = demanded & ty.mask();
        if !ty.in_gpr() || demanded == ty.mask() {
            return None;
        }
        let (least, most) = (bits & demanded, (bits | !demanded) & ty.mask());
        let negative = least | ty.mask() & !up_to_highest(demanded);
        let best = [least, 0xff, 0xffff, 0xffff_ffff, negative, most]
            .into_iter()
            .filter(|&other| other & demanded == least && other <= ty.mask())
            .min_by_key(|&other| immediate_cost(op, ty, other))?;
        (immediate_cost(op, ty, best) < immediate_cost(op, ty, bits))
            .then(|| self.graph.add_constant(ty, best))
    }

    pub fn is_cheaper_mask(&self, ty: Type, new: u64, old: u64) -> bool {
        immediate_cost(Op::Band, ty, new.into()) < immediate_cost(Op::Band, ty, old.into())
    }

    pub fn no_common_bits(&self, a: u128, b: u128) -> bool {
        a & b == 0
    }

    fn simplified(&mut self, value: Value, demanded: u128, depth: u32) -> Option<Value> {
        let (op, ty) = (self.graph.op(value), self.graph.ty(value));
        let demanded = demanded & ty.mask();
        // A value that is read in full has already been simplified for its own sake.
        if demanded == ty.mask()
            || ty == Type::I128
            || matches!(op, Op::Const | Op::GuardedSelect | Op::GuardedCmov)
        {
            return None;
        }
        let known = self.known(value);
        if demanded & !(known.zeros | known.ones) == 0 {
            return Some(self.graph.add_constant(ty, known.ones));
        }
        let (node, dies) = (self.graph.node(value), self.one_use(value));
        if (dies || self.is_local(value))
            && let Some(operand) = self.bypassed(&node, demanded)
        {
            return Some(operand);
        }
        if !dies || depth == 0 || self.shares_instruction(value) {
            return None;
        }
        (self.weakened(&node, demanded)).or_else(|| self.rebuilt(node, demanded, depth))
    }

    /// A value below the node that already has the demanded bits.
    fn bypassed(&mut self, node: &Node, demanded: u128) -> Option<Value> {
        use Op::*;
        let (ty, [a, b, _]) = (node.ty, node.args);
        let within = |bits: u128| demanded & !bits == 0;
        match node.op {
            Band | Bor | Bxor | Iadd | Isub => {
                let orders = [(a, b), (b, a)];
                let orders = &orders[..1 + usize::from(node.op.info().commutative)];
                orders.iter().find_map(|&(kept, dropped)| {
                    let (x, y) = (self.known(kept), self.known(dropped));
                    let unchanged = match node.op {
                        Band => within(y.ones | x.zeros),
                        Bor => within(y.zeros | x.ones),
                        Bxor => within(y.zeros),
                        _ => carried_into(ty, demanded) & !y.zeros == 0,
                    };
                    unchanged.then_some(kept)
                })
            }
            Ineg => within(ty.splat(1)).then_some(a),
            Sshr if within(self.sign_copies(ty, a)) => Some(a),
            Ishl | Ushr | Sshr => {
                let (source, count) = self.opposite_shift(node)?;
                (count == self.graph.constant(b)? && within(shifted_in_from(node, count)))
                    .then_some(source)
            }
            Uextend | Sextend | AnyExtend => {
                let narrow = self.graph.node(a);
                let source = narrow.args[0];
                (narrow.op == Ireduce && self.graph.ty(source) == ty && within(narrow.ty.mask()))
                    .then_some(source)
            }
            Fneg | Fabs | Fcopysign if within(!signs(ty)) => Some(a),
            Fcopysign => within(signs(ty)).then_some(b),
            Icmp if ty.is_vector() && within(signs(ty)) => {
                (node.imm::<IntCC>() == IntCC::SignedLessThan && self.graph.constant(b) == Some(0))
                    .then_some(a)
            }
            Insertlane => within(!(ty.lane_mask() << lane_offset(node))).then_some(a),
            _ => None,
        }
    }

    /// A cheaper operation on the same operands.
    fn weakened(&mut self, node: &Node, demanded: u128) -> Option<Value> {
        use Op::*;
        let (ty, [a, b, _]) = (node.ty, node.args);
        let within = |bits: u128| demanded & !bits == 0;
        let (op, operands) = match node.op {
            Band | Bor | Bxor => (node.op, [a, self.cheaper_constant(node.op, b, demanded)?]),
            Iadd | Imul => {
                let read = carried_into(ty, demanded);
                (node.op, [a, self.cheaper_constant(node.op, b, read)?])
            }
            Ishl | Ushr | Sshr => {
                let count = self.graph.constant(b)?;
                if !within(shifted_in_from(node, count)) {
                    return None;
                }
                match self.opposite_shift(node) {
                    _ if node.op == Sshr => (Ushr, [a, b]),
                    Some((source, back)) => {
                        let op = if back > count {
                            self.graph.op(a)
                        } else {
                            node.op
                        };
                        (
                            op,
                            [source, self.int(Type::I8, back.abs_diff(count) as u64)],
                        )
                    }
                    None => return None,
                }
            }
            Isub => {
                let read = carried_into(ty, demanded);
                let op = match self.graph.constant(a).filter(|_| ty.in_gpr())? & read {
                    0 => Ineg,
                    bits if bits == read => Bnot,
                    _ => return None,
                };
                return Some(self.add(Node::new(op, ty, &[b])));
            }
            Uextend | Sextend if within(self.graph.ty(a).mask()) => {
                let op = self.cheapest_extension(a);
                return (op != node.op).then(|| self.add(Node::new(op, ty, &[a])));
            }
            // The sign alone is flipped more cheaply after the move.
            Bitcast if ty.in_gpr() && within(signs(ty)) && self.graph.op(a) == Fneg => {
                let moved = self.add(Node::new(Bitcast, ty, &[self.graph.node(a).args[0]]));
                return Some(self.add(Node::new(Bnot, ty, &[moved])));
            }
            _ => return None,
        };
        Some(self.add(Node::new(op, ty, &operands)))
    }

    /// The extension for a user that reads none of the new bits. It stays a real one while
    /// rules may want to see it, and where it is free or saves a partial write.
    fn cheapest_extension(&self, value: Value) -> Op {
        match self.graph.op(value) {
            Op::Load | Op::Setcc => Op::Uextend,
            _ if self.before_lowering() => Op::Uextend,
            _ => Op::AnyExtend,
        }
    }

    /// The same operation on a simpler operand.
    fn rebuilt(&mut self, mut node: Node, demanded: u128, depth: u32) -> Option<Value> {
        let (index, operand) = (0..node.operands().len()).find_map(|index| {
            let read = self.bits_needed(&node, index, demanded)?;
            Some((index, self.simplified(node.args[index], read, depth - 1)?))
        })?;
        node.args[index] = operand;
        Some(self.add(node))
    }

    fn bits_needed(&mut self, node: &Node, index: usize, demanded: u128) -> Option<u128> {
        let other = node.args[index ^ usize::from(index < 2)];
        Some(match node.op {
            Op::Band => demanded & self.may_be_set(other),
            Op::Bor => demanded & self.may_be_clear(other),
            _ => bits_read(self.graph, node, index, demanded)?,
        })
    }

    /// What the node's operand shifts the other way by a constant, and that constant.
    fn opposite_shift(&self, node: &Node) -> Option<(Value, u128)> {
        let inner = self.graph.node(node.args[0]);
        let opposite = match node.op {
            Op::Ishl => matches!(inner.op, Op::Ushr | Op::Sshr),
            _ => inner.op == Op::Ishl,
        };
        let count = self.graph.constant(inner.args[1])?;
        (opposite && inner.ty == node.ty).then_some((inner.args[0], count))
    }

    /// The bits of every lane that equal its sign.
    fn sign_copies(&mut self, ty: Type, value: Value) -> u128 {
        ty.splat(!low_bits(ty.lane_bits() - self.sign_bits(ty, value) as u32))
    }
}

/// The bits of a shift's result that come from its operand.
fn shifted_in_from(shift: &Node, count: u128) -> u128 {
    let lane = shift.ty.lane_mask();
    shift.ty.splat(match shift.op {
        Op::Ishl => lane << count,
        _ => lane >> count,
    })
}

/// Ranks the constants of an operation by the code that they need.
fn immediate_cost(op: Op, ty: Type, bits: u128) -> u32 {
    let signed = ty.signed(bits);
    match bits {
        0xff | 0xffff | 0xffff_ffff if op == Op::Band => 0,
        _ if op == Op::Bxor && signed == -1 => 0,
        _ if i8::try_from(signed).is_ok() => 1,
        _ if i32::try_from(signed).is_ok() => 2,
        _ if op == Op::Band && u32::try_from(bits).is_ok() => 2,
        _ => 3,
    }
}
