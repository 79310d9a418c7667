//! A mock that truncates prompts as Ollama 0.24 does, and as 0.8 does if `is_legacy` is set.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use protocol::ProviderProtocol;
use serde_json::{Value, json};
use tokio::net::TcpListener;

#[derive(Default)]
pub struct MockState {
    pub window: usize,
    pub is_loaded: bool,
    /// Ignores `_debug_render_only`, and reports no window.
    pub is_legacy: bool,
    /// Answers `/api/ps` with 404, as another kind of server does.
    pub lacks_status: bool,
    /// The number of `/api/ps` requests that will get no response.
    pub ignored_status_count: usize,
    /// The HTTP statuses with which the next probes fail, last first.
    pub probe_errors: Vec<u16>,
    pub status_request_count: usize,
    pub probe_count: usize,
    /// The most messages that one probe made it drop. Ollama tokenizes the history again for each.
    pub max_dropped_count: usize,
}

pub struct MockOllama {
    pub url: String,
    state: Arc<Mutex<MockState>>,
}

impl MockOllama {
    /// Generation requests are forwarded to `sim`, under any path prefix.
    pub async fn start(sim: &sim::Handle, http: reqwest::Client) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(MockState { window: 4096, ..MockState::default() }));
        let (shared_state, sim_url) = (Arc::clone(&state), sim.base_url(ProviderProtocol::Messages));
        let service = service_fn(move |request| {
            handle_request(request, Arc::clone(&shared_state), http.clone(), sim_url.clone())
        });
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let builder = hyper::server::conn::http1::Builder::new();
                tokio::spawn(builder.serve_connection(TokioIo::new(socket), service.clone()));
            }
        });
        Self { url, state }
    }

    pub fn lock_state(&self) -> MutexGuard<'_, MockState> {
        self.state.lock().unwrap()
    }
}

async fn handle_request(
    request: Request<Incoming>,
    state: Arc<Mutex<MockState>>,
    http: reqwest::Client,
    sim_url: String,
) -> Result<Response<Full<Bytes>>, Infallible> {
    let (head, body) = request.into_parts();
    let body = body.collect().await.unwrap().to_bytes();
    let document: Value = serde_json::from_slice(&body).unwrap_or_default();
    let path = head.uri.path();
    let response = if path.ends_with("/api/ps") {
        state.lock().unwrap().report_status()
    } else if path.ends_with("/v1/chat/completions") && document["_debug_render_only"] == true {
        Some(state.lock().unwrap().answer_probe(&document))
    } else {
        state.lock().unwrap().is_loaded = true;
        let url = format!("{sim_url}{}", &path[path.find("/v1/").unwrap()..]);
        let forwarded = http.post(url).headers(head.headers).body(body).send().await.unwrap();
        let builder = Response::builder().status(forwarded.status());
        let builder = builder.header("content-type", &forwarded.headers()["content-type"]);
        return Ok(builder.body(forwarded.bytes().await.unwrap().into()).unwrap());
    };
    let Some((status, document)) = response else { return std::future::pending().await };
    Ok(Response::builder().status(status).body(document.to_string().into()).unwrap())
}

impl MockState {
    fn report_status(&mut self) -> Option<(u16, Value)> {
        self.status_request_count += 1;
        if self.ignored_status_count > 0 {
            self.ignored_status_count -= 1;
            return None;
        }
        let model = json!({"name": "smol:latest", "context_length": (!self.is_legacy).then_some(self.window)});
        let models = Vec::from_iter(self.is_loaded.then_some(model));
        Some(if self.lacks_status { (404, json!({"error": "not found"})) } else { (200, json!({"models": models})) })
    }

    fn answer_probe(&mut self, request: &Value) -> (u16, Value) {
        self.probe_count += 1;
        if let Some(status) = self.probe_errors.pop() {
            return (status, json!({"error": {"message": "the probe failed"}}));
        }
        self.is_loaded = true;
        let messages = request["messages"].as_array().unwrap();
        let render_from = |start_index: usize| {
            let system_messages = messages[..start_index].iter().filter(|message| message["role"] == "system");
            let texts = system_messages.chain(&messages[start_index..]).map(render_message);
            request.get("tools").map(Value::to_string).into_iter().chain(texts).collect::<String>()
        };
        let last_index = messages.len() - 1;
        let dropped_count = (0..last_index).find(|&index| count_tokens(&render_from(index)) <= self.window);
        let dropped_count = dropped_count.unwrap_or(last_index);
        self.max_dropped_count = self.max_dropped_count.max(dropped_count);
        let prompt = render_from(dropped_count);
        let mut response = json!({"system_fingerprint": "fp_ollama"});
        if self.is_legacy {
            response["usage"] = json!({"prompt_tokens": count_tokens(&prompt).min(self.window)});
        } else {
            response["_debug_info"] = json!({"rendered_template": prompt});
        }
        (200, response)
    }
}

/// Like most templates, omits the reasoning of earlier turns.
fn render_message(message: &Value) -> String {
    let content = &message["content"];
    format!("<{}>{}</>", message["role"].as_str().unwrap(), content.as_str().map_or(content.to_string(), str::to_owned))
}

/// A run of ASCII letters is one token, a space none, and any other character one.
fn count_tokens(text: &str) -> usize {
    let word_count = text.split(|it: char| !it.is_ascii_alphabetic()).filter(|word| !word.is_empty()).count();
    word_count + text.chars().filter(|it| !it.is_ascii_alphabetic() && *it != ' ').count()
}
