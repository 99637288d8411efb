//! levelset's online learners.
