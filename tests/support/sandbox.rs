use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use arrow::array::RecordBatch;
use serde_json::Value;
use tempfile::TempDir;

use super::*;

/// The flags that fit [`clicks`].
pub const CLICKS: &str = "--label y --prediction p --by shop,age";

/// A folder to run levelset in.
pub struct Sandbox {
    folder: TempDir,
    pub variables: Vec<(String, String)>,
}

pub struct Finished {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn summary(&self) -> Value {
        assert_eq!(self.status, Some(0), "{}", self.stderr);
        serde_json::from_str(&self.stdout).unwrap()
    }

    #[track_caller]
    pub fn fails(&self, status: i32, words: &[&str]) {
        assert_eq!(self.status, Some(status), "{}{}", self.stdout, self.stderr);
        for word in words {
            assert!(self.stderr.contains(word), "`{word}` is not in: {}", self.stderr);
        }
    }
}

impl Sandbox {
    pub fn new() -> Self {
        // Without keys and an endpoint, a slip would send the store's client to the cloud's metadata address.
        let cloud = [
            ("AWS_ACCESS_KEY_ID", "dummy"),
            ("AWS_SECRET_ACCESS_KEY", "dummy"),
            ("AWS_ENDPOINT_URL", "http://127.0.0.1:1"),
        ];
        // Which worker does what must not depend on how busy the machine is.
        let variables = cloud.into_iter().chain([("LEVELSET_STRAGGLER_WAIT", "86400")]);
        Self {
            folder: TempDir::new().unwrap(),
            variables: variables.map(|(name, value)| (name.into(), value.into())).collect(),
        }
    }

    /// With six files of [`clicks`] under `logs/`, and the model of an undisturbed fit in `expected.json`.
    pub fn with_logs() -> Self {
        Self::new().add_logs()
    }

    /// Its fits are given a holdout, so that they make their passes on workers, as those of large tables do.
    pub fn in_passes(mut self) -> Self {
        self.set("LEVELSET_HOLDOUT", "0.2");
        self
    }

    /// Both of those.
    pub fn with_logs_in_passes() -> Self {
        Self::new().in_passes().add_logs()
    }

    fn add_logs(self) -> Self {
        let sandbox = self;
        let logs = clicks(18_000, 1);
        (0..6).for_each(|file| sandbox.parquet(&format!("logs/{file}.parquet"), &logs.slice(file * 3000, 3000)));
        assert!(
            sandbox.ok(&format!("fit --input logs {CLICKS} --model expected.json"))["patches"].as_u64().unwrap() > 0
        );
        sandbox
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.variables.push((name.into(), value.into()));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn parquet(&self, name: &str, table: &RecordBatch) {
        self.write(name, to_parquet(table, usize::MAX));
    }

    /// The relative paths of all files under a folder, sorted.
    pub fn files(&self, name: &str) -> Vec<String> {
        fn walk(path: &Path) -> Vec<PathBuf> {
            fs::read_dir(path).map_or_else(
                |_| vec![path.to_owned()],
                |children| children.flat_map(|child| walk(&child.unwrap().path())).collect(),
            )
        }
        let root = self.path(name);
        let mut files: Vec<String> =
            walk(&root).iter().map(|path| path.strip_prefix(&root).unwrap().display().to_string()).collect();
        files.sort();
        files
    }

    /// A Parquet file, or what a reader that globs a folder sees.
    pub fn read(&self, name: &str) -> RecordBatch {
        if self.path(name).is_file() {
            return from_parquet(&[self.path(name)]);
        }
        from_parquet(
            &self
                .files(name)
                .iter()
                .filter(|file| file.ends_with(".parquet"))
                .map(|file| self.path(name).join(file))
                .collect::<Vec<_>>(),
        )
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_levelset"));
        command
            .args(shlex::split(line).unwrap())
            .current_dir(self.folder.path())
            .env_clear()
            .envs(self.variables.iter().cloned());
        command
    }

    pub fn run(&self, line: &str) -> Finished {
        Process::start(self.command(line)).finish()
    }

    /// The summary of a command that must succeed.
    #[track_caller]
    pub fn ok(&self, line: &str) -> Value {
        self.run(&format!("{line} --summary -")).summary()
    }

    /// The model's text, fitted on all rows.
    #[track_caller]
    pub fn model(&self, input: &str, flags: &str) -> String {
        self.ok(&format!("fit --input {input} {flags} --holdout 0 --model model.json"));
        self.text("model.json")
    }

    /// What `model.json` makes of an input.
    #[track_caller]
    pub fn calibrated(&self, input: &str) -> Vec<f64> {
        self.calibrated_by("model.json", input)
    }

    #[track_caller]
    pub fn calibrated_by(&self, model: &str, input: &str) -> Vec<f64> {
        self.ok(&format!("apply --input {input} --model {model} --output out.parquet --overwrite"));
        numbers(&self.read("out.parquet"), "calibrated")
    }

    /// A table's predictions after a fit on all of it.
    #[track_caller]
    pub fn calibrate(&self, table: &RecordBatch, flags: &str) -> Vec<f64> {
        self.parquet("table.parquet", table);
        self.model("table.parquet", flags);
        self.calibrated("table.parquet")
    }
}
