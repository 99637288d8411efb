//! Listing and reading input, and committing output, on disk or in an object store.
//!
//! Each module builds on those before it: `object` moves bytes, `format` decodes one file, `table` makes one table of
//! many files, and `output` publishes one.
//!
//! This crate knows no statistics. It is a part of the `levelset` program, not a stable API.

mod error;
mod format;
mod object;
mod output;
mod table;

pub use error::{Error, ErrorKind, Result};
pub use format::{extension_types::ExtensionType, mapping::MappedColumn, values, wire_schema::WireSchema};
pub use object::{
    connections::{Connections, Entered, concurrently},
    location::{Entry, Location},
};
pub use output::{
    commit::Output,
    copy_column_chunks::ColumnChunkCopier,
    parts::{Part, PartFormat, PartWriter},
    places::Places,
    replace_partitions::PartitionCounts,
};
pub use table::{
    deleted::DeletedRows,
    input_file::{DeclaredColumns, InputFile},
    lakehouse::Lakehouse,
    listing::{Listing, list_inputs},
    passed_over::{PassedOver, Reason},
    schema::{Table, partition_schema},
};

/// Surveying a file, cutting it into chunks, and reading a chunk as Arrow batches.
pub mod read {
    pub use crate::{
        format::{
            batches::{BATCH_ROWS, Batches, Wanted, rows_that_fit},
            footer::Footers,
            parquet::{ParquetChunk, read_columns},
            pieces::{PieceTally, Pieces},
        },
        table::{
            chunk::{Chunk, Opened},
            survey::{Begun, Survey, column_names},
        },
    };
}
