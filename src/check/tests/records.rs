//! Faults in what surrounds the instructions: the data, and each kind of record.

use super::Compiled;
use crate::emit::code::{Code, Handler};
use cranelift_codegen::ir::{ExternalName, LibCall, TrapCode};
use cranelift_codegen::isa::unwind::UnwindInst;
use iced_x86::{Decoder, Instruction, Mnemonic};

const EVERYTHING: &str = "
function %f(i64 vmctx, i32, f64) -> i64, f64 tail {
    ss0 = explicit_slot 8
    ss1 = explicit_slot 40000, align = 16
    gv0 = vmctx
    gv1 = load.i64 notrap aligned gv0+8
    stack_limit = gv1
    sig0 = (i64, i64) -> i64 system_v
    sig1 = () preserve_all
    fn0 = colocated %g sig0
    fn1 = colocated patchable %h sig1

block0(v0: i64, v1: i32, v2: f64):
    v3 = stack_addr.i64 ss0
    v4 = stack_addr.i64 ss1
    v5 = load.i64 user1 v0
    store notrap v5, v3
    trapz v5, user2
    v6 = call fn0(v3, v4), stack_map=[i64 @ ss0+0]
    call fn1()
    br_table v1, block1, [block2, block3, block4, block5, block6, block2]

block1:
    try_call fn0(v6, v5), sig0, block7(ret0), [tag1: block7(exn0), default: block3]

block2:
    jump block7(v6)

block3:
    jump block7(v5)

block4:
    jump block7(v0)

block5:
    trap user3

block6:
    jump block7(v4)

block7(v7: i64):
    v8 = f64const 0x1.8p3
    v9 = fadd v2, v8
    return v7, v9
}";

const PROBES: [&str; 2] = ["enable_probestack=true", "probestack_strategy=inline"];

/// A fault, and some words of the complaint that it should draw.
type Fault = (fn(&mut Code), &'static str);

fn assert_refused(compiled: &Compiled, faults: &[Fault]) {
    for (number, (damage, words)) in faults.iter().enumerate() {
        let mut code = compiled.code.clone();
        damage(&mut code);
        let complaint = compiled.check(&code).err().unwrap_or_default();
        assert!(complaint.contains(words), "fault {number}: `{complaint}`");
    }
}

/// Overwrites the first instruction that fits with no-ops.
fn erase(code: &mut Code, fits: fn(&Instruction) -> bool) {
    let found = Decoder::new(64, &code.bytes, 0)
        .into_iter()
        .find(fits)
        .unwrap();
    code.bytes[found.ip() as usize..][..found.len()].fill(0x90);
}

fn handlers(code: &mut Code) -> &mut Vec<Handler> {
    let mut sites = code.call_sites.iter_mut();
    &mut sites
        .find(|site| !site.handlers.is_empty())
        .unwrap()
        .handlers
}

#[test]
fn wrong_records_are_refused() {
    let faults: &[Fault] = &[
        (
            |code| code.traps.retain(|it| it.code != TrapCode::unwrap_user(1)),
            "trap code",
        ),
        (
            |code| code.traps.retain(|it| it.code != TrapCode::unwrap_user(2)),
            "right trap",
        ),
        (
            |code| code.traps.retain(|it| it.code != TrapCode::unwrap_user(3)),
            "trap code",
        ),
        (
            |code| code.traps.retain(|it| it.code != TrapCode::STACK_OVERFLOW),
            "right trap",
        ),
        (
            |code| code.traps[0].offset += 1,
            "a trap is at no instruction",
        ),
        (
            |code| code.traps[0].offset = 0,
            "has a trap code but should not",
        ),
        (|code| code.relocations[0].addend += 1, "wrong callee"),
        (
            |code| code.relocations[0].target = ExternalName::LibCall(LibCall::Memcpy),
            "wrong callee",
        ),
        (|code| code.relocations[0].offset -= 1, "not at its field"),
        (|code| code.stack_maps.clear(), "a stack map is missing"),
        (
            |code| code.stack_maps[0].entries[0].1 += 8,
            "stack map is wrong",
        ),
        (
            |code| code.stack_maps[0].frame_size += 8,
            "stack map is wrong",
        ),
        (
            |code| code.stack_maps[0].return_address += 1,
            "a stack map is at no instruction",
        ),
        (
            |code| code.call_sites.clear(),
            "not recorded as a call site",
        ),
        (|code| code.patchable_calls.clear(), "record for patching"),
        (|code| handlers(code).reverse(), "exception table"),
        (|code| handlers(code)[1] = Handler::Default(0), "at 0x0 in"),
        (
            |code| code.frame.slot_offsets[0] = code.frame.slot_offsets[1],
            "overlap",
        ),
        (|code| code.frame.slot_offsets[1] -= 8, "not aligned"),
        (|code| code.unwind.clear(), "unwind information"),
        (
            |code| _ = code.unwind.pop(),
            "an unwinder could not restore",
        ),
        (
            |code| code.unwind[1].0 = code.unwind[0].0,
            "unwind information",
        ),
        (
            |code| match &mut code.unwind[2].1 {
                UnwindInst::SaveReg { clobber_offset, .. } => *clobber_offset -= 8,
                _ => unreachable!("the saves follow the link"),
            },
            "unwind information",
        ),
        (|code| code.landmarks.clear(), "at 0x"),
    ];
    assert_refused(&Compiled::parse(EVERYTHING, &PROBES), faults);
}

#[test]
fn a_prologue_that_leaves_something_out_is_refused() {
    let faults: &[Fault] = &[
        (
            |code| erase(code, |it| it.mnemonic() == Mnemonic::Jb),
            "stack limit",
        ),
        (
            |code| erase(code, |it| it.to_string() == "mov [rsp],esp"),
            "tests no such condition",
        ),
        (
            |code| erase(code, |it| it.mnemonic() == Mnemonic::Jne),
            "at 0x",
        ),
        (
            |code| erase(code, |it| it.mnemonic() == Mnemonic::Pop),
            "not balanced",
        ),
    ];
    assert_refused(&Compiled::parse(EVERYTHING, &PROBES), faults);
}

#[test]
fn every_byte_of_the_constants_and_the_jump_table_counts() {
    let compiled = Compiled::parse(EVERYTHING, &PROBES);
    let (start, end) = (compiled.code.data_start as usize, compiled.code.bytes.len());
    let data = start.next_multiple_of(8)..end;
    assert_eq!(data.len(), 8 + 7 * 4);
    for at in data {
        let mut code = compiled.code.clone();
        code.bytes[at] ^= 0x10;
        assert!(compiled.check(&code).is_err(), "byte {at:#x}");
    }
}
