//! `apply` for a model of `match`, in this process and within its memory limit.
//!
//! An instance's edges may lie anywhere in the input. So they are sorted by instance and solved, and the answers are
//! sorted back into the input's order.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray};
use levelset_matching::{Fault, Graph, Instance, MOST_EDGES, MatchingModel};
use levelset_store::{Error, Part, Result, Table};
use rayon::prelude::*;

use crate::{
    exec::sort::{Sorted, Sorter},
    passes::in_order::read_in_order,
    rows::{
        append::AppendSpec,
        append::nullable,
        calibrate::Calibrated,
        decision::fields::{FieldSpec, Values},
    },
    run::{driver::Driver, runner::Runner},
    scan::table::InputTable,
};

/// The words of an edge's record. Its instance has two, so that among billions no two are taken for one.
const INSTANCE: std::ops::Range<usize> = 0..2;
const LEFT: usize = 2;
const RIGHT: usize = 3;
/// Among the rows that are read. Records sort by the words up to this one.
const POSITION: usize = 4;
/// The rules' weights and the columns' codes follow it.
const PREDICTION: usize = 5;

/// Instances are solved side by side, once they have this many edges in all.
const BATCH_EDGES: usize = 1 << 16;

pub(crate) struct MatchingPass<'a> {
    pub model: &'a MatchingModel,
    /// The model's fields.
    pub spec: FieldSpec,
    pub append: &'a AppendSpec,
    pub table: &'a Table,
    pub runner: &'a Runner,
}

impl MatchingPass<'_> {
    /// Stages every row, with nulls where it is no usable edge.
    pub fn run(&self, driver: &Driver) -> Result<(Calibrated, Vec<Part>)> {
        let (input, mut counts) = (driver.job.table()?, Calibrated::default());
        let edges = self.gather(input, &mut counts)?;
        self.runner.observer.begin("matching", counts.rows.used);
        let answers = self.solve(input, edges.finish()?)?;
        Ok((counts, self.write(input, answers.finish()?, driver.job.buffer_bytes)?))
    }

    fn width(&self) -> usize {
        PREDICTION + 1 + self.model.rules.len() + self.model.columns.len()
    }

    fn gather(&self, input: &InputTable, counts: &mut Calibrated) -> Result<Sorter> {
        let (scan, fields) = self.spec.bind(self.spec.binder(Some(self.table)))?;
        let (mut edges, mut record) = (self.runner.executor.sorter(self.width(), POSITION + 1), Vec::new());
        counts.unseen = self.model.columns.iter().filter(|column| column.is_categorical()).map(|_| 0).collect();
        read_in_order("reading", input, &scan, self.runner, |slice| {
            let start = counts.rows.read;
            let (values, usable) = fields.read(&mut scan.checker(slice), &mut counts.rows)?;
            let (keys, rest) = values.split_at(3);
            let (weights, columns) = rest.split_at(1 + self.model.rules.len());
            for row in (0..usable.len()).filter(|&row| usable[row]) {
                record.clear();
                record.push(keys[0].word(row, 1));
                record.extend(keys.iter().map(|key| key.word(row, 0)));
                record.push(start + row as u64);
                record.extend(weights.iter().map(|weight| weight.word(row, 0)));
                let mut unseen = counts.unseen.iter_mut();
                for (column, values) in self.model.columns.iter().zip(columns) {
                    record.push(u64::from(match values {
                        Values::Numbers(numbers) => column.code_of_number(numbers[row]),
                        Values::Texts(texts) => {
                            let code = column.code_of_text(texts.get(row).as_deref());
                            unseen.next().into_iter().for_each(|rows| *rows += u64::from(column.is_unlisted(code)));
                            code
                        }
                    }));
                }
                edges.push(&record)?;
            }
            Ok(())
        })?;
        Ok(edges)
    }

    /// The result has each edge's position, its calibrated weight, and whether it is matched.
    fn solve(&self, input: &InputTable, mut edges: Sorted) -> Result<Sorter> {
        let (width, mut answers) = (self.width(), self.runner.executor.sorter(3, 1));
        let (mut batch, mut in_instance): (Vec<u64>, usize) = (Vec::new(), 0);
        loop {
            let next = edges.take()?;
            let last = batch.rchunks_exact(width).next();
            let goes_on = next.zip(last).is_some_and(|(next, last)| next[INSTANCE] == last[INSTANCE]);
            if !goes_on && (next.is_none() || batch.len() >= BATCH_EDGES * width) {
                let records: Vec<&[u64]> = batch.chunks_exact(width).collect();
                let instances = records.par_chunk_by(|a, b| a[INSTANCE] == b[INSTANCE]);
                for solved in instances.map(|records| solve(self.model, records)).collect::<Vec<_>>() {
                    let solved = solved.map_err(|(position, fault)| self.refuse(input, position, &fault))?;
                    solved.iter().try_for_each(|answer| answers.push(answer))?;
                }
                self.runner.observer.advance(records.len() as u64);
                self.runner.interrupt.check()?;
                batch.clear();
            }
            let Some(next) = next else { return Ok(answers) };
            in_instance = if goes_on { in_instance + 1 } else { 1 };
            if in_instance > MOST_EDGES {
                return Err(self.refuse(input, next[POSITION], &Fault::TooLarge));
            }
            batch.extend_from_slice(next);
        }
    }

    /// Reads the input again up to this position, to name its file and row.
    fn refuse(&self, input: &InputTable, mut position: u64, fault: &Fault) -> Error {
        let found = self.spec.bind(self.spec.binder(None)).and_then(|(scan, _)| {
            read_in_order("reading", input, &scan, self.runner, |slice| {
                match slice.row_numbers.get(position as usize) {
                    Some(number) => Err(Error::invalid(format!("row {}, {fault}", number + 1))),
                    None => {
                        position -= slice.len() as u64;
                        Ok(())
                    }
                }
            })
        });
        found.err().unwrap_or_else(|| Error::invalid(fault))
    }

    fn write(&self, input: &InputTable, mut answers: Sorted, buffer_bytes: usize) -> Result<Vec<Part>> {
        let mut binder = self.spec.binder(Some(self.table));
        binder.bind_all(self.append.format)?;
        let (scan, mut writer) = (self.spec.bind(binder)?.0, self.append.writer(buffer_bytes));
        let mut take =
            || Ok::<_, Error>(answers.take()?.map(|words| (words[0], f64::from_bits(words[1]), words[2] == 1)));
        let (mut next, mut start) = (take()?, 0);
        read_in_order("writing", input, &scan, self.runner, |slice| {
            let (mut weights, mut matched) = (vec![f64::NAN; slice.len()], vec![None; slice.len()]);
            while let Some((position, weight, is_matched)) = next.filter(|next| next.0 < start + slice.len() as u64) {
                let row = (position - start) as usize;
                (weights[row], matched[row], next) = (weight, Some(is_matched), take()?);
            }
            start += slice.len() as u64;
            let added: [ArrayRef; 2] = [nullable(weights), Arc::new(BooleanArray::from(matched))];
            writer.write(self.append.batch([&slice.columns[..self.append.input_columns], &added].concat())?)
        })?;
        writer.finish()
    }
}

/// The answers for one instance, or the position of an edge that shows why it has none.
fn solve(model: &MatchingModel, records: &[&[u64]]) -> std::result::Result<Vec<[u64; 3]>, (u64, Fault)> {
    let graph = Graph::new(&Vec::from_iter(records.iter().map(|record| (record[LEFT], record[RIGHT]))));
    let graph = graph.map_err(|fault| (records[fault.edge()][POSITION], fault))?;
    let weights = |word: usize| Vec::from_iter(records.iter().map(|record| f64::from_bits(record[word])));
    let codes = |word: usize| Vec::from_iter(records.iter().map(|record| record[word] as u16));
    let first_code = PREDICTION + 1 + model.rules.len();
    let (calibrated, matched) = model.solve(&Instance {
        graph,
        predictions: weights(PREDICTION),
        rules: (PREDICTION + 1..first_code).map(weights).collect(),
        codes: (first_code..records[0].len()).map(codes).collect(),
    });
    Ok((0..records.len())
        .map(|edge| [records[edge][POSITION], calibrated[edge].to_bits(), u64::from(matched[edge])])
        .collect())
}
