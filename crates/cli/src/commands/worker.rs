//! `levelset worker`.

use std::{path::PathBuf, time::Duration};

use clap::Args;
use levelset_cluster::{WorkerOptions, host_metrics, serve_metrics};
use levelset_engine::{Host, Result};

use super::Run;
use crate::{
    ending::Outcome,
    flags::ProcessFlags,
    parse::seconds,
    process::{Process, access, resources, stop_signal},
};

pub const EXAMPLES: &str = "\
Examples:
  levelset worker --listen 127.0.0.1:7400
  levelset worker --listen 0.0.0.0:7400 --token-file token --tls-cert tls.crt --tls-key tls.key";

#[derive(Args)]
pub struct Flags {
    /// The address to serve on. Any but loopback needs a token and TLS, or --insecure
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7400")]
    pub listen: String,
    /// This worker's certificate chain, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's private key, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// Free a job whose coordinator has been silent for this many seconds
    #[arg(long, value_name = "SECONDS", default_value_t = 120.0, value_parser = seconds)]
    pub job_timeout: f64,
    #[command(flatten)]
    pub process: ProcessFlags,
}

impl Run for Flags {
    fn run(&self, process: &Process) -> Result<Outcome> {
        let stop = stop_signal(process.runtime)?;
        let options = WorkerOptions {
            listen: self.listen.clone(),
            access: access(&self.process)?,
            tls: self.tls_cert.clone().zip(self.tls_key.clone()),
            job_timeout: Duration::from_secs_f64(self.job_timeout),
        };
        let host = Host::new(resources(&self.process))?;
        if let Some(address) = &self.process.metrics_listen {
            let host = host.clone();
            process.runtime.block_on(serve_metrics(address, move || host_metrics(&host)))?;
        }
        process.runtime.block_on(levelset_cluster::serve(options, host, stop))?;
        Ok(Outcome::default())
    }

    fn process(&self) -> Option<&ProcessFlags> {
        Some(&self.process)
    }
}
