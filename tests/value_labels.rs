//! Stops running code as a debugger would, and reads each label where its ranges say.

use crate::support::cranelift::{LINUX, context, load, stock};
use cranelift_codegen::ir::{
    self, AbiParam, InstBuilder, MemFlagsData, Signature, Value, ValueLabel, types,
};
use cranelift_codegen::isa::{CallConv, OwnedTargetIsa};
use cranelift_codegen::{CompiledCode, Context, LabelValueLoc};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};
use fastrand::Rng;
use gantry_x64::{Backend, Options};
use std::mem::offset_of;

tests![
    variables_are_where_their_ranges_say,
    every_lane_of_a_vector_is_kept,
    the_context_lives_to_the_end,
    a_stack_argument_is_found,
    labels_do_not_change_the_allocator,
];

const VARIABLES: usize = 20;
const WORDS_BELOW_CFA: usize = 500;
const STACK_WORDS: usize = WORDS_BELOW_CFA + 4;
const MOST_STOPS: usize = 512;

/// What a debugger sees at one stop.
#[derive(Clone)]
#[repr(C)]
struct Stop {
    /// The general registers, then the vector ones, by their numbers in the encoding.
    registers: [u128; 32],
    pc: usize,
    /// The frame, and the first stack arguments.
    stack: [u8; 8 * STACK_WORDS],
    /// The function itself stores its variables here.
    variables: [u64; VARIABLES],
}

/// Fills in a [`Stop`], and changes no register.
#[unsafe(naked)]
extern "sysv64" fn stop(_: *mut Stop) {
    std::arch::naked_asm!(
        ".set .Lslot, 0",
        ".irp r, rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15",
        "mov %\\r, .Lslot(%rdi)", ".set .Lslot, .Lslot + 16", ".endr",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
        "movups %xmm\\n, 256 + 16 * \\n(%rdi)", ".endr",
        "push %rcx", "push %rsi", "push %rdi",
        "mov 24(%rsp), %rcx", "mov %rcx, {pc}(%rdi)",
        "lea 16 - 8 * {below}(%rbp), %rsi", "add ${stack}, %rdi", "mov ${words}, %ecx", "rep movsq",
        "pop %rdi", "pop %rsi", "pop %rcx", "ret",
        pc = const offset_of!(Stop, pc),
        stack = const offset_of!(Stop, stack),
        below = const WORDS_BELOW_CFA,
        words = const STACK_WORDS,
        options(att_syntax),
    )
}

/// Runs a function of the address of [`stop`], room for the stops, and `arguments`.
fn run(code: &CompiledCode, arguments: [u64; 5]) -> Vec<Stop> {
    let empty = Stop {
        registers: [0; 32],
        pc: 0,
        stack: [0; 8 * STACK_WORDS],
        variables: [0; VARIABLES],
    };
    let (mut stops, start) = (vec![empty; MOST_STOPS], load(code));
    type Hook = extern "sysv64" fn(*mut Stop);
    // SAFETY: each function here takes these or fewer parameters, and stops fewer times.
    let function: extern "sysv64" fn(Hook, *mut Stop, u64, u64, u64, u64, u64) =
        unsafe { std::mem::transmute(start) };
    let [a, b, c, d, e] = arguments;
    function(stop, stops.as_mut_ptr(), a, b, c, d, e);
    stops.retain(|stop| stop.pc != 0);
    stops.iter_mut().for_each(|stop| stop.pc -= start.addr());
    stops
}

impl Stop {
    /// Memory gives 16 bytes too.
    fn read(&self, code: &CompiledCode, label: usize) -> Option<u128> {
        let ranges = (code.value_labels_ranges).get(&ValueLabel::from_u32(label as u32))?;
        assert!(ranges.is_sorted_by(|a, b| a.end <= b.start));
        let in_call = self.pc as u32 - 1;
        let range = ranges
            .iter()
            .find(|it| (it.start..it.end).contains(&in_call))?;
        Some(match range.loc {
            LabelValueLoc::Reg(reg) => {
                let class = 16 * reg.class() as usize;
                self.registers[class + usize::from(reg.to_real_reg().unwrap().hw_enc())]
            }
            LabelValueLoc::CFAOffset(offset) => {
                let at = (8 * WORDS_BELOW_CFA as i64 + offset) as usize;
                u128::from_le_bytes(*self.stack[at..].first_chunk().unwrap())
            }
        })
    }
}

/// Writes random assignments, branches and loops, with stops among them.
struct Program<'a> {
    builder: FunctionBuilder<'a>,
    random: Rng,
    variables: Vec<Variable>,
    hook: Value,
    input: Value,
    next_stop: Variable,
    /// Whether to keep Cranelift's e-graph from moving or removing an assignment.
    is_opaque: bool,
}

impl Program<'_> {
    fn any(&mut self) -> Value {
        let index = self.random.usize(..self.variables.len());
        self.builder.use_var(self.variables[index])
    }

    fn assign(&mut self, index: usize, value: Value) {
        self.builder
            .set_val_label(value, ValueLabel::from_u32(index as u32));
        self.builder.def_var(self.variables[index], value);
    }

    fn stop(&mut self) {
        let conventions = [CallConv::SystemV, CallConv::PreserveAll];
        let signature = self.builder.import_signature(Signature {
            params: vec![AbiParam::new(types::I64)],
            ..Signature::new(self.random.choice(conventions).unwrap())
        });
        let record = self.builder.use_var(self.next_stop);
        self.builder
            .ins()
            .call_indirect(signature, self.hook, &[record]);
        for (index, &variable) in self.variables.iter().enumerate() {
            let (value, flags) = (self.builder.use_var(variable), MemFlagsData::new());
            let offset = offset_of!(Stop, variables) + 8 * index;
            self.builder
                .ins()
                .store(flags, value, record, offset as i32);
        }
        let size = self
            .builder
            .ins()
            .iconst(types::I64, size_of::<Stop>() as i64);
        let next = self.builder.ins().iadd(record, size);
        self.builder.def_var(self.next_stop, next);
    }

    fn statements(&mut self, depth: u32) {
        for _ in 0..self.random.u32(1..6) {
            match self.random.u32(..if depth == 0 { 6 } else { 9 }) {
                0 | 1 => self.stop(),
                2..6 => self.assignment(),
                6 | 7 => self.branch(depth - 1),
                _ => self.twice(depth - 1),
            }
        }
    }

    fn assignment(&mut self) {
        let (a, b, bits) = (self.any(), self.any(), self.random.i64(1..));
        let constant = self.builder.ins().iconst(types::I64, bits);
        let mixed = self.builder.ins().iadd(b, constant);
        let zero = self.builder.ins().iconst(types::I64, 0);
        let value = match self.random.u32(..8) {
            // These two get no instruction of their own.
            0 if !self.is_opaque => constant,
            1 if !self.is_opaque => self.builder.ins().iadd(a, zero),
            _ if !self.is_opaque => self.builder.ins().umulhi(a, mixed),
            _ => {
                let (flags, add) = (MemFlagsData::new(), ir::AtomicRmwOp::Add);
                (self.builder.ins()).atomic_rmw(types::I64, flags, add, self.input, mixed)
            }
        };
        let index = self.random.usize(..self.variables.len());
        self.assign(index, value);
    }

    fn branch(&mut self, depth: u32) {
        let [left, right, join] = [(); 3].map(|()| self.builder.create_block());
        let (a, b) = (self.any(), self.any());
        let less = self
            .builder
            .ins()
            .icmp(ir::condcodes::IntCC::UnsignedLessThan, a, b);
        self.builder.ins().brif(less, left, &[], right, &[]);
        for arm in [left, right] {
            self.builder.switch_to_block(arm);
            self.statements(depth);
            self.builder.ins().jump(join, &[]);
        }
        self.builder.switch_to_block(join);
    }

    fn twice(&mut self, depth: u32) {
        let [header, exit] = [(); 2].map(|()| self.builder.create_block());
        let again = self.builder.append_block_param(header, types::I8);
        let [no, yes] = [0, 1].map(|bit| self.builder.ins().iconst(types::I8, bit));
        self.builder.ins().jump(header, &[yes.into()]);
        self.builder.switch_to_block(header);
        self.statements(depth);
        self.builder
            .ins()
            .brif(again, header, &[no.into()], exit, &[]);
        self.builder.switch_to_block(exit);
    }
}

/// Returns how many variables it has, too.
fn random_function(seed: u64, isa: &OwnedTargetIsa, is_opaque: bool) -> (ir::Function, usize) {
    let mut func = ir::Function::new();
    func.signature.call_conv = CallConv::SystemV;
    func.signature.params = vec![AbiParam::new(types::I64); 3];
    func.collect_debug_info();
    let mut scratch = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(&mut func, &mut scratch);
    let entry = builder.create_block();
    builder.append_block_params_for_function_params(entry);
    builder.switch_to_block(entry);
    let &[hook, stops, input] = builder.block_params(entry) else {
        unreachable!("there are three parameters");
    };
    let mut random = Rng::with_seed(seed);
    let count = random.usize(2..=VARIABLES);
    let mut program = Program {
        variables: (0..count)
            .map(|_| builder.declare_var(types::I64))
            .collect(),
        next_stop: builder.declare_var(types::I64),
        builder,
        random,
        hook,
        input,
        is_opaque,
    };
    program.builder.def_var(program.next_stop, stops);
    for index in 0..count {
        let flags = MemFlagsData::new();
        let value = program
            .builder
            .ins()
            .load(types::I64, flags, input, 8 * index as i32);
        program.assign(index, value);
    }
    program.statements(2);
    program.stop();
    program.builder.ins().return_(&[]);
    program.builder.seal_all_blocks();
    program.builder.finalize(isa.frontend_config());
    (func, count)
}

fn variables_are_where_their_ranges_say() {
    let mut random = Rng::with_seed(0);
    let mut input = [(); VARIABLES].map(|()| random.u64(..));
    let setups = [
        (("opt_level", "none"), false),
        (("opt_level", "speed"), false),
        (("regalloc_algorithm", "single_pass"), false),
        (("opt_level", "none"), true),
    ];
    for (setting, use_regalloc2) in setups {
        let isa = stock(LINUX, &[setting]);
        let mut options = Options::default();
        (options.verify, options.use_regalloc2) = (true, use_regalloc2);
        let backend = Backend::new(options);
        let (mut asked, mut found) = (0, 0);
        for seed in 0..30 {
            let (func, count) = random_function(seed, &isa, setting.1 == "speed");
            let mut context = Context::for_function(func);
            let code = backend.compile(&mut context, &*isa).unwrap();
            for stop in run(code, [input.as_mut_ptr().expose_provenance() as u64; 5]) {
                for (label, &expected) in stop.variables[..count].iter().enumerate() {
                    let seen = stop.read(code, label).map(|bits| bits as u64);
                    assert!(
                        seen.is_none_or(|seen| seen == expected),
                        "{setting:?}, seed {seed}: label {label} at {:#x}",
                        stop.pc
                    );
                    (asked, found) = (asked + 1, found + usize::from(seen.is_some()));
                }
            }
        }
        assert!(4 * found > 3 * asked, "{setting:?}: {found} of {asked}");
    }
}

/// Compiles with label 0 on one value.
fn labelled(clif: &str, value: u32) -> CompiledCode {
    let mut context = context(clif);
    let starts = vec![ir::ValueLabelStart {
        from: ir::RelSourceLoc::default(),
        label: ValueLabel::from_u32(0),
    }];
    let assignment = (
        Value::from_u32(value),
        ir::ValueLabelAssignments::Starts(starts),
    );
    context.func.dfg.values_labels = Some([assignment].into());
    let isa = stock(LINUX, &[("opt_level", "speed")]);
    gantry_x64::compile(&mut context, &*isa).unwrap().clone()
}

/// The function reads only the lane that the insertion leaves alone.
fn every_lane_of_a_vector_is_kept() {
    let clif = "function %f(i64, i64, i64, i64) system_v {
        sig0 = (i64) preserve_all
    block0(v0: i64, v1: i64, v2: i64, v3: i64):
        v4 = splat.i64x2 v2
        v5 = insertlane v4, v3, 1
        brif v2, block1(v5), block2
    block2:
        v6 = load.i64x2 v1
        jump block1(v6)
    block1(v7: i64x2):
        call_indirect sig0, v0(v1)
        v8 = extractlane v7, 0
        store v8, v1
        return
    }";
    for value in [5, 7] {
        let code = labelled(clif, value);
        let seen = run(&code, [3, 4, 0, 0, 0])[0].read(&code, 0);
        // The other way into the block does not assign to the label of `v5`.
        assert_eq!(seen, (value == 7).then_some(4 << 64 | 3));
    }
}

fn the_context_lives_to_the_end() {
    let clif = "function %f(i64, i64, i64 vmctx) system_v {
        sig0 = (i64) winch
    block0(v0: i64, v1: i64, v2: i64):
        store v2, v1
        call_indirect sig0, v0(v1)
        return
    }";
    let code = labelled(clif, 2);
    let seen = run(&code, [77, 0, 0, 0, 0])[0].read(&code, 0);
    assert_eq!(seen.map(|bits| bits as u64), Some(77));
}

fn a_stack_argument_is_found() {
    let clif = "function %f(i64, i64, i64, i64, i64, i64, i32) system_v {
        sig0 = (i64) system_v
    block0(v0: i64, v1: i64, v2: i64, v3: i64, v4: i64, v5: i64, v6: i32):
        call_indirect sig0, v0(v1)
        store v6, v1
        return
    }";
    let code = labelled(clif, 6);
    let seen = run(&code, [0, 0, 0, 0, 55])[0].read(&code, 0);
    assert_eq!(seen.map(|bits| bits as u32), Some(55));
}

fn labels_do_not_change_the_allocator() {
    let isa = stock(LINUX, &[("regalloc_algorithm", "single_pass")]);
    let [with, without] = [true, false].map(|has_labels| {
        let (mut func, _) = random_function(1, &isa, true);
        func.dfg.values_labels.take_if(|_| !has_labels);
        let mut context = Context::for_function(func);
        gantry_x64::compile(&mut context, &*isa).unwrap().clone()
    });
    assert_eq!(with.code_buffer(), without.code_buffer());
    assert!(!with.value_labels_ranges.is_empty());
}
