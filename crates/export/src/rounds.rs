//! Takes each part's level through the rounds: a step for each, or one loop where so many steps would nest too deep.

use levelset_model::{Level, Model, Part, Patch, Round, SLOPE_STEPS};

use crate::{
    Dialect, ExportError, Result,
    branches::{Region, Rule, Variables},
    coding::code_name,
    query::Query,
    ranges::Ranges,
    tracks::{Track, scales},
};

/// A round in codes and levels.
pub(crate) struct Stage {
    pub part: Part,
    pub max_shift: Option<Level>,
    /// Each patch, with its intercept.
    pub rules: Vec<Rule>,
    /// The patches that have a slope, with its steps in place of a shift.
    pub slopes: Vec<Rule>,
}

pub(crate) fn level_variable(model: &Model, part: Part) -> usize {
    model.columns.len() + part as usize
}

pub(crate) fn possible_values(model: &Model) -> Vec<Ranges> {
    let codes = model.columns.iter().map(|column| (0, column.code_count() as Level - 1));
    codes.chain(scales(model).map(|scale| scale.level_range())).map(Ranges::spanning).collect()
}

/// Without the patches that no row can meet.
pub(crate) fn resolve(model: &Model) -> Result<Vec<Stage>> {
    let possible = possible_values(model);
    let rule = |patch: &Patch, part: Part, shift: Level| {
        let mut region = Region::new();
        for condition in &patch.when {
            let (column, codes) = condition.resolve(&model.columns).map_err(ExportError)?;
            region.insert(column, codes.into_iter().map(|code| (code.into(), code.into())).collect());
        }
        for (part, levels) in
            [(part, patch.levels)].into_iter().chain(patch.other_levels.map(|ends| (part.other(), ends)))
        {
            let variable = level_variable(model, part);
            region.insert(variable, Ranges::spanning(levels).intersection(&possible[variable]));
        }
        Ok(Rule { region, shift })
    };
    let stage = |round: &Round| {
        let rules = |number: fn(&Patch) -> Option<Level>| {
            let rules = round.patches.iter().filter_map(|patch| Some(rule(patch, round.part, number(patch)?)));
            let mut rules = rules.collect::<Result<Vec<_>>>()?;
            rules.retain(|rule| !rule.region.values().any(Ranges::is_empty));
            Ok(rules)
        };
        Ok(Stage {
            part: round.part,
            max_shift: round.max_shift,
            rules: rules(|patch| Some(patch.shift_at(0)))?,
            slopes: rules(|patch| (patch.slope != 0.0).then(|| patch.slope_steps()))?,
        })
    };
    model.rounds.iter().map(stage).collect()
}

pub(crate) fn advance(model: &Model, stages: &[Stage], tracks: &mut [Track], query: &mut Query) {
    let dialect = query.dialect;
    let codes = (0..model.columns.len()).map(code_name);
    let names = codes.chain(tracks.iter().map(|track| track.level.clone())).collect();
    let mut variables = Variables { names, possible: possible_values(model) };
    if stages.len() <= most_steps(dialect) {
        for (index, stage) in stages.iter().enumerate() {
            let (track, variable) = (&mut tracks[stage.part as usize], level_variable(model, stage.part));
            query.next_step();
            track.level = query
                .define(format!("_ls_r{}", index + 1), next_level(stage, track, variable, &mut variables, dialect));
            variables.names[variable] = track.level.clone();
        }
        return;
    }

    let first = state(dialect, &variables.names[model.columns.len()..]);
    let levels = levels_in(dialect, "_ls_s", tracks.len());
    variables.names.splice(model.columns.len().., levels.clone());
    let body = |stage: &Stage| {
        let (mut levels, part) = (levels.clone(), stage.part as usize);
        levels[part] = next_level(stage, &tracks[part], level_variable(model, stage.part), &mut variables, dialect);
        state(dialect, &levels)
    };
    let bodies: Vec<String> = stages.iter().map(body).collect();
    query.next_step();
    let last = query.define("_ls_last".into(), fold(dialect, &first, &dispatch(&bodies, 0), bodies.len()));
    let levels = levels_in(dialect, &last, tracks.len());
    tracks.iter_mut().zip(levels).for_each(|(track, level)| track.level = level);
}

fn next_level(stage: &Stage, track: &Track, variable: usize, variables: &mut Variables, dialect: Dialect) -> String {
    let mut shift = variables.total_shift(&stage.rules);
    if !stage.slopes.is_empty() {
        let (slope, [step, half]) =
            (variables.total_shift(&stage.slopes), [SLOPE_STEPS.recip(), 0.5].map(|value| dialect.double(value)));
        let rise = dialect.to_integer(&format!("FLOOR(({slope}) * {step} * {} + {half})", variables.names[variable]));
        shift += &format!("\n    + {rise}");
    }
    let (lowest, highest) = track.scale.level_range();
    let (above, below) = stage.max_shift.map_or_else(Default::default, |most| {
        (format!(", {} - {most}", track.input_level), format!(", {} + {most}", track.input_level))
    });
    format!("LEAST(GREATEST({}\n    + {shift}, {lowest}{above}), {highest}{below})", variables.names[variable])
}

fn most_steps(dialect: Dialect) -> usize {
    match dialect {
        // Its loop is several times slower, but its expressions may only nest 1,000 deep.
        Dialect::DuckDb => 200,
        Dialect::Postgres | Dialect::Snowflake => 100,
        // It pastes steps into any filter on the output, which grows exponentially.
        Dialect::Spark => 0,
        // It has no loop over a row's values.
        Dialect::BigQuery => usize::MAX,
    }
}

/// The loop's state: a level, or an array of a pair's two.
fn state(dialect: Dialect, levels: &[String]) -> String {
    match (levels, dialect) {
        ([only], _) => dialect.to_integer(only),
        (_, Dialect::Spark) => format!("array({})", levels.join(", ")),
        (_, Dialect::Postgres) => format!("ARRAY[{}]", levels.join(", ")),
        _ => format!("[{}]", levels.join(", ")),
    }
}

fn levels_in(dialect: Dialect, state: &str, parts: usize) -> Vec<String> {
    let level = |part: usize| match dialect {
        _ if parts == 1 => state.to_owned(),
        Dialect::Spark => format!("{state}[{part}]"),
        Dialect::Snowflake => format!("{state}[{part}]::int"),
        _ => format!("{state}[{}]", part + 1),
    };
    (0..parts).map(level).collect()
}

/// The body whose number is `_ls_k`, found in a few comparisons. The first of these has number `first`.
fn dispatch(bodies: &[String], first: usize) -> String {
    const ARMS: usize = 8;
    if let [only] = bodies {
        return only.clone();
    }
    let size = bodies.len().div_ceil(ARMS);
    let arm = |(index, some): (usize, &[String])| {
        let start = first + index * size;
        match start + size {
            end if end < first + bodies.len() => format!("\n  WHEN _ls_k < {end} THEN {}", dispatch(some, start)),
            _ => format!("\n  ELSE {}", dispatch(some, start)),
        }
    };
    format!("CASE{} END", bodies.chunks(size).enumerate().map(arm).collect::<String>())
}

/// The state `_ls_s` after `body` has replaced it for each `_ls_k` under `count`.
fn fold(dialect: Dialect, first: &str, body: &str, count: usize) -> String {
    match dialect {
        Dialect::DuckDb => {
            // Its list must have the state's type, so a pair's counter comes in an array.
            let (counters, body) = match first.starts_with('[') {
                true => (
                    format!("list_transform(range({count}), lambda _ls_k: [_ls_k])"),
                    body.replace("_ls_k", "_ls_k[1]"),
                ),
                false => (format!("range({count})"), body.to_owned()),
            };
            format!("list_reduce({counters}, lambda _ls_s, _ls_k: {body}, {first})")
        }
        Dialect::Spark => format!("aggregate(sequence(0, {}), {first}, (_ls_s, _ls_k) -> {body})", count - 1),
        Dialect::Snowflake => {
            format!("REDUCE(ARRAY_GENERATE_RANGE(0, {count}), {first}, (_ls_s, _ls_k INT) -> {body})")
        }
        Dialect::Postgres => format!(
            "(WITH RECURSIVE _ls_loop(_ls_k, _ls_s) AS (SELECT 0, {first}\n  \
             UNION ALL SELECT _ls_k + 1, {body}\n  FROM _ls_loop WHERE _ls_k < {count})\n  \
             SELECT _ls_s FROM _ls_loop WHERE _ls_k = {count})"
        ),
        Dialect::BigQuery => unreachable!("its rounds are always steps"),
    }
}
