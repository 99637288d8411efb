//! Bounds on what many seeded runs may show, derived from their number.

use statrs::distribution::{Binomial, ContinuousCDF, DiscreteCDF, StudentsT};

use crate::world::mean;

/// The chance that code which just meets a claim fails its test, after a change that redraws the runs.
const LEVEL: f64 = 0.025;

/// Fails if more of the runs are true than a binomial with this `rate` allows: at 5%, 5 of 40, 10 of 100 or 16 of 200.
#[track_caller]
pub fn assert_rate_at_most(rate: f64, runs: impl IntoIterator<Item = bool>) {
    let runs: Vec<bool> = runs.into_iter().collect();
    let (seen, binomial) = (runs.iter().filter(|&&run| run).count(), Binomial::new(rate, runs.len() as u64).unwrap());
    let allowed = (0..).find(|&count| binomial.sf(count) <= LEVEL).unwrap();
    println!("{seen} of {} runs, and {allowed} are allowed", runs.len());
    assert!(seen as u64 <= allowed, "{seen} of {} runs, where a rate of {rate} allows {allowed}", runs.len());
}

/// Fails if the runs' mean is above `claim` by more than Student's t allows for their number and spread.
#[track_caller]
pub fn assert_mean_at_most(claim: f64, runs: &[f64]) {
    let (count, seen) = (runs.len() as f64, mean(runs.iter().copied()));
    let error = (mean(runs.iter().map(|run| (run - seen).powi(2))) / (count - 1.0)).sqrt();
    let allowed = claim + error * StudentsT::new(0.0, 1.0, count - 1.0).unwrap().inverse_cdf(1.0 - LEVEL);
    println!("a mean of {seen:.4} in {count} runs, and {allowed:.4} is allowed");
    assert!(seen <= allowed, "a mean of {seen} in {count} runs, where a true {claim} allows {allowed}");
}
