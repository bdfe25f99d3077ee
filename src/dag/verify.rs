//! Checks the graph: use counts, dominance, the order of effects, and types.

use super::{Graph, NOTHING, Node, Op, Value};
use crate::types::Type;
use cranelift_codegen::entity::EntityRef;

pub fn verify(graph: &Graph) -> Result<(), String> {
    let order = graph.postorder();
    let fault = |value: Value, what: &str| Err(format!("{}: {what}", graph.describe(value)));
    let mut uses = vec![0; graph.len()];
    // The position of the last load or effect that each node depends on.
    let mut needs: Vec<Option<u32>> = vec![None; graph.len()];
    for &value in &order {
        let (node, place) = (graph.node(value), graph.place(value));
        if node != graph.current(value) {
            return fault(value, "names an operand that was replaced");
        }
        let mut needed = 0;
        for operand in graph.operands(value) {
            uses[operand.index()] += 1;
            let Some(position) = needs[operand.index()] else {
                return fault(value, "is part of a cycle");
            };
            needed = needed.max(position);
            if !graph.cfg.dominates(graph.place(operand).block, place.block) {
                return fault(value, "is not dominated by an operand");
            }
        }
        if !node.op.is_pure() {
            if needed > place.position {
                return fault(value, "needs an effect that comes later");
            }
            needed = place.position;
        }
        needs[value.index()] = Some(needed);
        if node.has_effect() && !graph.entries[value.index()].pinned {
            return fault(value, "is an effect without a place in the order");
        }
        if !well_typed(graph, &node) {
            let types: Vec<_> = graph.operands(value).map(|v| graph.ty(v)).collect();
            return fault(value, &format!("cannot take operands of types {types:?}"));
        }
        if node.op == Op::Param && !(graph.incoming(value)).all(|v| reads_as(graph, v, node.ty)) {
            return fault(value, "is passed a value of another type");
        }
    }
    if let Some(value) = graph.values().find(|&v| graph.uses(v) != uses[v.index()]) {
        return fault(value, "has a wrong use count");
    }
    for pair in graph.effects().windows(2) {
        let (first, second) = (graph.place(pair[0]), graph.place(pair[1]));
        if first.position == second.position || first.block > second.block {
            return fault(pair[1], "is out of order with the effect before it");
        }
    }
    Ok(())
}

fn reads_as(graph: &Graph, value: Value, ty: Type) -> bool {
    let actual = graph.ty(value);
    actual == ty || (actual.is_vector() && ty.is_vector())
}

fn well_typed(graph: &Graph, node: &Node) -> bool {
    use Op::*;
    let ty = node.ty;
    let [a, b, c] = node.args.map(|arg| graph.ty(arg));
    let own = |operands: &[Value]| operands.iter().all(|&v| reads_as(graph, v, ty));
    let int = |ty: Type| ty.in_gpr() || ty == Type::I128;
    let info = node.op.info();
    if node.operands().contains(&NOTHING) {
        return false;
    }
    match node.op {
        Ishl | Ushr | Sshr | Rotl | Rotr | Shl | Shr | Sar => own(&node.args[..1]) && b.in_gpr(),
        Shld | Shrd => own(&node.args[..2]) && c.in_gpr(),
        Icmp | Fcmp if !ty.is_vector() => ty == Type::I8 && a == b && !a.is_vector(),
        UaddOverflows | SaddOverflows | UsubOverflows | SsubOverflows | UmulOverflows
        | SmulOverflows => ty == Type::I8 && a == b && int(a),
        Select | GuardedSelect => int(a) && own(&node.args[1..]),
        Cmov | GuardedCmov => a == Type::Flags && own(&node.args[1..]),
        Bmask => int(ty) && int(a),
        Ireduce => int(ty) && int(a) && a.bits() > ty.bits(),
        Uextend | Sextend => int(ty) && int(a) && a.bits() < ty.bits(),
        Iconcat => (ty, a, b) == (Type::I128, Type::I64, Type::I64),
        Ihigh => (ty, a) == (Type::I64, Type::I128),
        Bitcast => a.bits() == ty.bits() && a != ty,
        Splat | ScalarToVector => ty.is_vector() && a == ty.lane(),
        Insertlane => a.is_vector() && b == ty.lane(),
        Cmp | Test | AddFlags | UmulFlags | SmulFlags => ty == Type::Flags && a == b && a.in_gpr(),
        Ucomis => ty == Type::Flags && a == b && a.is_float(),
        AdcFlags | SbbFlags => ty == Type::Flags && a == b && c == Type::Flags,
        Adc | Sbb => own(&node.args[..2]) && c == Type::Flags,
        Setcc => (ty, a) == (Type::I8, Type::Flags),
        Jcc | TrapIf => a == Type::Flags,
        Load => a == Type::I64 && ty != Type::I128,
        Store => b == Type::I64 && a.in_xmm() == ty.in_xmm() && a.bits() >= ty.bits(),
        Udiv | Sdiv | Urem | Srem | Bitrev | Bswap | Clz | Cls | Ctz | Bsf | Bsr | Lea
        | Address => own(node.operands()),
        // A vector node may take a scalar too, such as a count or a lane.
        _ if info.lanewise && !ty.is_vector() => own(node.operands()),
        _ => true,
    }
}
