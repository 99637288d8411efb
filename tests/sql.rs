//! Users' SQL: its limits, and arithmetic that depends on values alone.

use arrow::datatypes::DataType::{self, *};

use crate::support::*;

#[test]
fn sql_past_a_limit_is_refused_wherever_it_is_parsed() {
    let sandbox = Sandbox::new();
    sandbox.parquet("rows.parquet", &clicks(30, 1));
    sandbox.write("model.json", include_str!("fixtures/model-v1/logit.json"));
    let nested =
        |opening: &str, inner: &str, closing: &str, depth| opening.repeat(depth) + inner + &closing.repeat(depth);
    for (sql, words) in [
        (nested("not(", "age", "", 24), "nests too deep"),
        (nested("cast(", "age +", ")", 40), "nests too deep"),
        (nested("case + ", "age", "", 24), "nests too deep"),
        (nested("position(", "shop", ", shop)", 40), "nests too deep"),
        (nested("(", "p", ")", 51), "50 deep"),
        (nested("- ", "p", "", 9000), "50 deep"),
        (nested("interval ", "p", "", 7000), "50 deep"),
        (format!("cast(p as {})", nested("array<", "int", " >", 5000)), "50 deep"),
        (format!("cast(p as {})", nested("struct<a ", "int", " >", 5000)), "50 deep"),
        (nested("", "p::int", "[]", 20_000), "50 deep"),
        (nested("", "p", ".p", 20_000), "50 deep"),
        (nested("", "p", "+1", 30_000), "256 deep"),
        (nested("", "p", " + 1", 20_000), "65536 bytes"),
    ] {
        for command in [
            "audit --input rows.parquet --label y --prediction",
            "fit --input rows.parquet --label y --prediction p --model new.json --identification",
            "export --model model.json --sql duckdb --table logs --prediction",
        ] {
            sandbox.run(&format!("{command}='{sql}'")).fails(2, &[words]);
        }
    }
    let audit = |sql: String| sandbox.run(&format!("audit --input rows.parquet --label y --prediction '{sql}'"));
    audit(nested("(", "true", " between false and true)", 40)).fails(2, &["BETWEEN may nest"]);
    for within in [nested("(", "p", ")", 50), nested("abs(", "p", ")", 50), nested("", "p", " + 0", 250)] {
        audit(within).fails(0, &[]);
    }
}

/// Checks that `predicate` holds for all rows of `a` = 100, 1, 0 and `b` = 120, 127, 7, stored in each type.
#[track_caller]
fn assert_holds(predicate: &str, types: &[DataType]) {
    let sandbox = Sandbox::new();
    let rows = with(&with(&clicks(3, 1), "a", wholes([100, 1, 0])), "b", wholes([120, 127, 7]));
    for data_type in types {
        sandbox.parquet("rows.parquet", &retyped(&retyped(&rows, "a", data_type.clone()), "b", data_type.clone()));
        let summary =
            sandbox.ok(&format!("audit --input rows.parquet --label y --prediction p --where \"{predicate}\""));
        assert_eq!(summary["rows"]["read"], 3, "{data_type}: {}", summary["rows"]);
    }
}

#[test]
fn arithmetic_is_the_same_however_a_whole_number_is_stored() {
    let types = [Int64, Int8, UInt8, UInt64, Decimal128(38, 0), Decimal128(38, 9), Float64];
    let each = |sql: &str, [first, second, third]: [&str; 3]| {
        format!("{sql} = CASE id WHEN 0 THEN {first} WHEN 1 THEN {second} ELSE {third} END")
    };
    let checks = [
        each("a / b", ["100.0 / 120.0", "1.0 / 127.0", "0"]),
        each("1 / b", ["1.0 / 120.0", "1.0 / 127.0", "1.0 / 7.0"]),
        each("a * b", ["12000", "127", "0"]),
        each("a + b", ["220", "128", "7"]),
        each("a - b", ["-20", "-126", "-7"]),
        each("b % 7", ["1", "1", "0"]),
        each("log(b)", ["log(120.0)", "log(127.0)", "log(7.0)"]),
    ];
    assert_holds(&checks.join(" AND "), &types);
    assert_holds("(a & 1) = id % 2 AND length(repeat('x', a)) = a", &[Int64, Decimal128(38, 0)]);
}

#[test]
fn a_comparison_with_zero_over_zero_is_null_on_any_processor() {
    assert_holds(
        "((a / a < 2) IS NULL) = (a = 0) AND ((a / a > 2) IS NULL) = (a = 0) AND isnan(a / a) = (a = 0)",
        &[Int64],
    );
}
