use serde_json::Value;

use crate::Call;
use crate::asked::{Asked, Tool, items, string, text_of};
use crate::dialect::Fault;
use crate::rules::{self, Checked, OpenCalls, require};

const FOREIGN_FIELDS: &str =
    "messages input system instructions stream max_tokens temperature top_p tool_choice thinking";
const PART_KINDS: [&str; 8] = [
    "text",
    "inlineData",
    "fileData",
    "functionCall",
    "functionResponse",
    "executableCode",
    "codeExecutionResult",
    "thoughtSignature",
];
const DUMMY_SIGNATURES: [&str; 2] = ["skip_thought_signature_validator", "context_engineering_is_the_way_to_go"];
const REFUSED_KEYWORDS: &str =
    "$schema $ref $defs additionalProperties const exclusiveMinimum exclusiveMaximum propertyNames patternProperties";

/// A member by its camel-case name or, as protobuf JSON allows, its snake-case one.
fn field<'a>(object: &'a Value, name: &str) -> &'a Value {
    object.get(name).unwrap_or_else(|| {
        let snake =
            name.chars().flat_map(|letter| [letter.is_uppercase().then_some('_'), Some(letter.to_ascii_lowercase())]);
        &object[snake.flatten().collect::<String>()]
    })
}

pub fn request<'a>(call: &Call, body: &'a Value) -> Result<Asked<'a>, Fault> {
    rules::no_foreign_fields(body, FOREIGN_FIELDS)?;
    let config = field(body, "generationConfig");
    rules::in_range(config, "temperature", 2.0)?;
    require!(items(field(config, "stopSequences")).len() <= 5, "stop_sequences: at most 5 are allowed.");
    let thinking = field(config, "thinkingConfig");
    let both = !field(thinking, "thinkingBudget").is_null() && !field(thinking, "thinkingLevel").is_null();
    require!(!both, "You can only set one of thinking budget and thinking level.");
    let mut asked = Asked {
        tools: tools(body)?,
        format: match field(config, "responseMimeType") == "application/json" {
            true => Some(schema(config, "responseSchema", "responseJsonSchema")?),
            false => None,
        },
        output_cap: field(config, "maxOutputTokens").as_u64(),
        ..Asked::default()
    };

    let contents = items(&body["contents"]);
    require!(!contents.is_empty(), "GenerateContentRequest.contents: contents is not specified");
    let mut open = OpenCalls::default();
    let mut unsigned_call = false;
    for (index, content) in contents.iter().enumerate() {
        let parts = items(&content["parts"]);
        require!(
            !parts.is_empty(),
            "GenerateContentRequest.contents[{index}].parts: contents.parts must not be empty."
        );
        parts.iter().try_for_each(|part| check_part(call, part))?;
        if !content["role"].is_null() {
            rules::one_of("role", &content["role"], "user model")?;
        }
    }
    // Google's own SDKs keep a streamed answer as one content for each chunk, so such a run is one turn.
    for (index, turn) in contents.chunk_by(|one, next| one["role"] == "model" && next["role"] == "model").enumerate() {
        let parts = turn.iter().flat_map(|content| items(&content["parts"]));
        let text: String = turn.iter().map(|content| text_of(&content["parts"])).collect();
        let having = |kind| parts.clone().filter(move |part| field(part, kind).is_object());
        if turn[0]["role"] == "model" {
            if let Some(first) = having("functionCall").next() {
                require!(
                    index > 0,
                    "A function call turn must come immediately after a user or function response turn."
                );
                unsigned_call |= field(first, "thoughtSignature").is_null();
            }
            having("functionCall").for_each(|part| open.open(string(&field(part, "functionCall")["name"])));
            asked.assistant_said(text);
            continue;
        }
        for result in having("functionResponse").map(|part| field(part, "functionResponse")) {
            open.close(string(&result["name"]))?;
            require!(result["response"].is_object(), "function_response.response: expected an object.");
            asked.results_since.push(result["response"].to_string());
        }
        open.require_none()?;
        // Signatures are demanded of the current turn only, which begins at the last user text.
        unsigned_call &= having("functionResponse").next().is_some();
        asked.user_text_since += &text;
    }
    let prefilled = contents.last().is_some_and(|last| last["role"] == "model") && !call.path.contains(":countTokens");
    require!(!prefilled, "Requests ending with a model turn are not supported.");
    let lenient = ["gemini-1", "gemini-2"].iter().any(|family| call.model.starts_with(family));
    require!(!unsigned_call || lenient, "Function call is missing a thought_signature in functionCall parts.");
    Ok(asked)
}

fn check_part(call: &Call, part: &Value) -> Checked {
    rules::no_foreign_fields(part, "type cache_control")?;
    let has_data = PART_KINDS.iter().any(|kind| !field(part, kind).is_null());
    require!(has_data, "parts.data: required oneof field 'data' must have one initialized field");
    let arguments = &field(part, "functionCall")["args"];
    require!(arguments.is_null() || arguments.is_object(), "function_call.args: expected an object.");
    if let Some(signature) = field(part, "thoughtSignature").as_str() {
        // Bytes may come in either base64 alphabet.
        let own = signature.replace('-', "+").replace('_', "/") == call.sign("");
        require!(own || DUMMY_SIGNATURES.contains(&signature), "Corrupted thought signature.");
    }
    Ok(())
}

fn tools(body: &Value) -> Result<Vec<Tool<'_>>, Fault> {
    let mut tools = Vec::new();
    for tool in items(&body["tools"]) {
        rules::no_foreign_fields(tool, "type name function")?;
        for function in items(field(tool, "functionDeclarations")) {
            rules::no_foreign_fields(function, "type strict input_schema")?;
            let name = string(&function["name"]);
            let valid = name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
                && name.len() <= 128
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.:".contains(&byte));
            require!(valid, "Invalid function name '{name}'. Must start with a letter or an underscore.");
            tools.push(Tool::function(name, schema(function, "parameters", "parametersJsonSchema")?));
        }
    }
    let mode = &field(field(body, "toolConfig"), "functionCallingConfig")["mode"];
    Ok(if mode == "NONE" { Vec::new() } else { tools })
}

/// A schema, given either in Google's subset of OpenAPI or as JSON Schema.
fn schema<'a>(object: &'a Value, subset_field: &str, json_schema_field: &str) -> Result<&'a Value, Fault> {
    let (subset, json_schema) = (field(object, subset_field), field(object, json_schema_field));
    if subset.is_null() {
        return Ok(json_schema);
    }
    require!(json_schema.is_null(), "Only one of {subset_field} and {json_schema_field} may be set.");
    for schema in rules::subschemas(subset) {
        rules::no_foreign_fields(schema, REFUSED_KEYWORDS)?;
        require!(!schema["type"].is_array(), "Unknown name \"type\": Proto field is not repeating, cannot start list.");
    }
    Ok(subset)
}
