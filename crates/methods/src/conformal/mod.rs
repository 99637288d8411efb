//! Thresholds with a guarantee of coverage.
