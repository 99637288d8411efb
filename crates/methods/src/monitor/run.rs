//! The whole job: two passes, and then the report.

use std::{collections::BTreeMap, sync::Arc};

use levelset_model::period::{Period, is_numbered};

use super::{
    alarms::{Finding, Scorer},
    census::{Census, Counts},
    config::MonitorOptions,
    history::{LEAST_HISTORY, median},
    pass::{Layout, MonitorPartial, MonitorRequest},
    report::{Alarm, Figure, MonitorReport, PeriodFigures, Trace, TracePoint},
    timeline::Timeline,
    totals::{LOSS_BANDS, Totals},
};
use crate::{
    audit::Verdict,
    config::{Method, MethodConfig},
    error::MethodError,
    profile::long_texts::KeptTexts,
};

const MOST_ALARMS: usize = 200;
const ALARMS_WITH_TRACES: usize = 12;

/// Judges the recent periods of some rows. `run` makes a pass over all of them, and `name` spells a period.
pub fn monitor<E: From<MethodError>>(
    config: &MethodConfig,
    options: &MonitorOptions,
    name: &dyn Fn(i64) -> String,
    mut run: impl FnMut(&MonitorRequest) -> Result<MonitorPartial, E>,
) -> Result<MonitorReport, E> {
    // Nothing is fitted: this method is for its few, large buckets. Keys need no care, since whatever they add to the
    // variance of a period shows in the history.
    let method = Method::Cell { levels: 1, alpha: None, range: None };
    let mut config = MethodConfig { method, holdout: 0.0, time: None, ..config.clone() };
    config.roles.split_by = None;
    let mut request =
        MonitorRequest { config, until: options.until.unwrap_or(i64::MAX), texts: KeptTexts::First, layout: None };

    let nothing = || MethodError::Unsuitable("no row has a time and a prediction, up to the last period".into());
    let mut census = run(&request)?.census.ok_or_else(nothing)?;
    let kinds = || census.periods.keys().chain(&options.until).map(|&period| is_numbered(period as Period));
    if kinds().any(|is_number| is_number) && !kinds().all(|is_number| is_number) {
        let why = "--time and --until give some dates and some numbers; keep to one kind";
        return Err(MethodError::Unsuitable(why.into()).into());
    }
    let timeline = Timeline::new(&census.periods, options).filter(|found| !found.window.is_empty());
    let timeline = timeline.ok_or_else(nothing)?;
    census.profile.settle();
    if let Some(texts) = census.profile.lacking_texts(&request.config) {
        census = run(&MonitorRequest { texts, ..request.clone() })?.census.ok_or_else(nothing)?;
        census.profile.settle();
    }
    let layout = Arc::new(Layout::new(&request.config, &census.profile, timeline)?);
    request.layout = Some(layout.clone());
    let sums = run(&request)?;
    if sums.groups.is_empty() {
        return Err(nothing().into());
    }
    let scorer = Scorer::new(&layout, &sums.groups, &options.seasons);
    let reporter = Reporter { config: &request.config, options, name, census: &census, layout: &layout, scorer };
    Ok(reporter.report(&sums.totals))
}

struct Reporter<'a> {
    config: &'a MethodConfig,
    options: &'a MonitorOptions,
    name: &'a dyn Fn(i64) -> String,
    census: &'a Census,
    layout: &'a Layout,
    scorer: Scorer<'a>,
}

impl Reporter<'_> {
    fn report(&self, totals: &Totals) -> MonitorReport {
        let Self { options, scorer, layout: Layout { timeline, .. }, .. } = self;
        let mut findings: Vec<Finding> = scorer.figures().iter().flat_map(|&figure| scorer.findings(figure)).collect();
        let excess = |found: &Finding| found.score.z.abs() / found.threshold;
        findings.sort_by(|a, b| excess(b).total_cmp(&excess(a)));
        let empty = timeline.empty_recent(options);
        let outages: Vec<i64> = empty.iter().copied().filter(|&period| self.is_outage(period)).collect();

        let judged_slots = timeline.logged.judged.clone().chain(timeline.labelled.judged.clone());
        let mut unusual: BTreeMap<i64, bool> =
            judged_slots.map(|slot| timeline.window[slot]).chain(empty).map(|period| (period, false)).collect();
        let alarmed = findings.iter().map(|found| timeline.window[found.slot]).chain(outages.iter().copied());
        unusual.extend(alarmed.map(|period| (period, true)));

        let found = findings.iter().enumerate().map(|(rank, found)| self.alarm(found, rank < ALARMS_WITH_TRACES));
        let alarms: Vec<Alarm> =
            outages.iter().map(|&period| self.outage(period)).chain(found).take(MOST_ALARMS).collect();
        let history = timeline.logged.history.len().min(timeline.labelled.history.len());
        MonitorReport {
            verdict: match () {
                _ if !alarms.is_empty() => Verdict::Fail,
                _ if history < LEAST_HISTORY => Verdict::InsufficientData,
                _ => Verdict::Pass,
            },
            period: (self.name)(timeline.last),
            history,
            groups_watched: scorer.groups.len(),
            gap: if options.is_of_coverage { "coverage minus its target" } else { self.config.property.gap_meaning() },
            loss_name: (!options.is_of_coverage).then(|| self.config.property.loss_name()),
            missing_share: self.missing_share(&unusual),
            alarms,
            periods: self.periods(totals, &unusual),
            notes: self.notes(history),
            traces: scorer.figures().iter().map(|&figure| self.trace(figure, 0)).collect(),
        }
    }

    fn counts(&self, period: i64) -> Counts {
        self.census.periods.get(&period).copied().unwrap_or_default()
    }

    /// Whether a period without usable rows should have had some.
    fn is_outage(&self, period: i64) -> bool {
        self.counts(period).skipped > 0 || !self.layout.timeline.is_often_empty(period, self.options)
    }

    fn outage(&self, period: i64) -> Alarm {
        let timeline = &self.layout.timeline;
        let past = timeline.window[timeline.logged.history.clone()].iter();
        let usual = median(past.map(|&past| self.counts(past).used as f64)).unwrap_or(0.0);
        let mut trace = self.trace(Figure::Rows, 0);
        trace
            .points
            .insert(trace.points.partition_point(|own| own.period < period), TracePoint { period, value: 0.0, usual });
        Alarm {
            examples: Vec::new(),
            name: self.layout.watched.name(0),
            period: (self.name)(period),
            figure: Figure::Rows,
            value: 0.0,
            usual,
            rows: 0,
            z: None,
            threshold: None,
            folded_count: 0,
            trace: Some(trace),
        }
    }

    fn alarm(&self, found: &Finding, has_trace: bool) -> Alarm {
        Alarm {
            examples: Vec::new(),
            name: self.layout.watched.name(found.group),
            period: (self.name)(self.layout.timeline.window[found.slot]),
            figure: found.figure,
            value: found.score.deviation.value,
            usual: found.score.deviation.usual,
            rows: found.rows.round() as u64,
            z: Some(found.score.z.abs()),
            threshold: Some(found.threshold),
            folded_count: found.folded_count,
            trace: has_trace.then(|| self.trace(found.figure, found.group)),
        }
    }

    fn trace(&self, figure: Figure, group: usize) -> Trace {
        let scores = self.scorer.scores(figure, group).1.into_iter().zip(&self.layout.timeline.window);
        let points = scores.filter_map(|(score, &period)| {
            score.map(|score| TracePoint { period, value: score.deviation.value, usual: score.deviation.usual })
        });
        Trace { figure, points: points.collect() }
    }

    /// Of the periods whose labels have come, or of those that wait for them, whichever lack more.
    fn missing_share(&self, judged: &BTreeMap<i64, bool>) -> f64 {
        let mut sums = [(0.0, 0.0); 2];
        for &period in judged.keys() {
            let (counts, is_due) = (self.counts(period), period <= self.layout.timeline.last_labelled);
            let (missing, all) = &mut sums[usize::from(is_due)];
            *missing += counts.skipped as f64 + if is_due { (counts.used - counts.labelled) as f64 } else { 0.0 };
            *all += counts.skipped as f64 + counts.used as f64;
        }
        sums.iter().map(|(missing, all)| missing / all.max(1.0)).fold(0.0, f64::max)
    }

    fn periods(&self, totals: &Totals, unusual: &BTreeMap<i64, bool>) -> Vec<PeriodFigures> {
        let mut numbers: Vec<i64> = self.layout.timeline.listed.iter().chain(unusual.keys()).copied().collect();
        numbers.sort_unstable();
        numbers.dedup();
        // With no label at all, only a probability says what it expects to lose.
        let claimed_alone = self.config.property.is_probability().then(|| vec![0.0; LOSS_BANDS]);
        let (surplus_losses, has_loss) = (totals.surplus_losses().or(claimed_alone), !self.options.is_of_coverage);
        let figures = |number: i64| {
            let (counts, totals) = (self.counts(number), totals.periods.get(&number));
            let finite = |mean: f64| mean.is_finite().then_some(mean);
            let mean = |part: usize, of_gaps: bool| {
                let totals = totals?;
                let weight = if of_gaps { &totals.labelled_weight } else { &totals.weight };
                finite(totals.parts.get(part)?[usize::from(of_gaps)].value() / weight.value())
            };
            let losses = totals.filter(|_| has_loss);
            let estimate = losses.zip(surplus_losses.as_ref());
            PeriodFigures {
                period: (self.name)(number),
                number,
                rows: counts.used,
                labelled: counts.labelled,
                skipped: counts.skipped,
                prediction: mean(0, false),
                gap: mean(0, true),
                loss: losses.and_then(|totals| finite(totals.loss.value() / totals.labelled_weight.value())),
                estimated_loss: estimate
                    .and_then(|(totals, surplus)| finite(totals.estimated_loss(surplus, self.layout.weight_unit))),
                risk: mean(1, false),
                risk_gap: mean(1, true),
                unusual: unusual.get(&number).copied(),
            }
        };
        numbers.into_iter().map(figures).collect()
    }

    fn notes(&self, history: usize) -> Vec<String> {
        let Layout { timeline, watched, .. } = self.layout;
        let mut notes = Vec::new();
        if history < LEAST_HISTORY {
            notes.push(format!(
                "Periods to compare with: {history}, and it takes {LEAST_HISTORY}. Give the earlier periods as input too."
            ));
        } else if self.scorer.scores(Figure::Gap, 0).1[timeline.labelled.judged.clone()].iter().all(Option::is_none) {
            notes.push("Too few rows have a label, so no gap was judged.".to_owned());
        }
        if let [.., before, last] = timeline.window[..]
            && last == timeline.last
            && self.options.recent == 1
            && last.abs_diff(before) > 1
            && !timeline.is_often_empty(last - 1, self.options)
        {
            notes.push(format!("There are no rows between {} and {}.", (self.name)(before), (self.name)(last)));
        }
        if let Some((&first, _)) =
            self.census.periods.range(timeline.last..).find(|(period, _)| **period > timeline.last)
        {
            notes.push(format!("A few rows from {} on are left out, as their dates look wrong.", (self.name)(first)));
        }
        if self.census.later_rows > 0 {
            notes.push(format!("Rows after --until are left out: {}.", self.census.later_rows));
        }
        notes.extend(self.scorer.calendar_columns.iter().map(|&column| {
            format!("`{}` has one value in each period, so its groups are not watched.", watched.columns[column].name())
        }));
        let is_judged = |group: usize| self.scorer.groups.iter().any(|&(own, _)| own == group);
        notes.extend(watched.named().filter(|&group| !is_judged(group)).filter_map(|group| {
            let column = watched.codes(group)[0].0;
            let note = format!("The group `{}` has too few rows to watch.", watched.columns[column].name());
            (!self.scorer.calendar_columns.contains(&column)).then_some(note)
        }));
        notes.extend(watched.pooled.iter().map(|pooled| {
            format!(
                "`{}` has too many values, so only the {} most frequent make groups.",
                pooled.column, pooled.values_kept
            )
        }));
        if watched.left_out > 0 {
            notes.push(format!("Only the {} largest groups were summed.", watched.len()));
        }
        notes
    }
}
