//! `--order-by`: numbers, dates and times, in a form that compares the same whatever type a run's files hold them in.

use std::fmt;

use arrow::{
    array::{ArrayRef, AsArray, timezone::Tz},
    compute::{cast, kernels::cast_utils::string_to_datetime},
    datatypes::{DataType, Decimal128Type, Int64Type, TimeUnit},
    temporal_conversions::timestamp_s_to_datetime,
};
use levelset_store::{Error, Result, values};
use serde::{Deserialize, Serialize};

use crate::scan::{binding::Bound, check::Checker};

const SIGN: u64 = 1 << 63;
const SECOND: i128 = 1_000_000_000;

/// Moments of one kind sort as their words do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Moment {
    /// The nearest double, and what a whole number beyond 2⁵³ differs from it by.
    Number([u64; 2]),
    /// Nanoseconds since 1970, in UTC.
    Time([u64; 2]),
}

struct Moments {
    moments: Vec<Option<Moment>>,
    /// The rows that hold something else than a moment or a null.
    unreadable: Vec<usize>,
}

impl Moment {
    fn number(nearest: f64, rest: i64) -> Self {
        // Adding zero makes −0 equal to 0.
        let bits = (nearest + 0.0).to_bits();
        Moment::Number([if bits & SIGN == 0 { bits | SIGN } else { !bits }, rest as u64 ^ SIGN])
    }

    fn whole(value: i128) -> Self {
        let nearest = value as f64;
        Self::number(nearest, (value - nearest as i128).clamp(i64::MIN.into(), i64::MAX.into()) as i64)
    }

    fn time(nanoseconds: i128) -> Self {
        Moment::Time([(nanoseconds >> 64) as u64 ^ SIGN, nanoseconds as u64])
    }

    pub fn words(self) -> [u64; 2] {
        let (Moment::Number(words) | Moment::Time(words)) = self;
        words
    }

    pub fn is_like(self, other: Moment) -> bool {
        std::mem::discriminant(&self) == std::mem::discriminant(&other)
    }

    /// Each row's moment. None is a null, or a row that the checker has noted as invalid.
    pub(super) fn checked(bound: &Bound, checker: &mut Checker) -> Result<Vec<Option<Moment>>> {
        let (array, place) = (bound.evaluate(checker.slice)?, bound.describe());
        let Moments { moments, unreadable } =
            Self::read(&array, checker.slice.decimal_commas).map_err(|error| error.at(&place))?;
        if let Some(&row) = unreadable.iter().min().filter(|_| !checker.skip_invalid) {
            return Err(Error::invalid(format!(
                "row {}, {place}: `{}` is no finite number, nor a time such as 2024-01-31 or 2024-01-31 09:30:00. For another spelling, use SQL, as in {} \"to_date({}, '%d/%m/%Y')\" or to_timestamp. To skip such rows, give --skip-invalid",
                checker.slice.row_numbers[row] + 1,
                values::show(&array, row),
                bound.flag,
                bound.as_sql()
            )));
        }
        checker.invalid.extend(unreadable);
        Ok(moments)
    }

    fn read(array: &ArrayRef, decimal_commas: bool) -> Result<Moments> {
        let times = |nanoseconds: i128| -> Result<Vec<_>> {
            let ticks = cast(&cast(array, values::plain_type(array.data_type()))?, &DataType::Int64)?;
            Ok(ticks
                .as_primitive::<Int64Type>()
                .iter()
                .map(|tick| Some(Self::time(i128::from(tick?) * nanoseconds)))
                .collect())
        };
        let moments = match values::plain_type(array.data_type()) {
            DataType::Date32 => times(86_400 * SECOND)?,
            DataType::Timestamp(TimeUnit::Second, _) => times(SECOND)?,
            DataType::Timestamp(TimeUnit::Millisecond, _) | DataType::Date64 => times(1_000_000)?,
            DataType::Timestamp(TimeUnit::Microsecond, _) => times(1000)?,
            DataType::Timestamp(TimeUnit::Nanosecond, _) => times(1)?,
            whole if whole.is_integer() || matches!(whole, DataType::Decimal128(_, 0) | DataType::Decimal64(_, 0)) => {
                let wholes = cast(array, &DataType::Decimal128(38, 0))?;
                wholes.as_primitive::<Decimal128Type>().iter().map(|value| value.map(Self::whole)).collect()
            }
            _ => return Self::read_numbers_or_text(array, decimal_commas),
        };
        Ok(Moments { moments, unreadable: Vec::new() })
    }

    fn read_numbers_or_text(array: &ArrayRef, decimal_commas: bool) -> Result<Moments> {
        let values::Numbers { values: numbers, unreadable: words } = values::numbers(array, decimal_commas)?;
        let mut moments: Vec<_> =
            numbers.iter().map(|&value| value.is_finite().then(|| Self::number(value, 0))).collect();
        let mut unreadable: Vec<usize> = (0..numbers.len()).filter(|&row| numbers[row].is_infinite()).collect();
        if values::plain_type(array.data_type()).is_numeric() {
            return Ok(Moments { moments, unreadable });
        }
        let (texts, utc) = (values::texts(array)?, "+00:00".parse::<Tz>()?);
        let text = |row: usize| texts.as_string::<i32>().value(row).trim();
        for row in (0..numbers.len()).filter(|&row| numbers[row].is_finite()) {
            moments[row] = text(row).parse().ok().map(Self::whole).or(moments[row]);
        }
        for row in words {
            match string_to_datetime(&utc, text(row)) {
                Ok(time) => {
                    let nanoseconds = i128::from(time.timestamp()) * SECOND + i128::from(time.timestamp_subsec_nanos());
                    moments[row] = Some(Self::time(nanoseconds));
                }
                Err(_) => unreadable.push(row),
            }
        }
        Ok(Moments { moments, unreadable })
    }
}

/// As a SQL literal.
impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Moment::Number([high, low]) => {
                let nearest = f64::from_bits(if high & SIGN == 0 { !high } else { high ^ SIGN });
                match nearest.fract() == 0.0 && nearest.abs() < 1e30 {
                    true => write!(f, "{}", nearest as i128 + i128::from((low ^ SIGN) as i64)),
                    false => write!(f, "{nearest:?}"),
                }
            }
            Moment::Time([high, low]) => {
                let nanoseconds = i128::from((high ^ SIGN) as i64) << 64 | i128::from(low);
                let (seconds, fraction) = (nanoseconds.div_euclid(SECOND), nanoseconds.rem_euclid(SECOND));
                let fraction = format!(".{fraction:09}");
                match i64::try_from(seconds).ok().and_then(timestamp_s_to_datetime) {
                    Some(time) => write!(f, "'{time}{}'", fraction.trim_end_matches('0').trim_end_matches('.')),
                    None => write!(f, "{seconds} seconds after 1970"),
                }
            }
        }
    }
}
