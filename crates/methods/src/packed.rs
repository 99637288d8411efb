//! Columns of a block in the narrowest type that loses nothing.

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(crate) enum Integers {
    Same(i32, usize),
    Bytes(i32, Vec<u8>),
    Words(i32, Vec<u16>),
    Wide(Vec<i32>),
}

impl Integers {
    pub fn pack<T: Copy + Ord + Into<i32>>(values: &[T]) -> Self {
        let least = values.iter().copied().min().map_or(0, T::into);
        let most = values.iter().copied().max().map_or(0, T::into);
        let above = values.iter().map(|&value| value.into().wrapping_sub(least));
        match most.abs_diff(least) {
            0 => Self::Same(least, values.len()),
            1..=0xff => Self::Bytes(least, above.map(|value| value as u8).collect()),
            0x100..=0xffff => Self::Words(least, above.map(|value| value as u16).collect()),
            _ => Self::Wide(values.iter().map(|&value| value.into()).collect()),
        }
    }

    pub fn unpack<T: Clone>(&self, convert: impl Fn(i32) -> T) -> Vec<T> {
        match self {
            Self::Same(value, len) => vec![convert(*value); *len],
            Self::Bytes(least, above) => above.iter().map(|&value| convert(least + i32::from(value))).collect(),
            Self::Words(least, above) => above.iter().map(|&value| convert(least + i32::from(value))).collect(),
            Self::Wide(values) => values.iter().map(|&value| convert(value)).collect(),
        }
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

#[derive(Serialize, Deserialize)]
pub(crate) enum Floats {
    Whole(Integers),
    Single(Vec<f32>),
    Double(Vec<f64>),
}

impl Floats {
    pub fn pack(values: Vec<f64>) -> Self {
        if values.iter().all(|&value| f64::from(value as i32) == value) {
            Self::Whole(Integers::pack(&values.iter().map(|&value| value as i32).collect::<Vec<_>>()))
        } else if values.iter().all(|&value| f64::from(value as f32) == value) {
            Self::Single(values.iter().map(|&value| value as f32).collect())
        } else {
            Self::Double(values)
        }
    }

    pub fn unpack(&self) -> Vec<f64> {
        match self {
            Self::Whole(values) => values.unpack(f64::from),
            Self::Single(values) => values.iter().map(|&value| f64::from(value)).collect(),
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
