mod canary;
mod clients;
mod fidelity;
mod history;
mod limits;
mod properties;
mod quirks;
mod repairs;
mod same_api;
mod scan;
mod schemas;
mod settings;
mod signatures;
mod skips;
mod translation;

use std::borrow::Borrow;

use bytes::Bytes;
use protocol::{
    ApiError, ClientProtocol, Compat, Envelope, Failure, GeminiCall, GeminiForm, ModelFacts, Outbound, Plan, Reason,
    Repair, Request, Target,
};
use serde_json::{Value, json};

fn envelope(api: ClientProtocol) -> Envelope {
    let gemini = (api == ClientProtocol::Gemini).then(|| GeminiCall { model: "main".into(), form: GeminiForm::Whole });
    Envelope { gemini, ..Envelope::new(api) }
}

fn scan_text(api: ClientProtocol, text: impl Into<Bytes>) -> Result<Request, ApiError> {
    Request::scan(envelope(api), text.into())
}

/// Adds the model's name where the API wants one.
fn request(api: ClientProtocol, mut body: Value) -> Request {
    if api != ClientProtocol::Gemini {
        body["model"] = "main".into();
    }
    scan_text(api, body.to_string()).unwrap()
}

fn configured(api: ClientProtocol, name: &str, facts: ModelFacts, compat: Value) -> Target {
    let (provider, model) = name.split_once('/').unwrap();
    let compat: Compat = serde_json::from_value(compat).unwrap();
    Target::new(api, provider, "https://models.example/v1", model, facts, &compat)
}

fn named(api: ClientProtocol, name: &str) -> Target {
    configured(api, name, ModelFacts::default(), json!({}))
}

/// A model of which nothing is known.
fn plain(api: ClientProtocol) -> Target {
    named(api, "acme/one")
}

struct Sent {
    text: String,
    body: Value,
    outbound: Outbound,
}

impl Sent {
    fn noted(&self, words: &str) -> bool {
        self.outbound.notes.iter().any(|note| note.contains(words))
    }
}

fn send(request: &Request, target: &Target, plan: Plan<'_>) -> Result<Sent, Failure> {
    let outbound = request.prepare(target, plan)?;
    let text = String::from_utf8(outbound.body.concat()).unwrap();
    let body = serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error}: {text}"));
    Ok(Sent { text, body, outbound })
}

fn as_head(request: &Request, target: &Target) -> Sent {
    send(request, target, Plan::new(target.issuer())).unwrap()
}

fn find_repair(request: &Request, target: &Target, plan: Plan<'_>, message: &str) -> Option<Repair> {
    request.find_repair(target, plan, &Failure::new(Reason::InvalidRequest, message))
}

/// What the head of a chain is sent after it has rejected `request` with a message that names no cause.
fn as_head_after_rejection(request: &Request, target: &Target) -> Sent {
    let plan = Plan::new(target.issuer());
    let repair = find_repair(request, target, plan, "Invalid request");
    send(request, target, Plan { repairs: repair.as_slice(), ..plan }).unwrap()
}

fn try_as_fallback(request: &Request, target: &Target) -> Result<Sent, Failure> {
    send(request, target, Plan::new(named(request.api(), "usual/head").issuer()))
}

fn as_fallback(request: &Request, target: &Target) -> Sent {
    try_as_fallback(request, target).unwrap()
}

/// A request that says only "hi", with these further members.
fn greeting(api: ClientProtocol, more: Value) -> Request {
    let mut body = match api {
        ClientProtocol::Chat | ClientProtocol::Messages => json!({"messages": [{"role": "user", "content": "hi"}]}),
        ClientProtocol::Responses => json!({"input": "hi"}),
        ClientProtocol::Gemini => json!({"contents": [{"role": "user", "parts": [{"text": "hi"}]}]}),
    };
    body.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    request(api, body)
}

/// The caller and its settings; the target; members that the target must get, `null` for one that it must not.
fn assert_fallbacks_get(
    cases: impl IntoIterator<Item = (ClientProtocol, impl Borrow<Value>, ClientProtocol, &'static str, Value)>,
) {
    for (caller, settings, api, name, expected) in cases {
        let settings = settings.borrow();
        let body = as_fallback(&greeting(caller, settings.clone()), &named(api, name)).body;
        for (key, value) in expected.as_object().unwrap() {
            assert_eq!(&body[key], value, "`{key}` for {name} from {settings}");
        }
    }
}

fn chat_call(id: &str) -> Value {
    json!({"id": id, "type": "function", "function": {"name": "read", "arguments": "{}"}})
}

fn roles(history: &Value) -> String {
    history.as_array().unwrap().iter().map(|turn| turn["role"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}
