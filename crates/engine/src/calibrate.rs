//! A chunk as output rows: every input column, and the calibrated prediction.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, Float64Array, RecordBatch},
    buffer::NullBuffer,
    datatypes::{DataType, Field, Schema, SchemaRef},
};
use levelset_model::{Model, Predictor, RoundTables};
use levelset_store::{Error, Location, Part, PartFormat, PartWriter, Result, Table, values};
use serde::{Deserialize, Serialize};

use crate::{
    RowCounts,
    binding::Binder,
    scan::{Reading, Scan, ScanSpec, Slice},
};

#[derive(Serialize, Deserialize)]
pub(crate) struct ApplySpec {
    pub scan: ScanSpec,
    pub model: Model,
    pub output_column: String,
    pub staging: Location,
    pub format: PartFormat,
    pub partition_by: Vec<usize>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Calibrated {
    pub rows: RowCounts,
    pub clamped: u64,
    /// For each of the model's columns.
    pub unseen: Vec<u64>,
}

impl Calibrated {
    pub fn merge(&mut self, other: &Calibrated) {
        self.rows.merge(&other.rows);
        self.clamped += other.clamped;
        self.unseen.resize(self.unseen.len().max(other.unseen.len()), 0);
        self.unseen.iter_mut().zip(&other.unseen).for_each(|(count, other)| *count += other);
    }
}

pub(crate) struct Calibrator {
    scan: Scan,
    predictor: Predictor,
    rounds: Vec<RoundTables>,
    pub schema: SchemaRef,
    staging: Location,
    format: PartFormat,
    partition_by: Vec<usize>,
}

impl Calibrator {
    pub fn new(spec: &ApplySpec, table: Option<&Table>) -> Result<Self> {
        let input = &spec.scan.schema.0;
        let mut binder = Binder::new(input, table);
        binder.want_all()?;
        // Most engines would not tell the two apart by case.
        if let Some(clash) = input.fields().iter().find(|field| field.name().eq_ignore_ascii_case(&spec.output_column))
        {
            return Err(Error::invalid(format!(
                "the input already has a column `{}`; give --output-prefix",
                clash.name()
            )));
        }
        let is_unwritable = |field: &&Arc<Field>| spec.format == PartFormat::Csv && field.data_type().is_nested();
        if let Some(nested) = input.fields().iter().find(is_unwritable) {
            return Err(Error::invalid(format!(
                "column `{}` is nested, which CSV cannot hold; write Parquet",
                nested.name()
            )));
        }
        let added = Arc::new(Field::new(&spec.output_column, DataType::Float64, true));
        let (predictor, rounds) = Predictor::for_model(&spec.model).map_err(Error::invalid)?;
        Ok(Self {
            scan: Scan::new(&spec.scan, binder)?,
            predictor,
            rounds,
            schema: Arc::new(Schema::new_with_metadata(
                input.fields().iter().cloned().chain([added]).collect::<Vec<_>>(),
                input.metadata().clone(),
            )),
            staging: spec.staging.clone(),
            format: spec.format,
            partition_by: spec.partition_by.clone(),
        })
    }

    pub fn write(&self, reading: Reading, buffer_bytes: usize, counts: &mut Calibrated) -> Result<Vec<Part>> {
        let mut writer = PartWriter::new(&self.staging, self.format, &self.partition_by, buffer_bytes);
        self.scan.read(reading, |slice| {
            let calibrated = self.calibrate(slice, counts)?;
            writer.write(self.output_batch(slice, calibrated)?)
        })?;
        writer.finish()
    }

    fn calibrate(&self, slice: &Slice, counts: &mut Calibrated) -> Result<ArrayRef> {
        let mut checker = self.scan.checker(slice);
        let mut inputs = self.scan.predictions(&mut checker)?;
        let features = self.scan.features(&mut checker)?;
        let mut invalid = checker.invalid;
        invalid.sort_unstable();
        invalid.dedup();
        invalid.iter().for_each(|&row| inputs[row] = f64::NAN);

        let predicted = self.predictor.predict(&self.rounds, &inputs, &features);
        let present: NullBuffer = predicted.values.iter().map(|value| !value.is_nan()).collect();
        let mut rows = RowCounts::default();
        rows.add(slice.len() as u64, (present.null_count() - invalid.len()) as u64, 0, invalid.len() as u64);
        counts.merge(&Calibrated { rows, clamped: predicted.clamped, unseen: predicted.unseen });
        Ok(Arc::new(Float64Array::new(predicted.values.into(), Some(present))))
    }

    fn output_batch(&self, slice: &Slice, calibrated: ArrayRef) -> Result<RecordBatch> {
        let columns = slice.columns.iter().cloned().chain([calibrated]).zip(self.schema.fields());
        if self.format == PartFormat::Csv {
            // Text stays as it was written, except that the output has one kind of decimal mark.
            let as_written = |(column, field): (ArrayRef, &Arc<Field>)| {
                let is_respelt = slice.decimal_commas && field.data_type().is_floating();
                Ok((
                    field.name().clone(),
                    if is_respelt { values::conform(&column, field.data_type(), true)? } else { column },
                ))
            };
            return Ok(RecordBatch::try_from_iter(columns.map(as_written).collect::<Result<Vec<_>>>()?)?);
        }
        let typed = |(column, field): (ArrayRef, &Arc<Field>)| {
            values::conform(&column, field.data_type(), slice.decimal_commas)
                .map_err(|error| error.at(format_args!("column `{}`", field.name())))
        };
        Ok(RecordBatch::try_new(self.schema.clone(), columns.map(typed).collect::<Result<_>>()?)?)
    }
}
