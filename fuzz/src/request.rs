//! Whatever a caller sends, a provider gets valid JSON that names its own model, the same each time.

use std::sync::LazyLock;

use bytes::Bytes;
use json::{Index, Str};
use protocol::signature::{ReasoningSignature, wrap};
use protocol::{ClientProtocol, Envelope, GeminiForm, Plan, Request, Target};

use crate::json::assert_valid;
use crate::knobs::{Knobs, envelope, target};

/// Stands for a signature that the target itself issued, which the fuzzer could never guess.
const OWN_SIGNATURE: &str = "@own";

/// A model of which nothing is known for each API, then some with many quirks.
pub static TARGETS: LazyLock<Vec<Target>> = LazyLock::new(|| {
    let particular = [
        (ClientProtocol::Chat, "openai", "gpt-5.2"),
        (ClientProtocol::Chat, "mistral", "mistral-large"),
        (ClientProtocol::Chat, "deepseek", "deepseek-reasoner"),
        (ClientProtocol::Chat, "minimax", "MiniMax-M2"),
        (ClientProtocol::Chat, "google", "gemini-3-pro"),
        (ClientProtocol::Chat, "ollama", "gemma-3"),
        (ClientProtocol::Responses, "openai", "gpt-4o"),
        (ClientProtocol::Responses, "xai", "grok-4"),
        (ClientProtocol::Messages, "anthropic", "claude-opus-4-7"),
        (ClientProtocol::Messages, "anthropic", "claude-sonnet-4-5"),
        (ClientProtocol::Messages, "kimi", "kimi-k2"),
        (ClientProtocol::Gemini, "google", "gemini-2.5-pro"),
        (ClientProtocol::Gemini, "google", "gemini-3-pro"),
    ];
    let all = ClientProtocol::ALL.map(|api| (api, "acme", "one")).into_iter().chain(particular);
    all.map(|(api, provider, model)| target(api, provider, model)).collect()
});

pub fn check(input: &[u8]) {
    let (mut knobs, body) = Knobs::split(input);
    let (api, target) = (knobs.pick(&ClientProtocol::ALL), &TARGETS[knobs.number() % TARGETS.len()]);
    let owner = if knobs.is_on() { target.issuer() } else { crate::knobs::target(api, "usual", "head").issuer() };
    let plan = Plan {
        signature_owner: owner,
        state_owner: owner,
        continuation: knobs.pick(&[None, Some("Zürich is \"on\" the\n"), Some(" ")]),
        repairs: &[],
        requires_usage: knobs.is_on(),
    };
    // The seeds reserve this position.
    knobs.number();
    let envelope = Envelope { count_tokens: knobs.is_on(), ..envelope(api, GeminiForm::Sse) };
    let own = wrap(
        target.issuer(),
        &[ReasoningSignature { id: Str::from_escaped("rs_1"), ..Str::from_escaped("c2ln").into() }],
    );
    let body =
        str::from_utf8(body).map_or(Bytes::copy_from_slice(body), |body| body.replace(OWN_SIGNATURE, &own).into());
    let Ok(request) = Request::scan(envelope, body) else { return };
    request.session_key(b"token");
    request.ends_with_tool_result();

    let Ok(outbound) = request.prepare(target, plan) else { return };
    let sent = outbound.body.concat();
    assert_valid(&sent);
    assert!(sent == request.prepare(target, plan).unwrap().body.concat(), "a prompt cache needs the same bytes");
    if let Ok(sent) = Index::default().parse(&sent) {
        assert!(target.api() == ClientProtocol::Gemini || sent.get("model").is(target.model()), "{sent:?}");
    }
}
