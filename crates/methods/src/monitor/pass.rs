//! The monitor's two passes, in the form that whoever holds the rows runs them.

use std::sync::Arc;

use levelset_model::{Coder, Property, PropertyName, grid::Grid};
use serde::{Deserialize, Serialize};

use super::{
    census::Census,
    groups::Watched,
    sums::{GroupSums, PartRows, PartScale, Weighting, parts_of},
    timeline::Timeline,
    totals::{self, LOSS_BANDS, TotalledRow, Totals},
};
use crate::{
    config::MethodConfig,
    error::MethodError,
    profile::{first_pass::Profile, long_texts::KeptTexts},
    rows::input::Rows,
    stats::{buckets, unit::Unit},
};

/// Groups times periods. At 64 bytes each, a part's sums take up to 32 MB.
const MOST_CELLS: usize = 1 << 19;
const MOST_GROUPS: usize = 4096;

/// Asks for one of the monitor's passes.
#[derive(Clone, Serialize, Deserialize)]
pub struct MonitorRequest {
    pub(super) config: MethodConfig,
    pub(super) until: i64,
    pub(super) texts: KeptTexts,
    /// None for the first pass.
    pub(super) layout: Option<Arc<Layout>>,
}

impl MonitorRequest {
    /// The property, whose SQL must be bound before the pass runs.
    pub fn property(&self) -> &PropertyName {
        &self.config.property
    }
}

/// What the first pass settles for the second.
#[derive(Serialize, Deserialize)]
pub(super) struct Layout {
    pub timeline: Timeline,
    pub watched: Watched,
    pub weighting: Weighting,
    pub weight_unit: Unit,
    pub scales: Vec<PartScale>,
    /// The predictions at which a new band starts.
    loss_edges: Vec<f64>,
}

impl Layout {
    pub fn new(config: &MethodConfig, profile: &Profile, timeline: Timeline) -> Result<Self, MethodError> {
        let (sample, rows) = (profile.sample.to_rows(config), profile.folds[0].rows);
        if rows == u64::MAX {
            return Err(MethodError::Overflow);
        }
        let weighting = Weighting::new(config, profile, &sample);
        let properties: [Option<&dyn Property>; 2] = [Some(&*config.property), None];
        let parts = parts_of(&config.property, &sample);
        let scales = properties.into_iter().zip(&parts).map(|(own, part)| PartScale::new(own, part, weighting, rows));

        let distinct = buckets::distinct(sample.predictions.iter().copied(), &profile.sample.counts(config));
        let cuts = buckets::cuts(&distinct.iter().map(|&(_, count)| count).collect::<Vec<_>>(), LOSS_BANDS);
        Ok(Self {
            watched: Watched::choose(config, profile, MOST_GROUPS.min(MOST_CELLS / timeline.window.len().max(1)))?,
            timeline,
            weighting,
            weight_unit: weighting.unit(rows, 1.0),
            scales: scales.collect(),
            loss_edges: cuts.into_iter().take(LOSS_BANDS - 1).map(|cut| distinct[cut].0).collect(),
        })
    }
}

/// A pass's result for some of the rows. It does not depend on how they were cut up, nor on the order of merging.
#[derive(Default, Serialize, Deserialize)]
pub struct MonitorPartial {
    pub(super) census: Option<Box<Census>>,
    pub(super) totals: Totals,
    /// One for each part.
    pub(super) groups: Vec<GroupSums>,
}

impl MonitorPartial {
    /// Adds the result of the same request on other rows.
    pub fn merge(&mut self, other: Self) {
        match (&mut self.census, other.census) {
            (Some(census), Some(other)) => census.merge(*other),
            (census @ None, other) => *census = other,
            _ => {}
        }
        self.totals.merge(other.totals);
        match self.groups.is_empty() {
            true => self.groups = other.groups,
            false => self.groups.iter_mut().zip(other.groups).for_each(|(sums, other)| sums.merge(other)),
        }
    }
}

/// A [`MonitorRequest`] made ready to take rows.
pub struct MonitorPass {
    request: MonitorRequest,
    coders: Vec<Coder>,
    lookups: Vec<(Grid, Vec<u32>)>,
}

impl MonitorPass {
    /// Builds the tables that find a row's groups.
    pub fn new(request: &MonitorRequest) -> Self {
        let watched = request.layout.as_ref().map(|layout| &layout.watched);
        Self {
            request: request.clone(),
            coders: watched.iter().flat_map(|watched| &watched.columns).map(Coder::new).collect(),
            lookups: watched.map(Watched::lookups).unwrap_or_default(),
        }
    }

    /// Adds rows, which must have periods, to a result that began as the default.
    /// The top labels of class probabilities bring `losses`: each row's log loss and entropy.
    pub fn add(&self, partial: &mut MonitorPartial, rows: &Rows, losses: Option<[Vec<f64>; 2]>) {
        let MonitorRequest { config, until, texts, layout } = &self.request;
        let periods: &Vec<i64> =
            &rows.periods.iter().flat_map(|periods| &periods.values).map(|&own| own.into()).collect();
        match layout {
            None => partial
                .census
                .get_or_insert_with(|| Census::new(config, texts).into())
                .add(rows, periods, config, *until),
            Some(layout) => self.sum(partial, layout, rows, periods, losses),
        }
    }

    fn sum(
        &self,
        partial: &mut MonitorPartial,
        layout: &Layout,
        rows: &Rows,
        periods: &[i64],
        losses: Option<[Vec<f64>; 2]>,
    ) {
        let (Layout { timeline, watched, weighting, .. }, property) = (layout, self.request.property());
        let listed = timeline.listed.first().copied().unwrap_or(i64::MAX)..=timeline.last;
        let parts = parts_of(property, rows);
        let weight = |row: usize| rows.weights.as_ref().map(|weights| weights[row]);
        let (mut totalled, mut in_window) = (Vec::with_capacity(periods.len()), Vec::new());
        for (row, &period) in periods.iter().enumerate() {
            if rows.predictions[row].is_nan() || !listed.contains(&period) {
                continue;
            }
            let (slot, is_labelled) =
                (timeline.slot(period), period <= timeline.last_labelled && !parts[0].gaps[row].is_nan());
            in_window.extend(slot.map(|slot| (row, slot, is_labelled)));
            totalled.push(TotalledRow {
                row,
                period,
                weight: weight(row).unwrap_or(1.0),
                weight_steps: layout.weight_unit.steps(weighting.of(weight(row)).1),
                is_labelled,
                is_in_window: slot.is_some(),
                band: layout.loss_edges.partition_point(|&edge| edge <= rows.predictions[row]),
            });
        }
        partial.totals.add(&totalled, &parts, &losses.unwrap_or_else(|| totals::losses(property, rows)));
        if in_window.is_empty() {
            return;
        }

        let steps_of = |(scale, part): (&PartScale, &PartRows)| {
            let steps = |&(row, _, is_labelled): &(usize, usize, bool)| {
                let gap = if is_labelled { part.gaps[row] } else { f64::NAN };
                scale.steps(weighting.of(weight(row)), part.predictions[row], gap)
            };
            in_window.iter().map(steps).collect::<Vec<_>>()
        };
        let steps: Vec<_> = layout.scales.iter().zip(&parts).map(steps_of).collect();
        let codes: Vec<_> = self.coders.iter().zip(&rows.features).map(|(coder, array)| coder.encode(array)).collect();
        let classes: Vec<_> = watched.family.views.iter().map(|view| view.classify(&codes)).collect();
        let no_slots = vec![0; periods.len()];
        partial.groups.resize_with(steps.len(), || GroupSums::new(timeline.window.len()));
        for (grid, groups) in &self.lookups {
            let cells = grid.locate(&classes, &no_slots, 1);
            for (sums, steps) in partial.groups.iter_mut().zip(&steps) {
                let places = in_window.iter().map(|&(row, slot, _)| (slot, groups[cells[row] as usize]));
                sums.add(places, steps, watched.len());
            }
        }
    }
}
