//! Reading a request's body.

use std::future::poll_fn;
use std::pin::Pin;

use axum::body::{Bytes, HttpBody};
use axum::extract::{FromRequest, Request};
use axum::http::{StatusCode, header};
use serde::Deserialize;

use crate::limits;
use crate::problem::{Outcome, Problem};

/// A JSON body within the limits, not yet parsed.
pub struct Body(pub Bytes);

/// Many clients read the refusal only after they have sent the whole body.
async fn discard(mut body: axum::body::Body) {
    while let Some(Ok(_)) = poll_fn(|context| Pin::new(&mut body).poll_frame(context)).await {}
}

impl<S: Send + Sync> FromRequest<S> for Body {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Outcome<Self> {
        let too_large = || {
            let message = format!("a body is at most {} bytes; send it in parts", limits::BODY_BYTES);
            Problem::too_large("Content-Length", message)
        };
        let headers = request.headers();
        let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
        if text(header::CONTENT_LENGTH)
            .and_then(|n| n.parse().ok())
            .is_some_and(|n: usize| n > limits::BODY_BYTES)
        {
            if !headers.contains_key(header::EXPECT) {
                tokio::spawn(tokio::time::timeout(limits::PATIENCE, discard(request.into_body())));
            }
            return Err(too_large());
        }
        let kind = text(header::CONTENT_TYPE).and_then(|kind| kind.split(';').next());
        let is_json = kind.is_some_and(|kind| kind.trim().eq_ignore_ascii_case("application/json"));
        match tokio::time::timeout(limits::PATIENCE, Bytes::from_request(request, state)).await {
            Ok(Ok(bytes)) if bytes.is_empty() => Ok(Self(Bytes::from_static(b"{}"))),
            Ok(Ok(bytes)) if is_json => Ok(Self(bytes)),
            // A browser lets any page send the other types without asking first.
            Ok(Ok(_)) => {
                Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "send the body as application/json")
                    .at("Content-Type"))
            }
            Ok(Err(cause)) if cause.status() == StatusCode::PAYLOAD_TOO_LARGE => Err(too_large()),
            Ok(Err(cause)) => Err(Problem::new(StatusCode::BAD_REQUEST, cause.body_text())),
            Err(_) => Err(Problem::new(StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time")),
        }
    }
}

impl Body {
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Outcome<T> {
        let text = std::str::from_utf8(&self.0).map_err(|cause| {
            Problem::new(StatusCode::BAD_REQUEST, format!("the body is not UTF-8: {cause}"))
        })?;
        let text = text.trim_start_matches('\u{feff}');
        // Tracking the path is slow, so only a body that has failed is read that way.
        serde_json::from_str(text).map_err(|cause| {
            let mut problem = match cause.is_data() {
                true => Problem::new(StatusCode::UNPROCESSABLE_ENTITY, &cause),
                false => Problem::new(StatusCode::BAD_REQUEST, format!("the body is not JSON: {cause}")),
            };
            let traced =
                serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(text));
            let path = traced.err().filter(|e| e.path().iter().len() > 0).map(|e| e.path().to_string());
            let message = cause.to_string();
            let missing = message.strip_prefix("missing field `").and_then(|rest| rest.split('`').next());
            let parts: Vec<&str> = path.as_deref().into_iter().chain(missing).collect();
            if !parts.is_empty() {
                problem = problem.at(parts.join("."));
            }
            problem
        })
    }
}
