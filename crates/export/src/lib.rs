//! levelset's models as SQL.
