//! Lloyd's k-means from Arthur and Vassilvitskii's start. Sums keep their order, so centres are the same anywhere.

use levelset_model::embedding::{nearest, squared_distance};
use rayon::prelude::*;

use super::hash::{mix, uniform};

const MOST_ITERATIONS: usize = 15;

/// There must be a point. Where too few differ, centres repeat.
pub(crate) fn k_means(points: &[&[f64]], count: usize) -> Vec<Vec<f64>> {
    let (mut centres, mut distances) = (vec![points[0].to_vec()], vec![f64::MAX; points.len()]);
    for draw in 1..count {
        let newest = &centres[draw - 1];
        distances.iter_mut().zip(points).for_each(|(least, point)| *least = least.min(squared_distance(newest, point)));
        let mut remaining = uniform(mix(0, draw as u64)) * distances.iter().sum::<f64>();
        let chosen = distances.iter().position(|distance| {
            remaining -= distance;
            remaining <= 0.0
        });
        centres.push(points[chosen.unwrap_or(0)].to_vec());
    }
    let mut assigned = Vec::new();
    for _ in 0..MOST_ITERATIONS {
        let next: Vec<usize> = points.par_iter().map(|point| nearest(&centres, point)).collect();
        if next == assigned {
            break;
        }
        assigned = next;
        let mut sums = vec![(0.0, vec![0.0; points[0].len()]); count];
        for (point, &centre) in points.iter().zip(&assigned) {
            sums[centre].0 += 1.0;
            sums[centre].1.iter_mut().zip(*point).for_each(|(sum, value)| *sum += value);
        }
        for (centre, (members, sums)) in centres.iter_mut().zip(sums).filter(|(_, (members, _))| *members > 0.0) {
            *centre = sums.iter().map(|sum| sum / members).collect();
        }
    }
    centres
}
