use std::time::Duration;

use policy::{Account, Change, CooldownPartition, Money, Reason, Rule, Scope};
use serde_json::json;

use super::*;

const RELEASED_MESSAGES: &str = include_str!("../../../../../tests/fixtures/release-0.1.0/valkey-messages.jsonl");
const RELEASED_KEYS: &str = include_str!("../../../../../tests/fixtures/release-0.1.0/valkey-keys.json");
const RELEASED_DAY: Day = 20826;

/// Its current time is less than a minute after the fixtures were written.
fn create_clock() -> ServerClock {
    let now = Instant::now();
    ServerClock::new(now, now, 1_799_415_560_000_000)
}

/// Removes the only field that release 0.1.0 did not write.
fn strip_versions(json: &str) -> String {
    assert!(json.ends_with(r#","version":1}"#), "{json}");
    json.replace(r#","version":1"#, "")
}

fn find_message(text: &str) -> Value {
    serde_json::from_str(RELEASED_MESSAGES.lines().find(|line| line.contains(text)).unwrap()).unwrap()
}

fn decode_batch(message: &Value) -> Option<SyncBatch> {
    decode_message(message.to_string().as_bytes(), create_clock()).map(|(_, batch)| batch)
}

#[test]
fn released_messages_round_trip_byte_for_byte() {
    let clock = create_clock();
    assert!(RELEASED_MESSAGES.lines().count() > 40);
    for message in RELEASED_MESSAGES.lines() {
        let (sender, batch) = decode_message(message.as_bytes(), clock).unwrap();
        assert_eq!(strip_versions(&encode_message(sender, &batch, clock)), message);
    }
}

#[test]
fn released_keys_round_trip_byte_for_byte() {
    let (keys, clock): (Value, _) = (serde_json::from_str(RELEASED_KEYS).unwrap(), create_clock());
    let members = keys[HEALTH_KEY].as_array().unwrap();
    let fields = keys[format_spend_key(RELEASED_DAY)].as_object().unwrap();
    let to_bytes = |value: &Value| value.as_str().unwrap().as_bytes().to_vec();
    let (updates, rows): (Vec<_>, Vec<_>) =
        (members.iter().map(to_bytes).collect(), fields.values().map(to_bytes).collect());
    let snapshot = decode_snapshot(&updates, &rows, clock);

    let encode = |update| strip_versions(&encode_update(update, clock).0.to_string());
    assert_eq!(&snapshot.updates.iter().map(encode).collect::<Value>(), &keys[HEALTH_KEY]);
    assert_eq!(snapshot.rows.len(), 6);
    for row in &snapshot.rows {
        assert_eq!(fields[&format_spend_field(row)], strip_versions(&encode_row(row).to_string()));
    }
    assert_eq!(keys[format_chain_key("main")], "fallback");
    assert_eq!(format_channel(0), "pinchhit:news:0");
}

#[test]
fn a_released_cooldown_and_heartbeat_have_the_expected_values() {
    let batch = decode_batch(&find_message(r#""rule":"hint""#)).unwrap();
    let Change::Cooled(cooldown) = &batch.updates[0].change else { panic!("{batch:?}") };
    assert_eq!((cooldown.reason, cooldown.rule), (Reason::RateLimit, Rule::Hint));
    assert_eq!((&*cooldown.target.name, cooldown.target.scope), ("a/a1", Scope::KeyOnModel));
    assert_eq!((&cooldown.partition, cooldown.length), (&CooldownPartition::Everyone, Duration::from_secs(600)));

    let (_, heartbeat) = decode_batch(&find_message(r#""reserved":[[{"client""#)).unwrap().heartbeat.unwrap();
    assert_eq!(heartbeat.reserved, [(Account::Client("ann".into()), Money::from_usd(0.041004))]);
}

#[test]
fn unknown_fields_are_ignored_and_an_unknown_exact_variant_uses_its_fallback() {
    let mut message = find_message(r#""rule":"hint""#);
    message["later"] = json!(true);
    let cooldown = &mut message["facts"][0]["what"]["cooled"];
    cooldown["later"] = json!([1]);
    cooldown["exact_rule"] = json!("later_rule");
    cooldown["exact_reason"] = json!("billing");
    let batch = decode_batch(&message).unwrap();
    let Change::Cooled(cooldown) = &batch.updates[0].change else { panic!("{batch:?}") };
    assert_eq!((cooldown.reason, cooldown.rule), (Reason::Billing, Rule::Hint));
}

#[test]
fn undecodable_items_are_counted_and_skipped() {
    let count_before = DataSource::Cluster.decode_error_count();
    let mut message = find_message(r#""reset":["a"]"#);
    let valid = message["facts"][0].clone();
    let mut newer = valid.clone();
    newer["version"] = json!(2);
    message["facts"] = json!([newer, {"what": "later"}, valid]);
    assert_eq!(decode_batch(&message).unwrap().updates.len(), 1);

    message["version"] = json!(2);
    assert_eq!(decode_batch(&message), None);
    assert_eq!(decode_message(b"\xff", create_clock()), None);
    assert_eq!(DataSource::Cluster.decode_error_count(), count_before + 4);
}

#[test]
fn an_update_keeps_its_age_between_replicas_whose_clocks_differ() {
    let (second, sender_time, server_micros) = (Duration::from_secs(1), Instant::now(), 1_800_000_000_000_000);
    let receiver_time = sender_time + 86_400 * second;
    let update = |time| HealthUpdate { writer: 1, serial: 1, change: Change::Reset(Vec::new(), time) };
    let sender_clock = ServerClock::new(sender_time, sender_time, server_micros);
    let stored = StoredUpdate::new(&update(sender_time + 5 * second), sender_clock);
    let receiver_clock = ServerClock::new(receiver_time, receiver_time + 2 * second, server_micros + 21_000_000);
    assert_eq!(stored.into_update(receiver_clock, receiver_time).unwrap(), update(receiver_time - 15 * second));
}
