//! Our errors travel through DataFusion's plans and keep their kind.

use datafusion::error::DataFusionError;
use levelset_store::Error;

/// Wraps one of our errors for a plan to pass up.
pub fn to_datafusion(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

/// Our own error if there is one among the causes, however deep. Any other is about the data, or else it is a bug.
pub fn from_datafusion(error: DataFusionError) -> Error {
    let mut causes = std::iter::successors(Some(&error as &(dyn std::error::Error + 'static)), |cause| {
        // An I/O error does not give what it wraps as its source.
        match cause.downcast_ref::<std::io::Error>() {
            Some(io) => io.get_ref().map(|inner| inner as _),
            None => cause.source(),
        }
    });
    if let Some(ours) = causes.find_map(|cause| cause.downcast_ref::<Error>()) {
        return ours.clone();
    }
    match error.find_root() {
        DataFusionError::Internal(why) => Error::bug(why),
        DataFusionError::ResourcesExhausted(why) => Error::invalid(format!("--memory-limit is too small: {why}")),
        root => Error::invalid(root.message()),
    }
}
