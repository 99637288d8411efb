//! `match`, and `apply` with its model.

use super::*;

const MATCH: &str = "match --instance i --left l --right r --prediction p --label y";
const RULE: &str = "--rule 'cautious=CASE WHEN r = 0 THEN 0.7 * p ELSE p END'";

/// Instances of 2 by 3 edges, whose rows are interleaved. Predictions for the right endpoint 0 are noise.
fn edges(instances: usize) -> RecordBatch {
    let (mut rng, rows) = (StdRng::seed_from_u64(1), 0..6 * instances);
    let labels: Vec<f64> = rows.clone().map(|_| rng.random()).collect();
    table([
        ("id", wholes(rows.clone().map(|row| row as i64))),
        ("i", texts(rows.clone().map(|row| format!("trip {}", row % instances)))),
        ("l", wholes(rows.clone().map(|row| (row / instances / 3) as i64))),
        ("r", wholes(rows.clone().map(|row| (row / instances % 3) as i64))),
        ("p", floats(rows.map(|row| if (row / instances).is_multiple_of(3) { rng.random() } else { labels[row] }))),
        ("y", floats(labels)),
    ])
}

#[test]
fn apply_marks_the_best_matching_of_each_instance_under_its_calibrated_weights() {
    // There are enough edges for several batches, and with so little memory the sorts spill.
    const INSTANCES: usize = 60_000;
    let sandbox = sandbox_with(&edges(INSTANCES));
    let fit = format!("{MATCH} {RULE} --by r --input logs --where 'id % {INSTANCES} < 2000' --model model.json");
    let holdout = &sandbox.ok(&fit)["holdout"];
    assert!(holdout["instances"] == 400 && holdout["plain"]["gain"].as_f64().unwrap() > 0.02, "{holdout}");
    let rows = applied(&sandbox, "--input rows.parquet --memory-limit 100M");
    let (weights, matched) = (numbers(&rows, "calibrated"), numbers(&rows, "matched"));
    assert_eq!(numbers(&rows, "id"), Vec::from_iter((0..6 * INSTANCES).map(|row| row as f64)));
    for instance in 0..INSTANCES {
        let of = |values: &[f64], edge: usize| values[edge * INSTANCES + instance];
        let pairs = (0..3).flat_map(|a| (3..6).filter(move |&b| b != a + 3).map(move |b| (a, b)));
        let best = pairs.map(|(a, b)| of(&weights, a) + of(&weights, b)).fold(0.0, f64::max);
        let chosen = Vec::from_iter((0..6).filter(|&edge| of(&matched, edge) == 1.0));
        assert!(chosen.len() == 2 && (of(&weights, chosen[0]) + of(&weights, chosen[1]) - best).abs() < 1e-12);
    }
}

#[test]
fn workers_threads_and_the_order_of_rows_change_nothing() {
    let sandbox = sandbox_with(&edges(400));
    assert_the_same_on_workers(&sandbox, &format!("{MATCH} {RULE} --by r,l --categorical l"));
    // Every matching ties with every other.
    let chosen = |input: &str| {
        let rows = applied(&sandbox, &format!("--input {input} --prediction 0.5"));
        let ids = numbers(&rows, "id").into_iter().zip(numbers(&rows, "matched"));
        std::collections::BTreeSet::from_iter(ids.filter(|(_, matched)| *matched == 1.0).map(|(id, _)| id as u64))
    };
    assert_eq!(chosen("logs"), chosen("rows.parquet"));
}

#[test]
fn a_row_that_is_no_edge_gets_nulls_and_a_repeated_edge_is_named() {
    let sandbox = sandbox_with(&edges(400));
    sandbox.ok(&format!("{MATCH} --by l --categorical l --input logs --model model.json"));
    sandbox.write("new.csv", "i,l,r,p\na,0,1,0.9\nb,7,1,0.2\na,1,1,0.3\na,,2,0.5\na,1,2,\n");
    let summary = sandbox.ok("apply --input new.csv --model model.json --output out.parquet");
    assert_eq!((&summary["rows"]["missing"], &summary["unseen"]["l"]), (&2.into(), &1.into()));
    assert_eq!(format!("{:?}", numbers(&sandbox.read("out.parquet"), "matched")), "[1.0, 1.0, 0.0, NaN, NaN]");
    sandbox.write("more.csv", "i,l,r,p\nc,0,1,0.5\na,1,1,0.4\n");
    let twice = sandbox.run("apply --input more.csv --input new.csv --model model.json --output twice.csv");
    twice.fails(2, &["new.csv", "row 3", "repeated"]);
    sandbox.write("huge.csv", (0..2001).fold("i,l,r,p\n".to_owned(), |text, end| text + &format!("a,{end},{end},1\n")));
    sandbox.run("apply --input huge.csv --model model.json --output twice.csv").fails(2, &["too large to solve"]);
    assert!(!sandbox.path("twice.csv").exists());
}

#[test]
fn logs_that_cannot_teach_are_refused_or_noted() {
    let sandbox = sandbox_with(&edges(400));
    let command = format!("{MATCH} --input rows.parquet --model model.json");
    for (from, to, words) in [
        ("--left l", "--left 0", "is repeated"),
        ("--instance i --left l --right r", "--instance 0 --left id --right id", "too large to solve"),
        ("--label y", "--label y --where 'l = r'", "only the edges that were chosen"),
        ("--label y", "--label 'CASE WHEN l = r THEN y END'", "only the edges that were chosen"),
        ("--label y", "--label y --rule a=p --rule a=y", "two rules"),
        ("--label y", "--label y --rule a=q", "--rule"),
    ] {
        sandbox.run(&command.replace(from, to)).fails(2, &[words]);
    }
    assert!(!sandbox.path("model.json").exists());
    let notes = sandbox.ok(&command.replace("--label y", "--label 'CASE WHEN p > 0.2 THEN y END' --rule 'near=-p' --holdout 0"))["notes"].to_string();
    assert!(["biased", "`near` matches nothing", "Too few"].iter().all(|words| notes.contains(words)), "{notes}");
}

#[test]
fn a_large_log_is_sampled_by_whole_instances() {
    let sandbox = sandbox_with(&edges(180_000));
    let command = format!("{MATCH} --input logs --model model.json");
    let summary = sandbox.ok(&command);
    assert_eq!(
        (&summary["instances"], &summary["sampled_rows"]),
        (&((1 << 20) / 6).into(), &((1 << 20) / 6 * 6).into())
    );
    sandbox.run(&command.replace("--instance i", "--instance 0")).fails(2, &["has 1080000 edges", "too large"]);
}
