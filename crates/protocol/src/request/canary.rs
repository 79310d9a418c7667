//! The cheapest request that shows whether a model responds.

use serde_json::json;

use crate::target::ThinkingFormat;
use crate::{ClientProtocol, Envelope, Request, Target};

/// The minimum that Responses accepts. Routers that forward other APIs to Responses reject less too.
const CANARY_OUTPUT_CAP: u64 = 16;

impl Request {
    /// Builds a streamed request for `target` with a fixed prompt, a minimal output cap, and reasoning disabled or
    /// minimized where the target is known to allow that. It goes through [`prepare`](Self::prepare) like any other.
    pub fn new_canary(target: &Target) -> Self {
        let mut body = json!({"model": "canary", "stream": true, "max_tokens": CANARY_OUTPUT_CAP, "messages": [{"role": "user", "content": "Hi"}]});
        let compat = &target.adapted_quirks.compat;
        let accepts_reasoning_switch = match compat.thinking_format {
            // These hosts serve models that reject a request to disable reasoning.
            Some(ThinkingFormat::Openrouter | ThinkingFormat::Together) => false,
            format => format.is_some() || compat.supported_reasoning_efforts.is_some(),
        };
        if accepts_reasoning_switch {
            body["thinking"] = json!({"type": "disabled"});
        }
        // The body is valid in both APIs. One that differs from the target's forces a translation, which applies all of the
        // target's quirks and requests usage.
        let api = if target.api() == ClientProtocol::Chat { ClientProtocol::Messages } else { ClientProtocol::Chat };
        Self::scan(Envelope::new(api), body.to_string().into()).expect("the canary is a valid request")
    }
}
