//! The first step of every command that reads rows: list the input, and see that the job's outputs spare it.

use std::sync::PoisonError;

use levelset_engine::SourceOptions;
use levelset_store::{InputFile, Listing, PassedOver, Places, Reason, Result, list_inputs};

use crate::job::Context;

impl Context<'_> {
    /// The input's files, before pruning. `places` has all else that the job reads and writes.
    pub fn list(&self, source: &SourceOptions, places: Places) -> Result<Vec<InputFile>> {
        let mut listing = if source.batches.is_some() { Listing::default() } else { list_inputs(&source.input)? };
        places.check_against(&mut listing)?;
        listing.files.extend(source.batches.as_ref().map(|_| InputFile::in_memory()));
        for lost in listing.passed_over.iter().filter(|each| each.reason == Reason::Unaddressable) {
            tracing::warn!("{lost}");
        }
        *self.passed_over.lock().unwrap_or_else(PoisonError::into_inner) = listing.passed_over;
        if listing.files.is_empty() { Err(source.no_rows()) } else { Ok(listing.files) }
    }

    /// What [`Self::list`] found among the input and left unread.
    pub fn passed_over(&self) -> Vec<PassedOver> {
        self.passed_over.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}
