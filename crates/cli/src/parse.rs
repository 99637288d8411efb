//! Values of flags.

type Parsed<T> = Result<T, &'static str>;

pub fn named_sql(text: &str) -> Parsed<(String, String)> {
    let parts = text.split_once('=').map(|(name, sql)| (name.trim().to_owned(), sql.trim().to_owned()));
    parts
        .filter(|(name, sql)| !name.is_empty() && !sql.is_empty())
        .ok_or("give a name and a predicate, as in 'young=age < 25'")
}

pub fn positive(text: &str) -> Parsed<f64> {
    text.parse().ok().filter(|value: &f64| *value > 0.0 && value.is_finite()).ok_or("give a number above 0")
}

pub fn seconds(text: &str) -> Parsed<f64> {
    text.parse().ok().filter(|value| (1.0..=86_400.0).contains(value)).ok_or("give from 1 to 86400 seconds")
}

pub fn share(text: &str) -> Parsed<f64> {
    text.parse()
        .ok()
        .filter(|value| (0.0..1.0).contains(value))
        .ok_or("give a share of at least 0 and under 1, such as 0.2")
}

pub fn range(text: &str) -> Parsed<(f64, f64)> {
    let ends = text.split_once(',').and_then(|(low, high)| low.trim().parse().ok().zip(high.trim().parse().ok()));
    ends.filter(|(low, high): &(f64, f64)| low < high && (high - low).is_finite())
        .ok_or("give two rising numbers, as in 0,100")
}

pub fn byte_size(text: &str) -> Parsed<usize> {
    let text = text.trim().to_uppercase();
    let number = text.trim_end_matches(char::is_alphabetic);
    let power =
        ["", "K", "M", "G", "T"].iter().position(|unit| *unit == text[number.len()..].trim_end_matches(['I', 'B']));
    let bytes =
        positive(number.trim()).ok().zip(power).map(|(size, power)| (size * 1024f64.powi(power as i32)) as usize);
    bytes.ok_or("give a size such as 2G or 512M")
}
