//! Values that cannot be right stop a job, or under `--skip-invalid` are counted.

use arrow::{
    array::{ArrayRef, BooleanArray},
    compute::FilterBuilder,
};
use levelset_model::{limits::is_probability, simd::Wide};
use levelset_store::{Error, Result, values};

use super::{binding::Bound, row_id, slice::Slice};

pub(crate) fn keep<T: Copy>(values: &[T], kept: &BooleanArray) -> Vec<T> {
    kept.values().set_indices().map(|row| values[row]).collect()
}

pub(crate) fn keep_columns(columns: &[ArrayRef], kept: &BooleanArray) -> Result<Vec<ArrayRef>> {
    let filter = FilterBuilder::new(kept).optimize().build();
    columns.iter().map(|column| Ok(filter.filter(column)?)).collect()
}

/// Stops at a value that cannot be right or, under `--skip-invalid`, notes its row.
pub(crate) struct Checker<'a> {
    pub slice: &'a Slice<'a>,
    pub skip_invalid: bool,
    pub row_id: Option<&'a Bound>,
    /// A row may be listed more than once.
    pub invalid: Vec<usize>,
}

impl Checker<'_> {
    /// A hash of what identifies each row: its `--row-id`, or else its place.
    pub fn identities(&mut self, seed: u64) -> Result<Vec<u64>> {
        let Some(id) = self.row_id else { return Ok(self.slice.position_hashes(seed)) };
        let hashes = row_id::hashes(id, self.slice, seed)?;
        let missing = (0..hashes.len()).filter(|&row| hashes[row].is_none()).collect();
        self.refuse(missing, |_| format!("{}: it is null, which identifies no row", id.describe()))?;
        Ok(hashes.into_iter().map(Option::unwrap_or_default).collect())
    }

    /// NaN stands for null.
    pub fn numbers(
        &mut self,
        bound: &Bound,
        is_valid: impl Fn(f64) -> bool,
        fault_of_number: impl Fn(f64) -> String,
        mend_for_text: impl Fn(&str) -> String,
    ) -> Result<Vec<f64>> {
        let array = bound.evaluate(self.slice)?;
        let values::Numbers { values, unreadable } =
            values::numbers(&array, self.slice.decimal_commas).map_err(|error| error.at(bound.describe()))?;
        let is_wrong = |value: f64| !is_valid(value) & !value.is_nan();
        let mut wrong = unreadable;
        if values.iter().any_wide(|&value| is_wrong(value)) {
            wrong.extend((0..values.len()).filter(|&row| is_wrong(values[row])));
        }
        let was_parsed = self.slice.is_delimited && array.data_type().is_floating();
        self.refuse(wrong, |row| {
            let shown = values::show(&array, row);
            // A text file's 7 is a float by now, and should not be quoted back as 7.0.
            let shown = shown.strip_suffix(".0").filter(|_| was_parsed).unwrap_or(&shown);
            let fault = match values[row] {
                text if text.is_nan() => format!("is not a number{}", mend_for_text(shown)),
                number => fault_of_number(number),
            };
            format!("{}: `{shown}` {fault}", bound.describe())
        })?;
        Ok(values)
    }

    /// Like [`Self::numbers`], from 0 to 1. What rounding has put just outside is brought back.
    pub fn probabilities(
        &mut self,
        bound: &Bound,
        fault_of_number: impl Fn(f64) -> String,
        mend_for_text: impl Fn(&str) -> String,
    ) -> Result<Vec<f64>> {
        let mut values = self.numbers(bound, is_probability, fault_of_number, mend_for_text)?;
        values.iter_mut().for_each(|value| *value = value.clamp(0.0, 1.0));
        Ok(values)
    }

    /// `fault` says where in a row the trouble lies, and what it is.
    pub fn refuse(&mut self, rows: Vec<usize>, fault: impl FnOnce(usize) -> String) -> Result<()> {
        if let Some(&row) = rows.iter().min().filter(|_| !self.skip_invalid) {
            let (number, fault) = (self.slice.row_numbers[row] + 1, fault(row));
            return Err(Error::invalid(format!("row {number}, {fault}. To skip such rows, give --skip-invalid")));
        }
        self.invalid.extend(rows);
        Ok(())
    }
}
