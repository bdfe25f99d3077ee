//! Callers that pass arguments from memory and store the results there.

use crate::cli::compiler::Compiled;
use crate::cli::compiler::Compiler;
use crate::cli::setup::Setup;
use anyhow::{Result, ensure};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{
    AbiParam, Function, InstBuilder, MemFlagsData, Signature, UserFuncName, types,
};
use cranelift_codegen::isa::{CallConv, TargetIsa};
use cranelift_module::{FuncId, ModuleReloc};
use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

/// The settings that change a calling convention.
const ABI_SETTINGS: [&str; 3] = [
    "enable_llvm_abi_extensions",
    "enable_multi_ret_implicit_sret",
    "enable_pinned_reg",
];

/// Room for one argument or result.
#[derive(Clone)]
#[repr(C, align(16))]
pub struct Slot(pub [u8; 16]);

pub struct Trampoline {
    pub bytes: Vec<u8>,
    /// Stock copies a struct argument by a call of `memcpy`.
    pub relocations: Vec<ModuleReloc>,
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    stock: bool,
    settings: Vec<String>,
    callee: Signature,
}

thread_local! {
    /// A file is run under many settings, and one trampoline serves them all.
    static CACHE: RefCell<HashMap<Key, Rc<Trampoline>>> = RefCell::default();
}

/// `fn(callee, slots)`.
pub fn signature() -> Signature {
    Signature {
        params: vec![AbiParam::new(types::I64); 2],
        ..Signature::new(CallConv::SystemV)
    }
}

pub fn compile(
    compiler: &Compiler,
    isa: &dyn TargetIsa,
    callee: &Signature,
) -> Result<Rc<Trampoline>> {
    let settings = isa
        .flags()
        .iter()
        .filter(|setting| ABI_SETTINGS.contains(&setting.name));
    let key = Key {
        stock: matches!(compiler, Compiler::Stock),
        settings: settings.map(|setting| setting.to_string()).collect(),
        callee: callee.clone(),
    };
    if let Some(trampoline) = CACHE.with_borrow(|cache| cache.get(&key).cloned()) {
        return Ok(trampoline);
    }
    for param in callee.params.iter().chain(&callee.returns) {
        let ty = param.value_type;
        ensure!(
            !ty.is_dynamic_vector() && ty.bytes() <= 16,
            "a {ty} cannot be passed in or out"
        );
    }
    let isa = Setup::default().with(&key.settings).isa()?;
    let Compiled { func, code } = compiler.compile(build(callee), &*isa)?;
    let relocate = |reloc| ModuleReloc::from_mach_reloc(reloc, &func, FuncId::from_u32(0));
    let trampoline = Rc::new(Trampoline {
        bytes: code.code_buffer().to_vec(),
        relocations: code.buffer.relocs().iter().map(relocate).collect(),
    });
    CACHE.with_borrow_mut(|cache| cache.insert(key, trampoline.clone()));
    Ok(trampoline)
}

fn build(callee: &Signature) -> Function {
    let mut func = Function::with_name_signature(UserFuncName::testcase("trampoline"), signature());
    let block = func.dfg.make_block();
    let [address, slots] = [(); 2].map(|()| func.dfg.append_block_param(block, types::I64));
    let imported = func.import_signature(callee.clone());
    let mut at = FuncCursor::new(&mut func);
    at.insert_block(block);

    let offsets = || (0..).step_by(size_of::<Slot>());
    // A load that may trap is never narrowed, so the slot's noise reaches the register.
    let flags = MemFlagsData::new();
    let args = callee
        .params
        .iter()
        .zip(offsets())
        .map(|(param, offset): (_, i32)| {
            let ty = param.value_type;
            if ty.is_int() && ty.bits() < 64 {
                let word = at.ins().load(types::I64, flags, slots, offset);
                at.ins().ireduce(ty, word)
            } else {
                at.ins().load(ty, flags, slots, offset)
            }
        });
    let args: Vec<_> = args.collect();
    let call = at.ins().call_indirect(imported, address, &args);
    let results = at.func.dfg.inst_results(call).to_vec();
    for (result, offset) in results.into_iter().zip(offsets()) {
        at.ins().store(flags, result, slots, offset);
    }
    at.ins().return_(&[]);
    func
}
