//! When each row happened.

use levelset_methods::TimeConfig;
use levelset_model::period::PeriodUnit;
use levelset_store::Result;
use serde::{Deserialize, Serialize};

use super::check;

/// No log has more periods than this.
const MAX_PERIODS: u32 = 100_000;

/// How rows fall into periods, such as days, whose rows share their luck.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
#[cfg_attr(feature = "clap", command(next_help_heading = "Time"))]
pub struct PeriodConfig {
    /// Each row's date, timestamp or period number: a column, or a SQL expression.
    #[cfg_attr(feature = "clap", arg(long, value_name = "X"))]
    pub time: Option<String>,
    /// The span over which rows share their luck: hour, day, week or month [default: day]
    #[cfg_attr(feature = "clap", arg(long, value_name = "P"))]
    pub period: Option<PeriodUnit>,
    /// The labels of the last N periods are still coming, so they are not used [default: 0]
    #[cfg_attr(feature = "clap", arg(long, value_name = "N"))]
    pub label_delay: Option<u32>,
}

impl PeriodConfig {
    /// None without `time`. Only a fit has a `horizon`.
    pub(crate) fn resolve(&self, horizon: Option<u32>) -> Result<Option<TimeConfig>> {
        check::within("--horizon", horizon, 1..=MAX_PERIODS)?;
        check::within("--label-delay", self.label_delay, 0..=MAX_PERIODS)?;
        let Some(time) = self.time.clone() else {
            check::refuse_if(self.period.is_some(), "--period needs --time")?;
            check::refuse_if(horizon.is_some(), "--horizon needs --time")?;
            return check::refuse_if(self.label_delay.is_some_and(|delay| delay > 0), "--label-delay needs --time")
                .map(|()| None);
        };
        Ok(Some(TimeConfig {
            time,
            period: self.period.unwrap_or_default(),
            horizon: horizon.unwrap_or(1),
            label_delay: self.label_delay.unwrap_or(0),
        }))
    }
}
