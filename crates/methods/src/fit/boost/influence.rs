//! What a model's rounds and columns do to the sample's predictions.

use std::sync::Arc;

use levelset_model::{Part, Round, RoundTables};
use rayon::prelude::*;
use serde::Serialize;

use crate::{aggregate::encoder::Encoder, rows::block::EncodedRows};

/// How much of a model's effect on predictions depends on one column.
#[derive(Debug, Serialize)]
pub struct ColumnImportance {
    pub column: String,
    /// The shares of all columns add up to 1.
    pub share: f64,
}

/// The weighted root mean square of the change that each round makes to its part. `rows` have had no round.
pub(crate) fn update_sizes(
    encoder: &Encoder,
    mut rows: EncodedRows,
    rounds: &[Round],
    compiled: &[Arc<RoundTables>],
) -> Vec<f64> {
    let size = |(round, tables): (&Round, &Arc<RoundTables>)| {
        let outputs = |rows: &EncodedRows| encoder.predictor.part(round.part).of(&rows.tracks[round.part as usize]);
        let before = outputs(&rows);
        tables.advance(&mut rows.codes, &mut rows.tracks);
        mean_square(&before, &outputs(&rows), &rows.weights).sqrt()
    };
    rounds.iter().zip(compiled).map(size).collect()
}

/// Haimovich et al. show that the least of T updates falls as 1/√T.
pub(crate) fn are_falling(sizes: &[f64], rounds: &[Round]) -> bool {
    [Part::First, Part::Risk].into_iter().all(|part| {
        let sizes: Vec<f64> =
            sizes.iter().zip(rounds).filter(|(_, round)| round.part == part).map(|(size, _)| *size).collect();
        let later = &sizes[sizes.len() / 2..];
        sizes.len() < 3 || later.iter().any(|&size| size <= sizes[0] / (sizes.len() as f64).sqrt())
    })
}

/// Each column's share of how far the outputs move when its values are dealt to other rows.
pub(crate) fn column_importance(
    encoder: &Encoder,
    rows: &EncodedRows,
    compiled: &[Arc<RoundTables>],
) -> Vec<ColumnImportance> {
    let outputs = |mut rows: EncodedRows| {
        compiled.iter().for_each(|round| round.advance(&mut rows.codes, &mut rows.tracks));
        encoder.outputs(&rows, false)
    };
    let usual = outputs(rows.clone());
    let effects = |column: usize| {
        let mut dealt = rows.clone();
        dealt.codes[column].rotate_left(1);
        outputs(dealt)
            .iter()
            .zip(&usual)
            .map(|(dealt, usual)| mean_square(dealt, usual, &rows.weights))
            .collect::<Vec<_>>()
    };
    let effects: Vec<Vec<f64>> = (0..rows.codes.len()).into_par_iter().map(effects).collect();
    // The parts of a pair have different units, so each counts equally.
    let totals: Vec<f64> = (0..usual.len()).map(|part| effects.iter().map(|effects| effects[part]).sum()).collect();
    let moved = totals.iter().filter(|&&total| total > 0.0).count() as f64;
    let importance = |(column, effects): (&levelset_model::Column, Vec<f64>)| ColumnImportance {
        column: column.name().to_owned(),
        share: effects
            .iter()
            .zip(&totals)
            .filter(|(_, total)| **total > 0.0)
            .map(|(effect, total)| effect / total / moved)
            .sum(),
    };
    let mut columns: Vec<_> =
        encoder.resolved.columns.iter().zip(effects).map(importance).filter(|one| one.share > 0.0).collect();
    columns.sort_by(|a, b| b.share.total_cmp(&a.share));
    columns
}

fn mean_square(these: &[f64], those: &[f64], weights: &[f64]) -> f64 {
    let squares = these.iter().zip(those).zip(weights).map(|((this, that), weight)| weight * (this - that).powi(2));
    squares.sum::<f64>() / weights.iter().sum::<f64>()
}
