use levelset_model::RowPredictor;

/// A service would make the predictor once, and share it among its threads.
pub fn chance_of_delay(model_json: &[u8]) -> Result<Option<f64>, Box<dyn std::error::Error>> {
    let predictor = RowPredictor::from_json(model_json)?;
    let row = [("p_late", 0.2.into()), ("carrier", "UA".into()), ("month", 7.into())];
    Ok(predictor.predict_one(&row)?.number("calibrated"))
}
