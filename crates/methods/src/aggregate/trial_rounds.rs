//! Rounds that one request brings along, for a model that is not the job's own.

use std::sync::{Arc, OnceLock};

use levelset_model::{Round, RoundTables};
use serde::{Deserialize, Serialize};

use super::encoder::Encoder;
use crate::{error::MethodError, rows::block::EncodedRows};

/// They follow the job's own rounds, are applied anew to each batch, and leave the cached rows as they were.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct TrialRounds {
    rounds: Vec<Round>,
    #[serde(skip)]
    compiled: Arc<OnceLock<Vec<Arc<RoundTables>>>>,
}

impl TrialRounds {
    /// Compiling them here shows that whoever holds rows can do so too.
    pub fn new(encoder: &Encoder, rounds: Vec<Round>) -> Result<Self, MethodError> {
        let compiled = rounds.iter().map(|round| encoder.compile(round)).collect::<Result<Vec<_>, _>>()?;
        Ok(Self { rounds, compiled: Arc::new(compiled.into()) })
    }

    pub fn advance(&self, encoder: &Encoder, rows: &mut EncodedRows) {
        let compile = |round| encoder.compile(round).expect("it compiled when the request was made");
        let compiled = self.compiled.get_or_init(|| self.rounds.iter().map(compile).collect());
        compiled.iter().for_each(|round| round.advance(&mut rows.codes, &mut rows.tracks));
    }
}
