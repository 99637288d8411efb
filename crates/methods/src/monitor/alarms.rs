//! Which scores are unusual, and which groups are their cause.

use super::{
    groups::Watched,
    history::{Baselines, Score, median, quantiles},
    pass::Layout,
    report::Figure,
    series::{Series, moments},
    sums::{Cell, GroupSums},
    timeline::Slots,
};

/// A group is judged if it has this many rows in an average period, or as a newcomer this many in a recent one.
const LEAST_MEAN_ROWS: f64 = 10.0;
const LEAST_NEW_ROWS: f64 = 30.0;

/// Groups with this share of the rows have a threshold apart from the many small ones, and all rows have their own.
const LARGE_SHARE: f64 = 0.02;
const SIZE_CLASSES: usize = 3;

/// A threshold is at least √(2·ln(groups/this)), which normal scores pass about once in 2,500 periods.
const CHANCE_BOUND: f64 = 0.002;

/// A threshold lies beyond the history's 85th percentile by a multiple of that one's distance from the median. Rows,
/// labels and predictions are steady but for holidays and the like, so their tails are long. A gap varies every day.
const STEADY_REACH: f64 = 4.0;
const GAP_REACH: f64 = 2.5;

/// Percentiles of few periods are unsure, so that distance grows by this over their number.
const UNSURE_PERIODS: f64 = 7.0;

const MOST_CAUSES: usize = 10;

/// A figure of a group that is beyond its threshold in a judged slot.
pub(super) struct Finding {
    pub figure: Figure,
    pub group: usize,
    pub slot: usize,
    pub rows: f64,
    pub score: Score,
    pub threshold: f64,
    /// How many other groups' findings it stands for.
    pub folded_count: usize,
}

impl Finding {
    /// The squared change over all of a group's rows. It is greatest for the group that just holds the changed ones.
    fn explained(&self) -> f64 {
        let deviation = self.score.deviation;
        match self.figure {
            Figure::Rows => deviation.size.powi(2) / deviation.sampling,
            _ => (deviation.value - deviation.usual).powi(2) * self.rows,
        }
    }
}

/// Scores the watched groups' figures.
pub(super) struct Scorer<'a> {
    layout: &'a Layout,
    sums: &'a [GroupSums],
    /// For rows and predictions, and for labels and gaps.
    baselines: [Baselines; 2],
    /// By part.
    all: Vec<Vec<Cell>>,
    /// The groups that are judged, each with its class of size.
    pub groups: Vec<(usize, usize)>,
    /// Columns, such as the weekday, that have one value in each period. Their groups come and go by design.
    pub calendar_columns: Vec<usize>,
}

impl<'a> Scorer<'a> {
    pub fn new(layout: &'a Layout, sums: &'a [GroupSums], seasons: &[i64]) -> Self {
        let Layout { timeline, watched, scales, .. } = layout;
        let Slots { history, judged } = &timeline.logged;
        let rows_of = |group: usize| sums[0].cells(group, &scales[0]).iter().map(|cell| cell.rows).collect();
        let rows: Vec<Vec<f64>> = (0..watched.len()).map(rows_of).collect();
        let past = |group: usize| &rows[group][history.clone()];

        let follows_calendar = |&column: &usize| {
            let own =
                || (1..watched.len()).filter(|&group| matches!(watched.codes(group)[..], [only] if only.0 == column));
            let is_all_or_none =
                |group: usize| past(group).iter().zip(past(0)).all(|(&own, &all)| own == 0.0 || own == all);
            let comes_and_goes =
                |group: usize| past(group).contains(&0.0) && past(group).iter().any(|&rows| rows > 0.0);
            own().all(is_all_or_none) && own().any(comes_and_goes)
        };
        let calendar_columns: Vec<usize> = (0..watched.columns.len()).filter(follows_calendar).collect();
        let size_class = |group: usize| {
            let (total, codes) = (past(group).iter().sum::<f64>(), watched.codes(group));
            let is_large_enough = total >= LEAST_MEAN_ROWS * history.len() as f64
                || rows[group][judged.clone()].iter().any(|&rows| rows >= LEAST_NEW_ROWS);
            match group {
                0 => Some(0),
                _ if !is_large_enough || codes.iter().any(|own| calendar_columns.contains(&own.0)) => None,
                _ => Some(if total >= LARGE_SHARE * past(0).iter().sum::<f64>() { 1 } else { 2 }),
            }
        };
        Self {
            layout,
            sums,
            baselines: [&timeline.logged, &timeline.labelled]
                .map(|slots| Baselines::new(&timeline.window, slots, seasons)),
            all: sums.iter().zip(scales).map(|(sums, scale)| sums.cells(0, scale)).collect(),
            groups: (0..watched.len()).filter_map(|group| Some((group, size_class(group)?))).collect(),
            calendar_columns,
        }
    }

    pub fn slots(&self, figure: Figure) -> &Slots {
        let timeline = &self.layout.timeline;
        if figure.needs_labels() { &timeline.labelled } else { &timeline.logged }
    }

    pub fn figures(&self) -> &'static [Figure] {
        &Figure::ALL[..2 + 2 * self.sums.len()]
    }

    /// A group's cell in each slot, and its score in each up to the last that is judged.
    pub fn scores(&self, figure: Figure, group: usize) -> (Vec<Cell>, Vec<Option<Score>>) {
        let part = usize::from(figure.is_of_risk());
        let (scale, all) = (&self.layout.scales[part], &self.all[part]);
        let cells = self.sums[part].cells(group, scale);
        let usual_variance = |cells: &[Cell]| {
            let past = cells[self.slots(figure).history.clone()].iter().map(|cell| moments(figure, cell));
            median(past.filter(|(_, rows)| *rows > 1.0).map(|(moments, _)| moments.variance)).unwrap_or(0.0)
        };
        let series = Series {
            figure,
            scale,
            cells: &cells,
            all: (group > 0).then_some(all),
            efficiency: self.layout.weighting.efficiency,
            usual_variances: [usual_variance(&cells), usual_variance(all)],
        };
        let scores = self.baselines[usize::from(figure.needs_labels())].scores(&series);
        (cells, scores)
    }

    /// The causes of a figure's unusual scores.
    pub fn findings(&self, figure: Figure) -> Vec<Finding> {
        let Slots { history, judged } = self.slots(figure);
        let mut largest = vec![vec![0.0f64; history.len()]; SIZE_CLASSES];
        let (mut counts, mut candidates) = ([0.0; SIZE_CLASSES], Vec::new());
        for &(group, class) in &self.groups {
            let (cells, scores) = self.scores(figure, group);
            for (largest, score) in largest[class].iter_mut().zip(&scores[history.clone()]) {
                *largest = largest.max(score.map_or(0.0, |score| score.z.abs()));
            }
            counts[class] += 1.0;
            for slot in judged.clone() {
                let Some(score) = scores[slot].filter(|score| score.z.abs() > chance_threshold(1.0)) else { continue };
                let rows = cells[slot].rows;
                candidates.push((class, Finding { figure, group, slot, rows, score, threshold: 0.0, folded_count: 0 }));
            }
        }
        let thresholds: Vec<f64> =
            largest.iter().zip(counts).map(|(largest, groups)| threshold(figure, largest, groups)).collect();
        let judge = |(class, found): (usize, Finding)| {
            (found.score.z.abs() > thresholds[class]).then(|| Finding { threshold: thresholds[class], ..found })
        };
        fold(candidates.into_iter().filter_map(judge).collect(), &self.layout.watched)
    }
}

fn chance_threshold(groups: f64) -> f64 {
    (2.0 * libm::log(groups.max(1.0) / CHANCE_BOUND)).sqrt()
}

/// `largest` has each past period's largest score among these groups. Groups share their shocks, and shocks have heavy
/// tails, so only that history can say how large the largest score gets.
fn threshold(figure: Figure, largest: &[f64], groups: f64) -> f64 {
    let [middle, high] = quantiles(largest.iter().copied(), [0.5, 0.85]).unwrap_or_default();
    let reach = if matches!(figure, Figure::Gap | Figure::RiskGap) { GAP_REACH } else { STEADY_REACH };
    let by_history = high + reach * (high - middle) * (1.0 + UNSURE_PERIODS / largest.len().max(1) as f64);
    by_history.max(chance_threshold(groups))
}

/// A change in one group also shows in its parents, its children and the groups that cross it. Keeps one for each.
fn fold(mut findings: Vec<Finding>, watched: &Watched) -> Vec<Finding> {
    findings.sort_by(|a, b| a.slot.cmp(&b.slot).then(b.explained().total_cmp(&a.explained())));
    let mut causes: Vec<Finding> = Vec::new();
    for found in findings {
        let first = causes.partition_point(|cause| cause.slot < found.slot);
        let own = &mut causes[first..];
        let explains = |cause: &Finding| {
            let is_nested = watched.contains(cause.group, found.group) || watched.contains(found.group, cause.group);
            // When one group loses its rows, the shares of all others rise a little. A renamed value is two causes.
            let ratio = found.score.deviation.size / cause.score.deviation.size;
            let is_displaced = found.figure == Figure::Rows && (-0.5..0.0).contains(&ratio);
            let is_weaker = 2.0 * found.explained() < cause.explained();
            is_nested || (is_weaker && (is_displaced || watched.cross(cause.group, found.group)))
        };
        match own.iter().position(explains).or((own.len() >= MOST_CAUSES).then_some(0)) {
            Some(cause) => own[cause].folded_count += 1,
            None => causes.push(found),
        }
    }
    causes
}
