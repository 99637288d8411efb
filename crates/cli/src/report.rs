//! `--report`.

use clap::Args;
use levelset_engine::{
    Error, FitOptions, FitSummary, Location, Result, RowCounts, Runner, Subject,
    audit::{AuditOptions, AuditSummary, audit, audit_fit},
    load_any_model,
};
use levelset_model::AnyModel;
use levelset_report::{Input, MOST_BYTES, MOST_GROUPS, Story};

use crate::commands::Run;

const AFTER_THE_MODEL: &str = "the model is written, but --report failed";

#[derive(Args)]
pub struct ReportFlags {
    /// Write one HTML page that needs no network
    #[arg(long, value_name = "URL", help_heading = "Result")]
    report: Option<String>,
}

impl ReportFlags {
    pub fn is_asked(&self) -> bool {
        self.report.is_some()
    }

    /// Before any work.
    pub fn check(&self, command: &impl Run) -> Result<()> {
        let Some(target) = self.target()? else { return Ok(()) };
        let mut urls = command.urls().into_iter().chain(command.summary());
        let is_own = urls.any(|url| url.trim_start_matches('@').parse().is_ok_and(|own| target.holds(&own)));
        if is_own || !is_replaceable(&target).map_err(|error| error.at("--report"))? {
            return Err(Error::invalid(format!(
                "--report {target} would replace another file; give it a .html file of its own"
            )));
        }
        Ok(())
    }

    /// Reads the rows again, to audit them before and after the model.
    pub fn write_fit(&self, summary: &FitSummary, options: &FitOptions, runner: &Runner) -> Result<()> {
        let Some(target) = self.target()? else { return Ok(()) };
        let place = if summary.model_written { AFTER_THE_MODEL } else { "--report" };
        let [before, after] =
            audit_fit(&options.spec, summary, MOST_GROUPS, runner).map_err(|error| error.at(place))?;
        let story = Story::Fit { fit: &summary.report, model: &summary.model, before: &before, after: &after };
        let page = levelset_report::page(&input(&options.spec, summary.files, summary.rows), story);
        target.put(page.into()).map_err(|error| error.at(place))
    }

    /// Reads the rows again, to audit the coverage of the model that was written.
    pub fn write_conformal(&self, spec: &Subject, model: &Location, runner: &Runner) -> Result<()> {
        let Some(target) = self.target()? else { return Ok(()) };
        let write = || {
            let options =
                AuditOptions { spec: spec.audited(), model: Some(load_any_model(model)?), most_groups: MOST_GROUPS };
            target.put(audit_page(&audit(&options, runner)?, &options, true).into())
        };
        write().map_err(|error| error.at(AFTER_THE_MODEL))
    }

    pub fn write_audit(&self, summary: &AuditSummary, options: &AuditOptions) -> Result<()> {
        let Some(target) = self.target()? else { return Ok(()) };
        target.put(audit_page(summary, options, false).into()).map_err(|error| error.at("--report"))
    }

    fn target(&self) -> Result<Option<Location>> {
        if self.report.as_deref() == Some("-") {
            return Err(Error::invalid("--report needs a file, such as audit.html"));
        }
        self.report.as_deref().map(str::parse).transpose().map_err(|error: Error| error.at("--report"))
    }
}

fn audit_page(summary: &AuditSummary, options: &AuditOptions, is_of_calibration_rows: bool) -> String {
    let conformal = match &options.model {
        Some(AnyModel::Conformal(model)) => Some(&**model),
        _ => None,
    };
    let story = Story::Audit { audit: &summary.report, before: summary.before.as_ref(), is_of_calibration_rows };
    levelset_report::page(&Input { conformal, ..input(&options.spec, summary.files, summary.rows) }, story)
}

/// A page by its name, nothing yet, or a page by its content.
fn is_replaceable(target: &Location) -> Result<bool> {
    if [".html", ".htm"].iter().any(|end| target.name().to_lowercase().ends_with(end)) {
        return Ok(true);
    }
    Ok(match target.stat()? {
        Some(entry) => entry.size == 0 || (entry.size <= MOST_BYTES && target.read()?.starts_with(b"<!doctype html>")),
        None => true,
    })
}

fn input(spec: &Subject, files: usize, rows: RowCounts) -> Input<'_> {
    Input {
        property: &spec.property,
        roles: &spec.roles,
        conformal: None,
        filter: spec.source.filter.as_deref(),
        files,
        used: rows.used,
        skipped: [
            (rows.missing, "Skipped: no label, prediction or weight"),
            (rows.zero_weight, "Skipped: zero weight"),
            (rows.invalid, "Skipped: a value that cannot be right"),
        ],
    }
}
