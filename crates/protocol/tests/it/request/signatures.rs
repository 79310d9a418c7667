use json::Str;
use protocol::signature::{ReasoningSignature, wrap};

use super::*;

/// What the caller was given for a turn that `author` wrote, while `head` led the chain.
fn signature_from(author: &Target, head: &Target, caller: ClientProtocol, own: &str) -> String {
    let is_translated = author.api() != caller;
    if !is_translated && author.issuer() == head.issuer() {
        return own.to_owned();
    }
    let text = (is_translated && author.api() == ClientProtocol::Messages).then(|| Str::from_escaped("thought"));
    wrap(
        author.issuer(),
        &[ReasoningSignature { signature: Str::from_escaped(own), text, ..ReasoningSignature::default() }],
    )
}

/// A question, then one round of reasoning, call and result for each signature.
fn rounds(api: ClientProtocol, signatures: &[String], more: Value) -> Request {
    let round = |(n, signature): (usize, &String)| {
        let id = format!("call{n}");
        match api {
            ClientProtocol::Chat => {
                let mut call = chat_call(&id);
                call["extra_content"] = json!({"google": {"thought_signature": signature}});
                let details = json!([{"type": "reasoning.encrypted", "data": signature}]);
                vec![
                    json!({"role": "assistant", "reasoning_details": details, "tool_calls": [call]}),
                    json!({"role": "tool", "tool_call_id": id, "content": "ok"}),
                ]
            }
            ClientProtocol::Responses => vec![
                json!({"type": "reasoning", "id": format!("rs_{n}"), "summary": [], "encrypted_content": signature}),
                json!({"type": "function_call", "id": format!("fc_{n}"), "call_id": id, "name": "read", "arguments": "{}"}),
                json!({"type": "function_call_output", "call_id": id, "output": "ok"}),
            ],
            ClientProtocol::Messages => vec![
                json!({"role": "assistant", "content": [
                    {"type": "thinking", "thinking": "thought", "signature": signature},
                    {"type": "tool_use", "id": id, "name": "read", "input": {}},
                ]}),
                json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": "ok"}]}),
            ],
            ClientProtocol::Gemini => vec![
                json!({"role": "model", "parts": [{"functionCall": {"name": "read"}, "thoughtSignature": signature}]}),
                json!({"role": "user", "parts": [{"functionResponse": {"name": "read", "response": {"output": "ok"}}}]}),
            ],
        }
    };
    let question = if api == ClientProtocol::Gemini {
        json!({"parts": [{"text": "go"}]})
    } else {
        json!({"role": "user", "content": "go"})
    };
    let key = match api {
        ClientProtocol::Chat | ClientProtocol::Messages => "messages",
        ClientProtocol::Responses => "input",
        ClientProtocol::Gemini => "contents",
    };
    let mut body = more;
    body[key] = [question].into_iter().chain(signatures.iter().enumerate().flat_map(round)).collect();
    request(api, body)
}

#[test]
fn each_signature_goes_back_to_its_issuer_alone() {
    for caller in ClientProtocol::ALL {
        for a in ClientProtocol::ALL.map(|api| named(api, "first/a")) {
            for b in ClientProtocol::ALL.map(|api| named(api, "second/b")) {
                let signatures = [(&a, "SIG-A1"), (&b, "SIG-B"), (&a, "SIG-A2")]
                    .map(|(by, own)| signature_from(by, &a, caller, own));
                let request = rounds(caller, &signatures, json!({}));
                let plan = Plan::new(a.issuer());
                let seen = |target: &Target, plan| {
                    let text = send(&request, target, plan).unwrap().text;
                    assert!(!text.contains("cGluY2ho"), "a tag reached a provider: {text}");
                    assert_eq!(text.matches(r#""ok""#).count(), 3);
                    assert!(
                        target.api() != ClientProtocol::Messages
                            || text.matches("SIG").count() == text.matches(r#""thinking":"thought""#).count()
                    );
                    ["SIG-A1", "SIG-B", "SIG-A2"].map(|own| text.contains(own))
                };
                let case = format!("{caller} caller, {} then {}", a.api(), b.api());
                assert_eq!(seen(&a, plan), [true, false, true], "{case}");
                assert_eq!(seen(&b, plan), [false, true, false], "{case}");
                let repair = find_repair(&request, &a, plan, "Invalid signature in a thinking block");
                assert_eq!(seen(&a, Plan { repairs: repair.as_slice(), ..plan }), [false; 3], "{case}");
            }
        }
    }
}

#[test]
fn gemini_gets_the_stand_in_for_another_models_call() {
    let foreign = [wrap(plain(ClientProtocol::Chat).issuer(), &[])];
    for caller in ClientProtocol::ALL {
        for api in [ClientProtocol::Gemini, ClientProtocol::Chat] {
            let sent = as_head(&rounds(caller, &foreign, json!({})), &named(api, "google/gemini-3.1-pro"));
            assert_eq!(sent.text.matches("skip_thought_signature_validator").count(), 1, "{caller} to {api}");
        }
    }
}

#[test]
fn a_dropped_reasoning_item_takes_the_ids_that_followed_it() {
    let input = &as_fallback(
        &rounds(ClientProtocol::Responses, &["the head's".into()], json!({})),
        &plain(ClientProtocol::Responses),
    )
    .body["input"];
    assert_eq!(input[1], json!({"type": "function_call", "call_id": "call0", "name": "read", "arguments": "{}"}));
}

#[test]
fn budgeted_thinking_is_off_in_a_round_that_another_model_began() {
    let claude = named(ClientProtocol::Messages, "anthropic/claude-sonnet-4-5");
    let thinking = json!({"type": "enabled", "budget_tokens": 2000});
    let clearing = json!({"edits": [{"type": "clear_thinking_20251015"}]});
    for (caller, settings) in [
        (ClientProtocol::Messages, json!({"max_tokens": 4000, "thinking": thinking, "context_management": clearing})),
        (ClientProtocol::Chat, json!({"reasoning_effort": "low"})),
    ] {
        let body = |author| {
            as_head(&rounds(caller, &[signature_from(author, &claude, caller, "SIG")], settings.clone()), &claude).body
        };
        assert_eq!(body(&claude)["thinking"]["type"], "enabled");
        let other = plain(ClientProtocol::Gemini);
        let after_other = body(&other);
        assert!(after_other.get("thinking").is_none() && after_other.get("context_management").is_none());
    }
}

#[test]
fn a_tag_survives_googles_sdks_and_a_forged_one_adds_nothing() {
    use base64::Engine;
    use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};

    let target = plain(ClientProtocol::Messages);
    let bytes = STANDARD.decode(signature_from(&target, &target, ClientProtocol::Gemini, "???>>>~~~x")).unwrap();
    let sent = |tag: String| as_head(&rounds(ClientProtocol::Gemini, &[tag], json!({})), &target).text;
    assert!(sent(URL_SAFE_NO_PAD.encode(&bytes)).contains("???>>>~~~x"));
    let forged = String::from_utf8(bytes).unwrap().replace("~~~", r#""}]}],"model":"dear"#);
    assert!(!sent(STANDARD.encode(forged)).contains("dear"));
}

#[test]
fn reasoning_details_go_back_to_their_router_from_any_api() {
    let router = named(ClientProtocol::Chat, "openrouter/anthropic/claude-opus-5");
    let [signature, data, thought, id, format] = ["c2ln", "ZGF0YQ", "thought", "rs_1", "v1"].map(Str::from_escaped);
    let seals = [
        ReasoningSignature { text: Some(thought), format, ..signature.into() },
        ReasoningSignature { id, redacted: true, ..data.into() },
    ];
    let details = json!([
        {"type": "reasoning.text", "text": "thought", "signature": "c2ln", "format": "v1"},
        {"type": "reasoning.encrypted", "data": "ZGF0YQ", "id": "rs_1"},
    ]);
    let assert_restored = |body: Value| {
        let message = &body["messages"][1];
        assert_eq!(
            (&message["reasoning_details"], &message["tool_calls"][0]["extra_content"]),
            (&details, &Value::Null)
        );
    };
    for caller in [ClientProtocol::Responses, ClientProtocol::Messages, ClientProtocol::Gemini] {
        let request = rounds(caller, &[wrap(router.issuer(), &seals)], json!({}));
        assert_restored(as_fallback(&request, &router).body);
        assert!(!as_fallback(&request, &plain(ClientProtocol::Chat)).text.contains("reasoning_details"));
    }

    // A call without a result has the history written anew.
    let mut tagged = details.clone();
    tagged[0]["signature"] = wrap(router.issuer(), &[signature.into()]).into();
    tagged[1]["data"] = wrap(router.issuer(), &[data.into()]).into();
    let reply = json!({"role": "assistant", "reasoning_details": tagged, "tool_calls": [chat_call("a")]});
    let request = request(ClientProtocol::Chat, json!({"messages": [{"role": "user", "content": "go"}, reply]}));
    assert_restored(as_fallback(&request, &router).body);
}

#[test]
fn a_named_fallback_owns_stored_state_but_not_untagged_signatures() {
    let [head, fallback] = ["first/a", "second/b"].map(|name| named(ClientProtocol::Responses, name));
    let reasoning = |signature: &str| json!({"type": "reasoning", "summary": [], "encrypted_content": signature});
    let tagged = signature_from(&fallback, &head, ClientProtocol::Responses, "from-fallback");
    let input = json!([reasoning("from-head"), reasoning(&tagged), {"role": "user", "content": "hi"}]);
    let request = request(ClientProtocol::Responses, json!({"previous_response_id": "resp_1", "input": input}));
    let plan = Plan::new(head.issuer()).with_state_owner(fallback.issuer());

    let sent = send(&request, &fallback, plan).unwrap();
    assert_eq!(sent.body["previous_response_id"], "resp_1");
    assert!(sent.text.contains("from-fallback") && !sent.text.contains("from-head"), "{}", sent.text);
    assert_eq!(sent.outbound.reply.tag, Some(fallback.issuer()));
    assert_eq!(send(&request, &head, plan).err().unwrap().reason, protocol::Reason::Unsupported);
}
