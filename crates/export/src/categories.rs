//! Matching a column's text to the model's categories by value, as `apply` does.

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::StringArray;
use levelset_model::{
    Code, Coder, Column,
    category::{plain_spelling, truth_twin},
};

use crate::{Dialect, Result};

/// A decimal numeral, whose groups 1, 2 and 4 are its plain spelling. A text can match it in only one way, so that
/// engines agree on the groups.
const NUMERAL: &str = "^(-?)0*([1-9][0-9]*|0)(([.][0-9]*[1-9])0*|[.]0+)?$";

/// Whether the value is a numeral or a truth value, and so has other spellings.
fn can_be_respelt(value: &str) -> bool {
    let padded = value.strip_prefix('-').map_or(format!("0{value}"), |digits| format!("-0{digits}"));
    let plain = plain_spelling(value);
    plain == plain_spelling(&padded) || truth_twin(&plain).is_some()
}

pub(crate) fn has_timestamps(values: &[String]) -> bool {
    values.iter().any(|value| !timestamp_spellings(value).is_empty())
}

/// SQL for [`plain_spelling`] of `text`, if any of the values needs it.
pub(crate) fn plain_text(text: &str, values: &[String], dialect: Dialect) -> Result<Option<String>> {
    if !values.iter().any(|value| can_be_respelt(value)) {
        return Ok(None);
    }
    let groups = dialect.string(if dialect == Dialect::Spark { "$1$2$4" } else { r"\1\2\4" })?;
    let (lower, numeral) = (format!("LOWER({text})"), dialect.string(NUMERAL)?);
    Ok(Some(format!(
        "CASE WHEN {lower} IN ('true', 'false') THEN {lower} ELSE REGEXP_REPLACE({text}, {numeral}, {groups}) END"
    )))
}

/// The `WHEN` arms that give a listed value its code. `plain` is the column that holds [`plain_text`].
pub(crate) fn arms(
    text: &str,
    plain: &str,
    values: &[String],
    stand_in: &dyn Fn(Code) -> Code,
    dialect: Dialect,
) -> Result<String> {
    // The model's own coder says what each spelling means.
    let coder = Coder::new(&Column::Categorical { name: String::new(), values: values.to_vec() });
    let own_code = |spelling: &str| coder.encode(&StringArray::from(vec![spelling]))[0];
    let other = values.len() as Code + 1;
    let (mut as_spelt, mut by_value) = (BTreeMap::new(), BTreeMap::new());
    for value in values {
        let code = stand_in(own_code(value));
        if can_be_respelt(value) {
            let spelling = plain_spelling(value).into_owned();
            let plain_code = stand_in(own_code(&spelling));
            // Both `01` and `1` are listed, and patches tell them apart.
            if code != plain_code {
                as_spelt.insert(value.clone(), code);
            }
            by_value.extend(truth_twin(&spelling).map(|twin| (twin.to_owned(), stand_in(own_code(twin)))));
            by_value.extend(scientific(&spelling, dialect).map(|printed| (printed, plain_code)));
            by_value.insert(spelling, plain_code);
        }
    }
    let mut texts = BTreeMap::new();
    for value in values.iter().filter(|value| !can_be_respelt(value)) {
        for spelling in time_spellings(value) {
            let code = Some(own_code(&spelling)).filter(|&code| code != other).unwrap_or_else(|| own_code(value));
            texts.entry(spelling).or_insert(stand_in(code));
        }
    }
    texts.retain(|_, code| *code != stand_in(other));
    by_value.retain(|_, code| *code != stand_in(other));
    as_spelt.extend(texts);
    Ok(lookup(text, as_spelt, dialect)? + &lookup(plain, by_value, dialect)?)
}

/// Each value, and its other usual spellings, with the code that `apply` gives them.
pub(crate) fn spelt_codes(values: &[String]) -> BTreeMap<String, Code> {
    let spellings = |value: &String| {
        if !can_be_respelt(value) {
            let with_t = time_spellings(value).into_iter().map(|spelling| spelling.replacen(' ', "T", 1));
            return with_t.chain(time_spellings(value)).collect();
        }
        let plain = plain_spelling(value).into_owned();
        let forms = |plain: &str| {
            let capitalised = plain[..1].to_uppercase() + &plain[1..];
            [plain.to_owned(), format!("{plain}.0"), plain.to_uppercase(), capitalised]
        };
        let forms = truth_twin(&plain).into_iter().chain([&plain[..]]).flat_map(forms);
        forms.chain([value.clone()]).collect::<Vec<_>>()
    };
    let spellings: Vec<String> = values.iter().flat_map(spellings).collect();
    let coder = Coder::new(&Column::Categorical { name: String::new(), values: values.to_vec() });
    let codes = coder.encode(&StringArray::from(spellings.clone()));
    spellings.into_iter().zip(codes).filter(|&(_, code)| usize::from(code) <= values.len()).collect()
}

fn lookup(column: &str, codes: BTreeMap<String, Code>, dialect: Dialect) -> Result<String> {
    let mut by_code: BTreeMap<Code, Vec<String>> = BTreeMap::new();
    for (spelling, code) in codes {
        by_code.entry(code).or_default().push(dialect.string(&spelling)?);
    }
    let arm = |(code, spellings): (Code, Vec<String>)| match &spellings[..] {
        [only] => format!(" WHEN {column} = {only} THEN {code}"),
        _ => format!(" WHEN {column} IN ({}) THEN {code}", spellings.join(", ")),
    };
    Ok(by_code.into_iter().map(arm).collect())
}

/// Spark prints a double from 10⁷ on as `1.0E7`, and under 10⁻³ likewise. Codes with nulls often come as doubles.
fn scientific(numeral: &str, dialect: Dialect) -> Option<String> {
    let number: f64 = numeral.parse().ok()?;
    let is_printed_so = dialect == Dialect::Spark && number != 0.0 && !(1e-3..1e7).contains(&number.abs());
    let printed = format!("{number:E}");
    (is_printed_so && number.to_string() == numeral)
        .then(|| if printed.contains('.') { printed } else { printed.replace('E', ".0E") })
}

/// The value, and if it is a date or a timestamp, the engines' spellings of it in either type.
fn time_spellings(value: &str) -> BTreeSet<String> {
    let midnight = timestamp_spellings(&format!("{value}T00:00:00"));
    let date = ["T00:00:00", "T00:00:00Z", " 00:00:00"].iter().find_map(|time| value.strip_suffix(time));
    let date = date.filter(|_| !timestamp_spellings(value).is_empty());
    [value].into_iter().chain(date).map(str::to_owned).chain(timestamp_spellings(value)).chain(midnight).collect()
}

/// How engines write what Arrow writes as `2024-01-04T09:30:00`, with any zone after it, in a session on that zone.
fn timestamp_spellings(value: &str) -> Vec<String> {
    let shape: String = value.chars().map(|c| if c.is_ascii_digit() { '0' } else { c }).collect();
    let zone = ["0000-00-00T00:00:00", "0000-00-00 00:00:00"].iter().find_map(|start| shape.strip_prefix(start));
    let Some(zone @ ("" | "Z" | "+00:00" | "-00:00")) = zone else { return Vec::new() };
    let (bare, zone) = value.split_at(value.len() - zone.len());
    let offset = if zone.len() > 1 { zone } else { "+00:00" };
    let snowflake = if offset == "+00:00" { ".000 Z".to_owned() } else { format!(".000 {}", offset.replace(':', "")) };
    ["", offset.strip_suffix(":00").unwrap_or(offset), ".000", &snowflake]
        .map(|end| bare.replace('T', " ") + end)
        .into()
}
