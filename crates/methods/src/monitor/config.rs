//! What the user asked of the monitor.

use serde::{Deserialize, Serialize};

/// The latest this many periods are listed, and no more can be judged or compared with.
pub const MAX_PERIODS: usize = 1000;

/// Which periods are judged, and against how many.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MonitorOptions {
    /// How many of the latest periods are judged.
    pub recent: usize,
    /// How many periods before those they are compared with.
    pub history: usize,
    /// How many of the latest periods still wait for their labels.
    pub label_delay: usize,
    /// The last period. Without it, that is the latest in the rows.
    pub until: Option<i64>,
    /// The numbers of periods after which the log may repeat itself, such as 7 for days.
    pub seasons: Vec<i64>,
    /// Whether the rows are a conformal model's answers, which have no loss.
    pub is_of_coverage: bool,
}
