//! A provider that costs next to nothing: it replays what the simulator once answered.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use protocol::ClientProtocol;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpSocket;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;

use crate::caller::Caller;
use crate::inputs;

pub const WORDS: usize = 200;
pub const LAST_WORD: &str = "finis";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Manner {
    Whole,
    /// All events in one write.
    Stream,
    /// One event each millisecond.
    Paced,
    /// The first events, and then silence.
    Held,
    /// A 429 that asks for an hour's rest.
    Limited,
}

#[derive(Clone, Copy, Debug)]
pub enum Transport {
    Plain,
    Tls,
    Http2,
}

pub struct Provider {
    pub certificate: String,
    /// In the order of [`Transport`].
    ports: [u16; 3],
}

/// By the first segment of the path.
type Replies = HashMap<String, (Manner, Bytes)>;

impl Provider {
    pub async fn start() -> Result<Self> {
        let replies = Arc::new(record().await?);
        let made = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
        let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
        let tls = ServerConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![made.cert.der().clone()], key.into())?;
        let speaking = |protocol: &str| {
            let mut tls = tls.clone();
            tls.alpn_protocols = vec![protocol.into()];
            Some(TlsAcceptor::from(Arc::new(tls)))
        };
        let ports =
            [listen(&replies, None)?, listen(&replies, speaking("http/1.1"))?, listen(&replies, speaking("h2"))?];
        Ok(Self { certificate: made.cert.pem(), ports })
    }

    /// Every path under this URL is answered alike.
    pub fn root(&self, api: ClientProtocol, manner: Manner, transport: Transport) -> String {
        let origin = if matches!(transport, Transport::Plain) { "http://127.0.0.1" } else { "https://localhost" };
        format!("{origin}:{}/{api}-{manner:?}", self.ports[transport as usize])
    }

    /// An entry for `models.providers`.
    pub fn entry(&self, api: ClientProtocol, manner: Manner, transport: Transport) -> Value {
        let base_url = self.root(api, manner, transport) + api.base_path();
        json!({"api": api, "baseUrl": base_url, "apiKey": "sk-bench-Zq81mVx0Lr5Tn2Ke7Yw4Hc9Bd3"})
    }
}

async fn record() -> Result<Replies> {
    let sim = sim::start().await?;
    let words: String = (1..WORDS).map(|number| format!("word{number} ")).collect();
    sim.set("main", sim::Answer::text(words + LAST_WORD));
    let mut caller = Caller::connect(sim.base_url(ClientProtocol::Messages).trim_start_matches("http://")).await?;
    let mut replies = Replies::new();
    for api in ClientProtocol::ALL {
        for manner in [Manner::Whole, Manner::Stream, Manner::Paced, Manner::Held, Manner::Limited] {
            let body = match manner {
                Manner::Limited => Bytes::from(r#"{"error":{"message":"Rate limit reached for requests."}}"#),
                _ => caller.fetch(&inputs::call(api, &inputs::question(manner != Manner::Whole))?).await?,
            };
            replies.insert(format!("{api}-{manner:?}"), (manner, body));
        }
    }
    Ok(replies)
}

fn listen(replies: &Arc<Replies>, tls: Option<TlsAcceptor>) -> Result<u16> {
    let socket = TcpSocket::new_v4()?;
    socket.bind(([127, 0, 0, 1], 0).into())?;
    let (listener, replies) = (socket.listen(8192)?, Arc::clone(replies));
    let port = listener.local_addr()?.port();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let (replies, tls) = (Arc::clone(&replies), tls.clone());
            tokio::spawn(async move {
                stream.set_nodelay(true)?;
                match tls {
                    Some(tls) => serve(tls.accept(stream).await?, replies).await,
                    None => serve(stream, replies).await,
                }
            });
        }
    });
    Ok(port)
}

async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    replies: Arc<Replies>,
) -> std::io::Result<()> {
    let service = service_fn(move |request| answer(request, Arc::clone(&replies)));
    let builder = auto::Builder::new(TokioExecutor::new());
    builder.serve_connection(TokioIo::new(stream), service).await.map_err(std::io::Error::other)
}

async fn answer(
    request: Request<Incoming>,
    replies: Arc<Replies>,
) -> http::Result<Response<UnsyncBoxBody<Bytes, Infallible>>> {
    let (head, mut upload) = request.into_parts();
    while let Some(Ok(_)) = upload.frame().await {}
    let (manner, body) = replies[head.uri.path().split('/').nth(1).unwrap_or_default()].clone();
    let frame = |event| Ok(Frame::data(event));
    let response = match manner {
        Manner::Whole => Response::builder().header("content-type", "application/json"),
        Manner::Limited => Response::builder().status(429).header("retry-after", "3600"),
        _ => Response::builder().header("content-type", "text/event-stream"),
    };
    response.body(match manner {
        Manner::Paced => StreamBody::new(stream::iter(events(body)).then(move |event| async move {
            tokio::time::sleep(Duration::from_millis(1)).await;
            frame(event)
        }))
        .boxed_unsync(),
        Manner::Held => {
            StreamBody::new(stream::iter(events(body).take(20)).chain(stream::pending()).map(frame)).boxed_unsync()
        }
        _ => Full::new(body).boxed_unsync(),
    })
}

fn events(mut body: Bytes) -> impl Iterator<Item = Bytes> {
    std::iter::from_fn(move || {
        let is_blank_line = |end: &usize| matches!(&body[..=*end], [.., b'\n', b'\n'] | [.., b'\n', b'\r', b'\n']);
        let end = memchr::memchr_iter(b'\n', &body).find(is_blank_line)?;
        Some(body.split_to(end + 1))
    })
}
