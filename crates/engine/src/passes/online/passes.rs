//! The passes of a run, in this process and in order, within its memory limit.

use arrow::datatypes::{DataType, Field, SchemaRef};
use levelset_online::Conditions;
use levelset_store::{InputFile, Output, Part, Result};

use super::{
    rows::{Gathered, Reader, Row},
    spec::OnlineOptions,
};
use crate::{
    exec::sort::{Sorted, Sorter},
    passes::{in_order::read_in_order, source::Source},
    rows::{
        append::{AppendSpec, nullable},
        counts::RowCounts,
    },
    run::runner::Runner,
    scan::{binding::Binder, inputs::Scan, slice::Slice, table::InputTable},
};

/// A record sorts by its moment's two words, and then by its position.
const ORDER_WORDS: usize = 3;
const ROWS_BETWEEN_CHECKS: u64 = 1 << 12;

/// Call [`Self::gather`], [`Self::learn`] and [`Self::write`] in turn.
pub struct Passes<'a> {
    table: InputTable,
    append: AppendSpec,
    reader: Reader<'a>,
    runner: &'a Runner,
    /// Reads every column.
    whole_rows: Scan,
    /// The rows that are held before they are written.
    buffer_bytes: usize,
}

impl<'a> Passes<'a> {
    /// Opens the files. `numeric` names the bucketed columns, if an earlier run has settled them.
    pub fn open(
        options: &'a OnlineOptions,
        files: &[InputFile],
        output: &Output,
        numeric: Option<&[String]>,
        runner: &'a Runner,
    ) -> Result<Self> {
        let (source, driver) = Source::open(&options.source, files, runner)?;
        output.check_capacity(&source.chunks, options.source.filter.is_some())?;
        let added = options.spec.columns().into_iter().map(|name| Field::new(name, DataType::Float64, true));
        let append = options.output.spec(&source.table, output, added)?;
        let reader = Reader::new(options, numeric, &source.table)?;
        let mut binder = Binder::new(&source.table.schema, Some(&source.table));
        binder.bind_all(append.format)?;
        Ok(Self {
            whole_rows: Scan::new(&options.scan_spec(&source.table), binder)?,
            table: driver.job.table()?.clone(),
            append,
            reader,
            runner,
            buffer_bytes: driver.job.buffer_bytes,
        })
    }

    /// The columns of the output.
    pub fn schema(&self) -> &SchemaRef {
        &self.append.schema.0
    }

    /// The names of the output's new columns.
    pub fn added_names(&self) -> Vec<String> {
        self.append.added_names()
    }

    /// What orders the rows, as a part of a larger expression.
    pub fn order_sql(&self) -> String {
        self.reader.order.as_sql()
    }

    /// The columns of `--by` that are bucketed.
    pub fn numeric(&self) -> Vec<String> {
        self.reader.features.numeric()
    }

    /// How many codes each row has.
    pub fn feature_count(&self) -> usize {
        self.reader.features.count()
    }

    /// Reads each usable row into a record.
    pub fn gather(&self) -> Result<Gathered> {
        let mut gathered = Gathered {
            records: self.runner.executor.sorter(self.reader.record_words(), ORDER_WORDS),
            conditions: Conditions::default(),
            counts: RowCounts::default(),
            extent: None,
        };
        self.read("reading", &self.reader.scan, |slice| self.reader.gather(slice, &mut gathered))?;
        Ok(gathered)
    }

    fn read(&self, stage: &str, scan: &Scan, visit: impl FnMut(&Slice) -> Result<()>) -> Result<()> {
        read_in_order(stage, &self.table, scan, self.runner, visit)
    }

    /// Plays the records to `step` in order; it fills in one answer for each new column.
    /// Returns each row's position and answers, in the input's order; and the bytes that both sorts put on disk.
    pub fn learn(
        &self,
        records: Sorter,
        rows: u64,
        mut step: impl FnMut(&Row, &mut [f64]) -> Result<()>,
    ) -> Result<(Sorted, u64)> {
        let Runner { observer, interrupt, .. } = self.runner;
        observer.begin("learning", rows);
        let mut records = records.finish()?;
        let mut answers = vec![0.0; self.append.added_names().len()];
        let mut answered = self.runner.executor.sorter(1 + answers.len(), 1);
        let (mut row, mut words, mut done) = (Row::default(), Vec::new(), 0);
        while let Some(record) = records.take()? {
            row.read(record, self.reader.features.count());
            step(&row, &mut answers)?;
            words.clear();
            words.extend([row.position].into_iter().chain(answers.iter().map(|answer| answer.to_bits())));
            answered.push(&words)?;
            done += 1;
            if done % ROWS_BETWEEN_CHECKS == 0 {
                interrupt.check()?;
                observer.advance(ROWS_BETWEEN_CHECKS);
            }
        }
        let answered = answered.finish()?;
        let spilled_bytes = records.spilled_bytes() + answered.spilled_bytes();
        Ok((answered, spilled_bytes))
    }

    /// Stages every row, with nulls where it has no answers.
    pub fn write(&self, mut answered: Sorted) -> Result<Vec<Part>> {
        let mut writer = self.append.writer(self.buffer_bytes);
        let (mut next, mut start) = (Vec::new(), 0);
        answered.take()?.unwrap_or_default().clone_into(&mut next);
        let added = self.append.added_names().len();
        self.read("writing", &self.whole_rows, |slice| {
            let mut columns = vec![vec![f64::NAN; slice.len()]; added];
            while let Some(row) =
                next.first().map(|position| (position - start) as usize).filter(|&row| row < slice.len())
            {
                columns.iter_mut().zip(&next[1..]).for_each(|(column, &answer)| column[row] = f64::from_bits(answer));
                answered.take()?.unwrap_or_default().clone_into(&mut next);
            }
            start += slice.len() as u64;
            let input = slice.columns[..self.append.input_columns].iter().cloned();
            writer.write(self.append.batch(input.chain(columns.into_iter().map(nullable)).collect())?)
        })?;
        writer.finish()
    }
}
