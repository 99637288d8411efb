//! What a column of text holds, judged on all its values.

use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

/// These mean null only where a number or a truth value is expected. Among names, `NA` is Namibia.
const NULL_WORDS: [&str; 10] = ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n", "-"];

pub(crate) enum Parsed {
    Null,
    Number(f64),
    Text,
}

pub(crate) fn parse_truth(text: &str) -> Option<bool> {
    let text = text.trim();
    (text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false")).then_some(text.len() == 4)
}

pub(crate) fn is_null_word(text: &str) -> bool {
    NULL_WORDS.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// `1,234` is a decimal only in a file that is known to use decimal commas.
pub(crate) fn parse_number(text: &str, decimal_commas: bool) -> Parsed {
    let text = text.trim();
    let with_comma =
        || (decimal_commas || !could_group_thousands(text, ',')).then(|| text.replacen(',', ".", 1).parse().ok())?;
    match text.parse().ok().or_else(with_comma).or_else(|| parse_truth(text).map(f64::from)) {
        Some(number) => Parsed::Number(number),
        // PostgreSQL's truth values. They do not make a column boolean, since among names they are letters.
        None if text == "t" || text == "f" => Parsed::Number(f64::from(text == "t")),
        None if is_null_word(text) => Parsed::Null,
        None => Parsed::Text,
    }
}

fn could_group_thousands(text: &str, mark: char) -> bool {
    text.trim_start_matches(['-', '+']).split_once(mark).is_some_and(|(head, tail)| {
        (1..=3).contains(&head.len())
            && !head.starts_with('0')
            && tail.len() == 3
            && tail.bytes().all(|byte| byte.is_ascii_digit())
    })
}

/// A number dressed for people: `1,234.50`, `1 234`, `12%`, `$5`, `(3.2)`.
fn is_dressed_number(text: &str) -> bool {
    let is_affix = |c: char| "$€£¥%()−-+ \u{a0}".contains(c);
    let bare = text.trim_matches(is_affix);
    let mut groups = bare.split([',', '.', ' ', '\'', '’', '\u{a0}', '\u{202f}']);
    let is_digits = |group: &str| !group.is_empty() && group.bytes().all(|byte| byte.is_ascii_digit());
    let (Some(first), last) = (groups.next(), groups.next_back()) else { return false };
    let middle: Vec<&str> = groups.collect();
    let is_grouped =
        (middle.is_empty() || first.len() <= 3) && middle.iter().all(|group| group.len() == 3 && is_digits(group));
    is_digits(first) && last.is_none_or(is_digits) && is_grouped && !text.ends_with(['+', '-'])
}

/// Whether text that starts with a letter may be null, a truth value or a number all the same.
fn is_value_word(text: &[u8]) -> bool {
    let is = |word: &str| text.eq_ignore_ascii_case(word.as_bytes());
    match text[0].to_ascii_lowercase() {
        b'n' => NULL_WORDS.into_iter().any(is),
        b't' => is("true"),
        b'f' => is("false"),
        b'i' => is("inf") || is("infinity"),
        _ => false,
    }
}

/// How many values of each kind a column has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TextFacts {
    wholes: u64,
    /// Decimals that cannot be thousands, and those that could: `1.5` and `1.500`.
    points: (u64, u64),
    commas: (u64, u64),
    truths: u64,
    /// Digits that would not survive as a number: leading zeros, or too many.
    codes: u64,
    dressed: u64,
    words: u64,
    null_words: u64,
    /// The first value that could be read two ways, or is dressed.
    example: Option<String>,
}

impl TextFacts {
    pub(crate) fn add(&mut self, text: &str) {
        let text = text.trim();
        let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
        let mut is_doubtful = false;
        let count = if !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()) {
            let is_phone = text.starts_with('+') && digits.len() > 7;
            let is_code = (digits.len() > 1 && digits.starts_with('0')) || is_phone || text.parse::<i64>().is_err();
            if is_code { &mut self.codes } else { &mut self.wholes }
        } else if text.is_empty() {
            return;
        } else if is_null_word(text) {
            &mut self.null_words
        } else if parse_truth(text).is_some() {
            &mut self.truths
        } else if !digits.starts_with(char::is_alphabetic) || digits.parse::<f64>().is_ok() {
            let (mark, counts) = if text.contains(',') { (',', &mut self.commas) } else { ('.', &mut self.points) };
            match parse_number(text, true) {
                Parsed::Number(_) => {
                    is_doubtful = could_group_thousands(text, mark);
                    if is_doubtful { &mut counts.1 } else { &mut counts.0 }
                }
                _ => {
                    is_doubtful = is_dressed_number(text);
                    if is_doubtful { &mut self.dressed } else { &mut self.words }
                }
            }
        } else {
            &mut self.words
        };
        *count += 1;
        if is_doubtful
            && (self.example.is_none() || (self.dressed == 1 && !matches!(parse_number(text, true), Parsed::Number(_))))
        {
            self.example = Some(text.to_owned());
        }
    }

    /// A quick [`Self::add`] for the usual spellings of numbers, dates and names. It returns false for any other value,
    /// and adds nothing then. `non_digits` has a bit for each of the first 32 bytes that is no digit, and no other bits.
    #[inline(always)]
    pub(crate) fn add_if_usual(&mut self, text: &[u8], non_digits: u32) -> bool {
        let (Some(&first), Some(last)) = (text.first(), text.last()) else { return true };
        let sign = usize::from(first == b'-');
        let (digits, others) = (&text[sign..], non_digits >> sign);
        let point = others.trailing_zeros() as usize;
        if others == 0 {
            let is_whole = matches!(digits, [_] | [b'1'..=b'9', ..]) && digits.len() <= 18;
            self.wholes += u64::from(is_whole);
            is_whole
        } else if others.is_power_of_two() && digits[point] == b'.' && point > 0 && text.len() <= 32 {
            let is_doubtful = (digits.len() - point == 4) & (point <= 3) & (digits[0] != b'0');
            let is_usual = self.example.is_some() || !is_doubtful;
            self.points.0 += u64::from(!is_doubtful);
            self.points.1 += u64::from(is_doubtful & is_usual);
            is_usual
        } else {
            let is_date = non_digits as u8 == 0b1001_0000 && text[4] == b'-' && text[7] == b'-';
            let is_name = first.is_ascii_alphabetic() && !is_value_word(text);
            let is_word = (is_date || is_name) && last.is_ascii_alphanumeric();
            self.words += u64::from(is_word);
            is_word
        }
    }

    /// Adds the facts of other rows, and takes their example if it is the better one.
    pub(crate) fn merge(&mut self, other: Self, has_better_example: bool) {
        if has_better_example {
            self.example = other.example;
        }
        self.wholes += other.wholes;
        self.points = (self.points.0 + other.points.0, self.points.1 + other.points.1);
        self.commas = (self.commas.0 + other.commas.0, self.commas.1 + other.commas.1);
        self.truths += other.truths;
        self.codes += other.codes;
        self.dressed += other.dressed;
        self.words += other.words;
        self.null_words += other.null_words;
    }

    /// The example is the first value of the highest rank: a dressed number, or else one that reads two ways.
    pub(crate) fn example_rank(&self) -> u8 {
        u8::from(self.example.is_some()) + u8::from(self.dressed > 0)
    }

    pub(crate) fn shows_decimal_commas(&self) -> bool {
        self.commas.0 > 0 && self.points.0 == 0 && self.words <= self.commas.0 / 100
    }

    pub(crate) fn shows_decimal_points(&self) -> bool {
        self.points.0 > 0 && self.words <= self.points.0 / 100
    }

    /// A value that shows why this column of numbers cannot be read safely.
    pub(crate) fn doubt(&self, decimal_commas: bool) -> Option<&str> {
        let (points, commas) = (self.points.0 + self.points.1, self.commas.0 + self.commas.1);
        let is_doubtful = self.dressed > 0
            || (points > 0 && commas > 0)
            || if decimal_commas { self.points.1 > 0 && self.points.0 == 0 } else { commas > 0 };
        (is_doubtful && self.words + self.codes == 0)
            .then(|| self.example.as_deref().unwrap_or("decimal commas beside decimal points"))
    }

    /// How many values are numbers, and how many are neither numbers nor null.
    pub(crate) fn tally(&self) -> (u64, u64) {
        let numbers = self.wholes + self.points.0 + self.points.1 + self.commas.0 + self.commas.1;
        (numbers, self.words + self.dressed + self.truths + self.codes)
    }

    pub(crate) fn has_codes(&self) -> bool {
        self.codes > 0
    }

    pub(crate) fn data_type(&self, decimal_commas: bool) -> DataType {
        match self.tally() {
            (0, 0) if self.null_words == 0 => DataType::Null,
            (0, others) if others > 0 && others == self.truths => DataType::Boolean,
            (numbers, 0) if numbers > 0 && numbers == self.wholes => DataType::Int64,
            (numbers, 0) if numbers > 0 && self.doubt(decimal_commas).is_none() => DataType::Float64,
            _ => DataType::Utf8,
        }
    }

    pub(crate) fn has_only_null_words(&self) -> bool {
        self.null_words > 0 && self.tally() == (0, 0)
    }
}
