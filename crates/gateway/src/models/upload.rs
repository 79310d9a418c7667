//! Reads a caller's body, within the limits on its size, its pace and the memory that all bodies share.

use std::collections::TryReserveError;
use std::io::{self, Read};
use std::pin::Pin;
use std::time::Duration;

use bytes::Bytes;
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use http::HeaderMap;
use http::header::CONTENT_ENCODING;
use http_body::Body;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use platform::run_blocking;
use protocol::{ApiError, ErrorKind};
use relay::memory::{MemoryPermit, NO_ROOM_FOR_REQUEST, REQUESTS};
use tokio::time::{Instant, Sleep, sleep, timeout};

const MAX_BODY_BYTES: usize = 64 << 20;
const READ_TIMEOUT: Duration = Duration::from_secs(30);
/// The most that is allocated on the strength of `content-length` alone. The rest follows once this much has arrived.
const MAX_TRUSTED_LENGTH: usize = 1 << 20;
const LARGEST_GROWING_READ: usize = 32 * 1024;
const DECODED_AT_A_TIME: usize = 64 * 1024;
const LINGER: Duration = Duration::from_secs(5);

pub(super) fn grow(share: &mut MemoryPermit, more: usize) -> Result<(), ApiError> {
    if share.grow_to(share.bytes() + more) {
        return Ok(());
    }
    Err(ApiError::new(ErrorKind::Unavailable, NO_ROOM_FOR_REQUEST))
}

fn grow_body(share: &mut MemoryPermit, more: usize) -> Result<(), ApiError> {
    if share.bytes() + more > MAX_BODY_BYTES { Err(too_large()) } else { grow(share, more) }
}

pub(super) async fn read(headers: &HeaderMap, mut body: Incoming) -> Result<(Bytes, MemoryPermit), ApiError> {
    let received = receive(&mut body).await.inspect_err(|_| discard(body))?;
    match headers.get(CONTENT_ENCODING).map(|name| name.as_bytes().to_ascii_lowercase()) {
        Some(encoding) if encoding != b"identity" => {
            run_blocking(move || decode(&encoding, &{ received }.0)).await.map_err(unfinished)?
        }
        _ => Ok(received),
    }
}

/// Reads on for a moment after a refusal. Closing at once would reset a caller that is still sending, and hide why.
pub(crate) fn discard(mut body: Incoming) {
    if !body.is_end_stream() {
        tokio::spawn(timeout(LINGER, async move { while let Some(Ok(_)) = body.frame().await {} }));
    }
}

async fn receive(body: &mut Incoming) -> Result<(Bytes, MemoryPermit), ApiError> {
    let content_length = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    if content_length > MAX_BODY_BYTES {
        return Err(too_large());
    }
    let (mut buffer, mut permit, mut timer) = (Vec::new(), REQUESTS.create_permit(), None);
    // While a chunk of its read buffer is held, hyper allocates a new buffer of the size that it needs instead of
    // doubling the old one. A buffer that has reached its full size is better reused.
    let mut _held_chunk;
    while !body.is_end_stream() {
        let Some(chunk) = read_chunk(body, &mut timer).await? else { break };
        grow_body(&mut permit, chunk.len())?;
        if buffer.is_empty() && body.is_end_stream() {
            return Ok((chunk, permit));
        }
        let is_trusted = permit.bytes() > MAX_TRUSTED_LENGTH;
        append(&mut buffer, &chunk, if is_trusted { content_length } else { content_length.min(MAX_TRUSTED_LENGTH) })?;
        _held_chunk = (chunk.len() <= LARGEST_GROWING_READ).then_some(chunk);
    }
    Ok((freeze(buffer), permit))
}

/// `timer` is created at the first wait and then reused, so a body that arrives with its head needs none.
async fn read_chunk(body: &mut Incoming, timer: &mut Option<Pin<Box<Sleep>>>) -> Result<Option<Bytes>, ApiError> {
    let time_out = async {
        let timer = timer.get_or_insert_with(|| Box::pin(sleep(READ_TIMEOUT)));
        timer.as_mut().reset(Instant::now() + READ_TIMEOUT);
        timer.await;
    };
    tokio::select! {
        biased;
        frame = body.frame() => match frame.transpose() {
            Ok(frame) => Ok(frame.map(|frame| frame.into_data().unwrap_or_default())),
            Err(error) => Err(invalid(format!("The request's body was cut short: {error}."))),
        },
        () = time_out => Err(invalid("The request's body stopped arriving for 30 s. Check its content-length.")),
    }
}

/// If `buffer` must grow, it grows to `expected_length` at once, or by doubling beyond that.
fn append(buffer: &mut Vec<u8>, bytes: &[u8], expected_length: usize) -> Result<(), ApiError> {
    let reserved = match expected_length.checked_sub(buffer.len()) {
        Some(remaining) if remaining >= bytes.len() => buffer.try_reserve_exact(remaining),
        _ => buffer.try_reserve(bytes.len()),
    };
    reserved.map_err(no_memory)?;
    buffer.extend_from_slice(bytes);
    Ok(())
}

/// The body is kept for as long as its answer runs, and only its length counts toward the memory limit.
fn freeze(mut buffer: Vec<u8>) -> Bytes {
    buffer.shrink_to_fit();
    buffer.into()
}

fn decode(encoding: &[u8], encoded: &[u8]) -> Result<(Bytes, MemoryPermit), ApiError> {
    let name = encoding.escape_ascii();
    let broken = |error: io::Error| invalid(format!("The body is not the {name} that content-encoding says: {error}."));
    let mut decoder: Box<dyn Read> = match encoding {
        b"gzip" | b"x-gzip" => Box::new(MultiGzDecoder::new(encoded)),
        b"deflate" => Box::new(ZlibDecoder::new(encoded)),
        b"zstd" => {
            let mut decoder = zstd::Decoder::with_buffer(encoded).map_err(broken)?;
            decoder.window_log_max(MAX_BODY_BYTES.ilog2()).map_err(broken)?;
            Box::new(decoder)
        }
        _ => {
            return Err(invalid(format!("content-encoding {name} is not supported. Use gzip, deflate, zstd or none.")));
        }
    };
    let (mut decoded, mut share, mut piece) = (Vec::new(), REQUESTS.create_permit(), vec![0; DECODED_AT_A_TIME]);
    while let length @ 1.. = decoder.read(&mut piece).map_err(broken)? {
        grow_body(&mut share, length)?;
        append(&mut decoded, &piece[..length], encoded.len())?;
    }
    Ok((freeze(decoded), share))
}

pub(super) fn unfinished(error: io::Error) -> ApiError {
    ApiError::new(ErrorKind::Unavailable, error.to_string())
}

fn no_memory(error: TryReserveError) -> ApiError {
    let message = format!("pinchhit cannot get memory for the request: {error}. Try again, or raise its memory limit.");
    ApiError::new(ErrorKind::Unavailable, message)
}

fn too_large() -> ApiError {
    ApiError::new(
        ErrorKind::TooLarge,
        "The request is over 64 MiB, which is pinchhit's limit. Send fewer or smaller files.",
    )
}

fn invalid(message: impl Into<String>) -> ApiError {
    ApiError::new(ErrorKind::InvalidRequest, message.into())
}
