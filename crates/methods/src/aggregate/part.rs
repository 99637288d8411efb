//! One part at a time. Seen this way, the second part of a pair is a mean whose label is the first part's score.

use levelset_model::{
    Code, Column, Condition, Level, Part, PartOutput, Patch, Property, Scale, bands_of, period::Period, property::Mean,
    selection::gather, simd::Wide,
};
use serde::{Deserialize, Serialize};

use super::encoder::Encoder;
use crate::{
    config::MethodConfig,
    profile::{
        family::{Family, Group},
        scaling::Tolerated,
    },
    rows::block::EncodedRows,
    stats::unit::Unit,
};

/// Which part a request is about.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct PartSpec {
    pub part: Part,
    /// With these, the other part's bands are one more column, and cross every group.
    pub other_edges: Option<Vec<Level>>,
}

/// All that the resolved config says of the part that a [`PartSpec`] names.
#[derive(Clone, Copy)]
pub(crate) struct PartContext<'a> {
    pub spec: &'a PartSpec,
    pub config: &'a MethodConfig,
    /// Use this, and not the config's.
    pub property: &'a dyn Property,
    pub output: &'a PartOutput,
    pub scale: &'a Scale,
    pub columns: &'a [Column],
    pub family: &'a Family,
    /// Its first grouping sets: those that are not crossed with the other part's bands.
    pub plain_family: &'a Family,
    pub fitting_units: &'a [Unit],
    pub holdout_units: &'a [Unit],
    pub tolerated: Tolerated,
    pub has_known_variance: bool,
}

/// Rows as one part sees them.
#[derive(Clone)]
pub(crate) struct PartRows {
    pub codes: Vec<Vec<Code>>,
    pub inputs: Vec<f64>,
    pub input_levels: Vec<Level>,
    pub shifts: Vec<Level>,
    pub outputs: Vec<f64>,
    pub labels: Vec<f64>,
    pub weights: Vec<f64>,
    /// Empty without a split key.
    pub clusters: Vec<Code>,
    /// Empty without `--time`.
    pub periods: Vec<Period>,
}

impl PartRows {
    pub fn levels(&self) -> Vec<Level> {
        self.input_levels.iter().zip(&self.shifts).map(|(level, shift)| level + shift).collect_wide()
    }

    pub fn gather(&self, rows: &[u32]) -> Self {
        Self {
            codes: self.codes.iter().map(|codes| gather(codes, rows)).collect(),
            inputs: gather(&self.inputs, rows),
            input_levels: gather(&self.input_levels, rows),
            shifts: gather(&self.shifts, rows),
            outputs: gather(&self.outputs, rows),
            labels: gather(&self.labels, rows),
            weights: gather(&self.weights, rows),
            clusters: if self.clusters.is_empty() { Vec::new() } else { gather(&self.clusters, rows) },
            periods: if self.periods.is_empty() { Vec::new() } else { gather(&self.periods, rows) },
        }
    }
}

impl PartSpec {
    pub fn of(part: Part) -> Self {
        Self { part, other_edges: None }
    }
}

impl Encoder {
    pub(crate) fn context<'a>(&'a self, spec: &'a PartSpec) -> PartContext<'a> {
        let (resolved, own) = (&*self.resolved, &self.resolved.parts[spec.part as usize]);
        let joint = resolved.joint.as_ref().filter(|_| spec.other_edges.is_some());
        PartContext {
            spec,
            config: &resolved.config,
            property: if spec.part.is_first() { &*resolved.config.property } else { &Mean },
            output: self.predictor.part(spec.part),
            scale: &own.scale,
            columns: joint.map_or(&resolved.columns, |joint| &joint.columns),
            family: joint.map_or(&resolved.family, |joint| &joint.family),
            plain_family: &resolved.family,
            fitting_units: &own.fitting_units,
            holdout_units: &own.holdout_units,
            tolerated: own.tolerated,
            has_known_variance: own.has_known_variance,
        }
    }

    /// Each part's values. Those `as_logged` are the inputs, which a grid would otherwise round.
    pub(crate) fn outputs(&self, rows: &EncodedRows, as_logged: bool) -> Vec<Vec<f64>> {
        let parts = [Part::First, Part::Risk].into_iter().zip(&rows.tracks);
        parts
            .map(|(part, track)| if as_logged { track.inputs.clone() } else { self.predictor.part(part).of(track) })
            .collect()
    }

    pub(crate) fn part_rows_from(&self, spec: &PartSpec, rows: EncodedRows, mut outputs: Vec<Vec<f64>>) -> PartRows {
        let EncodedRows { mut codes, mut labels, weights, clusters, periods, mut tracks, .. } = rows;
        if let Some(edges) = &spec.other_edges {
            codes.push(
                bands_of(&tracks[spec.part.other() as usize].levels(), edges)
                    .iter()
                    .map(|band| band + 1)
                    .collect_wide(),
            );
        }
        if let (Part::Risk, Some(risk)) = (spec.part, self.resolved.config.property.risk()) {
            labels = risk.observed(&outputs[0], &labels);
        }
        let (track, outputs) = (tracks.swap_remove(spec.part as usize), outputs.swap_remove(spec.part as usize));
        PartRows {
            codes,
            inputs: track.inputs,
            input_levels: track.input_levels,
            shifts: track.shifts,
            outputs,
            labels,
            weights,
            clusters,
            periods,
        }
    }

    pub(crate) fn part_rows(&self, spec: &PartSpec, rows: EncodedRows) -> PartRows {
        let outputs = self.outputs(&rows, false);
        self.part_rows_from(spec, rows, outputs)
    }
}

impl PartContext<'_> {
    /// Each row's variance of V, or else its square.
    pub fn variances(&self, outputs: &[f64], identified: &[f64]) -> Vec<f64> {
        match self.has_known_variance {
            true => self.property.variance_all(outputs, identified),
            false => identified.iter().map(|value| value * value).collect_wide(),
        }
    }

    /// Whether this part's patches must keep the order of its levels.
    pub fn is_monotone(&self) -> bool {
        self.spec.part.is_first() && self.config.is_monotone()
    }

    /// Whether rows with these sums are off by too little to matter.
    pub fn tolerates(&self, gap: f64, weight: f64, slope: f64) -> bool {
        // A share is set only under the log link, where the slope is a step's share of the predictions.
        gap.abs() <= (self.tolerated.gap * weight).max(self.tolerated.share * slope / self.scale.step)
    }

    pub fn patch(&self, group: &Group, levels: (Level, Level), shift: Level) -> Patch {
        let mut codes = self.family.codes_of(group);
        let other_levels = self.spec.other_edges.as_ref().and_then(|edges| {
            let (_, first, last) = codes.pop_if(|(column, ..)| *column == self.columns.len() - 1)?;
            Some(levels_of(usize::from(first - 1)..usize::from(last), edges, (Level::MIN, Level::MAX)))
        });
        let condition = |(column, first, last)| Condition::for_codes(&self.columns[column], first..=last);
        Patch { when: codes.into_iter().map(condition).collect(), levels, other_levels, shift, ..Patch::default() }
    }
}

/// The first and last level of a run of bands.
pub(crate) fn levels_of(
    bands: std::ops::Range<usize>,
    edges: &[Level],
    (lowest, highest): (Level, Level),
) -> (Level, Level) {
    (
        bands.start.checked_sub(1).map_or(lowest, |edge| edges[edge]),
        edges.get(bands.end - 1).map_or(highest, |edge| edge - 1),
    )
}
