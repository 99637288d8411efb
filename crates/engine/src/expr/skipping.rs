//! `--where` in the terms in which a Delta or Iceberg table can skip files.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::{
    common::{DFSchema, ScalarValue},
    logical_expr::{BinaryExpr, Expr, Operator, simplify::SimplifyContext},
    optimizer::simplify_expressions::ExprSimplifier,
};
use levelset_lakehouse::{Comparison, Predicate, Value};

use super::sql::Expression;

/// Something that is true of every row that meets `filter`. A wrong filter gives none, and is reported later.
pub fn implied_predicate(filter: &str, schema: &Schema) -> Option<Predicate> {
    let expression = Expression::new(filter, schema).ok()?;
    let columns = Arc::new(DFSchema::try_from(expression.inputs).ok()?);
    let simplifier = ExprSimplifier::new(SimplifyContext::builder().with_schema(columns.clone()).build());
    // This moves casts from columns to constants, and works the constants out.
    translate(&simplifier.simplify(simplifier.coerce(expression.logical, &columns).ok()?).ok()?)
}

fn translate(filter: &Expr) -> Option<Predicate> {
    match filter {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
            Operator::And => Some(Predicate::And([translate(left), translate(right)].into_iter().flatten().collect())),
            Operator::Or => Some(Predicate::Or(vec![translate(left)?, translate(right)?])),
            Operator::Lt => compare(left, Comparison::Less, right),
            Operator::LtEq => compare(left, Comparison::AtMost, right),
            Operator::Eq => compare(left, Comparison::Equal, right),
            Operator::GtEq => compare(left, Comparison::AtLeast, right),
            Operator::Gt => compare(left, Comparison::Greater, right),
            _ => None,
        },
        Expr::InList(list) if !list.negated => {
            let equal = |value| compare(&list.expr, Comparison::Equal, value);
            list.list.iter().map(equal).collect::<Option<_>>().map(Predicate::Or)
        }
        _ => None,
    }
}

/// Floats are left out: writers disagree on where NaN lies among their statistics.
fn compare(column: &Expr, comparison: Comparison, constant: &Expr) -> Option<Predicate> {
    let (Expr::Column(column), Expr::Literal(constant, _)) = (column, constant) else { return None };
    let value = match *constant {
        ScalarValue::Int8(value) => Value::Integer(value?.into()),
        ScalarValue::Int16(value) => Value::Integer(value?.into()),
        ScalarValue::Int32(value) | ScalarValue::Date32(value) => Value::Integer(value?.into()),
        ScalarValue::Int64(value) | ScalarValue::TimestampMicrosecond(value, _) => Value::Integer(value?),
        _ => Value::Text(constant.try_as_str()??.to_owned()),
    };
    Some(Predicate::Compare(column.name.clone(), comparison, value))
}
