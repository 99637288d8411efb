//! `decide`, and `apply` with its model.

use super::*;

#[test]
fn workers_give_the_same_bytes() {
    let sandbox = sandbox_with(&animals(2400, 1));
    for flags in [
        format!("{LIST} --max-error 0.3 --by shop --confidence 'array_max(p)' --novelty 'z[1]'"),
        format!("{COLUMNS} --accept 0.5 --by shop"),
        "--prediction p_cat --label \"animal = 'cat'\" --min-recall 0.8".to_owned(),
    ] {
        assert_the_same_on_workers(&sandbox, &format!("decide {flags}"));
    }
}

#[test]
fn apply_gives_the_summarys_figures() {
    let sandbox = sandbox_with(&animals(4000, 1));
    for target in [
        "--max-error 0.25",
        "--accept 0.3 --by shop",
        "--costs 1,1,0.3",
        "--min-recall 0.5",
        "--accept 0.4 --novelty 'z[1]'",
    ] {
        let summary = sandbox.ok(&format!("decide --input logs {LIST} {target} --model model.json"));
        let rows = applied(&sandbox, "--input logs");
        let [decisions, labels] = ["decision", "animal"].map(|name| rows[name].as_string::<i32>());
        assert!(
            rows["abstain"].as_boolean().iter().zip(decisions).all(|(abstains, own)| abstains == Some(own.is_none()))
        );
        let errors =
            Vec::from_iter(decisions.iter().zip(labels).filter_map(|(own, label)| Some(f64::from(own? != label?))));
        assert_eq!(summary["coverage"], errors.len() as f64 / 4000.0, "{target}");
        assert!(
            (summary["error"].as_f64().unwrap() - mean(errors)).abs() < 1e-12 && summary["reached"] == true,
            "{target}"
        );
    }
}

#[test]
fn a_confidence_that_loses_takes_no_rows_with_it_and_ties_are_owned_up_to() {
    let sandbox = sandbox_with(&animals(4000, 1));
    let decide = |flags: &str| sandbox.ok(&format!("decide --input logs {LIST} {flags} --model model.json"));
    let [whole, holed] = ["id % 7", "nullif(id % 3, 0)"]
        .map(|own| decide(&format!("--max-error 0.3 --confidence 'array_max(p)' --novelty '{own}'")));
    assert_eq!([&whole["threshold"], &whole["judged_rows"]], [&holed["threshold"], &holed["judged_rows"]]);
    let tied = decide("--accept 0.5 --by shop --confidence 'CASE WHEN id % 3 = 0 THEN 1 ELSE array_max(p) END'");
    assert!(tied["notes"].to_string().contains("The share is not even"), "{}", tied["notes"]);
    sandbox.write("costs.toml", "[decide]\ncosts = [1, 1, 0.2]");
    assert!(decide("--config costs.toml --accept 0.5")["expected_cost"].is_null());
    assert_eq!(decide("--max-error 0.1 --by shop --where 'id = 1'")["reached"], false);
}

#[test]
fn a_prediction_is_flagged_as_one_or_zero() {
    let sandbox = Sandbox::new();
    sandbox.write("rows.csv", "id,p\n1,0.1\n2,0.3\n3,\n4,0.9\n");
    for (costs, expected) in [("1,4", "0,false 1,false , 1,false"), ("1,1,0.2", "0,false ,true , 1,false")] {
        sandbox.ok(&format!("decide --input rows.csv --prediction p --costs {costs} --model model.json"));
        let written = sandbox.run("apply --input rows.csv --model model.json --output -").stdout;
        assert_eq!(
            Vec::from_iter(written.lines().skip(1).map(|line| line.splitn(3, ',').last().unwrap())).join(" "),
            expected
        );
    }
}

#[test]
fn a_target_that_cannot_be_reached_is_said_to_be_so() {
    let sandbox = sandbox_with(&animals(400, 1));
    let decide = format!("decide --input logs {LIST} --max-error 0.001 --model model.json");
    let gated = sandbox.run(&format!("{decide} --gate"));
    assert!(gated.status == Some(1) && !sandbox.path("model.json").exists());
    assert!(gated.stdout.contains("cannot be reached: it takes 2995 labelled rows"), "{}", gated.stdout);
    assert_eq!(sandbox.ok(&decide)["reached"], false);
    assert_eq!(applied(&sandbox, "--input logs")["decision"].null_count(), 400);
    for (flags, words) in [
        ("--prediction p_cat", "exactly one of"),
        ("--prediction p_cat --max-error 0.1", "--label is needed"),
        ("--class-probabilities p --costs 1,2", "one cost"),
        ("--prediction p_cat --label id --min-recall 0.5", "neither 0 nor 1"),
    ] {
        sandbox.run(&format!("decide --input logs {flags} --model model.json")).fails(2, &[words]);
    }
}
