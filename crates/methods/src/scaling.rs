//! The scale of levels and the units of sums, chosen from the profile.

use levelset_model::{Link, Scale};

use crate::{
    Design, Method, MethodError, Profile, buckets,
    exact::ExactSum,
    profile::{Bounds, Extent},
    tables::Unit,
};

/// On the log and logit scales: the largest step, and how far from the origin the clamp lies.
const COARSEST_STEP: f64 = 1.0 / 1024.0;
const FINEST_STEP: f64 = 1.0 / (1 << 24) as f64;
const REACH: f64 = 20.0;

/// A typical residual spans about this many levels.
const LEVELS_PER_RESIDUAL: f64 = 2048.0;
const IDENTITY_LEVELS: f64 = (1 << 28) as f64;

pub(crate) fn choose_scale(design: &Design, profile: &Profile, all: &Extent) -> Result<Scale, MethodError> {
    let fitting = &profile.folds[0];
    let asked = match design.method {
        Method::Cell { levels, range, .. } => return grid_scale(design, levels, range, all.values()),
        Method::Span { link, .. } => link,
    };
    let values = fitting.values();
    let (rows, counts) = (&profile.sample.rows, profile.sample.counts(design));
    let median = |values: &mut dyn Iterator<Item = f64>| buckets::quantile(&buckets::distinct(values, &counts), 0.5);
    let positive = |value: f64| if value > 0.0 { value } else { f64::NAN };
    let residual = median(&mut rows.iter().map(|row| positive((row.prediction - row.label).abs())));
    let middle = median(&mut rows.iter().map(|row| positive(row.prediction)));
    let is_positive = fitting.predictions.least > 0.0 && fitting.labels.least >= 0.0;
    let link = match asked {
        Some(link) => link,
        None if design.property.is_probability() => Link::Logit,
        // Timestamps are positive too, but their errors are finer than any step on the log scale.
        None if is_positive && (residual == 0.0 || residual / middle > 256.0 * FINEST_STEP) => Link::Log,
        None => Link::Identity,
    };
    let unsuitable = |needs: &str| Err(MethodError::Unsuitable(format!("{needs}; use --link identity")));
    Ok(match link {
        Link::Logit if values.least < 0.0 || values.most > 1.0 => {
            return unsuitable("--link logit needs labels and predictions from 0 to 1");
        }
        Link::Log if fitting.labels.least < 0.0 || fitting.predictions.most <= 0.0 => {
            return unsuitable("--link log needs positive predictions and no negative label");
        }
        Link::Logit => {
            Scale { link, origin: 0.0, step: COARSEST_STEP, clamp: (link.invert(-REACH), link.invert(REACH)) }
        }
        Link::Log => {
            let middle = if middle > 0.0 { middle } else { fitting.predictions.most };
            let origin = libm::log(middle);
            let step = libm::scalbn(1.0, libm::frexp(residual / middle / LEVELS_PER_RESIDUAL).1);
            let highest = if design.property.is_probability() { 1.0 } else { link.invert(origin + REACH) };
            Scale {
                link,
                origin,
                step: step.clamp(FINEST_STEP, COARSEST_STEP),
                clamp: (link.invert(origin - REACH), highest),
            }
        }
        Link::Identity => {
            let origin = median(&mut rows.iter().map(|row| row.prediction));
            // A few wild labels must not coarsen the step.
            let labels = buckets::distinct(rows.iter().map(|row| row.label), &counts);
            let usual = Bounds { least: buckets::quantile(&labels, 0.001), most: buckets::quantile(&labels, 0.999) };
            let Bounds { least, most } =
                Some(usual.with(fitting.predictions)).filter(|usual| usual.least < usual.most).unwrap_or(values);
            let spread = (most - least).max(origin.abs() * 1e-6);
            let step = (residual / LEVELS_PER_RESIDUAL).min(spread / LEVELS_PER_RESIDUAL / 8.0);
            let step = if spread > 0.0 { step.max(8.0 * spread / IDENTITY_LEVELS) } else { COARSEST_STEP };
            let (low, high) = (origin - IDENTITY_LEVELS * step, origin + IDENTITY_LEVELS * step);
            // What was never negative stays so.
            let low = if values.least >= 0.0 { low.max(0.0) } else { low };
            Scale {
                link,
                origin,
                step,
                clamp: (low, if design.property.is_probability() { high.min(1.0) } else { high }),
            }
        }
    })
}

/// The paper's grid: i/(m+1) for i = 1..m, stretched over the range.
fn grid_scale(design: &Design, levels: u16, range: Option<(f64, f64)>, seen: Bounds) -> Result<Scale, MethodError> {
    let (low, high) = match range {
        Some(range) => range,
        None if design.property.is_probability() => (0.0, 1.0),
        None if seen.least == seen.most => (seen.least, seen.least + seen.least.abs().max(1.0)),
        None => (seen.least, seen.most),
    };
    if design.property.is_probability() && (low < 0.0 || high > 1.0) {
        return Err(MethodError::Unsuitable("the --range of a probability must lie within 0,1".into()));
    }
    if seen.least < low || seen.most > high {
        return Err(MethodError::Unsuitable(format!(
            "labels and predictions run from {} to {}, outside --range {low},{high}; widen it, or clip them with SQL",
            seen.least, seen.most
        )));
    }
    let step = (high - low) / (f64::from(levels) + 1.0);
    Ok(Scale { link: Link::Identity, origin: low, step, clamp: (low + step, low + f64::from(levels) * step) })
}

/// A unit for each lane of sums over the rows of `extent`, whose weights are divided by `mean_weight`.
pub(crate) fn choose_units(
    design: &Design,
    profile: &Profile,
    scale: &Scale,
    extent: &Extent,
    mean_weight: f64,
) -> Vec<Unit> {
    let property = &design.property;
    let Bounds { least, most } = match design.method {
        Method::Cell { .. } => extent.values().with(Bounds { least: scale.clamp.0, most: scale.clamp.1 }),
        _ if property.is_probability() => Bounds { least: 0.0, most: 1.0 },
        _ => extent.values(),
    };
    let (least, most) = (least - scale.step, most + scale.step);
    let gap = property.identify(most, least).abs().max(property.identify(least, most).abs());
    let gain = scale.gain(if scale.link == Link::Logit { 0.5 } else { most });
    let slope = if property.has_label_units() { gain } else { 1.0 };
    // Sizing for every row at the extreme would leave no digits for the typical row of heavy-tailed labels.
    let squares = profile.sample.rows.iter().map(|row| property.identify(row.prediction, row.label).powi(2));
    let typical = ExactSum::of(squares) / profile.sample.rows.len() as f64;
    let square = match property.variance(most) {
        Some(_) => gap * gap,
        None => (typical * 65536.0).clamp(gap * gap / 65536.0, gap * gap),
    };

    let (total, heaviest) = (extent.weight.value() / mean_weight, extent.weights.most / mean_weight);
    let second = if design.has_sampling_weights() { heaviest } else { 1.0 };
    let unit = |mean: f64, term: f64| Unit::new(total * mean, heaviest * term);
    let mut units = vec![unit(gap, gap), unit(1.0, 1.0), unit(slope, slope), unit(second * square, second * gap * gap)];
    if design.has_sampling_weights() {
        units.extend([unit(second, second), Unit::new(extent.rows as f64, extent.rows as f64)]);
    }
    units
}
