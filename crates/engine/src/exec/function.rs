//! Any mergeable result as a DataFusion aggregate function, and the aggregate stages that run it.

use std::{
    fmt,
    hash::{Hash, Hasher},
    sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError},
};

use arrow::{
    array::{ArrayRef, AsArray, LargeBinaryArray, RecordBatch, UInt64Array},
    buffer::OffsetBuffer,
    datatypes::{DataType, Field, FieldRef, Schema, SchemaRef, UInt64Type},
};
use datafusion::{
    common::ScalarValue,
    error::Result as PlanResult,
    logical_expr::{
        Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility,
        function::{AccumulatorArgs, StateFieldsArgs},
    },
    physical_expr::{PhysicalExpr, aggregate::AggregateExprBuilder, expressions::Column},
    physical_plan::{
        aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy},
        coalesce_partitions::CoalescePartitionsExec,
    },
};
use levelset_store::{Error, Result};
use serde::{Serialize, de::DeserializeOwned};

use super::{node::Plan, wire};
use crate::error::{from_datafusion, to_datafusion};

/// A partial result between two stages. One that crosses the network is `bytes`. Within a process it is a `handle`,
/// since tables of sums run to many megabytes, and would be written and read again for each thread.
pub(crate) static STATE_SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
    let fields = [("handle", DataType::UInt64), ("bytes", DataType::LargeBinary)];
    Arc::new(Schema::new(fields.map(|(name, data_type)| Field::new(name, data_type, true)).to_vec()))
});

/// How the results for two sets of rows make the result for both, in any order and to the same bytes.
pub(crate) trait Merge: 'static {
    type Partial: Serialize + DeserializeOwned + Send + 'static;

    fn merge(partial: &mut Self::Partial, other: Self::Partial);

    /// Tidies a result before it leaves a worker, or is returned.
    fn settle(_partial: &mut Self::Partial) {}
}

type Update<P> = dyn Fn(&mut P, &[ArrayRef]) + Send + Sync;

/// How batches add to a result.
pub(crate) struct Accumulate<P> {
    /// The result for no rows.
    pub empty: Box<dyn Fn() -> P + Send + Sync>,
    /// Adds the columns of one batch.
    pub update: Box<Update<P>>,
}

/// The aggregate stages of one pass in one process.
pub(crate) struct Stages<M: Merge> {
    name: String,
    /// A handle is a position here.
    results: Arc<Mutex<Vec<Option<M::Partial>>>>,
}

/// A partial result that came from a worker, as a row for [`Stages::finish`].
pub fn state_batch(bytes: Vec<u8>) -> Result<RecordBatch> {
    let bytes = LargeBinaryArray::try_new(OffsetBuffer::from_lengths([bytes.len()]), bytes.into(), None)?;
    Ok(RecordBatch::try_new(STATE_SCHEMA.clone(), vec![Arc::new(UInt64Array::new_null(1)), Arc::new(bytes)])?)
}

impl<M: Merge> Stages<M> {
    pub fn new(name: String) -> Self {
        Self { name, results: Arc::default() }
    }

    /// One partial result for each partition of the input, gathered in one partition.
    pub fn partial(&self, input: Plan, accumulate: Accumulate<M::Partial>) -> Result<Plan> {
        let partial = self.stage(AggregateMode::Partial, input, Some(Arc::new(accumulate)))?;
        Ok(Arc::new(CoalescePartitionsExec::new(partial)))
    }

    /// Merges partial results into one that is fit to send.
    pub fn reduce(&self, partials: Plan) -> Result<Plan> {
        self.stage(AggregateMode::PartialReduce, partials, None)
    }

    /// Merges partial results into the one that [`Self::result`] returns.
    pub fn finish(&self, partials: Plan) -> Result<Plan> {
        self.stage(AggregateMode::Final, partials, None)
    }

    /// `output` is the batch that the final stage gave.
    pub fn result(&self, output: &RecordBatch) -> Result<M::Partial> {
        self.take(output.column(0).as_primitive::<UInt64Type>().value(0))
    }

    fn stage(&self, mode: AggregateMode, input: Plan, accumulate: Option<Arc<Accumulate<M::Partial>>>) -> Result<Plan> {
        let schema = input.schema();
        let column = |(at, field): (usize, &FieldRef)| Arc::new(Column::new(field.name(), at)) as Arc<dyn PhysicalExpr>;
        let signature = Signature::variadic_any(Volatility::Volatile);
        let function = AggregateUDF::new_from_impl(Function { stages: self.clone(), mode, accumulate, signature });
        let call =
            AggregateExprBuilder::new(Arc::new(function), schema.fields().iter().enumerate().map(column).collect());
        let call = call.schema(schema.clone()).alias(&self.name).build().map_err(from_datafusion)?;
        let stage =
            AggregateExec::try_new(mode, PhysicalGroupBy::default(), vec![Arc::new(call)], vec![None], input, schema);
        Ok(Arc::new(stage.map_err(from_datafusion)?))
    }

    fn results(&self) -> MutexGuard<'_, Vec<Option<M::Partial>>> {
        self.results.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn keep(&self, partial: M::Partial) -> ScalarValue {
        let mut results = self.results();
        results.push(Some(partial));
        ScalarValue::UInt64(Some(results.len() as u64 - 1))
    }

    fn take(&self, handle: u64) -> Result<M::Partial> {
        let partial = self.results().get_mut(handle as usize).and_then(Option::take);
        partial.ok_or_else(|| Error::bug("a partial result was merged twice"))
    }
}

impl<M: Merge> Clone for Stages<M> {
    fn clone(&self) -> Self {
        Self { name: self.name.clone(), results: self.results.clone() }
    }
}

/// The aggregate function of one stage.
struct Function<M: Merge> {
    stages: Stages<M>,
    mode: AggregateMode,
    /// None in the stages that only merge.
    accumulate: Option<Arc<Accumulate<M::Partial>>>,
    signature: Signature,
}

impl<M: Merge> AggregateUDFImpl for Function<M> {
    fn name(&self) -> &str {
        &self.stages.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> PlanResult<DataType> {
        Ok(DataType::UInt64)
    }

    fn state_fields(&self, _: StateFieldsArgs) -> PlanResult<Vec<FieldRef>> {
        Ok(STATE_SCHEMA.fields().to_vec())
    }

    fn accumulator(&self, _: AccumulatorArgs) -> PlanResult<Box<dyn Accumulator>> {
        let (stages, accumulate) = (self.stages.clone(), self.accumulate.clone());
        Ok(Box::new(Running { stages, mode: self.mode, accumulate, partial: Mutex::new(None) }))
    }
}

/// One partition's result so far.
struct Running<M: Merge> {
    stages: Stages<M>,
    mode: AggregateMode,
    accumulate: Option<Arc<Accumulate<M::Partial>>>,
    /// Never contended; DataFusion wants accumulators to be `Sync`.
    partial: Mutex<Option<M::Partial>>,
}

impl<M: Merge> Running<M> {
    fn slot(&mut self) -> &mut Option<M::Partial> {
        self.partial.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    fn finish(&mut self) -> PlanResult<M::Partial> {
        let partial = self.slot().take().or_else(|| self.accumulate.as_ref().map(|accumulate| (accumulate.empty)()));
        let mut partial = partial.ok_or_else(|| to_datafusion(Error::bug("a pass gave no partial result")))?;
        if self.mode != AggregateMode::Partial {
            M::settle(&mut partial);
        }
        Ok(partial)
    }
}

impl<M: Merge> Accumulator for Running<M> {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> PlanResult<()> {
        let accumulate = self.accumulate.clone().expect("only the partial stage is given rows");
        (accumulate.update)(self.slot().get_or_insert_with(&accumulate.empty), columns);
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> PlanResult<()> {
        for (handle, bytes) in states[0].as_primitive::<UInt64Type>().iter().zip(states[1].as_binary::<i64>()) {
            let other =
                handle.map_or_else(|| wire::decode(bytes.unwrap_or_default()), |handle| self.stages.take(handle));
            match (other.map_err(to_datafusion)?, self.slot()) {
                (other, Some(partial)) => M::merge(partial, other),
                (first, empty) => *empty = Some(first),
            }
        }
        Ok(())
    }

    fn state(&mut self) -> PlanResult<Vec<ScalarValue>> {
        let partial = self.finish()?;
        Ok(match self.mode {
            AggregateMode::PartialReduce => {
                vec![ScalarValue::UInt64(None), ScalarValue::LargeBinary(Some(wire::encode(&partial)))]
            }
            _ => vec![self.stages.keep(partial), ScalarValue::LargeBinary(None)],
        })
    }

    fn evaluate(&mut self) -> PlanResult<ScalarValue> {
        self.finish().map(|partial| self.stages.keep(partial))
    }

    /// A result cannot spill, so it is not taken from the pool, which would refuse it. Each thread has an allowance.
    fn size(&self) -> usize {
        size_of::<Self>()
    }
}

impl<M: Merge> fmt::Debug for Function<M> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.stages.name)
    }
}

impl<M: Merge> fmt::Debug for Running<M> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.stages.name)
    }
}

impl<M: Merge> PartialEq for Function<M> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.stages.results, &other.stages.results) && self.mode == other.mode
    }
}

impl<M: Merge> Eq for Function<M> {}

impl<M: Merge> Hash for Function<M> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.stages.name.hash(state);
    }
}
