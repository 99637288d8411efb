//! `--report`. How the page behaves in a browser is tested by `tests/services/check-report`.

use crate::support::*;

#[test]
fn a_fits_page_tells_its_story_and_changes_no_model() {
    let sandbox = Sandbox::with_logs();
    let summary = sandbox.ok(&format!("fit --input logs {CLICKS} --model model.json --report fit.html"));
    assert_eq!(sandbox.text("model.json"), sandbox.text("expected.json"));
    let page = sandbox.text("fit.html");
    let loss = format!("to {:.5}", summary["holdout"]["loss_after"].as_f64().unwrap());
    for words in [&loss, "Audit before: fail", "shop = north", "raise the odds", "Loss by round", "18,000"] {
        assert!(page.contains(words), "`{words}` is missing");
    }
    assert!(!page.contains("://"));
}

#[test]
fn a_boost_fits_page_shows_its_updates_and_columns() {
    let sandbox = Sandbox::with_logs();
    let summary = sandbox.ok(&format!("fit --input logs {CLICKS} --method boost --model model.json --report fit.html"));
    let page = sandbox.text("fit.html");
    let updates = page.split_once("Size of each round").unwrap().1.split_once("</figure>").unwrap().0;
    assert_eq!(updates.matches("<circle").count(), summary["rounds"].as_array().unwrap().len() - 1);
    assert_eq!(updates.contains("not falling"), summary["updates_are_falling"] == false);
    let first = &summary["column_importance"][0];
    let share = format!("{:.1}%", 100.0 * first["share"].as_f64().unwrap());
    let columns = page.split_once("Columns that mattered").unwrap().1;
    assert!(columns.contains(&share) && columns.contains(first["column"].as_str().unwrap()));

    let mended = sandbox.ok("audit --input logs --model model.json --tolerance 10%");
    assert_eq!([&mended["verdict"], &mended["before"]["verdict"]], ["pass", "fail"]);
}

#[test]
fn every_method_and_pair_has_a_page() {
    let sandbox = Sandbox::with_logs();
    for (flags, words) in [
        ("--method cell --levels 10 --alpha 1e-3", "raise the prediction by"),
        ("--property mean-variance --split-by id", "The variance, given the first part"),
        ("--property quantile:0.5 --holdout 0", "share of labels at or under"),
        ("--tolerance 0.9 --gate", "The model changes nothing."),
    ] {
        sandbox.run(&format!("fit --input logs {CLICKS} {flags} --model model.json --report fit.html"));
        let page = sandbox.text("fit.html");
        assert!(page.contains(words) && !page.contains("NaN"), "{flags}");
    }
}

#[test]
fn users_text_stays_text_and_the_page_stays_small() {
    let sandbox = Sandbox::new();
    let odd = |code: usize| format!("<script>{code}'); DROP TABLE\u{1b}[2J=1+1{}", "<\"&".repeat(700));
    let logs = table([
        ("<b>", texts((0..30_000).map(|row| odd(row % 30)))),
        ("<i>", texts((0..30_000).map(|row| odd(row / 30 % 30)))),
        ("p", floats((0..30_000).map(|row| 0.4 + f64::from(row % 97) / 500.0))),
        ("y", floats((0..30_000).map(|row| f64::from((row % 30) * (row / 30 % 30) % 7)))),
    ]);
    sandbox.parquet("logs.parquet", &logs);
    let flags = "--label y --prediction p --by '<b>,<i>' --property mean-variance --risk-prediction p";
    let finished = sandbox.run(&format!("audit --input logs.parquet {flags} --report audit.html"));
    assert!(finished.status == Some(0) && finished.stdout.contains("<script>") && !finished.stdout.contains('\u{1b}'));
    let page = sandbox.text("audit.html");
    assert_eq!([page.matches("<script>").count(), page.matches("<i>").count()], [1, 0]);
    assert!(page.contains("&#60;script&#62;") && page.matches("<tr class=\"line\">").count() == 200);
    assert!(page.len() < 3_000_000, "{} bytes", page.len());
}

#[test]
fn a_report_replaces_only_a_page() {
    let sandbox = Sandbox::with_logs();
    for target in ["logs/0.parquet", "expected.json", "-", "same.html --summary same.html"] {
        sandbox.run(&format!("audit --input logs {CLICKS} --report {target}")).fails(2, &["--report"]);
    }
    sandbox.run(&format!("fit --input logs {CLICKS} --model new.json --report new.json")).fails(2, &["--report"]);
    for _ in 0..2 {
        sandbox.ok("audit --input logs --model expected.json --report latest");
    }
    assert!(sandbox.text("latest").contains("Before the model: fail."));
}
