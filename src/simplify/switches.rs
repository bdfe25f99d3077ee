//! Looks up in a table what a switch only chooses among constants.

use super::branches::onward;
use crate::cfg::Block;
use crate::compose::Composer;
use crate::dag::{Access, Node, Op, Value, Values};
use crate::rules::Rewriter;
use crate::types::Type;
use crate::watch::Step;
use cranelift_codegen::ir::condcodes::IntCC;

/// Fewer cases become a few compares, and more tables than this outweigh one jump.
const FEWEST_CASES: usize = 3;
const MAX_TABLES: usize = 3;

pub fn tabulate(rewriter: &mut Rewriter, block: Block) -> Option<()> {
    let graph = &*rewriter.graph;
    let branch = graph.terminator(block);
    let table = graph.jump_tables[graph.node(branch).imm as usize].iter();
    let mut arms: Vec<Block> = table
        .map(|&position| graph.cfg[block].succs[position as usize])
        .collect();
    let (join, default) = (onward(graph, arms[0])?, *arms.last()?);
    let params = graph.live_params(join);
    let is_constant = |value: Value| graph.op(value) == Op::Const && graph.ty(value).bits() <= 64;
    let fits = |&arm: &Block| {
        let is_listed = |&param: &Value| {
            let [own, first] = [arm, arms[0]].map(|arm| graph.argument(param, arm));
            own == first || is_constant(own) && is_constant(first)
        };
        onward(graph, arm) == Some(join) && params.iter().all(is_listed)
    };
    let cases = arms.len() - 1;
    let has_default = fits(&default);
    if cases < FEWEST_CASES || !arms[..cases].iter().all(fits) {
        return None;
    }
    arms.truncate(cases + usize::from(has_default));
    let varies = |param| {
        arms.iter()
            .any(|&arm| graph.argument(param, arm) != graph.argument(param, arms[0]))
    };
    let varying: Values = params
        .iter()
        .copied()
        .filter(|&param| varies(param))
        .collect();
    if varying.len() > MAX_TABLES || !rewriter.takes(Step::SwitchToTable, branch) {
        return None;
    }

    let graph = &mut *rewriter.graph;
    let (index, succs) = (graph.args(branch)[0], graph.cfg[block].succs.clone());
    let mut place = graph.reopen(block);
    if !has_default {
        let inside =
            Composer::at(graph, place).compare_with(IntCC::UnsignedLessThan, index, cases as i64);
        let [lookup, otherwise] = graph.branch(place, inside);
        graph.cfg[otherwise].rank = graph.cfg[default].rank;
        graph.jump(otherwise, default, &[]);
        place.block = lookup;
    }
    let mut composer = Composer::at(graph, place);
    let index = composer.clamp(index, arms.len() - 1);
    let all = Values::from_slice(composer.graph.params(join));
    let arguments = all.into_iter().map(|param| {
        let entry = |arm| composer.graph.argument(param, arm);
        if !varying.contains(&param) {
            return entry(arms[0]);
        }
        let entries: Vec<_> = arms
            .iter()
            .filter_map(|&arm| composer.graph.constant(entry(arm)))
            .collect();
        let ty = composer.graph.ty(param);
        let bits = look_up(&mut composer, &entries, ty.as_int(), index);
        composer.cast(bits, ty)
    });
    let arguments: Values = arguments.collect();
    graph.jump(place.block, join, &arguments);
    for arm in succs {
        if graph.cfg[arm].preds.is_empty() {
            graph.blur_labels(arm, place.block);
            graph.abandon(arm);
        }
    }
    Some(())
}

/// By arithmetic, from the bits of one number, or else from memory.
fn look_up(composer: &mut Composer, entries: &[u128], ty: Type, index: Value) -> Value {
    let step = |pair: &[u128]| pair[1].wrapping_sub(pair[0]) & ty.mask();
    if entries.windows(2).all(|pair| step(pair) == step(entries)) {
        let index = composer.resize(index, ty, Op::Uextend);
        let scaled = composer.with(Op::Imul, index, step(entries) as i64);
        return composer.with(Op::Iadd, scaled, entries[0] as i64);
    }
    let index = composer.resize(index, Type::I64, Op::Uextend);
    let width = entries
        .iter()
        .map(|&entry| (entry | 1).ilog2() + 1)
        .max()
        .unwrap_or(1);
    if entries.len() * width as usize <= 64 && width <= 2 {
        let packed = entries
            .iter()
            .rev()
            .fold(0, |high, &entry| high << width | entry);
        let (packed, count) = (
            composer.int(Type::I64, packed as i64),
            composer.with(Op::Imul, index, width.into()),
        );
        let shifted = composer.binary(Op::Ushr, packed, count);
        let field = composer.with(Op::Band, shifted, (1 << width) - 1);
        return composer.resize(field, ty, Op::Uextend);
    }
    let stored = Type::int(width.next_power_of_two().max(8)).unwrap_or(ty);
    let bytes = entries.iter().flat_map(|entry| {
        entry
            .to_le_bytes()
            .into_iter()
            .take(stored.bytes() as usize)
    });
    composer.graph.tables.push(bytes.collect());
    let table = Node::new(Op::Table, Type::I64, &[]).with(composer.graph.tables.len() as u64 - 1);
    let (table, offset) = (
        composer.node(table),
        composer.with(Op::Imul, index, stored.bytes().into()),
    );
    let address = composer.binary(Op::Iadd, table, offset);
    let entry = composer.node(Node::new(Op::Load, stored, &[address]).with(Access::of_table()));
    composer.resize(entry, ty, Op::Uextend)
}
