//! Keys as the store lists them.
//!
//! `object_store` fails a whole listing over one key such as `a//b`, and drops the slash that marks `logs/` as a
//! folder. So the keys in a listing's XML are percent-encoded before it parses them, and decoded afterwards.

use object_store::path::Path;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

/// Marks a request whose reply is a listing.
#[derive(Clone)]
pub(super) struct RawKeys;

/// S3 and Google have `Key` and `Prefix`, and Azure has `Name`.
const TAGS: [&str; 3] = ["Key>", "Prefix>", "Name>"];

pub(super) fn encode(listing: &str) -> String {
    let mut pieces = listing.split('<');
    let mut encoded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        encoded.push('<');
        match TAGS.iter().find(|tag| piece.starts_with(**tag)).map(|tag| piece.split_at(tag.len())) {
            Some((tag, key)) => encoded.extend(std::iter::once(tag).chain(utf8_percent_encode(key, NON_ALPHANUMERIC))),
            None => encoded.push_str(piece),
        }
    }
    encoded
}

pub(super) fn decode(listed: &Path) -> String {
    let xml = percent_decode_str(listed.as_ref()).decode_utf8_lossy();
    quick_xml::escape::unescape(&xml).unwrap_or_else(|_| xml.clone()).into_owned()
}
