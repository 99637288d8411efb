//! `levelset worker`.

use clap::Args;
use levelset::{Error, Session, WorkerConfig};

use crate::{
    ending::Outcome,
    process::ProcessFlags,
    run::{Host, Run},
};

pub const EXAMPLES: &str = "\
Examples:
  levelset worker --listen 127.0.0.1:7400
  levelset worker --listen 0.0.0.0:7400 --token-file token --tls-cert tls.crt --tls-key tls.key";

#[derive(Args)]
pub struct Flags {
    #[command(flatten)]
    worker: WorkerConfig,
    #[command(flatten)]
    process: ProcessFlags,
}

impl Run for Flags {
    fn run(&self, host: &dyn Host) -> Result<Outcome, Error> {
        let session = Session::new(self.process.session_config())?;
        host.watch(session.job())?.serve(&self.worker).map(|()| Outcome::default())
    }

    fn process(&self) -> Option<&ProcessFlags> {
        Some(&self.process)
    }
}
