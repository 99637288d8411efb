//! Labels that come late, or never: `--label-time`, and `--row-id` with `--labels`.

use arrow::array::{Float64Array, RecordBatch};

use super::{METHODS, answers};
use crate::support::*;

const FLAGS: &str = METHODS[0].0;
const DAY: usize = 500;

fn without_labels(rows: &RecordBatch) -> RecordBatch {
    with(rows, "y", std::sync::Arc::new(Float64Array::new_null(rows.num_rows())))
}

fn snapshot(sandbox: &Sandbox, folder: &str, number: usize) -> String {
    sandbox.text(&format!("{folder}/online-{number:08}.json"))
}

#[test]
fn a_label_changes_no_answer_before_its_time() {
    let (sandbox, rows) = (Sandbox::new(), clicks(2000, 1));
    // From row 1000 on the labels are others, and they are known 300 rows later.
    let other = |name: &str, value: f64| {
        floats(numbers(&rows, name).into_iter().enumerate().map(|(row, own)| if row < 1000 { own } else { value }))
    };
    for (flags, column, changed) in [
        (FLAGS, "calibrated", with(&rows, "y", other("y", 1.0))),
        ("--label age --range 0,100 --method bayes", "threshold", with(&rows, "age", other("age", 99.0))),
    ] {
        let flags = format!("--order-by id --label-time 'id + 300' {flags}");
        let [own, changed] = [&rows, &changed].map(|rows| answers(&sandbox, rows, &flags, column));
        let first_change = own.iter().zip(changed).position(|(own, changed)| *own != changed).unwrap();
        assert!((1301..1350).contains(&first_change), "{first_change}");
    }
}

#[test]
fn runs_with_waiting_labels_equal_one_run() {
    let rows = clicks(3 * DAY, 1);
    for (flags, column) in METHODS {
        let (sandbox, flags) = (Sandbox::new(), format!("--order-by id --label-time 'id + 10 * age' {flags}"));
        let expected = answers(&sandbox, &rows, &format!("{flags} --state whole"), column);
        let run =
            |day: usize| answers(&sandbox, &rows.slice(day * DAY, DAY), &format!("{flags} --state state"), column);
        assert_eq!([0, 1, 2].map(run).concat(), expected);
        assert_eq!(snapshot(&sandbox, "state", 3), snapshot(&sandbox, "whole", 1));
    }
}

#[test]
fn labels_sent_after_their_rows_teach_once_and_as_if_they_had_been_due_then() {
    let (sandbox, rows) = (Sandbox::new(), clicks(4 * DAY, 1));
    // The labels of a day come when it is over.
    let timed = format!("--order-by id --label-time 'floor(id / {DAY}) * {DAY} + {DAY} - 0.5' {FLAGS}");
    let expected = answers(&sandbox, &rows, &timed, "calibrated");
    let mut served = Vec::new();
    for day in 0..4 {
        sandbox.parquet("rows.parquet", &without_labels(&rows.slice(day * DAY, DAY)));
        let all_so_far = rows.slice(0, day * DAY).project(&[0, 4]).unwrap();
        sandbox.write("labels.csv", to_csv(&retyped(&all_so_far, "id", arrow::datatypes::DataType::Float64), b','));
        let line = format!(
            "online --input rows.parquet --order-by id {FLAGS} --row-id id --labels labels.csv --state state --output {day}.parquet"
        );
        let summary = sandbox.ok(&line);
        assert_eq!([&summary["state"]["rows"], &summary["late"]["unlabelled"]], [day * DAY, DAY]);
        assert_eq!([&summary["late"]["matched"], &summary["labelled"]], [day.min(1) * DAY; 2]);
        assert_eq!(sandbox.ok(&line)["state"]["repeated"], true);
        served.extend(numbers(&sandbox.read(&format!("{day}.parquet")), "calibrated"));
    }
    assert_eq!(served, expected);
}

#[test]
fn the_gaps_are_those_of_the_answers_that_were_served() {
    let (sandbox, rows) = (Sandbox::new(), clicks(12_000, 1));
    sandbox.parquet("rows.parquet", &rows);
    let flags = "--order-by id --label-time 'id + 200' --label y --prediction p --by shop --levels 20";
    let summary = sandbox.ok(&format!("online --input rows.parquet {flags} --output out.parquet"));
    assert_eq!([&summary["labelled"], &summary["late"]["not_yet_due"]], [11_799, 201]);
    let (served, labels) = (numbers(&sandbox.read("out.parquet"), "calibrated"), numbers(&rows, "y"));
    let gap = mean((0..11_799).step_by(3).map(|row| served[row] - labels[row]));
    let north = summary["groups"].as_array().unwrap().iter().find(|group| group["name"] == "shop = north").unwrap();
    // The logged prediction's gap there is about −0.3.
    assert!((north["gap"].as_f64().unwrap() - gap).abs() < 1e-9 && gap.abs() < 0.04, "{gap}");
}

#[test]
fn rows_whose_labels_never_come_are_forgotten_and_wrong_ids_are_refused() {
    let sandbox = Sandbox::new();
    let run = |rows: &str, labels: &str| {
        sandbox.write("rows.csv", format!("t,id\n{rows}"));
        sandbox.write("labels.csv", format!("id,label\n{labels}"));
        sandbox.run(
            "online --input rows.csv --order-by t --row-id id --labels labels.csv --label-wait 2 --state state \
             --output out.csv --overwrite --summary -",
        )
    };
    let counts = |rows, labels| {
        let late = &run(rows, labels).summary()["late"];
        ["matched", "unlabelled", "forgotten"].map(|count| late[count].as_u64().unwrap())
    };
    assert_eq!(counts("1,a\n2,b\n3,c\n", "c,1\nz,0\n"), [1, 2, 0]);
    assert_eq!(counts("4,d\n", "b,\nc,0\n"), [0, 3, 0]);
    assert_eq!(counts("5,e\n", "b,1\nb,1\n"), [1, 2, 1]);
    let state = snapshot(&sandbox, "state", 3);
    run("6,f\n", "e,0\ne,1\n").fails(2, &["labels.csv", "`e`", "two different labels"]);
    run("6,e\n", "").fails(2, &["--row-id must tell rows apart"]);
    run("6,f\n", "e,7\n").fails(2, &["labels.csv", "not from 0 to 1"]);
    sandbox.run("online --input rows.csv --order-by t --state state --output o.csv").fails(2, &["--row-id was \"id\""]);
    assert_eq!(snapshot(&sandbox, "state", 3), state);
    assert_eq!(counts("6,f\n", "a,1\n"), [0, 2, 1]);
}

#[test]
fn a_version_1_state_can_begin_to_wait_and_a_version_2_state_goes_on() {
    let after = |state: &str, from: u32, below: u32| {
        let sandbox = Sandbox::new();
        sandbox.write("rows.csv", include_str!("../fixtures/rows.csv"));
        sandbox.write("state/online-00000001.json", state);
        sandbox.ok(&format!(
            "online --input rows.csv --order-by age --label y --prediction p --by shop,age --depth 1 --levels 9 \
             --label-time age+1 --state state --output out.csv --where 'age >= {from} AND age < {below}'"
        ));
        snapshot(&sandbox, "state", 2)
    };
    let first = include_str!("../fixtures/online-v1/groups.json");
    let second = include_str!("../fixtures/online-v2/groups.json");
    assert_eq!(after(first, 22, 24), second);
    assert_eq!(after(second, 24, 30), after(first, 22, 30));
}
