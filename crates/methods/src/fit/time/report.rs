//! What a fit over time adds to its summary.

use levelset_model::{
    Fitted, Model,
    period::{Period, PeriodUnit},
};
use serde::Serialize;

use super::{
    state::{Checked, TimeProgress},
    timeline::{Step, Timeline},
};
use crate::{config::TimeConfig, fit::check::Verdict, profile::resolved::ResolvedConfig};

/// The periods of a fit with `--time`, and how far its forward check bears out a gain.
#[derive(Debug, Serialize)]
pub struct TimeReport {
    /// The length of a period.
    pub period: PeriodUnit,
    /// The name of the first period that was fitted on.
    pub first: String,
    /// The name of the last.
    pub last: String,
    /// How many periods had usable rows.
    pub periods: usize,
    /// How many periods each model of the forward check was to serve.
    pub horizon: u32,
    /// How many periods the check scored in all.
    pub periods_scored: usize,
    /// Whether chance would give such a gain over those periods less than one time in 40.
    pub gain_is_clear: bool,
}

/// A model of the forward check. It has the published model's columns and scale, and saw no label from `from` on.
#[derive(Debug)]
pub struct ForwardModel {
    /// The model itself.
    pub model: Fitted,
    /// The first period that it was scored on.
    pub from: Period,
    /// The last.
    pub to: Period,
}

impl TimeReport {
    pub(crate) fn new(resolved: &ResolvedConfig, timeline: &Timeline, checked: &Checked) -> Option<Self> {
        let seen = resolved.seen(timeline.periods.len())?;
        Some(Self {
            period: seen.period,
            first: seen.first,
            last: seen.last,
            periods: timeline.periods.len(),
            horizon: resolved.config.time.as_ref()?.horizon,
            periods_scored: timeline.steps.iter().map(|step| step.scored.len()).sum(),
            gain_is_clear: checked.gain_is_clear,
        })
    }
}

pub(crate) fn forward_models(
    resolved: &ResolvedConfig,
    timeline: &Timeline,
    state: &TimeProgress,
) -> Vec<ForwardModel> {
    let model = |(index, step): (usize, &Step)| ForwardModel {
        model: Model { periods: resolved.seen(step.fitted), ..resolved.model(&state.rounds(index)) }.into(),
        from: timeline.periods[step.scored.start],
        to: timeline.periods[step.scored.end - 1],
    };
    timeline.steps.iter().enumerate().map(model).collect()
}

/// Sentences on what the forward check could not show.
pub(crate) fn time_notes(time: &TimeConfig, timeline: &Timeline, verdict: Verdict) -> Vec<String> {
    let (periods, least) = (timeline.periods.len(), Timeline::least_periods(time));
    if periods == 1 {
        return vec![
            "There are too few periods: in one, a lasting error cannot be told from its luck, so the model changes \
             nothing. Give more periods or a shorter --period, or leave out --time."
                .to_owned(),
        ];
    }
    let too_few = timeline.steps.is_empty().then(|| {
        format!(
            "There are too few periods for a forward check, so no gain is claimed: there are {periods}, and --horizon {} \
             needs at least {}.",
            time.horizon,
            least.max(periods + 1)
        )
    });
    let outcome = match verdict {
        Verdict::NothingToPatch => Some(
            "No group has a lasting error beyond the luck of its periods and the tolerance, so the model changes nothing.",
        ),
        Verdict::WorseOnHoldout => {
            Some("Models fitted on earlier periods were clearly worse on later ones, so the model changes nothing.")
        }
        Verdict::Unconfirmed if too_few.is_none() => {
            Some("The forward check did not confirm a gain, so none is claimed. The model holds the likeliest shifts.")
        }
        _ => None,
    };
    too_few.into_iter().chain(outcome.map(str::to_owned)).collect()
}
