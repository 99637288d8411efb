//! A patch: how the rows of one group are to move.

use serde::{Deserialize, Serialize};

use crate::{Condition, Level};

/// Slopes are whole multiples of one over this, so that their sums are exact in any order and in any engine.
pub const SLOPE_STEPS: f64 = 65536.0;

/// A shift for the rows of one group whose level lies in a range, such as "+212 levels if origin is JFK".
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Patch {
    /// All must hold; none means every row.
    pub when: Vec<Condition>,
    /// The first and last level that it applies to, of the part that its round moves.
    pub levels: (Level, Level),
    /// The same for the pair's other part; none means all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub other_levels: Option<(Level, Level)>,
    pub shift: Level,
    /// What the shift gains for each level that a row stands above the pivot. At −0.5, rows end half as far apart.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub slope: f64,
    /// The level at which a row moves by just `shift`.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub pivot: Level,
}

fn is_zero<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// What a slope of so many steps adds to the shift of a row at this level.
#[inline(always)]
pub fn rise(slope_steps: Level, level: Level) -> f64 {
    (f64::from(slope_steps) * f64::from(level) / SLOPE_STEPS + 0.5).floor()
}

impl Patch {
    /// The slope, as a whole number of steps.
    pub fn slope_steps(&self) -> Level {
        (self.slope * SLOPE_STEPS) as Level
    }

    /// Its shift for a row at this level. That at level 0 is the intercept.
    pub fn shift_at(&self, level: Level) -> Level {
        (f64::from(self.shift) + rise(self.slope_steps(), level) - rise(self.slope_steps(), self.pivot)) as Level
    }

    /// Whether the slope is a whole number of steps, and the intercept fits in a [`Level`].
    pub(crate) fn is_sound(&self) -> bool {
        f64::from(self.slope_steps()) == self.slope * SLOPE_STEPS
            && (self.slope == 0.0 || self.shift_at(0).unsigned_abs() < Level::MAX.unsigned_abs())
    }
}
