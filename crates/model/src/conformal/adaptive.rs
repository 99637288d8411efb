//! Picking, for each row, the attribute whose coverage needs protecting. Source: Zhou and Sesia, "Conformal
//! Classification with Equalized Coverage for Adaptively Selected Groups", 2024.
//!
//! The paper adds the new row to the calibration rows and asks, of each, whether the others' threshold misses it.
//! That depends only on where the new score lies against the marginal threshold, so counts stand in for the rows.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::{Coverage, Strata};
use crate::{Code, Column};

/// The count tables from which the adaptive method selects, for each row, the attributes that need their own threshold.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Adaptive {
    pub variant: Variant,
    /// Only those with rows.
    pub strata: Vec<Stratum>,
}

/// Which form of the adaptive method a model is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Variant {
    /// The most that a row may have selected: 1 or 2.
    pub attributes: usize,
    pub always_select: bool,
    pub label_conditional: bool,
    pub outliers: bool,
    /// Smaller levels, with the new row, have no say in the selection.
    pub min_rows: u64,
}

/// The calibration rows of one class that have given codes: their count, their threshold and their ranks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stratum {
    /// A position among the classes; 0 unless the variant is label-conditional.
    pub class: usize,
    /// Positions among the columns, each with a code.
    pub codes: Vec<(usize, Code)>,
    pub rows: u64,
    /// None when the rows are too few for a finite one.
    pub threshold: Option<f64>,
    /// Rows whose score is above, and equal to, the marginal threshold.
    pub above: u64,
    pub at: u64,
    /// The fewest misses that pass the test, without the new row and with it.
    pub significant_from: [u64; 2],
    /// For outliers: rising scores, each with a bound on the rows that reach any score since the one before.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ranks: Vec<(f64, u64)>,
}

/// The attributes that were selected for a row, as positions among the columns, lowest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Selected([Option<usize>; 2]);

impl Selected {
    /// The positions of the selected columns.
    pub fn columns(self) -> impl Iterator<Item = usize> {
        self.0.into_iter().flatten()
    }

    fn shared_with(self, other: Self) -> Self {
        Self(self.0.map(|column| column.filter(|_| other.0.contains(&column))))
    }
}

/// Where a placeholder's score lies against the marginal threshold.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    Under,
    At,
    Above,
}

pub(super) const PLACES: [Place; 3] = [Place::Under, Place::At, Place::Above];

/// A level, as a candidate for the one that is missed most often.
#[derive(Clone, Copy)]
struct Candidate {
    stratum: usize,
    misses: u64,
    rows: u64,
    is_significant: bool,
}

impl Candidate {
    fn by_rate(&self, other: &Self) -> Ordering {
        (u128::from(self.misses) * u128::from(other.rows)).cmp(&(u128::from(other.misses) * u128::from(self.rows)))
    }

    fn by_rate_and_size(&self, other: &Self) -> Ordering {
        self.by_rate(other).then(self.rows.cmp(&other.rows))
    }
}

pub(super) struct Selector {
    pub variant: Variant,
    coverage: Coverage,
    layout: Strata,
    strata: Vec<Stratum>,
    /// By class and column, the two worst levels: without the rows at the threshold as misses, and with them.
    worst: Vec<Vec<[Vec<Candidate>; 2]>>,
}

/// One row's code in each column.
pub(super) type Codes<'a> = &'a [Code];

impl Selector {
    pub fn new(adaptive: &Adaptive, columns: &[Column], classes: usize, coverage: Coverage) -> Option<Self> {
        let variant = adaptive.variant;
        let classes = if variant.label_conditional { classes } else { 1 };
        let is_sound = (1..=2).contains(&variant.attributes) && classes > 0;
        let layout = Strata::new(columns, variant.attributes, classes).filter(|_| is_sound)?;
        let mut strata = vec![Stratum { significant_from: [u64::MAX; 2], ..Stratum::default() }; layout.count()];
        let mut worst = vec![vec![[Vec::new(), Vec::new()]; columns.len()]; classes];
        for one in &adaptive.strata {
            let is_sound = one.rows < u64::MAX && one.above.checked_add(one.at)? <= one.rows;
            let stratum = layout.find(one.class, &one.codes).filter(|_| is_sound)?;
            strata[stratum] = one.clone();
            if let [(column, _)] = one.codes[..]
                && one.rows >= variant.min_rows.max(1)
            {
                for (worst, misses) in worst[one.class][column].iter_mut().zip([one.above, one.above + one.at]) {
                    let is_significant = misses >= one.significant_from[0];
                    worst.push(Candidate { stratum, misses, rows: one.rows, is_significant });
                    worst.sort_by(|a, b| b.by_rate_and_size(a));
                    worst.truncate(2);
                }
            }
        }
        Some(Self { variant, coverage, layout, strata, worst })
    }

    fn whole(&self, class: usize) -> &Stratum {
        &self.strata[self.layout.whole(class)]
    }

    pub fn place(&self, class: usize, score: f64) -> Place {
        match self.whole(class).threshold {
            Some(threshold) if score > threshold => Place::Above,
            Some(threshold) if score == threshold => Place::At,
            _ => Place::Under,
        }
    }

    pub fn select(&self, class: usize, place: Place, codes: Codes) -> Selected {
        let whole = self.whole(class);
        // A new score under the threshold pushes the row at it out, unless that row is tied with a lower rank.
        let ties_miss = place == Place::Under && whole.above + whole.at == self.coverage.misses_allowed(whole.rows);
        let worst_of = |column: usize| {
            let stratum = self.layout.find(class, &[(column, codes[column])])?;
            let Stratum { rows, above, at, significant_from, .. } = self.strata[stratum];
            let misses = above + if ties_miss { at } else { 0 } + u64::from(place == Place::Above);
            let own = Candidate { stratum, misses, rows: rows + 1, is_significant: misses >= significant_from[1] };
            let other = self.worst[class][column][usize::from(ties_miss)].iter().find(|other| other.stratum != stratum);
            let candidates = other.copied().into_iter().chain((own.rows >= self.variant.min_rows).then_some(own));
            Some((column, candidates.max_by(Candidate::by_rate_and_size)?))
        };
        // Of equals, `max_by` gives the last: ties go to the later attribute.
        let pick = |taken: Option<usize>| {
            let open = (0..codes.len()).filter(|&column| Some(column) != taken);
            let (column, level) = open.filter_map(worst_of).max_by(|a, b| a.1.by_rate(&b.1))?;
            (level.is_significant || self.variant.always_select).then_some(column)
        };
        let first = pick(None);
        let mut both = [first, first.filter(|_| self.variant.attributes > 1).and_then(|_| pick(first))];
        both.sort_unstable();
        Selected(both)
    }

    /// The rows that share the new row's levels of these columns; all rows, if none does.
    fn peers(&self, class: usize, columns: impl Iterator<Item = usize>, codes: Codes) -> &Stratum {
        let (mut own, mut count) = ([(0, 0); 2], 0);
        for column in columns {
            own[count] = (column, codes[column]);
            count += 1;
        }
        let found = self.layout.find(class, &own[..count]).map(|stratum| &self.strata[stratum]);
        found.filter(|stratum| stratum.rows > 0).unwrap_or(self.whole(class))
    }

    /// A placeholder's threshold. `anywhere` has the attributes that any of the row's placeholders selected.
    pub fn threshold(&self, class: usize, selected: Selected, anywhere: &[usize], codes: Codes) -> f64 {
        let singles = anywhere.iter().filter(|_| self.variant.attributes > 1);
        let singles = singles.map(|&column| self.peers(class, [column].into_iter(), codes));
        let strata = singles.chain([self.whole(class), self.peers(class, selected.columns(), codes)]);
        strata.map(|stratum| stratum.threshold.unwrap_or(f64::INFINITY)).fold(f64::NEG_INFINITY, f64::max)
    }

    /// The p-value, and whether it is at most α.
    pub fn test(&self, score: f64, selected: Selected, codes: Codes) -> (f64, bool) {
        let Stratum { rows, ranks, .. } = self.peers(0, selected.columns(), codes);
        let reached = ranks.get(ranks.partition_point(|&(cut, _)| cut < score)).map_or(0, |&(_, rows)| rows);
        ((reached as f64 + 1.0) / (*rows as f64 + 1.0), reached < self.coverage.misses_allowed(*rows))
    }
}

/// What every placeholder selected, which the guarantee is about. `anywhere` gets what any of them selected.
pub(super) fn agreed(selections: &[Selected], anywhere: &mut Vec<usize>) -> Selected {
    anywhere.clear();
    anywhere.extend(selections.iter().flat_map(|selected| selected.columns()));
    anywhere.sort_unstable();
    anywhere.dedup();
    selections.iter().copied().reduce(Selected::shared_with).unwrap_or_default()
}
