//! A fit on batches in memory: for small data, and for testing the statistics.

use std::sync::Arc;

use levelset_model::Model;

use crate::{
    aggregate::{blocks::Blocks, encoder::Encoder, statistic::Aggregator},
    config::MethodConfig,
    error::MethodError,
    fit::{fitter::Fitter, progress::Progress, report::FitReport},
    profile::{first_pass::Profile, resolved::ResolvedConfig},
    rows::input::Rows,
};

/// Profiles and encodes the batches, ready for a method to ask for statistics.
pub fn prepare(
    config: &MethodConfig,
    batches: &[Rows],
) -> Result<(Arc<ResolvedConfig>, Profile, impl Aggregator<Error = MethodError> + use<>), MethodError> {
    let mut profile = Profile::new(config);
    let packed: Vec<_> = batches.iter().map(|rows| profile.add_and_pack(rows, config)).collect();
    profile.settle();
    assert!(profile.lacking_texts(config).is_none(), "all texts were kept");
    profile.fence_outliers(config);
    let resolved = Arc::new(ResolvedConfig::new(config, &profile)?);
    let encoder = Encoder::new(resolved.clone());
    let blocks = packed.into_iter().flat_map(|batch| encoder.finish(batch)).collect();
    Ok((resolved, profile, Blocks::new(Arc::new(encoder), blocks)))
}

/// Runs a whole fit on batches in memory.
pub fn fit(config: &MethodConfig, batches: &[Rows]) -> Result<(Model, FitReport), MethodError> {
    let (resolved, profile, mut aggregator) = prepare(config, batches)?;
    let mut fitter = Fitter::new(resolved, &profile, Progress::default());
    while !fitter.is_over() {
        fitter.step(&mut aggregator)?;
    }
    fitter.finish()
}
