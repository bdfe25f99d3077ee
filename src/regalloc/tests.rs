//! Runs both allocators on random functions, and checks the code that comes of each.

use crate::Options;
use crate::cfg::Block;
use crate::cond::Cond;
use crate::job::Job;
use crate::machine::reg::{R8, RAX, RCX, RDI, RDX, RSI, RegSet, XMM0};
use crate::machine::{
    Address, Base, BlockCode, Call, Callee, Class, FlagsUse, Function, Inst, Kind, Operand, Reg,
    verify,
};
use crate::target::Target;
use crate::types::Type;
use Operand::{Clobbers, Def, EarlyDef, FixedDef, FixedUse, LateUse, Mem, Modify, Use};
use cranelift_codegen::{ir, isa, settings};
use iced_x86::Code;

const TYPES: [Type; 6] = [
    Type::I8,
    Type::I32,
    Type::I64,
    Type::I64,
    Type::F64,
    Type::I32X4,
];

struct Generator {
    random: fastrand::Rng,
    function: Function,
    block: Block,
    /// The values whose definitions dominate the end of the current block.
    scope: Vec<Reg>,
    /// How far back operands are picked, which sets the register pressure.
    reach: usize,
}

pub fn random_function(seed: u64) -> Function {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut generator = Generator {
        reach: random.usize(2..60),
        random,
        function: Function::default(),
        block: Block::ENTRY,
        scope: Vec::new(),
    };
    generator.function.frame.incoming_bytes = 32;
    generator.start_block(None, &[]);
    generator.region(3);
    generator.call();
    generator.push(Inst::new(Kind::Trap, []));
    generator.function.cfg.analyze();
    generator.function
}

impl Generator {
    fn push(&mut self, inst: Inst) {
        self.function.blocks[self.block].insts.push(inst);
    }

    fn start_block(&mut self, idom: Option<Block>, types: &[Type]) -> Block {
        let cold = idom.is_some() && self.random.u8(..10) == 0;
        self.function.cfg.add_block(0, cold);
        let params: Vec<Reg> = types.iter().map(|&ty| self.function.new_reg(ty)).collect();
        self.scope.extend(&params);
        self.block = self.function.blocks.push(BlockCode {
            params: params.into(),
            insts: Vec::new(),
        });
        self.block
    }

    fn start_successor(&mut self, pred: Block) {
        let block = self.start_block(Some(pred), &[]);
        self.function.cfg.connect(pred, block);
    }

    /// A value in scope that is at least as wide as `ty`, or else a constant.
    fn pick(&mut self, ty: Type) -> Reg {
        let fits = |reg: &&Reg| {
            let own = self.function.reg_type(**reg);
            Class::of(own) == Class::of(ty) && own.bits() >= ty.bits()
        };
        let skipped = self.random.usize(..self.reach);
        let found = self
            .scope
            .iter()
            .rev()
            .filter(fits)
            .take(skipped + 1)
            .last()
            .copied();
        found
            .filter(|_| self.random.u8(..12) > 0)
            .unwrap_or_else(|| {
                let reg = self.function.new_reg(ty);
                let id = self
                    .function
                    .constant(ty.mask() / self.random.u128(1..4) * self.random.u128(..2));
                self.push(Inst::new(Kind::Constant(id), [Def(reg)]));
                reg
            })
    }

    fn types(&mut self, most: usize) -> Vec<Type> {
        (0..self.random.usize(..=most))
            .map(|_| TYPES[self.random.usize(..TYPES.len())])
            .collect()
    }

    fn instruction(&mut self) {
        let [a, b, c] = [(); 3].map(|()| self.pick(Type::I64));
        let [x, y] = [(); 2].map(|()| self.function.new_reg(Type::I64));
        let tied = |input, output| Modify { input, output };
        let address = Address {
            index: Some(b),
            ..Address::new(Base::Reg(a), 8)
        };
        let inst = match self.random.u8(..15) {
            0 => Inst::real(Code::Sub_r64_rm64, [tied(a, x), Use(b)]),
            1 | 2 => Inst {
                commutative: true,
                ..Inst::real(Code::Add_r64_rm64, [tied(a, x), Use(b)])
            },
            3 => Inst::real(Code::Shl_rm64_CL, [tied(a, x), FixedUse(b, RCX)]),
            4 => {
                let fixed = [
                    FixedUse(b, RAX),
                    FixedUse(c, RDX),
                    FixedDef(x, RAX),
                    FixedDef(y, RDX),
                ];
                Inst::real(Code::Div_rm64, [Use(a)].into_iter().chain(fixed))
            }
            5 => Inst::real(Code::Xadd_rm64_r64, [tied(a, x), tied(b, y)]),
            6 => Inst::real(
                Code::VEX_Mulx_r64_r64_rm64,
                [EarlyDef(x), Def(y), LateUse(a), FixedUse(b, RDX)],
            ),
            7 => Inst::new(Kind::Copy, [Def(x), Use(a)]),
            8 => return self.call(),
            11 => {
                let argument = Mem(Address::new(Base::IncomingArgs, 8 * self.random.i32(0..4)));
                let kind = [Kind::Load(Type::I64), Kind::Real(Code::Lea_r64_m)];
                Inst::new(kind[self.random.usize(..2)].clone(), [Def(x), argument])
            }
            9 | 10 => {
                let (left, right) = (self.pick(Type::I32X4), self.pick(Type::I32X4));
                let sum = tied(left, self.function.new_reg(Type::I32X4));
                Inst {
                    commutative: true,
                    ..Inst::real(Code::Paddd_xmm_xmmm128, [sum, Use(right)])
                }
            }
            _ => {
                let ty = TYPES[self.random.usize(..TYPES.len())];
                match self.random.bool() {
                    true => Inst::new(Kind::Store(ty), [Mem(address), Use(self.pick(ty))]),
                    false => Inst::new(
                        Kind::Load(ty),
                        [Def(self.function.new_reg(ty)), Mem(address)],
                    ),
                }
            }
        };
        self.scope
            .extend(inst.operands.iter().filter_map(|operand| operand.def()));
        self.push(inst);
    }

    fn call(&mut self) {
        let mut operands = vec![Use(self.pick(Type::I64))];
        for real in [RDI, RSI, RDX, RCX, R8]
            .into_iter()
            .take(self.random.usize(..6))
        {
            operands.push(FixedUse(self.pick(Type::I32), real));
        }
        operands.push(FixedUse(self.pick(Type::F64), XMM0));
        let result = self.function.new_reg(Type::I64);
        operands.extend([FixedDef(result, RAX), Clobbers(RegSet(!0xf038))]);
        let call = Call {
            callee: Callee::Indirect,
            callee_pops: 0,
            patchable: false,
            is_light: false,
            handlers: None,
        };
        self.function.frame.makes_calls = true;
        self.push(Inst::new(Kind::Call(Box::new(call)), operands));
        self.scope.push(result);
    }

    fn branch(&mut self) -> Block {
        let (value, flags) = (self.pick(Type::I32), self.function.new_flags());
        let test = Inst::real(Code::Test_rm32_r32, [Use(value), Use(value)]);
        self.push(Inst {
            flags_out: Some(flags),
            ..test
        });
        let flags_in = Some(FlagsUse {
            flags,
            cond: Cond::E,
        });
        self.push(Inst {
            flags_in,
            ..Inst::new(Kind::Branch, [])
        });
        self.block
    }

    fn jump(&mut self, types: &[Type]) -> Block {
        let arguments: Vec<Operand> = types.iter().map(|&ty| Use(self.pick(ty))).collect();
        self.push(Inst::new(Kind::Jump, arguments));
        self.block
    }

    fn join(&mut self, idom: Block, preds: &[Block], types: &[Type]) -> Block {
        let join = self.start_block(Some(idom), types);
        preds
            .iter()
            .for_each(|&pred| self.function.cfg.connect(pred, join));
        join
    }

    /// Fills one successor of `fork`, and returns the block that jumps out of it.
    fn arm(&mut self, fork: Block, depth: u32, types: &[Type]) -> Block {
        let outer = self.scope.len();
        self.start_successor(fork);
        self.region(depth);
        let last = self.jump(types);
        self.scope.truncate(outer);
        last
    }

    fn region(&mut self, depth: u32) {
        for _ in 0..self.random.u8(..4) {
            (0..self.random.u8(..8)).for_each(|_| self.instruction());
            if depth == 0 {
                return;
            }
            let types = self.types(self.reach);
            match self.random.u8(..5) {
                0 | 1 => {
                    let fork = self.branch();
                    let arms = [(); 2].map(|()| self.arm(fork, depth - 1, &types));
                    self.join(fork, &arms, &types);
                }
                2 | 3 => {
                    let before = self.jump(&types);
                    let header = self.join(before, &[before], &types);
                    self.region(depth - 1);
                    self.close_loop(header, &types);
                }
                _ => self.irreducible_loop(depth - 1, &types),
            }
        }
    }

    fn close_loop(&mut self, header: Block, types: &[Type]) {
        let fork = self.branch();
        let latch = self.arm(fork, 0, types);
        self.function.cfg.connect(latch, header);
        self.start_successor(fork);
    }

    fn irreducible_loop(&mut self, depth: u32, types: &[Type]) {
        let (fork, outer) = (self.branch(), self.scope.len());
        let doors = [(); 2].map(|()| self.arm(fork, 0, types));
        let first = self.join(fork, &doors[..1], types);
        self.region(depth);
        let middle = self.jump(types);
        self.scope.truncate(outer);
        self.join(fork, &[doors[1], middle], types);
        self.close_loop(first, types);
    }
}

/// Runs `test` with a job for x86-64 with BMI2.
pub fn with_job(options: &Options, setting: (&str, &str), test: impl FnOnce(Job)) {
    let mut flags = settings::builder();
    for (name, value) in [("opt_level", "speed"), setting] {
        settings::Configurable::set(&mut flags, name, value).unwrap();
    }
    let mut isa = isa::lookup_by_name("x86_64-unknown-linux-gnu").unwrap();
    settings::Configurable::enable(&mut isa, "has_bmi2").unwrap();
    let isa = isa.finish(settings::Flags::new(flags)).unwrap();
    let mut func = ir::Function::new();
    func.signature.call_conv = isa::CallConv::SystemV;
    test(Job {
        func: &func,
        target: &Target::new(&*isa),
        options,
        callees: None,
    });
}

/// Encodes an allocated function, and checks the bytes against what it was `before`.
pub fn check(before: &Function, after: Function, job: Job) -> Result<(), String> {
    let layout = crate::finish::run(after, job).unwrap();
    let code = crate::emit::run(&layout, job).unwrap();
    crate::check::run(before, layout.stand_ins(), &code, job)
}

fn allocate_random_functions(use_regalloc2: bool, algorithm: &str, count: u64) {
    let options = Options {
        verify: true,
        use_regalloc2,
        ..Options::default()
    };
    with_job(&options, ("regalloc_algorithm", algorithm), |job| {
        for seed in 0..count {
            let mut function = random_function(seed);
            verify::unallocated(&function, job).unwrap();
            if let Err(error) = super::run(&mut function, job) {
                panic!(
                    "seed {seed}: {error:?}\n{}\n{function}",
                    random_function(seed)
                );
            }
            verify::allocated(&function, job).unwrap();
            if let Err(fault) = check(&random_function(seed), function, job) {
                panic!("seed {seed}: {fault}");
            }
        }
    });
}

#[test]
fn own_allocator_meets_every_constraint() {
    allocate_random_functions(false, "backtracking", 100);
}

#[test]
fn own_allocator_meets_every_constraint_without_a_plan() {
    allocate_random_functions(false, "single_pass", 100);
}

#[test]
fn regalloc2_meets_every_constraint() {
    allocate_random_functions(true, "backtracking", 20);
}
