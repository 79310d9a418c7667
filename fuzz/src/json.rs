//! The JSON scan accepts what serde_json accepts, and finds the same values.

use json::{Index, Kind, MAX_DEPTH, Str, Value, escape_into};
use serde::de::IgnoredAny;

pub fn check(input: &[u8]) {
    match Index::default().parse(input) {
        Ok(scanned) => {
            assert_valid(input);
            // A tree cannot hold half a surrogate pair or a huge number.
            if let Ok(tree) = serde_json::from_slice(input) {
                assert_same(scanned, &tree);
            }
        }
        Err(error) => {
            let may_be_too_deep = input.iter().filter(|byte| b"[{".contains(byte)).count() > MAX_DEPTH;
            assert!(may_be_too_deep || !is_valid(input), "{error}");
        }
    }
    if let Ok(text) = str::from_utf8(input) {
        let mut escaped = Vec::new();
        escape_into(&mut escaped, input);
        assert_eq!([b"\"", &escaped[..], b"\""].concat(), serde_json::to_vec(text).unwrap());
        assert_eq!(Str::from_escaped(&escaped).decode(), text);
    }
}

pub fn assert_valid(text: &[u8]) {
    assert!(is_valid(text), "not JSON: {}", text.escape_ascii());
}

fn is_valid(text: &[u8]) -> bool {
    str::from_utf8(text).is_ok_and(|text| serde_json::from_str::<IgnoredAny>(text).is_ok())
}

fn assert_same(scanned: Value<'_>, tree: &serde_json::Value) {
    match tree {
        serde_json::Value::Null => assert_eq!(scanned.kind(), Kind::Null),
        serde_json::Value::Bool(truth) => assert_eq!(scanned.as_bool(), Some(*truth)),
        serde_json::Value::Number(number) => {
            assert!(scanned.as_f64().is_some() && number.as_u64().is_none_or(|whole| scanned.as_u64() == Some(whole)));
        }
        serde_json::Value::String(text) => assert!(scanned.is(text), "{scanned:?} is not {text:?}"),
        serde_json::Value::Array(items) => {
            assert_eq!((scanned.kind(), scanned.items().count()), (Kind::Array, items.len()));
            scanned.items().zip(items).for_each(|(scanned, item)| assert_same(scanned, item));
        }
        serde_json::Value::Object(members) => {
            assert!(scanned.members().all(|(key, _)| members.contains_key(&*key.decode())));
            members.iter().for_each(|(key, value)| assert_same(scanned.get(key), value));
        }
    }
}
