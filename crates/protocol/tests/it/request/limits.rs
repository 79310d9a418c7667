//! Small requests that once cost far more than their size.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use json::Str;
use protocol::signature::{unwrap, wrap};
use protocol::{ClientProtocol, Reason};
use serde_json::json;

use super::{greeting, plain, try_as_fallback};

#[test]
fn a_namespace_is_not_repeated_for_tools_without_number() {
    let with_tools = |count| {
        let tools = json!([{"type": "namespace", "name": "maps", "tools": vec![json!({}); count]}]);
        try_as_fallback(&greeting(ClientProtocol::Responses, json!({"tools": tools})), &plain(ClientProtocol::Chat))
            .err()
    };
    assert!(with_tools(16_384).is_none());
    let failure = with_tools(16_385).unwrap();
    assert!(failure.reason == Reason::InvalidRequest && failure.message.contains("16384 tools"), "{failure}");
}

#[test]
fn a_tag_with_empty_seals_is_not_ours() {
    let issuer = plain(ClientProtocol::Chat).issuer();
    let empty = String::from_utf8(STANDARD.decode(wrap(issuer, &[])).unwrap()).unwrap();
    let is_ours = |end| unwrap(Str::from_escaped(&STANDARD.encode(empty.replace(']', end))), issuer).is_some();
    assert!(is_ours(r#",{"s":"c2ln"}]"#) && !is_ours(",0,0]"));
}

/// Decoding the long id for each result would take minutes.
#[test]
fn one_long_call_id_is_not_read_again_for_every_result() {
    let mut messages = vec![json!({"role": "tool", "tool_call_id": "other"}); 5000];
    messages[0] = json!({"role": "assistant", "tool_calls": [super::chat_call(&"\n".repeat(200_000))]});
    assert!(
        try_as_fallback(
            &greeting(ClientProtocol::Chat, json!({"messages": messages})),
            &plain(ClientProtocol::Messages)
        )
        .is_ok()
    );
    assert_eq!(Str::from_escaped(r"\u0061\u0062"), Str::from_escaped("ab"));
}
