//! Random programs as a plain front end emits them: locals, records, branches, loops and calls.
//!
//! A program and its inputs are made together. The generator chooses every loop bound and array
//! address for each input, so it knows which accesses stay in bounds without masking an index.

mod arrays;
mod branches;
mod calls;
mod counting;
mod expressions;
mod locals;
mod loops;
mod parameters;
mod places;
mod runs;
mod statements;
mod switches;

use super::pages::PAGE_BYTES;
use super::program::{Input, Program};
use super::values::{one_in, pick};
use calls::Helper;
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{
    AbiParam, Block, Function, InstBuilder, Signature, UserFuncName, Value,
};
use cranelift_codegen::isa::{CallConv, TargetFrontendConfig};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use fastrand::Rng;
use locals::Scope;
use loops::Loop;
use parameters::Parameter;
use statements::Statement;

const INPUTS: usize = 10;
const MEMORY_BYTES: i64 = PAGE_BYTES as i64;
const INTEGERS: &[Type] = &[I8, I16, I32, I64];

/// A number for each input.
type PerInput = [i64; INPUTS];

/// What one program keeps to. Each leaves much out, since one escape or one trap is enough to
/// stop the transformation that would have gone wrong.
struct Habits {
    target: TargetFrontendConfig,
    types: Vec<Type>,
    /// Each as often as it is to be chosen.
    statements: Vec<Statement>,
    /// How many locals in four live in slots.
    slots: u32,
    /// How many accesses in four have a trap code.
    trapping: u32,
    /// Whether those accesses may reach an unmapped page.
    faults: bool,
    /// Whether the addresses of slots may be taken for pointers.
    pointers: bool,
}

/// A program and its inputs. With `faults`, some accesses reach an unmapped page.
pub fn program(rng: &mut Rng, target: TargetFrontendConfig, faults: bool) -> (Program, Vec<Input>) {
    let integers: [&[Type]; 6] = [
        INTEGERS,
        INTEGERS,
        &[I32],
        &[I32, I64],
        &[I8, I32],
        &[I16, I32],
    ];
    let floats: [&[Type]; 8] = [&[F32], &[F32, F64], &[], &[], &[], &[], &[], &[]];
    let habits = Habits {
        target,
        types: [pick(rng, &integers), pick(rng, &floats)].concat(),
        statements: statements::repertoire(rng),
        slots: pick(rng, &[0, 0, 2, 4]),
        trapping: pick(rng, &[0, 0, 0, 1, 4]),
        faults: faults && rng.bool(),
        pointers: rng.bool(),
    };
    let mut helpers = Vec::new();
    let role = Role {
        calls_deep: 0,
        repeated: false,
        result: I64,
    };
    let (mut main, parameters) = function(rng, &habits, &mut helpers, role);
    main.name = UserFuncName::testcase("main");
    let inputs = parameters::inputs(rng, &parameters);
    let helpers = helpers.into_iter().map(|helper| helper.function);
    let functions = helpers.chain([main]).collect();
    (Program { functions }, inputs)
}

#[derive(Clone, Copy)]
struct Role {
    /// Zero for the entry.
    calls_deep: u32,
    /// Whether a loop calls the function, so that its own loops must be short.
    repeated: bool,
    result: Type,
}

/// Writes one function.
struct Author<'a> {
    out: FunctionBuilder<'a>,
    rng: &'a mut Rng,
    habits: &'a Habits,
    helpers: &'a mut Vec<Helper>,
    role: Role,
    entry: Block,
    /// The address of the program's memory.
    memory: Value,
    /// Those after the address.
    parameters: Vec<Parameter>,
    scope: Scope,
    /// The counted loops around this point, outermost first.
    loops: Vec<Loop>,
    /// How many statements lie around this point.
    depth: u32,
}

fn function(
    rng: &mut Rng,
    habits: &Habits,
    helpers: &mut Vec<Helper>,
    role: Role,
) -> (Function, Vec<Parameter>) {
    let is_entry = role.calls_deep == 0;
    let convention = match !is_entry && one_in(rng, 4) {
        true => CallConv::Tail,
        false => CallConv::SystemV,
    };
    let mut signature = Signature::new(convention);
    signature.params.push(AbiParam::new(I64));
    signature.returns.push(AbiParam::new(role.result));
    let mut func = Function::with_name_signature(UserFuncName::default(), signature);
    let mut scratch = FunctionBuilderContext::new();
    let mut out = FunctionBuilder::new(&mut func, &mut scratch);
    let entry = out.create_block();
    let memory = out.append_block_param(entry, I64);
    out.switch_to_block(entry);
    out.seal_block(entry);
    let sizes: &[u32] = if is_entry {
        &[1, 2, 3, 5, 8]
    } else {
        &[0, 1, 2]
    };
    let size = pick(rng, sizes);
    let mut author = Author {
        out,
        rng,
        habits,
        helpers,
        role,
        entry,
        memory,
        parameters: Vec::new(),
        scope: Scope::default(),
        loops: Vec::new(),
        depth: 0,
    };
    author.receive_arguments();
    for _ in 0..size {
        author.statement();
    }
    let result = author.digest();
    author.out.ins().return_(&[result]);
    author.out.seal_all_blocks();
    author.out.finalize(habits.target);
    let parameters = author.parameters;
    func.dfg.resolve_all_aliases();
    (func, parameters)
}

impl Author<'_> {
    fn one_in(&mut self, n: u32) -> bool {
        one_in(self.rng, n)
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        pick(self.rng, choices)
    }

    /// Ends the block with a jump, and goes on at its target.
    fn fall_into(&mut self, block: Block) {
        self.out.ins().jump(block, &[]);
        self.out.switch_to_block(block);
    }
}

#[cfg(test)]
mod tests {
    use crate::cli::jit::Outcome;
    use crate::cli::setup::Setup;
    use crate::fuzz::interpreter::interpret;

    #[test]
    fn programs_are_valid_and_most_runs_return() {
        let isa = Setup::default().isa().unwrap();
        let mut outcomes = Vec::new();
        for seed in 0..150 {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let (program, inputs) = super::program(rng, isa.frontend_config(), true);
            for function in &program.functions {
                cranelift_codegen::verify_function(function, &*isa).unwrap();
            }
            for input in &inputs[..2] {
                let run = interpret(&program, input);
                outcomes.push(run.unwrap_or_else(|why| panic!("{seed}: {why:?}")).outcome);
            }
        }
        let trapped = |outcome: &&Outcome| matches!(outcome, Outcome::Trapped(_));
        let traps = outcomes.iter().filter(trapped).count();
        assert!((1..outcomes.len() / 4).contains(&traps), "{traps} traps");
    }
}
