//! The calibration's side of its questions.

use levelset_model::{
    Round,
    conformal::{Coverage, Strata},
};

use super::{
    order::{self, Statistic},
    questions::{Binned, Bins, CountQuestion, Counts, Measure, Scope},
};
use crate::Oracle;

/// Whoever holds the rows, if it can count them too.
pub trait Counter: Oracle {
    fn count(&mut self, rounds: &[Round], question: &CountQuestion) -> Result<Counts, Self::Error>;
}

pub(super) struct Passes<'a, O> {
    pub oracle: &'a mut O,
    pub rounds: Vec<Round>,
    pub held_out_only: bool,
    pub coverage: Coverage,
    /// The most mass that the row to be predicted may have.
    pub new_row: u64,
}

impl<O: Counter> Passes<'_, O> {
    fn ask(&mut self, strata: &Strata, measure: &Measure, bins: Bins) -> Result<Binned, O::Error> {
        let scope = Scope { held_out_only: self.held_out_only, strata: strata.clone(), measure: measure.clone() };
        Ok(self.oracle.count(&self.rounds, &CountQuestion { scope, bins })?.0)
    }

    pub fn statistics(&mut self, strata: &Strata, measure: &Measure) -> Result<Vec<Statistic>, O::Error> {
        order::statistics(strata.count(), self.coverage, self.new_row, |windows| {
            match self.ask(strata, measure, Bins::Windows(windows.clone()))? {
                Binned::Windows(bins) => Ok(bins),
                Binned::Cuts(_) => unreachable!("an answer belongs to its question"),
            }
        })
    }

    /// By stratum, the mass up to and including each of its class's cuts since the one before, and beyond the last.
    pub fn count(
        &mut self,
        strata: &Strata,
        measure: &Measure,
        cuts: Vec<Vec<f64>>,
    ) -> Result<Vec<Vec<u64>>, O::Error> {
        let width = cuts[0].len() + 1;
        match self.ask(strata, measure, Bins::Cuts(cuts))? {
            Binned::Cuts(counts) => Ok(counts.chunks(width).map(<[u64]>::to_vec).collect()),
            Binned::Windows(_) => unreachable!("an answer belongs to its question"),
        }
    }
}
