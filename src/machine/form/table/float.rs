//! Forms for scalar floats.

forms! {
    Fadd: F32 => VEX_Vaddss_xmm_xmm_xmmm32 Addss_xmm_xmmm32;
    Fadd: F64 => VEX_Vaddsd_xmm_xmm_xmmm64 Addsd_xmm_xmmm64;
    Fsub: F32 => VEX_Vsubss_xmm_xmm_xmmm32 Subss_xmm_xmmm32;
    Fsub: F64 => VEX_Vsubsd_xmm_xmm_xmmm64 Subsd_xmm_xmmm64;
    Fmul: F32 => VEX_Vmulss_xmm_xmm_xmmm32 Mulss_xmm_xmmm32;
    Fmul: F64 => VEX_Vmulsd_xmm_xmm_xmmm64 Mulsd_xmm_xmmm64;
    Fdiv: F32 => VEX_Vdivss_xmm_xmm_xmmm32 Divss_xmm_xmmm32;
    Fdiv: F64 => VEX_Vdivsd_xmm_xmm_xmmm64 Divsd_xmm_xmmm64;
    Sqrt: F32 => VEX_Vsqrtss_xmm_xmm_xmmm32 Sqrtss_xmm_xmmm32;
    Sqrt: F64 => VEX_Vsqrtsd_xmm_xmm_xmmm64 Sqrtsd_xmm_xmmm64;
    MinOrSecond: F32 => VEX_Vminss_xmm_xmm_xmmm32 Minss_xmm_xmmm32;
    MinOrSecond: F64 => VEX_Vminsd_xmm_xmm_xmmm64 Minsd_xmm_xmmm64;
    MaxOrSecond: F32 => VEX_Vmaxss_xmm_xmm_xmmm32 Maxss_xmm_xmmm32;
    MaxOrSecond: F64 => VEX_Vmaxsd_xmm_xmm_xmmm64 Maxsd_xmm_xmmm64;
    CmpMask: F32 => VEX_Vcmpss_xmm_xmm_xmmm32_imm8 Cmpss_xmm_xmmm32_imm8;
    CmpMask: F64 => VEX_Vcmpsd_xmm_xmm_xmmm64_imm8 Cmpsd_xmm_xmmm64_imm8;
    Round: F32 => VEX_Vroundss_xmm_xmm_xmmm32_imm8 Roundss_xmm_xmmm32_imm8;
    Round: F64 => VEX_Vroundsd_xmm_xmm_xmmm64_imm8 Roundsd_xmm_xmmm64_imm8;
    Fma: F32 => VEX_Vfmadd213ss_xmm_xmm_xmmm32;
    Fma: F64 => VEX_Vfmadd213sd_xmm_xmm_xmmm64;
    Ucomis: _, F32 => VEX_Vucomiss_xmm_xmmm32 Ucomiss_xmm_xmmm32;
    Ucomis: _, F64 => VEX_Vucomisd_xmm_xmmm64 Ucomisd_xmm_xmmm64;

    Band: F16 | F32 | F64 | F128 => VEX_Vandps_xmm_xmm_xmmm128 Andps_xmm_xmmm128;
    Bor: F16 | F32 | F64 | F128 => VEX_Vorps_xmm_xmm_xmmm128 Orps_xmm_xmmm128;
    Bxor: F16 | F32 | F64 | F128 => VEX_Vxorps_xmm_xmm_xmmm128 Xorps_xmm_xmmm128;
    Andn: F16 | F32 | F64 | F128 => VEX_Vandnps_xmm_xmm_xmmm128 Andnps_xmm_xmmm128;

    Fpromote: F64, F32 => VEX_Vcvtss2sd_xmm_xmm_xmmm32 Cvtss2sd_xmm_xmmm32;
    Fdemote: F32, F64 => VEX_Vcvtsd2ss_xmm_xmm_xmmm64 Cvtsd2ss_xmm_xmmm64;
    FcvtFromSint: F32, I32 => VEX_Vcvtsi2ss_xmm_xmm_rm32 Cvtsi2ss_xmm_rm32;
    FcvtFromSint: F32, I64 => VEX_Vcvtsi2ss_xmm_xmm_rm64 Cvtsi2ss_xmm_rm64;
    FcvtFromSint: F64, I32 => VEX_Vcvtsi2sd_xmm_xmm_rm32 Cvtsi2sd_xmm_rm32;
    FcvtFromSint: F64, I64 => VEX_Vcvtsi2sd_xmm_xmm_rm64 Cvtsi2sd_xmm_rm64;
    Cvtt: I32, F32 => VEX_Vcvttss2si_r32_xmmm32 Cvttss2si_r32_xmmm32;
    Cvtt: I64, F32 => VEX_Vcvttss2si_r64_xmmm32 Cvttss2si_r64_xmmm32;
    Cvtt: I32, F64 => VEX_Vcvttsd2si_r32_xmmm64 Cvttsd2si_r32_xmmm64;
    Cvtt: I64, F64 => VEX_Vcvttsd2si_r64_xmmm64 Cvttsd2si_r64_xmmm64;
    Bitcast: F16 | F32, I16 | I32 => VEX_Vmovd_xmm_rm32 Movd_xmm_rm32;
    Bitcast: I16 | I32, F16 | F32 => VEX_Vmovd_rm32_xmm Movd_rm32_xmm;
    Bitcast: F64, I64 => VEX_Vmovq_xmm_rm64 Movq_xmm_rm64;
    Bitcast: I64, F64 => VEX_Vmovq_rm64_xmm Movq_rm64_xmm;
}
