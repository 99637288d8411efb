//! A model made ready to run. Fit and apply share this code.

use arrow::array::ArrayRef;

use crate::{Code, Coder, Column, Kind, Level, Model, ModelError, Mover, Part, Risk, Round, RoundTables, Scale, Track};

/// Calibrates batches of rows with a model.
///
/// ```
/// use arrow::array::ArrayRef;
/// use levelset_model::{Inputs, Model, ModelError, Predictor};
///
/// /// `features` has an array for each of the model's columns.
/// fn calibrate(json: &[u8], predictions: &[f64], features: &[ArrayRef]) -> Result<Vec<f64>, ModelError> {
///     let model = Model::from_json(json)?;
///     let (predictor, rounds) = Predictor::for_model(&model)?;
///     Ok(predictor.predict(&rounds, Inputs { predictions, risks: None, features }).values)
/// }
/// ```
pub struct Predictor {
    parts: Vec<PartOutput>,
    /// With the excess that a row starts from when it has none of its own.
    risk: Option<(Risk, f64)>,
    columns: Vec<Column>,
    coders: Vec<Coder>,
}

/// Turns one part's shifts into values.
pub struct PartOutput {
    kind: Kind,
    is_rounded: bool,
    pub scale: Scale,
    mover: Mover,
}

/// The logged values and the features of a batch of rows.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub predictions: &'a [f64],
    /// The logged second part of a pair.
    pub risks: Option<&'a [f64]>,
    /// One array per column, typed as [`Coder::encode`] asks.
    pub features: &'a [ArrayRef],
}

/// The calibrated values of a batch of rows, and counts of the rows that were out of the ordinary.
pub struct Predictions {
    /// NaN where the input was NaN.
    pub values: Vec<f64>,
    /// For a pair. NaN where either input was NaN.
    pub risks: Option<Vec<f64>>,
    /// Rows that were brought inside the clamp before they moved, or whose logged risk was impossible.
    pub clamped: u64,
    /// For each column, the rows whose category the model does not list.
    pub unseen: Vec<u64>,
}

impl PartOutput {
    /// For rows that have been through at least one round.
    pub fn outputs(&self, inputs: &[f64], input_levels: &[Level], shifts: &[Level]) -> Vec<f64> {
        let values = input_levels.iter().zip(shifts).map(|(level, shift)| self.scale.value(level + shift));
        match self.kind {
            Kind::Cell => values.collect(),
            // Two levels may end as one. Were their inputs' fractions of a level kept, the higher could end lower.
            _ if self.is_rounded => values.map(|value| self.scale.clamped(value)).collect(),
            _ => self.mover.moved(inputs, shifts),
        }
    }

    /// The values of the rows of a track.
    pub fn of(&self, track: &Track) -> Vec<f64> {
        self.outputs(&track.inputs, &track.input_levels, &track.shifts)
    }
}

impl Predictor {
    /// Rounds are compiled apart, since a fit adds them as it goes.
    pub fn new(model: &Model) -> Self {
        let scales = std::iter::once(&model.scale).chain(model.risk.as_ref().map(|risk| &risk.scale));
        let part = |(scale, part): (&Scale, Part)| PartOutput {
            kind: model.kind,
            is_rounded: model.is_rounded(part),
            scale: scale.clone(),
            mover: Mover::new(scale),
        };
        Self {
            parts: scales.zip([Part::First, Part::Risk]).map(part).collect(),
            risk: model.property.risk().cloned().zip(model.risk.as_ref().map(|risk| risk.start)),
            columns: model.columns.clone(),
            coders: model.columns.iter().map(Coder::new).collect(),
        }
    }

    /// A predictor, and the model's rounds compiled for [`Self::predict`].
    pub fn for_model(model: &Model) -> Result<(Self, Vec<RoundTables>), ModelError> {
        let predictor = Self::new(model);
        let rounds = model.rounds.iter().map(|round| predictor.compile(round)).collect::<Result<_, _>>()?;
        Ok((predictor, rounds))
    }

    /// Turns a round's patches into lookup tables. It fails if they name what the model lacks.
    pub fn compile(&self, round: &Round) -> Result<RoundTables, ModelError> {
        let scales: Vec<&Scale> = self.parts.iter().map(|part| &part.scale).collect();
        RoundTables::new(round, &self.columns, &scales).map_err(ModelError::Damaged)
    }

    /// The scale and the outputs of one part. It panics for a part that the model lacks.
    pub fn part(&self, part: Part) -> &PartOutput {
        &self.parts[part as usize]
    }

    /// The coder of the column at this position.
    pub fn coder(&self, column: usize) -> &Coder {
        &self.coders[column]
    }

    /// Each row's code in each column.
    pub fn encode(&self, features: &[ArrayRef]) -> Vec<Vec<Code>> {
        self.coders.iter().zip(features).map(|(coder, array)| coder.encode(array)).collect()
    }

    /// Where rows stand in each part before any round.
    pub fn tracks(&self, predictions: Vec<f64>, risks: Option<&[f64]>) -> Vec<Track> {
        let excesses = self.risk.as_ref().map(|(risk, start)| risk.starting_excesses(&predictions, risks, *start));
        let inputs = std::iter::once(predictions).chain(excesses);
        inputs.zip(&self.parts).map(|(inputs, part)| Track::new(inputs, &part.scale)).collect()
    }

    /// Takes a batch of rows through the rounds.
    pub fn predict(&self, rounds: &[RoundTables], inputs: Inputs) -> Predictions {
        self.predict_coded(rounds, self.encode(inputs.features), inputs)
    }

    /// `codes` stand in for the features.
    pub(crate) fn predict_coded(
        &self,
        rounds: &[RoundTables],
        mut codes: Vec<Vec<Code>>,
        inputs: Inputs,
    ) -> Predictions {
        let count_unseen = |(column, codes): (&Column, &Vec<Code>)| {
            column.other_code().map_or(0, |other| codes.iter().filter(|&&code| code == other).count() as u64)
        };
        let unseen = self.columns.iter().zip(&codes).map(count_unseen).collect();
        let mut tracks = self.tracks(inputs.predictions.to_vec(), inputs.risks);
        rounds.iter().for_each(|round| round.advance(&mut codes, &mut tracks));
        let outputs = |part: usize| match rounds {
            [] => tracks[part].inputs.clone(),
            _ => self.parts[part].of(&tracks[part]),
        };

        let (mut values, mut clamped) = (outputs(0), 0);
        for (value, &input) in values.iter_mut().zip(inputs.predictions) {
            if input.is_nan() {
                *value = input;
            } else if *value != input && self.parts[0].scale.clamped(input) != input {
                clamped += 1;
            }
        }
        let risks = self.risk.as_ref().map(|(risk, _)| {
            let one = |(row, excess): (usize, f64)| {
                let (input, value) = (inputs.predictions[row], values[row]);
                let logged = inputs.risks.map(|risks| risks[row]);
                let logged_excess = logged.map(|logged| risk.excess(input, logged));
                clamped += u64::from(logged_excess.is_some_and(|excess| risk.is_impossible(excess)));
                match logged {
                    _ if value.is_nan() => value,
                    Some(logged) if logged.is_nan() || (value == input && logged_excess == Some(excess)) => logged,
                    _ => risk.with_excess(value, excess),
                }
            };
            outputs(1).into_iter().enumerate().map(one).collect()
        });
        Predictions { values, risks, clamped, unseen }
    }
}
