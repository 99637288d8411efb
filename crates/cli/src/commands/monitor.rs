//! `levelset monitor`.

use levelset::{Error, InputConfig, Job, MonitorConfig, MonitorSummary};
use levelset_report::{
    monitor::{ALARM_COLUMNS, PERIOD_COLUMNS, alarm_cells, finding, period_cells},
    words,
};

use crate::{
    ending::Outcome,
    job::JobCommand,
    text::{printable, rows_read, table},
};

pub const EXAMPLES: &str = "\
Examples:
  levelset monitor --input logs/ --time day --label late --prediction p_late --by carrier,origin,hour --gate
  levelset monitor --input logs/ --time logged_at --model model.json --label-delay 3 --until 2025-03-01 \\
      --max-missing 0.2 --gate --report monitor.html";

const PERIODS_SHOWN: usize = 7;
const ALARMS_SHOWN: usize = 8;

impl JobCommand for MonitorConfig {
    fn input(&mut self) -> &mut InputConfig {
        &mut self.input
    }

    fn urls(&self) -> Vec<&String> {
        self.model.iter().chain(&self.report).collect()
    }

    fn run(&self, job: Job) -> Result<Outcome, Error> {
        let summary = job.monitor(self)?;
        Ok(Outcome::new(&summary, text(&summary), summary.gate_failed))
    }
}

/// The verdict comes last, since that line is also the termination message.
fn text(summary: &MonitorSummary) -> String {
    let report = &summary.report;
    let latest = &report.periods[report.periods.len().saturating_sub(PERIODS_SHOWN)..];
    let periods = table(&PERIOD_COLUMNS, latest.iter().map(|period| period_cells(period).into()));
    let mut parts = vec![
        format!("{}.", rows_read(&summary.rows, summary.files)),
        format!("The latest periods (gap: {}):\n{periods}", report.gap),
    ];
    if !report.alarms.is_empty() {
        let alarms = report.alarms.iter().take(ALARMS_SHOWN).map(|alarm| alarm_cells(alarm).into());
        parts.push(format!("Alarms:\n{}", table(&ALARM_COLUMNS, alarms)));
    }
    let mut lines: Vec<String> = report.notes.iter().map(|note| printable(note)).collect();
    lines.push(format!("Verdict: {}. {}", words::verdict(report.verdict), printable(&finding(report))));
    parts.push(lines.join("\n"));
    parts.join("\n\n") + "\n"
}
