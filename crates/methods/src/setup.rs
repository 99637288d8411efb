//! Everything that is fixed before the first round, and that whoever holds rows needs.

use levelset_model::{Column, FORMAT_VERSION, Kind, Model, Part, RiskPart, Round, Scale};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{
    Design, Method, MethodError, Pooled, Profile, audit, columns,
    family::Family,
    glance::Glance,
    losses::JointScore,
    profile::Extent,
    scaling::{self, Tolerated},
    span,
    tables::Unit,
    vetting,
};

#[derive(Debug, Serialize, Deserialize)]
pub struct Setup {
    pub design: Design,
    pub columns: Vec<Column>,
    pub(crate) parts: Vec<PartSetup>,
    pub(crate) family: Family,
    pub(crate) joint: Option<Joint>,
    /// Sampling weights are divided by this, so that their scale changes nothing.
    mean_weight: f64,
    pub pooled: Vec<Pooled>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct PartSetup {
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

impl Setup {
    pub fn new(design: &Design, profile: &Profile) -> Result<Self, MethodError> {
        let fitting = &profile.folds[0];
        let mut all = Extent::default();
        profile.folds.iter().for_each(|fold| all.merge(fold));
        if fitting.rows == 0 {
            return Err(MethodError::NoFittingRows(all.rows));
        }
        if all.rows == u64::MAX {
            return Err(MethodError::Overflow);
        }
        let sample_counts = profile.sample.counts(design);
        let mean_weight =
            if design.has_sampling_weights() { fitting.weight.value() / fitting.rows as f64 } else { 1.0 };
        let part = |glance: &Glance| {
            let scale = Some(scaling::choose_scale(glance)?).filter(Scale::is_sound).ok_or(MethodError::Overflow)?;
            if glance.is_custom() {
                vetting::vet(glance, &scale)?;
            }
            Ok(PartSetup {
                fitting_units: scaling::choose_units(glance, &scale, glance.fitting, fitting, mean_weight),
                holdout_units: scaling::choose_units(glance, &scale, glance.all, &all, mean_weight),
                tolerated: scaling::choose_tolerance(glance, &scale),
                has_known_variance: glance.has_known_variance(profile),
                scale,
            })
        };
        let first = Glance::first(design, profile, &all, &sample_counts);
        let describe = |index| columns::describe(index, design, profile, &sample_counts);
        let (first_part, described): (_, Vec<_>) =
            rayon::join(|| part(&first), || (0..design.features.len()).into_par_iter().map(describe).collect());
        let mut parts = vec![first_part?];
        let pooled = described.iter().filter_map(|(_, _, pooled)| pooled.clone()).collect();
        let (columns, counts): (Vec<_>, Vec<_>) =
            described.into_iter().map(|(column, counts, _)| (column, counts)).unzip();
        let slots = match design.method {
            Method::Span { .. } | Method::Boost { .. } => span::USUAL_BANDS,
            Method::Audit { .. } => audit::SLOTS,
            Method::Cell { levels, .. } => usize::from(levels),
        };
        let depth = design.method.depth(design.depth, columns.len());
        let family = Family::new(&columns, &counts, depth, slots)?;

        let mut joint = None;
        if let Some(risk) = design.property.risk() {
            let second = first.risk(risk, profile, &all);
            parts.push(part(&second)?);
            let is_cell = matches!(design.method, Method::Cell { .. });
            let (bands, coarse) = if is_cell { (slots, slots) } else { span::OTHER_BANDS };
            let edges = (1..bands).map(|edge| edge as f64).collect();
            let other = Column::Numeric { name: "the other part's band".to_owned(), edges, whole: true };
            joint = Some(Joint {
                family: family.crossed(columns.len(), bands, coarse, is_cell, slots)?,
                columns: columns.iter().cloned().chain([other]).collect(),
                score: JointScore::new(risk, &first, &second),
                start: second.mean_label,
            });
        }
        Ok(Self { design: design.clone(), columns, parts, family, joint, mean_weight, pooled })
    }

    pub(crate) fn part_names(&self) -> &'static [Part] {
        &[Part::First, Part::Risk][..self.parts.len()]
    }

    /// Single precision hides the rounding that rescaled weights differ by, and halves their size.
    pub(crate) fn scaled_weight(&self, weight: f64) -> f64 {
        if self.design.has_sampling_weights() { f64::from((weight / self.mean_weight) as f32) } else { weight }
    }

    pub fn model(&self, rounds: &[Round]) -> Model {
        Model {
            format_version: FORMAT_VERSION,
            kind: match self.design.method {
                Method::Span { .. } | Method::Audit { .. } => Kind::Span,
                Method::Boost { .. } => Kind::Boost,
                Method::Cell { .. } => Kind::Cell,
            },
            property: self.design.property.clone(),
            roles: self.design.roles.clone(),
            scale: self.parts[0].scale.clone(),
            risk: self.joint.as_ref().map(|joint| RiskPart { scale: self.parts[1].scale.clone(), start: joint.start }),
            columns: self.columns.clone(),
            rounds: rounds.to_vec(),
            support: None,
        }
    }
}
