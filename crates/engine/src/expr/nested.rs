//! Reaching into structs, lists and maps, and into the shapes in which Spark ML and BigQuery ML log probabilities.

use std::sync::Arc;

use arrow::{
    array::{Array, AsArray, UInt32Array},
    compute::{cast as cast_array, take},
    datatypes::{DataType, Field, Fields},
};
use datafusion::{
    common::{Column, DFSchema, ScalarValue, TableReference, plan_err},
    error::Result,
    functions::core::expr_fn::get_field,
    functions_nested::expr_fn::{array_element, array_position},
    logical_expr::{
        ColumnarValue, Expr, ExprSchemable, GetFieldAccess, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
        Volatility, cast, lit,
        planner::{ExprPlanner, PlannerResult, RawFieldAccessExpr},
        when,
    },
    sql::sqlparser::ast::{self, AccessExpr, Subscript},
};
use levelset_model::category::{plain_spelling, truth_twin};
use levelset_store::values;

use crate::error::to_datafusion;

/// Rewrites `a.b[1].c` as `(a.b)[1]['c']`. DataFusion takes no dot after a bracket, and `c` is not a column.
pub(crate) fn dots_as_subscripts(node: &mut ast::Expr) {
    let ast::Expr::CompoundFieldAccess { root, access_chain } = node else { return };
    let mut chain = Vec::new();
    for access in std::mem::take(access_chain) {
        let names = match access {
            AccessExpr::Dot(ast::Expr::Identifier(name)) => vec![name],
            AccessExpr::Dot(ast::Expr::CompoundIdentifier(names)) => names,
            other => {
                chain.push(other);
                continue;
            }
        };
        match &mut **root {
            ast::Expr::Identifier(first) if chain.is_empty() => {
                **root = ast::Expr::CompoundIdentifier([vec![first.clone()], names].concat());
            }
            ast::Expr::CompoundIdentifier(path) if chain.is_empty() => path.extend(names),
            _ => chain.extend(names.into_iter().map(|name| {
                let index = ast::Expr::value(ast::Value::SingleQuotedString(name.value));
                AccessExpr::Subscript(Subscript::Index { index })
            })),
        }
    }
    *access_chain = chain;
}

/// Goes before DataFusion's own planners, which do what it leaves.
#[derive(Debug)]
pub(crate) struct NestedPlanner;

impl ExprPlanner for NestedPlanner {
    fn plan_field_access(
        &self,
        raw: RawFieldAccessExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawFieldAccessExpr>> {
        let data_type = raw.expr.get_type(schema)?;
        let planned = match &raw.field_access {
            GetFieldAccess::NamedStructField { name } => {
                member(raw.expr.clone(), &data_type, &name.to_string()).0.into()
            }
            GetFieldAccess::ListIndex { .. } if matches!(data_type, DataType::Map(..)) => None,
            GetFieldAccess::ListIndex { key } if **key == lit(0i64) => {
                return plan_err!("lists count from 1, so [0] is always null");
            }
            GetFieldAccess::ListIndex { key } => {
                // In a sparse vector, `values[2]` would be the second value that is not zero.
                let vector = values_of(&raw.expr).unwrap_or(&raw.expr);
                vector_element(vector, &vector.get_type(schema)?, key)?
            }
            GetFieldAccess::ListRange { .. } => None,
        };
        Ok(planned.map_or(PlannerResult::Original(raw), PlannerResult::Planned))
    }

    fn plan_compound_identifier(
        &self,
        field: &Field,
        qualifier: Option<&TableReference>,
        names: &[String],
    ) -> Result<PlannerResult<Vec<Expr>>> {
        let column = (Expr::Column(Column::from((qualifier, field))), field.data_type().clone());
        Ok(PlannerResult::Planned(
            names.iter().fold(column, |(parent, data_type), name| member(parent, &data_type, name)).0,
        ))
    }
}

/// A struct's field, in any letter case, a map's value, or a label's probability. It comes with its type, if known.
fn member(parent: Expr, data_type: &DataType, name: &str) -> (Expr, DataType) {
    match data_type {
        DataType::Struct(fields) => {
            let mut alike = fields.iter().filter(|field| field.name().to_lowercase() == name.to_lowercase());
            let exact = fields.find(name).map(|(_, field)| field);
            match exact.or_else(|| alike.next().filter(|_| alike.next().is_none())) {
                Some(field) => (get_field(parent, field.name().as_str()), field.data_type().clone()),
                None => (get_field(parent, name), DataType::Null),
            }
        }
        _ if labelled_fields(data_type).is_some() => {
            let function = ProbabilityOf(Signature::any(2, Volatility::Immutable));
            (ScalarUDF::from(function).call(vec![parent, lit(name)]), DataType::Float64)
        }
        _ => (get_field(parent, name), DataType::Null),
    }
}

/// The `x` of `x.values`.
fn values_of(list: &Expr) -> Option<&Expr> {
    let Expr::ScalarFunction(call) = list else { return None };
    (call.name() == "get_field" && call.args[1..] == [lit("values")]).then(|| &call.args[0])
}

/// An element of Spark's vector, counted from 1. None if this is no such vector.
///
/// `type` is 1 for a dense vector. A sparse one has its `size`, and the `indices` of its `values`, counted from 0.
fn vector_element(vector: &Expr, data_type: &DataType, position: &Expr) -> Result<Option<Expr>> {
    let DataType::Struct(fields) = data_type else { return Ok(None) };
    let has = |name: &str, is_right: fn(&DataType) -> bool| {
        fields.find(name).is_some_and(|(_, own)| is_right(own.data_type()))
    };
    if !has("type", DataType::is_integer) || !has("values", DataType::is_list) {
        return Ok(None);
    }
    let part = |name: &str| get_field(vector.clone(), name);
    let value = |position: Expr| cast(array_element(part("values"), position), DataType::Float64);
    let mut element = when(part("type").eq(lit(1)), value(position.clone()));
    if has("size", DataType::is_integer) {
        let is_within = position.clone().between(lit(1), part("size"));
        // In JSON, `indices` has no type if every list is empty.
        if has("indices", DataType::is_list) {
            let found = array_position(part("indices"), position.clone() - lit(1i64), lit(1i64));
            element.when(found.clone().is_not_null(), value(cast(found, DataType::Int64)));
        }
        element.when(is_within, lit(0.0));
    }
    element.end().map(Some)
}

/// Where `label` and `prob` are among the fields of BigQuery ML's list of structs.
fn labelled_fields(data_type: &DataType) -> Option<[usize; 2]> {
    let (DataType::List(item) | DataType::LargeList(item)) = data_type else { return None };
    let DataType::Struct(fields) = item.data_type() else { return None };
    let position =
        |fields: &Fields, name: &str| fields.iter().position(|field| field.name().eq_ignore_ascii_case(name));
    Some([position(fields, "label")?, position(fields, "prob")?])
}

/// The `prob` that such a list gives a label, wherever in the list that is. Labels match by value.
#[derive(Debug, PartialEq, Eq, Hash)]
struct ProbabilityOf(Signature);

impl ScalarUDFImpl for ProbabilityOf {
    fn name(&self) -> &str {
        "probability_of"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [lists, ColumnarValue::Scalar(ScalarValue::Utf8(Some(wanted)))] = &call.args[..] else {
            return plan_err!("a label must be a constant");
        };
        let lists = lists.to_array(call.number_rows)?;
        let ([label, prob], lists) = match (labelled_fields(lists.data_type()), lists.data_type()) {
            (Some(fields), DataType::LargeList(item)) => (fields, cast_array(&lists, &DataType::List(item.clone()))?),
            (Some(fields), _) => (fields, lists.clone()),
            (None, other) => return plan_err!("{other} is no list of labels and probabilities"),
        };
        let (lists, wanted) = (lists.as_list::<i32>(), plain_spelling(wanted));
        let entries = lists.values().as_struct();
        let labels = values::texts(entries.column(label)).map_err(to_datafusion)?;
        let labels = labels.as_string::<i32>();
        let is_wanted = |&entry: &usize| {
            let label = labels.is_valid(entry).then(|| plain_spelling(labels.value(entry)));
            label.is_some_and(|label| label == wanted || truth_twin(&label) == Some(&wanted))
        };
        let find = |(row, ends): (usize, &[i32])| {
            (ends[0] as usize..ends[1] as usize)
                .find(is_wanted)
                .filter(|_| lists.is_valid(row))
                .map(|entry| entry as u32)
        };
        let found: UInt32Array = lists.value_offsets().windows(2).enumerate().map(find).collect();
        let probabilities = take(entries.column(prob), &found, None)?;
        Ok(ColumnarValue::Array(Arc::new(cast_array(&probabilities, &DataType::Float64)?)))
    }
}
