//! Forms that move lanes.

forms! {
    InVector: _, I8 | I16 | I32 => VEX_Vmovd_xmm_rm32 Movd_xmm_rm32;
    ScalarToVector: _, I32 => VEX_Vmovd_xmm_rm32 Movd_xmm_rm32;
    InVector | ScalarToVector: _, I64 => VEX_Vmovq_xmm_rm64 Movq_xmm_rm64;
    LowLane: I32 => VEX_Vmovd_rm32_xmm Movd_rm32_xmm;
    LowLane: I64 => VEX_Vmovq_rm64_xmm Movq_rm64_xmm;
    Extractlane: I8 => VEX_Vpextrb_r32m8_xmm_imm8 Pextrb_r32m8_xmm_imm8;
    Extractlane: I16 => VEX_Vpextrw_r32m16_xmm_imm8 Pextrw_r32m16_xmm_imm8 Pextrw_r32_xmm_imm8;
    Extractlane: I32 => VEX_Vpextrd_rm32_xmm_imm8 Pextrd_rm32_xmm_imm8;
    Extractlane: I64 => VEX_Vpextrq_rm64_xmm_imm8 Pextrq_rm64_xmm_imm8;
    Insertlane: I8X16 => VEX_Vpinsrb_xmm_xmm_r32m8_imm8 Pinsrb_xmm_r32m8_imm8;
    Insertlane: I16X8 => VEX_Vpinsrw_xmm_xmm_r32m16_imm8 Pinsrw_xmm_r32m16_imm8;
    Insertlane: I32X4 => VEX_Vpinsrd_xmm_xmm_rm32_imm8 Pinsrd_xmm_rm32_imm8;
    Insertlane: I64X2 => VEX_Vpinsrq_xmm_xmm_rm64_imm8 Pinsrq_xmm_rm64_imm8;

    Pshufd: _ => VEX_Vpshufd_xmm_xmmm128_imm8 Pshufd_xmm_xmmm128_imm8;
    Pshuflw: _ => VEX_Vpshuflw_xmm_xmmm128_imm8 Pshuflw_xmm_xmmm128_imm8;
    Pshufhw: _ => VEX_Vpshufhw_xmm_xmmm128_imm8 Pshufhw_xmm_xmmm128_imm8;
    Shufps: _ => VEX_Vshufps_xmm_xmm_xmmm128_imm8 Shufps_xmm_xmmm128_imm8;
    Insertps: _ => VEX_Vinsertps_xmm_xmm_xmmm32_imm8 Insertps_xmm_xmmm32_imm8;
    X86Pshufb: _ => VEX_Vpshufb_xmm_xmm_xmmm128 Pshufb_xmm_xmmm128;
    Vpermi2b: _ => EVEX_Vpermi2b_xmm_k1z_xmm_xmmm128;
    Palignr: _ => VEX_Vpalignr_xmm_xmm_xmmm128_imm8 Palignr_xmm_xmmm128_imm8;
    Pslldq: _ => VEX_Vpslldq_xmm_xmm_imm8 Pslldq_xmm_imm8;
    Psrldq: _ => VEX_Vpsrldq_xmm_xmm_imm8 Psrldq_xmm_imm8;
    KeepLow: _ => VEX_Vmovq_xmm_xmmm64 Movq_xmm_xmmm64;

    UnpackLow: I8X16 => VEX_Vpunpcklbw_xmm_xmm_xmmm128 Punpcklbw_xmm_xmmm128;
    UnpackLow: I16X8 => VEX_Vpunpcklwd_xmm_xmm_xmmm128 Punpcklwd_xmm_xmmm128;
    UnpackLow: I32X4 => VEX_Vpunpckldq_xmm_xmm_xmmm128 Punpckldq_xmm_xmmm128;
    UnpackLow: I64X2 => VEX_Vpunpcklqdq_xmm_xmm_xmmm128 Punpcklqdq_xmm_xmmm128;
    UnpackLow: F32X4 => VEX_Vunpcklps_xmm_xmm_xmmm128 Unpcklps_xmm_xmmm128;
    UnpackLow: F64X2 => VEX_Vmovlhps_xmm_xmm_xmm Movlhps_xmm_xmm;
    UnpackHigh: I8X16 => VEX_Vpunpckhbw_xmm_xmm_xmmm128 Punpckhbw_xmm_xmmm128;
    UnpackHigh: I16X8 => VEX_Vpunpckhwd_xmm_xmm_xmmm128 Punpckhwd_xmm_xmmm128;
    UnpackHigh: I32X4 => VEX_Vpunpckhdq_xmm_xmm_xmmm128 Punpckhdq_xmm_xmmm128;
    UnpackHigh: I64X2 => VEX_Vpunpckhqdq_xmm_xmm_xmmm128 Punpckhqdq_xmm_xmmm128;
    UnpackHigh: F32X4 => VEX_Vunpckhps_xmm_xmm_xmmm128 Unpckhps_xmm_xmmm128;
    UnpackHigh: F64X2 => VEX_Vunpckhpd_xmm_xmm_xmmm128 Unpckhpd_xmm_xmmm128;

    Blend: I16X8 => VEX_Vpblendw_xmm_xmm_xmmm128_imm8 Pblendw_xmm_xmmm128_imm8;
    Blend: I32X4 => VEX_Vpblendd_xmm_xmm_xmmm128_imm8 VEX_Vblendps_xmm_xmm_xmmm128_imm8
        Blendps_xmm_xmmm128_imm8;
    Blend: F32X4 => VEX_Vblendps_xmm_xmm_xmmm128_imm8 Blendps_xmm_xmmm128_imm8;
    MergeLow: F32X4 => VEX_Vmovss_xmm_xmm_xmm Movss_xmm_xmmm32;
    MergeLow: F64X2 => VEX_Vmovsd_xmm_xmm_xmm Movsd_xmm_xmmm64;

    Broadcast: I8X16 => VEX_Vpbroadcastb_xmm_xmmm8;
    Broadcast: I16X8 => VEX_Vpbroadcastw_xmm_xmmm16;
    Broadcast: I32X4 | F32X4 => VEX_Vpbroadcastd_xmm_xmmm32;
    Broadcast: F64X2 => VEX_Vmovddup_xmm_xmmm64 Movddup_xmm_xmmm64;

    UwidenLow: I16X8 => VEX_Vpmovzxbw_xmm_xmmm64 Pmovzxbw_xmm_xmmm64;
    UwidenLow: I32X4 => VEX_Vpmovzxwd_xmm_xmmm64 Pmovzxwd_xmm_xmmm64;
    UwidenLow: I64X2 => VEX_Vpmovzxdq_xmm_xmmm64 Pmovzxdq_xmm_xmmm64;
    UwidenQuarter: I32X4 => VEX_Vpmovzxbd_xmm_xmmm32 Pmovzxbd_xmm_xmmm32;
    UwidenQuarter: I64X2 => VEX_Vpmovzxwq_xmm_xmmm32 Pmovzxwq_xmm_xmmm32;
    UwidenEighth: I64X2 => VEX_Vpmovzxbq_xmm_xmmm16 Pmovzxbq_xmm_xmmm16;
    SwidenLow: I16X8 => VEX_Vpmovsxbw_xmm_xmmm64 Pmovsxbw_xmm_xmmm64;
    SwidenLow: I32X4 => VEX_Vpmovsxwd_xmm_xmmm64 Pmovsxwd_xmm_xmmm64;
    SwidenLow: I64X2 => VEX_Vpmovsxdq_xmm_xmmm64 Pmovsxdq_xmm_xmmm64;
    SwidenQuarter: I32X4 => VEX_Vpmovsxbd_xmm_xmmm32 Pmovsxbd_xmm_xmmm32;
    SwidenQuarter: I64X2 => VEX_Vpmovsxwq_xmm_xmmm32 Pmovsxwq_xmm_xmmm32;
    SwidenEighth: I64X2 => VEX_Vpmovsxbq_xmm_xmmm16 Pmovsxbq_xmm_xmmm16;

    Hadd: F32X4 => VEX_Vhaddps_xmm_xmm_xmmm128 Haddps_xmm_xmmm128;
    Hadd: F64X2 => VEX_Vhaddpd_xmm_xmm_xmmm128 Haddpd_xmm_xmmm128;
    Hsub: F32X4 => VEX_Vhsubps_xmm_xmm_xmmm128 Hsubps_xmm_xmmm128;
    Hsub: F64X2 => VEX_Vhsubpd_xmm_xmm_xmmm128 Hsubpd_xmm_xmmm128;
    Hsub: I16X8 => VEX_Vphsubw_xmm_xmm_xmmm128 Phsubw_xmm_xmmm128;
    Hsub: I32X4 => VEX_Vphsubd_xmm_xmm_xmmm128 Phsubd_xmm_xmmm128;
    HaddSat: I16X8 => VEX_Vphaddsw_xmm_xmm_xmmm128 Phaddsw_xmm_xmmm128;
    HsubSat: I16X8 => VEX_Vphsubsw_xmm_xmm_xmmm128 Phsubsw_xmm_xmmm128;

    FaddLow: F32X4 => VEX_Vaddss_xmm_xmm_xmmm32 Addss_xmm_xmmm32;
    FaddLow: F64X2 => VEX_Vaddsd_xmm_xmm_xmmm64 Addsd_xmm_xmmm64;
    FsubLow: F32X4 => VEX_Vsubss_xmm_xmm_xmmm32 Subss_xmm_xmmm32;
    FsubLow: F64X2 => VEX_Vsubsd_xmm_xmm_xmmm64 Subsd_xmm_xmmm64;
    FmulLow: F32X4 => VEX_Vmulss_xmm_xmm_xmmm32 Mulss_xmm_xmmm32;
    FmulLow: F64X2 => VEX_Vmulsd_xmm_xmm_xmmm64 Mulsd_xmm_xmmm64;
    FdivLow: F32X4 => VEX_Vdivss_xmm_xmm_xmmm32 Divss_xmm_xmmm32;
    FdivLow: F64X2 => VEX_Vdivsd_xmm_xmm_xmmm64 Divsd_xmm_xmmm64;
}
