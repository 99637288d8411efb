//! Thresholds against sorting, against known truths, and against the papers' own loops.

mod adaptive;
mod leave_one_out;
mod periods;
mod thresholds;

use std::sync::Arc;

use arrow::array::ArrayRef;
use levelset_methods::{conformal::*, *};
use levelset_model::{AnyModel, Round, RoundTables, conformal::*};

fn design(method: ConformalMethod) -> CalibrationConfig {
    let score = Score::Given { score: "s".into() };
    CalibrationConfig { coverage: "0.9".parse().unwrap(), score, roles: ConformalRoles::default(), method }
}

fn scored(scores: Vec<f64>, features: Vec<ArrayRef>, seed: u64) -> Rows {
    Rows {
        predictions: vec![0.0; scores.len()],
        risks: None,
        units: (0..scores.len() as u64).map(|row| mix(seed, row)).collect(),
        labels: scores,
        weights: None,
        features,
        held_out: None,
        periods: None,
    }
}

struct InMemory(Encoder, Vec<Block>);

impl InMemory {
    fn compile(&self, rounds: &[Round]) -> Vec<Arc<RoundTables>> {
        rounds.iter().map(|round| self.0.compile(round).unwrap()).collect()
    }
}

impl Aggregator for InMemory {
    type Error = MethodError;

    fn aggregate<S: Statistic>(&mut self, rounds: &[Round], statistic: &S) -> Result<S::Partial, MethodError> {
        let (rounds, mut partial) = (self.compile(rounds), statistic.empty(&self.0));
        for block in self.1.iter_mut().filter(|block| statistic.uses(block.fold())) {
            statistic.update(&mut partial, &self.0, block.after(&rounds));
        }
        Ok(partial)
    }
}

/// The rows' labels are their scores, and their features are named as in `world`. The model has been through its file.
fn calibrated(design: &CalibrationConfig, batches: &[Rows]) -> Result<(ConformalModel, ConformalReport), MethodError> {
    let feature = |(array, name): (&ArrayRef, &str)| Feature {
        name: name.into(),
        kind: if array.data_type().is_numeric() { FeatureKind::Numeric } else { FeatureKind::Categorical },
    };
    let mut on_scores =
        design.on_scores(batches[0].features.iter().zip(["shop", "age", "colour"]).map(feature).collect());
    if batches[0].periods.is_some() {
        let time = TimeConfig { time: "day".into(), period: Default::default(), horizon: 1, label_delay: 0 };
        (on_scores.time, on_scores.holdout) = (Some(time), 0.0);
    }
    let (mut profile, mut batches) = (Profile::new(&on_scores), batches.to_vec());
    batches.iter().for_each(|rows| profile.add(rows, &on_scores));
    profile.settle();
    if let Some(start) = design.start(&mut profile) {
        batches.iter_mut().for_each(|rows| rows.predictions.fill(start));
    }
    let setup = Arc::new(ResolvedConfig::new(&on_scores, &profile)?);
    let encoder = Encoder::new(setup.clone());
    let blocks = batches.iter().flat_map(|rows| encoder.encode(rows)).collect();
    let (model, report) = calibrate(design, &setup, &profile, &mut InMemory(encoder, blocks))?;
    let Ok(AnyModel::Conformal(model)) = AnyModel::from_json(model.to_json().as_bytes()) else {
        panic!("it does not load")
    };
    Ok((*model, report))
}

fn predicted(model: &ConformalModel, values: &[Vec<f64>], draws: &[f64], features: &[ArrayRef]) -> ConformalOutput {
    let rows = features.first().map_or(1, |array| array.len());
    ConformalPredictor::new(model).unwrap().predict(ConformalInputs { rows, values, draws, features })
}

fn thresholds(model: &ConformalModel, features: &[ArrayRef]) -> Vec<f64> {
    let Answers::Thresholds(thresholds) = predicted(model, &[], &[], features).answers else { panic!("no thresholds") };
    thresholds
}

/// The ⌈0.9(n + 1)⌉-th smallest.
fn by_sorting(scores: impl IntoIterator<Item = f64>) -> f64 {
    let mut scores: Vec<f64> = scores.into_iter().collect();
    scores.sort_by(f64::total_cmp);
    scores.get((9 * (scores.len() + 1)).div_ceil(10) - 1).copied().unwrap_or(f64::INFINITY)
}

fn share(truths: impl IntoIterator<Item = bool>) -> f64 {
    crate::world::mean(truths.into_iter().map(f64::from))
}
