//! Damage is found, and what a job does not use cannot stop it.

use std::{io::Write, sync::Arc};

use arrow::{
    array::{AsArray, RecordBatch},
    datatypes::{DataType, Schema},
    ipc::{CompressionType, writer},
};

use crate::support::*;

const AUDIT: &str = "audit --label y --prediction p";

fn stream(batches: &[&RecordBatch]) -> Vec<u8> {
    let mut writer = writer::StreamWriter::try_new(Vec::new(), batches[0].schema_ref()).unwrap();
    batches.iter().for_each(|batch| writer.write(batch).unwrap());
    writer.into_inner().unwrap()
}

/// What `apply` writes for a file, under a model that reads only `p`.
fn applied(sandbox: &Sandbox, name: &str) -> RecordBatch {
    sandbox.model(name, "--label y --prediction p");
    sandbox.calibrated(name);
    sandbox.read("out.parquet")
}

#[test]
fn an_arrow_stream_that_is_cut_short_is_refused_or_warned_of() {
    let (sandbox, rows) = (Sandbox::new(), clicks(100, 1));
    let (whole, first_batch_end) = (stream(&[&rows, &rows]), stream(&[&rows]).len() - 8);
    let audit = |bytes: &[u8]| {
        sandbox.write("t.arrows", bytes);
        sandbox.run(&format!("{AUDIT} --input t.arrows"))
    };
    assert_eq!(audit(&whole).stderr, "");
    audit(&whole[..first_batch_end]).fails(0, &["t.arrows", "no end marker", "100 rows"]);
    for extra in [2, 6, 100, 1000] {
        audit(&whole[..first_batch_end + extra]).fails(2, &["t.arrows", "cut short"]);
    }
    audit(&whole.repeat(2)).fails(2, &["more follows"]);
}

#[test]
fn a_damaged_length_in_an_arrow_file_is_never_allocated() {
    let (sandbox, rows) = (Sandbox::new(), clicks(1000, 1).project(&[3, 4]).unwrap());
    for (codec, magic) in
        [(CompressionType::LZ4_FRAME, b"\x04\x22\x4d\x18"), (CompressionType::ZSTD, b"\x28\xb5\x2f\xfd")]
    {
        let options = writer::IpcWriteOptions::default().try_with_compression(Some(codec)).unwrap();
        let mut writer = writer::FileWriter::try_new_with_options(Vec::new(), rows.schema_ref(), options).unwrap();
        writer.write(&rows).unwrap();
        let whole = writer.into_inner().unwrap();
        let frame = whole.windows(4).position(|bytes| bytes == magic).unwrap();
        // The high bytes of a buffer's length, and the highest of the footer's.
        for at in [frame - 1, frame - 3, frame - 4, whole.len() - 7] {
            let mut damaged = whole.clone();
            damaged[at] ^= 4;
            sandbox.write("t.arrow", damaged);
            sandbox.run(&format!("{AUDIT} --input t.arrow")).fails(2, &["t.arrow", "damaged"]);
        }
    }
}

#[test]
fn a_parquet_page_with_a_wrong_checksum_is_refused() {
    let (sandbox, mut bytes) = (Sandbox::new(), include_bytes!("fixtures/checksums.parquet").to_vec());
    sandbox.write("t.parquet", &bytes);
    sandbox.ok(&format!("{AUDIT} --input t.parquet"));
    let value = bytes.windows(8).position(|bytes| bytes == 0.3f64.to_le_bytes()).unwrap();
    bytes[value] ^= 1;
    sandbox.write("t.parquet", bytes);
    sandbox.run(&format!("{AUDIT} --input t.parquet")).fails(2, &["t.parquet", "checksum"]);
}

#[test]
fn a_repeated_name_stops_only_a_job_that_uses_it() {
    let (sandbox, rows) = (Sandbox::new(), clicks(100, 1));
    let mut fields = rows.schema().fields().to_vec();
    fields[0] = fields[2].clone();
    let rows = RecordBatch::try_new(Arc::new(Schema::new(fields)), rows.columns().to_vec()).unwrap();
    let forms =
        [("t.parquet", to_parquet(&rows, 100)), ("t.arrows", stream(&[&rows])), ("t.csv", to_csv(&rows, b',').into())];
    for (name, content) in forms {
        sandbox.write(name, content);
        let written = applied(&sandbox, name);
        assert_eq!([&written["age"], &written["age_1"]], [rows.column(0), rows.column(2)]);
        sandbox.run(&format!("{AUDIT} --input {name} --by age")).fails(2, &["two columns", "`age`"]);
    }
    sandbox.write("joined.csv", "p,y,p,y\n0.5,1,0.5,1\np,y,p,y\n0.2,0,0.2,0\n");
    assert_eq!(sandbox.ok(&format!("{AUDIT} --input joined.csv"))["rows"]["used"], 2);
}

#[test]
fn polars_int128_is_carried_along() {
    let sandbox = Sandbox::new();
    let forms = [&include_bytes!("fixtures/int128.parquet")[..], include_bytes!("fixtures/int128.arrow")];
    for content in forms {
        sandbox.write("polars", content);
        assert_eq!(applied(&sandbox, "polars")["big"].data_type(), &DataType::FixedSizeBinary(16));
    }
}

#[test]
fn odd_json_values_are_kept() {
    let sandbox = Sandbox::new();
    let lines = [
        r#"{"p": 0.5, "y": 1, "x": NaN, "s": "a \" NaN", "tags": {}, "any": [1.50], "deep": {"n": 1, "odd": [{}]}}"#,
        r#"{"p": 0.5, "y": 0, "x": -Infinity, "tags": {}, "any": "one", "deep": {"n": 2}}"#,
        r#"{"p": 0.5, "y": 0, "x": 3, "any": {"k": 1}}"#,
    ];
    sandbox.write("t.jsonl", lines.join("\n"));
    let written = applied(&sandbox, "t.jsonl");
    assert!(written["x"].is_null(0) && numbers(&written, "x")[1..] == [f64::NEG_INFINITY, 3.0]);
    assert_eq!(&written["s"].slice(0, 1), &texts(["a \" NaN"]));
    assert_eq!(&written["tags"].slice(0, 2), &texts(["{}", "{}"]));
    assert_eq!(&written["any"], &texts(["[1.50]", "one", r#"{"k": 1}"#]));
    assert_eq!(&written["deep"].as_struct()["n"].slice(0, 2), &wholes([1, 2]));

    let keyed = |row: usize| format!("{{\"p\": 0.5, \"y\": 1, \"seen\": {{\"user{row}\": 1}}}}\n");
    sandbox.write("map.jsonl", (0..1500).map(keyed).collect::<String>());
    assert_eq!(&applied(&sandbox, "map.jsonl")["seen"].slice(7, 1), &texts([r#"{"user7": 1}"#]));
}

#[test]
fn nested_values_that_differ_between_files_are_merged() {
    let sandbox = Sandbox::new();
    sandbox.write("in/a.jsonl", r#"{"p": 0.5, "y": 1, "meta": {"a": 1, "b": null}, "tags": {}, "list": [{"n": 1}]}"#);
    sandbox.write(
        "in/b.jsonl",
        r#"{"p": 0.5, "y": 0, "meta": {"b": "x", "a": 2.5}, "tags": {"k": 1}, "list": [{"m": 2}]}"#,
    );
    let written = applied(&sandbox, "in");
    let meta = written["meta"].as_struct();
    assert_eq!([&meta["a"], &meta["b"].slice(1, 1)], [&floats([1.0, 2.5]), &texts(["x"])]);
    assert_eq!(&written["tags"], &texts(["{}", r#"{"k":1}"#]));
    let items = written["list"].as_list::<i32>().values().as_struct();
    assert!(items["m"].is_null(0) && items["n"].is_null(1) && items["m"].is_valid(1));
}

#[test]
fn text_that_is_not_utf8_stops_only_a_job_that_needs_it() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", b"p,y,title\n0.5,0,plain\n0.5,1,s\xfcd\n");
    sandbox.model("t.csv", "--label y --prediction p");
    sandbox.run(&format!("{AUDIT} --input t.csv --by title")).fails(2, &["`title`", "line 3", "UTF-8"]);
    sandbox.run("apply --input t.csv --model model.json --output out.csv").fails(2, &["`title`", "UTF-8"]);
}

#[test]
fn a_backslash_escapes_a_quote_only_where_the_standard_cannot_be_meant() {
    let sandbox = Sandbox::new();
    for (written, meant) in [
        (r#""24\" screen""#, r#"24" screen"#),
        (r#""the \"big\", red \\ one""#, r#"the "big", red \ one"#),
        (r#""24\"""#, r#"24""#),
        (r#""{\"a\":1}""#, r#"{"a":1}"#),
        (r#""C:\dir\""#, r"C:\dir\"),
        (r#""a\""b""""#, r#"a\"b""#),
        (r#"say \"hi\""#, r#"say \"hi\""#),
    ] {
        sandbox.write("t.csv", format!("p,y,title\n{}", format!("0.5,1,{written}\n0.5,0,plain\n").repeat(2)));
        assert_eq!(&applied(&sandbox, "t.csv")["title"], &texts([meant, "plain"].repeat(2)));
    }
}

#[test]
fn the_cause_of_a_missing_column_is_named() {
    let sandbox = Sandbox::new();
    for (content, cause) in [
        ("a,0.31,1\nb,0.2,0\n", "no header"),
        ("\"p\" \"y\"\n\"1\" 0.31 1\n\"2\" 0.2 0\n", "write.table"),
        ("\"p\"\t\"y\"\n\"1\"\t0.31\t1\n\"2\"\t0.2\t0\n", "row.names"),
    ] {
        sandbox.write("t.txt", content);
        sandbox.run(&format!("{AUDIT} --input t.txt --by y")).fails(2, &["t.txt", cause]);
    }
}

#[test]
fn warehouse_parts_give_the_clean_files_model() {
    let (sandbox, rows) = (Sandbox::new(), clicks(2000, 1));
    sandbox.parquet("clean.parquet", &rows);
    let csv =
        to_csv(&with(&rows, "y", texts(numbers(&rows, "y").iter().map(|&y| if y > 0.0 { "t" } else { "f" }))), b',');
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(csv.as_bytes()).unwrap();
    sandbox.write("gzip", gzip.finish().unwrap());
    sandbox.write("zstd", zstd::encode_all(csv.as_bytes(), 1).unwrap());
    sandbox.write("unpacked.csv.gz", csv);
    let expected = sandbox.model("clean.parquet", CLICKS);
    ["gzip", "zstd", "unpacked.csv.gz"].iter().for_each(|name| assert_eq!(sandbox.model(name, CLICKS), expected));
}

#[test]
fn a_probability_that_was_rounded_past_its_range_is_taken_at_the_edge() {
    let sandbox = Sandbox::new();
    let rows = |p: [f64; 3]| table([("p", floats(p)), ("y", wholes([1, 1, 0]))]);
    let rounded = rows([1f64.next_up(), 1f32.next_up().into(), -1e-16]);
    assert_eq!(sandbox.calibrate(&rounded, "--label y --prediction p"), [1.0, 1.0, 0.0]);
    sandbox.parquet("t.parquet", &rows([1.0001, 1.0, 0.0]));
    sandbox.run(&format!("{AUDIT} --input t.parquet")).fails(2, &["1.0001", "not a probability"]);
}

#[test]
fn pandas_periods_and_intervals_are_named_as_pandas_prints_them() {
    let sandbox = Sandbox::new();
    sandbox.write("t.parquet", include_bytes!("fixtures/periods.parquet"));
    let model =
        sandbox.model("t.parquet", "--label label --prediction p --by year,q,m,w,w_wed,d,h,size,share --depth 1");
    let periods = ["2024", "1969Q4", "1969-11", "2024-02-05/2024-02-11", "1969-10-30/1969-11-05", "2024-02-10"];
    for name in periods.into_iter().chain(["1969-11-03 02:00", "(0, 10]", "[0.5, 1.5)"]) {
        assert!(model.contains(&format!("\"{name}\"")), "{name} is not in {model}");
    }
    let summary = sandbox.ok("apply --input t.parquet --model model.json --output out.parquet");
    assert_eq!(summary["unseen"], serde_json::json!({}));
    assert_eq!(numbers(&sandbox.read("out.parquet"), "m"), [649.0, -2.0]);
}

#[test]
fn pandas_index_survives_files_whose_types_differ() {
    let sandbox = Sandbox::new();
    let note = r#"{"index_columns":["id"],"columns":[{"field_name":"age","numpy_type":"Int8"},{"field_name":"y","numpy_type":"Int64"}]}"#;
    for (name, data_type) in [("a", DataType::Int8), ("b", DataType::Float64)] {
        let rows = retyped(&clicks(10, 1), "age", data_type);
        let schema = Schema::clone(&rows.schema()).with_metadata([("pandas".into(), note.into())].into());
        sandbox.parquet(&format!("in/{name}.parquet"), &rows.with_schema(Arc::new(schema)).unwrap());
    }
    applied(&sandbox, "in");
    let file = std::fs::File::open(sandbox.path("out.parquet")).unwrap();
    let reader = parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
    let written = &reader.schema().metadata()["pandas"];
    assert!(written.contains(r#"["id"]"#) && written.contains("Int64") && !written.contains("Int8"), "{written}");
}

#[test]
fn a_model_that_knows_periods_by_their_numbers_keeps_its_output() {
    let sandbox = Sandbox::new();
    sandbox.write("t.parquet", include_bytes!("fixtures/periods.parquet"));
    let months = wholes((0..2000).map(|row| [649, -2][row % 2]));
    let rows = table([("m", months), ("p", floats([0.2; 2000])), ("y", coins(2000, |row| [0.8, 0.2][row % 2]))]);
    let expected = sandbox.calibrate(&rows, "--label y --prediction p --by m --categorical m")[0];
    assert!(expected > 0.7 && sandbox.calibrated("t.parquet")[0] == expected);
}

#[test]
fn a_null_marker_among_names_is_pointed_out_with_its_mend() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", format!("g,p,y\n{}", "\\N,0.5,1\na,0.5,0\n".repeat(200)));
    let fit = "fit --input t.csv --label y --prediction p --model model.json";
    sandbox.run(&format!("{fit} --by g")).fails(0, &[r#"--by "nullif(g, '\N')""#]);
    sandbox.write("t.jsonl", r#"{"g": null, "p": 0.5}"#);
    sandbox.run("apply --input t.jsonl --model model.json --output out.csv").fails(0, &["nulls will not get"]);
    assert_eq!(sandbox.run(&format!(r#"{fit} --by "nullif(g, '\\N')""#)).stderr, "");
    assert!(sandbox.calibrated("t.jsonl")[0] > 0.9);
}
