use std::sync::Arc;

use arrow::{
    array::{Date32Array, Date64Array, Float64Array, ListArray, RecordBatch, TimestampMillisecondArray},
    datatypes::{DataType, Int32Type},
};
use parquet::{
    arrow::{ArrowWriter, arrow_reader::ParquetRecordBatchReaderBuilder},
    basic::{Compression, LogicalType},
    file::properties::WriterProperties,
};

use crate::support::*;

const APPLY: &str = "apply --model expected.json";

#[test]
fn every_row_and_column_keeps_its_type() {
    let sandbox = Sandbox::with_logs();
    let lists = ListArray::from_iter_primitive::<Int32Type, _, _>([Some(vec![Some(1), None]), None, Some(vec![])]);
    let times = TimestampMillisecondArray::from(vec![0, 1, 2]).with_timezone("Europe/Oslo");
    let new = with(&with(&clicks(3, 2), "tags", Arc::new(lists)), "at", Arc::new(times));
    let new = with(&new, "p", Arc::new(Float64Array::from(vec![Some(0.2), None, Some(f64::NAN)])));
    let new = retyped(&retyped(&new, "shop", DataType::LargeUtf8), "id", DataType::Decimal128(12, 2))
        .project(&[0, 1, 2, 3, 5, 6])
        .unwrap();
    sandbox.parquet("new.parquet", &new);
    for output in ["out", "out.parquet"] {
        let summary = sandbox.ok(&format!("{APPLY} --input new.parquet --output {output}"));
        assert_eq!([&summary["rows"]["read"], &summary["rows"]["skipped"]], [3, 2]);
        let written = sandbox.read(output);
        assert_eq!(written.columns()[..6], *new.columns());
        assert!(numbers(&written, "calibrated")[0] > 0.3);
        assert_eq!(written["calibrated"].null_count(), 2);
    }
    sandbox.run(&format!("{APPLY} --input new.parquet --output out.csv")).fails(2, &["`tags`", "Parquet"]);
}

#[test]
fn columns_that_are_copied_equal_those_that_are_encoded_again() {
    let sandbox = Sandbox::with_logs();
    let rows = clicks(100_000, 2);
    let lists = ListArray::from_iter_primitive::<Int32Type, _, _>((0..100_000).map(|row| Some([Some(row), None])));
    let rows = with(&with(&rows, "tags", Arc::new(lists)), "last", wholes(0..100_000));
    sandbox.write("new/day=1/a.parquet", to_parquet(&rows, 40_001));
    // Another order of columns, and a narrower type.
    let other = retyped(&rows.slice(0, 50), "id", DataType::Int32).project(&[6, 5, 4, 3, 2, 1, 0]).unwrap();
    sandbox.parquet("new/day=2/b.parquet", &other);
    sandbox.ok(&format!("{APPLY} --input new --output copied.parquet"));
    sandbox.ok(&format!("{APPLY} --input new --output encoded.parquet --where 'id >= 0'"));
    assert_eq!(sandbox.read("copied.parquet"), sandbox.read("encoded.parquet"));

    // The input is not compressed, and what `apply` encodes is.
    let file = std::fs::File::open(sandbox.path("copied.parquet")).unwrap();
    let footer = ParquetRecordBatchReaderBuilder::try_new(file).unwrap().metadata().clone();
    let encoded = |group: usize| {
        let columns = footer.row_group(group).columns().iter();
        let compressed = columns.filter(|column| column.compression() == Compression::SNAPPY);
        compressed.map(|column| column.column_path().parts()[0].as_str()).collect::<Vec<_>>()
    };
    assert_eq!(encoded(2), ["tags", "day", "calibrated"]);
    assert_eq!(encoded(3), ["id", "tags", "day", "calibrated"]);
}

#[test]
fn a_column_forbids_nulls_only_if_every_file_does() {
    let sandbox = Sandbox::with_logs();
    let rows = clicks(50, 2);
    let declared = |required: &[&str]| {
        let column = |name| (name, rows[name].clone(), !required.contains(&name));
        RecordBatch::try_from_iter_with_nullable(["id", "shop", "age", "p"].map(column)).unwrap()
    };
    sandbox.parquet("new/a.parquet", &declared(&["id", "age"]));
    sandbox.parquet("new/b.parquet", &declared(&["id", "p"]));
    sandbox.ok(&format!("{APPLY} --input new --output out.parquet"));
    let written = sandbox.read("out.parquet");
    let required = written.schema_ref().fields().iter().filter(|field| !field.is_nullable());
    assert_eq!(required.map(|field| field.name()).collect::<Vec<_>>(), ["id"]);
    assert_eq!(written.slice(50, 50).columns()[..4], rows.columns()[..4]);
}

#[test]
fn one_file_and_a_folder_hold_the_same_rows_in_order() {
    let sandbox = Sandbox::with_logs();
    for output in ["out", "out.parquet", "out.csv"] {
        sandbox.ok(&format!("{APPLY} --input logs --output {output} --threads 3"));
    }
    assert_eq!(numbers(&sandbox.read("out"), "id"), (0..18_000).map(f64::from).collect::<Vec<_>>());
    assert_eq!(sandbox.read("out"), sandbox.read("out.parquet"));
    assert_eq!(sandbox.text("out.csv"), to_csv(&sandbox.read("out"), b','));
    assert_eq!(sandbox.files("out")[..2], ["_SUCCESS", "_manifest.json"]);
    assert!(sandbox.files("").iter().all(|file| !file.contains("staging")));
}

#[test]
fn csv_text_is_written_as_it_was_read() {
    let sandbox = Sandbox::with_logs();
    sandbox.write("new.csv", "note,shop,age,p,price\n\"a \"\"b\"\"\nc\",north,NA,,1.50\n");
    sandbox.ok(&format!("{APPLY} --input new.csv --output out.csv"));
    assert_eq!(sandbox.text("out.csv"), "note,shop,age,p,price,calibrated\n\"a \"\"b\"\"\nc\",north,NA,,1.50,\n");
}

#[test]
fn output_is_replaced_only_on_request_and_only_by_success() {
    let sandbox = Sandbox::with_logs();
    sandbox.write("bad/a.csv", to_csv(&clicks(50, 1), b','));
    sandbox.write("bad/b.csv", "id,shop,age,p,y\n1,north,30,7,1\n");
    for output in ["out", "out.parquet"] {
        sandbox.ok(&format!("{APPLY} --input logs --output {output}"));
        let before = sandbox.files("");
        sandbox.run(&format!("{APPLY} --input logs --output {output}")).fails(2, &["--overwrite"]);
        sandbox.run(&format!("{APPLY} --input bad --output {output} --overwrite")).fails(2, &["b.csv", "`7`"]);
        sandbox.run(&format!("{APPLY} --input bad --output new-{output}")).fails(2, &["b.csv"]);
        assert_eq!(sandbox.files(""), before);
        assert_eq!(sandbox.read(output).num_rows(), 18_000);
        sandbox.ok(&format!("{APPLY} --input bad --output {output} --overwrite --skip-invalid"));
        assert_eq!((sandbox.read(output).num_rows(), sandbox.read(output)["calibrated"].null_count()), (51, 1));
    }
}

#[test]
fn input_and_strangers_files_are_never_removed() {
    let sandbox = Sandbox::with_logs();
    std::os::unix::fs::symlink(sandbox.path("logs"), sandbox.path("alias")).unwrap();
    sandbox.write("home/thesis.tex", "years of work");
    let before = sandbox.files("");
    for output in ["logs", "logs/0.parquet", "alias", "home/../logs", "."] {
        sandbox.run(&format!("{APPLY} --input logs --output {output} --overwrite")).fails(2, &["which this job reads"]);
    }
    sandbox.run(&format!("{APPLY} --input logs --output home --overwrite")).fails(2, &["thesis.tex"]);
    assert_eq!(sandbox.files(""), before);
    sandbox.write("out/.env", "kept");
    (0..2).for_each(|_| _ = sandbox.ok(&format!("{APPLY} --input logs --output out --overwrite")));
    assert_eq!(sandbox.text("out/.env"), "kept");
}

#[test]
fn a_clash_of_names_needs_a_prefix() {
    let sandbox = Sandbox::with_logs();
    sandbox.ok(&format!("{APPLY} --input logs --output once"));
    sandbox.run(&format!("{APPLY} --input once --output twice")).fails(2, &["`calibrated`", "--output-prefix"]);
    sandbox.ok(&format!("{APPLY} --input once --output twice --output-prefix new_"));
    assert_eq!(numbers(&sandbox.read("twice"), "new_calibrated"), numbers(&sandbox.read("once"), "calibrated"));
}

#[test]
fn partition_values_stay_inside_their_folder_names() {
    let sandbox = Sandbox::with_logs();
    sandbox.write("new.csv", "shop,age,p\n../../x,30,0.2\n,30,0.2\nNULL,30,0.2\nnorth,30,0.2\n");
    sandbox.ok(&format!("{APPLY} --input new.csv --output out --partition-by shop"));
    let folders: Vec<_> =
        sandbox.files("out").iter().filter_map(|file| Some(file.split_once('/')?.0.to_owned())).collect();
    assert_eq!(folders, ["shop=%4EULL", "shop=..%2F..%2Fx", "shop=__HIVE_DEFAULT_PARTITION__", "shop=north"]);
    sandbox.ok(&format!("{APPLY} --input out --output again.parquet --output-prefix new_"));
    assert_eq!(
        numbers(&sandbox.read("again.parquet"), "new_calibrated"),
        numbers(&sandbox.read("again.parquet"), "calibrated")
    );
}

#[test]
fn lists_and_long_ids_are_not_taken_for_fractions() {
    let sandbox = Sandbox::with_logs();
    sandbox.write("new.csv", "shop,age,p,tags\nnorth,30,0.2,\"3,10\"\n");
    sandbox.write("new.jsonl", r#"{"shop": "north", "age": 30, "p": 0.2, "tags": 9223372036854775809}"#);
    for (input, tags) in [("new.csv", "3,10"), ("new.jsonl", "9223372036854775809")] {
        sandbox.calibrated_by("expected.json", input);
        assert_eq!(&sandbox.read("out.parquet")["tags"], &texts([tags]));
    }
}

#[test]
fn what_spark_and_pandas_write_comes_back_whole() {
    let sandbox = Sandbox::with_logs();
    sandbox.write("spark.parquet", include_bytes!("fixtures/int96.parquet"));
    sandbox.calibrated_by("expected.json", "spark.parquet");
    assert!(to_csv(&sandbox.read("out.parquet"), b',').contains("9999-12-31T00:00:00"));

    sandbox.write("pandas.parquet", include_bytes!("fixtures/pandas.parquet"));
    sandbox.calibrated_by("expected.json", "pandas.parquet");
    assert_eq!(numbers(&sandbox.read("out.parquet"), "flag"), [1.0, 0.0]);
    let written =
        ParquetRecordBatchReaderBuilder::try_new(std::fs::File::open(sandbox.path("out.parquet")).unwrap()).unwrap();
    assert!(written.schema().metadata()["pandas"].contains("index_columns"));
}

/// What each leaf of a Parquet file is declared to hold.
fn declared_types(sandbox: &Sandbox, name: &str) -> Vec<Option<LogicalType>> {
    let reader = ParquetRecordBatchReaderBuilder::try_new(std::fs::File::open(sandbox.path(name)).unwrap()).unwrap();
    reader.parquet_schema().columns().iter().map(|leaf| leaf.logical_type_ref().cloned()).collect()
}

#[test]
fn uuids_json_and_zoned_times_keep_their_types() {
    let sandbox = Sandbox::with_logs();
    sandbox.write("new/a.parquet", include_bytes!("fixtures/duckdb.parquet"));
    let declared = declared_types(&sandbox, "new/a.parquet");
    assert_eq!(declared[3..6], [LogicalType::Uuid, LogicalType::Uuid, LogicalType::Json].map(Some));
    for flags in ["", "--where 'age > 0'"] {
        sandbox.ok(&format!("{APPLY} --input new --output out.parquet --overwrite {flags}"));
        assert_eq!(declared_types(&sandbox, "out.parquet")[3..7], declared[3..]);
        assert_eq!(sandbox.read("out.parquet").columns()[..7], *sandbox.read("new/a.parquet").columns());
    }

    sandbox.write("new/b.csv", "shop,age,p,extra\nnorth,30,0.2,not json\n");
    sandbox.ok(&format!("{APPLY} --input new --output out.parquet --overwrite"));
    let written = declared_types(&sandbox, "out.parquet");
    assert_eq!([&written[3], &written[5]], [&Some(LogicalType::Uuid), &Some(LogicalType::String)]);
}

#[test]
fn dates_that_arrow_counts_in_milliseconds_stay_dates() {
    let sandbox = Sandbox::with_logs();
    let rows = with(&clicks(2, 2), "day", Arc::new(Date64Array::from(vec![0, 86_400_000])));
    // As pyarrow stores them: in days.
    let properties = WriterProperties::builder().set_coerce_types(true).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), Some(properties)).unwrap();
    writer.write(&rows).unwrap();
    sandbox.write("new.parquet", writer.into_inner().unwrap());
    sandbox.calibrated_by("expected.json", "new.parquet");
    assert_eq!(declared_types(&sandbox, "out.parquet")[5], Some(LogicalType::Date));
    assert_eq!(sandbox.read("out.parquet")["day"].as_ref(), &Date32Array::from(vec![0, 1]));
}
