//! The pass that stages a few rows, known by their ids, as they are.

use arrow::array::BooleanArray;
use levelset_store::{Part, Result, Table};
use serde::{Deserialize, Serialize};

use super::{
    aggregation::{Aggregation, Pass},
    job::Job,
};
use crate::{
    exec::function::Merge,
    rows::{append::AppendSpec, decision::fields::FieldSpec},
    scan::{check::keep_columns, inputs::Scan},
};

#[derive(Serialize, Deserialize)]
pub(crate) struct SelectRows {
    /// It has no fields.
    pub spec: FieldSpec,
    pub append: AppendSpec,
    /// The hashes of the ids, rising.
    pub ids: Vec<u64>,
}

impl SelectRows {
    pub fn scan(&self, table: Option<&Table>) -> Result<Scan> {
        let mut binder = self.spec.binder(table);
        binder.bind_all(self.append.format)?;
        Ok(self.spec.bind(binder)?.0)
    }
}

impl Merge for SelectRows {
    /// The parts of each batch, after its chunk's position and its first row's number.
    type Partial = Vec<((usize, u64), Vec<Part>)>;

    fn merge(partial: &mut Self::Partial, other: Self::Partial) {
        partial.extend(other);
    }

    fn settle(partial: &mut Self::Partial) {
        partial.sort_by_key(|(place, _)| *place);
    }
}

impl Aggregation for SelectRows {
    const IS_REPEATABLE: bool = false;

    fn name() -> String {
        "select_rows".to_owned()
    }

    fn bind(self, job: &Job) -> Result<Pass<Self::Partial>> {
        let (scan, buffer_bytes) = (self.scan(None)?, job.buffer_bytes);
        Pass::over_rows(job, &scan.projection.clone(), Vec::new, move |parts, chunk, slice| {
            let identities = scan.checker(slice).identities(0)?;
            let kept =
                BooleanArray::from(Vec::from_iter(identities.iter().map(|id| self.ids.binary_search(id).is_ok())));
            if kept.true_count() > 0 {
                let mut writer = self.append.writer(buffer_bytes);
                writer.write(self.append.batch(keep_columns(&slice.columns[..self.append.input_columns], &kept)?)?)?;
                parts.push(((chunk, slice.row_numbers[0]), writer.finish()?));
            }
            Ok(())
        })
    }
}
