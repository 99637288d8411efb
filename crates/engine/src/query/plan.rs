//! From a query's text to DataFusion's plan of it. Every process makes the same plan from the same spec.

use std::{
    ops::ControlFlow,
    sync::{Arc, atomic::AtomicU64},
};

use arrow::datatypes::{Field, Schema, SchemaRef};
use chrono::DateTime;
use datafusion::{
    catalog::TableProvider,
    common::{
        Column, DFSchema, TableReference,
        tree_node::{Transformed, TreeNodeRecursion},
    },
    config::ConfigOptions,
    datasource::{ViewTable, provider_as_source},
    error::Result as PlanResult,
    execution::{FunctionRegistry, SessionState, context::SQLOptions, runtime_env::RuntimeEnv},
    logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, expr_rewriter::FunctionRewrite},
    physical_optimizer::optimizer::PhysicalOptimizer,
    prelude::{SessionConfig, SessionContext},
    sql::{
        parser::Statement,
        sqlparser::ast::{self, VisitMut, VisitorMut},
    },
};
use levelset_sql::parse_query;
use levelset_store::{
    Error, MappedColumn, Result, WireSchema,
    read::{Chunk, Footers},
};
use serde::{Deserialize, Serialize};

use super::{caveats::Caveats, joins::BuildOnSmallerSide, names::Names};
use crate::{
    exec::node::Plan,
    expr::{arithmetic, nested::dots_as_subscripts, sql},
    scan::table::InputTable,
};

/// A shuffle has a partition for so many rows or stored bytes of the largest source, up to a limit.
const PARTITION_ROWS: u64 = 1 << 18;
const PARTITION_BYTES: u64 = 16 << 20;
const MOST_PARTITIONS: u64 = 1 << 10;

#[derive(Serialize, Deserialize)]
pub(crate) struct QuerySpec {
    pub sql: String,
    /// What `now()` gives, in milliseconds since 1970.
    pub now: i64,
    pub sources: Vec<SourceSpec>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SourceSpec {
    pub name: String,
    pub schema: WireSchema,
    pub chunks: Arc<[Chunk]>,
    pub mapping: Option<Arc<[MappedColumn]>>,
}

pub(super) struct Planned {
    pub state: SessionState,
    pub plan: Plan,
    /// The result's columns, under the names that the user wrote.
    pub schema: SchemaRef,
    pub caveats: Caveats,
    /// The columns that are read, each by its source's position and its own.
    pub columns_read: Vec<(usize, usize)>,
}

impl QuerySpec {
    /// `rows_read` counts the rows that the plan decodes.
    pub(super) fn plan(&self, runtime: Arc<RuntimeEnv>, rows_read: &Arc<AtomicU64>) -> Result<Planned> {
        let mut names = Names::default();
        self.sources.iter().for_each(|source| names.learn(source.schema.0.fields()));
        let query = parse_query(&self.sql, |word| names.respell(word)).map_err(Error::invalid)?;
        let mut statement = ast::Statement::Query(query);
        _ = ast::visit_expressions_mut(&mut statement, |node| ControlFlow::<()>::Continue(dots_as_subscripts(node)));
        _ = statement.visit(&mut NameUnions(0));
        let planning = async {
            let state = self.session(&names, runtime, rows_read)?;
            let logical = state.statement_to_plan(Statement::Statement(Box::new(statement))).await?;
            SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).verify_plan(&logical)?;
            let optimised = state.optimize(&logical)?;
            let plan = state.query_planner().create_physical_plan(&optimised, &state).await?;
            let (types, named) = (plan.schema(), names.of_result(logical.schema()));
            let fields =
                types.fields().iter().zip(named).map(|(own, name)| Field::new(name, own.data_type().clone(), true));
            let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
            Ok(Planned {
                caveats: Caveats::of(&logical)?,
                columns_read: self.columns_read(&optimised)?,
                state,
                plan,
                schema,
            })
        };
        // The files are surveyed, so planning waits for nothing.
        futures::executor::block_on(tokio::task::unconstrained(planning)).map_err(sql::failure)
    }

    /// A session whose only tables are the sources.
    fn session(&self, names: &Names, runtime: Arc<RuntimeEnv>, rows_read: &Arc<AtomicU64>) -> PlanResult<SessionState> {
        let mut rules = PhysicalOptimizer::new().rules;
        rules.insert(0, Arc::new(BuildOnSmallerSide));
        let builder = sql::planner().with_config(self.config()).with_runtime_env(runtime);
        let mut state = builder.with_physical_optimizer_rules(rules).build();
        state.register_function_rewrite(Arc::new(ByValue))?;
        state.execution_props_mut().query_execution_start_time = DateTime::from_timestamp_millis(self.now);
        // The copy shares the catalog.
        let catalog = SessionContext::new_with_state(state.clone());
        for SourceSpec { name, schema, chunks, mapping } in &self.sources {
            let footers = Arc::new(Footers::new(mapping.clone()));
            let table = InputTable::new(schema.0.clone(), chunks.clone(), footers, rows_read.clone());
            let columns = schema.0.fields().iter().map(Arc::as_ref).map(Field::name);
            let columns = columns.map(|name| match (Expr::Column(Column::from_name(name)), names.planned(name)) {
                (column, planned) if planned == *name => column,
                (column, planned) => column.alias(planned),
            });
            let (table, name): (Arc<dyn TableProvider>, _) =
                (Arc::new(table), TableReference::bare(name.to_lowercase()));
            let view = LogicalPlanBuilder::scan(name.clone(), provider_as_source(table), None)?.project(columns)?;
            catalog.register_table(name, Arc::new(ViewTable::new(view.build()?, None)))?;
        }
        Ok(state)
    }

    fn config(&self) -> SessionConfig {
        let partitions = |source: &SourceSpec| {
            let rows: u64 = source.chunks.iter().map(Chunk::live_rows).sum();
            let files = source.chunks.iter().filter(|chunk| chunk.first_row == 0);
            let bytes: u64 = files.map(|chunk| chunk.file.entry.size).sum();
            rows.div_ceil(PARTITION_ROWS).max(bytes.div_ceil(PARTITION_BYTES))
        };
        let mut options = ConfigOptions::new();
        let most = self.sources.iter().map(partitions).max().unwrap_or(0);
        options.execution.target_partitions = most.clamp(1, MOST_PARTITIONS) as usize;
        options.execution.enable_recursive_ctes = false;
        options.sql_parser.map_string_types_to_utf8view = false;
        let optimizer = &mut options.optimizer;
        optimizer.filter_null_join_keys = true;
        optimizer.join_reordering = false;
        // Each of these has one partition wait for another, or deals rows out by timing.
        optimizer.enable_round_robin_repartition = false;
        optimizer.enable_dynamic_filter_pushdown = false;
        optimizer.enable_join_dynamic_filter_pushdown = false;
        optimizer.enable_topk_dynamic_filter_pushdown = false;
        optimizer.enable_aggregate_dynamic_filter_pushdown = false;
        optimizer.enable_physical_uncorrelated_scalar_subquery = false;
        optimizer.repartition_sorts = false;
        options.into()
    }

    fn columns_read(&self, plan: &LogicalPlan) -> PlanResult<Vec<(usize, usize)>> {
        let mut read = Vec::new();
        plan.apply_with_subqueries(|node| {
            if let LogicalPlan::TableScan(scan) = node
                && let Some(source) =
                    self.sources.iter().position(|own| own.name.to_lowercase() == scan.table_name.table())
            {
                read.extend(scan.projection.iter().flatten().map(|&column| (source, column)));
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(read)
    }
}

/// Gives an alias to each `UNION` in brackets that has none. DataFusion cannot join one with `USING` otherwise.
struct NameUnions(usize);

impl VisitorMut for NameUnions {
    type Break = ();

    fn post_visit_table_factor(&mut self, table: &mut ast::TableFactor) -> ControlFlow<()> {
        if let ast::TableFactor::Derived { subquery, alias: alias @ None, .. } = table
            && matches!(*subquery.body, ast::SetExpr::SetOperation { .. })
        {
            self.0 += 1;
            let name = ast::Ident::new(format!("_union_{}", self.0));
            *alias = Some(ast::TableAlias { explicit: true, name, columns: Vec::new(), at: None });
        }
        ControlFlow::Continue(())
    }
}

/// Gives a query the arithmetic of flags.
#[derive(Debug)]
struct ByValue;

impl FunctionRewrite for ByValue {
    fn name(&self) -> &str {
        "by_value"
    }

    fn rewrite(&self, node: Expr, columns: &DFSchema, _: &ConfigOptions) -> PlanResult<Transformed<Expr>> {
        arithmetic::by_value(node, columns)
    }
}
