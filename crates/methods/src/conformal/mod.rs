//! Thresholds with a guarantee of coverage. `docs/conformal.md` describes the methods.

mod adaptive;
mod calibration;
mod config;
pub(crate) mod counts;
mod groups;
mod multivalid;
mod order;
mod passes;
pub(crate) mod periods;
mod replicable;

use std::sync::Arc;

use levelset_model::{
    FORMAT_VERSION,
    conformal::{ConformalKind, ConformalModel, Thresholds},
};

use self::{calibration::Calibration, counts::mass, passes::Passes};
pub use self::{
    calibration::ConformalReport,
    config::{CalibrationConfig, ConformalMethod},
    groups::GroupCoverage,
    periods::PeriodCoverage,
    replicable::{Plan, Protocol, Replication},
};
use crate::{
    aggregate::statistic::Aggregator,
    fit::notes,
    profile::{first_pass::Profile, resolved::ResolvedConfig},
    stats::hash::{mix, uniform},
};

/// The uniform number of a randomised score, from a hash of the row's position. It says nothing of the row's fold.
pub fn draw(position: u64) -> f64 {
    uniform(mix(position, 3))
}

/// `resolved` is that of [`CalibrationConfig::on_scores`] and of a profile that has been given its start.
/// With a `time`, it must hold no rows out, and the method must be `multivalid` or `split`.
pub fn calibrate<A: Aggregator>(
    config: &CalibrationConfig,
    resolved: &Arc<ResolvedConfig>,
    profile: &Profile,
    aggregator: &mut A,
) -> Result<(ConformalModel, ConformalReport), A::Error> {
    let coverage = config.coverage;
    let heaviest = profile.folds.iter().map(|fold| fold.weights.most).fold(0.0, f64::max);
    // With sampling weights, the guarantee must allow for a new row as heavy as any.
    let new_row = if resolved.config.has_sampling_weights() {
        mass(&resolved.config, resolved.scaled_weight(heaviest))
    } else {
        1
    };
    let report = ConformalReport {
        method: "",
        coverage,
        calibration_rows: profile.folds.iter().map(|fold| fold.rows).sum(),
        threshold: None,
        patches: 0,
        converged: true,
        worst_groups: Vec::new(),
        pooled: resolved.pooled.clone(),
        period_coverage: None,
        replication: None,
        notes: Vec::new(),
    };
    let passes = Passes { aggregator, rounds: Vec::new(), held_out_only: false, first_period: None, coverage, new_row };
    let mut calibration = Calibration { config, resolved, profile, passes, report };
    if calibration.report.calibration_rows < coverage.least_rows() {
        return Err(calibration.too_little_data().into());
    }
    let method = match config.method {
        ConformalMethod::Multivalid { holdout, .. } => calibration.multivalid(holdout)?,
        ConformalMethod::Split => calibration.split()?,
        ConformalMethod::Replicable(protocol) => calibration.replicable(&protocol)?,
        ConformalMethod::Adaptive { variant, test_level, tolerance } => {
            calibration.adaptive(variant, test_level, tolerance)?
        }
    };
    let model = ConformalModel {
        format_version: FORMAT_VERSION,
        kind: ConformalKind::Conformal,
        coverage,
        roles: config.roles.clone(),
        score: config.score.clone(),
        // A column's values would tell apart the files of two sites that agree.
        columns: if matches!(method, Thresholds::Replicable { .. }) { Vec::new() } else { resolved.columns.clone() },
        method,
    };
    let mut report = ConformalReport { method: model.method_name(), ..calibration.report };
    report.notes.extend(report.period_coverage.as_ref().map(PeriodCoverage::note));
    report.notes.extend(resolved.pooled.iter().map(notes::on_pooled));
    if config.roles.split_by.is_some() {
        report.notes.push(
            "Rows of one --split-by key are not independent, so coverage varies as if keys were the rows.".into(),
        );
    }
    Ok((model, report))
}
