//! A full pass over the rows, with its figures recorded.

use super::progress::Progress;
use crate::aggregate::{
    group_sums::{Banding, GroupSums},
    part::PartContext,
    statistic::Aggregator,
    tables::Tables,
};

/// A full pass, noted in the history. It gives the fitting sums by band and, under a split key, by cluster.
pub(crate) fn sum_and_check<A: Aggregator>(
    context: PartContext,
    banding: Banding,
    progress: &mut Progress,
    aggregator: &mut A,
) -> Result<(Tables, Option<Tables>), A::Error> {
    sum_and_check_round(context, banding, progress.rounds.len(), progress, aggregator)
}

/// The same after only this many of the rounds. No later one may have been checked.
pub(crate) fn sum_and_check_round<A: Aggregator>(
    context: PartContext,
    banding: Banding,
    round: usize,
    progress: &mut Progress,
    aggregator: &mut A,
) -> Result<(Tables, Option<Tables>), A::Error> {
    let (rounds, as_logged) =
        (&progress.rounds[..round], banding.as_logged || (round == 0 && context.config.is_monotone()));
    let (edges, banding) = (banding.edges.clone(), Banding { as_logged, ..banding });
    let with_losses = progress.history.lacks_check(context.spec.part, round);
    let mut sums = aggregator.aggregate(rounds, &GroupSums { spec: context.spec.clone(), banding, with_losses })?;
    let clusters = sums.clusters.take().map(|clusters| clusters.into_sets(context.family)).transpose()?;
    let exact = progress.history.record(context, rounds, sums)?;
    progress.note_support(context, round, &edges, &exact, clusters.as_ref());
    Ok((exact, clusters))
}
