//! Values to pixels, and round numbers to mark on the way.

use crate::words;

/// Positive values that span more than this factor get a log scale.
const WIDE_SPAN: f64 = 40.0;
const ABOUT_TICKS: f64 = 5.0;

#[derive(Clone, Copy)]
pub(crate) struct Axis {
    pub low: f64,
    pub high: f64,
    pub is_log: bool,
}

impl Axis {
    /// Holds the finite values with a little room, and is never empty.
    pub fn linear(values: impl IntoIterator<Item = f64>) -> Self {
        let (low, high) = ends(values.into_iter().filter(|value| value.is_finite())).unwrap_or((0.0, 1.0));
        let room = if high > low { (high - low) * 0.05 } else { (low.abs() * 0.1).max(f64::from(low == 0.0)) };
        Self {
            low: if low >= 0.0 && high > 0.0 { (low - room).max(0.0) } else { low - room },
            high: high + room,
            is_log: false,
        }
    }

    /// A log scale if the `deciding` values call for one. Then values that are not positive sit on its lower end.
    pub fn fitting(deciding: &[f64], others: &[f64]) -> Self {
        let values = || deciding.iter().chain(others).copied();
        match ends(deciding.iter().copied()) {
            Some((low, high)) if low > 1e-7 * high && high > WIDE_SPAN * low => {
                let (low, high) = ends(values().filter(|&value| value > low / 10.0)).unwrap_or((low, high));
                Self { low: low / 1.3, high: high * 1.3, is_log: true }
            }
            _ => Self::linear(values()),
        }
    }

    /// From 0 at the low end to 1 at the high one, and no further.
    pub fn share(&self, value: f64) -> f64 {
        let scaled = |value: f64| if self.is_log { value.max(self.low).ln() } else { value };
        ((scaled(value) - scaled(self.low)) / (scaled(self.high) - scaled(self.low))).clamp(0.0, 1.0)
    }

    pub fn title(&self, name: &str) -> String {
        format!("{name}{}", if self.is_log { " (log scale)" } else { "" })
    }

    pub fn ticks(&self) -> Vec<(f64, String)> {
        let (values, digits): (Vec<f64>, f64) = if self.is_log {
            let powers = self.low.log10().floor() as i32..=self.high.log10().ceil() as i32;
            let factors: &[f64] = if self.high < 1000.0 * self.low { &[1.0, 3.0] } else { &[1.0] };
            (powers.flat_map(|power| factors.iter().map(move |factor| factor * 10f64.powi(power))).collect(), 1.0)
        } else {
            let least = (self.high - self.low) / (ABOUT_TICKS + 1.0);
            let power = 10f64.powf(least.log10().floor());
            let step = [1.0, 2.0, 5.0].into_iter().find(|factor| factor * power >= least).unwrap_or(10.0) * power;
            let first = (self.low / step).ceil();
            let digits = (self.low.abs().max(self.high.abs()) / power).log10() + 1.0;
            ((0..8).map(|index| (first + f64::from(index)) * step).collect(), digits)
        };
        let within = values.into_iter().filter(|value| (self.low..=self.high).contains(value));
        within.map(|value| (value, words::brief(value, (digits as usize).clamp(2, 12)))).collect()
    }
}

fn ends(values: impl Iterator<Item = f64>) -> Option<(f64, f64)> {
    values.map(|value| (value, value)).reduce(|(low, high), (value, _)| (low.min(value), high.max(value)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(axis: Axis) -> Vec<String> {
        axis.ticks().into_iter().map(|(_, label)| label).collect()
    }

    #[test]
    fn ticks_are_round_and_distinct() {
        assert_eq!(labels(Axis::linear([0.02, 0.61])), ["0", "0.2", "0.4", "0.6"]);
        assert_eq!(labels(Axis::linear([1000.1, 1000.5])), ["1000.1", "1000.2", "1000.3", "1000.4", "1000.5"]);
        assert_eq!(labels(Axis::fitting(&[0.001, 0.2], &[0.0])), ["0.001", "0.003", "0.01", "0.03", "0.1"]);
    }

    #[test]
    fn one_value_or_none_still_has_a_place() {
        for values in [vec![], vec![0.0], vec![-5.0], vec![f64::NAN, 1e-300]] {
            assert!((0.0..=1.0).contains(&Axis::linear(values).share(0.0)));
        }
    }
}
