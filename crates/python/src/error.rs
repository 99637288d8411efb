//! The library's errors as the package's exceptions.

use std::fmt::Display;

use levelset::Error;
use pyo3::{PyErr, import_exception};

use crate::keywords::reworded;

import_exception!(levelset._errors, InputError);
import_exception!(levelset._errors, TransientError);

pub fn raised(error: Error) -> PyErr {
    match error {
        Error::Invalid(message) => invalid(message),
        other => TransientError::new_err(reworded(&other.to_string())),
    }
}

pub fn invalid(message: impl Display) -> PyErr {
    InputError::new_err(reworded(&message.to_string()))
}
