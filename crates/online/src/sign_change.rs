//! The sign-change rule: mix two neighbouring grid points whose biases cancel.
//!
//! Any change of sign from below zero to above keeps the guarantee, and so does any point without bias. Which one is
//! played is free, so a logged prediction can say where to look first.

use crate::Mixture;

/// `bias` is asked for O(log `levels`) points, and need not be monotone.
pub(crate) fn choose(levels: usize, near: Option<usize>, bias: impl Fn(usize) -> f64) -> Mixture {
    let top = levels - 1;
    let bracket = match near {
        Some(start) => gallop(start, top, &bias),
        None => match (bias(0), bias(top)) {
            (0.0.., _) => Err(0),
            (_, ..=0.0) => Err(top),
            (first, last) => Ok([(0, first), (top, last)]),
        },
    };
    let [mut low, mut high] = match bracket {
        Ok(ends) => ends,
        Err(level) => return Mixture::only(level),
    };
    while high.0 - low.0 > 1 {
        let middle = low.0.midpoint(high.0);
        match bias(middle) {
            under @ ..0.0 => low = (middle, under),
            over => high = (middle, over),
        }
    }
    Mixture { first: low.0, second: high.0, chance_of_first: high.1 / (high.1 - low.1) }
}

/// Walks against the bias in doubling steps, to two points of opposite sign or to one that can be played alone.
fn gallop(start: usize, top: usize, bias: impl Fn(usize) -> f64) -> Result<[(usize, f64); 2], usize> {
    let (mut here, mut step) = ((start, bias(start)), 1);
    loop {
        let level = if here.1 < 0.0 { top.min(here.0 + step) } else { here.0.saturating_sub(step) };
        if here.1 == 0.0 || level == here.0 {
            return Err(here.0);
        }
        let next = (level, bias(level));
        if next.1 != 0.0 && (next.1 < 0.0) != (here.1 < 0.0) {
            return Ok(if here.1 < 0.0 { [here, next] } else { [next, here] });
        }
        (here, step) = (next, step * 2);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_two_biases_cancel() {
        let mixture = choose(3, None, |level| [-0.4, -0.1, 0.3][level]);
        assert_eq!((mixture.first, mixture.second), (1, 2));
        assert!((mixture.chance_of_first - 0.75).abs() < 1e-15);
    }

    #[test]
    fn of_two_changes_of_sign_the_near_one_is_played() {
        let played = |near| choose(8, Some(near), |level| [-1.0, 1.0, 1.0, 1.0, -1.0, -1.0, -1.0, 1.0][level]).first;
        assert_eq!([played(1), played(6)], [0, 6]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_biases_give_a_play_that_the_proof_allows(biases in prop::collection::vec(-3..=3i8, 1..40), near: Option<usize>) {
            let bias = |level: usize| f64::from(biases[level]);
            let Mixture { first, second, chance_of_first } = choose(biases.len(), near.map(|near| near % biases.len()), bias);
            let mean = chance_of_first * bias(first) + (1.0 - chance_of_first) * bias(second);
            let is_at_an_end = first == second && if mean > 0.0 { first == 0 } else { first == biases.len() - 1 };
            prop_assert!(second - first <= 1 && (0.0..=1.0).contains(&chance_of_first));
            prop_assert!(mean.abs() < 1e-12 || is_at_an_end);
        }
    }
}
