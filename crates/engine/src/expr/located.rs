//! An expression whose errors name the flag that it came from. DataFusion's own would say only "Divide by zero".

use std::{fmt, sync::Arc};

use arrow::{
    array::RecordBatch,
    datatypes::{DataType, Schema},
};
use datafusion::{error::Result, logical_expr::ColumnarValue, physical_expr::PhysicalExpr};

use super::sql::failure;
use crate::error::to_datafusion;

#[derive(Debug, Eq)]
pub(crate) struct Located {
    pub expression: Arc<dyn PhysicalExpr>,
    /// Such as "expression `a / b` (--label)".
    pub place: String,
}

impl PhysicalExpr for Located {
    fn data_type(&self, schema: &Schema) -> Result<DataType> {
        self.expression.data_type(schema)
    }

    fn nullable(&self, _: &Schema) -> Result<bool> {
        Ok(true)
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        self.expression.evaluate(batch).map_err(|error| to_datafusion(failure(error).at(&self.place)))
    }

    fn children(&self) -> Vec<&Arc<dyn PhysicalExpr>> {
        vec![&self.expression]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Arc<dyn PhysicalExpr>>) -> Result<Arc<dyn PhysicalExpr>> {
        Ok(Arc::new(Self { expression: children.swap_remove(0), place: self.place.clone() }))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.expression.fmt_sql(f)
    }
}

impl fmt::Display for Located {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.expression.fmt(f)
    }
}

// These cannot be derived for a trait object behind a pointer.
impl PartialEq for Located {
    fn eq(&self, other: &Self) -> bool {
        *self.expression == *other.expression && self.place == other.place
    }
}

impl std::hash::Hash for Located {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.place.hash(state);
    }
}
