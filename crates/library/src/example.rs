use levelset::{ApplyConfig, FitConfig, GroupConfig, InputConfig, OutputConfig, RoleConfig, Session, SessionConfig};

/// Calibrates `p_late` on the flights in `logs`, and writes the model and the calibrated rows to `folder`.
pub fn calibrate(logs: &str, folder: &str) -> Result<Option<f64>, levelset::Error> {
    let session = Session::new(SessionConfig::default())?;
    let model = format!("{folder}/model.json");
    let fitted = session.job().fit(&FitConfig {
        input: InputConfig::from(logs),
        roles: RoleConfig { label: Some("late".into()), prediction: Some("p_late".into()), ..Default::default() },
        groups: GroupConfig { by: vec!["carrier".into(), "month".into()], ..Default::default() },
        model: model.clone(),
        ..Default::default()
    })?;
    session.job().apply(&ApplyConfig {
        input: InputConfig::from(logs),
        model,
        output: OutputConfig { output: format!("{folder}/calibrated.parquet"), ..Default::default() },
        ..Default::default()
    })?;
    // How much lower the log loss is on rows that the fit did not see.
    Ok(fitted.report.holdout.gain)
}
