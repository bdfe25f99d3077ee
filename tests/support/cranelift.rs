//! Making an ISA, and compiling CLIF text through the library.

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{CompiledCode, Context};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};

pub const LINUX: &str = "x86_64-unknown-linux-gnu";

pub fn flags(values: &[(&str, &str)]) -> settings::Flags {
    let mut builder = settings::builder();
    for (name, value) in values {
        builder.set(name, value).unwrap();
    }
    settings::Flags::new(builder)
}

pub fn stock(triple: &str, values: &[(&str, &str)]) -> OwnedTargetIsa {
    let builder = isa::lookup_by_name(triple).unwrap();
    builder.finish(flags(values)).unwrap()
}

pub fn context(text: &str) -> Context {
    Context::for_function(cranelift_reader::parse_functions(text).unwrap().remove(0))
}

pub fn by_gantry(text: &str, isa: &OwnedTargetIsa) -> CompiledCode {
    let mut context = context(text);
    gantry_x64::compile(&mut context, &**isa).unwrap().clone()
}

pub fn by_isa(text: &str, isa: &OwnedTargetIsa) -> CompiledCode {
    let mut context = context(text);
    let code = context.compile(&**isa, &mut ControlPlane::default());
    code.unwrap().clone()
}

/// Puts code that has no relocations in executable memory, for good.
pub fn load(code: &CompiledCode) -> *const u8 {
    assert!(code.buffer.relocs().is_empty());
    let mut jit = JITModule::new(JITBuilder::new(default_libcall_names()).unwrap());
    let id = jit
        .declare_anonymous_function(&jit.make_signature())
        .unwrap();
    jit.define_function_bytes(id, 16, code.code_buffer(), &[])
        .unwrap();
    jit.finalize_definitions().unwrap();
    jit.get_finalized_function(id)
}

/// The source location that is recorded for an offset in the code.
pub fn source_location(code: &CompiledCode, offset: u32) -> u32 {
    let mut ranges = code.buffer.get_srclocs_sorted().iter();
    let range = ranges.find(|range| (range.start..range.end).contains(&offset));
    let location = range.unwrap().loc;
    #[cfg(cranelift_137)]
    let location = location.as_abs();
    location.bits()
}
