//! The differences between several models' losses on the same rows.

use levelset_methods::compare::{Comparison, ComparisonSums, LossScorer};
use levelset_store::{Error, Result, WireSchema};
use serde::{Deserialize, Serialize};

use super::{
    aggregation::{Aggregation, Pass},
    job::Job,
};
use crate::{
    exec::function::Merge,
    expr::formula,
    rows::{
        classes::View,
        counts::RowCounts,
        observe::{Observations, ObserveSpec},
    },
    scan::binding::as_model_knows,
};

#[derive(Serialize, Deserialize)]
pub(crate) struct CompareLosses {
    pub observe: ObserveSpec,
    comparison: Comparison,
}

impl CompareLosses {
    /// Reads the rows of `observe`, and the models' own columns beside them.
    pub fn new(observe: &ObserveSpec, comparison: &Comparison) -> Self {
        let (mut observe, columns) = (observe.clone(), comparison.models().flat_map(|model| &model.columns));
        observe.scan.schema = WireSchema(as_model_knows(&observe.scan.schema.0, columns));
        observe.scan.features = comparison.features();
        observe.scan.embeddings.extend(comparison.embeddings());
        if let Some(classes) = &mut observe.classes {
            classes.view = View::Likelihoods(comparison.class_models().cloned().collect());
        }
        Self { observe, comparison: comparison.clone() }
    }
}

impl Merge for CompareLosses {
    type Partial = ComparisonSums;

    fn merge(partial: &mut Self::Partial, other: Self::Partial) {
        partial.merge(other);
    }
}

impl Aggregation for CompareLosses {
    fn name() -> String {
        "compare_losses".to_owned()
    }

    fn bind(self, job: &Job) -> Result<Pass<Self::Partial>> {
        formula::bind(&self.comparison.resolved().config.property)?;
        let scorer = LossScorer::new(&self.comparison).map_err(Error::invalid)?;
        let observations = Observations::new(&self.observe, None)?;
        Pass::over_rows(job, &observations.projection().clone(), Self::Partial::default, move |sums, _, slice| {
            scorer.add(&observations.rows(slice, &mut RowCounts::default())?, sums).map_err(Error::invalid)
        })
    }
}
