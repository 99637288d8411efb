use serde_json::Value;

use crate::support::*;

#[test]
fn the_readme_example_shows_its_gain_and_applies() {
    let sandbox = Sandbox::new();
    sandbox.write("examples/flights.parquet", include_bytes!("../examples/flights.parquet"));
    sandbox.write("examples/flights_2001.parquet", include_bytes!("../examples/flights_2001.parquet"));
    sandbox.write("examples/flights.toml", include_bytes!("../examples/flights.toml"));
    let readme = include_str!("../README.md").replace("\\\n", " ");
    let commands: Vec<_> = readme.lines().filter_map(|line| line.strip_prefix("cargo run -- ")).collect();
    let runs: Vec<_> = commands.iter().map(|command| sandbox.run(command)).collect();
    assert!(
        runs[0].stdout.contains("a clear gain") && runs[0].stdout.contains("month = 9"),
        "{}{}",
        runs[0].stdout,
        runs[0].stderr
    );
    assert!(runs[1].stdout.contains("Wrote 60,000 rows"), "{}", runs[1].stderr);
    assert!(runs[2].stdout.contains("over 21 periods), a clear gain"), "{}{}", runs[2].stdout, runs[2].stderr);
    assert_eq!(sandbox.ok("fit --config examples/flights.toml")["improved"], true);
}

#[test]
fn threads_and_memory_change_no_byte_and_the_seed_does() {
    let sandbox = Sandbox::with_logs_in_passes();
    let model = |flags: &str| {
        sandbox.ok(&format!("fit --input logs {CLICKS} --model model.json {flags}"));
        sandbox.text("model.json")
    };
    for flags in ["--threads 1", "--threads 5", "--memory-limit 1M", "--memory-limit 1M --spill-dir spill"] {
        assert_eq!(model(flags), sandbox.text("expected.json"), "{flags}");
    }
    assert_ne!(model("--seed 1"), sandbox.text("expected.json"));
    assert_eq!(std::fs::read_dir(sandbox.path("spill")).unwrap().count(), 0);
}

#[test]
fn flags_win_over_variables_and_variables_over_the_file() {
    let mut sandbox = Sandbox::with_logs();
    let file = "input = ['logs']\nmodel = 'model.json'\nproperty = 'huber:2'\noverwrite = true\n\
                [fit]\nlabel = 'y'\nprediction = 'p'\nby = ['shop', 'age']\nproperty = 'mean'\nsplit_by = 'id'\n\
                [fit.group]\nold = 'age >= 65'\n[apply]\noutput = 'out.csv'\n";
    sandbox.write("job.toml", file);
    sandbox.set("LEVELSET_PORT", "tcp://10.0.0.1:7400");
    sandbox.set("LEVELSET_WEIGHT", "");
    assert_eq!(sandbox.ok("fit --config job.toml")["property"], "mean");
    assert!(sandbox.text("model.json").contains("age >= 65"));
    sandbox.set("LEVELSET_PROPERTY", "expectile:0.6");
    sandbox.set("LEVELSET_CONFIG", "job.toml");
    assert_eq!(sandbox.ok("fit")["property"], "expectile:0.6");
    assert_eq!(sandbox.ok("fit --property probability")["property"], "probability");
    (0..2).for_each(|_| assert_eq!(sandbox.ok("apply")["rows"]["read"], 18_000));

    for (wrong, words) in [
        ("[fit]\nlable = 'y'", "`lable`; the nearest is `label`"),
        ("[apply]\nlabel = 'y'", "unknown key"),
        ("depth = [1, 2]", "one value"),
    ] {
        sandbox.write("job.toml", wrong);
        sandbox.run("fit").fails(2, &["job.toml", words]);
    }
    sandbox.write("job.toml", format!("depth = 9\n{file}"));
    sandbox.run("fit").fails(2, &["--depth"]);
}

#[test]
fn the_gate_keeps_the_old_model() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", format!("p,y\n{}", "0.5,0\n0.5,1\n".repeat(500)));
    sandbox.write("model.json", "old");
    let fit = "fit --input t.csv --label y --prediction p --model model.json";
    sandbox.run(&format!("{fit} --gate --summary summary.json")).fails(1, &[]);
    assert_eq!(sandbox.text("model.json"), "old");
    assert!(sandbox.text("summary.json").contains("\"improved\": false"));
    assert_eq!(sandbox.ok(fit)["patches"], 0);
    assert_eq!(sandbox.calibrated("t.csv"), [0.5; 1000]);
}

#[test]
fn a_failure_reaches_the_summary_the_log_and_the_termination_message() {
    let sandbox = Sandbox::new();
    for (flags, words) in [("--input nowhere", "nowhere"), ("--input x --holdout 2", "--holdout")] {
        let run =
            sandbox.run(&format!("fit {flags} {CLICKS} --model m.json --summary s.json --termination-log end.txt"));
        run.fails(2, &[words]);
        assert!(
            serde_json::from_str::<Value>(&sandbox.text("s.json")).unwrap()["error"].as_str().unwrap().contains(words)
        );
        assert!(sandbox.text("end.txt").contains(words));
    }
    let logged: Value = serde_json::from_str(
        &sandbox.run(&format!("fit --input nowhere {CLICKS} --model m.json --log-format json")).stderr,
    )
    .unwrap();
    assert_eq!(logged["level"], "ERROR");
    let run = sandbox.run(&format!("fit --input s3://key:hunter2@bucket/logs {CLICKS} --model m.json"));
    assert!(run.status == Some(2) && !run.stderr.contains("hunter2"));
}

#[test]
fn a_category_cannot_steer_the_terminal() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", format!("g,p,y\n{}", "\u{1b}[2J,0.5,0\nb,0.5,1\n".repeat(100)));
    let closing = sandbox.run("fit --input t.csv --label y --prediction p --by g --model model.json").stdout;
    assert!(closing.contains("[2J") && !closing.contains('\u{1b}'));
}

#[test]
fn every_flag_is_in_the_reference() {
    let pages =
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs")).unwrap().map(|page| page.unwrap().path());
    let pages = pages.filter(|page| page.extension().is_some_and(|extension| extension == "md"));
    let reference: String = pages.map(|page| std::fs::read_to_string(page).unwrap()).collect();
    for command in "fit apply audit monitor compare explain export prevalence conformal online worker".split(' ') {
        let help = Sandbox::new().run(&format!("{command} --help")).stdout;
        assert!(help.contains("Examples:"));
        for flag in help.lines().filter_map(|line| line.strip_prefix("      --")?.split(' ').next()) {
            assert!(reference.contains(&format!("`--{flag}")), "--{flag}");
        }
    }
}
