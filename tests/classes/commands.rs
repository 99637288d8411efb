//! Each command on class probabilities, and on an embedding.

use serde_json::Value;

use super::*;

const DOG: &str = "--label \"animal = 'dog'\" --prediction p_dog";

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn workers_give_the_same_bytes() {
    let sandbox = sandbox_with(&animals(2400, 1));
    for flags in [
        format!("{COLUMNS} --by shop --holdout 0.3"),
        format!("{LIST} --by shop --embedding z --method auto --time day"),
        format!("{LIST} --embedding z --method quantized"),
        format!("{DOG} --embedding z --method boost --holdout 0.2"),
    ] {
        assert_the_same_on_workers(&sandbox, &format!("fit {flags}"));
    }
    for width in ["baseline", "avx2"] {
        let fit = |more: &str| {
            sandbox.ok(&format!(
                "fit --input rows.parquet {LIST} --embedding z --method local --tolerance 1 --model m.json {more}"
            ));
            sandbox.text("m.json")
        };
        assert!(fit(&format!("--simd {width}")) == fit("") && fit("").contains("network"));
    }
}

#[test]
fn beyond_the_sample_rows_that_are_read_again_give_what_cached_rows_do() {
    let sandbox = Sandbox::new();
    sandbox.parquet("rows.parquet", &animals(140_000, 1));
    let fit = |more: &str| {
        let summary = sandbox.ok(&format!("fit --input rows.parquet {COLUMNS} --by shop --model m.json {more}"));
        assert_eq!(summary["improved"], true);
        (sandbox.text("m.json"), summary["holdout"].clone())
    };
    assert!(fit("--memory-limit 1M") == fit("") && fit("--simd baseline --threads 1") == fit(""));
}

#[test]
fn audit_compare_and_monitor_agree_with_the_applied_rows() {
    let sandbox = sandbox_with(&animals(8000, 1));
    sandbox.parquet("new.parquet", &animals(8000, 2));
    let fit =
        sandbox.ok(&format!("fit --input logs {LIST} --by shop --embedding z --model model.json --report fit.html"));
    assert_eq!(fit["classes"], serde_json::json!(NAMES));
    assert!(sandbox.text("fit.html").contains("multiply the odds of class cat"));
    let new = applied(&sandbox, "--input new.parquet");
    let [before, after] = ["p", "calibrated"].map(|column| loss(&new, column));
    assert!(after < before - 0.05);

    let audit =
        sandbox.ok("audit --input new.parquet --model model.json --tolerance 0.04 --row-id id --report audit.html");
    assert_eq!([&audit["before"]["verdict"], &audit["verdict"]], ["fail", "pass"]);
    assert!((number(&audit["loss"]) - after).abs() < 1e-6 && (number(&audit["before"]["loss"]) - before).abs() < 1e-6);
    assert!(number(&audit["lce"]) < 0.7 * number(&audit["before"]["lce"]));

    let compared = sandbox.ok("compare --input new.parquet --model model.json");
    assert_eq!(compared["outcome"], "better");
    assert!(
        [before, after].iter().zip(0..).all(|(loss, at)| (number(&compared["models"][at]["loss"]) - loss).abs() < 1e-9)
    );

    sandbox.ok(&format!("fit --input logs {LIST} --where 'id = 1' --model empty.json"));
    assert_eq!(sandbox.ok("compare --input new.parquet --model empty.json")["outcome"], "no_clear_difference");

    let watched = sandbox.ok("monitor --input new.parquet --model model.json --time day");
    assert_eq!(watched["verdict"], "pass");
    assert!((number(&watched["periods"][19]["loss"]) - loss(&new.slice(7600, 400), "calibrated")).abs() < 1e-9);
    let swapped =
        "--class-probabilities 'CASE WHEN day = 19 THEN [p_cat + 0.9 * p_eel, p_dog, 0.1 * p_eel] ELSE p END'";
    let alarms =
        sandbox.ok(&format!("monitor --input new.parquet --label animal {swapped} --classes cat,dog,eel --time day"));
    assert!(
        alarms["alarms"].as_array().unwrap().iter().any(|alarm| alarm["name"] == "likeliest class = eel"),
        "{alarms}"
    );
}

#[test]
fn a_finding_in_an_embedding_shows_its_rows_for_any_property() {
    let sandbox = sandbox_with(&animals(4000, 1));
    for flags in
        [LIST, DOG, "--label 'id % 7 + 9 * (id % 5 = 0)::INT' --prediction '3 + p_cat' --property quantile:0.5"]
    {
        let audit = sandbox.ok(&format!("audit --input logs {flags} --embedding z --row-id id --report page.html"));
        let is_cell = |group: &&Value| group["name"].as_str().unwrap().starts_with("cell(z, ");
        let found = audit["groups"].as_array().unwrap().iter().find(is_cell).unwrap();
        let ids = Vec::from_iter(found["examples"].as_array().unwrap().iter().map(|own| own["id"].as_str().unwrap()));
        assert!(ids.len() == 3 && ids.iter().all(|id| id.ends_with(['0', '5'])), "{flags}: {found}");
        assert!(sandbox.text("page.html").contains(&format!("id {}", ids[0])));
    }
}

#[test]
fn models_with_their_own_cells_are_explained_compared_and_gated() {
    let sandbox = sandbox_with(&animals(4000, 1));
    sandbox.parquet("new.parquet", &animals(4000, 2));
    for (name, seed) in [("a", 1), ("b", 2)] {
        sandbox.ok(&format!("fit --input logs {DOG} --embedding z --seed {seed} --model {name}.json"));
    }
    let both = sandbox.ok("compare --input new.parquet --model a.json --model b.json");
    for (name, at) in [("a", 1), ("b", 2)] {
        let alone = sandbox.ok(&format!("audit --input new.parquet --model {name}.json"));
        assert!((number(&both["models"][at]["loss"]) - number(&alone["loss"])).abs() < 1e-9);
    }
    assert!(sandbox.run("explain --model a.json --input new.parquet").stdout.contains("cell(z, 8)"));
    sandbox.ok("prevalence --input new.parquet --model a.json");

    sandbox.ok(&format!(
        "fit --input logs {LIST} --by shop --embedding z --time day --where 'day < 12' --model serving.json"
    ));
    let gated = sandbox.run(&format!(
        "fit --input logs {LIST} --time day --against serving.json --gate --model worse.json --summary -"
    ));
    assert_eq!(gated.status, Some(1), "{}", gated.stderr);
    assert_eq!(serde_json::from_str::<Value>(&gated.stdout).unwrap()["against"]["outcome"], "worse");
    sandbox.run("compare --input logs --model a.json --model serving.json").fails(2, &["same classes"]);
    sandbox.run("explain --model serving.json").fails(2, &["class probabilities"]);
}

#[test]
fn the_more_specific_of_a_prediction_and_class_probabilities_wins() {
    let mut sandbox = sandbox_with(&animals(400, 1));
    let has_classes =
        |sandbox: &Sandbox, line: &str| sandbox.ok(&format!("{line} --input logs")).get("classes").is_some();
    let classes = "class_probability = { cat = 'p_cat', dog = 'p_dog', eel = 'p_eel' }";
    sandbox.write("both.toml", format!("prediction = 'p_dog'\nlabel = \"animal = 'dog'\"\n{classes}"));
    sandbox.write("own.toml", format!("prediction = 'p_dog'\n[audit]\nlabel = 'animal'\n{classes}"));
    assert!(!has_classes(&sandbox, "fit --config both.toml --model model.json"));
    assert!(has_classes(&sandbox, &format!("audit --config both.toml {LIST}")));
    assert!(has_classes(&sandbox, "audit --config own.toml"));
    assert!(!has_classes(&sandbox, &format!("audit --config own.toml {DOG}")));
    sandbox.set("LEVELSET_CLASS_PROBABILITY", "cat=p_cat");
    assert!(!has_classes(&sandbox, "audit --model model.json") && !has_classes(&sandbox, "audit --config both.toml"));
}

#[test]
fn flags_that_do_not_go_together_are_refused() {
    let sandbox = sandbox_with(&animals(40, 1));
    for (flags, words) in [
        (format!("{LIST} --prediction p_dog"), "only one of"),
        (format!("{LIST} --method local"), "--embedding"),
        (format!("{DOG} --method quantized --embedding z"), "need class probabilities"),
        (format!("{LIST} --monotone"), "for one prediction"),
        (format!("{LIST} --property mean"), "leave out --property"),
        (format!("{DOG} --embedding p_cat"), "not lists"),
        (format!("{DOG} --embedding shop"), "no row has a list"),
        ("--label animal --class-probabilities p --classes a,b,a".to_owned(), "two classes are named `a`"),
    ] {
        sandbox.run(&format!("fit --input logs {flags} --model model.json")).fails(2, &[words]);
    }
}
