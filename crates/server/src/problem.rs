//! Errors as the API gives them.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use qoscast::Error;
use qoscast::core::{ErrorKind, Term};
use serde::Serialize;
use utoipa::ToSchema;

pub type ApiResult<T> = Result<T, Problem>;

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

/// The library's messages in the terms of the API.
pub fn as_fields(term: &Term) -> Option<String> {
    use qoscast::core::Parameter::*;
    let Term::Parameter(parameter, value) = term else { return None };
    let fields = [
        Users,
        Services,
        Better,
        Slo,
        Quantile,
        Candidates,
        User,
        AllUsers,
        Group,
        GroupBy,
        IncludeSelf,
        Top,
        Count,
        Previous,
        Name,
        Port,
        Backups,
        Includes,
    ];
    let name = fields.contains(parameter).then(|| parameter.name())?;
    Some(value.as_ref().map_or_else(|| format!("\"{name}\""), |value| format!("\"{name}\": {value}")))
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match error.kind() {
            ErrorKind::Usage | ErrorKind::Data => StatusCode::UNPROCESSABLE_ENTITY,
            ErrorKind::Limit => StatusCode::PAYLOAD_TOO_LARGE,
            ErrorKind::ModelFile | ErrorKind::Unsupported => StatusCode::CONFLICT,
            ErrorKind::Io(_) | ErrorKind::Cancelled => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error.worded(as_fields))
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
