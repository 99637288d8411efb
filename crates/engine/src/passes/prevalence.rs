//! The pass that sums the calibrated probabilities of unlabelled rows.

use levelset_methods::{
    Feature, FeatureKind,
    prevalence::{PrevalenceSums, Weighting},
};
use levelset_model::{Model, Roles, WeightKind};
use levelset_store::{Error, InputFile, Result, Table};

use super::source::Source;
use crate::{
    aggregate::prevalence::CountPrevalence,
    rows::{
        counts::RowCounts,
        observe::{Observations, ObserveSpec},
    },
    run::runner::Runner,
    scan::{
        binding::{Binder, Use},
        inputs::ScanSpec,
        options::SourceOptions,
    },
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
        let (source, driver) = Source::open(self.source, files, runner)?;
        let mut request = self.request(&source.table)?;
        let count = |request: &CountPrevalence| {
            let (rows, sums) = driver.run("counting", request.clone())?;
            sums.check_size().map(|()| (rows, sums)).map_err(Error::invalid)
        };
        let mut counted = count(&request)?;
        if let Some(unit) = counted.1.better_unit() {
            request.weighting.unit = unit;
            counted = count(&request)?;
        }
        Ok((counted.0, counted.1, request.weighting))
    }

    fn request(&self, table: &Table) -> Result<CountPrevalence> {
        let model = self.model;
        let roles = Roles {
            prediction: model.roles.prediction.clone(),
            label: NO_LABEL.to_owned(),
            weight: self.weight.clone(),
            weights_are: self.weights_are,
            ..Roles::default()
        };
        let mut features: Vec<Feature> = model.columns.iter().map(Feature::of).collect();
        if let Some(per) = &self.per {
            Binder::new(&table.schema, Some(table)).inspect("--per", per, Use::Category)?;
            features.push(Feature { name: per.clone(), kind: FeatureKind::Categorical });
        }
        let embeddings = Vec::from_iter(model.embedding.clone());
        let scan = ScanSpec { embeddings, ..ScanSpec::new(self.source, table, &roles, &model.property, features) };
        let is_sampling = self.weight.is_some() && self.weights_are == WeightKind::Sampling;
        let observe = ObserveSpec {
            scan,
            roles,
            holdout_where: None,
            time: None,
            last_labelled: None,
            keeps_incomplete: false,
            seed: 0,
            through: None,
            scoring: None,
            classes: None,
            deciding: None,
        };
        Observations::new(&observe, Some(table))?;
        Ok(CountPrevalence {
            observe,
            model: model.clone(),
            weighting: Weighting { is_sampling, unit: 1.0 },
            has_key: self.per.is_some(),
        })
    }
}
