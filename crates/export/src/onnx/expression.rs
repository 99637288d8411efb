//! Users' SQL as nodes. Every value is a double, with NaN for null, and 1 and 0 for true and false.
//!
//! Each function gives None for SQL that has no such form, or whose columns could as well be text as numbers.

use sqlparser::ast::{BinaryOperator, CaseWhen, CastKind, CeilFloorKind, DateTimeField, Expr, UnaryOperator, Value};

use super::{
    graph::{Graph, Operand, Tensor},
    proto::{Attribute, Element},
};
use crate::{
    expression::{INTEGERS, number_literal, text_literal},
    functions::arguments,
    names::declared,
};

/// Null, in an input of text.
pub(super) const NULL: &str = "__null__";

const CHOOSERS: [&str; 6] = ["coalesce", "nvl", "ifnull", "nullif", "least", "greatest"];

pub(super) struct Translator<'g> {
    pub graph: &'g Graph,
    /// Columns as the user's table spells them.
    pub columns: &'g [String],
}

impl<'g> Translator<'g> {
    fn known(&self, name: &str) -> Option<(Tensor<'g>, Element)> {
        let inputs = self.graph.inputs();
        let names: Vec<String> = inputs.iter().map(|(input, _)| input.name()).collect();
        let found = declared(name, &names)?;
        Some(inputs[names.iter().position(|known| known == found)?])
    }

    /// The input of this name. If it is new, it is of the type that is `wanted`.
    pub fn column(&self, name: &str, wanted: Element) -> (Tensor<'g>, Element) {
        let spelt = declared(name, self.columns).map_or(name, String::as_str);
        self.known(name).unwrap_or_else(|| (self.graph.input(spelt, wanted), wanted))
    }

    /// A column as numbers, even if it comes as text because it also makes categories.
    pub fn numbers(&self, name: &str) -> Tensor<'g> {
        let (input, Element::Text) = self.column(name, Element::Double) else {
            return self.column(name, Element::Double).0;
        };
        let words = [NULL, "true", "True", "TRUE", "false", "False", "FALSE"].map(str::to_owned);
        let word = input.look_up(words.into_iter().zip([1, 2, 2, 2, 3, 3, 3]), 0);
        // Casting a word would fail.
        let numerals = word.cast(Element::Bool).choose(self.graph.text("0"), input);
        numerals.cast(Element::Double) + self.graph.doubles(&[0.0, f64::NAN, 1.0, 0.0]).with("Gather", word)
    }

    pub fn translate(&self, node: &Expr) -> Option<Tensor<'g>> {
        let negated_if = |is_negated: &bool, truth: Tensor<'g>| if *is_negated { 1.0 - truth } else { truth };
        let is = |inner: &Expr, value: f64| Some(self.translate(inner)?.with("Equal", value).cast(Element::Double));
        if let Some(name) = column_name(node) {
            return Some(self.numbers(&name));
        }
        Some(match node {
            Expr::Nested(inner) | Expr::UnaryOp { op: UnaryOperator::Plus, expr: inner } => self.translate(inner)?,
            Expr::Value(literal) => match literal.value {
                Value::Boolean(truth) => f64::from(truth),
                Value::Null => f64::NAN,
                _ => number_literal(node)?,
            }
            .within(self.graph),
            Expr::UnaryOp { op: UnaryOperator::Minus, expr } => self.translate(expr)?.map("Neg"),
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => 1.0 - self.translate(expr)?,
            Expr::BinaryOp { left, op, right } => self.binary(left, op, right)?,
            Expr::IsNull(inner) => self.is_null(inner)?,
            Expr::IsNotNull(inner) => 1.0 - self.is_null(inner)?,
            Expr::IsTrue(inner) => is(inner, 1.0)?,
            Expr::IsFalse(inner) => is(inner, 0.0)?,
            Expr::IsNotTrue(inner) => 1.0 - is(inner, 1.0)?,
            Expr::IsNotFalse(inner) => 1.0 - is(inner, 0.0)?,
            Expr::InList { expr, list, negated } => {
                let tests: Option<Vec<_>> = list.iter().map(|item| self.equal(expr, item)).collect();
                negated_if(negated, tests?.into_iter().reduce(or)?)
            }
            Expr::Between { expr, negated, low, high } if self.has_number([&**expr, low, high]) => {
                let [value, low, high] = [self.translate(expr)?, self.translate(low)?, self.translate(high)?];
                negated_if(negated, and(compare(low, "LessOrEqual", value), compare(value, "LessOrEqual", high)))
            }
            Expr::Case { operand, conditions, else_result, .. } => {
                let last =
                    else_result.as_deref().map_or(Some(f64::NAN.within(self.graph)), |last| self.translate(last));
                conditions.iter().try_rfold(last?, |otherwise, CaseWhen { condition, result }| {
                    let test = match operand {
                        Some(operand) => self.equal(operand, condition)?,
                        None => self.translate(condition)?,
                    };
                    Some(test.with("Equal", 1.0).choose(self.translate(result)?, otherwise))
                })?
            }
            Expr::Cast { kind: CastKind::Cast | CastKind::DoubleColon, expr, data_type, .. } => {
                let value = self.translate(expr)?;
                match data_type.to_string().to_uppercase().as_str() {
                    "DOUBLE" | "DOUBLE PRECISION" | "FLOAT8" => value,
                    name if INTEGERS.contains(&name) => with_sign_of(value, value.map("Abs").map("Floor")),
                    _ => return None,
                }
            }
            Expr::Floor { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => {
                self.translate(expr)?.map("Floor")
            }
            Expr::Ceil { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => {
                self.translate(expr)?.map("Ceil")
            }
            Expr::Function(function) => {
                let values: Option<Vec<_>> = arguments(function)?.into_iter().map(|one| self.translate(one)).collect();
                call(&function.name.to_string().to_lowercase(), &values?)?
            }
            _ => return None,
        })
    }

    fn binary(&self, left: &Expr, operator: &BinaryOperator, right: &Expr) -> Option<Tensor<'g>> {
        use BinaryOperator::*;
        match operator {
            Eq => return self.equal(left, right),
            NotEq => return Some(1.0 - self.equal(left, right)?),
            Lt | LtEq | Gt | GtEq if !self.has_number([left, right]) => return None,
            _ => {}
        }
        let (a, b) = (self.translate(left)?, self.translate(right)?);
        Some(match operator {
            Plus => a + b,
            Minus => a - b,
            Multiply => a * b,
            Divide => a / b,
            Modulo => self.graph.node("Mod", &[a, b], vec![Attribute::integer("fmod", 1)]),
            And => and(a, b),
            Or => or(a, b),
            Lt => compare(a, "Less", b),
            LtEq => compare(a, "LessOrEqual", b),
            Gt => compare(a, "Greater", b),
            GtEq => compare(a, "GreaterOrEqual", b),
            _ => return None,
        })
    }

    /// None for a column of which nothing is known yet.
    fn type_of(&self, node: &Expr) -> Option<Element> {
        if let Some(name) = column_name(node) {
            return self.known(&name).map(|(_, element)| element);
        }
        // These have the type of the values that they choose among.
        let choices: Vec<&Expr> = match node {
            Expr::Nested(inner) => vec![inner],
            Expr::Function(function) if CHOOSERS.contains(&function.name.to_string().to_lowercase().as_str()) => {
                arguments(function)?
            }
            Expr::Case { conditions, else_result, .. } => {
                conditions.iter().map(|arm| &arm.result).chain(else_result.as_deref()).collect()
            }
            _ => return Some(if text_literal(node).is_some() { Element::Text } else { Element::Double }),
        };
        if self.has_number(choices.iter().copied()) { Some(Element::Double) } else { None }
    }

    fn has_number<'a>(&self, nodes: impl IntoIterator<Item = &'a Expr>) -> bool {
        nodes.into_iter().any(|node| self.type_of(node) == Some(Element::Double))
    }

    fn text(&self, node: &Expr) -> Option<Tensor<'g>> {
        if let Some(literal) = text_literal(node) {
            return Some(self.graph.text(literal));
        }
        let (input, element) = self.column(&column_name(node)?, Element::Text);
        (element == Element::Text).then_some(input)
    }

    fn equal(&self, left: &Expr, right: &Expr) -> Option<Tensor<'g>> {
        let types = [self.type_of(left), self.type_of(right)];
        if types.contains(&Some(Element::Double)) {
            return Some(compare(self.translate(left)?, "Equal", self.translate(right)?));
        }
        types[0].or(types[1])?;
        let (a, b, null) = (self.text(left)?, self.text(right)?, self.graph.text(NULL));
        let is_null = a.with("Equal", null).with("Or", b.with("Equal", null));
        Some(is_null.choose(f64::NAN, a.with("Equal", b).cast(Element::Double)))
    }

    fn is_null(&self, node: &Expr) -> Option<Tensor<'g>> {
        let truth = match self.type_of(node)? {
            Element::Text => self.text(node)?.with("Equal", self.graph.text(NULL)),
            _ => self.translate(node)?.is_null(),
        };
        Some(truth.cast(Element::Double))
    }
}

/// A field of a struct counts as a column named `a.b`.
pub(super) fn column_name(node: &Expr) -> Option<String> {
    match node {
        Expr::Identifier(name) => Some(name.value.clone()),
        Expr::CompoundIdentifier(parts) => Some(Vec::from_iter(parts.iter().map(|part| &part.value[..])).join(".")),
        Expr::Nested(inner) => column_name(inner),
        _ => None,
    }
}

fn compare<'g>(a: Tensor<'g>, operator: &str, b: Tensor<'g>) -> Tensor<'g> {
    a.is_null().with("Or", b.is_null()).choose(f64::NAN, a.with(operator, b).cast(Element::Double))
}

/// False wins over null.
fn and<'g>(a: Tensor<'g>, b: Tensor<'g>) -> Tensor<'g> {
    a.with("Equal", 0.0).with("Or", b.with("Equal", 0.0)).choose(0.0, a * b)
}

/// True wins over null.
fn or<'g>(a: Tensor<'g>, b: Tensor<'g>) -> Tensor<'g> {
    a.with("Equal", 1.0).with("Or", b.with("Equal", 1.0)).choose(1.0, a + b)
}

fn with_sign_of<'g>(value: Tensor<'g>, size: Tensor<'g>) -> Tensor<'g> {
    value.with("Less", 0.0).choose(size.map("Neg"), size)
}

/// `log10` is missing on purpose: from a natural logarithm, that of 1,000 comes out under 3.
fn call<'g>(name: &str, values: &[Tensor<'g>]) -> Option<Tensor<'g>> {
    // `b` takes over where `a` is null, or where it wins.
    let first = |wins: Option<&str>| {
        values.iter().copied().reduce(|a, b| {
            wins.iter().fold(a.is_null(), |yields, wins| yields.with("Or", b.with(wins, a))).choose(b, a)
        })
    };
    Some(match (name, values) {
        ("abs", [x]) => x.map("Abs"),
        ("exp", [x]) => x.map("Exp"),
        ("ln", [x]) => x.map("Log"),
        ("sqrt", [x]) => x.map("Sqrt"),
        ("power" | "pow", &[x, y]) => x.is_null().with("Or", y.is_null()).choose(f64::NAN, x.with("Pow", y)),
        ("round", &[x]) => with_sign_of(x, (x.map("Abs") + 0.5).map("Floor")),
        ("nullif", &[a, b]) => a.with("Equal", b).choose(f64::NAN, a),
        ("coalesce" | "nvl" | "ifnull", _) => first(None)?,
        ("least", _) => first(Some("Less"))?,
        ("greatest", _) => first(Some("Greater"))?,
        _ => return None,
    })
}
