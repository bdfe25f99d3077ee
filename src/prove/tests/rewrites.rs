//! Rewrites that are wrong in each way must be refuted, and their right twins must not.

use super::with_graph;
use crate::cli::setup::Setup;
use crate::cond::Cond;
use crate::dag::{Access, Graph, Immediate, Node, Op, Value};
use crate::prove::Evaluator;
use crate::target::Target;
use crate::types::Type::{self, *};
use crate::watch::{Firing, Watcher};
use cranelift_codegen::ir::TrapCode;

/// Builds a replacement for a node.
struct Edit {
    graph: Graph,
    root: Value,
    effects: Vec<Value>,
}

impl Edit {
    fn find(&self, op: Op) -> Value {
        let mut live = self.graph.values().filter(|&v| self.graph.is_live(v));
        live.find(|&value| self.graph.op(value) == op).unwrap()
    }

    fn operand(&self, op: Op, index: usize) -> Value {
        self.graph.node(self.find(op)).args[index]
    }

    fn add(&mut self, op: Op, ty: Type, imm: impl Immediate, operands: &[Value]) -> Value {
        let node = Node::new(op, ty, operands).with(imm);
        let value = self.graph.add(node, self.graph.place(self.root));
        self.effects.extend(node.has_effect().then_some(value));
        value
    }

    fn op(&mut self, op: Op, ty: Type, operands: &[Value]) -> Value {
        self.add(op, ty, 0u64, operands)
    }

    /// The function's first load, at another type or with another access.
    fn reload(&mut self, ty: Type, change: impl FnOnce(&mut Access)) -> Value {
        let old = self.graph.node(self.find(Op::Load));
        let mut access = old.imm();
        change(&mut access);
        self.add(Op::Load, ty, access, old.operands())
    }
}

/// Whether replacing the first `root` in a function of `v0: i64, v1: i32, v2: i32, v3: f32`
/// is refuted. The function returns `v9`.
fn is_refuted(body: &str, root: Op, build: impl FnOnce(&mut Edit) -> Value) -> bool {
    let text = format!(
        "function %f(i64, i32, i32, f32) -> i32 {{\nblock0(v0: i64, v1: i32, v2: i32, v3: f32):\n{}\nreturn v9\n}}",
        body.replace("; ", "\n")
    );
    let func = &cranelift_reader::parse_functions(&text).unwrap()[0];
    let target = Target::new(&*Setup::default().isa().unwrap());
    let judge = |graph, _: crate::job::Job| {
        let mut edit = Edit {
            graph,
            root: crate::dag::NOTHING,
            effects: Vec::new(),
        };
        edit.root = edit.find(root);
        let replacement = build(&mut edit);
        let mut evaluator = Evaluator::default();
        let firing = Firing {
            comparisons: &[],
            rules: &[],
            root: edit.root,
            replacement,
            effects: &edit.effects,
            facts: &Default::default(),
        };
        evaluator.rewrite(&edit.graph, &firing);
        !evaluator.refutations.is_empty()
    };
    with_graph(func, &target, judge).unwrap()
}

#[test]
fn a_rewrite_may_rely_on_how_its_operands_were_computed() {
    let refuted = |mask: u32| {
        let body = format!(
            "v4 = iconst.i32 {mask}; v5 = band v1, v4; v6 = iconst.i32 4; v7 = ishl v2, v6; v9 = iadd v5, v7"
        );
        is_refuted(&body, Op::Iadd, |e| {
            e.op(Op::Bor, I32, &[e.find(Op::Band), e.find(Op::Ishl)])
        })
    };
    assert_eq!([15, 31].map(refuted), [false, true]);
}

#[test]
fn a_spectre_guard_is_not_looked_through() {
    let refuted = |(select, op): (&str, Op)| {
        let body = format!("v4 = iconst.i32 0; v5 = {select} v4, v1, v2; v9 = ineg v5");
        is_refuted(&body, Op::Ineg, |e| {
            e.op(Op::Ineg, I32, &[e.operand(op, 2)])
        })
    };
    let selects = [
        ("select", Op::Select),
        ("select_spectre_guard", Op::GuardedSelect),
    ];
    assert_eq!(selects.map(refuted), [false, true]);
}

#[test]
fn a_spectre_guard_stays_one() {
    let refuted = |cmov: Op| {
        is_refuted(
            "v9 = select_spectre_guard v0, v1, v2",
            Op::GuardedSelect,
            |e| {
                let [condition, a, b] = e.graph.node(e.root).args;
                let flags = e.op(Op::Test, Flags, &[condition, condition]);
                e.add(cmov, I32, Cond::Ne, &[flags, a, b])
            },
        )
    };
    assert_eq!([Op::GuardedCmov, Op::Cmov].map(refuted), [false, true]);
}

#[test]
fn a_trap_keeps_its_code() {
    let refuted = |code: Option<TrapCode>| {
        is_refuted("v9 = udiv v1, v2", Op::Udiv, |e| {
            e.add(
                Op::DivQuotient,
                I32,
                code,
                &[0, 1].map(|index| e.operand(Op::Udiv, index)),
            )
        })
    };
    let codes = [
        Some(TrapCode::INTEGER_DIVISION_BY_ZERO),
        Some(TrapCode::INTEGER_OVERFLOW),
        None,
    ];
    assert_eq!(codes.map(refuted), [false, true, true]);
}

#[test]
fn an_undefined_flag_decides_nothing() {
    let refuted = |cond: Cond| {
        is_refuted(
            "v4, v5 = umul_overflow v1, v2; v9 = uextend.i32 v5",
            Op::UmulOverflows,
            |e| {
                let flags = e.op(
                    Op::UmulFlags,
                    Flags,
                    &[0, 1].map(|index| e.operand(Op::UmulOverflows, index)),
                );
                e.add(Op::Setcc, I8, cond, &[flags])
            },
        )
    };
    assert_eq!(
        [Cond::O, Cond::B, Cond::Be, Cond::L].map(refuted),
        [false, false, true, true]
    );
}

#[test]
fn a_nan_may_change_its_sign_but_must_become_quiet() {
    let body = "v4 = f32const 0x1.0; v5 = fmul v3, v4; v9 = bitcast.i32 v5";
    let operands = |e: &Edit| [0, 1].map(|index| e.operand(Op::Fmul, index));
    assert!(!is_refuted(body, Op::Fmul, |e| e.op(
        Op::Fdiv,
        F32,
        &operands(e)
    )));
    assert!(is_refuted(body, Op::Fmul, |e| operands(e)[0]));
}

#[test]
fn a_narrowed_load_reads_the_same_bytes() {
    let body = "v4 = load.i64 notrap v0; v5 = iconst.i8 32; v6 = ushr v4, v5; v9 = ireduce.i32 v6";
    let refuted = |(offset, aligned): (i32, bool)| {
        is_refuted(body, Op::Ireduce, |e| {
            e.reload(I32, |access| {
                (access.offset, access.aligned) = (offset, aligned)
            })
        })
    };
    assert_eq!(
        [(4, false), (3, false), (4, true)].map(refuted),
        [false, true, true]
    );
}

#[test]
fn a_load_is_not_widened() {
    let widen = |e: &mut Edit| {
        let wide = e.reload(I64, |_| {});
        e.op(Op::Ireduce, I32, &[wide])
    };
    assert!(is_refuted("v9 = load.i32 notrap v0", Op::Load, widen));
}

#[test]
fn a_load_does_not_cross_a_store() {
    let refuted = |between: &str| {
        let body = format!("v4 = load.i64 notrap v0; {between}; v9 = ireduce.i32 v4");
        is_refuted(&body, Op::Ireduce, |e| e.reload(I32, |_| {}))
    };
    assert_eq!(["nop", "store v1, v0"].map(refuted), [false, true]);
}

#[test]
fn a_load_that_may_trap_keeps_its_width_and_its_trap() {
    let body = "v9 = load.i32 v0";
    assert!(!is_refuted(body, Op::Load, |e| e.reload(I32, |_| {})));
    assert!(is_refuted(body, Op::Load, |e| e
        .reload(I32, |access| access.trap = None)));
    assert!(is_refuted(body, Op::Load, |e| e
        .reload(I32, |access| access.offset = 1)));
}

#[test]
fn a_shift_that_wraps_is_not_part_of_an_address() {
    let refuted = |mask: u32| {
        let index =
            format!("v4 = iconst.i32 {mask}; v5 = band v1, v4; v6 = iconst.i8 3; v7 = ishl v5, v6");
        let body = format!("{index}; v8 = uextend.i64 v7; v10 = iadd v0, v8; v9 = load.i32 v10");
        is_refuted(&body, Op::Load, |e| {
            let (load, sum) = (e.graph.node(e.root), e.graph.node(e.find(Op::Iadd)));
            let index = e.op(Op::Uextend, I64, &[e.find(Op::Band)]);
            let address = e.add(Op::Address, I64, 3u64, &[sum.args[0], index]);
            e.add(Op::Load, I32, load.imm, &[address])
        })
    };
    assert_eq!([0x1fff_ffff, 0x3fff_ffff].map(refuted), [false, true]);
}
