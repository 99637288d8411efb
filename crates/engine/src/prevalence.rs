//! `prevalence`: the mean calibrated probability of unlabelled rows.

use arrow::{array::AsArray, compute::cast, datatypes::DataType};
use levelset_methods::{
    Feature, FeatureKind,
    prevalence::{self, Estimate, Tallies, ValueEstimate, Weighting},
};
use levelset_model::{Model, Roles, WeightKind};
use levelset_store::{Error, Location, Result, Table};
use serde::{Deserialize, Serialize};

use crate::{
    RowCounts, Runner, SourceOptions,
    binding::{Binder, Use},
    driver::Driver,
    model_file::load_model,
    observe::{Observations, ObserveSpec},
    scan::{Reading, ScanSpec},
    wire::{Reply, Request, Update},
};

/// Rows are read as a fit reads them, with this in place of the label that they lack.
const NO_LABEL: &str = "CAST(0 AS DOUBLE)";

pub struct PrevalenceOptions {
    pub source: SourceOptions,
    pub model: Location,
    /// In place of the model's own.
    pub prediction: Option<String>,
    pub weight: Option<String>,
    pub weights_are: WeightKind,
    pub per: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct PrevalenceSummary {
    pub files: usize,
    pub rows: RowCounts,
    #[serde(flatten)]
    pub overall: Estimate,
    /// Empty without `--per`.
    pub per: Vec<ValueEstimate>,
    pub notes: Vec<String>,
}

pub fn prevalence(options: &PrevalenceOptions, runner: &Runner) -> Result<PrevalenceSummary> {
    let model = load_model(&options.model)?;
    if !model.property.is_probability() {
        return Err(Error::invalid(format!(
            "--model {} does not calibrate a probability, so it has no prevalence; fit one with --property probability",
            options.model
        )));
    }
    let files = options.source.prune(options.source.list()?)?;
    let mut driver = Driver::new(runner);
    let source = options.source.open(&files, &mut driver)?;
    let mut spec = PrevalenceSpec::new(options, model, &source.table)?;

    let mut count = |spec: &PrevalenceSpec| {
        Counter::new(spec)?;
        driver.push(&Update::Prevalence(Box::new(spec.clone())));
        match driver.run("counting", &Request::Prevalence, &source.chunk_rows)? {
            Reply::Prevalence(counted) => counted.tallies.check_size().map(|()| counted).map_err(Error::invalid),
            _ => unreachable!("a reply belongs to its request"),
        }
    };
    let mut counted = count(&spec)?;
    if let Some(unit) = counted.tallies.better_unit() {
        spec.weighting.unit = unit;
        counted = count(&spec)?;
    }
    let Counted { rows, tallies } = *counted;
    match rows {
        RowCounts { read: 0, .. } => return Err(options.source.no_rows()),
        RowCounts { used: 0, missing, zero_weight, invalid, .. } => {
            return Err(Error::invalid(format!(
                "there are no rows to use: {missing} lack a prediction or weight, {zero_weight} have zero weight, and {invalid} are invalid"
            )));
        }
        _ => {}
    }
    let support = spec.model.support.as_ref();
    let overall = tallies.overall(support, spec.weighting);
    let per = if spec.has_key { tallies.by_value(support, spec.weighting) } else { Vec::new() };
    let unchanged =
        (spec.model.patch_count() == 0).then(|| "The model has no patch, so it corrects nothing.".to_owned());
    Ok(PrevalenceSummary {
        files: files.len(),
        rows,
        notes: note(&overall).into_iter().chain(unchanged).collect(),
        overall,
        per,
    })
}

fn note(overall: &Estimate) -> Option<String> {
    const MANY_UNSEEN: f64 = 0.01;
    match overall.unseen_share {
        None => Some("The model keeps nothing of its fitting rows, so there is no interval; fit it again.".to_owned()),
        Some(share) => (share >= MANY_UNSEEN).then(|| {
            "Nothing vouches for the predictions in groups that the fit never saw; label some of those rows and fit again."
                .to_owned()
        }),
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PrevalenceSpec {
    observe: ObserveSpec,
    model: Model,
    weighting: Weighting,
    /// The value of `--per` is read as one more feature, after the model's.
    has_key: bool,
}

impl PrevalenceSpec {
    fn new(options: &PrevalenceOptions, model: Model, table: &Table) -> Result<Self> {
        let roles = Roles {
            prediction: options.prediction.clone().unwrap_or_else(|| model.roles.prediction.clone()),
            label: NO_LABEL.to_owned(),
            weight: options.weight.clone(),
            weights_are: options.weights_are,
            ..Roles::default()
        };
        let mut features: Vec<Feature> = model.columns.iter().map(Feature::of).collect();
        if let Some(per) = &options.per {
            Binder::new(&table.schema, Some(table)).bind("--per", per, Use::Category)?;
            features.push(Feature { name: per.clone(), kind: FeatureKind::Categorical });
        }
        let scan = ScanSpec::new(&options.source, table, &roles, &model.property, features);
        let is_sampling = options.weight.is_some() && options.weights_are == WeightKind::Sampling;
        let observe = ObserveSpec { scan, roles, holdout_where: None, seed: 0, through: None, scoring: None };
        Observations::new(&observe, Some(table))?;
        Ok(Self { observe, model, weighting: Weighting { is_sampling, unit: 1.0 }, has_key: options.per.is_some() })
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Counted {
    rows: RowCounts,
    tallies: Tallies,
}

impl Counted {
    pub fn merge(&mut self, other: Counted) {
        self.rows.merge(&other.rows);
        self.tallies.merge(&other.tallies);
    }
}

pub(crate) struct Counter {
    observations: Observations,
    counter: prevalence::Counter,
    has_key: bool,
}

impl Counter {
    pub fn new(spec: &PrevalenceSpec) -> Result<Self> {
        let counter = prevalence::Counter::new(&spec.model, spec.weighting)
            .map_err(|error| Error::invalid(error).at("--model"))?;
        Ok(Self { observations: Observations::new(&spec.observe, None)?, counter, has_key: spec.has_key })
    }

    pub fn add(&self, reading: Reading, counted: &mut Counted) -> Result<()> {
        self.observations.read(reading, &mut counted.rows, |rows| {
            let keys =
                rows.features.last().filter(|_| self.has_key).map(|keys| cast(keys, &DataType::Utf8)).transpose()?;
            self.counter
                .add(rows, keys.as_ref().map(|keys| keys.as_string()), &mut counted.tallies)
                .map_err(Error::invalid)
        })
    }
}
