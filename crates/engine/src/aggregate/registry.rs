//! How a worker finds a pass from its name.

use bytes::Bytes;
use levelset_methods::{
    SampleVectors, Statistic, StatisticVisitor, classes::SumClasses, decide::CountDecisions, visit_statistics,
};
use levelset_store::{Error, Result};

use super::{
    aggregation::{Aggregation, Share, partials},
    compare::CompareLosses,
    field_sample::SampleFields,
    job::Job,
    monitor::WatchRows,
    prevalence::CountPrevalence,
    profile::ProfileRows,
    query::ComputeQuery,
    sample::SampleRows,
    score_counts::CountScores,
    select::SelectRows,
    statistic::SumRows,
    survey::{SurveyFiles, SurveyPieces},
    vectors::{FindShapes, SampleEmbedding, SumVectors},
    write::WriteRows,
};
use crate::exec::{function::Stages, node::Plan, wire};

/// An [`Aggregation`] on the wire.
#[derive(Clone, Debug)]
pub struct Request {
    pub name: String,
    pub body: Bytes,
}

type Planner = fn(&Request, &Job, Share) -> Result<Plan>;

struct Search<'a> {
    name: &'a str,
    found: Option<Planner>,
}

impl Request {
    pub(crate) fn new<A: Aggregation>(aggregation: &A) -> Self {
        Self { name: A::name(), body: wire::encode_named(aggregation) }
    }

    /// A worker's stage of the pass. Its one row is the merged result of its share, as bytes.
    pub(crate) fn plan(&self, job: &Job, share: Share) -> Result<Plan> {
        let mut search = Search { name: &self.name, found: None };
        search.offer::<SurveyFiles>();
        search.offer::<SurveyPieces>();
        search.offer::<ComputeQuery>();
        search.offer::<ProfileRows>();
        search.offer::<WriteRows>();
        search.offer::<CountPrevalence>();
        search.offer::<WatchRows>();
        search.offer::<SampleRows>();
        search.offer::<CompareLosses>();
        search.offer::<SampleFields>();
        search.offer::<CountScores>();
        search.offer::<SelectRows>();
        search.offer::<FindShapes>();
        search.offer::<SampleEmbedding>();
        search.offer::<SumVectors<SampleVectors>>();
        search.offer::<SumVectors<SumClasses>>();
        search.offer::<SumVectors<CountDecisions>>();
        visit_statistics(&mut search);
        search.found.ok_or_else(|| Error::bug(format!("there is no pass `{:.80}`", self.name)))?(self, job, share)
    }
}

impl Search<'_> {
    fn offer<A: Aggregation>(&mut self) {
        if A::name() == self.name {
            self.found = Some(|request, job, share| {
                let stages = Stages::new(A::name());
                stages.reduce(partials(wire::decode::<A>(&request.body)?, job, share, &stages)?)
            });
        }
    }
}

impl StatisticVisitor for Search<'_> {
    fn visit<S: Statistic>(&mut self) {
        self.offer::<SumRows<S>>();
    }
}
