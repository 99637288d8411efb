//! Encoded rows as Arrow columns, which is how they pass between the nodes of a query plan.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, ArrowPrimitiveType, AsArray, Float64Array, Int32Array, UInt8Array, UInt16Array},
    datatypes::{DataType, Field, Float64Type, Int32Type, Schema, SchemaRef, UInt8Type, UInt16Type},
};
use levelset_model::Track;

use super::encoder::Encoder;
use crate::rows::{
    block::EncodedRows,
    folds::{FOLDS, Fold},
};

impl EncodedRows {
    /// The fields of [`Self::into_columns`] for this job. None holds nulls.
    pub fn schema(encoder: &Encoder) -> SchemaRef {
        let (resolved, config) = (&encoder.resolved, &encoder.resolved.config);
        let field = |name: &str, kind: DataType| Field::new(name, kind, false);
        let mut fields = vec![field("fold", DataType::UInt8), field("label", DataType::Float64)];
        fields.extend(config.roles.weight.is_some().then(|| field("weight", DataType::Float64)));
        fields.extend(config.is_clustered().then(|| field("cluster", DataType::UInt16)));
        fields.extend(config.time.is_some().then(|| field("period", DataType::Int32)));
        for part in &["prediction", "risk"][..resolved.parts.len()] {
            fields.push(field(part, DataType::Float64));
            fields.extend(["level", "shift"].map(|what| field(&format!("{part}_{what}"), DataType::Int32)));
        }
        fields
            .extend(resolved.columns.iter().map(|column| field(&format!("{}_code", column.name()), DataType::UInt16)));
        Arc::new(Schema::new(fields))
    }

    /// Hands the rows' own buffers to Arrow, in the order of [`Self::schema`].
    pub fn into_columns(self) -> Vec<ArrayRef> {
        let folds = UInt8Array::from_value(self.fold as u8, self.labels.len());
        let mut columns: Vec<ArrayRef> = Vec::with_capacity(6 + 3 * self.tracks.len() + self.codes.len());
        columns.push(Arc::new(folds));
        columns.push(Arc::new(Float64Array::from(self.labels)));
        if self.is_weighted {
            columns.push(Arc::new(Float64Array::from(self.weights)));
        }
        if !self.clusters.is_empty() {
            columns.push(Arc::new(UInt16Array::from(self.clusters)));
        }
        if !self.periods.is_empty() {
            columns.push(Arc::new(Int32Array::from(self.periods)));
        }
        for Track { inputs, input_levels, shifts } in self.tracks {
            columns.push(Arc::new(Float64Array::from(inputs)));
            columns.extend([input_levels, shifts].map(|levels| Arc::new(Int32Array::from(levels)) as ArrayRef));
        }
        columns.extend(self.codes.into_iter().map(|codes| Arc::new(UInt16Array::from(codes)) as ArrayRef));
        columns
    }

    /// Copies back the columns of [`Self::into_columns`], or a slice of them. All rows must be of one fold.
    ///
    /// # Panics
    ///
    /// If the columns are not those of this encoder's [`Self::schema`].
    pub fn from_columns(encoder: &Encoder, columns: &[ArrayRef]) -> Self {
        fn next<T: ArrowPrimitiveType>(columns: &mut std::slice::Iter<ArrayRef>) -> Vec<T::Native> {
            columns.next().expect("the columns follow the schema").as_primitive::<T>().values().to_vec()
        }
        let (resolved, config) = (&encoder.resolved, &encoder.resolved.config);
        let folds = columns[0].as_primitive::<UInt8Type>().values();
        let rest = &mut columns[1..].iter();
        let is_weighted = config.roles.weight.is_some();
        Self {
            fold: folds.first().map_or(Fold::Fit, |&fold| FOLDS[usize::from(fold)]),
            labels: next::<Float64Type>(rest),
            weights: if is_weighted { next::<Float64Type>(rest) } else { vec![1.0; folds.len()] },
            is_weighted,
            clusters: if config.is_clustered() { next::<UInt16Type>(rest) } else { Vec::new() },
            periods: if config.time.is_some() { next::<Int32Type>(rest) } else { Vec::new() },
            tracks: (resolved.parts.iter())
                .map(|_| Track {
                    inputs: next::<Float64Type>(rest),
                    input_levels: next::<Int32Type>(rest),
                    shifts: next::<Int32Type>(rest),
                })
                .collect(),
            codes: resolved.columns.iter().map(|_| next::<UInt16Type>(rest)).collect(),
        }
    }
}
