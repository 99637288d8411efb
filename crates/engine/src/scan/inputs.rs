//! What most commands read of each row: the prediction, its risk, and the columns that make groups.

use std::sync::Arc;

use arrow::array::ArrayRef;
use levelset_methods::Feature;
use levelset_model::{AnyModel, Model, PropertyName, Roles, embedding::Embedding, limits::LARGEST};
use levelset_store::{Result, Table, WireSchema};
use serde::{Deserialize, Serialize};

use super::{
    binding::{Binder, Bound, Use, as_model_knows},
    check::Checker,
    features::FeatureReader,
    options::SourceOptions,
    projection::Projection,
    slice::Slice,
};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ScanSpec {
    pub schema: WireSchema,
    pub filter: Option<String>,
    pub row_id: Option<String>,
    pub skip_invalid: bool,
    pub prediction: String,
    pub risk_prediction: Option<String>,
    pub is_probability: bool,
    pub features: Vec<Feature>,
    /// Those that give some of the features.
    pub embeddings: Vec<Arc<Embedding>>,
}

impl ScanSpec {
    pub fn new(
        source: &SourceOptions,
        table: &Table,
        roles: &Roles,
        property: &PropertyName,
        features: Vec<Feature>,
    ) -> Self {
        Self {
            schema: WireSchema(table.schema.clone()),
            filter: source.filter.clone(),
            row_id: source.row_id.clone(),
            skip_invalid: source.skip_invalid,
            prediction: roles.prediction.clone(),
            risk_prediction: roles.risk_prediction.clone(),
            is_probability: property.is_probability(),
            features,
            embeddings: Vec::new(),
        }
    }

    /// Reads what a model predicts from.
    pub fn for_model(model: &Model, source: &SourceOptions, table: &Table) -> Self {
        let features = model.columns.iter().map(Feature::of).collect();
        let schema = WireSchema(as_model_knows(&table.schema, &model.columns));
        let embeddings = Vec::from_iter(model.embedding.clone());
        Self { schema, embeddings, ..Self::new(source, table, &model.roles, &model.property, features) }
    }

    /// The same for a model of either kind.
    pub fn for_any_model(model: &AnyModel, source: &SourceOptions, table: &Table) -> Self {
        match model {
            AnyModel::Fitted(model) => Self::for_model(model, source, table),
            AnyModel::Conformal(model) => {
                let features = model.columns.iter().map(Feature::of).collect();
                Self::new(source, table, &Roles::default(), &model.coverage.quantile(), features)
            }
        }
    }
}

pub(crate) struct Scan {
    pub projection: Projection,
    prediction: Option<Bound>,
    risk_prediction: Option<Bound>,
    row_id: Option<Bound>,
    pub feature_reader: FeatureReader,
    skip_invalid: bool,
    pub is_probability: bool,
}

impl Scan {
    /// `binder` may already hold the columns of a command's own flags.
    pub fn new(spec: &ScanSpec, mut binder: Binder) -> Result<Self> {
        let prediction = binder.bind("--prediction", &spec.prediction, Use::Number)?;
        Ok(Self { prediction: Some(prediction), ..Self::without_prediction(spec, binder)? })
    }

    /// For a caller that has bound the logged values itself, and does not ask for [`Self::predictions`].
    pub fn without_prediction(spec: &ScanSpec, mut binder: Binder) -> Result<Self> {
        spec.filter.iter().try_for_each(|sql| binder.filter(sql))?;
        let risk_prediction = spec
            .risk_prediction
            .as_ref()
            .map(|text| binder.bind("--risk-prediction", text, Use::Number))
            .transpose()?;
        let row_id = spec.row_id.as_ref().map(|text| binder.bind("--row-id", text, Use::Category)).transpose()?;
        let feature_reader = FeatureReader::new(&spec.features, &spec.embeddings, &mut binder)?;
        Ok(Self {
            projection: binder.projection,
            prediction: None,
            risk_prediction,
            row_id,
            feature_reader,
            skip_invalid: spec.skip_invalid,
            is_probability: spec.is_probability,
        })
    }

    pub fn checker<'a>(&'a self, slice: &'a Slice<'a>) -> Checker<'a> {
        Checker { slice, skip_invalid: self.skip_invalid, row_id: self.row_id.as_ref(), invalid: Vec::new() }
    }

    pub fn predictions(&self, checker: &mut Checker) -> Result<Vec<f64>> {
        let prediction = self.prediction.as_ref().expect("the scan was made with a prediction");
        let sql = prediction.as_sql();
        let mend = |value: f64| match value {
            1.0..=100.0 => format!(
                "is not a probability. If it is in percent, use --prediction '{sql} / 100'; if it is no probability, set --property"
            ),
            _ if value.is_finite() => format!(
                "is not a probability. If it is a logit, use --prediction '1 / (1 + exp(-{sql}))'; if it is a mean, set --property"
            ),
            _ => "is not a finite number".to_owned(),
        };
        self.in_range(checker, prediction, mend, |_| String::new())
    }

    pub fn risks(&self, checker: &mut Checker) -> Result<Option<Vec<f64>>> {
        let read = |bound| self.in_range(checker, bound, |_| "is not a finite number".to_owned(), |_| String::new());
        self.risk_prediction.as_ref().map(read).transpose()
    }

    /// Reads labels or predictions, which must lie in the property's range.
    pub fn in_range(
        &self,
        checker: &mut Checker,
        bound: &Bound,
        fault_of_number: impl Fn(f64) -> String,
        mend_for_text: impl Fn(&str) -> String,
    ) -> Result<Vec<f64>> {
        match self.is_probability {
            true => checker.probabilities(bound, fault_of_number, mend_for_text),
            false => checker.numbers(bound, |value| value.abs() <= LARGEST, fault_of_number, mend_for_text),
        }
    }

    /// Typed as [`levelset_model::Coder::encode`] asks.
    pub fn features(&self, checker: &mut Checker) -> Result<Vec<ArrayRef>> {
        Ok(self.feature_reader.read(checker)?.arrays)
    }
}
