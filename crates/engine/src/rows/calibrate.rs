//! What a model makes of a slice of rows.

use arrow::{
    array::ArrayRef,
    datatypes::{DataType, Field},
};
use levelset_model::{AnyModel, Inputs, Predictor, RoundTables};
use levelset_store::{Error, PartFormat, Result, Table};
use serde::{Deserialize, Serialize};

use super::{
    append::{AppendSpec, nullable},
    classes::{self, ClassScorer},
    conformal::{Answerer, answer_fields},
    counts::RowCounts,
    decision::{
        anomaly::{AnomalyScorer, output_fields},
        decide::DecisionScorer,
        fields::plain_scan,
        model::{DecisionModel, StoredModel},
    },
};
use crate::scan::{
    binding::{Binder, as_model_knows},
    inputs::{Scan, ScanSpec},
    options::SourceOptions,
    slice::Slice,
};

#[derive(Serialize, Deserialize)]
pub(crate) struct ApplySpec {
    pub scan: ScanSpec,
    pub model: StoredModel,
    pub append: AppendSpec,
}

impl ApplySpec {
    pub fn calibrator(&self, table: Option<&Table>) -> Result<Calibrator> {
        Calibrator::new(&self.scan, &self.model, self.append.format, true, table)
    }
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
    pub scan: Scan,
    model: Ready,
}

enum Ready {
    Fitted(Predictor, Vec<RoundTables>),
    Conformal(Box<Answerer>),
    Anomaly(Box<AnomalyScorer>),
    Classes(Box<ClassScorer>, PartFormat),
    Decision(Box<DecisionScorer>),
}

/// The columns that `apply` adds for this model, before their prefix.
pub(crate) fn added_fields(model: &StoredModel, format: PartFormat) -> Vec<Field> {
    match model {
        StoredModel::Calibration(model @ AnyModel::Fitted(_)) => {
            model.outputs().into_iter().map(|name| Field::new(name, DataType::Float64, true)).collect()
        }
        StoredModel::Calibration(AnyModel::Conformal(model)) => answer_fields(model, format),
        StoredModel::Classes(model) => classes::output_fields(model, format),
        StoredModel::Decision(model) => output_fields(model),
    }
}

/// The scan of a [`Calibrator`] for this model.
pub(crate) fn scan_for(model: &StoredModel, source: &SourceOptions, table: &Table) -> ScanSpec {
    match model {
        StoredModel::Calibration(model) => ScanSpec::for_any_model(model, source, table),
        StoredModel::Classes(_) | StoredModel::Decision(_) => plain_scan(source, table),
    }
}

impl Calibrator {
    /// With `copies`, the scan's first columns are all those of the input.
    pub fn new(
        spec: &ScanSpec,
        model: &StoredModel,
        format: PartFormat,
        copies: bool,
        table: Option<&Table>,
    ) -> Result<Self> {
        let mut binder = Binder::new(&as_model_knows(&spec.schema.0, model.columns()), table);
        if copies {
            binder.bind_all(format)?;
        }
        let (model, scan) = match model {
            StoredModel::Calibration(AnyModel::Fitted(model)) => {
                let (predictor, rounds) = Predictor::for_model(model).map_err(Error::invalid)?;
                (Ready::Fitted(predictor, rounds), Scan::new(spec, binder)?)
            }
            StoredModel::Classes(model) => {
                let scorer = ClassScorer::new(model, &mut binder)?;
                (Ready::Classes(Box::new(scorer), format), Scan::without_prediction(spec, binder)?)
            }
            StoredModel::Decision(model) => {
                let ready = match &**model {
                    DecisionModel::Decision(model) => {
                        Ready::Decision(Box::new(DecisionScorer::new(model, &mut binder)?))
                    }
                    model => Ready::Anomaly(Box::new(AnomalyScorer::new(model, &mut binder)?)),
                };
                (ready, Scan::without_prediction(spec, binder)?)
            }
            StoredModel::Calibration(AnyModel::Conformal(model)) => {
                let answerer = Answerer::new(model, format, &mut binder)?;
                (Ready::Conformal(Box::new(answerer)), Scan::without_prediction(spec, binder)?)
            }
        };
        Ok(Self { scan, model })
    }

    /// The new columns for a slice.
    pub fn columns(&self, slice: &Slice, counts: &mut Calibrated) -> Result<Vec<ArrayRef>> {
        let mut checker = self.scan.checker(slice);
        let features = self.scan.features(&mut checker)?;
        let (columns, clamped, unseen) = match &self.model {
            Ready::Fitted(predictor, rounds) => {
                let mut predictions = self.scan.predictions(&mut checker)?;
                let risks = self.scan.risks(&mut checker)?;
                checker.invalid.iter().for_each(|&row| predictions[row] = f64::NAN);
                let inputs = Inputs { predictions: &predictions, risks: risks.as_deref(), features: &features };
                let predicted = predictor.predict(rounds, inputs);
                let columns = std::iter::once(predicted.values).chain(predicted.risks).map(nullable).collect();
                (columns, predicted.clamped, predicted.unseen)
            }
            Ready::Conformal(answerer) => {
                let (columns, unseen) = answerer.columns(&mut checker, &features)?;
                (columns, 0, unseen)
            }
            Ready::Classes(scorer, format) => {
                let (columns, unseen) = scorer.columns(&mut checker, *format)?;
                (columns, 0, unseen)
            }
            Ready::Decision(scorer) => {
                let (columns, unseen) = scorer.columns(&mut checker)?;
                (columns.into(), 0, unseen)
            }
            Ready::Anomaly(scorer) => {
                let mut rows = RowCounts::default();
                let (columns, unseen) = scorer.columns(&mut checker, &mut rows)?;
                counts.merge(&Calibrated { rows, clamped: 0, unseen });
                return Ok(columns);
            }
        };
        let mut invalid = checker.invalid;
        invalid.sort_unstable();
        invalid.dedup();
        // A row with an answer may still have no selected attribute, and one that abstains has no decision.
        let answers = match self.model {
            Ready::Fitted(..) => &columns[..],
            Ready::Decision(_) => &columns[1..],
            _ => &columns[..1],
        };
        let nulls = answers.iter().map(|column| column.null_count()).max().unwrap_or(0);
        let mut rows = RowCounts::default();
        rows.add(slice.len() as u64, (nulls - invalid.len()) as u64, 0, invalid.len() as u64);
        counts.merge(&Calibrated { rows, clamped, unseen });
        Ok(columns)
    }
}
