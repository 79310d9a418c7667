//! Times `Request::scan` and `Request::prepare` for all 16 pairs: `cargo bench -p pinchhit-protocol --bench requests`.
//!
//! With `-- FILE.jsonl`, whose lines have `id`, `api` and `request_body`, it lists the requests that cost most per byte.

use std::hint::black_box;
use std::time::{Duration, Instant};

use bytes::Bytes;
use protocol::{ClientProtocol, Compat, Envelope, GeminiCall, GeminiForm, ModelFacts, Outbound, Plan, Request, Target};
use serde_json::{Value, json};

const SOURCE_LINES: &str = "def naïve(path):\n\treturn open(path + \"\\\\größe.txt\").read()  # <b>raw</b> & whole\n";

fn main() {
    let question =
        json!({"model": "main", "messages": [{"role": "user", "content": "Which way to the sea? ".repeat(6)}]});
    let image =
        json!({"type": "image_url", "image_url": {"url": format!("data:image/png;base64,{}", "iVBO".repeat(5 << 20))}});
    let loads = [
        ("small", question),
        ("agent turn", agent_turn(40, 1, 42)),
        ("long agent turn", agent_turn(480, 1, 42)),
        ("agent turn that writes files", agent_turn(40, 42, 1)),
        ("500 tool calls", agent_turn(500, 1, 1)),
        ("5,000 tool calls", agent_turn(5000, 1, 1)),
        ("one image", json!({"model": "main", "messages": [{"role": "user", "content": [image]}]})),
    ];
    let wanted = std::env::args().skip(1).find(|argument| !argument.starts_with("--"));
    if let Some(path) = wanted.as_ref().filter(|argument| argument.ends_with(".jsonl")) {
        return print_outliers(path);
    }
    for (name, chat) in loads.into_iter().filter(|(name, _)| wanted.as_ref().is_none_or(|wanted| name == wanted)) {
        // Escaped as Python's encoder does it, which is the harder case.
        let chat = Bytes::from(chat.to_string().replace('ï', r"\u00ef").replace('ö', r"\u00f6"));
        println!("\n{name}, {} bytes; µs for scan, then for prepare to Chat, Responses, Messages, Gemini", chat.len());
        for caller in ClientProtocol::ALL {
            let body = Bytes::from(prepare(&scan(ClientProtocol::Chat, &chat), &target(caller)).body.concat());
            let request = scan(caller, &body);
            print!("{caller:>20}", caller = caller.name());
            print!("{:>10.2}", microseconds(|| scan(caller, &body)));
            for target in ClientProtocol::ALL.map(target) {
                print!("{:>10.2}", microseconds(|| prepare(&request, &target)));
            }
            println!();
        }
    }
}

fn print_outliers(path: &str) {
    /// The fixed cost of a call dominates in a smaller request.
    const MIN_BODY_BYTES: usize = 2048;
    let mut costs = std::collections::BTreeMap::<String, Vec<(f64, usize, String)>>::new();
    for line in std::fs::read_to_string(path).expect("the file is readable").lines() {
        let exchange: Value = serde_json::from_str(line).expect("each line is JSON");
        let body = Bytes::from(exchange["request_body"].to_string());
        let api = ClientProtocol::ALL.into_iter().find(|api| exchange["api"] == api.name());
        let Some(api) = api.filter(|_| body.len() >= MIN_BODY_BYTES) else { continue };
        let Ok(request) = Request::scan(build_envelope(api), body.clone()) else { continue };
        let mut record_cost = |operation: String, run: &dyn Fn()| {
            let time_once = |_| {
                let start = Instant::now();
                run();
                start.elapsed()
            };
            let nanoseconds = (0..7).map(time_once).min().unwrap_or_default().as_secs_f64() * 1e9;
            let entry = (nanoseconds / body.len() as f64, body.len(), exchange["id"].to_string());
            costs.entry(operation).or_default().push(entry);
        };
        record_cost("scan".into(), &|| drop(black_box(scan(api, &body))));
        let primary = target(api);
        record_cost("primary".into(), &|| drop(black_box(request.prepare(&primary, Plan::new(primary.issuer())))));
        let head = Target::new(api, "other", "https://other.test", "head", ModelFacts::default(), &Compat::default());
        for fallback in ClientProtocol::ALL.map(target) {
            let run = || drop(black_box(request.prepare(&fallback, Plan::new(head.issuer()))));
            record_cost(format!("fallback on {}", fallback.api()), &run);
        }
    }
    for (operation, mut entries) in costs {
        entries.sort_by(|left, right| right.0.total_cmp(&left.0));
        println!("{operation}: median {:.2} ns per byte", entries[entries.len() / 2].0);
        entries.iter().take(4).for_each(|(cost, size, id)| println!("{cost:>10.2} {size:>9} bytes {id}"));
    }
}

fn agent_turn(calls: usize, lines_written: usize, lines_read: usize) -> Value {
    let property =
        |n| (format!("option_{n}"), json!({"type": "string", "description": "Says how to do it. ".repeat(5)}));
    let schema = json!({"type": "object", "properties": (0..6).map(property).collect::<serde_json::Map<_, _>>()});
    let tool = |n| {
        let description = "A tool of the agent's. ".repeat(12);
        json!({"type": "function", "function": {"name": format!("tool_{n}"), "description": description, "parameters": schema}})
    };
    let mut messages = vec![
        json!({"role": "system", "content": "Work step by step, and test.\n".repeat(550)}),
        json!({"role": "user", "content": "Why does it fail?"}),
    ];
    for n in 0..calls {
        let arguments = json!({"option_0": SOURCE_LINES.repeat(lines_written)}).to_string();
        let call = json!({"id": format!("call_{n}"), "type": "function", "function": {"name": "tool_1", "arguments": arguments}});
        messages.push(json!({"role": "assistant", "content": "Let me look.", "tool_calls": [call]}));
        messages.push(
            json!({"role": "tool", "tool_call_id": format!("call_{n}"), "content": SOURCE_LINES.repeat(lines_read)}),
        );
    }
    json!({"model": "main", "messages": messages, "tools": (0..30).map(tool).collect::<Vec<_>>()})
}

fn target(api: ClientProtocol) -> Target {
    Target::new(api, "acme", "https://api.acme.test", "model", ModelFacts::default(), &Compat::default())
}

fn build_envelope(api: ClientProtocol) -> Envelope {
    let gemini = (api == ClientProtocol::Gemini).then(|| GeminiCall { model: "main".into(), form: GeminiForm::Whole });
    Envelope { gemini, ..Envelope::new(api) }
}

fn scan(api: ClientProtocol, body: &Bytes) -> Request {
    Request::scan(build_envelope(api), body.clone()).expect("the body is valid")
}

fn prepare(request: &Request, target: &Target) -> Outbound {
    request.prepare(target, Plan::new(target.issuer())).expect("the target takes it")
}

/// The best of several batches, which other work on the machine disturbs least.
fn microseconds<T>(work: impl Fn() -> T) -> f64 {
    let batch = |_| {
        let (start, mut runs) = (Instant::now(), 0);
        while start.elapsed() < Duration::from_micros(500) {
            let count = runs.max(1);
            (0..count).for_each(|_| drop(black_box(work())));
            runs += count;
        }
        start.elapsed().as_secs_f64() * 1e6 / f64::from(runs)
    };
    (0..25).map(batch).fold(f64::INFINITY, f64::min)
}
