//! Authentication to providers. No other module knows how a request is authenticated.

mod api_key;
mod key_command;

use std::sync::Arc;

use http::Request;
use json::Pieces;
use protocol::Failure;
use sha2::{Digest, Sha256};

pub use self::api_key::{ApiKey, KeyHeader};
pub use self::key_command::KeyCommand;
use crate::{Endpoint, ModelEndpoint};

/// One source of credentials. A variant whose credentials expire caches and renews them itself.
#[derive(Clone, Debug)]
pub enum CredentialProvider {
    None,
    StaticKey(ApiKey),
    Command(KeyCommand),
}

impl CredentialProvider {
    /// Adds the credential to `request`, whose URL, headers and body are final. Returns the secret that was added.
    pub(crate) async fn authorize(
        &self,
        request: &mut Request<Pieces>,
        endpoint: &ModelEndpoint,
    ) -> Result<Option<Arc<str>>, Failure> {
        let key = match self {
            Self::None => return Ok(None),
            Self::StaticKey(key) => key,
            Self::Command(command) => &Box::pin(command.get_key()).await?,
        };
        let (name, value) = key.to_header(&endpoint.key_header);
        request.headers_mut().insert(name, value);
        Ok(Some(Arc::clone(&key.secret)))
    }

    /// Discards `rejected_secret` if it is still cached. Returns whether `authorize` may now yield another.
    pub(crate) fn invalidate(&self, rejected_secret: &str) -> bool {
        match self {
            Self::None | Self::StaticKey(_) => false,
            Self::Command(command) => {
                command.invalidate(rejected_secret);
                true
            }
        }
    }

    /// A one-way fingerprint of this source and its destination. Replicas exchange it, so the formula is fixed.
    pub fn compute_id(&self, provider_id: &str, endpoint: &Endpoint) -> u64 {
        let identity = match self {
            Self::None => "",
            Self::StaticKey(key) => &key.secret,
            Self::Command(command) => &command.argv.join("\0"),
        };
        let digest = Sha256::digest([provider_id, &endpoint.base_url(), endpoint.api.name(), identity].join("\0"));
        digest.iter().take(8).fold(0, |id, &byte| id << 8 | u64::from(byte))
    }

    /// Whether its credentials expire.
    pub fn is_short_lived(&self) -> bool {
        match self {
            Self::None | Self::StaticKey(_) => false,
            Self::Command(_) => true,
        }
    }

    /// The secret that is known before any request, for redaction.
    pub fn expose_static_secret(&self) -> Option<&str> {
        match self {
            Self::None | Self::Command(_) => None,
            Self::StaticKey(key) => Some(&key.secret),
        }
    }
}
