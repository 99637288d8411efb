//! The least value of a smooth function, by L-BFGS.

use std::cell::RefCell;

use argmin::{
    core::{CostFunction, Error, Executor, Gradient},
    solver::{linesearch::MoreThuenteLineSearch, quasinewton::LBFGS},
};

const MOST_ITERATIONS: u64 = 200;
const REMEMBERED_STEPS: usize = 20;

/// A step that lowers a mean loss by less than this is the last.
const LEAST_GAIN: f64 = 1e-6;

/// A value, and the gradient there.
pub(crate) type Evaluation = (f64, Vec<f64>);

/// The solver asks for the two apart, and they come together.
struct Cached<F> {
    function: F,
    last: RefCell<(Vec<f64>, Evaluation)>,
}

impl<F: Fn(&[f64]) -> Evaluation> Cached<F> {
    fn at(&self, point: &[f64]) -> Evaluation {
        let mut last = self.last.borrow_mut();
        if last.0 != point {
            *last = (point.to_vec(), (self.function)(point));
        }
        last.1.clone()
    }
}

impl<F: Fn(&[f64]) -> Evaluation> CostFunction for Cached<F> {
    type Param = Vec<f64>;
    type Output = f64;

    fn cost(&self, point: &Vec<f64>) -> Result<f64, Error> {
        Ok(self.at(point).0)
    }
}

impl<F: Fn(&[f64]) -> Evaluation> Gradient for Cached<F> {
    type Param = Vec<f64>;
    type Gradient = Vec<f64>;

    fn gradient(&self, point: &Vec<f64>) -> Result<Vec<f64>, Error> {
        Ok(self.at(point).1)
    }
}

/// The best point that a search from zero finds.
pub(crate) fn minimise(dimensions: usize, function: impl Fn(&[f64]) -> Evaluation) -> Vec<f64> {
    let start = vec![0.0; dimensions];
    let search = || {
        let solver = LBFGS::new(MoreThuenteLineSearch::new(), REMEMBERED_STEPS).with_tolerance_cost(LEAST_GAIN)?;
        let executor = Executor::new(Cached { function, last: RefCell::default() }, solver);
        executor.configure(|state| state.param(start.clone()).max_iters(MOST_ITERATIONS)).run()
    };
    search().ok().and_then(|result| result.state.best_param).unwrap_or(start)
}
