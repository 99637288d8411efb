//! The figures of any one group.

use std::f64::consts::LN_10;

use levelset_model::describe_group;

use super::{
    Audit, Examined, crossing,
    evidence::{FALSE_ALARM_RATE, Judge},
    figures::{Figures, Point, WorstRange},
    gap_sums::GapSums,
    kuiper::Kuiper,
    sums::{AuditScope, Observed},
};
use crate::{aggregate::part::PartContext, profile::family::Group};

pub(super) struct Examiner<'a> {
    pub audit: &'a Audit,
    pub context: PartContext<'a>,
    pub part: &'a Examined,
    pub judge: Judge<'a>,
    pub kuiper: Kuiper,
}

impl<'a> Examiner<'a> {
    pub fn new(audit: &'a Audit, index: usize) -> Self {
        let part = &audit.parts[index];
        let context = audit.encoder.context(&part.banding.spec);
        let mut judge =
            Judge::new(AuditScope::of(context), context.columns, &part.banding, &part.sums, context.tolerated);
        judge.shares *= if audit.is_of_top_label { 2.0 } else { 1.0 };
        let is_ordered = audit.is_sample_complete && part.banding.band_count() > 1;
        let kuiper = Kuiper::new(&judge, is_ordered.then(|| Observed::of(&part.sample)));
        Self { audit, context, part, judge, kuiper }
    }

    pub fn name(&self, group: &Group) -> String {
        describe_group(&crossing::conditions(&self.audit.encoder, self.context.spec, group), self.context.columns)
    }

    pub fn figures(&self, group: &Group, has_curve: bool) -> Figures {
        let Self { judge, part, .. } = self;
        let sums = judge.bands(group);
        let (found, whole) = (judge.weigh(group, &sums), judge.run(group, &sums, 0..sums.by_band.len()));
        let occupied = || (0..sums.by_band.len()).filter(|&band| sums.by_band[band].weight > 0.0);
        let worst: GapSums = sums.by_band[found.bands.clone()].iter().copied().sum();
        let point = |band: usize| {
            let run = judge.run(group, &sums, band..band + 1);
            let (predicted, observed) = self.predicted_and_observed(&run.totals);
            let mut observed_interval = judge.noise.interval(&run).map(|end| Some(predicted + self.direction() * end?));
            if self.direction() < 0.0 {
                observed_interval.reverse();
            }
            let prediction = run.totals.predictions / run.totals.weight;
            Point { rows: run.totals.count(), prediction, predicted, observed, observed_interval }
        };
        let (predicted, observed) = self.predicted_and_observed(&whole.totals);
        let level = libm::log(FALSE_ALARM_RATE) - judge.penalty(group);
        Figures {
            rows: whole.totals.count(),
            predicted,
            observed,
            coverage: self.audit.promise.map(|_| observed.clamp(0.0, 1.0)),
            size: self
                .audit
                .promise
                .and_then(|promise| promise.size_name)
                .map(|_| whole.totals.predictions / whole.totals.weight),
            gap: whole.totals.mean_gap(),
            gap_interval: judge.noise.interval(&whole),
            fails: found.fails(),
            p_value: libm::exp(found.score.min(0.0)),
            evidence: (0.0 - found.score / LN_10).max(0.0),
            worst_range: WorstRange {
                from: occupied()
                    .any(|band| band < found.bands.start)
                    .then(|| part.banding.edges[found.bands.start - 1]),
                below: occupied().any(|band| band >= found.bands.end).then(|| part.banding.edges[found.bands.end - 1]),
                rows: worst.count(),
                gap: worst.mean_gap(),
            },
            smallest_detectable_gap: judge.noise.detectable(&whole, judge.tolerance(&whole.totals), level),
            kuiper: self.kuiper.of(judge, group),
            kuiper_sigma: judge.noise.kuiper_sigma(&whole),
            curve: occupied().filter(|_| has_curve).map(point).collect(),
        }
    }

    /// What a gap of 1 adds to the observed value.
    fn direction(&self) -> f64 {
        if self.context.property.has_label_units() { -1.0 } else { 1.0 }
    }

    fn predicted_and_observed(&self, totals: &GapSums) -> (f64, f64) {
        let predicted = match self.context.property.has_label_units() {
            true => totals.predictions / totals.weight,
            false => self.judge.scope.share().unwrap_or(0.0),
        };
        let observed = predicted + self.direction() * totals.mean_gap();
        // The two sums round apart, and a rate of zero must read as zero.
        (predicted, if observed.abs() < 1e-9 * predicted.abs() { 0.0 } else { observed })
    }
}
