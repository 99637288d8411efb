//! An embedding's components and cells as working columns.

use levelset_model::embedding::{BRANCHES, Derived, Embedding};

use crate::{
    Result,
    query::Query,
    vectors::{List, affine, define_all, linear},
};

/// The fields are SQL. Components and cells are null for a row without a sound embedding.
pub(crate) struct Embedded<'a> {
    embedding: &'a Embedding,
    pub components: Vec<String>,
    cells: Vec<String>,
    /// False where `apply` would call the row invalid.
    pub is_valid: String,
}

impl<'a> Embedded<'a> {
    /// The current step can use all that it defines.
    pub fn new(embedding: &'a Embedding, query: &mut Query) -> Result<Self> {
        let (list, dialect) = (List::read("--embedding", &embedding.source, embedding.length(), query)?, query.dialect);
        let elements = define_all("element", list.elements, query);
        let components = define_all("component", affine(&embedding.components, &elements, dialect), query);
        let mut cells: Vec<String> = Vec::new();
        for (resolution, centres) in embedding.centres.iter().enumerate() {
            // The squared distance, less the square of the row's own length, which all centres share.
            let distance = |centre: &Vec<f64>| {
                linear(
                    centre.iter().map(|own| -2.0 * own),
                    centre.iter().map(|own| own * own).sum(),
                    &components,
                    dialect,
                )
            };
            let to_child = |child: usize| match cells.last() {
                None => distance(&centres[child]),
                Some(parent) => {
                    let arms = centres
                        .chunks(BRANCHES)
                        .zip(0..)
                        .map(|(own, at)| format!(" WHEN {at} THEN {}", distance(&own[child])));
                    format!("CASE {parent}{} END", String::from_iter(arms))
                }
            };
            let distances = define_all(&format!("distance{resolution}"), (0..BRANCHES).map(to_child), query);
            let arms =
                String::from_iter(distances.iter().zip(0..).map(|(own, child)| format!(" WHEN {own} THEN {child}")));
            let first = cells.last().map(|parent| format!("{BRANCHES} * {parent} + ")).unwrap_or_default();
            let cell = format!("{first}CASE LEAST({}){arms} END", distances.join(", "));
            cells.extend(define_all(&format!("cell{resolution}"), [cell], query));
        }
        Ok(Self {
            embedding,
            is_valid: format!("({} OR ABS({}) < {})", list.is_null, components[0], dialect.double(f64::MAX)),
            components,
            cells,
        })
    }

    /// None unless the embedding gives this column of the model.
    pub fn column(&self, name: &str) -> Option<String> {
        Some(match self.embedding.derived(name)? {
            Derived::Cell(resolution) => self.cells[resolution].clone(),
            Derived::Component(index) => self.components[index].clone(),
        })
    }
}
