//! levelset's summaries as HTML.
