//! One table, saved in every way, gives one model.

use std::io::Write;

use arrow::{datatypes::DataType, ipc::writer};

use crate::support::*;

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn every_format_and_dialect_gives_the_same_model() {
    let (sandbox, logs) = (Sandbox::new(), clicks(2000, 1));
    sandbox.parquet("clean.parquet", &logs);
    let expected = sandbox.model("clean.parquet", CLICKS);
    assert!(expected.contains("\"shift\""));

    let (csv, semicolons) = (to_csv(&logs, b','), to_csv(&logs, b';'));
    let mut json = arrow::json::LineDelimitedWriter::new(Vec::new());
    json.write(&logs).unwrap();
    let json = String::from_utf8(json.into_inner()).unwrap();
    let mut file = writer::FileWriter::try_new(Vec::new(), logs.schema_ref()).unwrap();
    let mut stream = writer::StreamWriter::try_new(Vec::new(), logs.schema_ref()).unwrap();
    file.write(&logs).and_then(|()| stream.write(&logs)).unwrap();
    let halves = [logs.slice(0, 900), logs.slice(900, 1100)].map(|half| to_csv(&half, b','));

    let variants: Vec<(&str, Vec<u8>)> = vec![
        ("groups.parquet", to_parquet(&logs, 300)),
        ("no-extension", to_parquet(&logs, 5000)),
        ("t.arrow", file.into_inner().unwrap()),
        ("t.arrows", stream.into_inner().unwrap()),
        ("t.jsonl", json.replace('\n', "\n\n").into()),
        ("t.json.gz", gzip(&json)),
        ("quoted.jsonl", json.replace("\"age\":", "\"age\":\"").replace(",\"p\"", "\",\"p\"").into()),
        ("t.csv.zst", zstd::encode_all(csv.as_bytes(), 1).unwrap()),
        ("joined.CSV.GZ", halves.iter().flat_map(|half| gzip(half)).collect()),
        ("t.tsv", to_csv(&logs, b'\t').into()),
        ("pipes.txt", to_csv(&logs, b'|').into()),
        ("reordered.csv", to_csv(&logs.project(&[4, 3, 2, 1]).unwrap(), b',').into()),
        ("windows.csv", format!("\u{feff}{}", csv.replace('\n', "\r\n")).into()),
        ("utf16.csv", format!("\u{feff}{csv}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("european.csv", format!("Klicks im Mai;;;;\n;;;;\n{};;;;\n", semicolons.replace('.', ",")).into()),
        ("title.csv", format!("Clicks, May\n\n{}", csv.replace('\n', "\n\n")).into()),
        ("hint.csv", format!("sep=;\n{semicolons}").into()),
        ("trailing.csv", csv.replace('\n', ",\n").into()),
        ("multi-index.csv", csv.replace('\n', "\n7,").replacen("id,", ",,", 1).trim_end_matches("7,").into()),
        ("padded.csv", semicolons.replace(';', "; ").into()),
    ];
    for (name, content) in variants {
        sandbox.write(name, content);
        assert_eq!(sandbox.model(name, CLICKS), expected, "{name}");
    }
}

#[test]
fn a_late_fraction_and_leading_zeros_survive() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", format!("zip,size,p,y\n{}1234,2.7,0.5,0\n", "01234,2,0.5,1\n1234,3,0.5,0\n".repeat(5000)));
    sandbox.model("t.csv", "--label y --prediction p --by zip");
    let outputs = sandbox.calibrated("t.csv");
    assert!(outputs[0] > 0.95 && outputs[1] < 0.05);
    let written = sandbox.read("out.parquet");
    assert_eq!(numbers(&written, "size")[10_000], 2.7);
    assert_eq!(&written["zip"].slice(0, 2), &texts(["01234", "1234"]));
}

#[test]
fn null_words_are_null_among_numbers_and_text_among_names() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "country,age,p,y\nNA,NA,0.5,1\nDE,31,0.5,NaN\nNA,40,N/A,1\nDE,\\N,0.5,0\n");
    let summary =
        sandbox.ok("fit --input t.csv --label y --prediction p --by country,age --holdout 0 --model model.json");
    assert_eq!([&summary["rows"]["used"], &summary["rows"]["missing"]], [2, 2]);
    assert!(
        sandbox.text("model.json").contains(r#""values":["DE","NA"]"#)
            && sandbox.text("model.json").contains(r#""numeric","name":"age""#)
    );
}

#[test]
fn what_cannot_be_read_safely_is_named() {
    let sandbox = Sandbox::new();
    let many = "5,0.5,1\n".repeat(200);
    let faults: [(&str, Vec<u8>, &[&str]); 13] = [
        ("row-names.csv", "x,p,y\n1,5,0.5,1\n2,5,0.5,0\n".into(), &["line 2", "column name"]),
        ("quote.csv", "p,y,x\n0.5,1,\"5 inch\n0.5,0,b\n".into(), &["line 2", "quote"]),
        ("quote.tsv", "p\ty\tx\n0.5\t1\t\"a\n0.5\t0\tb\"\n0.5\t0\tc\n".into(), &["line 2", "quote"]),
        ("thousands.csv", "x;p;y\n1,234;0.5;1\n987;0.5;0\n".into(), &["`x`", "1,234", "two ways"]),
        ("points.csv", "x;p;y\n1.234;0,5;1\n987;0,25;0\n".into(), &["`x`", "1.234"]),
        ("percent.csv", "x,p,y\n1,12%,1\n2,7%,0\n".into(), &["`p`", "12%"]),
        ("stray.csv", format!("x,p,y\n{many}five,0.5,1\n").into(), &["row 201", "`x`", "five", "--categorical"]),
        ("ragged.csv", format!("x,p,y\n{many}5,0.5\n").into(), &["line 202", "2 fields"]),
        ("twice.csv", "x,p,y,p\n1,0.5,1,0.2\n".into(), &["two columns", "`p`"]),
        ("latin.csv", b"x,p,y\ns\xfcd,0.5,1\n".into(), &["UTF-8"]),
        ("array.json", "[{\"x\": 1}]".into(), &["line 1", "JSON Lines"]),
        ("cut.parquet", to_parquet(&clicks(100, 1), 100)[..900].into(), &["cut short"]),
        ("cut.csv.gz", gzip(&to_csv(&clicks(1000, 1), b','))[..2000].into(), &[]),
    ];
    for (name, content, words) in faults {
        sandbox.write(name, content);
        sandbox
            .run(&format!("fit --input {name} --label y --prediction p --by x --model none.json"))
            .fails(2, &[&[name], words].concat());
    }
    assert!(!sandbox.path("none.json").exists());
}

#[test]
fn damaged_parquet_is_an_error_and_never_a_crash() {
    let (sandbox, whole) = (Sandbox::new(), to_parquet(&clicks(300, 1), 300));
    for start in (4..whole.len() - 40).step_by(whole.len() / 25) {
        let mut damaged = whole.clone();
        damaged[start..start + 32].fill(0xfe);
        sandbox.write("t.parquet", damaged);
        let run = sandbox.run(&format!("fit --input t.parquet {CLICKS} --model model.json"));
        assert!(
            matches!(run.status, Some(0 | 2)) && !run.stderr.contains("panicked") && !run.stderr.contains("bug"),
            "{}",
            run.stderr
        );
    }
}

#[test]
fn other_number_types_read_as_numbers() {
    let (sandbox, logs) = (Sandbox::new(), clicks(2000, 1));
    let expected = sandbox.calibrate(&logs, CLICKS);
    let unusual = retyped(
        &retyped(&retyped(&logs, "p", DataType::Decimal128(9, 4)), "age", DataType::Float16),
        "y",
        DataType::UInt8,
    );
    assert_eq!(sandbox.calibrate(&unusual, CLICKS), expected);
}

#[test]
fn na_among_codes_and_truth_values_is_null() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "flag,code,p,y\nTRUE,1,0.5,1\nNA,NA,0.5,0\nFalse,1,0.5,0\nTRUE,2,0.5,0\n");
    let model = sandbox.model("t.csv", "--label y --prediction p --by flag,code --categorical code");
    assert!(model.contains(r#""values":["true","false"]"#) && model.contains(r#""values":["1","2"]"#), "{model}");
}
