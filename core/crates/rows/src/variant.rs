//! Puts a shredded variant column together again.

use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow_array::ArrayRef;
use arrow_schema::ArrowError;
use parquet_variant_compute::{VariantArray, unshred_variant};

/// A struct of `metadata` and `value` alone.
pub fn unshredded(stored: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    let unshred = || Ok(unshred_variant(&VariantArray::try_new(stored)?)?.into());
    // The library panics on bytes that are not a variant.
    catch_unwind(AssertUnwindSafe(unshred))
        .unwrap_or_else(|_| Err(ArrowError::CastError("it holds a damaged variant".to_owned())))
}
