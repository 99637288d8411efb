//! The HTML page that `--report` asks for.

use levelset_engine::{DatasetSpec, RowCounts, Runner};
use levelset_methods::{FitReport, monitor::MonitorReport};
use levelset_model::{AnyModel, Fitted, PropertyName, Roles, conformal::ConformalModel};
use levelset_report::{Input, MOST_BYTES, MOST_GROUPS, Story};
use levelset_store::{Error, InputFile, Location, Result};

use crate::audits::{self, Audited};

pub(crate) const AFTER_THE_MODEL: &str = "the model is written, but --report failed";

/// A place that a page may be written to.
pub(crate) struct Page(Location);

impl Page {
    /// Call it before any work. None if no page is asked for.
    pub fn open(url: &Option<String>) -> Result<Option<Self>> {
        let Some(url) = url else { return Ok(None) };
        if url == "-" {
            return Err(Error::invalid("--report needs a file, such as audit.html"));
        }
        let target: Location = url.parse().map_err(|error: Error| error.at("--report"))?;
        if !is_replaceable(&target).map_err(|error| error.at("--report"))? {
            return Err(Error::invalid(format!(
                "--report {target} would replace another file; give it a .html file of its own"
            )));
        }
        Ok(Some(Self(target)))
    }

    pub fn location(&self) -> &Location {
        &self.0
    }

    /// Reads the rows again, to audit them before and after the model.
    pub fn write_fit(
        &self,
        spec: &DatasetSpec,
        files: &[InputFile],
        rows: RowCounts,
        (model, fit): (&Fitted, &FitReport),
        runner: &Runner,
    ) -> Result<()> {
        let [before, after] = audits::audit_fit(spec, files, model, MOST_GROUPS, runner)?;
        let story = Story::Fit { fit, model, audits: Some([&before, &after]) };
        self.0.put(levelset_report::page(&input(spec, files.len(), rows), story).into())
    }

    /// Reads the rows again, to audit the coverage of a model on the rows that calibrated it.
    pub fn write_conformal(
        &self,
        spec: &DatasetSpec,
        files: &[InputFile],
        model: &AnyModel,
        runner: &Runner,
    ) -> Result<()> {
        let spec = audits::of_all_rows(spec);
        self.write_audit(&spec, Some(model), &audits::audit(&spec, files, Some(model), MOST_GROUPS, runner)?, true)
    }

    pub fn write_audit(
        &self,
        spec: &DatasetSpec,
        model: Option<&AnyModel>,
        audited: &Audited,
        is_of_calibration_rows: bool,
    ) -> Result<()> {
        let story = Story::Audit { audit: &audited.report, before: audited.before.as_ref(), is_of_calibration_rows };
        let input = Input { conformal: conformal(model), ..input(spec, audited.files, audited.rows) };
        self.0.put(levelset_report::page(&input, story).into())
    }

    pub fn write_monitor(
        &self,
        spec: &DatasetSpec,
        model: Option<&AnyModel>,
        files: usize,
        rows: RowCounts,
        report: &MonitorReport,
    ) -> Result<()> {
        let mut input = Input { conformal: conformal(model), ..input(spec, files, rows) };
        input.skipped[0].1 = "Skipped: no time, prediction or weight";
        self.0.put(levelset_report::monitor::page(&input, report).into())
    }
}

fn conformal(model: Option<&AnyModel>) -> Option<&ConformalModel> {
    match model? {
        AnyModel::Conformal(model) => Some(model),
        AnyModel::Fitted(_) => None,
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

/// The page of a fit, without audits.
pub(crate) fn fit_page(files: usize, rows: RowCounts, model: &Fitted, fit: &FitReport) -> String {
    levelset_report::page(
        &rows_read(&model.property(), &model.roles(), files, rows),
        Story::Fit { fit, model, audits: None },
    )
}

fn input(spec: &DatasetSpec, files: usize, rows: RowCounts) -> Input<'_> {
    Input { filter: spec.source.filter.as_deref(), ..rows_read(&spec.property, &spec.roles, files, rows) }
}

fn rows_read<'a>(property: &'a PropertyName, roles: &'a Roles, files: usize, rows: RowCounts) -> Input<'a> {
    Input {
        property,
        roles,
        conformal: None,
        filter: None,
        files,
        used: rows.used,
        skipped: [
            (rows.missing, "Skipped: no label, prediction or weight"),
            (rows.zero_weight, "Skipped: zero weight"),
            (rows.invalid, "Skipped: a value that cannot be right"),
        ],
    }
}
