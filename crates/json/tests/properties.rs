use json::{Document, Index, Kind, MAX_DEPTH, MAX_VALUES, Writer};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(7448), failure_persistence: None, ..ProptestConfig::default() }
}

fn any_json() -> impl Strategy<Value = Value> {
    let text = "(\\PC|[\\\\\"\n\u{1}/]){0,90}";
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<i16>().prop_map(|eighths| json!(f64::from(eighths) / 8.0)),
        text.prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 24, 5, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
            prop::collection::vec((text, inner), 0..5).prop_map(Value::from_iter),
        ]
    })
}

fn as_tree(value: json::Value<'_>) -> Value {
    match value.kind() {
        Kind::Array => value.items().map(as_tree).collect(),
        Kind::Object => value.members().map(|(key, value)| (key.decode(), as_tree(value))).collect(),
        Kind::String => value.text().into(),
        _ => serde_json::from_slice(value.raw()).unwrap(),
    }
}

fn assert_same_verdict_as_serde(text: &[u8]) {
    let expected = str::from_utf8(text).is_ok_and(|text| serde_json::from_str::<IgnoredAny>(text).is_ok());
    assert_eq!(Index::default().parse(text).is_ok(), expected, "{:?}", String::from_utf8_lossy(text));
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn reads_what_serde_wrote(tree in any_json()) {
        for text in [tree.to_string(), format!("{tree:#}")] {
            prop_assert_eq!(&as_tree(Index::default().parse(text.as_bytes()).unwrap()), &tree);
        }
    }

    #[test]
    fn judges_damaged_text_as_serde_does(
        tree in any_json(),
        damage in prop::collection::vec((any::<prop::sample::Index>(), prop::sample::select(&b"\"\\,:[]{}0-.eu \n\0\xff\xc3n"[..])), 8),
    ) {
        let whole = tree.to_string().into_bytes();
        for (place, byte) in damage {
            let (before, after) = whole.split_at(place.index(whole.len()));
            for parts in [[before, &[byte], after], [before, &[byte], &after[1..]], [before, &[], &after[1..]], [before, &[], &[]]] {
                assert_same_verdict_as_serde(&parts.concat());
            }
        }
    }

    #[test]
    fn json_inside_a_string_keeps_its_meaning(text in r#"["\\a\né😀<u]{0,200}"#, escapes_letters: bool, is_pretty: bool) {
        let tree = json!({"text": text});
        let inner = if is_pretty { format!("{tree:#}") } else { tree.to_string() };
        let mut writer = Writer::default();
        let mut outer = String::from_utf8(writer.quoted(inner.as_bytes()).as_bytes().to_vec()).unwrap();
        prop_assert_eq!(serde_json::from_str::<String>(&outer).unwrap(), inner);
        if escapes_letters {
            outer = outer.replace('é', r"\u00e9").replace("😀😀", r"\ud83d\ude00😀").replace("<<", r"\u003c<");
        }
        let document = Document::parse(outer.into()).unwrap();
        prop_assert_eq!(serde_json::from_slice::<Value>(&document.root().str().inner_json()).unwrap(), tree);
    }

    #[test]
    fn writes_any_text_so_that_serde_reads_it_back(text in "(?s).{0,200}") {
        let mut writer = Writer::default();
        writer.value(&text);
        prop_assert_eq!(serde_json::from_slice::<String>(writer.as_bytes()).unwrap(), text);
    }
}

#[test]
fn every_escape_is_judged_at_every_place_in_a_block() {
    let pieces = [
        r"\n",
        r"\\",
        r"\\\\\",
        r#"\\\""#,
        r#"\\""#,
        r"\/",
        r"\x",
        r"\u00e9",
        r"\u00G9",
        r#"\u00""#,
        r"\u\u0041",
        r"\U0041",
        r"\ud83d\ude00",
        "\t",
        "é",
    ];
    for piece in pieces {
        for before in 0..140 {
            for after in [0, 1, 70] {
                let string = format!("{}{piece}{}", "a".repeat(before), "z".repeat(after));
                let text = format!(r#"["{string}","\u0041\n"]"#);
                assert_same_verdict_as_serde(text.as_bytes());
                if let Ok(expected) = serde_json::from_str::<Value>(&text) {
                    let document = Document::parse(text.clone().into()).unwrap();
                    assert_eq!(as_tree(document.root()), expected);
                    assert_eq!(document.unicode_escapes(), text.matches(r"\u").count(), "{text}");
                }
            }
        }
    }
}

#[test]
fn an_error_says_what_and_where() {
    for (text, message, is_unfinished) in [
        ("", "the text ends too early at line 1, column 1", true),
        (r#"{"a": tru"#, "the text ends too early at line 1, column 10", true),
        (r#"{"a": "b"#, "the text ends too early at line 1, column 9", true),
        ("{\n \"é\": 1,\n}", "expected a key in double quotes at line 3, column 1", false),
        (r#"["é" 2]"#, "expected `,` or `]` at line 1, column 6", false),
        ("{} x", "expected the end of the text at line 1, column 4", false),
        ("[\"a\nb\"]", "a string holds a bad escape or an unescaped control character at line 1, column 4", false),
    ] {
        let error = Index::default().parse(text.as_bytes()).unwrap_err();
        assert_eq!((error.to_string().as_str(), error.is_unfinished()), (message, is_unfinished));
    }
}

#[test]
fn depth_and_count_are_limited() {
    let error = |text: String| Document::parse(text.into()).err().map(|error| error.to_string());
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert_eq!(error(nested(MAX_DEPTH)), None);
    assert!(error(nested(100_000)).unwrap().contains("nested more than 256 deep"));
    assert!(error(format!("[{}0]", "0,".repeat(MAX_VALUES))).unwrap().contains("more than 4000000 values"));
}

#[test]
fn keys_are_compared_decoded_and_the_last_one_wins() {
    let mut index = Index::default();
    let object = index.parse(br#"{"a": 1, "\u0061": 2.0, "half": "x\ud83dy"}"#).unwrap();
    assert_eq!(object.get("a").as_u64(), Some(2));
    assert_eq!(object.get("half").text(), "x\u{fffd}y");
    assert!(!object.get("b").get("c").first().exists());
}
