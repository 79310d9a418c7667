//! Requests of several shapes and sizes, in any of the four APIs.

use anyhow::{Result, anyhow};
use protocol::{ClientProtocol, Compat, Envelope, ModelFacts, Plan, Request, Target};
use serde_json::{Value, json};

use crate::caller::Call;

const SOURCE: &str = "def total(rows):\n    \"\"\"Adds the \"amount\" of each row, in €.\"\"\"\n\treturn sum(r[\"amount\"] for r in rows)  # C:\\data\n";

pub fn question(stream: bool) -> Value {
    json!({"stream": stream, "messages": [{"role": "user", "content": "Which of these two trains is the faster one?"}]})
}

/// About 200 KB for 40 `rounds`: a long system text, 30 tools, and that many calls with source code as their results.
pub fn agent_turn(rounds: usize) -> Value {
    let field =
        |number| (format!("option_{number}"), json!({"type": "string", "description": "Sets one thing. ".repeat(6)}));
    let parameters = json!({"type": "object", "properties": (0..6).map(field).collect::<serde_json::Map<_, _>>()});
    let tool = |number| {
        let function = json!({"name": format!("tool_{number}"), "description": "Has one use. ".repeat(20), "parameters": parameters});
        json!({"type": "function", "function": function})
    };
    let mut messages = vec![
        json!({"role": "system", "content": "Read before you change anything.\n".repeat(500)}),
        json!({"role": "user", "content": "Why is the total wrong?"}),
    ];
    for round in 0..rounds {
        let (id, arguments) = (format!("call_{round}"), json!({"option_0": format!("lib/{round}.py")}).to_string());
        let call = json!({"id": id, "type": "function", "function": {"name": "tool_0", "arguments": arguments}});
        messages.push(json!({"role": "assistant", "content": "Opening the next file.", "tool_calls": [call]}));
        messages.push(json!({"role": "tool", "tool_call_id": id, "content": SOURCE.repeat(27)}));
    }
    json!({"messages": messages, "tools": (0..30).map(tool).collect::<Vec<_>>()})
}

/// One image for each megabyte.
pub fn images(megabytes: usize) -> Value {
    let url = format!("data:image/png;base64,{}", "iVBO".repeat(250_000));
    let parts = vec![json!({"type": "image_url", "image_url": {"url": url}}); megabytes];
    json!({"messages": [{"role": "user", "content": parts}]})
}

/// Nearly all structure and no long text: the worst case for a scan that skips strings.
pub fn small_talk(turns: usize) -> Value {
    let turn =
        |number: usize| json!({"role": (["user", "assistant"][number % 2]), "content": format!("好的，第{number}句")});
    json!({"messages": (0..turns | 1).map(turn).collect::<Vec<_>>()})
}

/// Writes a Chat Completions request as a client of `api` would send it to the model `main`.
pub fn call(api: ClientProtocol, chat: &Value) -> Result<Call> {
    let mut chat = chat.clone();
    chat["model"] = "main".into();
    let request = Request::scan(Envelope::new(ClientProtocol::Chat), chat.to_string().into())
        .map_err(|error| anyhow!(error.text()))?;
    let target = Target::new(api, "client", "http://localhost", "main", ModelFacts::default(), &Compat::default());
    let written = request.prepare(&target, Plan::new(target.issuer()))?;
    Ok(Call::post(format!("{}{}", api.base_path(), target.path(written.operation)), written.body.concat()))
}
