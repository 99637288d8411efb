//! `USING` and `NATURAL` joins, written out with `ON`. DataFusion gives their key from either side, whatever the kind of
//! join, so an outer join would lose it in the rows that have no match.

use std::ops::ControlFlow;

use datafusion::{
    common::{DFSchemaRef, not_impl_err, plan_err},
    error::{DataFusionError, Result},
    sql::sqlparser::ast::{
        BinaryOperator, Cte, ExcludeSelectItem, Expr, Ident, JoinConstraint, JoinOperator, Query, Select, SelectItem,
        SetExpr, TableAlias, TableFactor, TableWithJoins, VisitMut, VisitorMut, WildcardAdditionalOptions,
    },
};
use levelset_sql::{parse_expression, parse_query};

/// `columns_of` plans a query that has no such join.
pub(super) fn write_out(query: &mut Query, columns_of: &dyn Fn(Box<Query>) -> Result<DFSchemaRef>) -> Result<()> {
    let mut rewriter = Rewriter { columns_of, ctes: Vec::new(), aliases: 0 };
    query.visit(&mut rewriter).break_value().map_or(Ok(()), Err)
}

struct Rewriter<'a> {
    columns_of: &'a dyn Fn(Box<Query>) -> Result<DFSchemaRef>,
    /// For each query that the visit is inside, those of its `WITH` tables that have been rewritten.
    ctes: Vec<Vec<Cte>>,
    aliases: usize,
}

/// A column that `*` gives. A key of `USING` is there once.
#[derive(Clone)]
struct Visible {
    name: String,
    value: Expr,
    is_key: bool,
}

impl VisitorMut for Rewriter<'_> {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<DataFusionError> {
        self.ctes.push(Vec::new());
        for mut cte in query.with.iter_mut().flat_map(|with| std::mem::take(&mut with.cte_tables)) {
            cte.visit(self)?;
            self.ctes.last_mut().expect("one was pushed").push(cte);
        }
        ControlFlow::Continue(())
    }

    /// `(a JOIN b USING (k)) c` becomes a subquery, which is then visited as any other.
    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<DataFusionError> {
        if let TableFactor::NestedJoin { table_with_joins, alias: alias @ Some(_) } = table {
            let (subquery, alias) = (all_of((**table_with_joins).clone()), alias.take());
            *table = TableFactor::Derived { lateral: false, subquery, alias, sample: None };
        }
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<DataFusionError> {
        match self.rewrite_body(&mut query.body) {
            Ok(unselected) => _ = query.order_by.visit(&mut Keys::among(&unselected)),
            Err(error) => return ControlFlow::Break(error),
        }
        query.with.iter_mut().zip(self.ctes.pop()).for_each(|(with, ctes)| with.cte_tables = ctes);
        ControlFlow::Continue(())
    }
}

impl Rewriter<'_> {
    /// Returns the columns whose names no alias hides from `ORDER BY`.
    fn rewrite_body(&mut self, body: &mut SetExpr) -> Result<Vec<Visible>> {
        match body {
            SetExpr::Select(select) if select.from.iter().any(has_using) => self.rewrite_select(select),
            SetExpr::SetOperation { left, right, .. } => {
                self.rewrite_body(left)?;
                self.rewrite_body(right).map(|_| Vec::new())
            }
            _ => Ok(Vec::new()),
        }
    }

    fn rewrite_select(&mut self, select: &mut Select) -> Result<Vec<Visible>> {
        let (mut columns, mut from) = (Vec::new(), std::mem::take(&mut select.from));
        for tables in &mut from {
            columns.extend(self.rewrite_joins(tables)?);
        }
        let mut items = std::mem::take(&mut select.projection);
        _ = select.visit(&mut Keys::among(&columns));
        for mut item in items.drain(..) {
            let mut keys = Keys::among(&columns);
            if let SelectItem::UnnamedExpr(Expr::Identifier(name)) = &item
                && let Some(key) = keys.find(name)
            {
                select.projection.push(key.clone().selected());
                continue;
            }
            _ = item.visit(&mut keys);
            match item {
                SelectItem::Wildcard(options) => select.projection.extend(expand(options, columns.clone())?),
                other => select.projection.push(other),
            }
        }
        select.from = from;
        let is_alias = |name: &str| {
            let names =
                |item: &SelectItem| matches!(item, SelectItem::ExprWithAlias { alias, .. } if alias.value == name);
            select.projection.iter().any(names)
        };
        columns.retain(|column| !is_alias(&column.name));
        Ok(columns)
    }

    fn rewrite_joins(&mut self, tables: &mut TableWithJoins) -> Result<Vec<Visible>> {
        use JoinOperator::*;
        let mut left = self.columns(&mut tables.relation)?;
        for join in &mut tables.joins {
            let (mut right, kind) = (self.columns(&mut join.relation)?, join.join_operator.clone());
            let Some(constraint) = constraint(&mut join.join_operator) else {
                left.extend(right);
                continue;
            };
            let keys: Vec<String> = match &mut *constraint {
                JoinConstraint::Using(names) => names
                    .iter()
                    .map(|name| name.0[0].as_ident().map_or(name.to_string(), |one| one.value.clone()))
                    .collect(),
                JoinConstraint::Natural => {
                    let names = left.iter().map(|column| column.name.clone());
                    names.filter(|name| right.iter().any(|other| other.name == *name)).collect()
                }
                other => {
                    _ = other.visit(&mut Keys::among(&[&left[..], &right].concat()));
                    Vec::new()
                }
            };
            let mut tests = Vec::new();
            for key in &keys {
                let (own, other) = (position(&left, key, "left")?, position(&right, key, "right")?);
                let (a, b) = (left[own].value.clone(), right[other].value.clone());
                tests.push(binary(a.clone(), BinaryOperator::Eq, b.clone()));
                if matches!(kind, RightSemi(_) | RightAnti(_)) {
                    continue;
                }
                right.remove(other);
                left[own].is_key = true;
                left[own].value = match kind {
                    Right(_) | RightOuter(_) => b,
                    FullOuter(_) => parse_expression(&format!("coalesce({a}, {b})"))
                        .map_err(|error| DataFusionError::Plan(error.to_string()))?,
                    _ => a,
                };
            }
            if let Some(test) = tests.into_iter().reduce(|a, b| binary(a, BinaryOperator::And, b)) {
                *constraint = JoinConstraint::On(test);
            }
            match kind {
                LeftSemi(_) | LeftAnti(_) => {}
                RightSemi(_) | RightAnti(_) => left = right,
                _ => left.extend(right),
            }
        }
        Ok(left)
    }

    fn columns(&mut self, table: &mut TableFactor) -> Result<Vec<Visible>> {
        match table {
            TableFactor::NestedJoin { table_with_joins, .. } => return self.rewrite_joins(table_with_joins),
            // Its columns may have no qualifier otherwise.
            TableFactor::Derived { alias: alias @ None, .. } => {
                self.aliases += 1;
                let name = Ident::new(format!("_subquery_{}", self.aliases));
                *alias = Some(TableAlias { explicit: true, name, columns: Vec::new(), at: None });
            }
            _ => {}
        }
        let mut query = all_of(TableWithJoins { relation: table.clone(), joins: Vec::new() });
        query.with.iter_mut().for_each(|with| with.cte_tables = self.ctes.concat());
        let schema = (self.columns_of)(query)?;
        let visible = schema.iter().map(|(table, field)| {
            let value = match table {
                Some(table) => Expr::CompoundIdentifier(vec![quoted(table.table()), quoted(field.name())]),
                None => Expr::Identifier(quoted(field.name())),
            };
            Visible { name: field.name().clone(), value, is_key: false }
        });
        Ok(visible.collect())
    }
}

impl Visible {
    fn selected(self) -> SelectItem {
        match &self.value {
            Expr::CompoundIdentifier(path) if path.last().is_some_and(|name| name.value == self.name) => {
                SelectItem::UnnamedExpr(self.value)
            }
            _ => SelectItem::ExprWithAlias { expr: self.value, alias: quoted(&self.name) },
        }
    }
}

/// Puts the value of each key of `USING` in place of its bare name, but not within subqueries.
struct Keys<'a> {
    columns: &'a [Visible],
    depth: usize,
}

impl<'a> Keys<'a> {
    fn among(columns: &'a [Visible]) -> Self {
        Self { columns, depth: 0 }
    }

    fn find(&self, name: &Ident) -> Option<&'a Visible> {
        let mut named = self.columns.iter().filter(|column| column.name == name.value);
        named.next().filter(|column| column.is_key && named.next().is_none())
    }
}

impl VisitorMut for Keys<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, node: &mut Expr) -> ControlFlow<()> {
        if let (Expr::Identifier(name), 0) = (&node, self.depth)
            && let Some(key) = self.find(name)
        {
            *node = key.value.clone();
        }
        ControlFlow::Continue(())
    }
}

/// The items that `*` stands for.
fn expand(options: WildcardAdditionalOptions, mut columns: Vec<Visible>) -> Result<Vec<SelectItem>> {
    if options.opt_ilike.is_some() || options.opt_rename.is_some() || options.opt_alias.is_some() {
        return not_impl_err!("this option of *");
    }
    let excluded = match options.opt_exclude {
        Some(ExcludeSelectItem::Single(name)) => vec![name],
        Some(ExcludeSelectItem::Multiple(names)) => names,
        None => Vec::new(),
    };
    let excepted =
        options.opt_except.into_iter().flat_map(|own| own.additional_elements.into_iter().chain([own.first_element]));
    for name in excluded.into_iter().chain(excepted.map(Into::into)) {
        let path: Vec<Ident> = name.0.iter().filter_map(|part| Some(quoted(&part.as_ident()?.value))).collect();
        let (count, qualified) = (columns.len(), Expr::CompoundIdentifier(path.clone()));
        columns.retain(|column| column.value != qualified && path != [quoted(&column.name)]);
        if columns.len() == count {
            return plan_err!("`*` has no column `{name}` to leave out");
        }
    }
    for replacement in options.opt_replace.into_iter().flat_map(|own| own.items) {
        let at = position(&columns, &replacement.column_name.value, "result")?;
        columns[at].value = replacement.expr;
    }
    Ok(columns.into_iter().map(Visible::selected).collect())
}

fn position(columns: &[Visible], name: &str, side: &str) -> Result<usize> {
    match Vec::from_iter((0..columns.len()).filter(|&at| columns[at].name == name))[..] {
        [only] => Ok(only),
        [] => plan_err!("a join has no column `{name}` in its {side}"),
        _ => plan_err!("a join has several columns `{name}` in its {side}; join with ON"),
    }
}

fn constraint(operator: &mut JoinOperator) -> Option<&mut JoinConstraint> {
    use JoinOperator::*;
    match operator {
        Join(own) | Inner(own) | Left(own) | LeftOuter(own) | Right(own) | RightOuter(own) | FullOuter(own) => {
            Some(own)
        }
        LeftSemi(own) | LeftAnti(own) | RightSemi(own) | RightAnti(own) => Some(own),
        _ => None,
    }
}

fn has_using(tables: &TableWithJoins) -> bool {
    let is_within = |table: &TableFactor| matches!(table, TableFactor::NestedJoin { table_with_joins, .. } if has_using(table_with_joins));
    let is_using =
        |mut operator| matches!(constraint(&mut operator), Some(JoinConstraint::Using(_) | JoinConstraint::Natural));
    is_within(&tables.relation)
        || tables.joins.iter().any(|join| is_using(join.join_operator.clone()) || is_within(&join.relation))
}

/// `SELECT * FROM` these, after a `WITH` that is empty.
fn all_of(tables: TableWithJoins) -> Box<Query> {
    let mut query = parse_query("WITH t AS (SELECT 1) SELECT * FROM t", |_| {}).expect("it is valid");
    query.with.iter_mut().for_each(|with| with.cte_tables.clear());
    if let SetExpr::Select(select) = &mut *query.body {
        select.from = vec![tables];
    }
    query
}

fn binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    Expr::BinaryOp { left: Box::new(left), op, right: Box::new(right) }
}

fn quoted(name: &str) -> Ident {
    Ident::with_quote('"', name)
}
