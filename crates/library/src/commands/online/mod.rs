//! `online`: answer for each row from the rows before it, and carry what was learned to the next run.

mod calibrated;
pub(crate) mod config;
mod covered;
pub(crate) mod figures;
mod late;
mod learner;
mod learning;
mod state;

use levelset_cluster::ClusterSummary;
use levelset_engine::{
    OutputOptions, RowCounts,
    online::{Extent, Gathered, OnlineOptions, Passes, read_labels},
};
use levelset_store::{Error, Location, Output, Places, Result, list_inputs};
use serde::Serialize;

use self::{
    config::OnlineConfig,
    figures::{Figures, LateFigures},
    late::Whose,
    learning::{Learning, Lessons},
    state::{Start, State},
};
use crate::input_summary::InputSummary;
use crate::job::{Context, Job};

/// What [`Job::online`] wrote and learned. A skipped row is written too, with a null.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct OnlineSummary {
    /// How many files were read, after pruning.
    pub files: usize,
    /// How many rows were read, used and skipped.
    pub rows: RowCounts,
    /// How many labels this run learned from.
    pub labelled: u64,
    /// The names of the new columns.
    pub columns: Vec<String>,
    /// How much the sorting put on disk.
    pub spilled_bytes: u64,
    /// What became of the state.
    pub state: StateSummary,
    /// What became of waiting rows, with `label_time` or `row_id`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub late: Option<LateFigures>,
    /// How good the answers were.
    #[serde(flatten)]
    pub figures: Figures,
    /// The versions of tables, what a query gave, and what was not read.
    #[serde(flatten)]
    pub input: InputSummary,
    /// What the workers did, if the session has any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workers: Option<ClusterSummary>,
}

/// What an online state holds after a run.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct StateSummary {
    /// How many labels all runs have learned from.
    pub rows: u64,
    /// The `order_by` value of the last row that the state has taken in, as a SQL literal.
    pub last: Option<String>,
    /// Whether this run repeated the last one.
    pub repeated: bool,
    /// Whether this run changed the stored state.
    pub written: bool,
}

impl Job<'_> {
    /// Calibrates each row from the rows before it, and writes the rows with their answers.
    pub fn online(self, config: &OnlineConfig) -> std::result::Result<OnlineSummary, crate::error::Error> {
        self.run(|context| online(config, context))
    }
}

fn online(config: &OnlineConfig, context: &Context) -> Result<OnlineSummary> {
    let options = config.resolve()?;
    if context.workers().is_some() {
        tracing::warn!("online learns one row after another, so the workers only open the files");
    }
    run(config, &options, context, true)
}

fn run(config: &OnlineConfig, options: &OnlineOptions, context: &Context, may_repeat: bool) -> Result<OnlineSummary> {
    let OnlineOptions { spec, output: OutputOptions { target, overwrite, .. }, .. } = options;
    let runner = &context.runner;
    let folder: Option<Location> = config.state.as_deref().map(str::parse).transpose()?;
    let label_files = match &config.labels[..] {
        [] => Vec::new(),
        urls => list_inputs(urls).map_err(|error| error.at("--labels"))?.files,
    };
    let places = Places::default()
        .reads("--labels", label_files.iter().map(|file| &file.entry.location))
        .writes_rows(target)
        .keeps_state(folder.as_ref(), state::is_part);
    let listed = context.list(&options.source, places)?;
    let mut state = State::open(folder.as_ref(), spec)?;
    // A run without labels only reads its state.
    if let Some(folder) = folder.as_ref().filter(|_| spec.label.is_some()) {
        folder.join(".probe").check_writable().map_err(|error| error.at("--state"))?;
    }
    if spec.label.is_none() && spec.row_id.is_none() && state.latest().is_none() {
        return Err(Error::invalid(format!("{} is needed, unless --state has already learned", options.label_flag)));
    }
    // A run may replace its own output. Whether this is that run shows once its rows are read.
    let written_before = state.written_to(target);
    let inputs = listed.iter().map(|file| &file.entry.location);
    let output = Output::new(target.clone(), *overwrite || written_before.is_some(), inputs)?;
    let files = options.source.prune(listed)?;
    let numeric = state.latest().map(|latest| &latest.numeric[..]);
    let passes = Passes::open(options, &files, &output, numeric, runner)?;

    let gathered = passes.gather()?;
    let extent = extent(options, &gathered)?;
    let Gathered { records, mut conditions, counts, .. } = gathered;
    let Start { past, repeated } = state.admit(&extent, &passes.order_sql(), config.allow_ties, may_repeat)?;
    if written_before != Some(extent) {
        options.output.open(std::iter::empty())?;
    }

    let labels = past.as_ref().map(|past| past.labels).unwrap_or_default().and(extent.labels);
    let mut learning = Learning::resume(spec, past, passes.feature_count(), &mut conditions)?;
    let read = |offer: &mut dyn FnMut(_) -> _| match &label_files[..] {
        [] => Ok(()),
        files => read_labels(options, files, extent.first, runner, offer).map_err(|error| error.at("--labels")),
    };
    // Earlier rows' labels improve this run's answers. Labels of its own rows must not, and might not come again.
    learning.find_labels(Whose::EarlierRuns, read)?;
    let (answers, spilled_bytes) = passes.learn(records, counts.used, |row, answers| learning.step(row, answers))?;
    learning.find_labels(Whose::ThisRun, read)?;
    let Lessons { learned, waiting, figures, late, labelled, labelled_ever } =
        learning.finish(config.label_wait, &conditions)?;
    if repeated.as_ref().is_some_and(|repeated| repeated.learned != learned || repeated.waiting != waiting) {
        // New rows of one moment can have the last run's labels by chance.
        if config.allow_ties && Some(extent.first) == extent.labels.last {
            drop(answers);
            return run(config, options, context, false);
        }
        if !config.labels.is_empty() {
            return Err(Error::invalid(
                "this input is that of the state's last run, which is done, but --labels or the rows have changed since. New labels can come with the next run's rows",
            ));
        }
        return Err(Error::invalid(
            "this input has the labels of the state's last run, but other groups, predictions or order of tied rows; it is no repeat, and its rows are older than the state. Start a new --state to learn them again",
        ));
    }

    let has_news = extent.labels.count > 0;
    let published = passes.write(answers).and_then(|parts| {
        runner.interrupt.check()?;
        runner.observer.begin("publishing", 1);
        if has_news {
            state.announce(extent, target, repeated.is_some())?;
        }
        output.publish(&parts, passes.schema())
    });
    published.inspect_err(|_| output.abandon())?;
    tracing::debug!("the output is published");
    let written = folder.is_some() && has_news && repeated.is_none();
    if written {
        state.append(passes.numeric(), labels, learned, waiting)?;
    }

    let last = labels.last.map(|last| last.to_string());
    Ok(OnlineSummary {
        files: files.len(),
        rows: counts,
        labelled,
        columns: passes.added_names(),
        spilled_bytes,
        state: StateSummary { rows: labelled_ever, last, repeated: repeated.is_some(), written },
        late,
        figures,
        input: context.input_summary(),
        workers: context.workers(),
    })
}

fn extent(options: &OnlineOptions, gathered: &Gathered) -> Result<Extent> {
    gathered.extent.ok_or_else(|| match gathered.counts {
        RowCounts { read: 0, .. } => options.source.no_rows(),
        RowCounts { missing, invalid, .. } => Error::invalid(format!(
            "there are no rows to use: {missing} lack an --order-by value or a prediction, and {invalid} are invalid"
        )),
    })
}
