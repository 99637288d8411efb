//! The library's warnings, kept until Python's own thread takes them.

use std::{
    fmt::Debug,
    sync::{Mutex, Once, PoisonError},
};

use pyo3::prelude::*;
use tracing::{Event, Level, Subscriber, field::Field};
use tracing_subscriber::{Layer, filter::Targets, layer::Context, prelude::*};

use crate::keywords::reworded;

static WARNINGS: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Keeper;

impl<S: Subscriber> Layer<S> for Keeper {
    fn on_event(&self, event: &Event, _: Context<S>) {
        let mut parts = Vec::new();
        event.record(&mut |field: &Field, value: &dyn Debug| match field.name() {
            "message" => parts.insert(0, format!("{value:?}")),
            name => parts.push(format!("{name}={value:?}")),
        });
        WARNINGS.lock().unwrap_or_else(PoisonError::into_inner).push(parts.join(" "));
    }
}

/// Not done on import, since the console script keeps a log of its own. Both settings reach only this module's code.
pub fn start() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        // Libraries' logs can hold signed URLs and request headers.
        let ours = Targets::new().with_target("levelset", Level::WARN);
        _ = tracing_subscriber::registry().with(ours).with(Keeper).try_init();
        // A job turns a panic into an error.
        std::panic::set_hook(Box::new(|_| {}));
    });
}

#[pyfunction]
pub fn take_warnings() -> Vec<String> {
    let warnings = std::mem::take(&mut *WARNINGS.lock().unwrap_or_else(PoisonError::into_inner));
    warnings.iter().map(|warning| reworded(warning)).collect()
}
