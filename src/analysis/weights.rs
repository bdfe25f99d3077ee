//! Rough costs: of a node, and of a block within its loop.

use crate::cfg::Block;
use crate::dag::{Graph, Op, Value};
use crate::table::Table;
use crate::types::Type;
use cranelift_codegen::entity::EntityRef;

/// About how many simple instructions a node is worth.
pub fn weight(graph: &Graph, value: Value) -> u32 {
    use Op::*;
    let (ty, [a, b, _]) = (graph.ty(value), graph.args(value));
    let own = match graph.op(value) {
        Jump | Ireduce | Result | Param | Iconcat | Ihigh => 0,
        Uextend | Sextend if graph.op(a) == Load => 0,
        Iadd if graph.op(b) == Const && graph.uses(value) == 1 && is_address(graph, value) => 0,
        Imul | Umulhi | Smulhi | Fadd | Fsub | Fmul | Fma | Smin | Smax | Umin | Umax | Iabs => 2,
        Quotient | SignedQuotient | FcvtFromSint | Ceil | Floor | Trunc | Nearest => 4,
        Remainder | SignedRemainder | Intrinsic | Ambient | Fmin | Fmax | FcvtFromUint | Bitrev => {
            5
        }
        Udiv | Sdiv | Urem | Srem | Fdiv | Sqrt => 8,
        FcvtToSint | FcvtToUint | FcvtToSintSat | FcvtToUintSat => 8,
        _ => 1,
    };
    if ty == Type::I128 { 2 * own } else { own }
}

fn is_address(graph: &Graph, value: Value) -> bool {
    graph
        .users(value)
        .all(|user| matches!(graph.op(user), Op::Load | Op::Store))
}

/// For each block of a loop, a guess at the share of the iterations that run it.
pub struct Shares(Table<f32>);

impl Shares {
    pub fn new(graph: &Graph) -> Shares {
        let cfg = &graph.cfg;
        let mut shares = Table::filled(1.0, cfg.len());
        // For a header, how often its loop is entered, as a share of the loop around that.
        let mut entries = Table::filled(1.0, cfg.len());
        // Into how many likely ways each block branches.
        let mut ways = Table::filled(1.0, cfg.len());
        for block in cfg
            .blocks()
            .filter(|&block| cfg[block].loop_header.is_some())
        {
            let stays =
                |succ: Block| cfg.enclosing_loop(succ) == cfg[block].loop_header || succ <= block;
            let likely = cfg[block]
                .succs
                .iter()
                .filter(|&&succ| stays(succ) && !cfg[succ].cold);
            ways[block.index()] = likely.count().max(1) as f32;
            let flow = |&pred: &Block| match cfg[pred].loop_header {
                Some(header) if !cfg.loop_contains(header, block) => entries[header.index()],
                _ => shares[pred.index()] / ways[pred.index()],
            };
            let earlier = cfg[block].preds.iter().filter(|&&pred| pred < block);
            let share = match cfg[block].cold {
                true => 0.0,
                false => earlier.map(flow).sum::<f32>().min(1.0),
            };
            let own = if cfg.is_header(block) {
                &mut entries
            } else {
                &mut shares
            };
            own[block.index()] = share;
        }
        Shares(shares)
    }

    pub fn of(&self, block: Block) -> f32 {
        self.0[block.index()]
    }
}
