//! The audit: one pass of sums by group and band, and a verdict on all groups together.

mod causes;
mod children;
mod crossing;
mod evidence;
mod examiner;
mod figures;
mod heat;
mod kuiper;
mod noise;
mod promise;
mod sums;
mod tails;
mod tally;
mod verdict;

use std::sync::Arc;

use levelset_model::WeightKind;
use serde::{Deserialize, Serialize};

use self::{
    examiner::Examiner,
    sums::{Lens, Observed, PartSums, Subject},
};
pub use self::{
    figures::{AuditReport, Figures, GroupAudit, HeatCell, HeatMap, LeftOut, Point, Verdict, WorstRange},
    promise::Promise,
};
use crate::{
    Encoder, Oracle, Profile, Question, Setup,
    block::Encoded,
    buckets,
    family::{FINE_BUCKETS, Family},
    folds::CLUSTERS,
    guide::Guide,
    pass::{Answered, Asked},
    tables::Unit,
    target::{Aim, Aimed},
};

/// How many sums a group has, which sizes the family's tables.
pub(crate) const SLOTS: usize = EVEN_BANDS + 2;
pub(crate) const NUMERIC_BUCKETS: usize = FINE_BUCKETS;

const EVEN_BANDS: usize = 10;

/// The most extreme predictions, this share at each end, get bands of their own.
const END_SHARE: f64 = 0.02;

/// Sums by cluster keep bands apart while they have no more entries than this.
const MOST_CLUSTER_ENTRIES: usize = 1 << 21;

/// A lens for each part.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct AuditQuestion(Vec<Lens>);

#[derive(Serialize, Deserialize)]
pub(crate) struct AuditSums(Vec<PartSums>);

impl AuditSums {
    pub fn new(asked: &AuditQuestion, encoder: &Encoder) -> Self {
        Self(asked.0.iter().map(|lens| PartSums::new(lens, Subject::of(encoder.target(&lens.aim)))).collect())
    }

    pub fn add(&mut self, asked: &AuditQuestion, encoder: &Encoder, rows: Encoded) {
        let parts = by_part(encoder, asked.0.iter().map(|lens| &lens.aim), rows);
        for ((sums, lens), rows) in self.0.iter_mut().zip(&asked.0).zip(parts) {
            sums.add(lens, Subject::of(encoder.target(&lens.aim)), Observed::of(&rows));
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(sums, other)| sums.merge(other));
    }
}

fn by_part<'a>(encoder: &Encoder, aims: impl Iterator<Item = &'a Aim>, rows: Encoded) -> impl Iterator<Item = Aimed> {
    let outputs = encoder.outputs(&rows, true);
    let copies = std::iter::repeat_n((rows, outputs), encoder.setup.parts.len());
    copies.zip(aims).map(|((rows, outputs), aim)| encoder.aimed(aim, rows, outputs))
}

/// Some rows' sums, from which every figure follows.
pub struct Audit {
    encoder: Encoder,
    parts: Vec<Examined>,
    promise: Option<Promise>,
    is_sample_complete: bool,
    /// Of the sampled rows, those whose logged risk cannot be right.
    impossible_share: f64,
}

struct Examined {
    lens: Lens,
    /// By face.
    sums: PartSums,
    sample: Aimed,
}

impl Audit {
    /// Asks one question. The design must hold nothing out. With a `promise`, the rows are a conformal model's answers.
    pub fn new<O: Oracle>(
        setup: Arc<Setup>,
        profile: &Profile,
        promise: Option<Promise>,
        oracle: &mut O,
    ) -> Result<Self, O::Error> {
        let encoder = Encoder::new(setup.clone());
        let mut guide = Guide::new(&encoder, profile);
        let sample = guide.after(&encoder, &[])?;
        let aims = crossing::aims(&encoder, &guide, &sample);
        let samples: Vec<Aimed> = by_part(&encoder, aims.iter(), sample).collect();
        let has_bands = promise.is_none_or(|promise| promise.holds_at_each_size);
        let lenses: Vec<Lens> =
            samples.iter().zip(aims).map(|(sample, aim)| lens(&encoder, profile, aim, sample, has_bands)).collect();

        let question = Question { aim: Aim::default(), asked: Asked::Audit(AuditQuestion(lenses.clone())) };
        let Answered::Audit(sums) = oracle.ask(&[], &question)?.0 else {
            unreachable!("an answer belongs to its question")
        };
        let examined = |((lens, sums), sample): ((Lens, PartSums), Aimed)| {
            Ok(Examined { sums: sums.into_faces(encoder.target(&lens.aim).family)?, lens, sample })
        };
        let parts = lenses.into_iter().zip(sums.0).zip(samples).map(examined).collect::<Result<_, O::Error>>()?;
        let impossible =
            setup.design.property.risk().filter(|_| setup.design.roles.risk_prediction.is_some()).map(|risk| {
                profile
                    .sample
                    .rows
                    .iter()
                    .filter(|row| risk.is_impossible(risk.excess(row.prediction, row.risk)))
                    .count()
            });
        let impossible_share = impossible.unwrap_or(0) as f64 / profile.sample.rows.len() as f64;
        Ok(Self { encoder, parts, promise, is_sample_complete: profile.sample.is_complete(), impossible_share })
    }

    /// Gives `setup` this audit's groups, so that the two audits can be compared. Both must have the same features.
    pub fn lend_groups(&self, setup: &mut Setup) {
        let copy = |Family { views, faces, uncrossed, cover }: &Family| Family {
            views: views.clone(),
            faces: faces.clone(),
            uncrossed: *uncrossed,
            cover: cover.clone(),
        };
        let own = &*self.encoder.setup;
        (setup.columns, setup.family) = (own.columns.clone(), copy(&own.family));
        if let (Some(joint), Some(own)) = (&mut setup.joint, &own.joint) {
            (joint.columns, joint.family) = (own.columns.clone(), copy(&own.family));
        }
    }

    /// Lists up to `most_groups`, each with its figures in `counterpart`, which must have the same groups.
    pub fn report(&self, counterpart: Option<&Audit>, most_groups: usize) -> AuditReport {
        let part = |index: usize| {
            let other = counterpart.map(|other| Examiner::new(other, index));
            Examiner::new(self, index).report(other.as_ref(), most_groups)
        };
        let mut report = part(0);
        if self.parts.len() > 1 {
            let risk = part(1);
            report.verdict = report.verdict.max(risk.verdict);
            report.risk = Some(Box::new(risk));
        }
        report
    }
}

fn lens(encoder: &Encoder, profile: &Profile, aim: Aim, sample: &Aimed, has_bands: bool) -> Lens {
    let (setup, part) = (&encoder.setup, aim.part);
    let edges = if has_bands { band_edges(&sample.outputs, &profile.sample.counts(&setup.design)) } else { Vec::new() };
    let bands = edges.len() + 1;
    let cells: usize = encoder.target(&aim).family.cover.grids.iter().map(|grid| grid.cells()).sum();
    let stretches =
        if setup.design.is_clustered() { (MOST_CLUSTER_ENTRIES / (cells * CLUSTERS)).clamp(1, bands) } else { bands };

    let (extent, units) = (&profile.folds[0], &setup.parts[part as usize].fitting_units);
    let heaviest = setup.scaled_weight(extent.weights.most);
    let total =
        if setup.design.roles.weights_are == WeightKind::Counts { extent.weight.value() } else { extent.rows as f64 };
    let largest = extent.predictions.most.abs().max(extent.predictions.least.abs());
    // A risk's gaps reach as far as the risk itself.
    let predictions = if part.is_first() { Unit::new(total * largest, heaviest * largest) } else { units[0] };
    let cross = Unit::new(units[0].value(1 << 59) * heaviest, 0.0);
    Lens {
        aim,
        edges,
        stops: (0..=stretches).map(|stop| stop * bands / stretches).collect(),
        plain_units: [units[0], units[1], predictions, units[3]],
        weighted_units: units.get(4..6).map(|own| [own[0], own[1], cross, units[3]]),
    }
}

fn band_edges(predictions: &[f64], counts: &[f64]) -> Vec<f64> {
    let distinct = buckets::distinct(predictions.iter().copied(), counts);
    let counts: Vec<f64> = distinct.iter().map(|(_, count)| *count).collect();
    let mut cuts = buckets::cuts(&counts, if counts.len() <= SLOTS { SLOTS } else { EVEN_BANDS });
    let position = |share: f64| {
        let value = buckets::quantile(&distinct, share);
        distinct.partition_point(|&(own, _)| own < value)
    };
    cuts.extend(
        [position(END_SHARE) + 1, position(1.0 - END_SHARE)].into_iter().filter(|cut| (1..counts.len()).contains(cut)),
    );
    cuts.sort_unstable();
    cuts.dedup();
    cuts.into_iter().map(|cut| buckets::edge_between(distinct[cut - 1].0, distinct[cut].0)).collect()
}
