//! Whatever providers send, the caller gets valid events, how the bytes were split decides nothing, and the
//! search for a key masks that and changes nothing else.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use bytes::Bytes;
use http::HeaderMap;
use json::Index;
use memchr::memmem;
use protocol::{
    ApiError, CallerTool, ClientProtocol, ClientResponse, ClientResponseOptions, ErrorKind, GeminiForm, PlainText,
    Reason, Request, ResponsePlan, Resume, StreamRecoveryMode, ToolKind, Usage,
};

use crate::json::assert_valid;
use crate::knobs::{Knobs, envelope, target};

/// A form feed parts one attempt's body from the next.
const NEXT_ATTEMPT: u8 = 12;

/// No reply holds this, since nothing leads the fuzzer to it.
const ABSENT_KEY: &str = "Zq7Lm9Xc4Vb8Nr1T";

#[derive(Clone)]
struct Case {
    request: Arc<Request>,
    options: ClientResponseOptions,
    /// For the first attempt, and for all later ones.
    plans: [ResponsePlan; 2],
    has_heartbeats: bool,
    key: Option<Arc<str>>,
}

#[derive(PartialEq)]
struct Outcome {
    verdicts: Vec<Result<Usage, Reason>>,
    sent: Vec<u8>,
}

pub fn check(input: &[u8]) {
    let (mut knobs, bodies) = Knobs::split(input);
    let (providers, caller) =
        ([knobs.pick(&ClientProtocol::ALL), knobs.pick(&ClientProtocol::ALL)], knobs.pick(&ClientProtocol::ALL));
    let form = knobs.pick(&[GeminiForm::Sse, GeminiForm::Whole, GeminiForm::Array]);
    let piece_size = 1 + knobs.number();
    let mid_answer = knobs.pick(&[
        StreamRecoveryMode::Recover,
        StreamRecoveryMode::Hold,
        StreamRecoveryMode::Error,
        StreamRecoveryMode::Replace,
    ]);
    let case = Case {
        request: request(caller, form),
        options: ClientResponseOptions { mid_answer, id: 1, fall_back_on_filter: knobs.is_on() },
        has_heartbeats: knobs.is_on(),
        plans: providers.map(|provider| plan(provider, caller, &mut knobs)),
        key: None,
    };

    let (whole, split) = (case.run(bodies, usize::MAX), case.run(bodies, piece_size));
    // What follows a failure rightly depends on how much had flowed by then.
    assert_eq!(whole.verdicts[0], split.verdicts[0]);
    case.assert_valid(&whole.sent);
    case.assert_valid(&split.sent);
    if whole.verdicts[0].is_ok() {
        assert_eq!(unbroken_text(caller, &whole.sent), unbroken_text(caller, &split.sent));
    }
    if caller == ClientProtocol::Chat {
        let mut plain = PlainText::default();
        plain.read(&split.sent);
        plain.finish();
    }
    // Where the caller throws cut text away, what was sent is no one text.
    if mid_answer != StreamRecoveryMode::Replace || split.verdicts[0].is_ok() {
        check_key_search(&case, bodies, piece_size, &split, knobs.number());
    }
}

/// Returns the client's output for one attempt's `body`, or the reason of its failure.
pub fn decode_response(request: &Arc<Request>, plan: ResponsePlan, body: &[u8]) -> Result<Vec<u8>, Reason> {
    let mut response = ClientResponse::new(request, ClientResponseOptions::default());
    let mut decoder = response.new_decoder(request, plan, &HeaderMap::new(), false, UNIX_EPOCH);
    let mut output = VecDeque::new();
    for line in body.split_inclusive(|&byte| byte == b'\n') {
        decoder.feed(Bytes::copy_from_slice(line)).map_err(|failure| failure.reason)?;
        response.drain_output(&mut decoder, &mut output);
    }
    decoder.finish().map_err(|failure| failure.reason)?;
    response.drain_output(&mut decoder, &mut output);
    Ok(output.into_iter().flatten().collect())
}

/// The key is taken from the answer's own text, so that it is split and escaped in whatever way the reply is.
fn check_key_search(case: &Case, bodies: &[u8], piece_size: usize, unsearched: &Outcome, choice: usize) {
    let caller = case.request.api();
    let with_key = |key: &str| {
        let outcome = Case { key: Some(key.into()), ..case.clone() }.run(bodies, piece_size);
        case.assert_valid(&outcome.sent);
        outcome
    };
    let said = text(caller, &unsearched.sent).unwrap_or_default();
    let Some(key) = key_in(&said, choice).filter(|key| memmem::find(case.request.text(), key.as_bytes()).is_none())
    else {
        return assert!(with_key(ABSENT_KEY) == *unsearched);
    };
    let masked = text(caller, &with_key(key).sent).unwrap_or_default();
    // A key's first characters could be part of an escape in the text itself, which the search reads as one character.
    assert!(!masked.contains(key) || masked.contains(r"\u"), "{key:?} is in {masked:?}");

    // Text waits for this one. That changes how events are joined, and how much has flowed at a cut.
    let near_miss = with_key(&[key, ABSENT_KEY].concat());
    assert_eq!(near_miss.verdicts[0], unsearched.verdicts[0]);
    if unsearched.verdicts[0].is_ok() {
        assert_eq!(unbroken_text(caller, &near_miss.sent), unbroken_text(caller, &unsearched.sent));
        assert!(near_miss.sent == bodies || unsearched.sent != bodies);
    }
}

/// Some characters in a row that a key can have, from before any notice of our own.
fn key_in(text: &str, choice: usize) -> Option<&str> {
    let runs = text.split("[pinchhit").next()?.split(|it: char| !it.is_ascii_alphanumeric() && !" -/+=.,".contains(it));
    let length = ABSENT_KEY.len();
    let windows = runs.flat_map(|run| (length..=run.len()).map(move |end| &run[end - length..end]));
    // No header's value begins with a space.
    let keys: Vec<_> = windows.filter(|key| !key.starts_with(' ')).collect();
    keys.get(choice.checked_rem(keys.len())?).copied()
}

impl Case {
    fn assert_valid(&self, sent: &[u8]) {
        if !self.request.is_streamed() || self.request.gemini_form() == Some(GeminiForm::Array) {
            assert_valid(if sent.is_empty() { b"null" } else { sent });
        } else {
            assert_valid_events(sent);
        }
    }

    /// Drives the answer as the relay does.
    fn run(&self, bodies: &[u8], piece_size: usize) -> Outcome {
        let (mut answer, mut out, mut verdicts) =
            (ClientResponse::new(&self.request, self.options), VecDeque::new(), Vec::new());
        for body in bodies.split(|&byte| byte == NEXT_ATTEMPT) {
            if self.has_heartbeats && self.request.is_streamed() {
                out.push_back(answer.heartbeat(None, UNIX_EPOCH));
            }
            let (plan, continuing) = (self.plans[verdicts.len().min(1)].clone(), answer.continuation().is_some());
            let mut reading = answer.new_decoder(&self.request, plan, &HeaderMap::new(), continuing, UNIX_EPOCH);
            reading.mask_secrets(&self.key);
            let fed = body.chunks(piece_size).try_for_each(|piece| {
                reading.feed(Bytes::copy_from_slice(piece)).map(|_| answer.drain_output(&mut reading, &mut out))
            });
            let verdict = fed.and_then(|()| reading.finish());
            verdicts.push(verdict.map(|()| reading.usage()).map_err(|failure| failure.reason));
            if let Some(Ok(_)) = verdicts.last() {
                answer.drain_output(&mut reading, &mut out);
                return Outcome { verdicts, sent: out.make_contiguous().concat() };
            }
            if answer.abort_attempt(reading) == Resume::GiveUp {
                break;
            }
        }
        if self.request.is_streamed() {
            out.push_back(answer.fail(&ApiError::new(ErrorKind::Unavailable, "No model could answer.")));
        }
        Outcome { verdicts, sent: out.make_contiguous().concat() }
    }
}

fn request(api: ClientProtocol, form: GeminiForm) -> Arc<Request> {
    let body = format!(
        r#"{{"model":"main","stream":{},"messages":[],"contents":[],"stream_options":{{"include_usage":true}},
        "thinking":{{"type":"adaptive"}},"generationConfig":{{"thinkingConfig":{{"includeThoughts":true}}}}}}"#,
        form != GeminiForm::Whole
    );
    Arc::new(Request::scan(envelope(api, form), body.into()).unwrap())
}

fn plan(provider: ClientProtocol, caller: ClientProtocol, knobs: &mut Knobs<'_>) -> ResponsePlan {
    let tag = (knobs.is_on() || provider != caller).then(|| target(provider, "acme", "one").issuer());
    let renamed = CallerTool { name: "find.city".into(), namespace: Some("maps".into()), kind: ToolKind::FreeForm };
    let tools =
        HashMap::from_iter((knobs.is_on() && caller == ClientProtocol::Responses).then(|| ("find".into(), renamed)));
    ResponsePlan { think_tags: knobs.is_on(), tools, ..ResponsePlan::new(provider, tag) }
}

/// The answer's text, by way of translating what the caller got into one Chat body.
fn text(caller: ClientProtocol, sent: &[u8]) -> Option<String> {
    let plan = ResponsePlan::new(caller, None);
    let request = request(ClientProtocol::Chat, GeminiForm::Whole);
    let case = Case {
        request,
        options: ClientResponseOptions::default(),
        plans: [plan.clone(), plan],
        has_heartbeats: false,
        key: None,
    };
    let (body, mut index) = (case.run(sent, usize::MAX).sent, Index::default());
    Some(index.parse(&body).ok()?.get("choices").first().get("message").get("content").text().into_owned())
}

/// [`text`] puts a paragraph between Responses messages, and an answer that is written anew may have more of those.
fn unbroken_text(caller: ClientProtocol, sent: &[u8]) -> Option<String> {
    text(caller, sent).map(|text| if caller == ClientProtocol::Responses { text.replace("\n\n", "") } else { text })
}

/// Reads the stream by the rules of server-sent events, with none of pinchhit's code.
fn assert_valid_events(stream: &[u8]) {
    let stream = String::from_utf8_lossy(stream).replace("\r\n", "\n").replace('\r', "\n");
    let mut data = String::new();
    for line in stream.lines() {
        if let Some(value) = line.strip_prefix("data:") {
            data.extend([value, "\n"]);
        } else if line.is_empty() {
            if !["", "[DONE]"].contains(&data.trim_ascii()) {
                assert_valid(data.as_bytes());
            }
            data.clear();
        }
    }
    assert!(data.is_empty(), "the last event has no end: {stream}");
}
