//! The start of every job: the input surveyed, cut into chunks, and made one table.

use std::{
    sync::Arc,
    time::{SystemTime, UNIX_EPOCH},
};

use levelset_store::{
    Error, InputFile, MappedColumn, Result, Table, WireSchema,
    read::{Begun, Chunk, Survey},
};

use crate::{
    aggregate::{
        job::Update,
        query::ComputeQuery,
        survey::{SurveyFiles, SurveyPieces},
    },
    query::plan::{QuerySpec, SourceSpec},
    run::{driver::Driver, runner::Runner},
    scan::options::SourceOptions,
};

pub(crate) struct Source {
    pub table: Table,
    pub chunks: Arc<[Chunk]>,
}

impl Source {
    /// Surveys the files, computes the query if there is one, and returns the driver of a job that has their table.
    pub fn open<'a>(options: &SourceOptions, files: &[InputFile], runner: &'a Runner) -> Result<(Self, Driver<'a>)> {
        Self::open_unless_empty(options, files, runner)?.ok_or_else(|| Error::invalid("there are no rows in the input"))
    }

    /// The same, or None if the files have no rows.
    pub fn open_unless_empty<'a>(
        options: &SourceOptions,
        files: &[InputFile],
        runner: &'a Runner,
    ) -> Result<Option<(Self, Driver<'a>)>> {
        let mut driver = Driver::new(runner, options.is_local());
        let source = match (&options.batches, &options.query) {
            (Some(batches), _) => Self::of(files, &[Survey::of_batches(batches)?]),
            (None, Some(sql)) => Self::compute(sql, options, files, &mut driver, runner)?,
            (None, None) => Self::survey(files, &mut driver)?,
        };
        if source.chunks.is_empty() {
            return Ok(None);
        }
        driver.push(Update::Table(WireSchema(source.table.schema.clone()), source.chunks.clone()))?;
        Ok(Some((source, driver)))
    }

    /// The rows of all files, before `--where`.
    pub fn rows(&self) -> u64 {
        self.chunks.iter().map(Chunk::live_rows).sum()
    }

    fn of(files: &[InputFile], surveys: &[Survey]) -> Self {
        for (file, survey) in files.iter().zip(surveys) {
            survey.warning().inspect(|warning| tracing::warn!("{}: {warning}", file.entry.location));
        }
        let chunks = files.iter().zip(surveys).flat_map(|(file, survey)| survey.chunks(file)).collect();
        Self { table: Table::new(files, surveys), chunks }
    }

    fn survey(files: &[InputFile], driver: &mut Driver) -> Result<Self> {
        driver.push(Update::Files(files.into(), mapping(files)))?;
        let size = |file: usize| files[file].entry.size;
        let (mut surveys, mut cut, mut whole) = (Vec::with_capacity(files.len()), Vec::new(), Vec::new());
        for (file, begun) in
            driver.run_items("opening files", SurveyFiles::All, (0..files.len()).map(size).collect())?
        {
            match begun {
                Begun::Done(survey) => surveys.push((file, survey)),
                Begun::Cut(pieces) => cut.push((file, pieces)),
            }
        }
        if !cut.is_empty() {
            let sizes = cut.iter().flat_map(|(_, pieces)| pieces.sizes()).collect();
            let mut tallies = driver.run_items("reading text", SurveyPieces(cut.clone()), sizes)?;
            for (file, pieces) in cut {
                match tallies.remove(&file).flatten() {
                    Some(tally) => surveys.push((file, Survey::of_pieces(pieces, tally))),
                    None => whole.push(file),
                }
            }
        }
        if !whole.is_empty() {
            let sizes = whole.iter().copied().map(size).collect();
            for (file, begun) in driver.run_items("reading text", SurveyFiles::Whole(whole), sizes)? {
                let Begun::Done(survey) = begun else { return Err(Error::bug("a file was cut up twice")) };
                surveys.push((file, survey));
            }
        }
        surveys.sort_by_key(|(file, _)| *file);
        Ok(Self::of(files, &Vec::from_iter(surveys.into_iter().map(|(_, survey)| survey))))
    }

    fn compute(
        sql: &str,
        options: &SourceOptions,
        files: &[InputFile],
        driver: &mut Driver,
        runner: &Runner,
    ) -> Result<Self> {
        let (mut tables, mut sources) = (Vec::new(), Vec::new());
        for files in files.chunk_by(|a, b| a.source == b.source) {
            let (Self { table, chunks }, name) =
                (Self::survey(files, driver)?, options.source[files[0].source].0.clone());
            sources.push(SourceSpec {
                name,
                schema: WireSchema(table.schema.clone()),
                chunks,
                mapping: mapping(files),
            });
            tables.push(table);
        }
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64;
        driver.push(Update::Query(QuerySpec { sql: sql.to_owned(), now, sources }))?;
        let query = driver.job.query()?.clone();
        let column =
            |&(source, at): &(usize, usize)| (&tables[source], tables[source].schema.field(at).name().as_str());
        let copied: Vec<Vec<_>> = query.lineage.copied.iter().map(|own| own.iter().map(column).collect()).collect();
        let check = || {
            copied.iter().flatten().try_for_each(|(table, name)| table.check_copyable(name))?;
            query.lineage.used.iter().map(column).try_for_each(|(table, name)| table.check_usable(name, false))
        };
        check().map_err(|error| error.at("--query"))?;
        if runner.explained.is_some() {
            return Err(runner.end_with_plan(query.describe()));
        }
        let (parts, joins) =
            driver.run_items("computing the query", ComputeQuery, vec![1; query.part_count()].into())?;
        let chunks = parts.into_iter().map(|(part, rows)| Chunk::computed(part, rows)).collect();
        let source = Self { table: Table::derived(query.schema.clone(), &copied), chunks };
        let summary = query.summary(source.rows(), &joins);
        if summary.rows == 0 {
            return Err(Error::invalid(
                format!("there are no rows: --query gave none. {}", summary.notes.join(" ")).trim_end(),
            ));
        }
        _ = runner.query.set(summary);
        Ok(source)
    }
}

fn mapping(files: &[InputFile]) -> Option<Arc<[MappedColumn]>> {
    Some(files.first()?.declared.as_ref()?.mapping.clone())
}
