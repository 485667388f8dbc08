//! The library's errors as Python's, and plain data across the border as JSON.

use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::{PyErr, import_exception};
use qoscast::{Error, Result};

import_exception!(qoscast.errors, UsageError);
import_exception!(qoscast.errors, DataError);
import_exception!(qoscast.errors, LimitError);
import_exception!(qoscast.errors, ModelFileError);
import_exception!(qoscast.errors, UnsupportedError);

pub fn reworded(message: &str) -> String {
    qoscast::core::options_as_keys(message, |_| true)
}

pub fn raise(error: Error) -> PyErr {
    let message = reworded(&error.to_string());
    match error {
        Error::Usage(_) => UsageError::new_err(message),
        Error::Data(_) => DataError::new_err(message),
        Error::Limit(_) => LimitError::new_err(message),
        Error::ModelFile(_) => ModelFileError::new_err(message),
        Error::Unsupported(_) => UnsupportedError::new_err(message),
        Error::Io { source, .. } => std::io::Error::new(source.kind(), message).into(),
        Error::Cancelled => PyKeyboardInterrupt::new_err(()),
    }
}

pub fn from_json<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    let wrong = |cause: serde_json::Error| Error::Usage(cause.to_string());
    // By way of a value, since a position in JSON that the user never saw would only confuse.
    let value: serde_json::Value = serde_json::from_str(text).map_err(wrong)?;
    serde_path_to_error::deserialize(value).map_err(|cause| Error::Usage(format!("wrong argument {cause}")))
}

pub fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("results are plain data")
}
