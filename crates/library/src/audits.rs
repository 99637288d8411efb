//! The audit of logged predictions or of a model, which `audit` and every report rest on.

use levelset_engine::{Dataset, DatasetSpec, RowCounts, Runner, Scoring};
use levelset_methods::{
    Method,
    audit::{Audit, AuditReport, Promise},
};
use levelset_model::{
    AnyModel, Model,
    conformal::{ConformalModel, Thresholds},
};
use levelset_store::{InputFile, Result};

/// The audit that a summary is not mainly about lists this many groups.
const GROUPS_OF_THE_OTHER: usize = 10;

pub(crate) struct Audited {
    pub files: usize,
    pub rows: RowCounts,
    pub report: AuditReport,
    /// The audit of a model's input; for a conformal model, of one threshold for all rows.
    pub before: Option<AuditReport>,
}

/// The audit of all the rows of a fit, in its groups and at its tolerance.
pub(crate) fn of_all_rows(fit: &DatasetSpec) -> DatasetSpec {
    let method = Method::Audit { tolerance: fit.method.tolerance().unwrap_or_default() };
    let depth = fit.method.depth(fit.depth, fit.by.len() + fit.group.len());
    DatasetSpec { method, depth, holdout: 0.0, holdout_where: None, ..fit.clone() }
}

/// Profiles the files and sums them once; with a model, it does the same again for the model's output.
pub(crate) fn audit(
    spec: &DatasetSpec,
    files: &[InputFile],
    model: Option<&AnyModel>,
    most_groups: usize,
    runner: &Runner,
) -> Result<Audited> {
    let flat;
    let (earlier, judged) = match model {
        None => (None, Judged::Logged),
        Some(AnyModel::Fitted(model)) => (Some(Judged::Logged), Judged::Output(model)),
        Some(AnyModel::Conformal(model)) => {
            flat = with_one_threshold(model);
            (flat.as_ref().map(Judged::Answers), Judged::Answers(model))
        }
    };
    let earlier = earlier.map(|judged| examine(spec, files, judged, None, runner)).transpose()?;
    let earlier = earlier.as_ref().map(|(audit, _)| audit);
    let (audit, rows) = examine(spec, files, judged, earlier, runner)?;
    let (report, before) =
        (audit.report(earlier, most_groups), earlier.map(|audit| audit.report(None, GROUPS_OF_THE_OTHER)));
    runner.interrupt.check()?;
    Ok(Audited { files: files.len(), rows, report, before })
}

/// The audits of a fit's input and of its output, over all rows. The first lists `most_groups`, as both find them.
pub(crate) fn audit_fit(
    spec: &DatasetSpec,
    files: &[InputFile],
    model: &Model,
    most_groups: usize,
    runner: &Runner,
) -> Result<[AuditReport; 2]> {
    let spec = of_all_rows(spec);
    let (input, _) = examine(&spec, files, Judged::Logged, None, runner)?;
    let (output, _) = examine(&spec, files, Judged::Output(model), Some(&input), runner)?;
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
    spec: &DatasetSpec,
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
    let (mut dataset, profile) =
        Dataset::open_as(spec, files, through, answering.map(Scoring::auditing), runner, |_| None)?;
    if let Some(earlier) = earlier {
        // Under a split key the sample depends on the predictions, and with it the buckets.
        dataset.edit_resolved(|resolved| earlier.lend_groups(resolved));
        dataset.stage = "summing the model's output";
    }
    Ok((Audit::new(dataset.resolved.clone(), &profile, answering.map(Promise::of), &mut dataset)?, dataset.rows))
}
