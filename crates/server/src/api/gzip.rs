//! Compressed bodies, in both directions.

use std::io::{Read, Write};

use axum::body::HttpBody;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use tokio::task::spawn_blocking;

use super::body::{Room, too_large};
use crate::limits;
use crate::problem::{ApiResult, Problem};

/// A shorter answer is not worth the time.
const SHORTEST_COMPRESSED: u64 = 4096;
const BYTES_PER_READ: u64 = 1 << 16;

pub async fn decompressed(bytes: Vec<u8>, mut room: Room) -> ApiResult<(Vec<u8>, Room)> {
    let work = spawn_blocking(move || {
        let (mut decoder, mut plain) = (MultiGzDecoder::new(&bytes[..]), Vec::new());
        let damaged = |cause| Problem::new(StatusCode::BAD_REQUEST, format!("the body is not gzip: {cause}"));
        while decoder.by_ref().take(BYTES_PER_READ).read_to_end(&mut plain).map_err(damaged)? > 0 {
            if plain.len() > limits::BODY_BYTES {
                return Err(too_large());
            }
            room.grow_to(bytes.len() + plain.capacity())?;
        }
        Ok((plain, room))
    });
    work.await.map_err(|cause| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, cause))?
}

pub fn is_accepted(headers: &HeaderMap) -> bool {
    let lists = headers.get_all(header::ACCEPT_ENCODING).iter().filter_map(|value| value.to_str().ok());
    lists.flat_map(|list| list.split(',')).any(|coding| {
        let (name, weight) = coding.split_once(';').unwrap_or((coding, ""));
        let is_refused = weight.split_once('=').is_some_and(|(_, weight)| weight.trim().parse() == Ok(0.0));
        name.trim().eq_ignore_ascii_case("gzip") && !is_refused
    })
}

pub async fn compressed(response: Response) -> Response {
    if response.body().size_hint().exact() < Some(SHORTEST_COMPRESSED) {
        return response;
    }
    let (mut head, body) = response.into_parts();
    let packed = async {
        let plain = axum::body::to_bytes(body, usize::MAX).await.map_err(std::io::Error::other)?;
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        spawn_blocking(move || encoder.write_all(&plain).and_then(|()| encoder.finish())).await?
    };
    head.headers.remove(header::CONTENT_LENGTH);
    head.headers.insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    match packed.await {
        Ok(packed) => Response::from_parts(head, packed.into()),
        Err(cause) => Problem::new(StatusCode::INTERNAL_SERVER_ERROR, cause).into_response(),
    }
}
