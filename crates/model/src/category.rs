//! Which of a model's categories a value is, however its file's type spells it.

use std::borrow::Cow;

use foldhash::HashMap;

/// Finds a value among those that a column lists: as it is spelt, or else by what it means.
pub(crate) struct Spellings {
    exact: HashMap<String, usize>,
    plain: HashMap<String, usize>,
}

impl Spellings {
    pub(crate) fn new(values: &[String]) -> Self {
        let mut listed: Vec<(usize, &String)> = values.iter().enumerate().collect();
        let exact = listed.iter().map(|&(index, value)| (value.clone(), index)).collect();
        // Where several mean the same, the one without leading zeros and then the shortest comes last, and so wins.
        listed.sort_by_key(|&(index, value)| std::cmp::Reverse((is_zero_padded(value), value.len(), index)));
        Self { exact, plain: listed.iter().map(|&(index, value)| (meaning(value).into_owned(), index)).collect() }
    }

    /// The value's position in the list.
    pub(crate) fn find(&self, value: &str) -> Option<usize> {
        let by_meaning = || {
            let meaning = meaning(value);
            self.plain.get(&*meaning).or_else(|| self.plain.get(truth_twin(&meaning)?))
        };
        self.exact.get(value).or_else(by_meaning).copied()
    }
}

fn meaning(value: &str) -> Cow<'_, str> {
    plain_time(value).unwrap_or_else(|| plain_spelling(value))
}

fn is_zero_padded(value: &str) -> bool {
    matches!(value.trim_start_matches('-').as_bytes(), [b'0', b'0'..=b'9', ..])
}

/// The one spelling of a truth value or a decimal numeral: `True` is `true`, and `01` and `1.000` are `1`.
/// Other text stays as it is.
pub fn plain_spelling(value: &str) -> Cow<'_, str> {
    if let Some(word) = ["true", "false"].into_iter().find(|word| word.eq_ignore_ascii_case(value)) {
        return word.into();
    }
    let unsigned = value.strip_prefix('-').unwrap_or(value);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, "0"));
    if ![whole, fraction].iter().all(|digits| !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())) {
        return value.into();
    }
    let start = (whole.len() - whole.trim_start_matches('0').len()).min(whole.len() - 1);
    let plain = match fraction.trim_end_matches('0').len() {
        0 => &whole[start..],
        places => &unsigned[start..whole.len() + 1 + places],
    };
    if unsigned.len() < value.len() { format!("-{plain}").into() } else { plain.into() }
}

/// Writers without a type for truth values store 1 and 0.
pub fn truth_twin(plain: &str) -> Option<&'static str> {
    [("true", "1"), ("1", "true"), ("false", "0"), ("0", "false")]
        .into_iter()
        .find_map(|(own, twin)| (own == plain).then_some(twin))
}

/// A timestamp with `T` in the middle, and without a fraction of zeros or UTC's mark. Midnight is its date.
fn plain_time(value: &str) -> Option<Cow<'_, str>> {
    let (seconds, rest) = value.split_at_checked("0000-00-00T00:00:00".len())?;
    let fits = |(byte, shape): (u8, u8)| match shape {
        b'0' => byte.is_ascii_digit(),
        b'T' => matches!(byte, b'T' | b' '),
        _ => byte == shape,
    };
    if !seconds.bytes().zip("0000-00-00T00:00:00".bytes()).all(fits) {
        return None;
    }
    let (fraction, zone) = rest.split_at(rest.find(|c: char| c != '.' && !c.is_ascii_digit()).unwrap_or(rest.len()));
    let zone = if ["Z", "+00", "+00:00", "UTC"].contains(&zone.trim_start()) { "" } else { zone };
    Some(match (&seconds[..10], &seconds[11..], fraction.trim_end_matches('0').trim_end_matches('.'), zone) {
        (date, "00:00:00", "", "") => date.into(),
        (date, time, fraction, zone) => format!("{date}T{time}{fraction}{zone}").into(),
    })
}
