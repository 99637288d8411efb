//! `levelset audit`.

use levelset::{AuditConfig, AuditSummary, Error, InputConfig, Job};
use levelset_methods::audit::{AuditReport, GroupAudit};
use levelset_report::{columns, words};

use crate::{
    ending::Outcome,
    job::JobCommand,
    text::{cell, examples, printable, rounded, rows_read, table},
};

pub const EXAMPLES: &str = "\
Examples:
  levelset audit --input logs/ --label late --prediction p_late --by carrier,origin,hour --report audit.html
  levelset audit --input logs/ --where \"day = '2025-03-01'\" --model model.json --tolerance 5% --gate
  levelset audit --input pnl.parquet --property quantile-cvar:0.975 --label loss --prediction var \\
      --risk-prediction es --by desk --split-by day";

const GROUPS_SHOWN: usize = 8;

impl JobCommand for AuditConfig {
    fn input(&mut self) -> &mut InputConfig {
        &mut self.input
    }

    fn urls(&self) -> Vec<&String> {
        self.model.iter().chain(&self.report).collect()
    }

    fn run(&self, job: Job) -> Result<Outcome, Error> {
        let summary = job.audit(self)?;
        Ok(Outcome::new(&summary, text(&summary), summary.gate_failed))
    }
}

/// The verdict comes last, since that line is also the termination message.
fn text(summary: &AuditSummary) -> String {
    let report = &summary.report;
    let mut parts = vec![format!("{}.", rows_read(&summary.rows, summary.files))];
    parts.extend(report.parts().map(groups));
    parts.extend(examples(report.groups.iter().take(GROUPS_SHOWN).map(|group| (&group.name, &group.examples[..]))));
    let mut lines: Vec<String> = report.notes.iter().map(|note| printable(note)).collect();
    lines.extend(report.local.map(|local| {
        let [own, least] = [local.lce, local.lce_if_calibrated].map(|error| rounded(error, 3));
        format!("The local calibration error is {own}; calibrated predictions would give about {least}.")
    }));
    let verdict =
        |report: &AuditReport| format!("{}. {}", words::verdict(report.verdict), printable(&words::finding(report)));
    lines.extend(summary.before.iter().map(|before| format!("{}: {}", words::earlier(before), verdict(before))));
    lines.push(format!("Verdict: {}", verdict(report)));
    parts.push(lines.join("\n"));
    parts.join("\n\n") + "\n"
}

fn groups(report: &AuditReport) -> String {
    let has_before = report.groups.iter().any(|group| group.counterpart.is_some());
    let columns = columns(report, has_before.then_some("before"));
    let header: Vec<&str> =
        ["group"].into_iter().chain(columns.iter().map(|column| &*column.title)).chain(["folded"]).collect();
    let row = |group: &GroupAudit| {
        let cells = columns.iter().map(|column| (column.cell)(group).1);
        [cell(&words::group(&group.name, &group.class))]
            .into_iter()
            .chain(cells)
            .chain([group.folded_count.to_string()])
            .collect()
    };
    let subject = report.name.map(|name| format!(" for the {name}")).unwrap_or_default();
    let listed = table(&header, report.groups.iter().take(GROUPS_SHOWN).map(row));
    format!("Strongest evidence{subject} (gap: {}):\n{listed}", report.gap)
}
