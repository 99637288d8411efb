//! Thresholds with a guarantee of coverage. `docs/conformal.md` describes the methods.

mod adaptive;
mod design;
mod groups;
mod multivalid;
mod order;
mod passes;
mod questions;
mod replicable;

use std::sync::Arc;

use levelset_model::{
    FORMAT_VERSION,
    conformal::{ConformalKind, ConformalModel, Coverage, MAX_STRATA, Strata, Thresholds, Variant},
};
use serde::Serialize;

use self::{
    adaptive::Test,
    groups::Covered,
    passes::Passes,
    questions::{Measure, mass, mass_per_row},
};
pub use self::{
    design::{ConformalDesign, ConformalMethod},
    groups::GroupCoverage,
    passes::Counter,
    questions::{CountQuestion, Counts},
    replicable::{Plan, Protocol, Replication},
};
use crate::{MethodError, Pooled, Profile, Setup, Tolerance, folds, mix, notes};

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
    #[serde(flatten)]
    pub replication: Option<Replication>,
    pub notes: Vec<String>,
}

struct Calibration<'a, O> {
    design: &'a ConformalDesign,
    setup: &'a Arc<Setup>,
    profile: &'a Profile,
    passes: Passes<'a, O>,
    report: ConformalReport,
}

/// The uniform number of a randomised score, from a hash of the row's position. It says nothing of the row's fold.
pub fn draw(position: u64) -> f64 {
    folds::uniform(mix(position, 3))
}

/// `setup` is that of [`ConformalDesign::on_scores`] and of a profile that has been given its start.
pub fn calibrate<O: Counter>(
    design: &ConformalDesign,
    setup: &Arc<Setup>,
    profile: &Profile,
    oracle: &mut O,
) -> Result<(ConformalModel, ConformalReport), O::Error> {
    let coverage = design.coverage;
    let heaviest = profile.folds.iter().map(|fold| fold.weights.most).fold(0.0, f64::max);
    // With sampling weights, the guarantee must allow for a new row as heavy as any.
    let new_row =
        if setup.design.has_sampling_weights() { mass(&setup.design, setup.scaled_weight(heaviest)) } else { 1 };
    let report = ConformalReport {
        method: "",
        coverage,
        calibration_rows: profile.folds.iter().map(|fold| fold.rows).sum(),
        threshold: None,
        patches: 0,
        converged: true,
        worst_groups: Vec::new(),
        pooled: setup.pooled.clone(),
        replication: None,
        notes: Vec::new(),
    };
    let passes = Passes { oracle, rounds: Vec::new(), held_out_only: false, coverage, new_row };
    let mut calibration = Calibration { design, setup, profile, passes, report };
    if calibration.report.calibration_rows < coverage.least_rows() {
        return Err(calibration.too_little_data().into());
    }
    let method = match design.method {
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
        roles: design.roles.clone(),
        score: design.score.clone(),
        // A column's values would tell apart the files of two sites that agree.
        columns: if matches!(method, Thresholds::Replicable { .. }) { Vec::new() } else { setup.columns.clone() },
        method,
    };
    let mut report = ConformalReport { method: model.method_name(), ..calibration.report };
    report.notes.extend(setup.pooled.iter().map(notes::on_pooled));
    if design.roles.split_by.is_some() {
        report.notes.push(
            "Rows of one --split-by key are not independent, so coverage varies as if keys were the rows.".into(),
        );
    }
    Ok((model, report))
}

impl<O: Counter> Calibration<'_, O> {
    fn too_little_data(&self) -> MethodError {
        let (coverage, rows) = (self.design.coverage, self.report.calibration_rows);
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

    /// The conformal order statistic of all the calibration rows.
    fn statistic(&mut self, measure: &Measure) -> Result<f64, O::Error> {
        let whole = Strata::new(&[], 0, 1).expect("one stratum is within any limit");
        let value = self.passes.statistics(&whole, measure)?[0].value;
        Ok(value.filter(|value| value.is_finite()).ok_or_else(|| self.too_little_data())?)
    }

    /// Reports on the groups under one threshold, and under a model that covers a measure up to some value.
    fn compare_groups(&mut self, threshold: f64, model: Option<(&Measure, f64)>) -> Result<(), O::Error> {
        self.report.threshold = Some(threshold);
        let columns = &self.setup.columns;
        let Some(strata) = Strata::new(columns, 1, 1).filter(|_| !columns.is_empty()) else { return Ok(()) };
        let mut covered = |measure: &Measure, most: f64| self.passes.count(&strata, measure, vec![vec![most]]);
        let marginal: Covered = covered(&Measure::Score, threshold)?;
        let own = match model {
            Some((Measure::Score, _)) => Some(marginal.clone()),
            model => model.map(|(measure, most)| covered(measure, most)).transpose()?,
        };
        self.report.notes.extend(groups::unchecked(columns, &strata, &marginal));
        let per_row = mass_per_row(&self.setup.design);
        self.report.worst_groups =
            groups::worst(columns, &strata, &marginal, own.as_ref(), per_row, self.design.coverage);
        Ok(())
    }

    fn split(&mut self) -> Result<Thresholds, O::Error> {
        let threshold = self.statistic(&Measure::Score)?;
        self.compare_groups(threshold, Some((&Measure::Score, threshold)))?;
        Ok(Thresholds::Split { threshold })
    }

    fn replicable(&mut self, protocol: &Protocol) -> Result<Thresholds, O::Error> {
        let (statistic, rows) = (self.statistic(&Measure::Score)?, self.report.calibration_rows);
        let (threshold, replication) =
            protocol.round(self.design.coverage, statistic, rows, &self.design.sampled(self.profile))?;
        self.compare_groups(threshold, Some((&Measure::Score, threshold)))?;
        self.report.notes.extend(protocol.warnings(&replication, rows));
        let fingerprint = replication.fingerprint.clone();
        self.report.replication = Some(replication);
        Ok(Thresholds::Replicable { threshold, fingerprint })
    }

    fn adaptive(&mut self, variant: Variant, level: f64, tolerance: Tolerance) -> Result<Thresholds, O::Error> {
        let (coverage, classes) = (self.design.coverage, self.design.score.classes());
        let tables = if variant.label_conditional { classes.len() } else { 1 };
        let layout = Strata::new(&self.setup.columns, variant.attributes, tables).ok_or_else(|| {
            MethodError::Unsuitable(format!(
                "the attributes' levels, crossed as this variant asks, are over {MAX_STRATA}; name columns with fewer values"
            ))
        })?;
        let excess = match tolerance {
            Tolerance::Absolute(gap) => gap,
            Tolerance::Percent(percent) => percent / 100.0 * coverage.smaller_tail(),
        };
        let mut scores = self.design.sampled(self.profile).values;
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
