//! Class probabilities: read and checked, put through a model, and seen as rows that other methods take.

mod read;
mod scorer;
mod views;

pub(crate) use self::{
    read::{ClassLabel, ProbabilityReader, likeliest},
    scorer::{ClassScorer, output_fields},
    views::{ClassReader, ClassSpec, LIKELIEST_CLASS, View, losses_and_entropies},
};
