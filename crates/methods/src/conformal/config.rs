//! What the user asked of a calibration, and how the shared profile and encoder come to see it.

use levelset_model::{
    Link, Roles,
    conformal::{ClassRule, ConformalRoles, Coverage, Score, Variant},
};

use super::replicable::{Plan, Protocol, Scores};
use crate::{
    config::{Feature, Method, MethodConfig, ShiftConfig, Tolerance},
    error::MethodError,
    profile::first_pass::Profile,
    stats::{bounds::Bounds, buckets},
};

#[derive(Clone, Debug)]
pub struct CalibrationConfig {
    pub coverage: Coverage,
    pub score: Score,
    pub roles: ConformalRoles,
    pub method: ConformalMethod,
}

#[derive(Clone, Copy, Debug)]
pub enum ConformalMethod {
    /// `holdout` is a share of the rows; without one, the rows say which are held out.
    Multivalid {
        depth: usize,
        holdout: Option<f64>,
        tolerance: Tolerance,
    },
    Split,
    Replicable(Protocol),
    Adaptive {
        variant: Variant,
        test_level: f64,
        tolerance: Tolerance,
    },
}

impl CalibrationConfig {
    /// The config of a quantile fit whose label is the score. A row's prediction is its class, or the [`Self::start`].
    pub fn on_scores(&self, features: Vec<Feature>) -> MethodConfig {
        let (method, depth, holdout) = match self.method {
            ConformalMethod::Multivalid { depth, holdout, tolerance } => {
                // These scores crowd under 1, where a logarithm has no resolution to spare.
                let is_cumulative = matches!(self.score, Score::Classes { rule: ClassRule::Cumulative { .. }, .. });
                (
                    Method::Span(ShiftConfig {
                        link: is_cumulative.then_some(Link::Identity),
                        tolerance,
                        ..ShiftConfig::default()
                    }),
                    depth,
                    holdout.unwrap_or(0.0),
                )
            }
            // Nothing is fitted. This is for its few, large buckets.
            _ => (Method::Cell { levels: 1, alpha: None, range: None }, 1, 0.0),
        };
        let ConformalRoles { weight, weights_are, split_by, .. } = self.roles.clone();
        MethodConfig {
            property: self.coverage.quantile(),
            roles: Roles { weight, weights_are, split_by, ..Roles::default() },
            method,
            features,
            depth,
            holdout,
            time: None,
            has_row_ids: false,
        }
    }

    /// For `multivalid`, the threshold that every row begins at: the sample's quantile.
    /// It replaces the profile's predictions, and must replace those of the rows that are encoded.
    pub fn start(&self, profile: &mut Profile) -> Option<f64> {
        let ConformalMethod::Multivalid { .. } = self.method else { return None };
        let rows = &mut profile.sample.rows;
        // Single precision hides the rounding that rescaled weights differ by.
        let heaviest = rows.iter().map(|row| row.weight).fold(0.0, f64::max);
        let weights: Vec<f64> =
            rows.iter().map(|row| f64::from((row.weight / heaviest) as f32) * row.copies as f64).collect();
        let start =
            buckets::quantile(&buckets::distinct(rows.iter().map(|row| row.label), &weights), self.coverage.share());
        rows.iter_mut().for_each(|row| row.prediction = start);
        profile.folds.iter_mut().for_each(|fold| fold.predictions = Bounds { least: start, most: start });
        Some(start)
    }

    /// The rows and the grid that sites should agree on, if the profiled rows are their pilot.
    pub fn plan(&self, protocol: &Protocol, pilot: &Profile) -> Result<Plan, MethodError> {
        protocol.plan_from(self.coverage, &self.sampled(pilot))
    }

    pub(super) fn sampled(&self, profile: &Profile) -> Scores {
        let values = profile.sample.rows.iter().map(|row| row.label).collect();
        Scores { values, counts: profile.sample.counts(&self.on_scores(Vec::new())) }
    }
}
