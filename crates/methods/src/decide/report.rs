//! What `decide` says. `docs/decide.md` describes each field.

use levelset_model::describe_group;
use serde::Serialize;

use super::{
    counts::{Count, Counts, Histogram},
    model::{Answers, Decider},
};
use crate::profile::{family::MIN_GROUP_ROWS, resolved::ResolvedConfig};

const CURVE_POINTS: u64 = 100;
const MOST_GROUPS: usize = 200;

/// How a rule does on the rows that judged it.
#[derive(Debug, Serialize)]
pub struct DecideReport {
    /// False if no threshold could be shown to meet the target.
    pub reached: bool,
    /// What ranks the rows. Costs need none.
    pub confidence: Option<String>,
    /// Each confidence that was tried, if there were several.
    pub confidences: Vec<ConfidenceArea>,
    /// The least score that passes.
    pub threshold: Option<f64>,
    /// The figures of all judged rows.
    #[serde(flatten)]
    pub overall: Selection,
    /// Of the labelled rows that pass, the share whose answer is right.
    pub precision: Option<f64>,
    /// The share of the rows labelled 1 that are flagged; or, where rows may abstain, of all that get their label.
    pub recall: Option<f64>,
    /// The mean cost, if the probabilities are right.
    pub expected_cost: Option<f64>,
    /// The mean cost by the labels.
    pub realised_cost: Option<f64>,
    /// The classes of the rows that do not pass, most common first.
    pub rejected: Vec<RejectedClass>,
    /// The largest groups of each single column, lowest coverage first.
    pub groups: Vec<GroupSelection>,
}

/// A confidence, with the area under its risk-coverage curve on the rows that chose among them.
#[derive(Debug, Serialize)]
pub struct ConfidenceArea {
    pub name: String,
    pub area: f64,
}

/// The rows that pass among some rows.
#[derive(Debug, Serialize)]
pub struct Selection {
    pub judged_rows: u64,
    /// The share that passes.
    pub coverage: f64,
    /// The share of errors among the labelled ones of those.
    pub error: Option<f64>,
    /// Under the curve. Lower is better.
    pub area: Option<f64>,
    /// The error as more and more rows pass.
    pub curve: Vec<CurvePoint>,
}

/// A point of a risk-coverage curve.
#[derive(Debug, Serialize)]
pub struct CurvePoint {
    pub coverage: f64,
    pub error: f64,
}

/// The same for one group.
#[derive(Debug, Serialize)]
pub struct GroupSelection {
    pub name: String,
    #[serde(flatten)]
    pub selection: Selection,
}

/// A class's share of the rows that do not pass, and of all rows.
#[derive(Debug, Serialize)]
pub struct RejectedClass {
    pub class: String,
    pub share: f64,
    pub share_of_all: f64,
}

fn share(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

impl Selection {
    fn of(Histogram { passed, rejected, bins }: &Histogram) -> Self {
        let (all, mut above, mut area, mut curve) = (*passed + *rejected, Count::default(), 0.0, Vec::new());
        for &bin in bins.iter().rev() {
            let before = above;
            above = above + bin;
            let Some(error) = share(above.errors, above.labelled) else { continue };
            area += (share(before.errors, before.labelled).unwrap_or(error) + error) / 2.0 * bin.labelled as f64;
            if above.rows * CURVE_POINTS / all.rows > before.rows * CURVE_POINTS / all.rows {
                curve.push(CurvePoint { coverage: above.rows as f64 / all.rows as f64, error });
            }
        }
        Self {
            judged_rows: all.rows,
            coverage: share(passed.rows, all.rows).unwrap_or(0.0),
            error: share(passed.errors, passed.labelled),
            area: (all.labelled > 0).then(|| area / all.labelled as f64),
            curve,
        }
    }
}

impl DecideReport {
    pub(super) fn new(resolved: &ResolvedConfig, model: &Decider, counts: &Counts) -> Self {
        let (family, columns, Histogram { passed, rejected, .. }) = (&resolved.family, &resolved.columns, &counts.all);
        let groups = counts.groups.iter().flat_map(|(set, cells)| {
            family.named_cells(*set, columns).into_iter().map(|cell| GroupSelection {
                name: describe_group(&family.conditions(&family.group_at(*set, cell), columns), columns),
                selection: Selection::of(&cells[cell]),
            })
        });
        let mut groups: Vec<_> = groups.filter(|own| own.selection.judged_rows as f64 >= MIN_GROUP_ROWS).collect();
        groups.sort_by_key(|own| std::cmp::Reverse(own.selection.judged_rows));
        groups.truncate(MOST_GROUPS);
        groups.sort_by(|a, b| a.selection.coverage.total_cmp(&b.selection.coverage));

        let all = *passed + *rejected;
        let of_class = |(class, own): (String, &[u64; 3])| {
            Some(RejectedClass { class, share: share(own[1], rejected.rows)?, share_of_all: share(own[0], all.rows)? })
        };
        let mut classes: Vec<_> = model.answers.names().into_iter().zip(&counts.classes).filter_map(of_class).collect();
        classes.sort_by(|a, b| b.share.total_cmp(&a.share));
        let realised_cost = model.costs.filter(|_| all.labelled > 0).map(|costs| {
            let missed = if let Answers::Prediction(_) = model.answers { counts.classes[1][2] } else { 0 };
            let mistakes =
                costs.false_negative * missed as f64 + costs.false_positive * (passed.errors - missed) as f64;
            (mistakes + costs.abstention.unwrap_or(0.0) * rejected.labelled as f64) / all.labelled as f64
        });
        let right = passed.labelled - passed.errors;
        Self {
            reached: true,
            confidence: model.costs.is_none().then(|| model.confidence.name().to_owned()),
            confidences: Vec::new(),
            threshold: model.threshold,
            overall: Selection::of(&counts.all),
            precision: share(right, passed.labelled),
            recall: share(right, if model.flags { all.labelled - all.errors } else { all.labelled }),
            expected_cost: model.costs.map(|_| counts.expected_cost / all.rows.max(1) as f64),
            realised_cost,
            rejected: classes,
            groups,
        }
    }
}
