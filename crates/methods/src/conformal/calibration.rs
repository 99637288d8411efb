//! The steps that the conformal methods share, and the methods that need no fit.

use std::sync::Arc;

use levelset_model::conformal::{Coverage, MAX_STRATA, Strata, Thresholds, Variant};
use serde::Serialize;

use super::{
    adaptive::{self, Test},
    config::CalibrationConfig,
    counts::{Measure, mass_per_row},
    groups::{self, Covered, GroupCoverage},
    passes::Passes,
    periods::{self, PeriodCoverage},
    replicable::{Protocol, Replication},
};
use crate::{
    aggregate::statistic::Aggregator,
    config::Tolerance,
    error::MethodError,
    profile::{columns::Pooled, first_pass::Profile, resolved::ResolvedConfig},
};

/// What a calibration says of itself. `docs/conformal.md` describes each field.
#[derive(Debug, Serialize)]
pub struct ConformalReport {
    pub method: &'static str,
    pub coverage: Coverage,
    /// The rows that the guarantee rests on.
    pub calibration_rows: u64,
    /// What a row in no group gets. None where each class has its own.
    pub threshold: Option<f64>,
    pub patches: usize,
    pub converged: bool,
    pub worst_groups: Vec<GroupCoverage>,
    pub pooled: Vec<Pooled>,
    /// With `--time`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub period_coverage: Option<PeriodCoverage>,
    #[serde(flatten)]
    pub replication: Option<Replication>,
    pub notes: Vec<String>,
}

pub(super) struct Calibration<'a, A> {
    pub config: &'a CalibrationConfig,
    pub resolved: &'a Arc<ResolvedConfig>,
    pub profile: &'a Profile,
    pub passes: Passes<'a, A>,
    pub report: ConformalReport,
}

impl<A: Aggregator> Calibration<'_, A> {
    pub fn too_little_data(&self) -> MethodError {
        let (coverage, rows) = (self.config.coverage, self.report.calibration_rows);
        let (least, which) = (coverage.least_rows(), if self.passes.held_out_only { "held-out rows" } else { "rows" });
        let why = match rows < least {
            true => format!("it needs at least {least} {which}, and there are {rows}"),
            false if self.passes.new_row > 1 => {
                format!("the heaviest weight is too large a share of the {rows} {which}")
            }
            false => format!("too many of the {rows} {which} have scores far beyond those of the fitting rows"),
        };
        MethodError::Unsuitable(format!(
            "too little data for a finite threshold at coverage {coverage}: {why}; add rows or lower --coverage"
        ))
    }

    /// The conformal order statistic of all the calibration rows. With `--time` it allows for one more bad period.
    pub fn statistic(&mut self, measure: &Measure) -> Result<f64, A::Error> {
        let whole = Strata::new(&[], 0, 1).expect("one stratum is within any limit");
        let value = self.passes.statistics(&whole, measure)?[0].value;
        let value = value.filter(|value| value.is_finite()).ok_or_else(|| self.too_little_data())?;
        if self.resolved.config.time.is_none() {
            return Ok(value);
        }
        let coverage = self.config.coverage;
        let allowance = periods::allowance(&self.passes.by_period(&whole, measure, value)?, coverage.miss_rate());
        self.passes.new_row += (allowance / coverage.share()) as u64;
        let raised = self.passes.statistics(&whole, measure)?[0].value;
        let value = raised.filter(|raised| raised.is_finite()).unwrap_or(value);
        self.report.period_coverage = Some(PeriodCoverage::of(&self.passes.by_period(&whole, measure, value)?));
        Ok(value)
    }

    /// Reports on the groups under one threshold, and under a model that covers a measure up to some value.
    pub fn compare_groups(&mut self, threshold: f64, model: Option<(&Measure, f64)>) -> Result<(), A::Error> {
        self.report.threshold = Some(threshold);
        let columns = &self.resolved.columns;
        let Some(strata) = Strata::new(columns, 1, 1).filter(|_| !columns.is_empty()) else { return Ok(()) };
        let mut covered = |measure: &Measure, most: f64| self.passes.count(&strata, measure, vec![vec![most]]);
        let marginal: Covered = covered(&Measure::Score, threshold)?;
        let own = match model {
            Some((Measure::Score, _)) => Some(marginal.clone()),
            model => model.map(|(measure, most)| covered(measure, most)).transpose()?,
        };
        self.report.notes.extend(groups::unchecked(columns, &strata, &marginal));
        let per_row = mass_per_row(&self.resolved.config);
        self.report.worst_groups =
            groups::worst(columns, &strata, &marginal, own.as_ref(), per_row, self.config.coverage);
        Ok(())
    }

    pub fn split(&mut self) -> Result<Thresholds, A::Error> {
        let threshold = self.statistic(&Measure::Score)?;
        self.compare_groups(threshold, Some((&Measure::Score, threshold)))?;
        Ok(Thresholds::Split { threshold })
    }

    pub fn replicable(&mut self, protocol: &Protocol) -> Result<Thresholds, A::Error> {
        let (statistic, rows) = (self.statistic(&Measure::Score)?, self.report.calibration_rows);
        let (threshold, replication) =
            protocol.round(self.config.coverage, statistic, rows, &self.config.sampled(self.profile))?;
        self.compare_groups(threshold, Some((&Measure::Score, threshold)))?;
        self.report.notes.extend(protocol.warnings(&replication, rows));
        let fingerprint = replication.fingerprint.clone();
        self.report.replication = Some(replication);
        Ok(Thresholds::Replicable { threshold, fingerprint })
    }

    pub fn adaptive(&mut self, variant: Variant, level: f64, tolerance: Tolerance) -> Result<Thresholds, A::Error> {
        let (coverage, classes) = (self.config.coverage, self.config.score.classes());
        let tables = if variant.label_conditional { classes.len() } else { 1 };
        let layout = Strata::new(&self.resolved.columns, variant.attributes, tables).ok_or_else(|| {
            MethodError::Unsuitable(format!(
                "the attributes' levels, crossed as this variant asks, are over {MAX_STRATA}; name columns with fewer values"
            ))
        })?;
        let excess = match tolerance {
            Tolerance::Absolute(gap) => gap,
            Tolerance::Percent(percent) => percent / 100.0 * coverage.smaller_tail(),
        };
        let mut scores = self.config.sampled(self.profile).values;
        scores.push(self.profile.folds[0].labels.most);
        scores.sort_unstable_by(f64::total_cmp);
        scores.dedup();
        let test = Test { miss_rate: coverage.miss_rate() + excess, level };
        let adaptive = adaptive::tabulate(&mut self.passes, &layout, variant, test, &scores)?;

        let marginal =
            |class: usize| adaptive.strata.iter().find(|one| one.class == class && one.codes.is_empty())?.threshold;
        if variant.label_conditional {
            let rare = classes.iter().enumerate().filter(|&(class, _)| marginal(class).is_none());
            let note = |name: &str| format!("Class `{name}` has too few rows for a threshold, so it is in every set.");
            self.report.notes.extend(rare.map(|(_, class)| note(&class.name)));
        } else {
            self.compare_groups(marginal(0).ok_or_else(|| self.too_little_data())?, None)?;
        }
        Ok(Thresholds::Adaptive(adaptive))
    }
}
