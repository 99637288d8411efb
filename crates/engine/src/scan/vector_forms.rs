//! The forms in which files hold a vector: lists, maps, structs, Spark's vectors, and text.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, AsArray, StringArray, StructArray},
    compute::cast,
    datatypes::DataType,
};
use levelset_store::{Error, Result, values};

/// What one row holds.
pub(super) enum Held {
    Null,
    Unreadable,
    /// These of the entries, in order.
    Dense(Range<usize>),
    /// These, each at its position in a vector of this length.
    Sparse(Range<usize>, usize),
    /// These, each under its name.
    Named(Range<usize>),
}

/// The vectors of a few rows.
#[derive(Default)]
pub(super) struct Entries {
    pub rows: Vec<Held>,
    /// NaN is null.
    pub values: Vec<f64>,
    /// Of the entries that are sparse or named.
    pub positions: Vec<f64>,
    pub names: Option<ArrayRef>,
}

/// Spark's `VectorUDT`, as Parquet and Arrow hold it.
fn is_spark_vector(data_type: &DataType) -> bool {
    let DataType::Struct(fields) = data_type else { return false };
    ["type", "size", "indices", "values"].iter().all(|name| fields.find(name).is_some())
}

/// The names of a struct's fields, if that is how a column holds its vectors.
pub(crate) fn field_names(data_type: &DataType) -> Option<Vec<String>> {
    match data_type {
        DataType::Struct(fields) if !is_spark_vector(data_type) => {
            Some(fields.iter().map(|own| own.name().clone()).collect())
        }
        _ => None,
    }
}

impl Entries {
    pub fn of(array: &ArrayRef) -> Result<Self> {
        match values::plain_type(array.data_type()) {
            DataType::Null => Ok(Self { rows: (0..array.len()).map(|_| Held::Null).collect(), ..Self::default() }),
            DataType::Map(..) => {
                let map = array.as_map();
                Self::of_pairs(array, map.value_offsets(), map.keys(), map.values())
            }
            spark if is_spark_vector(spark) => Self::of_spark(array.as_struct()),
            DataType::Struct(_) => Self::of_fields(array.as_struct()),
            DataType::List(item)
            | DataType::LargeList(item)
            | DataType::ListView(item)
            | DataType::LargeListView(item)
            | DataType::FixedSizeList(item, _) => {
                let list = cast(array, &DataType::List(item.clone()))?;
                let list = list.as_list::<i32>();
                // BigQuery ML writes a list of labels, each with its probability.
                let pairs = list.values().as_struct_opt();
                match pairs.and_then(|own| own.column_by_name("label").zip(own.column_by_name("prob"))) {
                    Some((labels, chances)) => Self::of_pairs(array, list.value_offsets(), labels, chances),
                    None => Ok(Self::of_runs(array, list.value_offsets(), list.values(), Held::Dense)?.0),
                }
            }
            other if other.is_nested() || other.is_primitive() => {
                Err(Error::invalid(format!("it holds {other}, not lists")))
            }
            _ => Ok(Self::of_texts(values::texts(array)?.as_string())),
        }
    }

    fn of_pairs(array: &dyn Array, offsets: &[i32], names: &ArrayRef, numbers: &ArrayRef) -> Result<Self> {
        let (entries, used) = Self::of_runs(array, offsets, numbers, Held::Named)?;
        Ok(Self { names: Some(values::categories(&names.slice(used.start, used.len()))?), ..entries })
    }

    /// With the part of the `items` that the rows use.
    fn of_runs(
        array: &dyn Array,
        offsets: &[i32],
        items: &ArrayRef,
        held: fn(Range<usize>) -> Held,
    ) -> Result<(Self, Range<usize>)> {
        let used = offsets[0] as usize..offsets[array.len()] as usize;
        let values::Numbers { values, unreadable } = values::numbers(&items.slice(used.start, used.len()), false)?;
        let row = |(row, ends): (usize, &[i32])| match ends[0] as usize - used.start..ends[1] as usize - used.start {
            _ if array.is_null(row) => Held::Null,
            run if unreadable.get(unreadable.partition_point(|&at| at < run.start)).is_some_and(|&at| at < run.end) => {
                Held::Unreadable
            }
            run => held(run),
        };
        Ok((Self { rows: offsets.windows(2).enumerate().map(row).collect(), values, ..Self::default() }, used))
    }

    /// A sparse vector has type 0, and a dense one type 1 and no size.
    fn of_spark(vectors: &StructArray) -> Result<Self> {
        let field = |name: &str| vectors.column_by_name(name).expect("a Spark vector has it");
        let (mut all, indices) = (Self::of(field("values"))?, Self::of(field("indices"))?);
        let (types, sizes) =
            (values::numbers(field("type"), false)?.values, values::numbers(field("size"), false)?.values);
        all.positions = vec![f64::NAN; all.values.len()];
        for (row, held) in all.rows.iter_mut().enumerate() {
            *held = match (&*held, &indices.rows[row]) {
                _ if vectors.is_null(row) => Held::Null,
                (Held::Dense(run), _) if types[row] == 1.0 => Held::Dense(run.clone()),
                (Held::Dense(run), Held::Dense(own)) if types[row] == 0.0 && own.len() == run.len() => {
                    all.positions[run.clone()].copy_from_slice(&indices.values[own.clone()]);
                    let fits = all.positions[run.clone()].iter().all(|at| (0.0..sizes[row]).contains(at));
                    if fits { Held::Sparse(run.clone(), sizes[row] as usize) } else { Held::Unreadable }
                }
                _ => Held::Unreadable,
            };
        }
        Ok(all)
    }

    /// JSON's objects come as structs, with null for the keys that a row lacks.
    fn of_fields(structs: &StructArray) -> Result<Self> {
        let columns = structs.columns().iter().map(|own| values::numbers(own, false)).collect::<Result<Vec<_>>>()?;
        let (mut all, mut names) = (Self::default(), Vec::new());
        for row in 0..structs.len() {
            let start = all.values.len();
            for (column, field) in columns.iter().zip(structs.fields()).filter(|(own, _)| !own.values[row].is_nan()) {
                all.values.push(column.values[row]);
                names.push(field.name().as_str());
            }
            all.rows.push(match start..all.values.len() {
                _ if structs.is_null(row) => Held::Null,
                _ if columns.iter().any(|own| own.unreadable.binary_search(&row).is_ok()) => Held::Unreadable,
                run if run.is_empty() => Held::Null,
                run => Held::Named(run),
            });
        }
        Ok(Self { names: Some(Arc::new(StringArray::from(names))), ..all })
    }

    /// As JSON, NumPy, pandas and PostgreSQL write them to CSV.
    fn of_texts(texts: &StringArray) -> Self {
        let (mut all, mut names): (Self, Vec<Option<String>>) = Default::default();
        for text in texts.iter().map(|text| text.unwrap_or_default().trim()) {
            let start = all.values.len();
            let is_null = |text: &str| {
                ["", "null", "none", "nan", "na", "\\N"].iter().any(|word| word.eq_ignore_ascii_case(text))
            };
            let number = |text: &str| {
                // NumPy 2 spells a number within a list as np.float32(0.5).
                let within = text.strip_prefix("np.").and_then(|rest| rest.strip_suffix(')')?.split_once('('));
                if is_null(text) { Some(f64::NAN) } else { within.map_or(text, |(_, own)| own).parse().ok() }
            };
            let within = text.strip_prefix(['[', '{', '(']).and_then(|rest| rest.strip_suffix([']', '}', ')']));
            let items = within.map(|own| own.split([',', ' ', '\n', '\r']).filter(|item| !item.is_empty()));
            let as_json = |text: &str| serde_json::from_str::<BTreeMap<String, f64>>(text).ok();
            let object = || as_json(text).or_else(|| as_json(&text.replace('\'', "\"")));
            let held = if is_null(text) {
                Held::Null
            } else if let Some(values) = items.and_then(|items| items.map(number).collect::<Option<Vec<f64>>>()) {
                all.values.extend(values);
                Held::Dense(start..all.values.len())
            } else if let Some(object) = object() {
                names.resize(start, None);
                all.values.extend(object.values());
                names.extend(object.into_keys().map(Some));
                Held::Named(start..all.values.len())
            } else {
                Held::Unreadable
            };
            all.rows.push(held);
        }
        Self { names: Some(Arc::new(StringArray::from(names))), ..all }
    }
}
