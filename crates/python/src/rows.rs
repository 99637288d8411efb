//! Rows that cross between Python and Rust, by Arrow's C stream interface.

use std::{ffi::CStr, fs::File, path::PathBuf, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, NullArray, RecordBatch, RecordBatchIterator, RecordBatchOptions, RecordBatchReader},
    datatypes::{Field, Schema},
    error::ArrowError,
    ffi_stream::{ArrowArrayStreamReader, FFI_ArrowArrayStream},
    ipc::writer::FileWriter,
};
use parquet::arrow::{ProjectionMask, arrow_reader::ParquetRecordBatchReaderBuilder};
use pyo3::{
    prelude::*,
    types::{PyCapsule, PyDict},
};

use crate::{error::invalid, values};

const STREAM: &CStr = c"arrow_array_stream";

/// There is always a batch, so that the columns are known.
#[pyclass(frozen)]
pub struct Rows(pub Vec<RecordBatch>);

fn unreadable(error: impl std::fmt::Display) -> PyErr {
    invalid(format_args!("the rows cannot be read: {error}"))
}

impl Rows {
    fn collect(py: Python, mut reader: impl RecordBatchReader + Send) -> PyResult<Self> {
        let mut batches = Vec::new();
        while let Some(batch) = py.detach(|| reader.next()) {
            py.check_signals()?;
            batches.push(batch.map_err(unreadable)?);
        }
        batches.extend(batches.is_empty().then(|| RecordBatch::new_empty(reader.schema())));
        Ok(Self(batches))
    }

    fn position(&self, name: &str) -> PyResult<usize> {
        self.0[0].schema_ref().index_of(name).map_err(invalid)
    }
}

#[pymethods]
impl Rows {
    /// Reads all of a stream. Its buffers are not copied.
    #[new]
    fn new(source: &Bound<PyAny>) -> PyResult<Self> {
        let capsule = source.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
        let pointer = capsule.pointer_checked(Some(STREAM))?;
        // SAFETY: a capsule of this name holds a stream, and Arrow's protocol lets the consumer move it out.
        #[allow(unsafe_code)]
        let stream = unsafe { FFI_ArrowArrayStream::from_raw(pointer.as_ptr().cast()) };
        Self::collect(source.py(), ArrowArrayStreamReader::try_new(stream).map_err(unreadable)?)
    }

    /// The rows of several streams that have the same columns, in order.
    #[staticmethod]
    fn chained(sources: Vec<Bound<PyAny>>) -> PyResult<Self> {
        let parts = sources.iter().map(Self::new).collect::<PyResult<Vec<_>>>()?;
        Ok(Self(parts.into_iter().flat_map(|rows| rows.0).collect()))
    }

    /// So many rows of no columns.
    #[staticmethod]
    fn blank(count: usize) -> PyResult<Self> {
        let rows = RecordBatchOptions::new().with_row_count(Some(count));
        Ok(Self(vec![RecordBatch::try_new_with_options(Arc::new(Schema::empty()), vec![], &rows).map_err(invalid)?]))
    }

    /// Some columns of a Parquet file, or all.
    #[staticmethod]
    fn read(py: Python, path: PathBuf, names: Option<Vec<String>>) -> PyResult<Self> {
        let builder = ParquetRecordBatchReaderBuilder::try_new(File::open(path)?).map_err(unreadable)?;
        let fields = builder.schema().fields().iter().enumerate();
        let wanted = fields.filter(|(_, field)| names.as_ref().is_none_or(|names| names.contains(field.name())));
        let mask = ProjectionMask::roots(builder.parquet_schema(), wanted.map(|(position, _)| position));
        Self::collect(py, builder.with_projection(mask).with_batch_size(1 << 16).build().map_err(unreadable)?)
    }

    /// As an Arrow file.
    fn write(&self, py: Python, path: PathBuf) -> PyResult<()> {
        let write = || -> Result<(), ArrowError> {
            let mut writer = FileWriter::try_new_buffered(File::create(path)?, self.0[0].schema_ref())?;
            self.0.iter().try_for_each(|batch| writer.write(batch))?;
            writer.finish()
        };
        py.detach(write).map_err(invalid)
    }

    /// With more columns after its own. Each is a list, the bytes of doubles, or None for one that is not read.
    fn with_columns(&self, columns: &Bound<PyDict>) -> PyResult<Self> {
        let (schema, count) = (self.0[0].schema(), self.__len__());
        let (mut fields, mut added) = (schema.fields().to_vec(), Vec::new());
        for (name, values) in columns {
            let array: ArrayRef =
                if values.is_none() { Arc::new(NullArray::new(count)) } else { values::array(&values)? };
            if array.len() != count {
                return Err(invalid(format_args!(
                    "column `{name}` has {} values, and there are {count} rows",
                    array.len()
                )));
            }
            fields.push(Arc::new(Field::new(name.extract::<String>()?, array.data_type().clone(), true)));
            added.push(array);
        }
        let (schema, mut start) = (Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone())), 0);
        let widen = |batch: &RecordBatch| {
            let rows = batch.num_rows();
            let columns =
                batch.columns().iter().cloned().chain(added.iter().map(|array| array.slice(start, rows))).collect();
            start += rows;
            RecordBatch::try_new_with_options(
                schema.clone(),
                columns,
                &RecordBatchOptions::new().with_row_count(Some(rows)),
            )
        };
        Ok(Self(self.0.iter().map(widen).collect::<Result<_, _>>().map_err(invalid)?))
    }

    fn select(&self, names: Vec<String>) -> PyResult<Self> {
        let positions = names.iter().map(|name| self.position(name)).collect::<PyResult<Vec<_>>>()?;
        Ok(Self(self.0.iter().map(|batch| batch.project(&positions)).collect::<Result<_, _>>().map_err(invalid)?))
    }

    /// A column that a model added: doubles as a `bytearray` with NaN for null, and the rest as a list.
    fn column<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
        let position = self.position(name)?;
        values::to_python(py, &Vec::from_iter(self.0.iter().map(|batch| batch.column(position))))
    }

    #[getter]
    fn names(&self) -> Vec<String> {
        self.0[0].schema_ref().fields().iter().map(|field| field.name().clone()).collect()
    }

    fn __len__(&self) -> usize {
        self.0.iter().map(RecordBatch::num_rows).sum()
    }

    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Py<PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        // The protocol lets a producer keep its own.
        drop(requested_schema);
        let reader = RecordBatchIterator::new(self.0.clone().into_iter().map(Ok), self.0[0].schema());
        PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(reader)), STREAM)
    }
}
