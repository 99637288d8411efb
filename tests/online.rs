//! `online`, as users run it.
