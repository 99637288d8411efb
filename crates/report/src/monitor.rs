//! The monitor's page, with time along every chart, and its findings in words.

use askama::Template;
use levelset_methods::{
    audit::Verdict,
    monitor::{Alarm, Figure, MonitorReport, PeriodFigures, Trace},
};

use crate::{
    Input,
    chart::{Chart, Mark, Series, Tone},
    page::{self, Banner},
    words::{self, count, counted, rounded},
};

/// A chart shows the latest this many periods, and the table of periods these.
const PERIODS_DRAWN: usize = 400;
const PERIODS_LISTED: usize = 30;

/// The titles of the columns that [`alarm_cells`] fills.
pub const ALARM_COLUMNS: [&str; 7] = ["group", "period", "figure", "value", "usual", "z", "folded"];

/// The titles of the columns that [`period_cells`] fills.
pub const PERIOD_COLUMNS: [&str; 7] = ["period", "rows", "labelled", "prediction", "gap", "loss", "estimated loss"];

#[derive(Template)]
#[template(path = "monitor.html")]
struct Page {
    subject: String,
    settings: Vec<(&'static str, String)>,
    banner: Banner,
    alarms: Vec<[String; 7]>,
    /// Each with its title.
    alarm_charts: Vec<(String, Chart)>,
    overall_charts: Vec<(String, Chart)>,
    periods: Vec<[String; 7]>,
    gap: &'static str,
    rows: Vec<(String, String)>,
    notes: Vec<String>,
}

/// The whole page.
pub fn page(input: &Input, report: &MonitorReport) -> String {
    let chart = |group: &str, trace: &Trace| {
        let own = report.alarms.iter().filter(|alarm| alarm.name == group && alarm.figure == trace.figure);
        let chart = trace_chart(trace, &own.map(|alarm| alarm.period.as_str()).collect::<Vec<_>>(), report);
        (format!("{}: {}", words::name(group), figure_name(trace.figure)), chart)
    };
    let overall = report.traces.iter().filter(|trace| !trace.points.is_empty()).map(|trace| chart("all rows", trace));
    let page = Page {
        subject: words::name(&page::subject(input)),
        settings: page::settings(input),
        banner: Banner::of(report.verdict, finding(report)),
        alarms: report.alarms.iter().map(alarm_cells).collect(),
        alarm_charts: report
            .alarms
            .iter()
            .filter_map(|alarm| Some(chart(&alarm.name, alarm.trace.as_ref()?)))
            .collect(),
        overall_charts: overall.chain(loss_chart(report)).collect(),
        periods: report.periods.iter().rev().take(PERIODS_LISTED).map(period_cells).collect(),
        gap: report.gap,
        rows: page::row_counts(input),
        notes: page::shown_notes(&report.notes),
    };
    page.to_string()
}

/// Why the verdict is what it is, in a sentence or two.
pub fn finding(report: &MonitorReport) -> String {
    match (report.alarms.first(), report.verdict) {
        (Some(Alarm { name, period, figure, value, usual, .. }), _) => format!(
            "{}. The clearest is {} in {period}: {} {}, usually {}.",
            counted(report.alarms.len(), "alarm", "alarms"),
            words::name(name),
            figure_name(*figure),
            amount(*figure, *value),
            amount(*figure, *usual)
        ),
        (None, Verdict::Pass) => format!(
            "Nothing is unusual up to {}, in {} against {} before.",
            report.period,
            counted(report.groups_watched, "group", "groups"),
            counted(report.history, "period", "periods")
        ),
        (None, _) => report.notes.first().cloned().unwrap_or_default(),
    }
}

/// An alarm as a row of a table.
pub fn alarm_cells(alarm: &Alarm) -> [String; 7] {
    [
        words::name(&alarm.name),
        alarm.period.clone(),
        figure_name(alarm.figure).to_owned(),
        amount(alarm.figure, alarm.value),
        amount(alarm.figure, alarm.usual),
        alarm.z.map_or("-".to_owned(), |z| format!("{z:.1}")),
        count(alarm.folded_count as u64),
    ]
}

/// A period as a row of a table.
pub fn period_cells(period: &PeriodFigures) -> [String; 7] {
    let number = |value: Option<f64>| value.map_or("-".to_owned(), |value| rounded(value, 4));
    [
        period.period.clone(),
        count(period.rows),
        count(period.labelled),
        number(period.prediction),
        period.gap.map_or("-".to_owned(), words::signed),
        number(period.loss),
        number(period.estimated_loss),
    ]
}

fn figure_name(figure: Figure) -> &'static str {
    match figure {
        Figure::Rows => "rows",
        Figure::Labelled => "share with a label",
        Figure::Prediction => "mean prediction",
        Figure::Gap => "gap",
        Figure::Risk => "mean risk",
        Figure::RiskGap => "gap of the risk",
    }
}

fn amount(figure: Figure, value: f64) -> String {
    match figure {
        Figure::Rows => count(value.round() as u64),
        Figure::Labelled => format!("{:.1}%", 100.0 * value),
        Figure::Prediction | Figure::Risk => rounded(value, 4),
        Figure::Gap | Figure::RiskGap => words::signed(value),
    }
}

fn period_name(report: &MonitorReport, number: i64) -> &str {
    let found = report.periods.binary_search_by_key(&number, |period| period.number);
    found.map_or("", |at| &report.periods[at].period)
}

/// Labels at the ends of the line and in its middle.
fn time_ticks(line: &[Mark], report: &MonitorReport) -> Vec<(f64, String)> {
    let mut marks: Vec<f64> =
        [1, 4, 7].iter().filter_map(|eighth| Some(line.get(line.len() * eighth / 8)?.x)).collect();
    marks.dedup();
    marks.into_iter().map(|x| (x, period_name(report, x as i64).to_owned())).collect()
}

fn trace_chart(trace: &Trace, alarmed: &[&str], report: &MonitorReport) -> Chart {
    let points = &trace.points[trace.points.len().saturating_sub(PERIODS_DRAWN)..];
    let (mut seen, mut usual, mut alarms) = (Vec::new(), Vec::new(), Vec::new());
    for point in points {
        let name = period_name(report, point.period);
        let mark = |y: f64, tip: Option<String>| Mark { x: point.period as f64, y, band: None, tip };
        let tipped = || mark(point.value, Some(format!("{name}: {}", amount(trace.figure, point.value))));
        seen.push(tipped());
        usual.push(mark(point.usual, None));
        alarms.extend(alarmed.contains(&name).then(tipped));
    }
    let ticks = time_ticks(&seen, report);
    let lines = [("usual", Tone::Before, usual), ("seen", Tone::Main, seen), ("alarm", Tone::Alarm, alarms)];
    Chart::over_time(series(lines), figure_name(trace.figure), ticks)
}

fn loss_chart(report: &MonitorReport) -> Option<(String, Chart)> {
    let line = |value: fn(&PeriodFigures) -> Option<f64>| {
        let mark = |period: &PeriodFigures| {
            let y = value(period)?;
            Some(Mark {
                x: period.number as f64,
                y,
                band: None,
                tip: Some(format!("{}: {}", period.period, rounded(y, 4))),
            })
        };
        report.periods[report.periods.len().saturating_sub(PERIODS_DRAWN)..].iter().filter_map(mark).collect::<Vec<_>>()
    };
    let (name, estimated) = (report.loss_name?, line(|period| period.estimated_loss));
    let ticks = Some(time_ticks(&estimated, report)).filter(|ticks| !ticks.is_empty())?;
    let lines =
        [("all rows, estimated", Tone::Before, estimated), ("labelled rows", Tone::Main, line(|period| period.loss))];
    Some((format!("all rows: {name}"), Chart::over_time(series(lines), name, ticks)))
}

fn series<const N: usize>(lines: [(&'static str, Tone, Vec<Mark>); N]) -> Vec<Series> {
    let drawn = lines.into_iter().filter(|(.., marks)| !marks.is_empty());
    drawn.map(|(name, tone, marks)| Series { name, tone, marks }).collect()
}
