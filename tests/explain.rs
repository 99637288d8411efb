//! `explain`, against what `apply` writes and what the data were made with.

use serde_json::Value;

use crate::support::*;

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn each_path_ends_where_apply_does_and_its_shifts_add_up() {
    let sandbox = Sandbox::new();
    sandbox.parquet("rows.parquet", &clicks(4000, 1));
    for flags in [
        CLICKS.to_owned(),
        format!("{CLICKS} --method boost"),
        format!("{CLICKS} --method cell --levels 20 --alpha 0.002"),
        "--label 'age * (1 + 20 * y)' --prediction age --property mean --by shop,p".to_owned(),
        "--label 'age + 30 * y' --prediction age --property mean-variance --link identity --by shop".to_owned(),
    ] {
        sandbox.model("rows.parquet", &flags);
        let written = sandbox.calibrated("rows.parquet");
        let summary = sandbox.ok("explain --model model.json --input rows.parquet --max-rows 300");
        let link = |value: f64| match summary["link"].as_str().unwrap() {
            "logit" => (value / (1.0 - value)).ln(),
            "log" => value.ln(),
            _ => value,
        };
        assert_eq!(list(&summary["explained"]).len(), 300);
        let mut moved = 0;
        for (at, path) in list(&summary["explained"]).iter().enumerate() {
            assert_eq!((&path["row"], number(&path["calibrated"])), (&(at + 1).into(), written[at]), "{flags}");
            assert_eq!(path["values"]["shop"], SHOPS[at % 3]);
            let own = list(&path["steps"]).iter().filter(|step| step["part"].is_null());
            let shifts: f64 = own.map(|step| number(&step["shift"])).sum();
            let whole = link(written[at]) - link(number(&path["prediction"]));
            assert!((shifts - whole).abs() < 0.01, "{flags}: {path}");
            moved += usize::from(whole != 0.0);
            // If a patch were missed or listed in vain, the difference would be put down to the limit.
            let is_limited = list(&path["steps"]).iter().any(|step| step["cause"] == "limit");
            assert!(!is_limited || summary["link"] == "log", "{flags}: {path}");
        }
        assert!(moved > 100, "{flags}");
    }
}

#[test]
fn it_finds_the_planted_faults_and_says_the_same_on_workers() {
    let sandbox = Sandbox::with_logs();
    let alone = sandbox.ok("explain --model expected.json");
    let north = list(&alone["groups"]).iter().find(|group| group["name"] == "shop = north").unwrap();
    assert!(list(&north["shifts"]).iter().all(|one| number(&one["shift"]) > 0.5) && north["row_share"].is_null());
    assert!(list(&alone["explained"]).is_empty() && alone["rows"].is_null());

    let line = "explain --model expected.json --input logs";
    let summary = sandbox.ok(line);
    let first = &summary["groups"][0];
    assert!(first["name"] == "shop = north" && (number(&first["row_share"]) - 1.0 / 3.0).abs() < 0.02, "{first}");
    let shares: Vec<f64> = list(&summary["columns"]).iter().map(|column| number(&column["share"])).collect();
    assert!(summary["columns"][0]["column"] == "shop" && (shares.iter().sum::<f64>() - 1.0).abs() < 1e-9);

    let workers = [Worker::start(&sandbox, ""), Worker::start(&sandbox, "")];
    let mut shared = sandbox.ok(&format!("{line} --workers {},{}", workers[0].address, workers[1].address));
    assert_eq!(shared.as_object_mut().unwrap().shift_remove("workers").unwrap()["used"], 2);
    assert_eq!(shared, summary);

    let text = sandbox.run(&format!("{line} --where 'id = 3003'")).stdout;
    assert!(
        text.contains("Row 4 of 1.parquet") && text.contains("shop = north") && text.contains("calibrated"),
        "{text}"
    );
}

#[test]
fn empty_models_odd_rows_and_conformal_models_are_met_with_words() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", format!("g,p,y\n,,1\n{}", "\u{1b}[2J,0.5,0\n,0.5,1\n".repeat(200)));
    sandbox.model("t.csv", "--label y --prediction p");
    let text = sandbox.run("explain --model model.json --input t.csv").stdout;
    assert!(text.contains("no patch") && text.contains("stays at 0.5") && text.contains("skipped 1"), "{text}");
    sandbox.model("t.csv", "--label y --prediction p --by g");
    let text = sandbox.run("explain --model model.json --input t.csv").stdout;
    assert!(text.contains("g = null") && text.contains("[2J") && !text.contains('\u{1b}'), "{text}");
    sandbox.run("explain --model model.json --input t.csv --where 'y > 1'").fails(2, &["no rows"]);
    sandbox.run("explain --model model.json --input t.csv --where 'p IS NULL'").fails(2, &["lacks a prediction"]);
    sandbox.write("split.json", include_str!("fixtures/conformal-v1/split.json"));
    sandbox.run("explain --model split.json").fails(2, &["conformal", "audit"]);
}
