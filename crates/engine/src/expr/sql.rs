//! Users' SQL expressions, planned by DataFusion over the input's columns.

use std::{
    collections::BTreeSet,
    ops::ControlFlow,
    sync::{Arc, LazyLock},
};

use arrow::{
    array::{ArrayRef, RecordBatch, RecordBatchOptions},
    datatypes::{DataType, Field, Schema, SchemaRef},
};
use datafusion::{
    common::{
        DFSchema,
        tree_node::{Transformed, TreeNode, TreeNodeRecursion},
    },
    error::DataFusionError,
    execution::{SessionState, SessionStateBuilder},
    logical_expr::{Case, Expr, Volatility, expr::ScalarFunction},
    physical_expr::PhysicalExpr,
    sql::sqlparser::ast::{self, VisitMut, VisitorMut},
};
use levelset_sql::{SyntaxError, parse_expression};
use levelset_store::{Error, Result, values::sql_type};

use super::{
    arithmetic,
    nested::{NestedPlanner, dots_as_subscripts},
};

/// The most nodes that an operand may have where it is evaluated twice.
const MAX_REPEATED_NODES: usize = 1 << 16;

/// How deep `BETWEEN` may lie inside another. Each level doubles the work.
const MAX_NESTED_BETWEENS: usize = 8;
const CASTS: [&str; 4] = ["arrow_cast", "arrow_try_cast", "cast_to_type", "try_cast_to_type"];

static PLANNER: LazyLock<SessionState> = LazyLock::new(|| planner().build());

/// DataFusion's functions and syntax, with our ways into nested values.
pub(crate) fn planner() -> SessionStateBuilder {
    let mut builder = SessionStateBuilder::new().with_default_features();
    builder.expr_planners().get_or_insert_default().insert(0, Arc::new(NestedPlanner));
    builder
}

pub(crate) struct Expression {
    pub logical: Expr,
    /// Over `inputs`.
    pub physical: Arc<dyn PhysicalExpr>,
    /// The columns that it reads.
    pub inputs: SchemaRef,
    pub data_type: DataType,
}

impl Expression {
    pub fn new(sql: &str, schema: &Schema) -> Result<Self> {
        Self::plan(parse(sql, schema)?, schema)
    }

    /// Those parts of `a AND b AND …` that these columns are enough for.
    pub fn conjuncts_over(sql: &str, schema: &Schema) -> Vec<Self> {
        let mut pending = Vec::from_iter(parse(sql, schema).ok());
        let mut planned = Vec::new();
        while let Some(part) = pending.pop() {
            match part {
                ast::Expr::BinaryOp { left, op: ast::BinaryOperator::And, right } => pending.extend([*left, *right]),
                ast::Expr::Nested(inner) => pending.push(*inner),
                part => planned.extend(Self::plan(part, schema).ok()),
            }
        }
        planned
    }

    fn plan(mut parsed: ast::Expr, schema: &Schema) -> Result<Self> {
        let mut names = Names { schema, used: BTreeSet::new() };
        if let ControlFlow::Break(error) = parsed.visit(&mut names) {
            return Err(error);
        }
        let plain = |&index: &usize| Field::new(schema.field(index).name(), sql_type(schema.field(index)), true);
        let inputs = Arc::new(Schema::new(names.used.iter().map(plain).collect::<Vec<_>>()));
        let planned = || -> datafusion::error::Result<Self> {
            let columns = DFSchema::try_from(inputs.clone())?;
            let logical = PLANNER
                .create_logical_expr_from_sql_expr(ast::ExprWithAlias { expr: parsed, alias: None }, &columns)?;
            let rewrite = |node| validate(node)?.transform_data(|node| arithmetic::by_value(node, &columns));
            let logical = logical.transform_up(rewrite)?.data;
            let physical = PLANNER.create_physical_expr(logical.clone(), &columns)?;
            Ok(Self { data_type: physical.data_type(&inputs)?, logical, physical, inputs: inputs.clone() })
        };
        planned().map_err(failure)
    }

    pub fn evaluate(&self, inputs: Vec<ArrayRef>, rows: usize) -> Result<ArrayRef> {
        let batch = RecordBatch::try_new_with_options(
            self.inputs.clone(),
            inputs,
            &RecordBatchOptions::new().with_row_count(Some(rows)),
        )?;
        self.physical.evaluate(&batch).and_then(|value| value.into_array(rows)).map_err(failure)
    }
}

pub(crate) fn failure(error: DataFusionError) -> Error {
    match error.find_root() {
        // Its message is a dump of the parsed expression.
        DataFusionError::NotImplemented(_) => Error::invalid("this kind of SQL is not supported"),
        root => Error::invalid(root.message()),
    }
}

fn parse(sql: &str, schema: &Schema) -> Result<ast::Expr> {
    parse_expression(sql).map_err(|error| match error {
        SyntaxError::Invalid(error) => {
            Error::invalid(format!("it is neither a column nor valid SQL ({error}){}", hint(sql, schema)))
        }
        limit => Error::invalid(limit),
    })
}

/// Refuses what would differ between runs or needs other rows, and rewrites what DataFusion cannot run as it stands.
fn validate(node: Expr) -> datafusion::error::Result<Transformed<Expr>> {
    match node {
        Expr::ScalarFunction(call) if call.func.signature().volatility != Volatility::Immutable => Err(
            DataFusionError::Plan(format!("{}() is volatile: it would differ between runs and workers", call.name())),
        ),
        // DataFusion runs these only once its optimiser has rewritten them.
        Expr::ScalarFunction(call) if ["coalesce", "nvl"].contains(&call.name()) && !call.args.is_empty() => {
            first_present(call.args).map(Transformed::yes)
        }
        Expr::ScalarFunction(ScalarFunction { func, args }) if func.name() == "nvl2" && args.len() == 3 => {
            let [test, present, absent] =
                [args[0].clone().is_not_null(), args[1].clone(), args[2].clone()].map(Box::new);
            Ok(Transformed::yes(Expr::Case(Case::new(None, vec![(test, present)], Some(absent)))))
        }
        Expr::ScalarFunction(call) if CASTS.contains(&call.name()) => {
            Err(DataFusionError::Plan(format!("{}() is not supported; use CAST or TRY_CAST", call.name())))
        }
        Expr::AggregateFunction(_) | Expr::WindowFunction(_) => {
            Err(DataFusionError::Plan("an expression must use one row at a time".into()))
        }
        Expr::Between(_) if nested_betweens(&node) > MAX_NESTED_BETWEENS => {
            Err(DataFusionError::Plan(format!("BETWEEN may nest {MAX_NESTED_BETWEENS} deep")))
        }
        other => Ok(Transformed::no(other)),
    }
}

fn nested_betweens(node: &Expr) -> usize {
    let mut deepest = 0;
    _ = node.apply_children(|child| {
        deepest = deepest.max(nested_betweens(child));
        Ok(TreeNodeRecursion::Continue)
    });
    deepest + usize::from(matches!(node, Expr::Between(_)))
}

/// `coalesce` as a `CASE`. That has each value twice, so nested ones double in size.
fn first_present(mut values: Vec<Expr>) -> datafusion::error::Result<Expr> {
    let mut nodes = 0;
    for value in &values {
        value.apply(|_| {
            nodes += 1;
            Ok(TreeNodeRecursion::Continue)
        })?;
    }
    if nodes > MAX_REPEATED_NODES {
        return Err(DataFusionError::Plan("coalesce nests too deep".into()));
    }
    let last = values.pop().map(Box::new);
    let arms = values.into_iter().map(|value| (Box::new(value.clone().is_not_null()), Box::new(value)));
    Ok(match Case::new(None, arms.collect(), last) {
        Case { when_then_expr, else_expr: Some(only), .. } if when_then_expr.is_empty() => *only,
        case => Expr::Case(case),
    })
}

/// The column of exactly this name, or else the only one that differs just in case.
pub(crate) fn find_column(name: &str, schema: &Schema) -> Option<usize> {
    schema.index_of(name).ok().or_else(|| {
        let mut alike = (0..schema.fields().len())
            .filter(|&index| schema.field(index).name().to_lowercase() == name.to_lowercase());
        alike.next().filter(|_| alike.next().is_none())
    })
}

pub(crate) fn unknown_column(name: &str, schema: &Schema) -> Error {
    Error::invalid(format!("there is no column `{name}`{}", hint(name, schema)))
}

fn hint(name: &str, schema: &Schema) -> String {
    let names = || schema.fields().iter().map(|field| field.name());
    let likeness = |known: &String| strsim::normalized_damerau_levenshtein(&known.to_lowercase(), &name.to_lowercase());
    match names().filter(|_| name.len() < 256).max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(nearest) if likeness(nearest) >= 0.5 => format!("; did you mean `{nearest}`?"),
        _ => {
            let listed: Vec<String> = names().take(20).map(|known| format!("`{known:.60}`")).collect();
            format!("; the columns are {}{}", listed.join(", "), if names().len() > 20 { ", …" } else { "" })
        }
    }
}

/// A column's name as SQL.
pub(crate) fn quoted(name: &str) -> String {
    let is_plain =
        name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') && !name.starts_with(|c: char| c.is_ascii_digit());
    if is_plain { name.to_owned() } else { ast::Ident::with_quote('"', name).to_string() }
}

/// Binds each name to its column, and quotes it, since the planner would lower its case.
struct Names<'a> {
    schema: &'a Schema,
    used: BTreeSet<usize>,
}

impl VisitorMut for Names<'_> {
    type Break = Error;

    fn pre_visit_expr(&mut self, node: &mut ast::Expr) -> ControlFlow<Error> {
        dots_as_subscripts(node);
        let parts: Vec<String> = match node {
            ast::Expr::Identifier(name) => vec![name.value.clone()],
            ast::Expr::CompoundIdentifier(names) => names.iter().map(|name| name.value.clone()).collect(),
            _ => return ControlFlow::Continue(()),
        };
        // `a.b` is a column of that name, or else a field of the struct `a`.
        let found =
            (1..=parts.len()).rev().find_map(|len| Some((find_column(&parts[..len].join("."), self.schema)?, len)));
        let Some((index, len)) = found else {
            return ControlFlow::Break(unknown_column(&parts.join("."), self.schema));
        };
        self.used.insert(index);
        let path = std::iter::once(self.schema.field(index).name()).chain(&parts[len..]);
        let mut path: Vec<ast::Ident> = path.map(|name| ast::Ident::with_quote('"', name)).collect();
        *node =
            if path.len() == 1 { ast::Expr::Identifier(path.remove(0)) } else { ast::Expr::CompoundIdentifier(path) };
        ControlFlow::Continue(())
    }
}
