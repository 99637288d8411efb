//! Folders, globs, partitions and SQL.

use arrow::datatypes::DataType;

use crate::support::*;

#[test]
fn markers_are_ignored_and_compatible_schemas_merge() {
    let (sandbox, logs) = (Sandbox::new(), clicks(3000, 1));
    sandbox.parquet("all.parquet", &logs);
    sandbox.parquet("logs/a.parquet", &retyped(&logs.slice(0, 1000), "age", DataType::Int32));
    sandbox.parquet(
        "logs/deep/er/b.parquet",
        &with(&retyped(&logs.slice(1000, 1000), "age", DataType::Float64), "more", texts(["x"; 1000])),
    );
    sandbox.write("logs/c.csv", to_csv(&logs.slice(2000, 1000), b','));
    for marker in ["_SUCCESS", ".a.parquet.crc", "_temporary/0/x.parquet", "README.md"] {
        sandbox.write(&format!("logs/{marker}"), "not data");
    }
    sandbox.write("logs/empty.parquet", "");
    sandbox.write("list.txt", "logs/a.parquet\r\n\r\nlogs/deep\r\nlogs/*.csv\r\n");
    let expected = sandbox.model("all.parquet", CLICKS);
    for input in
        ["logs", "logs/", "'logs/*'", "@list.txt", "'logs/**/*.parquet' --input logs/c.csv --input logs/a.parquet"]
    {
        assert_eq!(sandbox.model(input, CLICKS), expected, "{input}");
    }
    assert_eq!(sandbox.calibrated("logs").len(), 3000);
    assert_eq!(sandbox.read("out.parquet")["more"].null_count(), 2000);
    sandbox
        .run("fit --input logs --label y --prediction p --by more --model none.json")
        .fails(2, &["a.parquet", "no column `more`"]);
}

#[test]
fn table_folders_are_refused_by_name() {
    for (bookkeeping, format) in [("_delta_log/0.json", "Delta"), ("metadata/v1.metadata.json", "Iceberg")] {
        let sandbox = Sandbox::new();
        sandbox.parquet("lake/t/data/a.parquet", &clicks(10, 1));
        sandbox.write(&format!("lake/t/{bookkeeping}"), "{}");
        for input in ["lake/t", "lake", "'lake/**/*.parquet'"] {
            sandbox.run(&format!("fit --input {input} {CLICKS} --model model.json")).fails(2, &[format, "lake/t"]);
        }
    }
}

#[test]
fn partitions_are_columns_and_where_prunes_them_unopened() {
    let sandbox = Sandbox::new();
    for (folder, rate) in [("day=9/city=New%20York", 0.8), ("day=10/city=__HIVE_DEFAULT_PARTITION__", 0.2)] {
        sandbox.parquet(
            &format!("logs/{folder}/a.parquet"),
            &table([("p", floats([0.5; 2000])), ("y", coins(2000, |_| rate))]),
        );
    }
    sandbox.write("logs/day=2/city=Oslo/a.parquet", "damaged");
    let fit = "fit --input logs --label y --prediction p --by city --model model.json";
    sandbox.run(fit).fails(2, &["day=2"]);
    assert_eq!(sandbox.ok(&format!("{fit} --where 'p > 0 AND day >= 9'"))["rows"]["used"], 4000);
    assert!(sandbox.text("model.json").contains("\"New York\"") && !sandbox.text("model.json").contains("day"));
    let outputs = sandbox.calibrated("logs --where 'day > 2'");
    assert!(outputs[0] < 0.25 && outputs[3999] > 0.75);
    assert_eq!(sandbox.read("out.parquet")["day"].data_type(), &DataType::Int64);
    sandbox.run(&format!("{fit} --where 'day > 99'")).fails(2, &["no rows"]);
}

#[test]
fn sql_sees_text_files_typed_and_divides_as_warehouses_do() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "t.csv",
        format!("Clicks,views,day,p\n{}", "1,4,2024-01-31,0.5\n0,0,2024-01-31,0.5\n3,12,2024-02-01,0.5\n".repeat(2000)),
    );
    let flags = "--label clicks/views --prediction p --where 'views > 0' --holdout-where \"day >= DATE '2024-02-01'\"";
    let summary = sandbox.ok(&format!("fit --input t.csv {flags} --model model.json"));
    assert_eq!([&summary["rows"]["read"], &summary["fit"]["rows"]], [4000, 2000]);
    assert!((sandbox.calibrated("t.csv")[0] - 0.25).abs() < 0.025);
}

#[test]
fn wrong_names_and_sql_get_their_mend() {
    let sandbox = Sandbox::new();
    sandbox.parquet("t.parquet", &clicks(100, 1));
    let deep = format!("--where '{}1 > 0'", "age + ".repeat(5000));
    for (flags, words) in [
        ("--by shpo", &["--by", "did you mean `shop`"][..]),
        ("--weight nothing", &["--weight", "the columns are `id`, `shop`"]),
        ("--where 'agee > 3'", &["did you mean `age`"]),
        ("--where 'random() < 0.5'", &["volatile"]),
        ("--where 'now() > DATE '\\''2020-01-01'\\'''", &["volatile"]),
        ("--where 'age > 3; DROP TABLE t'", &["valid SQL"]),
        ("--group old=age", &["true or false"]),
        ("--weight 'sum(age)'", &["one row at a time"]),
        ("--weight 'age - 50'", &["t.parquet", "negative"]),
        ("--weight p --weights-are counts", &["whole count"]),
        ("--by shop --categorical age", &["not in --by"]),
        ("--holdout-where false", &["no usable row"]),
        ("--summary t.parquet", &["would replace"]),
        ("--summary ./model.json", &["would replace"]),
        ("--holdout-where true", &["held out"]),
        (&deep, &["nest"]),
    ] {
        sandbox
            .run(&format!("fit --input t.parquet --label y --prediction p {flags} --model model.json"))
            .fails(2, words);
    }
    sandbox
        .run(&format!("fit --input missing.parquet {CLICKS} --model model.json"))
        .fails(2, &["missing.parquet", "no such file"]);
    sandbox.run(&format!("fit --input t.parquet {CLICKS} --model t.parquet")).fails(2, &["is input"]);
}

#[test]
fn invalid_values_stop_the_run_unless_skipped() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "p,y,w\n0.5,1,1\n1.2,0,1\n0.5,maybe,1\n0.5,0,inf\n0.5,0,\n0.5,0,2\n");
    let fit = "fit --input t.csv --label y --prediction p --weight w --holdout 0 --model model.json";
    sandbox.run(fit).fails(2, &["t.csv", "row 3", "`y`", "maybe", "--skip-invalid"]);
    let rows = &sandbox.ok(&format!("{fit} --skip-invalid"))["rows"];
    assert_eq!([&rows["used"], &rows["invalid"], &rows["missing"], &rows["skipped"]], [2, 3, 1, 4]);
}

#[test]
fn nan_is_null_in_sql_too() {
    let sandbox = Sandbox::new();
    sandbox.parquet("t.parquet", &table([("p", floats([0.5; 3])), ("y", floats([1.0, f64::NAN, -1.0]))]));
    assert_eq!(
        sandbox.ok("fit --input t.parquet --label 'y > 0' --prediction p --holdout 0 --model model.json")["rows"]["missing"],
        1
    );
}

#[test]
fn mostly_unlabelled_input_gives_the_model_of_its_labelled_rows() {
    let (sandbox, rows) = (Sandbox::new(), clicks(400_000, 1));
    let labels = numbers(&rows, "y").into_iter().enumerate().map(|(row, y)| if row % 8 == 0 { y } else { f64::NAN });
    sandbox.write("rows.parquet", to_parquet(&with(&rows, "y", floats(labels)), 100_000));
    sandbox.ok(&format!("fit --input rows.parquet {CLICKS} --model all.json"));
    sandbox.ok(&format!("fit --input rows.parquet {CLICKS} --where 'id % 8 = 0' --model labelled.json"));
    assert_eq!(sandbox.text("all.json"), sandbox.text("labelled.json"));
}

#[test]
fn coalesce_and_its_kin_fill_nulls() {
    let sandbox = Sandbox::new();
    sandbox.write("rows.csv", "p,y,n\n0.5,1,\n0.5,0,2\n0.5,1,\n");
    for call in ["coalesce(n, NULL, 7.5)", "nvl(n, 7)", "ifnull(n, 7)", "nvl2(n, 1, 7.5)"] {
        let summary = sandbox.ok(&format!("audit --input rows.csv --label y --prediction p --where '{call} > 5'"));
        assert_eq!(summary["rows"]["used"], 2);
    }
    let cast = r#"--where "arrow_cast(n, 'Float64') > 1""#;
    sandbox.run(&format!("audit --input rows.csv --label y --prediction p {cast}")).fails(2, &["use CAST"]);
}
