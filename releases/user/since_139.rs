//! Cranelift 0.139 changed `tail`, allowed tail calls in other conventions, and added a poll.

use crate::support::{call, define, jit, signature};
use cranelift_codegen::ir::{InstBuilder, TrapCode, Value, types::I64};
use cranelift_codegen::isa::CallConv::{self, SystemV, Tail, WindowsFastcall};

/// An entry calls a function that rotates its arguments and tail-calls one that returns them.
/// Each bit of `on_gantry` picks the backend of one of the three.
fn relay(convention: CallConv, params: usize, returns: usize, on_gantry: u32) -> u64 {
    let jit = &mut jit("speed");
    let on = |bit: u32| on_gantry >> bit & 1 != 0;
    let shape = || signature(convention, params, returns);
    let last = define(jit, on(0), shape(), &[], |f, p, _| {
        let results: Vec<Value> = p.iter().copied().cycle().take(returns).collect();
        f.ins().return_(&results);
    });
    let middle = define(jit, on(1), shape(), &[last.unwrap().0], |f, p, callees| {
        f.ins()
            .return_call(callees[0], &[&p[1..], &p[..1]].concat());
    });
    let entry = signature(SystemV, 1, 1);
    let entry = define(jit, on(2), entry, &[middle.unwrap().0], |f, p, callees| {
        let args: Vec<_> = (0..params).map(|n| f.ins().iconst(I64, n as i64)).collect();
        let call = f.ins().call(callees[0], &args);
        let results = f.func.dfg.inst_results(call).to_vec();
        let digits = results.into_iter().fold(p[0], |digits, digit| {
            let ten = f.ins().iconst(I64, 10);
            let shifted = f.ins().imul(digits, ten);
            f.ins().iadd(shifted, digit)
        });
        f.ins().return_(&[digits]);
    });
    call(jit, entry.unwrap().0, 0)
}

#[test]
fn the_backends_agree_on_stack_results_and_tail_calls() {
    for convention in [Tail, SystemV, WindowsFastcall] {
        for on_gantry in 0..8 {
            let relayed = |params, returns| relay(convention, params, returns, on_gantry);
            assert_eq!(relayed(2, 10), 1010101010, "{convention} {on_gantry}");
            assert_eq!(relayed(6, 10), 1234501234, "{convention} {on_gantry}");
            assert_eq!(relayed(9, 10), 1234567801, "{convention} {on_gantry}");
            assert_eq!(relayed(9, 1), 1, "{convention} {on_gantry}");
        }
    }
}

#[test]
fn interrupt_poll_is_refused_by_name() {
    let defined = define(
        &mut jit("none"),
        true,
        signature(Tail, 2, 1),
        &[],
        |f, p, _| {
            let next = f.ins().interrupt_poll(p[0], p[1], TrapCode::unwrap_user(1));
            f.ins().return_(&[next]);
        },
    );
    let message = format!("{:?}", defined.unwrap_err());
    assert!(
        message.contains("Unsupported") && message.contains("interrupt_poll"),
        "{message}"
    );
}
