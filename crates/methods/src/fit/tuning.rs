//! The constants that shape a fit's statistics, each with its reason. Limits of size and time stay with their code.
//!
//! A new one must lower the loss, the patches or the false alarms in `benches/run quality`, on the tables for tuning.

/// The smooth map of the prediction.
pub(super) mod curve {
    /// With fewer rows, scores often part the labels by chance, and a map would then go to 0 and 1.
    pub const LEAST_ROWS: f64 = 100.0;

    /// The numbers of straight pieces that are tried, after a plain shift.
    pub const PIECES: [usize; 4] = [1, 2, 4, 16];

    /// The z² that each further parameter must bring. Noise brings 1 on average, and at 5 real bends are missed.
    pub const PARAMETER_PENALTY: f64 = 3.0;

    /// The first map pays this much more, so that calibrated input is left alone.
    pub const START_PENALTY: f64 = 3.5;

    /// With more fitting rows, `span` takes a map only for a gross fault. A mild one would add a third to its time.
    pub const AMPLE_ROWS: usize = 50_000;

    /// So few rows show a gross fault.
    pub const SCREENING_ROWS: usize = 8192;

    /// The prior's standard deviation, in windows, of how a piece's rise differs from the simpler map's: 2 on the logit
    /// scale. It keeps a pile with no event, and a piece with few rows, from going to extremes.
    pub const PRIOR_WINDOWS: f64 = 6.7;
}

/// The search for groups that are off.
pub(super) mod span {
    /// The chance of patching calibrated input at all.
    pub const FALSE_START_RATE: f64 = 0.05;

    /// The same after a smooth map. The input is then known to be off, and the map has hidden part of its groups' gaps.
    pub const FALSE_START_RATE_AFTER_MAP: f64 = 0.5;

    /// Every group pays this much z², and as much again for each of its columns on which it is a run of buckets. A
    /// slope pays it once more, and a ramp twice.
    pub const BASE_PENALTY: f64 = 2.0;

    /// Each grouping set yields a false patch now and then. Beyond this many intersections, a penalty keeps their total
    /// the same.
    pub const FREE_SETS: f64 = 64.0;

    /// How many standard errors are added to a variance that is estimated from the rows. Without it, skewed labels get
    /// twice the patches and a higher loss.
    pub const CAUTION: f64 = 2.0;

    /// Under this many effective clusters, a cluster is mostly one key.
    pub const FEW_KEYS: f64 = 32.0;

    /// The share of a Newton step that a group takes at a time, so that overlapping groups share the mend.
    pub const NEWTON_SHARE: f64 = 0.6;

    /// A step must leave at most this share of the gap. The gap must also keep its sign, so that the convex score
    /// falls.
    pub const MOST_LEFT: f64 = 0.85;

    /// A first step is at most this many windows: 1 on the logit scale. Near 0 and 1, a whole Newton step is far too
    /// long.
    pub const FIRST_STEP_WINDOWS: f64 = 3.4;

    /// Without a tie, at least half of the gap is left halfway through a step.
    pub const LEAST_HALFWAY: f64 = 0.5;

    /// With a tie, what is left there must have this z².
    pub const TIE_Z_SQUARED: f64 = 4.0;

    /// A patch is finished but for this much of its gap, over the z² of the whole.
    pub const SHRINKAGE: f64 = 4.0;

    /// The share of a Newton step that finishing begins with. A whole one often overshoots, and is then halved.
    pub const FINISHING_SHARE: f64 = 0.9;

    /// A scan's shortlist is worked through until its best has lost this share of its merit. A scan for each step would
    /// be slow.
    pub const STALE_SHARE: f64 = 0.6;

    /// The merit at which a group that is held back loosens the limit on total shift.
    pub const LOOSENING_MERIT: f64 = 10.0;

    /// At this merit, it need not wait for the next round.
    pub const URGENT_MERIT: f64 = 1000.0;

    /// Gaps that were mended just to the tolerance would be found beyond it again, round after round.
    pub const THOROUGH_SHARE: f64 = 0.7;

    /// A group with fewer sampled rows than this gets one step a round, since they would be a poor guide to its others.
    pub const TELLING_ROWS: f64 = 32.0;

    /// Bands follow the predictions for this many rounds. Then they stand still, so that the fit can end.
    pub const ROUNDS_OF_NEW_BANDS: usize = 2;

    /// The fit gives up after this many rounds without a new best loss.
    pub const PATIENCE: usize = 3;

    /// The further z² that a slope needs before trees, which fit most faults better.
    pub const CLEAR_SLOPE: f64 = 10.0;

    /// Of the grouping sets whose faint gaps are mended, about this share may hold only noise. To mend all would lower
    /// the loss by 0.1%, and take three times the patches.
    pub const FALSE_DISCOVERY_RATE: f64 = 0.1;

    /// The rest of a grouping set's gain would take several times as many patches.
    pub const SHARE_OF_GAIN: f64 = 0.9;

    /// Faint shifts leave a trend along the levels. At this z² the next round would barely find it, and then fit the
    /// noise with three times the patches.
    pub const MOST_TREND: f64 = 12.0;
}

/// Trees.
pub(super) mod boost {
    /// The share of a Newton step that a planned tree takes.
    pub const RATE: f64 = 0.06;

    /// Enough for faults in four or five columns at once.
    pub const MOST_LEAVES: usize = 32;

    /// Each tree sees this share of the rows, and of the columns, so that trees do not all fit the same noise.
    pub const SHARE_OF_ROWS: f64 = 0.9;
    pub const SHARE_OF_COLUMNS: f64 = 0.7;

    /// With fewer, a tree would often lack a column of the fault.
    pub const LEAST_COLUMNS: usize = 5;

    /// The z² that a split of the first tree needs beyond its penalty. Both halve over so many trees: clear faults come
    /// first, and the folds say when the faint ones stop helping.
    pub const LEAST_Z_SQUARED: f32 = 4.0;
    pub const TREES_PER_HALVING: f32 = 100.0;

    /// A full step is at most this many windows: 2 on the logit scale. A leaf near 0 or 1 has almost no slope to limit
    /// it.
    pub const LARGEST_STEP_WINDOWS: f64 = 6.7;

    /// Typical rows' worth of slope that is added to a leaf's, and to a category's when they are put in order.
    pub const RIDGE: f32 = 10.0;

    /// Smaller leaves raise the loss.
    pub const MIN_LEAF_ROWS: f32 = 10.0;

    /// The z² that a search pays for each category, or for each unit of the logarithm of its thresholds.
    pub const PENALTY: f32 = 0.5;

    /// Trees are grown at all only if their best gain is this many standard errors, so calibrated input is left alone.
    pub const CLEAR_GAIN: f64 = 2.0;

    /// Beyond the plan, a tree takes this share of the step that the rows outside the sample confirm.
    pub const CONFIRMED_RATE: f64 = 0.5;

    /// How many standard deviations above its mean their χ² must be.
    pub const CLEAR_CHI_SQUARED: f64 = 3.0;

    /// The z² that a split from the histograms of all rows needs, beyond its penalty.
    pub const EXACT_Z_SQUARED: f32 = 16.0;

    /// Beyond the plan, a round is followed by another if this many of its trees were confirmed.
    pub const CONFIRMED_TO_GO_ON: usize = 4;

    /// The rate and that number with eight times the sample's rows. Leaves' values then have little noise, and each round
    /// costs a pass. This takes a third less time, for the same loss.
    pub const LARGE_INPUT: (f64, usize) = (0.15, 7);

    /// On such input, trees end after this many rounds without a new best loss on the rows that select.
    pub const PATIENCE: usize = 3;

    /// The probe that follows `span` grows this many trees, at this rate: enough to close 97% of a gap, in a few
    /// milliseconds.
    pub const PROBE_TREES: usize = 8;
    pub const PROBE_RATE: f64 = 0.35;

    /// So few trees cannot beat a `span` that has pieced a complex shape together. This many patches that go by the
    /// level, with one to every so many rows, speak for trees too.
    pub const PATCHWORK: (u64, u64) = (10, 1000);

    /// The least gain of the probe, as a share of the loss, that is worth a word to the user.
    pub const PROBE_GAIN: f64 = 0.005;
}

/// The check on rows that a fit did not see.
pub(super) mod check {
    /// A loss that rises by this many standard errors is clearly worse: chance gives that one time in 20.
    pub const CLEARLY: f64 = 1.645;

    /// Each fold's model then sees as many rows as with a holdout of 0.2.
    pub const FOLDS: usize = 5;

    /// No more folds are needed once they hold this many rows.
    pub const AMPLE_ROWS: f64 = 25_000.0;

    /// Nor once the gain is this many standard errors, and any two methods differ by this many.
    pub const CLEAR_GAIN: f64 = 5.0;
    pub const CLEAR_DIFFERENCE: f64 = 3.0;
}

/// Fits with `--time`.
pub(super) mod time {
    /// A mixture prior gives every cell some effect. With less evidence than this they are dropped, to keep the model
    /// small.
    pub const LEAST_EVIDENCE: f64 = 1.0;

    /// A cell that has this share of the weight of its periods, as a weekday has, cannot be told from their shocks.
    pub const WHOLE_PERIODS: f64 = 0.9;

    /// Shocks that last a few periods also make neighbours agree. So only under this share of the whole variance is
    /// that between neighbours taken for τ², and the rest for a change in the lasting error.
    pub const MOSTLY_CHANGE: f64 = 1.0 / 3.0;

    /// A shorter half-life must forecast better by this many standard errors. All rows are a single series, in which a
    /// few stormy periods in a row pass for a change more easily.
    pub const CLEARLY: f64 = 1.5;
    pub const CLEARLY_FOR_ALL_ROWS: f64 = 2.0;

    /// A cell's slope counts this many more rows of the usual slope, since a few rows' can be zero.
    pub const USUAL_SLOPE_ROWS: f64 = 4.0;

    /// A cell's variance is drawn to the usual one as if by this many more events.
    pub const USUAL_EVENTS: f64 = 2.0;

    /// By default a period counts half as much as one that is later by half of all periods. Each shorter half-life that
    /// is tried is half of the one before.
    pub const HALF_LIVES: usize = 4;

    /// Another pass is made while the last fit moved the rows by more than this many windows, as a root mean square.
    pub const SETTLED: f64 = 0.3;

    /// Shocks often last for several periods, and then look like a lasting error. So an effect that is no larger than
    /// its factor's shocks loses up to this share.
    pub const DAMPING: f64 = 0.2;

    /// The smallest patches are dropped while they hold no more than this share of the gain.
    pub const NEGLIGIBLE: f64 = 0.005;

    /// The one-sided chances at which a gain counts as an improvement, a gain as clear, and a loss as clear.
    pub const IMPROVED: f64 = 0.15;
    pub const CLEAR_GAIN: f64 = 0.025;
    pub const CLEAR_LOSS: f64 = 0.05;
}
