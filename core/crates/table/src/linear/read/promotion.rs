//! The changes of type that Hudi makes by way of a value's text, so that the float 1.1 becomes the double 1.1.

use std::{fmt::LowerExp, sync::Arc};

use arrow_array::{
    ArrayRef, StringArray,
    cast::AsArray,
    types::{Float32Type, Float64Type},
};
use arrow_schema::{ArrowError, DataType};

use crate::linear::values::cast;

pub(super) fn is_by_text(stored: &DataType, wanted: &DataType) -> bool {
    use DataType as D;
    matches!(
        (stored, wanted),
        (D::Float32, D::Float64)
            | (D::Float32 | D::Float64 | D::Decimal128(..) | D::Date32, D::Utf8)
            | (D::Float32 | D::Float64 | D::Utf8, D::Decimal128(..))
            | (D::Utf8, D::Date32)
    )
}

pub(super) fn by_text(array: &ArrayRef, wanted: &DataType) -> Result<ArrayRef, ArrowError> {
    let texts: StringArray = match array.data_type() {
        DataType::Float32 | DataType::Float64 if wanted.is_decimal() => {
            let doubles = cast(array, &DataType::Float64)?;
            doubles.as_primitive::<Float64Type>().iter().map(|number| number.map(|number| number.to_string())).collect()
        }
        DataType::Float32 => array.as_primitive::<Float32Type>().iter().map(|number| number.map(as_in_java)).collect(),
        DataType::Float64 => array.as_primitive::<Float64Type>().iter().map(|number| number.map(as_in_java)).collect(),
        _ => return cast(array, wanted),
    };
    cast(&(Arc::new(texts) as ArrayRef), wanted)
}

/// Always with a fraction, and with an exponent outside 0.001 to 10,000,000.
fn as_in_java(number: impl LowerExp + ToString) -> String {
    let with_fraction = |digits: &str| if digits.contains('.') { digits.to_owned() } else { format!("{digits}.0") };
    let scientific = format!("{number:e}");
    match scientific.split_once('e') {
        None => scientific.replace("inf", "Infinity"),
        Some((_, exponent)) if matches!(exponent.parse::<i32>(), Ok(-3..7)) => with_fraction(&number.to_string()),
        Some((digits, exponent)) => format!("{}E{exponent}", with_fraction(digits)),
    }
}

#[cfg(test)]
mod tests {
    use arrow_array::{Float32Array, Float64Array};

    use super::*;

    #[test]
    fn a_float_keeps_its_digits() {
        let floats: ArrayRef = Arc::new(Float32Array::from(vec![1.1, 5.0, 0.0001, 1e7, f32::NEG_INFINITY]));
        let texts = StringArray::from(vec!["1.1", "5.0", "1.0E-4", "1.0E7", "-Infinity"]);
        assert_eq!(by_text(&floats, &DataType::Utf8).unwrap().as_string::<i32>(), &texts);
        let doubles = Float64Array::from(vec![1.1, 5.0, 0.0001, 1e7, f64::NEG_INFINITY]);
        assert_eq!(by_text(&floats, &DataType::Float64).unwrap().as_primitive::<Float64Type>(), &doubles);
    }
}
