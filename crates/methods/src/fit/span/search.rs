//! Choosing one round's patches, strongest evidence first.

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use levelset_model::{Code, Column, Level, Patch};
use rayon::prelude::*;

use super::{
    evidence::{Finding, Judge, Shape},
    faint,
    simulation::{Selection, Simulation, Trial},
    slope::{Lever, SlopeTotals},
    step::{self, Step},
    sums::BandSums,
};
use crate::{
    aggregate::part::{PartContext, levels_of},
    fit::tuning::span::{
        BASE_PENALTY, FINISHING_SHARE, LOOSENING_MERIT, NEWTON_SHARE, SHRINKAGE, STALE_SHARE, THOROUGH_SHARE,
        URGENT_MERIT,
    },
    profile::family::Group,
};

const MOST_STEPS: usize = 20_000;

/// At a jump of V, thousands of groups can be stuck alike.
const MOST_CLOSED: usize = 2000;

const GROUPS_PER_SET: usize = 1 << 12;

/// A full scan yields a shortlist of this many groups from each grouping set.
const SHORTLIST_PER_SET: usize = 24;

pub(super) struct Search<'a> {
    context: PartContext<'a>,
    simulation: Simulation<'a>,
    judge: Judge<'a>,
    /// For each grouping set and axis, the ranges of classes that make groups.
    ranges: Vec<Vec<Vec<Range<usize>>>>,
    closed: HashSet<Group>,
    /// Each group and shape that has had a step, in order of the first.
    mends: Vec<Mend>,
    positions: HashMap<(Group, Shape), usize>,
    slopes: SlopeTotals,
    /// The most specific column, and its codes, of each thin group that was patched.
    thin: Vec<(usize, Code, Code)>,
    thin_rows: usize,
    /// How many more of the sample's rows its steps may select.
    allowance: usize,
}

/// What will be a patch.
struct Mend {
    group: Group,
    bands: Range<usize>,
    /// For a slope.
    lever: Option<Lever>,
    /// The sum of its steps.
    total: Level,
    slope: f64,
}

pub(super) struct Rules {
    /// The penalties allow for the search within one grouping set. With this, the first step must also allow for all
    /// grouping sets, so that noise starts a round only so often.
    pub false_start_rate: Option<f64>,
    /// Gaps are then mended to well within the tolerance.
    pub is_thorough: bool,
    /// Whether the search may end in [`Outcome::Cramped`].
    pub may_loosen: bool,
    /// Whether a round that has patches also mends [`faint`] gaps.
    pub mends_faint: bool,
    /// Whether the gap of all rows is closed even if it could be chance.
    pub closes_overall_gap: bool,
}

pub(super) enum Outcome {
    Calibrated,
    /// The limit on total shift holds back a gap that is beyond doubt.
    Cramped,
    Chosen(Chosen),
}

#[derive(Default)]
pub(super) struct Chosen {
    pub patches: Vec<Patch>,
    pub was_stuck: bool,
    /// The highest merit of a group that the limit on total shift held back.
    held_back_merit: f64,
}

impl Chosen {
    pub fn was_held_back(&self) -> bool {
        self.held_back_merit > LOOSENING_MERIT
    }
}

type Candidate = (Group, Finding);

impl<'a> Search<'a> {
    pub fn new(context: PartContext<'a>, simulation: Simulation<'a>, judge: Judge<'a>) -> Self {
        let ranges = (0..context.family.grouping_sets.len()).map(|set| ranges_of(context, set)).collect();
        let (thin_rows, allowance) = (simulation.thin_rows(), simulation.allowance());
        let slopes = SlopeTotals::new(context.family, simulation.band_count(), context.is_monotone());
        Self {
            context,
            simulation,
            judge,
            ranges,
            closed: HashSet::default(),
            mends: Vec::new(),
            positions: HashMap::default(),
            slopes,
            thin: Vec::new(),
            thin_rows,
            allowance,
        }
    }

    pub fn run(mut self, edges: &[Level], rules: &Rules) -> Outcome {
        let sets = self.context.family.grouping_sets.len() as f64;
        let needed = rules.false_start_rate.map(|rate| 2.0 * libm::log(sets / rate) - BASE_PENALTY);
        let mut chosen = Chosen::default();
        let mut steps = 0;
        while steps < MOST_STEPS && self.closed.len() < MOST_CLOSED && self.allowance > 0 {
            self.judge.simulation_noise = self.simulation.noise();
            let mut shortlist = self.scan();
            let top = shortlist.last().map(|(_, finding)| finding.merit);
            if steps == 0 && needed.is_some_and(|needed| top.is_none_or(|top| top <= needed)) {
                if !rules.closes_overall_gap {
                    return Outcome::Calibrated;
                }
                break;
            }
            let Some(top) = top else { break };
            self.judge.tolerance_share = if rules.is_thorough { THOROUGH_SHARE } else { 1.0 };
            let mut is_fresh = true;
            while let Some((group, finding)) = self.next_best(&mut shortlist, &mut is_fresh) {
                if finding.merit < STALE_SHARE * top - BASE_PENALTY {
                    break;
                }
                steps += 1;
                let has_moved = self.patch(&group, &finding, &mut chosen);
                if rules.may_loosen && chosen.held_back_merit > URGENT_MERIT {
                    return Outcome::Cramped;
                }
                if has_moved && !self.closed.contains(&group) && steps < MOST_STEPS {
                    shortlist.push((group, finding));
                }
            }
        }
        (0..self.mends.len()).rev().for_each(|mend| self.finish(mend));
        if rules.closes_overall_gap {
            self.close_overall_gap();
        }
        let (context, range) = (self.context, self.context.scale.level_range());
        let patches = |mend: &Mend| match mend.lever {
            Some(lever) => lever.patches(context.patch(&mend.group, range, 0), mend.slope),
            None => vec![context.patch(&mend.group, levels_of(mend.bands.clone(), edges, range), mend.total)],
        };
        chosen.patches = self.mends.iter().filter(|mend| mend.total != 0).flat_map(patches).collect();
        if rules.mends_faint && !chosen.patches.is_empty() && !chosen.was_stuck && !chosen.was_held_back() {
            self.judge.simulation_noise = self.simulation.noise();
            for (group, shift) in faint::shifts(self.context, &self.simulation, &self.judge) {
                chosen.patches.push(self.context.patch(&group, self.context.scale.level_range(), shift));
            }
        }
        chosen.patches.retain(|patch| patch.shift != 0 || patch.slope != 0.0);
        Outcome::Chosen(chosen)
    }

    /// Merits mostly fall as patches are made, so a candidate that still leads once weighed again is the best.
    fn next_best(&self, shortlist: &mut Vec<Candidate>, is_fresh: &mut bool) -> Option<Candidate> {
        if std::mem::take(is_fresh) {
            return shortlist.pop();
        }
        loop {
            let (group, _) = shortlist.pop()?;
            let Some(finding) = self.judge.weigh(&group, &self.simulation.group_sums(&group)) else { continue };
            let place = shortlist.partition_point(|(_, other)| other.merit <= finding.merit);
            if place == shortlist.len() {
                return Some((group, finding));
            }
            shortlist.insert(place, (group, finding));
        }
    }

    /// The position of a group's mend of this shape, which is new if need be.
    fn mend_of(&mut self, group: &Group, shape: &Shape) -> usize {
        *self.positions.entry((group.clone(), shape.clone())).or_insert_with(|| {
            let (bands, lever) = match shape {
                Shape::Step(bands) => (bands.clone(), None),
                Shape::Slope(ramp) => {
                    (ramp.clone(), Lever::new(&self.simulation.group_sums(group), &self.judge.centres, ramp))
                }
            };
            self.mends.push(Mend { group: group.clone(), bands, lever, total: 0, slope: 0.0 });
            self.mends.len() - 1
        })
    }

    fn sums_of(&self, Mend { group, bands, lever, .. }: &Mend) -> BandSums {
        let sums = self.simulation.group_sums(group);
        lever.map_or_else(|| BandSums::sum(&sums[bands.clone()]), |lever| lever.sums(&sums, &self.judge.centres))
    }

    fn rows_of(&self, Mend { group, bands, lever, .. }: &Mend) -> Selection {
        match *lever {
            Some(lever) => self.simulation.select_on_lever(group, lever, &self.judge.centres),
            None => self.simulation.select(group, bands),
        }
    }

    /// Takes a step towards mending a group, and says whether there was one to take.
    fn patch(&mut self, group: &Group, finding: &Finding, chosen: &mut Chosen) -> bool {
        let mend = self.mend_of(group, &finding.shape);
        // Rounding can take a lever that the scan saw, and a step in its place could break the order of levels.
        if matches!(finding.shape, Shape::Slope(_)) && self.mends[mend].lever.is_none() {
            self.closed.insert(group.clone());
            return false;
        }
        let (run, selection) = (self.sums_of(&self.mends[mend]), self.rows_of(&self.mends[mend]));
        self.allowance = self.allowance.saturating_sub(selection.len());
        let step = if selection.len() >= self.thin_rows {
            step::search(&self.simulation, &selection, &run, NEWTON_SHARE)
        } else {
            self.closed.insert(group.clone());
            if !self.claim_thin(group) {
                return false;
            }
            let shift = step::newton(&self.simulation, &run, NEWTON_SHARE);
            Step::Found(shift, self.simulation.try_shift(&selection, shift))
        };
        if matches!(step, Step::Limited(..) | Step::HeldBack) {
            chosen.held_back_merit = chosen.held_back_merit.max(finding.merit);
        }
        chosen.was_stuck |= matches!(step, Step::Stuck);
        let may_go_on = matches!(step, Step::Found(..));
        let has_moved = match step {
            Step::Found(shift, trial) | Step::Last(shift, trial) | Step::Limited(shift, trial) => {
                self.commit(mend, shift, &selection, trial)
            }
            Step::HeldBack | Step::Stuck => false,
        };
        if !(has_moved && may_go_on) {
            self.closed.insert(group.clone());
        }
        has_moved
    }

    /// False if a slope would be too steep.
    fn commit(&mut self, mend: usize, step: Level, selection: &Selection, trial: Trial) -> bool {
        let mend = &mut self.mends[mend];
        if let Some(slope) = mend.lever.map(|lever| lever.slope(step)) {
            if !self.slopes.try_add(self.context.family, &mend.group, &mend.bands, slope) {
                return false;
            }
            mend.slope += slope;
        }
        mend.total = mend.total.saturating_add(step);
        self.simulation.commit(selection, trial);
        true
    }

    /// Steps stop once a gap is no longer significant, which leaves every patch short. Each then goes on to James and
    /// Stein's estimate.
    fn finish(&mut self, position: usize) {
        let mend = &self.mends[position];
        if self.closed.contains(&mend.group) {
            return;
        }
        let mut run = self.sums_of(mend);
        let whole_gap = run.gap - f64::from(mend.total) * run.slope;
        run.gap -= SHRINKAGE * run.variance / whole_gap;
        if whole_gap * whole_gap <= SHRINKAGE * run.variance || run.gap * run.gap <= 0.25 * run.variance {
            return;
        }
        let selection = self.rows_of(mend);
        if let Step::Found(shift, trial) = step::search(&self.simulation, &selection, &run, FINISHING_SHARE) {
            self.commit(position, shift, &selection, trial);
        }
    }

    fn close_overall_gap(&mut self) {
        let mend = self.mend_of(&self.context.family.group_at(0, 0), &Shape::Step(0..self.simulation.band_count()));
        let (run, selection) = (self.sums_of(&self.mends[mend]), self.rows_of(&self.mends[mend]));
        if !self.context.tolerates(run.gap, run.weight, run.slope)
            && let Step::Found(shift, trial) = step::search(&self.simulation, &selection, &run, FINISHING_SHARE)
        {
            self.commit(mend, shift, &selection, trial);
        }
    }

    /// Thin groups that share a rare value may be the same rows, and the sample would not show it.
    fn claim_thin(&mut self, group: &Group) -> bool {
        let codes = self.context.family.codes_of(group);
        let meets = |&(column, first, last): &(usize, Code, Code)| {
            self.thin.iter().any(|&(other, from, to)| other == column && from <= last && first <= to)
        };
        if codes.iter().any(meets) {
            return false;
        }
        let fineness = |&(column, first, last): &(usize, Code, Code)| {
            self.context.columns[column].code_count() / usize::from(last - first + 1)
        };
        self.thin.extend(codes.into_iter().max_by_key(fineness));
        true
    }

    /// The best open groups of each grouping set, by rising merit. Among equals, the simplest group comes last.
    fn scan(&self) -> Vec<Candidate> {
        let scan_set = |set: usize| {
            let entries = self.context.family.grouping_sets[set].cells() * self.simulation.band_count();
            let band_sums: Vec<BandSums> = self.simulation.band_sums(set, 0..entries).collect();
            let mut found = Vec::new();
            self.visit(&mut Group { set, classes: Vec::new() }, &band_sums, &mut found);
            found
        };
        let mut shortlist: Vec<Candidate> = (0..self.ranges.len()).into_par_iter().flat_map_iter(scan_set).collect();
        shortlist.sort_by(|a, b| b.1.merit.total_cmp(&a.1.merit));
        shortlist.reverse();
        shortlist
    }

    /// `band_sums` holds the sums of `group` over the axes that it does not yet name. `found` stays sorted, best first.
    fn visit(&self, group: &mut Group, band_sums: &[BandSums], found: &mut Vec<Candidate>) {
        let axis = group.classes.len();
        let Some(ranges) = self.ranges[group.set].get(axis) else {
            let bar = found.get(SHORTLIST_PER_SET - 1).map_or(0.0, |(_, last)| last.merit);
            let Some(finding) = self.judge.weigh_against(bar, group, band_sums) else { return };
            let place = found.partition_point(|(_, other)| other.merit >= finding.merit);
            if place < SHORTLIST_PER_SET && !self.closed.contains(group) {
                found.insert(place, (group.clone(), finding));
                found.truncate(SHORTLIST_PER_SET);
            }
            return;
        };
        let width = band_sums.len() / self.context.family.grouping_sets[group.set].axes[axis].len;
        let (mut cumulative, mut summed) = (Vec::new(), Vec::new());
        if ranges.iter().any(|range| range.len() > 1) {
            cumulative = [&vec![BandSums::default(); width], band_sums].concat();
            (width..cumulative.len()).for_each(|at| cumulative[at] = cumulative[at] + cumulative[at - width]);
        }
        for range in ranges {
            group.classes.push(range.clone());
            if range.len() == 1 {
                self.visit(group, &band_sums[range.start * width..][..width], found);
            } else {
                let (under, through) = (&cumulative[range.start * width..], &cumulative[range.end * width..][..width]);
                summed.clear();
                summed.extend(through.iter().zip(under).map(|(&through, &under)| through - under));
                self.visit(group, &summed, found);
            }
            group.classes.pop();
        }
    }
}

/// Single classes and, for numeric columns, runs of buckets: as many kinds of run as keep the grouping set's groups
/// few.
fn ranges_of(context: PartContext, set: usize) -> Vec<Vec<Range<usize>>> {
    let family = context.family;
    let at_detail = |detail: usize| -> Vec<Vec<Range<usize>>> {
        let of_axis = |view: usize| {
            let classes = family.named_classes(view, context.columns);
            let mut ranges: Vec<_> = classes.clone().map(|class| class..class + 1).collect();
            if matches!(context.columns[family.views[view].column], Column::Numeric { .. }) {
                let runs = (1..classes.end).flat_map(|start| (start + 2..=classes.end).map(move |end| start..end));
                ranges.extend(runs.filter(|run| is_searched(run, classes.end, detail)));
            }
            ranges
        };
        family.grouping_sets[set].axes.iter().map(|axis| of_axis(axis.view)).collect()
    };
    let is_small = |ranges: &Vec<Vec<Range<usize>>>| ranges.iter().map(Vec::len).product::<usize>() <= GROUPS_PER_SET;
    (1..=3).rev().map(at_detail).find(is_small).unwrap_or_else(|| at_detail(0))
}

/// At detail 1, runs from either end; at 2 and 3, also inner runs whose ends lie on a grid that grows with their
/// length.
fn is_searched(run: &Range<usize>, end: usize, detail: usize) -> bool {
    let grain = ((1usize << run.len().ilog2()) >> detail.saturating_sub(1)).max(1);
    match (run.start == 1, run.end == end) {
        (true, true) => false,
        (true, _) | (_, true) => detail > 0,
        _ => detail > 1 && (run.start - 1).is_multiple_of(grain) && (run.end - 1).is_multiple_of(grain),
    }
}
