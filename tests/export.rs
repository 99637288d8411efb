//! What `export` writes and refuses. `tests/services/check-export` runs its SQL in real engines.

use serde_json::{Value, json};

use crate::support::*;

const DIALECTS: [&str; 5] = ["duckdb", "postgres", "bigquery", "snowflake", "spark"];

/// Writes `model.json`, with a round for each list of patches.
fn with_model(columns: Value, rounds: impl IntoIterator<Item = Vec<Value>>) -> Sandbox {
    let mut model: Value = serde_json::from_str(include_str!("fixtures/model-v1/logit.json")).unwrap();
    model["columns"] = columns;
    model["rounds"] = rounds.into_iter().map(|patches| json!({"patches": patches})).collect();
    let sandbox = Sandbox::new();
    sandbox.write("model.json", model.to_string());
    sandbox
}

fn patch(condition: Value) -> Value {
    json!({"when": [condition], "levels": [-9000, 9000], "shift": 5})
}

fn with_category(name: &str, value: &str) -> Sandbox {
    let columns = json!([{"kind": "categorical", "name": name, "values": [value]}]);
    with_model(columns, [vec![patch(json!({"column": name, "in": [value]}))]])
}

fn with_group(sql: &str) -> Sandbox {
    with_model(json!([{"kind": "group", "name": "g", "sql": sql}]), [vec![patch(json!({"group": "g"}))]])
}

fn export(sandbox: &Sandbox, dialect: &str, flags: &str) -> Finished {
    let table = if flags.contains("--table") { "" } else { "--table logs" };
    sandbox.run(&format!("export --model model.json --sql {dialect} {table} {flags}"))
}

#[track_caller]
fn assert_has(finished: Finished, piece: &str) {
    assert!(finished.stdout.contains(piece), "`{piece}` is not in: {}{}", finished.stdout, finished.stderr);
}

#[test]
fn the_sql_adds_the_columns_that_apply_adds() {
    let sandbox = Sandbox::new();
    sandbox.parquet("rows.parquet", &clicks(2000, 1));
    let sets = "--label y --class-probability '0=1 - p' --class-probability 1=p --by shop";
    for command in [
        format!("fit {CLICKS}"),
        "fit --label age --prediction 'p * 100' --by shop --property mean-variance".to_owned(),
        "conformal --label age --prediction 'p * 100' --by shop".to_owned(),
        format!("conformal {sets}"),
        "conformal --score age --method split".to_owned(),
    ] {
        sandbox.ok(&format!("{command} --input rows.parquet --model model.json"));
        let applied =
            sandbox.ok("apply --input rows.parquet --model model.json --output out --overwrite --output-prefix x_");
        for dialect in DIALECTS {
            let summary = export(&sandbox, dialect, "--output-prefix x_ --summary -").summary();
            assert_eq!(summary["columns"], applied["columns"]);
            assert_eq!(summary["sql"], export(&sandbox, dialect, "--output-prefix x_").stdout);
        }
    }
}

#[test]
fn names_and_values_stay_text() {
    let sandbox = with_category("a\"b`c", "'); \\ {{x}}");
    for (dialect, name, value) in [
        ("duckdb", r#""a""b`c""#, r"('''); \ ' || chr(123) || '' || chr(123) || 'x}}')"),
        ("postgres", r#""a""b`c""#, r"E'''); \\ \u007b\u007bx}}'"),
        ("bigquery", r#"`a"b\`c`"#, r"'\'); \\ \u007b\u007bx}}'"),
        ("snowflake", r#""a""b`c""#, r"'\'); \\ \u007b\u007bx}}'"),
        ("spark", r#"`a"b``c`"#, r"'\'); \\ \u007b\u007bx}}'"),
    ] {
        assert_has(export(&sandbox, dialect, ""), name);
        assert_has(export(&sandbox, dialect, ""), value);
    }
}

#[test]
fn names_take_the_case_that_the_engine_stores() {
    let sandbox = with_category("shop", "north");
    for (dialect, flags, piece) in [
        ("postgres", "--table Ads.Logs", r#"FROM "ads"."logs""#),
        ("postgres", r#"--table '"Ads.x"."say ""hi"""'"#, r#"FROM "Ads.x"."say ""hi""""#),
        ("postgres", "--column SHOP", r#"."SHOP""#),
        ("snowflake", "--table ads.logs", r#"FROM "ADS"."LOGS""#),
        ("snowflake", "", r#"."SHOP""#),
        ("snowflake", "--column shop", r#"."shop""#),
        ("bigquery", "--table my-project.ads.logs", "FROM `my-project`.`ads`.`logs`"),
        ("duckdb", "--table 'x; DROP TABLE y'", r#"FROM "x; DROP TABLE y""#),
        ("duckdb", "--prediction other", r#"."other""#),
    ] {
        assert_has(export(&sandbox, dialect, flags), piece);
    }
}

#[test]
fn what_a_dialect_cannot_express_is_refused_by_name() {
    let plain = || with_category("shop", "north");
    for (sandbox, dialect, flags, words) in [
        (with_group("regexp_like(shop, 'n.*')"), "duckdb", "", &["--group `g`", "regexp_like"][..]),
        (with_group("shop ~ 'n'"), "postgres", "", &["the operator ~"]),
        (with_group(r"shop LIKE 'a\_b'"), "spark", "", &["backslash"]),
        (with_group("extract(week FROM day) = 1"), "bigquery", "", &["WEEK"]),
        (with_category("shop", "a\0b"), "postgres", "", &["--by `shop`", "NUL"]),
        (with_category("${x}", "a"), "spark", "", &["cannot name"]),
        (with_category("calibrated", "a"), "duckdb", "", &["--output-prefix"]),
        (with_category("_ls0", "a"), "duckdb", "", &["rename `_ls0`"]),
        (plain(), "duckdb", "--table 'a.\"b'", &["--table"]),
        (plain(), "duckdb", "--risk-prediction r", &["fitted with one"]),
        (plain(), "oracle", "", &["duckdb, postgres, bigquery, snowflake and spark"]),
    ] {
        let refused = export(&sandbox, dialect, flags);
        refused.fails(2, words);
        assert_eq!(refused.stdout, "");
    }
}

#[test]
fn conformal_models_that_sql_cannot_hold_are_refused_by_name() {
    let sandbox = Sandbox::new();
    sandbox.parquet("rows.parquet", &clicks(500, 1));
    let sets = "--label y --class-probability '0=1 - p' --class-probability 1=p --by shop";
    for flag in ["--method adaptive", "--class-score cumulative"] {
        sandbox.ok(&format!("conformal --input rows.parquet {sets} {flag} --model model.json"));
        export(&sandbox, "duckdb", "").fails(2, &[flag, "levelset apply"]);
    }
}

fn deepest_nesting(sql: &str) -> usize {
    let step = |depth: &mut usize, c: char| {
        *depth = *depth + usize::from(c == '(') - usize::from(c == ')');
        Some(*depth)
    };
    sql.replace("CASE", "(").replace("END", ")").chars().scan(0, step).max().unwrap()
}

/// Every patch overlaps every other, so that nothing is shared or merged.
fn with_patches(rounds: usize, each: usize) -> Sandbox {
    let columns = json!([{"kind": "numeric", "name": "age", "edges": Vec::from_iter(0..100), "whole": true}]);
    let one = |at: usize| patch(json!({"column": "age", "from": at % 47, "below": 50 + at % 43}));
    with_model(columns, (0..rounds).map(|round| (0..each).map(|at| one(round * each + at)).collect()))
}

#[test]
fn two_thousand_patches_stay_short_and_shallow() {
    for (rounds, each) in [(1, 2000), (40, 50), (2000, 1)] {
        let sandbox = with_patches(rounds, each);
        for dialect in DIALECTS {
            let summary = export(&sandbox, dialect, "--summary -").summary();
            let sql = summary["sql"].as_str().unwrap();
            assert!(sql.len() < 1 << 19 && deepest_nesting(sql) < 16, "{dialect}: {}", deepest_nesting(sql));
            // Only BigQuery lacks a loop, and it says so.
            let (is_long, notes) = (sql.matches("AS (SELECT").count() > 100, summary["notes"].to_string());
            assert_eq!([is_long, notes.contains("BigQuery")], [dialect == "bigquery" && rounds == 2000; 2]);
            assert_eq!(notes.contains("jit = off"), dialect == "postgres", "{} bytes", sql.len());
        }
    }
}

#[test]
fn sql_over_a_megabyte_is_an_error_for_bigquery_and_a_warning_for_snowflake() {
    let sandbox = with_patches(10, 1500);
    export(&sandbox, "bigquery", "").fails(2, &["1 MB", "levelset apply"]);
    export(&sandbox, "snowflake", "").fails(0, &["warning", "1 MB"]);
    assert_eq!(export(&sandbox, "duckdb", "").stderr, "");
}

#[test]
fn sql_that_a_bigquery_view_cannot_hold_gets_a_warning() {
    export(&with_patches(4, 1500), "bigquery", "").fails(0, &["warning", "view", "256 K"]);
    assert_eq!(export(&with_patches(1, 1500), "bigquery", "").stderr, "");
}

#[test]
fn a_name_is_told_from_sql_and_timestamps_get_a_warning() {
    assert_has(export(&with_category("2024", "north"), "duckdb", ""), r#"."2024""#);
    assert_has(export(&with_category("hi-lo", "1"), "duckdb", ""), r#"."hi-lo""#);
    assert_has(export(&with_category("hi-lo", "1"), "duckdb", "--column hi"), r#"."lo""#);
    assert_has(export(&with_category("ts::date", "2024-01-03"), "duckdb", ""), "AS DATE)");
    let zoned = with_category("ts", "2024-01-03T15:00:00-05:00");
    assert_has(export(&zoned, "duckdb", ""), "'2024-01-03 15:00:00-05'");
    let summary = zoned.ok("export --model model.json --sql duckdb --table logs");
    assert!(summary["notes"][0].as_str().unwrap().contains("time zone"));
}
