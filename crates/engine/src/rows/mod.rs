//! A batch of a scan as labelled rows, as conformal scores, or as output.

pub mod append;
pub mod calibrate;
pub mod classes;
pub mod conformal;
pub mod counts;
pub mod decision;
pub mod in_memory;
pub mod observe;
pub mod time;
