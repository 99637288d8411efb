//! The first pass over the input: each usable row as a short record that sorts by `--order-by`.

use levelset_methods::mix;
use levelset_online::{Code, Conditions};
use levelset_store::{Error, Result, Table};
use serde::{Deserialize, Serialize};

use super::{
    features::Features,
    labels::{LabelColumns, check_like},
    order::Moment,
    spec::{OnlineOptions, OnlineSpec},
};
use crate::{
    exec::sort::Sorter,
    rows::counts::RowCounts,
    scan::{
        binding::{Binder, Bound, Use},
        inputs::Scan,
        slice::Slice,
    },
};

/// A record has the moment's two words, the position, the label and the prediction, and then two codes to a word.
const FIXED_WORDS: usize = 5;

/// Where labels may be late, it ends with the two words of the label's time and the hash of the id. Zeros mean none.
const LATE_WORDS: usize = 3;

#[derive(Default)]
pub struct Row {
    /// Among the rows that `--where` keeps, in the input's order. It breaks ties.
    pub position: u64,
    /// A hash of its place in the order.
    pub moment: u64,
    /// That place, as [words](Moment::words) that compare as moments do.
    pub time: [u64; 2],
    pub label: Option<f64>,
    /// When the label became known, in the same form.
    pub label_time: Option<[u64; 2]>,
    /// A hash of its `--row-id`.
    pub id: Option<u64>,
    pub prediction: Option<f64>,
    pub codes: Vec<Code>,
}

impl Row {
    pub fn read(&mut self, record: &[u64], features: usize) {
        let number = |word: u64| Some(f64::from_bits(word)).filter(|value| !value.is_nan());
        (self.position, self.label, self.prediction) = (record[2], number(record[3]), number(record[4]));
        self.moment = mix(record[0], record[1]);
        self.time = [record[0], record[1]];
        if let [high, low, id] = record[FIXED_WORDS + features.div_ceil(2)..] {
            (self.label_time, self.id) =
                (Some([high, low]).filter(|&time| time != [0, 0]), Some(id).filter(|&id| id != 0));
        }
        self.codes.clear();
        self.codes.extend((0..features).map(|at| (record[FIXED_WORDS + at / 2] >> (at % 2 * 32)) as Code));
    }
}

/// The rows of a run, or of all runs, that a state has taken in: the labelled ones, or where labels may be late, all.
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
    pub scan: Scan,
    pub order: Bound,
    labels: LabelColumns<'a>,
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
            order: binder.bind("--order-by", &spec.order_by, Use::Number)?,
            labels: LabelColumns::bind(options, spec.label.as_deref(), &mut binder)?,
            features: Features::bind(spec, numeric, &mut binder, table)?,
            scan: Scan::new(&options.scan_spec(table), binder)?,
        })
    }

    pub fn record_words(&self) -> usize {
        FIXED_WORDS + self.features.count().div_ceil(2) + if self.spec.has_late_labels() { LATE_WORDS } else { 0 }
    }

    pub fn gather(&self, slice: &Slice, gathered: &mut Gathered) -> Result<()> {
        let mut checker = self.scan.checker(slice);
        let moments = Moment::checked(&self.order, &mut checker)?;
        let (labels, is_late) = (self.labels.values(&mut checker)?, self.spec.has_late_labels());
        let (label_times, ids) = (self.labels.times(&mut checker)?, self.labels.ids(slice)?);
        let needs_prediction = self.spec.prediction.is_some();
        let predictions =
            if needs_prediction { self.scan.predictions(&mut checker)? } else { vec![f64::NAN; slice.len()] };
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
            if is_late || !labels[row].is_nan() {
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
            if is_late {
                let label_time = label_times.get(row).copied().flatten();
                check_like(label_time, moment)?;
                record.extend(label_time.map_or([0, 0], Moment::words));
                record.push(ids.get(row).copied().flatten().unwrap_or(0));
            }
            gathered.records.push(&record)?;
        }
        let invalid = is_invalid.iter().filter(|&&is_invalid| is_invalid).count();
        gathered.counts.add(slice.len() as u64, missing, 0, invalid as u64);
        Ok(())
    }
}
