//! `audit`, as users run it.
