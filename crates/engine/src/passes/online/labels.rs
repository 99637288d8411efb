//! A row's label, when it became known, and the id under which it may come later.

use arrow::{array::AsArray, compute::cast, datatypes::DataType};
use levelset_store::{Error, InputFile, Result, values};
use xxhash_rust::xxh3::xxh3_64;

use super::{
    features::whole_spelling,
    order::Moment,
    spec::{OnlineOptions, OnlineSpec},
};
use crate::{
    passes::{in_order::read_in_order, source::Source},
    run::runner::Runner,
    scan::{
        binding::{Binder, Bound, Use},
        check::Checker,
        inputs::{Scan, ScanSpec},
        options::SourceOptions,
        slice::Slice,
    },
};

/// One row of `--labels`.
pub struct LateLabel {
    /// A hash of its `--row-id`.
    pub id: u64,
    pub label: f64,
    /// When it became known, as the [words](Moment::words) of a moment.
    pub time: Option<[u64; 2]>,
}

pub(super) struct LabelColumns<'a> {
    spec: &'a OnlineSpec,
    label: Option<Bound>,
    time: Option<Bound>,
    id: Option<Bound>,
}

impl<'a> LabelColumns<'a> {
    /// Rows without a `label` need no time for it.
    pub fn bind(options: &'a OnlineOptions, label: Option<&str>, binder: &mut Binder) -> Result<Self> {
        let spec = &options.spec;
        let mut bind = |flag, text: Option<&str>, usage| text.map(|text| binder.bind(flag, text, usage)).transpose();
        Ok(Self {
            spec,
            label: bind(options.label_flag, label, Use::Number)?,
            time: bind("--label-time", label.and(spec.label_time.as_deref()), Use::Number)?,
            id: bind("--row-id", spec.row_id.as_deref(), Use::Category)?,
        })
    }

    /// NaN stands for none.
    pub fn values(&self, checker: &mut Checker) -> Result<Vec<f64>> {
        let Some(label) = &self.label else { return Ok(vec![f64::NAN; checker.slice.len()]) };
        let ((low, high), flag, sql) = (self.spec.range, label.flag, label.as_sql());
        let fault = |_| match self.spec.is_probability() {
            true => format!(
                "is not from 0 to 1. If it marks the event, compare it, as in --label '{sql} > 0'; if it is an amount, give --property mean and --range"
            ),
            false => format!(
                "is outside --range {low},{high}. Widen the range, or clamp it with {flag} 'CASE WHEN {sql} < {low} THEN {low} WHEN {sql} > {high} THEN {high} ELSE {sql} END'"
            ),
        };
        checker.numbers(label, |value| (low..=high).contains(&value), fault, |_| String::new())
    }

    /// Empty without `--label-time`.
    pub fn times(&self, checker: &mut Checker) -> Result<Vec<Option<Moment>>> {
        self.time.as_ref().map_or(Ok(Vec::new()), |time| Moment::checked(time, checker))
    }

    /// Hashes that are never zero. Empty without `--row-id`.
    pub fn ids(&self, slice: &Slice) -> Result<Vec<Option<u64>>> {
        let Some(id) = &self.id else { return Ok(Vec::new()) };
        let hash = |text: &str| xxh3_64(whole_spelling(text, id).as_bytes()).max(1);
        Ok(cast(&id.categories(slice)?, &DataType::Utf8)?
            .as_string::<i32>()
            .iter()
            .map(|text| text.map(hash))
            .collect())
    }
}

pub(super) fn check_like(label_time: Option<Moment>, row: Moment) -> Result<()> {
    match label_time.filter(|time| !time.is_like(row)) {
        Some(time) => Err(Error::invalid(format!(
            "--label-time has {time}, and --order-by has {row}; numbers and times do not compare"
        ))),
        None => Ok(()),
    }
}

/// Reads `--labels` in this process, and offers each row that has an id and a label. `offer` says whether the label
/// agrees with any that came before for that id. `like` is some moment of `--order-by`.
pub fn read_labels(
    options: &OnlineOptions,
    files: &[InputFile],
    like: Moment,
    runner: &Runner,
    offer: &mut dyn FnMut(LateLabel) -> bool,
) -> Result<()> {
    let labels = SourceOptions { skip_invalid: options.source.skip_invalid, ..SourceOptions::default() };
    // On some nights no label comes.
    let Some((source, driver)) = Source::open_unless_empty(&labels, files, runner)? else { return Ok(()) };
    let mut binder = Binder::new(&source.table.schema, Some(&source.table));
    let columns = LabelColumns::bind(options, options.spec.label.as_deref().or(Some("label")), &mut binder)?;
    let scan = Scan::without_prediction(&ScanSpec { filter: None, ..options.scan_spec(&source.table) }, binder)?;
    read_in_order("reading labels", driver.job.table()?, &scan, runner, |slice| {
        let mut checker = scan.checker(slice);
        let (mut values, times, ids) =
            (columns.values(&mut checker)?, columns.times(&mut checker)?, columns.ids(slice)?);
        checker.invalid.iter().for_each(|&row| values[row] = f64::NAN);
        for (row, (label, id)) in values.into_iter().zip(ids).enumerate().filter(|(_, (label, _))| !label.is_nan()) {
            let time = times.get(row).copied().flatten();
            check_like(time, like)?;
            if let Some((id, column)) = id.zip(columns.id.as_ref())
                && !offer(LateLabel { id, label, time: time.map(Moment::words) })
            {
                let shown = values::show(&column.evaluate(slice)?, row);
                return Err(Error::invalid(format!("the row with the id `{shown}` has two different labels")));
            }
        }
        Ok(())
    })
}
