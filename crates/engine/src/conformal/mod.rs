//! `conformal`.
