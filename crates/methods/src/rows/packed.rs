//! Columns of a block in the narrowest type that loses nothing.

use levelset_model::{Code, float::nearest, grid::translate, selection::gather, simd::Wide};
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Integers {
    Same(i32, usize),
    Bytes(i32, Vec<u8>),
    Words(i32, Vec<u16>),
    Wide(Vec<i32>),
}

impl Integers {
    pub fn pack<T: Copy + Ord + Into<i32>>(values: &[T]) -> Self {
        let widen = |(least, most): (T, T), &value: &T| (least.min(value), most.max(value));
        let (least, most) = values.first().map_or((0, 0), |&first| {
            let (least, most) = values.iter().fold_wide((first, first), widen);
            (least.into(), most.into())
        });
        let above = values.iter().map(move |&value| value.into().wrapping_sub(least));
        match most.abs_diff(least) {
            0 => Self::Same(least, values.len()),
            1..=0xff => Self::Bytes(least, above.map(|value| value as u8).collect_wide()),
            0x100..=0xffff => Self::Words(least, above.map(|value| value as u16).collect_wide()),
            _ => Self::Wide(values.iter().map(|&value| value.into()).collect_wide()),
        }
    }

    pub fn gather(&self, rows: &[u32]) -> Self {
        match self {
            Self::Same(value, _) => Self::Same(*value, rows.len()),
            Self::Bytes(least, above) => Self::Bytes(*least, gather(above, rows)),
            Self::Words(least, above) => Self::Words(*least, gather(above, rows)),
            Self::Wide(values) => Self::Wide(gather(values, rows)),
        }
    }

    /// Each value's entry in a table that begins at the value `first`.
    pub fn translate(&self, first: i32, table: &[Code]) -> Self {
        let Self::Bytes(least, above) = self else {
            return Self::pack(&self.unpack(|value| table[(value - first) as usize]));
        };
        let table = &table[(least - first) as usize..];
        let table = &table[..table.len().min(256)];
        match table.iter().map(|&code| u8::try_from(code)).collect::<Result<Vec<_>, _>>() {
            Ok(bytes) => Self::Bytes(0, translate(above, &bytes)),
            Err(_) => Self::pack(&translate(above, table)),
        }
    }

    pub fn unpack<T: Clone>(&self, convert: impl Fn(i32) -> T) -> Vec<T> {
        match self {
            Self::Same(value, len) => vec![convert(*value); *len],
            &Self::Bytes(least, ref above) => {
                above.iter().map(move |&value| convert(least + i32::from(value))).collect_wide()
            }
            &Self::Words(least, ref above) => {
                above.iter().map(move |&value| convert(least + i32::from(value))).collect_wide()
            }
            Self::Wide(values) => values.iter().map(|&value| convert(value)).collect_wide(),
        }
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Same(_, 0))
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Same(..) => 0,
            Self::Bytes(_, values) => size_of_val(&values[..]),
            Self::Words(_, values) => size_of_val(&values[..]),
            Self::Wide(values) => size_of_val(&values[..]),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Floats {
    Whole(Integers),
    Single(Vec<f32>),
    Double(Vec<f64>),
}

impl Floats {
    pub fn pack(values: Vec<f64>) -> Self {
        Self::narrowed(&values).unwrap_or(Self::Double(values))
    }

    pub fn of(values: &[f64]) -> Self {
        Self::narrowed(values).unwrap_or_else(|| Self::Double(values.to_vec()))
    }

    fn narrowed(values: &[f64]) -> Option<Self> {
        if all(values, |value| f64::from(nearest(value) as i32) == value) {
            return Some(Self::Whole(Integers::pack(
                &values.iter().map(|&value| nearest(value) as i32).collect_wide(),
            )));
        }
        all(values, |value| (f64::from(value as f32) == value) | value.is_nan())
            .then(|| Self::Single(values.iter().map(|&value| value as f32).collect_wide()))
    }

    pub fn gather(&self, rows: &[u32]) -> Self {
        match self {
            Self::Whole(values) => Self::Whole(values.gather(rows)),
            Self::Single(values) => Self::Single(gather(values, rows)),
            Self::Double(values) => Self::Double(gather(values, rows)),
        }
    }

    /// For values that are known to be whole.
    pub fn whole(&self) -> &Integers {
        match self {
            Self::Whole(values) => values,
            _ => unreachable!("keys and flags are whole"),
        }
    }

    pub fn unpack(&self) -> Vec<f64> {
        match self {
            Self::Whole(values) => values.unpack(f64::from),
            Self::Single(values) => values.iter().map(|&value| f64::from(value)).collect_wide(),
            Self::Double(values) => values.clone(),
        }
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Whole(values) => values.bytes(),
            Self::Single(values) => size_of_val(&values[..]),
            Self::Double(values) => size_of_val(&values[..]),
        }
    }
}

/// The first few values mostly settle it.
fn all(values: &[f64], test: impl Fn(f64) -> bool) -> bool {
    values.iter().take(16).all(|&value| test(value)) && !values.iter().any_wide(move |&value| !test(value))
}
