//! How each engine spells names, literals, types and NaN.

use std::{fmt, str::FromStr};

use crate::{ExportError, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    DuckDb,
    Postgres,
    BigQuery,
    Snowflake,
    Spark,
}

use Dialect::*;

const NAMES: [(Dialect, &str); 5] =
    [(DuckDb, "duckdb"), (Postgres, "postgres"), (BigQuery, "bigquery"), (Snowflake, "snowflake"), (Spark, "spark")];

impl FromStr for Dialect {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let named = NAMES.iter().find(|(_, name)| name.eq_ignore_ascii_case(text));
        named.map(|(dialect, _)| *dialect).ok_or("the dialects are duckdb, postgres, bigquery, snowflake and spark")
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(NAMES[*self as usize].1)
    }
}

impl Dialect {
    pub(crate) fn identifier(self, name: &str) -> Result<String> {
        // Spark substitutes `${…}` before it parses, and a quoted name has no escape for it.
        if name.is_empty() || name.contains(char::is_control) || (self == Spark && name.contains("${")) {
            return Err(ExportError(format!("{self} SQL cannot name {name:?}; rename it")));
        }
        Ok(match self {
            BigQuery => format!("`{}`", name.replace('\\', r"\\").replace('`', r"\`")),
            Spark => format!("`{}`", name.replace('`', "``")),
            _ => format!("\"{}\"", name.replace('"', "\"\"")),
        })
    }

    /// `{` is escaped too, so that neither Spark's variables nor dbt's templates can read a value as code.
    pub(crate) fn string(self, text: &str) -> Result<String> {
        if self == Postgres && text.contains('\0') {
            return Err(ExportError(format!("PostgreSQL text cannot hold the NUL in {text:?}")));
        }
        let is_special = |c: char| c.is_control() || c == '{';
        let piece = |c: char| match (self, c) {
            (DuckDb, c) if is_special(c) => format!("' || chr({}) || '", u32::from(c)),
            (_, c) if is_special(c) => format!(r"\u{:04x}", u32::from(c)),
            (DuckDb | Postgres, '\'') => "''".to_owned(),
            (DuckDb, '\\') => c.to_string(),
            (_, '\\' | '\'') => format!(r"\{c}"),
            _ => c.to_string(),
        };
        let body: String = text.chars().map(piece).collect();
        Ok(match self {
            DuckDb if text.contains(is_special) => format!("('{body}')"),
            Postgres if body.contains('\\') => format!("E'{body}'"),
            _ => format!("'{body}'"),
        })
    }

    /// A bare `0.1` would be a decimal in most engines.
    pub(crate) fn double(self, value: f64) -> String {
        let digits = format!("{:?}", value.abs());
        let unsigned = match self {
            _ if value.is_infinite() => self.to_double(if self == Snowflake { "'inf'" } else { "'Infinity'" }),
            Postgres | Snowflake => format!("{digits}::float8"),
            DuckDb | Spark if !digits.contains('e') => format!("{digits}e0"),
            _ => digits,
        };
        if value < 0.0 { format!("(-{unsigned})") } else { unsigned }
    }

    /// Engines differ on what this makes of null.
    pub(crate) fn clamp(self, value: &str, (least, most): (f64, f64)) -> String {
        format!("LEAST(GREATEST({value}, {}), {})", self.double(least), self.double(most))
    }

    pub(crate) fn to_double(self, sql: &str) -> String {
        let name = match self {
            Postgres => "DOUBLE PRECISION",
            BigQuery => "FLOAT64",
            _ => "DOUBLE",
        };
        format!("CAST({sql} AS {name})")
    }

    pub(crate) fn to_integer(self, sql: &str) -> String {
        format!("CAST({sql} AS {})", if self == BigQuery { "INT64" } else { "BIGINT" })
    }

    pub(crate) fn to_text(self, sql: &str) -> String {
        format!("CAST({sql} AS {})", if matches!(self, BigQuery | Spark) { "STRING" } else { "VARCHAR" })
    }

    /// As a double, with null for NaN.
    pub(crate) fn to_number(self, sql: &str) -> String {
        let double = self.to_double(sql);
        match self {
            // The others hold that NaN equals itself.
            BigQuery => format!("IF(IS_NAN({double}), NULL, {double})"),
            _ => format!("NULLIF({double}, {})", self.to_double("'NaN'")),
        }
    }

    /// A column of any type, with null for NaN. The text `NaN` stays.
    pub(crate) fn without_nan(self, column: &str) -> String {
        let spelt_nan = format!("LOWER({}) IN ('nan', '-nan')", self.to_text(column));
        let is_nan = match self {
            DuckDb | Spark => format!("UPPER(typeof({column})) IN ('FLOAT', 'DOUBLE') AND {spelt_nan}"),
            Postgres => format!("pg_typeof({column})::text IN ('real', 'double precision', 'numeric') AND {spelt_nan}"),
            Snowflake => format!("TYPEOF(CAST({column} AS VARIANT)) = 'DOUBLE' AND {spelt_nan}"),
            BigQuery => format!("{column} <> {column}"),
        };
        format!("CASE WHEN {is_nan} THEN NULL ELSE {column} END")
    }
}
