mod canary;
mod faults;
mod refusals;

use protocol::ClientProtocol;
use serde_json::{Value, json};
use sim::Handle;

const MODEL: &str = "m";

/// A request that holds these turns, user and assistant by turns.
fn conversation(api: ClientProtocol, turns: &[&str], streamed: bool) -> Value {
    let roles = ["user", if api == ClientProtocol::Gemini { "model" } else { "assistant" }].into_iter().cycle();
    let message = |(role, text)| match api {
        ClientProtocol::Gemini => json!({"role": role, "parts": [{"text": text}]}),
        _ => json!({"role": role, "content": text}),
    };
    let turns: Vec<_> = roles.zip(turns).map(message).collect();
    match api {
        ClientProtocol::Chat | ClientProtocol::Messages => {
            json!({"model": MODEL, "stream": streamed, "max_tokens": 2000, "messages": turns})
        }
        ClientProtocol::Responses => json!({"model": MODEL, "stream": streamed, "input": turns}),
        ClientProtocol::Gemini => json!({"contents": turns}),
    }
}

fn post(sim: &Handle, api: ClientProtocol, body: &Value, streamed: bool) -> reqwest::RequestBuilder {
    let path = match api {
        ClientProtocol::Chat => "/chat/completions",
        ClientProtocol::Responses => "/responses",
        ClientProtocol::Messages => "/v1/messages",
        ClientProtocol::Gemini if streamed => "/models/m:streamGenerateContent?alt=sse",
        ClientProtocol::Gemini => "/models/m:generateContent",
    };
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    client.post(sim.base_url(api) + path).bearer_auth("the-key").header("anthropic-version", "2023-06-01").json(body)
}

async fn ask(sim: &Handle, api: ClientProtocol, streamed: bool) -> reqwest::Response {
    post(sim, api, &conversation(api, &["Hello"], streamed), streamed).send().await.unwrap()
}
