use levelset_online::{Multicalibrator, Rule, Tally, Target};
use rand::{Rng, SeedableRng, rngs::StdRng};

const RULES: [Rule; 2] = [Rule::SignChange, Rule::Minimax { lipschitz: 2.0 }];
const LEVELS: usize = 100;

struct Game {
    learner: Multicalibrator,
    rng: StdRng,
}

impl Game {
    /// Its groups count from 1.
    fn new(target: Target, rule: Rule, groups: usize, seed: u64) -> Self {
        let mut learner = Multicalibrator::new(target, rule, (0.0, 1.0), LEVELS, seed, 0);
        (0..groups).for_each(|_| _ = learner.add_group(&Tally::default()));
        Self { learner, rng: StdRng::seed_from_u64(seed) }
    }

    /// The adversary sees the mean of the learner's mixture, but not its draw. Returns the prediction and the label.
    fn round(
        &mut self,
        groups: &[usize],
        logged: Option<f64>,
        adversary: impl Fn(&mut StdRng, f64) -> f64,
    ) -> (f64, f64) {
        let mixture = self.learner.mixture(groups, logged);
        let [first, second] = [mixture.first, mixture.second].map(|level| self.learner.point(level));
        let label = adversary(&mut self.rng, second + mixture.chance_of_first * (first - second));
        let level = self.learner.draw(mixture, groups);
        self.learner.learn(groups, level, label);
        (self.learner.point(level), label)
    }
}

/// Theorem F.10 of the paper, on the largest K₂/T.
fn bound(reach: f64, lipschitz: f64, groups: f64, rows: f64) -> f64 {
    let (levels, square) = (LEVELS as f64, reach * reach);
    2.0 * reach * lipschitz / levels
        + 2.0 * levels * square * rows.ln() / rows
        + 12.0 * square * (groups.ln() / rows).sqrt()
}

#[test]
fn fixed_and_adaptive_adversaries_stay_under_the_bound() {
    type Adversary = fn(&mut StdRng, f64) -> f64;
    let cases: [(Target, f64, f64, Adversary); 4] = [
        (Target::Quantile(0.5), 0.5, 1.0 / 0.7, |rng, _| rng.random_range(0.2..0.9)),
        (Target::Quantile(0.5), 0.5, 2.0, |rng, mean| rng.random_range(0.0..0.5) + f64::from(mean <= 0.5) / 2.0),
        (Target::Mean, 1.0, 1.0, |rng, _| f64::from(rng.random_bool(0.62))),
        (Target::Mean, 1.0, 1.0, |_, mean| f64::from(mean <= 0.5)),
    ];
    for (case, (target, reach, lipschitz, adversary)) in cases.into_iter().enumerate() {
        for (rule, seed) in RULES.into_iter().flat_map(|rule| (0..3).map(move |seed| (rule, seed))) {
            let mut game = Game::new(target, rule, 1, seed);
            (0..30_000).for_each(|_| _ = game.round(&[1], None, adversary));
            let error = game.learner.tally(1).error() / 30_000.0;
            println!("case {case}, {rule:?}: {error:.5}");
            // The rule as printed gives 0.25 in the second case, and 0.033 in the third.
            assert!(error < bound(reach, lipschitz, 1.0, 30_000.0) / 10.0, "case {case}, {rule:?}: {error}");
        }
    }
}

#[test]
fn overlapping_groups_stay_under_the_bound_whatever_is_logged() {
    for (target, reach) in [(Target::Mean, 1.0), (Target::Quantile(0.9), 0.9)] {
        for (rule, is_misled) in [(RULES[0], false), (RULES[0], true), (RULES[1], false)] {
            let mut game = Game::new(target, rule, 5, 4);
            // For each group and level: rows and the sum of V, and the group's total of the paper's loss.
            let (mut cells, mut losses) = ([[(0.0, 0.0); LEVELS]; 6], [0.0; 6]);
            for _ in 0..200_000 {
                let groups: Vec<usize> = (1..=5).filter(|&group| group == 1 || game.rng.random_bool(0.5)).collect();
                let low = groups.iter().map(|&group| group as f64 / 30.0).sum::<f64>();
                let logged = is_misled.then(|| game.rng.random());
                let (prediction, label) = game.round(&groups, logged, |rng, _| low + rng.random_range(0.0..0.5));
                let identified = match target {
                    Target::Mean => prediction - label,
                    Target::Quantile(tau) => f64::from(label <= prediction) - tau,
                };
                for group in groups {
                    let (rows, sum) = &mut cells[group][(prediction * 101.0).round() as usize - 1];
                    losses[group] += (2.0 * identified * *sum + identified * identified) / (*rows + 1.0);
                    (*rows, *sum) = (*rows + 1.0, *sum + identified);
                }
            }
            for group in 1..=5 {
                let error: f64 = cells[group].iter().map(|(rows, sum)| sum * sum / f64::max(*rows, 1.0)).sum();
                println!("{target:?}, {rule:?}, {is_misled}: {:.6}", error / 2e5);
                assert!((error - game.learner.tally(group).error()).abs() < 1e-6);
                assert!(error <= losses[group], "Lemma F.3 holds on every path");
                assert!(error / 2e5 < bound(reach, 2.0, 5.0, 2e5) / 20.0, "{target:?}, {rule:?}: {}", error / 2e5);
            }
        }
    }
}

#[test]
fn each_group_keeps_its_coverage_when_one_shifts() {
    for seed in 0..10 {
        let mut game = Game::new(Target::Quantile(0.9), Rule::SignChange, 4, seed);
        let mut covered = [0.0; 3];
        for row in 0..60_000 {
            let group = row % 3;
            let spread = [0.2, 0.4, if row < 30_000 { 0.3 } else { 0.8 }][group];
            let (prediction, label) = game.round(&[1, group + 2], None, |rng, _| rng.random_range(0.0..spread));
            covered[group] += f64::from(label <= prediction) / 20_000.0;
        }
        println!("{covered:?}");
        assert!(covered.iter().all(|share| (share - 0.9f64).abs() < 0.015), "seed {seed}: {covered:?}");
    }
}

#[test]
fn a_good_logged_prediction_is_followed() {
    let mut game = Game::new(Target::Mean, Rule::SignChange, 1, 1);
    let distance = |_| {
        let truth: f64 = game.rng.random();
        (game.round(&[1], Some(truth), |rng, _| f64::from(rng.random_bool(truth))).0 - truth).abs()
    };
    let mean = (0..50_000).map(distance).sum::<f64>() / 50_000.0;
    // A constant would be 0.25 away.
    assert!(mean < 0.1, "{mean}");
}
