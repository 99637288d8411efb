//! The passes that look at each file: its format, its columns and its rows.

use std::{collections::BTreeMap, sync::Arc};

use arrow::{
    array::{RecordBatch, UInt64Array},
    datatypes::{DataType, Field, Schema},
};
use levelset_store::{
    Result,
    read::{Begun, PieceTally, Pieces, Survey},
};
use serde::{Deserialize, Serialize};

use super::{
    aggregation::{Aggregation, Pass},
    job::Job,
};
use crate::exec::{
    cache::ByChunk,
    function::Merge,
    node::{Node, Plan},
    read_ahead::ReadAhead,
};

/// How many footers a process asks an object store for at a time.
const FOOTERS_AHEAD: usize = 32;

/// It gives the position and the survey of each file.
#[derive(Serialize, Deserialize)]
pub(crate) enum SurveyFiles {
    /// The items are the job's files. A large delimited one is only cut up, for [`SurveyPieces`].
    All,
    /// The items are the files at these positions, and none is cut up.
    Whole(Vec<usize>),
}

impl Merge for SurveyFiles {
    type Partial = Vec<(usize, Begun)>;

    fn merge(partial: &mut Self::Partial, other: Self::Partial) {
        partial.extend(other);
    }

    fn settle(partial: &mut Self::Partial) {
        partial.sort_by_key(|(file, _)| *file);
    }
}

impl Aggregation for SurveyFiles {
    fn name() -> String {
        "survey_files".to_owned()
    }

    fn bind(self, job: &Job) -> Result<Pass<Self::Partial>> {
        let (files, footers) = (job.files.clone(), job.footers.clone());
        if let Self::Whole(positions) = self {
            let input = items("FilesExec", positions.len(), |_| std::future::ready(Ok(())));
            return Ok(Pass::new(input, Vec::new, move |surveys, item, _| {
                let file = positions[item];
                Survey::of(&files[file], &footers).map(|survey| surveys.push((file, Begun::Done(survey))))
            }));
        }
        let (ahead, found) = (Arc::<ReadAhead<Begun>>::default(), Arc::<ByChunk<Begun>>::default());
        let prepare = {
            let (files, ahead) = (files.clone(), ahead.clone());
            move |items: &[u32]| {
                ahead
                    .expect(items.iter().map(|&file| file as usize).filter(|&file| Survey::mostly_waits(&files[file])));
                Vec::new()
            }
        };
        let begun = found.clone();
        let input = items("FilesExec", files.len(), move |file| {
            let (files, footers, ahead, begun) = (files.clone(), footers.clone(), ahead.clone(), begun.clone());
            async move {
                let waits = Survey::mostly_waits(&files[file]);
                let begin = move |file: usize| Survey::begin(&files[file], &footers);
                begun.put(file, Some(if waits { ahead.get(file, FOOTERS_AHEAD, begin).await? } else { begin(file)? }));
                Ok(())
            }
        });
        let pass = Pass::new(input, Vec::new, move |surveys, file, _| {
            surveys.extend(found.take(file).map(|begun| (file, begun)));
            Ok(())
        });
        Ok(Pass { prepare: Box::new(prepare), ..pass })
    }
}

/// Its items are the pieces of the files at these positions. It gives each file's tally, or None if the file must be
/// surveyed whole.
#[derive(Serialize, Deserialize)]
pub(crate) struct SurveyPieces(pub Vec<(usize, Pieces)>);

impl Merge for SurveyPieces {
    type Partial = BTreeMap<usize, Option<PieceTally>>;

    fn merge(partial: &mut Self::Partial, other: Self::Partial) {
        for (file, other) in other {
            let merged = match (partial.remove(&file), other) {
                (None, other) => other,
                (Some(Some(mut tally)), Some(other)) => {
                    tally.merge(other);
                    Some(tally)
                }
                _ => None,
            };
            partial.insert(file, merged);
        }
    }
}

impl Aggregation for SurveyPieces {
    fn name() -> String {
        "survey_pieces".to_owned()
    }

    fn bind(self, job: &Job) -> Result<Pass<Self::Partial>> {
        let of_file =
            |(at, (_, cut)): (usize, &(usize, Pieces))| (0..cut.sizes().count()).map(move |piece| (at, piece));
        let (pieces, files): (Vec<_>, _) = (self.0.iter().enumerate().flat_map(of_file).collect(), job.files.clone());
        let input = items("PiecesExec", pieces.len(), |_| std::future::ready(Ok(())));
        Ok(Pass::new(input, Self::Partial::new, move |tallies, item, _| {
            let (at, piece) = pieces[item];
            let (file, cut) = &self.0[at];
            if tallies.get(file).is_none_or(Option::is_some) {
                Self::merge(tallies, [(*file, cut.tally(&files[*file].entry, piece)?)].into());
            }
            Ok(())
        }))
    }
}

/// A plan that gives one row for each item, once `begin` is done with it.
fn items<F: Future<Output = Result<()>> + Send + 'static>(
    name: &'static str,
    count: usize,
    begin: impl Fn(usize) -> F + Send + Sync + 'static,
) -> Plan {
    let schema = Arc::new(Schema::new(vec![Field::new("item", DataType::UInt64, false)]));
    let node = Node::new(name, schema.clone(), count, move |item, _| {
        let (begun, schema) = (begin(item), schema.clone());
        futures::stream::once(async move {
            begun.await?;
            Ok(RecordBatch::try_new(schema, vec![Arc::new(UInt64Array::from(vec![item as u64]))])?)
        })
    });
    node.into_plan()
}
