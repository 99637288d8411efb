//! The groups in which two models differ most.

use levelset_model::{Condition, describe_group};
use serde::Serialize;

use super::{
    sums::{BASELINE, GAIN, GROUP_CLUSTERS, GroupTable, ROWS, Units, WEIGHT},
    uncertainty::{ErrorUnit, Uncertainty},
};
use crate::{
    profile::{family::MIN_GROUP_ROWS, resolved::ResolvedConfig},
    stats::student,
};

/// As many groups that got worse are listed, and as many that got better.
const LISTED_EACH_WAY: usize = 10;

/// The chance that any group is called significant, when the models are equally good in all.
const FALSE_ALARMS: f64 = 0.05;

/// How the last model fares against the one before it, in one group.
#[derive(Debug, Serialize)]
pub struct GroupDifference {
    /// The conditions that its rows meet.
    pub name: String,
    /// How many of its rows were compared.
    pub rows: u64,
    /// The mean loss of the model before.
    pub loss_before: f64,
    /// The mean loss of the last model.
    pub loss_after: f64,
    /// The first less the second; it is negative where the last model is worse.
    pub gain: f64,
    /// The standard error of the gain.
    pub gain_standard_error: f64,
    /// Whether the gain or loss is beyond chance, allowing for the number of groups.
    pub significant: bool,
}

struct Tested {
    set: usize,
    cell: usize,
    t: f64,
    /// None if the group lies in a single cluster, so that nothing tells its luck from a difference.
    freedom: Option<f64>,
    figures: GroupDifference,
}

/// Those that got worse come first; on each side, the strongest evidence leads.
pub(super) fn most_different(resolved: &ResolvedConfig, tables: &[GroupTable], units: &Units) -> Vec<GroupDifference> {
    let (family, columns) = (&resolved.family, &resolved.columns);
    let cells = (1..tables.len()).flat_map(|set| family.named_cells(set, columns).into_iter().map(move |at| (set, at)));
    let mut tested: Vec<Tested> = cells.filter_map(|(set, cell)| test(&tables[set], set, cell, units)).collect();
    tested.sort_by(|a, b| b.t.abs().total_cmp(&a.t.abs()));
    let tests = tested.len() as f64;

    let mut sides: [Vec<(Vec<Condition>, GroupDifference)>; 2] = Default::default();
    for Tested { set, cell, t, freedom, figures } in tested {
        let side = &mut sides[usize::from(t > 0.0)];
        if side.len() == LISTED_EACH_WAY {
            continue;
        }
        let conditions = family.conditions(&family.group_at(set, cell), columns);
        // A part of a listed group would only repeat it.
        if side.iter().all(|(listed, _)| !listed.iter().all(|condition| conditions.contains(condition))) {
            let significant =
                freedom.is_some_and(|freedom| 2.0 * tests * student::tail(t.abs(), freedom) < FALSE_ALARMS);
            let name = describe_group(&conditions, columns);
            side.push((conditions, GroupDifference { name, significant, ..figures }));
        }
    }
    sides.into_iter().flatten().map(|(_, figures)| figures).collect()
}

/// None for a group that is too small, or in which the models agree.
fn test(table: &GroupTable, set: usize, cell: usize, units: &Units) -> Option<Tested> {
    let lanes = units.values(&table.cells[cell]);
    if lanes[ROWS] < MIN_GROUP_ROWS || lanes[GAIN] == 0.0 {
        return None;
    }
    let clusters = table.clusters.get(cell * GROUP_CLUSTERS..(cell + 1) * GROUP_CLUSTERS).map(|clusters| {
        Uncertainty::of_clusters(&Vec::from_iter(clusters.iter().map(|steps| units.values(steps))), ErrorUnit::Key)
    });
    let error = Uncertainty::of_rows(&lanes)?.or_coarser(clusters.flatten());
    let (gain, loss_before) = (lanes[GAIN] / lanes[WEIGHT], lanes[BASELINE] / lanes[WEIGHT]);
    let figures = GroupDifference {
        name: String::new(),
        rows: lanes[ROWS].round() as u64,
        loss_before,
        loss_after: loss_before - gain,
        gain,
        gain_standard_error: error.standard_error,
        significant: false,
    };
    let freedom = clusters.is_none_or(|error| error.is_some()).then_some(error.freedom);
    Some(Tested { set, cell, t: gain / error.standard_error, freedom, figures })
}
