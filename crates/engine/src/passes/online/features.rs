//! The conditions that each row meets: one code for each column of `--by`, named group, prediction or `--per` key.

use std::collections::HashMap;

use arrow::{
    array::{Array, AsArray},
    compute::cast,
    datatypes::DataType,
};
use levelset_methods::MAX_GROUPING_SETS;
use levelset_online::{Buckets, Code, Conditions, Crossing, NO_CONDITION};
use levelset_store::{Error, Result, Table};

use super::spec::{CalibrateSpec, OnlineMethod, OnlineSpec};
use crate::scan::{
    binding::{Binder, Bound, Use},
    check::Checker,
};

const PREDICTION_BUCKETS: u32 = 20;

struct Feature {
    /// As the flags spell it, since files may differ in its case.
    name: String,
    kind: Kind,
}

enum Kind {
    Categorical(Bound),
    Numeric(Bound, Buckets),
    Group(Bound),
    Prediction(Buckets),
}

pub struct Features(Vec<Feature>);

impl Features {
    /// `numeric` names the bucketed columns, if an earlier run has settled them.
    pub fn bind(spec: &OnlineSpec, numeric: Option<&[String]>, binder: &mut Binder, table: &Table) -> Result<Self> {
        let method = match &spec.method {
            OnlineMethod::Calibrate(method) => method,
            OnlineMethod::Bayes(method) => {
                let key = |name: &String| {
                    Ok(Feature {
                        name: name.clone(),
                        kind: Kind::Categorical(binder.bind("--per", name, Use::Category)?),
                    })
                };
                return method.per.iter().map(key).collect::<Result<_>>().map(Self);
            }
        };
        check(method)?;
        let mut features = Vec::new();
        for name in &method.by {
            let bound = binder.inspect("--by", name, Use::Category)?;
            let edges = method.edges.iter().find(|(column, _)| column == name).map(|(_, edges)| edges.clone());
            let by_type = edges.is_some() || (bound.holds_numbers(table) && !method.categorical.contains(name));
            let kind = if numeric.map_or(by_type, |numeric| numeric.contains(name)) {
                let buckets = edges.map_or_else(Buckets::by_leading_digit, Buckets::with_edges);
                Kind::Numeric(binder.bind("--by", name, Use::Number)?, buckets)
            } else {
                Kind::Categorical(binder.bind("--by", name, Use::Category)?)
            };
            features.push(Feature { name: name.clone(), kind });
        }
        for (name, sql) in &method.group {
            features
                .push(Feature { name: name.clone(), kind: Kind::Group(binder.bind("--group", sql, Use::Predicate)?) });
        }
        let logged = |name| Feature { name, kind: Kind::Prediction(Buckets::even(spec.range, PREDICTION_BUCKETS)) };
        features.extend(spec.prediction.clone().map(logged));
        Ok(Self(features))
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn numeric(&self) -> Vec<String> {
        let numeric = self.0.iter().filter(|feature| matches!(feature.kind, Kind::Numeric(..)));
        numeric.map(|feature| feature.name.clone()).collect()
    }

    /// For each feature, the code of each row.
    pub fn encode(
        &self,
        checker: &mut Checker,
        predictions: &[f64],
        conditions: &mut Conditions,
    ) -> Result<Vec<Vec<Code>>> {
        let encode = |(position, Feature { name, kind }): (usize, &Feature)| {
            let mut code = |text: Option<String>| {
                conditions.code(position, text.unwrap_or_else(|| format!("{name} is null"))).ok_or_else(|| {
                    Error::invalid(format!(
                        "with those of `{name}`, the columns that make groups have more than {} values; name coarser ones",
                        Conditions::MAX
                    ))
                })
            };
            match kind {
                Kind::Categorical(bound) => categories(name, bound, checker, code),
                Kind::Numeric(bound, buckets) => {
                    let mend = |_: &str| {
                        format!(". If its values are categories, give --categorical '{name}' from the first run on")
                    };
                    bucketed(name, buckets, &checker.numbers(bound, |_| true, |_| String::new(), mend)?, code)
                }
                Kind::Prediction(buckets) => bucketed(name, buckets, predictions, code),
                Kind::Group(bound) => {
                    let (member, members) = (code(Some(name.clone()))?, bound.test(checker.slice)?);
                    Ok(members.values().iter().map(|is_member| if is_member { member } else { NO_CONDITION }).collect())
                }
            }
        };
        self.0.iter().enumerate().map(encode).collect()
    }
}

fn check(method: &CalibrateSpec) -> Result<()> {
    let edged = method.edges.iter().map(|(name, _)| ("--edges", name));
    let named: Vec<_> = method.categorical.iter().map(|name| ("--categorical", name)).chain(edged).collect();
    for (at, (flag, name)) in named.iter().enumerate() {
        if !method.by.contains(name) {
            return Err(Error::invalid(format!("{flag} names `{name}`, which is not in --by")));
        }
        if named[..at].iter().any(|(_, earlier)| earlier == name) {
            return Err(Error::invalid(format!("`{name}` is named more than once in --categorical and --edges")));
        }
    }
    if (Crossing { crossed: method.by.len(), depth: method.depth }).sets() > MAX_GROUPING_SETS as f64 {
        return Err(Error::invalid(format!(
            "--by makes more than {MAX_GROUPING_SETS} sets of columns; name fewer, or lower --depth"
        )));
    }
    Ok(())
}

/// A writer spells the code or id 3 as 3.0 on a day when its column has a null.
pub(super) fn whole_spelling<'a>(text: &'a str, column: &Bound) -> &'a str {
    text.strip_suffix(".0").filter(|_| column.data_type.is_floating()).unwrap_or(text)
}

fn categories(
    name: &str,
    bound: &Bound,
    checker: &Checker,
    mut code: impl FnMut(Option<String>) -> Result<Code>,
) -> Result<Vec<Code>> {
    let texts = cast(&bound.categories(checker.slice)?, &DataType::Utf8)?;
    let mut known: HashMap<Option<&str>, Code> = HashMap::new();
    let mut codes = Vec::with_capacity(texts.len());
    for value in texts.as_string::<i32>() {
        if let Some(&code) = known.get(&value) {
            codes.push(code);
            continue;
        }
        let new = code(value.map(|text| format!("{name} = {}", whole_spelling(text, bound))))?;
        known.insert(value, new);
        codes.push(new);
    }
    Ok(codes)
}

fn bucketed(
    name: &str,
    buckets: &Buckets,
    values: &[f64],
    mut code: impl FnMut(Option<String>) -> Result<Code>,
) -> Result<Vec<Code>> {
    // The last is for null.
    let mut known = vec![NO_CONDITION; buckets.count() + 1];
    let code_of = |&value: &f64| {
        let position = (!value.is_nan()).then(|| buckets.position(value));
        let known = &mut known[position.unwrap_or(buckets.count())];
        if *known == NO_CONDITION {
            *known = code(position.map(|position| buckets.describe(name, position)))?;
        }
        Ok(*known)
    };
    values.iter().map(code_of).collect()
}
