//! A fit on batches in memory: for small data, and for testing the statistics.

use std::sync::Arc;

use levelset_model::{Model, Round, RoundTables};

use crate::{
    aggregate::{
        encoder::Encoder,
        statistic::{Aggregator, Statistic},
    },
    config::MethodConfig,
    error::MethodError,
    fit::{fitter::Fitter, progress::Progress, report::FitReport},
    profile::{first_pass::Profile, resolved::ResolvedConfig},
    rows::{block::Block, input::Rows},
};

struct Blocks {
    encoder: Encoder,
    blocks: Vec<Block>,
    rounds: Vec<Arc<RoundTables>>,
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

/// Profiles and encodes the batches, ready for a method to ask for statistics.
pub fn prepare(
    config: &MethodConfig,
    batches: &[Rows],
) -> Result<(Arc<ResolvedConfig>, Profile, impl Aggregator<Error = MethodError> + use<>), MethodError> {
    let mut profile = Profile::new(config);
    let packed: Vec<_> = batches.iter().map(|rows| profile.add_and_pack(rows, config)).collect();
    profile.settle();
    profile.fence_outliers(config);
    let resolved = Arc::new(ResolvedConfig::new(config, &profile)?);
    let encoder = Encoder::new(resolved.clone());
    let blocks = packed.into_iter().flat_map(|batch| encoder.finish(batch)).collect();
    Ok((resolved, profile, Blocks { encoder, blocks, rounds: Vec::new() }))
}

/// Runs a whole fit on batches in memory.
pub fn fit(config: &MethodConfig, batches: &[Rows]) -> Result<(Model, FitReport), MethodError> {
    let (resolved, profile, mut aggregator) = prepare(config, batches)?;
    let mut fitter = Fitter::new(resolved, &profile, Progress::default());
    while !fitter.progress().is_over() {
        fitter.step(&mut aggregator)?;
    }
    fitter.finish()
}
