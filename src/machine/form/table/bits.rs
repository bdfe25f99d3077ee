//! Forms for bit manipulation.

forms! {
    Andn: I8 | I16 | I32 => VEX_Andn_r32_r32_rm32;
    Andn: I64 => VEX_Andn_r64_r64_rm64;
}
