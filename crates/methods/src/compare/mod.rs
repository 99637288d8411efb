//! Which of several models has the lower loss on the same rows, overall and in each group.
//!
//! The comparison is paired: each row gives the difference of two losses, so what the models share cancels.

mod groups;
mod report;
mod request;
mod scorer;
mod sums;
mod uncertainty;

pub use self::{
    groups::GroupDifference,
    report::{ComparisonReport, Difference, ModelLoss, Outcome, PeriodGain, compare},
    request::{Comparison, Contender},
    scorer::LossScorer,
    sums::ComparisonSums,
    uncertainty::ErrorUnit,
};
