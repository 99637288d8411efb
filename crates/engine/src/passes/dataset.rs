//! Labelled rows, profiled and ready to give a method the sums that it asks for.

use std::sync::Arc;

use levelset_methods::{
    Aggregator, Feature, FeatureKind, KeptTexts, Method, MethodConfig, MethodError, Profile, ResolvedConfig, Statistic,
    TimeConfig, VectorAggregator, VectorStatistic, VectorSums,
    compare::{self, Comparison, ComparisonReport},
};
use levelset_model::{Model, PropertyName, Roles, Round, patch_count};
use levelset_store::{Error, InputFile, Result, Table};
use serde::Serialize;

use super::{
    source::Source,
    vectors::{Explorer, Vectors},
};
use crate::{
    aggregate::{
        aggregation::MANY_GROUPS, compare::CompareLosses, job::Update, profile::ProfileRows, statistic::SumRows,
        vectors::SumVectors,
    },
    exec::wire,
    expr::formula,
    rows::{
        classes::View,
        conformal::Scoring,
        counts::RowCounts,
        observe::{Observations, ObserveSpec},
        time::date_column,
    },
    run::{driver::Driver, runner::Runner},
    scan::{
        binding::{Binder, Use},
        inputs::ScanSpec,
        options::SourceOptions,
    },
};

/// Which rows a method sees, and how. Checkpoints store it as JSON, under the names of the flags.
#[derive(Clone, Debug, Serialize)]
pub struct DatasetSpec {
    #[serde(flatten)]
    pub source: SourceOptions,
    #[serde(flatten)]
    pub roles: Roles,
    pub property: PropertyName,
    pub method: Method,
    pub by: Vec<String>,
    pub categorical: Vec<String>,
    /// Names, and their SQL.
    pub group: Vec<(String, String)>,
    pub depth: usize,
    pub holdout: f64,
    pub holdout_where: Option<String>,
    pub time: Option<TimeConfig>,
    pub seed: u64,
    #[serde(flatten)]
    pub vectors: Vectors,
}

impl DatasetSpec {
    /// Its vectors, with all that the rows must tell of them.
    pub(super) fn settled_vectors(&self, source: &Source, driver: &Driver) -> Result<Vectors> {
        let is_by_hash = self.holdout_where.is_none() && self.roles.split_by.is_none();
        let (holdout, holdout_where) = (if is_by_hash { self.holdout } else { 0.0 }, self.holdout_where.clone());
        self.vectors.clone().settled(&Explorer {
            options: &self.source,
            source,
            driver,
            holdout,
            holdout_where,
            seed: self.seed,
        })
    }
}

/// Profiled rows, wherever they are held. A method asks it for sums.
pub struct Dataset<'a> {
    driver: Driver<'a>,
    table: Table,
    observe: ObserveSpec,
    pub rows: RowCounts,
    /// A column of the input that seems to hold dates.
    pub date_column: Option<String>,
    pub resolved: Arc<ResolvedConfig>,
    /// Those of the spec, with their classes and cells.
    pub vectors: Vectors,
    /// What the progress bar says of the next passes.
    pub stage: &'static str,
    /// None until the job has been given `resolved`.
    rounds_sent: Option<usize>,
}

impl<'a> Dataset<'a> {
    /// With a model to read the rows `through`, its output is what is summed.
    pub fn open(
        spec: &DatasetSpec,
        files: &[InputFile],
        through: Option<&Model>,
        runner: &'a Runner,
    ) -> Result<(Self, Profile)> {
        Self::open_as(spec, files, through, None, runner, |_| None)
    }

    /// With a `scoring`, the labels are conformal scores, and `start` may choose every row's prediction from the profile.
    pub fn open_as(
        spec: &DatasetSpec,
        files: &[InputFile],
        through: Option<&Model>,
        scoring: Option<Scoring>,
        runner: &'a Runner,
        start: impl FnOnce(&mut Profile) -> Option<f64>,
    ) -> Result<(Self, Profile)> {
        formula::bind(&spec.property)?;
        let (source, mut driver) = Source::open(&spec.source, files, runner)?;
        let DatasetSpec { property, roles, method, depth, holdout, holdout_where, time, seed, .. } = spec.clone();
        let features = features(spec, &source.table)?;
        let date_column = date_column(&source.table.schema);
        let vectors = spec.settled_vectors(&source, &driver)?;
        let mut scan = ScanSpec::new(&spec.source, &source.table, &roles, &property, features);
        let features = vectors.extend(&mut scan, &method);
        let mut observe = ObserveSpec {
            scan,
            roles: roles.clone(),
            holdout_where,
            time: time.clone(),
            last_labelled: None,
            keeps_incomplete: false,
            seed,
            through: through.cloned(),
            scoring,
            classes: vectors.class_spec(View::TopLabel),
            deciding: vectors.deciding.clone(),
        };
        Observations::new(&observe, Some(&source.table))?;
        let has_row_ids = spec.source.row_id.is_some();
        let mut config = MethodConfig { property, roles, method, features, depth, holdout, time, has_row_ids };
        if through.is_some_and(|model| model.risk.is_some()) {
            config.roles.risk_prediction.get_or_insert_default();
        }
        driver.push(Update::Observe(Box::new((observe.clone(), config.clone()))))?;

        let mut profiled = profile(spec, &source, &driver)?;
        // Only a pass over the rows shows which periods are the last, so a second leaves their labels out.
        if let Some(time) = &spec.time
            && let (delay, Some(last)) = (time.label_delay, profiled.1.last_period(time.label_delay))
            && let has_strays = profiled.1.latest_period() != Some(last)
            && (delay > 0 || has_strays)
        {
            if has_strays {
                let last = time.period.name(last);
                tracing::warn!("--time: some rows are dated long after {last}, where the others end, and are left out");
            }
            observe.last_labelled = Some(last.saturating_sub_unsigned(delay));
            driver.push(Update::Observe(Box::new((observe.clone(), config.clone()))))?;
            drop(profiled);
            profiled = profile(spec, &source, &driver)
                .map_err(|error| error.at(format_args!("after --label-delay {delay}")))?;
        }
        let (rows, mut profile) = profiled;
        if observe.scoring.is_none() {
            profile.fence_outliers(&config);
        }
        if let Some((scoring, start)) = observe.scoring.as_mut().zip(start(&mut profile)) {
            scoring.start = Some(start);
            driver.push(Update::Observe(Box::new((observe.clone(), config.clone()))))?;
        }
        let resolved = Arc::new(ResolvedConfig::new(&config, &profile).map_err(Error::invalid)?);
        driver.job.cache.set_aside(driver.job.budget.for_search(resolved.memory_need().search, MANY_GROUPS));
        let (table, stage) = (source.table, "summing");
        Ok((Self { driver, table, observe, date_column, rows, resolved, vectors, stage, rounds_sent: None }, profile))
    }

    /// Edits the resolved config. Call it before that is shared or any sum is asked for.
    pub fn edit_resolved(&mut self, edit: impl FnOnce(&mut ResolvedConfig)) {
        edit(Arc::get_mut(&mut self.resolved).expect("only the dataset holds it"));
    }

    /// Fails if the input lacks a column that a comparison's models read.
    pub fn check(&self, comparison: &Comparison) -> Result<()> {
        Observations::new(&CompareLosses::new(&self.observe, comparison).observe, Some(&self.table)).map(drop)
    }

    /// Reads the rows again, since the models code their columns in their own ways.
    pub fn compare(&self, comparison: Comparison) -> Result<ComparisonReport> {
        self.check(&comparison)?;
        let pass = |comparison: &_| self.driver.run("comparing", CompareLosses::new(&self.observe, comparison));
        Ok(compare::compare(comparison, |comparison| pass(comparison).map_err(Failure))?)
    }

    /// Sums a statistic over the rows as they stand after `rounds`.
    fn sum<S: Statistic>(&mut self, rounds: &[Round], statistic: S) -> Result<S::Partial> {
        if self.rounds_sent.is_none() {
            // A copy, as a worker's is: a property's SQL may fail on a method's trial moves, and that must not stop a pass.
            self.driver.push(Update::Resolved(wire::decode(&wire::encode_named(&self.resolved))?))?;
        }
        let sent = self.rounds_sent.get_or_insert(0);
        for round in rounds.iter().skip(*sent) {
            self.driver.push(Update::Round(round.clone()))?;
            *sent += 1;
        }
        let stage = match patch_count(rounds) {
            0 => self.stage.to_owned(),
            patches => format!("{} after {} rounds, {patches} patches", self.stage, rounds.len()),
        };
        self.driver.run(&stage, SumRows { rounds: rounds.len(), statistic })
    }
}

/// An error of the engine or of a method.
pub struct Failure(pub Error);

impl From<MethodError> for Failure {
    fn from(error: MethodError) -> Self {
        Self(Error::invalid(error))
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.0
    }
}

impl Aggregator for Dataset<'_> {
    type Error = Failure;

    fn aggregate<S: Statistic>(&mut self, rounds: &[Round], statistic: &S) -> std::result::Result<S::Partial, Failure> {
        self.sum(rounds, statistic.clone()).map_err(Failure)
    }
}

impl VectorAggregator for Dataset<'_> {
    type Error = Failure;

    fn row_count(&self) -> u64 {
        self.rows.used
    }

    fn sum_vectors<S: VectorStatistic>(&self, statistic: S) -> std::result::Result<VectorSums, Failure> {
        self.driver.run(self.stage, SumVectors(statistic)).map_err(Failure)
    }

    fn expect_sample(&self, bytes: usize) {
        let job = &self.driver.job;
        job.cache.set_aside(job.budget.for_search(bytes, "its sample of long vectors"));
    }
}

fn profile(spec: &DatasetSpec, source: &Source, driver: &Driver) -> Result<(RowCounts, Profile)> {
    let run = |expected_rows, texts| driver.run("profiling", ProfileRows { expected_rows, texts });
    let is_foreseeable = spec.source.filter.is_none() && spec.holdout_where.is_none() && spec.roles.split_by.is_none();
    let mut expected_rows = is_foreseeable.then(|| source.rows());
    let mut profiled = run(expected_rows, KeptTexts::First)?;
    if profiled.1.is_short() {
        drop(profiled);
        expected_rows = None;
        profiled = run(expected_rows, KeptTexts::First)?;
    }
    if let Some(texts) = profiled.1.lacking_texts(&driver.job.observed()?.config) {
        drop(profiled);
        profiled = run(expected_rows, texts)?;
    }
    match profiled {
        (RowCounts { read: 0, .. }, _) => Err(spec.source.no_rows()),
        (RowCounts { used: 0, missing, zero_weight, invalid, .. }, _) => Err(Error::invalid(format!(
            "there are no rows to use: {missing} lack a label, prediction or weight, {zero_weight} have zero weight, and {invalid} are invalid"
        ))),
        (_, profile) if spec.holdout_where.is_some() && !profile.has_holdout() => {
            Err(Error::invalid("no usable row meets --holdout-where, so the fit could not be checked"))
        }
        (rows, profile) => Ok((rows, profile)),
    }
}

pub(crate) fn features(spec: &DatasetSpec, table: &Table) -> Result<Vec<Feature>> {
    let named =
        |(name, sql): &(String, String)| Feature { name: name.clone(), kind: FeatureKind::Group { sql: sql.clone() } };
    Ok(by_features(&spec.by, &spec.categorical, table)?.into_iter().chain(spec.group.iter().map(named)).collect())
}

pub(crate) fn by_features(by: &[String], categorical: &[String], table: &Table) -> Result<Vec<Feature>> {
    let binder = Binder::new(&table.schema, None);
    let bind = |flag, names: &[String]| {
        let bound = names.iter().map(|name| binder.inspect(flag, name, Use::Category)).collect::<Result<Vec<_>>>();
        bound.map_err(|error| table.with_hint(error))
    };
    let (by, categorical) = (bind("--by", by)?, bind("--categorical", categorical)?);
    if let Some(stray) = categorical.iter().find(|named| by.iter().all(|bound| bound.text != named.text)) {
        return Err(Error::invalid(format!("--categorical names `{}`, which is not in --by", stray.text)));
    }
    let mut features: Vec<Feature> = Vec::new();
    for bound in by {
        let is_numeric = bound.holds_numbers(table) && categorical.iter().all(|named| named.text != bound.text);
        if features.iter().all(|feature| feature.name != bound.text) {
            features.push(Feature {
                name: bound.text,
                kind: if is_numeric { FeatureKind::Numeric } else { FeatureKind::Categorical },
            });
        }
    }
    Ok(features)
}
