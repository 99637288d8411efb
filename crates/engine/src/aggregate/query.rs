//! The pass that computes a query. Its rows stay where they were computed, and only counts come back.

use std::sync::Arc;

use arrow::{
    array::{AsArray, RecordBatch, UInt64Array},
    datatypes::{DataType, Field, Schema, UInt64Type},
};
use levelset_store::Result;
use serde::{Deserialize, Serialize};

use super::{
    aggregation::{Aggregation, Pass},
    job::Job,
};
use crate::{
    exec::{function::Merge, node::Node},
    query::joins::JoinCounts,
};

/// Its items are the parts of the result, and it gives each one's position and rows.
#[derive(Serialize, Deserialize)]
pub(crate) struct ComputeQuery;

impl Merge for ComputeQuery {
    type Partial = (Vec<(usize, u64)>, JoinCounts);

    fn merge(partial: &mut Self::Partial, other: Self::Partial) {
        partial.0.extend(other.0);
        partial.1.extend(other.1);
    }

    fn settle(partial: &mut Self::Partial) {
        partial.0.sort_unstable();
    }
}

impl Aggregation for ComputeQuery {
    fn name() -> String {
        "compute_query".to_owned()
    }

    fn bind(self, job: &Job) -> Result<Pass<Self::Partial>> {
        let (query, counted) = (job.query()?.clone(), job.query()?.clone());
        let schema = Arc::new(Schema::new(vec![Field::new("rows", DataType::UInt64, false)]));
        let input = Node::new("QueryExec", schema.clone(), query.part_count(), move |part, _| {
            let (query, schema) = (query.clone(), schema.clone());
            futures::stream::once(async move {
                let rows = query.part(part).await.map_err(|error| error.at("--query"))?.rows;
                Ok(RecordBatch::try_new(schema, vec![Arc::new(UInt64Array::from(vec![rows]))])?)
            })
        });
        Ok(Pass::new(input.into_plan(), Self::Partial::default, move |partial, part, columns| {
            partial.0.push((part, columns[0].as_primitive::<UInt64Type>().value(0)));
            partial.1 = counted.join_counts();
            Ok(())
        }))
    }
}
