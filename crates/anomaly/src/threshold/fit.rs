//! From ranked scores and a contamination to a model, with the bounds of RejEx (Perini and Davis, 2023).

use rayon::prelude::*;
use serde::Serialize;

use super::{
    confidence::Stability,
    contamination::Contamination,
    histogram::{Histogram, ScoreRange, Step},
    model::ThresholdModel,
};
use crate::Costs;

/// RejEx abstains unless a flag would change with a chance under e^(−32).
const TOLERANCE: f64 = 32.0;
/// The chance in the contamination's interval. An estimate keeps a chance that there is no anomaly, so RejEx's own
/// tolerance would abstain on every flag; it abstains on the rows whose flag changes within this interval instead.
const LEVEL: f64 = 0.95;
/// With an estimated contamination the confidence changes slowly with the rank, and this many steps describe it.
const ESTIMATED_STEPS: u64 = 2000;

/// A share of rows beyond the expected abstention that only ties explain.
const TIE_EXCESS: f64 = 0.05;

/// The share of anomalies.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ContaminationReport {
    /// The posterior mean, or the share that was given.
    pub mean: f64,
    /// The central 95% of the posterior. Both ends are the share if it was given.
    pub interval: [f64; 2],
    /// False if it was given.
    pub estimated: bool,
}

/// What `anomaly threshold` found.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ThresholdReport {
    pub contamination: ContaminationReport,
    /// Higher scores are flagged.
    pub threshold: f64,
    /// How many of the rows that were read are flagged.
    pub flagged: u64,
    /// The model abstains on a row whose confidence is no higher than this.
    pub min_confidence: f64,
    /// The share of new rows on which it abstains. Where ties raise it, it is counted on the rows that were read.
    pub expected_abstention: f64,
    /// A bound on the expected cost of a row, at the mean contamination and if no scores are tied.
    pub cost_bound: f64,
    /// Sentences for people.
    #[serde(skip)]
    pub notes: Vec<String>,
}

/// `all` counts every score, and has at least one anomaly's worth of rows. `count` makes another pass over the same
/// rows, for a narrower range. The result is None if that pass found other rows.
pub fn fit<E>(
    score: &str,
    all: Histogram,
    contamination: &Contamination,
    min_confidence: Option<f64>,
    costs: Costs,
    mut count: impl FnMut(ScoreRange) -> Result<Histogram, E>,
) -> Result<Option<(ThresholdModel, ThresholdReport)>, E> {
    let (rows, share, is_given) = (all.rows(), contamination.mean(), contamination.is_given());
    let stability = Stability::new(rows, contamination);
    // The threshold lies between the scores of two ranks, as NumPy's percentile does.
    let place = 1.0 + (rows - 1) as f64 * (1.0 - share);
    let (under, over, doubtful) = (place.floor() as u64, place.ceil() as u64, stability.doubtful_ranks());
    let (ranks, mut histogram) = ((doubtful.0.min(under), doubtful.1.max(over)), all);
    while let Some(range) = histogram.narrowed(ranks) {
        histogram = count(range)?;
    }
    let steps = histogram.steps(ranks);
    let holding = |rank: u64| steps.iter().find(|step| step.before < rank && rank <= step.through);
    let Some((under, over)) = holding(under).zip(holding(over)).filter(|_| histogram.rows() == rows) else {
        return Ok(None);
    };
    let threshold = under.score + place.fract() * (over.score - under.score);
    let flagged = rows - if over.score <= threshold { over.through } else { under.through };

    let kept = if is_given { steps.clone() } else { thinned(&steps, (ranks.1 - ranks.0) / ESTIMATED_STEPS) };
    let step_ranks: Vec<u64> = std::iter::once(steps[0].before).chain(kept.iter().map(|step| step.through)).collect();
    let (tail, min_confidence) = match min_confidence.or((!is_given).then_some(LEVEL)) {
        Some(confidence) => (0.5 * (1.0 - confidence), confidence),
        None => (libm::exp(-TOLERANCE), 1.0 - 2.0 * libm::exp(-TOLERANCE)),
    };
    let model = ThresholdModel {
        score: score.to_owned(),
        contamination: share,
        threshold,
        min_confidence,
        steps: kept.iter().map(|step| step.score).collect(),
        confidence: step_ranks.par_iter().map(|&rank| stability.confidence(rank)).collect(),
    };

    let (sure, doubted) = stability.doubtful_shares(tail);
    let mut notes = Vec::new();
    let tied = under.through - under.before;
    if histogram.is_exact() && tied as f64 > (0.01 * share * rows as f64).max(1.0) {
        notes.push(format!(
            "{tied} rows are tied at the score {}, and none of them is flagged. The confidence and the bounds assume no ties.",
            under.score
        ));
    }
    if is_given && !histogram.is_exact() {
        notes.push("So many scores lie near the threshold that close ones were counted together.".to_owned());
    }
    // Rows that are tied share the rank of the highest, so a large tie can be doubted whole.
    let abstaining = steps.iter().filter(|step| model.flag(step.score).abstain).map(|step| step.through - step.before);
    let abstaining = abstaining.sum::<u64>() as f64 / rows as f64;
    let has_doubtful_tie = abstaining > doubted - sure + TIE_EXCESS;
    notes.extend(has_doubtful_tie.then(|| {
        format!(
            "Many scores are tied, so the model abstains on {:.0}% of rows. The bound assumes no ties.",
            100.0 * abstaining
        )
    }));
    let interval = [0.5 * (1.0 - LEVEL), 0.5 * (1.0 + LEVEL)].map(|level| contamination.quantile(level));
    let report = ThresholdReport {
        contamination: ContaminationReport { mean: share, interval, estimated: !is_given },
        threshold,
        flagged,
        min_confidence,
        expected_abstention: if has_doubtful_tie { abstaining } else { doubted - sure },
        cost_bound: share.min(sure) * costs.false_positive
            + share.min(1.0 - doubted) * costs.false_negative
            + (doubted - sure) * costs.abstention,
        notes,
    };
    Ok(Some((model, report)))
}

/// The first step in each run of `ranks` ranks, and the last step of all.
fn thinned(steps: &[Step], ranks: u64) -> Vec<Step> {
    let run = |rank: u64| rank / ranks.max(1);
    let is_kept = |&(at, step): &(usize, &Step)| run(step.before) < run(step.through) || at + 1 == steps.len();
    steps.iter().enumerate().filter(is_kept).map(|(_, step)| *step).collect()
}
