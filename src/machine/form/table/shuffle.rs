//! Forms that move lanes.

forms! {
    X86Pshufb: I8X16 => VEX_Vpshufb_xmm_xmm_xmmm128 Pshufb_xmm_xmmm128;
}
