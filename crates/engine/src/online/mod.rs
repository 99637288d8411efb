//! `online`.
