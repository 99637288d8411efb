//! The audit of logged predictions or of a model, which `audit` and every report rest on.

use levelset_engine::{Dataset, DatasetSpec, RowCounts, Runner, Scoring, Vectors};
use levelset_methods::{
    Method,
    audit::{Audit, AuditReport, Promise},
    classes::ClassAudit,
};
use levelset_model::{
    AnyModel, Fitted, Model,
    classes::ClassModel,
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
        None => spec
            .vectors
            .through
            .as_ref()
            .map_or((None, Judged::Logged), |own| (Some(Judged::Logged), Judged::Classes(own))),
        Some(AnyModel::Fitted(model)) => (Some(Judged::Logged), Judged::Output(model)),
        Some(AnyModel::Conformal(model)) => {
            flat = with_one_threshold(model);
            (flat.as_ref().map(Judged::Answers), Judged::Answers(model))
        }
    };
    let earlier = earlier.map(|judged| examine(spec, files, judged, None, runner)).transpose()?;
    let earlier = earlier.as_ref();
    let audit = examine(spec, files, judged, earlier, runner)?;
    let (report, before) =
        (audit.report(earlier, most_groups), earlier.map(|audit| audit.report(None, GROUPS_OF_THE_OTHER)));
    runner.interrupt.check()?;
    Ok(Audited { files: files.len(), rows: audit.rows, report, before })
}

/// The audits of a fit's input and of its output, over all rows. The first lists `most_groups`, as both find them.
pub(crate) fn audit_fit(
    spec: &DatasetSpec,
    files: &[InputFile],
    model: &Fitted,
    most_groups: usize,
    runner: &Runner,
) -> Result<[AuditReport; 2]> {
    let spec = of_all_rows(spec);
    let input = examine(&spec, files, Judged::Logged, None, runner)?;
    let judged = match model {
        Fitted::Values(model) => Judged::Output(model),
        Fitted::Classes(model) => Judged::Classes(model),
    };
    let output = examine(&spec, files, judged, Some(&input), runner)?;
    Ok([input.report(Some(&output), most_groups), output.report(None, GROUPS_OF_THE_OTHER)])
}

#[derive(Clone, Copy)]
enum Judged<'a> {
    Logged,
    Output(&'a Model),
    Answers(&'a ConformalModel),
    Classes(&'a ClassModel),
}

/// The sums of one audit.
struct Examined {
    /// For class probabilities, it is of the top label.
    audit: Audit,
    classes: Option<ClassAudit>,
    rows: RowCounts,
    vectors: Vectors,
}

impl Examined {
    fn report(&self, counterpart: Option<&Self>, most_groups: usize) -> AuditReport {
        let mut report = self.audit.report(counterpart.map(|other| &other.audit), most_groups);
        if let Some(classes) = &self.classes {
            classes.join(&mut report, counterpart.and_then(|other| other.classes.as_ref()), most_groups);
        }
        if let Some(examples) = &self.vectors.examples {
            let groups = report.groups.iter_mut().chain(report.risk.iter_mut().flat_map(|risk| &mut risk.groups));
            groups.filter(|group| group.figures.fails).for_each(|group| group.examples = examples.of(&group.name));
        }
        report
    }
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
    earlier: Option<&Examined>,
    runner: &Runner,
) -> Result<Examined> {
    let (through, answering, of_classes) = match judged {
        Judged::Logged => (None, None, None),
        Judged::Output(model) => (Some(model), None, None),
        Judged::Answers(model) => (None, Some(model), None),
        Judged::Classes(model) => (None, None, Some(model.clone())),
    };
    let vectors = Vectors { through: of_classes, ..earlier.map_or(&spec.vectors, |earlier| &earlier.vectors).clone() };
    let spec = DatasetSpec { vectors, ..spec.clone() };
    let (mut dataset, profile) =
        Dataset::open_as(&spec, files, through, answering.map(Scoring::auditing), runner, |_| None)?;
    if let Some(earlier) = earlier {
        // Under a split key the sample depends on the predictions, and with it the buckets.
        dataset.edit_resolved(|resolved| earlier.audit.lend_groups(resolved));
        dataset.stage = "summing the model's output";
    }
    let mut audit = Audit::new(dataset.resolved.clone(), &profile, answering.map(Promise::of), &mut dataset)?;
    let vectors = dataset.vectors.clone();
    let components = vectors.cells.as_ref().map_or(0, |cells| cells.width());
    let classes = vectors.classes.as_ref().map(|classes| {
        audit.is_of_top_label = true;
        ClassAudit::new(&classes.names, components, (dataset.resolved.clone(), &profile), &dataset)
    });
    Ok(Examined { classes: classes.transpose()?, audit, rows: dataset.rows, vectors })
}
