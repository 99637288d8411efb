//! The functions that can be exported, each written so that it gives what DataFusion gives.

use sqlparser::ast::{Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments};

use crate::{
    Dialect, Result, arithmetic,
    expression::{Translator, number_literal, text_literal, unsupported},
};

impl Translator<'_, '_> {
    pub fn function(&mut self, function: &Function) -> Result<String> {
        let name = function.name.to_string().to_lowercase();
        self.call(&name, &arguments(function).ok_or_else(|| unsupported(format_args!("`{function}`")))?)
    }

    pub fn call(&mut self, name: &str, nodes: &[&Expr]) -> Result<String> {
        if let ("date_part" | "datepart", [field, value]) = (name, nodes) {
            return self.date_part(text_literal(field).unwrap_or_default(), value);
        }
        let (dialect, arguments) = (self.query.dialect, self.all(nodes.iter().copied())?);
        let (upper, list) = (name.to_uppercase(), arguments.join(", "));
        // Engines differ on positions under 1.
        let has_plain_counts = nodes.iter().skip(1).all(|node| number_literal(node).is_some_and(|count| count >= 1.0));
        Ok(match (name, &arguments[..]) {
            ("abs" | "lower" | "upper", [_])
            | ("nullif", [_, _])
            | ("replace", [_, _, _])
            | ("coalesce", [_, _, ..]) => {
                format!("{upper}({list})")
            }
            ("nvl" | "ifnull", [_, _]) => format!("COALESCE({list})"),
            ("nvl2", [test, present, absent]) => format!("CASE WHEN {test} IS NULL THEN {absent} ELSE {present} END"),
            ("exp", [x]) => arithmetic::exp(x, dialect),
            ("floor" | "ceil", [x]) => format!("{upper}({})", dialect.to_double(x)),
            ("power" | "pow", [x, y]) => arithmetic::power(x, y, dialect),
            ("sqrt", [x]) => format!("CASE WHEN {x} >= 0 THEN SQRT({}) END", dialect.to_double(x)),
            ("ln", [x]) => arithmetic::logarithm("LN(", x, dialect),
            ("log" | "log10", [x]) => {
                arithmetic::logarithm(if dialect == Dialect::Snowflake { "LOG(10, " } else { "LOG10(" }, x, dialect)
            }
            // PostgreSQL would round a half to the even side.
            ("round", [x]) if dialect == Dialect::Postgres => format!("(SIGN({x}) * FLOOR(ABS({x}) + 0.5))"),
            ("round", [_]) => format!("ROUND({list})"),
            ("least" | "greatest", [_, _, ..]) => extreme(&upper, &arguments, dialect),
            ("length" | "char_length" | "character_length", [_]) => format!("LENGTH({list})"),
            // Left to itself, BigQuery would take tabs too.
            ("trim" | "btrim", [text]) if matches!(dialect, Dialect::BigQuery | Dialect::DuckDb) => {
                format!("TRIM({text}, ' ')")
            }
            ("trim" | "btrim", [_]) => format!("TRIM({list})"),
            ("substr" | "substring", [_, _] | [_, _, _]) if has_plain_counts => format!("SUBSTR({list})"),
            ("left" | "right", [_, _]) if has_plain_counts => format!("{upper}({list})"),
            ("starts_with", [text, start]) => format!("(LEFT({text}, LENGTH({start})) = {start})"),
            ("ends_with", [text, end]) => format!("(RIGHT({text}, LENGTH({end})) = {end})"),
            ("concat", [_, ..]) => {
                let piece = |piece: &String| format!("COALESCE({}, '')", dialect.to_text(piece));
                format!("({})", arguments.iter().map(piece).collect::<Vec<_>>().join(" || "))
            }
            _ => {
                let written: Vec<String> = nodes.iter().map(ToString::to_string).collect();
                return Err(unsupported(format_args!("the call `{name}({})`", written.join(", "))));
            }
        })
    }

    pub fn date_part(&mut self, field: &str, value: &Expr) -> Result<String> {
        self.query.needs_time_zone = true;
        let (dialect, field, value) = (self.query.dialect, field.to_uppercase(), self.translate(value)?);
        Ok(dialect.to_integer(&match (field.as_str(), dialect) {
            ("YEAR" | "QUARTER" | "MONTH" | "DAY" | "HOUR" | "MINUTE", _)
            | ("DOW", Dialect::DuckDb | Dialect::Postgres) => format!("EXTRACT({field} FROM {value})"),
            // Sunday is 0.
            ("DOW", Dialect::Snowflake) => format!("MOD(DAYOFWEEKISO({value}), 7)"),
            ("DOW", _) => format!("EXTRACT(DAYOFWEEK FROM {value}) - 1"),
            _ => return Err(unsupported(format_args!("the date part `{field}`"))),
        }))
    }
}

/// None unless the call is a plain one.
pub(crate) fn arguments(function: &Function) -> Option<Vec<&Expr>> {
    match &function.args {
        FunctionArguments::List(list) if function.over.is_none() => list.args.iter().map(positional).collect(),
        _ => None,
    }
}

fn positional(argument: &FunctionArg) -> Option<&Expr> {
    if let FunctionArg::Unnamed(FunctionArgExpr::Expr(node)) = argument { Some(node) } else { None }
}

/// `LEAST` or `GREATEST` of the arguments that are not null.
fn extreme(function: &str, arguments: &[String], dialect: Dialect) -> String {
    let list = arguments.join(", ");
    match dialect {
        Dialect::BigQuery | Dialect::Snowflake => {
            let filled: Vec<_> = arguments.iter().map(|argument| format!("COALESCE({argument}, {list})")).collect();
            format!("{function}({})", filled.join(", "))
        }
        _ => format!("{function}({list})"),
    }
}
