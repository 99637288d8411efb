//! The rules of `decide`, judged on the true chances of many new rows.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use levelset_methods::{
    decide::{self, Answers, Confidence, Costs, DecideReport, Decider, GroupFit, ReadyDecider, Request, Target},
    *,
};
use rand::{Rng, SeedableRng, rngs::StdRng};
use rand_distr::StandardNormal;
use rayon::prelude::*;

use crate::{
    rates::assert_rate_at_most,
    world::{by_default, design, mean},
};

/// Rows with a prediction that is too sure in one of three shops, and each one's true chance. The confidences are the
/// usual one, and then noise.
fn draw(count: usize, seed: u64, flags: bool) -> (VectorRows, Vec<f64>) {
    let (mut rng, mut numbers, mut truth) = (StdRng::seed_from_u64(seed), vec![Vec::new(); 5], Vec::new());
    for row in 0..count {
        let logit = 3.0 * rng.sample::<f64, _>(StandardNormal) - 1.0;
        let [p, chance] = [if row % 3 == 0 { 2.5 * logit } else { logit }, logit].map(|own| 1.0 / (1.0 + (-own).exp()));
        let usual = if flags { p } else { p.max(1.0 - p) };
        let all = [f64::from(p >= 0.5), p, f64::from(rng.random::<f64>() < chance), usual, rng.random()];
        numbers.iter_mut().zip(all).for_each(|(column, value)| column.push(value));
        truth.push(chance);
    }
    let features: Vec<ArrayRef> =
        vec![Arc::new(StringArray::from_iter_values((0..count).map(|row| ["a", "b", "c"][row % 3])))];
    let (units, predictions, labels) = ((0..count).map(|_| rng.random()).collect(), vec![0.5; count], vec![0.0; count]);
    let rows = Rows { predictions, risks: None, labels, weights: None, features, units, held_out: None, periods: None };
    (VectorRows { identities: rows.units.clone(), rows, numbers }, truth)
}

#[derive(Clone, Copy)]
struct Job {
    target: Target,
    rows: usize,
    by_shop: bool,
    confidences: usize,
}

const JOB: Job = Job { target: Target::MaxError(0.05), rows: 4000, by_shop: false, confidences: 1 };

impl Job {
    fn flags(self) -> bool {
        self.target.flags(&Answers::Prediction("p".into()))
    }

    fn fit(self, seed: u64) -> (Decider, DecideReport) {
        let (mut rows, _) = draw(self.rows, seed, self.flags());
        let mut config =
            MethodConfig { method: Method::Audit { tolerance: Tolerance::default() }, ..design("probability") };
        config.features.truncate(usize::from(self.by_shop));
        rows.rows.features.truncate(config.features.len());
        rows.numbers.truncate(3 + self.confidences);
        let fit_groups = |fit: GroupFit| {
            let (labels, predictions) = fit.rows(&rows.numbers, &rows.identities);
            let kept = Vec::from_iter((0..labels.len()).filter(|&row| !labels[row].is_nan()));
            let own = MethodConfig {
                features: config.features.clone(),
                ..by_default(&fit.property().to_string(), Method::Span)
            };
            Ok(memory::fit(&own, &[crate::world::take(&Rows { labels, predictions, ..rows.rows.clone() }, &kept)])?.0)
        };
        let confidences =
            [Confidence::LargestProbability, Confidence::Column("noise".into())][..self.confidences].to_vec();
        let request = Request { answers: Answers::Prediction("p".into()), target: self.target, confidences };
        let resolved = memory::prepare(&config, std::slice::from_ref(&rows.rows)).unwrap().0;
        let (model, report, _) = decide::fit(request, resolved, std::slice::from_ref(&rows), fit_groups).unwrap();
        (model, report)
    }
}

/// Each row's decision.
fn decisions(model: &Decider, rows: &VectorRows) -> Vec<Option<usize>> {
    ReadyDecider::new(model).unwrap().decide(&rows.numbers, &rows.rows.features[..model.columns().len()]).0
}

/// The true rate that a target bounds from above, and the share of rows that pass.
fn rate_and_coverage(target: Target, decisions: &[Option<usize>], truth: &[f64]) -> (f64, f64) {
    let is_flagging = !matches!(target, Target::MaxError(_));
    let passed = decisions
        .iter()
        .zip(truth)
        .filter_map(|(own, chance)| Some((own.filter(|&own| own == 1 || !is_flagging)?, chance)));
    let (count, right) = passed
        .fold((0.0, 0.0), |sums, (own, chance)| (sums.0 + 1.0, sums.1 + if own == 1 { *chance } else { 1.0 - chance }));
    let whole = if let Target::MinRecall(_) = target { truth.iter().sum() } else { count };
    (if whole > 0.0 { 1.0 - right / whole } else { 0.0 }, count / truth.len() as f64)
}

#[test]
fn each_guarantee_holds_and_comes_near_the_best_threshold() {
    let targets = [(Target::MaxError(0.05), 0.05), (Target::MinPrecision(0.9), 0.1), (Target::MinRecall(0.9), 0.1)];
    for ((target, rate), by_shop) in targets.into_iter().flat_map(|own| [(own, false), (own, true)]) {
        let job = Job { target, by_shop, ..JOB };
        let (new, truth) = draw(30_000, 1000, job.flags());
        let judge = |model: &Decider| rate_and_coverage(target, &decisions(model, &new), &truth);
        let runs: Vec<_> = (0..200).into_par_iter().map(|seed| judge(&job.fit(seed).0)).collect();
        assert_rate_at_most(0.05, runs.iter().map(|run| run.0 > rate));

        let plain = Job { by_shop: false, ..job }.fit(0).0;
        let at = |step: u32| {
            judge(&Decider { threshold: Some(1.0 / (1.0 + (10.0 - f64::from(step) / 20.0).exp())), ..plain.clone() })
        };
        let thresholds = Vec::from_iter((0..400).map(at));
        // Even the best test needs a margin: 1.645 standard errors, on the rows that it has.
        let trials = |passing: f64| match target {
            Target::MinRecall(_) => mean(truth.iter().copied()),
            _ => passing,
        } * job.rows as f64 / if by_shop { 2.0 } else { 1.0 };
        let [of_best, of_best_test] = [0.0, 1.645].map(|margin| {
            let meets = |run: &&(f64, f64)| run.0 + margin * (rate * (1.0 - rate) / trials(run.1)).sqrt() <= rate;
            mean(runs.iter().map(|run| run.1))
                / thresholds.iter().filter(meets).max_by(|a, b| a.0.total_cmp(&b.0)).unwrap().1
        });
        println!(
            "{target:?}, by shop {by_shop}: {of_best:.3} of the best threshold's rows, {of_best_test:.3} with a margin"
        );
        // For a recall, fewer rows are better.
        let surplus = if let Target::MinRecall(_) = target { of_best_test - 1.0 } else { 1.0 - of_best_test };
        assert!(surplus < 0.15, "{target:?} {by_shop}: {of_best_test}");
    }
}

#[test]
fn a_share_is_accepted_evenly_only_where_groups_are_named() {
    let new = draw(30_000, 1000, false).0;
    for (by_shop, is_even) in [(false, false), (true, true)] {
        let decided = decisions(&Job { target: Target::Accept(0.6), by_shop, rows: 12_000, ..JOB }.fit(1).0, &new);
        let shares =
            [0, 1, 2].map(|shop| mean(decided.iter().skip(shop).step_by(3).map(|own| f64::from(own.is_some()))));
        assert!((mean(shares) - 0.6).abs() < 0.015, "{shares:?}");
        assert_eq!(shares.iter().all(|share| (share - 0.6).abs() < 0.025), is_even, "{shares:?}");
    }
}

#[test]
fn the_better_confidence_is_kept_and_the_curve_is_that_of_the_rows() {
    let report = Job { confidences: 2, ..JOB }.fit(1).1;
    assert_eq!(report.confidence.as_deref(), Some("the largest probability"));
    assert!(
        report.overall.judged_rows.abs_diff(3000) < 100
            && report.confidences[1].area > 2.0 * report.confidences[0].area
    );

    let (numbers, report) = (draw(JOB.rows, 1, false).0.numbers, JOB.fit(1).1);
    let mut order = Vec::from_iter(0..JOB.rows);
    order.sort_by(|&a, &b| numbers[3][b].total_cmp(&numbers[3][a]));
    let error = |rows: usize| mean(order[..rows].iter().map(|&row| f64::from(numbers[0][row] != numbers[2][row])));
    assert_eq!(report.overall.curve.len(), 100);
    for point in &report.overall.curve {
        assert!((point.error - error((point.coverage * 4000.0).round() as usize)).abs() < 1e-12);
    }
    assert!((report.overall.area.unwrap() - mean((1..=4000).map(error))).abs() < 1e-4);
}

#[test]
fn a_target_beyond_the_rows_is_not_claimed() {
    let (model, report) = Job { target: Target::MaxError(0.001), rows: 1000, ..JOB }.fit(1);
    assert!(!report.reached && decisions(&model, &draw(100, 2, false).0).iter().all(Option::is_none));
}

#[test]
fn costs_follow_chows_rule() {
    let costs = Costs { false_positive: 1.0, false_negative: 4.0, abstention: Some(0.3) };
    let ((model, report), rows) = (Job { target: Target::Costs(costs), ..JOB }.fit(1), draw(JOB.rows, 1, false).0);
    let expected = rows.numbers[1].iter().map(|&p| if p <= 0.075 { Some(0) } else { (p >= 0.7).then_some(1) });
    let decided = decisions(&model, &rows);
    assert_eq!(decided, Vec::from_iter(expected));
    let cost = |chances: &[f64]| {
        mean(decided.iter().zip(chances).map(|(own, y)| own.map_or(0.3, |own| [4.0 * y, 1.0 - y][own])))
    };
    assert!((report.realised_cost.unwrap() - cost(&rows.numbers[2])).abs() < 1e-9);
    assert!((report.expected_cost.unwrap() - cost(&rows.numbers[1])).abs() < 1e-6);
}
