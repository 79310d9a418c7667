//! Builds the Chat requests that test whether a prompt fits Ollama's window.

use bytes::Bytes;
use json::{Kind, Pieces, Value, Writer};

/// One token in any tokenizer.
const PADDING_TOKEN: &str = " a";
/// Exceeds the sentinel's assistant message, which Ollama may keep when it drops the padded user message.
const MIN_PADDING_TOKENS: u64 = 16;
/// Ollama's own estimate. It counts images only for some models before it drops messages.
const IMAGE_TOKENS: u64 = 768;
/// About the least that a chat template adds for each change of role.
const TEMPLATE_TOKENS_PER_TURN: usize = 3;
/// Ollama tokenizes the remaining history again for each message that it drops, which takes minutes for a long one.
/// Prefixes of these sizes, each sent as one message, reject a prompt that is far too long in linear time.
const LOWER_BOUND_BYTES: [usize; 3] = [64 << 10, 512 << 10, 4 << 20];
/// With no more messages than this, and less text than the first prefix, those repetitions are cheap.
const SHORT_HISTORY_MESSAGES: usize = 8;
/// The keys whose strings reach the prompt, in all three of Ollama's APIs.
const TEXT_KEYS: [&str; 7] = ["content", "text", "arguments", "output", "input", "system", "instructions"];

/// A request body in three parts, so that it can be sent without its sentinel too.
pub(super) struct Probe {
    /// A random word that occurs only in the sentinel.
    pub(super) marker: String,
    /// A lower bound on the sentinel's size.
    pub(super) padding_tokens: u64,
    head: Bytes,
    sentinel: Bytes,
    tail: Bytes,
}

impl Probe {
    pub(super) fn to_body(&self) -> Pieces {
        [&self.head, &self.sentinel, &self.tail].into_iter().cloned().collect()
    }

    pub(super) fn to_body_without_sentinel(&self) -> Pieces {
        [&self.head, &self.tail].into_iter().cloned().collect()
    }
}

pub(super) struct ProbeSet {
    /// In ascending size. If one does not fit, neither does the prompt.
    pub(super) lower_bounds: Vec<Probe>,
    pub(super) whole_prompt: Probe,
}

impl ProbeSet {
    pub(super) fn count_bytes(&self) -> usize {
        self.lower_bounds.iter().chain([&self.whole_prompt]).flat_map(Probe::to_body).map(|piece| piece.len()).sum()
    }
}

/// What the sentinel adds to the prompt besides the output reserve.
#[derive(Default)]
struct SentinelContent {
    image_count: u64,
    /// Reasoning since the last user message, which templates render.
    current_reasoning: String,
    /// Reasoning before that, which only some templates render.
    earlier_reasoning: String,
}

pub(super) struct ProbeBuilder<'a> {
    model_id: &'a str,
    output_tokens: u64,
}

impl<'a> ProbeBuilder<'a> {
    pub(super) fn new(model_id: &'a str, output_tokens: u64) -> Self {
        Self { model_id, output_tokens }
    }

    /// `original` is the Messages or Responses body that will be sent, if `chat_body` is only a translation.
    pub(super) fn build_from_chat(&self, chat_body: Value<'_>, original: Option<Value<'_>>) -> ProbeSet {
        let messages: Vec<_> = chat_body.get("messages").items().collect();
        let parts = messages.iter().flat_map(|message| message.get("content").items());
        let image_count = parts.filter(|part| part.get("type").is("image_url")).count() as u64;
        let mut content = SentinelContent { image_count, ..SentinelContent::default() };
        if let Some(original) = original
            && messages.iter().all(|message| message.get("reasoning").is_empty())
        {
            collect_reasoning(original, &mut content);
        }
        // Ollama never drops a system message or the last message.
        let system_count = messages.iter().take_while(|message| message.get("role").is("system")).count();
        let sentinel_index = system_count.min(messages.len().saturating_sub(1));
        let raw_messages: Vec<_> = messages.iter().map(|message| message.raw()).collect();
        let (before, after) = raw_messages.split_at(sentinel_index);
        let whole_prompt = self.build_probe(chat_body, before, &content, after);

        let text = flatten_prompt(chat_body);
        let is_short = messages.len() <= SHORT_HISTORY_MESSAGES && text.len() <= LOWER_BOUND_BYTES[0];
        let lower_bounds = if is_short { Vec::new() } else { self.build_lower_bounds(chat_body, &text) };
        ProbeSet { lower_bounds, whole_prompt }
    }

    /// Approximates a body in any API by one message with its text and its tools.
    pub(super) fn build_from_text(&self, body: Value<'_>) -> ProbeSet {
        let mut text = flatten_prompt(body);
        text.extend(body.get("tools").present().map(|tools| String::from_utf8_lossy(tools.raw())));
        let mut content = SentinelContent::default();
        collect_reasoning(body, &mut content);
        let mut lower_bounds = self.build_lower_bounds(Value::default(), &text);
        lower_bounds.pop();
        let whole_prompt = self.build_probe(Value::default(), &[], &content, &[&encode_message("user", &text, "")]);
        ProbeSet { lower_bounds, whole_prompt }
    }

    fn build_lower_bounds(&self, chat_body: Value<'_>, text: &str) -> Vec<Probe> {
        let probe_count = LOWER_BOUND_BYTES.iter().filter(|&&max_bytes| max_bytes < text.len()).count() + 1;
        // Keeps Ollama from adding the model's own system prompt, which the request may replace.
        let system_message = encode_message("system", "a", "");
        let build_prefix_probe = |&max_bytes| {
            let message = encode_message("user", &text[..text.floor_char_boundary(max_bytes)], "");
            self.build_probe(chat_body, &[&system_message], &SentinelContent::default(), &[&message])
        };
        LOWER_BOUND_BYTES.iter().take(probe_count).map(build_prefix_probe).collect()
    }

    /// Takes from `chat_body` only the settings that affect the template. `before` and `after` are encoded messages.
    fn build_probe(&self, chat_body: Value<'_>, before: &[&[u8]], content: &SentinelContent, after: &[&[u8]]) -> Probe {
        let mut head = Writer::default();
        head.verbatim("{").field("model", self.model_id).field("max_tokens", 1u64).field("_debug_render_only", true);
        for key in ["tools", "reasoning", "reasoning_effort"] {
            head.optional(key, chat_body.get(key).present());
        }
        head.verbatim(r#","messages":["#);
        for message in before {
            head.verbatim(message).verbatim(",");
        }
        let marker = std::iter::repeat_with(fastrand::lowercase).take(12).collect::<String>();
        let padding_tokens = (self.output_tokens + content.image_count * IMAGE_TOKENS).max(MIN_PADDING_TOKENS);
        let padding = PADDING_TOKEN.repeat(padding_tokens as usize);
        let user_message = encode_message("user", &format!("{marker}{padding}{}", content.current_reasoning), "");
        let assistant_message = encode_message("assistant", "a", &content.earlier_reasoning);
        let sentinel = [&user_message[..], b",", &assistant_message, b","].concat();
        let mut tail = after.join(&b',');
        tail.extend_from_slice(b"]}");
        Probe { marker, padding_tokens, head: head.take(), sentinel: sentinel.into(), tail: tail.into() }
    }
}

fn encode_message(role: &str, text: &str, reasoning: &str) -> Vec<u8> {
    let mut writer = Writer::default();
    writer.object(|writer| {
        writer.field("role", role).field("content", text);
        writer.optional("reasoning", Some(reasoning).filter(|reasoning| !reasoning.is_empty()));
    });
    writer.into_vec()
}

fn get_history(body: Value<'_>) -> Value<'_> {
    body.get("messages").or(body.get("input"))
}

/// Joins the text of all messages, with padding in place of the template.
fn flatten_prompt(body: Value<'_>) -> String {
    let mut text = String::new();
    append_text(body.get("system").or(body.get("instructions")), true, &mut text);
    let mut previous_role = None;
    for message in get_history(body).one_or_many() {
        let role = message.get("role").raw();
        if previous_role.replace(role).is_some_and(|previous_role| previous_role != role) {
            text.extend([PADDING_TOKEN; TEMPLATE_TOKENS_PER_TURN]);
        }
        append_text(message, true, &mut text);
    }
    text
}

/// Appends each string in `value` that is under one of [`TEXT_KEYS`]. `is_text` applies to `value` itself.
fn append_text(value: Value<'_>, is_text: bool, text: &mut String) {
    match value.kind() {
        Kind::String if is_text => text.extend([" ", &value.text()]),
        Kind::Array => value.items().for_each(|item| append_text(item, is_text, text)),
        Kind::Object => {
            for (key, member) in value.members() {
                if key == "input" && member.kind() == Kind::Object {
                    text.push_str(&String::from_utf8_lossy(member.raw()));
                } else {
                    append_text(member, TEXT_KEYS.iter().any(|text_key| key == *text_key), text);
                }
            }
        }
        _ => {}
    }
}

/// Collects the reasoning that Ollama reads from a Messages or Responses body, where `encrypted_content` is plain text.
fn collect_reasoning(body: Value<'_>, content: &mut SentinelContent) {
    for item in get_history(body).items() {
        let blocks = item.get("content").one_or_many();
        if item.get("role").is("user") && blocks.clone().any(|block| !block.get("type").is("tool_result")) {
            content.earlier_reasoning.extend(content.current_reasoning.drain(..));
        }
        content.current_reasoning.push_str(&item.get("encrypted_content").text());
        content.current_reasoning.extend(blocks.map(|block| block.get("thinking").text()));
    }
}
