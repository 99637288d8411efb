//! `conformal`, as users run it.
