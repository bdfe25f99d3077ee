//! Functions of any size, in the shapes that expose a pass that is worse than linear.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{
    AbiParam, Block, Function, InstBuilder, JumpTableData, MemFlagsData, Value,
};

/// Writes about this many instructions that use a pointer and a number, and gives a result.
type Shape = fn(&mut FuncCursor, usize, Value, Value) -> Value;

pub const SHAPES: [(&str, Shape); 5] = [
    ("chain", chain),
    ("wide", wide),
    ("blocks", blocks),
    ("loops", loops),
    ("table", table),
];

/// How deep each nest of loops goes. A larger function has more nests.
const NESTING: usize = 100;

pub fn function(shape: Shape, instructions: usize) -> Function {
    let mut func = Function::new();
    func.signature.params.extend([AbiParam::new(I64); 2]);
    func.signature.returns.push(AbiParam::new(I64));
    let mut at = FuncCursor::new(&mut func);
    let (entry, pointer) = block_with_param(&mut at);
    let number = at.func.dfg.append_block_param(entry, I64);
    at.insert_block(entry);
    let result = shape(&mut at, instructions, pointer, number);
    at.ins().return_(&[result]);
    func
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
