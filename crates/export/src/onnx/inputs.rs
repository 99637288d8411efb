//! From the graph's inputs to a model's logged values and its columns' codes.

use levelset_model::{
    Column, NULL_CODE,
    embedding::{BRANCHES, Derived, Embedding, cell_count},
    lanes::Affine,
    limits::{LARGEST, ROUNDING},
};
use sqlparser::ast::Expr;

use super::{
    expression::{NULL, Translator, column_name},
    graph::Tensor,
    proto::{Attribute, Element},
};
use crate::{
    ExportError, Result,
    categories::spelt_codes,
    expression::{grouping, is_predicate, parse},
};

pub(super) struct Reader<'g> {
    pub translator: Translator<'g>,
    /// The expressions that became inputs.
    pub computed_outside: Vec<String>,
    pub embedding: Option<&'g Embedding>,
    /// Its components and its cells, once they are needed.
    pub embedded: Option<(Tensor<'g>, Vec<Tensor<'g>>)>,
}

enum Source {
    Column(String),
    Expression(Box<Expr>),
}

/// NaN where a value is no probability.
pub(super) fn as_probability(value: Tensor) -> Tensor {
    (value - 0.5).map("Abs").with("LessOrEqual", 0.5 + ROUNDING).choose(value.clamp((0.0, 1.0)), f64::NAN)
}

impl<'g> Reader<'g> {
    /// Gives the model's own columns their types, before any expression would guess them.
    pub fn declare(&self, columns: &[Column]) -> Result<()> {
        let numeric = columns.iter().filter(|column| matches!(column, Column::Numeric { .. }));
        let categorical = columns.iter().filter(|column| matches!(column, Column::Categorical { .. }));
        let typed = categorical.map(|column| (column, Element::Text));
        for (column, element) in typed.chain(numeric.map(|column| (column, Element::Double))) {
            if let (Source::Column(name), None) = (self.source(&grouping(column.name()))?, self.derived(column)) {
                self.translator.column(&name, element);
            }
        }
        Ok(())
    }

    fn derived(&self, column: &Column) -> Option<Derived> {
        self.embedding?.derived(column.name())
    }

    /// A list for each row, as an input of shape [N, length].
    pub fn vectors(&mut self, text: &str, length: usize) -> Result<Tensor<'g>> {
        let name = match self.source(text)? {
            Source::Column(name) => name,
            Source::Expression(_) => {
                self.outside(text);
                text.to_owned()
            }
        };
        let graph = self.translator.graph;
        let known = graph.inputs().into_iter().find(|(input, _)| input.name() == name);
        Ok(known.map_or_else(|| graph.vectors(&name, length), |(input, _)| input))
    }

    /// The embedding's components, of shape [N, K], and each row's cell at each resolution. There must be an embedding.
    pub fn embedded(&mut self) -> Result<(Tensor<'g>, Vec<Tensor<'g>>)> {
        if let Some(known) = &self.embedded {
            return Ok(known.clone());
        }
        let (embedding, graph) = (self.embedding.expect("the model has one"), self.translator.graph);
        let components = self.vectors(&embedding.source, embedding.length())?.affine(&embedding.components);
        let mut cells: Vec<Tensor> = Vec::new();
        for centres in &embedding.centres {
            // The squared distances, less the square of the row's own length, which all centres share.
            let mut distances = components.affine(&Affine {
                weights: centres.iter().flatten().map(|own| -2.0 * own).collect(),
                offsets: centres.iter().map(|centre| centre.iter().map(|own| own * own).sum()).collect(),
            });
            if let Some(parent) = cells.last() {
                let parents = graph.integers(&Vec::from_iter((0..centres.len()).map(|cell| (cell / BRANCHES) as i32)));
                distances = parent.as_column().with("Equal", parents).choose(distances, f64::INFINITY);
            }
            let attributes = vec![Attribute::integer("axis", 1), Attribute::integer("keepdims", 0)];
            cells.push(graph.node("ArgMin", &[distances], attributes).cast(Element::Int32));
        }
        Ok(self.embedded.insert((components, cells)).clone())
    }

    /// Whether each row's embedding is all null or all finite. None if the graph reads none.
    pub fn has_valid_embedding(&mut self) -> Result<Option<Tensor<'g>>> {
        let Some(embedding) = self.embedding.filter(|_| self.embedded.is_some()) else { return Ok(None) };
        let vectors = self.vectors(&embedding.source, embedding.length())?;
        let all = |truths: Tensor<'g>| truths.cast(Element::Double).row_sums().with("Equal", embedding.length() as f64);
        Ok(Some(all(vectors.is_null()).with("Or", all(vectors.map("Abs").with("LessOrEqual", LARGEST)))))
    }

    fn source(&self, text: &str) -> Result<Source> {
        Ok(match parse(text, self.translator.columns)? {
            None => Source::Column(text.to_owned()),
            Some(parsed) => column_name(&parsed).map_or_else(|| Source::Expression(Box::new(parsed)), Source::Column),
        })
    }

    /// An expression that has no form in ONNX becomes an input, under its own text.
    fn outside(&mut self, text: &str) {
        if !self.computed_outside.iter().any(|known| known == text) {
            self.computed_outside.push(text.to_owned());
        }
    }

    pub fn number(&mut self, text: &str) -> Result<Tensor<'g>> {
        Ok(match self.source(text)? {
            Source::Column(name) => self.translator.numbers(&name),
            Source::Expression(parsed) => {
                self.translator.graph.attempt(|| self.translator.translate(&parsed)).unwrap_or_else(|| {
                    self.outside(text);
                    self.translator.numbers(text)
                })
            }
        })
    }

    /// Null where `apply` would not take the value.
    pub fn logged(&mut self, text: &str, is_probability: bool) -> Result<Tensor<'g>> {
        let value = self.number(text)?;
        Ok(match is_probability {
            true => as_probability(value),
            false => value.map("Abs").with("LessOrEqual", LARGEST).choose(value, f64::NAN),
        })
    }

    /// As `Int32`.
    pub fn codes(&mut self, column: &Column) -> Result<Tensor<'g>> {
        let graph = self.translator.graph;
        Ok(match column {
            Column::Group { sql, .. } => self.number(sql)?.with("Equal", 1.0).cast(Element::Int32),
            Column::Numeric { name, edges, .. } => {
                let value = match self.derived(column) {
                    Some(Derived::Component(index)) => self.embedded()?.0.column(index),
                    _ => self.number(&grouping(name))?,
                };
                value.is_null().choose(graph.integers(&[NULL_CODE.into()]), value.bucket(edges) + graph.integers(&[1]))
            }
            Column::Categorical { name, values } => {
                let (mut codes, other) = (spelt_codes(values), values.len() as i64 + 1);
                if let Some(Derived::Cell(resolution)) = self.derived(column) {
                    let (components, cells) = self.embedded()?;
                    let code = |cell: usize| codes.get(&cell.to_string()).map_or(other as i32, |&code| code.into());
                    let codes = graph.integers(&Vec::from_iter((0..cell_count(resolution)).map(code)));
                    let is_null = components.column(0).is_null();
                    return Ok(
                        is_null.choose(graph.integers(&[NULL_CODE.into()]), codes.with("Gather", cells[resolution]))
                    );
                }
                codes.insert(NULL.to_owned(), NULL_CODE);
                let codes = codes.into_iter().map(|(spelling, code)| (spelling, i64::from(code)));
                self.text(name)?.look_up(codes, other).cast(Element::Int32)
            }
        })
    }

    fn text(&mut self, text: &str) -> Result<Tensor<'g>> {
        let graph = self.translator.graph;
        let name = match self.source(&grouping(text))? {
            Source::Column(name) => name,
            Source::Expression(parsed) => {
                let truth = graph.attempt(|| is_predicate(&parsed).then(|| self.translator.translate(&parsed))?);
                if let Some(truth) = truth {
                    let word = truth.with("Equal", 1.0).choose(graph.text("true"), graph.text("false"));
                    return Ok(truth.is_null().choose(graph.text(NULL), word));
                }
                self.outside(text);
                text.to_owned()
            }
        };
        match self.translator.column(&name, Element::Text) {
            (input, Element::Text) => Ok(input),
            _ => Err(ExportError(format!("`{name}` would be an input both of numbers and of text"))),
        }
    }
}
