//! Whether the latest periods of a log are unusual for that log. `docs/monitor.md` describes the method.
//!
//! It reads rows that other methods skip, so it makes two passes of its own over [`Rows`](crate::Rows) in which a
//! label may be NaN, and a NaN prediction marks a row that cannot be used. The first pass finds the periods and the
//! groups, and the second sums each group in each period.

mod alarms;
mod census;
mod config;
mod groups;
mod history;
mod pass;
mod report;
mod run;
mod series;
mod sums;
mod timeline;
mod totals;

pub use self::{
    config::{MAX_PERIODS, MonitorOptions},
    pass::{MonitorPartial, MonitorPass, MonitorRequest},
    report::{Alarm, Figure, MonitorReport, PeriodFigures, Trace, TracePoint},
    run::monitor,
};
