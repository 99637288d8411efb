//! Hashes of `--row-id`. An id has one hash whatever type holds it, so a table gives one model in any format.

use arrow::{
    array::{Array, AsArray},
    compute::cast,
    datatypes::{DataType, Int32Type, Int64Type},
};
use levelset_methods::mix;
use levelset_model::category::plain_spelling;
use levelset_store::Result;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{binding::Bound, slice::Slice};

/// None where the id is null.
pub(super) fn hashes(id: &Bound, slice: &Slice, seed: u64) -> Result<Vec<Option<u64>>> {
    let start = xxh3_64_with_seed(&[], seed);
    let of_number = |number: i64| mix(start, number as u64);
    let stored = id.evaluate(slice)?;
    if stored.data_type().is_signed_integer() {
        return Ok(cast(&stored, &DataType::Int64)?
            .as_primitive::<Int64Type>()
            .iter()
            .map(|id| id.map(of_number))
            .collect());
    }
    let of_text = |text: &str| {
        let plain = plain_spelling(text);
        plain.parse().map_or_else(|_| xxh3_64_with_seed(plain.as_bytes(), seed), of_number)
    };
    let ids = id.categories(slice)?;
    let ids = ids.as_dictionary::<Int32Type>();
    let texts = ids.values().as_string::<i32>();
    Ok(ids.keys_iter().map(|key| key.filter(|&key| texts.is_valid(key)).map(|key| of_text(texts.value(key)))).collect())
}
