//! Each column that a patch names, as the model's code for it. Codes that no patch tells apart are not told apart here.

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::StringArray;
use levelset_model::{Code, Coder, Column, Model, NULL_CODE};

use crate::{Dialect, Result, expression, query::Query, rounds::Stage};

/// Short, since every test repeats it.
pub(crate) fn code_name(column: usize) -> String {
    format!("_ls{column}")
}

/// Defines each column's code. Only steps after the current one can use it.
pub(crate) fn code(model: &Model, stages: &[Stage], query: &mut Query) -> Result<()> {
    let values = read(model, stages, query)?;
    query.next_step();
    encode(model, stages, &values, query)
}

/// For each column that a patch names, the working column with its text, number or truth.
fn read(model: &Model, stages: &[Stage], query: &mut Query) -> Result<BTreeMap<usize, String>> {
    let named: BTreeSet<&usize> =
        stages.iter().flat_map(|stage| &stage.rules).flat_map(|rule| rule.region.keys()).collect();
    let mut values = BTreeMap::new();
    for (index, column) in model.columns.iter().enumerate().filter(|(index, _)| named.contains(index)) {
        let sql = match column {
            Column::Numeric { name, .. } => {
                expression::number(&expression::grouping(name), query).map_err(|error| error.at("--by", name))?
            }
            Column::Categorical { name, values } => {
                query.needs_time_zone |= values.iter().any(|value| !timestamp_spellings(value).is_empty());
                let value =
                    expression::value(&expression::grouping(name), query).map_err(|error| error.at("--by", name))?;
                query.dialect.to_text(&value)
            }
            Column::Group { name, sql } => {
                let test = expression::value(sql, query).map_err(|error| error.at("--group", name))?;
                query.define(code_name(index), format!("CASE WHEN {test} THEN 1 ELSE 0 END"));
                continue;
            }
        };
        values.insert(index, query.define(format!("_ls_by{index}"), sql));
    }
    Ok(values)
}

fn encode(model: &Model, stages: &[Stage], values: &BTreeMap<usize, String>, query: &mut Query) -> Result<()> {
    let dialect = query.dialect;
    for (&index, value) in values {
        let column = &model.columns[index];
        let sets = stages.iter().flat_map(|stage| &stage.rules).filter_map(|rule| rule.region.get(&index));
        // The codes that some patch tells from the one before. They and null stand for the codes that follow them.
        let starts: BTreeSet<Code> = sets
            .flat_map(|set| set.iter())
            .flat_map(|(first, last)| [first as Code, last as Code + 1])
            .chain([1])
            .collect();
        let stand_in = |code: Code| starts.range(..=code).next_back().copied().unwrap_or(NULL_CODE);
        let otherwise = stand_in(column.code_count() as Code - 1);
        let arms = match column {
            Column::Numeric { edges, .. } => {
                let cuts = (2..).zip(edges).filter(|(code, _)| starts.contains(code));
                let arm =
                    |(code, &edge)| format!(" WHEN {value} < {} THEN {}", dialect.double(edge), stand_in(code - 1));
                cuts.map(arm).collect()
            }
            Column::Categorical { name, values } => {
                category_arms(value, values, &Coder::new(column), &stand_in, otherwise, dialect)
                    .map_err(|error| error.at("--by", name))?
            }
            Column::Group { .. } => unreachable!("a group is coded as it is read"),
        };
        query
            .define(code_name(index), format!("CASE WHEN {value} IS NULL THEN {NULL_CODE}{arms} ELSE {otherwise} END"));
    }
    Ok(())
}

/// The model's own coder says what each likely spelling means.
fn category_arms(
    text: &str,
    values: &[String],
    coder: &Coder,
    stand_in: &dyn Fn(Code) -> Code,
    otherwise: Code,
    dialect: Dialect,
) -> Result<String> {
    let code_of = |spelling: &str| coder.encode(&StringArray::from(vec![spelling]))[0];
    let is_listed = |spelling: &str| usize::from(code_of(spelling)) <= values.len();
    let mut codes: BTreeMap<String, Code> = BTreeMap::new();
    for value in values {
        let numerals = [value.clone(), format!("{value}.0"), value.strip_suffix(".0").unwrap_or(value).to_owned()];
        for spelling in numerals.into_iter().filter(|spelling| is_listed(spelling)) {
            codes.insert(spelling.clone(), stand_in(code_of(&spelling)));
        }
        for spelling in timestamp_spellings(value).into_iter().filter(|spelling| !is_listed(spelling)) {
            codes.entry(spelling).or_insert(stand_in(code_of(value)));
        }
    }
    let first_spelling = |word| Some((word, values.iter().find(|value| value.eq_ignore_ascii_case(word))?));
    let truths: Vec<_> = ["true", "false"].into_iter().filter_map(first_spelling).collect();

    let mut by_code: BTreeMap<Code, Vec<String>> = BTreeMap::new();
    for (spelling, code) in codes {
        if code != otherwise || truths.iter().any(|(word, _)| spelling.eq_ignore_ascii_case(word)) {
            by_code.entry(code).or_default().push(dialect.string(&spelling)?);
        }
    }
    let exact = by_code.into_iter().map(|(code, spellings)| match &spellings[..] {
        [only] => format!(" WHEN {text} = {only} THEN {code}"),
        _ => format!(" WHEN {text} IN ({}) THEN {code}", spellings.join(", ")),
    });
    let any_case =
        truths.iter().map(|(word, value)| format!(" WHEN LOWER({text}) = '{word}' THEN {}", stand_in(code_of(value))));
    Ok(exact.chain(any_case).collect())
}

/// How engines write what Arrow writes as `2024-01-04T09:30:00`, with any zone after it, in a session on that zone.
fn timestamp_spellings(value: &str) -> Vec<String> {
    let shape: String = value.chars().map(|c| if c.is_ascii_digit() { '0' } else { c }).collect();
    let Some(zone @ ("" | "Z" | "+00:00" | "-00:00")) = shape.strip_prefix("0000-00-00T00:00:00") else {
        return Vec::new();
    };
    let (bare, zone) = value.split_at(value.len() - zone.len());
    let offset = if zone.len() > 1 { zone } else { "+00:00" };
    let snowflake = if offset == "+00:00" { ".000 Z".to_owned() } else { format!(".000 {}", offset.replace(':', "")) };
    ["", offset.strip_suffix(":00").unwrap_or(offset), ".000", &snowflake]
        .map(|end| bare.replace('T', " ") + end)
        .into()
}
