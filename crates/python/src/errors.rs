//! The library's errors as Python's, and plain data across the border as JSON.

use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::{PyErr, import_exception};
use qoscast::core::{Action, ErrorKind, Term};
use qoscast::{Error, Result};

import_exception!(qoscast.errors, UsageError);
import_exception!(qoscast.errors, DataError);
import_exception!(qoscast.errors, LimitError);
import_exception!(qoscast.errors, ModelFileError);
import_exception!(qoscast.errors, UnsupportedError);

/// The library's messages in the package's terms.
pub fn as_keywords(term: &Term) -> Option<String> {
    use qoscast::core::Parameter::*;
    Some(match term {
        Term::Parameter(AllUsers | Url | Listen | Store | ReadOnly | Includes | Retain | TokenFile, _) => {
            return None;
        }
        Term::Parameter(parameter, None) => format!("`{}`", parameter.name()),
        Term::Parameter(parameter, Some(value)) => format!("`{}={value}`", parameter.name()),
        Term::Action(Action::Fit) => "call `qoscast.fit`".into(),
        Term::Action(Action::Convert(path)) => format!("call `qoscast.load({path:?}).save({path:?})`"),
        // The package brings the command.
        Term::Action(Action::Fetch(name)) => format!("run `qoscast fetch {name}`"),
        Term::Action(Action::ListModels) => "call `qoscast.models()`".into(),
    })
}

pub fn raise(error: Error) -> PyErr {
    let message = error.worded(as_keywords);
    match error.kind() {
        ErrorKind::Usage => UsageError::new_err(message),
        ErrorKind::Data => DataError::new_err(message),
        ErrorKind::Limit => LimitError::new_err(message),
        ErrorKind::ModelFile => ModelFileError::new_err(message),
        ErrorKind::Unsupported => UnsupportedError::new_err(message),
        ErrorKind::Io(kind) => std::io::Error::new(kind, message).into(),
        ErrorKind::Cancelled => PyKeyboardInterrupt::new_err(()),
    }
}

pub fn from_json<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    let wrong = |cause: serde_json::Error| Error::usage(cause.to_string());
    // By way of a value, since a position in JSON that the user never saw would only confuse.
    let value: serde_json::Value = serde_json::from_str(text).map_err(wrong)?;
    serde_path_to_error::deserialize(value).map_err(|cause| Error::usage(format!("wrong argument {cause}")))
}

pub fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("results are plain data")
}
