//! The monitor's passes, which also see the rows that have no label.

use levelset_methods::{
    Feature, FeatureKind, MethodConfig, MethodError,
    monitor::{self, MonitorOptions, MonitorReport, MonitorRequest},
};
use levelset_model::{AnyModel, period::Period};
use levelset_store::{Error, InputFile, Result};

use super::{
    dataset::{DatasetSpec, Failure, features},
    source::Source,
};
use crate::{
    aggregate::monitor::WatchRows,
    expr::formula,
    rows::{
        classes::{LIKELIEST_CLASS, View},
        conformal::Scoring,
        counts::RowCounts,
        observe::{Observations, ObserveSpec},
    },
    run::runner::Runner,
    scan::inputs::ScanSpec,
};

/// Judges the recent periods of the logged predictions, or of a `model`'s output. `spec` must have a time.
pub fn monitor(
    spec: &DatasetSpec,
    files: &[InputFile],
    model: Option<&AnyModel>,
    options: &MonitorOptions,
    runner: &Runner,
) -> Result<(RowCounts, MonitorReport)> {
    formula::bind(&spec.property)?;
    let (source, driver) = Source::open(&spec.source, files, runner)?;
    let DatasetSpec { property, roles, method, depth, time, seed, .. } = spec.clone();
    let (features, unit) = (features(spec, &source.table)?, time.as_ref().map(|time| time.period).unwrap_or_default());
    let (through, scoring) = match model {
        Some(AnyModel::Fitted(model)) => (Some((**model).clone()), None),
        Some(AnyModel::Conformal(model)) => (None, Some(Scoring::auditing(model))),
        None => (None, None),
    };
    let vectors = spec.settled_vectors(&source, &driver)?;
    let mut scan = ScanSpec::new(&spec.source, &source.table, &roles, &property, features);
    let mut features = vectors.extend(&mut scan, &method);
    features.extend(
        vectors.classes.iter().map(|_| Feature { name: LIKELIEST_CLASS.into(), kind: FeatureKind::Categorical }),
    );
    let observe = ObserveSpec {
        scan,
        roles: roles.clone(),
        holdout_where: None,
        time: time.clone(),
        last_labelled: None,
        keeps_incomplete: true,
        seed,
        through,
        scoring,
        classes: vectors.class_spec(View::ByLikeliest),
        deciding: None,
    };
    Observations::new(&observe, Some(&source.table))?;
    let has_row_ids = spec.source.row_id.is_some();
    let mut config = MethodConfig { property, roles, method, features, depth, holdout: 0.0, time, has_row_ids };
    if observe.through.as_ref().is_some_and(|model| model.risk.is_some()) {
        config.roles.risk_prediction.get_or_insert_default();
    }

    let (mut rows, mut stages) = (RowCounts::default(), ["profiling", "summing by period"].into_iter());
    let run = |request: &MonitorRequest| {
        let pass = WatchRows { observe: observe.clone(), request: request.clone() };
        let partial;
        (rows, partial) = driver.run(stages.next().unwrap_or_default(), pass).map_err(Failure)?;
        match rows {
            RowCounts { read: 0, .. } => Err(Failure(spec.source.no_rows())),
            RowCounts { used: 0, missing, zero_weight, invalid, .. } => Err(MethodError::Unsuitable(format!(
                "there are no rows to use: {missing} lack a time, prediction or weight, {zero_weight} have zero weight, and {invalid} are invalid"
            ))
            .into()),
            _ => Ok(partial),
        }
    };
    let mut report =
        monitor::monitor(&config, options, &|period| unit.name(period as Period), run).map_err(Error::from)?;
    if let Some(examples) = &vectors.examples {
        report.alarms.iter_mut().for_each(|alarm| alarm.examples = examples.of(&alarm.name));
    }
    Ok((rows, report))
}
