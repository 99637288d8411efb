//! `boost` over time: its trees follow the shrunk round, and stop when they no longer help on other periods.

use levelset_model::{Code, Level, Part, Round, bands_of, selection::gather};

use super::{
    panel::{Panel, Reading},
    timeline::Timeline,
};
use crate::{
    aggregate::{
        encoded_sample::EncodedSample, encoder::Encoder, part::PartSpec, statistic::Aggregator, terms::Terms,
        trial_rounds::TrialRounds,
    },
    fit::{
        boost::{self, Teaching, stopping::TREE_FOLDS},
        progress::{Progress, Stepped},
    },
    rows::block::EncodedRows,
};

/// A round of trees on all periods, added to the job's own rounds.
pub(super) fn step<A: Aggregator>(
    encoder: &Encoder,
    sample: &mut EncodedSample,
    timeline: &Timeline,
    part: Part,
    progress: &mut Progress,
    aggregator: &mut A,
) -> Result<Stepped, A::Error> {
    let (spec, rows) = (PartSpec::of(part), sample.after(encoder, &progress.rounds)?);
    let teaching = teaching(encoder, sample, &spec, rows, timeline, timeline.blocks());
    boost::grow(encoder.context(&spec), teaching, progress, aggregator)
}

/// All the rounds of trees for the first `blocks`, after the `earlier` rounds. They come from the sample alone.
pub(super) fn of_first_blocks<A: Aggregator>(
    encoder: &Encoder,
    sample: &mut EncodedSample,
    timeline: &Timeline,
    (part, earlier): (Part, Vec<Round>),
    blocks: usize,
    aggregator: &mut A,
) -> Result<Vec<Round>, A::Error> {
    let (spec, mut rows, mut progress) = (PartSpec::of(part), sample.after(encoder, &[])?, Progress::default());
    TrialRounds::new(encoder, earlier)?.advance(encoder, &mut rows);
    loop {
        let teaching =
            Teaching { is_all_rows: true, ..teaching(encoder, sample, &spec, rows.clone(), timeline, blocks) };
        let stepped = boost::grow(encoder.context(&spec), teaching, &mut progress, aggregator)?;
        match (stepped, progress.rounds.last()) {
            (Stepped::Going, Some(round)) => encoder.compile(round)?.advance(&mut rows.codes, &mut rows.tracks),
            _ => return Ok(progress.rounds),
        }
    }
}

/// The sample's rows in the first `blocks`, with each block as a cluster and its overall shock taken out.
fn teaching(
    encoder: &Encoder,
    sample: &EncodedSample,
    spec: &PartSpec,
    rows: EncodedRows,
    timeline: &Timeline,
    blocks: usize,
) -> Teaching {
    let (context, all) = (encoder.context(spec), Teaching::new(encoder, sample, spec, rows));
    let block_of = bands_of(&all.rows.periods, &timeline.edges);
    let kept: Vec<u32> =
        (0..).zip(&block_of).filter(|(_, block)| usize::from(**block) < blocks).map(|(row, _)| row).collect();
    let (mut rows, block_of) = (all.rows.gather(&kept), gather(&block_of, &kept));

    let identified = context.property.identify_all(&rows.outputs, &rows.labels);
    let terms = Terms::new(context, &rows.outputs, &rows.labels, &rows.weights, identified, all.window);
    let mut sums = vec![[0.0; 3]; blocks];
    for (row, &block) in block_of.iter().enumerate() {
        let own = [terms.gaps[row], terms.slopes[row], terms.variances[row]];
        sums[usize::from(block)].iter_mut().zip(own).for_each(|(sum, term)| *sum += term);
    }
    let mean = sums.iter().map(|[gap, ..]| gap).sum::<f64>() / sums.iter().map(|[_, slope, _]| slope).sum::<f64>();
    let reading = |&[gap, slope, variance]: &[f64; 3]| match slope > 0.0 && variance > 0.0 {
        true => Reading { shift: mean - gap / slope, precision: slope * slope / variance },
        false => Reading::default(),
    };
    let panel = Panel { periods: blocks, readings: sums.iter().map(reading).collect() };
    let shocks = panel.shocks(panel.shock_variance());
    let shocks: Vec<Level> = block_of.iter().map(|&block| shocks[usize::from(block)].round() as Level).collect();
    // Moving the inputs, and not the shifts, leaves alone the levels that trees split on.
    rows.inputs = context.output.outputs(&rows.inputs, &rows.input_levels, &shocks);
    rows.outputs = context.output.outputs(&rows.inputs, &rows.input_levels, &rows.shifts);

    // Neighbouring periods share shocks, so each fold is a run of blocks. The first fold is the latest.
    let run = blocks.div_ceil(TREE_FOLDS);
    let cluster = |block: &Code| {
        let age = blocks - 1 - usize::from(*block);
        (age / run + TREE_FOLDS * (age % run)) as Code
    };
    rows.clusters = block_of.iter().map(cluster).collect();
    let other_levels = all.other_levels.as_ref().map(|levels| gather(levels, &kept));
    Teaching { rows, counts: gather(&all.counts, &kept), other_levels, ..all }
}
