//! `anomaly context`: whether a value is odd for its context.

use levelset_anomaly::context::{self, ContextReport, Contexts, SAMPLE_ROWS};
use levelset_engine::{DecisionModel, FieldInput, Role, Sampling};
use levelset_methods::FeatureKind;
use levelset_store::{Error, Places, Result};
use serde::{Deserialize, Serialize};

use super::{
    flags,
    summary::{DecisionSummary, Fitted, numbers},
};
use crate::{
    config::{
        check::{location, names, refuse_if},
        input::InputConfig,
    },
    job::{Context, Job},
};

const MOST_COLUMNS: usize = 64;

/// What [`Job::anomaly_context`] fits. It needs `input`, `value`, `by` and `model`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
pub struct AnomalyContextConfig {
    /// The rows to read.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub input: InputConfig,
    /// The number to judge: a column, or a SQL expression.
    #[cfg_attr(feature = "clap", arg(long, value_name = "X", help_heading = "Columns"))]
    pub value: String,
    /// The columns that make a row's context: numbers or categories.
    #[cfg_attr(
        feature = "clap",
        arg(long, value_name = "A,B", value_delimiter = ',', required = true, help_heading = "Columns")
    )]
    pub by: Vec<String>,
    /// Columns of --by whose numbers are codes.
    #[cfg_attr(feature = "clap", arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Columns"))]
    pub categorical: Vec<String>,
    /// Where to write the model.
    #[cfg_attr(feature = "clap", arg(long, value_name = "URL", help_heading = "Result"))]
    pub model: String,
}

impl Job<'_> {
    /// Writes a model that says how many standard deviations a value lies from what is usual in its context.
    pub fn anomaly_context(
        self,
        config: &AnomalyContextConfig,
    ) -> std::result::Result<DecisionSummary<ContextReport>, crate::error::Error> {
        self.run(|context| fit(config, context))
    }
}

fn fit(config: &AnomalyContextConfig, context: &Context) -> Result<DecisionSummary<ContextReport>> {
    let (value, by) = (flags::needed("--value", &config.value)?, flags::columns("--by", &config.by, MOST_COLUMNS)?);
    refuse_if(by.contains(&config.value), "--by names the --value, which is never odd beside itself")?;
    let (source, target) = (config.input.resolve()?, location("--model", &config.model)?);
    let files = source.prune(context.list(&source, Places::default().writes("--model", [&target]))?)?;
    let input = FieldInput::open(&source, &files, &context.runner)?;
    let features = input.features(&by, &names(&config.categorical))?;
    let [numeric, categorical] = [true, false].map(|wanted| {
        let own = features.iter().filter(|feature| matches!(feature.kind, FeatureKind::Numeric) == wanted);
        Vec::from_iter(own.map(|feature| feature.name.clone()))
    });
    let fields = std::iter::once(Role::Value.of(value))
        .chain(numeric.iter().map(|name| Role::Coordinate.of(name)))
        .chain(categorical.iter().map(|name| Role::Category.of(name)));
    let (rows, [sample, _]) = input.sample(fields.collect(), Sampling::Rows, SAMPLE_ROWS)?;
    input.check_rows(&rows)?;

    context.runner.observer.begin("fitting", 1);
    let numbers = numbers(&sample, 0..1 + numeric.len())?;
    let categories: Vec<_> = (0..categorical.len()).map(|at| sample.texts(numbers.len() + at)).collect();
    let contexts = Contexts { numbers: &numbers[1..], categories: &categories };
    let (model, report) =
        context::fit((value, &numbers[0]), [&numeric, &categorical], contexts).map_err(Error::invalid)?;
    let (model, sampled_rows) = (DecisionModel::AnomalyContext(Box::new(model)), sample.len());
    Fitted { model, report, notes: Vec::new(), files: files.len(), rows, sampled_rows }
        .summary(context)?
        .published(&target)
}
