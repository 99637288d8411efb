//! The passes over rows that commands are made of: open the input, profile it, sum a statistic, write output.
//!
//! Each pass is a DataFusion plan, with our sums as its aggregate function. Each module builds on those before it:
//!
//! | module | its job |
//! |---|---|
//! | `expr` | Users' SQL, as DataFusion expressions |
//! | `exec` | Plan nodes, the aggregate function, the cache, spilling and sorting |
//! | `scan` | The input as a table; flags bound to its columns; the plan that filters and projects it |
//! | `query` | `--query`: its plan, its shuffles, and its result on disk |
//! | `rows` | A batch of that plan as labelled rows, scores or output |
//! | `aggregate` | What each pass adds up, and the state of a job |
//! | `run` | The executor that runs plans, and the driver that sends them here or to workers |
//! | `passes` | What commands call |
//!
//! This crate knows nothing of gRPC, nor which command is running. It is a part of the `levelset` program, not a
//! stable API.

mod aggregate;
pub mod checkpoint;
mod error;
mod exec;
mod expr;
mod passes;
mod query;
mod rows;
mod run;
mod scan;

pub use levelset_store::{Error, ErrorKind, Location, Result};

pub use crate::{
    aggregate::{field_sample::Sampling, registry::Request},
    exec::{
        function::state_batch,
        node::{Batches, Input, Node, Plan, describe, execute},
        queue::OnDone,
    },
    expr::skipping::implied_predicate,
    passes::{
        dataset::{Dataset, DatasetSpec, Failure},
        decision::input::FieldInput,
        monitor::monitor,
        online,
        prevalence::PrevalencePass,
        sample::sample_rows,
        vectors::Vectors,
        write::{Staged, WritePass, warn_of_null_markers},
    },
    query::{joins::JoinRows, result::QuerySummary},
    rows::{
        append::OutputOptions,
        conformal::Scoring,
        counts::RowCounts,
        decision::{
            decide::Deciding,
            fields::{Field, Role},
            model::{DecisionModel, StoredModel},
            sample::Sample,
        },
        in_memory::{BATCHES_NAME, BatchCalibrator},
    },
    run::{
        executor::{Executor, ExecutorStats, Resources, STACK_BYTES},
        runner::{Interrupt, Observer, Runner, Work, Workers},
        task::{Reply, Task, TaskExec, read_reply},
    },
    scan::options::{STANDARD_INPUT, SourceOptions},
};
