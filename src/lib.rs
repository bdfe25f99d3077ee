//! Gantry, a drop-in x86-64 backend for Cranelift.
//!
//! Gantry optimises and compiles the CLIF that a front end emits, under the same
//! settings and calling conventions, and with the same metadata. Change one line:
//!
//! | Instead of | Write | Cranelift |
//! | --- | --- | --- |
//! | `use cranelift_jit::..` | `use gantry_x64::jit::..`, with the feature `jit` | any |
//! | `module` | [`wrap(module)`](wrap) | any |
//! | `context.compile(isa, ..)` | [`compile(&mut context, isa)`](compile) | any |
//! | `isa::lookup(triple)` | `lookup(triple)` | 0.137 on |
//! | `cranelift_native::builder()` | `native()` | 0.137 on |
//!
//! [`Backend`] does the same with [`Options`]. For a target that is not x86-64, all of these hand
//! over to Cranelift's own backend. For x86-64 they never do.
//!
//! ```
//! use cranelift_codegen::ir::{AbiParam, InstBuilder, types};
//! use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
//! use cranelift_jit::{JITBuilder, JITModule};
//! use cranelift_module::{Module, default_libcall_names};
//!
//! let mut module = gantry_x64::wrap(JITModule::new(JITBuilder::new(default_libcall_names())?));
//!
//! let mut context = module.make_context();
//! context.func.signature.params.push(AbiParam::new(types::I64));
//! context.func.signature.returns.push(AbiParam::new(types::I64));
//! let id = module.declare_anonymous_function(&context.func.signature)?;
//!
//! let mut scratch = FunctionBuilderContext::new();
//! let mut builder = FunctionBuilder::new(&mut context.func, &mut scratch);
//! let entry = builder.create_block();
//! builder.append_block_params_for_function_params(entry);
//! builder.switch_to_block(entry);
//! let x = builder.block_params(entry)[0];
//! let square = builder.ins().imul(x, x);
//! builder.ins().return_(&[square]);
//! builder.seal_all_blocks();
//! builder.finalize(module.target_config());
//! module.define_function(id, &mut context)?;
//!
//! let mut jit = module.into_inner();
//! jit.finalize_definitions()?;
//! // SAFETY: this is the signature that the function was declared with.
//! let square: extern "C" fn(i64) -> i64 =
//!     unsafe { std::mem::transmute(jit.get_finalized_function(id)) };
//! assert_eq!(square(12), 144);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// The passes have hooks that only the command uses. The default build finds what is really dead.
#![cfg_attr(not(feature = "cli"), allow(dead_code))]

mod abi;
mod analysis;
mod build;
mod call_graph;
mod cfg;
mod check;
#[cfg(feature = "cli")]
mod cli;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod command;
mod compose;
mod cond;
mod cranelift;
mod dag;
mod emit;
mod fault;
mod finish;
#[cfg(feature = "cli")]
mod fuzz;
#[cfg(feature = "cli")]
mod harness;
mod inline;
mod job;
mod loops;
mod lower;
mod machine;
mod meaning;
mod options;
mod pipeline;
mod place;
mod promote;
#[cfg(feature = "cli")]
mod prove;
mod regalloc;
mod rules;
mod schedule;
mod select;
mod shuffle;
mod simplify;
mod summary;
mod symbol;
mod table;
mod target;
mod types;
mod watch;

#[cfg(feature = "jit")]
pub use cranelift::jit;
pub use cranelift::{Backend, VERSION, Wrapped, compile, wrap};
#[cfg(cranelift_137)]
pub use cranelift::{lookup, native};
#[cfg(feature = "unstable")]
pub use options::Lever;
pub use options::Options;
