//! Whether the highest scores stand out from the rest at all.
//!
//! A mixture finds components in any scores, and the prior all but insists that the highest is anomalous. So scores
//! without anomalies would get several percent. This test comes first.

use crate::{
    points::{Feature, sorted},
    special::beta_tails,
};

const LEVEL: f64 = 0.05;

/// False if each score, and their sum, thins out at least as fast as an exponential variable does.
///
/// Multiply the gap under the i-th highest score by i. In an exponential tail those spacings are independent and alike,
/// so the first j hold a Beta(j, k − j) share of the first k. In a lighter tail they hold less. Far rows make it more.
pub(super) fn stands_out(scores: &[&Vec<f64>]) -> bool {
    let scales: Vec<Feature> = scores.iter().map(|values| Feature::standardising("", values)).collect();
    let sum = |row: usize| scales.iter().zip(scores).map(|(scale, values)| scale.scaled(values[row])).sum();
    let mut columns: Vec<Vec<f64>> = scores.iter().map(|values| sorted(values.iter().copied())).collect();
    columns.extend((scores.len() > 1).then(|| sorted((0..scores[0].len()).map(sum))));
    let mut p_values = Vec::new();
    for rising in &columns {
        // The sum of the first spacings.
        let excess = |count: usize| {
            rising.iter().rev().take(count).map(|own| own - rising[rising.len() - 1 - count]).sum::<f64>()
        };
        for top in std::iter::successors(Some(1), |top| Some(2 * top)).take_while(|top| 3 * top <= rising.len()) {
            let all = (4 * top).max(20).min(rising.len() / 2);
            // Scores that are all tied say nothing.
            p_values.extend(
                (excess(all) > 0.0).then(|| beta_tails(top as f64, (all - top) as f64, excess(top) / excess(all)).1),
            );
        }
    }
    p_values.iter().any(|p_value| p_value * (p_values.len() as f64) < LEVEL)
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng, rngs::StdRng};
    use rand_distr::{Exp1, StandardNormal};

    use super::*;

    #[test]
    fn light_tails_seldom_stand_out_and_clear_anomalies_do() {
        let mut rng = StdRng::seed_from_u64(1);
        let mut rate = |score: &dyn Fn(usize, &mut StdRng) -> f64| {
            (0..400).filter(|_| stands_out(&[&(0..500).map(|row| score(row, &mut rng)).collect()])).count() as f64
                / 400.0
        };
        assert!(rate(&|_, rng| rng.sample(Exp1)) < 0.075);
        assert!(rate(&|_, rng| rng.sample(StandardNormal)) < 0.02);
        for one_in in [7, 20, 100] {
            let found = rate(&|row, rng| rng.sample::<f64, _>(StandardNormal) + 6.0 * f64::from(row % one_in == 0));
            assert!(found > 0.95, "{one_in}: {found}");
        }
    }
}
