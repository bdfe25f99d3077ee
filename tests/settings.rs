//! Each of Cranelift's settings has its effect, or the manual says why it has none.

use crate::support::cranelift::{LINUX, context};
use crate::support::root;
use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable, SettingKind};

tests![
    each_setting_has_its_effect,
    the_manual_lists_every_other_setting,
];

struct Case {
    setting: &'static str,
    /// The settings that hold both with it and without it.
    given: &'static str,
    /// The signature, the declarations and the blocks.
    function: &'static str,
    /// What the [`report`] has with the setting and not without. After `!`, the reverse.
    sign: &'static str,
}

const fn case(
    setting: &'static str,
    given: &'static str,
    function: &'static str,
    sign: &'static str,
) -> Case {
    Case {
        setting,
        given,
        function,
        sign,
    }
}

/// A function of one instruction on `v0`, `v1` and `v2`, which are of one type.
macro_rules! one {
    ($ty:literal, $inst:literal) => {
        concat!(
            "(",
            $ty,
            ",",
            $ty,
            ",",
            $ty,
            ") -> ",
            $ty,
            " system_v { block0(v0: ",
            $ty,
            ", v1: ",
            $ty,
            ", v2: ",
            $ty,
            "): v3 = ",
            $inst,
            "\n return v3"
        )
    };
}

const NOTHING: &str = "() { block0: return";
const CALL: &str = "() { fn0 = %g() block0: call fn0() return";
const FLOOR: &str = one!("f32", "floor v0");
const THREAD_LOCAL: &str =
    "() -> i64 { gv0 = symbol tls %t block0: v0 = tls_value.i64 gv0 return v0";
const LARGE_FRAME: &str =
    "() -> i64 { ss0 = explicit_slot 9000 block0: v0 = stack_addr.i64 ss0 return v0";
const LOOP: &str = "(i32, i32) -> i32 {
    block0(v0: i32, v1: i32): jump block1(v0)
    block1(v2: i32):
        v3 = iconst.i32 -8 v4 = band v1, v3 v5 = imul v2, v2 v6 = icmp ult v5, v4
        brif v6, block1(v5), block2
    block2: return v5";
const DOT_PRODUCT: &str = "(i32x4, i16x8, i16x8) -> i32x4 {
    block0(v0: i32x4, v1: i16x8, v2: i16x8):
        v3 = swiden_low v1 v4 = swiden_low v2 v5 = imul v3, v4
        v6 = swiden_high v1 v7 = swiden_high v2 v8 = imul v6, v7
        v9 = iadd_pairwise v5, v8 v10 = iadd v0, v9
        return v10";
const ANY_SHUFFLE: &str = one!(
    "i8x16",
    "shuffle v0, v1, [3 17 0 31 9 9 22 5 14 1 28 7 19 2 30 11]"
);

const AVX: &str = "x86-64-v2 has_avx";
const AVX_512: &str = "x86-64-v3 has_avx has_avx512f has_avx512vl opt_level=speed";

#[rustfmt::skip]
const CASES: &[Case] = &[
    case("opt_level=speed", "", LOOP, "alignment 16"),
    case("opt_level=speed_and_size", "", LOOP, "alignment 16"),
    case("regalloc_algorithm=single_pass", "", LOOP, "[rbp-"),
    case("enable_licm=false", "opt_level=speed", LOOP, "!0xfffffff8; mov eax, edi; imul"),
    case("enable_verifier=false", "", "(i64) -> i32 { block0(v0: i64): return v0", "!Verifier"),
    case("enable_nan_canonicalization", "", one!("f32", "fadd v0, v1"), "cmpunord"),
    case("is_pic", "", CALL, "GOTPCRel4"),
    case("use_colocated_libcalls", "", FLOOR, "CallPCRel4 %FloorF32"),
    case("libcall_call_conv=windows_fastcall", "", FLOOR, "sub rsp, 0x20"),
    case("enable_pinned_reg", "", "() -> i64 { block0: v0 = get_pinned_reg.i64 return v0", "rax, r15"),
    case("tls_model=elf_gd", "", THREAD_LOCAL, "TlsGd"),
    case("tls_model=macho", "", THREAD_LOCAL, "Tlv"),
    case("tls_model=coff", "", THREAD_LOCAL, "SecRel"),
    case("stack_switch_model=basic", "", one!("i64", "stack_switch v0, v1, v2"), "jmp rax"),
    case("enable_llvm_abi_extensions", "", one!("i128", "iadd v0, v1"), "adc"),
    case("enable_multi_ret_implicit_sret", "", "(i64) -> i64, i64, i64 { block0(v0: i64): return v0, v0, v0", "mov [rdi]"),
    case("unwind_info=false", "", CALL, "!CfaOffset"),
    case("preserve_frame_pointers", "", NOTHING, "push rbp; mov rbp, rsp"),
    case("machine_code_cfg_info", "", NOTHING, "blocks [0]"),
    case("enable_probestack", "", LARGE_FRAME, "%Probestack"),
    case("probestack_size_log2=14", "enable_probestack", LARGE_FRAME, "!%Probestack"),
    case("probestack_strategy=inline", "enable_probestack", LARGE_FRAME, "sub rsp, 0x1000; mov [rsp]"),
    case("log2_min_function_alignment=6", "", NOTHING, "alignment 64"),

    case("has_sse3", "opt_level=speed", "(i64) -> f64x2 { block0(v0: i64): v1 = load.f64 notrap v0 v2 = splat.f64x2 v1 return v2", "movddup"),
    case("has_ssse3", "has_sse3", ANY_SHUFFLE, "pshufb"),
    case("has_sse41", "has_sse3 has_ssse3", FLOOR, "roundss"),
    case("has_sse42", "has_sse3 has_ssse3 has_sse41", one!("i64x2", "icmp sgt v0, v1"), "pcmpgtq"),
    case("has_cmpxchg16b", "", "(i64) { block0(v0: i64): v1 = atomic_load.i128 v0 return", "lock cmpxchg16b"),
    case("has_popcnt", "", one!("i64", "popcnt v0"), "popcnt rax"),
    case("has_lzcnt", "", one!("i64", "clz v0"), "lzcnt"),
    case("has_bmi1", "", one!("i64", "ctz v0"), "tzcnt"),
    case("has_bmi2", "", one!("i64", "ishl v0, v1"), "shlx"),
    case("has_avx", "x86-64-v2", one!("f32", "fadd v0, v1"), "vaddss"),
    case("has_avx2", AVX, "(i8) -> i8x16 { block0(v0: i8): v1 = splat.i8x16 v0 return v1", "vpbroadcastb"),
    case("has_fma", AVX, one!("f32", "fma v0, v1, v2"), "vfmadd"),
    case("has_avx_vnni", "x86-64-v3 has_avx opt_level=speed", DOT_PRODUCT, "vpdpwssd"),
    case("has_avx512f", "x86-64-v3 has_avx has_avx512vl", one!("i64x2", "iabs v0"), "vpabsq"),
    case("has_avx512vl", "x86-64-v3 has_avx has_avx512f", one!("i64x2", "iabs v0"), "vpabsq"),
    case("has_avx512dq", AVX_512, one!("i64x2", "imul v0, v1"), "vpmullq"),
    case("has_avx512bitalg", AVX_512, one!("i8x16", "popcnt v0"), "vpopcntb"),
    case("has_avx512vbmi", AVX_512, ANY_SHUFFLE, "vpermi2b"),
    case("has_avx512vnni", AVX_512, DOT_PRODUCT, "vpdpwssd"),
];

/// Its effect shows only on a wrong allocation, which `src/regalloc/tests.rs` brings about.
const TESTED_ELSEWHERE: &str = "regalloc_checker";

fn isa(words: &str) -> OwnedTargetIsa {
    let (mut shared, mut cpu) = (settings::builder(), isa::lookup_by_name(LINUX).unwrap());
    for word in words.split_whitespace() {
        let set = |builder: &mut dyn Configurable| match word.split_once('=') {
            Some((name, value)) => builder.set(name, value),
            None => builder.enable(word),
        };
        set(&mut shared).or_else(|_| set(&mut cpu)).unwrap();
    }
    cpu.finish(settings::Flags::new(shared)).unwrap()
}

/// The instructions on one line and some metadata, or else the error.
fn report(function: &str, settings: &str) -> String {
    let mut context = context(&format!("function %f{function} }}"));
    context.set_disasm(true);
    let isa = isa(settings);
    let code = match gantry_x64::compile(&mut context, &*isa) {
        Ok(code) => code,
        Err(error) => return format!("{:?}", error.inner),
    };
    let lines = code.vcode.as_ref().unwrap().lines();
    let lines = Vec::from_iter(lines.map(|line| line.split_once(": ").unwrap().1));
    #[cfg(cranelift_137)]
    let alignment = code.buffer.min_alignment;
    #[cfg(not(cranelift_137))]
    let alignment = code.buffer.alignment;
    let (blocks, unwind) = (&code.bb_starts, code.create_unwind_info(&*isa));
    format!(
        "{}\nalignment {alignment}, blocks {blocks:?}, {unwind:?}",
        lines.join("; ")
    )
}

fn each_setting_has_its_effect() {
    let mut failures = String::new();
    for case in CASES {
        let without = report(case.function, case.given);
        let with = report(case.function, &format!("{} {}", case.given, case.setting));
        let (sign, has, lacks) = match case.sign.strip_prefix('!') {
            Some(sign) => (sign, &without, &with),
            None => (case.sign, &with, &without),
        };
        if !has.contains(sign) || lacks.contains(sign) {
            failures += &format!("{}\nwithout: {without}\nwith: {with}\n", case.setting);
        }
    }
    assert!(failures.is_empty(), "{failures}");
}

fn the_manual_lists_every_other_setting() {
    let page = std::fs::read_to_string(root().join("docs/settings.md")).unwrap();
    let (honoured, idle) = page.split_once("## Without effect").unwrap();
    let cpu = isa::lookup_by_name(LINUX).unwrap();
    let all = settings::builder().iter().chain(cpu.iter());
    for setting in all.filter(|setting| setting.kind != SettingKind::Preset) {
        let name = setting.name;
        let sets = |case: &Case| case.setting.split('=').next() == Some(name);
        let is_tested = CASES.iter().any(sets) || name == TESTED_ELSEWHERE;
        let part = if is_tested { honoured } else { idle };
        assert!(part.contains(&format!("`{name}`")), "{name}");
    }
}
