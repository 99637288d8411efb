//! A model made ready to run. Fit and apply share this code.

use arrow::array::ArrayRef;

use crate::{Code, Coder, Column, Kind, Level, Model, ModelError, Mover, Round, RoundTables, Scale};

pub struct Predictor {
    kind: Kind,
    scale: Scale,
    mover: Mover,
    columns: Vec<Column>,
    coders: Vec<Coder>,
}

pub struct Predictions {
    /// NaN where the input was NaN.
    pub values: Vec<f64>,
    /// Rows that were brought inside the clamp before they moved.
    pub clamped: u64,
    /// For each column, the rows whose category the model does not list.
    pub unseen: Vec<u64>,
}

impl Predictor {
    pub fn new(kind: Kind, scale: &Scale, columns: &[Column]) -> Self {
        let coders = columns.iter().map(Coder::new).collect();
        Self { kind, scale: scale.clone(), mover: Mover::new(scale), columns: columns.to_vec(), coders }
    }

    pub fn for_model(model: &Model) -> Result<(Self, Vec<RoundTables>), ModelError> {
        let predictor = Self::new(model.kind, &model.scale, &model.columns);
        let rounds = model.rounds.iter().map(|round| predictor.compile(round)).collect::<Result<_, _>>()?;
        Ok((predictor, rounds))
    }

    pub fn compile(&self, round: &Round) -> Result<RoundTables, ModelError> {
        RoundTables::new(round, &self.columns, &self.scale).map_err(ModelError::Damaged)
    }

    /// `features` has one array per column, typed as [`Coder::encode`] asks.
    pub fn encode(&self, features: &[ArrayRef]) -> Vec<Vec<Code>> {
        self.coders.iter().zip(features).map(|(coder, array)| coder.encode(array)).collect()
    }

    /// The output for rows that have been through at least one round.
    pub fn outputs(&self, inputs: &[f64], input_levels: &[Level], shifts: &[Level]) -> Vec<f64> {
        match self.kind {
            Kind::Span => self.mover.moved(inputs, shifts),
            Kind::Cell => {
                input_levels.iter().zip(shifts).map(|(level, shift)| self.scale.value(level + shift)).collect()
            }
        }
    }

    pub fn predict(&self, rounds: &[RoundTables], inputs: &[f64], features: &[ArrayRef]) -> Predictions {
        let codes = self.encode(features);
        let count_unseen = |(column, codes): (&Column, &Vec<Code>)| {
            column.other_code().map_or(0, |other| codes.iter().filter(|&&code| code == other).count() as u64)
        };
        let unseen = self.columns.iter().zip(&codes).map(count_unseen).collect();
        if rounds.is_empty() {
            return Predictions { values: inputs.to_vec(), clamped: 0, unseen };
        }
        let levels = self.scale.levels(inputs);
        let mut shifts = vec![0; inputs.len()];
        rounds.iter().for_each(|round| round.advance(&codes, &levels, &mut shifts));
        let mut values = self.outputs(inputs, &levels, &shifts);
        let mut clamped = 0;
        for (value, &input) in values.iter_mut().zip(inputs) {
            if input.is_nan() {
                *value = input;
            } else if *value != input && self.scale.clamped(input) != input {
                clamped += 1;
            }
        }
        Predictions { values, clamped, unseen }
    }
}
