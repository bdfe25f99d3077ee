//! What few programs do: atomics, exceptions, tail calls, and arithmetic on short vectors.

use super::Generator;
use crate::fuzz::operations::{INTEGERS, Operation};
use crate::fuzz::program::MEMORY_BYTES;
use crate::fuzz::values::{one_in, pick};
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{
    AbiParam, AtomicRmwOp, BlockArg, ExceptionTableData, ExceptionTableItem, ExceptionTag,
    Function, InstBuilder, MemFlagsData, Opcode, Signature, TrapCode,
};
use cranelift_codegen::isa::CallConv;

/// Those that are only moved, and some of each common kind.
pub const TYPES: &[Type] = &[
    I8, I16, I32, I64, I128, F32, F64, I32X4, F16, F128, I8X2, I8X4, I8X8, I16X2, I16X4, I32X2,
];

const TAGS: u32 = 3;

/// Which of these a program may have.
#[derive(Clone, Copy)]
pub struct Rare {
    /// Only stock can run atomics and exceptions, and only the interpreter arithmetic on short
    /// vectors. So a program has the one or the other.
    pub is_for_stock: bool,
    pub tail_calls: bool,
    pub wide_atomics: bool,
}

/// Such a function is called only by its like, or under a handler that catches everything.
pub fn may_throw(function: &Function) -> bool {
    function.name.to_string().starts_with("%thrower")
}

impl Generator<'_> {
    pub fn rare_statement(&mut self, rare: Rare) {
        match self.out.rng.u32(..8) {
            0 if rare.tail_calls => self.conditionally(Self::leave),
            1..4 if may_throw(&self.out.func) => self.conditionally(Self::throw),
            _ if rare.is_for_stock => self.atomic(rare),
            _ => self.short_vector_operation(),
        }
    }

    /// A branch to a block that `end` fills and ends.
    fn conditionally(&mut self, end: fn(&mut Self)) {
        let condition = self.out.condition();
        let [away, onward] = [(); 2].map(|()| self.out.new_block(&[]));
        (self.out.cursor().ins()).brif(condition, away, &[], onward, &[]);
        let scope = self.out.pool.len();
        self.out.enter(away, scope);
        end(self);
        self.out.enter(onward, scope);
    }

    fn atomic(&mut self, rare: Rare) {
        let ty = pick(
            self.out.rng,
            &INTEGERS[..4 + usize::from(rare.wide_atomics)],
        );
        let offset = self.out.rng.u32(..MEMORY_BYTES as u32 / 4) / ty.bytes() * ty.bytes();
        let memory = self.memory;
        let address = self.out.safeguarded(|out| {
            let offset = out.constant(I64, offset.into());
            out.cursor().ins().iadd(memory, offset)
        });
        let code = self.out.rng.bool().then_some(TrapCode::HEAP_OUT_OF_BOUNDS);
        let flags = MemFlagsData::new().with_trap_code(code);
        let (value, op) = (self.out.operand(ty), pick(self.out.rng, AtomicRmwOp::all()));
        // Stock may leave `rbx` unset for `cmpxchg16b` if both halves are one value.
        let value = match ty.bytes() {
            16 => self.out.cursor().ins().bnot(value),
            _ => value,
        };
        let old = match self.out.rng.u32(..10) {
            0 => self.out.cursor().ins().atomic_load(ty, flags, address),
            1 => {
                self.out.cursor().ins().atomic_store(flags, value, address);
                return;
            }
            2 => {
                self.out.cursor().ins().fence();
                return;
            }
            choice @ (3 | 4) => {
                let expected = match choice {
                    3 => self.out.cursor().ins().load(ty, flags, address, 0),
                    _ => self.out.operand(ty),
                };
                (self.out.cursor().ins()).atomic_cas(flags, address, expected, value)
            }
            _ => (self.out.cursor().ins()).atomic_rmw(ty, flags, op, address, value),
        };
        // An update whose result is not used is another instruction.
        if !one_in(self.out.rng, 3) {
            self.out.pool.push(old);
        }
    }

    fn short_vector_operation(&mut self) {
        use Opcode::*;
        let ctrl = pick(self.out.rng, &[I8X2, I8X4, I8X8, I16X2, I16X4, I32X2]);
        let (opcodes, operands): (&[Opcode], _) = match self.out.rng.u32(..8) {
            0 => (
                &[Ineg, Bnot, Iabs, Extractlane, VanyTrue, VallTrue],
                vec![ctrl],
            ),
            1 => (&[Insertlane], vec![ctrl, ctrl.lane_type()]),
            5 => (&[Splat], vec![ctrl.lane_type()]),
            2 => (&[Ishl, Ushr, Sshr], vec![ctrl, I32]),
            3 | 4 => (&[Smin, Smax, Umin, Umax, Icmp], vec![ctrl; 2]),
            _ => (&[Iadd, Isub, Imul, Band, Bor, Bxor], vec![ctrl; 2]),
        };
        let opcode = pick(self.out.rng, opcodes);
        self.out.compute(&Operation {
            opcode,
            ctrl,
            operands,
        });
    }

    /// The harness walks the frames above this one, up to the first handler that fits.
    fn throw(&mut self) {
        let mut signature = Signature::new(CallConv::SystemV);
        signature.params = [I64, I64, I64, I32, I64, I64].map(AbiParam::new).into();
        let (target, _) = self.import("__cranelift_throw", signature);
        let (payloads, tag) = (self.out.operands(&[I64; 2]), self.out.rng.u32(..TAGS));
        self.out.safeguarded(|out| {
            let (top, tag) = (out.constant(I64, u128::MAX), out.constant(I32, tag.into()));
            let frame = out.cursor().ins().get_frame_pointer(I64);
            let args = [top, frame, top, tag, payloads[0], payloads[1]];
            out.cursor().ins().call(target, &args);
            out.cursor().ins().trap(TrapCode::unwrap_user(10));
        });
    }

    /// Each handler and the normal return bring their own values to one join.
    pub fn try_call(&mut self, callee: &Function) {
        let (target, signature, args) = self.prepare_call(callee);
        let mut tags = Vec::from_iter((0..TAGS).map(Some).filter(|_| self.out.rng.bool()));
        if !may_throw(&self.out.func) || self.out.rng.bool() {
            tags.push(None);
        }
        let returns = Vec::from_iter(callee.signature.returns.iter().map(|it| it.value_type));
        let mut arms = vec![self.out.new_block(&returns)];
        let results = Vec::from_iter((0..returns.len() as u32).map(BlockArg::TryCallRet));
        let normal = self.out.func.dfg.block_call(arms[0], &results);
        let mut items = Vec::new();
        for tag in tags {
            if arms.len() == 1 || !one_in(self.out.rng, 3) {
                arms.push(self.out.new_block(&[I64; 3]));
            }
            let kept = BlockArg::Value(self.out.operand(I64));
            let mut values = [BlockArg::TryCallExn(0), BlockArg::TryCallExn(1), kept];
            self.out.rng.shuffle(&mut values);
            let handler = self.out.func.dfg.block_call(arms[arms.len() - 1], &values);
            items.push(match tag {
                Some(tag) => ExceptionTableItem::Tag(ExceptionTag::from_u32(tag), handler),
                None => ExceptionTableItem::Default(handler),
            });
        }
        let table = ExceptionTableData::new(signature, normal, items);
        let table = self.out.func.dfg.exception_tables.push(table);
        let call = (self.out).safeguarded(|out| out.cursor().ins().try_call(target, &args, table));
        self.add_stack_map(call);
        let types = self.some_types();
        let (join, scope) = (self.out.new_block(&types), self.out.pool.len());
        for arm in arms {
            self.out.enter(arm, scope);
            self.keep_latest(2, scope);
            self.branch(&[join], &[]);
        }
        self.out.enter(join, scope);
    }

    /// Ends the block with a tail call, if some function fits.
    pub fn tail_call(&mut self) -> bool {
        let (own, callees) = (&self.out.func, self.callees);
        let fits = |callee: &&Function| {
            [own, callee].map(|it| it.signature.call_conv) == [CallConv::Tail; 2]
                && own.signature.returns == callee.signature.returns
                && (may_throw(own) || !may_throw(callee))
        };
        let fitting = Vec::from_iter(callees.iter().filter(fits));
        let Some(callee) = self.out.rng.choice(fitting) else {
            return false;
        };
        let (target, signature, args) = self.prepare_call(callee);
        match self.address_of(target) {
            Some(address) => {
                (self.out.cursor().ins()).return_call_indirect(signature, address, &args)
            }
            None => self.out.cursor().ins().return_call(target, &args),
        };
        true
    }
}
