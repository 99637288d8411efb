//! Whether `boost` would do much better than `span` has done.

use levelset_model::{Patch, Round, Scale};

use super::{
    LOOSENINGS,
    chain::{Chain, Settings},
    typical_terms,
};
use crate::{
    aggregate::{encoded_sample::EncodedSample, encoder::Encoder, part::PartSpec},
    error::MethodError,
    fit::span,
    fit::tuning::boost::{CLEAR_GAIN, PATCHWORK, PROBE_GAIN, PROBE_RATE, PROBE_TREES},
    stats::weights::weighted,
};

/// Three quarters of them teach, and the others judge.
const ROWS: usize = 1 << 13;

/// Whether many patches of groups go by the level. It then stands in for columns that no group crosses.
pub(crate) fn is_patchwork(rounds: &[Round], scale: &Scale, fitting_rows: u64) -> bool {
    let all = scale.level_range();
    let goes_by_level = |patch: &&Patch| !patch.when.is_empty() && (patch.levels != all || patch.slope != 0.0);
    let patches = rounds
        .iter()
        .filter(|round| round.part.is_first())
        .flat_map(|round| &round.patches)
        .filter(goes_by_level)
        .count() as u64;
    patches >= PATCHWORK.0 && patches * PATCHWORK.1 >= fitting_rows
}

/// Whether a few quick trees, in place of the groups' patches, have a lower loss than the fit's `rounds`.
pub(crate) fn trees_would_help(
    encoder: &Encoder,
    sample: &EncodedSample,
    rounds: &[Round],
) -> Result<bool, MethodError> {
    let (spec, sample) = (PartSpec::default(), &mut sample.first(ROWS));
    let map = rounds.iter().take(1).filter(|round| round.patches.iter().all(|patch| patch.when.is_empty())).count();
    let (context, rows) = (encoder.context(&spec), encoder.part_rows(&spec, sample.after(encoder, &rounds[..map])?));
    let fitted = encoder.part_rows(&spec, sample.after(encoder, rounds)?);
    let (counts, window) = (sample.counts.clone(), sample.window(&rows, context.scale));
    let (teaching, loosenings) =
        (3 * counts.len() / 4, span::loosenings_for(context.scale, &rows.shifts).max(LOOSENINGS));
    let Some(units) = typical_terms(context, &rows, &counts, window).filter(|_| teaching > 0 && !rows.codes.is_empty())
    else {
        return Ok(false);
    };
    let max_shift = span::max_shift(context.scale, loosenings).unwrap_or(1 << 29);
    let mut chain =
        Chain::new(Settings { context, window, max_shift, units, rate: PROBE_RATE }, rows, counts, None, teaching);
    let before =
        weighted(context.property.loss_all(&fitted.outputs, &fitted.labels), &fitted.weights).split_off(teaching);
    chain.begin_round();
    (0..PROBE_TREES).for_each(|number| _ = chain.grow(number, false));
    let gains: Vec<f64> = before.iter().zip(chain.validation_losses()).map(|(before, after)| before - after).collect();
    let (gain, squares) = (gains.iter().sum::<f64>(), gains.iter().map(|gain| gain * gain).sum::<f64>());
    Ok(gain > PROBE_GAIN * before.iter().sum::<f64>() && gain > CLEAR_GAIN * squares.sqrt())
}
