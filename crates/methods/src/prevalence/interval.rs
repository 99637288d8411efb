//! An estimate's interval. `docs/prevalence.md` gives the reasoning.
//!
//! Each table of the support reweights the fitting rows to the mix of the unlabelled ones. That gives the model's gap
//! on such a mix, and the variance with which the fitting rows could tell it.

use std::collections::BTreeMap;

use levelset_model::Support;
use serde::Serialize;

use super::sums::{ValueSums, Weighting, value};

/// Figures that need the model's support are null without it.
#[derive(Clone, Debug, Serialize)]
pub struct Estimate {
    pub estimate: f64,
    /// The ends of the 95% interval.
    pub lower: Option<f64>,
    pub upper: Option<f64>,
    /// The mean prediction before calibration.
    pub raw_mean: f64,
    /// From the labels that these rows happen to have.
    pub chance_standard_error: f64,
    /// From the labels that the fitting rows happened to have.
    pub model_standard_error: Option<f64>,
    /// The share of rows in a group that had no fitting row.
    pub unseen_share: Option<f64>,
}

/// The normal curve's 97.5% point.
const Z: f64 = 1.959964;

#[derive(Clone, Copy, Default)]
struct Reweighted {
    gap: f64,
    variance: f64,
}

struct ModelError {
    /// The least and greatest that the estimate may be too high by, before noise. They lie either side of 0.
    gaps: (f64, f64),
    variance: f64,
}

pub(super) fn estimate(sums: &ValueSums, support: Option<&Support>, weighting: Weighting) -> Estimate {
    let [weight, calibrated, raw, spread, squares, calibrated_squares] = sums.totals.map(value);
    // A value of `--per` may have weights that are too small beside the others' to register.
    let weight = weight.max(1e-100);
    let estimate = calibrated / weight;
    let scatter = match weighting.is_sampling {
        // A sample also varies in which rows it drew: Σ w²·E(y − estimate)².
        true => (calibrated_squares * (1.0 - 2.0 * estimate) + squares * estimate * estimate).max(0.0),
        false => spread / weighting.unit,
    };
    let chance_variance = scatter / (weight * weight) * support.map_or(1.0, |support| support.tables[0].inflation);
    let model = support.map(|support| model_error(&reweight(sums, support, weight), support));
    let end = |side: f64| {
        let ModelError { gaps: (least, greatest), variance } = model.as_ref()?;
        let error = (variance + chance_variance).sqrt().max(1e-100);
        let trials = (estimate * (1.0 - estimate) / (error * error)).max(0.5 / error);
        Some(wilson(estimate - if side < 0.0 { greatest } else { least }, trials, side))
    };
    Estimate {
        estimate,
        lower: end(-1.0).map(|lower| lower.min(estimate)),
        upper: end(1.0).map(|upper| upper.max(estimate)),
        raw_mean: raw / weight,
        chance_standard_error: chance_variance.sqrt(),
        model_standard_error: model.as_ref().map(|model| model.variance.sqrt()),
        unseen_share: support.map(|_| value(sums.unseen) / weight),
    }
}

fn reweight(sums: &ValueSums, support: &Support, total_weight: f64) -> Vec<Reweighted> {
    let mut tables = vec![Reweighted::default(); support.tables.len()];
    for (&(index, cell), sums) in &sums.cells {
        let (table, [weight, spread]) = (&support.tables[index as usize], sums.map(value));
        let (share, rows) = (weight / total_weight, table.rows[cell as usize] as f64);
        // Few rows cannot show that events are rarer than one among them; no rows count as one toss of a coin.
        let row_variance = (spread / weight + (rows + 1.0).recip()).min(0.25);
        tables[index as usize].gap += share * table.gap(cell as usize);
        tables[index as usize].variance += share * share * row_variance / rows.max(1.0);
    }
    tables
}

/// Adds what each column's shift adds to no shift, and what each pair's adds to its columns'. That is exact for
/// independent columns, and too much for ones that move together.
fn model_error(reweighted: &[Reweighted], support: &Support) -> ModelError {
    let all = reweighted[0];
    let mut variance = all.variance * support.tables[0].inflation;
    let mut added_by_column = BTreeMap::new();
    let mut summed_gap = all.gap;
    for (table, own) in support.tables.iter().zip(reweighted).skip(1) {
        let explained: f64 = table.axes.iter().filter_map(|axis| added_by_column.get(&axis.column)).sum();
        let added = (own.variance - all.variance - explained).max(0.0);
        variance += added * table.inflation;
        if let [axis] = &table.axes[..] {
            added_by_column.insert(axis.column, added);
            summed_gap += own.gap - all.gap;
        }
    }
    let gaps = reweighted.iter().map(|table| table.gap).chain([summed_gap]);
    ModelError { gaps: gaps.fold((0.0, 0.0), |(least, greatest), gap| (gap.min(least), gap.max(greatest))), variance }
}

/// An end of Wilson's score interval, which leans away from 0 and 1 as rare events need. `side` is −1 or 1.
fn wilson(share: f64, trials: f64, side: f64) -> f64 {
    let (share, pull) = (share.clamp(0.0, 1.0), Z * Z / trials);
    let reach = (pull * share * (1.0 - share) + pull * pull / 4.0).sqrt();
    ((share + pull / 2.0 + side * reach) / (1.0 + pull)).clamp(0.0, 1.0)
}
