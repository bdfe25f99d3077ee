//! Seeded shuffle masks of every lane width and class, executed at each CPU level.
//!
//! `GANTRY_SHUFFLE_MASKS=100000` makes the full run.

use cranelift_codegen::ir::{self, AbiParam, InstBuilder, MemFlagsData, types};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};
use fastrand::Rng;
use libtest_mimic::Trial;

const DEFAULT_MASKS: usize = 1_500;
/// Most functions are short enough for the whole search. Some use up its budget.
const MASKS_PER_FUNCTION: usize = 5;
const MASKS_PER_LONG_FUNCTION: usize = 400;

pub fn tests() -> Vec<Trial> {
    let levels: [(&[&str], bool); 3] = [
        (&["x86-64"], true),
        (&["x86-64-v2"], is_x86_feature_detected!("sse4.2")),
        (&["x86-64-v3", "has_avx"], is_x86_feature_detected!("avx2")),
    ];
    let trials = levels.map(|(features, runs_here)| {
        let test = || {
            // The search takes the first plan that it finds at one, and the best at the other.
            check(features, "none");
            check(features, "speed");
            Ok(())
        };
        Trial::test(format!("shuffles::{}", features[0]), test).with_ignored_flag(!runs_here)
    });
    trials.into()
}

#[derive(Clone, Copy, Debug)]
enum Operand {
    /// Loaded once for all masks, so it is in a register.
    Shared,
    /// Loaded for this mask alone, so that the load may fold or shrink.
    Loaded,
    Constant([u8; 16]),
}

#[derive(Debug)]
struct Case {
    mask: [u8; 16],
    operands: [Operand; 2],
    float: bool,
}

/// The lanes of a mask, of which there are `n` in each operand.
fn lanes(rng: &mut Rng, n: usize) -> Vec<usize> {
    let (start, stride, high) = (rng.usize(..2 * n), rng.usize(1..=4), rng.usize(..2));
    let (group, flip) = (2 << rng.u32(..n.ilog2()), rng.usize(..n));
    let class = rng.u32(..11);
    let mut lanes: Vec<usize> = (0..n)
        .map(|i| match class {
            0 => rng.usize(..n),
            1 => rng.usize(..2 * n),
            // A blend, an interleaving, a window, a broadcast and an insertion.
            2 => i + n * rng.usize(..2),
            3 => (high * n + i) / 2 + i % 2 * n,
            4 => start + i,
            5 => start,
            6 => [i, start][usize::from(i == flip)],
            // Every few lanes, lanes spread out, and reversals or shifts within groups.
            7 => start % stride + i * stride,
            8 => [n, high * n / 2 + i / group][usize::from(i % group == 0)],
            9 => i ^ flip,
            _ => [n, i + stride][usize::from(i % group + stride < group)],
        })
        .collect();
    // Near misses, and the same with the operands exchanged or with one of them alone.
    match rng.u32(..8) {
        0 => lanes[flip] = start,
        1 => lanes.swap(flip, start % n),
        2 => lanes.iter_mut().for_each(|lane| *lane += n),
        3 => lanes.iter_mut().for_each(|lane| *lane %= n),
        4 => rng.shuffle(&mut lanes),
        _ => {}
    }
    lanes
}

fn case(rng: &mut Rng) -> Case {
    // Wide lanes have few masks.
    let width = [1, 1, 1, 2, 2, 2, 4, 4, 8][rng.usize(..9)];
    let lanes = lanes(rng, 16 / width);
    let mut operand = |kinds| match rng.u32(..kinds) {
        0..4 => Operand::Shared,
        4..6 => Operand::Loaded,
        6..8 => Operand::Constant([0; 16]),
        _ => Operand::Constant(std::array::from_fn(|_| {
            [0, 0xff, rng.u8(..)][rng.usize(..3)]
        })),
    };
    Case {
        operands: [operand(6), operand(9)],
        mask: std::array::from_fn(|i| ((lanes[i / width] * width + i % width) % 32) as u8),
        float: rng.bool(),
    }
}

/// Reads 32 bytes for each case through the first parameter, and writes 16 through the second.
fn build(mut builder: FunctionBuilder, cases: &[Case], module: &impl Module) {
    let block = builder.create_block();
    builder.append_block_params_for_function_params(block);
    builder.switch_to_block(block);
    let (input, output) = (
        builder.block_params(block)[0],
        builder.block_params(block)[1],
    );
    let flags = MemFlagsData::trusted().with_endianness(ir::Endianness::Little);
    let little = MemFlagsData::new().with_endianness(ir::Endianness::Little);
    let load = |builder: &mut FunctionBuilder, float: bool, offset: usize| {
        let ty = if float { types::F32X4 } else { types::I32X4 };
        let value = builder.ins().load(ty, flags, input, offset as i32);
        builder.ins().bitcast(types::I8X16, little, value)
    };
    let shared = [false, true].map(|float| [0, 16].map(|at| load(&mut builder, float, at)));
    for (index, case) in cases.iter().enumerate() {
        let [a, b] = [0, 1].map(|side| match case.operands[side] {
            Operand::Shared => shared[usize::from(case.float)][side],
            Operand::Loaded => load(&mut builder, case.float, 32 * index + 16 * side),
            Operand::Constant(bytes) => {
                let constant = builder.func.dfg.constants.insert(bytes[..].into());
                builder.ins().vconst(types::I8X16, constant)
            }
        });
        let mask = builder.func.dfg.immediates.push(case.mask[..].into());
        let result = builder.ins().shuffle(a, b, mask);
        builder
            .ins()
            .store(flags, result, output, 16 * index as i32);
    }
    builder.ins().return_(&[]);
    builder.seal_all_blocks();
    builder.finalize(module.target_config());
}

fn check(features: &[&str], opt_level: &str) {
    let masks = std::env::var("GANTRY_SHUFFLE_MASKS").map_or(DEFAULT_MASKS, |n| n.parse().unwrap());
    let mut isa = cranelift_native::builder_with_options(false).unwrap();
    for feature in features {
        isa.enable(feature).unwrap();
    }
    let mut flags = settings::builder();
    flags.set("opt_level", opt_level).unwrap();
    flags.set("enable_verifier", "false").unwrap();
    let isa = isa.finish(settings::Flags::new(flags)).unwrap();
    let jit = JITModule::new(JITBuilder::with_isa(isa, default_libcall_names()));
    let mut module = gantry_x64::wrap(jit);

    let mut rng = Rng::with_seed(0x5eed);
    let mut functions = Vec::new();
    let short = std::iter::repeat_n(MASKS_PER_FUNCTION, masks.div_ceil(MASKS_PER_FUNCTION));
    let long = std::iter::repeat_n(MASKS_PER_LONG_FUNCTION, masks.div_ceil(DEFAULT_MASKS));
    for length in short.chain(long) {
        let cases: Vec<_> = (0..length).map(|_| case(&mut rng)).collect();
        let mut context = module.make_context();
        context.func.signature.params = vec![AbiParam::new(types::I64); 2];
        let id = module
            .declare_anonymous_function(&context.func.signature)
            .unwrap();
        let mut scratch = FunctionBuilderContext::new();
        build(
            FunctionBuilder::new(&mut context.func, &mut scratch),
            &cases,
            &module,
        );
        module.define_function(id, &mut context).unwrap();
        functions.push((id, cases));
    }
    let mut jit = module.into_inner();
    jit.finalize_definitions().unwrap();

    for (id, cases) in functions {
        // SAFETY: this is the signature that the function was declared with.
        let function: extern "C" fn(*const u128, *mut u128) =
            unsafe { std::mem::transmute(jit.get_finalized_function(id)) };
        // All 32 bytes differ, and in one of two runs each has its top bit set.
        let mut bytes: Vec<u8> = (1..=254).collect();
        rng.shuffle(&mut bytes);
        for invert in [0, 0xff] {
            let vector = |n: usize| std::array::from_fn(|i| bytes[(16 * n + i) % 254] ^ invert);
            let input: Vec<_> = (0..2 * cases.len())
                .map(|n| u128::from_le_bytes(vector(n)))
                .collect();
            let mut output = vec![0; cases.len()];
            function(input.as_ptr(), output.as_mut_ptr());
            for (index, case) in cases.iter().enumerate() {
                let operands = [0, 1].map(|side| match case.operands[side] {
                    Operand::Shared => vector(side),
                    Operand::Loaded => vector(2 * index + side),
                    Operand::Constant(bytes) => bytes,
                });
                let expected = case
                    .mask
                    .map(|pick| operands.as_flattened()[usize::from(pick)]);
                assert_eq!(output[index].to_le_bytes(), expected, "{case:?}");
            }
        }
    }
}
