//! The smooth map of a fit over time, which must stand out from the luck of the periods.

use levelset_model::{Level, Part, Round, bands_of, selection::gather};

use super::timeline::Timeline;
use crate::{
    aggregate::{encoded_sample::EncodedSample, encoder::Encoder, part::PartSpec},
    error::MethodError,
    fit::curve,
};

/// From the sample's rows in the first `blocks`, each of which is a cluster. Only the first part gets one.
pub(super) fn of_first_blocks(
    encoder: &Encoder,
    sample: &mut EncodedSample,
    timeline: &Timeline,
    part: Part,
    blocks: usize,
) -> Result<Option<Round>, MethodError> {
    if !part.is_first() {
        return Ok(None);
    }
    let (spec, mut all) = (PartSpec::of(part), sample.after(encoder, &[])?.truncated(sample.enough()));
    all.clusters = bands_of(&all.periods, &timeline.edges);
    let kept: Vec<u32> =
        (0..).zip(&all.clusters).filter(|(_, block)| usize::from(**block) < blocks).map(|(row, _)| row).collect();
    let (context, rows) = (encoder.context(&spec), encoder.part_rows(&spec, all.gather(&kept)));
    let window = sample.window(&rows, context.scale);
    // The shrunk shifts mend a mild error better, since they follow changes.
    let is_large = |round: &Round| {
        let shift = |&level: &Level| {
            let patch = round.patches.iter().find(|patch| (patch.levels.0..=patch.levels.1).contains(&level));
            patch.map_or(0.0, |patch| f64::from(patch.shift_at(level)))
        };
        rows.input_levels.iter().map(|level| shift(level).powi(2)).sum::<f64>() > window * window * kept.len() as f64
    };
    Ok(curve::fit(context, &rows, &gather(&sample.counts, &kept), window).filter(is_large))
}
