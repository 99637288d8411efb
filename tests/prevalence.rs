//! `prevalence`, as users run it.
