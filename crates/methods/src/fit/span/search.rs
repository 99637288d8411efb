//! Choosing one round's patches, strongest evidence first.

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use levelset_model::{Code, Column, Level, Patch};
use rayon::prelude::*;

use super::{
    evidence::{BASE_PENALTY, BandSums, Finding, Judge},
    faint,
    simulation::Simulation,
    step::{self, Step},
};
use crate::{
    aggregate::part::{PartContext, levels_of},
    profile::family::Group,
};

/// The chance of patching calibrated input at all.
const FALSE_START_RATE: f64 = 0.05;

const MOST_STEPS: usize = 20_000;

/// At a jump of V, overlapping groups can push each other back and forth, and thousands can be stuck alike.
const MOST_STEPS_PER_GROUP: usize = 48;
const MOST_CLOSED: usize = 2000;

const GROUPS_PER_SET: usize = 1 << 12;

/// A full scan yields a shortlist, which is worked through until its best has lost this share of its merit.
const SHORTLIST_PER_SET: usize = 24;
const STALE_SHARE: f64 = 0.6;

/// A group that the simulation cannot follow gets one longer step per round.
const THIN_STEP: f64 = 0.7;

/// The merit at which a group that is held back loosens the limit on total shift.
const LOOSENING_MERIT: f64 = 10.0;

/// At this merit, it need not wait for the next round.
const URGENT_MERIT: f64 = 1000.0;

/// Gaps that were mended just to the tolerance would be found beyond it again, round after round.
const THOROUGH_SHARE: f64 = 0.7;

/// A patch whose whole gap has a z² above this is finished, but for `SHRINKAGE`/z² of it.
const CLEAR_Z_SQUARED: f64 = 25.0;
const SHRINKAGE: f64 = 4.0;
const FINISHING_SHARE: f64 = 0.9;

pub(super) struct Search<'a> {
    context: PartContext<'a>,
    simulation: Simulation<'a>,
    judge: Judge<'a>,
    /// For each grouping set and axis, the ranges of classes that make groups.
    ranges: Vec<Vec<Vec<Range<usize>>>>,
    closed: HashSet<Group>,
    /// The most specific column, and its codes, of each thin group that was patched.
    thin: Vec<(usize, Code, Code)>,
    thin_rows: usize,
    /// How many more of the sample's rows its steps may select.
    allowance: usize,
}

pub(super) struct Rules {
    /// The penalties allow for the search within one grouping set. The first step must also allow for all grouping
    /// sets, looked at this often.
    pub looks: Option<usize>,
    /// Gaps are then mended to well within the tolerance.
    pub is_thorough: bool,
    /// Whether the search may end in [`Outcome::Cramped`].
    pub may_loosen: bool,
    /// Whether a round that has patches also mends [`faint`] gaps.
    pub mends_faint: bool,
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
        Self { context, simulation, judge, ranges, closed: HashSet::default(), thin: Vec::new(), thin_rows, allowance }
    }

    pub fn run(mut self, edges: &[Level], rules: &Rules) -> Outcome {
        let tests = rules.looks.map(|looks| (looks * self.context.family.grouping_sets.len()) as f64);
        let needed = tests.map(|tests| 2.0 * libm::log(tests / FALSE_START_RATE) - BASE_PENALTY);
        let mut chosen = Chosen::default();
        let mut positions: HashMap<(Group, Range<usize>), usize> = HashMap::default();
        let mut steps_of: HashMap<Group, usize> = HashMap::default();
        let mut steps = 0;
        while steps < MOST_STEPS && self.closed.len() < MOST_CLOSED && self.allowance > 0 {
            self.judge.simulation_noise = self.simulation.noise();
            let mut shortlist = self.scan();
            let top = shortlist.last().map(|(_, finding)| finding.merit);
            if steps == 0 && needed.is_some_and(|needed| top.is_none_or(|top| top <= needed)) {
                return Outcome::Calibrated;
            }
            let Some(top) = top else { break };
            self.judge.tolerance_share = if rules.is_thorough { THOROUGH_SHARE } else { 1.0 };
            let mut is_fresh = true;
            while let Some((group, finding)) = self.next_best(&mut shortlist, &mut is_fresh) {
                if finding.merit < STALE_SHARE * top - BASE_PENALTY {
                    break;
                }
                steps += 1;
                let taken = steps_of.entry(group.clone()).and_modify(|taken| *taken += 1).or_insert(1);
                if *taken == MOST_STEPS_PER_GROUP {
                    self.closed.insert(group.clone());
                }
                let shift = self.patch(&group, &finding, &mut chosen);
                if rules.may_loosen && chosen.held_back_merit > URGENT_MERIT {
                    return Outcome::Cramped;
                }
                let Some(shift) = shift else { continue };
                let position = *positions.entry((group.clone(), finding.bands.clone())).or_insert_with(|| {
                    let levels = levels_of(finding.bands.clone(), edges, self.context.scale.level_range());
                    chosen.patches.push(self.context.patch(&group, levels, 0));
                    chosen.patches.len() - 1
                });
                chosen.patches[position].shift = chosen.patches[position].shift.saturating_add(shift);
                if !self.closed.contains(&group) && steps < MOST_STEPS {
                    shortlist.push((group, finding));
                }
            }
        }
        let mut patched: Vec<_> =
            positions.into_iter().filter(|((group, _), _)| !self.closed.contains(group)).collect();
        patched.sort_unstable_by_key(|&(_, position)| position);
        for ((group, bands), position) in patched.into_iter().rev() {
            let shift = &mut chosen.patches[position].shift;
            *shift = shift.saturating_add(self.finish(&group, bands, *shift).unwrap_or(0));
        }
        if rules.mends_faint && !chosen.patches.is_empty() && !chosen.was_stuck && !chosen.was_held_back() {
            self.judge.simulation_noise = self.simulation.noise();
            for (group, shift) in faint::shifts(self.context, &self.simulation, &self.judge) {
                chosen.patches.push(self.context.patch(&group, self.context.scale.level_range(), shift));
            }
        }
        chosen.patches.retain(|patch| patch.shift != 0);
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

    fn patch(&mut self, group: &Group, finding: &Finding, chosen: &mut Chosen) -> Option<Level> {
        let run = BandSums::sum(&self.simulation.group_sums(group)[finding.bands.clone()]);
        let selection = self.simulation.select(group, &finding.bands);
        self.allowance = self.allowance.saturating_sub(selection.len());
        let step = if selection.len() >= self.thin_rows {
            step::search(&self.simulation, &selection, &run, step::NEWTON_SHARE)
        } else {
            self.closed.insert(group.clone());
            if !self.claim_thin(group) {
                return None;
            }
            let shift = step::newton(&self.simulation, &run, THIN_STEP);
            Step::Found(shift, self.simulation.try_shift(&selection, shift))
        };
        match step {
            Step::Found(shift, trial) => {
                self.simulation.commit(&selection, trial);
                return Some(shift);
            }
            Step::Last(shift, trial) => {
                self.simulation.commit(&selection, trial);
                self.closed.insert(group.clone());
                return Some(shift);
            }
            Step::Limited(shift, trial) => {
                chosen.held_back_merit = chosen.held_back_merit.max(finding.merit);
                self.simulation.commit(&selection, trial);
                self.closed.insert(group.clone());
                return Some(shift);
            }
            Step::HeldBack => chosen.held_back_merit = chosen.held_back_merit.max(finding.merit),
            Step::Stuck => chosen.was_stuck = true,
        }
        self.closed.insert(group.clone());
        None
    }

    /// Steps stop once a gap is no longer significant, which leaves every patch short. A clear one goes on to James and
    /// Stein's estimate.
    fn finish(&mut self, group: &Group, bands: Range<usize>, so_far: Level) -> Option<Level> {
        let mut run = BandSums::sum(&self.simulation.group_sums(group)[bands.clone()]);
        let whole_gap = run.gap - f64::from(so_far) * run.slope;
        run.gap -= SHRINKAGE * run.variance / whole_gap;
        if whole_gap * whole_gap <= CLEAR_Z_SQUARED * run.variance || run.gap * run.gap <= 0.25 * run.variance {
            return None;
        }
        let selection = self.simulation.select(group, &bands);
        let Step::Found(shift, trial) = step::search(&self.simulation, &selection, &run, FINISHING_SHARE) else {
            return None;
        };
        self.simulation.commit(&selection, trial);
        Some(shift)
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
            let Some(finding) = self.judge.weigh(group, band_sums) else { return };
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
