//! The aggregator for rows in memory.

use std::sync::Arc;

use levelset_model::{Round, RoundTables};

use super::{
    encoder::Encoder,
    statistic::{Aggregator, Statistic},
};
use crate::{error::MethodError, rows::block::Block};

pub(crate) struct Blocks {
    encoder: Arc<Encoder>,
    blocks: Vec<Block>,
    rounds: Vec<Arc<RoundTables>>,
}

impl Blocks {
    pub fn new(encoder: Arc<Encoder>, blocks: Vec<Block>) -> Self {
        Self { encoder, blocks, rounds: Vec::new() }
    }
}

impl Aggregator for Blocks {
    type Error = MethodError;

    fn aggregate<S: Statistic>(&mut self, rounds: &[Round], statistic: &S) -> Result<S::Partial, MethodError> {
        for round in rounds.iter().skip(self.rounds.len()) {
            self.rounds.push(self.encoder.compile(round)?);
        }
        let mut partial = statistic.empty(&self.encoder);
        for block in self.blocks.iter_mut().filter(|block| statistic.uses(block.fold())) {
            statistic.update(&mut partial, &self.encoder, block.after(&self.rounds[..rounds.len()]));
        }
        Ok(partial)
    }
}
