//! From the graph's inputs to a model's logged values and its columns' codes.

use levelset_model::{
    Column, NULL_CODE,
    limits::{LARGEST, ROUNDING},
};
use sqlparser::ast::Expr;

use super::{
    expression::{NULL, Translator, column_name},
    graph::Tensor,
    proto::Element,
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
}

enum Source {
    Column(String),
    Expression(Box<Expr>),
}

impl<'g> Reader<'g> {
    /// Gives the model's own columns their types, before any expression would guess them.
    pub fn declare(&self, columns: &[Column]) -> Result<()> {
        let numeric = columns.iter().filter(|column| matches!(column, Column::Numeric { .. }));
        let categorical = columns.iter().filter(|column| matches!(column, Column::Categorical { .. }));
        let typed = categorical.map(|column| (column, Element::Text));
        for (column, element) in typed.chain(numeric.map(|column| (column, Element::Double))) {
            if let Source::Column(name) = self.source(&grouping(column.name()))? {
                self.translator.column(&name, element);
            }
        }
        Ok(())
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
            true => {
                (value - 0.5).map("Abs").with("LessOrEqual", 0.5 + ROUNDING).choose(value.clamp((0.0, 1.0)), f64::NAN)
            }
            false => value.map("Abs").with("LessOrEqual", LARGEST).choose(value, f64::NAN),
        })
    }

    /// As `Int32`.
    pub fn codes(&mut self, column: &Column) -> Result<Tensor<'g>> {
        let graph = self.translator.graph;
        Ok(match column {
            Column::Group { sql, .. } => self.number(sql)?.with("Equal", 1.0).cast(Element::Int32),
            Column::Numeric { name, edges, .. } => {
                let value = self.number(&grouping(name))?;
                value.is_null().choose(graph.integers(&[NULL_CODE.into()]), value.bucket(edges) + graph.integers(&[1]))
            }
            Column::Categorical { name, values } => {
                let (mut codes, other) = (spelt_codes(values), values.len() as i64 + 1);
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
