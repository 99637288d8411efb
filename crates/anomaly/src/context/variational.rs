//! One step of variational inference for a sparse Gaussian process (Titsias, 2009).
//!
//! Each row's likelihood is given as a normal one. The best posterior for those has a closed form, and taking it is a
//! natural-gradient step of full length. The kernel then climbs the bound on the evidence.

use libm::exp;
use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::{
    columns::Context,
    kernel::Kernel,
    process::{Normal, Process},
};
use crate::points::dot;

/// Sums are made for blocks of this many rows and added in order, so that they do not depend on the threads.
const BLOCK_ROWS: usize = 256;
/// As a share of the kernel's variance. It keeps inducing points that are close from making a singular matrix.
const JITTER: f64 = 1e-6;
const LEAST_VARIANCE: f64 = 1e-4;
const RELEVANCE: (f64, f64) = (1e-6, 1e4);

/// What one row says of the function in its context.
#[derive(Clone, Copy)]
pub(super) struct Observation {
    pub value: f64,
    pub precision: f64,
}

pub(super) struct Learner<'a> {
    pub process: Process,
    inducing: &'a [Vec<f64>],
    most_variance: f64,
    /// The last move in the logarithm of each of the kernel's parameters.
    moves: Vec<f64>,
    gradient: Vec<f64>,
}

impl<'a> Learner<'a> {
    /// `categories` has how many each column outside the kernel lists.
    pub fn new(kernel: Kernel, inducing: &'a [Vec<f64>], categories: &[usize], most_variance: f64) -> Self {
        let shifts = categories.iter().map(|count| vec![Normal { mean: 0.0, variance: 1.0 }; count + 1]).collect();
        let moves = vec![0.0; 1 + kernel.relevance.len()];
        let process =
            Process { kernel, level: 0.0, level_variance: 0.0, weights: Vec::new(), explained: Vec::new(), shifts };
        Self { process, inducing, most_variance, moves, gradient: Vec::new() }
    }

    /// Updates the process, and returns its posterior in each row's context. None if rounding spoilt a matrix.
    pub fn step(&mut self, contexts: &[Context], observations: &[Observation]) -> Option<Vec<Normal>> {
        self.climb();
        let process = &self.process;
        let unshifted = |(context, own): (&Context, &Observation)| Observation {
            value: own.value - process.level - process.shift(context).mean,
            ..*own
        };
        let centred: Vec<Observation> = contexts.iter().zip(observations).map(unshifted).collect();
        let smooth = self.condition(contexts, &centred)?;
        let mut residuals: Vec<f64> =
            centred.iter().zip(&smooth).map(|(own, smooth)| own.value - smooth.mean).collect();
        for (column, shifts) in self.process.shifts.iter_mut().enumerate() {
            let codes: Vec<usize> = contexts.iter().map(|context| context.codes[column]).collect();
            fit_shifts(shifts, &codes, observations, &mut residuals);
        }
        let whole = |(context, smooth): (&Context, Normal)| {
            let shift = self.process.shift(context);
            Normal { mean: self.process.level + smooth.mean + shift.mean, variance: smooth.variance + shift.variance }
        };
        Some(contexts.iter().zip(smooth).map(whole).collect())
    }

    /// Moves the kernel by the last gradient's signs alone (Rprop), so that no step size has to suit the data.
    fn climb(&mut self) {
        let kernel = &mut self.process.kernel;
        let limited = kernel.relevance.iter_mut().map(|relevance| (relevance, RELEVANCE));
        let parameters = std::iter::once((&mut kernel.variance, (LEAST_VARIANCE, self.most_variance))).chain(limited);
        for (((parameter, (least, most)), last), slope) in parameters.zip(&mut self.moves).zip(&self.gradient) {
            *last = match *last * slope {
                _ if *last == 0.0 => 0.3f64.copysign(*slope),
                agreement if agreement > 0.0 => (1.2 * *last).clamp(-0.7, 0.7),
                _ => -0.5 * *last,
            };
            *parameter = (*parameter * exp(*last)).clamp(least, most);
        }
    }

    /// The posterior of the kernel's part in each context. It also finds the gradient of the bound.
    fn condition(&mut self, contexts: &[Context], observations: &[Observation]) -> Option<Vec<Normal>> {
        let (kernel, inducing, size) = (&self.process.kernel, self.inducing, self.inducing.len());
        let points: Vec<&[f64]> = contexts.iter().map(|context| &context.point[..]).collect();
        let blocks = || points.par_chunks(BLOCK_ROWS).zip(observations.par_chunks(BLOCK_ROWS));
        let identity = DMatrix::identity(size, size);
        let prior = kernel.matrix(inducing, &Vec::from_iter(inducing.iter().map(Vec::as_slice)))
            + &identity * (JITTER * kernel.variance);
        // After this change of basis the inducing values have the identity as their prior covariance.
        let whitening = prior.clone().cholesky()?.unpack().solve_lower_triangular(&identity)?;
        let transposed = whitening.transpose();

        let sums_of = |(points, observations): (&[&[f64]], &[Observation])| {
            let mut features = product(&kernel.matrix(inducing, points), &transposed);
            let roots: Vec<f64> = observations.iter().map(|own| own.precision.sqrt()).collect();
            for column in features.as_mut_slice().chunks_exact_mut(points.len()) {
                column.iter_mut().zip(&roots).for_each(|(feature, root)| *feature *= root);
            }
            let values = DVector::from_fn(points.len(), |row, _| observations[row].value * roots[row]);
            (product(&features, &features), features.tr_mul(&values))
        };
        let sums: Vec<_> = blocks().map(sums_of).collect();
        let (gram, moments) = sums.into_iter().reduce(|a, b| (a.0 + b.0, a.1 + b.1))?;
        let precision = (&gram + &identity).cholesky()?;
        let unwhitened = |matrix: &DMatrix<f64>| product(&whitening, &product(matrix, &whitening));
        let (weights, explained) =
            (whitening.tr_mul(&precision.solve(&moments)), unwhitened(&(&identity - precision.inverse())));

        let posterior_of = |(points, observations): (&[&[f64]], &[Observation])| {
            let covariances = kernel.matrix(inducing, points);
            let (means, reduced) = (covariances.tr_mul(&weights), product(&explained, &covariances));
            let (mut posterior, mut gradient) = (Vec::new(), vec![0.0; self.moves.len()]);
            for (row, (point, own)) in points.iter().zip(observations).enumerate() {
                let variance = kernel.variance - covariances.column(row).dot(&reduced.column(row));
                posterior.push(Normal { mean: means[row], variance: variance.max(0.0) });
                gradient[0] -= 0.5 * own.precision * kernel.variance;
                for (at, centre) in inducing.iter().enumerate() {
                    let factor = own.precision * (reduced[(at, row)] + weights[at] * (own.value - means[row]));
                    kernel.add_gradient(centre, point, covariances[(at, row)], factor, &mut gradient);
                }
            }
            (posterior, gradient)
        };
        let (posterior, gradients): (Vec<_>, Vec<_>) = blocks().map(posterior_of).unzip();
        let mut gradient: Vec<f64> =
            (0..self.moves.len()).map(|at| gradients.iter().map(|own| own[at]).sum()).collect();
        let factors = (&explained - &weights * weights.transpose() - unwhitened(&gram)) * 0.5;
        for (a, b) in (0..size).flat_map(|a| (0..size).map(move |b| (a, b))) {
            kernel.add_gradient(&inducing[a], &inducing[b], prior[(a, b)], factors[(a, b)], &mut gradient);
        }

        self.gradient = gradient;
        self.process.weights = weights.as_slice().to_vec();
        let symmetric = |a: usize, b: usize| 0.5 * (explained[(a, b)] + explained[(b, a)]);
        self.process.explained = (0..size).map(|a| (0..=a).map(|b| symmetric(a, b)).collect()).collect();
        Some(posterior.concat())
    }
}

/// aᵀb, where nearly all of a fit's time goes.
fn product(a: &DMatrix<f64>, b: &DMatrix<f64>) -> DMatrix<f64> {
    let entries = |right| a.as_slice().chunks_exact(a.nrows()).map(move |left| dot(left, right));
    DMatrix::from_iterator(a.ncols(), b.ncols(), b.as_slice().chunks_exact(b.nrows()).flat_map(entries))
}

/// Random effects: each category's shift is shrunk by a normal prior, whose variance takes one step of EM.
fn fit_shifts(shifts: &mut [Normal], codes: &[usize], observations: &[Observation], residuals: &mut [f64]) {
    let (prior, mut sums) = (shifts[shifts.len() - 1].variance, vec![(0.0, 0.0); shifts.len()]);
    for ((&code, own), residual) in codes.iter().zip(observations).zip(residuals.iter_mut()) {
        *residual += shifts[code].mean;
        sums[code] = (sums[code].0 + own.precision, sums[code].1 + own.precision * *residual);
    }
    let (mut squares, mut seen) = (0.0, 0.0);
    for (shift, &(precision, moment)) in shifts.iter_mut().zip(&sums).filter(|(_, sums)| sums.0 > 0.0) {
        let variance = 1.0 / (precision + 1.0 / prior);
        *shift = Normal { mean: moment * variance, variance };
        (squares, seen) = (squares + shift.mean * shift.mean + variance, seen + 1.0);
    }
    for (shift, _) in shifts.iter_mut().zip(&sums).filter(|(_, sums)| sums.0 == 0.0) {
        *shift = Normal { mean: 0.0, variance: squares / seen };
    }
    codes.iter().zip(residuals).for_each(|(&code, residual)| *residual -= shifts[code].mean);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Titsias's bound, from the covariance of all rows.
    fn bound(kernel: &Kernel, inducing: &[Vec<f64>], points: &[&[f64]], observations: &[Observation]) -> f64 {
        let own = kernel.matrix(inducing, &Vec::from_iter(inducing.iter().map(Vec::as_slice)));
        let prior = own + DMatrix::identity(inducing.len(), inducing.len()) * (JITTER * kernel.variance);
        let across = kernel.matrix(inducing, points);
        let mut covariance = across.tr_mul(&prior.cholesky().unwrap().solve(&across));
        let mut lost = 0.0;
        for (row, own) in observations.iter().enumerate() {
            lost += own.precision * (kernel.variance - covariance[(row, row)]);
            covariance[(row, row)] += 1.0 / own.precision;
        }
        let (root, values) =
            (covariance.cholesky().unwrap(), DVector::from_fn(points.len(), |row, _| observations[row].value));
        -0.5 * (root.determinant().ln() + values.dot(&root.solve(&values)) + lost)
    }

    #[test]
    fn the_gradient_is_that_of_the_bound() {
        let context =
            |row: i32| Context { point: vec![f64::from(row).sin() * 2.0, f64::from(row % 3)], codes: Vec::new() };
        let contexts: Vec<Context> = (0..40).map(context).collect();
        let observation =
            |row: i32| Observation { value: f64::from(row * row).cos(), precision: f64::from(1 + row % 4) };
        let observations: Vec<Observation> = (0..40).map(observation).collect();
        let points: Vec<&[f64]> = contexts.iter().map(|context| &context.point[..]).collect();
        let inducing: Vec<Vec<f64>> = points[..7].iter().map(|point| point.to_vec()).collect();
        let kernel = Kernel { variance: 1.3, relevance: vec![0.8, 2.0], numbers: 1 };
        let mut learner = Learner::new(kernel.clone(), &inducing, &[], 10.0);
        let posterior = learner.step(&contexts, &observations).unwrap();
        for (parameter, found) in learner.gradient.iter().enumerate() {
            let moved = |by: f64| {
                let mut kernel = kernel.clone();
                *if parameter == 0 { &mut kernel.variance } else { &mut kernel.relevance[parameter - 1] } *= by.exp();
                bound(&kernel, &inducing, &points, &observations)
            };
            let expected = (moved(1e-5) - moved(-1e-5)) / 2e-5;
            assert!((found - expected).abs() < 1e-5 * expected.abs(), "{parameter}: {found} is not {expected}");
        }
        let stored = learner.process.predict(&inducing, &contexts[20]);
        assert!((stored.mean - posterior[20].mean).abs() + (stored.variance - posterior[20].variance).abs() < 1e-9);
    }
}
