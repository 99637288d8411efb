//! A tolerance in a serialised config, spelt as its flag is: the number `0.002`, or the text `"1%"`.

use levelset_methods::Tolerance;
use levelset_store::Result;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use super::check;

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "a gap such as 0.002, or a share such as \"1%\"")]
enum Spelling {
    Gap(f64),
    Text(String),
}

fn text(tolerance: Tolerance) -> String {
    match tolerance {
        Tolerance::Absolute(gap) => gap.to_string(),
        Tolerance::Percent(percent) => format!("{percent}%"),
    }
}

/// The tolerance that was given, checked, or else the default.
pub(crate) fn resolve(given: Option<Tolerance>) -> Result<Tolerance> {
    let text = text(given.unwrap_or_default());
    text.parse().map_err(|hint| check::invalid("--tolerance", &text, hint))
}

pub(crate) fn serialize<S: Serializer>(tolerance: &Option<Tolerance>, to: S) -> std::result::Result<S::Ok, S::Error> {
    tolerance.map(text).serialize(to)
}

pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> std::result::Result<Option<Tolerance>, D::Error> {
    let read = |spelling| match spelling {
        Spelling::Gap(gap) => Ok(Tolerance::Absolute(gap)),
        Spelling::Text(text) => text.parse().map_err(D::Error::custom),
    };
    Option::deserialize(from)?.map(read).transpose()
}
