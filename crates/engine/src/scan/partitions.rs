//! Dropping the files whose `key=value` folders already fail `--where`.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, AsArray, StringArray},
    datatypes::FieldRef,
};
use levelset_store::{ErrorKind, InputFile, Result, partition_schema, read::column_names, values};

use crate::expr::sql::Expression;

/// What cannot be judged here is judged on the rows.
pub(crate) fn prune_partitions(mut files: Vec<InputFile>, filter: &str) -> Result<Vec<InputFile>> {
    let schema = partition_schema(&files);
    if schema.fields().is_empty() {
        return Ok(files);
    }
    let judge = |test: Expression| Some((verdicts(&test, &files)?, test));
    let mut tests: Vec<_> = Expression::conjuncts_over(filter, &schema).into_iter().filter_map(judge).collect();
    let passes = |tests: &[(Vec<bool>, Expression)], file: usize| tests.iter().all(|(verdicts, _)| verdicts[file]);
    let Some(last_dropped) = (0..files.len()).rfind(|&file| !passes(&tests, file)) else { return Ok(files) };

    // Where the files have a column of a folder's name, the filter may mean that column. Opening all of them to see
    // would cost what pruning saves, so one of each side stands for the rest.
    let first_kept = (0..files.len()).find(|&file| passes(&tests, file));
    for sample in first_kept.into_iter().chain([last_dropped]).filter(|&file| files[file].declared.is_none()) {
        let names = match column_names(&files[sample]) {
            Err(unreadable) if unreadable.kind == ErrorKind::Invalid => continue,
            other => other?,
        };
        let is_column = |key: &FieldRef| names.iter().any(|name| name.to_lowercase() == key.name().to_lowercase());
        tests.retain(|(_, test)| !test.inputs.fields().iter().any(is_column));
    }
    let mut kept = (0..files.len()).map(|file| passes(&tests, file));
    files.retain(|_| kept.next() == Some(true));
    Ok(files)
}

/// For each file, whether its folders pass the test or are not enough to say.
fn verdicts(test: &Expression, files: &[InputFile]) -> Option<Vec<bool>> {
    let keys = test.inputs.fields();
    let value_of = |file: &InputFile, key: &FieldRef| {
        file.partitions.iter().find(|(own, _)| own == key.name()).map(|(_, value)| value.clone())
    };
    let column = |key: &FieldRef| {
        let texts: ArrayRef = Arc::new(files.iter().map(|file| value_of(file, key).flatten()).collect::<StringArray>());
        values::conform(&texts, key.data_type(), false).ok()
    };
    let verdicts = test.evaluate(keys.iter().map(column).collect::<Option<_>>()?, files.len()).ok()?;
    let lacks_a_folder = |file: &InputFile| keys.iter().any(|key| value_of(file, key).is_none());
    let verdicts = verdicts.as_boolean_opt()?.iter().zip(files);
    Some(verdicts.map(|(verdict, file)| verdict == Some(true) || lacks_a_folder(file)).collect())
}
