//! `apply` for rows that are in memory and stay there. It needs no plan and no thread, so a small batch costs little.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, AsArray, RecordBatch},
    compute::{cast, filter_record_batch},
    datatypes::{DataType, Schema, SchemaRef},
};
use levelset_store::{InputFile, PartFormat, Result, Table, read::Survey};

use super::{
    append::appended,
    calibrate::{Calibrated, Calibrator, added_fields, scan_for},
    decision::model::StoredModel,
};
use crate::scan::{
    form::{Form, TableColumn},
    options::SourceOptions,
    projection::{Computed, Item},
    slice::Slice,
};

/// What stands for the name of the file, for rows that are in none.
pub const BATCHES_NAME: &str = "Arrow batches";

/// A model that is bound to the columns of some batches.
pub struct BatchCalibrator {
    calibrator: Calibrator,
    /// The input's columns as a job would see them.
    columns: SchemaRef,
    output: SchemaRef,
}

impl BatchCalibrator {
    /// For batches like `first`. Users' SQL is planned by recursion, so call this on a thread with a large stack.
    pub fn new(model: &StoredModel, source: &SourceOptions, prefix: &str, first: &RecordBatch) -> Result<Self> {
        let table = Table::new(&[InputFile::in_memory(BATCHES_NAME)], &[Survey::of_batches(&[first.slice(0, 0)])?]);
        let (spec, input) = (scan_for(model, source, &table), first.schema());
        let fields = appended(&input, added_fields(model, PartFormat::Parquet), prefix)?;
        Ok(Self {
            calibrator: Calibrator::new(&spec, model, PartFormat::Parquet, false, Some(&table))?,
            columns: table.schema,
            output: Arc::new(Schema::new_with_metadata(fields, input.metadata().clone())),
        })
    }

    /// The rows that the filter keeps, with the new columns. `first_row` is the number of rows before this batch.
    ///
    /// Beside them is, for each of the model's columns, how many of them have a category that it does not list.
    pub fn apply(&self, batch: &RecordBatch, first_row: u64) -> Result<(RecordBatch, Vec<u64>)> {
        let (projection, mut batch) = (&self.calibrator.scan.projection, batch.clone());
        let mut numbers: Vec<u64> = (first_row..).take(batch.num_rows()).collect();
        if let Some(filter) = &projection.filter {
            let kept = cast(&self.compute(filter, &batch)?, &DataType::Boolean)?;
            let mut truths = kept.as_boolean().iter();
            numbers.retain(|_| truths.next() == Some(Some(true)));
            batch = filter_record_batch(&batch, kept.as_boolean())?;
        }
        let item = |item: &Item| match item {
            Item::Column(column) => self.read(*column, &batch),
            Item::Computed(computed) => self.compute(computed, &batch),
        };
        let (columns, row_numbers) = (&projection.items.iter().map(item).collect::<Result<Vec<_>>>()?, &numbers.into());
        let slice = Slice { columns, row_numbers, decimal_commas: false, is_delimited: false, file: BATCHES_NAME };
        let mut counts = Calibrated::default();
        let added = self.calibrator.columns(&slice, &mut counts)?;
        Ok((RecordBatch::try_new(self.output.clone(), [batch.columns(), &added].concat())?, counts.unseen))
    }

    fn read(&self, TableColumn { form, index }: TableColumn, batch: &RecordBatch) -> Result<ArrayRef> {
        form.convert(batch.column(index), self.columns.field(index), false)
    }

    fn compute(&self, computed: &Computed, batch: &RecordBatch) -> Result<ArrayRef> {
        let inputs = computed.inputs.iter().map(|&index| self.read(TableColumn { form: Form::Sql, index }, batch));
        let values = computed.expression.evaluate(inputs.collect::<Result<_>>()?, batch.num_rows());
        values.map_err(|error| error.at(&computed.place))
    }
}
