//! A `Module` that defines its functions through Gantry.

use super::backend::is_x86_64;
#[cfg(cranelift_object)]
use super::eh_frame::EhFrame;
use super::{Backend, release};
use crate::call_graph::{CallGraph, Name};
use crate::inline::{Library, Member};
use crate::summary::{Callees, Summary};
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::{
    ExternalName, FuncRef, Function, GlobalValue, Signature, UserExternalName,
};
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use cranelift_codegen::{CodegenError, CodegenResult, CompiledCode, Context};
use cranelift_module::{
    DataDescription, DataId, FuncId, FuncOrDataId, Linkage, Module, ModuleDeclarations,
    ModuleError, ModuleReloc, ModuleResult,
};
#[cfg(cranelift_object)]
use cranelift_object::{ObjectModule, ObjectProduct};
use rustc_hash::FxHashMap;
use std::any::type_name;
use std::ops::Deref;

/// Makes an `ObjectModule`, a `JITModule` or a `&mut` of one define its functions through Gantry.
///
/// ```
/// use cranelift_codegen::{Context, isa, settings};
/// use cranelift_module::{Linkage, Module, default_libcall_names};
/// use cranelift_object::{ObjectBuilder, ObjectModule};
///
/// let flags = settings::Flags::new(settings::builder());
/// let isa = isa::lookup_by_name("x86_64-unknown-linux-gnu")?.finish(flags)?;
/// let builder = ObjectBuilder::new(isa, "example", default_libcall_names())?;
/// let mut module = gantry_x64::wrap(ObjectModule::new(builder));
///
/// let text = "function %nothing() system_v {
///             block0:
///                 return
///             }";
/// let mut context = Context::for_function(cranelift_reader::parse_functions(text)?.remove(0));
/// let id = module.declare_function("nothing", Linkage::Export, &context.func.signature)?;
/// module.define_function(id, &mut context)?;
///
/// let object = module.finish().emit()?;
/// assert!(object.starts_with(b"\x7fELF"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn wrap<M: Module>(module: M) -> Wrapped<M> {
    Backend::default().wrap(module)
}

impl Backend {
    /// As [`wrap`], with this backend's options.
    pub fn wrap<M: Module>(&self, module: M) -> Wrapped<M> {
        Wrapped {
            isa: self.isa_like(module.isa()),
            backend: self.clone(),
            library: Library::default(),
            summaries: FxHashMap::default(),
            #[cfg(cranelift_object)]
            eh_frame: EhFrame::default(),
            inner: module,
        }
    }

    #[cfg(cranelift_137)]
    fn isa_like(&self, isa: &dyn TargetIsa) -> Option<OwnedTargetIsa> {
        is_x86_64(isa).then(|| {
            let builder = cranelift_codegen::isa::Builder::from_target_isa(isa);
            let stock = builder.finish(isa.flags().clone());
            self.isa(stock.expect("these settings made an ISA before"))
        })
    }

    #[cfg(not(cranelift_137))]
    fn isa_like(&self, _: &dyn TargetIsa) -> Option<OwnedTargetIsa> {
        None
    }
}

/// A [`Module`] whose functions Gantry compiles. [`wrap`] makes one.
///
/// After `define_function`, [`Context::compiled_code`] holds Gantry's code and its metadata.
/// Methods of the inner module that take `&self` can be called directly. With the feature `jit`, so
/// can all of a `JITModule`'s. Otherwise use [`into_inner`](Self::into_inner), or wrap a `&mut` for
/// as long as functions are being defined.
///
/// # Limits
///
/// The inner module gets each function as bytes and relocations, which leaves out exception
/// tables. An `ObjectModule` has no use for them. With any other module, defining a function
/// that has exception handlers is an error, unless the module's own ISA is Gantry's.
///
/// Before Cranelift 0.137, [`Module::isa`] is still Cranelift's own backend, so pass it to
/// [`compile`](crate::compile) and not to [`Context::compile`].
pub struct Wrapped<M> {
    pub(super) inner: M,
    backend: Backend,
    library: Library,
    /// Of the functions that calls are sure to reach.
    summaries: FxHashMap<Name, Summary>,
    /// The backend as an ISA, where the release allows one.
    isa: Option<OwnedTargetIsa>,
    #[cfg(cranelift_object)]
    eh_frame: EhFrame,
}

impl<M: Module> Wrapped<M> {
    /// Gives the module back, with the functions defined so far.
    ///
    /// ```
    /// use cranelift_jit::{JITBuilder, JITModule};
    ///
    /// let jit = JITModule::new(JITBuilder::new(cranelift_module::default_libcall_names())?);
    /// let module = gantry_x64::wrap(jit);
    /// module.into_inner().finalize_definitions()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn into_inner(self) -> M {
        self.inner
    }

    /// Defines several functions, given in any order, callees first. So each call gains from what is
    /// known of its callee, and with [`Options::inline`](crate::Options::inline) may be inlined.
    ///
    /// # Errors
    ///
    /// Those of [`Module::define_function`]. Some of the other functions may be defined by then.
    #[allow(clippy::result_large_err, reason = "the error type is Cranelift's")]
    pub fn define_functions(&mut self, functions: &mut [(FuncId, Context)]) -> ModuleResult<()> {
        self.inline(functions.iter_mut().map(|(id, context)| (*id, context)))?;
        let batch = functions
            .iter()
            .map(|(id, context)| (Some(name(*id)), &context.func));
        for position in CallGraph::new(batch).callees_first() {
            let (id, context) = &mut functions[position];
            self.define(*id, context, &mut ControlPlane::default())?;
        }
        Ok(())
    }

    fn inline<'a>(
        &mut self,
        batch: impl IntoIterator<Item = (FuncId, &'a mut Context)>,
    ) -> CodegenResult<()> {
        if !self.backend.options.inline {
            return Ok(());
        }
        let declarations = self.inner.declarations();
        let member = |(id, context): (FuncId, &'a mut Context)| {
            let is_final = declarations.get_function_decl(id).linkage.is_final();
            let name = is_final.then(|| name(id));
            Member { name, context }
        };
        let mut batch = Vec::from_iter(batch.into_iter().map(member));
        self.library.inline(&mut batch, self.inner.isa())
    }

    #[allow(clippy::result_large_err, reason = "the error type is Cranelift's")]
    fn define(
        &mut self,
        id: FuncId,
        context: &mut Context,
        control: &mut ControlPlane,
    ) -> ModuleResult<()> {
        let isa = self.inner.isa();
        let writes_object = is::<M, ObjectModule>() || is::<M, &mut ObjectModule>();
        let already_gantry = self
            .isa
            .as_ref()
            .is_some_and(|own| own.name() == isa.name());
        // An owned `ObjectModule` is the exception, since `finish` answers for its `.eh_frame`.
        if !is_x86_64(isa) || already_gantry && !is::<M, ObjectModule>() {
            return (self.inner).define_function_with_control_plane(id, context, control);
        }

        let func = &context.func;
        let callees = Callees::new(func, |callee| {
            (self.summaries).get(&Name::of(func, &func.dfg.ext_funcs[callee].name)?)
        });
        let code = self.backend.compile_x86_64(context, isa, Some(&callees))?;
        if !writes_object && code.call_sites.iter().any(|site| !site.handlers.is_empty()) {
            return Err(self.unsupported(
                id,
                "has exception handlers, which `gantry_x64::wrap` cannot pass to this module: \
                 call `gantry_x64::compile` and register them yourself, or from Cranelift 0.137 on \
                 make the module's ISA with `gantry_x64::lookup`",
            ));
        }
        let compiled = context.compiled_code().expect("the function is compiled");
        self.define_compiled(id, &context.func, compiled, |_| true)?;
        if self.is_bound_here(id) {
            (self.summaries).extend(code.summary.map(|summary| (name(id), summary)));
        }
        Ok(())
    }

    /// A call of what a shared library exports passes through the dynamic linker.
    fn is_bound_here(&self, id: FuncId) -> bool {
        match self.declarations().get_function_decl(id).linkage {
            Linkage::Local | Linkage::Hidden => true,
            Linkage::Export => type_name::<M>()
                .trim_start_matches("&mut ")
                .starts_with("cranelift_jit::"),
            _ => false,
        }
    }

    /// Defines a function that has been compiled, with the relocations that
    /// `keeps` accepts.
    #[allow(clippy::result_large_err, reason = "the error type is Cranelift's")]
    pub(crate) fn define_compiled(
        &mut self,
        id: FuncId,
        func: &Function,
        code: &CompiledCode,
        keeps: impl FnMut(&ModuleReloc) -> bool,
    ) -> ModuleResult<()> {
        for (_, name) in release::relocated_names(code) {
            if let ExternalName::TestCase(name) = name {
                return Err(self.unsupported(
                    id,
                    &format!("refers to {name}, which was not declared through the module"),
                ));
            }
        }
        let relocations: Vec<_> = (code.buffer.relocs().iter())
            .map(|relocation| ModuleReloc::from_mach_reloc(relocation, func, id))
            .filter(keeps)
            .collect();
        #[cfg(cranelift_object)]
        let unwind = if is::<M, ObjectModule>() && EhFrame::is_wanted(self.inner.isa()) {
            code.create_unwind_info(self.inner.isa())?
        } else {
            None
        };
        let alignment = release::alignment(code).into();
        (self.inner).define_function_bytes(id, alignment, code.code_buffer(), &relocations)?;
        #[cfg(cranelift_object)]
        self.eh_frame.add(id, unwind);
        Ok(())
    }

    fn unsupported(&self, id: FuncId, problem: &str) -> ModuleError {
        let name = self.declarations().get_function_decl(id).linkage_name(id);
        CodegenError::Unsupported(format!("function `{name}` {problem}")).into()
    }
}

#[cfg(cranelift_object)]
impl Wrapped<ObjectModule> {
    /// As [`ObjectModule::finish`]. An ELF object for x86-64 also gets an `.eh_frame` section,
    /// unless the setting `unwind_info` is off.
    ///
    /// To write unwind tables yourself, call `into_inner().finish()`. That has none for Gantry's
    /// functions, whatever `ObjectBuilder::unwind_info` says.
    pub fn finish(self) -> ObjectProduct {
        let cie = self.inner.isa().create_systemv_cie();
        let mut product = self.inner.finish();
        if let Some(cie) = cie {
            self.eh_frame.write(cie, &mut product);
        }
        product
    }
}

/// Without `cranelift-object`, no module is known to be one.
#[cfg(not(cranelift_object))]
enum ObjectModule {}

fn name(id: FuncId) -> Name {
    Name::Numbered(UserExternalName::new(0, id.as_u32()))
}

/// Whether `M` is `T`. `TypeId` cannot tell for a type that borrows.
fn is<M, T>() -> bool {
    type_name::<M>() == type_name::<T>()
}

impl<M> Deref for Wrapped<M> {
    type Target = M;

    fn deref(&self) -> &M {
        &self.inner
    }
}

impl<M: Module> Module for Wrapped<M> {
    fn isa(&self) -> &dyn TargetIsa {
        self.isa.as_deref().unwrap_or_else(|| self.inner.isa())
    }

    fn define_function_with_control_plane(
        &mut self,
        id: FuncId,
        context: &mut Context,
        control: &mut ControlPlane,
    ) -> ModuleResult<()> {
        self.inline([(id, &mut *context)])?;
        self.define(id, context, control)
    }

    forward! { [self.inner]
        fn declarations(&self) -> &ModuleDeclarations;
        fn get_name(&self, name: &str) -> Option<FuncOrDataId>;
        fn declare_data_in_func(&self, id: DataId, func: &mut Function) -> GlobalValue;
        fn declare_func_in_data(&self, id: FuncId, data: &mut DataDescription) -> FuncRef;
        fn declare_data_in_data(&self, id: DataId, data: &mut DataDescription) -> GlobalValue;
    }

    forward! { [mut self.inner]
        fn declare_function(&mut self, name: &str, linkage: Linkage, signature: &Signature)
            -> ModuleResult<FuncId>;
        fn declare_anonymous_function(&mut self, signature: &Signature) -> ModuleResult<FuncId>;
        fn declare_data(&mut self, name: &str, linkage: Linkage, writable: bool, tls: bool)
            -> ModuleResult<DataId>;
        fn declare_anonymous_data(&mut self, writable: bool, tls: bool) -> ModuleResult<DataId>;
        fn declare_func_in_func(&mut self, id: FuncId, func: &mut Function) -> FuncRef;
        fn define_function_bytes(
            &mut self, id: FuncId, alignment: u64, bytes: &[u8], relocations: &[ModuleReloc]
        ) -> ModuleResult<()>;
        fn define_data(&mut self, id: DataId, data: &DataDescription) -> ModuleResult<()>;
    }
}
