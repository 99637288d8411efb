//! `--report`.

use clap::Args;
use levelset_engine::{
    Error, FitOptions, FitSummary, Location, Result, RowCounts, Runner, Subject,
    audit::{AuditOptions, AuditSummary, audit_fit},
};
use levelset_report::{Input, MOST_BYTES, MOST_GROUPS, Story};

#[derive(Args)]
pub struct ReportFlags {
    /// Write one HTML page that needs no network
    #[arg(long, value_name = "URL", help_heading = "Result")]
    report: Option<String>,
}

impl ReportFlags {
    /// Before any work; `urls` are the job's own files.
    pub fn check(&self, urls: Vec<&String>) -> Result<()> {
        let Some(target) = self.target()? else { return Ok(()) };
        let is_own = urls.iter().any(|url| url.trim_start_matches('@').parse().is_ok_and(|own| target.holds(&own)));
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
        let place = if summary.model_written { "the model is written, but --report failed" } else { "--report" };
        let [before, after] =
            audit_fit(&options.spec, summary, MOST_GROUPS, runner).map_err(|error| error.at(place))?;
        let story = Story::Fit { fit: &summary.report, model: &summary.model, before: &before, after: &after };
        let page = levelset_report::page(&input(&options.spec, summary.files, summary.rows), story);
        target.put(page.into()).map_err(|error| error.at(place))
    }

    pub fn write_audit(&self, summary: &AuditSummary, options: &AuditOptions) -> Result<()> {
        let Some(target) = self.target()? else { return Ok(()) };
        let story = Story::Audit { audit: &summary.report, before: summary.before.as_ref() };
        let page = levelset_report::page(&input(&options.spec, summary.files, summary.rows), story);
        target.put(page.into()).map_err(|error| error.at("--report"))
    }

    fn target(&self) -> Result<Option<Location>> {
        if self.report.as_deref() == Some("-") {
            return Err(Error::invalid("--report needs a file, such as audit.html"));
        }
        self.report.as_deref().map(str::parse).transpose().map_err(|error: Error| error.at("--report"))
    }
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
