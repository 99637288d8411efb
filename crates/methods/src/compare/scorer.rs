//! Runs every model on a batch of rows, and adds the differences of their losses to the sums.

use std::ops::RangeInclusive;

use arrow::{
    array::{ArrayRef, AsArray, UInt32Array},
    compute::take,
    datatypes::Float64Type,
};
use levelset_model::{Code, Fitted, Inputs, Predictor, RoundTables, period::Period, selection::gather};

use super::{
    request::{Comparison, position},
    sums::{Cluster, ComparisonSums, GROUP_CLUSTERS, LANES, Lanes, PairSums, Units, add},
};
use crate::{
    config::Feature,
    error::MethodError,
    rows::{
        folds::{self, CLUSTERS, Fold, cluster_of},
        input::Rows,
    },
};

/// Class probabilities are floored and normalised, which alone can change a loss by less than this.
const ROUNDING: f64 = 1e-8;

/// A [`Comparison`] with its models ready to run.
pub struct LossScorer {
    comparison: Comparison,
    /// The model without patches, which has the groups' columns and gives the logged prediction.
    blank: Predictor,
    is_of_classes: bool,
    contenders: Vec<Vec<ReadyModel>>,
}

struct ReadyModel {
    periods: RangeInclusive<Period>,
    predictor: Predictor,
    rounds: Vec<RoundTables>,
    /// Positions among the rows' features.
    columns: Vec<usize>,
    own_prediction: Option<usize>,
    own_risk: Option<usize>,
    has_logged_risk: bool,
}

/// The rows of a batch that every contender answered for.
struct Scored {
    /// Positions in the batch.
    rows: Vec<u32>,
    weights: Vec<f64>,
    /// For the logged prediction and each contender: each row's output, and its loss.
    outputs: Vec<Vec<f64>>,
    losses: Vec<Vec<f64>>,
    is_judged: Vec<bool>,
}

impl LossScorer {
    /// Fails if a model is damaged.
    pub fn new(comparison: &Comparison) -> Result<Self, MethodError> {
        let features = comparison.features();
        let place = |feature: Feature| position(&features, &feature).expect("the features include every model's");
        let (blank, mut likelihoods) = (comparison.resolved.model(&[]), features.len()..);
        let mut ready = |(periods, model): &(RangeInclusive<Period>, Fitted)| {
            let (model, likelihood) = match model {
                Fitted::Values(model) => (&**model, None),
                Fitted::Classes(_) => (&blank, likelihoods.next()),
            };
            let (predictor, rounds) =
                Predictor::for_model(model).map_err(|error| MethodError::Unsuitable(error.to_string()))?;
            let [own_prediction, own_risk] = comparison.own_inputs(model).map(|feature| feature.map(place));
            Ok(ReadyModel {
                periods: periods.clone(),
                predictor,
                rounds,
                columns: model.columns.iter().map(Feature::of).map(place).collect(),
                own_prediction: likelihood.or(own_prediction),
                own_risk,
                has_logged_risk: model.roles.risk_prediction.is_some(),
            })
        };
        let contenders =
            comparison.contenders.iter().map(|contender| contender.models.iter().map(&mut ready).collect());
        Ok(Self {
            contenders: contenders.collect::<Result<_, MethodError>>()?,
            blank: Predictor::new(&blank),
            is_of_classes: comparison.class_models().next().is_some(),
            comparison: comparison.clone(),
        })
    }

    /// Adds rows that have the comparison's [features](Comparison::features).
    pub fn add(&self, rows: &Rows, sums: &mut ComparisonSums) -> Result<(), MethodError> {
        let scored = self.score(rows, sums)?;
        match &self.comparison.units {
            None => self.add_totals(&scored, sums),
            Some(units) => self.add_pairs(rows, &scored, units, sums),
        }
        Ok(())
    }

    fn score(&self, rows: &Rows, sums: &mut ComparisonSums) -> Result<Scored, MethodError> {
        let resolved = &*self.comparison.resolved;
        let (chosen, weights) = if self.comparison.is_held_out_only {
            let members = std::mem::take(&mut folds::split(rows, &resolved.config)[Fold::Report as usize]);
            (members.rows, members.weights)
        } else {
            ((0..rows.labels.len() as u32).collect(), rows.weights.clone())
        };
        let weights = weights.unwrap_or_else(|| vec![1.0; chosen.len()]);

        let risks = rows.risks.as_ref().map(|risks| gather(risks, &chosen));
        let logged = self.blank.tracks(gather(&rows.predictions, &chosen), risks.as_deref());
        let mut parts: Vec<Vec<Vec<f64>>> = vec![logged.into_iter().map(|track| track.inputs).collect()];
        for models in &self.contenders {
            let mut outputs = vec![vec![f64::NAN; chosen.len()]; parts[0].len()];
            models.iter().try_for_each(|model| self.predict(model, rows, &chosen, &mut outputs))?;
            parts.push(outputs);
        }

        let is_answered = |at: &u32| parts.iter().flatten().all(|values| !values[*at as usize].is_nan());
        let (answered, unanswered): (Vec<u32>, Vec<u32>) = (0..chosen.len() as u32).partition(is_answered);
        let skipped = unanswered.iter().map(|&at| self.copies(weights[at as usize]) as u64).sum();
        sums.totals.unanswered_rows = sums.totals.unanswered_rows.saturating_add(skipped);

        let kept = gather(&chosen, &answered);
        let labels = gather(&rows.labels, &kept);
        let is_seen = |&row: &u32| period_of(rows, row).is_some_and(|period| self.comparison.is_seen(period));
        let (outputs, losses) = parts
            .iter()
            .map(|parts| {
                let mut parts: Vec<Vec<f64>> = parts.iter().map(|values| gather(values, &answered)).collect();
                let losses = resolved.losses(&parts, &labels);
                (parts.swap_remove(0), losses)
            })
            .unzip();
        Ok(Scored {
            weights: answered.iter().map(|&at| resolved.scaled_weight(weights[at as usize])).collect(),
            is_judged: kept.iter().map(|row| !is_seen(row)).collect(),
            rows: kept,
            outputs,
            losses,
        })
    }

    /// Fills in each part's output for those of the `chosen` rows that lie in the model's periods.
    fn predict(
        &self,
        model: &ReadyModel,
        rows: &Rows,
        chosen: &[u32],
        outputs: &mut [Vec<f64>],
    ) -> Result<(), MethodError> {
        let is_its = |at: &u32| period_of(rows, chosen[*at as usize]).is_none_or(|own| model.periods.contains(&own));
        let places: Vec<u32> = (0..chosen.len() as u32).filter(is_its).collect();
        let own = UInt32Array::from(gather(chosen, &places));
        let feature = |at: usize| -> ArrayRef {
            let all = &rows.features[at];
            if own.len() == all.len() { all.clone() } else { take(all, &own, None).expect("the rows are in range") }
        };
        let numbers = |at: usize| -> Vec<f64> {
            feature(at).as_primitive::<Float64Type>().iter().map(|value| value.unwrap_or(f64::NAN)).collect()
        };
        let property = &self.comparison.resolved.config.property;
        let predictions = model.own_prediction.map_or_else(|| gather(&rows.predictions, own.values()), numbers);
        if let Some(wrong) = predictions.iter().find(|&&p| property.is_probability() && (p - 0.5).abs() > 0.5) {
            return Err(MethodError::Unsuitable(format!("a model's prediction is {wrong}, which is no probability")));
        }
        let logged_risks = || Some(gather(rows.risks.as_ref().filter(|_| model.has_logged_risk)?, own.values()));
        let risks = model.own_risk.map(numbers).or_else(logged_risks);
        let features: Vec<ArrayRef> = model.columns.iter().copied().map(feature).collect();
        let inputs = Inputs { predictions: &predictions, risks: risks.as_deref(), features: &features };
        let predicted = model.predictor.predict(&model.rounds, inputs);
        for (row, &at) in places.iter().enumerate() {
            outputs[0][at as usize] = predicted.values[row];
            if let Some((risk, risks)) = property.risk().zip(predicted.risks.as_ref()) {
                outputs[1][at as usize] = risk.excess(predicted.values[row], risks[row]);
            }
        }
        Ok(())
    }

    fn copies(&self, weight: f64) -> f64 {
        if self.comparison.resolved.config.has_counts() { weight } else { 1.0 }
    }

    /// What one row adds to each lane of a pair.
    fn terms(&self, scored: &Scored, (baseline, challenger): (usize, usize), row: usize) -> [f64; LANES] {
        let (weight, before) = (scored.weights[row], scored.losses[baseline][row]);
        let (gain, copies) = (before - scored.losses[challenger][row], self.copies(weight));
        let gain = if self.is_of_classes && gain.abs() < ROUNDING { 0.0 } else { gain };
        let square = weight * weight / copies;
        let variance = self.expected_variance(scored.outputs[baseline][row], scored.outputs[challenger][row]);
        let [first, second] = [square * gain, square * gain * gain];
        [weight, weight * gain, weight * before, square, first, second, square * variance, copies]
    }

    /// A group in which a rare event never happened has gains that hardly vary, and would look certain without this.
    fn expected_variance(&self, old: f64, new: f64) -> f64 {
        let resolved = &*self.comparison.resolved;
        let property = &resolved.config.property;
        if old == new || self.is_of_classes || resolved.joint.is_some() || !resolved.parts[0].has_known_variance {
            return 0.0;
        }
        let gain = |label: f64| property.loss(old, label) - property.loss(new, label);
        let jump = if property.is_probability() { gain(1.0) - gain(0.0) } else { gain(new) - gain(old) };
        property.variance((old + new) / 2.0).unwrap_or(0.0) * jump * jump
    }

    fn add_totals(&self, scored: &Scored, sums: &mut ComparisonSums) {
        let (totals, pairs) = (&mut sums.totals, self.comparison.pairs());
        totals.losses.resize_with(scored.losses.len(), Default::default);
        totals.sizes.resize_with(pairs.len(), Default::default);
        for (row, (&weight, &is_judged)) in scored.weights.iter().zip(&scored.is_judged).enumerate() {
            let count = if is_judged { &mut totals.rows } else { &mut totals.seen_rows };
            *count = count.saturating_add(self.copies(weight) as u64);
            if is_judged {
                totals.weight.add(weight);
                totals.losses.iter_mut().zip(&scored.losses).for_each(|(sum, losses)| sum.add(weight * losses[row]));
            }
            for (sizes, &pair) in totals.sizes.iter_mut().zip(&pairs) {
                sizes.iter_mut().zip(self.terms(scored, pair, row)).for_each(|(size, term)| size.add(term.abs()));
            }
        }
    }

    fn add_pairs(&self, rows: &Rows, scored: &Scored, units: &[Units], sums: &mut ComparisonSums) {
        let is_keyed = self.comparison.resolved.config.is_clustered();
        let blank = || PairSums { by_key: vec![[0; 2]; if is_keyed { CLUSTERS } else { 0 }], ..PairSums::default() };
        sums.pairs.resize_with(units.len(), blank);
        let mut steps: Vec<Lanes> = Vec::new();
        for ((pair, units), sums) in self.comparison.pairs().into_iter().zip(units).zip(&mut sums.pairs) {
            let whole = |terms: [f64; LANES]| std::array::from_fn(|lane| units.0[lane].steps(terms[lane]));
            steps = (0..scored.rows.len()).map(|row| whole(self.terms(scored, pair, row))).collect();
            for ((&row, steps), &is_judged) in scored.rows.iter().zip(&steps).zip(&scored.is_judged) {
                if let Some(period) = period_of(rows, row) {
                    add(sums.by_period.entry(period).or_default(), steps);
                }
                if is_judged {
                    add(&mut sums.all, steps);
                }
                if is_judged && is_keyed {
                    add(&mut sums.by_key[usize::from(cluster_of(rows.units[row as usize]))], steps);
                }
            }
        }
        let judged = scored.rows.iter().zip(steps).zip(&scored.is_judged).filter(|(_, is_judged)| **is_judged);
        let (judged, steps): (Vec<u32>, Vec<Lanes>) = judged.map(|((&row, steps), _)| (row, steps)).unzip();
        self.add_groups(rows, &judged, &steps, sums);
    }

    fn add_groups(&self, rows: &Rows, judged: &[u32], steps: &[Lanes], sums: &mut ComparisonSums) {
        let resolved = &*self.comparison.resolved;
        let codes: Vec<Vec<Code>> = self.blank.encode(&rows.features).iter().map(|all| gather(all, judged)).collect();
        let classes: Vec<_> = resolved.family.views.iter().map(|view| view.classify(&codes)).collect();
        let is_clustered = rows.periods.is_some() || resolved.config.is_clustered();
        let cluster = |&row: &u32| match period_of(rows, row) {
            Some(period) => period.rem_euclid(GROUP_CLUSTERS as Period) as Code,
            None => cluster_of(rows.units[row as usize]) % GROUP_CLUSTERS as Code,
        };
        let clusters: Vec<Code> = judged.iter().map(cluster).collect();
        sums.groups.resize_with(resolved.family.grouping_sets.len(), Default::default);
        for (set, table) in resolved.family.grouping_sets.iter().zip(&mut sums.groups) {
            table.cells.resize(set.cells(), Lanes::default());
            table.clusters.resize(if is_clustered { set.cells() * GROUP_CLUSTERS } else { 0 }, Cluster::default());
            for (&place, steps) in set.locate(&classes, &clusters, GROUP_CLUSTERS).iter().zip(steps) {
                add(&mut table.cells[place as usize / GROUP_CLUSTERS], steps);
                if is_clustered {
                    add(&mut table.clusters[place as usize], steps);
                }
            }
        }
    }
}

fn period_of(rows: &Rows, row: u32) -> Option<Period> {
    rows.periods.as_ref().map(|periods| periods.values[row as usize])
}
