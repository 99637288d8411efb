//! Student's t distribution.

use statrs::distribution::{ContinuousCDF, StudentsT};

/// Beyond this many degrees of freedom, Student's tail is the normal one to four digits.
const NORMAL_FREEDOM: f64 = 20_000.0;

/// The chance of a value above `t`.
pub(crate) fn tail(t: f64, freedom: f64) -> f64 {
    match StudentsT::new(0.0, 1.0, freedom) {
        Ok(students) if freedom <= NORMAL_FREEDOM => students.sf(t),
        _ => libm::erfc(t / std::f64::consts::SQRT_2) / 2.0,
    }
}

/// The square of a normal deviate that is no rarer than t, given t²/`freedom` (Wallace, 1959). Unlike [`tail`], it is
/// quick and never underflows.
pub(crate) fn z_squared(ratio: f64, freedom: f64) -> f64 {
    (freedom - 0.5) * libm::log1p(ratio)
}

/// The 97.5% point, on straight lines in 1/freedom, which err high. A library's would depend on the system's `ln`.
pub(crate) fn upper_point(freedom: f64) -> f64 {
    const POINTS: [(f64, f64); 6] =
        [(0.0, 1.96), (0.1, 2.228), (0.2, 2.571), (1.0 / 3.0, 3.182), (0.5, 4.303), (1.0, 12.706)];
    let at = freedom.max(1.0).recip();
    let next = POINTS.partition_point(|&(known, _)| known < at).max(1);
    let ((from, low), (to, high)) = (POINTS[next - 1], POINTS[next]);
    low + (high - low) * (at - from) / (to - from)
}
