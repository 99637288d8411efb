//! A Gaussian mixture with a Dirichlet-process prior, by variational inference (Blei and Jordan, 2006).
//!
//! Each component has a normal-Wishart prior at the mean and covariance of all points, worth about one point.

use libm::{exp, log};
use nalgebra::{DMatrix, DVector};

use crate::{
    points::{dot, spread_out, squared_distance},
    special::digamma,
};

/// The paper allows 100. On real tables those took three times as long, and their estimates were no better.
const MOST_COMPONENTS: usize = 20;
const CONCENTRATION: f64 = 0.01;
const MOST_ITERATIONS: usize = 1500;
/// The fit has settled when no component gains or loses this many points in an iteration.
const SETTLED: f64 = 0.05;
/// A component with fewer points than this is dropped, which saves most of the time.
const EMPTY: f64 = 0.1;
/// Added to variances, so that tied or collinear scores have a density.
const RIDGE: f64 = 1e-4;

pub(super) struct Mixture {
    pub components: Vec<Component>,
    /// The sum of the weight parameters, with those of the components that emptied.
    pub total_weight: f64,
}

pub(super) struct Component {
    /// The expected number of its points.
    pub count: f64,
    pub mean: DVector<f64>,
    pub covariance: DMatrix<f64>,
}

/// `points` are standardised, and in random order. Each `turn` starts from other centres.
pub(super) fn fit(points: &[Vec<f64>], turn: usize) -> Mixture {
    let data = DMatrix::from_fn(points.len(), points[0].len(), |row, column| points[row][column]);
    let prior = data.tr_mul(&data) / points.len() as f64 + DMatrix::identity(data.ncols(), data.ncols()) * RIDGE;
    let centres = spread_out(points, MOST_COMPONENTS, turn, squared_distance);
    let mut shares = vec![DVector::zeros(points.len()); centres.len()];
    for (row, point) in points.iter().enumerate() {
        let gaps = centres.iter().map(|centre| squared_distance(centre, point)).enumerate();
        shares[gaps.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(nearest, _)| nearest)][row] = 1.0;
    }
    let mut components: Vec<Component> = Vec::new();
    for _ in 0..MOST_ITERATIONS {
        let next: Vec<Component> = shares.iter().map(|shares| Component::of(&data, shares, &prior)).collect();
        let is_still = |(old, new): (&Component, &Component)| (old.count - new.count).abs() < SETTLED;
        let has_settled = !components.is_empty() && components.iter().zip(&next).all(is_still);
        components = next.into_iter().filter(|component| component.count >= EMPTY).collect();
        if has_settled {
            break;
        }
        shares = responsibilities(&data, &components);
    }
    Mixture { components, total_weight: (points.len() + centres.len()) as f64 }
}

/// For each component, its share of each point.
fn responsibilities(data: &DMatrix<f64>, components: &[Component]) -> Vec<DVector<f64>> {
    // A stick is broken for each component in turn.
    let (mut later, mut ln_rest) = (components.iter().map(|component| component.count).sum::<f64>(), 0.0);
    let mut ln_shares = |component: &Component| {
        later = (later - component.count).max(0.0);
        let (own, rest) = (1.0 + component.count, CONCENTRATION + later);
        let ln_weight = ln_rest + digamma(own) - digamma(own + rest);
        ln_rest += digamma(rest) - digamma(own + rest);
        component.ln_densities(data).add_scalar(ln_weight)
    };
    let mut shares: Vec<DVector<f64>> = components.iter().map(&mut ln_shares).collect();
    let (mut largest, mut totals) = (vec![f64::NEG_INFINITY; data.nrows()], vec![0.0; data.nrows()]);
    for own in &shares {
        largest.iter_mut().zip(own.as_slice()).for_each(|(largest, &own)| *largest = largest.max(own));
    }
    for own in &mut shares {
        for ((share, largest), total) in own.as_mut_slice().iter_mut().zip(&largest).zip(&mut totals) {
            *share = if *share - largest < -20.0 { 0.0 } else { exp(*share - largest) };
            *total += *share;
        }
    }
    for own in &mut shares {
        own.as_mut_slice().iter_mut().zip(&totals).for_each(|(share, total)| *share /= total);
    }
    shares
}

impl Component {
    fn of(data: &DMatrix<f64>, shares: &DVector<f64>, prior: &DMatrix<f64>) -> Self {
        let (shares, width) = (shares.as_slice(), data.ncols());
        let columns: Vec<&[f64]> = data.as_slice().chunks_exact(shares.len()).collect();
        let (count, mut sums, mut squares) =
            (shares.iter().sum::<f64>(), DVector::zeros(width), DMatrix::zeros(width, width));
        for (a, values) in columns.iter().enumerate() {
            let weighted: Vec<f64> = values.iter().zip(shares).map(|(value, share)| value * share).collect();
            sums[a] = dot(values, shares);
            (0..=a).for_each(|b| squares[(a, b)] = dot(&weighted, columns[b]));
        }
        squares.fill_upper_triangle_with_lower_triangle();
        let mean = sums / (1.0 + count);
        let scatter = squares - &mean * mean.transpose() * (1.0 + count);
        let covariance = (prior + scatter + DMatrix::identity(width, width) * (RIDGE * count)) / (width as f64 + count);
        Self { count, mean, covariance }
    }

    /// The expected log density of each point, but for a constant that all components share.
    fn ln_densities(&self, data: &DMatrix<f64>) -> DVector<f64> {
        let (width, rows) = (data.ncols(), data.nrows());
        let freedom = width as f64 + self.count;
        let root = self.covariance.clone().cholesky().expect("the ridge makes it positive definite").unpack();
        let of_axis =
            |axis: usize| 0.5 * (digamma(0.5 * (freedom - axis as f64)) - log(freedom)) - log(root[(axis, axis)]);
        let constant = (0..width).map(of_axis).sum::<f64>() - 0.5 * width as f64 / (1.0 + self.count);
        let whitening = root.solve_lower_triangular_unchecked(&DMatrix::identity(width, width));
        let (mut densities, centre) = (vec![constant; rows], &whitening * &self.mean);
        for axis in 0..width {
            let mut gaps = vec![-centre[axis]; rows];
            for (column, values) in data.as_slice().chunks_exact(rows).enumerate().take(axis + 1) {
                let factor = whitening[(axis, column)];
                gaps.iter_mut().zip(values).for_each(|(gap, value)| *gap += factor * value);
            }
            densities.iter_mut().zip(gaps).for_each(|(density, gap)| *density -= 0.5 * gap * gap);
        }
        densities.into()
    }
}
