//! The smooth map of a fit over time, which must stand out from the luck of the periods.

use levelset_model::{Part, Round, bands_of, selection::gather};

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
    // The shrunk shifts mend a shift, or a mild slope, better, since they follow changes.
    Ok(curve::fit(context, &rows, &gather(&sample.counts, &kept), window)
        .filter(|round| curve::moves(round, &rows).1 > window))
}
