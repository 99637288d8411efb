//! The names of the table and of its columns.

use crate::{Dialect, ExportError, Options, Result};

fn is_plain(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn is_plain_lowercase(name: &str) -> bool {
    is_plain(name) && !name.contains(char::is_uppercase)
}

/// Every part is quoted; a plain one is first put in the case that the engine would give it.
pub(crate) fn table(text: &str, dialect: Dialect) -> Result<String> {
    let malformed = || ExportError("give a name such as logs, analytics.logs or '\"Odd name\"'".into());
    let mut parts = Vec::new();
    let mut rest = text;
    loop {
        let (name, after) = match rest.chars().next() {
            Some(quote @ ('"' | '`')) => quoted_part(&rest[1..], quote).ok_or_else(malformed)?,
            _ => {
                let (name, after) = rest.split_at(rest.find('.').unwrap_or(rest.len()));
                match dialect {
                    Dialect::Postgres if is_plain(name) => (name.to_lowercase(), after),
                    Dialect::Snowflake if is_plain(name) => (name.to_uppercase(), after),
                    _ => (name.to_owned(), after),
                }
            }
        };
        parts.push(dialect.identifier(&name)?);
        if after.is_empty() {
            return Ok(parts.join("."));
        }
        rest = after.strip_prefix('.').ok_or_else(malformed)?;
    }
}

/// The name up to its closing quote, and what follows. A doubled quote stands for itself.
fn quoted_part(mut rest: &str, quote: char) -> Option<(String, &str)> {
    let mut name = String::new();
    loop {
        let (piece, after) = rest.split_once(quote)?;
        name += piece;
        let Some(more) = after.strip_prefix(quote) else { return Some((name, after)) };
        name.push(quote);
        rest = more;
    }
}

/// The `--column` of exactly this name, or else one that differs just in case.
pub(crate) fn declared<'a>(name: &str, columns: &'a [String]) -> Option<&'a String> {
    let columns = || columns.iter();
    columns()
        .find(|known| *known == name)
        .or_else(|| columns().find(|known| known.to_lowercase() == name.to_lowercase()))
}

/// `a.b` is a column of that name, unless only `a` was declared: then it is a field of that struct.
pub(crate) fn column(parts: &[&str], options: &Options) -> Result<String> {
    let dialect = options.dialect;
    let found =
        (1..=parts.len()).rev().find_map(|len| Some((declared(&parts[..len].join("."), &options.columns)?, len)));
    let Some((name, len)) = found else {
        let name = parts.join(".");
        // Snowflake stores a name that was not quoted in upper case.
        let is_folded = dialect == Dialect::Snowflake && is_plain_lowercase(&name);
        return Ok(format!("_ls_table.{}", dialect.identifier(&if is_folded { name.to_uppercase() } else { name })?));
    };
    parts[len..].iter().try_fold(format!("_ls_table.{}", dialect.identifier(name)?), |whole, field| match dialect {
        Dialect::Snowflake => Err(ExportError(format!("a field of the struct `{name}` has no type in Snowflake"))),
        Dialect::Postgres => Ok(format!("({whole}).{}", dialect.identifier(field)?)),
        _ => Ok(format!("{whole}.{}", dialect.identifier(field)?)),
    })
}

/// Left bare where that is safe, so that it takes the engine's usual case.
pub(crate) fn output(name: &str, dialect: Dialect) -> Result<String> {
    const POSTGRES_NAME_BYTES: usize = 63;
    if dialect == Dialect::Postgres && name.len() > POSTGRES_NAME_BYTES {
        return Err(ExportError(format!("PostgreSQL would cut `{name}` to 63 bytes; shorten --output-prefix")));
    }
    if is_plain_lowercase(name) { Ok(name.to_owned()) } else { dialect.identifier(name) }
}
