//! Sentences for people on what a fit could not do.

use levelset_model::{Part, Risk, describe_group};

use super::{check::Verdict, fitter::Fitter, stages::Stages, time::report::time_notes};
use crate::{
    aggregate::{encoder::Encoder, part::PartSpec},
    profile::{columns::Pooled, family::MIN_GROUP_ROWS},
    rows::block::EncodedRows,
    stats::exact_sum::ExactSum,
};

/// With fewer independent units than this, finding nothing says little.
const FEW_UNITS: f64 = 30.0;

/// A risk that rests on fewer rows is known to worse than 10%.
const FEW_RISK_ROWS: f64 = 100.0;

const MOST_FALL: f64 = 1e4;

pub(crate) fn on_pooled(Pooled { column, values_kept, share_of_rows }: &Pooled) -> String {
    let percent = 100.0 * share_of_rows;
    format!(
        "`{column}` has too many values: the {values_kept} most frequent are kept, and {percent:.1}% of rows are pooled."
    )
}

pub(crate) fn on_fit(fitter: &Fitter, outcome: Verdict) -> Vec<String> {
    let Fitter { stages: Stages { encoder, progress, cells, .. }, fold_rows, .. } = fitter;
    let config = &encoder.resolved.config;
    let pooled = encoder.resolved.pooled.iter().map(on_pooled).chain(encoder.resolved.fences.notes());
    if let Some((time, timeline)) = config.time.as_ref().zip(fitter.timeline.as_ref()) {
        return pooled.chain(time_notes(time, timeline, outcome)).collect();
    }
    let shortfalls: Vec<String> = (progress.parts.iter().zip([None, config.property.risk()]))
        .filter_map(|(part, risk)| {
            Some(risk.map_or(String::new(), |risk| format!("For the {}: ", risk.name())) + part.shortfall.as_ref()?)
        })
        .collect();
    let is_calibrated = outcome == Verdict::NothingToPatch && cells.is_empty() && shortfalls.is_empty();
    let verdict = match outcome {
        _ if is_calibrated => {
            Some("No group is off by more than chance and the tolerance allow, so the model changes nothing.")
        }
        Verdict::NoRoundHelped if progress.cross_validated.is_some() => {
            Some("The patches did not lower the loss in cross-validation, so the model changes nothing.")
        }
        Verdict::Unconfirmed => Some(
            "Fits on a sample showed no gain, so none is claimed. The model holds what all rows show; --holdout 0.2 checks it.",
        ),
        Verdict::Improved
            if let Some((_, folds)) = progress.cross_validated.as_ref().filter(|(_, folds)| folds.folds > 0) =>
        {
            folds
                .is_sampled
                .then_some("The gain is that of fits on a sample. The model saw all rows, so it may gain more.")
        }
        Verdict::NoRoundHelped => Some("No round lowered the loss, so the model changes nothing."),
        Verdict::WorseOnHoldout => {
            Some("The best round was clearly worse on held-out rows, so the model changes nothing.")
        }
        Verdict::Improved if config.holdout == 0.0 && fold_rows[1] + fold_rows[2] == 0 => {
            Some("Nothing was held out, so the gain is unchecked.")
        }
        Verdict::Improved if fold_rows[1].min(fold_rows[2]) == 0 => {
            Some("Too few rows were held out to check the gain.")
        }
        _ => None,
    };
    let doubt = progress.independent_units.filter(|&units| is_calibrated && units < FEW_UNITS);
    let doubt = doubt.map(|units| format!(" That says little: the rows are worth only {units:.0} independent ones."));
    pooled.chain(verdict.map(|verdict| verdict.to_owned() + &doubt.unwrap_or_default())).chain(shortfalls).collect()
}

/// `sample` has been through the published rounds.
pub(crate) fn on_risk(encoder: &Encoder, sample: EncodedRows) -> Vec<String> {
    let Some(risk) = encoder.resolved.config.property.risk() else { return Vec::new() };
    let (spec, name, mut notes) = (PartSpec::of(Part::Risk), risk.name(), Vec::new());
    let (context, rows) = (encoder.context(&spec), encoder.part_rows(&spec, sample));
    let scores = || rows.labels.iter().zip(&rows.weights).map(|(score, weight)| (score * weight).abs());
    let (total, squares) = (ExactSum::of(scores()), ExactSum::of(scores().map(|score| score * score)));
    let sign =
        if matches!(risk, Risk::Cvar { .. }) { "lies beyond the quantile" } else { "differs from its prediction" };
    if total == 0.0 {
        return vec![format!("No sampled label {sign}, so the data show no risk to calibrate the {name} to.")];
    }
    let effective = total * total / squares;
    if effective < FEW_RISK_ROWS && !encoder.resolved.config.has_counts() {
        notes.push(format!(
            "Tail rows are few or heavy: in the sample the {name} rests on about {effective:.0} of them, so it is uncertain by {:.0}% or more.",
            100.0 / effective.sqrt()
        ));
    }

    let (first, typical) =
        (encoder.resolved.parts[0].tolerated.gap, total / ExactSum::of(rows.weights.iter().copied()));
    if matches!(risk, Risk::Variance | Risk::Variantile { .. }) && first * first > 0.25 * typical {
        notes.push(format!(
            "The tolerance of the first part is large beside the labels' spread, and a gap left within it adds to the {name}. \
             Give a smaller --tolerance."
        ));
    }

    let mut barren = Vec::new();
    for (set, grid) in context.family.grouping_sets.iter().enumerate().filter(|(_, grid)| grid.axes.len() == 1) {
        let mut seen = vec![(0.0, false); grid.cells()];
        for (&class, &score) in context.family.views[grid.axes[0].view].classify(&rows.codes).iter().zip(&rows.labels) {
            let (members, has_score) = &mut seen[usize::from(class)];
            (*members, *has_score) = (*members + 1.0, *has_score || score != 0.0);
        }
        let cells = context.family.named_cells(set, context.columns).into_iter().filter(|&cell| !seen[cell].1);
        barren.extend(cells.map(|cell| (seen[cell].0, set, cell)).filter(|(members, ..)| *members >= MIN_GROUP_ROWS));
    }
    if let Some(&(_, set, cell)) = barren.iter().max_by(|a, b| a.0.total_cmp(&b.0)) {
        let largest = describe_group(
            &context.family.conditions(&context.family.group_at(set, cell), context.columns),
            context.columns,
        );
        notes.push(format!(
            "Groups in which no sampled label {sign}, so that their {name} is unchecked: {}, such as {largest}.",
            barren.len()
        ));
    }
    notes
}

/// The sums of a user's V are sized from its values at the input. `samples` are before and after the published rounds.
pub(crate) fn on_custom(encoder: &Encoder, samples: [EncodedRows; 2]) -> Option<String> {
    let [before, after] = samples.map(|sample| {
        let rows = encoder.part_rows(&PartSpec::of(Part::First), sample);
        let identified = encoder.resolved.config.property.identify_all(&rows.outputs, &rows.labels);
        ExactSum::of(identified.iter().map(|value| value * value)).sqrt()
    });
    (before > MOST_FALL * after && after > 0.0).then(|| {
        "The input was so far off that the sums of V lost their digits, and gaps may remain. Fit again on this model's output.".to_owned()
    })
}
