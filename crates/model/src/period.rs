//! Hours, days, weeks and months as whole numbers, and the ones that a model was fitted on.

use std::{fmt, ops::RangeInclusive, str::FromStr};

use chrono::{DateTime, Datelike, NaiveDate, NaiveTime, Timelike};
use serde::{Deserialize, Serialize};

/// One hour, day, week or month, or a period that the user numbered. Consecutive periods differ by 1.
///
/// ```
/// use levelset_model::period::PeriodUnit;
///
/// let friday = PeriodUnit::Day.parse("2001-02-02").unwrap();
/// assert_eq!(PeriodUnit::Day.name(friday + 3), "2001-02-05");
/// ```
pub type Period = i32;

/// A user's own number for a period is at most this far from zero.
pub const MAX_NUMBER: i64 = 1_000_000;

/// Numbered periods lie around this, far beyond any hour of the calendar.
const NUMBER_ZERO: Period = 1 << 30;

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;

/// The first day of 1970 was a Thursday.
const SINCE_MONDAY: i64 = 3 * DAY;

/// The period that a user calls by this number. None beyond [`MAX_NUMBER`].
pub fn numbered(number: i64) -> Option<Period> {
    (-MAX_NUMBER..=MAX_NUMBER).contains(&number).then(|| NUMBER_ZERO + number as Period)
}

/// Whether a period is one of [`numbered`], and has no place in the calendar.
pub fn is_numbered(period: Period) -> bool {
    period > NUMBER_ZERO / 2
}

/// The length of a period. Periods follow UTC, and weeks start on Monday.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PeriodUnit {
    Hour,
    #[default]
    Day,
    Week,
    Month,
}

impl PeriodUnit {
    /// The period that holds a moment, given in seconds since 1970. None outside the years 1 to 9999.
    pub fn containing(self, seconds: i64) -> Option<Period> {
        const YEARS: std::ops::Range<i64> = -719_162 * DAY..2_932_897 * DAY;
        let period = match self {
            _ if !YEARS.contains(&seconds) => return None,
            Self::Hour => seconds.div_euclid(HOUR),
            Self::Day => seconds.div_euclid(DAY),
            Self::Week => (seconds + SINCE_MONDAY).div_euclid(7 * DAY),
            Self::Month => {
                let time = DateTime::from_timestamp(seconds, 0)?;
                i64::from(time.year() - 1970) * 12 + i64::from(time.month0())
            }
        };
        Some(period as Period)
    }

    /// When a period of the calendar begins, in seconds since 1970.
    fn start(self, period: Period) -> Option<i64> {
        Some(match self {
            _ if is_numbered(period) => return None,
            Self::Hour => i64::from(period) * HOUR,
            Self::Day => i64::from(period) * DAY,
            Self::Week => i64::from(period) * 7 * DAY - SINCE_MONDAY,
            Self::Month => {
                midnight(NaiveDate::from_ymd_opt(1970 + period.div_euclid(12), period.rem_euclid(12) as u32 + 1, 1)?)
            }
        })
    }

    /// A period as summaries and models write it: `2001-02-03T14`, `2001-02-03`, a week's Monday, `2001-02`, or a number.
    pub fn name(self, period: Period) -> String {
        match (self, self.start(period).and_then(|seconds| DateTime::from_timestamp(seconds, 0))) {
            (_, None) => (i64::from(period) - i64::from(NUMBER_ZERO)).to_string(),
            (Self::Hour, Some(time)) => format!("{}T{:02}", time.date_naive(), time.hour()),
            (Self::Day | Self::Week, Some(time)) => time.date_naive().to_string(),
            (Self::Month, Some(time)) => format!("{:04}-{:02}", time.year(), time.month()),
        }
    }

    /// The period of a [`name`](Self::name). A name in another unit gives the period in which it begins.
    pub fn parse(self, name: &str) -> Option<Period> {
        if let Ok(number) = name.parse() {
            return numbered(number);
        }
        let (date, hour) = name.split_once('T').unwrap_or((name, "0"));
        let date = date.parse().or_else(|_| format!("{date}-01").parse()).ok()?;
        self.containing(midnight(date) + HOUR * hour.parse().ok().filter(|hour: &i64| (0..24).contains(hour))?)
    }
}

fn midnight(date: NaiveDate) -> i64 {
    date.and_time(NaiveTime::MIN).and_utc().timestamp()
}

impl FromStr for PeriodUnit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut units = [Self::Hour, Self::Day, Self::Week, Self::Month].into_iter();
        units.find(|unit| unit.to_string() == text).ok_or("the periods are hour, day, week and month")
    }
}

impl fmt::Display for PeriodUnit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["hour", "day", "week", "month"][*self as usize])
    }
}

/// The periods whose labels a model was fitted on. It can be judged fairly only on others.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SeenPeriods {
    /// The column or SQL that gave each row's time.
    pub time: String,
    /// The length of a period.
    pub period: PeriodUnit,
    /// The [name](PeriodUnit::name) of the earliest period.
    pub first: String,
    /// The name of the latest.
    pub last: String,
}

impl SeenPeriods {
    /// The periods of this unit that the seen ones touch. It is empty if the names are not those of periods.
    pub fn range_in(&self, unit: PeriodUnit) -> RangeInclusive<Period> {
        let ends = || {
            let (first, last) = (self.period.parse(&self.first)?, self.period.parse(&self.last)?);
            if is_numbered(first) && is_numbered(last) {
                return Some((first, last));
            }
            Some((unit.containing(self.period.start(first)?)?, unit.containing(self.period.start(last + 1)? - 1)?))
        };
        let (first, last) = ends().unwrap_or((1, 0));
        first..=last
    }
}

#[cfg(test)]
mod tests {
    use super::{PeriodUnit::*, *};

    #[test]
    fn a_moment_is_named_in_each_unit() {
        // A Sunday evening, and the last second before 1970.
        for (seconds, names) in [
            (983_746_799, ["2001-03-04T22", "2001-03-04", "2001-02-26", "2001-03"]),
            (-1, ["1969-12-31T23", "1969-12-31", "1969-12-29", "1969-12"]),
        ] {
            for (unit, name) in [Hour, Day, Week, Month].into_iter().zip(names) {
                let period = unit.containing(seconds).unwrap();
                assert_eq!((unit.name(period).as_str(), unit.parse(name)), (name, Some(period)));
            }
        }
        assert_eq!(Week.name(numbered(-7).unwrap()), "-7");
        assert_eq!(Day.containing(i64::MAX), None);
    }

    #[test]
    fn seen_periods_cover_all_that_they_touch() {
        let seen =
            SeenPeriods { time: "t".into(), period: Week, first: "2001-01-29".into(), last: "2001-02-26".into() };
        let names =
            |unit: PeriodUnit| [*seen.range_in(unit).start(), *seen.range_in(unit).end()].map(|end| unit.name(end));
        assert_eq!(names(Day), ["2001-01-29", "2001-03-04"]);
        assert_eq!(names(Month), ["2001-01", "2001-03"]);
    }
}
