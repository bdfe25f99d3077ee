//! Stands in for `gantry_x64::jit`.

use crate::{ON_GANTRY, record};
use cpu_time::ThreadTime;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::{Context, ir::Signature, isa::TargetIsa};
use cranelift_module::{
    DataDescription, DataId, FuncId, Linkage, Module, ModuleDeclarations, ModuleReloc, ModuleResult,
};
pub use gantry_x64::jit::*;

pub enum JITModule {
    Stock(cranelift_jit::JITModule),
    Gantry(gantry_x64::jit::JITModule),
}

macro_rules! either {
    ($self:ident.$method:ident($($arg:expr),*)) => {
        match $self {
            JITModule::Stock(module) => module.$method($($arg),*),
            JITModule::Gantry(module) => module.$method($($arg),*),
        }
    };
}

impl JITModule {
    pub fn new(builder: JITBuilder) -> JITModule {
        match *ON_GANTRY {
            true => JITModule::Gantry(gantry_x64::jit::JITModule::new(builder)),
            false => JITModule::Stock(cranelift_jit::JITModule::new(builder)),
        }
    }

    pub fn finalize_definitions(&mut self) -> ModuleResult<()> {
        either!(self.finalize_definitions())
    }

    pub fn get_finalized_function(&self, id: FuncId) -> *const u8 {
        either!(self.get_finalized_function(id))
    }

    /// # Safety
    ///
    /// None of the module's functions is running, and none is called afterwards.
    pub unsafe fn free_memory(self) {
        // SAFETY: the caller has made the same promise about the generated code.
        unsafe { either!(self.free_memory()) }
    }
}

macro_rules! forward {
    ($(fn $name:ident($($arg:ident: $ty:ty),*) -> $result:ty;)*) => {$(
        fn $name(&mut self, $($arg: $ty),*) -> ModuleResult<$result> {
            either!(self.$name($($arg),*))
        }
    )*};
}

impl Module for JITModule {
    fn isa(&self) -> &dyn TargetIsa {
        either!(self.isa())
    }

    fn declarations(&self) -> &ModuleDeclarations {
        either!(self.declarations())
    }

    fn define_function_with_control_plane(
        &mut self,
        id: FuncId,
        context: &mut Context,
        control: &mut ControlPlane,
    ) -> ModuleResult<()> {
        let start = ThreadTime::now();
        either!(self.define_function_with_control_plane(id, context, control))?;
        record(
            start,
            context.compiled_code().expect("it was just compiled"),
        );
        Ok(())
    }

    forward! {
        fn declare_function(name: &str, linkage: Linkage, signature: &Signature) -> FuncId;
        fn declare_anonymous_function(signature: &Signature) -> FuncId;
        fn declare_data(name: &str, linkage: Linkage, writable: bool, tls: bool) -> DataId;
        fn declare_anonymous_data(writable: bool, tls: bool) -> DataId;
        fn define_function_bytes(id: FuncId, align: u64, code: &[u8], relocs: &[ModuleReloc]) -> ();
        fn define_data(id: DataId, data: &DataDescription) -> ();
    }
}
