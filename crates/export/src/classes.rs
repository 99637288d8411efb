//! The columns that `apply` adds for a model of class probabilities.

use levelset_model::{
    Code, Level,
    classes::{self, ClassModel, ClassPatch, ClassSource, LEAST_LOG, LEAST_PROBABILITY, Move, Step, Tree},
    conformal::SUM_SLACK,
};

use crate::{
    Dialect, ExportError, Result,
    branches::Region,
    coding::{self, code_name},
    embedding::Embedded,
    outputs::Added,
    query::Query,
    ranges::{Ranges, chain},
    tracks,
    vectors::{List, affine, define_all},
};

pub(crate) fn quantized_refusal() -> ExportError {
    let why = "it needs the logarithm of the gamma function, which ONNX and most engines lack";
    ExportError::refusal("--method quantized", why, "--method local")
}

/// The rows that each patch applies to, and what it does.
pub(crate) fn regions(model: &ClassModel, patches: &[ClassPatch]) -> Result<Vec<(classes::Region, Move)>> {
    let ready = |patch: &ClassPatch| Ok((patch.region(&model.columns, model.classes.names.len())?, patch.change));
    patches.iter().map(ready).collect::<std::result::Result<_, String>>().map_err(ExportError)
}

pub(crate) fn columns(model: &ClassModel, query: &mut Query) -> Result<Added> {
    let (dialect, classes) = (query.dialect, &model.classes);
    let embedded = model.embedding.as_deref().map(|own| Embedded::new(own, query)).transpose()?;
    let logged: Vec<String> = match &classes.probabilities {
        ClassSource::Columns(texts) => {
            texts.iter().map(|text| tracks::probability("--class-probability", text, query)).collect::<Result<_>>()?
        }
        ClassSource::Vector(text) => {
            let list = List::read("--class-probabilities", text, classes.names.len(), query)?;
            define_all("logged", list.elements, query).iter().map(|own| tracks::as_probability(own, dialect)).collect()
        }
    };
    let logged = define_all("p", logged, query);
    let is_sound = format!("ABS({} - 1) <= {}", chain(logged.clone(), " + "), dialect.double(SUM_SLACK));
    let is_valid = Vec::from_iter(std::iter::once(is_sound).chain(embedded.as_ref().map(|own| own.is_valid.clone())));
    let is_valid = query.define("_ls_valid".into(), is_valid.join(" AND "));
    coding::code(&model.columns, embedded.as_ref(), &Vec::from_iter(&tested_codes(model)?), query)?;

    let floored = logged.iter().map(|own| format!("LN(GREATEST({own}, {}))", dialect.double(LEAST_PROBABILITY)));
    let mut logs = normalised(0, floored.collect(), query);
    for (step, number) in model.steps.iter().zip(1..) {
        let logits = logits(model, (step, number), &logs, embedded.as_ref(), query)?;
        logs = normalised(number, logits, query);
    }
    let mut outputs: Vec<String> = logs.iter().map(|log| format!("EXP({log})")).collect();
    if let ClassSource::Vector(_) = classes.probabilities {
        let items = outputs.join(", ");
        outputs = vec![match dialect {
            Dialect::DuckDb | Dialect::BigQuery => format!("[{items}]"),
            Dialect::Postgres => format!("ARRAY[{items}]"),
            Dialect::Snowflake => format!("ARRAY_CONSTRUCT({items})"),
            Dialect::Spark => format!("array({items})"),
        }];
    }
    let outputs = outputs.iter().map(|output| format!("CASE WHEN {is_valid} THEN {output} END"));
    Ok(Added { columns: classes.outputs().into_iter().zip(outputs).collect(), rounds: model.steps.len() })
}

/// Each run of codes that a patch or a tree tests for.
fn tested_codes(model: &ClassModel) -> Result<Vec<Region>> {
    let mut runs = std::collections::BTreeSet::new();
    for step in &model.steps {
        runs.extend(regions(model, step.patches())?.into_iter().flat_map(|(region, _)| region.codes));
        if let Step::Trees(trees) = step {
            runs.extend(
                trees.iter().flat_map(|tree| &tree.splits).map(|&(_, column, first, last)| (column, first, last)),
            );
        }
    }
    let region = |(column, first, last): (usize, Code, Code)| {
        Region::from([(column, Ranges::spanning((Level::from(first), Level::from(last))))])
    };
    Ok(runs.into_iter().map(region).collect())
}

fn has_code((column, first, last): (usize, Code, Code)) -> String {
    let name = code_name(column);
    if first == last { format!("{name} = {first}") } else { format!("{name} BETWEEN {first} AND {last}") }
}

/// Working columns of log-probabilities.
fn normalised(number: usize, logits: Vec<String>, query: &mut Query) -> Vec<String> {
    let (logits, dialect) = (define_all(&format!("z{number}"), logits, query), query.dialect);
    let most = &define_all(&format!("most{number}"), [format!("GREATEST({})", logits.join(", "))], query)[0];
    // PostgreSQL fails where the result would underflow.
    let powers = logits.iter().map(|own| format!("EXP(GREATEST({own} - {most}, {}))", dialect.double(-700.0)));
    let total =
        &define_all(&format!("total{number}"), [format!("{most} + LN({})", chain(powers.collect(), " + "))], query)[0];
    let logs = logits.iter().map(|own| format!("GREATEST({own} - {total}, {})", dialect.double(LEAST_LOG)));
    define_all(&format!("x{number}"), logs, query)
}

fn logits(
    model: &ClassModel,
    (step, number): (&Step, usize),
    logs: &[String],
    embedded: Option<&Embedded>,
    query: &mut Query,
) -> Result<Vec<String>> {
    let dialect = query.dialect;
    let double = |value: f64| dialect.double(value);
    let mut terms: Vec<Vec<String>> = logs.iter().map(|log| vec![log.clone()]).collect();
    match step {
        Step::Scale(scale) => return Ok(logs.iter().map(|log| format!("{log} * {}", double(*scale))).collect()),
        Step::Vector { scales, offsets } => {
            let logit =
                |class: usize| format!("{} * {} + {}", logs[class], double(scales[class]), double(offsets[class]));
            return Ok((0..logs.len()).map(logit).collect());
        }
        Step::Mix(share) => {
            let [kept, added] = [1.0 - share, share / logs.len() as f64].map(double);
            return Ok(logs.iter().map(|log| format!("LN({kept} * EXP({log}) + {added})")).collect());
        }
        Step::Matrix(matrix) => return Ok(affine(matrix, logs, dialect)),
        Step::Quantized(_) => return Err(quantized_refusal()),
        Step::Trees(trees) => trees.iter().for_each(|tree| terms[tree.class].push(branch(tree, 0, 0, dialect))),
        Step::Network(network) => {
            let components = embedded.map_or(&[][..], |own| &own.components);
            let units = affine(&network.hidden, components, dialect)
                .into_iter()
                .map(|own| format!("GREATEST({own}, {})", double(0.0)));
            let units = define_all(&format!("unit{number}"), units, query);
            for (terms, shift) in terms.iter_mut().zip(affine(&network.shifts, &units, dialect)) {
                terms.push(format!("CASE WHEN {} IS NULL THEN {} ELSE {shift} END", components[0], double(0.0)));
            }
        }
        Step::Patches(patches) => {
            let mut scales = vec![double(1.0)];
            for (classes::Region { codes, band }, change) in regions(model, patches)? {
                let band = band.map(|(class, from, below)| {
                    format!(
                        "{0} >= {1} AND {0} < {2}",
                        logs[class],
                        double(from.max(2.0 * LEAST_LOG)),
                        double(below.min(1.0))
                    )
                });
                let tests = codes.into_iter().map(has_code).chain(band).reduce(|all, own| format!("{all} AND {own}"));
                let term = |by, otherwise| {
                    format!(
                        "CASE WHEN {} THEN {} ELSE {} END",
                        tests.unwrap_or("TRUE".into()),
                        double(by),
                        double(otherwise)
                    )
                };
                match change {
                    Move::Shift { class, by, .. } => terms[class].push(term(by, 0.0)),
                    Move::Scale(by) => scales.push(term(by, 1.0)),
                }
            }
            let scale = &define_all(&format!("scale{number}"), [chain(scales, " * ")], query)[0];
            terms.iter_mut().for_each(|own| own[0] += &format!(" * {scale}"));
        }
    }
    Ok(terms.into_iter().map(|own| chain(own, " + ")).collect())
}

/// The shift of the rows that are in this leaf before this split.
fn branch(tree: &Tree, leaf: usize, from: usize, dialect: Dialect) -> String {
    let splits = tree.splits.iter().enumerate().skip(from).filter(|(_, split)| usize::from(split.0) == leaf);
    let arm = |(at, &(_, column, first, last)): (usize, &_)| {
        format!(" WHEN {} THEN {}", has_code((column, first, last)), branch(tree, at + 1, at + 1, dialect))
    };
    match (String::from_iter(splits.map(arm)), dialect.double(tree.shifts[leaf])) {
        (arms, shift) if arms.is_empty() => shift,
        (arms, shift) => format!("CASE{arms} ELSE {shift} END"),
    }
}
