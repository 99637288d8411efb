//! A whole fit. Trials on the sample say which stages help; those are fitted again, and the patches on all rows.

use std::sync::Arc;

use levelset_model::classes::{ClassModel, Move, Step};
use rayon::prelude::*;

use super::{
    check::{Design, Score, Trial},
    learners::{Learner, best_count},
    pass::{Measured, Watched, by_cluster},
    patches::Patcher,
    report::Finished,
    scaling,
    search::Search,
    sums::Layout,
    table::{Setting, Table},
};
use crate::{
    aggregate::vectors::{Coding, VectorAggregator, VectorSample},
    config::MethodName,
    error::MethodError,
    fit::{
        check::{MethodLoss, Verdict},
        report::FitReport,
    },
    profile::{first_pass::Profile, resolved::ResolvedConfig},
    rows::folds::Fold,
};

const MOST_ROUNDS_IN_PASSES: usize = 6;

const WATCHED_GROUPS: usize = 10;

/// A loss of this many standard errors is not chance.
const CLEARLY: f64 = 2.0;

/// What follows the map and the patches.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ClassMethod {
    /// Nothing.
    Span,
    /// Trees on the columns.
    Boost,
    /// The better of trees and, with an embedding, `Local`, if it clearly helps.
    Auto,
    /// A network on the embedding.
    Local,
    /// Dirichlet calibration by the embedding's codewords.
    Quantized,
}

/// The stages that every method begins with.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Temperature,
    Matrix,
    Patches,
}

impl Stage {
    fn fit(self, setting: &Setting, table: Table, patcher: &mut Patcher) -> Vec<Step> {
        match self {
            Stage::Temperature => vec![scaling::temperature(setting, &table)],
            Stage::Matrix => scaling::structured(setting, table).into(),
            Stage::Patches => patcher.rounds_in_memory(setting, table),
        }
    }
}

/// What each trial would add to its model, and how much that would gain.
struct Proposal {
    /// With each scored row's loss after them.
    steps: Vec<(Vec<Step>, Vec<f64>)>,
    score: Option<Score>,
}

impl Proposal {
    fn new(setting: &Setting, trials: &[Trial], steps: Vec<Vec<Step>>) -> Self {
        let scored = |(trial, steps): (&Trial, Vec<Step>)| {
            let mut table = trial.table(setting, true);
            steps.iter().for_each(|step| table.advance(setting, step));
            (steps, table.losses())
        };
        let steps: Vec<_> = trials.iter().zip(steps).map(scored).collect();
        let losses = trials.iter().zip(&steps).map(|(trial, (_, after))| (trial, [&trial.losses[1][..], after]));
        Self { score: Score::of(setting, losses), steps }
    }

    /// Whether it gains more than this many standard errors.
    fn gains(&self, errors: f64) -> bool {
        self.score.is_some_and(|score| score.gain > errors * score.standard_error)
    }

    fn adopt(self, trials: &mut [Trial]) {
        for (trial, (steps, losses)) in trials.iter_mut().zip(self.steps) {
            trial.steps.extend(steps);
            trial.losses[1] = losses;
        }
    }
}

/// What the trials chose.
pub(super) struct Plan {
    stages: Vec<Stage>,
    /// How many steps those gave the first trial.
    steps_before_learner: usize,
    /// With its number of rounds.
    pub learner: Option<(Learner, usize)>,
    /// Of each method that was tried.
    pub losses: Vec<MethodLoss>,
}

impl Plan {
    /// Leaves each trial with the steps that were chosen.
    fn choose(setting: &Setting, method: ClassMethod, trials: &mut [Trial], has_passes: bool) -> Self {
        // The first step must be beyond chance, so that right predictions are left alone.
        let bar = |trials: &[Trial]| f64::from(trials.iter().all(|trial| trial.steps.is_empty()));
        let mut stages = Vec::new();
        for stage in [Stage::Temperature, Stage::Matrix, Stage::Patches] {
            let fit = |trial: &Trial| stage.fit(setting, trial.table(setting, false), &mut Patcher::new(has_passes));
            let proposal = Proposal::new(setting, trials, trials.par_iter().map(fit).collect());
            let is_kept = match stage {
                // Patches have passed tests of their own, and may be for groups that the sample hardly has.
                Stage::Patches => proposal.score.is_none_or(|score| score.gain >= -score.standard_error),
                _ => proposal.gains(bar(trials)),
            };
            if is_kept {
                stages.push(stage);
                proposal.adopt(trials);
            }
        }

        let steps_before_learner = trials.first().map_or(0, |trial| trial.steps.len());
        let learners = match method {
            ClassMethod::Span => &[][..],
            ClassMethod::Auto if setting.components > 0 => &[Learner::Trees, Learner::Local],
            ClassMethod::Boost | ClassMethod::Auto => &[Learner::Trees],
            ClassMethod::Local => &[Learner::Local],
            ClassMethod::Quantized => &[Learner::Quantized],
        };
        let loss = |method, score: Option<Score>| Some(MethodLoss { method, loss: score?.losses[1] });
        let mut losses = Vec::from_iter(loss(MethodName::Span, Score::so_far(setting, trials)));
        let mut best: Option<((Learner, usize), Proposal)> = None;
        for &learner in learners {
            let learn =
                |own: &Trial| learner.learn(setting, own.table(setting, false), Some(own.table(setting, true)), None);
            let made: Vec<_> = trials.par_iter().map(learn).collect();
            let rounds = best_count(&Vec::from_iter(&made));
            let proposal =
                Proposal::new(setting, trials, made.iter().map(|own| Vec::from_iter(own.step(rounds))).collect());
            losses.extend(loss(learner.name(), proposal.score));
            let gain = |proposal: &Proposal| proposal.score.map(|score| score.gain);
            if proposal.gains(if method == ClassMethod::Auto { 1.0 } else { bar(trials) })
                && best.as_ref().is_none_or(|(_, best)| gain(&proposal) > gain(best))
            {
                best = Some(((learner, rounds), proposal));
            }
        }
        let learner = best.map(|(learner, proposal)| {
            proposal.adopt(trials);
            learner
        });
        Self { stages, steps_before_learner, learner, losses }
    }
}

/// All rows, and then the groups of the first patches, which had the most evidence.
pub(super) fn watched(setting: &Setting, steps: &[Step]) -> Vec<Watched> {
    let mut watched = vec![Watched { codes: Vec::new(), class: None }];
    for patch in steps.iter().flat_map(Step::patches) {
        let region = patch.region(setting.columns(), setting.classes).expect("a fit's own patches are sound");
        let own = Watched {
            codes: region.codes,
            class: if let Move::Shift { class, .. } = patch.change { Some(class) } else { None },
        };
        if watched.len() < WATCHED_GROUPS && !watched.contains(&own) {
            watched.push(own);
        }
    }
    watched
}

/// Adds rounds of patches from the sums of all rows. It returns the last pass, which has measured them, and
/// whether they left too little for another.
fn patch_in_passes<A: VectorAggregator + ?Sized>(
    setting: &Setting,
    mut patcher: Patcher,
    mut sample: Table,
    steps: &mut Vec<Step>,
    rows: &A,
) -> Result<(Measured, bool), A::Error> {
    let measure = |steps: &[Step], searched| Measured::new(setting, steps, &watched(setting, steps), searched, rows);
    let loss = |measured: &Measured| measured.losses[Fold::Fit as usize].means()[1].unwrap_or(0.0);
    let (layout, mut measured) = (Layout::new(setting), measure(steps, true)?);
    for _ in 0..MOST_ROUNDS_IN_PASSES {
        let search = Search::new(setting, &layout, &measured.tables);
        let round = patcher.round(setting, &search, &sample, |regions| by_cluster(setting, steps, regions, rows))?;
        let total_loss = loss(&measured) * search.all[0].weight;
        let Some(round) = round.filter(|round| round.matters(total_loss)) else { return Ok((measured, true)) };
        // A pass that only checks is cheaper than one that also searches.
        let goes_on = round.leaves_much(total_loss);
        sample.advance(setting, &round.step);
        steps.push(round.step);
        let next = measure(steps, goes_on)?;
        if loss(&next) >= loss(&measured) {
            steps.pop();
            return Ok((measured, false));
        }
        measured = next;
        if !goes_on {
            return Ok((measured, true));
        }
    }
    Ok((measured, false))
}

/// Fits the steps of a `model`, which brings its classes, roles and embedding. The profile is of the rows' top labels.
pub fn fit<A: VectorAggregator + ?Sized>(
    model: ClassModel,
    method: ClassMethod,
    (resolved, profile): (Arc<ResolvedConfig>, &Profile),
    rows: &A,
) -> Result<(ClassModel, FitReport), A::Error> {
    let coding = Coding { resolved, is_whole: !profile.fitted().has_holdout() };
    let components = model.embedding.as_ref().map_or(0, |embedding| embedding.width());
    let setting = &Setting::new(coding, profile, model.classes.names.len(), components);
    let sample = VectorSample::draw(&setting.coding, setting.width(), rows)?;
    let fitting = Vec::from_iter(sample.records.iter().filter(|record| record.fold == Fold::Fit as u8));
    if fitting.is_empty() {
        let why = "the sample has no row to fit on: too few are not held out, or too many share one --row-id";
        return Err(MethodError::Unsuitable(why.to_owned()).into());
    }
    let (design, mut trials) = Trial::all(setting, &sample);
    let plan = Plan::choose(setting, method, &mut trials, !sample.is_complete);

    let (mut steps, mut patcher) = (Vec::new(), Patcher::new(!sample.is_complete));
    match trials.first().filter(|_| design == Design::Holdout) {
        Some(trial) => steps.extend(trial.steps[..plan.steps_before_learner].iter().cloned()),
        None => {
            for stage in &plan.stages {
                steps.extend(stage.fit(setting, Table::new(setting, &fitting, &steps), &mut patcher));
            }
        }
    }
    let (mut measured, mut converged) = (None, true);
    if !sample.is_complete {
        // The last of several rounds only mends what the others left. The first pass does that better, and each round
        // adds to the time of every pass.
        if let [.., Step::Patches(_), Step::Patches(_)] = steps[..] {
            steps.pop();
        }
        let passed = patch_in_passes(setting, patcher, Table::new(setting, &fitting, &steps), &mut steps, rows)?;
        (measured, converged) = (Some(passed.0), passed.1);
    }
    if let Some((learner, rounds)) = plan.learner {
        steps.extend(learner.learn(setting, Table::new(setting, &fitting, &steps), None, Some(rounds)).step(rounds));
        measured = None;
    }
    let watched = watched(setting, &steps);
    let mut measured = measured.map_or_else(|| Measured::new(setting, &steps, &watched, false, rows), Ok)?;

    let score = Score::so_far(setting, &trials);
    let is_unchecked = design == Design::Folds && setting.config().time.is_some();
    let outcome = match (design, score, measured.losses[Fold::Select as usize].gain()) {
        _ if steps.is_empty() => Verdict::NothingToPatch,
        (Design::Holdout, _, Some(gain)) if gain > 0.0 => Verdict::Improved,
        (Design::Holdout, _, Some(_)) => Verdict::WorseOnHoldout,
        (_, Some(score), _) if score.gain < -CLEARLY * score.standard_error => Verdict::WorseOnHoldout,
        (_, Some(score), _) if score.gain > 0.0 && !is_unchecked => Verdict::Improved,
        _ if sample.is_complete && setting.config().time.is_none() => Verdict::NoRoundHelped,
        _ => Verdict::Unconfirmed,
    };
    if !outcome.keeps_rounds() {
        for trial in &mut trials {
            (trial.steps, trial.losses[1]) = (Vec::new(), trial.losses[0].clone());
        }
        if !std::mem::take(&mut steps).is_empty() {
            measured = Measured::new(setting, &[], &watched, false, rows)?;
        }
    }
    let resolved = &setting.coding.resolved;
    let model = ClassModel {
        periods: resolved.seen(resolved.periods.len()),
        columns: resolved.columns.clone(),
        steps,
        ..model
    };
    let is_sampled = !sample.is_complete;
    let finished =
        Finished { setting, model: &model, design, trials: &trials, plan, outcome, measured, is_sampled, converged };
    let report = finished.report(&fitting, &watched);
    Ok((model, report))
}
