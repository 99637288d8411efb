//! A job's input as one DataFusion table, whatever its files' formats.

use std::{
    fmt,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
};

use arrow::{
    array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions, UInt64Array},
    compute::{filter, filter_record_batch},
    datatypes::{DataType, Field, Int64Type, Schema, SchemaRef, UInt64Type},
};
use async_trait::async_trait;
use datafusion::{
    catalog::{Session, TableProvider},
    common::{Statistics, tree_node::TreeNodeRecursion},
    datasource::{
        TableType,
        source::{DataSource, DataSourceExec},
    },
    error::Result as PlanResult,
    execution::{SendableRecordBatchStream, TaskContext, TryEmitter, async_try_stream},
    logical_expr::{Expr, TableProviderFilterPushDown},
    physical_expr::{EquivalenceProperties, Partitioning, PhysicalExpr, projection::ProjectionExprs},
    physical_plan::{DisplayFormatType, stream::RecordBatchStreamAdapter},
};
use futures::{StreamExt, TryStreamExt};
use levelset_store::{
    Error, Result,
    read::{Chunk, Footers, Opened, Wanted, rows_that_fit},
};

use super::{
    form::{Form, TableColumn},
    parquet,
    pruning::Pruning,
};
use crate::{
    error::to_datafusion,
    exec::{
        node::{Batches, Plan},
        read_ahead::ReadAhead,
    },
};

/// Gives a part of a query's result, from its number and how many rows it has.
pub(crate) type Computer = Arc<dyn Fn(usize, u64) -> Batches + Send + Sync>;

/// The table has one partition for each chunk. Its first columns are the input's, as SQL sees them. Then come the
/// same columns in each other [`Form`], and last each row's number within its file.
#[derive(Clone)]
pub(crate) struct InputTable {
    /// The input's own columns.
    pub stored: SchemaRef,
    pub chunks: Arc<[Chunk]>,
    pub footers: Arc<Footers>,
    schema: SchemaRef,
    rows_read: Arc<AtomicU64>,
    /// Set if the chunks are the parts of a query's result.
    computer: Option<Computer>,
}

impl InputTable {
    /// `rows_read` counts the rows that scans decode.
    pub fn new(stored: SchemaRef, chunks: Arc<[Chunk]>, footers: Arc<Footers>, rows_read: Arc<AtomicU64>) -> Self {
        let forms = Form::ALL.into_iter().flat_map(|form| stored.fields().iter().map(move |field| form.field(field)));
        let fields: Vec<Field> = forms.chain([Field::new(":row", DataType::UInt64, false)]).collect();
        Self { schema: Arc::new(Schema::new(fields)), stored, chunks, footers, rows_read, computer: None }
    }

    pub fn computed_by(self, computer: Computer) -> Self {
        Self { computer: Some(computer), ..self }
    }

    pub fn position(&self, column: TableColumn) -> usize {
        column.form as usize * self.stored.fields().len() + column.index
    }

    pub fn row_number_position(&self) -> usize {
        self.schema.fields().len() - 1
    }

    /// None for the row number.
    fn column_at(&self, position: usize) -> Option<TableColumn> {
        let width = self.stored.fields().len();
        Some(TableColumn { form: *Form::ALL.get(position.checked_div(width)?)?, index: position % width })
    }
}

/// How many rows the scans under a plan have, before any filter.
pub(crate) fn rows_scanned(plan: &Plan) -> u64 {
    match plan.downcast_ref::<DataSourceExec>().and_then(|scan| scan.data_source().downcast_ref::<ChunkSource>()) {
        Some(source) => source.0.table.chunks.iter().map(Chunk::live_rows).sum(),
        None => plan.children().into_iter().map(rows_scanned).sum(),
    }
}

/// The scan at the bottom of a pass's plan, if it has one.
pub(crate) fn scan_of(plan: &Plan) -> Option<ChunkSource> {
    match plan.downcast_ref::<DataSourceExec>() {
        Some(scan) => scan.data_source().downcast_ref::<ChunkSource>().cloned(),
        None => scan_of(plan.children().first()?),
    }
}

impl fmt::Debug for InputTable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "chunks={}, rows={}", self.chunks.len(), self.chunks.iter().map(|chunk| chunk.rows).sum::<u64>())
    }
}

#[async_trait]
impl TableProvider for InputTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> PlanResult<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> PlanResult<Plan> {
        let projection = projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let mut wanted: Vec<Wanted> = Vec::new();
        let mut places = std::collections::HashMap::new();
        let mut place = |column: TableColumn| {
            let at = *places.entry(column.index).or_insert_with(|| {
                wanted.push(Wanted { name: self.stored.field(column.index).name().clone(), keep_dictionary: false });
                wanted.len() - 1
            });
            wanted[at].keep_dictionary |= column.form == Form::Category;
            (column, at)
        };
        let columns = projection.iter().map(|&position| self.column_at(position).map(&mut place)).collect();
        Ok(DataSourceExec::from_data_source(ChunkSource(Arc::new(Projected {
            table: self.clone(),
            schema: Arc::new(self.schema.project(&projection)?),
            pruning: Pruning::new(filters, &self.schema, state)?,
            columns,
            wanted,
            ahead: ReadAhead::default(),
            room: OnceLock::new(),
            fetched_bytes: AtomicU64::new(0),
        }))))
    }
}

/// Reads a chunk in its file's own types, and gives its columns in the forms that were asked for.
#[derive(Clone)]
pub(crate) struct ChunkSource(Arc<Projected>);

/// A chunk is worked through in about a third of the time that an object store takes to give it.
const CHUNKS_AHEAD: usize = 8;

impl ChunkSource {
    /// What a thread holds at once to read these chunks, where that is much.
    pub fn thread_bytes(&self, chunks: &[u32], buffer_bytes: usize) -> usize {
        let chunks = chunks.iter().filter_map(|&chunk| self.0.table.chunks.get(chunk as usize));
        let bytes = |chunk: &Chunk| {
            chunk.large_read_bytes(&self.0.wanted) as usize + if chunk.is_remote_parquet() { buffer_bytes } else { 0 }
        };
        chunks.map(bytes).max().unwrap_or(0)
    }

    /// Says which chunks will be read, by how many threads, and how much each may hold of those to come.
    pub fn read_ahead(&self, chunks: &[u32], threads: usize, buffer_bytes: usize) {
        let is_remote = |&chunk: &usize| self.0.table.chunks.get(chunk).is_some_and(Chunk::is_remote_parquet);
        self.0.ahead.expect(chunks.iter().map(|&chunk| chunk as usize).filter(is_remote));
        _ = self.0.room.set((threads, buffer_bytes as u64));
    }
}

struct Projected {
    table: InputTable,
    schema: SchemaRef,
    /// For each field, its column and that column's place in `wanted`. None is the row number.
    columns: Vec<Option<(TableColumn, usize)>>,
    wanted: Vec<Wanted>,
    pruning: Pruning,
    ahead: ReadAhead<Opened>,
    /// The threads of the pass, and the bytes that each may read ahead. Without it, nothing is.
    room: OnceLock<(usize, u64)>,
    /// Of the largest chunk that has been read ahead.
    fetched_bytes: AtomicU64,
}

impl Projected {
    async fn open(self: &Arc<Self>, position: usize) -> Result<Opened> {
        let chunk = &self.table.chunks[position];
        let Some(&(threads, buffer_bytes)) = self.room.get().filter(|_| chunk.is_remote_parquet()) else {
            return chunk.open(&self.wanted, &self.table.footers);
        };
        let source = self.clone();
        let fetch = move |position: usize| {
            let Self { table, wanted, pruning, fetched_bytes, .. } = &*source;
            let mut opened = table.chunks[position].open(wanted, &table.footers)?;
            // Row groups that may yet be skipped are left to the decoder, as are those of a large chunk.
            if let Opened::Parquet(stored) = &mut opened
                && stored.stored_bytes() <= buffer_bytes / 2
                && pruning.for_chunk(stored).is_none()
                && !pruning.rules_out(&table.chunks[position], stored)
            {
                fetched_bytes.fetch_max(stored.stored_bytes(), Ordering::Relaxed);
                stored.fetch()?;
            }
            Ok(opened)
        };
        let fitting = buffer_bytes.checked_div(self.fetched_bytes.load(Ordering::Relaxed)).unwrap_or(2);
        self.ahead.get(position, threads * CHUNKS_AHEAD.min(fitting as usize), fetch).await
    }

    async fn read(
        self: &Arc<Self>,
        position: usize,
        context: Arc<TaskContext>,
        mut output: TryEmitter<RecordBatch, Error>,
    ) -> Result<()> {
        let chunk = &self.table.chunks[position];
        let (mut batches, is_pruned) = match self.open(position).await? {
            Opened::Parquet(stored) if self.pruning.rules_out(chunk, &stored) => return Ok(()),
            Opened::Parquet(stored) => {
                let predicate = self.pruning.for_chunk(&stored);
                let is_pruned = predicate.is_some();
                (parquet::read(stored, predicate, context)?, is_pruned)
            }
            Opened::Batches(batches) => (futures::stream::iter(batches).boxed(), false),
            Opened::Computed(part) => {
                let computer = self.table.computer.as_ref().ok_or_else(|| Error::bug("the job has no query"))?;
                (computer(part, chunk.rows), false)
            }
        };
        let mut rows_read = 0;
        while let Some(whole) = batches.try_next().await? {
            let mut start = 0;
            while start < whole.num_rows() {
                let batch = whole.slice(start, rows_that_fit(&whole, start));
                start += batch.num_rows();
                let (first, rows) = (chunk.first_row + rows_read, batch.num_rows() as u64);
                let numbers = match batch.columns().last().filter(|_| is_pruned) {
                    Some(within) => {
                        within.as_primitive::<Int64Type>().unary::<_, UInt64Type>(|row| chunk.first_row + row as u64)
                    }
                    None => UInt64Array::from(Vec::from_iter(first..first + rows)),
                };
                rows_read += rows;
                self.table.rows_read.fetch_add(rows, Ordering::Relaxed);
                let (batch, numbers) = without_deleted(chunk, batch, numbers)?;
                output.emit(self.convert(chunk, &batch, numbers)?).await;
            }
        }
        if is_pruned { Ok(()) } else { chunk.check_rows(rows_read) }
    }

    fn convert(&self, chunk: &Chunk, batch: &RecordBatch, numbers: ArrayRef) -> Result<RecordBatch> {
        let stored: Vec<ArrayRef> = self.wanted.iter().map(|wanted| chunk.column(batch, wanted)).collect();
        let convert = |column: &Option<(TableColumn, usize)>| {
            let Some((TableColumn { form, index }, at)) = *column else { return Ok(numbers.clone()) };
            let field = self.table.stored.field(index);
            let converted = form.convert(&stored[at], field, chunk.decimal_commas());
            converted.map_err(|error| error.at(format_args!("column `{}`", field.name())))
        };
        let columns = self.columns.iter().map(convert).collect::<Result<_>>()?;
        let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), columns, &rows)?)
    }
}

/// The rows that the chunk's table still has, and their numbers.
fn without_deleted(chunk: &Chunk, batch: RecordBatch, numbers: UInt64Array) -> Result<(RecordBatch, ArrayRef)> {
    if chunk.file.deleted.is_empty() {
        return Ok((batch, Arc::new(numbers)));
    }
    let survivors = chunk.file.deleted.survivors(numbers.values());
    Ok((filter_record_batch(&batch, &survivors)?, filter(&numbers, &survivors)?))
}

impl fmt::Debug for ChunkSource {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let names: Vec<&str> = self.0.schema.fields().iter().map(|field| field.name().as_str()).collect();
        write!(f, "{:?}, projection=[{}]{}", self.0.table, names.join(", "), self.0.pruning)
    }
}

impl DataSource for ChunkSource {
    fn open(&self, partition: usize, context: Arc<TaskContext>) -> PlanResult<SendableRecordBatchStream> {
        let source = self.0.clone();
        let batches = async_try_stream(move |output| async move {
            let Some(chunk) = source.table.chunks.get(partition) else { return Ok(()) };
            source.read(partition, context, output).await.map_err(|error| error.at(&chunk.file.entry.location))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.0.schema.clone(), batches.map_err(to_datafusion))))
    }

    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self:?}")
    }

    fn output_partitioning(&self) -> Partitioning {
        // A source without rows has no chunk, and a plan must have a partition.
        Partitioning::UnknownPartitioning(self.0.table.chunks.len().max(1))
    }

    fn eq_properties(&self) -> EquivalenceProperties {
        EquivalenceProperties::new(self.0.schema.clone())
    }

    fn partition_statistics(&self, _: Option<usize>) -> PlanResult<Arc<Statistics>> {
        Ok(Arc::new(Statistics::new_unknown(&self.0.schema)))
    }

    fn with_fetch(&self, _: Option<usize>) -> Option<Arc<dyn DataSource>> {
        None
    }

    fn fetch(&self) -> Option<usize> {
        None
    }

    fn try_swapping_with_projection(&self, _: &ProjectionExprs) -> PlanResult<Option<Arc<dyn DataSource>>> {
        Ok(None)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> PlanResult<TreeNodeRecursion>,
    ) -> PlanResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }
}
