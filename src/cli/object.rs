//! Writes compiled functions as an object file.

use super::batch::Batch;
use super::compiler::Compiled;
use super::input::Input;
use super::panic::in_cranelift;
use super::symbols::Symbols;
use anyhow::{Context as _, Result, bail};
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::entity::EntityRef;
use cranelift_module::{FuncId, ModuleReloc, ModuleRelocTarget, default_libcall_names};
use cranelift_object::{ObjectBuilder, ObjectModule, ObjectProduct};
use target_lexicon::BinaryFormat;

pub fn write(
    inputs: &[Input],
    functions: &[Compiled],
    symbols: &Symbols,
    batch: &Batch,
) -> Result<Vec<u8>> {
    let Input {
        isa,
        definition: first,
    } = &inputs[0];
    if let Some(other) = inputs
        .iter()
        .find(|input| input.isa.triple() != isa.triple())
    {
        bail!(
            "{first} is for {}, but {} is for {}; choose one with --target",
            isa.triple(),
            other.definition,
            other.isa.triple()
        );
    }
    let builder = ObjectBuilder::new(isa.clone(), "gantry", default_libcall_names())
        .with_context(|| format!("cannot write an object for {}", isa.triple()))?;
    let mut module = crate::wrap(ObjectModule::new(builder));
    symbols.declare(&mut module)?;
    // ELF alone lets the dynamic linker put another function, or its own code, in a call's way.
    let is_elf = isa.triple().binary_format == BinaryFormat::Elf;
    let mut bound = Vec::new();
    for ((caller, compiled), input) in (0..).map(FuncId::from_u32).zip(functions).zip(inputs) {
        let keeps = |relocation: &ModuleReloc| {
            let relied_on =
                |callee: &FuncId| is_elf && batch.relies(caller.index(), callee.index());
            let callee = callee_of(relocation).filter(relied_on);
            bound.extend(callee.map(|callee| (caller, relocation.offset, callee)));
            callee.is_none()
        };
        in_cranelift("object writer", || {
            Ok(module.define_compiled(caller, &compiled.func, &compiled.code, keeps)?)
        })
        .flatten()
        .with_context(|| input.definition.to_string())?;
    }
    let mut product = in_cranelift("object writer", || module.finish())?;
    for (caller, offset, callee) in bound {
        bind(&mut product, caller, offset, callee)?;
    }
    Ok(in_cranelift("object writer", || product.emit())??)
}

fn callee_of(relocation: &ModuleReloc) -> Option<FuncId> {
    match (relocation.kind, &relocation.name) {
        (
            Reloc::X86CallPCRel4,
            &ModuleRelocTarget::User {
                namespace: 0,
                index,
            },
        ) => Some(FuncId::from_u32(index)),
        _ => None,
    }
}

/// Fills in a call's displacement. All functions are in one section.
fn bind(product: &mut ObjectProduct, caller: FuncId, offset: u32, callee: FuncId) -> Result<()> {
    let [from, to] = [caller, callee].map(|id| product.object.symbol(product.function_symbol(id)));
    let section = from.section.id().context("a function is in no section")?;
    let field = from.value as usize + offset as usize;
    let distance = i32::try_from(to.value as i64 - (field as i64 + 4))
        .context("the object has more than 2 GiB of code")?;
    let text = product.object.section_mut(section).data_mut();
    text[field..field + 4].copy_from_slice(&distance.to_le_bytes());
    Ok(())
}
