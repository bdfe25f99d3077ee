//! Converts between Cranelift's `DataValue` and plain bits.

use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::Type;

pub fn data_value(ty: Type, bits: u128) -> DataValue {
    DataValue::read_from_slice_le(&bits.to_le_bytes(), ty)
}

pub fn bits_of(value: &DataValue) -> u128 {
    let mut bytes = [0; 16];
    value.write_to_slice_le(&mut bytes);
    u128::from_le_bytes(bytes)
}
