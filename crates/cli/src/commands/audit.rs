//! `levelset audit`.

use clap::{Args, builder::BoolishValueParser};
use levelset_engine::{
    Error, Result,
    audit::{AuditOptions, AuditSummary, audit},
    load_any_model,
};
use levelset_methods::{
    Method, Tolerance,
    audit::{AuditReport, GroupAudit, Verdict},
};
use levelset_model::{
    AnyModel, Model, PropertyName, Roles,
    conformal::{ConformalModel, ConformalRoles, Score},
};
use levelset_report::{columns, words};

use super::Run;
use crate::{
    ending::Outcome,
    flags::{GroupFlags, InputFlags, JobFlags, ProcessFlags, PropertyFlags, RoleFlags},
    process::Process,
    report::ReportFlags,
    text::{cell, printable, rows_read, table},
};

pub const EXAMPLES: &str = "\
Examples:
  levelset audit --input logs/ --label late --prediction p_late --by carrier,origin,hour --report audit.html
  levelset audit --input logs/ --where \"day = '2025-03-01'\" --model model.json --tolerance 5% --gate
  levelset audit --input pnl.parquet --property quantile-cvar:0.975 --label loss --prediction var \\
      --risk-prediction es --by desk --split-by day";

const GROUPS_SHOWN: usize = 8;

#[derive(Args)]
pub struct Flags {
    #[command(flatten)]
    pub input: InputFlags,
    /// Audit this model's output beside its input, or a conformal model's coverage. It supplies the columns, the property and the groups
    #[arg(long, value_name = "URL")]
    pub model: Option<String>,
    #[command(flatten)]
    pub roles: RoleFlags,
    #[command(flatten)]
    pub property: PropertyFlags,
    #[command(flatten)]
    pub groups: GroupFlags,

    /// The largest gap to ignore, as 0.002 or as a share of the observed mean [default: 1%]
    #[arg(long, value_name = "T", help_heading = "Result")]
    pub tolerance: Option<Tolerance>,
    /// Exit with 1 unless the verdict is pass
    #[arg(long, value_parser = BoolishValueParser::new(), help_heading = "Result")]
    pub gate: bool,
    /// How many groups the summary lists; all are tested
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..=100_000), help_heading = "Result")]
    pub max_groups: u32,
    /// Decides the sample that places buckets and bands in a large input
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = "Result")]
    pub seed: u64,
    #[command(flatten)]
    pub report: ReportFlags,
    #[command(flatten)]
    pub job: JobFlags,
}

impl Run for Flags {
    fn run(&self, process: &Process) -> Result<Outcome> {
        let options = self.options()?;
        self.report.check(self)?;
        let job = process.job(&self.job)?;
        let summary = audit(&options, &job.runner)?;
        self.report.write_audit(&summary, &options)?;
        Ok(job.outcome(&summary, text(&summary), self.gate && summary.report.verdict != Verdict::Pass))
    }

    fn process(&self) -> Option<&ProcessFlags> {
        Some(&self.job.process)
    }

    fn summary(&self) -> Option<&String> {
        self.job.summary.as_ref()
    }

    fn urls(&self) -> Vec<&String> {
        self.input.input.iter().chain(&self.model).collect()
    }
}

impl Flags {
    fn options(&self) -> Result<AuditOptions> {
        let mut model = self.model.as_ref().map(|url| load_any_model(&url.parse()?)).transpose()?;
        let (property, roles) = match &mut model {
            Some(AnyModel::Conformal(model)) => self.of_coverage(model)?,
            Some(AnyModel::Fitted(model)) => self.of_predictions(Some(model))?,
            None => self.of_predictions(None)?,
        };
        let method = Method::Audit { tolerance: self.tolerance.unwrap_or_default() };
        let mut spec = self.groups.subject(&self.input, property, roles, method)?;
        spec.seed = self.seed;
        let spec = model.iter().fold(spec, |spec, model| spec.with_groups_of(model));
        Ok(AuditOptions { spec, model, most_groups: self.max_groups as usize })
    }

    /// Flags that name other columns change the model's own.
    fn of_coverage(&self, model: &mut ConformalModel) -> Result<(PropertyName, Roles)> {
        let PropertyFlags { property, risk_prediction, identification, risk_score } = &self.property;
        if [property, risk_prediction, identification, risk_score].iter().any(|flag| flag.is_some()) {
            return Err(Error::invalid(
                "a conformal model is audited for coverage; leave out --property and its flags",
            ));
        }
        match (&mut model.score, &self.roles.prediction, &self.roles.label) {
            (Score::Given { .. }, _, Some(_)) => {
                return Err(Error::invalid("this model reads a score, and no label; leave out --label"));
            }
            (Score::Distance { prediction, .. }, Some(given), _) => prediction.clone_from(given),
            (_, Some(_), _) => {
                return Err(Error::invalid("--prediction needs a model of intervals, and this one is not"));
            }
            _ => {}
        }
        model.roles.label = self.roles.label.clone().or(model.roles.label.take());
        let ConformalRoles { weight, weights_are, split_by, .. } = model.roles.clone();
        let known = Roles { weight, weights_are, split_by, ..Roles::default() };
        Ok((model.coverage.quantile(), self.roles.resolve(Some(&known))?))
    }

    fn of_predictions(&self, model: Option<&Model>) -> Result<(PropertyName, Roles)> {
        let (property, roles) = self.property.resolve(self.roles.resolve(model.map(|model| &model.roles))?, model)?;
        match (model, property.risk()) {
            (Some(model), _) if model.property != property => Err(Error::invalid(format!(
                "the model is for `{}`, not `{property}`; leave out --property",
                model.property
            ))),
            (None, Some(risk)) if roles.risk_prediction.is_none() => {
                Err(Error::invalid(format!("there is no {} to audit; give --risk-prediction or --model", risk.name())))
            }
            _ => Ok((property, roles)),
        }
    }
}

/// The verdict comes last, since that line is also the termination message.
fn text(summary: &AuditSummary) -> String {
    let report = &summary.report;
    let mut parts = vec![format!("{}.", rows_read(&summary.rows, summary.files))];
    parts.extend(report.parts().map(groups));
    let mut lines: Vec<String> = report.notes.iter().map(|note| printable(note)).collect();
    let verdict =
        |report: &AuditReport| format!("{}. {}", words::verdict(report.verdict), printable(&words::finding(report)));
    lines.extend(summary.before.iter().map(|before| format!("{}: {}", words::earlier(before), verdict(before))));
    lines.push(format!("Verdict: {}", verdict(report)));
    parts.push(lines.join("\n"));
    parts.join("\n\n") + "\n"
}

fn groups(report: &AuditReport) -> String {
    let has_before = report.groups.iter().any(|group| group.counterpart.is_some());
    let columns = columns(report, has_before.then_some("before"));
    let header: Vec<&str> =
        ["group"].into_iter().chain(columns.iter().map(|column| &*column.title)).chain(["folded"]).collect();
    let row = |group: &GroupAudit| {
        let cells = columns.iter().map(|column| (column.cell)(group).1);
        [cell(&group.name)].into_iter().chain(cells).chain([group.folded_count.to_string()]).collect()
    };
    let subject = report.name.map(|name| format!(" for the {name}")).unwrap_or_default();
    let listed = table(&header, report.groups.iter().take(GROUPS_SHOWN).map(row));
    format!("Strongest evidence{subject} (gap: {}):\n{listed}", report.gap)
}
