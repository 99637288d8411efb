//! The passes that a calibration makes over its rows.

use levelset_model::{
    Round,
    conformal::{Coverage, Strata},
    period::Period,
};

use super::{
    counts::{CutCounts, Measure, Scope, WindowCounts},
    order::{self, OrderStatistic},
    periods::{PeriodCounts, PeriodMasses},
};
use crate::aggregate::statistic::Aggregator;

pub(super) struct Passes<'a, A> {
    pub aggregator: &'a mut A,
    pub rounds: Vec<Round>,
    pub held_out_only: bool,
    /// With `--time`, the first period that is held out.
    pub first_period: Option<Period>,
    pub coverage: Coverage,
    /// The most mass that the row to be predicted may have.
    pub new_row: u64,
}

impl<A: Aggregator> Passes<'_, A> {
    fn scope(&self, strata: &Strata, measure: &Measure) -> Scope {
        Scope {
            held_out_only: self.held_out_only,
            first_period: self.first_period,
            strata: strata.clone(),
            measure: measure.clone(),
        }
    }

    pub fn statistics(&mut self, strata: &Strata, measure: &Measure) -> Result<Vec<OrderStatistic>, A::Error> {
        let scope = self.scope(strata, measure);
        order::statistics(strata.count(), self.coverage, self.new_row, |windows| {
            self.aggregator.aggregate(&self.rounds, &WindowCounts { scope: scope.clone(), windows: windows.clone() })
        })
    }

    pub fn by_period(&mut self, whole: &Strata, measure: &Measure, most: f64) -> Result<PeriodMasses, A::Error> {
        self.aggregator.aggregate(&self.rounds, &PeriodCounts { scope: self.scope(whole, measure), most })
    }

    /// By stratum, the mass up to and including each of its class's cuts since the one before, and beyond the last.
    pub fn count(
        &mut self,
        strata: &Strata,
        measure: &Measure,
        cuts: Vec<Vec<f64>>,
    ) -> Result<Vec<Vec<u64>>, A::Error> {
        let width = cuts[0].len() + 1;
        let request = CutCounts { scope: self.scope(strata, measure), cuts };
        Ok(self.aggregator.aggregate(&self.rounds, &request)?.chunks(width).map(<[u64]>::to_vec).collect())
    }
}
