//! Inputs that break other conformal tools.

use super::*;

fn ranked(count: i64) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.parquet("old.parquet", &table([("s", wholes(1..=count)), ("g", wholes((0..count).map(|row| row % 2)))]));
    sandbox
}

#[test]
fn the_threshold_of_nineteen_scores_is_the_eighteenth() {
    let sandbox = ranked(19);
    for flags in ["", "--method split", "--by g"] {
        assert_eq!(calibrate(&sandbox, &format!("--score s --coverage 0.9 {flags}"))["threshold"], 18.0);
        assert_eq!(numbers(&applied(&sandbox, "old.parquet"), "threshold"), [18.0; 19]);
    }
}

#[test]
fn eighteen_scores_are_too_few_for_95_percent() {
    let sandbox = ranked(18);
    for method in ["multivalid", "split", "replicable", "adaptive"] {
        let line = format!(
            "conformal --input old.parquet --score s --by g --coverage 0.95 --method {method} --model model.json"
        );
        sandbox.run(&line).fails(2, &["too little data", "at least 19"]);
        assert!(!sandbox.path("model.json").exists());
    }
}

#[test]
fn heavily_tied_scores_are_still_covered() {
    // 0.7 − 0.1 rounds down, and so does 0.1 plus that.
    let label = |row: usize| if row % 20 < 5 + 4 * (row % 3) { 0.1 } else { [0.3, 0.7, 2.9][row % 3] };
    let (sandbox, base) = (Sandbox::new(), visits(3000, 1));
    sandbox.parquet("old.parquet", &with(&with(&base, "p", floats([0.1; 3000])), "y", floats((0..3000).map(label))));
    for method in ["multivalid", "split", "replicable", "adaptive"] {
        calibrate(&sandbox, &format!("{INTERVALS} --method {method}"));
        let shares = by_shop(&covered(&applied(&sandbox, "old.parquet")));
        assert!(shares.iter().all(|&share| share >= 0.9), "{method}: {shares:?}");
    }
}

#[test]
fn a_group_without_calibration_rows_gets_the_marginal_answer_and_a_count() {
    let sandbox = with_visits(9000);
    sandbox.parquet("unseen.parquet", &with(&visits(5, 3), "shop", texts(["east"; 5])));
    let marginal = calibrate(&sandbox, &format!("{INTERVALS} --method split"))["threshold"].as_f64().unwrap();
    for method in ["multivalid", "adaptive"] {
        let summary = calibrate(&sandbox, &format!("{INTERVALS} --method {method} --group \"east=shop = 'east'\""));
        assert_eq!(summary["notes"][0], "No calibration row is in group `east`, so its coverage is unknown.");
        let summary = sandbox.ok("apply --input unseen.parquet --model model.json --output out.parquet --overwrite");
        assert_eq!(summary["unseen"]["shop"], 5);
        let widths = half_widths(&sandbox.read("out.parquet"));
        assert!(widths.iter().all(|width| (width / marginal - 1.0).abs() < 0.05), "{method}: {widths:?}, {marginal}");
    }
}

#[test]
fn bounds_never_cross() {
    // Two shops are predicted perfectly, so their corrections push the threshold down as far as it goes.
    let (sandbox, base) = (Sandbox::new(), visits(6000, 1));
    let (centres, labels) = (numbers(&base, "p"), numbers(&base, "y"));
    sandbox.parquet(
        "old.parquet",
        &with(&base, "y", floats((0..6000).map(|row| if row % 3 < 2 { centres[row] } else { labels[row] }))),
    );
    calibrate(&sandbox, &format!("{INTERVALS} --range 0,30"));
    let is_ordered = |output: &RecordBatch| half_widths(output).iter().all(|&width| width >= 0.0);
    let output = applied(&sandbox, "old.parquet");
    assert!(is_ordered(&output) && by_shop(&covered(&output)).iter().all(|&share| share > 0.87));

    sandbox.parquet("far.parquet", &with(&visits(6, 2), "p", floats([-50.0, -50.0, -50.0, 90.0, 90.0, 29.0])));
    let output = applied(&sandbox, "far.parquet");
    let ends = [numbers(&output, "lower"), numbers(&output, "upper")].concat();
    assert!(is_ordered(&output) && ends.iter().all(|end| (0.0..=30.0).contains(end)), "{ends:?}");
    assert_eq!(ends[11], 30.0);
}
