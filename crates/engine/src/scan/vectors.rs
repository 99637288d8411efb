//! A column of vectors, read and checked: class probabilities, or an embedding.

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::AsArray;
use levelset_model::{
    Coder, Column,
    conformal::MAX_CLASSES,
    limits::{LARGEST, is_probability},
};
use levelset_store::{Result, values};
use serde::{Deserialize, Serialize};

pub(crate) use super::vector_forms::field_names;
use super::{
    binding::{Binder, Bound, Use},
    check::Checker,
    slice::Slice,
    vector_forms::{Entries, Held},
};

pub(crate) const EMBEDDING: &str = "--embedding";
pub(crate) const CLASS_PROBABILITIES: &str = "--class-probabilities";

/// This many rows are widened to doubles at a time.
const PIECE_ROWS: usize = 256;

/// Each piece of a slice, with its first row.
fn pieces<'a>(bound: &'a Bound, slice: &Slice) -> Result<impl Iterator<Item = Result<(usize, Entries)>> + use<'a>> {
    let array = bound.evaluate(slice)?;
    Ok((0..array.len()).step_by(PIECE_ROWS).map(move |start| {
        let entries = Entries::of(&array.slice(start, PIECE_ROWS.min(array.len() - start)));
        Ok((start, entries.map_err(|error| error.at(bound.describe()))?))
    }))
}

/// The lengths and keys that a column's vectors have.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Shapes {
    /// How many lists have each length.
    lengths: BTreeMap<usize, u64>,
    /// It ends one past the limit on classes.
    pub keys: BTreeSet<String>,
}

impl Shapes {
    pub fn add(&mut self, bound: &Bound, slice: &Slice) -> Result<()> {
        for piece in pieces(bound, slice)? {
            let (_, Entries { rows, names, .. }) = piece?;
            let names = names.map(|names| values::texts(&names)).transpose()?;
            for held in rows {
                match (held, &names) {
                    (Held::Dense(run), _) if !run.is_empty() => *self.lengths.entry(run.len()).or_default() += 1,
                    (Held::Sparse(_, length), _) => *self.lengths.entry(length).or_default() += 1,
                    (Held::Named(run), Some(names)) => {
                        run.for_each(|at| self.add_key(names.as_string::<i32>().value(at)))
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn add_key(&mut self, key: &str) {
        if self.keys.len() <= MAX_CLASSES && !self.keys.contains(key) {
            self.keys.insert(key.to_owned());
        }
    }

    pub fn merge(&mut self, other: Self) {
        other.lengths.into_iter().for_each(|(length, rows)| *self.lengths.entry(length).or_default() += rows);
        other.keys.iter().for_each(|key| self.add_key(key));
    }

    /// The commonest.
    pub fn length(&self) -> Option<usize> {
        self.lengths.iter().max_by_key(|(_, rows)| **rows).map(|(length, _)| *length)
    }
}

/// Reads vectors of one length.
pub(crate) struct VectorReader {
    pub bound: Bound,
    length: usize,
    /// It finds the class of a key. An embedding has none.
    classes: Option<Coder>,
}

impl VectorReader {
    pub fn of_embedding(binder: &mut Binder, text: &str, length: usize) -> Result<Self> {
        Ok(Self { bound: binder.bind(EMBEDDING, text, Use::Vector)?, length, classes: None })
    }

    pub fn of_classes(binder: &mut Binder, text: &str, names: &[String]) -> Result<Self> {
        let classes = Some(Coder::new(&Column::Categorical { name: String::new(), values: names.to_vec() }));
        Ok(Self { bound: binder.bind(CLASS_PROBABILITIES, text, Use::Vector)?, length: names.len(), classes })
    }

    /// Gives `take` a few rows at a time, one after another. A row that is null or invalid is all NaN.
    pub fn read(&self, checker: &mut Checker, mut take: impl FnMut(&[f64])) -> Result<()> {
        let mut vectors = Vec::new();
        for piece in pieces(&self.bound, checker.slice)? {
            let (start, entries) = piece?;
            let codes = self
                .classes
                .as_ref()
                .zip(entries.names.as_ref())
                .map(|(coder, names)| values::texts(names).map(|names| coder.encode(&names)));
            let (codes, mut invalid, mut first_fault) = (codes.transpose()?.unwrap_or_default(), Vec::new(), None);
            vectors.resize(entries.rows.len() * self.length, 0.0);
            for ((held, vector), row) in entries.rows.iter().zip(vectors.chunks_exact_mut(self.length)).zip(start..) {
                match self.fill(held, &entries, &codes, vector) {
                    Ok(true) => continue,
                    Ok(false) => {}
                    Err(fault) => {
                        invalid.push(row);
                        first_fault.get_or_insert(fault);
                    }
                }
                vector.fill(f64::NAN);
            }
            checker.refuse(invalid, |_| format!("{}: {}", self.bound.describe(), first_fault.unwrap_or_default()))?;
            take(&vectors);
        }
        Ok(())
    }

    /// Whether the row has a vector, or else what is wrong with it.
    fn fill(
        &self,
        held: &Held,
        entries: &Entries,
        codes: &[u16],
        vector: &mut [f64],
    ) -> std::result::Result<bool, String> {
        let other_length = |length: usize| match self.classes {
            Some(_) => format!("it has {length} probabilities, and there are {} classes", self.length),
            None => format!("it has {length} numbers, and the embedding has {}", self.length),
        };
        match held {
            Held::Null => return Ok(false),
            Held::Unreadable => return Err("it is not a list of numbers, such as [0.2, 0.8]".to_owned()),
            Held::Dense(run) if run.len() != self.length => return Err(other_length(run.len())),
            Held::Dense(run) => vector.copy_from_slice(&entries.values[run.clone()]),
            Held::Sparse(_, length) if *length != self.length => return Err(other_length(*length)),
            Held::Sparse(run, _) => {
                vector.fill(0.0);
                run.clone().for_each(|at| vector[entries.positions[at] as usize] = entries.values[at]);
            }
            Held::Named(_) if self.classes.is_none() => return Err("it has named values, not a list".to_owned()),
            Held::Named(run) => {
                vector.fill(0.0);
                for at in run.clone() {
                    let Some(own) = vector.get_mut(usize::from(codes[at]).wrapping_sub(1)) else {
                        let key = entries.names.as_ref().map(|names| values::show(names, at)).unwrap_or_default();
                        return Err(format!("its key `{key}` is none of the classes"));
                    };
                    *own += entries.values[at];
                }
            }
        }
        let is_right = |value: f64| if self.classes.is_some() { is_probability(value) } else { value.abs() <= LARGEST };
        if vector.iter().fold(true, |all, &value| all & is_right(value)) {
            return Ok(true);
        }
        match (vector.iter().find(|value| !is_right(**value) && !value.is_nan()), &self.classes) {
            (Some(wrong), Some(_)) => Err(format!("`{wrong}` is not a probability from 0 to 1")),
            (Some(wrong), None) => Err(format!("`{wrong}` is not a finite number within ±{LARGEST:e}")),
            (None, None) if !vector.iter().all(|value| value.is_nan()) => {
                Err("some of its numbers are null".to_owned())
            }
            (None, _) => Ok(false),
        }
    }
}
