//! Gantry as a `TargetIsa`, which another crate can implement from Cranelift 0.137 on.

use super::backend::{is_x86_64, run_passes};
use super::target::{HIDDEN_LEVEL, at_level};
use super::{Backend, dump, stencil};
use crate::Options;
use crate::job::Job;
use crate::target::Target;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::gimli::write::CommonInformationEntry;
use cranelift_codegen::ir::{ArgumentExtension, Function, Type};
use cranelift_codegen::isa::unwind::systemv::RegisterMappingError;
use cranelift_codegen::isa::unwind::{UnwindInfo, UnwindInfoKind};
use cranelift_codegen::isa::{
    self, FunctionAlignment, IsaFlagsHashKey, LookupError, OwnedTargetIsa, TargetIsa, x64,
};
use cranelift_codegen::settings::{self, Configurable, Flags, OptLevel};
use cranelift_codegen::{
    CodegenResult, CompiledCode, CompiledCodeStencil, Reg, TextSectionBuilder,
};
use rustc_hash::FxHashMap;
use std::fmt;
use std::sync::{LazyLock, Mutex};
use target_lexicon::{Architecture, Triple};

/// As [`isa::lookup`], but for x86-64 the builder makes an ISA that compiles with Gantry.
///
/// [`IsaBuilder::from_target_isa`](isa::IsaBuilder::from_target_isa) goes back to Cranelift's own
/// backend. Pass what it builds to [`Backend::isa`].
///
/// # Errors
///
/// Cranelift has no backend for the target, or was built without it.
///
/// # Examples
///
/// ```
/// use cranelift_codegen::settings::{self, Configurable};
///
/// let mut builder = gantry_x64::lookup("x86_64-unknown-linux-gnu".parse().unwrap())?;
/// builder.enable("haswell")?;
/// let isa = builder.finish(settings::Flags::new(settings::builder()))?;
/// assert!(isa.name().starts_with("gantry"));
/// assert!(isa.has_native_fma());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn lookup(triple: Triple) -> Result<isa::Builder, LookupError> {
    match triple.architecture {
        Architecture::X86_64 => Ok(isa::Builder::new(triple, x64::settings::builder(), build)),
        _ => isa::lookup(triple),
    }
}

/// As [`cranelift_native::builder`]: [`lookup`] for the host, with the features of its CPU.
///
/// # Errors
///
/// Cranelift does not support the host.
///
/// # Examples
///
/// ```
/// use cranelift_codegen::settings;
/// use cranelift_jit::{JITBuilder, JITModule};
///
/// let isa = gantry_x64::native()?.finish(settings::Flags::new(settings::builder()))?;
/// let module = JITModule::new(JITBuilder::with_isa(isa, cranelift_module::default_libcall_names()));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn native() -> Result<isa::Builder, &'static str> {
    let mut builder = lookup(Triple::host()).map_err(|_| "unsupported architecture")?;
    cranelift_native::infer_native_flags(&mut builder)?;
    Ok(builder)
}

fn build(triple: Triple, flags: Flags, cpu: &settings::Builder) -> CodegenResult<OwnedTargetIsa> {
    let mut stock = isa::lookup(triple).expect("the `x86` feature is on");
    for flag in x64::settings::Flags::new(&flags, cpu).iter() {
        let set = stock.set(flag.name, &flag.value_string());
        set.expect("both builders have the same settings");
    }
    Ok(Backend::default().isa(stock.finish(flags)?))
}

impl Backend {
    /// An ISA with the target and the settings of `stock`, that compiles with this backend.
    ///
    /// ```
    /// use cranelift_codegen::{isa, settings};
    /// use gantry_x64::{Backend, Options};
    ///
    /// let flags = settings::Flags::new(settings::builder());
    /// let stock = isa::lookup_by_name("x86_64-unknown-linux-gnu")?.finish(flags)?;
    /// let isa = Backend::new(Options::default()).isa(stock);
    /// assert!(isa.name().starts_with("gantry"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn isa(&self, stock: OwnedTargetIsa) -> OwnedTargetIsa {
        if !is_x86_64(&*stock) {
            return stock;
        }
        let target = Target::new(&*stock);
        let isa = GantryIsa {
            name: self.isa_name(target.flags.opt_level()),
            options: self.options.clone(),
            flags: match self.options.skip_egraph {
                true => at_level(stock.flags(), "none"),
                false => stock.flags().clone(),
            },
            target,
            stock,
        };
        isa.wrapped()
    }

    /// The name is all that an ISA can add to the key of Cranelift's incremental cache, so it
    /// holds whatever else decides the code: Gantry's version, any options, and the level if
    /// the flags hide it.
    fn isa_name(&self, level: OptLevel) -> &'static str {
        const NAME: &str = concat!("gantry-x64 ", env!("CARGO_PKG_VERSION"));
        static NAMES: LazyLock<Mutex<FxHashMap<String, &str>>> = LazyLock::new(Mutex::default);

        if self.options == Options::default() {
            return NAME;
        }
        let mut names = NAMES.lock().expect("nothing panics under this lock");
        let name = names.entry(match self.options.skip_egraph {
            true => format!("{NAME} {:?}{HIDDEN_LEVEL}{level}", self.options),
            false => format!("{NAME} {:?}", self.options),
        });
        name.or_insert_with_key(|name| name.clone().leak())
    }
}

/// Compiles with Gantry, and leaves to Cranelift's ISA whatever only describes x86-64.
struct GantryIsa {
    name: &'static str,
    options: Options,
    /// What Cranelift is told.
    flags: Flags,
    target: Target,
    stock: OwnedTargetIsa,
}

impl TargetIsa for GantryIsa {
    fn name(&self) -> &'static str {
        self.name
    }

    fn flags(&self) -> &Flags {
        &self.flags
    }

    fn compile_function(
        &self,
        func: &Function,
        _: &DominatorTree,
        #[cfg(cranelift_139)] _: &cranelift_codegen::loop_analysis::LoopAnalysis,
        _: &mut regalloc2::Ctx,
        want_disasm: bool,
        _: &mut ControlPlane,
    ) -> CodegenResult<CompiledCodeStencil> {
        dump::if_asked(func, &*self.stock, &self.options)?;
        let job = Job {
            func,
            target: &self.target,
            options: &self.options,
            callees: None,
        };
        stencil::convert(&run_passes(job, want_disasm, None)?, func)
    }

    fn function_alignment(&self) -> FunctionAlignment {
        FunctionAlignment {
            // A function whose loops need more asks for it itself.
            preferred: 16,
            ..self.stock.function_alignment()
        }
    }

    forward! { [self.stock]
        fn triple(&self) -> &Triple;
        fn isa_flags(&self) -> Vec<settings::Value>;
        fn isa_flags_hash_key(&self) -> IsaFlagsHashKey<'_>;
        fn dynamic_vector_bytes(&self, ty: Type) -> u32;
        fn map_regalloc_reg_to_dwarf(&self, reg: Reg) -> Result<u16, RegisterMappingError>;
        fn emit_unwind_info(&self, code: &CompiledCode, kind: UnwindInfoKind)
            -> CodegenResult<Option<UnwindInfo>>;
        fn create_systemv_cie(&self) -> Option<CommonInformationEntry>;
        fn text_section_builder(&self, functions: usize) -> Box<dyn TextSectionBuilder>;
        fn page_size_align_log2(&self) -> u8;
        fn pretty_print_reg(&self, reg: Reg, size: u8) -> String;
        fn has_native_fma(&self) -> bool;
        fn has_round(&self) -> bool;
        fn has_blendv_lowering(&self, ty: Type) -> bool;
        fn has_x86_pshufb_lowering(&self) -> bool;
        fn has_x86_pmulhrsw_lowering(&self) -> bool;
        fn has_x86_pmaddubsw_lowering(&self) -> bool;
        fn default_argument_extension(&self) -> ArgumentExtension;
    }
}

impl fmt::Display for GantryIsa {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} for {}\n{}", self.name, self.triple(), self.flags())
    }
}
