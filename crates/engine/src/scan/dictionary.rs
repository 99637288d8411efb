//! Plain text and small whole numbers as dictionaries. Arrow's own cast hashes and compares each row's bytes, which took
//! a fifth of a fit from a data frame. Most categories are short enough to be one integer.

use std::sync::Arc;

use arrow::{
    array::{
        Array, ArrayAccessor, ArrayRef, AsArray, DictionaryArray, GenericStringArray, Int32Array, Int64Array,
        OffsetSizeTrait, StringArray,
    },
    compute::{cast, max, min},
    datatypes::{DataType, Int32Type, Int64Type},
};
use foldhash::HashMap;
use levelset_store::Result;

/// Arrow keeps text of up to this many bytes within its view, after the length.
const INLINE_BYTES: u32 = 12;

/// With `Int32` keys and `Utf8` values, in the order in which they first occur. Other types are left as they are.
pub(super) fn of_text(array: ArrayRef) -> Result<ArrayRef> {
    match array.data_type() {
        DataType::Utf8 => of_offsets(array.as_string::<i32>()),
        DataType::LargeUtf8 => of_offsets(array.as_string::<i64>()),
        DataType::Utf8View => {
            let texts = array.as_string_view();
            let views: &[u128] = texts.views();
            encode(texts, |row| Some(views[row]).filter(|&view| view as u32 <= INLINE_BYTES))
        }
        _ => Ok(array),
    }
}

/// Signed integers that lie close together, with an entry for each number from the least to the greatest. Other arrays
/// are left as they are.
pub(super) fn of_close_integers(array: ArrayRef) -> Result<ArrayRef> {
    if !array.data_type().is_signed_integer() {
        return Ok(array);
    }
    let wide = cast(&array, &DataType::Int64)?;
    let wide = wide.as_primitive::<Int64Type>();
    // Each entry will be spelt, which must cost less than hashing the rows would.
    let ends = min(wide).zip(max(wide)).filter(|(least, most)| most.abs_diff(*least) < wide.len() as u64 / 8);
    let Some((least, most)) = ends else { return Ok(array) };
    let keys = wide.unary::<_, Int32Type>(|value| (value.clamp(least, most) - least) as i32);
    Ok(Arc::new(DictionaryArray::try_new(keys, Arc::new(Int64Array::from_iter_values(least..=most)))?))
}

fn of_offsets<O: OffsetSizeTrait>(texts: &GenericStringArray<O>) -> Result<ArrayRef> {
    let (offsets, bytes) = (texts.value_offsets(), texts.value_data());
    encode(texts, |row| {
        let (start, end) = (offsets[row].as_usize(), offsets[row + 1].as_usize());
        let len = Some(end - start).filter(|&len| len < 16)?;
        let word = bytes[start..].first_chunk().copied().unwrap_or_else(|| {
            let mut padded = [0; 16];
            padded[..len].copy_from_slice(&bytes[start..end]);
            padded
        });
        Some((u128::from_le_bytes(word) & ((1 << (8 * len)) - 1)) | ((len as u128) << 120))
    })
}

/// `as_integer` gives a row's text and its length as one number, if they fit.
fn encode<'a>(
    texts: impl ArrayAccessor<Item = &'a str>,
    as_integer: impl Fn(usize) -> Option<u128>,
) -> Result<ArrayRef> {
    let (mut short, mut long) = (HashMap::<u128, i32>::default(), HashMap::<&str, i32>::default());
    let (mut values, nulls) = (Vec::new(), texts.nulls());
    let key = |row: usize| {
        if nulls.is_some_and(|nulls| nulls.is_null(row)) {
            return 0;
        }
        let new_key = || {
            values.push(texts.value(row));
            values.len() as i32 - 1
        };
        match as_integer(row) {
            Some(integer) => *short.entry(integer).or_insert_with(new_key),
            None => *long.entry(texts.value(row)).or_insert_with(new_key),
        }
    };
    let keys = Int32Array::new((0..texts.len()).map(key).collect::<Vec<_>>().into(), nulls.cloned());
    Ok(Arc::new(DictionaryArray::try_new(keys, Arc::new(StringArray::from(values)))?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn close_integers_keep_their_values_and_nulls() {
        for (first, step, is_keyed) in [(-3, 1, true), (i64::MAX - 6, 1, true), (i64::MIN, 1 << 60, false)] {
            let plain: Int64Array = (0..1000).map(|row| (row % 11 != 3).then(|| first + row % 7 * step)).collect();
            let ours = of_close_integers(Arc::new(plain.slice(5, 900))).unwrap();
            assert_eq!(ours.as_any_dictionary_opt().is_some(), is_keyed);
            assert_eq!(cast(&ours, &DataType::Int64).unwrap().as_primitive(), &plain.slice(5, 900));
        }
    }

    #[test]
    fn it_equals_arrows_cast_for_text_of_every_length_and_layout() {
        let word = |row: usize| ["a", "\0", "é", "b"][row % 4].repeat(row * 7 % 19) + ["", "x", "y"][row % 3];
        let plain: StringArray = (0..1000).map(|row| (row % 11 != 3).then(|| word(row))).collect();
        let keyed = DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8));
        for layout in [DataType::Utf8, DataType::LargeUtf8, DataType::Utf8View] {
            for (start, len) in [(0, 1000), (3, 1), (5, 0), (400, 590)] {
                let ours = of_text(cast(&plain, &layout).unwrap().slice(start, len)).unwrap();
                let arrows = cast(&plain.slice(start, len), &keyed).unwrap();
                let [ours, arrows] = [&ours, &arrows].map(|array| array.as_dictionary::<Int32Type>());
                assert_eq!(ours.keys(), arrows.keys());
                assert_eq!(ours.values(), arrows.values());
            }
        }
    }
}
