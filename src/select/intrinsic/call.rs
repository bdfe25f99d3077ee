//! The caller's side of a convention.

use super::{at, barrier, beyond, lea, load, store};
use crate::abi::{self, Location, Passing, Signature};
use crate::job::Job;
use crate::machine::Operand::{Clobbers, Def, FixedDef, FixedUse, Use};
use crate::machine::reg::{R10, RCX, RDI, RSI, RegSet};
use crate::machine::{
    Address, Base, Builder, Call, Callee, Catch, Effect, Inst, Kind, Operand, Reg, Symbol,
};
use crate::types::Type;
use cranelift_codegen::ir::{self, ExceptionTableItem, ExternalName, InstructionData as Data};
use cranelift_codegen::isa::CallConv;
use cranelift_codegen::{CodegenError, CodegenResult};
use smallvec::SmallVec;

/// A larger `sarg` is copied by `rep movsb`, whose start-up time then matters less.
const MAX_UNROLLED_COPY: u32 = 256;

const OUTGOING: Address = Address::new(Base::OutgoingArgs, 0);

type Operands = SmallVec<[Operand; 3]>;

/// The function to call, and the register that holds its address if it is indirect.
type Destination = (Callee, Option<Reg>);

/// Selects any of CLIF's call instructions.
pub fn lower(
    b: &mut Builder,
    job: Job,
    inst: ir::Inst,
    signature: ir::SigRef,
    args: &[Reg],
    results: &[Reg],
) -> CodegenResult<()> {
    let dfg = &job.func.dfg;
    let data = &dfg.insts[inst];
    let (destination, args, patchable) = match *data {
        Data::Call { func_ref, .. } | Data::TryCall { func_ref, .. } => {
            let function = &dfg.ext_funcs[func_ref];
            let destination = named(b, job, function.name.clone(), function.colocated);
            (destination, args, function.patchable)
        }
        _ => ((Callee::Indirect, Some(args[0])), &args[1..], false),
    };
    let mut site = Site::new(job, &dfg.signatures[signature], destination)?;
    if let Some(callee) = job.callee(inst) {
        site.at_risk = RegSet(callee.destroyed);
        let has_records =
            dfg.user_stack_map_entries(inst).is_some() || !job.func.debug_tags.get(inst).is_empty();
        site.is_light = callee.is_light() && !has_records && job.stack_limit().is_none();
    }
    if data.opcode().is_return() {
        return site.tail_call(b, args);
    }
    let table = data.exception_table();
    let table = table.map(|table| &dfg.exception_tables[table]);
    site.call(b, args, results, table, patchable, Effect::Barrier);
    Ok(())
}

/// Calls a library function that computes `result` from `args` alone.
pub fn libcall(
    b: &mut Builder,
    job: Job,
    libcall: ir::LibCall,
    args: &[Reg],
    result: Reg,
) -> CodegenResult<()> {
    let flags = &job.target.flags;
    let convention = CallConv::for_libcall(flags, CallConv::triple_default(&job.target.triple));
    let name = ExternalName::LibCall(libcall);
    let destination = named(b, job, name, flags.use_colocated_libcalls());
    let signature = libcall.signature(convention, ir::types::I64);
    let site = Site::new(job, &signature, destination)?;
    // A callee that uses the argument area must not come between another call's stores.
    let effect = match site.signature.arg_bytes {
        0 => Effect::None,
        _ => Effect::Barrier,
    };
    site.call(b, args, &[result], None, false, effect);
    Ok(())
}

fn named(b: &mut Builder, job: Job, name: ExternalName, colocated: bool) -> Destination {
    let symbol = b.function.symbols.push(Symbol {
        name,
        offset: 0,
        colocated,
    });
    if colocated {
        return (Callee::Near(symbol), None);
    }
    if job.target.flags.is_pic() {
        return (Callee::Got(symbol), None);
    }
    let address = b.new_reg(Type::I64);
    b.push(Inst::new(Kind::SymbolAddress(symbol), [Def(address)]));
    (Callee::Indirect, Some(address))
}

struct Site<'a> {
    job: Job<'a>,
    convention: CallConv,
    signature: Signature,
    callee: Callee,
    address: Option<Reg>,
    /// The registers that the callee is not known to leave alone.
    at_risk: RegSet,
    is_light: bool,
}

impl<'a> Site<'a> {
    fn new(job: Job<'a>, clif: &ir::Signature, to: Destination) -> CodegenResult<Site<'a>> {
        Ok(Site {
            job,
            convention: clif.call_conv,
            signature: Signature::new(clif, job.target)?,
            callee: to.0,
            address: to.1,
            at_risk: abi::allocatable(job),
            is_light: false,
        })
    }

    /// The bottom of the frame holds the arguments, then the results, then exception contexts.
    fn call(
        &self,
        b: &mut Builder,
        args: &[Reg],
        results: &[Reg],
        table: Option<&ir::ExceptionTableData>,
        patchable: bool,
        effect: Effect,
    ) {
        let signature = &self.signature;
        let (args, contexts) = args.split_at(signature.args.len());
        let (results, payloads) = results.split_at(signature.results.len());
        let result_area = beyond(OUTGOING, signature.arg_bytes);
        let mut outgoing_bytes = signature.arg_bytes + signature.result_bytes;

        let mut operands = Operands::with_capacity(args.len() + results.len() + 2);
        if let Some(address) = self.address {
            operands.push(Use(address));
        }
        for (source, offset, size) in self.structs(args) {
            copy_struct(b, beyond(OUTGOING, offset), source, size);
        }
        self.pass(b, args, OUTGOING, &mut operands);
        if let Some(location) = signature.result_area {
            let pointer = b.new_reg(Type::I64);
            b.push(lea(pointer, result_area));
            put(b, Type::I64, pointer, location, OUTGOING, &mut operands);
        }
        let handlers = table.map(|table| catches(b, table, contexts, &mut outgoing_bytes));
        let frame = &mut b.function.frame;
        frame.outgoing_bytes = frame.outgoing_bytes.max(outgoing_bytes);
        frame.makes_calls = true;

        let mut afterwards = Vec::new();
        let payloads = || payloads.iter().copied().zip(abi::PAYLOADS);
        payloads().for_each(|(reg, real)| operands.push(FixedDef(reg, real)));
        for (place, &result) in signature.results.iter().zip(results) {
            match place.location {
                Location::Reg(real) => match payloads().find(|payload| payload.1 == real) {
                    Some((shared, _)) => {
                        afterwards.push(Inst::new(Kind::Copy, [Def(result), Use(shared)]));
                    }
                    None => operands.push(FixedDef(result, real)),
                },
                Location::Stack(offset) => {
                    afterwards.push(load(place.ty, result, beyond(result_area, offset)));
                }
            }
        }
        let mut clobbered =
            abi::clobbered(self.job, self.convention, table.is_some()) & self.at_risk;
        for operand in &operands {
            if let FixedDef(_, real) = *operand {
                clobbered = clobbered - RegSet::only(real);
            }
        }
        operands.push(Clobbers(clobbered));

        let pops = abi::callee_pops(self.job, self.convention);
        let call = Call {
            callee: self.callee,
            callee_pops: if pops { signature.arg_bytes } else { 0 },
            patchable,
            is_light: self.is_light,
            handlers,
        };
        b.push(Inst {
            operands,
            effect,
            ..Inst::new(Kind::Call(Box::new(call)), [])
        });
        match (table, b.last_successor) {
            (Some(_), Some(normal)) => {
                b.function.blocks[normal].insts.splice(..0, afterwards);
            }
            _ => afterwards.into_iter().for_each(|inst| b.push(inst)),
        }
    }

    fn tail_call(&self, b: &mut Builder, args: &[Reg]) -> CodegenResult<()> {
        let bytes = self.signature.arg_bytes;
        let frame = &mut b.function.frame;
        frame.tail_call_bytes = frame.tail_call_bytes.max(bytes);
        let start = frame.incoming_bytes as i32 - bytes as i32;
        let area = Address::new(Base::IncomingArgs, start);

        // The epilogue restores no r10, and no argument is passed in it.
        let address = self.address.map(|reg| FixedUse(reg, R10));
        let mut operands: Operands = address.into_iter().collect();
        let result_area = match (self.signature.result_area, frame.result_area) {
            (Some(location), Some(own)) => Some((own, location)),
            (None, _) => None,
            (Some(_), None) => {
                let reason = "a tail call whose results differ from its caller's";
                return Err(CodegenError::Unsupported(reason.into()));
            }
        };
        // A struct may lie in the area that is about to be overwritten, so all go by way of
        // the bottom of the frame.
        for (source, offset, size) in self.structs(args) {
            copy_struct(b, beyond(OUTGOING, offset), source, size);
            let frame = &mut b.function.frame;
            frame.outgoing_bytes = frame.outgoing_bytes.max(bytes);
        }
        for (_, offset, size) in self.structs(args) {
            copy_struct(b, beyond(area, offset), beyond(OUTGOING, offset), size);
        }
        self.pass(b, args, area, &mut operands);
        if let Some((own, location)) = result_area {
            put(b, Type::I64, own, location, area, &mut operands);
        }
        b.push(barrier(Kind::TailCall(self.callee, bytes), operands));
        Ok(())
    }

    /// The source, offset and size of each `sarg`.
    fn structs(&self, args: &[Reg]) -> impl Iterator<Item = (Address, u32, u32)> {
        let places = self.signature.args.iter().zip(args);
        places.filter_map(|(place, &arg)| match (place.location, place.passing) {
            (Location::Stack(offset), Passing::Struct(size)) => Some((at(arg), offset, size)),
            _ => None,
        })
    }

    /// Passes every argument but the structs.
    fn pass(&self, b: &mut Builder, args: &[Reg], area: Address, operands: &mut Operands) {
        for (place, &arg) in self.signature.args.iter().zip(args) {
            let (ty, reg) = match place.passing {
                Passing::Value => (place.stored, arg),
                Passing::Struct(_) => continue,
                Passing::Reference(offset) => {
                    let pointer = b.new_reg(Type::I64);
                    b.push(store(place.ty, beyond(area, offset), arg));
                    b.push(lea(pointer, beyond(area, offset)));
                    (Type::I64, pointer)
                }
            };
            put(b, ty, reg, place.location, area, operands);
        }
    }
}

fn put(b: &mut Builder, ty: Type, reg: Reg, to: Location, area: Address, operands: &mut Operands) {
    match to {
        Location::Reg(real) => operands.push(FixedUse(reg, real)),
        Location::Stack(offset) => b.push(store(ty, beyond(area, offset), reg)),
    }
}

/// Translates an exception table. Its contexts are stored at `offset`, which is advanced: the
/// unwinder reads them from the stack.
fn catches(
    b: &mut Builder,
    table: &ir::ExceptionTableData,
    contexts: &[Reg],
    offset: &mut u32,
) -> Box<[Catch]> {
    let mut next = *offset;
    for &context in contexts {
        b.push(store(Type::I64, beyond(OUTGOING, *offset), context));
        *offset += 8;
    }
    let translate = |item| match item {
        ExceptionTableItem::Tag(tag, _) => Catch::Tag(tag),
        ExceptionTableItem::Default(_) => Catch::All,
        ExceptionTableItem::Context(_) => {
            next += 8;
            Catch::Context(next - 8)
        }
    };
    table.items().map(translate).collect()
}

/// Copies a multiple of 8 bytes between places that do not overlap.
fn copy_struct(b: &mut Builder, to: Address, from: Address, size: u32) {
    if size > MAX_UNROLLED_COPY {
        let [target, source] = [to, from].map(|address| {
            let pointer = b.new_reg(Type::I64);
            b.push(lea(pointer, address));
            pointer
        });
        let count = b.constant(Type::I64, size.into());
        let operands = [
            FixedUse(target, RDI),
            FixedUse(source, RSI),
            FixedUse(count, RCX),
            Clobbers(RegSet::of(&[RDI, RSI, RCX])),
        ];
        return b.push(barrier(Kind::CopyBytes, operands));
    }
    for offset in (0..size).step_by(16) {
        let ty = match size - offset {
            8 => Type::I64,
            _ => Type::I64X2,
        };
        let piece = b.new_reg(ty);
        b.push(load(ty, piece, beyond(from, offset)));
        b.push(store(ty, beyond(to, offset), piece));
    }
}
