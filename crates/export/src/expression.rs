//! Users' DataFusion SQL in another dialect. Whatever is not known to mean the same there is refused by name.

use levelset_sql::{SyntaxError, parse_expression};
use sqlparser::ast::{
    BinaryOperator, CaseWhen, CastKind, CeilFloorKind, DataType, DateTimeField, Expr, UnaryOperator, Value,
};

use crate::{
    Dialect, ExportError, Result,
    arithmetic::{self, Operand},
    names,
    query::Query,
};

/// Some translations repeat an operand, so nesting them multiplies the length.
const MAX_BYTES: usize = 1 << 20;

pub(crate) const INTEGERS: [&str; 5] = ["INT", "INTEGER", "BIGINT", "SMALLINT", "TINYINT"];

/// A flag's column or expression.
pub(crate) fn value(text: &str, query: &mut Query) -> Result<String> {
    match parse(text, &query.options.columns)? {
        Some(parsed) => Translator { query }.translate(&parsed),
        None => query.read(&[text], Dialect::without_nan),
    }
}

/// A column of `--by` as a flag's text. Nobody groups by a constant, so `2024` is a name.
pub(crate) fn grouping(name: &str) -> String {
    if name.parse::<f64>().is_ok() && name.contains(|c: char| c.is_ascii_digit()) {
        format!("\"{name}\"")
    } else {
        name.to_owned()
    }
}

/// The same as a double.
pub(crate) fn number(text: &str, query: &mut Query) -> Result<String> {
    match parse(text, &query.options.columns)? {
        Some(parsed) => Ok(query.dialect.to_number(&Translator { query }.numeric(&parsed)?)),
        None => query.read(&[text], Dialect::to_number),
    }
}

/// None for a column's name. `apply` looks for the column first; without the table, the text's shape has to decide.
pub(crate) fn parse(text: &str, columns: &[String]) -> Result<Option<Expr>> {
    let is_word = |word: &str| {
        word.starts_with(|c: char| c.is_alphabetic() || c == '_')
            && word.chars().all(|c| c.is_alphanumeric() || "_:".contains(c))
    };
    let is_declared = |name: &str| names::declared(name, columns).is_some();
    let is_name = text.split('-').all(|word| is_word(word) && !word.contains("::") && !is_declared(word));
    if is_declared(text) || is_name {
        return Ok(None);
    }
    match parse_expression(text) {
        // A name followed by what SQL takes for a comment is still a name.
        Ok(Expr::Identifier(name)) if name.to_string() != text.trim() => Ok(None),
        Ok(parsed) => Ok(Some(parsed)),
        Err(SyntaxError::Invalid(_)) => Ok(None),
        Err(limit) => Err(ExportError(limit.to_string())),
    }
}

pub(crate) fn unsupported(what: impl std::fmt::Display) -> ExportError {
    ExportError(format!(
        "{:.200} cannot be exported. Compute it into a column and fit on that; \
         or, if the whole text is a column's name, give it as --column",
        what.to_string()
    ))
}

pub(crate) struct Translator<'a, 'b> {
    pub query: &'a mut Query<'b>,
}

impl Translator<'_, '_> {
    /// The result needs no parentheses to be an operand.
    pub fn translate(&mut self, node: &Expr) -> Result<String> {
        let sql = Some(self.node(node)?).filter(|sql| sql.len() <= MAX_BYTES);
        sql.ok_or_else(|| unsupported("an expression that nests so deep"))
    }

    /// With 1 and 0 for true and false, which some engines will not cast to a double.
    fn numeric(&mut self, node: &Expr) -> Result<String> {
        let sql = self.translate(node)?;
        Ok(if is_predicate(node) { format!("CASE {sql} WHEN TRUE THEN 1 WHEN FALSE THEN 0 END") } else { sql })
    }

    fn node(&mut self, node: &Expr) -> Result<String> {
        let not = |negated: &bool| if *negated { "NOT " } else { "" };
        Ok(match node {
            Expr::Identifier(name) => self.query.read(&[&name.value], Dialect::without_nan)?,
            Expr::CompoundIdentifier(parts) => self
                .query
                .read(&parts.iter().map(|part| part.value.as_str()).collect::<Vec<_>>(), Dialect::without_nan)?,
            Expr::Nested(inner) => self.translate(inner)?,
            Expr::Value(literal) => self.literal(&literal.value)?,
            Expr::TypedString(typed) => self.cast(&Expr::Value(typed.value.clone()), &typed.data_type)?,
            Expr::Cast {
                kind: CastKind::Cast | CastKind::DoubleColon,
                expr,
                data_type,
                array: false,
                format: None,
            } => self.cast(expr, data_type)?,
            Expr::UnaryOp { op: op @ (UnaryOperator::Not | UnaryOperator::Minus | UnaryOperator::Plus), expr } => {
                format!("({op} {})", self.translate(expr)?)
            }
            Expr::BinaryOp { left, op, right } => self.binary(left, op, right)?,
            Expr::IsNull(inner) | Expr::IsUnknown(inner) => format!("({} IS NULL)", self.translate(inner)?),
            Expr::IsNotNull(inner) | Expr::IsNotUnknown(inner) => format!("({} IS NOT NULL)", self.translate(inner)?),
            // Snowflake lacks IS TRUE.
            Expr::IsTrue(inner) => format!("COALESCE({}, FALSE)", self.translate(inner)?),
            Expr::IsNotFalse(inner) => format!("COALESCE({}, TRUE)", self.translate(inner)?),
            Expr::IsFalse(inner) => format!("(NOT COALESCE({}, TRUE))", self.translate(inner)?),
            Expr::IsNotTrue(inner) => format!("(NOT COALESCE({}, FALSE))", self.translate(inner)?),
            Expr::IsDistinctFrom(a, b) => format!("({} IS DISTINCT FROM {})", self.translate(a)?, self.translate(b)?),
            Expr::IsNotDistinctFrom(a, b) => {
                format!("({} IS NOT DISTINCT FROM {})", self.translate(a)?, self.translate(b)?)
            }
            Expr::InList { expr, list, negated } => {
                format!("({} {}IN ({}))", self.translate(expr)?, not(negated), self.all(list)?.join(", "))
            }
            Expr::Between { expr, negated, low, high } => {
                let [value, low, high] = [self.translate(expr)?, self.translate(low)?, self.translate(high)?];
                format!("({value} {}BETWEEN {low} AND {high})", not(negated))
            }
            Expr::Like { negated, any: false, expr, pattern, escape_char: None } => {
                format!("({} {}LIKE {})", self.translate(expr)?, not(negated), self.pattern(pattern)?)
            }
            Expr::ILike { negated, any: false, expr, pattern, escape_char: None } => {
                format!("(LOWER({}) {}LIKE LOWER({}))", self.translate(expr)?, not(negated), self.pattern(pattern)?)
            }
            Expr::Case { operand, conditions, else_result, .. } => self.case(operand, conditions, else_result)?,
            Expr::Function(function) => self.function(function)?,
            Expr::Extract { field, expr, .. } => self.date_part(&field.to_string(), expr)?,
            Expr::Floor { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => {
                self.call("floor", &[expr])?
            }
            Expr::Ceil { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => {
                self.call("ceil", &[expr])?
            }
            Expr::Trim { expr, trim_where: None, trim_what: None, trim_characters: None } => {
                self.call("trim", &[expr])?
            }
            Expr::Substring { expr, substring_from: Some(from), substring_for, .. } => {
                self.call("substr", &[&**expr, from].into_iter().chain(substring_for.as_deref()).collect::<Vec<_>>())?
            }
            other => return Err(unsupported(format_args!("`{other}`"))),
        })
    }

    pub fn all<'e>(&mut self, nodes: impl IntoIterator<Item = &'e Expr>) -> Result<Vec<String>> {
        nodes.into_iter().map(|node| self.translate(node)).collect()
    }

    fn literal(&self, value: &Value) -> Result<String> {
        let refuse = || unsupported(format_args!("the literal {value}"));
        match value {
            Value::Number(digits, _) => match digits.parse::<i64>() {
                Ok(whole) => Ok(whole.to_string()),
                Err(_) => digits.parse().map(|number| self.query.dialect.double(number)).map_err(|_| refuse()),
            },
            Value::SingleQuotedString(text) => self.query.dialect.string(text),
            Value::Boolean(_) | Value::Null => Ok(value.to_string().to_uppercase()),
            _ => Err(refuse()),
        }
    }

    /// Engines differ on whether a backslash escapes.
    fn pattern(&mut self, pattern: &Expr) -> Result<String> {
        match text_literal(pattern) {
            Some(text) if !text.contains('\\') => self.query.dialect.string(text),
            _ => Err(unsupported("LIKE with a computed pattern, or with a backslash,")),
        }
    }

    fn binary(&mut self, left: &Expr, op: &BinaryOperator, right: &Expr) -> Result<String> {
        use BinaryOperator::*;
        let (dialect, a, b) = (self.query.dialect, self.translate(left)?, self.translate(right)?);
        Ok(match op {
            // A long run of these stays flat.
            And | Or | Plus | Minus | Multiply if matches!(left, Expr::BinaryOp { op: inner, .. } if inner == op) => {
                format!("{} {op} {b})", &a[..a.len() - 1])
            }
            And | Or | Plus | Minus | Multiply | Eq | NotEq | Lt | LtEq | Gt | GtEq => format!("({a} {op} {b})"),
            Divide if number_literal(right).is_some_and(|divisor| divisor != 0.0) => {
                format!("({} / {b})", dialect.to_double(&a))
            }
            // Most engines raise an error for x/0, where DataFusion gives an infinity, or NaN for 0/0.
            Divide => {
                let (a, infinity) = (dialect.to_double(&a), dialect.double(f64::INFINITY));
                format!("CASE WHEN {b} = 0 THEN NULLIF({a}, 0) * {infinity} ELSE {a} / {b} END")
            }
            Modulo if operand(left) == Operand::Integer && operand(right) == Operand::Integer => {
                format!("MOD({a}, NULLIF({b}, 0))")
            }
            Modulo => arithmetic::remainder(&a, &b, dialect),
            StringConcat => format!("({} || {})", dialect.to_text(&a), dialect.to_text(&b)),
            _ => return Err(unsupported(format_args!("the operator {op}"))),
        })
    }

    fn case(
        &mut self,
        operand: &Option<Box<Expr>>,
        arms: &[CaseWhen],
        otherwise: &Option<Box<Expr>>,
    ) -> Result<String> {
        let mut words = vec!["CASE".to_owned()];
        words.extend(self.all(operand.as_deref())?);
        for CaseWhen { condition, result } in arms {
            words.push(format!("WHEN {} THEN {}", self.translate(condition)?, self.translate(result)?));
        }
        words.extend(self.all(otherwise.as_deref())?.iter().map(|sql| format!("ELSE {sql}")));
        Ok(words.join(" ") + " END")
    }

    fn cast(&mut self, value: &Expr, data_type: &DataType) -> Result<String> {
        let dialect = self.query.dialect;
        Ok(match data_type.to_string().to_uppercase().as_str() {
            "DOUBLE" | "DOUBLE PRECISION" | "FLOAT8" => {
                arithmetic::double(&self.numeric(value)?, operand(value), dialect)
            }
            name if INTEGERS.contains(&name) => arithmetic::integer(&self.numeric(value)?, operand(value), dialect),
            "VARCHAR" | "TEXT" | "STRING" => dialect.to_text(&self.translate(value)?),
            name @ ("DATE" | "TIMESTAMP") => {
                self.query.needs_time_zone = true;
                format!("CAST({} AS {name})", self.translate(value)?)
            }
            _ => return Err(unsupported(format_args!("a cast to {data_type}"))),
        })
    }
}

/// What the text alone tells of a node's type, once [`Translator::numeric`] has translated it.
fn operand(node: &Expr) -> Operand {
    use BinaryOperator::*;
    match node {
        _ if is_predicate(node) => Operand::Integer,
        Expr::Nested(inner) => operand(inner),
        Expr::UnaryOp { expr, .. } => operand(expr).min(Operand::Number),
        Expr::Value(literal) => match &literal.value {
            Value::Number(digits, _) if digits.parse::<i64>().is_ok() => Operand::Integer,
            Value::Number(..) => Operand::Number,
            _ => Operand::Unknown,
        },
        Expr::Cast { data_type, .. } if INTEGERS.contains(&data_type.to_string().to_uppercase().as_str()) => {
            Operand::Integer
        }
        Expr::Extract { .. } => Operand::Integer,
        Expr::BinaryOp { left, op: Plus | Minus | Multiply | Modulo, right } => {
            operand(left).max(operand(right)).min(Operand::Number)
        }
        Expr::BinaryOp { op: Divide, .. } | Expr::Floor { .. } | Expr::Ceil { .. } => Operand::Number,
        _ => Operand::Unknown,
    }
}

pub(crate) fn is_predicate(node: &Expr) -> bool {
    use {BinaryOperator::*, Expr::*};
    match node {
        Nested(inner) => is_predicate(inner),
        BinaryOp { op, .. } => matches!(op, And | Or | Eq | NotEq | Lt | LtEq | Gt | GtEq),
        UnaryOp { op, .. } => *op == UnaryOperator::Not,
        _ => matches!(node, IsNull(_) | IsNotNull(_) | InList { .. } | Between { .. } | Like { .. } | ILike { .. }),
    }
}

pub(crate) fn text_literal(node: &Expr) -> Option<&str> {
    let Expr::Value(literal) = node else { return None };
    if let Value::SingleQuotedString(text) = &literal.value { Some(text) } else { None }
}

pub(crate) fn number_literal(node: &Expr) -> Option<f64> {
    let Expr::Value(literal) = node else { return None };
    if let Value::Number(digits, _) = &literal.value { digits.parse().ok() } else { None }
}
