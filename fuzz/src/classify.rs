//! Any error reply gets a reason, and a message of bounded length.

use std::time::{Duration, UNIX_EPOCH};

use http::{HeaderMap, HeaderName, HeaderValue};

use crate::knobs::Knobs;

const STATUSES: [u16; 14] = [429, 200, 302, 400, 401, 402, 403, 404, 408, 413, 422, 500, 503, 529];

/// After the knobs come the lines that are headers, and then the body.
pub fn check(input: &[u8]) {
    let (mut knobs, mut body) = Knobs::split(input);
    let mut headers = HeaderMap::new();
    while let Some(end) = body.iter().position(|&byte| byte == b'\n')
        && let Some((name, value)) = header(&body[..end])
    {
        headers.append(name, value);
        body = &body[end + 1..];
    }
    let failure =
        protocol::classify(knobs.pick(&STATUSES), &headers, body, UNIX_EPOCH + Duration::from_secs(1_800_000_000));
    assert!(!failure.message.is_empty() && failure.message.len() <= 8 << 10, "{failure:?}");
}

fn header(line: &[u8]) -> Option<(HeaderName, HeaderValue)> {
    let colon = line.iter().position(|&byte| byte == b':')?;
    Some((line[..colon].try_into().ok()?, line[colon + 1..].trim_ascii().try_into().ok()?))
}
