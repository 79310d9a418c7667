//! For any request and rejection message, each repair changes what is sent, and the result is valid JSON.

use bytes::Bytes;
use http::HeaderValue;
use protocol::{ClientProtocol, Failure, GeminiForm, Plan, Reason, Request};

use crate::json::assert_valid;
use crate::knobs::{Knobs, envelope, target};
use crate::request::TARGETS;

/// More than any sequence of distinct repairs for one message.
const MAX_REPAIRS: usize = 200;

/// The input is the line of knobs, one line with the rejection message, and the request body.
pub fn check(input: &[u8]) {
    let (mut knobs, rest) = Knobs::split(input);
    let mut lines = rest.splitn(2, |&byte| byte == b'\n');
    let message = String::from_utf8_lossy(lines.next().unwrap_or_default());
    let body = Bytes::copy_from_slice(lines.next().unwrap_or_default());
    let (api, model) = (knobs.pick(&ClientProtocol::ALL), &TARGETS[knobs.number() % TARGETS.len()]);
    let plan = Plan::new(if knobs.is_on() { model.issuer() } else { target(api, "usual", "head").issuer() });
    let failure = Failure::new(knobs.pick(&[Reason::InvalidRequest, Reason::ContextOverflow]), message);
    let mut envelope = envelope(api, GeminiForm::Sse);
    envelope.headers.insert("anthropic-beta", HeaderValue::from_static("effort-2025-11-24, new-2026-01-05"));
    let Ok(request) = Request::scan(envelope, body) else { return };
    let Ok(mut previous) = request.prepare(model, plan) else { return };

    let mut repairs = Vec::new();
    while let Some(repair) = request.find_repair(model, Plan { repairs: &repairs, ..plan }, &failure) {
        assert!(!repairs.contains(&repair) && repairs.len() < MAX_REPAIRS, "{repairs:?}, then {repair:?}");
        repairs.push(repair);
        let outbound = request.prepare(model, Plan { repairs: &repairs, ..plan }).unwrap();
        let sent = outbound.body.concat();
        assert_valid(&sent);
        assert!(sent != previous.body.concat() || outbound.headers != previous.headers, "{repairs:?}");
        previous = outbound;
    }
}
