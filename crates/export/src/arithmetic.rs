//! Arithmetic that gives DataFusion's value whatever the columns' types, and never fails a whole query for one row.

use crate::Dialect::{self, *};

/// `EXP` overflows above the first, and is 0 below the second.
const EXPONENTS: (f64, f64) = (709.782_712_893_383, -745.0);

/// From here on, a double holds no fraction, and no longer every whole number.
const DOUBLE_WHOLES: f64 = (1u64 << 53) as f64;

/// What is known of a value's type, from the most to the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Operand {
    Integer,
    Number,
    /// Such as a column, which may hold truth values or text.
    Unknown,
}

/// Text that casts to a number. PostgreSQL and BigQuery refuse a query that could cast a truth value to one.
fn numeral(x: &str, dialect: Dialect) -> String {
    let text = dialect.to_text(x);
    format!("CASE {text} WHEN 'true' THEN '1' WHEN 'false' THEN '0' ELSE {text} END")
}

/// `CAST(x AS DOUBLE)`.
pub(crate) fn double(x: &str, operand: Operand, dialect: Dialect) -> String {
    match (operand, dialect) {
        // The digits of a float4 stand for another double than its bits do.
        (Operand::Unknown, Postgres) => {
            let numeral = numeral(x, dialect);
            format!("CASE WHEN pg_typeof({x}) = 'real'::regtype THEN ({numeral})::real ELSE ({numeral})::float8 END")
        }
        (Operand::Unknown, BigQuery) => dialect.to_double(&numeral(x, dialect)),
        (Operand::Unknown, Snowflake) => dialect.to_double(&format!("CAST({x} AS VARIANT)")),
        _ => dialect.to_double(x),
    }
}

/// `CAST(x AS BIGINT)`. DataFusion and Spark cut a fraction off; the others round.
pub(crate) fn integer(x: &str, operand: Operand, dialect: Dialect) -> String {
    match (operand, dialect) {
        (Operand::Integer, _) | (_, Spark) => dialect.to_integer(x),
        (_, Postgres) => dialect.to_integer(&format!("TRUNC(({})::numeric)", numeral(x, dialect))),
        _ => {
            let (double, limit) = (double(x, operand, dialect), dialect.double(DOUBLE_WHOLES));
            let [small, large] = [&format!("TRUNC({double})"), x].map(|value| dialect.to_integer(value));
            format!("CASE WHEN ABS({double}) < {limit} THEN {small} ELSE {large} END")
        }
    }
}

/// `a % b`. PostgreSQL and BigQuery have none for doubles, and doubles would lose the last digits of a large id.
pub(crate) fn remainder(a: &str, b: &str, dialect: Dialect) -> String {
    let [a, b] = [a, b].map(|x| match dialect {
        // Straight from a double, it would keep only 15 digits.
        Postgres => format!("{}::numeric", dialect.to_text(x)),
        BigQuery => format!("SAFE_CAST({x} AS BIGNUMERIC)"),
        _ => x.to_owned(),
    });
    format!("MOD({a}, NULLIF({b}, 0))")
}

fn fails_on_overflow(dialect: Dialect) -> bool {
    matches!(dialect, Postgres | BigQuery | Snowflake)
}

pub(crate) fn exp(x: &str, dialect: Dialect) -> String {
    let x = dialect.to_double(x);
    if !fails_on_overflow(dialect) {
        return format!("EXP({x})");
    }
    let [most, least, infinity, zero] = [EXPONENTS.0, EXPONENTS.1, f64::INFINITY, 0.0].map(|end| dialect.double(end));
    format!("CASE WHEN {x} > {most} THEN {infinity} WHEN {x} < {least} THEN {zero} ELSE EXP({x}) END")
}

/// Null for a root of a negative number, and for a negative power of 0.
pub(crate) fn power(x: &str, y: &str, dialect: Dialect) -> String {
    let [x, y] = [x, y].map(|value| dialect.to_double(value));
    let power = format!("POWER({x}, {y})");
    let mut arms = format!("WHEN ({x} < 0 AND {y} <> FLOOR({y})) OR ({x} = 0 AND {y} < 0) THEN NULL");
    if fails_on_overflow(dialect) {
        let [most, least, infinity, zero] =
            [EXPONENTS.0, EXPONENTS.1, f64::INFINITY, 0.0].map(|end| dialect.double(end));
        let exponent = format!("{y} * LN(ABS({x}))");
        arms += &format!(
            " WHEN {x} = 0 OR {y} = 0 OR ABS({x}) = 1 THEN {power} \
             WHEN {exponent} > {most} THEN POWER(SIGN({x}), {y}) * {infinity} WHEN {exponent} < {least} THEN {zero}"
        );
    }
    format!("CASE {arms} ELSE {power} END")
}

/// Most engines raise an error where DataFusion gives −∞ or NaN.
pub(crate) fn logarithm(opening: &str, x: &str, dialect: Dialect) -> String {
    let (double, lowest) = (dialect.to_double(x), dialect.double(f64::NEG_INFINITY));
    format!("CASE WHEN {x} > 0 THEN {opening}{double}) WHEN {x} = 0 THEN {lowest} END")
}
