//! The audit of each class in each group. It joins the audit of the top label, and each has half of the false alarms.

use std::{f64::consts::LN_10, sync::Arc};

use levelset_model::describe_group;

use super::{
    local_error::local_errors,
    overlap::Overlap,
    pass::{Measured, by_cluster},
    patches::confirmed,
    report::{GAP, note_on_detail},
    search::{Gap, Place, Search},
    sums::{EDGES, Layout, Sums},
    table::{Setting, Table},
};
use crate::{
    aggregate::vectors::{Coding, VectorAggregator, VectorSample},
    audit::{AuditReport, ClassShare, FALSE_ALARM_RATE, Figures, GroupAudit, LocalErrors, Point, Verdict, WorstRange},
    profile::{first_pass::Profile, resolved::ResolvedConfig},
};

const FOLDED_LISTED: usize = 10;

/// The sums of some rows of class probabilities, and the gaps that they show.
pub struct ClassAudit {
    setting: Setting,
    names: Vec<String>,
    layout: Layout,
    measured: Measured,
    /// The strongest of those that fail.
    failing: Vec<Gap>,
    failing_count: usize,
    tested: usize,
    /// Each cause's position among the failing gaps, with the positions of those that are folded under it.
    causes: Vec<(usize, Vec<usize>)>,
    local: Option<LocalErrors>,
}

/// A gap with more evidence than this fails.
fn least_evidence() -> f64 {
    -libm::log(FALSE_ALARM_RATE / 2.0)
}

impl ClassAudit {
    /// The rows have these classes, and this many components of an embedding. The profile is of their top labels.
    pub fn new<A: VectorAggregator + ?Sized>(
        names: &[String],
        components: usize,
        (resolved, profile): (Arc<ResolvedConfig>, &Profile),
        rows: &A,
    ) -> Result<Self, A::Error> {
        let setting = Setting::new(Coding { resolved, is_whole: true }, profile, names.len(), components);
        let (layout, measured) = (Layout::new(&setting), Measured::new(&setting, &[], &[], true, rows)?);
        let search = Search::new(&setting, &layout, &measured.tables);
        let (gaps, tested) = search.gaps(|gap| gap.place.class.is_some() && gap.evidence() > least_evidence());
        let suspects = gaps.len();
        let failing = confirmed(&setting, gaps, least_evidence(), |regions| by_cluster(&setting, &[], regions, rows))?;
        let failing_count = if setting.clusterings().contains(&true) { failing.len() } else { suspects };

        let mut sample = Table(Vec::new());
        if !failing.is_empty() || components > 0 {
            let records = VectorSample::draw(&setting.coding, setting.width(), rows)?.records;
            sample = Table::new(&setting, &Vec::from_iter(&records), &[]);
        }
        let overlap = Overlap::new(&setting, &failing, &sample);
        let mut causes =
            Vec::from_iter(overlap.causes(least_evidence(), 0, false).0.iter().map(|own| (own.index, Vec::new())));
        for at in 0..failing.len() {
            let nearness = |cause: usize| if cause == at { f64::MAX } else { overlap.likeness(at, cause) };
            let nearest = causes.iter_mut().max_by(|a, b| nearness(a.0).total_cmp(&nearness(b.0)));
            nearest.into_iter().filter(|(cause, _)| *cause != at).for_each(|(_, folded)| folded.push(at));
        }
        let (names, local) = (names.to_vec(), local_errors(&sample));
        Ok(Self { setting, names, layout, measured, failing, failing_count, tested, causes, local })
    }

    /// Adds its findings to the report on the same rows' top labels. A `counterpart` must have the same groups.
    pub fn join(&self, report: &mut AuditReport, counterpart: Option<&Self>, most_groups: usize) {
        let (search, other) = (self.search(), counterpart.map(|other| (other, other.search())));
        let entry = |at: usize| {
            let (place, columns) = (&self.failing[at].place, self.setting.columns());
            GroupAudit {
                name: describe_group(&self.setting.coding.resolved.family.conditions(&place.group, columns), columns),
                class: place.class.map(|class| self.names[class].clone()),
                examples: Vec::new(),
                figures: self.figures(&search, place),
                counterpart: other.as_ref().map(|(other, search)| other.figures(search, place)),
                folded_count: 0,
                folded: Vec::new(),
            }
        };
        let listed = &self.causes[..self.causes.len().min(most_groups)];
        let room = most_groups.max(report.groups.len());
        let shown = |groups: &[GroupAudit]| groups.iter().map(|group| 1 + group.folded_count).sum::<usize>();
        let unlisted = report.left_out.unlisted_groups + shown(&report.groups) + self.tested;
        report.groups.extend(listed.iter().map(|(cause, folded)| GroupAudit {
            folded_count: folded.len(),
            folded: folded.iter().take(FOLDED_LISTED).map(|&at| entry(at)).collect(),
            ..entry(*cause)
        }));
        report.groups.sort_by(|a, b| b.figures.evidence.total_cmp(&a.figures.evidence));
        report.groups.truncate(room);
        report.left_out.unlisted_groups = unlisted.saturating_sub(shown(&report.groups));
        report.groups_tested += self.tested;
        report.groups_failing += self.failing_count;
        report.causes += self.causes.len();
        if self.failing_count > 0 {
            report.verdict = Verdict::Fail;
        }
        report.gap = GAP;
        report.loss = self.measured.losses[0].means()[0];
        report.local = self.local;
        let share = |(class, name): (usize, &String)| {
            let all: Sums = search.bands(&search.all, class).iter().copied().sum();
            ClassShare { name: name.clone(), predicted: all.expected / all.weight, observed: all.observed / all.weight }
        };
        report.classes = self.names.iter().enumerate().map(share).collect();
        report.notes.extend(note_on_detail(&self.layout));
    }

    fn search(&self) -> Search<'_> {
        Search::new(&self.setting, &self.layout, &self.measured.tables)
    }

    /// Of a place's class, in all of its group's bands.
    fn figures(&self, search: &Search, Place { group, class, .. }: &Place) -> Figures {
        let set = search.set(group.set);
        let sums = search.sums_of(&set, group);
        let gap = search.strongest(group, &sums, *class, search.penalty(&set, group));
        let evidence = match self.failing.iter().find(|own| own.place == gap.place) {
            Some(confirmed) => confirmed.evidence(),
            None if self.setting.clusterings().contains(&true) => 0.0,
            None => gap.evidence(),
        };
        let adjusted = (evidence - libm::log(2.0)).max(0.0);
        let bands = search.bands(&sums, class.unwrap_or(0));
        let rows = |own: &Sums| (own.weight / sums[0].weight * sums[0].observed).round() as u64;
        let mean = |sum: f64, own: &Sums| sum / own.weight.max(f64::MIN_POSITIVE);
        let deviation = |own: &Sums| mean(own.variance.sqrt(), own);
        let interval = |centre: f64, own: &Sums| [-1.96, 1.96].map(|z| Some(centre + z * deviation(own)));
        let point = |own: &Sums| {
            let [predicted, observed] = [own.expected, own.observed].map(|sum| mean(sum, own));
            let observed_interval = interval(observed, own).map(|end| end.map(|end| end.clamp(0.0, 1.0)));
            Point { rows: rows(own), prediction: predicted, predicted, observed, observed_interval }
        };
        let all: Sums = bands.iter().copied().sum();
        let Point { predicted, observed, .. } = point(&all);
        let running = bands.iter().scan(0.0, |sum, own| {
            *sum += own.expected - own.observed;
            Some(*sum)
        });
        let (least, most) = running.fold((0.0, 0.0), |(least, most), own: f64| (own.min(least), own.max(most)));
        let [from, below] = gap.place.ends.map(|end| end.map(|edge| EDGES[edge]));
        let reach = (2.0 * (gap.penalty + least_evidence())).sqrt() * deviation(&all);
        Figures {
            rows: rows(&all),
            predicted,
            observed,
            coverage: None,
            size: None,
            gap: predicted - observed,
            gap_interval: interval(predicted - observed, &all),
            fails: evidence > least_evidence(),
            p_value: libm::exp(-adjusted),
            evidence: adjusted / LN_10,
            worst_range: WorstRange { from, below, rows: rows(&gap.sums), gap: mean(gap.gap, &gap.sums) },
            smallest_detectable_gap: Some(search.tolerance(*class) + reach),
            kuiper: mean(most - least, &all),
            kuiper_sigma: deviation(&all),
            curve: bands.iter().filter(|own| rows(own) > 0).map(point).collect(),
        }
    }
}
