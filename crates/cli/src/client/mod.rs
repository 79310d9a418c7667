//! The client of the admin API, through which every command talks to the gateway.

mod sse;

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use config::{Home, Running};
use gateway::api;
use platform::fs::{is_disk_full, is_writable};
use platform::process::can_signal;
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::sse::Stream;
use crate::exit::{Exit, Problem, exit_of};
use crate::running::Process;

/// The gateway answers admin calls from memory or a local file, so one that takes this long is stuck.
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct Admin {
    http: reqwest::Client,
    pub url: String,
    pub token: String,
    pub pid: u32,
}

fn not_running(cause: impl std::fmt::Display) -> anyhow::Error {
    let remedy = "Start one with `pinchhit gateway start`, or with `pinchhit serve` to keep it in this terminal.";
    Problem::new(Exit::NoGateway, cause).remedy(remedy).into()
}

/// Why a gateway may be running although the home folder records none.
pub fn doubt(home: &Home) -> Option<String> {
    let is_full = is_disk_full(home.folder()).ok()?;
    let state = if is_full { "full" } else { (!is_writable(home.folder())).then_some("read-only")? };
    Some(format!(
        "{} is {state}, and records no gateway. If one is running, commands find it once the folder can be written",
        home.folder().display()
    ))
}

impl Admin {
    /// The gateway that is recorded in the home folder. No call is made yet.
    pub fn find(home: &Home) -> Result<Self> {
        Running::wait_for_update(home);
        let folder = home.folder().display();
        let absent = |cause: String| not_running(doubt(home).unwrap_or(cause));
        match Running::read(home)? {
            // Whatever listens on a dead gateway's port now must not be sent its token.
            Some(running) if !can_signal(running.pid) || Process::has_exited(home, running.pid) => {
                Err(absent(format!(
                    "no gateway is running for {folder}: the last one (pid {}) ended without cleaning up",
                    running.pid
                )))
            }
            Some(running) => Self::of(&running),
            None => Err(absent(format!("no gateway is running for {folder}"))),
        }
    }

    /// The recorded gateway and its status, or `None` if it is not there.
    pub async fn probe(home: &Home) -> Result<Option<(Self, api::Status)>> {
        let found = async {
            let admin = Self::find(home)?;
            let status = admin.status().await?;
            Ok((admin, status))
        };
        match found.await {
            Err(error) if exit_of(&error) == Exit::NoGateway => Ok(None),
            other => other.map(Some),
        }
    }

    pub fn of(running: &Running) -> Result<Self> {
        let Running { url, token, pid } = running.clone();
        let http = reqwest::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            // The gateway speaks plain HTTP, and reading the system's roots would be most of a command's time.
            .tls_certs_only([])
            // A prompt blocks the runtime, which then cannot notice that a pooled connection has closed.
            .pool_max_idle_per_host(0)
            .connect_timeout(PATIENCE)
            .build()?;
        Ok(Self { http, url, token, pid })
    }

    /// The Control UI's address, token included.
    pub fn dashboard_link(&self) -> String {
        format!("{}/#token={}", self.url, percent_encode(&self.token))
    }

    pub async fn status(&self) -> Result<api::Status> {
        self.get("/api/status").await.map_err(|error| match exit_of(&error) {
            // Every gateway knows this call.
            Exit::BadInput => not_running(format!("what answers at {} is not pinchhit", self.url)),
            _ => error,
        })
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.call(self.request(Method::GET, path)).await
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        self.call(self.request(Method::POST, path).json(body)).await
    }

    /// For a call that waits for a model, where the gateway's own timers are the limit.
    pub async fn post_and_wait<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        self.read(self.send(self.request(Method::POST, path).json(body)).await?).await
    }

    /// Events from now on; the gateway has subscribed us by the time this returns.
    pub async fn events(&self, session: Option<&str>) -> Result<Stream> {
        let query = api::EventQuery { session: session.map(str::to_owned) };
        let opening = self.send(self.request(Method::GET, "/api/events").query(&query));
        let mut stream = Stream::new(tokio::time::timeout(PATIENCE, opening).await.map_err(|_| self.stuck())??);
        stream.next::<api::Event>().await.context("the gateway closed its event stream")?;
        Ok(stream)
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url)).bearer_auth(&self.token)
    }

    pub async fn call<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        self.read(self.send(request.timeout(PATIENCE)).await?).await
    }

    pub async fn text(&self, request: RequestBuilder) -> Result<String> {
        self.send(request.timeout(PATIENCE)).await?.text().await.map_err(|error| self.unanswered(error))
    }

    /// Sends with no time limit. Anything but a 2xx is an error in the gateway's own words.
    pub async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let response = request.send().await.map_err(|error| self.unanswered(error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let exit = match status {
            StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND | StatusCode::UNPROCESSABLE_ENTITY => Exit::BadInput,
            _ => Exit::Failure,
        };
        match response.json::<api::Problem>().await {
            Ok(_) if status == StatusCode::UNAUTHORIZED => bail!(
                Problem::new(exit, format!("the gateway at {} refused the token from this home folder", self.url))
                    .remedy("It may belong to another home folder: check PINCHHIT_HOME.")
            ),
            Ok(problem) => bail!(Problem::new(exit, problem.error.message)),
            Err(_) => Err(not_running(format!("what answers at {} is not pinchhit (HTTP {status})", self.url))),
        }
    }

    async fn read<T: DeserializeOwned>(&self, response: Response) -> Result<T> {
        let body = response.bytes().await.map_err(|error| self.unanswered(error))?;
        serde_json::from_slice(&body).map_err(|error| {
            let cause = format!("cannot read the reply from {}: {error}", self.url);
            let remedy = "If pinchhit was upgraded while the gateway ran, run `pinchhit gateway restart`.";
            Problem::new(Exit::Failure, cause).remedy(remedy).into()
        })
    }

    fn unanswered(&self, error: reqwest::Error) -> anyhow::Error {
        if error.is_timeout() {
            self.stuck()
        } else if error.is_connect() {
            not_running(format!("no gateway is listening at {}", self.url))
        } else {
            anyhow!(error.without_url()).context(format!("the call to the gateway at {} broke off", self.url))
        }
    }

    fn stuck(&self) -> anyhow::Error {
        let cause =
            format!("the gateway at {} (pid {}) did not answer in {} s", self.url, self.pid, PATIENCE.as_secs());
        Problem::new(Exit::Failure, cause)
            .remedy("Look at `pinchhit logs`, and at whether that process is suspended.")
            .into()
    }
}

/// For a path segment or a fragment.
pub fn percent_encode(text: &str) -> String {
    const RESERVED: &percent_encoding::AsciiSet = &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    percent_encoding::utf8_percent_encode(text, RESERVED).to_string()
}
