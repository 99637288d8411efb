//! Each column that a patch names, as the model's code for it. Codes that no patch tells apart are not told apart here.

use std::collections::{BTreeMap, BTreeSet};

use levelset_model::{Code, Column, Model, NULL_CODE};

use crate::{Result, categories, expression, query::Query, rounds::Stage};

/// Short, since every test repeats it.
pub(crate) fn code_name(column: usize) -> String {
    format!("_ls{column}")
}

fn plain_name(column: usize) -> String {
    format!("_ls_plain{column}")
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
                query.needs_time_zone |= categories::has_timestamps(values);
                let value =
                    expression::value(&expression::grouping(name), query).map_err(|error| error.at("--by", name))?;
                let text = query.dialect.to_text(&value);
                if let Some(plain) = categories::plain_text(&text, values, query.dialect)? {
                    query.define(plain_name(index), plain);
                }
                text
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
                categories::arms(value, &plain_name(index), values, &stand_in, dialect)
                    .map_err(|error| error.at("--by", name))?
            }
            Column::Group { .. } => unreachable!("a group is coded as it is read"),
        };
        query
            .define(code_name(index), format!("CASE WHEN {value} IS NULL THEN {NULL_CODE}{arms} ELSE {otherwise} END"));
    }
    Ok(())
}
