//! What a conformal model is held to.

use levelset_model::conformal::{ConformalModel, Score, Thresholds};
use serde::Serialize;

/// Such a model is audited as a quantile whose prediction is the size of the row's answer. The label is above that
/// where the answer misses, and equal to it where the answer covers. A tie counts on whichever side is kinder, so only
/// too little coverage fails.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Promise {
    pub target_coverage: f64,
    /// None for a test of outliers.
    pub size_name: Option<&'static str>,
    /// Only where the size tells the threshold. An empty set never covers, and a full one always does.
    #[serde(skip)]
    pub holds_at_each_size: bool,
    /// Whether some answers may be unbounded.
    #[serde(skip)]
    pub(super) has_unbounded: bool,
}

impl Promise {
    pub fn of(model: &ConformalModel) -> Self {
        let (size_name, size_is_threshold) = match &model.score {
            _ if model.tests_outliers() => (None, false),
            Score::Distance { range, .. } => (Some("width"), range.is_none()),
            Score::Classes { .. } => (Some("set size"), false),
            Score::Given { .. } => (Some("threshold"), true),
        };
        let lacks_thresholds = matches!(&model.method, Thresholds::Adaptive(adaptive) if adaptive.strata.iter().any(|one| one.threshold.is_none()));
        Self {
            target_coverage: model.coverage.share(),
            size_name,
            holds_at_each_size: size_is_threshold && matches!(model.method, Thresholds::Multivalid(_)),
            has_unbounded: size_is_threshold && lacks_thresholds,
        }
    }
}
