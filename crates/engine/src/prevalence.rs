//! The pass that sums the calibrated probabilities of unlabelled rows.

use arrow::{array::AsArray, compute::cast, datatypes::DataType};
use levelset_methods::{
    Feature, FeatureKind,
    prevalence::{self, PrevalenceSums, Weighting},
};
use levelset_model::{Model, Roles, WeightKind};
use levelset_store::{Error, InputFile, Result, Table};
use serde::{Deserialize, Serialize};

use crate::{
    RowCounts, Runner, SourceOptions,
    binding::{Binder, Use},
    driver::Driver,
    observe::{Observations, ObserveSpec},
    scan::{Reading, ScanSpec},
    wire::{Reply, Request, Update},
};

/// Rows are read as a fit reads them, with this in place of the label that they lack.
const NO_LABEL: &str = "CAST(0 AS DOUBLE)";

/// Which rows to sum, under which model.
pub struct PrevalencePass<'a> {
    pub source: &'a SourceOptions,
    pub model: &'a Model,
    pub weight: Option<String>,
    pub weights_are: WeightKind,
    /// Also keep sums for each value of this column or SQL.
    pub per: Option<String>,
}

impl PrevalencePass<'_> {
    /// The rows that were read, their sums, and the scale of weights that the sums are in.
    pub fn run(&self, files: &[InputFile], runner: &Runner) -> Result<(RowCounts, PrevalenceSums, Weighting)> {
        let mut driver = Driver::new(runner);
        let source = self.source.open(files, &mut driver)?;
        let mut spec = PrevalenceSpec::new(self, self.model.clone(), &source.table)?;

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
        Ok((counted.rows, counted.tallies, spec.weighting))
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
    fn new(options: &PrevalencePass, model: Model, table: &Table) -> Result<Self> {
        let roles = Roles {
            prediction: model.roles.prediction.clone(),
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
        let scan = ScanSpec::new(options.source, table, &roles, &model.property, features);
        let is_sampling = options.weight.is_some() && options.weights_are == WeightKind::Sampling;
        let observe = ObserveSpec {
            scan,
            roles,
            holdout_where: None,
            time: None,
            last_labelled: None,
            seed: 0,
            through: None,
            scoring: None,
        };
        Observations::new(&observe, Some(table))?;
        Ok(Self { observe, model, weighting: Weighting { is_sampling, unit: 1.0 }, has_key: options.per.is_some() })
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Counted {
    rows: RowCounts,
    tallies: PrevalenceSums,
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
