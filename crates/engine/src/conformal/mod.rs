//! `conformal`: score the rows, calibrate a threshold, publish. Also what `apply` does with the model.

mod answers;
mod covering;
mod scores;

use levelset_methods::conformal::{
    ConformalDesign, ConformalReport, CountQuestion, Counter, Counts, Plan, Protocol, calibrate,
};
use levelset_model::Round;
use levelset_store::{Error, Location, Result};
use serde::Serialize;

pub(crate) use self::{
    answers::{Answerer, apply_spec},
    scores::{Scorer, Scoring},
};
use crate::{
    RowCounts, Runner, Subject, model_file,
    study::{Failure, Study},
    wire::{Reply, Request},
};

pub struct ConformalOptions {
    pub design: ConformalDesign,
    /// Of the design's fit on scores.
    pub subject: Subject,
}

#[derive(Debug, Serialize)]
pub struct Summary<Report> {
    pub files: usize,
    pub rows: RowCounts,
    #[serde(flatten)]
    pub report: Report,
}

pub fn conformal(options: &ConformalOptions, target: &Location, runner: &Runner) -> Result<Summary<ConformalReport>> {
    let ConformalOptions { design, subject } = options;
    let listed = subject.source.list()?;
    model_file::check_apart(target, &listed)?;
    let files = subject.source.prune(listed)?;
    let scoring = Some(Scoring::of(design));
    let (mut study, profile) = Study::open_as(subject, &files, None, scoring, runner, |profile| design.start(profile))?;
    let (model, report) = calibrate(design, &study.setup.clone(), &profile, &mut study)?;
    runner.interrupt.check()?;
    target.put(model.to_json().into())?;
    Ok(Summary { files: files.len(), rows: study.rows, report })
}

/// With the input as the pilot.
pub fn plan(options: &ConformalOptions, protocol: &Protocol, runner: &Runner) -> Result<Summary<Plan>> {
    let ConformalOptions { design, subject } = options;
    let files = subject.source.prune(subject.source.list()?)?;
    let (study, profile) = Study::open_as(subject, &files, None, Some(Scoring::of(design)), runner, |_| None)?;
    Ok(Summary {
        files: files.len(),
        rows: study.rows,
        report: design.plan(protocol, &profile).map_err(Error::invalid)?,
    })
}

impl Counter for Study<'_> {
    fn count(&mut self, rounds: &[Round], question: &CountQuestion) -> std::result::Result<Counts, Failure> {
        self.stage = "counting scores";
        match self.run(rounds, &Request::Count { rounds: rounds.len(), question: question.clone() }).map_err(Failure)? {
            Reply::Counts(counts) => Ok(counts),
            _ => unreachable!("a reply belongs to its request"),
        }
    }
}
