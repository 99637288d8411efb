//! `--method auto`, `--monotone` and the smooth map, as a user meets them.

use crate::support::*;

/// The logged scores, with logits that are four times too large.
const SHARP: &str = "--label y --prediction 'power(p, 4) / (power(p, 4) + power(1 - p, 4))' --by shop,age";

#[test]
fn auto_says_what_it_chose_and_is_fitted_on_all_rows() {
    let sandbox = Sandbox::new();
    sandbox.parquet("rows.parquet", &clicks(3000, 1));
    let line = format!("fit --input rows.parquet {CLICKS} --method auto --model model.json");
    let summary = sandbox.ok(&line);
    let chosen = summary["method"].as_str().unwrap();
    assert!(
        ["span", "boost"].contains(&chosen) && sandbox.text("model.json").contains(&format!("\"kind\": \"{chosen}\""))
    );
    assert_eq!(summary["fit"]["rows"], 3000);
    let text = sandbox.run(&line).stdout;
    assert!(text.contains(&format!("auto chose {chosen}")) && text.contains("Cross-validated gain"), "{text}");
}

#[test]
fn a_model_that_is_judged_against_another_has_not_seen_the_rows() {
    let sandbox = Sandbox::with_logs();
    for method in ["span", "auto"] {
        let summary = sandbox
            .ok(&format!("fit --input logs {CLICKS} --method {method} --against expected.json --model new.json"));
        assert!(summary["cross_validation"].is_null() && summary["fit"]["rows"].as_u64().unwrap() < 15_000);
        assert!(summary["against"].is_object());
    }
}

#[test]
fn a_monotone_model_keeps_the_order_of_scores_in_apply() {
    let sandbox = Sandbox::with_logs();
    sandbox.ok(&format!("fit --input logs {SHARP} --monotone --method auto --model model.json"));
    let grid: String = (0..=20_000).map(|step| format!("north,70,{}\n", f64::from(step) / 20_000.0)).collect();
    sandbox.write("grid.csv", format!("shop,age,p\n{grid}"));
    let outputs = sandbox.calibrated("grid.csv");
    assert!(outputs.is_sorted() && outputs[4000] < outputs[6000]);

    for (flags, words) in [("--by shop --method cell", "cell"), ("--by shop,p", "--by")] {
        let line = format!("fit --input logs --label y --prediction p {flags} --monotone --model model.json");
        sandbox.run(&line).fails(2, &["--monotone", words]);
    }
}

#[test]
fn slopes_are_explained_and_reported() {
    let sandbox = Sandbox::with_logs();
    for flags in ["", "--monotone"] {
        sandbox.ok(&format!("fit --input logs {SHARP} {flags} --model model.json --report page.html"));
        assert!(sandbox.text("page.html").contains("multiply distances from"));
        let line = "explain --model model.json --input logs/0.parquet --max-rows 50";
        let (summary, outputs) = (sandbox.ok(line), sandbox.calibrated("logs/0.parquet"));
        let logit = |p: f64| (p / (1.0 - p)).ln();
        for (row, output) in summary["explained"].as_array().unwrap().iter().zip(outputs) {
            let steps = row["steps"].as_array().unwrap();
            assert!(steps.iter().all(|step| step["cause"] != "limit"), "{row}");
            let moved: f64 = steps.iter().map(|step| step["shift"].as_f64().unwrap()).sum();
            assert_eq!(row["calibrated"], output);
            assert!((logit(row["prediction"].as_f64().unwrap()) + moved - logit(output)).abs() < 1e-9);
        }
        let all_rows = summary["groups"].as_array().unwrap().iter().find(|group| group["name"] == "all rows").unwrap();
        assert!(all_rows["shifts"].as_array().unwrap().iter().all(|one| one["slope"].as_f64().unwrap() < -0.6));
        assert!(sandbox.run(line).stdout.contains("spread ×0."));
    }
}
