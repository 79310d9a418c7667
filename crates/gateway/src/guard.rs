//! Decides who may call: by `Host`, by `Origin` and by token.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use config::{Client, Config};
use http::header::{AUTHORIZATION, HOST, ORIGIN};
use http::{HeaderMap, HeaderName};
use protocol::{ApiError, ErrorKind};
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};

/// Where the four APIs' clients put their key.
static TOKEN_HEADERS: [HeaderName; 4] = [
    AUTHORIZATION,
    HeaderName::from_static("x-api-key"),
    HeaderName::from_static("x-goog-api-key"),
    HeaderName::from_static("api-key"),
];

#[derive(Clone)]
pub(crate) enum Caller {
    Owner,
    /// May use the model APIs alone.
    Client(Arc<Client>),
}

impl Caller {
    pub(crate) fn client(self) -> Option<Arc<Client>> {
        match self {
            Self::Owner => None,
            Self::Client(client) => Some(client),
        }
    }
}

pub(crate) struct Authenticator {
    pub(crate) config: Arc<Config>,
    pub(crate) token: SecretString,
    /// By the digest of the token, so that the time a lookup takes tells nothing about any token.
    callers: BTreeMap<[u8; 32], Caller>,
}

impl Authenticator {
    pub(crate) fn new(config: Config, token: SecretString) -> Self {
        let clients = config.clients.iter().map(|client| (&client.token, Caller::Client(Arc::clone(client))));
        let callers = clients.chain([(&token, Caller::Owner)]);
        let callers = callers.map(|(token, caller)| (digest(token.expose_secret().as_bytes()), caller)).collect();
        Self { config: Arc::new(config), token, callers }
    }

    /// Refuses a page of another site, also one that has pointed its own name at this address.
    pub(crate) fn check_site(&self, headers: &HeaderMap) -> Result<(), ApiError> {
        let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or("?"));
        let host = text(HOST).unwrap_or_default();
        if !self.is_own(without_port(host)) {
            let message = format!(
                "pinchhit does not answer to the host {host:?}. If it should, list that name in gateway.allowedHosts."
            );
            return Err(ApiError::new(ErrorKind::Forbidden, message));
        }
        let Some(origin) = text(ORIGIN) else { return Ok(()) };
        match origin.strip_prefix("http://").or_else(|| origin.strip_prefix("https://")) {
            Some(site) if site.eq_ignore_ascii_case(host) || self.is_listed(without_port(site)) => Ok(()),
            _ => {
                let message = format!(
                    "pinchhit takes no calls from pages at {origin:?}. If that is its own address, list the name in gateway.allowedHosts."
                );
                Err(ApiError::new(ErrorKind::Forbidden, message))
            }
        }
    }

    fn is_own(&self, name: &str) -> bool {
        match name.trim_matches(['[', ']']).parse::<IpAddr>() {
            // An address, unlike a name, cannot be pointed here by someone else.
            Ok(address) if address.is_loopback() || !self.config.gateway.bind.is_loopback() => true,
            _ => name.eq_ignore_ascii_case("localhost") || self.is_listed(name),
        }
    }

    fn is_listed(&self, name: &str) -> bool {
        self.config.gateway.allowed_hosts.iter().any(|allowed| allowed.eq_ignore_ascii_case(name))
    }

    /// Any one of the headers may hold the token: some clients fill two, with different values.
    pub(crate) fn identify(&self, headers: &HeaderMap) -> Result<Caller, ApiError> {
        let mut offered = TOKEN_HEADERS.iter().filter_map(|name| headers.get(name)).peekable();
        let problem = if offered.peek().is_some() {
            "This is not pinchhit's token"
        } else {
            "pinchhit needs its token, in a header"
        };
        offered.find_map(|value| self.callers.get(&digest(bare(value.as_bytes()))).cloned()).ok_or_else(|| {
            let place = match self.config.gateway.token {
                Some(_) => "gateway.token in its configuration, or PINCHHIT_TOKEN",
                None => "in the file `token` in its home folder (~/.pinchhit)",
            };
            ApiError::new(ErrorKind::Unauthorized, format!("{problem}. Send the token as the API key: it is {place}."))
        })
    }
}

fn digest(token: &[u8]) -> [u8; 32] {
    Sha256::digest(token).into()
}

fn bare(value: &[u8]) -> &[u8] {
    match value.split_at_checked("bearer ".len()) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case(b"bearer ") => token.trim_ascii(),
        _ => value,
    }
}

fn without_port(host: &str) -> &str {
    match host.rsplit_once(':') {
        Some((name, port)) if port.bytes().all(|byte| byte.is_ascii_digit()) => name,
        _ => host,
    }
}
