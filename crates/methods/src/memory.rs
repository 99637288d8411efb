//! A fit on batches in memory: for small data, and for testing the statistics.

use std::sync::Arc;

use levelset_model::{Model, Round, RoundTables};

use crate::{
    Answer, Block, Design, Encoder, FitReport, Fitter, MethodError, Oracle, Profile, Progress, Question, Rows, Setup,
};

struct Blocks {
    encoder: Encoder,
    blocks: Vec<Block>,
    rounds: Vec<Arc<RoundTables>>,
}

impl Oracle for Blocks {
    type Error = MethodError;

    fn ask(&mut self, rounds: &[Round], question: &Question) -> Result<Answer, MethodError> {
        for round in rounds.iter().skip(self.rounds.len()) {
            self.rounds.push(self.encoder.compile(round)?);
        }
        let mut answer = question.blank(&self.encoder);
        self.blocks
            .iter_mut()
            .for_each(|block| answer.add(question, &self.encoder, &self.rounds[..rounds.len()], block));
        Ok(answer)
    }
}

/// Profiles and encodes the batches, ready for a method's questions.
pub fn prepare(
    design: &Design,
    batches: &[Rows],
) -> Result<(Arc<Setup>, Profile, impl Oracle<Error = MethodError> + use<>), MethodError> {
    let mut profile = Profile::new(design);
    let packed: Vec<_> = batches.iter().map(|rows| profile.add_and_pack(rows, design)).collect();
    profile.settle();
    let setup = Arc::new(Setup::new(design, &profile)?);
    let encoder = Encoder::new(setup.clone());
    let blocks = packed.into_iter().flat_map(|batch| encoder.finish(batch)).collect();
    Ok((setup, profile, Blocks { encoder, blocks, rounds: Vec::new() }))
}

pub fn fit(design: &Design, batches: &[Rows]) -> Result<(Model, FitReport), MethodError> {
    let (setup, profile, mut oracle) = prepare(design, batches)?;
    let mut fitter = Fitter::new(setup, &profile, Progress::default());
    while !fitter.progress().is_over() {
        fitter.step(&mut oracle)?;
    }
    fitter.finish()
}
