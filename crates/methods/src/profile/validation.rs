//! Whether a user's SQL is an identification function, as far as the sample can show.

use levelset_model::Scale;

use super::sample_stats::SampleStats;
use crate::{error::MethodError, stats::bounds::Bounds};

const LABELS_TRIED: usize = 4096;
const STEPS: u32 = 32;

pub(crate) fn validate(stats: &SampleStats, scale: &Scale) -> Result<(), MethodError> {
    let refuse = |why: String| Err(MethodError::Unsuitable(format!("--identification {why}")));
    let identify = |predictions: &[f64], labels: &[f64]| stats.property.identify_all(predictions, labels);
    let no_number = |values: &[f64], predictions: &[f64], labels: &[f64]| {
        let row = values.iter().position(|value| !value.is_finite())?;
        Some(format!("gives no finite number at prediction {} and label {}", predictions[row], labels[row]))
    };
    let (predictions, labels) = (&stats.predictions, &stats.labels);
    let failure = stats.config.property.custom().map(|custom| custom.failure().clone()).unwrap_or_default();
    failure.clear();
    let identified = identify(predictions, labels);
    let risks = stats.config.property.risk().map(|risk| risk.observed(predictions, labels));
    if let Some(message) = failure.message() {
        return Err(MethodError::Unsuitable(message));
    }
    if let Some(why) = no_number(&identified, predictions, labels) {
        return refuse(why);
    }
    if let Some(why) = risks.and_then(|risks| no_number(&risks, predictions, labels)) {
        return Err(MethodError::Unsuitable(format!("--risk-score {why}")));
    }

    let labels = &labels[..labels.len().min(LABELS_TRIED)];
    let Bounds { least, most } = Bounds::of(labels).with(Bounds::of(predictions));
    let mut sorted = labels.to_vec();
    sorted.sort_by(f64::total_cmp);
    let width = (most - least).max(most.abs()).max(1.0);
    let within = (0..=STEPS).map(|step| sorted[(sorted.len() - 1) * step as usize / STEPS as usize]);
    let beyond = (0..STEPS as i32)
        .flat_map(|step| [least - libm::scalbn(width, step - 4), most + libm::scalbn(width, step - 4)]);
    let mut points: Vec<f64> = within.chain([least, most]).chain(beyond).map(|point| scale.clamped(point)).collect();
    points.sort_by(f64::total_cmp);
    points.dedup();

    // Far outside the data, SQL may well overflow or leave its domain.
    let at = |&point: &f64| (point, identify(&vec![point; labels.len()], labels));
    let curve: Vec<_> =
        points.iter().map(at).filter(|(_, values)| values.iter().all(|value| value.is_finite())).collect();
    failure.clear();
    let is_in_data = |point: f64| (least..=most).contains(&point);
    for ((lower, before), (upper, after)) in curve.iter().zip(curve.iter().skip(1)) {
        let falls = |&row: &usize| after[row] < before[row] - 1e-9 * before[row].abs();
        if let Some(row) = (0..labels.len()).find(falls).filter(|_| is_in_data(*lower) && is_in_data(*upper)) {
            return refuse(format!(
                "must rise with the prediction, but at label {} it is {} for prediction {lower} and {} for {upper}",
                labels[row], before[row], after[row]
            ));
        }
    }
    let mean = |(point, values): &(f64, Vec<f64>)| (*point, values.iter().sum::<f64>() / values.len() as f64);
    match (curve.first().map(mean), curve.last().map(mean)) {
        (Some((_, low)), Some((_, high)))
            if low <= 0.0 && high >= 0.0 && low < high && (low < 0.0 || least == most) =>
        {
            Ok(())
        }
        (Some((lower, low)), Some((upper, high))) => refuse(format!(
            "must change sign at the true value, but its mean is {low} for prediction {lower} and {high} for {upper}"
        )),
        _ => refuse(format!("gives no finite number for some label at every prediction from {least} to {most}")),
    }
}
