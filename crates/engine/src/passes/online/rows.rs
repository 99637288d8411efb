//! The first pass over the input: each usable row as a short record that sorts by `--order-by`.

use levelset_methods::mix;
use levelset_online::{Code, Conditions};
use levelset_store::{Error, Result, Table, values};
use serde::{Deserialize, Serialize};

use super::{
    features::Features,
    order::{Moment, Moments},
    spec::{OnlineOptions, OnlineSpec},
};
use crate::{
    exec::sort::Sorter,
    rows::counts::RowCounts,
    scan::{
        binding::{Binder, Bound, Use},
        check::Checker,
        inputs::Scan,
        slice::Slice,
    },
};

/// A record has the moment's two words, the position, the label and the prediction, and then two codes to a word.
const FIXED_WORDS: usize = 5;

#[derive(Default)]
pub struct Row {
    /// Among the rows that `--where` keeps, in the input's order. It breaks ties.
    pub position: u64,
    /// A hash of its place in the order.
    pub moment: u64,
    pub label: Option<f64>,
    pub prediction: Option<f64>,
    pub codes: Vec<Code>,
}

impl Row {
    pub fn read(&mut self, record: &[u64], features: usize) {
        let number = |word: u64| Some(f64::from_bits(word)).filter(|value| !value.is_nan());
        (self.position, self.label, self.prediction) = (record[2], number(record[3]), number(record[4]));
        self.moment = mix(record[0], record[1]);
        self.codes.clear();
        self.codes.extend((0..features).map(|at| (record[FIXED_WORDS + at / 2] >> (at % 2 * 32)) as Code));
    }
}

/// The labelled rows of a run, or of all runs.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Labels {
    pub count: u64,
    /// A sum of hashes, and so the same however the rows were cut into runs.
    digest: u64,
    pub last: Option<Moment>,
}

impl Labels {
    pub fn and(self, more: Labels) -> Labels {
        Labels {
            count: self.count.saturating_add(more.count),
            digest: self.digest.wrapping_add(more.digest),
            last: self.last.max(more.last),
        }
    }
}

/// Enough of a run's rows to know them again.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Extent {
    pub first: Moment,
    pub labels: Labels,
}

pub(super) struct Reader<'a> {
    spec: &'a OnlineSpec,
    skip_invalid: bool,
    pub scan: Scan,
    pub order: Bound,
    label: Option<Bound>,
    pub features: Features,
}

pub struct Gathered {
    pub records: Sorter,
    pub conditions: Conditions,
    pub counts: RowCounts,
    pub extent: Option<Extent>,
}

impl<'a> Reader<'a> {
    pub fn new(options: &'a OnlineOptions, numeric: Option<&[String]>, table: &Table) -> Result<Self> {
        let (spec, mut binder) = (&options.spec, Binder::new(&table.schema, Some(table)));
        Ok(Self {
            spec,
            skip_invalid: options.source.skip_invalid,
            order: binder.bind("--order-by", &spec.order_by, Use::Number)?,
            label: spec.label.as_ref().map(|text| binder.bind(options.label_flag, text, Use::Number)).transpose()?,
            features: Features::bind(spec, numeric, &mut binder, table)?,
            scan: Scan::new(&options.scan_spec(table), binder)?,
        })
    }

    pub fn record_words(&self) -> usize {
        FIXED_WORDS + self.features.count().div_ceil(2)
    }

    pub fn gather(&self, slice: &Slice, gathered: &mut Gathered) -> Result<()> {
        let (mut checker, absent) = (self.scan.checker(slice), || Ok(vec![f64::NAN; slice.len()]));
        let moments = self.moments(&mut checker)?;
        let labels = self.label.as_ref().map_or_else(absent, |label| self.labels(label, &mut checker))?;
        let needs_prediction = self.spec.prediction.is_some();
        let predictions = if needs_prediction { self.scan.predictions(&mut checker)? } else { absent()? };
        let codes = self.features.encode(&mut checker, &predictions, &mut gathered.conditions)?;
        let mut is_invalid = vec![false; slice.len()];
        checker.invalid.iter().for_each(|&row| is_invalid[row] = true);

        let (mut record, mut missing) = (Vec::new(), 0);
        for row in (0..slice.len()).filter(|&row| !is_invalid[row]) {
            let Some(moment) = moments[row].filter(|_| !(needs_prediction && predictions[row].is_nan())) else {
                missing += 1;
                continue;
            };
            let extent = gathered.extent.get_or_insert(Extent { first: moment, labels: Labels::default() });
            if !moment.is_like(extent.first) {
                let (order, first) = (self.order.describe(), extent.first);
                return Err(Error::invalid(format!("{order} mixes numbers and times: {first} and {moment}")));
            }
            extent.first = extent.first.min(moment);
            let [high, low] = moment.words();
            if !labels[row].is_nan() {
                let digest = mix(mix(mix(0, high), low), labels[row].to_bits());
                extent.labels = extent.labels.and(Labels { count: 1, digest, last: Some(moment) });
            }
            record.clear();
            record.extend([
                high,
                low,
                gathered.counts.read + row as u64,
                labels[row].to_bits(),
                predictions[row].to_bits(),
            ]);
            let pack = |pair: &[Vec<Code>]| pair.iter().rev().fold(0, |word, codes| word << 32 | u64::from(codes[row]));
            record.extend(codes.chunks(2).map(pack));
            gathered.records.push(&record)?;
        }
        let invalid = is_invalid.iter().filter(|&&is_invalid| is_invalid).count();
        gathered.counts.add(slice.len() as u64, missing, 0, invalid as u64);
        Ok(())
    }

    fn moments(&self, checker: &mut Checker) -> Result<Vec<Option<Moment>>> {
        let (slice, order) = (checker.slice, self.order.describe());
        let array = self.order.evaluate(slice)?;
        let Moments { moments, unreadable } =
            Moment::read(&array, slice.decimal_commas).map_err(|error| error.at(&order))?;
        if let Some(&row) = unreadable.iter().min().filter(|_| !self.skip_invalid) {
            return Err(Error::invalid(format!(
                "row {}, {order}: `{}` is no finite number, nor a time such as 2024-01-31 or 2024-01-31 09:30:00. For another spelling, use SQL, as in --order-by \"to_date({}, '%d/%m/%Y')\" or to_timestamp. To skip such rows, give --skip-invalid",
                slice.row_numbers[row] + 1,
                values::show(&array, row),
                self.order.as_sql()
            )));
        }
        checker.invalid.extend(unreadable);
        Ok(moments)
    }

    fn labels(&self, label: &Bound, checker: &mut Checker) -> Result<Vec<f64>> {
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
}
