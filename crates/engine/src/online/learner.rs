//! What the driver needs of a learner, and what a state keeps of one.

use levelset_online::{Conditions, StoredBelief, Tally};
use levelset_store::{Error, Result};
use serde::{Deserialize, Serialize};

use super::{
    CalibrationFigures, CoverageFigures, OnlineMethod, OnlineSpec, calibrated::Calibrated, covered::Covered, rows::Row,
    state::Snapshot,
};

pub trait Learner {
    /// Fills in one answer for each new column, and only then looks at the label.
    fn step(&mut self, row: &Row, answers: &mut [f64]) -> Result<()>;

    fn finish(&self, conditions: &Conditions) -> (Learned, Figures);
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Figures {
    Calibration(CalibrationFigures),
    Coverage(CoverageFigures),
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Learned {
    Groups(Vec<StoredGroup>),
    Keys(Vec<StoredKey>),
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct StoredGroup {
    pub conditions: Vec<(usize, String)>,
    pub tally: Tally,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct StoredKey {
    pub conditions: Vec<(usize, String)>,
    pub belief: StoredBelief,
}

pub fn resume<'a>(
    spec: &'a OnlineSpec,
    past: Option<Snapshot>,
    conditions: &mut Conditions,
) -> Result<Box<dyn Learner + 'a>> {
    Ok(match &spec.method {
        OnlineMethod::Calibrate(method) => Box::new(Calibrated::new(
            method,
            spec.range,
            past.map(|past| (past.labels.count, past.learned)),
            conditions,
        )?),
        OnlineMethod::Bayes(method) => {
            Box::new(Covered::new(method, spec.range, past.map(|past| past.learned), conditions)?)
        }
    })
}

pub fn unfit() -> Error {
    Error::invalid("--state: what it has learned does not fit its own flags, so it is damaged; restore it from a copy")
}
