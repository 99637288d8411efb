//! One part's report: its verdict, its overall figures and its list of groups.

use std::collections::HashSet;

use levelset_model::{Column, Risk};
use rayon::prelude::*;

use super::{
    Audit,
    causes::{self, Cause},
    evidence::{ALL_ROWS, Finding, MIN_TESTED_ROWS, is_range},
    examiner::Examiner,
    figures::{AuditReport, ENOUGH_EVENTS, GroupAudit, LeftOut, Shortage, Verdict},
    heat,
    noise::{ENOUGH_TERMS, Run},
    sums::Observed,
};
use crate::{
    aggregate::tables::{lane, squared_gaps},
    profile::{columns::Pooled, family::Group},
};

/// With fewer keys than the first, their spread is unknown; with fewer than the second, only large gaps are found.
const LEAST_KEYS: f64 = 2.5;
const FEW_KEYS: f64 = 30.0;

/// Student's t on fewer periods finds next to nothing, so a pass would be hollow.
const LEAST_PERIODS: f64 = 4.5;

const GROUPS_WITH_CURVES: usize = 200;
const FOLDED_LISTED: usize = 10;

/// Of a sample that is not all rows, this many tell how groups overlap.
const OVERLAP_ROWS: usize = 1 << 17;

impl Audit {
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

impl Examiner<'_> {
    pub fn report(&self, counterpart: Option<&Examiner>, most_groups: usize) -> AuditReport {
        let Self { judge, context, .. } = self;
        let findings = judge.findings();
        let (failing, others) = findings.split_at(findings.partition_point(Finding::fails));
        let is_complete = self.audit.is_sample_complete;
        let sample = Observed::of(&self.part.sample);
        let causes =
            causes::fold(judge, failing, if is_complete { sample } else { sample.first(OVERLAP_ROWS) }, is_complete);
        let (cause_count, folded_count) = (causes.len(), causes.iter().map(|cause| cause.folded.len()).sum::<usize>());
        let heat_map = heat::map(self, causes.iter().map(|cause| &cause.finding).chain(&findings));
        let alone = others.iter().map(|finding| Cause { finding: finding.clone(), folded: Vec::new() });
        let groups = self.list(causes.into_iter().chain(alone), counterpart, most_groups);

        let cells = || findings.par_iter().map(|found| &found.group).filter(|group| !is_range(group));
        let (all, overall) = (judge.whole(&ALL_ROWS), self.figures(&ALL_ROWS, true));
        let mce_z = cells().map(|group| self.kuiper_z(group)).reduce(|| 0.0, f64::max);
        let squared_gaps =
            |group: &Group| squared_gaps(&judge.sums.plain, group.set, context.family.cells_of(group)[0]).sum();
        let listed: usize = groups.iter().map(|group| 1 + group.folded_count).sum();
        let left_out = LeftOut {
            small_groups: judge.too_small,
            unlisted_groups: cause_count + folded_count + others.len() - listed,
            narrowed_intersections: self.narrowed_intersections(),
            pooled: self.audit.encoder.resolved.pooled.clone(),
        };
        let expected_events = self.expected_events(&all);
        let [keys, periods] = all.scatters.map(|scatter| scatter.map(|scatter| scatter.concentration.recip()));
        let shortage = match () {
            _ if periods.is_some_and(|periods| periods < LEAST_PERIODS) => Some(Shortage::Periods),
            _ if expected_events < ENOUGH_EVENTS => Some(Shortage::Events),
            _ => keys.filter(|&keys| keys < LEAST_KEYS).map(|_| Shortage::Keys),
        };
        let name = context.config.property.risk().filter(|_| !context.spec.part.is_first()).map(|risk| risk.name());
        let promise = self.audit.promise;
        AuditReport {
            verdict: match () {
                _ if !failing.is_empty() => Verdict::Fail,
                _ if shortage.is_some() => Verdict::InsufficientData,
                _ => Verdict::Pass,
            },
            shortage,
            periods: periods.map(|_| self.audit.encoder.resolved.periods.len()),
            name,
            promise,
            gap: match (name, promise) {
                (Some(_), _) if matches!(context.config.property.risk(), Some(Risk::Cvar { .. })) => {
                    "predicted minus observed distance beyond the quantile"
                }
                (Some(_), _) => "predicted minus observed risk",
                (_, Some(_)) => "coverage minus its target",
                _ => context.property.gap_meaning(),
            },
            tolerance: judge.tolerance(&all.totals),
            expected_events,
            groups_tested: cause_count + folded_count + others.len(),
            groups_failing: cause_count + folded_count,
            causes: cause_count,
            loss: promise.is_none().then(|| judge.sums.loss.value() / all.totals.weight),
            loss_name: promise.is_none().then(|| context.property.loss_name()),
            multicalibration_error: cells().map(squared_gaps).reduce(|| 0.0, f64::max) / all.totals.weight,
            mce: mce_z * overall.kuiper_sigma,
            mce_z,
            local: None,
            overall,
            classes: Vec::new(),
            groups,
            notes: if name.is_some() {
                Vec::new()
            } else {
                [notes(&left_out, [keys, periods], self.audit), self.blind_spots(&all)].concat()
            },
            left_out,
            has_label_units: context.property.has_label_units(),
            heat_map,
            risk: None,
        }
    }

    /// What a pass would not vouch for.
    fn blind_spots(&self, all: &Run) -> Vec<String> {
        let (family, columns) = (self.context.family, self.context.columns);
        let empty = family.grouping_sets.iter().enumerate().filter_map(|(set, grid)| {
            let [axis] = &grid.axes[..] else { return None };
            let Column::Group { name, .. } = &columns[family.views[axis.view].column] else { return None };
            let is_empty = |&cell: &usize| self.judge.whole(&family.group_at(set, cell)).totals.weight <= 0.0;
            family.named_cells(set, columns).iter().all(is_empty).then(|| format!("No row is in the group `{name}`."))
        });
        let wild = self.judge.noise.is_ruled_by_few(&all.totals).then(|| {
            "A few extreme labels make up most of the variance, so gaps in the other direction can hide. Clip them with SQL.".to_owned()
        });
        empty.chain(wild).collect()
    }

    /// A group that the user named is listed wherever it ranks.
    fn list(
        &self,
        ranked: impl Iterator<Item = Cause>,
        counterpart: Option<&Examiner>,
        most_groups: usize,
    ) -> Vec<GroupAudit> {
        let family = self.context.family;
        let is_named = |found: &Finding| {
            let mut columns =
                family.grouping_sets[found.group.set].axes.iter().map(|axis| family.views[axis.view].column);
            found.group.classes.len() == 1
                && columns.any(|column| matches!(self.context.columns[column], Column::Group { .. }))
        };
        let describe = |Finding { group, .. }: &Finding, has_curve: bool| GroupAudit {
            name: self.name(group),
            class: None,
            examples: Vec::new(),
            figures: self.figures(group, has_curve),
            counterpart: counterpart
                .filter(|other| other.has_rows_in(group))
                .map(|other| other.figures(group, has_curve)),
            folded_count: 0,
            folded: Vec::new(),
        };
        let is_listed = |(rank, cause): &(usize, Cause)| {
            *rank < most_groups || is_named(&cause.finding) || cause.folded.iter().any(is_named)
        };
        let listed: Vec<(usize, Cause)> = ranked.enumerate().filter(is_listed).collect();
        let entry = |(rank, Cause { finding, folded }): &(usize, Cause)| {
            let shown = folded.iter().enumerate().filter(|(rank, found)| *rank < FOLDED_LISTED || is_named(found));
            GroupAudit {
                folded_count: folded.len(),
                folded: shown.map(|(_, found)| describe(found, false)).collect(),
                ..describe(finding, *rank < GROUPS_WITH_CURVES)
            }
        };
        listed.par_iter().map(entry).collect()
    }

    /// A model moves the bands of a pair's other part, so a group within them has no counterpart.
    fn has_rows_in(&self, group: &Group) -> bool {
        group.set < self.context.family.uncrossed && self.judge.whole(group).totals.weight > 0.0
    }

    fn kuiper_z(&self, group: &Group) -> f64 {
        let whole = self.judge.whole(group);
        let z = self.kuiper.of(&self.judge, group) / self.judge.noise.kuiper_sigma(&whole);
        if z.is_finite() && (group.set == 0 || whole.totals.rows > MIN_TESTED_ROWS - 0.5) { z } else { 0.0 }
    }

    /// Rows with the rarer outcome, or all rows where V is not bounded.
    fn expected_events(&self, Run { totals, .. }: &Run) -> f64 {
        if !self.judge.scope.is_bounded() {
            return totals.rows;
        }
        let [lowering, raising] = self.judge.noise.outcomes(totals);
        let expected = lowering.min(raising).max(0.0) / totals.weight * totals.rows;
        // Sampling that keeps more of the rarer outcome has more events than its weighted rate suggests.
        let seen = self.judge.sums.moments.iter().map(|[count, ..]| count.value()).fold(f64::MAX, f64::min);
        if seen >= ENOUGH_TERMS { expected.max(seen) } else { expected }
    }

    /// Those in which a value that could have made a testable group was pooled.
    fn narrowed_intersections(&self) -> usize {
        let (family, columns) = (self.context.family, self.context.columns);
        let mut narrowed = HashSet::new();
        for (set, grid) in family.grouping_sets.iter().enumerate().filter(|(_, grid)| grid.axes.len() == 1) {
            let column = family.views[grid.axes[0].view].column;
            let is_testable = |&cell: &usize| match &self.judge.sums.weighted {
                Some(tables) => tables.total(set, cell, 1) >= MIN_TESTED_ROWS,
                None => self.judge.sums.plain.total(set, cell, lane::WEIGHT) >= MIN_TESTED_ROWS,
            };
            if let (Column::Categorical { .. }, Some(last)) =
                (&columns[column], family.named_cells(set, columns).into_iter().rfind(is_testable))
            {
                narrowed.extend(
                    (0..family.views.len())
                        .filter(|&view| family.views[view].column == column && family.views[view].classes - 1 <= last),
                );
            }
        }
        family.grouping_sets.iter().filter(|grid| grid.axes.iter().any(|axis| narrowed.contains(&axis.view))).count()
    }
}

fn notes(left_out: &LeftOut, [keys, periods]: [Option<f64>; 2], audit: &Audit) -> Vec<String> {
    let pooled = left_out.pooled.iter().map(|Pooled { column, values_kept, share_of_rows }| {
        let percent = 100.0 * share_of_rows;
        format!("`{column}` has too many values: the {values_kept} most frequent are tested, and {percent:.1}% of rows have another.")
    });
    let counts = [
        (
            left_out.narrowed_intersections,
            "Sets of columns in which only the more frequent values were crossed".to_owned(),
        ),
        (left_out.small_groups, format!("Groups left out for having under {MIN_TESTED_ROWS} rows")),
    ];
    let counts = counts.into_iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{what}: {count}."));
    let keys = keys.filter(|&keys| keys < FEW_KEYS).map(|keys| match keys < LEAST_KEYS {
        true => "Nearly all rows have one or two values of --split-by, which is too few to judge by.".to_owned(),
        false => format!("The rows are worth about {keys:.0} values of --split-by, so only large gaps can be found."),
    });
    let periods = periods.filter(|&periods| periods < FEW_KEYS).map(|periods| match periods < LEAST_PERIODS {
        true => "There are too few periods to tell a lasting gap from their luck; give five or more, or use `monitor`."
            .to_owned(),
        false => format!("The rows are worth about {periods:.0} periods, so only gaps beyond their luck can be found."),
    });
    let impossible = (audit.impossible_share > 0.0).then(|| {
        let percent = 100.0 * audit.impossible_share;
        format!("{percent:.2}% of rows log a risk that cannot be right, such as a negative variance. They are judged as if they had the average one.")
    });
    let unbounded = audit.promise.filter(|promise| promise.has_unbounded).map(|_| {
        "The model has too few rows to bound some answers. Those count as large as its largest bounded one.".to_owned()
    });
    let fenced = audit.encoder.resolved.fences.notes();
    pooled.chain(fenced).chain(counts).chain(keys).chain(periods).chain(impossible).chain(unbounded).collect()
}
