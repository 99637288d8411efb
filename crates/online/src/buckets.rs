//! Buckets of a number column. Their edges never come from the data, which would differ from run to run.

/// The least number above zero. As an edge after 0, it gives zero a bucket of its own.
const ABOVE_ZERO: f64 = 5e-324;

/// A bucket runs from one edge to just under the next.
pub struct Buckets {
    edges: Vec<f64>,
}

impl Buckets {
    /// The edges must rise.
    pub fn with_edges(edges: Vec<f64>) -> Self {
        Self { edges }
    }

    /// Edges at every number with one significant digit, from ±0.1 outwards, with zero alone.
    pub fn by_leading_digit() -> Self {
        let tenths = (1..=9u32).map(|digit| f64::from(digit) / 10.0);
        let wholes = (0..16).flat_map(|power| (1..=9).map(move |digit| (digit * 10u64.pow(power)) as f64));
        let positive: Vec<f64> = tenths.chain(wholes).collect();
        let negative = positive.iter().rev().map(|edge| -edge);
        Self { edges: negative.chain([0.0, ABOVE_ZERO]).chain(positive.iter().copied()).collect() }
    }

    pub fn even((low, high): (f64, f64), count: u32) -> Self {
        Self { edges: (1..count).map(|edge| low + (high - low) * f64::from(edge) / f64::from(count)).collect() }
    }

    pub fn count(&self) -> usize {
        self.edges.len() + 1
    }

    pub fn position(&self, value: f64) -> usize {
        self.edges.partition_point(|&edge| edge <= value)
    }

    /// As a condition on `column`. Stored states know a bucket by this text.
    pub fn describe(&self, column: &str, position: usize) -> String {
        match (position.checked_sub(1).map(|edge| self.edges[edge]), self.edges.get(position).copied()) {
            (_, Some(ABOVE_ZERO)) => format!("{column} = 0"),
            (Some(ABOVE_ZERO), Some(below)) => format!("0 < {column} < {below}"),
            (Some(from), Some(below)) => format!("{from} <= {column} < {below}"),
            (Some(from), None) => format!("{column} >= {from}"),
            (None, Some(below)) => format!("{column} < {below}"),
            (None, None) => format!("{column} is not null"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_share_a_bucket_by_their_leading_digit() {
        let buckets = Buckets::by_leading_digit();
        let named =
            [37.0, 0.0, -0.0, 0.001, 0.3, -1.5, f64::INFINITY].map(|x| buckets.describe("x", buckets.position(x)));
        let expected = [
            "30 <= x < 40",
            "x = 0",
            "x = 0",
            "0 < x < 0.1",
            "0.3 <= x < 0.4",
            "-2 <= x < -1",
            "x >= 9000000000000000",
        ];
        assert_eq!(named, expected);
    }
}
