//! The parts of a config that several commands share.

pub(crate) mod check;
pub(crate) mod classes;
pub(crate) mod groups;
pub(crate) mod input;
pub(crate) mod judged;
pub(crate) mod missing;
pub(crate) mod output;
#[cfg(feature = "clap")]
pub(crate) mod parse;
pub(crate) mod roles;
pub(crate) mod time;
pub(crate) mod tolerance;
