//! A conformal model made ready to run.

use arrow::array::ArrayRef;

use super::{
    ConformalModel, Patched, Score, Selected, Thresholds,
    adaptive::{Codes, PLACES, Place, Selector, agreed},
};
use crate::{Code, Coder, Column, ModelError, Part, Predictor, RoundTables};

/// A conformal model made ready to answer for batches of rows.
pub struct ConformalPredictor {
    score: Score,
    coders: Vec<Coder>,
    other_codes: Vec<Option<Code>>,
    rule: Rule,
}

enum Rule {
    Constant(f64),
    Patched(Box<Patched>, Predictor, Vec<RoundTables>),
    Adaptive(Selector),
}

/// The logged values and the features of a batch of rows.
#[derive(Clone, Copy)]
pub struct ConformalInputs<'a> {
    pub rows: usize,
    /// The prediction, or each class's probability, or for outliers the score. A row with a NaN has no useful answer.
    pub values: &'a [Vec<f64>],
    /// A uniform number per row, where the score is randomised.
    pub draws: &'a [f64],
    /// One array per column, typed as [`Coder::encode`] asks.
    pub features: &'a [ArrayRef],
}

/// What a conformal model says of a batch of rows.
pub struct ConformalOutput {
    pub answers: Answers,
    /// For `adaptive`.
    pub selected: Option<Vec<Selected>>,
    /// For each column, the rows whose category the model does not list.
    pub unseen: Vec<u64>,
}

/// Each row's answer, in the form that the model's score calls for.
pub enum Answers {
    Intervals {
        lower: Vec<f64>,
        upper: Vec<f64>,
    },
    /// By class, whether each row's set has it.
    Sets(Vec<Vec<bool>>),
    Thresholds(Vec<f64>),
    Tests {
        p_values: Vec<f64>,
        outliers: Vec<bool>,
    },
}

impl ConformalPredictor {
    /// Fails if the model's parts do not agree with each other.
    pub fn new(model: &ConformalModel) -> Result<Self, ModelError> {
        let damaged = |what: &str| ModelError::Damaged(format!("its {what} beyond what any calibration makes"));
        if !model.score.is_sound() || !model.columns.iter().all(Column::is_sound) {
            return Err(damaged("score or columns are"));
        }
        let rule = match &model.method {
            Thresholds::Split { threshold } | Thresholds::Replicable { threshold, .. } => Rule::Constant(*threshold),
            Thresholds::Multivalid(patched) => {
                let is_categorical = |&at: &usize| model.columns.get(at).and_then(Column::other_code).is_some();
                if !patched.scale.is_sound() || !patched.complete.iter().all(is_categorical) {
                    return Err(damaged("scale or complete columns are"));
                }
                let (predictor, rounds) = Predictor::for_model(&patched.as_model(model.coverage, &model.columns))?;
                Rule::Patched(Box::new(patched.clone()), predictor, rounds)
            }
            Thresholds::Adaptive(adaptive) => {
                let selector = Selector::new(adaptive, &model.columns, model.score.classes().len(), model.coverage);
                let suits_score = !adaptive.variant.outliers || matches!(model.score, Score::Given { .. });
                Rule::Adaptive(selector.filter(|_| suits_score).ok_or_else(|| damaged("variant or strata are"))?)
            }
        };
        Ok(Self {
            score: model.score.clone(),
            coders: model.columns.iter().map(Coder::new).collect(),
            other_codes: model.columns.iter().map(Column::other_code).collect(),
            rule,
        })
    }

    /// Answers for each row of a batch.
    pub fn predict(&self, inputs: ConformalInputs) -> ConformalOutput {
        let codes = self.coders.iter().zip(inputs.features).map(|(coder, array)| coder.encode(array));
        self.predict_coded(codes.collect(), inputs)
    }

    /// `codes` stand in for the features.
    pub(crate) fn predict_coded(&self, mut codes: Vec<Vec<Code>>, inputs: ConformalInputs) -> ConformalOutput {
        let count_unseen = |(other, codes): (&Option<Code>, &Vec<Code>)| {
            other.map_or(0, |other| codes.iter().filter(|&&code| code == other).count() as u64)
        };
        let unseen = self.other_codes.iter().zip(&codes).map(count_unseen).collect();
        let (answers, selected) = match &self.rule {
            Rule::Constant(threshold) => (self.within(vec![*threshold; inputs.rows], inputs), None),
            Rule::Patched(patched, predictor, rounds) => {
                let mut tracks = predictor.tracks(vec![patched.start; inputs.rows], None);
                rounds.iter().for_each(|round| round.advance(&mut codes, &mut tracks));
                let mut thresholds = predictor.part(Part::First).of(&tracks[0]);
                for &column in &patched.complete {
                    let rows = thresholds.iter_mut().zip(&codes[column]);
                    let unlisted = rows.filter(|(_, code)| Some(**code) == self.other_codes[column]);
                    unlisted.for_each(|(threshold, _)| *threshold = patched.marginal);
                }
                (self.within(thresholds, inputs), None)
            }
            Rule::Adaptive(selector) => {
                let (answers, selected) = self.adapt(selector, &codes, inputs);
                (answers, Some(selected))
            }
        };
        ConformalOutput { answers, selected, unseen }
    }

    /// The labels whose score is at most their row's threshold.
    fn within(&self, thresholds: Vec<f64>, inputs: ConformalInputs) -> Answers {
        match &self.score {
            Score::Distance { range, .. } => {
                let bound = |side: f64| {
                    let end = |(&prediction, threshold): (&f64, &f64)| {
                        Score::within(*range, Score::within(*range, prediction) + side * threshold.max(0.0))
                    };
                    inputs.values[0].iter().zip(&thresholds).map(end).collect()
                };
                Answers::Intervals { lower: bound(-1.0), upper: bound(1.0) }
            }
            Score::Classes { rule, .. } => {
                let members =
                    |scores: &Vec<f64>| scores.iter().zip(&thresholds).map(|(score, most)| score <= most).collect();
                Answers::Sets(rule.scores(inputs.values, inputs.draws).iter().map(members).collect())
            }
            Score::Given { .. } => Answers::Thresholds(thresholds),
        }
    }

    fn adapt(&self, selector: &Selector, codes: &[Vec<Code>], inputs: ConformalInputs) -> (Answers, Vec<Selected>) {
        let (mut own, mut anywhere) = (Vec::new(), Vec::new());
        let mut each_row = |answer: &mut dyn FnMut(usize, Codes) -> Selected| -> Vec<Selected> {
            let one = |row: usize| {
                own.clear();
                own.extend(codes.iter().map(|column| column[row]));
                answer(row, &own)
            };
            (0..inputs.rows).map(one).collect()
        };
        if selector.variant.outliers {
            let mut tests = Vec::new();
            let selected = each_row(&mut |row, codes| {
                let score = inputs.values[0][row];
                let selected = selector.select(0, selector.place(0, score), codes);
                tests.push(selector.test(score, selected, codes));
                selected
            });
            let (p_values, outliers) = tests.into_iter().unzip();
            return (Answers::Tests { p_values, outliers }, selected);
        }
        let Score::Classes { rule, .. } = &self.score else {
            let mut thresholds = Vec::new();
            let selected = each_row(&mut |_, codes| {
                // Some label of a continuum is in each place.
                let selections = PLACES.map(|place| selector.select(0, place, codes));
                let agreed = agreed(&selections, &mut anywhere);
                thresholds.push(selector.threshold(0, selections[Place::Above as usize], &anywhere, codes));
                agreed
            });
            return (self.within(thresholds, inputs), selected);
        };

        let scores = rule.scores(inputs.values, inputs.draws);
        let table_of = |class: usize| if selector.variant.label_conditional { class } else { 0 };
        let (mut members, mut selections) = (vec![Vec::new(); scores.len()], Vec::new());
        let selected = each_row(&mut |row, codes| {
            let mut known = [None; PLACES.len()];
            selections.clear();
            for (class, scores) in scores.iter().enumerate() {
                let place = selector.place(table_of(class), scores[row]);
                let known = &mut known[place as usize];
                known.take_if(|_| selector.variant.label_conditional);
                selections.push(*known.get_or_insert_with(|| selector.select(table_of(class), place, codes)));
            }
            let agreed = agreed(&selections, &mut anywhere);
            for (class, members) in members.iter_mut().enumerate() {
                members.push(
                    scores[class][row] <= selector.threshold(table_of(class), selections[class], &anywhere, codes),
                );
            }
            agreed
        });
        (Answers::Sets(members), selected)
    }
}
