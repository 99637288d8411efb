//! How strongly the sums of a group say that it is off.

use std::ops::Range;

use super::{slope::Lever, sums::BandSums};
use crate::{
    aggregate::{
        part::PartContext,
        tables::{Tables, lane},
    },
    fit::tuning::span::{BASE_PENALTY, CAUTION, FEW_KEYS, FREE_SETS},
    profile::family::{Family, Group, MIN_GROUP_ROWS},
    rows::folds::CLUSTERS,
    stats::{scatter::Scatter, student},
};

/// How a group is off.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Shape {
    /// By the same amount, over a run of bands.
    Step(Range<usize>),
    /// More and more, from the first of these bands to the last. Only `--monotone`, which has no steps between bands,
    /// takes fewer than all.
    Slope(Range<usize>),
}

/// The shape that fits a group's gaps best, and by how much its z² beats its penalty.
#[derive(Clone)]
pub(super) struct Finding {
    pub shape: Shape,
    pub merit: f64,
}

/// A band's rows as a whole, which a small group's own spread cannot be trusted against.
struct Pool {
    variance: f64,
    /// About how many rows it takes to meet one of the labels that make up that variance.
    rows_per_event: f64,
}

pub(super) struct Judge<'a> {
    context: PartContext<'a>,
    exact: &'a Tables,
    clusters: Option<&'a Tables>,
    /// Empty where the property gives the variance.
    pools: Vec<Pool>,
    /// Per band, what the sample's estimate of this round's patches adds to a row's variance.
    pub simulation_noise: Vec<f64>,
    /// How many rows or clusters of equal weight the fitting rows are worth.
    pub independent_units: f64,
    /// Where keys are few: how much each unit of a cluster's weight adds to the inflation of all rows.
    correlation: Option<f64>,
    total_weight: f64,
    /// What a group pays, by its number of columns, for being in one of many grouping sets.
    breadth_penalties: Vec<f64>,
    /// What a run pays for not taking all bands.
    run_penalty: f64,
    /// What runs and slopes pay further, where earlier rounds have taught the levels their own rows' labels.
    pub overfit: f64,
    /// The mean level of each band. Without them, no slope is looked for.
    pub centres: Vec<f64>,
    /// If not, only slopes are looked for, and only in the groups of one column.
    pub wants_steps: bool,
    /// The share of the tolerance that a gap must exceed.
    pub tolerance_share: f64,
}

/// An estimated variance has a relative standard error of about √(kurtosis / rows).
fn allowance(kurtosis: f64, rows: f64) -> f64 {
    1.0 + CAUTION * (kurtosis / rows).sqrt()
}

const MOST_BANDS: usize = 32;

fn breadth_penalties(family: &Family) -> Vec<f64> {
    let mut counts = vec![0.0; family.grouping_sets.iter().map(|set| set.axes.len() + 1).max().unwrap_or(0)];
    family.grouping_sets.iter().filter(|set| set.axes.len() > 1).for_each(|set| counts[set.axes.len()] += 1.0);
    counts.into_iter().map(|count| 2.0 * libm::log((count / FREE_SETS).max(1.0))).collect()
}

impl<'a> Judge<'a> {
    pub fn new(context: PartContext<'a>, exact: &'a Tables, clusters: Option<&'a Tables>, kurtosis: Vec<f64>) -> Self {
        let pool = |(band, rows_per_event): (usize, f64)| {
            let all = BandSums::at(exact, 0, 0, band);
            let variance = all.variance / all.weight_squared * allowance(rows_per_event, all.rows);
            Pool { variance: if all.weight_squared > 0.0 { variance } else { 0.0 }, rows_per_event }
        };
        let pools = match context.has_known_variance {
            true => Vec::new(),
            false => kurtosis.into_iter().enumerate().map(pool).collect(),
        };
        let total_weight = exact.total(0, 0, lane::WEIGHT);
        let mut judge = Self {
            context,
            exact,
            clusters,
            pools,
            simulation_noise: vec![0.0; exact.slots],
            independent_units: total_weight * total_weight / exact.total(0, 0, lane::WEIGHT_SQUARED),
            correlation: None,
            tolerance_share: 1.0,
            total_weight,
            breadth_penalties: breadth_penalties(context.family),
            run_penalty: if context.is_monotone() { f64::INFINITY } else { 2.0 * libm::log(exact.slots as f64) },
            overfit: 0.0,
            centres: Vec::new(),
            wants_steps: true,
        };
        if let Some(all) = clusters.map(|clusters| judge.clustering(clusters, &Group { set: 0, classes: Vec::new() })) {
            judge.independent_units = all.concentration.recip();
            let correlation = (all.inflation - 1.0) / (total_weight * all.concentration);
            judge.correlation = (judge.independent_units < FEW_KEYS).then_some(correlation);
        }
        judge
    }

    /// `bands` has the group's sums in each band. None unless some run has positive merit.
    pub fn weigh(&self, group: &Group, bands: &[BandSums]) -> Option<Finding> {
        self.weigh_against(0.0, group, bands)
    }

    /// The same, but it saves time by giving none where the merit cannot reach the `bar`.
    pub fn weigh_against(&self, bar: f64, group: &Group, bands: &[BandSums]) -> Option<Finding> {
        let mut variances = [0.0; MOST_BANDS];
        let (mut ceiling, mut weight, mut rows) = (0.0, 0.0, 0.0);
        for (band, (totals, variance)) in bands.iter().zip(&mut variances).enumerate() {
            if totals.rows > 0.5 {
                *variance = self.variance(band, totals);
                // By Cauchy and Schwarz, no run's z² exceeds this sum.
                ceiling += totals.gap * totals.gap / (*variance + f64::MIN_POSITIVE);
                (weight, rows) = (weight + totals.weight, rows + totals.rows);
            }
        }
        if rows < MIN_GROUP_ROWS - 0.5 || weight <= 0.0 || (!self.wants_steps && group.classes.len() > 1) {
            return None;
        }
        let ranges = group.classes.iter().filter(|classes| classes.len() > 1).count();
        let fixed_penalty = BASE_PENALTY * (1 + ranges) as f64 + self.breadth_penalties[group.classes.len()];
        if ceiling <= fixed_penalty + bar {
            return None;
        }
        let penalty = fixed_penalty + 2.0 * libm::log(self.total_weight / weight + 1.0);
        let penalties = [penalty, penalty + self.run_penalty + self.overfit];
        if ceiling <= penalties[0] + bar {
            return None;
        }
        let slope_penalty = penalty + BASE_PENALTY + self.overfit;
        let best = |clustering: Clustering| {
            let step = self.best_run(bands, &variances, penalties, clustering, bar).filter(|_| self.wants_steps);
            let slope = |(ramp, penalty): (Range<usize>, f64)| {
                let z_squared =
                    (ceiling > penalty + bar).then(|| self.slope_z_squared(bands, &ramp, &variances, clustering))??;
                (z_squared > penalty).then_some(Finding { shape: Shape::Slope(ramp), merit: z_squared - penalty })
            };
            let slopes = self.ramps().map(|(ramp, further)| (ramp, slope_penalty + further)).filter_map(slope);
            slopes.chain(step).max_by(|a, b| a.merit.total_cmp(&b.merit))
        };
        let independent = best(Clustering::NONE)?;
        self.clusters.map_or(Some(independent), |clusters| best(self.clustering(clusters, group)))
    }

    /// The runs of bands that a slope may take, each with what it pays beyond a slope over all.
    fn ramps(&self) -> impl Iterator<Item = (Range<usize>, f64)> {
        let bands = self.centres.len();
        let starts = 0..if self.context.is_monotone() { bands } else { 0 };
        let ramps = starts
            .flat_map(move |start| (start + 2..=bands).map(move |end| start..end))
            .filter(move |ramp| ramp.len() < bands);
        (bands > 1).then_some((0..bands, 0.0)).into_iter().chain(ramps.map(|ramp| (ramp, BASE_PENALTY)))
    }

    /// The evidence that the gaps follow the levels. None if they do so within the tolerance.
    fn slope_z_squared(
        &self,
        bands: &[BandSums],
        ramp: &Range<usize>,
        variances: &[f64],
        clustering: Clustering,
    ) -> Option<f64> {
        let lever = Lever::new(bands, &self.centres, ramp)?;
        let sums = lever.sums(bands, &self.centres);
        let arms = || self.centres.iter().map(|&centre| lever.arm(centre));
        let variance: f64 = arms().zip(variances).map(|(arm, variance)| arm * arm * variance).sum();
        // Bernstein's term goes by the longest arm that has rows.
        let longest =
            arms().zip(bands).filter(|(_, sums)| sums.rows > 0.5).fold(0.0, |most, (arm, _)| arm.abs().max(most));
        let z_squared =
            self.z_squared(&BandSums { weight_squared: longest * sums.weight_squared, ..sums }, variance, clustering);
        (z_squared.is_finite() && !self.context.tolerates(sums.gap / self.tolerance_share, sums.weight, sums.slope))
            .then_some(z_squared)
    }

    /// The variance that a group's whole gap would have by chance. `run` is the sum of its `bands`.
    pub fn noise_of(&self, group: &Group, bands: &[BandSums], run: &BandSums) -> f64 {
        // With skewed labels a group's own variance follows its gap, so it counts only as far as its rows bear it out.
        let (mut variance, mut pooled, mut events) = (run.variance, 0.0, 0.0);
        for (pool, totals) in self.pools.iter().zip(bands) {
            pooled += pool.variance * totals.weight_squared;
            events += totals.rows / pool.rows_per_event;
        }
        if !self.pools.is_empty() {
            variance = (events * variance + CAUTION * pooled) / (events + CAUTION);
        }
        variance +=
            bands.iter().zip(&self.simulation_noise).map(|(totals, noise)| noise * totals.weight_squared).sum::<f64>();
        let clustering = self.clusters.map_or(Clustering::NONE, |clusters| self.clustering(clusters, group));
        variance * clustering.inflation + clustering.concentration * run.gap * run.gap
    }

    fn variance(&self, band: usize, totals: &BandSums) -> f64 {
        let own = totals.variance.max(0.0);
        let plausible = self.pools.get(band).map_or(own, |pool| {
            // With skewed labels, a group that missed the large ones by chance looks both biased and calm.
            let pooled = pool.variance * totals.weight_squared;
            let x = totals.rows / (CAUTION * pool.rows_per_event);
            let chance_of_none = (1.0 + x * (1.0 + x * (0.5 + x * (1.0 / 6.0 + x / 24.0)))).recip();
            (own * allowance(pool.rows_per_event, totals.rows) + pooled * chance_of_none).min(pooled).max(own)
        });
        plausible + self.simulation_noise[band] * totals.weight_squared
    }

    /// `penalties` are for all bands, and for any other run.
    fn best_run(
        &self,
        bands: &[BandSums],
        variances: &[f64],
        penalties: [f64; 2],
        clustering: Clustering,
        bar: f64,
    ) -> Option<Finding> {
        let mut best: Option<Finding> = None;
        let all_rows: f64 = bands.iter().map(|totals| totals.rows).sum();
        let occupied = |band: &usize| bands[*band].rows > 0.5;
        for first in (0..bands.len()).filter(occupied) {
            let (mut run, mut variance) = (BandSums::default(), 0.0);
            for last in (first..bands.len()).filter(occupied) {
                (run, variance) = (run + bands[last], variance + variances[last]);
                let is_whole = run.rows > all_rows - 0.5;
                let penalty = penalties[usize::from(!is_whole)];
                // What follows only lowers z².
                let is_weak =
                    run.gap * run.gap <= (penalty + best.as_ref().map_or(bar, |best| best.merit.max(bar))) * variance;
                if is_weak
                    || self.context.tolerates(run.gap / self.tolerance_share, run.weight, run.slope)
                    || run.weight <= 0.0
                {
                    continue;
                }
                let merit = self.z_squared(&run, variance, clustering) - penalty;
                if merit > best.as_ref().map_or(0.0, |best| best.merit) && merit.is_finite() {
                    best = Some(Finding {
                        shape: Shape::Step(if is_whole { 0..bands.len() } else { first..last + 1 }),
                        merit,
                    });
                }
            }
        }
        best
    }

    /// What the gap of some rows is worth on the normal scale.
    fn z_squared(&self, run: &BandSums, variance: f64, Clustering { inflation, concentration }: Clustering) -> f64 {
        // Bernstein's term: with few expected events, a bounded V has a heavier tail than the normal.
        let row_weight = if self.pools.is_empty() { run.weight_squared / run.weight } else { 0.0 };
        let noise = (variance + row_weight * (run.gap.abs() / 3.0 + row_weight / 2.0)) * inflation;
        let t_squared = run.gap * run.gap / noise;
        match self.correlation {
            // Few keys are large, so their sums are about normal, and Student's t applies.
            Some(_) if concentration > 0.0 => {
                student::z_squared(concentration * t_squared, concentration.recip() - 1.0)
            }
            // Small keys can agree by chance, so this never exceeds their number.
            _ => t_squared / (1.0 + concentration * t_squared),
        }
    }

    fn clustering(&self, clusters: &Tables, group: &Group) -> Clustering {
        let (mut gaps, mut weights, mut independent) = ([0.0; CLUSTERS], [0.0; CLUSTERS], 0.0);
        for cell in self.context.family.cells_of(group) {
            independent += self.exact.total(group.set, cell, lane::VARIANCE);
            for cluster in 0..CLUSTERS {
                gaps[cluster] += clusters.get(group.set, cell, cluster, lane::GAP);
                weights[cluster] += clusters.get(group.set, cell, cluster, lane::WEIGHT);
            }
        }
        let Scatter { squares, concentration } = Scatter::of(gaps.into_iter().zip(weights).map(Into::into));
        let weight: f64 = weights.iter().sum();
        let least = 1.0 + self.correlation.unwrap_or(0.0) * weight * concentration;
        Clustering { inflation: (squares / (independent + f64::MIN_POSITIVE)).max(least), concentration }
    }
}

/// How far a group's rows are from independent.
#[derive(Clone, Copy)]
struct Clustering {
    /// The variance between clusters over that of independent rows.
    inflation: f64,
    /// One over the effective number of clusters.
    concentration: f64,
}

impl Clustering {
    const NONE: Self = Self { inflation: 1.0, concentration: 0.0 };
}
