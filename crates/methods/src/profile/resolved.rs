//! Everything that is fixed before the first round, and that whoever holds rows needs.

use levelset_model::{
    Column, FORMAT_VERSION, Kind, Model, Part, RiskPart, Round, Scale,
    embedding::Derived,
    period::{Period, SeenPeriods},
};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{
    columns::{self, Pooled},
    family::{AUDIT_BANDS, Family, OTHER_BANDS, PERIOD_BLOCKS, USUAL_BANDS},
    first_pass::{Extent, Profile},
    joint_score::JointScore,
    outliers::Fences,
    sample_stats::SampleStats,
    scaling::{self, Tolerated},
    validation,
};
use crate::{
    config::{Method, MethodConfig, TimeConfig},
    error::MethodError,
    stats::unit::Unit,
};

/// A [`MethodConfig`] with all that the profile settles: each column's values or buckets, the groups, the scale of
/// levels and the units of sums. It is sent to every holder of rows, and never changes during a job.
#[derive(Debug, Serialize, Deserialize)]
pub struct ResolvedConfig {
    pub config: MethodConfig,
    pub columns: Vec<Column>,
    pub(crate) parts: Vec<ResolvedPart>,
    pub(crate) family: Family,
    pub(crate) joint: Option<Joint>,
    /// Sampling weights are divided by this, so that their scale changes nothing.
    mean_weight: f64,
    pub(crate) sample_rows: usize,
    pub pooled: Vec<Pooled>,
    pub(crate) fences: Fences,
    /// Each period that has usable rows, with their number, earliest first. It is empty without `--time`.
    pub periods: Vec<(Period, u64)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ResolvedPart {
    pub scale: Scale,
    pub fitting_units: Vec<Unit>,
    pub holdout_units: Vec<Unit>,
    pub tolerated: Tolerated,
    pub has_known_variance: bool,
}

/// What only a pair has.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Joint {
    /// With the other part's bands as the last.
    pub columns: Vec<Column>,
    pub family: Family,
    pub score: JointScore,
    start: f64,
}

impl ResolvedConfig {
    /// Fails if the rows do not suit the config, as when there are none to fit on, or the groups are too many.
    pub fn new(config: &MethodConfig, profile: &Profile) -> Result<Self, MethodError> {
        let profile = profile.fitted();
        let fitting = &profile.folds[0];
        let mut all = Extent::default();
        profile.folds.iter().for_each(|fold| all.merge(fold));
        if fitting.rows == 0 {
            return Err(MethodError::NoFittingRows(all.rows));
        }
        if all.rows == u64::MAX {
            return Err(MethodError::Overflow);
        }
        let periods = profile.periods.listed()?;
        let sample_counts = profile.sample.counts(config);
        let mean_weight =
            if config.has_sampling_weights() { fitting.weight.value() / fitting.rows as f64 } else { 1.0 };
        let part = |stats: &SampleStats| {
            let scale = Some(scaling::choose_scale(stats)?).filter(Scale::is_sound).ok_or(MethodError::Overflow)?;
            if stats.is_custom() {
                validation::validate(stats, &scale)?;
            }
            Ok(ResolvedPart {
                fitting_units: scaling::choose_units(stats, &scale, stats.fitting, fitting, mean_weight),
                holdout_units: scaling::choose_units(stats, &scale, stats.all, &all, mean_weight),
                tolerated: scaling::choose_tolerance(stats, &scale),
                has_known_variance: stats.has_known_variance(profile),
                scale,
            })
        };
        let first = SampleStats::first(config, profile, &all, &sample_counts);
        let describe = |index| columns::describe(index, config, profile, &sample_counts);
        let (first_part, described): (_, Vec<_>) =
            rayon::join(|| part(&first), || (0..config.features.len()).into_par_iter().map(describe).collect());
        let mut parts = vec![first_part?];
        let pooled = described.iter().filter_map(|(_, _, pooled)| pooled.clone()).collect();
        let (columns, counts): (Vec<_>, Vec<_>) =
            described.into_iter().map(|(column, counts, _)| (column, counts)).unzip();
        let slots = match config.method {
            Method::Audit { .. } => AUDIT_BANDS,
            Method::Cell { levels, .. } => usize::from(levels),
            _ if config.time.is_some() => PERIOD_BLOCKS,
            _ => USUAL_BANDS,
        };
        let own_columns = columns.iter().filter(|column| Derived::parse(column.name()).is_none()).count();
        let depth = config.method.depth(config.depth, own_columns);
        let family = Family::new(&columns, &counts, depth, slots)?;

        let mut joint = None;
        if let Some(risk) = config.property.risk() {
            let second = first.risk(risk, profile, &all);
            parts.push(part(&second)?);
            let is_cell = matches!(config.method, Method::Cell { .. });
            let (bands, coarse) = if is_cell { (slots, slots) } else { OTHER_BANDS };
            let edges = (1..bands).map(|edge| edge as f64).collect();
            let other = Column::Numeric { name: "the other part's band".to_owned(), edges, whole: true };
            joint = Some(Joint {
                family: family.crossed(columns.len(), bands, coarse, is_cell, slots)?,
                columns: columns.iter().cloned().chain([other]).collect(),
                score: JointScore::new(risk, &first, &second),
                start: second.mean_label,
            });
        }
        Ok(Self {
            config: config.clone(),
            columns,
            parts,
            family,
            joint,
            mean_weight,
            sample_rows: sample_counts.len(),
            pooled,
            fences: profile.fences,
            periods,
        })
    }

    pub(crate) fn part_names(&self) -> &'static [Part] {
        &[Part::First, Part::Risk][..self.parts.len()]
    }

    /// Single precision hides the rounding that rescaled weights differ by, and halves their size.
    pub(crate) fn scaled_weight(&self, weight: f64) -> f64 {
        if self.config.has_sampling_weights() { f64::from((weight / self.mean_weight) as f32) } else { weight }
    }

    /// What a model records if it is fitted on this many of the earliest periods.
    pub(crate) fn seen(&self, periods: usize) -> Option<SeenPeriods> {
        let (TimeConfig { time, period, .. }, seen) = (self.config.time.as_ref()?, &self.periods[..periods]);
        let [first, last] = [seen.first()?, seen.last()?].map(|&(end, _)| period.name(end));
        Some(SeenPeriods { time: time.clone(), period: *period, first, last })
    }

    /// The model that these rounds make.
    pub fn model(&self, rounds: &[Round]) -> Model {
        let model = Model {
            format_version: FORMAT_VERSION,
            periods: self.seen(self.periods.len()),
            monotone: self.config.is_monotone(),
            kind: match self.config.method {
                Method::Span(_) | Method::Audit { .. } => Kind::Span,
                Method::Boost(_) | Method::Auto(_) => Kind::Boost,
                Method::Cell { .. } => Kind::Cell,
            },
            property: self.config.property.clone(),
            roles: self.config.roles.clone(),
            scale: self.parts[0].scale.clone(),
            risk: self.joint.as_ref().map(|joint| RiskPart { scale: self.parts[1].scale.clone(), start: joint.start }),
            embedding: None,
            columns: self.columns.clone(),
            rounds: rounds.to_vec(),
            support: None,
        };
        model.with_least_version()
    }
}
