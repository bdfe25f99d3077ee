//! Cranelift 0.138 added volatile accesses, and let memory change before a `readonly` load.

use crate::support::{call, define, jit, signature};
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Value, types::*};
use cranelift_codegen::isa::CallConv::SystemV;

const VOLATILE: MemFlagsData = MemFlagsData::new().with_notrap().with_volatile(true);

/// Runs `body` on a buffer. Returns the buffer, and how many instructions access memory.
fn run(on_gantry: bool, body: impl FnOnce(&mut FuncCursor, Value)) -> ([u8; 64], usize) {
    let jit = &mut jit("speed");
    let defined = define(jit, on_gantry, signature(SystemV, 1, 1), &[], |f, p, _| {
        body(f, p[0]);
        f.ins().return_(p);
    });
    let (id, listing) = defined.unwrap();
    let mut buffer: [u8; 64] = std::array::from_fn(|index| 0xf0 - 3 * index as u8);
    call(jit, id, buffer.as_mut_ptr() as u64);
    let accesses = listing
        .lines()
        .filter(|line| line.contains('[') && !line.contains("lea"));
    (buffer, accesses.count())
}

#[test]
fn volatile_accesses_move_their_bytes() {
    for ty in [
        I8, I16, I32, I64, I128, F16, F32, F64, F128, I8X2, I8X4, I16X4, F32X4,
    ] {
        let (buffer, _) = run(true, |f, p| {
            let value = f.ins().load(ty, VOLATILE, p, 1);
            f.ins().store(VOLATILE, value, p, 33);
        });
        let (mut expected, _) = run(true, |_, _| {});
        expected.copy_within(1..1 + ty.bytes() as usize, 33);
        assert_eq!(buffer, expected, "{ty}");
    }
}

#[test]
fn volatile_accesses_extend_and_truncate_as_on_stock() {
    let body = |f: &mut FuncCursor, p| {
        let byte = f.ins().uload8(I64, VOLATILE, p, 1);
        let half = f.ins().sload16(I64, VOLATILE, p, 2);
        let lanes = f.ins().sload8x8(VOLATILE, p, 4);
        f.ins().store(VOLATILE, byte, p, 16);
        f.ins().istore32(VOLATILE, half, p, 24);
        f.ins().store(VOLATILE, lanes, p, 32);
    };
    assert_eq!(run(true, body), (run(false, body).0, 6));
}

#[test]
fn volatile_accesses_are_all_kept() {
    let (_, accesses) = run(true, |f, p| {
        let value = f.ins().load(I32, VOLATILE, p, 0);
        f.ins().load(I32, VOLATILE, p, 0);
        f.ins().store(VOLATILE, value, p, 0);
        f.ins().store(VOLATILE, value, p, 0);
        f.ins().load(I32, VOLATILE, p, 0);
    });
    assert_eq!(accesses, 5);
}

#[test]
fn a_readonly_load_sees_an_earlier_store() {
    let (buffer, _) = run(true, |f, p| {
        let plain = MemFlagsData::new().with_notrap();
        // The same address, but not to the compiler.
        f.ins().store(VOLATILE, p, p, 56);
        let alias = f.ins().load(I64, VOLATILE, p, 56);
        let before = f.ins().load(I8, plain, p, 0);
        let flipped = f.ins().bnot(before);
        f.ins().store(plain, flipped, alias, 0);
        let after = f.ins().load(I8, plain.with_readonly(true), p, 0);
        f.ins().store(plain, after, p, 1);
    });
    assert_eq!(buffer[..2], [0x0f, 0x0f]);
}
