//! The commands of `docs/recipes.md`, run as they stand there, with folders in place of buckets.

use std::{path::Path, process::Command};

use rand::{Rng, SeedableRng, rngs::StdRng};
use serde_json::Value;

use crate::support::*;

const PAGE: &str = include_str!("../docs/recipes.md");
const FAULTY_DAY: u32 = 25;
const MODEL: &str = "jobs/clicks/model.json";

/// The page's block of code that has these words.
fn block(words: &str) -> String {
    let code = PAGE.split("```").skip(1).step_by(2).find(|code| code.contains(words)).unwrap();
    code.split_once('\n').unwrap().1.replace("aws s3 cp", "cp").replace("s3://", "")
}

/// A day of March as it stands on the night after `today`. Clicks in one country are twice as likely as predicted.
/// The last two days still lack half their labels, and on the faulty day a broken feature halves the predictions.
fn log(day: u32, today: u32) -> String {
    let mut rng = StdRng::seed_from_u64(day.into());
    let luck = rng.random_range(0.9..1.1);
    let row = |row: usize| {
        let (country, device) = (["DE", "FR", "JP"][row % 3], ["phone", "desktop"][row % 2]);
        let chance = rng.random_range(0.1..0.3);
        let clicked = u8::from(rng.random_bool(luck * chance * if country == "JP" { 2.0 } else { 1.0 }));
        let clicked = if today - day < 2 && row % 4 < 2 { String::new() } else { clicked.to_string() };
        format!("{country},{device},{:.4},{clicked}\n", if day == FAULTY_DAY { chance / 2.0 } else { chance })
    };
    format!("country,device,p_click,clicked\n{}", (0..600).map(row).collect::<String>())
}

fn shell(sandbox: &Sandbox, script: &str) -> Finished {
    let program = Path::new(env!("CARGO_BIN_EXE_levelset")).parent().unwrap();
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script]).current_dir(sandbox.path("")).env_clear().envs(sandbox.variables.iter().cloned());
    command.env("PATH", format!("{}:/usr/bin:/bin", program.display()));
    Process::start(command).finish()
}

fn night(sandbox: &Sandbox, today: u32) -> Finished {
    for day in 1..=today {
        sandbox.write(&format!("logs/clicks/day=2025-03-{day:02}/rows.csv"), log(day, today));
    }
    shell(sandbox, &format!("sh clicks-nightly 2025-03-{today}"))
}

fn calibrated(sandbox: &Sandbox, day: u32) -> Vec<f64> {
    numbers(&sandbox.read(&format!("jobs/clicks/calibrated/day=2025-03-{day}")), "calibrated")
}

#[test]
fn the_nightly_cycle_promotes_pages_and_rolls_back() {
    let mut sandbox = Sandbox::new();
    sandbox.write("clicks.toml", block("# /etc/levelset/clicks.toml"));
    sandbox.write("clicks-nightly", block("# /usr/local/bin/clicks-nightly"));
    sandbox.set("LEVELSET_CONFIG", "clicks.toml");
    let good_night = |sandbox: &Sandbox, day: u32| {
        let run = night(sandbox, day);
        run.fails(0, &[]);
        assert_eq!(sandbox.text(MODEL), sandbox.text(&format!("jobs/clicks/models/2025-03-{day}.json")));
        let seen = &serde_json::from_str::<Value>(&sandbox.text(MODEL)).unwrap()["periods"];
        assert_eq!(seen["last"], format!("2025-03-{}", day - 2));
        let japan = mean(calibrated(sandbox, day).into_iter().skip(2).step_by(3));
        assert!((0.36..0.44).contains(&japan), "{japan} on day {day}");
        run.stdout
    };
    assert!(good_night(&sandbox, 14).contains("no model there yet"));
    let first_output = calibrated(&sandbox, 14);
    for day in [21, 24] {
        assert!(good_night(&sandbox, day).contains("Outcome: the new model"));
    }
    let (serving, output) = (sandbox.text(MODEL), calibrated(&sandbox, 24));
    good_night(&sandbox, 24);
    assert_eq!((sandbox.text(MODEL), calibrated(&sandbox, 24)), (serving.clone(), output));

    night(&sandbox, FAULTY_DAY).fails(1, &[]);
    assert_eq!(sandbox.text(MODEL), serving);
    assert_eq!(calibrated(&sandbox, FAULTY_DAY).len(), 600);
    assert!(sandbox.text("jobs/clicks/reports/2025-03-25.html").contains("2025-03-25"));

    // On the 27th the faulty day's labels are due, and the monitor sees its gap. So that model is fitted by hand.
    good_night(&sandbox, 26);
    night(&sandbox, 27).fails(1, &[]);
    sandbox.ok("fit --archive jobs/clicks/models/2025-03-27.json");
    assert_ne!(sandbox.text(MODEL), sandbox.text("jobs/clicks/models/2025-03-26.json"));
    let by_the_old_model = calibrated(&sandbox, 27);
    sandbox.ok("apply --where \"day = '2025-03-27'\"");
    assert_ne!(calibrated(&sandbox, 27), by_the_old_model);
    shell(&sandbox, &format!("set -e\n{}", block("# rolling back"))).fails(0, &[]);
    assert_eq!((calibrated(&sandbox, 27), calibrated(&sandbox, 14)), (by_the_old_model, first_output));

    let nothing_to_patch = "LEVELSET_GATE=false levelset fit --tolerance 0.9 --model first.json";
    shell(&sandbox, nothing_to_patch).fails(0, &[]);
    assert!(sandbox.text("first.json").contains("format_version"));

    sandbox.set("USABLE", "day <> '2025-03-25'");
    assert!(good_night(&sandbox, 28).contains("Read 16,200 rows from 27 files"));
    assert!(shell(&sandbox, &block("# auditing")).stdout.contains("Verdict:"));
}

#[test]
fn the_charts_values_are_the_config_file() {
    // Both spell the same keys and values in the same order, between other signs.
    let words = |text: &str| -> Vec<String> {
        let words = text.split(|c: char| c.is_whitespace() || "=:,\"[]{}".contains(c));
        words.filter(|word| !word.is_empty()).map(str::to_owned).collect()
    };
    let (file, values) = (block("# /etc/levelset/clicks.toml"), block("# clicks.yaml"));
    assert_eq!(words(file.split_once('\n').unwrap().1), words(values.split_once("config:").unwrap().1));
}
