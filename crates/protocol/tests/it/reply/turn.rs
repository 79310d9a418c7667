//! Drives an answer through its attempts, as the relay does.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};
use protocol::{
    ApiError, ClientProtocol, ClientResponse, ClientResponseOptions, Compat, Envelope, ErrorKind, Failure, GeminiCall,
    GeminiForm, Issuer, ModelFacts, Progress, Request, ResponseDecoder, ResponsePlan, Resume, StreamRecoveryMode,
    Target, Usage,
};
use serde_json::{Value, json};

use super::caller::{Heard, events};

pub const KEY: &str = "sk-sk-Zq7/Lm9Xc4+Vb8Nr1Tz6K=";

#[derive(Clone, Debug, Default)]
pub struct Ask {
    /// Tells one request from another.
    pub id: u64,
    pub is_whole: bool,
    pub is_array: bool,
    pub has_tools: bool,
    pub wants_json: bool,
    pub hides_reasoning: bool,
    pub header: Option<(&'static str, &'static str)>,
    /// Replaces members of the body.
    pub extra: Value,
    pub mid_answer: StreamRecoveryMode,
    pub fall_back_on_filter: bool,
    /// What the providers are sent, if not [`KEY`].
    pub keys: Option<&'static [&'static str]>,
}

impl Ask {
    pub fn whole() -> Self {
        Self { is_whole: true, ..Self::default() }
    }

    pub fn with_tools() -> Self {
        Self { has_tools: true, ..Self::default() }
    }

    /// A streamed request with the tools `get_weather` and `book_room`, which require `city`. Not for Gemini.
    pub fn with_city_tools(api: ClientProtocol) -> Self {
        let schema = json!({"type": "object", "required": ["city"]});
        let tools = ["get_weather", "book_room"].map(|name| match api {
            ClientProtocol::Chat => json!({"type": "function", "function": {"name": name, "parameters": schema}}),
            ClientProtocol::Messages => json!({"name": name, "input_schema": schema}),
            _ => json!({"type": "function", "name": name, "parameters": schema}),
        });
        Self::with_members(json!({"tools": tools}))
    }

    pub fn with_members(extra: Value) -> Self {
        Self { extra, ..Self::default() }
    }

    fn request(&self, api: ClientProtocol) -> Request {
        let (schema, messages) =
            (json!({"type": "object"}), json!([{"role": "user", "content": "How do I get there?"}]));
        let [mut body, tools, json, reasoning] = match api {
            ClientProtocol::Chat => [
                json!({"messages": messages, "stream_options": {"include_usage": true}}),
                json!({"tools": [{"type": "function", "function": {"name": "book", "parameters": schema}}]}),
                json!({"response_format": {"type": "json_object"}}),
                json!({"reasoning_effort": "high"}),
            ],
            ClientProtocol::Responses => [
                json!({"input": messages}),
                json!({"tools": [{"type": "function", "name": "book", "parameters": schema}]}),
                json!({"text": {"format": {"type": "json_object"}}}),
                json!({"reasoning": {"effort": "high", "summary": "auto"}}),
            ],
            ClientProtocol::Messages => [
                json!({"messages": messages, "max_tokens": 4096}),
                json!({"tools": [{"name": "book", "input_schema": schema}]}),
                json!({"output_config": {"format": {"type": "json_schema", "schema": schema}}}),
                json!({"thinking": {"type": "enabled", "budget_tokens": 1024}}),
            ],
            ClientProtocol::Gemini => [
                json!({"contents": [{"role": "user", "parts": [{"text": "How do I get there?"}]}]}),
                json!({"tools": [{"functionDeclarations": [{"name": "book"}]}]}),
                json!({"generationConfig": {"responseMimeType": "application/json"}}),
                json!({"generationConfig": {"thinkingConfig": {"includeThoughts": true}}}),
            ],
        };
        let named = json!({"model": "main", "stream": !self.is_whole});
        let additions = [
            (api != ClientProtocol::Gemini, named),
            (self.has_tools, tools),
            (!self.hides_reasoning, reasoning),
            (self.wants_json, json),
            (true, self.extra.clone()),
        ];
        for (_, members) in additions.into_iter().filter(|(is_wanted, _)| *is_wanted) {
            body.as_object_mut().unwrap().extend(members.as_object().cloned().unwrap_or_default());
        }
        let mut envelope = Envelope::new(api);
        envelope
            .headers
            .extend(self.header.map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value))));
        let streamed = if self.is_array { GeminiForm::Array } else { GeminiForm::Sse };
        let form = if self.is_whole { GeminiForm::Whole } else { streamed };
        envelope.gemini = (api == ClientProtocol::Gemini).then(|| GeminiCall { model: "main".into(), form });
        Request::scan(envelope, body.to_string().into()).unwrap()
    }
}

pub fn issuer(api: ClientProtocol) -> Issuer {
    Target::new(api, "provider", "http://localhost", "model", ModelFacts::default(), &Compat::default()).issuer()
}

pub fn fallback(api: ClientProtocol) -> ResponsePlan {
    ResponsePlan { model: "model".into(), name: "provider/model".into(), ..ResponsePlan::new(api, Some(issuer(api))) }
}

pub struct Turn {
    ask: Ask,
    pub request: Arc<Request>,
    pub answer: ClientResponse,
    pub sent: Vec<u8>,
    pub pieces_sent: usize,
    /// What the last failure allowed.
    pub resume: Option<Resume>,
}

impl Turn {
    pub fn new(caller: ClientProtocol, ask: Ask) -> Self {
        Self::of(Arc::new(ask.request(caller)), ask)
    }

    /// Another turn with the same request.
    pub fn again(&self) -> Self {
        Self::of(Arc::clone(&self.request), self.ask.clone())
    }

    fn of(request: Arc<Request>, ask: Ask) -> Self {
        let options = ClientResponseOptions {
            mid_answer: ask.mid_answer,
            id: 0xabc + ask.id,
            fall_back_on_filter: ask.fall_back_on_filter,
        };
        Self {
            answer: ClientResponse::new(&request, options),
            ask,
            request,
            sent: Vec::new(),
            pieces_sent: 0,
            resume: None,
        }
    }

    pub fn streamed(caller: ClientProtocol) -> Self {
        Self::new(caller, Ask::default())
    }

    /// The plan for the head of the chain.
    pub fn primary(&self, provider: ClientProtocol) -> ResponsePlan {
        if provider == self.request.api() {
            ResponsePlan { tag: None, ..fallback(provider) }
        } else {
            fallback(provider)
        }
    }

    pub fn begin(&self, plan: ResponsePlan) -> ResponseDecoder {
        let continuing = self.answer.continuation().is_some();
        let mut reading = self.answer.new_decoder(&self.request, plan, &HeaderMap::new(), continuing, now());
        reading.mask_secrets(&self.ask.keys.unwrap_or(&[KEY]).iter().map(|key| Arc::from(*key)).collect::<Vec<_>>());
        reading
    }

    pub fn feed(&mut self, reading: &mut ResponseDecoder, data: impl AsRef<[u8]>) -> Result<Progress, Failure> {
        let progress = reading.feed(Bytes::copy_from_slice(data.as_ref()))?;
        self.take(reading);
        Ok(progress)
    }

    /// Feeds the rest of a body, and ends it.
    pub fn finish(
        &mut self,
        mut reading: ResponseDecoder,
        chunks: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<ResponseDecoder, Failure> {
        let fed = chunks.into_iter().try_for_each(|chunk| self.feed(&mut reading, chunk).map(drop));
        if let Err(failure) = fed.and_then(|()| reading.finish()) {
            self.resume = Some(self.answer.abort_attempt(reading));
            return Err(failure);
        }
        self.take(&mut reading);
        Ok(reading)
    }

    pub fn attempt(
        &mut self,
        plan: ResponsePlan,
        chunks: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<ResponseDecoder, Failure> {
        self.finish(self.begin(plan), chunks)
    }

    /// One attempt by the head of the chain, with its body in one piece.
    pub fn hear(&mut self, provider: ClientProtocol, body: impl AsRef<[u8]>) -> Result<ResponseDecoder, Failure> {
        self.attempt(self.primary(provider), [body])
    }

    pub fn usage(&mut self, provider: ClientProtocol, body: impl AsRef<[u8]>) -> Usage {
        self.hear(provider, body).unwrap().usage()
    }

    pub fn heartbeat(&mut self, running: Option<&ResponseDecoder>) {
        self.sent.extend(self.answer.heartbeat(running, now()));
    }

    pub fn give_up(&mut self) {
        self.sent.extend(self.answer.fail(&ApiError::new(ErrorKind::Unavailable, "No model could answer.")));
    }

    pub fn text_sent(&self) -> String {
        String::from_utf8(self.sent.clone()).unwrap()
    }

    pub fn heard(&self) -> Heard {
        let api = self.request.api();
        if self.ask.is_whole {
            Heard::from_body(api, &serde_json::from_slice(&self.sent).unwrap())
        } else if self.ask.is_array {
            Heard::from_stream(api, &serde_json::from_slice::<Vec<Value>>(&self.sent).unwrap())
        } else {
            Heard::from_stream(api, &events(&self.sent))
        }
    }

    fn take(&mut self, reading: &mut ResponseDecoder) {
        let mut out = VecDeque::new();
        self.answer.drain_output(reading, &mut out);
        self.pieces_sent += out.len();
        out.iter().for_each(|piece| self.sent.extend_from_slice(piece));
    }
}

fn now() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000)
}
