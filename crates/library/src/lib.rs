//! levelset makes logged predictions true for every group. This crate has the program's commands as functions.
//!
//! A [`Session`] holds the threads, the memory budget and the workers. Each command is a method of a [`Job`]. It takes
//! one config, whose fields are the command's flags and whose [`Default`] has their defaults, and it returns a summary
//! or an [`Error`].
//!
//! ```
#![doc = include_str!("example.rs")]
//! # let folder = std::env::temp_dir().join(format!("levelset-{}", std::process::id()));
//! # calibrate("../../examples/flights.parquet", folder.to_str().unwrap()).unwrap();
//! ```
//!
//! Nothing here prints, exits, handles a signal or sets up a global thread pool. Warnings are `tracing` events.
//! Jobs may run at the same time, and a [`Canceller`] stops one from another thread.

#![warn(missing_docs)]

mod audits;
mod calibrator;
mod cgroup;
mod commands;
mod comparable;
mod config;
mod error;
mod input_summary;
mod job;
mod listing;
mod model_file;
mod records;
mod report;
mod session;

pub use arrow::array::RecordBatch;
pub use levelset_anomaly::{
    context::ContextReport,
    label::{Arm, LabelReport, Reward},
    rank::RankReport,
    threshold::{ContaminationReport, ThresholdReport},
};
pub use levelset_cluster::ClusterSummary;
pub use levelset_engine::{JoinRows, Observer, QuerySummary, RowCounts};
pub use levelset_export::OnnxInput;
pub use levelset_lakehouse::TableVersion;
pub use levelset_matching::{MatchHoldout, MatchReport, RuleWeight};
pub use levelset_methods::{
    FitReport, MethodName, Tolerance,
    audit::{AuditReport, Verdict},
    compare::{ComparisonReport, ErrorUnit, Outcome},
    conformal::{ConformalReport, Plan},
    decide::DecideReport,
    embedding::Example,
    explain::Explanation,
    monitor::{Alarm, Figure, MonitorReport, PeriodFigures},
    prevalence::{Estimate, ValueEstimate},
};
pub use levelset_model::{
    AnyModel, Fitted, Kind, Link, Model, PropertyName, WeightKind,
    conformal::{Class, Coverage},
};
pub use levelset_store::{PartitionCounts, PassedOver, Reason};

pub use crate::{
    calibrator::{Calibrated, Calibrator},
    commands::{
        apply::{ApplyConfig, ApplySummary},
        audit::{AuditConfig, AuditSummary},
        compare::{CompareConfig, CompareSummary},
        conformal::{
            ConformalOutcome, ConformalSummary,
            config::{ClassScore, ConformalConfig, ConformalMethod},
            methods::{AdaptiveConfig, ReplicableConfig},
        },
        decision::{
            context::AnomalyContextConfig,
            decide::DecideConfig,
            label::{AnomalyLabelConfig, LabelStrategy},
            matching::MatchConfig,
            rank::AnomalyRankConfig,
            summary::DecisionSummary,
            threshold::AnomalyThresholdConfig,
        },
        explain::{ExplainConfig, ExplainSummary},
        export::{ExportConfig, ExportSummary},
        fit::{
            FitSummary,
            config::{FitConfig, FitMethod},
        },
        monitor::{MonitorConfig, MonitorSummary},
        online::{
            OnlineSummary, StateSummary,
            config::{OnlineConfig, OnlineMethod},
            figures::{CalibrationFigures, CoverageFigures, Figures, LateFigures, OnlineCoverage, OnlineGroup},
        },
        prevalence::{PrevalenceConfig, PrevalenceSummary},
        worker::WorkerConfig,
    },
    config::{
        classes::ClassConfig,
        groups::GroupConfig,
        input::{CatalogOption, InputConfig},
        output::OutputConfig,
        roles::{PropertyConfig, RoleConfig},
        time::PeriodConfig,
    },
    error::Error,
    input_summary::InputSummary,
    job::{Canceller, Job},
    session::{ClusterConfig, Session, SessionConfig},
};
