//! Functions of any size, in the shapes that expose a pass that is worse than linear.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I8X16, I32, I64};
use cranelift_codegen::ir::{
    AbiParam, Block, BlockArg, ExceptionTableData, ExceptionTableItem, Function, InstBuilder,
    JumpTableData, MemFlagsData, Signature, StackSlotData, StackSlotKind, Value,
};
use cranelift_codegen::isa::{self, CallConv, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};

/// Writes about this many instructions that use a pointer and a number, and gives a result.
type Writer = fn(&mut FuncCursor, usize, Value, Value) -> Value;

pub struct Shape {
    pub name: &'static str,
    write: Writer,
    /// The most instructions to measure. It is less where Cranelift itself is slow.
    pub size: usize,
    opt_level: &'static str,
    cpu: &'static str,
}

const fn shape(name: &'static str, write: Writer, size: usize) -> Shape {
    Shape {
        name,
        write,
        size,
        opt_level: "speed",
        cpu: "x86-64",
    }
}

pub const SHAPES: [Shape; 17] = [
    shape("chain", chain, 100_000),
    shape("wide", wide, 100_000),
    shape("blocks", blocks, 100_000),
    shape("loops", loops, 100_000),
    shape("table", table, 100_000),
    shape("live", live, 18_000),
    shape("nest", nest, 2_000),
    Shape {
        opt_level: "none",
        ..shape("nest-none", nest, 12_000)
    },
    shape("nest-10000", nest, 40_000),
    shape("slots", slots, 100_000),
    shape("decided", decided, 100_000),
    Shape {
        cpu: "x86-64-v3",
        ..shape("small-loops", small_loops, 50_000)
    },
    shape("handlers", handlers, 4_000),
    shape("shuffles", shuffles, 20_000),
    Shape {
        cpu: "x86-64-v2",
        ..shape("shuffles-v2", shuffles, 20_000)
    },
    shape("lanes", lanes, 20_000),
    Shape {
        opt_level: "none",
        cpu: "x86-64-v2",
        ..shape("lanes-none-v2", lanes, 20_000)
    },
];

/// How deep each nest of loops goes. A larger function has more nests.
const NESTING: usize = 100;

impl Shape {
    pub fn function(&self, instructions: usize) -> Function {
        let mut func = Function::new();
        func.signature.params.extend([AbiParam::new(I64); 2]);
        func.signature.returns.push(AbiParam::new(I64));
        let mut at = FuncCursor::new(&mut func);
        let (entry, pointer) = block_with_param(&mut at);
        let number = at.func.dfg.append_block_param(entry, I64);
        at.insert_block(entry);
        let result = (self.write)(&mut at, instructions, pointer, number);
        at.ins().return_(&[result]);
        func
    }

    /// Without Cranelift's verifier.
    pub fn isa(&self) -> OwnedTargetIsa {
        let mut flags = settings::builder();
        flags.set("opt_level", self.opt_level).unwrap();
        flags.set("enable_verifier", "false").unwrap();
        let mut isa = isa::lookup_by_name("x86_64").unwrap();
        isa.enable(self.cpu).unwrap();
        isa.finish(settings::Flags::new(flags)).unwrap()
    }
}

fn block_with_param(at: &mut FuncCursor) -> (Block, Value) {
    let block = at.func.dfg.make_block();
    (block, at.func.dfg.append_block_param(block, I64))
}

/// Two instructions that no rule merges with their neighbours.
fn stir(at: &mut FuncCursor, value: Value, other: Value) -> Value {
    let product = at.ins().imul(value, value);
    at.ins().bxor(product, other)
}

fn load(at: &mut FuncCursor, pointer: Value, index: usize) -> Value {
    at.ins()
        .load(I64, MemFlagsData::trusted(), pointer, 8 * index as i32)
}

/// Each instruction needs the one before.
fn chain(at: &mut FuncCursor, size: usize, pointer: Value, number: Value) -> Value {
    (0..size / 2).fold(number, |value, _| stir(at, value, pointer))
}

/// A third of the values are live at once.
fn wide(at: &mut FuncCursor, size: usize, pointer: Value, number: Value) -> Value {
    let values: Vec<_> = (0..size / 3)
        .map(|index| load(at, pointer, index))
        .collect();
    at.ins().store(MemFlagsData::trusted(), number, pointer, 0);
    values
        .into_iter()
        .fold(number, |all, value| stir(at, all, value))
}

/// One conditional step after another.
fn blocks(at: &mut FuncCursor, size: usize, pointer: Value, number: Value) -> Value {
    (0..size / 5).fold(number, |value, index| {
        let (step, (join, joined)) = (at.func.dfg.make_block(), block_with_param(at));
        let condition = load(at, pointer, index);
        at.ins().brif(condition, step, &[], join, &[value.into()]);
        at.insert_block(step);
        let stirred = stir(at, value, condition);
        at.ins().jump(join, &[stirred.into()]);
        at.insert_block(join);
        joined
    })
}

fn loops(at: &mut FuncCursor, size: usize, pointer: Value, mut value: Value) -> Value {
    for _ in 0..size / (5 * NESTING) {
        let mut headers = Vec::new();
        for _ in 0..NESTING {
            let (header, carried) = block_with_param(at);
            at.ins().jump(header, &[value.into()]);
            at.insert_block(header);
            value = stir(at, carried, pointer);
            headers.push((header, carried));
        }
        for (header, carried) in headers.into_iter().rev() {
            let exit = at.func.dfg.make_block();
            value = at.ins().isub(value, carried);
            at.ins().brif(value, header, &[value.into()], exit, &[]);
            at.insert_block(exit);
        }
    }
    value
}

/// One `br_table`, whose cases meet again.
fn table(at: &mut FuncCursor, size: usize, pointer: Value, number: Value) -> Value {
    let (join, joined) = block_with_param(at);
    let cases: Vec<_> = (0..size / 4).map(|_| at.func.dfg.make_block()).collect();
    let calls: Vec<_> = cases
        .iter()
        .map(|&case| at.func.dfg.block_call(case, &[]))
        .collect();
    let table = at
        .func
        .create_jump_table(JumpTableData::new(calls[0], &calls[1..]));
    let index = at.ins().ireduce(I32, number);
    at.ins().br_table(index, table);
    for (index, case) in cases.into_iter().enumerate() {
        at.insert_block(case);
        let loaded = load(at, pointer, index);
        let stirred = stir(at, loaded, number);
        at.ins().jump(join, &[stirred.into()]);
    }
    at.insert_block(join);
    joined
}

fn store_all(at: &mut FuncCursor, pointer: Value, values: &[Value]) {
    for (index, &value) in (0..).zip(values) {
        at.ins()
            .store(MemFlagsData::new(), value, pointer, 8 * index);
    }
}

/// As many values as branches, and each is live across them all.
fn live(at: &mut FuncCursor, size: usize, pointer: Value, number: Value) -> Value {
    let flags = MemFlagsData::new();
    let loaded = (0..size as i32 / 6).map(|index| at.ins().load(I64, flags, pointer, 8 * index));
    let values: Vec<_> = loaded.collect();
    for index in 0..values.len() as i32 {
        let [step, join] = [(); 2].map(|()| at.func.dfg.make_block());
        let condition = at.ins().load(I8, flags, number, index);
        at.ins().brif(condition, step, &[], join, &[]);
        at.insert_block(step);
        at.ins().store(flags, pointer, number, index);
        at.ins().jump(join, &[]);
        at.insert_block(join);
    }
    store_all(at, number, &values);
    number
}

/// One nest of loops, each with a counter that is live in all those inside it.
fn nest(at: &mut FuncCursor, size: usize, pointer: Value, number: Value) -> Value {
    let mut headers = Vec::new();
    for _ in 0..size / 4 {
        let (header, counter) = block_with_param(at);
        at.ins().jump(header, &[number.into()]);
        at.insert_block(header);
        store_all(at, pointer, &[counter]);
        headers.push((header, counter));
    }
    for (header, counter) in headers.into_iter().rev() {
        let exit = at.func.dfg.make_block();
        let next = at.ins().isub(counter, pointer);
        at.ins().brif(next, header, &[next.into()], exit, &[]);
        at.insert_block(exit);
    }
    number
}

/// Calls that may throw to one handler, whose results are all read after the last.
fn handlers(at: &mut FuncCursor, size: usize, pointer: Value, number: Value) -> Value {
    let signature = at.func.import_signature(Signature {
        params: vec![AbiParam::new(I64)],
        returns: vec![AbiParam::new(I64)],
        call_conv: CallConv::Tail,
    });
    let (handler, payload) = block_with_param(at);
    let mut results = vec![number];
    for index in 0..size / 2 {
        let (next, result) = block_with_param(at);
        let dfg = &mut at.func.dfg;
        let normal = dfg.block_call(next, &[BlockArg::TryCallRet(0)]);
        let caught = dfg.block_call(handler, &[BlockArg::TryCallExn(0)]);
        let table =
            ExceptionTableData::new(signature, normal, [ExceptionTableItem::Default(caught)]);
        let table = dfg.exception_tables.push(table);
        at.ins()
            .try_call_indirect(pointer, &[results[index]], table);
        at.insert_block(next);
        results.push(result);
    }
    store_all(at, pointer, &results);
    at.ins().return_(&[number]);
    at.insert_block(handler);
    payload
}

/// Shuffles of bytes that have nothing in common.
fn shuffles(at: &mut FuncCursor, size: usize, pointer: Value, number: Value) -> Value {
    let (mut random, flags) = (fastrand::Rng::with_seed(1), MemFlagsData::new());
    let [a, b] = [0, 16].map(|offset| at.ins().load(I8X16, flags, number, offset));
    for index in 0..size as i32 / 2 {
        let mask = [(); 16].map(|()| random.u8(..32));
        let mask = at.func.dfg.immediates.push(mask[..].into());
        let shuffled = at.ins().shuffle(a, b, mask);
        at.ins().store(flags, shuffled, pointer, 16 * index);
    }
    number
}

/// One chain of insertions, in any lanes.
fn lanes(at: &mut FuncCursor, size: usize, pointer: Value, number: Value) -> Value {
    let (mut random, flags) = (fastrand::Rng::with_seed(1), MemFlagsData::new());
    let mut vector = at.ins().load(I8X16, flags, number, 0);
    for index in 0..size as i32 / 2 {
        let byte = at.ins().load(I8, flags, pointer, index);
        vector = at.ins().insertlane(vector, byte, random.u8(..16));
    }
    store_all(at, number, &[vector]);
    number
}

/// Each slot is written on one arm of a branch, and read after it.
fn slots(at: &mut FuncCursor, size: usize, pointer: Value, number: Value) -> Value {
    (0..size / 9).fold(number, |value, _| {
        let slot = StackSlotData::new(StackSlotKind::ExplicitSlot, 8, 3);
        let slot = at.func.create_sized_stack_slot(slot);
        let (address, flags) = (at.ins().stack_addr(I64, slot, 0), MemFlagsData::new());
        let [arm, join] = [(); 2].map(|()| at.func.dfg.make_block());
        at.ins().store(flags, pointer, address, 0);
        at.ins().brif(value, arm, &[], join, &[]);
        at.insert_block(arm);
        let stirred = stir(at, value, pointer);
        at.ins().store(flags, stirred, address, 0);
        at.ins().store(flags, stirred, pointer, 0);
        at.ins().jump(join, &[]);
        at.insert_block(join);
        at.ins().load(I64, flags, address, 0)
    })
}

/// Each branch follows from the one before.
fn decided(at: &mut FuncCursor, size: usize, pointer: Value, number: Value) -> Value {
    let (exit, result) = block_with_param(at);
    let last = (0..size as i64 / 5).fold(number, |value, index| {
        let bound = at.ins().iconst(I64, index + 8);
        let is_below = at.ins().icmp(IntCC::UnsignedLessThan, number, bound);
        let next = at.func.dfg.make_block();
        at.ins().brif(is_below, next, &[], exit, &[value.into()]);
        at.insert_block(next);
        stir(at, value, pointer)
    });
    at.ins().jump(exit, &[last.into()]);
    at.insert_block(exit);
    result
}

/// One loop after another, each of which can be vectorised.
fn small_loops(at: &mut FuncCursor, size: usize, pointer: Value, number: Value) -> Value {
    let [zero, one] = [0, 1].map(|bits| at.ins().iconst(I64, bits));
    for _ in 0..size / 8 {
        let ((body, index), next) = (block_with_param(at), at.func.dfg.make_block());
        at.ins().jump(body, &[zero.into()]);
        at.insert_block(body);
        let (address, flags) = (
            at.ins().iadd(pointer, index),
            MemFlagsData::new().with_notrap(),
        );
        let byte = at.ins().load(I8, flags, address, 0);
        let doubled = at.ins().iadd(byte, byte);
        at.ins().store(flags, doubled, address, 0);
        let following = at.ins().iadd(index, one);
        let goes_on = at.ins().icmp(IntCC::UnsignedLessThan, following, number);
        at.ins().brif(goes_on, body, &[following.into()], next, &[]);
        at.insert_block(next);
    }
    number
}
