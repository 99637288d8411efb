//! Shallow trees.
