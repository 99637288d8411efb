//! What the answers are worth, and what they may depend on.

use rand::{Rng, SeedableRng, rngs::StdRng};

use super::{METHODS, answers};
use crate::support::*;

#[test]
fn three_groups_keep_their_coverage_when_one_shifts() {
    let (sandbox, mut rng) = (Sandbox::new(), StdRng::seed_from_u64(1));
    let spread = |row: usize| [20.0, 40.0, if row < 30_000 { 30.0 } else { 60.0 }][row % 3];
    let labels: Vec<f64> = (0..60_000).map(|row| 100.0 + rng.random_range(0.0..spread(row))).collect();
    let rows = table([
        ("t", wholes(0..60_000)),
        ("shop", texts((0..60_000).map(|row| SHOPS[row % 3]))),
        ("y", floats(labels.clone())),
    ]);
    sandbox.parquet("rows.parquet", &rows);
    let flags = "--order-by t --label y --property quantile:0.9 --range 100,200 --by shop";
    let summary = sandbox.ok(&format!("online --input rows.parquet {flags} --output out"));
    let calibrated = numbers(&sandbox.read("out"), "calibrated");
    for (first, shop) in SHOPS.iter().enumerate() {
        let covered = mean((first..60_000).step_by(3).map(|row| f64::from(labels[row] <= calibrated[row])));
        assert!((covered - 0.9).abs() < 0.015, "{shop}: {covered}");
        let group = summary["groups"]
            .as_array()
            .unwrap()
            .iter()
            .find(|group| group["name"] == format!("shop = {shop}"))
            .unwrap();
        assert!(group["rows"] == 20_000 && (group["gap"].as_f64().unwrap() - (covered - 0.9)).abs() < 1e-9);
    }
}

#[test]
fn a_biased_prediction_is_mended_in_overlapping_groups() {
    let (sandbox, rows) = (Sandbox::new(), clicks(30_000, 1));
    let flags = "--order-by id --label y --prediction p --by shop,age --edges age=40,65";
    let (calibrated, [labels, ages, logged]) =
        (answers(&sandbox, &rows, flags, "calibrated"), ["y", "age", "p"].map(|name| numbers(&rows, name)));
    let groups: [&dyn Fn(&usize) -> bool; 3] = [&|row| row % 3 == 0, &|&row| ages[row] >= 65.0, &|_| true];
    for is_member in groups {
        let gap = |predictions: &[f64]| mean((0..30_000).filter(is_member).map(|row| predictions[row] - labels[row]));
        assert!(gap(&logged) < -0.1 && gap(&calibrated).abs() < 0.025, "{}", gap(&calibrated));
    }
    assert_ne!(answers(&sandbox, &rows, &format!("{flags} --seed 1"), "calibrated"), calibrated);
}

#[test]
fn no_answer_depends_on_its_own_label_or_a_later_one() {
    let (sandbox, rows) = (Sandbox::new(), clicks(2000, 2));
    let flags = "--order-by id --label y --prediction p --by shop,age";
    let labels = numbers(&rows, "y");
    let expected = answers(&sandbox, &rows, flags, "calibrated");
    for later in [|label: f64| 1.0 - label, |_| f64::NAN] {
        let changed = floats((0..2000).map(|row| if row < 1000 { labels[row] } else { later(labels[row]) }));
        let found = answers(&sandbox, &with(&rows, "y", changed), flags, "calibrated");
        assert!(found[..=1000] == expected[..=1000] && found != expected);
    }
}

#[test]
fn unlabelled_rows_get_an_answer_and_teach_nothing() {
    let (sandbox, rows) = (Sandbox::new(), clicks(1500, 3));
    for (flags, column) in METHODS {
        let label = flags.split(' ').nth(1).unwrap();
        let blanked = flags.replacen(&format!(" {label} "), &format!(" 'CASE WHEN id % 4 > 0 THEN {label} END' "), 1);
        let mut found = answers(&sandbox, &rows, &format!("--order-by id {blanked}"), column);
        assert!(found.iter().all(|answer| answer.is_finite()));
        let mut id = 0..;
        found.retain(|_| id.next().unwrap() % 4 > 0);
        assert_eq!(found, answers(&sandbox, &rows, &format!("--order-by id {flags} --where 'id % 4 > 0'"), column));
    }
}

#[test]
fn intervals_are_nested_bounded_and_right_for_each_key() {
    let (sandbox, mut rng) = (Sandbox::new(), StdRng::seed_from_u64(4));
    let labels: Vec<f64> = (0..20_000).map(|row| 5.0 + rng.random_range(-1.0..1.0) * [1.0, 5.0][row % 2]).collect();
    let rows = table([("t", wholes(0..20_000)), ("y", floats(labels.clone()))]);
    let flags = "--order-by t --label y --prediction 5 --range 0,10 --per 't % 2' --method bayes --coverage 0.975,0.5";
    answers(&sandbox, &rows, flags, "lower_50");
    let ends =
        ["lower_97_5", "lower_50", "upper_50", "upper_97_5"].map(|name| numbers(&sandbox.read("out.parquet"), name));
    assert!((0..20_000).all(|row| [0.0, ends[0][row], ends[1][row], ends[2][row], ends[3][row], 10.0].is_sorted()));
    for (key, (lower, upper, target)) in [0, 1].into_iter().flat_map(|key| [(key, (1, 2, 0.5)), (key, (0, 3, 0.975))]) {
        let covers = |row: usize| f64::from((ends[lower][row]..=ends[upper][row]).contains(&labels[row]));
        let covered = mean((key..20_000).step_by(2).map(covers));
        assert!((covered - target).abs() < 0.025, "{covered} for {target}");
    }
}

#[test]
fn rows_that_cannot_be_used_are_refused_or_written_with_null() {
    let sandbox = Sandbox::new();
    sandbox.write("rows.csv", "t,y,p\n1,5,4\n,5,4\n3,5,\n4,11,4\n5,,4\n");
    let line = "online --input rows.csv --order-by t --label y --prediction p --property mean --range 0,10 --levels 9 --output out.csv";
    sandbox.run(line).fails(2, &["rows.csv", "row 4", "`11` is outside --range 0,10"]);
    assert_eq!(sandbox.files(""), ["rows.csv"]);
    let summary = sandbox.ok(&format!("{line} --skip-invalid --output-prefix my_"));
    let counts = ["read", "used", "missing", "invalid"].map(|count| &summary["rows"][count]);
    assert!(counts == [5, 2, 2, 1] && summary["labelled"] == 1);
    assert_eq!(sandbox.text("out.csv"), "t,y,p,my_calibrated\n1,5,4,4.0\n,5,4,\n3,5,,\n4,11,4,\n5,,4,5.0\n");
}

#[test]
fn flags_that_do_not_go_together_are_refused_with_the_mend() {
    let sandbox = Sandbox::new();
    sandbox.parquet("rows.parquet", &clicks(10, 1));
    for (flags, words) in [
        ("", "--label is needed"),
        ("--label age --property mean", "--range LO,HI is needed"),
        ("--label age --range 0,100", "--property mean"),
        ("--label age", "is not from 0 to 1"),
        ("--label age --range 0,100 --property huber:1", "probability, mean and quantile"),
        ("--label y --coverage 0.9", "--method bayes"),
        ("--score p --range 0,1 --method bayes --by shop", "--per"),
        ("--label y --by shop --edges age=30", "not in --by"),
        ("--label y --by age --edges age=30,20", "rising"),
        ("--label y --state out/state", "outside --output"),
        ("--label y --state rows.parquet", "must be a folder"),
    ] {
        sandbox.run(&format!("online --input rows.parquet --order-by id --output out {flags}")).fails(2, &[words]);
    }
}

#[test]
fn too_many_groups_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.parquet("rows.parquet", &clicks(2000, 1));
    let flags = "--order-by id --label y --by id --categorical id --levels 10000";
    sandbox.run(&format!("online --input rows.parquet {flags} --output out")).fails(2, &["more than 1677 groups"]);
}

#[test]
fn tied_labels_keep_their_coverage_through_rounding_and_without_labels() {
    let sandbox = Sandbox::new();
    let tenths = table([("t", wholes(0..3000)), ("y", floats((0..3000).map(|row| [0.1, 0.2, 0.3][row % 3])))]);
    sandbox.parquet("tenths.parquet", &tenths);
    let summary =
        sandbox.ok("online --input tenths.parquet --order-by t --method bayes --label y --range=-3,1 --output out");
    assert!(summary["coverage"][0]["achieved"].as_f64().unwrap() > 0.9);

    let labels = (0..20_000).map(|row| if row < 10_000 { f64::from(row % 4) } else { f64::NAN });
    let rows = table([("t", wholes(0..20_000)), ("y", floats(labels))]);
    let later = answers(&sandbox, &rows, "--order-by t --label y --property quantile:0.6 --range 0,4", "calibrated");
    assert!(later[10_000..].iter().any(|&answer| answer != later[10_000]));
}
