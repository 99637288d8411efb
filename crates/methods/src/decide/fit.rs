//! Chooses a confidence, evens it over groups, and sets the threshold on rows that had no say in either.

use std::sync::Arc;

use levelset_model::{Model, PropertyName, float::shortened};
use serde::{Deserialize, Serialize};

use super::{
    counts::{Count, CountDecisions, is_fitted_on},
    model::{ANSWER, Answers, CONFIDENCES, Confidence, Costs, Decider, LABEL, START},
    report::{ConfidenceArea, DecideReport, Selection},
    walk,
};
use crate::{
    aggregate::vectors::{Coding, Record, VectorAggregator, VectorSample},
    profile::{family::MIN_GROUP_ROWS, resolved::ResolvedConfig},
    stats::buckets,
};

/// The share of rows that chooses among confidences, and the share that multicalibrates one.
const CHOOSING_SHARE: f64 = 0.25;
const CALIBRATING_SHARE: f64 = 0.5;

/// Thresholds are tried about this many times over the rows, and more finely at both ends.
const THRESHOLDS: usize = 2000;
const GROUP_BINS: u64 = 20;
const RANK_KNOTS: usize = 256;

/// What the decisions should achieve.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    /// This share of rows is answered, in every group.
    Accept(f64),
    /// At most this share of the answers is wrong.
    MaxError(f64),
    MinPrecision(f64),
    MinRecall(f64),
    Costs(Costs),
}

/// What `decide` is asked for.
pub struct Request {
    pub answers: Answers,
    pub target: Target,
    /// Those to choose among. There is at least one.
    pub confidences: Vec<Confidence>,
}

impl Target {
    /// Whether rows are flagged as 1 or 0, and none abstains.
    pub fn flags(self, answers: &Answers) -> bool {
        matches!((self, answers), (Target::MinPrecision(_) | Target::MinRecall(_), Answers::Prediction(_)))
    }
}

/// What a fit over groups is to find.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Goal {
    /// The chance that a row's answer is right.
    Chance,
    /// This quantile of the confidence.
    Quantile(f64),
}

/// How the rows of `decide` become the rows of a usual fit.
#[derive(Clone, Serialize, Deserialize)]
pub struct GroupFit {
    model: Decider,
    confidence: usize,
    goal: Goal,
}

impl GroupFit {
    /// The property to fit.
    pub fn property(&self) -> PropertyName {
        let name =
            if let Goal::Quantile(level) = self.goal { format!("quantile:{level}") } else { "probability".to_owned() };
        name.parse().expect("the level lies between 0 and 1")
    }

    /// Each row's label, or NaN if the row is kept for the threshold, and its prediction.
    pub fn rows(&self, numbers: &[Vec<f64>], identities: &[u64]) -> (Vec<f64>, Vec<f64>) {
        let row = |(row, &identity): (usize, &u64)| {
            let (confidence, label) = (numbers[CONFIDENCES + self.confidence][row], numbers[LABEL][row]);
            let is_right = label == if self.model.flags { 1.0 } else { numbers[ANSWER][row] };
            match self.goal {
                _ if confidence.is_nan() => (f64::NAN, START),
                Goal::Quantile(_) => (self.model.rank(confidence), START),
                Goal::Chance if label.is_nan() || !is_fitted_on(identity, CALIBRATING_SHARE) => (f64::NAN, START),
                Goal::Chance => (f64::from(is_right), self.model.rank(confidence)),
            }
        };
        identities.iter().enumerate().map(row).unzip()
    }
}

/// Under the risk-coverage curve of one confidence. None without labels.
fn area(records: &[&Record], confidence: usize, flags: bool) -> Option<f64> {
    let mut labelled: Vec<&Record> = records.iter().copied().filter(|own| !own.number(LABEL).is_nan()).collect();
    // Null comes last.
    let value = |own: &Record| own.number(CONFIDENCES + confidence).max(f64::MIN);
    labelled.sort_by(|a, b| value(b).total_cmp(&value(a)));
    let (mut errors, mut sum) = (0.0, 0.0);
    for (own, rows) in labelled.iter().zip(1u32..) {
        errors += f64::from(own.number(LABEL) != if flags { 1.0 } else { own.number(ANSWER) });
        sum += errors / f64::from(rows);
    }
    (!labelled.is_empty()).then(|| sum / labelled.len() as f64)
}

/// Thresholds between these rising scores. They depend on no label.
fn edges_among(scores: &[f64]) -> Vec<f64> {
    let (mut edges, mut at) = (Vec::new(), 0);
    while let Some(&low) = scores.get(at) {
        let next = scores.partition_point(|&own| own <= low);
        edges.extend(scores.get(next).map(|&high| buckets::edge_between(low, high)));
        at = next + (next.min(scores.len() - next) / 100).min(scores.len() / THRESHOLDS);
    }
    edges
}

/// Some of these rising confidences, each with the middle of the share of rows that have it.
fn ranks_among(confidences: &[f64]) -> Vec<(f64, f64)> {
    let knots =
        (0..=RANK_KNOTS).filter_map(|knot| confidences.get(knot * confidences.len().saturating_sub(1) / RANK_KNOTS));
    let rank = |&value: &f64| {
        let ends = confidences.partition_point(|&own| own < value) + confidences.partition_point(|&own| own <= value);
        (value, ends as f64 / (2 * confidences.len()) as f64)
    };
    let mut ranks: Vec<_> = knots.map(rank).collect();
    ranks.dedup();
    ranks
}

/// How many bins pass, from the highest. Otherwise, as many as come nearest, with a sentence on why that falls short.
fn passing_bins(target: Target, flags: bool, bins: &[Count]) -> (usize, Option<String>) {
    let above = bins.iter().rev().scan(Count::default(), |sum, bin| {
        *sum = *sum + *bin;
        Some(*sum)
    });
    let above: Vec<Count> = std::iter::once(Count::default()).chain(above).collect();
    let (all, right) = (above[bins.len()], |own: &Count| own.labelled - own.errors);
    let shortage = |trials: u64, rate: f64, what: &str| {
        let least = walk::least_trials(rate);
        ((trials as f64) < least).then(|| format!("it takes {least} {what} to show that, and there are {trials}"))
    };
    let unreached =
        |why: String, result: &str| Some(format!("The target cannot be reached: {why}. So the model {result}."));
    match target {
        Target::Costs(_) => (0, None),
        Target::Accept(share) => {
            let distance = |&at: &usize| (above[at].rows as f64 / all.rows as f64 - share).abs();
            let best = (0..above.len()).rev().min_by(|a, b| distance(a).total_cmp(&distance(b))).unwrap_or(0);
            let is_far = distance(&best) > 0.01 + 1.0 / all.rows as f64;
            (
                best,
                unreached("too many rows have the same confidence".to_owned(), "accepts the nearest share")
                    .filter(|_| is_far),
            )
        }
        Target::MaxError(level) | Target::MinPrecision(level) => {
            let rate = if let Target::MinPrecision(_) = target { 1.0 - level } else { level };
            let steps = Vec::from_iter(above.iter().map(|own| (own.labelled, own.errors)));
            let why = || {
                shortage(all.labelled, rate, "labelled rows")
                    .unwrap_or("even the surest rows do not show it with 95% confidence".to_owned())
            };
            let result = if flags { "flags no row" } else { "abstains on every row" };
            walk::last_shown(&steps, rate).map_or_else(|| (0, unreached(why(), result)), |at| (at, None))
        }
        Target::MinRecall(recall) => {
            let wanted = if flags { right(&all) } else { all.labelled };
            let steps = Vec::from_iter(above.iter().rev().map(|own| (wanted, wanted - right(own))));
            let what = if flags { "rows labelled 1" } else { "labelled rows" };
            let why = || {
                shortage(wanted, 1.0 - recall, what).unwrap_or("too many of the likeliest classes are wrong".to_owned())
            };
            let result = if flags { "flags every row" } else { "answers for every row" };
            walk::last_shown(&steps, 1.0 - recall)
                .map_or_else(|| (bins.len(), unreached(why(), result)), |at| (bins.len() - at, None))
        }
    }
}

/// The edges that cut the rows into about equal bins.
fn coarse_edges(edges: &[f64], bins: &[Count]) -> Vec<f64> {
    let counts: Vec<f64> = bins.iter().map(|bin| bin.rows as f64).collect();
    buckets::cuts(&counts, GROUP_BINS as usize).into_iter().map(|cut| edges[cut - 1]).collect()
}

/// Returns the model, its report and some notes. `fit_groups` is called if the config has groups to even out; it must
/// run a usual fit over them, on the rows that its argument makes.
pub fn fit<A: VectorAggregator + ?Sized>(
    Request { answers, target, confidences }: Request,
    resolved: Arc<ResolvedConfig>,
    rows: &A,
    fit_groups: impl FnOnce(GroupFit) -> Result<Model, A::Error>,
) -> Result<(Decider, DecideReport, Vec<String>), A::Error> {
    let (coding, flags) = (Coding { resolved, is_whole: true }, target.flags(&answers));
    let sample = VectorSample::draw(&coding, CONFIDENCES + confidences.len(), rows)?.records;
    let goal = match target {
        _ if coding.resolved.columns.is_empty() || (sample.len() as f64) < 2.0 * MIN_GROUP_ROWS => None,
        Target::Costs(_) | Target::Accept(1.0) => None,
        Target::Accept(share) => Some(Goal::Quantile(shortened(1.0 - share).min(0.999_999))),
        _ => Some(Goal::Chance),
    };
    let fitted_share = match goal {
        Some(Goal::Chance) => CALIBRATING_SHARE,
        _ => CHOOSING_SHARE * f64::from(confidences.len() > 1),
    };
    let choosing =
        Vec::from_iter(sample.iter().filter(|own| confidences.len() > 1 && is_fitted_on(own.unit, fitted_share)));
    let areas: Vec<f64> = (0..confidences.len()).filter_map(|at| area(&choosing, at, flags)).collect();
    let confidence = (0..areas.len()).min_by(|&a, &b| areas[a].total_cmp(&areas[b])).unwrap_or(0);

    let costs = if let Target::Costs(costs) = target { Some(costs) } else { None };
    let chosen = confidences[confidence].clone();
    let is_probability = matches!(chosen, Confidence::LargestProbability | Confidence::Prediction);
    let mut model =
        Decider { answers, costs, confidence: chosen, ranks: Vec::new(), by_group: None, threshold: None, flags };
    let mut values: Vec<f64> = sample.iter().map(|own| own.number(CONFIDENCES + confidence)).collect();
    values.retain(|value| !value.is_nan());
    values.sort_by(f64::total_cmp);
    let even = |from: f64, to: f64| {
        (0..=2 * THRESHOLDS).map(move |at| from + (to - from) * at as f64 / (2 * THRESHOLDS) as f64)
    };
    let chances = || even(-12.0, 12.0).map(|logit| 1.0 / (1.0 + libm::exp(-logit)));
    let mut edges: Vec<f64> = match (goal, costs) {
        (_, Some(own)) => chances().map(|chance| (chance - 1.0) * own.false_positive.max(own.false_negative)).collect(),
        (Some(Goal::Chance), _) => chances().map(shortened).collect(),
        (Some(Goal::Quantile(_)), _) => even(-1.0, 1.0).map(shortened).collect(),
        (None, _) => edges_among(&values),
    };
    edges.dedup();
    if let Some(goal) = goal {
        if !is_probability || matches!(goal, Goal::Quantile(_)) {
            model.ranks = ranks_among(&values);
        }
        model.by_group = Some(fit_groups(GroupFit { model: model.clone(), confidence, goal })?);
    }

    let mut pass = CountDecisions { coding, model, confidence, fitted_share, edges, group_edges: None };
    let bins = pass.run(rows)?.all.bins;
    let (passing, shortfall) = passing_bins(target, flags, &bins);
    pass.model.threshold =
        (passing > 0).then(|| (bins.len() - passing).checked_sub(1).map_or(f64::MIN, |at| pass.edges[at]));
    pass.group_edges = Some(coarse_edges(&pass.edges, &bins));
    let area_of = |(own, area): (&Confidence, f64)| ConfidenceArea { name: own.name().to_owned(), area };
    let report = DecideReport {
        reached: shortfall.is_none(),
        confidences: confidences.iter().zip(areas).map(area_of).collect(),
        ..DecideReport::new(&pass.coding.resolved, &pass.model, &pass.run(rows)?)
    };
    let task =
        if matches!(goal, Some(Goal::Chance)) { "fitted the confidence to the groups" } else { "chose the confidence" };
    let split = (fitted_share > 0.0).then(|| {
        format!("{}% of the rows {task}; the others set the threshold, and give these figures.", 100.0 * fitted_share)
    });
    let uneven = if let Target::Accept(share) = target { note_on_uneven(&report, share) } else { None };
    Ok((pass.model, report, split.into_iter().chain(uneven).chain(shortfall).collect()))
}

/// A sentence on the group whose coverage is furthest from the `share`, if that is far, and beyond chance.
fn note_on_uneven(report: &DecideReport, share: f64) -> Option<String> {
    let excess = |own: &Selection| {
        (own.coverage - share).abs() - (4.0 * (share * (1.0 - share) / own.judged_rows as f64).sqrt()).max(0.05)
    };
    let worst = report.groups.iter().max_by(|a, b| excess(&a.selection).total_cmp(&excess(&b.selection)))?;
    (excess(&worst.selection) > 0.0).then(|| {
        let (name, percent) = (&worst.name, 100.0 * worst.selection.coverage);
        format!("The share is not even: {percent:.0}% of the rows pass where {name}. Equal confidences cannot be told apart.")
    })
}
