//! Corrects the predictions in ordinary groups, and then on the edges that matchings choose.
//!
//! A step lowers the squared error, but may lower the realised weight too. So held-out realised weight says how many
//! steps are kept.

use rayon::prelude::*;

use crate::{
    model::{Instance, MatchingModel, Step, Term},
    regression::Regression,
    report::{MatchHoldout, MatchReport, RuleWeight},
};

/// A fit takes whole instances, up to this many edges.
pub const SAMPLE_EDGES: usize = 1 << 20;
/// `apply` solves a matching for each step.
const MOST_STEPS: usize = 24;
/// In standard errors. A smaller difference is taken for chance.
const SIGNIFICANT: f64 = 2.0;
/// The standard error of fewer instances is itself too unsure to act on.
const LEAST_INSTANCES: usize = 10;
const PENALTIES: [f64; 4] = [0.1, 1.0, 10.0, 100.0];

/// An instance, with each edge's realised weight.
pub struct Logged {
    pub instance: Instance,
    pub labels: Vec<f64>,
}

/// A logged instance under the model so far.
struct Progress<'a> {
    logged: &'a Logged,
    weights: Vec<f64>,
    best: Vec<bool>,
    by_rule: Vec<Vec<bool>>,
}

/// `logs` are in random order. Half of the `holdout` share picks what to keep, and half gives the reported figures.
pub fn fit(mut model: MatchingModel, logs: &[Logged], holdout: f64) -> Result<(MatchingModel, MatchReport), String> {
    if !logs.iter().any(|logged| logged.instance.graph.has_choice()) {
        return Err("no two labelled edges of an instance share an endpoint, so the log seems to hold only the edges \
                    that were chosen. Their errors are biased: the method needs the label of every edge"
            .into());
    }
    let half = (0.5 * holdout * logs.len() as f64) as usize;
    let (fitting, unreported) = (logs.len() - 2 * half, logs.len() - half);
    let selecting = if half == 0 { 0..fitting } else { fitting..unreported };
    let mut all: Vec<Progress> = logs[..unreported].par_iter().map(Progress::new).collect();
    let realised = |all: &[Progress]| Vec::from_iter(all[selecting.clone()].iter().map(|own| own.realised(&own.best)));
    let plain = realised(&all);

    let is_share = |label: &f64| (0.0..=1.0).contains(label);
    model.range = logs.iter().flat_map(|logged| &logged.labels).all(is_share).then_some([0.0, 1.0]);
    model.terms = terms(&model, &logs[..fitting], &logs[selecting.clone()]);
    all.par_iter_mut().for_each(|own| own.set(model.by_terms(&own.logged.instance, &model.terms)));
    let mut kept = (0, realised(&all));
    while model.steps.len() < MOST_STEPS
        && let Some(step) = next_step(&all[..fitting], model.rules.len())
    {
        all.par_iter_mut().for_each(|own| {
            let mut weights = std::mem::take(&mut own.weights);
            model.shift(&mut weights, own.chosen(step.rule), step.shift);
            own.set(weights);
        });
        model.steps.push(step);
        let now = realised(&all);
        // The best of many steps is ahead by chance, so it must lead by a standard error.
        let (gain, error) = difference(&now, &kept.1);
        if gain > error {
            kept = (model.steps.len(), now);
        }
    }
    model.steps.truncate(kept.0);

    let mut notes = Vec::new();
    let (gain, error) = difference(&kept.1, &plain);
    let corrected = plain.len() < LEAST_INSTANCES || gain >= -SIGNIFICANT * error;
    let with_choice = logs.iter().filter(|logged| logged.instance.graph.has_choice()).count();
    if 2 * with_choice < logs.len() {
        notes.push(format!(
            "Only {with_choice} of {} instances offer a choice. If the others hold only chosen edges, their errors are biased.",
            logs.len()
        ));
    }
    if !corrected {
        model = MatchingModel::new(model.roles, model.rules, model.columns);
        notes.push(
            "The corrections made the matchings worse, so the model leaves the predictions as they are.".to_owned(),
        );
    }
    for (at, rule) in model.rules.iter().enumerate() {
        if !all.iter().any(|own| own.by_rule[at].contains(&true)) {
            notes
                .push(format!("The rule `{}` matches nothing, since its weights are all negative or null.", rule.name));
        }
    }
    let holdout = (half >= 2).then(|| judge(&model, &logs[unreported..]));
    match &holdout {
        None => notes.push("Too few instances are held out to say how the model does on new ones.".to_owned()),
        Some(holdout) => {
            let better = holdout.rules.iter().filter(|rule| rule.gain < -SIGNIFICANT * rule.standard_error);
            notes.extend(
                better.map(|rule| format!("The rule `{}` still does better on held-out instances.", rule.name)),
            );
        }
    }
    let report = MatchReport { instances: logs.len(), corrected, steps: model.steps.len(), holdout, notes };
    Ok((model, report))
}

/// The lines of the groups, straight or bent and with the penalty that has the least squared error on `selecting`.
fn terms(model: &MatchingModel, fitting: &[Logged], selecting: &[Logged]) -> Vec<Term> {
    let regression =
        Regression::new(model, &Vec::from_iter(fitting.iter().map(|own| (&own.instance, &own.labels[..]))));
    let with_error = |(penalty, has_knots): (f64, bool)| {
        let terms = regression.solve(penalty, has_knots);
        let errors =
            selecting.iter().flat_map(|own| model.by_terms(&own.instance, &terms).into_iter().zip(&own.labels));
        (errors.map(|(weight, label)| (label - weight) * (label - weight)).sum::<f64>(), terms)
    };
    let choices = [false, true].map(|has_knots| PENALTIES.map(|penalty| (penalty, has_knots))).concat();
    let tried: Vec<(f64, Vec<Term>)> = choices.into_par_iter().map(with_error).collect();
    tried.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, terms)| terms).unwrap_or_default()
}

/// Newton's step for the matching whose edges are most surely off. None if none is.
fn next_step(fitting: &[Progress], rules: usize) -> Option<Step> {
    let with_evidence = |rule: Option<usize>| {
        let realised: Vec<f64> = fitting.iter().map(|own| own.realised(own.chosen(rule))).collect();
        let predicted: Vec<f64> = fitting.iter().map(|own| total(&own.weights, own.chosen(rule))).collect();
        let edges = fitting.iter().flat_map(|own| own.chosen(rule)).filter(|&&chosen| chosen).count();
        let (gap, error) = difference(&realised, &predicted);
        (gap.abs() / error, Step { rule, shift: gap * fitting.len() as f64 / edges as f64 })
    };
    let steps = (0..rules).map(Some).chain([None]).map(with_evidence);
    let sure = steps.filter(|(evidence, _)| fitting.len() >= LEAST_INSTANCES && *evidence > SIGNIFICANT);
    sure.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, step)| step)
}

fn judge(model: &MatchingModel, logs: &[Logged]) -> MatchHoldout {
    let all: Vec<Progress> = logs.par_iter().map(Progress::new).collect();
    let calibrated: Vec<f64> = all.par_iter().map(|own| own.realised(&model.solve(&own.logged.instance).1)).collect();
    let beside = |name: &str, rule: Option<usize>| {
        let realised: Vec<f64> = all.iter().map(|own| own.realised(own.chosen(rule))).collect();
        let (gain, standard_error) = difference(&calibrated, &realised);
        RuleWeight { name: name.to_owned(), realised: mean(&realised), gain, standard_error }
    };
    MatchHoldout {
        instances: logs.len(),
        calibrated: mean(&calibrated),
        plain: beside(&model.roles.prediction, None),
        rules: model.rules.iter().enumerate().map(|(at, rule)| beside(&rule.name, Some(at))).collect(),
    }
}

impl<'a> Progress<'a> {
    fn new(logged: &'a Logged) -> Self {
        let Instance { graph, predictions, rules, .. } = &logged.instance;
        let by_rule = rules.iter().map(|weights| graph.best_matching(weights)).collect();
        Self { logged, weights: predictions.clone(), best: graph.best_matching(predictions), by_rule }
    }

    fn set(&mut self, weights: Vec<f64>) {
        (self.best, self.weights) = (self.logged.instance.graph.best_matching(&weights), weights);
    }

    fn chosen(&self, rule: Option<usize>) -> &[bool] {
        rule.map_or(&self.best, |rule| &self.by_rule[rule])
    }

    fn realised(&self, chosen: &[bool]) -> f64 {
        total(&self.logged.labels, chosen)
    }
}

fn total(weights: &[f64], chosen: &[bool]) -> f64 {
    weights.iter().zip(chosen).filter(|(_, chosen)| **chosen).map(|(weight, _)| weight).sum()
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// The mean of `a` less `b`, and its standard error.
fn difference(a: &[f64], b: &[f64]) -> (f64, f64) {
    let gaps: Vec<f64> = a.iter().zip(b).map(|(a, b)| a - b).collect();
    let (mean, count) = (mean(&gaps), gaps.len() as f64);
    (mean, (gaps.iter().map(|gap| (gap - mean) * (gap - mean)).sum::<f64>() / (count * (count - 1.0))).sqrt())
}
