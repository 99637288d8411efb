//! One job as a process knows it: the state that its log builds.

use std::sync::{Arc, atomic::AtomicU64};

use levelset_methods::{Encoder, MethodConfig, ResolvedConfig};
use levelset_model::{Round, RoundTables};
use levelset_store::{
    Error, InputFile, MappedColumn, Result, WireSchema,
    read::{Chunk, Footers},
};
use serde::{Deserialize, Serialize};

use crate::{
    exec::{budget::Budget, cache::Cache},
    expr::formula,
    query::{
        plan::QuerySpec,
        result::{Query, QueryResources},
    },
    rows::observe::{Observations, ObserveSpec},
    scan::table::InputTable,
};

/// An entry in a job's log. Replaying the log gives any process the job's state.
#[derive(Serialize, Deserialize)]
pub(crate) enum Update {
    /// Files to survey, with the columns of their Delta or Iceberg table if they have one.
    Files(Arc<[InputFile]>, Option<Arc<[MappedColumn]>>),
    Query(QuerySpec),
    Table(WireSchema, Arc<[Chunk]>),
    Observe(Box<(ObserveSpec, MethodConfig)>),
    Resolved(Arc<ResolvedConfig>),
    Round(Round),
}

/// A copy is cheap, and shares the cache.
#[derive(Clone)]
pub(crate) struct Job {
    pub files: Arc<[InputFile]>,
    pub footers: Arc<Footers>,
    pub cache: Arc<Cache>,
    pub budget: Arc<Budget>,
    /// What each thread may hold of rows that are yet to be written, and again of bytes that are read ahead.
    pub buffer_bytes: usize,
    rows_read: Arc<AtomicU64>,
    table: Option<InputTable>,
    query_resources: QueryResources,
    query: Option<Arc<Query>>,
    observed: Option<Arc<Observed>>,
    encoder: Option<Arc<Encoder>>,
    rounds: Vec<Arc<RoundTables>>,
}

/// How the table's rows become a method's labelled rows.
pub(crate) struct Observed {
    pub observations: Observations,
    pub config: MethodConfig,
}

fn known<T>(part: Option<T>) -> Result<T> {
    part.ok_or_else(|| Error::transient("a task came ahead of its job's state"))
}

impl Job {
    /// `rows_read` counts the rows that are decoded from files.
    pub fn new(
        cache: Cache,
        budget: Budget,
        rows_read: Arc<AtomicU64>,
        buffer_bytes: usize,
        query_resources: QueryResources,
    ) -> Self {
        Self {
            files: Arc::default(),
            footers: Arc::default(),
            cache: Arc::new(cache),
            budget: Arc::new(budget),
            buffer_bytes,
            rows_read,
            table: None,
            query_resources,
            query: None,
            observed: None,
            encoder: None,
            rounds: Vec::new(),
        }
    }

    pub fn take(&mut self, update: Update) -> Result<()> {
        match update {
            Update::Files(files, mapping) => (self.files, self.footers) = (files, Arc::new(Footers::new(mapping))),
            Update::Query(spec) => {
                let query = Query::new(&spec, &self.query_resources, &self.rows_read);
                self.query = Some(Arc::new(query.map_err(|error| error.at("--query"))?))
            }
            Update::Table(schema, chunks) => {
                let table = InputTable::new(schema.0, chunks, self.footers.clone(), self.rows_read.clone());
                self.table = Some(match self.query.clone() {
                    Some(query) => table.computed_by(Arc::new(move |part, rows| query.clone().read(part, rows))),
                    None => table,
                })
            }
            Update::Observe(parts) => {
                let (spec, config) = *parts;
                self.cache.raw.clear();
                self.cache.vectors.clear();
                self.observed = Some(Arc::new(Observed { observations: Observations::new(&spec, None)?, config }))
            }
            Update::Resolved(resolved) => {
                formula::bind(&resolved.config.property)?;
                self.encoder = Some(Arc::new(Encoder::new(resolved)))
            }
            Update::Round(round) => self.rounds.push(self.encoder()?.compile(&round).map_err(Error::invalid)?),
        }
        Ok(())
    }

    pub fn table(&self) -> Result<&InputTable> {
        known(self.table.as_ref())
    }

    pub fn query(&self) -> Result<&Arc<Query>> {
        known(self.query.as_ref())
    }

    pub fn observed(&self) -> Result<&Arc<Observed>> {
        known(self.observed.as_ref())
    }

    pub fn encoder(&self) -> Result<&Arc<Encoder>> {
        known(self.encoder.as_ref())
    }

    /// The first `count` rounds of patches.
    pub fn rounds(&self, count: usize) -> Result<&[Arc<RoundTables>]> {
        known(self.rounds.get(..count))
    }
}
