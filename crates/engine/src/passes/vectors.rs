//! What must be learnt of a job's vectors before its rows are profiled: the classes, and the embedding's cells.

use std::sync::Arc;

use levelset_methods::{
    Feature, Method,
    decide::Answers,
    embedding::{self, Examples},
};
use levelset_model::{
    classes::{ClassModel, ClassSource, Classes},
    conformal::MAX_CLASSES,
    embedding::{Embedding, MAX_LENGTH},
};
use levelset_store::{Error, Result};
use serde::Serialize;

use super::source::Source;
use crate::{
    aggregate::vectors::{FindShapes, SampleEmbedding},
    rows::{
        classes::{ClassSpec, View},
        decision::{decide::Deciding, fields::plain_scan},
    },
    run::driver::Driver,
    scan::{
        inputs::ScanSpec,
        options::SourceOptions,
        vectors::{Shapes, field_names},
    },
};

/// The vectors that a job reads. A job fills in what is not known yet, so that later ones agree with it.
#[derive(Clone, Default, Serialize)]
pub struct Vectors {
    /// In place of a prediction. Without names, the rows give them.
    #[serde(skip)]
    pub classes: Option<Classes>,
    /// Its output then stands in for those probabilities.
    #[serde(skip)]
    pub through: Option<ClassModel>,
    /// In place of a label and a prediction.
    #[serde(skip)]
    pub deciding: Option<Deciding>,
    /// The column or SQL in which groups are found.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub embedding: Option<String>,
    /// Its components and cells.
    #[serde(skip)]
    pub cells: Option<Arc<Embedding>>,
    /// The input's rows nearest to the centres of those.
    #[serde(skip)]
    pub examples: Option<Arc<Examples>>,
}

impl std::fmt::Debug for Vectors {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Vectors").field("classes", &self.classes).field("embedding", &self.embedding).finish()
    }
}

/// An opened input, and which of its rows an embedding's cells may be found in.
pub(super) struct Explorer<'a> {
    pub options: &'a SourceOptions,
    pub source: &'a Source,
    pub driver: &'a Driver<'a>,
    pub holdout: f64,
    pub holdout_where: Option<String>,
    pub seed: u64,
}

impl Vectors {
    pub(super) fn settled(mut self, explorer: &Explorer) -> Result<Self> {
        let decided = self.deciding.as_mut().map(|deciding| &mut deciding.answers);
        let decided = if let Some(Answers::Classes(classes)) = decided { Some(classes) } else { None };
        for Classes { names, probabilities } in self.classes.iter_mut().chain(decided) {
            if let (ClassSource::Vector(text), true) = (probabilities, names.is_empty()) {
                *names = explorer.class_names(text)?;
            }
        }
        if let (Some(text), None) = (&self.embedding, &self.examples) {
            let (cells, examples) = explorer.cells(text, self.cells.as_deref())?;
            (self.cells, self.examples) = (Some(Arc::new(cells)), Some(Arc::new(examples)));
        }
        Ok(self)
    }

    /// Adds the columns that the embedding gives to those that a scan reads.
    pub(super) fn extend(&self, scan: &mut ScanSpec, method: &Method) -> Vec<Feature> {
        for cells in self.cells.iter() {
            scan.features.extend(embedding::features(cells, method));
            scan.embeddings.push(cells.clone());
        }
        scan.features.clone()
    }

    pub(super) fn class_spec(&self, view: View) -> Option<ClassSpec> {
        Some(ClassSpec { classes: self.classes.clone()?, through: self.through.clone(), view })
    }
}

impl Explorer<'_> {
    fn request(&self, text: &str, is_embedding: bool) -> FindShapes {
        FindShapes { scan: plain_scan(self.options, &self.source.table), text: text.to_owned(), is_embedding }
    }

    /// The first rows show the length of lists, but any row of a map may bring a key.
    fn shapes(&self, request: FindShapes) -> Result<Shapes> {
        let first = self.driver.run_on_first_chunk("reading vectors", request.clone())?;
        if first.length().is_some() && first.keys.is_empty() {
            Ok(first)
        } else {
            self.driver.run("reading vectors", request)
        }
    }

    fn class_names(&self, text: &str) -> Result<Vec<String>> {
        let request = self.request(text, false);
        let (bound, _) = request.scan(Some(&self.source.table))?;
        let names = match field_names(&bound.data_type) {
            Some(names) => names,
            None => match self.shapes(request)? {
                shapes if shapes.keys.is_empty() => {
                    (0..shapes.length().unwrap_or(0).min(MAX_CLASSES + 1)).map(|class| class.to_string()).collect()
                }
                shapes => {
                    let mut keys = Vec::from_iter(shapes.keys);
                    keys.sort_by_key(|key| key.parse::<i64>().unwrap_or(i64::MAX));
                    keys
                }
            },
        };
        let fault = match names.len() {
            0 => "no row has a list or a map of numbers".to_owned(),
            1 => "it has one class, and there must be at least 2".to_owned(),
            2..=MAX_CLASSES => return Ok(names),
            _ => format!("it has over {MAX_CLASSES} classes, which is the limit"),
        };
        Err(Error::invalid(fault).at(bound.describe()))
    }

    fn cells(&self, text: &str, known: Option<&Embedding>) -> Result<(Embedding, Examples)> {
        let request = self.request(text, true);
        let (bound, _) = request.scan(Some(&self.source.table))?;
        let refuse = |why: &str| Error::invalid(why).at(bound.describe());
        let (scan, text) = (request.scan.clone(), text.to_owned());
        let length = match known {
            Some(known) => known.length(),
            None => self.shapes(request)?.length().ok_or_else(|| refuse("no row has a list of numbers"))?,
        };
        if !(1..=MAX_LENGTH).contains(&length) {
            return Err(refuse(&format!("it has {length} numbers, and an embedding may have from 1 to {MAX_LENGTH}")));
        }
        let Self { holdout, holdout_where, seed, .. } = self;
        let request = SampleEmbedding {
            scan,
            text,
            length,
            holdout: *holdout,
            holdout_where: holdout_where.clone(),
            seed: *seed,
        };
        request.scan(Some(&self.source.table))?;
        let text = request.text.clone();
        let sample = self.driver.run("sampling the embedding", request)?;
        sample.finish(&text, known).ok_or_else(|| refuse("no fitting row has one"))
    }
}
