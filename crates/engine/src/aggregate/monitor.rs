//! Either of the monitor's passes: over the periods, or over each group in each period.

use levelset_methods::{
    VectorRows,
    monitor::{MonitorPartial, MonitorPass, MonitorRequest},
};
use levelset_store::Result;
use serde::{Deserialize, Serialize};

use super::{
    aggregation::{Aggregation, Pass},
    job::Job,
};
use crate::{
    exec::function::Merge,
    expr::formula,
    rows::{
        classes::losses_and_entropies,
        counts::RowCounts,
        observe::{Observations, ObserveSpec},
    },
};

#[derive(Serialize, Deserialize)]
pub(crate) struct WatchRows {
    pub observe: ObserveSpec,
    pub request: MonitorRequest,
}

impl Merge for WatchRows {
    type Partial = (RowCounts, MonitorPartial);

    fn merge(partial: &mut Self::Partial, other: Self::Partial) {
        partial.0.merge(&other.0);
        partial.1.merge(other.1);
    }
}

impl Aggregation for WatchRows {
    fn name() -> String {
        "watch_rows".to_owned()
    }

    fn bind(self, job: &Job) -> Result<Pass<Self::Partial>> {
        formula::bind(self.request.property())?;
        let (observations, pass) = (Observations::new(&self.observe, None)?, MonitorPass::new(&self.request));
        Pass::over_rows(
            job,
            &observations.projection().clone(),
            Self::Partial::default,
            move |(counts, sums), _, slice| {
                let VectorRows { rows, numbers, .. } = observations.vector_rows(slice, counts)?;
                let classes = self.observe.classes.as_ref().map(|spec| spec.classes.names.len());
                pass.add(sums, &rows, classes.map(|classes| losses_and_entropies(&numbers[..=classes])));
                formula::check(self.request.property())
            },
        )
    }
}
