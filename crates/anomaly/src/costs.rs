//! What a wrong or a withheld flag costs.

/// The cost of one row, by what became of it. A right flag costs nothing.
#[derive(Clone, Copy, Debug)]
pub struct Costs {
    pub false_positive: f64,
    pub false_negative: f64,
    pub abstention: f64,
}
