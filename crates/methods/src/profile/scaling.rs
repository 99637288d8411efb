//! The scale of levels and the units of sums, chosen from the profile.

use levelset_model::{Link, Part, Scale};
use serde::{Deserialize, Serialize};

use super::{
    first_pass::Extent,
    sample_stats::{BEYOND_SAMPLE, Ranges, SampleStats},
};
use crate::{
    config::{Method, MethodConfig, Tolerance},
    error::MethodError,
    stats::{bounds::Bounds, exact_sum::ExactSum, unit::Unit},
};

/// On the log and logit scales: the largest step, and how far from the origin the clamp lies.
const COARSEST_STEP: f64 = 1.0 / 1024.0;
const FINEST_STEP: f64 = 1.0 / (1 << 24) as f64;
const REACH: f64 = 20.0;

/// The clamp where over 1% of the logits lie beyond that, as those of naive Bayes do. Doubles tell none apart above 36.
const SHARP_LOGITS: (f64, f64) = (-100.0, 36.0);

/// The share of labels that are zero from which a quantile is not put on the log scale.
const MANY_ZEROS: f64 = 0.1;

/// A typical residual spans about this many levels.
const LEVELS_PER_RESIDUAL: f64 = 2048.0;
const IDENTITY_LEVELS: f64 = (1 << 28) as f64;

pub(crate) fn choose_scale(stats: &SampleStats) -> Result<Scale, MethodError> {
    let SampleStats { property, predictions, labels, fitting, .. } = stats;
    let may_be_negative = fitting.values().least < 0.0 || stats.has_negative_truths();
    let asked = match (&stats.config.method, stats.part) {
        (&Method::Cell { levels, range, .. }, Part::First) => {
            return grid_scale(stats.config, levels, range, stats.all.values());
        }
        (&Method::Cell { levels, range, .. }, Part::Risk) => return Ok(risk_grid_scale(stats, levels, range)),
        (_, Part::Risk) => Some(if may_be_negative { Link::Identity } else { Link::Log }),
        (method, _) => method.shifts().and_then(|shifts| shifts.link),
    };
    let values = fitting.values();
    let positive = |value: f64| if value > 0.0 { value } else { f64::NAN };
    let residual = stats.quantile(predictions.iter().zip(labels).map(|(p, y)| positive((p - y).abs())), 0.5);
    let middle = stats.quantile(predictions.iter().copied().map(positive), 0.5);
    // Some groups' quantile may then be zero, which no factor reaches.
    let zeros = labels.iter().filter(|&&label| label == 0.0).count();
    let is_often_zero = !property.has_label_units() && zeros as f64 > MANY_ZEROS * labels.len() as f64;
    let is_positive = fitting.predictions.least > 0.0 && !may_be_negative && !is_often_zero;
    let link = match asked {
        Some(link) => link,
        None if property.is_probability() => Link::Logit,
        // Timestamps are positive too, but their errors are finer than any step on the log scale.
        None if is_positive && (residual == 0.0 || residual / middle > 256.0 * FINEST_STEP) => Link::Log,
        None => Link::Identity,
    };
    let unsuitable = |needs: &str| Err(MethodError::Unsuitable(format!("{needs}; use --link identity")));
    Ok(match link {
        Link::Logit if values.least < 0.0 || values.most > 1.0 => {
            return unsuitable("--link logit needs labels and predictions from 0 to 1");
        }
        Link::Log if stats.part.is_first() && (fitting.labels.least < 0.0 || fitting.predictions.most <= 0.0) => {
            return unsuitable("--link log needs positive predictions and no negative label");
        }
        Link::Logit => {
            let usual = (link.invert(-REACH), link.invert(REACH));
            let is_beyond = |&p: &f64| p > 0.0 && p < 1.0 && (p < usual.0 || p > usual.1);
            let is_sharp = stats.config.method.shifts().is_some()
                && 100 * predictions.iter().filter(|p| is_beyond(p)).count() > predictions.len();
            let clamp = if is_sharp { (link.invert(SHARP_LOGITS.0), link.invert(SHARP_LOGITS.1)) } else { usual };
            Scale { link, origin: 0.0, step: COARSEST_STEP, clamp }
        }
        Link::Log => {
            let middle = [middle, fitting.predictions.most, stats.mean_label]
                .into_iter()
                .find(|&value| value > 0.0)
                .unwrap_or(1.0);
            let origin = libm::log(middle);
            let step = libm::scalbn(1.0, libm::frexp(residual / middle / LEVELS_PER_RESIDUAL).1);
            let highest = if property.is_probability() { 1.0 } else { link.invert(origin + REACH) };
            Scale {
                link,
                origin,
                step: step.clamp(FINEST_STEP, COARSEST_STEP),
                clamp: (link.invert(origin - REACH), highest),
            }
        }
        Link::Identity => {
            let origin = stats.quantile(predictions.iter().copied(), 0.5);
            // A few wild labels must not coarsen the step.
            let usual = Bounds {
                least: stats.quantile(labels.iter().copied(), 0.001),
                most: stats.quantile(labels.iter().copied(), 0.999),
            };
            let Bounds { least, most } =
                Some(usual.with(fitting.predictions)).filter(|usual| usual.least < usual.most).unwrap_or(values);
            let spread = (most - least).max(origin.abs() * 1e-6);
            let step = (residual / LEVELS_PER_RESIDUAL).min(spread / LEVELS_PER_RESIDUAL / 8.0);
            // Nor must predictions that are far too large, since the smooth map will bring them back.
            let of_labels = usual.most - usual.least;
            let is_far_wider = of_labels > 0.0 && spread > 8.0 * of_labels;
            let step = if is_far_wider { step.min(of_labels / LEVELS_PER_RESIDUAL / 8.0) } else { step };
            let step = if spread > 0.0 { step.max(8.0 * spread / IDENTITY_LEVELS) } else { COARSEST_STEP };
            let (low, high) = (origin - IDENTITY_LEVELS * step, origin + IDENTITY_LEVELS * step);
            // What was never negative stays so.
            let low = if may_be_negative { low } else { low.max(0.0) };
            Scale { link, origin, step, clamp: (low, if property.is_probability() { high.min(1.0) } else { high }) }
        }
    })
}

/// The paper's grid: i/(m+1) for i = 1..m, stretched over the range.
fn grid_scale(
    config: &MethodConfig,
    levels: u16,
    range: Option<(f64, f64)>,
    seen: Bounds,
) -> Result<Scale, MethodError> {
    let (low, high) = match range {
        Some(range) => range,
        None if config.property.is_probability() => (0.0, 1.0),
        None if seen.least == seen.most => (seen.least, seen.least + seen.least.abs().max(1.0)),
        None => (seen.least, seen.most),
    };
    if config.property.is_probability() && (low < 0.0 || high > 1.0) {
        return Err(MethodError::Unsuitable("the --range of a probability must lie within 0,1".into()));
    }
    if seen.least < low || seen.most > high {
        return Err(MethodError::Unsuitable(format!(
            "labels and predictions run from {} to {}, outside --range {low},{high}; widen it, or clip them with SQL",
            seen.least, seen.most
        )));
    }
    Ok(grid(levels, low, high))
}

/// From no excess to the largest that the labels' range allows, or that the sample shows.
fn risk_grid_scale(stats: &SampleStats, levels: u16, range: Option<(f64, f64)>) -> Scale {
    let Bounds { least, most } = Bounds::of(&stats.labels).with(Bounds::of(&stats.predictions));
    let (low, high) = range.unwrap_or((stats.first_values.least, stats.first_values.most));
    let largest = stats.config.property.risk().and_then(|risk| risk.largest(high - low));
    let (low, high) = (least.min(0.0), most.min(largest.unwrap_or(most)));
    grid(levels, low, if high > low { high } else { low + f64::EPSILON.sqrt() })
}

fn grid(levels: u16, low: f64, high: f64) -> Scale {
    let step = (high - low) / (f64::from(levels) + 1.0);
    Scale { link: Link::Identity, origin: low, step, clamp: (low + step, low + f64::from(levels) * step) }
}

/// The gaps that are too small to matter.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Tolerated {
    /// In V's units.
    pub gap: f64,
    /// Or this share of the group's mean prediction, if that is more.
    pub share: f64,
}

pub(crate) fn choose_tolerance(stats: &SampleStats, scale: &Scale) -> Tolerated {
    let share = match stats.config.method.tolerance() {
        Some(Tolerance::Percent(percent)) => percent / 100.0,
        Some(Tolerance::Absolute(gap)) => return Tolerated { gap, share: 0.0 },
        None => 0.0,
    };
    // Risks span orders of magnitude, and a calm group's must not drown in the others'.
    if stats.part == Part::Risk && scale.link == Link::Log {
        let calm = stats.quantile(stats.labels.iter().map(|&score| if score > 0.0 { score } else { f64::NAN }), 0.1);
        return Tolerated { gap: share * calm.max(stats.mean_label / 1e6).min(stats.mean_label / 100.0), share };
    }
    let base = stats.property.tolerance_base(stats.mean_label).unwrap_or_else(|| {
        let identified = stats.property.identify_all(&stats.predictions, &stats.labels);
        // At the truth both are half the mean of |V|. Far from it, one can be huge.
        let [above, below] =
            [1.0, -1.0].map(|side| ExactSum::of(identified.iter().map(|value| (side * value).max(0.0))));
        above.min(below) / identified.len() as f64
    });
    Tolerated { gap: share * base, share: 0.0 }
}

/// A unit for each lane of sums over the rows of `extent`, whose weights are divided by `mean_weight`.
pub(crate) fn choose_units(
    stats: &SampleStats,
    scale: &Scale,
    ranges: Ranges,
    extent: &Extent,
    mean_weight: f64,
) -> Vec<Unit> {
    let SampleStats { config, property, .. } = *stats;
    let Bounds { least, most } = match config.method {
        Method::Cell { .. } => ranges.values().with(Bounds { least: scale.clamp.0, most: scale.clamp.1 }),
        _ if property.is_probability() => Bounds { least: 0.0, most: 1.0 },
        _ => ranges.values(),
    };
    let identified = property.identify_all(&stats.predictions, &stats.labels);
    let (least, most) = (least - scale.gain(least), most + scale.gain(most));
    let gap = match stats.is_custom() {
        true => BEYOND_SAMPLE * identified.iter().fold(0.0, |most, value| value.abs().max(most)),
        false => property.identify(most, least).abs().max(property.identify(least, most).abs()),
    };
    let gain = scale.gain(if scale.link == Link::Logit { 0.5 } else { most });
    let slope = if property.has_label_units() { gain } else { gap };
    // Sizing for every row at the extreme would leave no digits for the typical row of heavy-tailed labels.
    let typical = ExactSum::of(identified.iter().map(|value| value * value)) / identified.len() as f64;
    let square = match property.variance(most) {
        Some(_) => gap * gap,
        None => (typical * 65536.0).clamp(gap * gap / 65536.0, gap * gap),
    };

    let (total, heaviest) = (extent.weight.value() / mean_weight, extent.weights.most / mean_weight);
    let second = if config.has_sampling_weights() { heaviest } else { 1.0 };
    let unit = |mean: f64, term: f64| Unit::new(total * mean, heaviest * term);
    let mut units = vec![unit(gap, gap), unit(1.0, 1.0), unit(slope, slope), unit(second * square, second * gap * gap)];
    if config.has_sampling_weights() {
        units.extend([unit(second, second), Unit::new(extent.rows as f64, extent.rows as f64)]);
    }
    units
}
