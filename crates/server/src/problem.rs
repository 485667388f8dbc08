//! Errors as the API gives them.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use qoscast::Error;
use serde::Serialize;
use utoipa::ToSchema;

pub type Outcome<T> = Result<T, Problem>;

#[derive(Debug, Serialize, ToSchema)]
pub struct Problem {
    #[serde(skip)]
    status: StatusCode,
    /// The cause and, where there is one, the cure.
    error: String,
    /// The field or header at fault, such as `pairs[3].user`.
    field: Option<String>,
}

impl Problem {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, error: message.to_string(), field: None }
    }

    pub fn invalid(field: impl Into<String>, message: impl ToString) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, message).at(field)
    }

    pub fn too_large(field: impl Into<String>, message: impl ToString) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, message).at(field)
    }

    pub fn busy(message: impl ToString) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, message)
    }

    pub fn at(self, field: impl Into<String>) -> Self {
        Self { field: Some(field.into()), ..self }
    }

    /// Makes the field relative to one item of a list.
    pub fn within(self, list: &str, index: usize) -> Self {
        let field = self.field.as_deref().filter(|field| !field.is_empty());
        let field = field.map_or(String::new(), |field| format!(".{field}"));
        self.at(format!("{list}[{index}]{field}"))
    }

    /// For `map_err`: blames a field for an error of the library.
    pub fn of(field: &str) -> impl FnOnce(Error) -> Self {
        move |error| Self::from(error).at(field)
    }
}

/// A message of the library, with the fields of the API in place of command-line options.
pub fn in_api_terms(message: &str) -> String {
    let fields =
        "users services include-self slo quantile count candidates user group previous name port backups";
    let word = |word: &str| {
        let option = word.trim_end_matches([',', ';', ':']);
        match option.strip_prefix("--").filter(|name| fields.split(' ').any(|field| field == *name)) {
            Some(name) => format!("\"{}\"{}", name.replace('-', "_"), &word[option.len()..]),
            None => word.replace("--includes", "\"includes\":"),
        }
    };
    Vec::from_iter(message.split(' ').map(word)).join(" ")
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match &error {
            Error::Usage(_) | Error::Data(_) => StatusCode::UNPROCESSABLE_ENTITY,
            Error::Limit(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Error::ModelFile(_) | Error::Unsupported(_) => StatusCode::CONFLICT,
            Error::Io { .. } | Error::Cancelled => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, in_api_terms(&error.to_string()))
    }
}

impl std::fmt::Display for Problem {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.field.iter().try_for_each(|field| write!(f, "{field}: "))?;
        f.write_str(&self.error)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(&self)).into_response();
        let extra = match self.status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            StatusCode::TOO_MANY_REQUESTS => Some((header::RETRY_AFTER, "1")),
            _ => None,
        };
        response.headers_mut().extend(extra.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}
