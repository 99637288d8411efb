//! `audit`: list, profile, one pass of sums; and with a model, the same again for its output.

use std::sync::Arc;

use levelset_methods::{
    Method,
    audit::{Audit, AuditReport},
};
use levelset_model::{Column, Model, PropertyName};
use levelset_store::{InputFile, Result};
use serde::Serialize;

use crate::{FitSummary, RowCounts, Runner, Subject, study::Study, wire::Update};

/// The audit that a summary is not mainly about lists this many groups.
const GROUPS_OF_THE_OTHER: usize = 10;

pub struct AuditOptions {
    pub spec: Subject,
    /// Audit its output.
    pub model: Option<Model>,
    pub most_groups: usize,
}

#[derive(Debug, Serialize)]
pub struct AuditSummary {
    pub property: PropertyName,
    pub files: usize,
    pub rows: RowCounts,
    #[serde(flatten)]
    pub report: AuditReport,
    /// The audit of a model's input.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<AuditReport>,
}

impl Subject {
    /// Takes the model's `--by` columns unless it has its own, and the named groups that it does not define itself.
    pub fn with_groups_of(mut self, model: &Model) -> Self {
        let has_own_columns = !self.by.is_empty();
        for column in &model.columns {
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
    let (input, rows) = examine(spec, &files, None, runner)?;
    let (report, rows, before) = match model {
        Some(model) => {
            let (output, rows) = examine(spec, &files, Some((model, &input)), runner)?;
            (output.report(Some(&input), *most_groups), rows, Some(input.report(None, GROUPS_OF_THE_OTHER)))
        }
        None => (input.report(None, *most_groups), rows, None),
    };
    runner.interrupt.check()?;
    Ok(AuditSummary { property: spec.property.clone(), files: files.len(), rows, report, before })
}

/// The audits of a fit's input and of its output, over all rows. The first lists `most_groups`, as both find them.
pub fn audit_fit(spec: &Subject, fit: &FitSummary, most_groups: usize, runner: &Runner) -> Result<[AuditReport; 2]> {
    let tolerance = match spec.method {
        Method::Span { tolerance, .. } | Method::Boost { tolerance, .. } => tolerance,
        _ => Default::default(),
    };
    // Trees take more columns than can all be crossed.
    let is_wide = matches!(spec.method, Method::Boost { .. }) && spec.by.len() > MOST_CROSSED_AFTER_BOOST;
    let depth = if is_wide { 1 } else { spec.depth };
    let spec =
        Subject { method: Method::Audit { tolerance }, depth, holdout: 0.0, holdout_where: None, ..spec.clone() };
    let (input, _) = examine(&spec, &fit.listing, None, runner)?;
    let (output, _) = examine(&spec, &fit.listing, Some((&fit.model, &input)), runner)?;
    Ok([input.report(Some(&output), most_groups), output.report(None, GROUPS_OF_THE_OTHER)])
}

const MOST_CROSSED_AFTER_BOOST: usize = 20;

/// `through` has a model whose output is audited, and the audit of its input.
fn examine(
    spec: &Subject,
    files: &[InputFile],
    through: Option<(&Model, &Audit)>,
    runner: &Runner,
) -> Result<(Audit, RowCounts)> {
    let (mut study, profile) = Study::open(spec, files, through.map(|(model, _)| model), runner)?;
    if let Some((_, input)) = through {
        // Under a split key the sample depends on the predictions, and with it the buckets.
        input.lend_groups(Arc::get_mut(&mut study.setup).expect("only the study holds its setup"));
        study.driver.push(&Update::Setup(study.setup.clone()));
        study.stage = "summing the model's output".to_owned();
    }
    Ok((Audit::new(study.setup.clone(), &profile, &mut study)?, study.rows))
}
