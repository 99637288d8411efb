//! The columns that make groups: the input's own, named groups, and those that an embedding gives.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array};
use levelset_methods::{Feature, FeatureKind};
use levelset_model::embedding::{Derived, Embedding};
use levelset_store::Result;

use super::{
    binding::{Binder, Bound, Use},
    check::Checker,
    vectors::VectorReader,
};

enum Origin {
    Input(Bound, Use),
    /// The next of the columns that are wanted of the embedding at this position.
    Embedding(usize),
}

pub(crate) struct FeatureReader {
    origins: Vec<Origin>,
    embeddings: Vec<(Arc<Embedding>, VectorReader, Vec<Derived>)>,
}

/// The features of a slice.
pub(crate) struct Features {
    /// Typed as [`levelset_model::Coder::encode`] asks.
    pub arrays: Vec<ArrayRef>,
    /// Of the first embedding, by column.
    pub components: Vec<Vec<f64>>,
}

impl FeatureReader {
    pub fn new(features: &[Feature], embeddings: &[Arc<Embedding>], binder: &mut Binder) -> Result<Self> {
        let bind = |own: &Arc<Embedding>| {
            Ok((own.clone(), VectorReader::of_embedding(binder, &own.source, own.length())?, Vec::new()))
        };
        let mut embeddings: Vec<_> = embeddings.iter().map(bind).collect::<Result<_>>()?;
        let origin = |feature: &Feature| {
            let (flag, text, usage) = match &feature.kind {
                FeatureKind::Categorical => ("--by", &feature.name, Use::Category),
                FeatureKind::Numeric => ("--by", &feature.name, Use::Number),
                FeatureKind::Group { sql } => ("--group", sql, Use::Predicate),
            };
            for (at, (embedding, _, wanted)) in embeddings.iter_mut().enumerate().filter(|_| usage != Use::Predicate) {
                if let Some(derived) = embedding.derived(text) {
                    wanted.push(derived);
                    return Ok(Origin::Embedding(at));
                }
            }
            Ok(Origin::Input(binder.bind(flag, text, usage)?, usage))
        };
        Ok(Self { origins: features.iter().map(origin).collect::<Result<_>>()?, embeddings })
    }

    pub fn read(&self, checker: &mut Checker) -> Result<Features> {
        let (slice, mut first, mut derived) = (checker.slice, None, Vec::new());
        for (embedding, reader, wanted) in &self.embeddings {
            let mut components = vec![Vec::with_capacity(slice.len()); embedding.width()];
            reader.read(checker, |vectors| embedding.project(vectors, &mut components))?;
            derived.push(embedding.arrays(&components, wanted).into_iter());
            first.get_or_insert(components);
        }
        let array = |origin: &Origin| -> Result<ArrayRef> {
            Ok(match origin {
                Origin::Embedding(at) => derived[*at].next().expect("each was asked for"),
                Origin::Input(bound, Use::Category) => bound.categories(slice)?,
                Origin::Input(bound, Use::Predicate) => Arc::new(bound.test(slice)?),
                Origin::Input(bound, _) => {
                    let mend =
                        |_: &str| format!(". If its values are categories, fit with --categorical '{}'", bound.text);
                    Arc::new(Float64Array::from(checker.numbers(bound, |_| true, |_| String::new(), mend)?))
                }
            })
        };
        Ok(Features {
            arrays: self.origins.iter().map(array).collect::<Result<_>>()?,
            components: first.unwrap_or_default(),
        })
    }
}
