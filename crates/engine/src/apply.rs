//! `apply`: write every row with its calibrated prediction, interval or set, and publish all or nothing.

use std::collections::BTreeMap;

use arrow::datatypes::{DataType, Field};
use levelset_model::{AnyModel, Model};
use levelset_store::{Error, Location, Output, Result, Table};
use serde::Serialize;

use crate::{
    OutputOptions, RowCounts, Runner, SourceOptions,
    calibrate::{ApplySpec, Calibrator},
    conformal,
    driver::Driver,
    load_any_model,
    scan::ScanSpec,
    wire::{Reply, Request, Update},
};

pub struct ApplyOptions {
    pub source: SourceOptions,
    pub model: Location,
    /// In place of the model's own.
    pub prediction: Option<String>,
    pub risk_prediction: Option<String>,
    pub output: OutputOptions,
}

#[derive(Debug, Serialize)]
pub struct ApplySummary {
    pub files: usize,
    /// A skipped row is written with a null.
    pub rows: RowCounts,
    /// The new columns.
    pub columns: Vec<String>,
    /// Rows whose prediction was brought inside the model's clamp before it moved.
    pub clamped: u64,
    /// By column, the rows with a category that the model does not list.
    pub unseen: BTreeMap<String, u64>,
}

pub fn apply(options: &ApplyOptions, runner: &Runner) -> Result<ApplySummary> {
    let model = load_any_model(&options.model)?;
    let listed = options.source.list()?;
    let read = listed.iter().map(|file| &file.entry.location).chain([&options.model]);
    let output = options.output.open(read)?;
    let files = options.source.prune(listed)?;

    let mut driver = Driver::new(runner);
    let source = options.source.open(&files, &mut driver)?;
    let names: Vec<String> = model.columns().iter().map(|column| column.name().to_owned()).collect();
    let spec = match model {
        AnyModel::Fitted(model) => spec(options, model, &source.table, &output)?,
        AnyModel::Conformal(model) => conformal::apply_spec(options, model, &source.table, &output)?,
    };
    Calibrator::new(&spec, Some(&source.table))?;
    let (schema, columns) = (spec.append.schema.0.clone(), spec.append.added_names());
    driver.push(&Update::Apply(Box::new(spec)));

    let written = driver.run("writing", &Request::Apply, &source.chunk_rows).and_then(|reply| {
        let Reply::Applied(counts, mut chunks) = reply else { unreachable!("a reply belongs to its request") };
        if counts.rows.read == 0 {
            return Err(options.source.no_rows());
        }
        chunks.sort_by_key(|(chunk, _)| *chunk);
        let parts: Vec<_> = chunks.into_iter().flat_map(|(_, parts)| parts).collect();
        runner.interrupt.check()?;
        runner.observer.begin("publishing", 1);
        output.publish(&parts, &schema).map(|()| counts)
    });
    let counts = written.inspect_err(|_| output.abandon())?;
    let unseen = names.into_iter().zip(counts.unseen).filter(|(_, rows)| *rows > 0).collect();
    Ok(ApplySummary { files: files.len(), rows: counts.rows, columns, clamped: counts.clamped, unseen })
}

fn spec(options: &ApplyOptions, model: Box<Model>, table: &Table, output: &Output) -> Result<ApplySpec> {
    let mut scan = ScanSpec::for_model(&model, &options.source, table);
    scan.prediction = options.prediction.clone().unwrap_or(scan.prediction);
    if options.risk_prediction.is_some() && scan.risk_prediction.is_none() {
        return Err(Error::invalid("--risk-prediction needs a model that was fitted with one"));
    }
    scan.risk_prediction = options.risk_prediction.clone().or(scan.risk_prediction);
    let names = ["calibrated"].into_iter().chain(model.risk.as_ref().map(|_| "calibrated_risk"));
    let added = names.map(|name| Field::new(name, DataType::Float64, true));
    Ok(ApplySpec { scan, append: options.output.spec(table, output, added)?, model: AnyModel::Fitted(model) })
}
