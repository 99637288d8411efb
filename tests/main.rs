//! The `levelset` program, run as users run it. One binary, since each would link the whole engine.

mod access;
mod apply;
mod cases;
mod checkpoints;
mod clouds;
mod cluster;
mod command_line;
mod faults;
mod formats;
mod inputs;
mod stored;
mod support;
