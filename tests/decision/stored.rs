//! Files that an earlier release wrote, and files that are damaged.

use serde_json::{Value, json};

use super::*;

fn fixture(name: &str) -> String {
    std::fs::read_to_string(format!("{}/../../tests/fixtures/decision-v1/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

const KINDS: [&str; 5] = ["threshold", "context", "label", "rank", "matching"];
const APPLY: &str = "apply --input rows.csv --model model.json --output -";

fn sandbox_for(kind: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("rows.csv", fixture("rows.csv"));
    sandbox.write("model.json", fixture(&format!("{kind}.json")));
    sandbox
}

#[test]
fn each_kind_gives_what_it_gave_and_only_apply_takes_it() {
    for kind in KINDS {
        let sandbox = sandbox_for(kind);
        let written = sandbox.run(APPLY).stdout;
        let added = written
            .lines()
            .zip(fixture("rows.csv").lines())
            .map(|(all, own)| all[own.len() + 1..].to_owned() + "\n")
            .collect::<String>();
        assert_eq!(added, fixture(&format!("{kind}.csv")), "{kind}");
        for command in
            ["explain", "export --sql duckdb --table t", "audit --input rows.csv", "prevalence --input rows.csv"]
        {
            sandbox.run(&format!("{command} --model model.json")).fails(2, &["which only `apply` takes"]);
        }
    }
}

#[test]
fn a_stored_state_goes_on_with_its_round() {
    let sandbox = sandbox_for("label");
    sandbox.write("state/labelling-00000003.json", fixture("labelling.json"));
    let command =
        "anomaly label --input rows.csv --row-id id --features a,b --score s --state state --model again.json";
    let summary = sandbox.ok(&format!("{command} --output next.csv"));
    assert_eq!((&summary["round"], &summary["labelled"]), (&3.into(), &20.into()));
    assert_eq!(sandbox.text("again.json"), fixture("label.json"));
    sandbox.write("state/labelling-00000004.json", r#"{"format_version": 2}"#);
    sandbox.run(&format!("{command} --output other.csv")).fails(2, &["upgrade levelset"]);
}

/// The pointers to all lists in a file, but only the first list of each list of lists.
fn lists(value: &Value, at: String) -> Vec<String> {
    match value {
        Value::Object(fields) => fields.iter().flat_map(|(key, own)| lists(own, format!("{at}/{key}"))).collect(),
        Value::Array(items) if !items.is_empty() => [lists(&items[0], format!("{at}/0")), vec![at]].concat(),
        _ => Vec::new(),
    }
}

/// The sandbox has the model's rows in `rows.csv`.
pub fn assert_damage_is_refused(sandbox: &Sandbox, model: &str) {
    let model: Value = serde_json::from_str(model).unwrap();
    let apply = |change: &dyn Fn(&mut Value)| {
        let mut changed = model.clone();
        change(&mut changed);
        sandbox.write("model.json", changed.to_string());
        sandbox.run(APPLY)
    };
    let newer = model["format_version"].as_u64().unwrap() + 1;
    apply(&|model| model["format_version"] = json!(newer)).fails(2, &["upgrade levelset"]);
    apply(&|model| model["more"] = json!(1)).fails(2, &["damaged"]);
    for list in lists(&model, String::new()) {
        let ended = apply(&|model| _ = model.pointer_mut(&list).unwrap().as_array_mut().unwrap().pop());
        // A model of fewer classes is sound, but does not suit the rows.
        let is_refused = ["damaged", "there are 2 classes"].iter().any(|words| ended.stderr.contains(words));
        assert!(ended.status == Some(0) || is_refused, "{} {list}: {}", model["kind"], ended.stderr);
    }
}

#[test]
fn a_damaged_or_newer_model_is_refused_and_never_a_crash() {
    KINDS.into_iter().for_each(|kind| assert_damage_is_refused(&sandbox_for(kind), &fixture(&format!("{kind}.json"))));
}
