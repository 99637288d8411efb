use levelset_online::minimax::{self, Line, Solution};
use rand::{Rng, SeedableRng, rngs::StdRng};

const BIASES: [f64; 3] = [-0.4, -0.1, 0.3];

fn chances(solution: Solution, levels: usize) -> Vec<f64> {
    let mut chances = vec![0.0; levels];
    chances[solution.mixture.first] += solution.mixture.chance_of_first;
    chances[solution.mixture.second] += 1.0 - solution.mixture.chance_of_first;
    chances
}

#[track_caller]
fn assert_solves(solution: Solution, expected: [f64; 3], value: f64) {
    let is_near = chances(solution, 3).iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-12);
    assert!(is_near && (solution.value - value).abs() < 1e-12, "{solution:?}");
}

#[test]
fn small_games_have_the_solutions_of_a_linear_program() {
    let line = |level: usize| {
        let cost = |label: f64| {
            let identified = (level + 1) as f64 / 4.0 - label;
            BIASES[level] * identified + [0.1, 0.05, 0.2][level] * identified * identified
        };
        Line { base: cost(0.0), slope: cost(1.0) - cost(0.0) }
    };
    assert_solves(minimax::mean(&[0, 1, 2].map(line), 0), [0.0, 0.8, 0.2], 0.0375);
    let median = BIASES.map(|bias| Line { base: -bias / 2.0, slope: bias });
    assert_solves(minimax::quantile(&median, 1e6, 0), [0.0, 1.0, 0.0], 0.05);
    assert_solves(minimax::quantile(&median, 2.0, 0), [0.0, 0.75, 0.25], 0.0375);
}

/// The least worst case over all single points, and all pairs on a fine grid of chances.
fn least_by_search(levels: usize, worst_case: impl Fn(&[f64]) -> f64) -> f64 {
    let mixtures = (0..levels).flat_map(|i| (0..i).flat_map(move |j| (0..=50).map(move |step| (i, j, step))));
    let value = |(i, j, step): (usize, usize, u32)| {
        let mut chances = vec![0.0; levels];
        (chances[i], chances[j]) = (f64::from(step) / 50.0, 1.0 - f64::from(step) / 50.0);
        worst_case(&chances)
    };
    mixtures.map(value).fold(f64::INFINITY, f64::min)
}

#[test]
fn no_other_mixture_does_better_against_the_best_adversary() {
    let mut rng = StdRng::seed_from_u64(1);
    for case in 0..600 {
        let levels = rng.random_range(2..9);
        // Every other case is full of ties and zeros.
        let mut draw = || if case % 2 == 0 { rng.random_range(-1.0..1.0) } else { f64::from(rng.random_range(-2..=2)) };
        let lines: Vec<Line> = (0..levels).map(|_| Line { base: draw(), slope: draw() }).collect();
        let cost = |chances: &[f64], z: &dyn Fn(usize) -> f64| -> f64 {
            (0..levels).map(|level| chances[level] * (lines[level].base + lines[level].slope * z(level))).sum()
        };
        let of_mean = |chances: &[f64]| cost(chances, &|_| 0.0).max(cost(chances, &|_| 1.0));

        // The best distribution fills whole gaps of the grid, those first where its mass raises the cost most.
        let lipschitz = [1.0, 1.7, 3.0, 50.0][case / 2 % 4];
        let of_quantile = |chances: &[f64]| {
            let gain = |gap: usize| (gap..levels).map(|level| chances[level] * lines[level].slope).sum::<f64>();
            let mut gains: Vec<f64> = (0..=levels).map(gain).collect();
            gains.sort_by(|a, b| b.total_cmp(a));
            let room = lipschitz / (levels + 1) as f64;
            let filled =
                gains.iter().zip(0..).map(|(gain, full)| gain * (1.0 - room * f64::from(full)).clamp(0.0, room));
            cost(chances, &|_| 0.0) + filled.sum::<f64>()
        };

        type BestReply<'a> = &'a dyn Fn(&[f64]) -> f64;
        let games: [(Solution, BestReply); 2] =
            [(minimax::mean(&lines, 0), &of_mean), (minimax::quantile(&lines, lipschitz, 0), &of_quantile)];
        for (solution, worst_case) in games {
            assert!((worst_case(&chances(solution, levels)) - solution.value).abs() < 1e-9, "{lines:?} {solution:?}");
            assert!(solution.value <= least_by_search(levels, worst_case) + 1e-9, "{lines:?} {solution:?}");
        }
    }
}
