//! `levelset compare`.

use levelset::{CompareConfig, Error, InputConfig, Job};

use crate::{comparison, ending::Outcome, job::JobCommand, text::rows_read};

pub const EXAMPLES: &str = "\
Examples:
  levelset compare --input this-week/ --model model.json
  levelset compare --input logs/ --time day --model serving.json --model candidate.json --gate";

impl JobCommand for CompareConfig {
    fn input(&mut self) -> &mut InputConfig {
        &mut self.input
    }

    fn urls(&self) -> Vec<&String> {
        self.model.iter().collect()
    }

    fn run(&self, job: Job) -> Result<Outcome, Error> {
        let summary = job.compare(self)?;
        let mut parts = vec![format!("{}.", rows_read(&summary.rows, summary.files))];
        parts.extend(comparison::tables(&summary.report));
        parts.push(comparison::conclusion(&summary.report).join("\n"));
        Ok(Outcome::new(&summary, parts.join("\n\n") + "\n", summary.gate_failed))
    }
}
