//! `levelset._internal`, the extension module under the Python package in `python/`.
//!
//! Keywords become the program's flags, so this crate knows no defaults, no checks and no statistics.

mod error;
mod job;
mod keywords;
mod logs;
mod model;
mod rows;
mod values;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pyo3::pymodule]
mod _internal {
    use std::ffi::OsString;

    use levelset_store::Location;
    use pyo3::prelude::*;

    use crate::error::raised;

    #[pymodule_export]
    use crate::{
        job::{Job, Outcome},
        keywords::{Keyword, keywords_of, reworded},
        logs::take_warnings,
        model::{Calibrator, Predictor},
        rows::Rows,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// The bytes of a file or an object.
    #[pyfunction]
    fn read(py: Python, url: &str) -> PyResult<Vec<u8>> {
        py.detach(|| url.parse::<Location>()?.read()).map(Vec::from).map_err(|error| raised(error.into()))
    }

    /// Writes a file or an object in one step.
    #[pyfunction]
    fn write(py: Python, url: &str, bytes: Vec<u8>) -> PyResult<()> {
        py.detach(|| url.parse::<Location>()?.put(bytes.into())).map_err(|error| raised(error.into()))
    }

    /// Runs the `levelset` program, and returns its exit status.
    #[pyfunction]
    fn main(py: Python, arguments: Vec<OsString>) -> u8 {
        py.detach(|| levelset_cli::main(arguments))
    }
}
