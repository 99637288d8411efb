//! What is compared, and on which rows.

use std::{ops::RangeInclusive, sync::Arc};

use levelset_model::{Fitted, Model, classes::ClassModel, embedding::Embedding, period::Period};
use serde::{Deserialize, Serialize};

use super::sums::Units;
use crate::{
    config::{Feature, FeatureKind},
    profile::resolved::ResolvedConfig,
};

/// One side of a comparison: a model, or a series of models that take turns.
#[derive(Clone, Serialize, Deserialize)]
pub struct Contender {
    /// What the report calls it.
    pub name: String,
    /// Each model, with the periods that it answers for. Rows of other periods are left out of the comparison.
    pub models: Vec<(RangeInclusive<Period>, Fitted)>,
}

impl Contender {
    /// One model for all rows.
    pub fn of(name: String, model: Fitted) -> Self {
        Self { name, models: vec![(Period::MIN..=Period::MAX, model)] }
    }
}

/// A request to compare models with the logged prediction and with each other.
#[derive(Clone, Serialize, Deserialize)]
pub struct Comparison {
    /// It has the property, the roles and the groups.
    pub(super) resolved: Arc<ResolvedConfig>,
    pub(super) contenders: Vec<Contender>,
    pub(super) is_held_out_only: bool,
    pub(super) seen: Vec<RangeInclusive<Period>>,
    /// The first pass finds these, for each pair.
    pub(super) units: Option<Vec<Units>>,
}

impl Comparison {
    /// Compares on all rows. There must be a contender; the last is judged against the one before it, and the logged
    /// prediction comes before the first.
    pub fn new(resolved: Arc<ResolvedConfig>, mut contenders: Vec<Contender>) -> Self {
        // Two fits cut the same embedding into different cells.
        for (at, contender) in contenders.iter_mut().enumerate() {
            for (_, model) in &mut contender.models {
                if let Fitted::Values(model) = model {
                    **model = (**model).clone().with_embedding_named(format!("the embedding of model {}", at + 1));
                }
            }
        }
        Self { resolved, contenders, is_held_out_only: false, seen: Vec::new(), units: None }
    }

    /// Uses only the rows from which a fit with this config reports its held-out figures.
    pub fn on_held_out_rows(self) -> Self {
        Self { is_held_out_only: true, ..self }
    }

    /// Leaves out these periods, which some model was fitted on.
    pub fn without_periods(self, seen: Vec<RangeInclusive<Period>>) -> Self {
        Self { seen, ..self }
    }

    /// The config that the rows were profiled for.
    pub fn resolved(&self) -> &ResolvedConfig {
        &self.resolved
    }

    fn all_models(&self) -> impl Iterator<Item = &Fitted> {
        self.contenders.iter().flat_map(|contender| &contender.models).map(|(_, model)| model)
    }

    /// The contenders' models of values.
    pub fn models(&self) -> impl Iterator<Item = &Model> {
        self.all_models().filter_map(|model| if let Fitted::Values(model) = model { Some(&**model) } else { None })
    }

    /// Their models of classes. With these, a row's prediction must be the logged probability of its label, its label
    /// 1, and its last features each model's probability of the label.
    pub fn class_models(&self) -> impl Iterator<Item = &ClassModel> {
        self.all_models().filter_map(|model| if let Fitted::Classes(model) = model { Some(&**model) } else { None })
    }

    /// Those that give some of the [features](Self::features).
    pub fn embeddings(&self) -> Vec<Arc<Embedding>> {
        let mut embeddings = Vec::from_iter(self.models().filter_map(|model| model.embedding.clone()));
        embeddings.dedup_by(|a, b| a.name == b.name);
        embeddings
    }

    /// The features that rows must have: the config's own, and then whatever else the models read.
    pub fn features(&self) -> Vec<Feature> {
        let mut features = self.resolved.config.features.clone();
        for model in self.models() {
            let logged = self.own_inputs(model).into_iter().flatten();
            for feature in model.columns.iter().map(Feature::of).chain(logged) {
                if position(&features, &feature).is_none() {
                    features.push(feature);
                }
            }
        }
        features
    }

    /// The prediction and the risk that a model starts from, where they are not the rows' own.
    pub(super) fn own_inputs(&self, model: &Model) -> [Option<Feature>; 2] {
        let (own, common) = (&model.roles, &self.resolved.config.roles);
        let prediction = Some(&own.prediction).filter(|&name| *name != common.prediction);
        let risk = own.risk_prediction.as_ref().filter(|_| own.risk_prediction != common.risk_prediction);
        [prediction, risk].map(|name| Some(Feature { name: name?.clone(), kind: FeatureKind::Numeric }))
    }

    /// The positions of a baseline and of its challenger, where 0 is the logged prediction: each contender against
    /// that, and last of all the pair that the outcome is about.
    pub(super) fn pairs(&self) -> Vec<(usize, usize)> {
        let last = self.contenders.len();
        (1..=last).map(|contender| (0, contender)).chain((last > 1).then(|| (last - 1, last))).collect()
    }

    pub(super) fn is_seen(&self, period: Period) -> bool {
        self.seen.iter().any(|seen| seen.contains(&period))
    }
}

pub(super) fn position(features: &[Feature], wanted: &Feature) -> Option<usize> {
    features.iter().position(|feature| feature.name == wanted.name && feature.kind == wanted.kind)
}
