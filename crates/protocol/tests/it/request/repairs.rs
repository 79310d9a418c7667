//! Repairs after a rejection.

use protocol::ClientProtocol::{Chat, Gemini, Messages, Responses};
use protocol::RepairScope;

use super::*;

const JPEG_BASE64: &str = "/9j/4AAQSkZJRgAAAAAA";

fn build_fallback_plan(request: &Request) -> Plan<'static> {
    Plan::new(named(request.api(), "usual/head").issuer())
}

/// Classifies `message` as a 400 response, and returns what is sent with its repair.
fn repair_request(request: &Request, target: &Target, plan: Plan<'_>, message: &str) -> Option<(Sent, RepairScope)> {
    let body = json!({"error": {"message": message}}).to_string();
    let failure = protocol::classify(400, &http::HeaderMap::new(), body.as_bytes(), std::time::UNIX_EPOCH);
    let repair = request.find_repair(target, plan, &failure)?;
    let scope = repair.scope();
    let sent = send(request, target, Plan { repairs: &[repair], ..plan }).unwrap();
    assert!(sent.noted("repair: "), "{message}");
    Some((sent, scope))
}

fn repair_primary(request: &Request, message: &str) -> Option<(Sent, RepairScope)> {
    let target = plain(request.api());
    repair_request(request, &target, Plan::new(target.issuer()), message)
}

#[test]
fn output_cap_is_lowered_to_the_stated_limit() {
    use RepairScope::{Model, Request};
    let request = greeting(Chat, json!({"max_tokens": 32_000}));
    #[rustfmt::skip]
    let cases = [
        ("Invalid max_tokens value, the valid range of max_tokens is [1, 8192]", Some((8192, Model))),
        ("Range of max_tokens should be [1,8192]", Some((8192, Model))),
        ("max_tokens is too large: 32000. This model supports at most 16,384 completion tokens.", Some((16_384, Model))),
        ("max_tokens: 32000 > 4096, which is the maximum allowed number of output tokens for acme-8000", Some((4096, Model))),
        ("`max_tokens` must be less than or equal to `8192`, the maximum value for `max_tokens` is less than the `context_window` for this model", Some((8192, Model))),
        ("it has a maxOutputTokens value of 32000 but the supported range is from 1 (inclusive) to 8193 (exclusive)", Some((8192, Model))),
        ("This model's maximum context length is 32768 tokens. However, you requested 40000 tokens (8000 in the messages, 32000 in the completion).", Some((24_768, Request))),
        ("input length and `max_tokens` exceed context limit: 188240 + 32000 > 200000", Some((11_760, Request))),
        ("This model's maximum context length is 32768 tokens. However, you requested 72000 tokens (40000 in the messages, 32000 in the completion).", None),
        ("prompt is too long: 9000 tokens > 8192 maximum", None),
        ("invalid params, max_tokens is wrong (2013)", None),
    ];
    for (message, expected) in cases {
        let actual = repair_primary(&request, message).map(|(sent, scope)| (sent.body["max_tokens"].clone(), scope));
        assert_eq!(actual, expected.map(|(cap, scope)| (json!(cap), scope)), "{message}");
    }
}

#[test]
fn default_output_cap_is_lowered_by_a_repair() {
    let (request, target) = (greeting(Responses, json!({})), plain(Messages));
    let get_cap = |message| {
        let (sent, _) = repair_request(&request, &target, build_fallback_plan(&request), message).unwrap();
        sent.body["max_tokens"].as_u64().unwrap()
    };
    assert_eq!(get_cap("max_tokens: 64000 > 32000, which is the maximum"), 32_000);
    assert_eq!(get_cap("max_tokens is out of range"), 8192);
    assert!((32_700..32_768).contains(&get_cap("The maximum context length is 32768 tokens, and max_tokens is 64000")));
}

#[test]
fn only_the_rejected_optional_field_is_changed() {
    let build_tools = |extra: Value| {
        let mut tool = json!({"name": "f", "input_schema": {"properties": {"defer_loading": {}}}});
        tool.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        json!({"tools": [tool]})
    };
    let build_system = |mark| json!({"system": [{"type": "text", "text": "Be brief.", "cache_control": mark}]});
    let build_effort = |effort| json!({"output_config": {"effort": effort}});
    #[rustfmt::skip]
    let cases = [
        (Messages, json!({"context_management": {"edits": []}}), "context_management: Extra inputs are not permitted", json!({})),
        (Messages, build_tools(json!({"defer_loading": true})), "tools.0.custom.defer_loading: Extra inputs are not permitted", build_tools(json!({}))),
        (Messages, build_system(json!({"type": "ephemeral", "scope": "global"})), "system.0.cache_control.ephemeral.scope: Extra inputs are not permitted", build_system(json!({"type": "ephemeral"}))),
        (Messages, build_effort("low"), "output_config: Extra inputs are not permitted", json!({})),
        (Messages, build_effort("xhigh"), "This model does not support effort level 'xhigh'. Supported levels: high, low, max, medium.", build_effort("max")),
        (Chat, json!({"store": false, "user": "a"}), "Extra inputs are not permitted at `body.store`", json!({"user": "a"})),
        (Chat, json!({"presence_penalty": 1}), "This model does not support parameter presencePenalty.", json!({})),
        (Chat, json!({"max_tokens": 9}), "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.", json!({"max_completion_tokens": 9})),
        (Chat, json!({"reasoning_effort": "low"}), "reasoning_effort \"low\" was provided, but model one does not support reasoning effort", json!({})),
        (Responses, json!({"reasoning": {"effort": "low", "summary": "auto"}}), "Your organization must be verified to generate reasoning summaries.", json!({"reasoning": {"effort": "low"}})),
        (Gemini, json!({"generationConfig": {"seed": 1, "topK": 2}}), "Unknown name \"seed\" at 'generation_config'", json!({"generationConfig": {"topK": 2}})),
    ];
    for (api, original, message, expected) in cases {
        let (sent, _) = repair_primary(&greeting(api, original), message).expect(message);
        assert_eq!(sent.body, as_head(&greeting(api, expected), &plain(api)).body, "{message}");
    }
}

#[test]
fn a_change_of_meaning_is_no_repair() {
    let request = greeting(Chat, json!({"user": "a", "temperature": 7, "logprobs": true, "stop": "END", "n": 2}));
    for message in [
        "Temperature must be less than 2 but temperature = 7",
        "Unsupported parameter: 'logprobs'",
        "Unsupported parameter: 'stop'",
        "Unsupported content in the user message",
        "Unsupported parameter: 'seed'",
    ] {
        assert!(repair_primary(&request, message).is_none(), "{message}");
    }
}

#[test]
fn configured_compat_takes_precedence_over_a_repair() {
    let request = greeting(Chat, json!({"store": false, "messages": [{"role": "developer", "content": "Be brief."}]}));
    let compat = json!({"supportsStore": true, "supportsDeveloperRole": true});
    let target = configured(Chat, "acme/one", ModelFacts::default(), compat);
    for message in ["Unknown parameter: 'store'", "Unknown role 'developer'"] {
        assert!(repair_primary(&request, message).is_some(), "{message}");
        assert!(repair_request(&request, &target, Plan::new(target.issuer()), message).is_none(), "{message}");
    }
}

#[test]
fn a_rejected_schema_keyword_moves_to_the_description() {
    let build_request = |city: Value| {
        let schema = json!({"type": "object", "properties": {"pattern": {"anyOf": [city]}}});
        greeting(Messages, json!({"tools": [{"name": "f", "input_schema": schema}]}))
    };
    let request = build_request(json!({"description": "A city.", "pattern": "^\\p{L}$"}));
    let expected = build_request(json!({"description": "A city.\npattern: \"^\\\\p{L}$\""}));
    for target in ClientProtocol::ALL.map(plain) {
        for message in [
            "Invalid schema for function 'f': '^\\p{L}$' is not a 'regex'.",
            "Invalid schema: 'pattern' is not permitted",
        ] {
            let (sent, _) = repair_request(&request, &target, build_fallback_plan(&request), message).unwrap();
            assert_eq!(sent.body, as_fallback(&expected, &target).body);
        }
    }
}

#[test]
fn beta_flags_are_removed_by_name_or_in_stages() {
    let mut envelope = envelope(Messages);
    envelope.headers.insert("anthropic-beta", "effort-2025-11-24, new-2026, other-2026".parse().unwrap());
    let request = Request::scan(envelope, r#"{"model":"main","messages":[]}"#.into()).unwrap();
    let target = plain(Messages);
    let plan = Plan::new(target.issuer());
    let get_header = |repairs: &[Repair]| {
        let headers = request.prepare(&target, Plan { repairs, ..plan }).unwrap().headers;
        headers.get("anthropic-beta").map(|value| value.to_str().unwrap().to_owned())
    };
    let named = find_repair(&request, &target, plan, "Unexpected value(s) `new-2026` for the `anthropic-beta` header");
    assert_eq!(get_header(named.as_slice()).unwrap(), "effort-2025-11-24,other-2026");

    let (mut repairs, mut headers) = (Vec::new(), Vec::new());
    while let Some(repair) = find_repair(&request, &target, Plan { repairs: &repairs, ..plan }, "invalid beta flag") {
        assert_eq!(repair.scope(), RepairScope::Conversation);
        repairs.push(repair);
        headers.push(get_header(&repairs));
    }
    assert_eq!(headers, [Some("effort-2025-11-24".to_owned()), None]);
}

#[test]
fn media_types_are_corrected() {
    let build_request = |api, mime: &str| {
        let url = format!("data:{mime};base64,{JPEG_BASE64}");
        let source = json!({"type": "base64", "media_type": mime, "data": JPEG_BASE64});
        let result =
            json!({"type": "tool_result", "tool_use_id": "a", "content": [{"type": "image", "source": source}]});
        request(
            api,
            match api {
                Chat => {
                    json!({"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]})
                }
                Responses => {
                    json!({"input": [{"role": "user", "content": [{"type": "input_image", "image_url": url}]}]})
                }
                Messages => json!({"messages": [{"role": "user", "content": [result]}]}),
                Gemini => json!({"contents": [{"parts": [{"inline_data": {"mime_type": mime, "data": JPEG_BASE64}}]}]}),
            },
        )
    };
    for api in ClientProtocol::ALL {
        let (mislabelled, correct) = (build_request(api, "image/png"), build_request(api, "image/jpeg"));
        let (sent, _) = repair_primary(&mislabelled, "Image does not match the provided media type image/png").unwrap();
        assert_eq!(sent.body, as_head(&correct, &plain(api)).body);
        let other = plain(if api == Chat { Messages } else { Chat });
        assert_eq!(as_fallback(&mislabelled, &other).body, as_fallback(&correct, &other).body);
    }
}

#[test]
fn reasoning_after_the_rejected_history_is_kept() {
    let build_request = |signatures: &[&str]| {
        let turns = signatures.iter().flat_map(|signature| {
            let thinking = json!({"type": "thinking", "thinking": "Hm.", "signature": signature});
            [
                json!({"role": "assistant", "content": [thinking, {"type": "text", "text": "Yes."}]}),
                json!({"role": "user", "content": "More."}),
            ]
        });
        request(Messages, json!({"messages": Vec::from_iter(turns)}))
    };
    let (first, second) = (build_request(&["EDITED"]), build_request(&["EDITED", "VALID"]));
    let target = named(Messages, "anthropic/claude-opus-4-6");
    let plan = Plan::new(target.issuer());
    let message = "`thinking` or `redacted_thinking` blocks in the latest assistant message cannot be modified";
    let mut repairs = vec![find_repair(&first, &target, plan, message).unwrap()];
    assert_eq!(repairs[0].scope(), RepairScope::Conversation);
    let list_signatures = |repairs: &[Repair]| {
        let text = send(&second, &target, Plan { repairs, ..plan }).unwrap().text;
        ["EDITED", "VALID"].map(|signature| text.contains(signature))
    };
    assert_eq!(list_signatures(&repairs), [false, true]);
    repairs.extend(find_repair(&second, &target, Plan { repairs: &repairs, ..plan }, message));
    assert_eq!(list_signatures(&repairs), [false, false]);

    for (message, is_repaired) in [
        ("Bad `signature` in a `thinking` block", true),
        ("messages.1.content.0.thinking.signature: Field required", true),
        ("The thought_signature is corrupt.", true),
        ("Could not decrypt the encrypted_content.", true),
        ("Item with id 'rs_1' not found.", true),
        ("Item with id 'msg_1' not found.", false),
        ("Invalid signature in the token.", false),
    ] {
        assert_eq!(repair_primary(&first, message).is_some(), is_repaired, "{message}");
    }
}

#[test]
fn ids_that_a_fallback_issued_do_not_reach_the_primary_twice() {
    let blocks = json!([
        {"type": "server_tool_use", "id": "call_1", "name": "analyze_image", "input": {}},
        {"type": "tool_result", "tool_use_id": "call_1", "content": "A lake."},
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}},
    ]);
    let messages = request(Messages, json!({"messages": [{"role": "assistant", "content": blocks}]}));
    let sent = as_head_after_rejection(&messages, &named(Messages, "anthropic/claude-sonnet-4-6"));
    assert_eq!(sent.body["messages"][0]["content"], json!([blocks[2]]));

    let items =
        ["3f2a9c1e", "msg_1"].map(|id| json!({"type": "message", "id": id, "role": "assistant", "content": "A"}));
    let sent =
        as_head_after_rejection(&request(Responses, json!({"input": items})), &named(Responses, "openai/gpt-5.4"));
    assert_eq!([&sent.body["input"][0]["id"], &sent.body["input"][1]["id"]], [&Value::Null, &json!("msg_1")]);
}

#[test]
fn a_misplaced_cache_marker_is_removed_without_disabling_caching() {
    use RepairScope::{Conversation, Model};
    let marker = json!({"type": "ephemeral"});
    let text = json!({"type": "text", "text": "Yes.", "cache_control": marker});
    let thinking = json!({"type": "thinking", "thinking": "Hm.", "signature": "c2ln", "cache_control": marker});
    let request =
        request(Messages, json!({"system": [text], "messages": [{"role": "assistant", "content": [thinking, text]}]}));
    #[rustfmt::skip]
    let cases = [
        ("messages.0.content.0.thinking.cache_control: Extra inputs are not permitted", [true, false, true], Conversation),
        ("cache_control is not supported on `thinking` blocks", [true, false, true], Conversation),
        ("messages.0.content.1.text.cache_control: Extra inputs are not permitted", [false, true, false], Conversation),
        ("Unknown parameter: 'messages[0].content[0].cache_control'", [true, false, false], Conversation),
        ("Unknown parameter: 'cache_control'", [false, false, false], Model),
    ];
    for (message, expected_markers, expected_scope) in cases {
        let (sent, scope) = repair_primary(&request, message).expect(message);
        let markers = ["/system/0", "/messages/0/content/0", "/messages/0/content/1"]
            .map(|pointer| sent.body.pointer(pointer).unwrap().get("cache_control").is_some());
        assert_eq!((markers, scope), (expected_markers, expected_scope), "{message}");
    }
}

#[test]
fn a_repair_caused_by_one_request_is_not_remembered_for_the_model() {
    use RepairScope::{Conversation, Model, Request};
    let schema = json!({"properties": {"a": {"pattern": "(?=a)", "format": "uri"}}});
    let tools =
        json!([{"type": "function", "function": {"name": "f", "parameters": schema}, "eager_input_streaming": true}]);
    let request = greeting(Chat, json!({"max_tokens": 32_000, "store": false, "tools": tools}));
    for (message, expected) in [
        ("Requests with max_tokens > 4096 must have stream=true", Request),
        ("max_tokens must be at most 4096 for non-streaming requests", Request),
        ("max_tokens must be at most 8192 when thinking is disabled", Request),
        ("Unsupported parameter: 'store' is not allowed to be false in background mode.", Request),
        ("Invalid schema: regex lookaround is not supported", Conversation),
        ("Invalid schema for function 'f': 'format' must be 'date-time'", Conversation),
        ("Invalid schema for function 'f': 'format' is not permitted", Model),
        ("tools.0.eager_input_streaming: Extra inputs are not permitted", Model),
    ] {
        assert_eq!(repair_primary(&request, message).expect(message).1, expected, "{message}");
    }
}

#[test]
fn the_added_usage_option_is_omitted_after_an_unexplained_rejection() {
    let (target, message) = (plain(Chat), "Invalid API parameter, please check the documentation.");
    let plan = Plan { requires_usage: true, ..Plan::new(target.issuer()) };
    for options in [json!({"stream": true}), json!({"stream": true, "stream_options": {"include_obfuscation": false}})]
    {
        let request = greeting(Chat, options);
        let (sent, _) = repair_request(&request, &target, plan, message).unwrap();
        assert_eq!(sent.body, as_head(&request, &target).body);
        assert!(!sent.outbound.reply.drops_usage_chunk);
        assert!(repair_primary(&request, message).is_none());
    }
    let request = greeting(Chat, json!({"stream": true, "stream_options": {"include_usage": true}}));
    assert!(repair_request(&request, &target, plan, message).is_none());

    let translated = greeting(Messages, json!({"stream": true}));
    assert!(send(&translated, &target, plan).unwrap().body.get("stream_options").is_some());
    let (sent, _) = repair_request(&translated, &target, plan, message).unwrap();
    assert!(sent.body.get("stream_options").is_none());
}

#[test]
fn a_ban_on_parallel_calls_is_removed_only_if_the_validator_enforces_it() {
    let tools = json!([{"type": "function", "function": {"name": "f"}}]);
    let [parallel, serial] =
        [true, false].map(|is_parallel| greeting(Chat, json!({"tools": tools, "parallel_tool_calls": is_parallel})));
    let (target, message) = (plain(Chat), "Unsupported parameter: 'parallel_tool_calls'");
    let plan = Plan::new(target.issuer());
    assert!(repair_primary(&serial, message).is_none());

    let remembered = [find_repair(&parallel, &target, plan, message).unwrap()];
    let sent = send(&serial, &target, Plan { repairs: &remembered, ..plan }).unwrap();
    assert_eq!(sent.body["parallel_tool_calls"], false);

    let (sent, _) = repair_request(&serial, &target, build_fallback_plan(&serial), message).unwrap();
    assert!(sent.body.get("parallel_tool_calls").is_none() && sent.outbound.reply.tag.is_some());
}
