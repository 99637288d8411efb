//! From a query's text to DataFusion's plan of it. Every process makes the same plan from the same spec.

use std::{
    ops::ControlFlow,
    sync::{Arc, atomic::AtomicU64},
};

use arrow::datatypes::{Field, Schema, SchemaRef};
use chrono::DateTime;
use datafusion::{
    catalog::TableProvider,
    common::{Column, DFSchema, TableReference, tree_node::Transformed},
    config::ConfigOptions,
    datasource::{ViewTable, provider_as_source},
    error::Result as PlanResult,
    execution::{FunctionRegistry, SessionState, context::SQLOptions, runtime_env::RuntimeEnv},
    logical_expr::{Expr, LogicalPlanBuilder, TableScan, expr_rewriter::FunctionRewrite},
    physical_optimizer::optimizer::PhysicalOptimizer,
    prelude::{SessionConfig, SessionContext},
    sql::{parser::Statement, sqlparser::ast},
};
use futures::FutureExt;
use levelset_sql::parse_query;
use levelset_store::{
    Error, MappedColumn, Result, WireSchema,
    read::{Chunk, Footers},
};
use serde::{Deserialize, Serialize};

use super::{
    caveats::Caveats,
    joins::BuildOnSmallerSide,
    lineage::{Lineage, SourceColumn},
    names::Names,
    using,
};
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
    pub lineage: Lineage,
}

impl QuerySpec {
    /// `rows_read` counts the rows that the plan decodes.
    pub(super) fn plan(&self, runtime: Arc<RuntimeEnv>, rows_read: &Arc<AtomicU64>) -> Result<Planned> {
        let mut names = Names::default();
        self.sources.iter().for_each(|source| names.learn(source.schema.0.fields()));
        let mut query = parse_query(&self.sql, |word| names.respell(word)).map_err(Error::invalid)?;
        _ = ast::visit_expressions_mut(&mut query, |node| {
            dots_as_subscripts(node);
            ControlFlow::<()>::Continue(())
        });
        let planning = async {
            let state = self.session(&names, runtime, rows_read)?;
            let planned = |query| {
                let statement = Statement::Statement(Box::new(ast::Statement::Query(query)));
                state.statement_to_plan(statement).now_or_never().expect("the tables are in memory")
            };
            using::write_out(&mut query, &|part| Ok(planned(part)?.schema().clone()))?;
            let logical = planned(query)?;
            SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).verify_plan(&logical)?;
            let optimised = state.optimize(&logical)?;
            let plan = state.query_planner().create_physical_plan(&optimised, &state).await?;
            let (types, named) = (plan.schema(), names.of_result(logical.schema()));
            let lineage = Lineage::of(&logical, &optimised, &|scan| self.scanned(scan))?;
            let fields = types.fields().iter().zip(named).zip(&lineage.copied).map(|((own, name), copied)| {
                // A copy is still a UUID, say.
                let original = copied.first().map(|&(source, at)| self.sources[source].schema.0.field(at));
                let notes = original.filter(|field| field.data_type() == own.data_type()).map(Field::metadata);
                Field::new(name, own.data_type().clone(), true).with_metadata(notes.cloned().unwrap_or_default())
            });
            let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
            Ok(Planned { caveats: Caveats::of(&logical)?, lineage, state, plan, schema })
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

    fn scanned(&self, scan: &TableScan) -> Vec<SourceColumn> {
        let source = self.sources.iter().position(|own| own.name.to_lowercase() == scan.table_name.table());
        let columns = scan.projection.clone().unwrap_or_else(|| (0..scan.projected_schema.fields().len()).collect());
        columns.into_iter().filter_map(|column| Some((source?, column))).collect()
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
