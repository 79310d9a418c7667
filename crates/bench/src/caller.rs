//! Callers, and what their load costs the gateway.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bytes::Bytes;
use futures_util::future::try_join_all;
use http::{Method, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use crate::gateway::{Gateway, TOKEN};
use crate::provider::LAST_WORD;

#[derive(Clone)]
pub struct Call {
    pub method: Method,
    pub path: String,
    pub token: &'static str,
    pub body: Bytes,
}

impl Call {
    pub fn post(path: impl Into<String>, body: impl Into<Bytes>) -> Self {
        Self { method: Method::POST, path: path.into(), token: TOKEN, body: body.into() }
    }
}

/// One connection.
pub struct Caller(http1::SendRequest<Full<Bytes>>);

impl Caller {
    pub async fn connect(address: &str) -> Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(Self(sender))
    }

    pub async fn send(&mut self, call: &Call) -> Result<Response<Incoming>> {
        let request = Request::builder()
            .method(&call.method)
            .uri(&call.path)
            .header("host", "localhost")
            .header("authorization", format!("Bearer {}", call.token))
            .header("user-agent", "pinchhit-bench")
            .header("content-type", "application/json")
            .header("anthropic-version", "2023-06-01");
        self.0.ready().await?;
        Ok(self.0.send_request(request.body(Full::new(call.body.clone()))?).await?)
    }

    /// The body of a reply that must be a success.
    pub async fn fetch(&mut self, call: &Call) -> Result<Bytes> {
        let (head, body) = self.send(call).await?.into_parts();
        let body = body.collect().await?.to_bytes();
        ensure!(
            head.status.is_success(),
            "{} gave {}: {:.400}",
            call.path,
            head.status,
            String::from_utf8_lossy(&body)
        );
        Ok(body)
    }

    /// Fails unless the whole answer came.
    pub async fn ask(&mut self, call: &Call) -> Result<()> {
        let body = self.fetch(call).await?;
        let is_whole = memchr::memmem::rfind(&body, LAST_WORD.as_bytes()).is_some();
        ensure!(is_whole, "not the provider's answer: {:.400}", String::from_utf8_lossy(&body));
        Ok(())
    }
}

pub struct Cost {
    /// The gateway's CPU time for one request.
    pub cpu: Duration,
    pub per_second: f64,
    pub resident_mb: f64,
}

impl fmt::Display for Cost {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { cpu, per_second, resident_mb } = self;
        write!(formatter, "{:9.1} µs of CPU {per_second:8.0} requests/s {resident_mb:5.0} MB", cpu.as_secs_f64() * 1e6)
    }
}

/// Makes one of the `calls` again and again on each of `connections`, after one round that is not counted.
pub async fn load(gateway: &Gateway, calls: &[Call], connections: usize, length: Duration) -> Result<Cost> {
    let mut callers = try_join_all((0..connections).map(|_| Caller::connect(&gateway.address))).await?;
    try_join_all(callers.iter_mut().map(|caller| caller.ask(&calls[0]))).await?;
    let (cpu_before, began) = (gateway.cpu_time()?, Instant::now());
    let tasks = callers.into_iter().map(|mut caller| {
        let calls = calls.to_vec();
        tokio::spawn(async move {
            let mut count = 0u32;
            while count == 0 || began.elapsed() < length {
                caller.ask(&calls[fastrand::usize(..calls.len())]).await?;
                count += 1;
            }
            anyhow::Ok(count)
        })
    });
    let count = try_join_all(tasks).await?.into_iter().sum::<Result<u32>>()?;
    Ok(Cost {
        cpu: (gateway.cpu_time()? - cpu_before) / count,
        per_second: f64::from(count) / began.elapsed().as_secs_f64(),
        resident_mb: gateway.resident_mb()?,
    })
}
