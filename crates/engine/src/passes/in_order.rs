//! A scan's batches one after another, on the caller's thread.

use futures::TryStreamExt;
use levelset_store::{Error, Result};

use crate::{
    exec::node::describe,
    run::runner::Runner,
    scan::{inputs::Scan, slice::Slice, table::InputTable},
};

/// Visits the rows in the input's order. `stage` is what the progress bar says.
pub(crate) fn read_in_order(
    stage: &str,
    table: &InputTable,
    scan: &Scan,
    runner: &Runner,
    mut visit: impl FnMut(&Slice) -> Result<()>,
) -> Result<()> {
    if runner.explained.is_some() {
        return Err(runner.end_with_plan(describe(&scan.projection.plan(table)?)));
    }
    runner.observer.begin(stage, table.chunks.iter().map(|chunk| chunk.rows).sum());
    for (position, chunk) in table.chunks.iter().enumerate() {
        // A plan for each chunk, since its nodes keep metrics for every partition that they have run.
        let mut batches = runner.executor.execute(&scan.projection.plan(table)?, position);
        let mut visit_all = || {
            while let Some(batch) = runner.wait(batches.try_next())? {
                visit(&Slice::new(batch.columns(), chunk))?;
            }
            Ok(())
        };
        visit_all().map_err(|error: Error| error.at(&chunk.file.entry.location))?;
        runner.observer.advance(chunk.rows);
    }
    Ok(())
}
