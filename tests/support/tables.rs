use std::{fs::File, path::PathBuf, sync::Arc};

use arrow::{
    array::*,
    compute::{cast, concat_batches},
    datatypes::{DataType, Float64Type},
};
use parquet::{
    arrow::{ArrowWriter, arrow_reader::ParquetRecordBatchReaderBuilder},
    file::properties::WriterProperties,
};
use rand::{Rng, SeedableRng, rngs::StdRng};

pub fn floats(values: impl IntoIterator<Item = f64>) -> ArrayRef {
    Arc::new(Float64Array::from_iter_values(values))
}

pub fn wholes(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values))
}

pub fn texts<T: AsRef<str>>(values: impl IntoIterator<Item = T>) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(values))
}

pub fn table<'a>(columns: impl IntoIterator<Item = (&'a str, ArrayRef)>) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|(name, column)| (name, column, true))).unwrap()
}

/// With this column added at the end, or replaced where it is.
pub fn with(base: &RecordBatch, name: &str, column: ArrayRef) -> RecordBatch {
    let mut columns: Vec<_> =
        base.schema_ref().fields().iter().map(|field| field.name().as_str()).zip(base.columns().to_vec()).collect();
    match base.schema().index_of(name) {
        Ok(index) => columns[index].1 = column,
        Err(_) => columns.push((name, column)),
    }
    table(columns)
}

pub fn retyped(base: &RecordBatch, name: &str, data_type: DataType) -> RecordBatch {
    with(base, name, cast(&base[name], &data_type).unwrap())
}

/// Null reads as NaN.
pub fn numbers(table: &RecordBatch, name: &str) -> Vec<f64> {
    cast(&table[name], &DataType::Float64)
        .unwrap()
        .as_primitive::<Float64Type>()
        .iter()
        .map(|value| value.unwrap_or(f64::NAN))
        .collect()
}

pub fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let values: Vec<f64> = values.into_iter().collect();
    values.iter().sum::<f64>() / values.len() as f64
}

/// Labels with the given chance for each row.
pub fn coins(count: usize, chance: impl Fn(usize) -> f64) -> ArrayRef {
    let mut rng = StdRng::seed_from_u64(7);
    wholes((0..count).map(|row| i64::from(rng.random_bool(chance(row)))))
}

pub const SHOPS: [&str; 3] = ["north", "süd", "we, st"];

/// `id`, `shop`, `age`, `p` and `y`. Row k is in shop k mod 3; `p` is 0.25 too low in the first, and for the old.
pub fn clicks(count: usize, seed: u64) -> RecordBatch {
    let mut rng = StdRng::seed_from_u64(seed);
    let ages: Vec<i64> = (0..count).map(|_| rng.random_range(18..80)).collect();
    let logged: Vec<f64> = (0..count).map(|_| f64::from(rng.random_range(1000..4000)) / 1e4).collect();
    let labels = coins(count, |row| logged[row] + 0.25 * f64::from(row % 3 == 0) + 0.25 * f64::from(ages[row] >= 65));
    let shops = texts((0..count).map(|row| SHOPS[row % 3]));
    table([
        ("id", wholes(0..count as i64)),
        ("shop", shops),
        ("age", wholes(ages)),
        ("p", floats(logged)),
        ("y", labels),
    ])
}

pub fn to_parquet(table: &RecordBatch, group_rows: usize) -> Vec<u8> {
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(group_rows)).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), table.schema(), Some(properties)).unwrap();
    writer.write(table).unwrap();
    writer.into_inner().unwrap()
}

pub fn from_parquet(paths: &[PathBuf]) -> RecordBatch {
    let read = |path| {
        ParquetRecordBatchReaderBuilder::try_new(File::open(path).unwrap())
            .unwrap()
            .build()
            .unwrap()
            .map(Result::unwrap)
    };
    let batches: Vec<RecordBatch> = paths.iter().flat_map(read).collect();
    concat_batches(batches[0].schema_ref(), &batches).unwrap()
}

pub fn to_csv(table: &RecordBatch, delimiter: u8) -> String {
    let mut writer = arrow::csv::WriterBuilder::new().with_delimiter(delimiter).build(Vec::new());
    writer.write(table).unwrap();
    String::from_utf8(writer.into_inner()).unwrap()
}
