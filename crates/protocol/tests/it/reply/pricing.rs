//! The usage fields that select a price.

use protocol::{ClientProtocol, ServiceTier, Usage};
use serde_json::{Value, json};

use super::turn::Turn;

fn decode_usage(api: ClientProtocol, events: &[Value]) -> Usage {
    let stream: String = events.iter().map(|event| format!("data: {event}\n\n")).collect();
    Turn::streamed(api).usage(api, stream)
}

/// Only `message_start` has the details in `usage`.
fn decode_messages_usage(usage: Value) -> Usage {
    let events = [
        json!({"type": "message_start", "message": {"usage": usage}}),
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "Hi"}}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 2}}),
        json!({"type": "message_stop"}),
    ];
    decode_usage(ClientProtocol::Messages, &events)
}

#[test]
fn messages_reports_cache_lifetime_and_region() {
    let usage = decode_messages_usage(json!({
        "cache_creation_input_tokens": 30,
        "cache_creation": {"ephemeral_5m_input_tokens": 10, "ephemeral_1h_input_tokens": 20},
        "inference_geo": "us",
    }));
    assert_eq!((usage.cache_write, usage.long_cache_write, usage.is_regional), (30, 20, true));
}

#[test]
fn every_api_reports_its_service_tier() {
    let choices = json!([{"delta": {"content": "Hi"}, "finish_reason": "stop"}]);
    let chat = |tier| decode_usage(ClientProtocol::Chat, &[json!({"service_tier": tier, "choices": choices})]);
    let candidates = json!([{"content": {"parts": [{"text": "Hi"}]}, "finishReason": "STOP"}]);
    let gemini =
        |usage| decode_usage(ClientProtocol::Gemini, &[json!({"candidates": candidates, "usageMetadata": usage})]);
    let output = json!([{"type": "message", "content": [{"type": "output_text", "text": "Hi"}]}]);
    let downgraded = [
        json!({"type": "response.created", "response": {"service_tier": "priority"}}),
        json!({"type": "response.completed", "response": {"service_tier": "default", "output": output}}),
    ];
    for (usage, expected_tier) in [
        (chat("flex"), ServiceTier::Flex),
        (chat("on_demand"), ServiceTier::Standard),
        (chat("scale"), ServiceTier::Other),
        (gemini(json!({"serviceTier": "priority"})), ServiceTier::Priority),
        (gemini(json!({"trafficType": "ON_DEMAND_FLEX"})), ServiceTier::Flex),
        (decode_usage(ClientProtocol::Responses, &downgraded), ServiceTier::Standard),
        (decode_messages_usage(json!({"service_tier": "standard", "speed": "fast"})), ServiceTier::Priority),
        (decode_messages_usage(json!({"service_tier": "priority"})), ServiceTier::Other),
    ] {
        assert_eq!(usage.service_tier, Some(expected_tier));
    }
}
