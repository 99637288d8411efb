//! The rows that an explanation looks at.

use levelset_methods::explain::{RowSample, RowSampler};
use levelset_model::{Inputs, Model};
use levelset_store::{Result, Table};
use serde::{Deserialize, Serialize};

use super::{
    aggregation::{Aggregation, Pass},
    job::Job,
};
use crate::{
    exec::function::Merge,
    rows::counts::RowCounts,
    scan::{
        binding::Binder,
        inputs::{Scan, ScanSpec},
    },
};

#[derive(Serialize, Deserialize)]
pub(crate) struct SampleRows {
    pub scan: ScanSpec,
    /// Only its columns matter here.
    pub model: Model,
    /// How many of the input's first rows to keep, beside the random ones.
    pub most_first: usize,
}

impl SampleRows {
    pub fn scan(&self, table: Option<&Table>) -> Result<Scan> {
        Scan::new(&self.scan, Binder::new(&self.scan.schema.0, table))
    }
}

impl Merge for SampleRows {
    type Partial = (RowCounts, RowSample);

    fn merge(partial: &mut Self::Partial, other: Self::Partial) {
        partial.0.merge(&other.0);
        partial.1.merge(other.1);
    }
}

impl Aggregation for SampleRows {
    fn name() -> String {
        "sample_rows".to_owned()
    }

    fn bind(self, job: &Job) -> Result<Pass<Self::Partial>> {
        let (scan, sampler) = (self.scan(None)?, RowSampler::new(&self.model, self.most_first));
        Pass::over_rows(job, &scan.projection.clone(), Self::Partial::default, move |(counts, sample), _, slice| {
            let mut checker = scan.checker(slice);
            let predictions = scan.predictions(&mut checker)?;
            let (risks, features) = (scan.risks(&mut checker)?, scan.features(&mut checker)?);
            let identities = checker.identities(0)?;
            let mut is_valid = vec![true; slice.len()];
            checker.invalid.iter().for_each(|&row| is_valid[row] = false);
            let valid = || (0..slice.len()).filter(|&row| is_valid[row]);
            let usable: Vec<usize> = valid().filter(|&row| !predictions[row].is_nan()).collect();
            let (read, valid) = (slice.len() as u64, valid().count() as u64);
            counts.add(read, valid - usable.len() as u64, 0, read - valid);
            let inputs = Inputs { predictions: &predictions, risks: risks.as_deref(), features: &features };
            sampler.add(inputs, &usable, slice.file, [slice.row_numbers, &identities], sample);
            Ok(())
        })
    }
}
