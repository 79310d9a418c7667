//! Posting to an address that the owner configured.

use std::error::Error;
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, StatusCode};
use reqwest::{Client, Url, redirect};

const PATIENCE: Duration = Duration::from_secs(10);
const RETRY_DELAYS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(5)];

/// Makes its client on first use, since reading the system's roots takes time and memory.
#[derive(Default)]
pub(super) struct Poster(Option<(String, Client)>);

impl Poster {
    /// Tries again only where the receiver cannot have taken it, so that nothing arrives twice.
    /// The error never holds the address, which may be a secret.
    pub(super) async fn post(
        &mut self,
        url: &str,
        headers: &HeaderMap,
        content_type: &'static str,
        body: Bytes,
    ) -> Result<(), String> {
        let client = match self.0.take().filter(|(known, _)| known == url) {
            Some((_, client)) => client,
            None => client_for(url).map_err(describe)?,
        };
        self.0 = Some((url.to_owned(), client.clone()));
        let mut delays = RETRY_DELAYS.into_iter();
        loop {
            let request = client.post(url).headers(headers.clone()).header(CONTENT_TYPE, content_type);
            let (may_retry, error) = match request.body(body.clone()).send().await {
                Ok(response) if response.status().is_success() => return Ok(()),
                Ok(response) => (is_passing(response.status()), format!("the receiver answered {}", response.status())),
                Err(error) => (error.is_connect(), describe(error)),
            };
            tokio::time::sleep(delays.next().filter(|_| may_retry).ok_or(error)?).await;
        }
    }
}

fn is_passing(status: StatusCode) -> bool {
    matches!(status.as_u16(), 429 | 502 | 503)
}

fn client_for(url: &str) -> reqwest::Result<Client> {
    let url = Url::parse(url).ok();
    let mut builder = Client::builder().redirect(redirect::Policy::none()).timeout(PATIENCE);
    if url.as_ref().and_then(Url::host_str).is_some_and(protocol::host::is_loopback) {
        builder = builder.no_proxy();
    }
    if url.as_ref().is_some_and(|url| url.scheme() == "http") {
        builder = builder.tls_certs_only([]);
    }
    builder.build()
}

fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
