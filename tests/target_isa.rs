//! Gantry as a `TargetIsa`, from Cranelift 0.137 on.

use crate::library::{CATCHES, TRIPLE_IT, define};
use crate::support::cranelift::{LINUX, by_gantry, by_isa, context, flags, stock};
use cranelift_codegen::incremental_cache::compute_cache_key;
use cranelift_codegen::isa::{self, OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::Configurable;
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};
use gantry_x64::{Backend, Options};

tests![
    the_isa_compiles_as_compile_does,
    the_egraph_can_be_skipped,
    the_isa_keeps_the_cpu_features,
    other_targets_get_stock,
    cache_entries_are_not_shared,
    a_wrapped_module_has_the_isa,
    a_jit_on_the_isa_accepts_handlers,
];

fn lookup(triple: &str) -> isa::Builder {
    gantry_x64::lookup(triple.parse().unwrap()).unwrap()
}

fn finish(builder: isa::Builder) -> OwnedTargetIsa {
    builder.finish(flags(&[])).unwrap()
}

fn the_isa_compiles_as_compile_does() {
    let expected = by_gantry(TRIPLE_IT, &stock(LINUX, &[]));
    assert_eq!(by_isa(TRIPLE_IT, &finish(lookup(LINUX))), expected);
}

fn the_isa_keeps_the_cpu_features() {
    let features = |builder| {
        let values = finish(builder).isa_flags();
        values.iter().map(ToString::to_string).collect::<Vec<_>>()
    };
    let native = cranelift_native::builder().unwrap();
    assert_eq!(features(gantry_x64::native().unwrap()), features(native));

    let mut builders = [lookup(LINUX), isa::lookup_by_name(LINUX).unwrap()];
    for builder in &mut builders {
        builder.enable("skylake").unwrap();
    }
    let [gantry, stock] = builders.map(features);
    assert_eq!(gantry, stock);
}

fn other_targets_get_stock() {
    let triple = "aarch64-unknown-linux-gnu";
    assert_eq!(finish(lookup(triple)).name(), "aarch64");
    assert_eq!(Backend::default().isa(stock(triple, &[])).name(), "aarch64");
}

fn cache_entries_are_not_shared() {
    let key = |isa: &dyn TargetIsa| compute_cache_key(isa, &context(TRIPLE_IT).func);
    let with = |contract_fma| {
        let mut options = Options::default();
        options.contract_fma = contract_fma;
        key(&*Backend::new(options).isa(stock(LINUX, &[])))
    };
    assert!(with(true) == with(true));
    assert!(with(true) != with(false));
    assert!(with(false) != key(&*stock(LINUX, &[])));
}

fn a_wrapped_module_has_the_isa() {
    let jit = JITModule::new(JITBuilder::new(default_libcall_names()).unwrap());
    assert_eq!(
        gantry_x64::wrap(jit).isa().name(),
        finish(lookup(LINUX)).name()
    );
}

fn a_jit_on_the_isa_accepts_handlers() {
    let isa = finish(gantry_x64::native().unwrap());
    let jit = JITModule::new(JITBuilder::with_isa(isa, default_libcall_names()));
    let (_, context) = define(&mut gantry_x64::wrap(jit), "catches", CATCHES).unwrap();
    let sites = context.compiled_code().unwrap().buffer.call_sites();
    assert!(sites.map(|site| site.exception_handlers.len()).eq([1]));
}

fn the_egraph_can_be_skipped() {
    let through_slot = "
        function %f(i64) -> i64 system_v {
            ss0 = explicit_slot 8
        block0(v0: i64):
            v1 = stack_addr.i64 ss0
            store v0, v1
            v2 = load.i64 v1
            return v2
        }";
    let mut options = Options::default();
    options.skip_egraph = true;
    let [speed, none] = ["speed", "none"].map(|level| stock(LINUX, &[("opt_level", level)]));
    let [skipping, idle] =
        [&speed, &none].map(|isa| Backend::new(options.clone()).isa(isa.clone()));
    assert_eq!(skipping.flags().to_string(), none.flags().to_string());
    assert_ne!(skipping.name(), idle.name());
    let expected = by_gantry(through_slot, &speed);
    assert_eq!(by_isa(through_slot, &skipping), expected);
    assert_eq!(by_gantry(through_slot, &skipping), expected);
    assert_ne!(by_isa(through_slot, &idle), expected);
}
