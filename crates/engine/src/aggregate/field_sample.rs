//! The sample that an `anomaly` command or `match` is fitted on.

use levelset_store::Result;
use serde::{Deserialize, Serialize};

use super::{
    aggregation::{Aggregation, Pass},
    job::Job,
};
use crate::{
    exec::function::Merge,
    rows::{
        counts::RowCounts,
        decision::{fields::FieldSpec, sample::Sample},
    },
};

/// Which rows go to the first of a pass's two samples, and which to the second.
#[derive(Serialize, Deserialize)]
pub enum Sampling {
    /// All to the first, each by the hash of its id or place.
    Rows,
    /// All to the first, by the hash of their first field. Rows that share it stay together.
    Groups,
    /// Those whose last field is 0 to the first, and the others to the second.
    ByLabel,
    /// All to the first, and those with these hashes, which rise, to the second as well.
    AndKnown(Vec<u64>),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SampleFields {
    pub spec: FieldSpec,
    pub sampling: Sampling,
    /// Of each sample.
    pub most_rows: usize,
}

impl Merge for SampleFields {
    type Partial = (RowCounts, [Sample; 2]);

    fn merge(partial: &mut Self::Partial, other: Self::Partial) {
        partial.0.merge(&other.0);
        partial.1.iter_mut().zip(other.1).for_each(|(sample, other)| sample.merge(other));
    }

    fn settle(partial: &mut Self::Partial) {
        partial.1.iter_mut().for_each(Sample::settle);
    }
}

impl Aggregation for SampleFields {
    fn name() -> String {
        "sample_fields".to_owned()
    }

    fn bind(self, job: &Job) -> Result<Pass<Self::Partial>> {
        let Self { spec, sampling, most_rows } = self;
        let ((scan, fields), width) = (spec.bind(spec.binder(None))?, spec.len());
        let empty = move || (RowCounts::default(), [0, 1].map(|_| Sample::new(most_rows, width)));
        Pass::over_rows(job, &scan.projection.clone(), empty, move |(counts, samples), _, slice| {
            let mut checker = scan.checker(slice);
            let identities = if matches!(sampling, Sampling::Groups) { Vec::new() } else { checker.identities(0)? };
            let (values, usable) = fields.read(&mut checker, counts)?;
            for row in (0..usable.len()).filter(|&row| usable[row]) {
                let hash = identities.get(row).copied().unwrap_or_else(|| values[0].word(row, 0));
                let is_second =
                    matches!(sampling, Sampling::ByLabel) && f64::from_bits(values[width - 1].word(row, 0)) != 0.0;
                samples[usize::from(is_second)].offer(hash, &values, row);
                if matches!(&sampling, Sampling::AndKnown(known) if known.binary_search(&hash).is_ok()) {
                    samples[1].offer(hash, &values, row);
                }
            }
            Ok(())
        })
    }
}
