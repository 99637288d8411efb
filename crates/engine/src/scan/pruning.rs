//! The parts of `--where` that Parquet's statistics may judge, so that row groups and pages are skipped unread.
//!
//! A part is left out wherever the stored values could order otherwise than SQL sees them. The filter still tests
//! every row that is read, so that costs only time.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, AsArray, RecordBatch, StringArray},
    datatypes::{DataType, FieldRef, Schema},
};
use datafusion::{
    catalog::Session,
    common::{
        DFSchema,
        tree_node::{Transformed, TreeNode},
    },
    error::Result,
    logical_expr::{Expr, utils::split_conjunction},
    physical_expr::{
        PhysicalExpr, conjunction_opt,
        expressions::{CastExpr, Column, TryCastExpr},
        utils::collect_columns,
    },
};
use levelset_store::{
    read::{Chunk, ParquetChunk},
    values::{conform, plain_type},
};

/// The parts of `a AND b AND …`, each over the columns of `schema`.
#[derive(Default)]
pub(super) struct Pruning {
    parts: Vec<Arc<dyn PhysicalExpr>>,
    schema: Option<DFSchema>,
}

impl Pruning {
    pub fn new(filters: &[Expr], table: &Schema, state: &dyn Session) -> Result<Self> {
        if filters.is_empty() {
            return Ok(Self::default());
        }
        let columns = filters.iter().flat_map(Expr::column_refs).map(|column| table.index_of(column.name()));
        let columns = columns.collect::<std::result::Result<std::collections::BTreeSet<_>, _>>()?;
        let schema = DFSchema::try_from(table.project(&Vec::from_iter(columns))?)?;
        let planned =
            filters.iter().flat_map(split_conjunction).map(|part| state.create_physical_expr(part.clone(), &schema));
        let mut parts = planned.collect::<Result<Vec<_>>>()?;
        parts.retain(|part| !part.exists(|node| Ok(breaks_order(node))).unwrap_or(true));
        Ok(Self { parts, schema: Some(schema) })
    }

    /// Whether the values of the chunk's partition alone fail a part. `--where` drops such files sooner, but a query
    /// is planned only once they are surveyed.
    pub fn rules_out(&self, chunk: &Chunk, stored: &ParquetChunk) -> bool {
        let Some(schema) = self.schema.as_ref().filter(|_| !chunk.file.partitions.is_empty()) else { return false };
        let value =
            |name: &str| chunk.file.partitions.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_deref());
        let column = |field: &FieldRef| {
            let text: ArrayRef = Arc::new(StringArray::from(vec![value(field.name()).flatten()]));
            conform(&text, field.data_type(), false).ok()
        };
        let row = schema.fields().iter().map(column).collect::<Option<Vec<_>>>();
        let Some(row) = row.and_then(|row| RecordBatch::try_new(schema.inner().clone(), row).ok()) else {
            return false;
        };
        let is_key = |column: &Column| value(column.name()).is_some() && stored.schema.index_of(column.name()).is_err();
        let fails = |part: &Arc<dyn PhysicalExpr>| {
            let verdict = part.evaluate(&row).and_then(|verdict| verdict.into_array(1));
            verdict.is_ok_and(|verdict| verdict.as_boolean_opt().is_some_and(|verdict| verdict.true_count() == 0))
        };
        self.parts.iter().any(|part| collect_columns(part).iter().all(is_key) && fails(part))
    }

    /// Over the chunk's own columns. None if no part can be judged there.
    pub fn for_chunk(&self, chunk: &ParquetChunk) -> Option<Arc<dyn PhysicalExpr>> {
        let schema = self.schema.as_ref()?;
        let rebind = |part: &Arc<dyn PhysicalExpr>| {
            let mut is_sound = true;
            let rebound = part.clone().transform_up(|node| {
                let Some(column) = node.downcast_ref::<Column>() else { return Ok(Transformed::no(node)) };
                let stored = stored_column(column.name(), schema.field(column.index()).data_type(), chunk);
                is_sound &= stored.is_some();
                Ok(Transformed::yes(stored.unwrap_or(node)))
            });
            rebound.ok().filter(|_| is_sound).map(|rebound| rebound.data)
        };
        conjunction_opt(self.parts.iter().filter_map(rebind))
    }
}

impl std::fmt::Display for Pruning {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        conjunction_opt(self.parts.iter().cloned()).map_or(Ok(()), |all| write!(f, ", predicate={all}"))
    }
}

/// The file's column as a value of the type that SQL sees, if that keeps the order of its statistics.
fn stored_column(name: &str, seen_as: &DataType, chunk: &ParquetChunk) -> Option<Arc<dyn PhysicalExpr>> {
    let position = chunk.schema.index_of(name).ok().filter(|&position| chunk.has_sound_statistics(position))?;
    let (column, stored) = (Arc::new(Column::new(name, position)), chunk.schema.field(position).data_type());
    let is_widened = (plain_type(stored).is_signed_integer() && *seen_as == DataType::Int64)
        || (plain_type(stored).is_string() && seen_as.is_string());
    match stored {
        same if same == seen_as => Some(column),
        _ if is_widened => Some(Arc::new(CastExpr::new(column, seen_as.clone(), None))),
        _ => None,
    }
}

/// DataFusion takes a cast of the least value for the least of the casts. Truth values and times of day wrap around,
/// and `TRY_CAST` makes nulls that the statistics do not count.
fn breaks_order(node: &Arc<dyn PhysicalExpr>) -> bool {
    let wraps =
        |cast: &CastExpr| matches!(cast.cast_type(), DataType::Boolean | DataType::Time32(_) | DataType::Time64(_));
    node.downcast_ref::<TryCastExpr>().is_some() || node.downcast_ref::<CastExpr>().is_some_and(wraps)
}
