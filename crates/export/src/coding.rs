//! Each column that a patch names, as the model's code for it. Codes that no patch tells apart are not told apart here.

use std::collections::{BTreeMap, BTreeSet};

use levelset_model::{Code, Column, NULL_CODE};

use crate::{Result, branches::Region, categories, embedding::Embedded, expression, query::Query, rounds::Stage};

/// Short, since every test repeats it.
pub(crate) fn code_name(column: usize) -> String {
    format!("_ls{column}")
}

fn plain_name(column: usize) -> String {
    format!("_ls_plain{column}")
}

/// Those of all their rules.
pub(crate) fn regions(stages: &[Stage]) -> Vec<&Region> {
    stages.iter().flat_map(|stage| &stage.rules).map(|rule| &rule.region).collect()
}

/// Defines the code of each column that these regions name. Only steps after the current one can use it.
pub(crate) fn code(
    columns: &[Column],
    embedded: Option<&Embedded>,
    regions: &[&Region],
    query: &mut Query,
) -> Result<()> {
    let values = read(columns, embedded, regions, query)?;
    query.next_step();
    encode(columns, regions, &values, query)
}

/// For each of those columns, the working column with its text, number or truth.
fn read(
    columns: &[Column],
    embedded: Option<&Embedded>,
    regions: &[&Region],
    query: &mut Query,
) -> Result<BTreeMap<usize, String>> {
    let named: BTreeSet<&usize> = regions.iter().flat_map(|region| region.keys()).collect();
    let mut values = BTreeMap::new();
    for (index, column) in columns.iter().enumerate().filter(|(index, _)| named.contains(index)) {
        let derived = embedded.and_then(|embedded| embedded.column(column.name()));
        let sql = match column {
            Column::Numeric { name, .. } => {
                let own = || expression::number(&expression::grouping(name), query);
                derived.map_or_else(own, Ok).map_err(|error| error.at("--by", name))?
            }
            Column::Categorical { name, values } => {
                query.needs_time_zone |= categories::has_timestamps(values);
                let own = || expression::value(&expression::grouping(name), query);
                let value = derived.map_or_else(own, Ok).map_err(|error| error.at("--by", name))?;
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

fn encode(columns: &[Column], regions: &[&Region], values: &BTreeMap<usize, String>, query: &mut Query) -> Result<()> {
    let dialect = query.dialect;
    for (&index, value) in values {
        let column = &columns[index];
        let sets = regions.iter().filter_map(|region| region.get(&index));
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
