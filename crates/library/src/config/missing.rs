//! `--max-missing`, which keeps a gate from passing on the few rows that could be used.

use levelset_report::words;
use levelset_store::Result;

use super::check;

pub(crate) fn check(limit: Option<f64>) -> Result<()> {
    check::value("--max-missing", limit, |share| {
        if (0.0..=1.0).contains(&share) { Ok(()) } else { Err("give a share from 0 to 1, such as 0.2") }
    })
}

/// A note for the summary, if `share` is over the limit.
pub(crate) fn excess(limit: Option<f64>, share: f64) -> Option<String> {
    let (limit, percent) = (limit.filter(|&limit| share > limit)?, words::rounded(100.0 * share, 3));
    Some(format!("{percent}% of the rows lack a label or another value, which is more than --max-missing {limit}."))
}
