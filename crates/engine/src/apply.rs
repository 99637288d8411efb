//! `apply`: write every row with its calibrated prediction, and publish all or nothing.

use std::collections::BTreeMap;

use levelset_methods::{Feature, FeatureKind};
use levelset_model::{Column, Model};
use levelset_store::{Error, Location, Output, Result, Table, WireSchema};
use serde::Serialize;

use crate::{
    RowCounts, Runner, SourceOptions,
    calibrate::{ApplySpec, Calibrator},
    driver::Driver,
    scan::ScanSpec,
    sql,
    wire::{Reply, Request, Update},
};

const MAX_MODEL_BYTES: u64 = 256 << 20;

pub struct ApplyOptions {
    pub source: SourceOptions,
    pub model: Location,
    /// In place of the model's own.
    pub prediction: Option<String>,
    pub output: Location,
    pub overwrite: bool,
    pub partition_by: Vec<String>,
    pub output_prefix: String,
}

#[derive(Debug, Serialize)]
pub struct ApplySummary {
    pub files: usize,
    /// A skipped row is written with a null.
    pub rows: RowCounts,
    pub column: String,
    /// Rows whose prediction was brought inside the model's clamp before it moved.
    pub clamped: u64,
    /// By column, the rows with a category that the model does not list.
    pub unseen: BTreeMap<String, u64>,
}

pub fn apply(options: &ApplyOptions, runner: &Runner) -> Result<ApplySummary> {
    let model = load_model(&options.model)?;
    let listed = options.source.list()?;
    let read = listed.iter().map(|file| &file.entry.location).chain([&options.model]);
    let output = Output::new(options.output.clone(), options.overwrite, read)?;
    let files = options.source.prune(listed)?;

    let mut driver = Driver::new(runner);
    let source = options.source.open(&files, &mut driver)?;
    let names: Vec<String> = model.columns.iter().map(|column| column.name().to_owned()).collect();
    let spec = spec(options, model, &source.table, &output)?;
    let (schema, column) = (Calibrator::new(&spec, Some(&source.table))?.schema, spec.output_column.clone());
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
    Ok(ApplySummary { files: files.len(), rows: counts.rows, column, clamped: counts.clamped, unseen })
}

fn load_model(location: &Location) -> Result<Model> {
    let place = format!("--model {location}");
    if location.stat()?.is_some_and(|entry| entry.size > MAX_MODEL_BYTES) {
        return Err(Error::invalid(format!("it is over {} MiB, so it is no model", MAX_MODEL_BYTES >> 20)).at(place));
    }
    Model::from_json(&location.read()?).map_err(|error| Error::invalid(error).at(place))
}

fn spec(options: &ApplyOptions, model: Model, table: &Table, output: &Output) -> Result<ApplySpec> {
    let feature = |column: &Column| {
        let kind = match column {
            Column::Categorical { .. } => FeatureKind::Categorical,
            Column::Numeric { .. } => FeatureKind::Numeric,
            Column::Group { sql, .. } => FeatureKind::Group { sql: sql.clone() },
        };
        Feature { name: column.name().to_owned(), kind }
    };
    let position = |name: &String| {
        sql::find_column(name, &table.schema)
            .ok_or_else(|| sql::unknown_column(name, &table.schema).at("--partition-by"))
    };
    let partition_by: Vec<usize> = options.partition_by.iter().map(position).collect::<Result<_>>()?;
    if !partition_by.is_empty() && !output.is_folder() {
        return Err(Error::invalid("--partition-by needs a folder as --output"));
    }
    Ok(ApplySpec {
        scan: ScanSpec {
            schema: WireSchema(table.schema.clone()),
            filter: options.source.filter.clone(),
            skip_invalid: options.source.skip_invalid,
            prediction: options.prediction.clone().unwrap_or_else(|| model.roles.prediction.clone()),
            is_probability: model.property.is_probability(),
            features: model.columns.iter().map(feature).collect(),
        },
        model,
        output_column: format!("{}calibrated", options.output_prefix),
        staging: output.staging(),
        format: output.part_format(),
        partition_by,
    })
}
