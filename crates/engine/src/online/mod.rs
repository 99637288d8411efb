//! `online`: answer for each row from the rows before it.
//!
//! One pass turns the rows into short records, which are sorted by `--order-by` and played to the learner. Its
//! answers are sorted back into the input's order, and a second pass writes them beside the rows.

mod calibrated;
mod covered;
mod features;
mod learner;
mod order;
mod passes;
mod rows;
mod sort;
mod spec;
mod state;

use arrow::datatypes::{DataType, Field};
use levelset_online::Conditions;
use levelset_store::{Error, InputFile, Location, Output, Result, Table, WireSchema};
use serde::Serialize;

pub use self::{
    calibrated::{CalibrationFigures, OnlineGroup},
    covered::{CoverageFigures, OnlineCoverage},
    learner::Figures,
    spec::{BayesSpec, CalibrateSpec, OnlineMethod, OnlineSpec},
};
use self::{
    passes::Passes,
    rows::{Extent, Gathered, Labels, Reader},
    state::{Start, State},
};
use crate::{OutputOptions, Resources, RowCounts, Runner, SourceOptions, driver::Driver, scan::ScanSpec};

pub struct OnlineOptions {
    pub source: SourceOptions,
    pub spec: OnlineSpec,
    /// `--label` or `--score`, for messages.
    pub label_flag: &'static str,
    pub output: OutputOptions,
    pub state: Option<Location>,
    /// Rows at the moment of the state's last label are new.
    pub allow_ties: bool,
}

#[derive(Debug, Serialize)]
pub struct OnlineSummary {
    pub files: usize,
    /// A skipped row is written with a null.
    pub rows: RowCounts,
    /// The used rows that had a label.
    pub labelled: u64,
    pub columns: Vec<String>,
    pub spilled_bytes: u64,
    pub state: StateSummary,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Debug, Serialize)]
pub struct StateSummary {
    /// Labelled rows of all runs.
    pub rows: u64,
    /// The last of them, as a SQL literal.
    pub last: Option<String>,
    pub repeated: bool,
    pub written: bool,
}

pub fn online(options: &OnlineOptions, runner: &Runner, resources: &Resources) -> Result<OnlineSummary> {
    run(options, runner, resources, true)
}

fn run(options: &OnlineOptions, runner: &Runner, resources: &Resources, may_repeat: bool) -> Result<OnlineSummary> {
    let OnlineOptions { spec, output: OutputOptions { target, overwrite, .. }, .. } = options;
    let listed = options.list()?;
    let mut state = State::open(options.state.as_ref(), spec)?;
    if spec.label.is_none() && state.latest().is_none() {
        return Err(Error::invalid(format!("{} is needed, unless --state has already learned", options.label_flag)));
    }
    // A run may replace its own output. Whether this is that run shows once its rows are read.
    let written_before = state.written_to(target);
    let inputs = listed.iter().map(|file| &file.entry.location);
    let output = Output::new(target.clone(), *overwrite || written_before.is_some(), inputs)?;
    let files = options.source.prune(listed)?;
    let source = options.source.open(&files, &mut Driver::new(runner))?;
    let added = spec.columns().into_iter().map(|name| Field::new(name, DataType::Float64, true));
    let append = options.output.spec(&source.table, &output, added)?;
    let reader = Reader::new(options, state.latest().map(|latest| &latest.numeric[..]), &source.table)?;
    let passes = Passes::new(options, &source, &append, runner, resources)?;

    let mut gathered = Gathered {
        records: passes.sorter(reader.record_words()),
        conditions: Conditions::default(),
        counts: RowCounts::default(),
        extent: None,
    };
    passes.read("reading", &reader.scan, |slice| reader.gather(slice, &mut gathered))?;
    let extent = options.extent(&gathered)?;
    let Gathered { records, mut conditions, counts, .. } = gathered;
    let Start { past, repeated } = state.admit(&extent, &reader.order.as_sql(), options.allow_ties, may_repeat)?;
    if written_before != Some(extent) {
        options.output.open(std::iter::empty())?;
    }

    let labels = past.as_ref().map_or_else(Labels::default, |past| past.labels).and(extent.labels);
    let mut learner = learner::resume(spec, past, &mut conditions)?;
    let (answers, spilled_bytes) = passes.learn(records, counts.used, reader.features.count(), &mut *learner)?;
    let (learned, figures) = learner.finish(&conditions);
    drop(learner);
    if repeated.as_ref().is_some_and(|repeated| repeated.learned != learned) {
        // New rows of one moment can have the last run's labels by chance.
        if options.allow_ties && Some(extent.first) == extent.labels.last {
            drop(answers);
            return run(options, runner, resources, false);
        }
        return Err(Error::invalid(
            "this input has the labels of the state's last run, but other groups, predictions or order of tied rows; it is no repeat, and its rows are older than the state. Start a new --state to learn them again",
        ));
    }

    let has_labels = extent.labels.count > 0;
    let published = passes.write(answers).and_then(|parts| {
        runner.interrupt.check()?;
        runner.observer.begin("publishing", 1);
        if has_labels {
            state.announce(extent, target, repeated.is_some())?;
        }
        output.publish(&parts, &append.schema.0)
    });
    published.inspect_err(|_| output.abandon())?;
    tracing::debug!("the output is published");
    let written = options.state.is_some() && has_labels && repeated.is_none();
    if written {
        state.append(reader.features.numeric(), labels, learned)?;
    }

    let last = labels.last.map(|last| last.to_string());
    Ok(OnlineSummary {
        files: files.len(),
        rows: counts,
        labelled: extent.labels.count,
        columns: append.added_names(),
        spilled_bytes,
        state: StateSummary { rows: labels.count, last, repeated: repeated.is_some(), written },
        figures,
    })
}

impl OnlineOptions {
    fn list(&self) -> Result<Vec<InputFile>> {
        let mut listed = self.source.list()?;
        let Some(folder) = &self.state else { return Ok(listed) };
        if self.output.target.holds(folder) {
            return Err(Error::invalid("--state must lie outside --output, which is replaced as a whole"));
        }
        listed.retain(|file| !state::is_part(folder, &file.entry.location));
        if listed.is_empty() { Err(self.source.no_rows()) } else { Ok(listed) }
    }

    fn extent(&self, gathered: &Gathered) -> Result<Extent> {
        gathered.extent.ok_or_else(|| match gathered.counts {
            RowCounts { read: 0, .. } => self.source.no_rows(),
            RowCounts { missing, invalid, .. } => Error::invalid(format!(
                "there are no rows to use: {missing} lack an --order-by value or a prediction, and {invalid} are invalid"
            )),
        })
    }

    fn scan_spec(&self, table: &Table) -> ScanSpec {
        ScanSpec {
            schema: WireSchema(table.schema.clone()),
            filter: self.source.filter.clone(),
            skip_invalid: self.source.skip_invalid,
            // A scan always binds a prediction. This constant is never evaluated.
            prediction: self.spec.prediction.clone().unwrap_or_else(|| "(0)".to_owned()),
            risk_prediction: None,
            is_probability: self.spec.is_probability(),
            features: Vec::new(),
        }
    }
}
