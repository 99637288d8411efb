//! The intervals, class sets and thresholds of a conformal model.

use levelset_model::{
    Level, Part,
    conformal::{Class, ClassRule, ConformalModel, Patched, SUM_SLACK, Score, Thresholds},
};

use crate::{
    Dialect, ExportError, Result,
    branches::{Region, Rule},
    coding::{self, code_name},
    outputs::Added,
    query::Query,
    ranges::{Ranges, chain},
    rounds::{self, Stage},
    tracks::{self, Inputs},
};

pub(crate) fn columns(model: &ConformalModel, query: &mut Query) -> Result<Added> {
    let dialect = query.dialect;
    let (threshold, rounds) = match &model.method {
        Thresholds::Split { threshold } | Thresholds::Replicable { threshold, .. } => (dialect.double(*threshold), 0),
        Thresholds::Multivalid(patched) => patched_threshold(model, patched, query)?,
        Thresholds::Adaptive(_) => return Err(adaptive_refusal()),
    };
    query.next_step();
    let threshold = query.define("_ls_threshold".into(), threshold);
    let expressions = match &model.score {
        Score::Distance { prediction, range } => {
            let prediction = tracks::finite("--prediction", prediction, query)?;
            let prediction = query.define("_ls_prediction".into(), prediction);
            let within = |value: String| range.map_or(value.clone(), |range| dialect.clamp(&value, range));
            let end = |sign: char| {
                let end = within(format!("{} {sign} GREATEST({threshold}, 0)", within(prediction.clone())));
                format!("CASE WHEN {prediction} IS NOT NULL THEN {end} END")
            };
            vec![end('-'), end('+')]
        }
        Score::Classes { classes, rule: ClassRule::Probability } => vec![set(classes, &threshold, query)?],
        Score::Classes { rule: ClassRule::Cumulative { .. }, .. } => return Err(cumulative_refusal()),
        Score::Given { .. } => vec![threshold],
    };
    Ok(Added { columns: model.outputs().into_iter().map(str::to_owned).zip(expressions).collect(), rounds })
}

pub(crate) fn adaptive_refusal() -> ExportError {
    ExportError::refusal("--method adaptive", "it selects an attribute anew for each row", "--method multivalid")
}

pub(crate) fn cumulative_refusal() -> ExportError {
    ExportError::refusal(
        "--class-score cumulative",
        "its random draw comes from a row's place in its file",
        "--class-score probability",
    )
}

/// With the number of rounds that it takes.
fn patched_threshold(model: &ConformalModel, patched: &Patched, query: &mut Query) -> Result<(String, usize)> {
    let (dialect, fitted) = (query.dialect, patched.as_model(model.coverage, &model.columns));
    let unlisted =
        || patched.complete.iter().filter_map(|&at| Some((at, Level::from(model.columns[at].other_code()?))));
    let mut stages = rounds::resolve(&fitted)?;
    // Rules that are only coded for, so that unlisted values are told apart even where no patch does so.
    let rule = |(at, code)| Rule { region: Region::from([(at, Ranges::spanning((code, code)))]), shift: 0 };
    stages.push(Stage {
        part: Part::First,
        max_shift: None,
        rules: unlisted().map(rule).collect(),
        slopes: Vec::new(),
    });
    coding::code(&fitted.columns, None, &coding::regions(&stages), query)?;
    stages.pop();

    let inputs = Inputs { prediction: dialect.double(patched.start), risk: None };
    let mut tracks = tracks::start(&fitted, &inputs, query);
    rounds::advance(&fitted, &stages, &mut tracks, query);
    let (own, marginal) = (tracks[0].output(&fitted, dialect), dialect.double(patched.marginal));
    let arms: String =
        unlisted().map(|(at, code)| format!(" WHEN {} = {code} THEN {marginal}", code_name(at))).collect();
    Ok((if arms.is_empty() { own } else { format!("CASE{arms} ELSE {own} END") }, stages.len()))
}

/// Null unless the probabilities are sound.
fn set(classes: &[Class], threshold: &str, query: &mut Query) -> Result<String> {
    let dialect = query.dialect;
    let read = |class: &Class| tracks::probability("--class-probability", &class.probability, query);
    let probabilities = classes.iter().map(read).collect::<Result<Vec<_>>>()?;
    let is_sound = format!("ABS({} - 1) <= {}", chain(probabilities.clone(), " + "), dialect.double(SUM_SLACK));
    let member = |(class, probability): (&Class, &String)| {
        let (test, name) = (format!("1 - {probability} <= {threshold}"), dialect.string(&class.name)?);
        Ok(match dialect {
            Dialect::DuckDb | Dialect::BigQuery => format!("CASE WHEN {test} THEN [{name}] ELSE [] END"),
            _ => format!("CASE WHEN {test} THEN {name} END"),
        })
    };
    let members = classes.iter().zip(&probabilities).map(member).collect::<Result<Vec<_>>>()?.join(",\n    ");
    let list = match dialect {
        Dialect::DuckDb => format!("flatten([{members}])"),
        Dialect::Postgres => format!("array_remove(ARRAY[{members}], NULL)"),
        Dialect::BigQuery => format!("ARRAY_CONCAT({members})"),
        Dialect::Snowflake => format!("ARRAY_CONSTRUCT_COMPACT({members})"),
        Dialect::Spark => format!("filter(array({members}), _ls_class -> _ls_class IS NOT NULL)"),
    };
    Ok(format!("CASE WHEN {is_sound} THEN {list} END"))
}
