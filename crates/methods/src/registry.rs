//! The list of all statistics.

use crate::{
    aggregate::{group_sums::GroupSums, statistic::Statistic},
    audit::sums::AuditStatistic,
    conformal::{
        counts::{CutCounts, WindowCounts},
        periods::PeriodCounts,
    },
    fit::{
        boost::{exact::Forest, watch::SelectionLoss},
        cell::statistics::{GridScores, Move},
        time::{forward_sums::ForwardSums, period_sums::PeriodSums},
    },
};

/// Something to do with each type of [`Statistic`], such as comparing its name with one that came over the wire.
pub trait StatisticVisitor {
    /// Called once for each type.
    fn visit<S: Statistic>(&mut self);
}

/// Shows a visitor every statistic, so that a worker can find the type that a [`Statistic::NAME`] stands for.
pub fn visit_statistics(visitor: &mut impl StatisticVisitor) {
    visitor.visit::<GroupSums>();
    visitor.visit::<Forest>();
    visitor.visit::<SelectionLoss>();
    visitor.visit::<GridScores>();
    visitor.visit::<Move>();
    visitor.visit::<PeriodSums>();
    visitor.visit::<ForwardSums>();
    visitor.visit::<AuditStatistic>();
    visitor.visit::<WindowCounts>();
    visitor.visit::<CutCounts>();
    visitor.visit::<PeriodCounts>();
}
