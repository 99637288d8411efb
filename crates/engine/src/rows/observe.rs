//! A chunk as labelled rows for a method, with a count of what was skipped and why.

use arrow::{
    array::{Array, ArrayRef, AsArray, BooleanArray},
    datatypes::Int32Type,
};
use levelset_methods::{Feature, RowPeriods, Rows, TimeConfig, VectorRows, mix};
use levelset_model::{Inputs, Model, Predictor, Roles, RoundTables, WeightKind, period::Period, simd::Wide};
use levelset_store::{Error, Result, Table};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    classes::{ClassReader, ClassSpec},
    conformal::{Scorer, Scoring},
    counts::RowCounts,
    decision::decide::{Deciding, DecisionReader},
    time::PeriodReader,
};
use crate::scan::{
    binding::{Binder, Bound, Use, as_model_knows},
    check::{Checker, keep, keep_columns},
    features::Features,
    inputs::{Scan, ScanSpec},
    projection::Projection,
    slice::Slice,
};

const MAX_COUNT: f64 = 1e13;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ObserveSpec {
    pub scan: ScanSpec,
    pub roles: Roles,
    pub holdout_where: Option<String>,
    pub time: Option<TimeConfig>,
    /// Rows of later periods count as lacking their labels.
    pub last_labelled: Option<Period>,
    /// Keeps every row that has a period. A label may then be NaN, and a NaN prediction marks a skipped row.
    pub keeps_incomplete: bool,
    pub seed: u64,
    /// Its output then stands in for the logged predictions.
    pub through: Option<Model>,
    /// Conformal scores then stand in for the labels.
    pub scoring: Option<Scoring>,
    /// The rows' labels and predictions are then made of class probabilities.
    pub classes: Option<ClassSpec>,
    /// Or they are those of `decide`.
    pub deciding: Option<Deciding>,
}

enum Outcome {
    Label(Bound),
    Score(Box<Scorer>),
    Classes(Box<ClassReader>),
    Decision(Box<DecisionReader>),
}

pub(crate) struct Observations {
    scan: Scan,
    outcome: Outcome,
    weight: Option<Bound>,
    weights_are: WeightKind,
    split_by: Option<Bound>,
    holdout_where: Option<Bound>,
    time: Option<PeriodReader>,
    last_labelled: Period,
    keeps_incomplete: bool,
    seed: u64,
    /// The scan reads its columns after the job's own features.
    through: Option<(Predictor, Vec<RoundTables>)>,
    own_features: usize,
}

impl Observations {
    pub fn new(spec: &ObserveSpec, table: Option<&Table>) -> Result<Self> {
        let stored = spec.through.iter().flat_map(|model| &model.columns);
        let stored = stored.chain(spec.scoring.iter().flat_map(Scoring::columns));
        let mut binder = Binder::new(&as_model_knows(&spec.scan.schema.0, stored), table);
        let outcome = match (&spec.scoring, &spec.classes, &spec.deciding) {
            (Some(scoring), ..) => Outcome::Score(Box::new(Scorer::new(scoring, &mut binder)?)),
            (_, Some(classes), _) => {
                Outcome::Classes(Box::new(ClassReader::new(classes, &spec.roles.label, &mut binder)?))
            }
            (.., Some(deciding)) => Outcome::Decision(Box::new(DecisionReader::new(deciding, &mut binder)?)),
            _ => Outcome::Label(binder.bind("--label", &spec.roles.label, Use::Number)?),
        };
        let has_prediction = matches!(outcome, Outcome::Label(_));
        let mut optional =
            |flag, text: &Option<String>, usage| text.as_ref().map(|text| binder.bind(flag, text, usage)).transpose();
        let mut scan = spec.scan.clone();
        scan.features.extend(spec.through.iter().flat_map(|model| &model.columns).map(Feature::of));
        scan.features.extend(spec.scoring.iter().flat_map(Scoring::columns).map(Feature::of));
        let of_model = spec.through.iter().filter_map(|model| model.embedding.clone());
        scan.embeddings.extend(of_model.filter(|own| !spec.scan.embeddings.contains(own)));
        Ok(Self {
            outcome,
            weight: optional("--weight", &spec.roles.weight, Use::Number)?,
            weights_are: spec.roles.weights_are,
            split_by: optional("--split-by", &spec.roles.split_by, Use::Category)?,
            holdout_where: optional("--holdout-where", &spec.holdout_where, Use::Predicate)?,
            time: spec.time.as_ref().map(|time| PeriodReader::new(&mut binder, time)).transpose()?,
            last_labelled: spec.last_labelled.unwrap_or(Period::MAX),
            keeps_incomplete: spec.keeps_incomplete,
            seed: spec.seed,
            through: spec.through.as_ref().map(Predictor::for_model).transpose().map_err(Error::invalid)?,
            own_features: spec.scan.features.len(),
            scan: if has_prediction { Scan::new(&scan, binder) } else { Scan::without_prediction(&scan, binder) }?,
        })
    }

    /// What the scan must give for [`Self::rows`].
    pub fn projection(&self) -> &Projection {
        &self.scan.projection
    }

    pub fn has_classes(&self) -> bool {
        matches!(self.outcome, Outcome::Classes(_))
    }

    /// The usable rows of a slice. All its rows are added to `counts`.
    pub fn rows(&self, slice: &Slice, counts: &mut RowCounts) -> Result<Rows> {
        Ok(self.read(slice, counts, false)?.rows)
    }

    /// The same with the numbers of classes or of decisions. Other rows have none.
    pub fn vector_rows(&self, slice: &Slice, counts: &mut RowCounts) -> Result<VectorRows> {
        self.read(slice, counts, matches!(self.outcome, Outcome::Classes(_) | Outcome::Decision(_)))
    }

    fn read(&self, slice: &Slice, counts: &mut RowCounts, has_numbers: bool) -> Result<VectorRows> {
        let mut checker = self.scan.checker(slice);
        let Features { arrays: mut features, components } = self.scan.feature_reader.read(&mut checker)?;
        let (of_model, mut numbers) = (features.split_off(self.own_features), Vec::new());
        let identities = match self.split_by.is_none() || has_numbers {
            true => checker.identities(self.seed)?,
            false => Vec::new(),
        };
        let [labels, predictions] = match &self.outcome {
            Outcome::Label(label) => [self.labels(label, &mut checker)?, self.scan.predictions(&mut checker)?],
            Outcome::Score(scorer) => scorer.read(&mut checker, &of_model)?.into(),
            Outcome::Classes(reader) => reader.read(&mut checker, &mut features, &mut numbers)?,
            Outcome::Decision(reader) => reader.read(&mut checker, &identities, &mut numbers)?,
        };
        numbers.extend(components);
        let (numbers, own_identities) = if has_numbers { (numbers, identities.clone()) } else { Default::default() };
        let mut rows = Rows {
            labels,
            predictions,
            risks: self.scan.risks(&mut checker)?,
            weights: self.weight.as_ref().map(|weight| self.weights(weight, &mut checker)).transpose()?,
            features,
            units: match &self.split_by {
                Some(key) => self.key_hashes(&key.categories(slice)?),
                None => identities,
            },
            held_out: self
                .holdout_where
                .as_ref()
                .map(|test| test.test(slice))
                .transpose()?
                .map(|held| held.values().iter().collect()),
            periods: None,
        };
        let mut has_period = Vec::new();
        if let Some(periods) = self.time.as_ref().map(|time| time.read(&mut checker)).transpose()? {
            let waiting = rows.labels.iter_mut().zip(&periods);
            let waiting = waiting.filter(|(_, period)| period.is_none_or(|period| period > self.last_labelled));
            waiting.for_each(|(label, _)| *label = f64::NAN);
            counts.pending += periods.iter().flatten().filter(|&&period| period > self.last_labelled).count() as u64;
            if self.keeps_incomplete {
                has_period = periods.iter().map(Option::is_some).collect();
                mark_skipped(&mut rows.predictions, &has_period);
            }
            let latest = periods.iter().flatten().copied().max();
            rows.periods =
                Some(RowPeriods { values: periods.into_iter().map(Option::unwrap_or_default).collect(), latest });
        }

        if let Some((predictor, rounds)) = &self.through {
            let inputs = Inputs { predictions: &rows.predictions, risks: rows.risks.as_deref(), features: &of_model };
            let predicted = predictor.predict(rounds, inputs);
            (rows.predictions, rows.risks) = (predicted.values, predicted.risks);
        }

        let weights = rows.weights.as_deref().unwrap_or_default();
        let labels = if self.keeps_incomplete { &[] } else { &rows.labels[..] };
        let roles = [labels, &rows.predictions, rows.risks.as_deref().unwrap_or_default(), weights];
        let is_any_missing = roles.iter().any(|values| values.iter().any_wide(|value| value.is_nan()));
        if checker.invalid.is_empty() && !is_any_missing && !weights.iter().any_wide(|&weight| weight == 0.0) {
            counts.add(slice.len() as u64, 0, 0, 0);
            return Ok(VectorRows { rows, numbers, identities: own_identities });
        }
        let mut usable = vec![true; slice.len()];
        checker.invalid.iter().for_each(|&row| usable[row] = false);
        let mut remaining = slice.len();
        let mut drop_unless = |columns: &[&[f64]], is_usable: fn(f64) -> bool| {
            for values in columns {
                usable.iter_mut().zip(*values).for_each(|(usable, &value)| *usable &= is_usable(value));
            }
            let left = usable.iter().map(|&usable| usize::from(usable)).sum();
            (std::mem::replace(&mut remaining, left) - left) as u64
        };
        let invalid = drop_unless(&[], |_| true);
        let missing = drop_unless(&roles, |value| !value.is_nan());
        let zero_weight = drop_unless(&[weights], |weight| weight > 0.0);
        counts.add(slice.len() as u64, missing, zero_weight, invalid);
        if self.keeps_incomplete {
            mark_skipped(&mut rows.predictions, &std::mem::replace(&mut usable, has_period));
        }
        let kept = BooleanArray::from(usable);
        let rows = Rows {
            predictions: keep(&rows.predictions, &kept),
            risks: rows.risks.map(|risks| keep(&risks, &kept)),
            labels: keep(&rows.labels, &kept),
            weights: rows.weights.map(|weights| keep(&weights, &kept)),
            features: keep_columns(&rows.features, &kept)?,
            units: keep(&rows.units, &kept),
            held_out: rows.held_out.map(|held_out| keep(&held_out, &kept)),
            periods: rows.periods.map(|periods| RowPeriods { values: keep(&periods.values, &kept), ..periods }),
        };
        let identities = if has_numbers { keep(&own_identities, &kept) } else { Vec::new() };
        Ok(VectorRows { rows, numbers: numbers.iter().map(|own| keep(own, &kept)).collect(), identities })
    }

    fn labels(&self, label: &Bound, checker: &mut Checker) -> Result<Vec<f64>> {
        let sql = label.as_sql();
        let fault = |value: f64| match value {
            _ if !self.scan.is_probability || value.is_infinite() => "is not a finite number".to_owned(),
            -1.0 => format!("is not from 0 to 1. If the labels are -1 and 1, use --label '{sql} > 0'"),
            _ => format!(
                "is not from 0 to 1. If it marks the event, use --label '{sql} = {value}'; if it is an amount, use --property mean"
            ),
        };
        let mend = |text: &str| match self.scan.is_probability {
            true => format!(
                ". If one value marks the event, compare with it, as in --label \"{sql} = '{}'\"",
                event_word(text)
            ),
            false => String::new(),
        };
        self.scan.in_range(checker, label, fault, mend)
    }

    fn weights(&self, weight: &Bound, checker: &mut Checker) -> Result<Vec<f64>> {
        let are_counts = self.weights_are == WeightKind::Counts;
        let is_valid = |value: f64| {
            if are_counts {
                (0.0..=MAX_COUNT).contains(&value) && value.fract() == 0.0
            } else {
                (0.0..=1e70).contains(&value)
            }
        };
        let fault = |value: f64| match value {
            ..0.0 => "is negative, which a weight cannot be".to_owned(),
            _ if are_counts => format!(
                "is not a whole count up to {MAX_COUNT:e}. For sampling weights, leave out --weights-are counts"
            ),
            _ => "is not a finite number".to_owned(),
        };
        checker.numbers(weight, is_valid, fault, |_| String::new())
    }

    /// Null is one key.
    fn key_hashes(&self, keys: &ArrayRef) -> Vec<u64> {
        let of_null = mix(self.seed, 0);
        let hash = |key: Option<&str>| key.map_or(of_null, |key| xxh3_64_with_seed(key.as_bytes(), self.seed));
        let keys = keys.as_dictionary::<Int32Type>();
        let texts = keys.values().as_string::<i32>();
        keys.keys_iter().map(|key| hash(key.filter(|&key| texts.is_valid(key)).map(|key| texts.value(key)))).collect()
    }
}

fn mark_skipped(predictions: &mut [f64], usable: &[bool]) {
    predictions.iter_mut().zip(usable).filter(|(_, usable)| !**usable).for_each(|(value, _)| *value = f64::NAN);
}

/// The first label seen is usually the common outcome, and a hint must not invert the labels.
fn event_word(seen: &str) -> String {
    let pairs = [("no", "yes"), ("No", "Yes"), ("NO", "YES"), ("n", "y"), ("N", "Y"), ("F", "T")];
    pairs.iter().find(|(no, _)| *no == seen).map_or(seen, |(_, yes)| yes).replace('\'', "''")
}
