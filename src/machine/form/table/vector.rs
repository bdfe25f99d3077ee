//! Forms for vectors.

forms! {
    Iadd: I8X16 => VEX_Vpaddb_xmm_xmm_xmmm128 Paddb_xmm_xmmm128;
}
