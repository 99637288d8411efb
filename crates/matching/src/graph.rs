//! The edges of one instance, and their best matching under any weights.

use pathfinding::{kuhn_munkres::kuhn_munkres, matrix::Matrix};

/// The most edges of one instance.
pub const MOST_EDGES: usize = 1_000_000;
/// The solver holds a weight for every pair of a left and a right endpoint, edge or not.
const MOST_PAIRS: usize = 4_000_000;

/// Why an instance cannot be solved.
#[derive(Debug, PartialEq)]
pub enum Fault {
    /// The edge at this position has the endpoints of the one before it.
    Repeated(usize),
    TooLarge,
}

impl Fault {
    /// The position of an edge that shows it.
    pub fn edge(&self) -> usize {
        if let Fault::Repeated(edge) = self { *edge } else { 0 }
    }
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Fault::Repeated(_) => write!(
                f,
                "this edge is repeated: another row has its --instance, --left and --right. Keep one row for each edge"
            ),
            Fault::TooLarge => write!(
                f,
                "this instance is too large to solve: the limits are {MOST_EDGES} edges, and {MOST_PAIRS} pairs of a \
                 left and a right endpoint. Split it with a finer --instance"
            ),
        }
    }
}

/// A bipartite graph.
pub struct Graph {
    lefts: usize,
    rights: usize,
    /// For each edge, its position in the table of all pairs, by rows. They rise.
    cells: Vec<u32>,
}

impl Graph {
    /// `edges` are the keys of each one's left and right endpoint, in rising order. That order breaks ties between
    /// matchings, so the order of the input's rows does not.
    pub fn new(edges: &[(u64, u64)]) -> Result<Self, Fault> {
        if let Some(before) = edges.windows(2).position(|pair| pair[0] == pair[1]) {
            return Err(Fault::Repeated(before + 1));
        }
        let mut rights: Vec<u64> = edges.iter().map(|edge| edge.1).collect();
        rights.sort_unstable();
        rights.dedup();
        let by_left = || edges.chunk_by(|a, b| a.0 == b.0);
        let lefts = by_left().count();
        if edges.len() > MOST_EDGES || lefts * rights.len() > MOST_PAIRS {
            return Err(Fault::TooLarge);
        }
        let cell = |left: usize, right: u64| (left * rights.len() + rights.partition_point(|&own| own < right)) as u32;
        let cells = by_left().enumerate().flat_map(|(left, own)| own.iter().map(move |edge| cell(left, edge.1)));
        Ok(Self { lefts, rights: rights.len(), cells: cells.collect() })
    }

    /// Whether any two edges share an endpoint.
    pub(crate) fn has_choice(&self) -> bool {
        self.cells.len() > self.lefts.min(self.rights)
    }

    /// For each edge, whether it is in a matching of the greatest weight. An edge whose weight is negative or NaN is not.
    pub fn best_matching(&self, weights: &[f64]) -> Vec<bool> {
        // The solver takes whole numbers. The sum of 2,000 of this size does not overflow.
        const LARGEST: f64 = (1u64 << 50) as f64;
        let largest = weights.iter().fold(f64::MIN_POSITIVE, |largest, &weight| largest.max(weight));
        // It also pairs off all of the shorter side, which must be its rows. A pair of weight 0 stands for no match.
        let place = |cell: u32| {
            let (left, right) = (cell as usize / self.rights, cell as usize % self.rights);
            if self.lefts <= self.rights { (left, right) } else { (right, left) }
        };
        let mut table = Matrix::new(self.lefts.min(self.rights), self.lefts.max(self.rights), 0);
        for (&cell, weight) in self.cells.iter().zip(weights).filter(|(_, weight)| **weight >= 0.0) {
            table[place(cell)] = 1 + (weight / largest * LARGEST) as i64;
        }
        let (_, partners) = kuhn_munkres(&table);
        let is_matched = |(row, column): (usize, usize)| partners[row] == column && table[(row, column)] > 0;
        self.cells.iter().map(|&cell| is_matched(place(cell))).collect()
    }
}
