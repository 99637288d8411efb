//! The audit: one pass of sums by group and band, and a verdict on all groups together.

mod causes;
mod children;
mod crossing;
mod evidence;
mod examiner;
mod figures;
mod gap_sums;
mod heat;
mod kuiper;
mod noise;
mod promise;
pub(crate) mod sums;
mod verdict;

use std::sync::Arc;

use levelset_model::WeightKind;

pub(crate) use self::evidence::FALSE_ALARM_RATE;
use self::sums::{AuditBanding, AuditStatistic, PartSums, by_part, clusterings};
pub use self::{
    figures::{
        AuditReport, ClassShare, Figures, GroupAudit, HeatCell, HeatMap, LeftOut, LocalErrors, Point, Shortage,
        Verdict, WorstRange,
    },
    promise::Promise,
};
use crate::{
    aggregate::{
        encoded_sample::EncodedSample,
        encoder::Encoder,
        part::{PartRows, PartSpec},
        statistic::Aggregator,
    },
    profile::{family::AUDIT_BANDS, first_pass::Profile, resolved::ResolvedConfig},
    rows::folds::CLUSTERS,
    stats::{buckets, unit::Unit},
};

const EVEN_BANDS: usize = AUDIT_BANDS - 2;

/// The most extreme predictions, this share at each end, get bands of their own.
const END_SHARE: f64 = 0.02;

/// Sums by cluster keep bands apart while they have no more entries than this.
const MOST_CLUSTER_ENTRIES: usize = 1 << 21;

/// Some rows' sums, from which every figure follows.
pub struct Audit {
    encoder: Encoder,
    parts: Vec<Examined>,
    promise: Option<Promise>,
    /// The rows are the top labels of class probabilities, whose classes get half of the false alarms.
    pub is_of_top_label: bool,
    is_sample_complete: bool,
    /// Of the sampled rows, those whose logged risk cannot be right.
    impossible_share: f64,
}

/// One part's sums, with the sample as that part sees it.
pub(crate) struct Examined {
    banding: AuditBanding,
    /// By grouping set.
    sums: PartSums,
    sample: PartRows,
}

impl Audit {
    /// Makes one pass. The config must hold nothing out. With a `promise`, the rows are a conformal model's answers.
    pub fn new<A: Aggregator>(
        resolved: Arc<ResolvedConfig>,
        profile: &Profile,
        promise: Option<Promise>,
        aggregator: &mut A,
    ) -> Result<Self, A::Error> {
        let encoder = Encoder::new(resolved.clone());
        let mut sample = EncodedSample::new(&encoder, profile);
        let rows = sample.after(&encoder, &[])?;
        let specs = crossing::specs(&encoder, &sample, &rows);
        let samples: Vec<PartRows> = by_part(&encoder, specs.iter(), rows).collect();
        let has_bands = promise.is_none_or(|promise| promise.holds_at_each_size);
        let bandings: Vec<AuditBanding> = samples
            .iter()
            .zip(specs)
            .map(|(sample, spec)| banding(&encoder, profile, spec, sample, has_bands))
            .collect();

        let sums = aggregator.aggregate(&[], &AuditStatistic(bandings.clone()))?;
        let examined = |((banding, sums), sample): ((AuditBanding, PartSums), PartRows)| {
            Ok(Examined { sums: sums.into_sets(encoder.context(&banding.spec).family)?, banding, sample })
        };
        let parts = bandings.into_iter().zip(sums).zip(samples).map(examined).collect::<Result<_, A::Error>>()?;
        let impossible =
            resolved.config.property.risk().filter(|_| resolved.config.roles.risk_prediction.is_some()).map(|risk| {
                profile
                    .sample
                    .rows
                    .iter()
                    .filter(|row| risk.is_impossible(risk.excess(row.prediction, row.risk)))
                    .count()
            });
        let impossible_share = impossible.unwrap_or(0) as f64 / profile.sample.rows.len() as f64;
        Ok(Self {
            encoder,
            parts,
            promise,
            is_of_top_label: false,
            is_sample_complete: profile.sample.is_complete(),
            impossible_share,
        })
    }

    /// Gives `resolved` this audit's groups, so that the two audits can be compared. Both must have the same features.
    pub fn lend_groups(&self, resolved: &mut ResolvedConfig) {
        let own = &*self.encoder.resolved;
        (resolved.columns, resolved.family) = (own.columns.clone(), own.family.clone());
        if let (Some(joint), Some(own)) = (&mut resolved.joint, &own.joint) {
            (joint.columns, joint.family) = (own.columns.clone(), own.family.clone());
        }
    }
}

fn banding(encoder: &Encoder, profile: &Profile, spec: PartSpec, sample: &PartRows, has_bands: bool) -> AuditBanding {
    let (resolved, part) = (&encoder.resolved, spec.part);
    let edges =
        if has_bands { band_edges(&sample.outputs, &profile.sample.counts(&resolved.config)) } else { Vec::new() };
    let bands = edges.len() + 1;
    let cells: usize = encoder.context(&spec).family.cover.grids.iter().map(|grid| grid.cells()).sum();
    let stretches = match clusterings(&resolved.config).into_iter().filter(|&is_used| is_used).count() {
        0 => bands,
        tables => (MOST_CLUSTER_ENTRIES / (tables * cells * CLUSTERS)).clamp(1, bands),
    };
    // Neighbouring periods often share a shock, so it is they that share a cluster when periods are many.
    let (periods, blocks) = (&resolved.periods, resolved.periods.len().min(CLUSTERS));
    let period_edges = (1..blocks).map(|block| periods[block * periods.len() / blocks].0).collect();

    let (extent, units) = (&profile.folds[0], &resolved.parts[part as usize].fitting_units);
    let heaviest = resolved.scaled_weight(extent.weights.most);
    let total = if resolved.config.roles.weights_are == WeightKind::Counts {
        extent.weight.value()
    } else {
        extent.rows as f64
    };
    let largest = extent.predictions.most.abs().max(extent.predictions.least.abs());
    // A risk's gaps reach as far as the risk itself.
    let predictions = if part.is_first() { Unit::new(total * largest, heaviest * largest) } else { units[0] };
    let cross = Unit::new(units[0].value(1 << 59) * heaviest, 0.0);
    AuditBanding {
        spec,
        edges,
        stops: (0..=stretches).map(|stop| stop * bands / stretches).collect(),
        period_edges,
        plain_units: [units[0], units[1], predictions, units[3]],
        weighted_units: units.get(4..6).map(|own| [own[0], own[1], cross, units[3]]),
    }
}

fn band_edges(predictions: &[f64], counts: &[f64]) -> Vec<f64> {
    let distinct = buckets::distinct(predictions.iter().copied(), counts);
    let counts: Vec<f64> = distinct.iter().map(|(_, count)| *count).collect();
    let mut cuts = buckets::cuts(&counts, if counts.len() <= AUDIT_BANDS { AUDIT_BANDS } else { EVEN_BANDS });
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
