//! `audit`: list, profile, one pass of sums; and with a model, the same again for its output.

use std::sync::Arc;

use levelset_methods::{
    Method,
    audit::{Audit, AuditReport, Promise},
};
use levelset_model::{
    AnyModel, Column, Model, PropertyName,
    conformal::{ConformalModel, Thresholds},
};
use levelset_store::{InputFile, Result};
use serde::Serialize;

use crate::{FitSummary, RowCounts, Runner, Subject, conformal::Scoring, study::Study, wire::Update};

/// The audit that a summary is not mainly about lists this many groups.
const GROUPS_OF_THE_OTHER: usize = 10;

pub struct AuditOptions {
    pub spec: Subject,
    /// Audit its output.
    pub model: Option<AnyModel>,
    pub most_groups: usize,
}

#[derive(Debug, Serialize)]
pub struct AuditSummary {
    pub property: PropertyName,
    pub files: usize,
    pub rows: RowCounts,
    #[serde(flatten)]
    pub report: AuditReport,
    /// The audit of a model's input; for a conformal model, of one threshold for all rows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<AuditReport>,
}

impl Subject {
    /// The audit of all the rows of this fit, in its groups and at its tolerance.
    pub fn audited(&self) -> Self {
        let method = Method::Audit { tolerance: self.method.tolerance().unwrap_or_default() };
        let depth = self.method.depth(self.depth, self.by.len() + self.group.len());
        Self { method, depth, holdout: 0.0, holdout_where: None, ..self.clone() }
    }

    /// Takes the model's `--by` columns unless it has its own, and the named groups that it does not define itself.
    pub fn with_groups_of(mut self, model: &AnyModel) -> Self {
        let has_own_columns = !self.by.is_empty();
        for column in model.columns() {
            let name = column.name().to_owned();
            match column {
                Column::Group { .. } if self.group.iter().any(|(own, _)| *own == name) => {}
                Column::Group { sql, .. } => self.group.push((name, sql.clone())),
                _ if has_own_columns && !self.by.contains(&name) => {}
                _ => {
                    self.categorical.extend(matches!(column, Column::Categorical { .. }).then(|| name.clone()));
                    self.by.extend((!has_own_columns).then_some(name));
                }
            }
        }
        self
    }
}

pub fn audit(options: &AuditOptions, runner: &Runner) -> Result<AuditSummary> {
    let AuditOptions { spec, model, most_groups } = options;
    let files = spec.source.prune(spec.source.list()?)?;
    let flat;
    let (earlier, judged) = match model {
        None => (None, Judged::Logged),
        Some(AnyModel::Fitted(model)) => (Some(Judged::Logged), Judged::Output(model)),
        Some(AnyModel::Conformal(model)) => {
            flat = with_one_threshold(model);
            (flat.as_ref().map(Judged::Answers), Judged::Answers(model))
        }
    };
    let earlier = earlier.map(|judged| examine(spec, &files, judged, None, runner)).transpose()?;
    let earlier = earlier.as_ref().map(|(audit, _)| audit);
    let (audit, rows) = examine(spec, &files, judged, earlier, runner)?;
    let (report, before) =
        (audit.report(earlier, *most_groups), earlier.map(|audit| audit.report(None, GROUPS_OF_THE_OTHER)));
    runner.interrupt.check()?;
    Ok(AuditSummary { property: spec.property.clone(), files: files.len(), rows, report, before })
}

/// The audits of a fit's input and of its output, over all rows. The first lists `most_groups`, as both find them.
pub fn audit_fit(spec: &Subject, fit: &FitSummary, most_groups: usize, runner: &Runner) -> Result<[AuditReport; 2]> {
    let spec = spec.audited();
    let (input, _) = examine(&spec, &fit.listing, Judged::Logged, None, runner)?;
    let (output, _) = examine(&spec, &fit.listing, Judged::Output(&fit.model), Some(&input), runner)?;
    Ok([input.report(Some(&output), most_groups), output.report(None, GROUPS_OF_THE_OTHER)])
}

#[derive(Clone, Copy)]
enum Judged<'a> {
    Logged,
    Output(&'a Model),
    Answers(&'a ConformalModel),
}

/// Split conformal on the same rows, where the model knows that threshold and is not that already.
fn with_one_threshold(model: &ConformalModel) -> Option<ConformalModel> {
    let threshold = match &model.method {
        Thresholds::Multivalid(patched) => patched.marginal,
        Thresholds::Adaptive(adaptive) if !adaptive.variant.label_conditional && !adaptive.variant.outliers => {
            adaptive.strata.iter().find(|stratum| stratum.codes.is_empty())?.threshold?
        }
        _ => return None,
    };
    Some(ConformalModel { method: Thresholds::Split { threshold }, columns: Vec::new(), ..model.clone() })
}

/// With an `earlier` audit, this one has the same groups.
fn examine(
    spec: &Subject,
    files: &[InputFile],
    judged: Judged,
    earlier: Option<&Audit>,
    runner: &Runner,
) -> Result<(Audit, RowCounts)> {
    let (through, answering) = match judged {
        Judged::Logged => (None, None),
        Judged::Output(model) => (Some(model), None),
        Judged::Answers(model) => (None, Some(model)),
    };
    let (mut study, profile) =
        Study::open_as(spec, files, through, answering.map(Scoring::auditing), runner, |_| None)?;
    if let Some(earlier) = earlier {
        // Under a split key the sample depends on the predictions, and with it the buckets.
        earlier.lend_groups(Arc::get_mut(&mut study.setup).expect("only the study holds its setup"));
        study.driver.push(&Update::Setup(study.setup.clone()));
        study.stage = "summing the model's output";
    }
    Ok((Audit::new(study.setup.clone(), &profile, answering.map(Promise::of), &mut study)?, study.rows))
}
