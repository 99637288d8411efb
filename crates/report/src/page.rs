//! The whole page.

use askama::Template;
use levelset_methods::audit::{AuditReport, Verdict};
use levelset_model::conformal::Score;

use crate::{
    Input, MOST_GROUPS, Story,
    fit::{self, FitView},
    part::{Part, PartView},
    words::{self, clipped, count},
};

const MOST_NOTES: usize = 30;
const NOTE_CHARS: usize = 400;

const SAME_ROWS: &str =
    "These are the rows that the model was calibrated on. For an honest verdict, audit it on new ones.";

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'a> {
    command: &'static str,
    subject: String,
    is_of_coverage: bool,
    /// The flags that say what was judged.
    settings: Vec<(&'static str, String)>,
    banner: Banner,
    /// Other verdicts, in a line each.
    asides: Vec<String>,
    parts: Vec<PartView<'a>>,
    fit: Option<FitView>,
    rows: Vec<(String, String)>,
    notes: Vec<String>,
}

pub(crate) struct Banner {
    pub class: &'static str,
    pub word: &'static str,
    pub sentence: String,
}

impl Banner {
    pub fn of(verdict: Verdict, sentence: String) -> Self {
        let class = match verdict {
            Verdict::Pass => "pass",
            Verdict::Fail => "fail",
            Verdict::InsufficientData => "unsure",
        };
        Self { class, word: words::verdict(verdict), sentence }
    }
}

pub fn page(input: &Input, story: Story) -> String {
    let aside = |when: &str, audit: &AuditReport| {
        format!("{when}: {}. {}", words::verdict(audit.verdict), words::finding(audit))
    };
    let (command, banner, asides, parts, fit) = match story {
        Story::Audit { audit, before, is_of_calibration_rows } => {
            let banner = Banner::of(audit.verdict, words::finding(audit));
            let caveat = is_of_calibration_rows.then(|| SAME_ROWS.to_owned());
            let asides = caveat.into_iter().chain(before.map(|before| aside(words::earlier(before), before))).collect();
            let is_of_output = before.is_some() && input.conformal.is_none();
            (
                if is_of_output { "Audit of a model's version" } else { "Audit" },
                banner,
                asides,
                Part::of_audit(audit, before),
                None,
            )
        }
        Story::Fit { fit, model, audits } => {
            let (class, word) = if fit.improved { ("pass", "improved") } else { ("unsure", "not improved") };
            let (mut asides, mut parts) = (Vec::new(), Vec::new());
            if let Some([before, after]) = audits {
                asides.push(aside("Audit before", before));
                asides.extend(
                    (fit.patches > 0).then(|| aside("Audit after, mostly on the rows that were fitted", after)),
                );
                parts = Part::of_fit(before, after);
            }
            ("Fit", Banner { class, word, sentence: fit::finding(fit) }, asides, parts, Some((fit, model)))
        }
    };

    let mut notes: Vec<&String> = fit.iter().flat_map(|(fit, _)| &fit.notes).collect();
    notes.extend(parts.iter().take(1).flat_map(|part| &part.listed.notes));
    let heading = |part: &Part| {
        if !part.listed.classes.is_empty() {
            return Some(format!(
                "{} classes; a figure that names none is of the top label",
                part.listed.classes.len()
            ));
        }
        let risk = input.property.risk()?;
        Some(match part.listed.name {
            Some(name) if risk.side() == 0.0 => format!("The {name}, given the first part"),
            Some(name) => format!("The {name}, as its distance from the quantile"),
            None => "The first part of the pair".to_owned(),
        })
    };
    let page = Page {
        command,
        subject: words::name(&subject(input)),
        is_of_coverage: input.conformal.is_some(),
        settings: settings(input),
        banner,
        asides,
        notes: shown_notes(notes),
        parts: parts.iter().map(|part| part.view(heading(part), MOST_GROUPS / parts.len())).collect(),
        fit: fit.map(|(fit, model)| FitView::new(fit, model, parts.is_empty())),
        rows: row_counts(input),
    };
    page.to_string()
}

pub(crate) fn shown_notes<'a>(notes: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    notes.into_iter().take(MOST_NOTES).map(|note| clipped(note, NOTE_CHARS)).collect()
}

pub(crate) fn row_counts(input: &Input) -> Vec<(String, String)> {
    let read = input.used + input.skipped.iter().map(|(rows, _)| rows).sum::<u64>();
    let rows = [
        (format!("Read, from {}", words::counted(input.files, "file", "files")), read),
        ("Used".to_owned(), input.used),
    ];
    let skipped = input.skipped.iter().map(|&(rows, why)| (why.to_owned(), rows));
    rows.into_iter().chain(skipped).map(|(what, rows)| (what, count(rows))).collect()
}

pub(crate) fn subject(input: &Input) -> String {
    let Some(model) = input.conformal else { return input.roles.prediction.clone() };
    match &model.score {
        Score::Distance { prediction, .. } => format!("intervals around {prediction}"),
        Score::Classes { classes, .. } => format!("sets of {} classes", classes.len()),
        Score::Given { score } if model.tests_outliers() => format!("outlier tests on {score}"),
        Score::Given { score } => format!("thresholds on {score}"),
    }
}

pub(crate) fn settings(Input { property, roles, conformal, filter, .. }: &Input) -> Vec<(&'static str, String)> {
    let claim = conformal.map_or(("property", property.to_string()), |model| ("coverage", model.coverage.to_string()));
    let settings = [
        (claim.0, Some(claim.1.as_str())),
        ("method", conformal.map(|model| model.method_name())),
        ("label", conformal.map_or(Some(roles.label.as_str()), |model| model.roles.label.as_deref())),
        ("risk", roles.risk_prediction.as_deref()),
        ("weight", roles.weight.as_deref()),
        ("split by", roles.split_by.as_deref()),
        ("where", *filter),
    ];
    settings.into_iter().filter_map(|(name, text)| Some((name, words::name(text?)))).collect()
}
