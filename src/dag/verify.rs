//! Checks the graph: edges, the order in blocks, dominance, users and types.

use super::{Graph, NOTHING, Node, Op, Value};
use crate::cfg::Block;
use crate::types::Type;
use cranelift_codegen::entity::EntityRef;
use rustc_hash::FxHashSet;

pub fn verify(graph: &Graph) -> Result<(), String> {
    if graph.is_reshaped() {
        return Err("the blocks were not numbered after an edit".to_owned());
    }
    let fault = |value: Value, what: &str| format!("{}: {what}", graph.describe(value));
    let mut uses = vec![0; graph.len()];
    let mut is_placed = vec![false; graph.len()];
    for block in graph.cfg.blocks() {
        check_edges(graph, block).map_err(|what| format!("{block} {what}"))?;
        let mut previous = NOTHING;
        for value in graph
            .live_params(block)
            .into_iter()
            .chain(graph.nodes(block))
        {
            check_node(graph, value, block, previous).map_err(|what| fault(value, &what))?;
            (graph.inputs(value).iter()).for_each(|input| uses[input.index()] += 1);
            is_placed[value.index()] = true;
            previous = value;
        }
    }
    for value in graph.values() {
        let is_listed = || {
            let users: FxHashSet<_> = graph.users(value).collect();
            let mentions = users.iter().map(|&user| match graph.inputs(user) {
                many @ [_, _, _, _, ..] => many.len(),
                few => few.iter().filter(|&&input| input == value).count(),
            });
            mentions.sum::<usize>() >= uses[value.index()] as usize
        };
        if graph.uses(value) != uses[value.index()] {
            return Err(fault(value, "has a wrong use count"));
        } else if graph.is_live(value) && !graph.op(value).floats() {
            if !is_placed[value.index()] {
                return Err(fault(value, "is live but in no block"));
            } else if !is_listed() {
                return Err(fault(value, "has a user that it does not know"));
            }
        }
    }
    Ok(())
}

fn check_edges(graph: &Graph, block: Block) -> Result<(), &'static str> {
    let (cfg, last) = (&graph.cfg, graph.nodes_backwards(block).next());
    let (info, terminator) = (&cfg[block], graph.node(last.unwrap_or(NOTHING)));
    let fits = match terminator.op {
        Op::Jump => info.succs.len() == 1,
        Op::Brif | Op::Jcc => info.succs.len() == 2,
        Op::BrTable => {
            let targets = &graph.jump_tables[terminator.imm as usize];
            targets.iter().max().map(|&last| last as usize + 1) == Some(info.succs.len())
        }
        Op::Trap => info.succs.is_empty(),
        Op::Intrinsic => true,
        _ => false,
    };
    let is_known = |&succ: &Block| cfg[succ].preds.get(info.edge as usize) == Some(&block);
    let is_join = |&succ: &Block| cfg[succ].preds.len() > 1;
    if !fits {
        Err("does not end in a terminator that fits its successors")
    } else if !info.succs.iter().all(is_known) {
        Err("has a successor that does not know it")
    } else if !info.preds.iter().all(|&pred| !cfg[pred].succs.is_empty()) {
        Err("has a predecessor that leads nowhere")
    } else if terminator.op != Op::Jump && info.succs.iter().any(is_join) {
        Err("leads to a join by a critical edge")
    } else if block != Block::ENTRY && !info.preds.iter().any(|&pred| pred < block) {
        Err("cannot be reached from an earlier block")
    } else {
        Ok(())
    }
}

fn check_node(graph: &Graph, value: Value, block: Block, previous: Value) -> Result<(), String> {
    let (node, place, inputs) = (graph.node(value), graph.place(value), graph.inputs(value));
    let is_terminator = matches!(
        node.op,
        Op::Jump | Op::Brif | Op::Jcc | Op::BrTable | Op::Trap
    );
    let preds = &graph.cfg[block].preds;
    let fault = if place.block != block {
        "stands in another block than it says"
    } else if inputs.iter().any(|&input| graph.resolve(input) != input) {
        "names an operand that was replaced"
    } else if node.op == Op::Param {
        let reaches = |(&input, &pred)| graph.cfg.dominates(graph.block(input), pred);
        if inputs.len() != preds.len() {
            "is not passed one value on each edge"
        } else if !inputs.iter().zip(preds).all(reaches) {
            "is passed a value that does not dominate the jump"
        } else if !inputs.iter().all(|&input| reads_as(graph, input, node.ty)) {
            "is passed a value of another type"
        } else {
            return Ok(());
        }
    } else if !graph.comes_before(previous, place) {
        "has a position out of order"
    } else if !inputs.iter().all(|&input| graph.comes_before(input, place)) {
        "is not dominated by an operand"
    } else if node.has_effect() != graph.is_pinned(value) {
        "is pinned without an effect, or the reverse"
    } else if is_terminator && graph.terminator(block) != value {
        "is a terminator in the middle of a block"
    } else if !well_typed(graph, &node) {
        let types: Vec<_> = inputs.iter().map(|&input| graph.ty(input)).collect();
        return Err(format!("cannot take operands of types {types:?}"));
    } else {
        return Ok(());
    };
    Err(fault.to_owned())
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
        Udiv | Sdiv | Urem | Srem | Quotient | Remainder | SignedQuotient | SignedRemainder
        | Bitrev | Bswap | Clz | Cls | Ctz | Bsf | Bsr | Lea | Address => own(node.operands()),
        // A vector node may take a scalar too, such as a count or a lane.
        _ if info.lanewise && !ty.is_vector() => own(node.operands()),
        _ => true,
    }
}
