//! Fits the values of a map's knots, so that V averages to zero around each of them.
//!
//! V rises with the level, so those equations are the gradient of a convex objective. For a probability it is the log
//! loss. Newton's method with a line search finds its minimum, and needs nothing of a property but V and its slope.

use levelset_model::{Level, float::nearest, simd::Wide};

use super::polyline::{Places, Polyline};
use crate::{
    aggregate::{
        part::{PartContext, PartRows},
        terms::Terms,
    },
    config::Tolerance,
    fit::tuning::{curve::PRIOR_WINDOWS, span::FIRST_STEP_WINDOWS},
    rows::folds::CLUSTERS,
    stats::{linear::solve, scatter::Scatter, student, weights::weighted},
};

const MOST_STEPS: usize = 30;
const MOST_TRIALS: usize = 30;

/// A step that promises less z² than this is the last.
const SETTLED: f64 = 0.5;

pub(super) struct Problem<'a> {
    context: PartContext<'a>,
    rows: &'a PartRows,
    counts: &'a [f64],
    window: f64,
}

/// A map, and the rows under it.
pub(super) struct Evaluated {
    pub map: Polyline,
    pub shifts: Vec<f64>,
    pub terms: Terms,
}

fn dot(these: &[f64], those: &[f64]) -> f64 {
    these.iter().zip(those).map(|(this, that)| this * that).sum()
}

impl<'a> Problem<'a> {
    pub fn new(context: PartContext<'a>, rows: &'a PartRows, counts: &'a [f64], window: f64) -> Self {
        Self { context, rows, counts, window }
    }

    pub fn evaluate(&self, map: Polyline) -> Evaluated {
        let places = map.places(&self.rows.input_levels);
        self.evaluate_at(map, &places)
    }

    fn evaluate_at(&self, map: Polyline, places: &Places) -> Evaluated {
        let (PartRows { labels, weights, .. }, shifts) = (self.rows, self.within_clamp(map.shifts(places)));
        let outputs = self.outputs(&shifts);
        let identified = self.context.property.identify_all(&outputs, labels);
        let mut terms = Terms::new(self.context, &outputs, labels, weights, identified, self.window);
        // A row that the clamp holds does not pull the map further.
        let (lowest, highest) = self.context.scale.level_range();
        for ((gap, shift), &level) in terms.gaps.iter_mut().zip(&shifts).zip(&self.rows.input_levels) {
            *gap *= f64::from(f64::from(level) + shift != f64::from(if *gap > 0.0 { lowest } else { highest }));
        }
        Evaluated { map, shifts, terms }
    }

    fn within_clamp(&self, mut shifts: Vec<f64>) -> Vec<f64> {
        let (lowest, highest) = self.context.scale.level_range();
        shifts.iter_mut().zip(&self.rows.input_levels).for_each_wide(move |(shift, level)| {
            *shift = shift.max(f64::from(lowest - level)).min(f64::from(highest - level));
        });
        shifts
    }

    fn outputs(&self, shifts: &[f64]) -> Vec<f64> {
        let shifts = shifts.iter().map(|&shift| nearest(shift) as Level).collect_wide();
        self.context.output.outputs(&self.rows.inputs, &self.rows.input_levels, &shifts)
    }

    /// The best map on these knots, if it beats the `simpler` one by a z² of `bar` and by more than the tolerance.
    pub fn improve(&self, simpler: &Evaluated, knots: Vec<Level>, piles: [bool; 2], bar: f64) -> Option<Evaluated> {
        let mut centre = simpler.map.on(knots);
        let last = centre.knots.len() - 1;
        for (pile, neighbour) in [(0, 1), (last, last.saturating_sub(1))]
            .into_iter()
            .zip(piles)
            .filter_map(|(ends, is_pile)| is_pile.then_some(ends))
        {
            centre.values[pile] = centre.values[neighbour];
        }
        // A straight line has no prior, since scores can be too sharp by any factor.
        let is_line = last == 1 + piles.iter().filter(|&&is_pile| is_pile).count();
        let strength = dispersion(&simpler.terms) / (PRIOR_WINDOWS * self.window).powi(2);
        let is_free = |rise: usize| rise == 0 || (is_line && rise == 1 + usize::from(piles[0]));
        let prior: Vec<f64> = (0..=last).map(|rise| if is_free(rise) { 0.0 } else { strength }).collect();
        let places = centre.places(&self.rows.input_levels);
        let mut search = Search { problem: self, places, centre: rises(&centre.values), prior, is_monotone: false };

        // A pile does not start at the simpler map, so the first step then says little of the gain.
        let least_promise = if piles == [false; 2] { bar / 2.0 } else { 0.0 };
        let mut found = search.minimise(centre.clone(), least_promise)?;
        // A search that is held back can stall where a piece is flat, so it is only the second choice.
        if self.context.config.is_monotone() && !found.map.values.is_sorted() {
            search.is_monotone = true;
            found = search.minimise(centre, least_promise).filter(|found| found.map.values.is_sorted())?;
        }
        let is_better = self.z_squared(simpler, &found, is_line) > bar && self.loss(&found) < self.loss(simpler);
        (is_better && self.matters(simpler, &found, &search.places, piles)).then_some(found)
    }

    /// Under a log link it weighs large predictions more than the objective does, so it may rise where that falls.
    fn loss(&self, of: &Evaluated) -> f64 {
        dot(&self.context.property.loss_all(&self.outputs(&of.shifts), &self.rows.labels), &self.rows.weights)
    }

    /// How fast the objective falls in each quarter of the way between two maps. Their mean is its whole fall.
    pub fn falls(&self, before: &Evaluated, after: &Evaluated) -> [f64; 4] {
        let (PartRows { labels, weights, .. }, moves) = (self.rows, moves(before, after));
        [1.0, 3.0, 5.0, 7.0].map(|eighths| {
            let shifts = before.shifts.iter().zip(&moves).map(|(shift, by)| shift + by * eighths / 8.0).collect_wide();
            -dot(&weighted(self.context.property.identify_all(&self.outputs(&shifts), labels), weights), &moves)
        })
    }

    /// The likelihood ratio statistic, corrected for the rows' real variance (Rao and Scott).
    fn z_squared(&self, before: &Evaluated, after: &Evaluated, is_line: bool) -> f64 {
        let (clusters, moves, falls) = (&self.rows.clusters, moves(before, after), self.falls(before, after));
        let squares: Vec<f64> = moves.iter().map(|by| by * by).collect();
        let variance = dot(&after.terms.variances, &squares);
        // Rows that missed the large labels by chance look calm, so they count as no calmer than all rows.
        let dispersion = (variance / dot(&after.terms.slopes, &squares)).max(dispersion(&after.terms));
        let mut z_squared = falls.iter().sum::<f64>() / 2.0 / dispersion;
        // Where V jumps, tied labels inflate its slope. The score test needs none, and an eighth of the way is past a
        // tie that rows began on.
        if !self.context.property.has_label_units() {
            z_squared = z_squared.min((falls[0] * 8.0 / 7.0).powi(2) / variance);
        }
        if clusters.is_empty() {
            return z_squared;
        }
        let mut sums = [[0.0; 2]; CLUSTERS];
        for (row, &cluster) in clusters.iter().enumerate() {
            let [gap, size] = &mut sums[usize::from(cluster)];
            (*gap, *size) = (*gap + after.terms.gaps[row] * moves[row], *size + self.counts[row]);
        }
        let scatter = Scatter::of(sums.into_iter());
        let (inflation, freedom) = (scatter.variance().map(|own| own / variance), scatter.concentration.recip() - 1.0);
        let t_squared = z_squared / inflation.unwrap_or(1.0).max(1.0);
        // Luck shifts a key's rows. It does not make their scores far too sharp, so for that few keys are enough.
        if is_line && self.spread(&moves) > FIRST_STEP_WINDOWS * self.window {
            return t_squared;
        }
        if freedom > 0.5 { student::z_squared(t_squared / freedom, freedom) } else { 0.0 }
    }

    /// The standard deviation of the rows' moves.
    pub fn spread(&self, moves: &[f64]) -> f64 {
        let total: f64 = self.counts.iter().sum();
        let mean = dot(moves, self.counts) / total;
        (dot(&moves.iter().map(|by| (by - mean) * (by - mean)).collect_wide(), self.counts) / total).sqrt()
    }

    /// Whether it changes V by more than the tolerance around some knot.
    fn matters(&self, before: &Evaluated, after: &Evaluated, places: &Places, piles: [bool; 2]) -> bool {
        let (context, knots) = (self.context, after.map.knots.len());
        let changes: Vec<f64> =
            before.terms.gaps.iter().zip(&after.terms.gaps).map(|(before, after)| (before - after).abs()).collect();
        let [changes, weights, slopes] =
            [&changes, &self.rows.weights, &after.terms.slopes].map(|terms| around_knots(terms, places, knots));
        // An event where none was thought possible costs much, however rare it is.
        let is_exempt = context.property.is_probability()
            && piles != [false; 2]
            && matches!(context.config.method.tolerance(), Some(Tolerance::Percent(..=1.0)));
        is_exempt || (0..knots).any(|knot| !context.tolerates(changes[knot], weights[knot], slopes[knot]))
    }
}

fn moves(before: &Evaluated, after: &Evaluated) -> Vec<f64> {
    after.shifts.iter().zip(&before.shifts).map(|(after, before)| after - before).collect()
}

/// How many units of the objective make one of a log likelihood.
fn dispersion(terms: &Terms) -> f64 {
    terms.variances.iter().sum::<f64>() / terms.slopes.iter().sum::<f64>()
}

/// Each row's term, shared between the knots at the ends of its piece.
fn around_knots(terms: &[f64], places: &Places, knots: usize) -> Vec<f64> {
    let mut sums = vec![0.0; knots + 1];
    for ((term, &piece), share) in terms.iter().zip(&places.pieces).zip(&places.shares) {
        sums[usize::from(piece)] += term * (1.0 - share);
        sums[usize::from(piece) + 1] += term * share;
    }
    sums.truncate(knots);
    sums
}

/// The first value, and then each piece's rise. The prior and `--monotone` are simple in these.
fn rises(values: &[f64]) -> Vec<f64> {
    std::iter::once(values[0]).chain(values.windows(2).map(|pair| pair[1] - pair[0])).collect()
}

/// The search on one set of knots. Its vectors are of [`rises`].
struct Search<'a> {
    problem: &'a Problem<'a>,
    places: Places,
    centre: Vec<f64>,
    /// The precision with which each is held to the centre.
    prior: Vec<f64>,
    is_monotone: bool,
}

impl Search<'_> {
    /// None if the first step promises a z² under `least_promise`.
    fn minimise(&self, start: Polyline, least_promise: f64) -> Option<Evaluated> {
        let mut current = self.problem.evaluate_at(start, &self.places);
        for number in 0..MOST_STEPS {
            let Some(step) = self.direction(&current) else { break };
            let promise = -dot(&self.gradient(&current), &step) / dispersion(&current.terms);
            if number == 0 && promise < least_promise {
                return None;
            }
            let Some(next) = self.along(&current, &step) else { break };
            current = next;
            if promise < SETTLED {
                break;
            }
        }
        Some(current)
    }

    fn gradient(&self, at: &Evaluated) -> Vec<f64> {
        let (sums, own) = (around_knots(&at.terms.gaps, &self.places, self.prior.len()), rises(&at.map.values));
        let one = |rise: usize| sums[rise..].iter().sum::<f64>() + self.prior[rise] * (own[rise] - self.centre[rise]);
        (0..sums.len()).map(one).collect()
    }

    fn hessian(&self, at: &Evaluated) -> Vec<Vec<f64>> {
        let size = self.prior.len();
        let mut moments = vec![[0.0; 3]; size];
        for ((slope, &piece), share) in at.terms.slopes.iter().zip(&self.places.pieces).zip(&self.places.shares) {
            let [zeroth, first, second] = &mut moments[usize::from(piece)];
            (*zeroth, *first, *second) = (*zeroth + slope, *first + slope * share, *second + slope * share * share);
        }
        // A row feels all of each rise before its piece, and its share of its own.
        let entry = |one: usize, other: usize| {
            let later = one.max(other);
            let own = later.checked_sub(1).map_or(0.0, |piece| moments[piece][if one == other { 2 } else { 1 }]);
            let prior = if one == other { self.prior[one] } else { 0.0 };
            moments[later..].iter().map(|[zeroth, ..]| zeroth).sum::<f64>() + own + prior
        };
        (0..size).map(|one| (0..size).map(|other| entry(one, other)).collect()).collect()
    }

    /// Newton's step. Under `--monotone`, a piece that it would make fall is held flat, and the others are solved
    /// again.
    fn direction(&self, at: &Evaluated) -> Option<Vec<f64>> {
        let (mut matrix, own) = (self.hessian(at), rises(&at.map.values));
        let mut target: Vec<f64> = self.gradient(at).iter().map(|term| -term).collect();
        let mut free = Vec::from_iter((1..own.len()).filter(|_| self.is_monotone));
        loop {
            let step = solve(matrix.clone(), target.clone())?;
            let after = |rise: usize| own[rise] + step[rise];
            let falling = free.iter().copied().filter(|&rise| after(rise) < 0.0);
            let Some(worst) = falling.min_by(|&a, &b| after(a).total_cmp(&after(b))) else { return Some(step) };
            free.retain(|&rise| rise != worst);
            matrix[worst] = (0..own.len()).map(|rise| f64::from(rise == worst)).collect();
            target[worst] = -own[worst];
        }
    }

    /// The map along a step at which the objective has about stopped falling. None if it does not fall.
    fn along(&self, from: &Evaluated, step: &[f64]) -> Option<Evaluated> {
        let (context, own) = (self.problem.context, rises(&from.map.values));
        let least_rise = if self.is_monotone { 0.0 } else { f64::MIN };
        let moved = |share: f64| {
            let mut values = vec![own[0] + share * step[0]];
            (1..own.len())
                .for_each(|rise| values.push(values[rise - 1] + (own[rise] + share * step[rise]).max(least_rise)));
            self.problem.evaluate_at(Polyline { knots: from.map.knots.clone(), values }, &self.places)
        };
        let (start, (lowest, highest)) = (dot(&self.gradient(from), step), context.scale.level_range());
        let size = step.iter().fold(0.0, |size, rise| rise.abs().max(size));
        // Where all outputs are near 0 or 1, the objective is nearly straight and Newton's step is far too long.
        let longest = f64::from(highest - lowest) / size;
        let (mut share, mut short, mut long, mut best) = (longest.min(1.0), 0.0, None, None);
        for _ in (0..MOST_TRIALS).take_while(|_| start < 0.0) {
            let trial = moved(share);
            let left = dot(&self.gradient(&trial), step) / start;
            if left < -0.1 {
                long = Some(share);
            } else {
                (short, best) = (share, Some(trial));
                if left < 0.5 || share >= longest {
                    break;
                }
            }
            share = long.map_or(2.0 * share, |long| short.midpoint(long));
            if (share - short) * size < 0.5 {
                break;
            }
        }
        best
    }
}
