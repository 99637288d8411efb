//! What a driver and the holders of rows say to each other. To an executor it is only bytes.

use std::sync::Arc;

use bytes::Bytes;
use levelset_methods::{MethodConfig, Profile, ResolvedConfig};
use levelset_model::Round;
use levelset_store::{
    Error, InputFile, Part, Result,
    read::{Chunk, Survey},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    RowCounts,
    calibrate::{ApplySpec, Calibrated},
    erased::{AnyPartial, AnyStatistic},
    observe::ObserveSpec,
    prevalence::{Counted, PrevalenceSpec},
};

/// An entry in a job's log. Replaying the log gives any process the job's state.
#[derive(Serialize, Deserialize)]
pub(crate) enum Update {
    Files(Vec<InputFile>),
    Chunks(Vec<Chunk>),
    Observe(Box<(ObserveSpec, MethodConfig)>),
    Setup(Arc<ResolvedConfig>),
    Round(Round),
    Apply(Box<ApplySpec>),
    Prevalence(Box<PrevalenceSpec>),
}

/// What to do with each item: a file for `Survey`, else a chunk.
#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    Survey,
    Profile { expected_rows: Option<u64> },
    Ask { rounds: usize, statistic: AnyStatistic },
    Apply,
    Prevalence,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Reply {
    Surveys(Vec<(usize, Survey)>),
    Profile(Box<(RowCounts, Profile)>),
    Answer(AnyPartial),
    Applied(Calibrated, Vec<(usize, Vec<Part>)>),
    Prevalence(Box<Counted>),
}

impl Reply {
    pub fn merge(&mut self, other: Reply) {
        match (self, other) {
            (Reply::Surveys(surveys), Reply::Surveys(other)) => surveys.extend(other),
            (Reply::Profile(profiled), Reply::Profile(other)) => {
                profiled.0.merge(&other.0);
                profiled.1.merge(other.1);
            }
            (Reply::Answer(answer), Reply::Answer(other)) => answer.merge(other),
            (Reply::Applied(counts, parts), Reply::Applied(other_counts, other_parts)) => {
                counts.merge(&other_counts);
                parts.extend(other_parts);
            }
            (Reply::Prevalence(counted), Reply::Prevalence(other)) => counted.merge(*other),
            _ => unreachable!("only replies to one request merge"),
        }
    }
}

/// With field names, which the model's own types need.
pub(crate) fn encode_update(update: &Update) -> Bytes {
    rmp_serde::to_vec_named(update).expect("plain data serialises").into()
}

pub(crate) fn encode(value: &impl Serialize) -> Bytes {
    rmp_serde::to_vec(value).expect("plain data serialises").into()
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    rmp_serde::from_slice(bytes).map_err(|error| Error::transient(format!("a message could not be decoded: {error}")))
}
