//! `match`: weights of pairs whose best matching no simple rule beats.

use levelset_engine::{DecisionModel, FieldInput, Role, Sample, Sampling};
use levelset_matching::{
    Column, Fault, Graph, Instance, Logged, MOST_COLUMNS, MOST_EDGES, MatchReport, MatchingModel, Roles, Rule,
    SAMPLE_EDGES,
};
use levelset_methods::{Feature, FeatureKind};
use levelset_store::{Error, Places, Result};
use serde::{Deserialize, Serialize};

use super::{
    flags::needed,
    summary::{DecisionSummary, Fitted},
};
#[cfg(feature = "clap")]
use crate::config::parse;
use crate::{
    config::{
        check::{self, location, names, refuse_if},
        input::InputConfig,
    },
    job::{Context, Job},
};

/// The sample's fields. The rules' weights and then the columns follow them.
const INSTANCE: usize = 0;
const LEFT: usize = 1;
const RIGHT: usize = 2;
const PREDICTION: usize = 3;
const LABEL: usize = 4;

/// What [`Job::matching`] fits. Each row is an edge. It needs `input`, the five columns and `model`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
pub struct MatchConfig {
    /// The rows to read.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub input: InputConfig,
    /// Which matching problem an edge belongs to: a column, or a SQL expression.
    #[cfg_attr(feature = "clap", arg(long, value_name = "X", help_heading = "Columns"))]
    pub instance: String,
    /// The edge's endpoint on one side.
    #[cfg_attr(feature = "clap", arg(long, value_name = "X", help_heading = "Columns"))]
    pub left: String,
    /// Its endpoint on the other side.
    #[cfg_attr(feature = "clap", arg(long, value_name = "X", help_heading = "Columns"))]
    pub right: String,
    /// Its predicted weight.
    #[cfg_attr(feature = "clap", arg(long, value_name = "X", help_heading = "Columns"))]
    pub prediction: String,
    /// Its realised weight, whether or not it was chosen.
    #[cfg_attr(feature = "clap", arg(long, value_name = "X", help_heading = "Columns"))]
    pub label: String,
    /// Columns whose values make groups; numeric ones are bucketed.
    #[cfg_attr(feature = "clap", arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Groups"))]
    pub by: Vec<String>,
    /// Columns of --by whose numbers are codes.
    #[cfg_attr(feature = "clap", arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Groups"))]
    pub categorical: Vec<String>,
    /// A rule to do as well as: its name, and a weight to match on in place of the prediction. Repeatable.
    #[cfg_attr(feature = "clap", arg(long, value_name = "NAME=SQL", value_parser = parse::rule, help_heading = "Groups"))]
    pub rule: Vec<(String, String)>,
    /// The share of instances to hold out: half to choose what the model keeps, and half to report on.
    #[cfg_attr(feature = "clap", arg(long, value_name = "SHARE", default_value_t = Self::default().holdout, help_heading = "Result"))]
    pub holdout: f64,
    /// Where to write the model.
    #[cfg_attr(feature = "clap", arg(long, value_name = "URL", help_heading = "Result"))]
    pub model: String,
}

impl Default for MatchConfig {
    fn default() -> Self {
        Self {
            input: InputConfig::default(),
            instance: String::new(),
            left: String::new(),
            right: String::new(),
            prediction: String::new(),
            label: String::new(),
            by: Vec::new(),
            categorical: Vec::new(),
            rule: Vec::new(),
            holdout: 0.4,
            model: String::new(),
        }
    }
}

impl Job<'_> {
    /// The command `match`. Writes a model that calibrates the weights of pairs, and matches on them.
    pub fn matching(
        self,
        config: &MatchConfig,
    ) -> std::result::Result<DecisionSummary<MatchReport>, crate::error::Error> {
        self.run(|context| fit(config, context))
    }
}

impl MatchConfig {
    fn resolve(&self) -> Result<(Roles, Vec<Rule>)> {
        check::value("--holdout", self.holdout, check::share)?;
        let is_many = names(&self.by).len().max(self.rule.len()) > MOST_COLUMNS;
        refuse_if(is_many, &format!("there may be at most {MOST_COLUMNS} columns in --by, and as many rules"))?;
        let mut seen = std::collections::HashSet::new();
        if let Some((name, _)) = self.rule.iter().find(|(name, _)| !seen.insert(name)) {
            return Err(Error::invalid(format!("two rules are named `{name}`")));
        }
        let roles = Roles {
            instance: needed("--instance", &self.instance)?.to_owned(),
            left: needed("--left", &self.left)?.to_owned(),
            right: needed("--right", &self.right)?.to_owned(),
            prediction: needed("--prediction", &self.prediction)?.to_owned(),
        };
        Ok((roles, self.rule.iter().cloned().map(|(name, sql)| Rule { name, sql }).collect()))
    }
}

fn fit(config: &MatchConfig, context: &Context) -> Result<DecisionSummary<MatchReport>> {
    let ((roles, rules), label) = (config.resolve()?, needed("--label", &config.label)?);
    let (source, target) = (config.input.resolve()?, location("--model", &config.model)?);
    let files = source.prune(context.list(&source, Places::default().writes("--model", [&target]))?)?;
    let input = FieldInput::open(&source, &files, &context.runner)?;
    let features = input.features(&names(&config.by), &names(&config.categorical))?;
    let mut fields = vec![Role::Instance.of(&roles.instance), Role::Left.of(&roles.left), Role::Right.of(&roles.right)];
    fields.extend([Role::PredictedWeight.of(&roles.prediction), Role::RealisedWeight.of(label)]);
    fields.extend(rules.iter().map(|rule| Role::Rule.of(&rule.sql)));
    let role =
        |feature: &Feature| if matches!(feature.kind, FeatureKind::Numeric) { Role::Bucketed } else { Role::Category };
    fields.extend(features.iter().map(|feature| role(feature).of(&feature.name)));
    let (rows, [sample, _]) = input.sample(fields, Sampling::Groups, SAMPLE_EDGES)?;
    input.check_rows(&rows)?;
    if sample.first_left_out() > MOST_EDGES as u64 || sample.is_empty() {
        return Err(
            Error::invalid(Fault::TooLarge).at(format_args!("an instance has {} edges", sample.first_left_out()))
        );
    }

    context.runner.observer.begin("fitting", 1);
    let mut notes = Vec::from_iter((rows.missing > 0).then(|| {
        "Edges without a label or another value were left out. If labels exist mainly for the edges that were chosen, \
         the model is biased."
            .to_owned()
    }));
    let (columns, codes) = columns(&sample, &features, LABEL + 1 + rules.len(), &mut notes);
    let (logs, sampled_rows) = (instances(&sample, rules.len(), &codes)?, sample.len());
    drop((sample, codes));
    let fitted = levelset_matching::fit(MatchingModel::new(roles, rules, columns), &logs, config.holdout);
    let (model, mut report) = fitted.map_err(Error::invalid)?;
    notes.append(&mut report.notes);
    let model = DecisionModel::Matching(model);
    Fitted { model, report, notes, files: files.len(), rows, sampled_rows }.summary(context)?.published(&target)
}

/// Each feature as a column, and its code for each edge. The features are the fields from `first` on.
fn columns(
    sample: &Sample,
    features: &[Feature],
    first: usize,
    notes: &mut Vec<String>,
) -> (Vec<Column>, Vec<Vec<u16>>) {
    let column = |(Feature { name, kind }, field): (&Feature, usize)| {
        if matches!(kind, FeatureKind::Numeric) {
            let numbers = sample.numbers(field);
            let column = Column::numeric(name, &numbers);
            let codes: Vec<u16> = numbers.iter().map(|&number| column.code_of_number(number)).collect();
            return (column, codes);
        }
        let texts = sample.texts(field);
        let (column, is_pooled) = Column::categorical(name, &texts, features.len());
        notes.extend(is_pooled.then(|| format!("`{name}` has too many values, so its rarer ones are one group.")));
        let codes = texts.iter().map(|&text| column.code_of_text(text)).collect();
        (column, codes)
    };
    features.iter().zip(first..).map(column).unzip()
}

/// The sample is in order of instance, and then of left and right.
fn instances(sample: &Sample, rules: usize, codes: &[Vec<u16>]) -> Result<Vec<Logged>> {
    let ends: Vec<(u64, u64)> = sample.keys(LEFT).zip(sample.keys(RIGHT)).collect();
    let (predictions, labels) = (sample.numbers(PREDICTION), sample.numbers(LABEL));
    let rules: Vec<Vec<f64>> = (0..rules).map(|rule| sample.numbers(LABEL + 1 + rule)).collect();
    let mut start = 0;
    let instance = |same: &[u64]| {
        let edges = start..start + same.len();
        start = edges.end;
        let graph = Graph::new(&ends[edges.clone()]).map_err(|fault| {
            let name = |field: usize| sample.texts(field)[edges.start + fault.edge()].unwrap_or_default();
            Error::invalid(&fault).at(match fault {
                Fault::Repeated(_) => {
                    format!("instance `{:.80}`, from `{:.80}` to `{:.80}`", name(INSTANCE), name(LEFT), name(RIGHT))
                }
                Fault::TooLarge => format!("instance `{:.80}`", name(INSTANCE)),
            })
        })?;
        let instance = Instance {
            graph,
            predictions: predictions[edges.clone()].to_vec(),
            codes: codes.iter().map(|own| own[edges.clone()].to_vec()).collect(),
            rules: rules.iter().map(|own| own[edges.clone()].to_vec()).collect(),
        };
        Ok(Logged { instance, labels: labels[edges].to_vec() })
    };
    sample.hashes().chunk_by(|a, b| a == b).map(instance).collect()
}
