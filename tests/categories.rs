//! A category matches by value, whatever its type in the file. `tests/services/check-export` shows the same of SQL.

use arrow::{
    array::{RecordBatch, StringArray},
    datatypes::{DataType::*, TimeUnit::Microsecond},
};
use levelset_model::{Coder, Column};

use crate::support::*;

/// The listed value that `value` is taken for.
fn matched<'a>(listed: &[&'a str], value: &str) -> Option<&'a str> {
    let column = Column::Categorical { name: "c".into(), values: listed.iter().map(ToString::to_string).collect() };
    listed.get(usize::from(Coder::new(&column).encode(&StringArray::from(vec![value]))[0]) - 1).copied()
}

#[test]
fn spellings_of_one_value_match_and_no_others() {
    let values: [&[&str]; 12] = [
        &["1", "01", "1.0", "001.000000000", "true", "TRUE"],
        &["0", "00", "0.00", "False"],
        &["10", "010", "10.0"],
        &["-2.5", "-02.500"],
        &["2.5", "2.50"],
        &["9007199254740993", "9007199254740993.000000000"],
        &["9007199254740992"],
        &["2024-01-04", "2024-01-04T00:00:00", "2024-01-04 00:00:00.000", "2024-01-04T00:00:00Z"],
        &["2024-01-04T09:30:00", "2024-01-04 09:30:00+00", "2024-01-04T09:30:00.000Z"],
        &["2024-01-04T09:30:00.5", "2024-01-04 09:30:00.500"],
        &["2024-01-04T09:30:00-05:00"],
        &["1e1"],
    ];
    let numbered =
        || values.iter().enumerate().flat_map(|(value, spellings)| spellings.iter().map(move |s| (value, *s)));
    for (value, listed) in numbered() {
        for (other, given) in numbered() {
            assert_eq!(matched(&[listed], given).is_some(), value == other, "{given} for {listed}");
        }
        assert!(["", "-", ".", "1.", " 1", "1.0.0", "t"].iter().all(|text| matched(&[listed], text).is_none()));
    }
}

#[test]
fn values_that_a_model_tells_apart_stay_apart() {
    let listed = ["01", "1.10", "1.1", "true", "1"];
    listed.iter().for_each(|value| assert_eq!(matched(&listed, value), Some(*value)));
    assert_eq!([matched(&listed, "1.0"), matched(&listed, "TRUE")], [Some("1"), Some("true")]);
}

fn with_codes(codes: [&str; 3]) -> RecordBatch {
    with(&clicks(3000, 1), "code", texts((0..3000).map(|row| codes[row % 3])))
}

#[test]
fn a_model_gives_the_same_output_in_any_type_of_its_column() {
    let sandbox = Sandbox::new();
    let numerals = with_codes(["01", "02", "10"]);
    let dates = with_codes(["2024-01-04", "2024-01-05", "2024-01-06"]);
    for (rows, types) in [
        (numerals, vec![Utf8, Decimal128(38, 9), Int32, Float64]),
        (dates, vec![Date32, Timestamp(Microsecond, None), Timestamp(Microsecond, Some("+00:00".into()))]),
    ] {
        for fitted in &types[..2] {
            let flags = "--label y --prediction p --by code --categorical code";
            let expected = sandbox.calibrate(&retyped(&rows, "code", fitted.clone()), flags);
            assert!(expected[0] > numbers(&rows, "p")[0] + 0.05);
            for applied in &types {
                sandbox.parquet("new.parquet", &retyped(&rows, "code", applied.clone()));
                assert!(sandbox.calibrated("new.parquet") == expected, "fitted on {fitted}, applied to {applied}");
            }
        }
    }
}
