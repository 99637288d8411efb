//! The gaps of every group of the worst two columns.

use levelset_model::describe_group;

use super::{
    evidence::Finding,
    examiner::Examiner,
    figures::{HeatCell, HeatMap},
};
use crate::profile::family::Group;

const MOST_LABELS: usize = 24;

/// For the first of `findings` that crosses two columns. A long axis keeps the classes that come up first.
pub(super) fn map<'a>(examiner: &Examiner, findings: impl Iterator<Item = &'a Finding> + Clone) -> Option<HeatMap> {
    let (family, columns) = (examiner.context.family, examiner.context.columns);
    let set =
        findings.clone().find(|found| found.group.classes.len() == 2 && found.group.set < family.uncrossed)?.group.set;
    let findings: Vec<&Finding> = findings.filter(|found| found.group.set == set).collect();
    let (mut classes, mut is_partial) = ([Vec::new(), Vec::new()], false);
    for (axis, shown) in classes.iter_mut().enumerate() {
        for class in findings.iter().map(|found| found.group.classes[axis].start) {
            if !shown.contains(&class) {
                is_partial |= shown.len() == MOST_LABELS;
                shown.extend((shown.len() < MOST_LABELS).then_some(class));
            }
        }
        shown.sort_unstable();
    }

    let mut cells: Vec<Vec<_>> = classes[0].iter().map(|_| classes[1].iter().map(|_| None).collect()).collect();
    for found in &findings {
        if let [Ok(row), Ok(column)] = [0, 1].map(|axis| classes[axis].binary_search(&found.group.classes[axis].start))
        {
            let all = examiner.judge.whole(&found.group).totals;
            cells[row][column] = Some(HeatCell { rows: all.count(), gap: all.mean_gap(), fails: found.fails() });
        }
    }
    let label = |axis: usize, class: usize| {
        let mut group: Group = findings[0].group.clone();
        group.classes[axis] = class..class + 1;
        describe_group(&family.conditions(&group, columns)[axis..=axis], columns)
    };
    Some(HeatMap {
        columns: [0, 1]
            .map(|axis| columns[family.views[family.grouping_sets[set].axes[axis].view].column].name().to_owned()),
        labels: [0, 1].map(|axis| classes[axis].iter().map(|&class| label(axis, class)).collect()),
        cells,
        is_partial,
    })
}
