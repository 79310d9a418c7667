//! The proxies in `HTTPS_PROXY`, `HTTP_PROXY` and `ALL_PROXY`, subject to `NO_PROXY`.

use std::future::{Ready, ready};
use std::io;
use std::sync::LazyLock;
use std::task::{Context, Poll};

use http::{HeaderValue, Uri};
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use protocol::{Failure, host};
use tokio::net::TcpStream;
use tower_service::Service;

use super::{BoxError, dns, get_host, tcp};
use crate::origin::Origin;
use crate::transport::find_root_cause;

static PROXIES: LazyLock<Matcher> = LazyLock::new(Matcher::from_env);

/// An HTTP proxy that takes each request in absolute form (RFC 9112, section 3.2.2), with no tunnel.
pub(crate) struct ForwardProxy {
    pub(crate) authorization: Option<HeaderValue>,
}

/// A loopback host is never proxied. Nor is plain HTTP to a private network, which is how local models are served.
pub(super) fn find_proxy(origin: &Origin) -> Option<Intercept> {
    let is_exempt = if origin.is_encrypted() { host::is_loopback } else { host::is_local };
    PROXIES.intercept(&origin.uri).filter(|_| !is_exempt(get_host(&origin.uri)))
}

pub(super) async fn connect(proxy: &Intercept, origin: &Origin) -> Result<(TcpStream, Option<ForwardProxy>), BoxError> {
    let connect = async {
        let stream = match proxy.uri().scheme_str() {
            Some("http") if !origin.is_encrypted() => {
                let authorization = proxy.basic_auth().cloned();
                return Ok((tcp::connect(proxy.uri()).await?, Some(ForwardProxy { authorization })));
            }
            Some("http") => open_http_tunnel(proxy, origin.uri.clone()).await?,
            Some("socks5h") => open_socks_tunnel(proxy, origin.uri.clone()).await?,
            // Resolved here, since the connector's own lookup would block the worker.
            Some("socks5") => {
                let open_tunnel = async |address| open_socks_tunnel(proxy, format!("tcp://{address}").parse()?).await;
                tcp::race_addresses(dns::resolve(&origin.uri).await?, open_tunnel).await?
            }
            _ => return Err("unsupported scheme: expected http, socks5 or socks5h".into()),
        };
        Ok((stream, None))
    };
    connect.await.map_err(|error: BoxError| match error.is::<Failure>() {
        true => error,
        false => format!("through the proxy {}: {}", proxy.uri(), find_root_cause(error.as_ref())).into(),
    })
}

async fn open_http_tunnel(proxy: &Intercept, destination: Uri) -> Result<TcpStream, BoxError> {
    let mut tunnel = Tunnel::new(proxy.uri().clone(), Connected(Some(tcp::connect(proxy.uri()).await?)));
    if let Some(authorization) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(authorization.clone());
    }
    Ok(tunnel.call(destination).await?.into_inner())
}

async fn open_socks_tunnel(proxy: &Intercept, destination: Uri) -> Result<TcpStream, BoxError> {
    let mut tunnel = SocksV5::new(proxy.uri().clone(), Connected(Some(tcp::connect(proxy.uri()).await?)));
    if let Some((user, password)) = proxy.raw_auth() {
        tunnel = tunnel.with_auth(user.to_owned(), password.to_owned());
    }
    Ok(tunnel.call(destination).await?.into_inner())
}

/// A connector that hands hyper-util an established connection to the proxy.
struct Connected(Option<TcpStream>);

impl Service<Uri> for Connected {
    type Response = TokioIo<TcpStream>;
    type Error = io::Error;
    type Future = Ready<io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        ready(self.0.take().map(TokioIo::new).ok_or_else(|| io::ErrorKind::NotConnected.into()))
    }
}
