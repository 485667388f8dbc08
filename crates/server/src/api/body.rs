//! Reading a request's body.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use axum::http::{StatusCode, header};
use http_body_util::BodyExt;
use serde::Deserialize;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{App, gzip};
use crate::limits;
use crate::problem::{ApiResult, Problem};

/// A body of up to this cost needs no room, so that large ones cannot shut it out.
const FREE_BYTES: usize = 1 << 16;
/// What parsing makes of an item in a list, and of an object.
const BYTES_PER_ITEM: usize = 48;
const BYTES_PER_OBJECT: usize = 400;

/// A JSON body within the limits, not yet parsed.
pub struct Body(pub Bytes, #[expect(dead_code, reason = "held until the body is dropped")] Room);

/// A share of the memory that all bodies may take together.
pub struct Room {
    all: Arc<Semaphore>,
    taken: Option<OwnedSemaphorePermit>,
}

impl Room {
    pub fn grow_to(&mut self, bytes: usize) -> ApiResult<()> {
        let taken = self.taken.as_ref().map_or(0, OwnedSemaphorePermit::num_permits);
        let more = bytes.saturating_sub(FREE_BYTES + taken);
        if more > 0 {
            let granted = self.all.clone().try_acquire_many_owned(more as u32);
            let mut granted =
                granted.map_err(|_| Problem::busy("too many large bodies at once; send it again"))?;
            self.taken.take().into_iter().for_each(|taken| granted.merge(taken));
            self.taken = Some(granted);
        }
        Ok(())
    }
}

pub fn too_large() -> Problem {
    let message = format!("a body is at most {} bytes; send it in parts", limits::BODY_BYTES);
    Problem::too_large("Content-Length", message)
}

/// Many clients read a refusal only after they have sent the whole body.
fn discard(mut body: axum::body::Body, patience: Duration) {
    tokio::spawn(tokio::time::timeout(
        patience,
        async move { while let Some(Ok(_)) = body.frame().await {} },
    ));
}

async fn receive(body: &mut axum::body::Body, room: &mut Room) -> ApiResult<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|cause| Problem::new(StatusCode::BAD_REQUEST, cause))?;
        let part = frame.into_data().unwrap_or_default();
        if bytes.len() + part.len() > limits::BODY_BYTES {
            return Err(too_large());
        }
        bytes.extend_from_slice(&part);
        room.grow_to(bytes.capacity())?;
    }
    Ok(bytes)
}

impl FromRequest<Arc<App>> for Body {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &Arc<App>) -> ApiResult<Self> {
        let ((head, mut body), patience) = (request.into_parts(), app.live.options.timeout);
        let text = |name| head.headers.get(name).and_then(|value| value.to_str().ok()).map(str::trim);
        if text(header::CONTENT_LENGTH).and_then(|n| n.parse().ok()) > Some(limits::BODY_BYTES) {
            if !head.headers.contains_key(header::EXPECT) {
                discard(body, patience);
            }
            return Err(too_large());
        }
        let mut room = Room { all: app.room_for_bodies.clone(), taken: None };
        let received = tokio::time::timeout(patience, receive(&mut body, &mut room)).await;
        let late = |_| Problem::new(StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time");
        let bytes = received.map_err(late)?.inspect_err(|_| discard(body, patience))?;
        if bytes.is_empty() {
            return Ok(Self(Bytes::from_static(b"{}"), room));
        }
        let unsupported =
            |field, message| Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, message).at(field));
        // A browser lets any page send the other types without asking first.
        let kind = text(header::CONTENT_TYPE).and_then(|kind| kind.split(';').next());
        if !kind.is_some_and(|kind| kind.trim().eq_ignore_ascii_case("application/json")) {
            return unsupported("Content-Type", "send the body as application/json");
        }
        let (bytes, mut room) = match text(header::CONTENT_ENCODING).map(str::to_ascii_lowercase).as_deref() {
            None | Some("identity") => (bytes, room),
            Some("gzip" | "x-gzip") => gzip::decompressed(bytes, room).await?,
            Some(_) => return unsupported("Content-Encoding", "send the body plain or as gzip"),
        };
        let count = |mark| memchr::memchr_iter(mark, &bytes).count();
        let parsed = bytes.len() + BYTES_PER_ITEM * count(b',') + BYTES_PER_OBJECT * count(b'{');
        if parsed > limits::ALL_BODIES_BYTES {
            return Err(Problem::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                "the body has too many items; send it in parts",
            ));
        }
        room.grow_to(parsed)?;
        Ok(Self(bytes.into(), room))
    }
}

impl Body {
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> ApiResult<T> {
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
            let named = |fault: &str| message.strip_prefix(fault).and_then(|rest| rest.split('`').next());
            // The path has an unknown field already, unless that is one of a `Decision`.
            let last = named("missing field `").or(named("unknown field `").filter(|_| path.is_none()));
            let parts: Vec<&str> = path.as_deref().into_iter().chain(last).collect();
            if !parts.is_empty() {
                problem = problem.at(parts.join("."));
            }
            problem
        })
    }
}
