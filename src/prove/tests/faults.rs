//! Every operation, compiled in the situations in which backends are known to go wrong.
//!
//! Proofs end with the graph, so they cannot see a fault in folding a load, in the upper bits
//! of a register, or in encoding. `filetests/faults/` has the kinds that one function shows.

use super::operations::{Ending, OPERATIONS, Operation};
use super::page::GuardedPage;
use crate::Options;
use crate::cli::compiler::Compiler;
use crate::cli::jit::{self, Jit, Outcome};
use crate::cli::setup::{self, LEVELS, Setup};
use crate::cli::values::{bits_of, data_value};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::{self, Opcode, types};
use cranelift_codegen::isa::OwnedTargetIsa;

const TRIES: u64 = 6;

/// A function that saves no register, so that whatever lives across a call of it is spilled.
const CLOBBER: &str = "function %clobber() winch {\nblock0:\nreturn\n}\n";

/// The levels that this CPU can run, unoptimised so that the mid-end hides no case.
fn isas(levels: &[&str]) -> Vec<OwnedTargetIsa> {
    let isa =
        |level: &&str| jit::isa(&Setup::default().on_cpu(level).with(&["opt_level=none"])).ok();
    levels.iter().filter_map(isa).collect()
}

fn can_compile(isa: &OwnedTargetIsa, operation: &Operation) -> bool {
    match operation.opcode() {
        Opcode::X86Pshufb | Opcode::X86Pmulhrsw | Opcode::X86Pmaddubsw | Opcode::Blendv => {
            setup::has(&**isa, "has_sse41")
        }
        _ => true,
    }
}

fn operands_and_results(operation: &Operation) -> [Vec<(ir::Value, ir::Type)>; 2] {
    let (dfg, inst) = (&operation.func.dfg, operation.inst());
    [dfg.inst_args(inst), dfg.inst_results(inst)]
        .map(|values| values.iter().map(|&v| (v, dfg.value_type(v))).collect())
}

/// A function of `count` i64 parameters, `v100` and up.
fn function(count: usize, returns: &str, body: &str) -> String {
    let params: Vec<_> = (100..100 + count)
        .map(|index| format!("v{index}: i64"))
        .collect();
    let (types, params) = (vec!["i64"; count].join(", "), params.join(", "));
    format!(
        "function %f({types}) {returns} {{\nfn0 = colocated %clobber() winch\nblock0({params}):\n{body}\n}}\n"
    )
}

struct Compiled {
    jit: Jit,
    text: String,
}

impl Compiled {
    /// `None` for an operation that x86-64 does not have at that type.
    fn new(isa: &OwnedTargetIsa, text: String) -> Option<Compiled> {
        let source = if text.contains("call fn0") {
            text.clone() + CLOBBER
        } else {
            text.clone()
        };
        let functions =
            cranelift_reader::parse_functions(&source).unwrap_or_else(|e| panic!("{text}{e}"));
        let first = functions[0].clone();
        match Jit::new(&Compiler::gantry(Options::default()), isa, functions) {
            Ok(jit) => Some(Compiled { jit, text }),
            Err(_) if Compiler::Stock.compile(first, &**isa).is_err() => None,
            Err(error) => panic!("{text}{error:#}"),
        }
    }

    fn call(&self, args: impl IntoIterator<Item = u64>) -> Ending {
        let args: Vec<_> = args
            .into_iter()
            .map(|arg| DataValue::I64(arg as i64))
            .collect();
        match self.jit.call(0, &args) {
            Outcome::Returned(results) => Ok(results),
            Outcome::Trapped(code) => Err(Some(code)),
            Outcome::Crashed(how) => panic!("{}{how}, given {args:x?}", self.text),
        }
    }

    #[track_caller]
    fn check(&self, operation: &Operation, args: &[DataValue], ending: Ending) {
        assert!(
            operation.allows(args, &ending),
            "{}gives {ending:x?} for {args:x?}",
            self.text
        );
    }
}

/// Loads the operands and stores the results, but for the operand that `constant` gives.
fn through_memory(operation: &Operation, constant: Option<(usize, u128)>) -> String {
    let [operands, results] = operands_and_results(operation);
    let mut body = String::new();
    for (index, (operand, ty)) in operands.iter().enumerate() {
        body += &match constant {
            Some((which, bits)) if which == index => format!("{operand} = iconst.{ty} {bits}\n"),
            _ => format!("{operand} = load.{ty} notrap v{}\n", 100 + index),
        };
    }
    body += &format!("{}\n", operation.func.dfg.display_inst(operation.inst()));
    for (index, (result, _)) in (100 + operands.len()..).zip(&results) {
        body += &format!("store notrap {result}, v{index}\n");
    }
    function(operands.len() + results.len(), "", &(body + "return"))
}

/// Runs code from [`through_memory`] with each value on a page of its own, at the offset
/// that `place` gives for its size.
fn check_in_memory(
    code: &Compiled,
    operation: &Operation,
    args: &[DataValue],
    pages: &mut [GuardedPage],
    place: fn(usize) -> usize,
) {
    let [operands, results] = operands_and_results(operation);
    let types = operands.iter().chain(&results).map(|&(_, ty)| ty);
    let offsets: Vec<_> = types.map(|ty| place(ty.bytes() as usize)).collect();
    for ((arg, page), &offset) in args.iter().zip(&mut *pages).zip(&offsets) {
        arg.write_to_slice_le(&mut page.bytes()[offset..]);
    }
    let ending = code.call(
        pages
            .iter()
            .zip(&offsets)
            .map(|(page, offset)| (page.address() + offset) as u64),
    );
    let stored = (operands.len()..).zip(&results);
    let stored = stored
        .map(|(i, &(_, ty))| DataValue::read_from_slice_le(&pages[i].bytes()[offsets[i]..], ty));
    code.check(operation, args, ending.map(|_| stored.collect()));
}

fn pages() -> [GuardedPage; 5] {
    std::array::from_fn(|_| GuardedPage::new())
}

#[test]
fn no_access_is_wider_or_more_aligned_than_clif_says() {
    let places: [fn(usize) -> usize; 3] = [|size| GuardedPage::SIZE - size, |_| 0, |_| 1];
    let mut pages = pages();
    for isa in isas(&LEVELS) {
        for operation in OPERATIONS
            .iter()
            .filter(|operation| can_compile(&isa, operation))
        {
            let Some(code) = Compiled::new(&isa, through_memory(operation, None)) else {
                continue;
            };
            for (seed, &place) in (0..TRIES).zip(places.iter().cycle()) {
                check_in_memory(
                    &code,
                    operation,
                    &operation.arguments(seed),
                    &mut pages,
                    place,
                );
            }
        }
    }
}

#[test]
fn shift_counts_wrap_at_the_lane_width() {
    use Opcode::{Ishl, Rotl, Rotr, Sshr, Ushr};
    let mut pages = pages();
    for isa in isas(&LEVELS) {
        for operation in OPERATIONS
            .iter()
            .filter(|op| matches!(op.opcode(), Ishl | Ushr | Sshr | Rotl | Rotr))
        {
            let [(_, ty), (_, count_type)] = operands_and_results(operation)[0][..] else {
                unreachable!("a shift has two operands");
            };
            let mut check = |code: &Option<Compiled>, count: u128| {
                let args = [
                    operation.arguments(count as u64).remove(0),
                    data_value(count_type, count),
                ];
                code.iter()
                    .for_each(|code| check_in_memory(code, operation, &args, &mut pages, |_| 0));
            };
            let variable = Compiled::new(&isa, through_memory(operation, None));
            let width = u128::from(ty.lane_bits());
            let counts = [0, width - 1, width, width + 1, 255];
            let more = [
                1,
                width / 2,
                31,
                32,
                33,
                63,
                64,
                65,
                256,
                1 << 32,
                1 << 64,
                u128::MAX,
            ];
            counts
                .iter()
                .chain(&more)
                .for_each(|&count| check(&variable, count));
            for count in counts.into_iter().filter(|_| count_type == types::I32) {
                check(
                    &Compiled::new(&isa, through_memory(operation, Some((1, count)))),
                    count,
                );
            }
        }
    }
}

#[test]
fn upper_bits_neither_matter_nor_leak() {
    const NOISE: u64 = 0xdead_beef_a5c3_f00f;
    for isa in isas(&[LEVELS[0], LEVELS[2]]) {
        for operation in OPERATIONS.iter() {
            let [operands, results] = operands_and_results(operation);
            let mut types = operands.iter().chain(&results).map(|&(_, ty)| ty);
            if !types.all(|ty| ty.is_int() && ty.bits() <= 64) {
                continue;
            }
            for spill in ["", "call fn0()\n"] {
                let resize = |how, to: &str, ty: ir::Type, from: &str| match ty.bits() {
                    64 => format!("{to} = bswap {from}\n"),
                    _ => format!("{to} = {how} {from}\n"),
                };
                let mut body = String::new();
                for (index, (operand, ty)) in (100..).zip(&operands) {
                    body += &resize(
                        format!("ireduce.{ty}"),
                        &operand.to_string(),
                        *ty,
                        &format!("v{index}"),
                    );
                }
                body += &format!(
                    "{spill}{}\n{spill}",
                    operation.func.dfg.display_inst(operation.inst())
                );
                let names = &["v200", "v201"][..results.len()];
                for (name, (result, ty)) in names.iter().zip(&results) {
                    body += &resize("uextend.i64".into(), name, *ty, &result.to_string());
                }
                let returns = format!("-> {}", vec!["i64"; results.len()].join(", "));
                let text = function(
                    operands.len(),
                    &returns,
                    &format!("{body}return {}", names.join(", ")),
                );
                let Some(code) = Compiled::new(&isa, text) else {
                    continue;
                };
                for args in (0..TRIES).map(|seed| operation.arguments(seed)) {
                    let noisy = |arg: &DataValue| match arg.ty().bits() {
                        64 => (bits_of(arg) as u64).swap_bytes(),
                        width => bits_of(arg) as u64 | NOISE << width,
                    };
                    let narrow = |(wide, &(_, ty)): (&DataValue, &(_, ir::Type))| {
                        let wide = bits_of(wide) as u64;
                        assert_eq!(wide.unbounded_shr(ty.bits()), 0, "{}", code.text);
                        let bits = if ty.bits() == 64 {
                            wide.swap_bytes()
                        } else {
                            wide
                        };
                        data_value(ty, bits.into())
                    };
                    let ending = code.call(args.iter().map(noisy));
                    code.check(
                        operation,
                        &args,
                        ending.map(|wide| wide.iter().zip(&results).map(narrow).collect()),
                    );
                }
            }
        }
    }
}

#[test]
fn displacements_near_the_limit_reach_the_right_bytes() {
    const MAX: i64 = i32::MAX as i64;
    /// What is done to the loaded `v1`, the size of the result, and where it starts in memory.
    const COPIES: [(&str, &str, usize, usize); 6] = [
        ("i8", "v2 -> v1", 1, 0),
        ("i64", "v2 -> v1", 8, 0),
        ("i128", "v2 -> v1", 16, 0),
        ("i32x4", "v2 -> v1", 16, 0),
        ("i32x4", "v2 = extractlane v1, 3", 4, 12),
        ("i64", "v3, v2 = isplit v1", 4, 4),
    ];
    let (mut from, mut to) = (GuardedPage::new(), GuardedPage::new());
    from.bytes()[..16].copy_from_slice(b"0123456789abcdef");
    for isa in isas(&[LEVELS[0], LEVELS[2]]) {
        for (ty, change, size, start) in COPIES {
            for offset in [MAX, MAX - 3, MAX - 8, !MAX] {
                for addend in [0, 1, -1, MAX, MAX + 1, !MAX] {
                    let body = format!(
                        "v10 = iconst.i64 {addend}\nv11 = iadd v100, v10\nv12 = iadd v101, v10\n\
                         v1 = load.{ty} notrap v11{offset:+}\n{change}\nstore notrap v2, v12{offset:+}\nreturn"
                    );
                    let code = Compiled::new(&isa, function(2, "", &body)).unwrap();
                    to.bytes()[..32].fill(0);
                    let base =
                        |page: &GuardedPage| (page.address() as i64 - offset - addend) as u64;
                    assert_eq!(
                        code.call([base(&from), base(&to)]),
                        Ok(vec![]),
                        "{}",
                        code.text
                    );
                    let expected = [&from.bytes()[start..start + size], &[0; 16]].concat();
                    assert_eq!(to.bytes()[..size + 16], expected, "{}", code.text);
                }
            }
        }
    }
}
