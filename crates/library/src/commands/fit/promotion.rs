//! `--against`: whether a new model may replace the one that is serving.

use levelset_engine::{Dataset, DatasetSpec};
use levelset_methods::{
    FitReport,
    compare::{Comparison, ComparisonReport, Contender, Outcome},
};
use levelset_model::{Fitted, period::Period};
use levelset_store::{Error, Location, Result};

use crate::{
    comparable::{check_classes, check_properties, taken_as_unseen},
    model_file::{load_serving, seen_periods},
};

/// The model that a fit is judged against.
pub(super) struct Serving {
    pub url: Location,
    /// None on the first night.
    model: Option<Fitted>,
    /// The last of the input's periods that it may have been fitted on.
    last_seen: Option<Period>,
}

impl Serving {
    /// Call it before the fit, whose model may replace this one.
    pub fn load(url: &str, spec: &DatasetSpec) -> Result<Self> {
        let url: Location = url.parse().map_err(|error: Error| error.at("--against"))?;
        let model = load_serving(&url)?;
        if let Some(model) = &model {
            let name = format!("--against {url}");
            check_properties((name.as_str(), &model.property()), ("this fit", &spec.property))?;
        }
        Ok(Self { url, model, last_seen: None })
    }

    /// Call it before the rounds. It fails if this model cannot be run on the input, so that no fit is made in vain.
    pub fn meet(&mut self, dataset: &Dataset) -> Result<()> {
        let Some(model) = &self.model else { return Ok(()) };
        let name = format!("--against {}", self.url);
        check_classes((name.as_str(), model.classes()), ("this fit", dataset.vectors.classes.as_ref()))?;
        self.last_seen = seen_periods(&self.url.to_string(), model, &dataset.resolved)?.map(|seen| *seen.end());
        let comparison = Comparison::new(dataset.resolved.clone(), vec![self.contender(model)]);
        dataset.check(&comparison).map_err(|error| error.at(name))
    }

    /// Compares the new model with this one. If there is nothing to judge on, it adds a note to `fit` instead.
    pub fn judge(&self, new: &Fitted, fit: &mut FitReport, dataset: &Dataset) -> Result<Option<ComparisonReport>> {
        let judged = match self.comparison(new, fit, dataset) {
            Ok(comparison) => Ok(dataset.compare(comparison)?),
            Err(why) => Err(why),
        };
        let why = match judged {
            Ok(mut report) if report.outcome != Outcome::NothingToJudge => {
                report.notes.extend(self.caveat(dataset.resolved.config.time.is_some()));
                let is_harmful = report.models[1].over_logged.is_some_and(|serving| serving.gain_interval[1] < 0.0);
                if is_harmful && !fit.passes_gate() {
                    fit.notes.push(format!(
                        "{} is now clearly worse than the logged prediction. To retire it, fit once without --gate.",
                        self.url
                    ));
                }
                return Ok(Some(report));
            }
            Ok(_) => "there are too few rows that neither model was fitted on",
            Err(why) => why,
        };
        fit.notes.push(format!("The new model was not judged against {}: {why}.", self.url));
        Ok(None)
    }

    fn comparison(
        &self,
        new: &Fitted,
        fit: &FitReport,
        dataset: &Dataset,
    ) -> std::result::Result<Comparison, &'static str> {
        let serving = self.model.as_ref().ok_or("there is no model there yet")?;
        let against = |new: Contender| Comparison::new(dataset.resolved.clone(), vec![self.contender(serving), new]);
        let name = "the new model".to_owned();
        if dataset.resolved.config.time.is_none() {
            let comparison = against(Contender::of(name, new.clone())).on_held_out_rows();
            return if fit.holdout.rows > 0 { Ok(comparison) } else { Err("no rows were held out") };
        }
        // The published model has seen every period, so the models of the forward check stand in for it.
        let mut models: Vec<_> =
            fit.forward_models.iter().map(|step| (step.from..=step.to, step.model.clone())).collect();
        let (served, _) = models.last_mut().ok_or("there are too few periods for a forward check")?;
        // Where periods are joined into blocks, the check stops short of the newest.
        let latest = dataset.resolved.periods.last().map_or(*served.end(), |&(latest, _)| latest);
        *served = *served.start()..=latest;
        if self.last_seen.is_some_and(|last| last >= latest) {
            return Err("the input has no period after that model's last");
        }
        Ok(against(Contender { name, models })
            .without_periods(Vec::from_iter(self.last_seen.map(|last| Period::MIN..=last))))
    }

    fn contender(&self, model: &Fitted) -> Contender {
        Contender::of(self.url.to_string(), model.clone())
    }

    fn caveat(&self, has_time: bool) -> Option<String> {
        let why = match (has_time, self.model.as_ref()?.periods().is_some()) {
            (true, true) => return None,
            (_, false) => "records no periods",
            (false, true) => "records its periods, but this fit has no --time",
        };
        Some(taken_as_unseen(&self.url.to_string(), why))
    }
}
