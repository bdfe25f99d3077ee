//! Compiling a `Context`.

use super::{dump, listing, stencil};
use crate::Options;
use crate::emit::code::Code;
use crate::job::Job;
use crate::pipeline::{self, Observer};
use crate::summary::Callees;
use crate::target::Target;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CodegenResult, CompileError, CompiledCode, Context, timing};
use target_lexicon::Architecture;

/// Compiles the function in `context` with Gantry, as [`Context::compile`] does with Cranelift's
/// own backend. Afterwards [`Context::compiled_code`] holds the result too.
///
/// `isa` gives the target, the CPU's features and the settings.
///
/// # Errors
///
/// The function fails Cranelift's verifier, uses an operation that Gantry does not support, or
/// is too large.
///
/// # Examples
///
/// ```
/// use cranelift_codegen::{Context, isa, settings};
///
/// let flags = settings::Flags::new(settings::builder());
/// let isa = isa::lookup_by_name("x86_64-unknown-linux-gnu")?.finish(flags)?;
/// let text = "function %nothing() system_v {
///             block0:
///                 return
///             }";
/// let mut context = Context::for_function(cranelift_reader::parse_functions(text)?.remove(0));
///
/// let code = gantry_x64::compile(&mut context, &*isa).map_err(|error| error.inner)?;
/// assert_eq!(code.code_buffer(), [0xc3]); // ret
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn compile<'a>(
    context: &'a mut Context,
    isa: &dyn TargetIsa,
) -> Result<&'a CompiledCode, CompileError<'a>> {
    Backend::default().compile(context, isa)
}

/// Gantry with a choice of [`Options`]. One backend may compile on many threads at once.
///
/// ```
/// use cranelift_jit::{JITBuilder, JITModule};
/// use gantry_x64::{Backend, Options};
///
/// let mut options = Options::default();
/// options.contract_fma = true;
/// let backend = Backend::new(options);
///
/// let jit = JITModule::new(JITBuilder::new(cranelift_module::default_libcall_names())?);
/// let module = backend.wrap(jit);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Backend {
    pub(crate) options: Options,
}

impl Backend {
    /// A backend that compiles with these options.
    pub fn new(options: Options) -> Backend {
        Backend { options }
    }

    /// As [`compile`], with this backend's options.
    ///
    /// # Errors
    ///
    /// Those of [`compile`].
    pub fn compile<'a>(
        &self,
        context: &'a mut Context,
        isa: &dyn TargetIsa,
    ) -> Result<&'a CompiledCode, CompileError<'a>> {
        let control = &mut ControlPlane::default();
        if !is_x86_64(isa) {
            log::debug!("leaving {} to Cranelift's own backend", isa.triple());
            return context.compile(isa, control);
        }
        match self.compile_x86_64(context, isa, None) {
            Ok(_) => Ok(context.compiled_code().expect("it was just compiled")),
            Err(inner) => Err(CompileError {
                inner,
                func: &context.func,
            }),
        }
    }

    /// Leaves a copy of the result in [`Context::compiled_code`].
    pub(super) fn compile_x86_64(
        &self,
        context: &mut Context,
        isa: &dyn TargetIsa,
        callees: Option<&Callees>,
    ) -> CodegenResult<Code> {
        dump::if_asked(&context.func, isa, &self.options)?;
        let _timer = timing::compile();
        Backend::prepare(context, isa)?;
        let code = self.compile_prepared(context, isa, callees, None)?;
        stencil::install(&code, context)?;
        Ok(code)
    }

    /// Has Cranelift verify the function and canonicalise its NaNs, if the settings ask.
    pub(crate) fn prepare(context: &mut Context, isa: &dyn TargetIsa) -> CodegenResult<()> {
        context.verify_if(isa)?;
        match isa.flags().enable_nan_canonicalization() {
            true => context.canonicalize_nans(isa),
            false => Ok(()),
        }
    }

    pub(crate) fn compile_prepared(
        &self,
        context: &Context,
        isa: &dyn TargetIsa,
        callees: Option<&Callees>,
        observer: Option<&mut dyn Observer>,
    ) -> CodegenResult<Code> {
        Target::with(isa, |target| {
            let job = Job {
                func: &context.func,
                target,
                options: &self.options,
                callees,
            };
            run_passes(job, context.want_disasm, observer)
        })
    }
}

pub(super) fn is_x86_64(isa: &dyn TargetIsa) -> bool {
    isa.triple().architecture == Architecture::X86_64
}

pub(super) fn run_passes(
    job: Job,
    want_listing: bool,
    observer: Option<&mut dyn Observer>,
) -> CodegenResult<Code> {
    let mut code = pipeline::compile(job, observer)?;
    log::debug!("compiled {} to {} bytes", job.func.name, code.bytes.len());
    if want_listing {
        code.listing = Some(listing::write(&code, &job.func.params));
    }
    Ok(code)
}
