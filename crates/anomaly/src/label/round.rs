//! One round: learn from the labels that have come, and choose the next rows.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::{
    detector::{LabelModel, confidence},
    rejection,
    reward::Reward,
    state::{Arm, Batch, State},
};
use crate::{
    Costs, Result,
    points::{mean, quantile, sorted},
};

/// How many rows the next ones to label are chosen from, at most.
pub const SAMPLE_ROWS: usize = 20_000;
/// Scoring a row takes time for each label.
pub const MOST_LABELS: usize = 10_000;
/// Until there are labels to tune it.
const FIRST_MIN_CONFIDENCE: f64 = 0.1;

pub struct Settings<'a> {
    pub features: &'a [String],
    pub score: &'a str,
    pub contamination: f64,
    pub costs: Costs,
    pub batch: usize,
    /// None lets the rewards choose.
    pub arm: Option<Arm>,
    pub reward: Reward,
}

/// The sample in random order, and after it the known rows that it lacks.
pub struct Pool {
    pub ids: Vec<u64>,
    /// The features, and then the score.
    pub columns: Vec<Vec<f64>>,
    /// How many rows the sample has.
    pub sampled: usize,
}

/// What a round of `anomaly label` did.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LabelReport {
    /// From 1.
    pub round: usize,
    /// What the rows that are now asked for will be spent on.
    pub arm: Arm,
    /// How many rows are asked for.
    pub asked: usize,
    /// How many rows of the input have a label.
    pub labelled: usize,
    /// How many of those are anomalies.
    pub anomalies: usize,
    /// The last reward of active learning.
    pub active_reward: Option<f64>,
    /// The last reward of learning to reject.
    pub reject_reward: Option<f64>,
    /// The model abstains under this confidence.
    pub min_confidence: f64,
    /// The share of sampled rows on which it does.
    pub expected_abstention: f64,
    /// Sentences for people.
    #[serde(skip)]
    pub notes: Vec<String>,
}

/// Half of the rows are for each arm, by their ids.
fn arm_of(id: u64) -> Arm {
    if id & 1 == 0 { Arm::Active } else { Arm::Reject }
}

/// Adds `given` to the labels in `state`. If they answer its last batch, the next is chosen; otherwise that batch stands,
/// so a run that is repeated does what the first did.
pub fn play(
    state: &mut State,
    given: &BTreeMap<u64, Option<bool>>,
    pool: &Pool,
    settings: &Settings,
) -> Result<(LabelModel, LabelReport)> {
    let sample: Vec<Vec<f64>> = pool.columns.iter().map(|column| column[..pool.sampled].to_vec()).collect();
    let untaught = LabelModel::new(settings.features, settings.score, &sample, settings.contamination)?;
    let rows: HashMap<u64, usize> = pool.ids.iter().copied().zip(0..).collect();
    let mut notes = check(state, given, &rows)?;
    let before = state.clone();
    state.labels.extend(given);
    let learn = |state: &State| learn(&untaught, state, pool, &rows, settings.costs);
    let (model, probabilities) = learn(state);

    let asked = state.asked();
    let is_answered = asked.iter().any(|id| state.labels.contains_key(id));
    let is_waiting = !is_answered && asked.iter().any(|id| rows.contains_key(id));
    if let Some(batch) = state.batches.last_mut().filter(|_| is_answered) {
        let (old_model, old) = learn(&before);
        let training = |all: &[f64]| -> Vec<f64> {
            (0..pool.sampled).filter(|&row| arm_of(pool.ids[row]) == Arm::Active).map(|row| all[row]).collect()
        };
        let (old, new) = (training(&old), training(&probabilities));
        batch.reward =
            Some(settings.reward.of(batch.arm, (&old, old_model.min_confidence), (&new, model.min_confidence)));
    }
    if is_waiting {
        notes.push("None of the rows that were last asked for is in --labels, so they are written again.".to_owned());
    } else {
        state.batches.pop_if(|batch| batch.rows.is_empty());
        state.batches.push(next_batch(state, pool, &probabilities, settings));
    }
    if state.asked().is_empty() {
        notes.push("No row is left to ask for.".to_owned());
    }

    let labels = || state.labels.iter().filter(|(id, _)| rows.contains_key(id)).filter_map(|(_, label)| *label);
    let abstains = |&probability: &f64| f64::from(confidence(probability) < model.min_confidence);
    let report = LabelReport {
        round: state.batches.len(),
        arm: state.batches.last().map_or(Arm::Active, |batch| batch.arm),
        asked: state.asked().iter().filter(|id| rows.contains_key(id)).count(),
        labelled: labels().count(),
        anomalies: labels().filter(|&label| label).count(),
        active_reward: state.last_reward(Arm::Active),
        reject_reward: state.last_reward(Arm::Reject),
        min_confidence: model.min_confidence,
        expected_abstention: mean(probabilities[..pool.sampled].iter().map(abstains)),
        notes,
    };
    Ok((model, report))
}

/// Refuses labels that cannot be meant for these rows, and returns notes on those that are odd.
fn check(state: &State, given: &BTreeMap<u64, Option<bool>>, rows: &HashMap<u64, usize>) -> Result<Vec<String>> {
    let strangers = given.keys().filter(|id| !rows.contains_key(id)).count();
    if strangers > 0 && strangers == given.len() {
        return Err("no --row-id in --labels is that of a usable row of the input".into());
    }
    if state.labels.len() + given.keys().filter(|id| !state.labels.contains_key(id)).count() > MOST_LABELS {
        return Err(format!("there are over {MOST_LABELS} labels; with so many, train a classifier"));
    }
    let is_changed =
        |(id, new): &(&u64, &Option<bool>)| state.labels.get(id).is_some_and(|old| old.is_some() && old != *new);
    let counts = [
        (strangers, "Labels left unused, since the input has no usable row with their id"),
        (given.iter().filter(is_changed).count(), "Labels that differ from an earlier round's, and replace them"),
    ];
    Ok(counts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{what}: {count}.")).collect())
}

/// The model for these labels, and its probability for each row of the pool.
fn learn(
    untaught: &LabelModel,
    state: &State,
    pool: &Pool,
    rows: &HashMap<u64, usize>,
    costs: Costs,
) -> (LabelModel, Vec<f64>) {
    // Only rows that were drawn at random can tune the abstention. Labels that nobody asked for teach the detector.
    let drawn = state.batches.iter().filter(|batch| batch.arm == Arm::Reject);
    let drawn: HashSet<u64> = drawn.flat_map(|batch| batch.rows.iter().copied()).collect();
    let labelled = state.labels.iter().filter_map(|(id, label)| Some((*rows.get(id)?, (*label)?)));
    let (validation, training): (Vec<_>, Vec<_>) = labelled.partition(|&(row, _)| drawn.contains(&pool.ids[row]));
    let mut model = untaught.taught(&pool.columns, &training);
    let probabilities = model.probabilities(&pool.columns);
    model.min_confidence = FIRST_MIN_CONFIDENCE;
    if !validation.is_empty() {
        let confidences = sorted(probabilities[..pool.sampled].iter().copied().map(confidence));
        let validation: Vec<(f64, bool)> = validation.iter().map(|&(row, label)| (probabilities[row], label)).collect();
        let range = (quantile(&confidences, 0.01), quantile(&confidences, 0.5));
        model.min_confidence = rejection::min_confidence(&validation, range, costs);
    }
    (model, probabilities)
}

fn next_batch(state: &State, pool: &Pool, probabilities: &[f64], settings: &Settings) -> Batch {
    let known: HashSet<u64> = state.known_rows().collect();
    let batch = |arm: Arm| {
        let is_open = |&row: &usize| arm_of(pool.ids[row]) == arm && !known.contains(&pool.ids[row]);
        let mut open: Vec<usize> = (0..pool.sampled).filter(is_open).collect();
        // Each arm's first batch is random, so that their first rewards compare.
        if arm == Arm::Active && state.last_reward(arm).is_some() {
            open.sort_by(|&a, &b| confidence(probabilities[a]).total_cmp(&confidence(probabilities[b])));
        }
        Batch { arm, rows: open.iter().take(settings.batch).map(|&row| pool.ids[row]).collect(), reward: None }
    };
    let reward = |arm| state.last_reward(arm).unwrap_or(f64::INFINITY);
    let (first, second) = match settings.arm {
        Some(arm) => (arm, arm),
        None if reward(Arm::Active) >= reward(Arm::Reject) => (Arm::Active, Arm::Reject),
        None => (Arm::Reject, Arm::Active),
    };
    Some(batch(first)).filter(|batch| !batch.rows.is_empty()).unwrap_or_else(|| batch(second))
}
