//! The pass of the forward check: each of its models, and the input, on the periods after that model's cut.

use levelset_model::{Code, Level, Part, bands_of, period::Period, selection::positions, simd::Wide};
use serde::{Deserialize, Serialize};

use crate::{
    aggregate::{
        encoder::Encoder, losses::LossSums, part::PartSpec, statistic::Statistic, tables::Tables,
        trial_rounds::TrialRounds,
    },
    profile::resolved::ResolvedPart,
    rows::{block::EncodedRows, folds::Fold},
    stats::weights::weighted,
};

/// Asks for [`Scores`] of the input, and then of the models.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ForwardSums {
    /// Each model, with the first and last period that it is scored on.
    pub(super) models: Vec<(TrialRounds, Period, Period)>,
    /// The scored periods at which a new cluster starts. A cluster is one period, unless they are very many.
    pub(super) cluster_edges: Vec<Period>,
    /// For each part, the levels at which a new band starts.
    pub(super) edges: Vec<Vec<Level>>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Scores {
    /// For each model's periods.
    pub losses: Vec<LossSums>,
    /// For each part: Σ wV and Σ w over all scored rows, by group and band.
    pub gaps: Vec<Tables>,
}

impl ForwardSums {
    fn add(&self, scores: &mut Scores, model: usize, encoder: &Encoder, rows: &EncodedRows, as_logged: bool) {
        let (resolved, outputs) = (&encoder.resolved, encoder.outputs(rows, as_logged));
        scores.losses[model].add(resolved, rows, &outputs, true);
        let classes: Vec<_> = resolved.family.views.iter().map(|view| view.classify(&rows.codes)).collect();
        for ((part, gaps), edges) in [Part::First, Part::Risk].into_iter().zip(&mut scores.gaps).zip(&self.edges) {
            let spec = PartSpec::of(part);
            let rows = encoder.part_rows_from(&spec, rows.clone(), outputs.clone());
            let identified = encoder.context(&spec).property.identify_all(&rows.outputs, &rows.labels);
            let bands: Vec<Code> = bands_of(&rows.levels(), edges);
            gaps.add(
                &resolved.family.cover.grids,
                &classes,
                &bands,
                &[&weighted(identified, &rows.weights), &rows.weights],
            );
        }
    }
}

impl Statistic for ForwardSums {
    const NAME: &'static str = "ForwardSums";
    type Partial = [Scores; 2];

    fn uses(&self, fold: Fold) -> bool {
        fold == Fold::Fit
    }

    fn empty(&self, encoder: &Encoder) -> [Scores; 2] {
        let resolved = &encoder.resolved;
        let tables = |(part, edges): (&ResolvedPart, &Vec<Level>)| {
            Tables::new(&resolved.family.cover.grids, edges.len() + 1, &part.holdout_units[..2])
        };
        std::array::from_fn(|_| Scores {
            losses: self.models.iter().map(|_| LossSums::default()).collect(),
            gaps: resolved.parts.iter().zip(&self.edges).map(tables).collect(),
        })
    }

    fn update(&self, [before, after]: &mut [Scores; 2], encoder: &Encoder, rows: EncodedRows) {
        for (model, &(ref rounds, first, last)) in self.models.iter().enumerate() {
            let is_scored = rows.periods.iter().map(move |&period| u8::from((period >= first) & (period <= last)));
            let members = positions(is_scored.collect_wide());
            if members.is_empty() {
                continue;
            }
            let mut rows = rows.gather(&members);
            rows.clusters = bands_of(&rows.periods, &self.cluster_edges);
            self.add(before, model, encoder, &rows, true);
            rounds.advance(encoder, &mut rows);
            self.add(after, model, encoder, &rows, false);
        }
    }

    fn merge(partial: &mut [Scores; 2], other: [Scores; 2]) {
        for (scores, other) in partial.iter_mut().zip(&other) {
            scores.losses.iter_mut().zip(&other.losses).for_each(|(losses, other)| losses.merge(other));
            scores.gaps.iter_mut().zip(&other.gaps).for_each(|(gaps, other)| gaps.merge(other));
        }
    }
}
