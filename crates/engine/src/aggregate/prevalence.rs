//! The sums of calibrated probabilities that an estimate of prevalence rests on.

use arrow::{array::AsArray, compute::cast, datatypes::DataType};
use levelset_methods::prevalence::{Counter, PrevalenceSums, Weighting};
use levelset_model::Model;
use levelset_store::{Error, Result};
use serde::{Deserialize, Serialize};

use super::{
    aggregation::{Aggregation, Pass},
    job::Job,
};
use crate::{
    exec::function::Merge,
    rows::{
        counts::RowCounts,
        observe::{Observations, ObserveSpec},
    },
};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct CountPrevalence {
    pub observe: ObserveSpec,
    pub model: Model,
    pub weighting: Weighting,
    /// The value of `--per` is read as one more feature, after the model's.
    pub has_key: bool,
}

impl Merge for CountPrevalence {
    type Partial = (RowCounts, PrevalenceSums);

    fn merge(partial: &mut Self::Partial, other: Self::Partial) {
        partial.0.merge(&other.0);
        partial.1.merge(&other.1);
    }
}

impl Aggregation for CountPrevalence {
    fn name() -> String {
        "count_prevalence".to_owned()
    }

    fn bind(self, job: &Job) -> Result<Pass<Self::Partial>> {
        let counter = Counter::new(&self.model, self.weighting).map_err(|error| Error::invalid(error).at("--model"))?;
        let (observations, has_key) = (Observations::new(&self.observe, None)?, self.has_key);
        Pass::over_rows(
            job,
            &observations.projection().clone(),
            Self::Partial::default,
            move |(counts, sums), _, slice| {
                let rows = observations.rows(slice, counts)?;
                let keys =
                    rows.features.last().filter(|_| has_key).map(|keys| cast(keys, &DataType::Utf8)).transpose()?;
                counter.add(&rows, keys.as_ref().map(|keys| keys.as_string()), sums).map_err(Error::invalid)
            },
        )
    }
}
