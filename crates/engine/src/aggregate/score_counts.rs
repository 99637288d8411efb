//! The counts that rank anomaly scores.

use levelset_anomaly::threshold::{Histogram, ScoreRange};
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
        decision::fields::{FieldSpec, Values},
    },
};

#[derive(Serialize, Deserialize)]
pub(crate) struct CountScores {
    /// Its one field is the score.
    pub spec: FieldSpec,
    pub range: ScoreRange,
}

impl Merge for CountScores {
    type Partial = (RowCounts, Histogram);

    fn merge(partial: &mut Self::Partial, other: Self::Partial) {
        partial.0.merge(&other.0);
        partial.1.merge(other.1);
    }
}

impl Aggregation for CountScores {
    fn name() -> String {
        "count_scores".to_owned()
    }

    fn bind(self, job: &Job) -> Result<Pass<Self::Partial>> {
        let ((scan, fields), range) = (self.spec.bind(self.spec.binder(None))?, self.range);
        let empty = move || (RowCounts::default(), Histogram::new(range));
        Pass::over_rows(job, &scan.projection.clone(), empty, move |(counts, histogram), _, slice| {
            let (values, usable) = fields.read(&mut scan.checker(slice), counts)?;
            if let [Values::Numbers(scores)] = &values[..] {
                histogram.add(scores.iter().zip(usable).filter(|(_, usable)| *usable).map(|(score, _)| *score));
            }
            Ok(())
        })
    }
}
