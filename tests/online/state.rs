//! `--state`: runs in a row, repeats, old rows, crashes and collisions.

use arrow::datatypes::DataType;

use super::{METHODS, answers};
use crate::support::*;

/// With rows 0 to 599 of [`clicks`] in `1.parquet`, the next 600 in `2.parquet`, and so on.
fn three_days() -> Sandbox {
    let (sandbox, rows) = (Sandbox::new(), clicks(1800, 1));
    (0..3).for_each(|day| sandbox.parquet(&format!("{}.parquet", day + 1), &rows.slice(day * 600, 600)));
    sandbox
}

fn day(day: u32, flags: &str) -> String {
    format!("online --input {day}.parquet --order-by id {flags} --state state --output out{day}.csv")
}

fn snapshot(sandbox: &Sandbox, folder: &str, number: u32) -> String {
    sandbox.text(&format!("{folder}/online-{number:08}.json"))
}

/// The state after days 1 and 2 without a fault.
fn undisturbed(sandbox: &Sandbox, flags: &str) -> String {
    sandbox.ok(&format!(
        "online --input 1.parquet --input 2.parquet --order-by id {flags} --state whole --output whole.csv"
    ));
    snapshot(sandbox, "whole", 1)
}

const FLAGS: &str = METHODS[0].0;

#[test]
fn runs_one_after_the_other_equal_one_run() {
    let rows = clicks(3000, 1);
    // One shop first appears on the last day.
    let rows = with(&rows, "shop", texts((0..3000).map(|row| SHOPS[row % if row < 2000 { 2 } else { 3 }])));
    for (flags, column) in METHODS {
        let sandbox = Sandbox::new();
        let expected = answers(&sandbox, &rows, &format!("--order-by id {flags} --state whole"), column);
        sandbox.parquet("1", &rows.slice(0, 1));
        sandbox.write("2", to_csv(&rows.slice(1, 1999), b','));
        sandbox.parquet("3", &retyped(&rows.slice(2000, 1000), "id", DataType::Float64));
        let run = |day: u32| {
            sandbox.ok(&format!("online --input {day} --order-by id {flags} --state state --output out{day}"));
            numbers(&sandbox.read(&format!("out{day}")), column)
        };
        assert_eq!([1, 2, 3].map(run).concat(), expected);
        assert_eq!(snapshot(&sandbox, "state", 3), snapshot(&sandbox, "whole", 1));
        assert_eq!(sandbox.files("state"), ["online-00000002.json", "online-00000003.json", "online-output.json"]);
    }
}

#[test]
fn repeating_the_last_run_reproduces_its_output_and_counts_nothing_twice() {
    for (flags, _) in [METHODS[0], METHODS[2]] {
        let sandbox = three_days();
        for number in [1, 2] {
            let (mut first, name) = (sandbox.ok(&day(number, flags)), format!("out{number}.csv"));
            let output = sandbox.text(&name);
            sandbox.write(&name, "stale");
            (first["state"]["repeated"], first["state"]["written"]) = (true.into(), false.into());
            assert_eq!(sandbox.ok(&day(number, flags)), first);
            assert_eq!(sandbox.text(&name), output);
        }
        assert_eq!(snapshot(&sandbox, "state", 2), undisturbed(&sandbox, flags));
        // Only a run's own output is replaced unasked.
        sandbox.run(&day(3, flags).replace("out3", "out2")).fails(2, &["--overwrite"]);
    }
}

#[test]
fn other_old_rows_are_refused_with_the_cause() {
    let sandbox = three_days();
    [1, 2].into_iter().for_each(|number| _ = sandbox.ok(&day(number, FLAGS)));
    let (state, second) = (snapshot(&sandbox, "state", 2), sandbox.read("2.parquet"));
    let refused = |rows: &_, words: &[&str]| {
        sandbox.parquet("4.parquet", rows);
        sandbox.run(&day(4, FLAGS)).fails(2, words);
        assert!(!sandbox.path("out4.csv").exists() && snapshot(&sandbox, "state", 2) == state);
    };
    refused(&sandbox.read("1.parquet"), &["older than the state", "starts at 0", "up to 1199"]);
    refused(&with(&second, "y", wholes([1; 600])), &["older than the state"]);
    refused(&with(&second, "shop", texts(["east"; 600])), &["other groups"]);
    refused(&with(&second, "id", texts(["2024-01-01"; 600])), &["numbers and times"]);
    refused(&clicks(1800, 1), &["--where: id > 1199"]);
    assert_eq!(sandbox.ok(&format!("{} --where 'id > 1199'", day(4, FLAGS)))["state"]["rows"], 1800);
}

#[test]
fn a_tie_across_runs_needs_consent_and_then_changes_nothing() {
    let sandbox = three_days();
    let tied = |line: String| line.replace("--order-by id", "--order-by 'floor(id / 5000)'");
    sandbox.ok(&tied(day(1, FLAGS)));
    sandbox.run(&tied(day(2, FLAGS))).fails(2, &["could count twice", "--allow-ties"]);
    for is_repeat in [false, true] {
        assert_eq!(sandbox.ok(&tied(day(2, FLAGS) + " --allow-ties"))["state"]["repeated"], is_repeat);
    }
    undisturbed(&sandbox, FLAGS);
    assert!(sandbox.text("whole.csv").ends_with(sandbox.text("out2.csv").split_once('\n').unwrap().1));
}

#[test]
fn rows_can_be_answered_now_and_learned_when_their_labels_come() {
    let sandbox = three_days();
    sandbox.ok(&day(1, FLAGS));
    sandbox.parquet("4.parquet", &sandbox.read("2.parquet").project(&[0, 1, 2, 3]).unwrap());
    let summary = sandbox.ok(&day(4, &FLAGS.replace("--label y", "")));
    assert!(summary["rows"]["used"] == 600 && summary["labelled"] == 0 && summary["state"]["written"] == false);
    sandbox.ok(&day(2, FLAGS));
    assert_eq!(snapshot(&sandbox, "state", 2), undisturbed(&sandbox, FLAGS));
}

#[test]
fn a_failure_between_output_and_state_loses_nothing() {
    let sandbox = three_days();
    sandbox.ok(&day(1, FLAGS));
    // A folder of the snapshot's name stops the run at its very last step.
    let obstacle = sandbox.path("state/online-00000002.json");
    std::fs::create_dir(&obstacle).unwrap();
    sandbox.run(&day(2, FLAGS)).fails(75, &["taught it nothing"]);
    std::fs::remove_dir(obstacle).unwrap();
    let published = sandbox.text("out2.csv");

    sandbox.run(&day(3, FLAGS)).fails(2, &["from 600 to 1199", "Run that one again"]);
    assert_eq!(sandbox.ok(&day(2, FLAGS))["state"]["written"], true);
    assert_eq!(sandbox.text("out2.csv"), published);
    assert_eq!(snapshot(&sandbox, "state", 2), undisturbed(&sandbox, FLAGS));
    sandbox.ok(&day(3, FLAGS));
}

/// Slow enough for each row that a signal lands while it learns.
const SLOW: &str = "--label y --by shop,age,p --depth 3 --method minimax --levels 10000";

fn learning_day_two() -> (Sandbox, Process) {
    let sandbox = three_days();
    sandbox.parquet("1.parquet", &clicks(5, 1));
    sandbox.parquet("2.parquet", &clicks(5000, 1).slice(5, 4995));
    sandbox.ok(&day(1, SLOW));
    let process = Process::start(sandbox.command(&format!("{} --log-level debug", day(2, SLOW))));
    process.logged("learning");
    (sandbox, process)
}

#[test]
fn a_killed_run_publishes_nothing_and_runs_again() {
    let (sandbox, process) = learning_day_two();
    process.kill();
    assert!(!sandbox.path("out2.csv").exists());
    assert_eq!(sandbox.ok(&day(2, SLOW))["state"]["rows"], 5000);
}

#[test]
fn sigterm_ends_a_run_with_75() {
    let (sandbox, process) = learning_day_two();
    process.signal("TERM");
    process.finish().fails(75, &["signal"]);
    assert!(!sandbox.path("out2.csv").exists());
    assert_eq!(sandbox.files("state"), ["online-00000001.json", "online-output.json"]);
}

#[test]
fn of_two_runs_on_one_state_only_the_first_to_finish_counts() {
    let (sandbox, process) = learning_day_two();
    process.signal("STOP");
    sandbox.ok(&format!("{} --where 'id < 1205'", day(3, SLOW)));
    let state = snapshot(&sandbox, "state", 2);
    process.signal("CONT");
    process.finish().fails(75, &["another run"]);
    assert!(!sandbox.path("out2.csv").exists() && snapshot(&sandbox, "state", 2) == state);
}

#[test]
fn other_flags_and_damaged_or_newer_states_are_refused() {
    let sandbox = three_days();
    sandbox.ok(&day(1, FLAGS));
    sandbox.run(&day(2, &format!("{FLAGS} --levels 50"))).fails(2, &["--levels was 100, and is now 50"]);
    sandbox.run(&day(2, METHODS[3].0)).fails(2, &["--method was \"sign-change\""]);
    let state = snapshot(&sandbox, "state", 1);
    for (content, words) in [
        (state[..state.len() / 2].to_owned(), "damaged"),
        (state.replacen("\"cells\":[[", "\"cells\":[[100,1,0.0],[", 1), "damaged"),
        (r#"{"format_version": 3}"#.to_owned(), "format version 3"),
    ] {
        sandbox.write("state/online-00000001.json", content);
        sandbox.run(&day(2, FLAGS)).fails(2, &[words]);
    }
}

#[test]
fn version_1_states_go_on_as_they_did() {
    let states = [
        (
            include_str!("../fixtures/online-v1/groups.json"),
            "--label y --prediction p --by shop,age --depth 1 --levels 9",
        ),
        (include_str!("../fixtures/online-v1/counts.json"), "--score p --range 0,1 --per shop --method bayes"),
        (
            include_str!("../fixtures/online-v1/weights.json"),
            "--score p --range 0,1 --levels 9 --method bayes-discounted",
        ),
    ];
    let field = |text: &str, at: usize| -> Vec<String> {
        text.lines().skip(1).map(|line| line.rsplit(',').nth(at).unwrap().to_owned()).collect()
    };
    for (at, (state, flags)) in states.into_iter().rev().enumerate() {
        let sandbox = Sandbox::new();
        sandbox.write("rows.csv", include_str!("../fixtures/rows.csv"));
        sandbox.write("state/online-00000001.json", state);
        sandbox.write("state/online-output.json", include_str!("../fixtures/online-v1/note.json"));
        let line = format!("online --input rows.csv --order-by age {flags} --state state --output out.csv --overwrite");
        assert_eq!(sandbox.ok(&format!("{line} --where 'age < 22'"))["state"]["repeated"], true);
        sandbox.ok(&format!("{line} --where 'age = 22'"));
        assert_eq!(field(&sandbox.text("out.csv"), 0), field(include_str!("../fixtures/online-v1/expected.csv"), at));
    }
}

#[test]
fn the_suggested_filter_keeps_exactly_the_later_rows_of_text_times() {
    let sandbox = Sandbox::new();
    let hours =
        |hours: std::ops::Range<u32>| hours.map(|hour| format!("2024-05-01 {hour:02}:00:00-05:00,{}\n", hour % 2));
    let line = "online --input rows.csv --order-by 'event time' --label y --state state --output out.csv --overwrite";
    sandbox.write("rows.csv", hours(0..10).fold("event time,y\n".to_owned(), |text, row| text + &row));
    sandbox.ok(line);
    sandbox.write("rows.csv", hours(5..20).fold("event time,y\n".to_owned(), |text, row| text + &row));
    let filter = r#"CAST("event time" AS TIMESTAMP) > '2024-05-01 14:00:00'"#;
    sandbox.run(line).fails(2, &[filter]);
    assert_eq!(sandbox.ok(&format!("{line} --where {}", shlex::try_quote(filter).unwrap()))["state"]["rows"], 20);
}

#[test]
fn new_tied_rows_may_have_the_last_runs_labels() {
    let sandbox = Sandbox::new();
    for (run, shops) in [["a", "b"], ["a", "c"], ["d", "b"]].into_iter().enumerate() {
        sandbox.write("rows.csv", format!("day,shop,y\n1,{},0\n1,{},1\n", shops[0], shops[1]));
        let flags = "--order-by day --label y --by shop --state state --allow-ties --output out.csv --overwrite";
        assert_eq!(sandbox.ok(&format!("online --input rows.csv {flags}"))["state"]["rows"], 2 * run + 2);
    }
}
