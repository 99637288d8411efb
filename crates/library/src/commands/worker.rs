//! `worker`: read and sum rows for other processes' jobs.

use std::{path::PathBuf, time::Duration};

use levelset_cluster::WorkerOptions;
use levelset_store::Result;
use serde::{Deserialize, Serialize};

#[cfg(feature = "clap")]
use crate::config::parse;
use crate::{
    config::check,
    job::{Context, Job},
};

/// Where [`Job::serve`] listens. The session's config has the token and the resources.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
pub struct WorkerConfig {
    /// The address to serve on. Any but loopback needs a token and TLS, or --insecure.
    #[cfg_attr(feature = "clap", arg(long, value_name = "ADDR", default_value_t = Self::default().listen))]
    pub listen: String,
    /// This worker's certificate chain, as PEM.
    #[cfg_attr(feature = "clap", arg(long, value_name = "FILE"))]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's private key, as PEM.
    #[cfg_attr(feature = "clap", arg(long, value_name = "FILE"))]
    pub tls_key: Option<PathBuf>,
    /// Free a job whose coordinator has been silent for this many seconds.
    #[cfg_attr(feature = "clap", arg(long, value_name = "SECONDS", default_value_t = Self::default().job_timeout))]
    #[cfg_attr(feature = "clap", arg(value_parser = parse::number(check::seconds)))]
    pub job_timeout: f64,
}

impl Default for WorkerConfig {
    fn default() -> Self {
        Self { listen: "127.0.0.1:7400".to_owned(), tls_cert: None, tls_key: None, job_timeout: 120.0 }
    }
}

impl Job<'_> {
    /// Serves as a worker until this job is cancelled, and then returns `Ok`.
    pub fn serve(self, config: &WorkerConfig) -> std::result::Result<(), crate::error::Error> {
        match self.run(|context| serve(config, context)) {
            Err(crate::error::Error::Cancelled) => Ok(()),
            other => other,
        }
    }
}

fn serve(config: &WorkerConfig, Context { session, runner, .. }: &Context) -> Result<()> {
    check::value("--job-timeout", config.job_timeout, check::seconds)?;
    check::refuse_if(
        config.tls_cert.is_some() != config.tls_key.is_some(),
        "--tls-cert and --tls-key need each other",
    )?;
    let options = WorkerOptions {
        listen: config.listen.clone(),
        access: session.access()?,
        tls: config.tls_cert.clone().zip(config.tls_key.clone()),
        job_timeout: Duration::from_secs_f64(config.job_timeout),
    };
    let stop = async { _ = runner.interrupt.raised().await };
    session.runtime().block_on(levelset_cluster::serve(options, session.executor.clone(), stop))
}
