//! The statement as steps, each of which adds working columns to those before it.

use crate::{Dialect, ExportError, Options, Result, names};

/// PostgreSQL's limit on the entries of a target list.
const POSTGRES_COLUMNS: usize = 1664;

struct Definition {
    name: String,
    sql: String,
}

pub(crate) struct Query<'a> {
    pub options: &'a Options,
    pub dialect: Dialect,
    /// Whether a result depends on the session's, should a column have one.
    pub needs_time_zone: bool,
    table: String,
    /// The first step, which alone may name the table's own columns.
    reads: Vec<Definition>,
    read_names: Vec<String>,
    steps: Vec<Vec<Definition>>,
}

impl<'a> Query<'a> {
    pub fn new(options: &'a Options) -> Result<Self> {
        let table =
            names::table(&options.table, options.dialect).map_err(|error| error.at("--table", &options.table))?;
        Ok(Self {
            options,
            dialect: options.dialect,
            needs_time_zone: false,
            table,
            reads: vec![],
            read_names: vec![],
            steps: vec![vec![]],
        })
    }

    /// A working column that holds a column of the table, converted.
    pub fn read(&mut self, parts: &[&str], convert: fn(Dialect, &str) -> String) -> Result<String> {
        let sql = convert(self.dialect, &names::column(parts, self.options)?);
        let position = self.reads.iter().position(|read| read.sql == sql).unwrap_or_else(|| {
            self.reads.push(Definition { name: format!("_ls_read{}", self.reads.len()), sql });
            self.read_names.push(parts.join("."));
            self.reads.len() - 1
        });
        Ok(self.reads[position].name.clone())
    }

    /// Adds a working column to the current step, and returns its name. Only later steps can use it.
    pub fn define(&mut self, name: String, sql: String) -> String {
        self.steps.last_mut().expect("there is always a current step").push(Definition { name: name.clone(), sql });
        name
    }

    pub fn next_step(&mut self) {
        self.steps.push(Vec::new());
    }

    pub fn step_count(&self) -> usize {
        self.filled_steps().count()
    }

    fn filled_steps(&self) -> impl Iterator<Item = &Vec<Definition>> {
        std::iter::once(&self.reads).chain(&self.steps).filter(|step| !step.is_empty())
    }

    /// The table's own columns, and then these.
    pub fn render(&self, outputs: &[String], expressions: &[String]) -> Result<String> {
        let working: Vec<&str> = self.filled_steps().flatten().map(|definition| definition.name.as_str()).collect();
        self.check_names(outputs, working.len())?;
        let named =
            |(name, sql): (&String, &String)| Ok(format!("\n  {sql} AS {}", names::output(name, self.dialect)?));
        let added = outputs.iter().zip(expressions).map(named).collect::<Result<Vec<_>>>()?.join(",");
        let (table, steps, last) = (&self.table, self.with_clause(), self.step_count());
        let own = match self.dialect {
            // It cannot leave columns out of `*`, so the working ones stay in a subquery.
            Dialect::Postgres => {
                return Ok(format!(
                    "SELECT _ls_table.*, _ls_added.*\nFROM {table} AS _ls_table\nCROSS JOIN LATERAL (\n{steps}\n\
                     SELECT{added}\nFROM _ls_step{last}\nOFFSET 0\n) AS _ls_added\n"
                ));
            }
            Dialect::Spark => "_ls_row.*".to_owned(),
            Dialect::BigQuery => format!("* EXCEPT ({})", working.join(", ")),
            Dialect::DuckDb | Dialect::Snowflake => format!("* EXCLUDE ({})", working.join(", ")),
        };
        Ok(format!("{steps}\nSELECT\n  {own},{added}\nFROM _ls_step{last}\n"))
    }

    fn with_clause(&self) -> String {
        let step = |(before, definitions): (usize, &Vec<Definition>)| {
            let list: Vec<_> =
                definitions.iter().map(|Definition { name, sql }| format!("\n  {sql} AS {name}")).collect();
            let (kept, source) = match (before, self.dialect) {
                (0, Dialect::Postgres) => ("", String::new()),
                // Spark 3 cannot leave columns out of `*` either.
                (0, Dialect::Spark) => (" struct(*) AS _ls_row,", format!("\nFROM {} AS _ls_table", self.table)),
                (0, _) => (" *,", format!("\nFROM {} AS _ls_table", self.table)),
                _ => (" *,", format!("\nFROM _ls_step{before}")),
            };
            // Without it PostgreSQL pastes each step into the next, and the expression grows exponentially.
            let fence = if self.dialect == Dialect::Postgres { "\nOFFSET 0" } else { "" };
            format!("_ls_step{} AS (SELECT{kept}{}{source}{fence})", before + 1, list.join(","))
        };
        format!("WITH {}", self.filled_steps().enumerate().map(step).collect::<Vec<_>>().join(",\n"))
    }

    fn check_names(&self, outputs: &[String], working: usize) -> Result<()> {
        let known = || self.read_names.iter().chain(&self.options.columns);
        if let Some(clash) = known().find(|name| outputs.iter().any(|output| output.eq_ignore_ascii_case(name))) {
            return Err(ExportError(format!("the table already has a column `{clash}`; give --output-prefix")));
        }
        if let Some(clash) = known().chain(outputs).find(|name| name.to_lowercase().starts_with("_ls")) {
            return Err(ExportError(format!("names that start with _ls are the SQL's own; rename `{clash}`")));
        }
        if self.dialect == Dialect::Postgres && working > POSTGRES_COLUMNS {
            return Err(ExportError(format!(
                "the SQL needs {working} working columns, and PostgreSQL's limit is {POSTGRES_COLUMNS}; use fewer groups or classes"
            )));
        }
        Ok(())
    }
}
