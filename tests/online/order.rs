//! `--order-by`: its types, its ties, and input that is not in order.

use arrow::{
    array::UInt32Array,
    compute::take_record_batch,
    datatypes::{DataType, TimeUnit},
};
use rand::{SeedableRng, rngs::StdRng, seq::SliceRandom};

use super::answers;
use crate::support::*;

const FLAGS: &str = "--order-by id --label y --prediction p --by shop";

#[test]
fn shuffled_rows_get_the_same_answers_in_any_memory() {
    let (sandbox, rows) = (Sandbox::new(), clicks(40_000, 1));
    let expected = answers(&sandbox, &rows, FLAGS, "calibrated");
    let mut ids: Vec<u32> = (0..40_000).collect();
    ids.shuffle(&mut StdRng::seed_from_u64(1));
    let shuffled = take_record_batch(&rows, &UInt32Array::from(ids.clone())).unwrap();
    sandbox.parquet("logs/a.parquet", &shuffled.slice(0, 35_000));
    sandbox.write("logs/b.csv", to_csv(&shuffled.slice(35_000, 5000), b','));
    for (flags, spills) in [("", false), ("--memory-limit 1M --spill-dir spill --threads 1", true)] {
        let summary = sandbox.ok(&format!("online --input logs {FLAGS} --output out --overwrite {flags}"));
        assert_eq!(summary["spilled_bytes"] != 0, spills);
        let output = sandbox.read("out");
        assert!(numbers(&output, "id").into_iter().eq(ids.iter().map(|&id| f64::from(id))));
        assert!(numbers(&output, "calibrated").into_iter().eq(ids.iter().map(|&id| expected[id as usize])));
    }
    assert!(sandbox.files("spill").is_empty());
}

#[test]
fn tied_rows_keep_the_order_of_the_input() {
    let (sandbox, rows) = (Sandbox::new(), clicks(3000, 2));
    let tied = format!("{} --memory-limit 100K", FLAGS.replace("id", "'id % 7'"));
    let untied = FLAGS.replace("id", "'id % 7 * 10000 + id'");
    assert_eq!(answers(&sandbox, &rows, &tied, "calibrated"), answers(&sandbox, &rows, &untied, "calibrated"));
}

#[test]
fn every_type_of_number_and_time_sorts_by_value() {
    let sandbox = Sandbox::new();
    let ranks = || (0..300).map(|row| row * 7 % 300 - 150);
    let rows = with(&clicks(300, 3), "id", wholes(ranks()));
    let expected = answers(&sandbox, &rows, FLAGS, "calibrated");
    let dates = retyped(&retyped(&rows, "id", DataType::Int32), "id", DataType::Date32);
    // The zone moves these times back and forth, so their text is not in order.
    let zoned = |rank: i64| {
        format!(
            "2024-01-01T{:02}:{:02}:00+0{}:00",
            (rank + 150) / 60 + rank.rem_euclid(2) * 5,
            (rank + 150) % 60,
            rank.rem_euclid(2) * 5
        )
    };
    for variant in [
        with(&rows, "id", floats(ranks().map(|rank| rank as f64 / 8.0))),
        with(&rows, "id", wholes(ranks().map(|rank| rank + (1 << 62)))),
        with(&rows, "id", texts(ranks().map(|rank| (rank + (1 << 62)).to_string()))),
        with(&rows, "id", texts(ranks().map(zoned))),
        retyped(&rows, "id", DataType::Utf8),
        retyped(&rows, "id", DataType::Timestamp(TimeUnit::Nanosecond, Some("+01:00".into()))),
        retyped(&dates, "id", DataType::Utf8),
        dates,
    ] {
        assert_eq!(answers(&sandbox, &variant, FLAGS, "calibrated"), expected, "{:?}", variant["id"].slice(0, 1));
    }
}

#[test]
fn a_date_that_could_be_misread_is_refused_with_a_mend_that_works() {
    let sandbox = Sandbox::new();
    sandbox.write("rows.csv", "day,y\n01/02/2024,1\n02/01/2024,0\n");
    let line = "online --input rows.csv --label y --output out.csv --order-by";
    let mend = "\"to_date(day, '%d/%m/%Y')\"";
    sandbox.run(&format!("{line} day")).fails(2, &["row 1", "01/02/2024", mend]);
    assert_eq!(sandbox.ok(&format!("{line} {mend}"))["state"]["last"], "'2024-02-01 00:00:00'");
    sandbox.write("rows.csv", "day,y\n2024-01-01,1\n20240102,0\n");
    sandbox.run(&format!("{line} day --overwrite")).fails(2, &["mixes numbers and times"]);
}
