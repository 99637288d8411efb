//! Conformal scores as the labels of rows, and a conformal model's answers as new columns.

mod answers;
mod covering;
mod scores;

pub use self::scores::Scoring;
pub(crate) use self::{
    answers::{Answerer, answer_fields},
    scores::Scorer,
};
