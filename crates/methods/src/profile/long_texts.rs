//! Long values of categorical columns. Counts and the sample hold a short stand-in for each, and the texts themselves
//! are kept apart, once, while there is room. Only those that a model lists are needed in the end.

use std::{borrow::Cow, collections::BTreeSet, sync::Arc};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

/// A text of up to this many bytes stands for itself. A stand-in is longer, so the two cannot be confused.
const SHORT_BYTES: usize = 40;

/// The room that each thread has for texts, and what an entry takes beside its text.
const MOST_BYTES: usize = 8 << 20;
const ENTRY_BYTES: usize = 128;

/// Which long texts a profile keeps.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum KeptTexts {
    #[default]
    All,
    /// As many as fit in a few megabytes. Frequent values come early, so these are usually enough.
    First,
    /// Those with these stand-ins, from [`Profile::lacking_texts`](crate::Profile::lacking_texts).
    Only(Arc<BTreeSet<String>>),
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct LongTexts {
    #[serde(skip)]
    pub kept: KeptTexts,
    by_stand_in: HashMap<String, String>,
    bytes: usize,
    /// Whether any text was long, be it kept or not.
    pub are_used: bool,
}

pub(crate) fn is_stand_in(text: &str) -> bool {
    text.len() > SHORT_BYTES
}

impl LongTexts {
    /// What stands for a value of a row.
    pub fn shorten<'a>(&mut self, text: &'a str) -> Cow<'a, str> {
        if text.len() <= SHORT_BYTES {
            return text.into();
        }
        let stand_in = format!("{:#>41x}", xxh3_128(text.as_bytes()));
        let is_wanted = match &self.kept {
            KeptTexts::All => true,
            KeptTexts::First => self.bytes < MOST_BYTES,
            KeptTexts::Only(wanted) => wanted.contains(&stand_in),
        };
        if is_wanted && !self.has(&stand_in) {
            self.insert(stand_in.clone(), text.to_owned());
        }
        self.are_used = true;
        stand_in.into()
    }

    /// The text that something stands for. One that was not kept stays a stand-in, which no column lists.
    pub fn restore<'a>(&'a self, text: &'a str) -> &'a str {
        is_stand_in(text).then(|| self.by_stand_in.get(text)).flatten().map_or(text, String::as_str)
    }

    pub fn has(&self, stand_in: &str) -> bool {
        self.by_stand_in.contains_key(stand_in)
    }

    pub fn merge(&mut self, other: LongTexts) {
        self.are_used |= other.are_used;
        for (stand_in, text) in other.by_stand_in {
            if !self.has(&stand_in) {
                self.insert(stand_in, text);
            }
        }
    }

    pub fn retain(&mut self, wanted: &BTreeSet<String>) {
        self.by_stand_in.retain(|stand_in, _| wanted.contains(stand_in));
        self.bytes = self.by_stand_in.values().map(|text| text.len() + ENTRY_BYTES).sum();
    }

    fn insert(&mut self, stand_in: String, text: String) {
        self.bytes += text.len() + ENTRY_BYTES;
        self.by_stand_in.insert(stand_in, text);
    }
}
