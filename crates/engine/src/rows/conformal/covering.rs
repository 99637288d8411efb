//! A conformal model's answers, as the rows of an audit.

use arrow::array::ArrayRef;
use levelset_model::conformal::{Answers, ConformalInputs, ConformalModel, ConformalPredictor, Score, Thresholds};
use levelset_store::{Error, Result};

/// Of a width's mantissa, these last bits may be only the rounding of its ends.
const ROUNDING_BITS: u32 = 20;

pub(super) struct Covering {
    predictor: ConformalPredictor,
    /// An unbounded answer counts as if it had this threshold.
    largest_finite: f64,
}

impl Covering {
    pub fn new(model: &ConformalModel) -> Result<Self> {
        let largest_finite = match &model.method {
            Thresholds::Adaptive(adaptive) => adaptive.strata.iter().filter_map(|one| one.threshold).reduce(f64::max),
            _ => None,
        };
        let predictor = ConformalPredictor::new(model).map_err(Error::invalid)?;
        Ok(Self { predictor, largest_finite: largest_finite.unwrap_or(0.0) })
    }

    /// Labels and predictions as [`levelset_methods::audit::Promise`] describes them. NaN stands for null.
    pub fn rows(
        &self,
        score: &Score,
        labels: &[f64],
        logged: &[Vec<f64>],
        draws: &[f64],
        features: &[ArrayRef],
    ) -> (Vec<f64>, Vec<f64>) {
        let labels = if let Score::Given { .. } = score { &logged[0] } else { labels };
        let inputs = ConformalInputs { rows: labels.len(), values: logged, draws, features };
        let answers = self.predictor.predict(inputs).answers;
        let finite_or = |size: f64, otherwise: f64| if size.is_finite() { size } else { otherwise };
        let judged = |(row, &label): (usize, &f64)| {
            if logged[0][row].is_nan() {
                return (f64::NAN, f64::NAN);
            }
            let (is_covered, size) = match &answers {
                Answers::Intervals { lower, upper } => (
                    (lower[row]..=upper[row]).contains(&label),
                    steadied(finite_or(upper[row] - lower[row], 2.0 * self.largest_finite)),
                ),
                Answers::Sets(members) => {
                    (members[label as usize][row], members.iter().filter(|members| members[row]).count() as f64)
                }
                Answers::Thresholds(most) => (label <= most[row], finite_or(most[row], self.largest_finite)),
                Answers::Tests { outliers, .. } => (!outliers[row], 0.0),
            };
            let judged = if is_covered { size } else { size + size.abs().max(1.0) };
            (if label.is_nan() { label } else { judged }, size)
        };
        labels.iter().enumerate().map(judged).unzip()
    }
}

/// Intervals of one threshold have one width, wherever they are centred.
fn steadied(width: f64) -> f64 {
    f64::from_bits((width.to_bits() + (1 << (ROUNDING_BITS - 1))) >> ROUNDING_BITS << ROUNDING_BITS)
}
