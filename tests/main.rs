//! The `levelset` program, run as users run it. One binary, since each would link the whole engine.

mod access;
mod apply;
mod audit;
mod cases;
mod checkpoints;
mod clouds;
mod cluster;
mod command_line;
mod conformal;
mod export;
mod faults;
mod formats;
mod golden;
mod inputs;
mod library;
mod listing;
mod odd_files;
mod online;
mod places;
mod prevalence;
mod properties;
mod report;
mod stored;
mod stores;
mod support;
