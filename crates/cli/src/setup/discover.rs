//! Finding the providers that a newcomer already has: keys in the environment, and servers on this machine.

use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use config::builtin::{self, Builtin, Kind};
use config::{Endpoint, Environment, Home, Substitution};
use futures_util::future::join_all;
use serde_json::Value;

use super::draft::is_own_address;
use super::edit::items;
use crate::exit::{Exit, Problem};

const LOCAL_TIMEOUT: Duration = Duration::from_secs(2);
const HOSTED_TIMEOUT: Duration = Duration::from_secs(6);
const LONGEST_LIST: usize = 16 << 20;
/// Where the providers' own tools are told to look. A key found beside one of these belongs to that address.
const ADDRESS_VARIABLES: [(&str, &str); 4] = [
    ("openai", "OPENAI_BASE_URL"),
    ("anthropic", "ANTHROPIC_BASE_URL"),
    ("google", "GOOGLE_GEMINI_BASE_URL"),
    ("ollama", "OLLAMA_HOST"),
];
/// A name with one of these is no chat model.
const NOT_FOR_CHAT: [&str; 14] = [
    "embed",
    "rerank",
    "bge-",
    "minilm",
    "whisper",
    "tts",
    "audio",
    "transcribe",
    "realtime",
    "image",
    "dall-e",
    "sora",
    "moderation",
    "guard",
];

/// A place where models may be.
pub struct Source {
    pub id: String,
    /// Set if it is not the built-in one.
    pub base_url: Option<String>,
    /// Where its key was found.
    pub variable: Option<&'static str>,
    /// It was asked for by name, so its silence is worth a word.
    pub is_expected: bool,
    /// It has an entry in the configuration, which stays as it is.
    pub is_written: bool,
    pub endpoint: Endpoint,
    key: Option<String>,
}

pub struct Listed {
    pub id: String,
    /// As a local server reports it.
    pub window: Option<u64>,
}

pub enum Listing {
    Models(Vec<Listed>),
    KeyRefused,
    /// With the reason, in words that follow its name.
    Unanswered(String),
}

/// Hosted providers with a key, then `servers`, or if there are none the usual local ones. `written` holds the providers
/// that the configuration has already.
pub fn sources(home: &Home, environment: &Environment, written: &Value, servers: &[String]) -> Result<Vec<Source>> {
    let mut sources = Vec::new();
    for builtin in builtin::ALL.iter().filter(|builtin| builtin.kind == Kind::Hosted || servers.is_empty()) {
        sources.extend(built_in(builtin, environment, builtin.ids.iter().find_map(|id| written.get(id)))?);
    }
    sources.retain(|source| !is_own_address(home, &source.endpoint.base_url()));
    let mut ids = (1..).map(|number| if number == 1 { "local".to_owned() } else { format!("local{number}") });
    for url in servers.iter().map(|url| with_scheme(url.trim_end_matches('/'))) {
        let url = if url.matches('/').count() == 2 { format!("{url}/v1") } else { url };
        let Some(endpoint) = config::infer_endpoint(Some(&url), None).filter(|_| !is_own_address(home, &url)) else {
            let cause = "--server needs a model server's address, such as http://127.0.0.1:8000/v1";
            bail!(Problem::new(Exit::BadInput, cause));
        };
        let is_usable = |id: &String| written.get(id).is_none_or(|entry| entry["baseUrl"] == endpoint.base_url());
        let id = ids.find(is_usable).unwrap_or_default();
        let is_written = written.get(&id).is_some();
        let base_url = Some(url);
        sources.push(Source { id, base_url, variable: None, is_expected: true, is_written, endpoint, key: None });
    }
    Ok(sources)
}

fn built_in(builtin: &'static Builtin, environment: &Environment, entry: Option<&Value>) -> Result<Option<Source>> {
    // A variable that is another provider's own, as KIMI_API_KEY is, says nothing about this one.
    let is_anothers =
        |name| builtin::ALL.iter().any(|other| other.id() != builtin.id() && other.key_variables.first() == Some(name));
    let found = builtin
        .key_variables
        .iter()
        .filter(|name| !is_anothers(name))
        .find_map(|&name| Some((name, environment.get(name)?)));
    if found.is_none() && builtin.kind == Kind::Hosted {
        return Ok(None);
    }
    let named = named_address(builtin, environment)?;
    let base_url = match entry {
        Some(entry) => entry["baseUrl"].as_str().map(|url| {
            let value_of = |name: &str| environment.get(name).map(str::to_owned);
            Substitution::default().fill(url, value_of).unwrap_or_default()
        }),
        None => named.clone(),
    };
    let has_own_key = entry.is_some_and(|entry| entry.get("apiKey").or(entry.get("apiKeyCommand")).is_some());
    let is_for_here = !has_own_key && (named.is_none() || named == base_url);
    Ok(config::infer_endpoint(base_url.as_deref(), Some(builtin)).map(|endpoint| Source {
        id: builtin.id().to_owned(),
        endpoint,
        is_expected: found.is_some() || base_url.is_some(),
        is_written: entry.is_some(),
        base_url,
        variable: found.map(|(name, _)| name),
        key: found.filter(|_| is_for_here).map(|(_, key)| key.to_owned()),
    }))
}

/// The base URL in the provider's own variable.
fn named_address(builtin: &Builtin, environment: &Environment) -> Result<Option<String>> {
    let variable = ADDRESS_VARIABLES.iter().find(|(id, _)| *id == builtin.id());
    let Some((name, value)) = variable.and_then(|&(_, name)| Some((name, environment.get(name)?))) else {
        return Ok(None);
    };
    let url = if builtin.id() == "ollama" { ollama_url(value) } else { value.to_owned() };
    if config::infer_endpoint(Some(&url), Some(builtin)).is_none() {
        let remedy = "Write it as https://HOST/PATH, without the path of a single call, or unset it.";
        bail!(Problem::new(Exit::BadInput, format!("{name} is not a base URL")).remedy(remedy));
    }
    Ok(Some(url))
}

/// `OLLAMA_HOST` may lack any of its parts, and is often the address on which the server listens.
fn ollama_url(value: &str) -> String {
    let value = value.trim_matches(['"', '\'']).trim_end_matches('/').trim_end_matches("/v1");
    let (scheme, rest, usual_port) = value.split_once("://").map_or(("http", value, ":11434"), |(a, b)| (a, b, ""));
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let colon = authority.rfind(':').filter(|_| !authority.ends_with(']'));
    let (host, port) = colon.map_or((authority, usual_port), |colon| authority.split_at(colon));
    let host = if ["", "0.0.0.0", "[::]"].contains(&host) { "127.0.0.1" } else { host };
    format!("{scheme}://{host}{port}{path}/v1")
}

fn with_scheme(address: &str) -> String {
    if address.contains("://") { address.to_owned() } else { format!("http://{address}") }
}

/// Asks them all at once. Offline, only those on this machine or its network are asked.
pub async fn list(sources: &[Source], offline: bool) -> Vec<Listing> {
    join_all(sources.iter().map(|source| async move {
        match source.endpoint.is_local() || !offline {
            true => source
                .list()
                .await
                .unwrap_or_else(|error| Listing::Unanswered(format!("gave no list of models: {}", error.root_cause()))),
            false => Listing::Unanswered("was not asked for its models".to_owned()),
        }
    }))
    .await
}

impl Source {
    async fn list(&self) -> Result<Listing> {
        let endpoint = &self.endpoint;
        let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(HOSTED_TIMEOUT);
        let client = if endpoint.is_local() { client.no_proxy().timeout(LOCAL_TIMEOUT) } else { client };
        let client = if endpoint.is_encrypted() { client } else { client.tls_certs_only([]) };
        let url = endpoint.origin.to_string().trim_end_matches('/').to_owned()
            + &endpoint.join_path(endpoint.api.model_list_path());
        let mut request = client.build()?.get(url).headers(endpoint.api.required_headers().collect());
        if let Some(key) = &self.key {
            let key = config::ApiKey::parse(key).ok_or_else(|| anyhow!("its key cannot be sent in a header"))?;
            let (name, value) = key.to_header(&endpoint.get_default_key_header(false));
            request = request.header(name, value);
        }
        let mut response = request.send().await.map_err(reqwest::Error::without_url)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
            body.extend_from_slice(&chunk);
            ensure!(body.len() <= LONGEST_LIST, "its reply is too long");
        }
        if !response.status().is_success() {
            let failure =
                protocol::classify(response.status().as_u16(), response.headers(), &body, std::time::SystemTime::now());
            return match (failure.reason, &self.key) {
                (protocol::Reason::Auth, Some(_)) => Ok(Listing::KeyRefused),
                (protocol::Reason::Auth, None) => {
                    bail!("it wants a key. Name its model with --model, then set its `apiKey`")
                }
                _ => bail!("HTTP {}", response.status()),
            };
        }
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        let rows = body.get("data").or(body.get("models")).unwrap_or(&body);
        ensure!(rows.is_array() || body.get("data").is_some(), "it answers with something else");
        Ok(Listing::Models(items(Some(rows)).iter().filter_map(listed).collect()))
    }
}

fn listed(row: &Value) -> Option<Listed> {
    let id = row["id"].as_str().or(row["name"].as_str().map(|name| name.trim_start_matches("models/")))?;
    let lower = id.to_lowercase();
    let is_usable = !id.trim().is_empty() && !id.contains(char::is_control) && !id.contains("${");
    let window = row["max_model_len"].as_u64().or(row["meta"]["n_ctx"].as_u64()).filter(|&window| window > 0);
    (is_usable && !NOT_FOR_CHAT.iter().any(|word| lower.contains(word)))
        .then(|| Listed { id: id.trim().to_owned(), window })
}

#[cfg(test)]
mod tests {
    #[test]
    fn ollama_host_may_lack_any_part() {
        for (value, url) in [
            ("0.0.0.0", "http://127.0.0.1:11434/v1"),
            (":8", "http://127.0.0.1:8/v1"),
            ("[::]:8", "http://127.0.0.1:8/v1"),
            ("[::1]", "http://[::1]:11434/v1"),
            ("10.0.0.0", "http://10.0.0.0:11434/v1"),
            ("lab/", "http://lab:11434/v1"),
            ("'lab:8'", "http://lab:8/v1"),
            ("http://lab:8/v1/", "http://lab:8/v1"),
            ("https://lab/ollama", "https://lab/ollama/v1"),
        ] {
            assert_eq!(super::ollama_url(value), url);
        }
    }
}
