use super::*;

#[test]
fn googles_schema_dialect_becomes_json_schema() {
    let parameters = json!({"type": "OBJECT", "property_ordering": ["type"], "properties": {
        "type": {"type": "STRING", "nullable": true, "enum": ["OBJECT"]},
        "nullable": {"type": "ARRAY", "min_items": "1", "items": {"any_of": [{"type": "INTEGER"}]}},
    }});
    let request = greeting(
        ClientProtocol::Gemini,
        json!({"tools": {"function_declarations": [{"name": "f", "parameters": parameters}]}}),
    );
    let expected = json!({"type": "object", "properties": {
        "type": {"anyOf": [{"type": "string", "enum": ["OBJECT"]}, {"type": "null"}]},
        "nullable": {"type": "array", "minItems": 1, "items": {"anyOf": [{"type": "integer"}]}},
    }});
    assert_eq!(
        as_fallback(&request, &plain(ClientProtocol::Chat)).body["tools"][0]["function"]["parameters"],
        expected
    );
}

#[test]
fn a_tools_root_is_always_a_plain_object() {
    let either =
        json!({"anyOf": [{"properties": {"a": {"type": "string"}}}, {"properties": {"a": {}, "b": {}}}], "title": "T"});
    let tools = json!([{"type": "function", "function": {"name": "none"}}, {"type": "function", "function": {"name": "either", "parameters": either}}]);
    let body =
        as_fallback(&greeting(ClientProtocol::Chat, json!({"tools": tools})), &plain(ClientProtocol::Messages)).body;
    assert_eq!(body["tools"][0]["input_schema"], json!({"type": "object", "properties": {}}));
    assert_eq!(
        body["tools"][1]["input_schema"],
        json!({"type": "object", "properties": {"a": {"anyOf": [{"type": "string"}, {}]}, "b": {}}, "title": "T"})
    );
}

#[test]
fn googles_schemas_allow_the_same_values_as_before() {
    let nothing = json!({"type": "null"});
    for (google, standard) in [
        (json!({"type": "STRING", "nullable": true}), json!({"type": ["string", "null"]})),
        (
            json!({"anyOf": [{"type": "STRING"}], "nullable": true}),
            json!({"anyOf": [{"anyOf": [{"type": "string"}]}, nothing]}),
        ),
        (
            json!({"type": "INTEGER", "format": "enum", "enum": ["101", "-2"]}),
            json!({"type": "integer", "enum": [101, -2]}),
        ),
        (
            json!({"type": "NUMBER", "enum": ["0.5", "1, 2", "inf"]}),
            json!({"type": "number", "enum": [0.5, "1, 2", "inf"]}),
        ),
        (json!({"type": "STRING", "enum": ["101"]}), json!({"type": "string", "enum": ["101"]})),
        (json!({"type": "TYPE_UNSPECIFIED", "title": "Any"}), json!({"title": "Any"})),
        (json!({"ref": "#/defs/Pet"}), json!({"$ref": "#/$defs/Pet"})),
    ] {
        let schema = json!({"type": "OBJECT", "properties": {"ref": google}, "defs": {"Pet": {"type": "STRING"}}});
        let expected = json!({"type": "object", "properties": {"ref": standard}, "$defs": {"Pet": {"type": "string"}}});
        assert_eq!(
            as_fallback(&wanting(&schema), &plain(ClientProtocol::Chat)).body["response_format"]["json_schema"]["schema"],
            expected
        );
    }
}

#[test]
fn a_merged_root_allows_every_call_that_its_alternatives_did() {
    let merged = |schema: Value| {
        let request = greeting(ClientProtocol::Messages, json!({"tools": [{"name": "f", "input_schema": schema}]}));
        as_fallback(&request, &plain(ClientProtocol::Chat)).body["tools"][0]["function"]["parameters"].take()
    };
    let text = json!({"type": "string"});
    let action = |name, field: &str| json!({"properties": {"action": {"const": name}, "path": text, field: text}, "required": ["action", field]});
    let (read, write) = (action("read", "range"), action("write", "content"));
    let either = json!({"anyOf": [{"const": "read"}, {"const": "write"}]});
    let properties = json!({"action": either, "path": text, "range": text, "content": text});
    let expected = json!({"type": "object", "properties": properties, "required": ["action"]});
    assert_eq!(merged(json!({"oneOf": [read, write]})), expected);

    let union = json!({"anyOf": [{"$ref": "#/$defs/Read"}, {"$ref": "#/$defs/Write"}, {"$ref": "#/$defs/Either"}]});
    let named = merged(json!({"$ref": "#/$defs/Either", "$defs": {"Read": read, "Write": write, "Either": union}}));
    assert_eq!((&named["properties"], named.get("$ref")), (&properties, None));

    let both = merged(json!({"properties": {"action": text}, "required": ["path"], "allOf": [read, write]}));
    assert_eq!(both["properties"]["action"], text);
    assert_eq!(both["required"], json!(["action", "content", "path", "range"]));

    // As zod-to-json-schema writes a schema that is used twice. The place that it names is gone after the merge.
    let again = json!({"$ref": "#/anyOf/0/properties/path"});
    let second = json!({"properties": {"path": again, "more": {"type": "array", "items": again}}});
    let shared = merged(json!({"anyOf": [{"properties": {"path": text}}, second]}));
    assert_eq!(shared["properties"], json!({"path": text, "more": {"type": "array", "items": {}}}));
}

#[test]
fn refused_keywords_go_but_properties_of_that_name_stay() {
    let schema = json!({"type": "object", "properties": {"format": {"type": "string", "format": "uri", "default": {"format": 1}}}});
    let request = greeting(ClientProtocol::Messages, json!({"tools": [{"name": "f", "input_schema": schema}]}));
    for api in ClientProtocol::ALL {
        let target =
            configured(api, "acme/one", ModelFacts::default(), json!({"unsupportedToolSchemaKeywords": ["format"]}));
        assert!(
            as_fallback(&request, &target).text.contains(r#"{"format":{"type":"string","default":{"format":1}}}"#),
            "{api}"
        );
    }
}

#[test]
fn an_output_schema_fits_each_targets_rules() {
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer", "minimum": 1}}});
    let request = greeting(
        ClientProtocol::Gemini,
        json!({"generationConfig": {"responseMimeType": "application/json", "responseJsonSchema": schema}}),
    );
    let for_claude = json!({"type": "object", "properties": {"n": {"type": "integer", "description": "minimum: 1"}}, "additionalProperties": false});
    assert_eq!(
        as_fallback(&request, &plain(ClientProtocol::Messages)).body["output_config"]["format"]["schema"],
        for_claude
    );
    assert_eq!(as_fallback(&request, &plain(ClientProtocol::Responses)).body["text"]["format"]["strict"], false);
    let sent = as_fallback(&request, &named(ClientProtocol::Chat, "deepseek/deepseek-chat"));
    assert_eq!(sent.body["response_format"], json!({"type": "json_object"}));
    assert!(
        sent.body["messages"][0]["content"].as_str().unwrap().ends_with(&schema.to_string())
            && sent.noted("not enforce")
    );
}

fn wanting(schema: &Value) -> Request {
    greeting(
        ClientProtocol::Gemini,
        json!({"generationConfig": {"responseMimeType": "application/json", "responseSchema": schema}}),
    )
}

#[test]
fn a_schema_that_the_target_would_refuse_or_misread_becomes_an_instruction() {
    let list = json!({"type": "ARRAY", "items": {"type": "STRING"}});
    let sent = as_fallback(&wanting(&list), &plain(ClientProtocol::Chat));
    assert!(sent.body.get("response_format").is_none() && sent.noted("as an instruction"));
    let local = Target::new(
        ClientProtocol::Chat,
        "ollama",
        "http://localhost",
        "one",
        ModelFacts::default(),
        &Compat::default(),
    );
    assert_eq!(as_fallback(&wanting(&list), &local).body["response_format"]["json_schema"]["schema"]["type"], "array");

    let map = json!({"type": "object", "properties": {"counts": {"type": "object", "additionalProperties": {"type": "integer"}}}});
    let node = json!({"type": "object", "properties": {"next": {"$ref": "#/$defs/Node"}}});
    let tree = json!({"type": "object", "properties": node["properties"], "$defs": {"Node": node}});
    let holding = |path: &str| json!({"type": "object", "properties": {"a": {"$ref": path}}});
    let defining = |last| json!({"$ref": "#/$defs/A", "$defs": {"A": holding("#/$defs/B"), "B": last}});
    let chain = wanting(&defining(json!({"type": "string"})));
    assert!(as_fallback(&chain, &plain(ClientProtocol::Messages)).body.get("output_config").is_some());
    for schema in [map, tree, defining(holding("#/$defs/A")), holding("#"), holding("#/properties/a")] {
        let sent = as_fallback(&wanting(&schema), &plain(ClientProtocol::Messages));
        assert!(sent.body.get("output_config").is_none() && sent.noted("as an instruction"), "{schema}");
    }

    let tools = json!([{"type": "function", "function": {"name": "f"}}]);
    let both = greeting(ClientProtocol::Chat, json!({"tools": tools, "response_format": {"type": "json_object"}}));
    for (name, is_enforced) in [("google/gemini-2.5-pro", false), ("google/gemini-3.1-pro-preview", true)] {
        assert_eq!(
            as_fallback(&both, &named(ClientProtocol::Gemini, name)).text.contains("responseMimeType"),
            is_enforced
        );
    }
}

#[test]
fn strict_mode_is_asked_for_exactly_when_its_rules_are_met() {
    let holding = |inner| json!({"type": "OBJECT", "properties": {"a": inner}, "required": ["a"]});
    let format =
        |inner| as_fallback(&wanting(&holding(inner)), &plain(ClientProtocol::Responses)).body["text"]["format"].take();
    let closed = format(json!({"type": "STRING"}));
    assert!(closed["strict"] == true && closed["schema"]["additionalProperties"] == false);
    for inner in [json!({"type": "OBJECT"}), json!({"oneOf": [{"type": "string"}]}), json!({"type": "ARRAY"})] {
        assert_eq!(format(inner)["strict"], false);
    }
}

#[test]
fn claude_is_told_the_rules_that_it_cannot_enforce() {
    let choices =
        json!([{"type": "string", "format": "date"}, {"type": "string", "format": "path", "description": "Where."}]);
    let body = as_fallback(&wanting(&json!({"oneOf": choices})), &plain(ClientProtocol::Messages)).body;
    let told = json!({"type": "string", "description": "Where.\nformat: \"path\""});
    assert_eq!(body["output_config"]["format"]["schema"], json!({"anyOf": [choices[0], told]}));

    let both = json!({"oneOf": [{"const": 1}], "anyOf": [{"type": "integer"}]});
    let sent = as_fallback(&wanting(&both), &plain(ClientProtocol::Messages));
    let told = json!({"anyOf": both["anyOf"], "description": r#"oneOf: [{"const":1}]"#});
    assert_eq!((&sent.body["output_config"]["format"]["schema"], sent.text.matches("anyOf").count()), (&told, 1));
}

#[test]
fn openai_gets_items_for_every_array() {
    let schema = json!({"type": "object", "properties": {"tags": {"type": "array"}}});
    for api in [ClientProtocol::Chat, ClientProtocol::Responses] {
        let tools = json!([{"type": "function", "function": {"name": "f", "parameters": schema}}]);
        let sent = as_fallback(&greeting(ClientProtocol::Chat, json!({"tools": tools})), &named(api, "openai/gpt-5.4"));
        assert!(sent.text.contains(r#"{"type":"array","items":{}}"#), "{api}");
    }
}
