//! The passes of a run, in this process and in order, within its memory limit.

use std::path::PathBuf;

use arrow::datatypes::{DataType, Field, SchemaRef};
use levelset_online::Conditions;
use levelset_store::{InputFile, Output, Part, Result, read::Footers};

use super::{
    rows::{Gathered, Reader, Row},
    sort::{Sorted, Sorter},
    spec::OnlineOptions,
};
use crate::{
    Resources, RowCounts, Runner,
    append::AppendSpec,
    binding::Binder,
    calibrate::nullable,
    driver::Driver,
    scan::{Reading, Scan, Slice},
    source::Source,
};

/// For the program, the batches being read and a learner of common size.
const RESERVED_BYTES: usize = 160 << 20;
const ROWS_BETWEEN_CHECKS: u64 = 1 << 12;

/// Call [`Self::gather`], [`Self::learn`] and [`Self::write`] in turn.
pub struct Passes<'a> {
    source: Source,
    append: AppendSpec,
    reader: Reader<'a>,
    runner: &'a Runner,
    /// Reads every column.
    whole_rows: Scan,
    footers: Footers,
    /// What each of the two sorts may hold. As much again is left for output and for the allocator's slack.
    share_bytes: usize,
    spill_dir: PathBuf,
}

impl<'a> Passes<'a> {
    /// Opens the files. `numeric` names the bucketed columns, if an earlier run has settled them.
    pub fn open(
        options: &'a OnlineOptions,
        files: &[InputFile],
        output: &Output,
        numeric: Option<&[String]>,
        runner: &'a Runner,
        resources: &Resources,
    ) -> Result<Self> {
        let source = options.source.open(files, &mut Driver::new(runner))?;
        output.check_capacity(&source.chunks, options.source.filter.is_some())?;
        let added = options.spec.columns().into_iter().map(|name| Field::new(name, DataType::Float64, true));
        let append = options.output.spec(&source.table, output, added)?;
        let reader = Reader::new(options, numeric, &source.table)?;
        let mut binder = Binder::new(&source.table.schema, Some(&source.table));
        binder.want_all(&[])?;
        let limit = resources.memory_limit;
        Ok(Self {
            whole_rows: Scan::new(&options.scan_spec(&source.table), binder)?,
            source,
            append,
            reader,
            runner,
            footers: Footers::default(),
            share_bytes: (limit.saturating_sub(RESERVED_BYTES) / 4).max(limit / 16),
            spill_dir: resources.spill_dir.clone().unwrap_or_else(std::env::temp_dir),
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

    /// Reads each usable row into a record.
    pub fn gather(&self) -> Result<Gathered> {
        let mut gathered = Gathered {
            records: self.sorter(self.reader.record_words()),
            conditions: Conditions::default(),
            counts: RowCounts::default(),
            extent: None,
        };
        self.read("reading", &self.reader.scan, |slice| self.reader.gather(slice, &mut gathered))?;
        Ok(gathered)
    }

    fn sorter(&self, record_words: usize) -> Sorter {
        Sorter::new(record_words, self.share_bytes, &self.spill_dir)
    }

    fn read(&self, stage: &str, scan: &Scan, mut visit: impl FnMut(&Slice) -> Result<()>) -> Result<()> {
        let Runner { observer, interrupt, .. } = self.runner;
        observer.begin(stage, self.source.chunk_rows.iter().sum());
        for chunk in &self.source.chunks {
            scan.read(Reading { chunk, footers: &self.footers, interrupt }, &mut visit)?;
            observer.advance(chunk.rows);
        }
        Ok(())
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
        let mut answered = self.sorter(1 + answers.len());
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
        let mut writer = self.append.writer(self.share_bytes.clamp(16 << 20, 128 << 20));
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
            let columns = slice.columns.iter().cloned().chain(columns.into_iter().map(nullable));
            writer.write(self.append.batch(columns, slice.decimal_commas)?)
        })?;
        writer.finish()
    }
}
