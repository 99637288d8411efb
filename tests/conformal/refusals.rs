//! Wrong flags, values and models.

use super::*;

#[test]
fn values_that_cannot_be_right_are_named_or_skipped() {
    let sandbox = Sandbox::new();
    let flags = "--label y --class-probability 0=a --class-probability 1=b";
    for (row, flags, words) in [
        ("1,0.5,0.4", flags, &["row 21", "sum to 0.9000, not 1"][..]),
        ("2,0.5,0.5", flags, &["row 21", "column `y`", "`2` is none of the classes (0, 1)"]),
        ("1,30,70", flags, &["column `a`", "not a probability"]),
        ("7,0.5,0.5", "--label y --prediction a --range 0,1", &["`7` is outside --range 0,1"]),
        ("1,inf,0.5", "--score a", &["--score", "not a finite number"]),
    ] {
        sandbox.write("rows.csv", format!("y,a,b\n{}{row}\n", "0,0.7,0.3\n1.0,0.33,0.66\n".repeat(10)));
        let line = format!("conformal --input rows.csv {flags} --model model.json");
        sandbox.run(&line).fails(2, &[&["rows.csv"], words].concat());
        let rows = sandbox.ok(&format!("{line} --skip-invalid"))["rows"].clone();
        assert!(rows["invalid"] == 1 && rows["used"] == 20, "{rows}");
    }
}

#[test]
fn flags_that_do_not_go_together_are_refused() {
    let sandbox = with_visits(100);
    for (flags, words) in [
        ("--label y", "exactly one of"),
        ("--label y --prediction p --score y", "exactly one of"),
        ("--prediction p", "--label is needed"),
        ("--score y --coverage 90", "between 0 and 1"),
        ("--score y --range 0,1", "needs --prediction"),
        ("--score y --seedless", "--method replicable"),
        ("--score y --outliers", "--method adaptive"),
        ("--score y --method adaptive", "--by"),
        ("--score y --by shop --method adaptive --label-conditional", "--class-probability"),
        ("--label y --prediction p --by shop --method adaptive --outliers", "needs --score"),
        ("--score y --weight age --method replicable", "sampling weights"),
        ("--score y --by shop --holdout-where 'age = 18'", "held-out rows"),
        ("--label pet --class-probability cat=p_cat", "2 to 1000 classes"),
        ("--label pet --class-probability cat=p_cat --class-probability cat=p_dog", "two classes are named"),
    ] {
        sandbox.run(&format!("conformal --input old.parquet {flags} --model model.json")).fails(2, &[words]);
    }
    sandbox.run("conformal --input old.parquet --score y --model old.parquet").fails(2, &["is input"]);
}

#[test]
fn a_damaged_model_is_a_clear_error() {
    let sandbox = with_visits(100);
    let multivalid = include_str!("../fixtures/conformal-v1/multivalid.json");
    let adaptive = include_str!("../fixtures/conformal-v1/adaptive.json");
    for (model, from, to, words) in [
        (multivalid, "\"coverage\": 0.9", "\"coverage\": 9", "between 0 and 1"),
        (multivalid, "\"complete\": [0]", "\"complete\": [7]", "complete columns"),
        (multivalid, "\"name\":\"shop\"", "\"name\":\"store\"", "unknown column"),
        (adaptive, "\"codes\":[[0,1]]", "\"codes\":[[0,99]]", "strata"),
        (adaptive, "\"codes\":[[0,1]]", "\"codes\":[[9,1]]", "strata"),
        (adaptive, "\"attributes\":1", "\"attributes\":3", "variant"),
    ] {
        sandbox.write("model.json", model.replace(from, to));
        sandbox.run("apply --input new.parquet --model model.json --output out").fails(2, &["model.json", words]);
    }
}
