//! Coverage in each single-column group of the calibration rows, for the summary.

use levelset_model::{
    Code, Column, Condition,
    conformal::{Coverage, Strata},
    describe_group,
};
use serde::Serialize;

use crate::{profile::family::MIN_GROUP_ROWS, stats::buckets};

const GROUPS_LISTED: usize = 20;
const NUMERIC_BUCKETS: usize = 8;

#[derive(Debug, Serialize)]
pub struct GroupCoverage {
    pub name: String,
    pub rows: u64,
    /// Under one threshold for all rows.
    pub marginal_coverage: f64,
    /// Under the model. `adaptive` has none: only `audit` can tell it.
    pub coverage: Option<f64>,
}

/// By stratum, the mass that is covered and the mass that is missed.
pub(super) type Covered = Vec<Vec<u64>>;

/// The groups that one threshold serves worst, strongest evidence first.
pub(super) fn worst(
    columns: &[Column],
    strata: &Strata,
    marginal: &Covered,
    own: Option<&Covered>,
    mass_per_row: f64,
    target: Coverage,
) -> Vec<GroupCoverage> {
    let mut groups = Vec::new();
    for (index, column) in columns.iter().enumerate() {
        let mass = |covered: &Covered, first: usize, last: usize, bins: usize| -> f64 {
            let within = (first..=last).filter_map(|code| strata.find(0, &[(index, code as Code)]));
            within.flat_map(|stratum| &covered[stratum][..bins]).sum::<u64>() as f64
        };
        let singles = |codes: std::ops::Range<usize>| codes.map(|code| (code, code)).collect();
        let runs: Vec<(usize, usize)> = match column {
            Column::Group { .. } => singles(1..2),
            Column::Categorical { .. } => singles(0..column.code_count() - 1),
            Column::Numeric { .. } => {
                let masses: Vec<f64> = (1..column.code_count()).map(|code| mass(marginal, code, code, 2)).collect();
                let ends = [vec![0], buckets::cuts(&masses, NUMERIC_BUCKETS), vec![masses.len()]].concat();
                ends.windows(2).map(|ends| (ends[0] + 1, ends[1])).chain([(0, 0)]).collect()
            }
        };
        for (first, last) in runs {
            let all = mass(marginal, first, last, 2);
            if all >= MIN_GROUP_ROWS * mass_per_row {
                groups.push(GroupCoverage {
                    name: describe_group(&[Condition::for_codes(column, first as Code..=last as Code)], columns),
                    rows: (all / mass_per_row).round() as u64,
                    marginal_coverage: mass(marginal, first, last, 1) / all,
                    coverage: own.map(|own| mass(own, first, last, 1) / all),
                });
            }
        }
    }
    let evidence =
        |group: &GroupCoverage| (group.marginal_coverage - target.share()).abs() * (group.rows as f64).sqrt();
    groups.sort_by(|a, b| evidence(b).total_cmp(&evidence(a)));
    groups.truncate(GROUPS_LISTED);
    groups
}

/// A note for each named group that no calibration row is in.
pub(super) fn unchecked(columns: &[Column], strata: &Strata, marginal: &Covered) -> Vec<String> {
    let is_empty = |index: usize| strata.find(0, &[(index, 1)]).is_some_and(|members| marginal[members] == [0, 0]);
    let empty =
        columns.iter().enumerate().filter(|(index, column)| matches!(column, Column::Group { .. }) && is_empty(*index));
    empty
        .map(|(_, group)| format!("No calibration row is in group `{}`, so its coverage is unknown.", group.name()))
        .collect()
}
