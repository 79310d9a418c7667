//! Identifies the conversation that a request belongs to.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::Request;
use json::Value;

/// In priority order: pinchhit's, Claude Code's, Codex's and OpenClaw's.
const SESSION_HEADERS: [&str; 5] =
    ["x-pinchhit-session", "x-claude-code-session-id", "session-id", "session_id", "x-session-affinity"];

impl Request {
    /// Equal for all turns of one conversation, and distinct for each `token`.
    pub fn session_key(&self, token: &[u8]) -> u64 {
        xxh3_64_with_seed(token, self.hash_conversation())
    }

    /// Like [`session_key`](Self::session_key), but distinct for histories that share a session id, such as those of
    /// subagents or those before and after a compaction.
    pub fn history_key(&self, token: &[u8]) -> u64 {
        let is_turn = |entry: &Value<'_>| !entry.get("role").is("system") && !entry.get("role").is("developer");
        self.history().one_or_many().find(is_turn).into_iter().fold(self.session_key(token), hash_text)
    }

    pub(crate) fn hash_conversation(&self) -> u64 {
        if let Some(id) = self.session_id() {
            return xxh3_64(id);
        }
        let [system, instructions, instruction] =
            self.body().pick_either_case(["system", "instructions", "systemInstruction"]);
        let mut key = hash_text(0, system.or(instructions).or(instruction));
        for entry in self.history().one_or_many() {
            key = hash_text(key, entry);
            let role = entry.get("role");
            if !role.is("system") && !role.is("developer") {
                break;
            }
        }
        key
    }

    pub(crate) fn session_id(&self) -> Option<&[u8]> {
        let header = SESSION_HEADERS.iter().find_map(|name| self.headers().get(*name).filter(|id| !id.is_empty()));
        header.map(|id| id.as_bytes()).or_else(|| Some(self.body().get("prompt_cache_key").str().filled()?.escaped()))
    }
}

/// Hashes only text, because clients move cache breakpoints and restructure content between turns.
fn hash_text(key: u64, value: Value<'_>) -> u64 {
    if let Some(text) = value.as_str() {
        return xxh3_64_with_seed(text.escaped(), key);
    }
    value
        .items()
        .chain(value.pick(["text", "content", "parts"]).into_iter().filter_map(Value::present))
        .fold(key, hash_text)
}
