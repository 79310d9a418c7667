//! A key that is sent in a request header.

use std::fmt;
use std::sync::Arc;

use http::header::AUTHORIZATION;
use http::{HeaderName, HeaderValue};

/// The header that carries an [`ApiKey`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeyHeader {
    /// `authorization: Bearer KEY`
    Bearer,
    Named(HeaderName),
}

#[derive(Clone)]
pub struct ApiKey {
    pub(super) secret: Arc<str>,
    plain_value: HeaderValue,
    bearer_value: HeaderValue,
}

impl ApiKey {
    /// `None` unless `key` is one or more visible ASCII characters.
    pub fn parse(key: &str) -> Option<Self> {
        if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
            return None;
        }
        let [plain_value, bearer_value] = [key, &format!("Bearer {key}")].map(|text| {
            let mut value = HeaderValue::from_str(text).expect("visible ASCII is a valid header value");
            value.set_sensitive(true);
            value
        });
        Some(Self { secret: key.into(), plain_value, bearer_value })
    }

    pub fn to_header(&self, header: &KeyHeader) -> (HeaderName, HeaderValue) {
        match header {
            KeyHeader::Bearer => (AUTHORIZATION, self.bearer_value.clone()),
            KeyHeader::Named(name) => (name.clone(), self.plain_value.clone()),
        }
    }
}

impl fmt::Debug for ApiKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("ApiKey").finish_non_exhaustive()
    }
}
