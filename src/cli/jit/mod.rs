//! Runs compiled functions in this process, and tells returns, traps and crashes apart.
//!
//! The code is trusted as far as any native code is: it can write wherever it likes.

#![cfg_attr(
    not(all(target_arch = "x86_64", target_os = "linux")),
    allow(dead_code)
)]

#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod linux;
mod trampoline;

use super::batch::{Batch, Unit};
use super::compiler::Compiled;
use super::compiler::Compiler;
use super::panic::in_cranelift;
use super::setup::{self, Setup};
use super::symbols::{self, Symbols};
use crate::cranelift::release;
use crate::emit::code::CallSite;
use anyhow::{Context as _, Result, bail, ensure};
use cranelift_codegen::data_value::{DataValue, DisplayDataValues};
use cranelift_codegen::ir::{ExternalName, Function, Signature, TrapCode, UserExternalName};
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use cranelift_jit::{ArenaMemoryProvider, JITBuilder, JITModule};
use cranelift_module::{FuncId, Module, ModuleReloc, ModuleRelocTarget, default_libcall_names};
use std::collections::hash_map::{Entry, HashMap};
use std::fmt::{self, Display};
use std::ops::Range;
use std::rc::Rc;
use target_lexicon::Triple;
use trampoline::{Slot, Trampoline};

/// Stands in for a function that did not compile, so that the others can still run.
const UD2: &[u8] = &[0x0f, 0x0b];

/// The unused bytes of an argument's slot. They end up above a narrow argument in its
/// register, where no callee may rely on them.
const NOISE: u8 = 0xa5;

/// What running code takes that depends on the operating system.
struct Host {
    /// Has the trampoline at the first address call the second, with the arguments in the slots.
    call: fn(&Jit, usize, usize, &mut [Slot]) -> Result<(), Outcome>,
    /// The address of a function or object that generated code may import.
    lookup: fn(&str) -> Option<*const u8>,
}

fn host() -> Result<Host> {
    cfg_select! {
        all(target_arch = "x86_64", target_os = "linux") => Ok(linux::HOST),
        _ => bail!("running code needs x86-64 Linux"),
    }
}

/// How a call ended.
#[derive(Debug)]
pub enum Outcome {
    Returned(Vec<DataValue>),
    /// A fault at an instruction that the trap table lists.
    Trapped(TrapCode),
    /// Any other fault, or a breach of the calling convention.
    Crashed(String),
}

impl Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Outcome::Returned(values) => DisplayDataValues(values).fmt(f),
            Outcome::Trapped(code) => write!(f, "trap {code}"),
            Outcome::Crashed(how) => write!(f, "a crash: {how}"),
        }
    }
}

/// The backend settings of `setup`, adapted to running on this machine. Fails if the CPU
/// lacks one of its features.
pub fn isa(setup: &Setup) -> Result<OwnedTargetIsa> {
    let mut setup = setup
        .clone()
        .with(&["is_pic=false", "use_colocated_libcalls=false"]);
    if setup.triple.architecture == Triple::host().architecture {
        setup.triple = Triple::host();
    }
    let isa = setup.isa()?;
    check_host(&*isa)?;
    Ok(isa)
}

/// Says why this machine cannot run code for `isa`, if it cannot.
pub fn check_host(isa: &dyn TargetIsa) -> Result<()> {
    host()?;
    let architecture = isa.triple().architecture;
    if architecture != Triple::host().architecture {
        bail!("this machine cannot run {architecture}");
    }
    let native = Setup::default().on_cpu("native").isa()?;
    match setup::features(isa).find(|feature| !setup::has(&*native, feature)) {
        Some(feature) => bail!("this CPU lacks {feature}"),
        None => Ok(()),
    }
}

/// Functions in executable memory, which may call each other and the C library by name.
pub struct Jit {
    /// Present until the memory is freed.
    module: Option<JITModule>,
    functions: Vec<Loaded>,
    host: Host,
}

struct Loaded {
    name: String,
    signature: Signature,
    /// Absent if the function did not compile.
    code: Option<Code>,
}

struct Code {
    addresses: Range<usize>,
    trampoline: usize,
    traps: Vec<(u32, TrapCode)>,
    call_sites: Vec<CallSite>,
}

impl Jit {
    /// Compiles and loads `functions`. `isa` comes from [`isa`].
    pub fn new(compiler: &Compiler, isa: &OwnedTargetIsa, functions: Vec<Function>) -> Result<Jit> {
        let names: Vec<_> = functions.iter().map(|func| func.name.to_string()).collect();
        let place = |index: usize| names[index].clone();
        Jit::with(compiler, isa, functions, place, |index, func| {
            compiler
                .compile(func, &**isa)
                .with_context(|| place(index))
                .map(Some)
        })
    }

    /// As [`Jit::new`], but `compile` compiles each function, given its index, and may leave
    /// it out. `place` describes a function for an error message.
    pub fn with(
        compiler: &Compiler,
        isa: &OwnedTargetIsa,
        mut functions: Vec<Function>,
        place: impl Fn(usize) -> String,
        mut compile: impl FnMut(usize, Unit) -> Result<Option<Compiled>>,
    ) -> Result<Jit> {
        let host = host()?;
        compiler.inline(&mut functions, &**isa)?;
        let batch = Batch::new(&functions);
        let symbols = Symbols::link(&mut functions, &place)?;
        let loaded = Vec::from_iter(functions.iter().map(|func| Loaded {
            name: func.name.to_string(),
            signature: func.signature.clone(),
            code: None,
        }));
        let mut compiled = Vec::from_iter(functions.iter().map(|_| None));
        let mut size = 0;
        for &index in batch.waves.iter().flatten() {
            let mut func = std::mem::replace(&mut functions[index], Function::new());
            make_imports_far(&mut func, &symbols);
            if let Some(one) = compile(index, batch.unit(index, func))? {
                check_imports(&one, &symbols, &host).with_context(|| place(index))?;
                let trampoline = trampoline::compile(compiler, &**isa, &loaded[index].signature)
                    .with_context(|| format!("{}: cannot compile a caller", place(index)))?;
                size += one.code.code_buffer().len() + trampoline.bytes.len();
                compiled[index] = Some((one, trampoline));
            }
        }

        // One arena keeps every function within reach of a near call.
        let alignment = 1 << isa.flags().log2_min_function_alignment().max(7);
        let arena = ArenaMemoryProvider::new_with_size(
            size + (loaded.len() + 1) * 2 * alignment + (1 << 16),
        )?;
        let mut builder = JITBuilder::with_isa(isa.clone(), default_libcall_names());
        builder.memory_provider(Box::new(arena));
        builder.symbol_lookup_fn(Box::new(host.lookup));
        let mut jit = Jit {
            module: Some(JITModule::new(builder)),
            functions: loaded,
            host,
        };
        in_cranelift("JIT", || jit.load(&symbols, &compiled))??;
        Ok(jit)
    }

    fn load(
        &mut self,
        symbols: &Symbols,
        compiled: &[Option<(Compiled, Rc<Trampoline>)>],
    ) -> Result<()> {
        let module = self
            .module
            .as_mut()
            .expect("the module lives until the drop");
        symbols.declare(module)?;
        let mut trampolines = HashMap::new();
        for (id, parts) in (0..).map(FuncId::from_u32).zip(compiled) {
            let Some((one, trampoline)) = parts else {
                module.define_function_bytes(id, 1, UD2, &[])?;
                continue;
            };
            crate::wrap(&mut *module).define_compiled(id, &one.func, &one.code, |_| true)?;
            if let Entry::Vacant(entry) = trampolines.entry(Rc::as_ptr(trampoline)) {
                let id = module.declare_anonymous_function(&trampoline::signature())?;
                module.define_function_bytes(id, 16, &trampoline.bytes, &trampoline.relocations)?;
                entry.insert(id);
            }
        }
        module.finalize_definitions()?;

        let address = |id| module.get_finalized_function(id).expose_provenance();
        for ((id, parts), function) in (0..)
            .map(FuncId::from_u32)
            .zip(compiled)
            .zip(&mut self.functions)
        {
            function.code = parts.as_ref().map(|(one, trampoline)| {
                let code = &one.code;
                Code {
                    addresses: address(id)..address(id) + code.code_buffer().len(),
                    trampoline: address(trampolines[&Rc::as_ptr(trampoline)]),
                    traps: code
                        .buffer
                        .traps()
                        .iter()
                        .map(|trap| (trap.offset, trap.code))
                        .collect(),
                    call_sites: release::call_sites(code).collect(),
                }
            });
        }
        Ok(())
    }

    /// Whether the function at `index` was compiled.
    pub fn has(&self, index: usize) -> bool {
        self.functions[index].code.is_some()
    }

    /// Calls the function at `index`, which must have been compiled.
    pub fn call(&self, index: usize, args: &[DataValue]) -> Outcome {
        let Loaded {
            signature, code, ..
        } = &self.functions[index];
        let code = code.as_ref().expect("the function was compiled");
        assert_eq!(args.len(), signature.params.len());
        let mut slots = vec![Slot([NOISE; 16]); args.len().max(signature.returns.len())];
        for (arg, slot) in args.iter().zip(&mut slots) {
            arg.write_to_slice_ne(&mut slot.0);
        }
        match (self.host.call)(self, code.trampoline, code.addresses.start, &mut slots) {
            Ok(()) => {
                let results = slots.iter().zip(&signature.returns);
                let read = results.map(|(slot, result)| {
                    DataValue::read_from_slice_ne(&slot.0, result.value_type)
                });
                Outcome::Returned(read.collect())
            }
            Err(outcome) => outcome,
        }
    }

    /// The function that holds `address`, and the offset into it.
    fn find(&self, address: usize) -> Option<(&str, &Code, u32)> {
        self.functions.iter().find_map(|function| {
            let code = function
                .code
                .as_ref()
                .filter(|code| code.addresses.contains(&address))?;
            Some((
                &*function.name,
                code,
                (address - code.addresses.start) as u32,
            ))
        })
    }
}

impl Drop for Jit {
    fn drop(&mut self) {
        if let Some(module) = self.module.take() {
            // SAFETY: the code runs only inside `call`, which borrows `self`.
            unsafe { module.free_memory() }
        }
    }
}

/// The C library lies more than 2 GiB away, whatever the function says.
fn make_imports_far(func: &mut Function, symbols: &Symbols) {
    for (name, colocated, _) in symbols::names_mut(&mut func.stencil) {
        *colocated &= match *name {
            ExternalName::User(name) => !symbols.is_import(&func.params.user_named_funcs()[name]),
            _ => false,
        };
    }
}

/// The JIT panics on a symbol that it cannot find, so look for each one first.
fn check_imports(compiled: &Compiled, symbols: &Symbols, host: &Host) -> Result<()> {
    for reloc in compiled.code.buffer.relocs() {
        let name =
            match ModuleReloc::from_mach_reloc(reloc, &compiled.func, FuncId::from_u32(0)).name {
                ModuleRelocTarget::User { namespace, index } => {
                    let number = UserExternalName::new(namespace, index);
                    match symbols.name(&number) {
                        Some(name) if symbols.is_import(&number) => name.to_owned(),
                        _ => continue,
                    }
                }
                ModuleRelocTarget::LibCall(call) => default_libcall_names()(call),
                ModuleRelocTarget::KnownSymbol(name) => bail!("%{name} needs a linker"),
                ModuleRelocTarget::FunctionOffset(..) => continue,
            };
        ensure!(
            (host.lookup)(&name).is_some(),
            "`{name}` is defined neither in the file nor in the C library"
        );
    }
    Ok(())
}
