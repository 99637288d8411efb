//! `--time`: each row's period, from a date, a timestamp, text or a period's number.

use arrow::{
    array::{Array, ArrayRef, AsArray, timezone::Tz},
    compute::cast,
    datatypes::{DataType, Field, Int64Type, Schema, TimeUnit},
};
use chrono::{Datelike, NaiveDate, NaiveTime, TimeZone};
use levelset_methods::TimeConfig;
use levelset_model::period::{MAX_NUMBER, Period, PeriodUnit, numbered};
use levelset_store::{Result, values};

use crate::scan::{
    binding::{Binder, Bound, Use},
    check::Checker,
};

/// The spellings that can be read in only one way. `03/02/2001` is not among them.
const DATES: [&str; 8] =
    ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y"];
const TIMES: [&str; 4] = ["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];

/// Words that suggest, in the name of a column of text, that it holds dates.
const DATE_WORDS: [&str; 9] = ["date", "day", "dt", "ds", "time", "timestamp", "datetime", "ts", "at"];

/// A column that could serve as `--time`. Text files and partition folders give dates as text, so there the name decides.
pub(crate) fn date_column(schema: &Schema) -> Option<String> {
    let is_typed =
        |field: &Field| matches!(field.data_type(), DataType::Date32 | DataType::Date64 | DataType::Timestamp(..));
    let is_named = |field: &Field| {
        let name = field.name().to_lowercase();
        let has_word = name.split(|c: char| !c.is_alphanumeric()).any(|word| DATE_WORDS.contains(&word));
        values::plain_type(field.data_type()).is_string() && (has_word || name.ends_with("date"))
    };
    let fields = || schema.fields().iter();
    fields()
        .find(|field| is_typed(field))
        .or_else(|| fields().find(|field| is_named(field)))
        .map(|field| field.name().clone())
}

pub(crate) struct PeriodReader {
    time: Bound,
    unit: PeriodUnit,
}

/// What one value turned out to be.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Value {
    Null,
    Known(Period),
    Unreadable,
}

impl From<Option<Period>> for Value {
    fn from(period: Option<Period>) -> Self {
        period.map_or(Value::Unreadable, Value::Known)
    }
}

impl PeriodReader {
    pub fn new(binder: &mut Binder, config: &TimeConfig) -> Result<Self> {
        Ok(Self { time: binder.bind("--time", &config.time, Use::Category)?, unit: config.period })
    }

    /// None stands for null, and for a row that the checker has noted as invalid.
    pub fn read(&self, checker: &mut Checker) -> Result<Vec<Option<Period>>> {
        let array = self.time.evaluate(checker.slice)?;
        let read = periods(&array, self.unit, checker.slice.decimal_commas);
        let read = read.map_err(|error| error.at(self.time.describe()))?;
        let unreadable = (0..read.len()).filter(|&row| read[row] == Value::Unreadable).collect();
        checker.refuse(unreadable, |row| {
            let shown = values::show(&array, row);
            format!("{}: `{shown}` {}", self.time.describe(), fault(&shown, &self.time.as_sql()))
        })?;
        Ok(read.into_iter().map(|value| if let Value::Known(period) = value { Some(period) } else { None }).collect())
    }
}

fn fault(shown: &str, sql: &str) -> String {
    match shown.trim().parse::<f64>() {
        Ok(number) if number.abs() > MAX_NUMBER as f64 => {
            let unit = match number.abs() {
                ..1e11 => "seconds",
                ..1e14 => "millis",
                ..1e17 => "micros",
                _ => "nanos",
            };
            format!(
                "is too large for a period's number. If it counts from 1970, use --time 'to_timestamp_{unit}({sql})'"
            )
        }
        Ok(_) => format!("is not a whole number. To number periods by it, use --time 'floor({sql})'"),
        Err(_) => format!(
            "is not a date that can be read in only one way. Give its format, as in --time \"to_date({sql}, '%d/%m/%Y')\""
        ),
    }
}

fn periods(array: &ArrayRef, unit: PeriodUnit, decimal_commas: bool) -> Result<Vec<Value>> {
    if let Some(dictionary) = array.as_any_dictionary_opt().filter(|dictionary| !dictionary.values().is_empty()) {
        let (known, keys) = (periods(dictionary.values(), unit, decimal_commas)?, dictionary.normalized_keys());
        let value = |(row, key): (usize, usize)| if array.is_null(row) { Value::Null } else { known[key] };
        return Ok(keys.into_iter().enumerate().map(value).collect());
    }
    let of_ticks = |seconds: fn(i64) -> i64| {
        let ticks = cast(array, &DataType::Int64)?;
        Ok(by_runs(ticks.as_primitive::<Int64Type>().iter(), |tick| unit.containing(seconds(tick)).into()))
    };
    match array.data_type() {
        DataType::Date32 => of_ticks(|days| days * 86_400),
        DataType::Timestamp(TimeUnit::Second, _) => of_ticks(|tick| tick),
        DataType::Timestamp(TimeUnit::Millisecond, _) | DataType::Date64 => of_ticks(|tick| tick.div_euclid(1000)),
        DataType::Timestamp(TimeUnit::Microsecond, _) => of_ticks(|tick| tick.div_euclid(1_000_000)),
        DataType::Timestamp(TimeUnit::Nanosecond, _) => of_ticks(|tick| tick.div_euclid(1_000_000_000)),
        _ => {
            let values::Numbers { values: numbers, unreadable: words } = values::numbers(array, decimal_commas)?;
            let numbers = numbers.into_iter().map(|number| Some(number).filter(|number| !number.is_nan()));
            let mut read = by_runs(numbers, |number| of_number(number, unit).into());
            if !words.is_empty() {
                let texts = values::texts(array)?;
                let texts = words.iter().map(|&row| Some(texts.as_string::<i32>().value(row)));
                let dates = by_runs(texts, |text| of_text(text.trim(), unit).into());
                words.iter().zip(dates).for_each(|(&row, date)| read[row] = date);
            }
            Ok(read)
        }
    }
}

/// Logs are mostly in order, so a value that repeats the one before is not read again.
fn by_runs<T: Copy + PartialEq>(values: impl Iterator<Item = Option<T>>, read: impl Fn(T) -> Value) -> Vec<Value> {
    let mut last = (None, Value::Null);
    let next = |value: Option<T>| {
        if value != last.0 {
            last = (value, value.map_or(Value::Null, &read));
        }
        last.1
    };
    values.map(next).collect()
}

/// A period's own number, or a date written as 20010203.
fn of_number(number: f64, unit: PeriodUnit) -> Option<Period> {
    match Some(number).filter(|number| number.fract() == 0.0)? as i64 {
        digits @ 1900_0101..=2200_1231 => {
            let date = NaiveDate::from_ymd_opt(digits as i32 / 10_000, digits as u32 / 100 % 100, digits as u32 % 100)?;
            unit.containing(date.and_time(NaiveTime::MIN).and_utc().timestamp())
        }
        number => numbered(number),
    }
}

fn of_text(text: &str, unit: PeriodUnit) -> Option<Period> {
    // A year of two digits could as well be a day.
    let with_year = |(date, _): &(NaiveDate, &str)| date.year() >= 1000;
    let Some((date, rest)) =
        DATES.iter().find_map(|format| NaiveDate::parse_and_remainder(text, format).ok().filter(with_year))
    else {
        return match unit {
            PeriodUnit::Month if text.len() == "2001-02".len() => {
                of_text(&format!("{text}{}01", text.get(4..5)?), unit)
            }
            _ => None,
        };
    };
    let rest = rest.trim_start_matches(['T', 't', ',', ' ']);
    let (time, zone) = match TIMES.iter().find_map(|format| NaiveTime::parse_and_remainder(rest, format).ok()) {
        Some(found) => found,
        None if rest.is_empty() => (NaiveTime::MIN, ""),
        None => (NaiveTime::from_hms_opt(rest.parse::<u8>().ok().filter(|_| rest.len() == 2)?.into(), 0, 0)?, ""),
    };
    unit.containing(match zone.trim() {
        "" | "Z" | "z" | "UTC" | "GMT" => date.and_time(time).and_utc().timestamp(),
        zone => zone.parse::<Tz>().ok()?.from_local_datetime(&date.and_time(time)).earliest()?.timestamp(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clear_spellings_are_read_and_doubtful_ones_are_not() {
        let hour = |text: &str| of_text(text, PeriodUnit::Hour).map(|period| PeriodUnit::Hour.name(period));
        for text in ["2001-02-03", "2001/2/3", "03.02.2001", "3 Feb 2001", "03-FEB-2001", "February 3, 2001"] {
            assert_eq!(hour(text).as_deref(), Some("2001-02-03T00"), "{text}");
        }
        for time in ["T14", " 14:05", "T14:05:59.999Z", " 2:05 PM", " 14:05:00 UTC", "T15:05:00+01:00", " 09:05:00-05"]
        {
            assert_eq!(hour(&format!("2001-02-03{time}")).as_deref(), Some("2001-02-03T14"), "{time}");
        }
        for text in
            ["03/02/2001", "01-02-03", "03.02.01", "2001-02-30", "2001-02", "2001-02-03 noon", "2001-02-031", "é"]
        {
            assert_eq!(hour(text), None, "{text}");
        }
        assert_eq!(of_text("2001/02", PeriodUnit::Month), PeriodUnit::Month.parse("2001-02"));
        assert_eq!(of_number(20010203.0, PeriodUnit::Day), PeriodUnit::Day.parse("2001-02-03"));
        assert_eq!([20010230.0, 981_158_400.0, 1.5].map(|number| of_number(number, PeriodUnit::Day)), [None; 3]);
    }
}
