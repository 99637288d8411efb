//! The passes over all rows of class probabilities, as they stand after some steps.

use levelset_model::{
    Code,
    classes::{ReadyStep, Region, Step},
    lanes::{LANES, Lanes, by_lane, lanes_of, lanes_of_each},
    simd::widely,
};
use serde::{Deserialize, Serialize};

use super::{
    search::{CLUSTER_SUMS, add_by_cluster},
    sums::{Layout, bits},
    table::{Columns, Labelled, Setting},
};
use crate::{
    aggregate::vectors::{Adder, VectorAggregator, VectorStatistic},
    error::MethodError,
    rows::{
        folds::{CLUSTERS, Fold},
        vectors::VectorRows,
    },
    stats::{scatter::Scatter, unit::Unit},
};

/// A request for one such pass.
#[derive(Serialize, Deserialize)]
pub struct SumClasses {
    setting: Setting,
    steps: Vec<Step>,
    wanted: Wanted,
}

#[derive(Serialize, Deserialize)]
enum Wanted {
    /// The losses and the watched groups' gaps in each fold, and the fitting rows' sums if they are `searched`.
    Figures { watched: Vec<Watched>, searched: bool },
    /// The fitting rows' sums in these regions, by cluster.
    Clusters(Vec<Region>),
}

/// A group whose gap is reported: for one class, or else for its rows' top labels.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Watched {
    pub codes: Vec<(usize, Code, Code)>,
    pub class: Option<usize>,
}

/// The sums of some rows before and after the steps: of their losses, or of their gaps.
#[derive(Clone, Copy)]
pub(super) struct Change {
    pub rows: f64,
    weight: f64,
    sums: [f64; 2],
    /// Σ s·d², where d is a row's change and s is w², or w where weights are counts.
    squares: f64,
}

const CHANGE_SUMS: usize = 5;

impl Change {
    /// The means before and after. None without rows.
    pub fn means(&self) -> [Option<f64>; 2] {
        self.sums.map(|sum| (self.weight > 0.0).then(|| sum / self.weight))
    }

    /// How far the mean fell.
    pub fn gain(&self) -> Option<f64> {
        (self.weight > 0.0).then(|| (self.sums[0] - self.sums[1]) / self.weight)
    }
}

/// What a pass found.
pub(super) struct Measured {
    /// By fold.
    pub losses: Vec<Change>,
    /// By watched group, and then by fold.
    pub gaps: Vec<Vec<Change>>,
    /// The losses of the reported fold, by split key.
    keys: Vec<Change>,
    /// As [`Layout`] has them.
    pub tables: Vec<Vec<i64>>,
}

impl Measured {
    pub fn new<A: VectorAggregator + ?Sized>(
        setting: &Setting,
        steps: &[Step],
        watched: &[Watched],
        searched: bool,
        rows: &A,
    ) -> Result<Self, A::Error> {
        let wanted = Wanted::Figures { watched: watched.to_vec(), searched };
        let mut sums = rows.sum_vectors(SumClasses { setting: setting.clone(), steps: steps.to_vec(), wanted })?;
        let change = |steps: &[i64; CHANGE_SUMS]| {
            let [rows, weight, before, after, _] = steps.map(|steps| setting.unit.value(steps));
            let squares = setting.square_unit.value(steps[4]);
            Change { rows, weight, sums: [before, after], squares }
        };
        let mut changes: Vec<Change> = sums.pop_table()?.as_chunks().0.iter().map(change).collect();
        let mut losses = changes.split_off(CLUSTERS);
        Ok(Self {
            gaps: losses.split_off(3).chunks(3).map(<[_]>::to_vec).collect(),
            losses,
            keys: changes,
            tables: sums.tables,
        })
    }

    /// Of the gain in the reported fold.
    pub fn standard_error(&self, setting: &Setting) -> Option<f64> {
        let all = self.losses[Fold::Report as usize];
        let by_row = (all.squares - (all.gain()? * all.weight).powi(2) / all.rows).max(0.0);
        let by_key = Scatter::of(self.keys.iter().map(|key| [key.sums[0] - key.sums[1], key.weight])).variance();
        Some(
            by_key.filter(|_| setting.config().is_clustered()).map_or(by_row, |own| own.max(by_row)).sqrt()
                / all.weight,
        )
    }
}

/// The fitting rows' sums in these regions, as [`add_by_cluster`] has them.
pub(super) fn by_cluster<A: VectorAggregator + ?Sized>(
    setting: &Setting,
    steps: &[Step],
    regions: Vec<Region>,
    rows: &A,
) -> Result<Vec<i64>, A::Error> {
    let request = SumClasses { setting: setting.clone(), steps: steps.to_vec(), wanted: Wanted::Clusters(regions) };
    Ok(rows.sum_vectors(request)?.tables.concat())
}

impl VectorStatistic for SumClasses {
    const NAME: &str = "sum_classes";

    fn prepare(self) -> Result<Adder, MethodError> {
        let Self { setting, steps, wanted } = self;
        let steps: Vec<_> = steps.iter().map(|step| setting.ready(step)).collect();
        let (coder, layout) = (setting.coding.coder(), Layout::new(&setting));
        let lengths: Vec<usize> = match &wanted {
            Wanted::Clusters(regions) => vec![regions.len() * CLUSTER_SUMS],
            Wanted::Figures { watched, searched } => {
                let changes = CLUSTERS + 3 * (1 + watched.len());
                layout.lengths(&setting).filter(|_| *searched).chain([changes * CHANGE_SUMS]).collect()
            }
        };
        let watched = if let Wanted::Figures { watched, .. } = &wanted { &watched[..] } else { &[] };
        let watched =
            Vec::from_iter(watched.iter().map(|own| (Region { codes: own.codes.clone(), band: None }, own.class)));
        Ok(Box::new(move |VectorRows { rows, numbers, identities }, sums| {
            let (codes, weights) = (&coder(rows), setting.coding.weights(rows));
            let periods = rows.periods.as_ref().map(|periods| &periods.values[..]);
            let columns = Columns { numbers, codes, weights: &weights[0], identities, units: &rows.units, periods };
            let (last, tables) = sums.tables_of(lengths.iter().copied()).split_last_mut().expect("there is a table");
            for start in (0..identities.len()).step_by(LANES) {
                let mut labelled = widely(
                    #[inline(always)]
                    || setting.labelled(&columns, start),
                );
                let losses_before = labelled.losses();
                let probabilities = ReadyStep::advance_all(&steps, &mut labelled.tile);
                if let Wanted::Clusters(regions) = &wanted {
                    add_by_cluster(&setting, regions, &labelled, &probabilities, last);
                    continue;
                }
                if !tables.is_empty() {
                    layout.add(&setting, &labelled, &probabilities, tables);
                }
                widely(
                    #[inline(always)]
                    || {
                        let weights =
                            [lanes_of(&weights[0], start), lanes_of(&weights[1], start), lanes_of(&weights[2], start)];
                        let logged = lanes_of_each(&numbers[1..=setting.classes], start);
                        let (changes, losses) = (Changes::new(&setting, &weights), [losses_before, labelled.losses()]);
                        changes.add_figures(&labelled, &losses, [&logged, &probabilities], &watched, last)
                    },
                );
            }
        }))
    }
}

/// The likeliest class's probability, less 1 if it is the label.
#[inline(always)]
fn top_label_gaps(rows: &Labelled, probabilities: &[Lanes]) -> Lanes {
    let (mut most, mut classes) = ([0.0; LANES], [f64::MAX; LANES]);
    for own in probabilities {
        most = by_lane(|lane| if own[lane] > most[lane] { own[lane] } else { most[lane] });
    }
    // Of equals it is the first.
    for (own, class) in probabilities.iter().zip(0u32..) {
        let tied = by_lane(|lane| if own[lane] == most[lane] { f64::from(class) } else { f64::MAX });
        classes = by_lane(|lane| if tied[lane] < classes[lane] { tied[lane] } else { classes[lane] });
    }
    by_lane(|lane| most[lane] - f64::from(classes[lane] == f64::from(rows.labels[lane])))
}

/// Adds a tile's values before and after to the sums of [`Change`]s.
struct Changes<'a> {
    unit: Unit,
    square_unit: Unit,
    is_sampled: bool,
    is_clustered: bool,
    /// By fold, as are the lanes that have any.
    weights: &'a [Lanes; 3],
    lanes: [u32; 3],
}

impl<'a> Changes<'a> {
    #[inline(always)]
    fn new(setting: &Setting, weights: &'a [Lanes; 3]) -> Self {
        let mut lanes = [0; 3];
        for (lanes, weights) in lanes.iter_mut().zip(weights) {
            *lanes = bits(|lane| weights[lane] > 0.0);
        }
        let (&Setting { unit, square_unit, .. }, config) = (setting, setting.config());
        let (is_sampled, is_clustered) = (config.has_sampling_weights(), config.is_clustered());
        Self { unit, square_unit, is_sampled, is_clustered, weights, lanes }
    }

    /// The sums are of the losses by split key and by fold, and then of each watched group's gaps by fold.
    #[inline(always)]
    fn add_figures(
        &self,
        rows: &Labelled,
        losses: &[Lanes; 2],
        [before, after]: [&[Lanes]; 2],
        watched: &[(Region, Option<usize>)],
        sums: &mut [i64],
    ) {
        let (keys, by_fold) = sums.as_chunks_mut().0.split_at_mut(CLUSTERS);
        let losses = |lane: usize| [losses[0][lane], losses[1][lane]];
        self.add(losses, u32::MAX, &mut by_fold[..3]);
        if self.is_clustered {
            for (lane, &key) in rows.clusters[0].iter().enumerate() {
                self.add_row(losses(lane), self.weights[Fold::Report as usize][lane], &mut keys[usize::from(key)]);
            }
        }
        let top_labels = [top_label_gaps(rows, before), top_label_gaps(rows, after)];
        for ((region, class), sums) in watched.iter().zip(by_fold[3..].chunks_exact_mut(3)) {
            let members = region.members(&rows.tile);
            match (bits(|lane| members[lane]), *class) {
                (0, _) => {}
                (members, None) => self.add(|lane| [top_labels[0][lane], top_labels[1][lane]], members, sums),
                (members, Some(class)) => {
                    let (before, after) = (&before[class], &after[class]);
                    let is_its = |lane: usize| f64::from(usize::from(rows.labels[lane]) == class);
                    self.add(|lane| [before[lane] - is_its(lane), after[lane] - is_its(lane)], members, sums);
                }
            }
        }
    }

    #[inline(always)]
    fn add(&self, values: impl Fn(usize) -> [f64; 2], members: u32, by_fold: &mut [[i64; CHANGE_SUMS]]) {
        for (fold, sums) in by_fold.iter_mut().enumerate() {
            let (mut adding, mut own, weights) = (members & self.lanes[fold], *sums, &self.weights[fold]);
            if adding.count_ones() as usize > LANES / 4 {
                // A row without weight adds nothing, and a loop over all lanes uses vector units.
                let weights = by_lane(|lane| if (u64::from(adding) >> lane) & 1 == 1 { weights[lane] } else { 0.0 });
                for (lane, &weight) in weights.iter().enumerate() {
                    self.add_row(values(lane), weight, &mut own);
                }
                adding = 0;
            }
            while adding != 0 {
                let lane = adding.trailing_zeros() as usize;
                self.add_row(values(lane), weights[lane], &mut own);
                adding &= adding - 1;
            }
            *sums = own;
        }
    }

    #[inline(always)]
    fn add_row(&self, [before, after]: [f64; 2], weight: f64, sums: &mut [i64; CHANGE_SUMS]) {
        let (&Self { unit, square_unit, is_sampled, .. }, change) = (self, before - after);
        let (rows, square) = if is_sampled { (f64::from(weight > 0.0), weight * weight) } else { (weight, weight) };
        *sums = [
            sums[0].wrapping_add(unit.steps(rows)),
            sums[1].wrapping_add(unit.steps(weight)),
            sums[2].wrapping_add(unit.steps(weight * before)),
            sums[3].wrapping_add(unit.steps(weight * after)),
            sums[4].wrapping_add(square_unit.steps(square * change * change)),
        ];
    }
}
