//! Logs, and a progress bar on a terminal. Both go to standard error.

use std::{
    io::IsTerminal,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use levelset::Observer;
use tracing::Level;
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use crate::process::{LogFormat, ProcessFlags};

pub fn start_logs(flags: &ProcessFlags, is_worker: bool) {
    let usual = if is_worker || flags.log_format == LogFormat::Json { Level::INFO } else { Level::WARN };
    // Libraries' logs can hold signed URLs and request headers.
    let logs =
        tracing_subscriber::registry().with(Targets::new().with_target("levelset", flags.log_level.unwrap_or(usual)));
    let lines =
        tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    match flags.log_format {
        LogFormat::Json => logs.with(lines.json().flatten_event(true)).init(),
        LogFormat::Text => logs.with(lines.with_ansi(std::io::stderr().is_terminal())).init(),
    }
    std::panic::set_hook(Box::new(|panic| tracing::debug!("{panic}")));
}

pub struct Progress {
    bar: ProgressBar,
    stage: Mutex<String>,
}

impl Progress {
    pub fn new(flags: &ProcessFlags) -> Self {
        let is_shown =
            flags.log_format == LogFormat::Text && flags.log_level.is_none() && std::io::stderr().is_terminal();
        let bar =
            if is_shown { ProgressBar::new(1) } else { ProgressBar::hidden() }.with_finish(ProgressFinish::AndClear);
        if is_shown {
            bar.set_style(
                ProgressStyle::with_template("{elapsed:>4} {bar:30} {percent:>3}% {msg}")
                    .expect("the template is valid"),
            );
            bar.enable_steady_tick(Duration::from_millis(200));
        }
        Self { bar, stage: Mutex::default() }
    }
}

impl Observer for Progress {
    fn begin(&self, stage: &str, total: u64) {
        let mut current = self.stage.lock().unwrap_or_else(PoisonError::into_inner);
        if *current != stage {
            tracing::info!("{stage}");
            stage.clone_into(&mut current);
            self.bar.set_message(current.clone());
        }
        self.bar.set_length(total);
        self.bar.set_position(0);
    }

    fn advance(&self, amount: u64) {
        self.bar.inc(amount);
    }
}
