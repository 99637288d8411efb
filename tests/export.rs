//! `export`, as users run it.
