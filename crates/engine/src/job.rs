//! One job as a holder of rows knows it: the state that its log builds, and the work on one item.

use std::sync::{Arc, atomic::Ordering};

use levelset_methods::{Block, Encoder, Method, MethodConfig, Profile};
use levelset_model::RoundTables;
use levelset_store::{
    Error, InputFile, Result,
    read::{Chunk, Footers, Survey},
};

use crate::{
    Host, Interrupt, RowCounts,
    cache::Cache,
    calibrate::{Calibrated, Calibrator},
    formula,
    observe::Observations,
    prevalence::Counter,
    scan::Reading,
    wire::{Reply, Request, Update},
};

#[derive(Clone)]
pub(crate) struct Job {
    /// How many entries of the log it has taken.
    pub version: usize,
    files: Arc<Vec<InputFile>>,
    chunks: Arc<Vec<Chunk>>,
    observations: Option<Arc<(Observations, MethodConfig)>>,
    encoder: Option<Arc<Encoder>>,
    rounds: Vec<Arc<RoundTables>>,
    calibrator: Option<Arc<Calibrator>>,
    counter: Option<Arc<Counter>>,
    cache: Arc<Cache>,
    footers: Arc<Footers>,
}

fn known<T>(part: Option<T>) -> Result<T> {
    part.ok_or_else(|| Error::transient("a task came ahead of its job's state"))
}

impl Job {
    pub fn new(cache: Cache) -> Self {
        Self {
            version: 0,
            files: Arc::default(),
            chunks: Arc::default(),
            observations: None,
            encoder: None,
            rounds: Vec::new(),
            calibrator: None,
            counter: None,
            cache: Arc::new(cache),
            footers: Arc::default(),
        }
    }

    pub fn take(&mut self, update: Update) -> Result<()> {
        match update {
            Update::Files(files) => self.files = Arc::new(files),
            Update::Chunks(chunks) => self.chunks = Arc::new(chunks),
            Update::Observe(parts) => {
                self.cache.forget_packed();
                self.observations = Some(Arc::new((Observations::new(&parts.0, None)?, parts.1)))
            }
            Update::Setup(setup) => {
                formula::bind(&setup.config.property)?;
                self.encoder = Some(Arc::new(Encoder::new(setup)))
            }
            Update::Round(round) => {
                self.rounds.push(known(self.encoder.as_ref())?.compile(&round).map_err(Error::invalid)?)
            }
            Update::Apply(spec) => self.calibrator = Some(Arc::new(Calibrator::new(&spec, None)?)),
            Update::Prevalence(spec) => self.counter = Some(Arc::new(Counter::new(&spec)?)),
        }
        self.version += 1;
        Ok(())
    }

    pub fn blank_reply(&self, request: &Request) -> Result<Reply> {
        Ok(match request {
            Request::Survey => Reply::Surveys(Vec::new()),
            Request::Profile { expected_rows } => {
                let design = &known(self.observations.as_ref())?.1;
                let mut profile = Profile::new(design);
                expected_rows.inspect(|&rows| profile.expect(rows, design));
                Reply::Profile(Box::new((RowCounts::default(), profile)))
            }
            Request::Ask { statistic, .. } => Reply::Answer(statistic.0.empty(known(self.encoder.as_ref())?)),
            Request::Apply => Reply::Applied(Calibrated::default(), Vec::new()),
            Request::Prevalence => Reply::Prevalence(Box::default()),
        })
    }

    /// Adds one item to `reply`, which began as this request's blank.
    pub fn work(
        &self,
        request: &Request,
        item: usize,
        reply: &mut Reply,
        host: &Host,
        interrupt: &Interrupt,
    ) -> Result<()> {
        let reading = || {
            let chunk = known(self.chunks.get(item))?;
            host.counters.rows_read.fetch_add(chunk.rows, Ordering::Relaxed);
            Ok::<_, Error>(Reading { chunk, footers: &self.footers, interrupt })
        };
        let each_block = |visit: &mut dyn FnMut(&Encoder, &mut Block)| {
            let (observations, encoder) = (&known(self.observations.as_ref())?.0, known(self.encoder.as_ref())?);
            let mut visit = |block: &mut Block| interrupt.check().map(|()| visit(encoder, block));
            let encode = |hand_over: &mut dyn FnMut(Block) -> Result<()>| {
                if let Some(batches) = self.cache.take_packed(item) {
                    return batches.into_iter().flat_map(|batch| encoder.finish(batch)).try_for_each(hand_over);
                }
                let encode = |rows: &_| encoder.encode(rows).into_iter().try_for_each(&mut *hand_over);
                observations.read(reading()?, &mut RowCounts::default(), encode)
            };
            let visited = match encoder.resolved.config.method {
                // An audit asks once, so its rows are not kept.
                Method::Audit { .. } => encode(&mut |mut block| visit(&mut block)),
                _ => self.cache.visit(item, &mut visit, encode),
            };
            visited.and_then(|()| formula::check(&encoder.resolved.config.property))
        };
        match (request, reply) {
            (Request::Survey, Reply::Surveys(surveys)) => {
                surveys.push((item, Survey::of(known(self.files.get(item))?, &self.footers)?))
            }
            (Request::Profile { .. }, Reply::Profile(profiled)) => {
                let ((observations, design), (counts, profile)) =
                    (&**known(self.observations.as_ref())?, &mut **profiled);
                self.cache.keep_packed(item, |keep| {
                    observations.read(reading()?, counts, |rows| {
                        keep(profile.add_and_pack(rows, design));
                        Ok(())
                    })
                })?;
            }
            (Request::Ask { rounds, statistic }, Reply::Answer(answer)) => {
                let rounds = known(self.rounds.get(..*rounds))?;
                each_block(&mut |encoder, block| statistic.0.update(answer, encoder, rounds, block))?;
            }
            (Request::Apply, Reply::Applied(counts, parts)) => {
                parts.push((
                    item,
                    known(self.calibrator.as_ref())?.write(reading()?, host.output_buffer_bytes(), counts)?,
                ));
            }
            (Request::Prevalence, Reply::Prevalence(counted)) => {
                known(self.counter.as_ref())?.add(reading()?, counted)?
            }
            _ => unreachable!("a reply belongs to its request"),
        }
        Ok(())
    }
}
