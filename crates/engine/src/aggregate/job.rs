//! One job as a process knows it: the state that its log builds.

use std::sync::{Arc, atomic::AtomicU64};

use levelset_methods::{Encoder, MethodConfig, ResolvedConfig};
use levelset_model::{Round, RoundTables};
use levelset_store::{
    Error, InputFile, Result, WireSchema,
    read::{Chunk, Footers},
};
use serde::{Deserialize, Serialize};

use crate::{
    exec::cache::Cache,
    expr::formula,
    rows::observe::{Observations, ObserveSpec},
    scan::table::InputTable,
};

/// An entry in a job's log. Replaying the log gives any process the job's state.
#[derive(Serialize, Deserialize)]
pub(crate) enum Update {
    Files(Arc<[InputFile]>),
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
    /// The rows that each thread may hold before it writes them.
    pub output_bytes: usize,
    rows_read: Arc<AtomicU64>,
    table: Option<InputTable>,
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
    pub fn new(cache: Cache, rows_read: Arc<AtomicU64>, output_bytes: usize) -> Self {
        Self {
            files: Arc::default(),
            footers: Arc::default(),
            cache: Arc::new(cache),
            output_bytes,
            rows_read,
            table: None,
            observed: None,
            encoder: None,
            rounds: Vec::new(),
        }
    }

    pub fn take(&mut self, update: Update) -> Result<()> {
        match update {
            Update::Files(files) => self.files = files,
            Update::Table(schema, chunks) => {
                self.table = Some(InputTable::new(schema.0, chunks, self.footers.clone(), self.rows_read.clone()))
            }
            Update::Observe(parts) => {
                let (spec, config) = *parts;
                self.cache.raw.clear();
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
