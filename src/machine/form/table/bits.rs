//! Forms for bit manipulation and fused multiplies.

forms! {
    Andn: I8 | I16 | I32 => VEX_Andn_r32_r32_rm32;
    Andn: I64 => VEX_Andn_r64_r64_rm64;
    Blsi: I8 | I16 | I32 => VEX_Blsi_r32_rm32;
    Blsi: I64 => VEX_Blsi_r64_rm64;
    Blsr: I8 | I16 | I32 => VEX_Blsr_r32_rm32;
    Blsr: I64 => VEX_Blsr_r64_rm64;
    Blsmsk: I8 | I16 | I32 => VEX_Blsmsk_r32_rm32;
    Blsmsk: I64 => VEX_Blsmsk_r64_rm64;
    Bzhi: I32 => VEX_Bzhi_r32_rm32_r32;
    Bzhi: I64 => VEX_Bzhi_r64_rm64_r64;
    Bts: I32 => Bts_rm32_r32;
    Bts: I64 => Bts_rm64_r64;
    Btr: I32 => Btr_rm32_r32;
    Btr: I64 => Btr_rm64_r64;
    Btc: I32 => Btc_rm32_r32;
    Btc: I64 => Btc_rm64_r64;

    BlendBySign: F32 => VEX_Vblendvps_xmm_xmm_xmmm128_xmm;
    BlendBySign: F64 => VEX_Vblendvpd_xmm_xmm_xmmm128_xmm;

    Fmsub: F32 => VEX_Vfmsub213ss_xmm_xmm_xmmm32;
    Fmsub: F64 => VEX_Vfmsub213sd_xmm_xmm_xmmm64;
    Fmsub: F32X4 => VEX_Vfmsub213ps_xmm_xmm_xmmm128;
    Fmsub: F64X2 => VEX_Vfmsub213pd_xmm_xmm_xmmm128;
    Fnmadd: F32 => VEX_Vfnmadd213ss_xmm_xmm_xmmm32;
    Fnmadd: F64 => VEX_Vfnmadd213sd_xmm_xmm_xmmm64;
    Fnmadd: F32X4 => VEX_Vfnmadd213ps_xmm_xmm_xmmm128;
    Fnmadd: F64X2 => VEX_Vfnmadd213pd_xmm_xmm_xmmm128;
    Fnmsub: F32 => VEX_Vfnmsub213ss_xmm_xmm_xmmm32;
    Fnmsub: F64 => VEX_Vfnmsub213sd_xmm_xmm_xmmm64;
    Fnmsub: F32X4 => VEX_Vfnmsub213ps_xmm_xmm_xmmm128;
    Fnmsub: F64X2 => VEX_Vfnmsub213pd_xmm_xmm_xmmm128;
}
