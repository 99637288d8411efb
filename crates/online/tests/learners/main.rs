//! The learners against bounds, known figures and naive computations.

mod belief;
mod minimax;
mod multicalibrator;
