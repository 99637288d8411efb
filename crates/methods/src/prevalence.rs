//! The rate of an event among unlabelled rows.
