//! Opens a connection: TCP, directly or through a proxy, then TLS with the system's roots, then HTTP.

mod dns;
mod proxy;
mod tcp;

use std::error::Error;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use http::Uri;
use protocol::{Failure, FailureDetail, Reason};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use rustls_platform_verifier::ConfigVerifierExt;
use tokio::net::TcpStream;
use tokio::sync::OnceCell;
use tokio_rustls::TlsConnector;

pub(crate) use self::proxy::ForwardProxy;
use crate::ConnectionOptions;
use crate::http1::{Http1Connection, NetworkPath};
use crate::http2::{Http2Connection, Http2Stream};
use crate::origin::Origin;
use crate::pool::{self, ConnectPermit};
use crate::transport::{UpstreamConnection, find_root_cause};

/// A boxed [`Failure`] is reported as it is. Any other error means that the origin is unreachable.
type BoxError = Box<dyn Error + Send + Sync>;

const HANDSHAKE_STAGGER: Duration = Duration::from_secs(1);

static TLS_CONNECTOR: OnceCell<TlsConnector> = OnceCell::const_new();

/// With `may_share`, the result may be a connection that another request has opened meanwhile.
pub(crate) async fn open_connection(
    origin: &Arc<Origin>,
    options: &ConnectionOptions,
    timeout: Duration,
    may_share: bool,
) -> Result<UpstreamConnection, Failure> {
    let tls =
        if origin.is_encrypted() { Some(TLS_CONNECTOR.get_or_try_init(build_tls_connector).await?) } else { None };
    let connect = async {
        let Some(tls) = tls else {
            let (stream, path) = connect_tcp(origin, options).await?;
            return Ok(UpstreamConnection::Http1(
                Http1Connection::open(origin, options, Box::new(stream), path).await?,
            ));
        };
        // Boxed, so that a plain connection does not allocate the state of a TLS handshake.
        Box::pin(connect_tls(origin, options, tls, may_share)).await
    };
    let cause = match tokio::time::timeout(timeout, connect).await {
        Ok(Ok(connection)) => return Ok(connection),
        Ok(Err(error)) => match error.downcast::<Failure>() {
            Ok(failure) => return Err(*failure),
            Err(error) => find_root_cause(error.as_ref()).to_string(),
        },
        Err(_) => format!("no connection within {} s", options.connect_timeout.as_secs_f64()),
    };
    // Checked separately, because getaddrinfo does not report that it ran out of file descriptors.
    if let Err(error) = platform::socket::check_socket_available() {
        let message = format!("pinchhit cannot open a socket: {error}. Raise its limit on open files (ulimit -n)");
        return Err(Failure::new(Reason::GatewayError, message));
    }
    let message = format!("cannot reach {}: {cause}", origin.authority());
    Err(Failure::new(Reason::Network, message).with_detail(FailureDetail::Unreachable))
}

async fn connect_tcp(origin: &Origin, options: &ConnectionOptions) -> Result<(TcpStream, NetworkPath), BoxError> {
    let (stream, forward_proxy) = match proxy::find_proxy(origin) {
        Some(proxy) => Box::pin(proxy::connect(&proxy, origin)).await?,
        None => (tcp::connect(&origin.uri).await?, None),
    };
    platform::socket::configure_outbound(&stream, options.connect_timeout)?;
    let addresses = stream.local_addr().ok().zip(stream.peer_addr().ok());
    Ok((stream, NetworkPath { addresses, forward_proxy }))
}

async fn connect_tls(
    origin: &Arc<Origin>,
    options: &ConnectionOptions,
    tls: &TlsConnector,
    may_share: bool,
) -> Result<UpstreamConnection, BoxError> {
    let mut permit = None;
    if may_share {
        permit = pool::acquire_connect_permit(origin, HANDSHAKE_STAGGER.min(options.connect_timeout / 4)).await;
        if permit.is_none()
            && let Some(connection) = pool::take_connection(origin, options)
        {
            return Ok(connection);
        }
    }
    let handshake = async {
        let server_name = ServerName::try_from(get_host(&origin.uri).to_owned())?;
        let (stream, path) = connect_tcp(origin, options).await?;
        Ok::<_, BoxError>((Box::new(tls.connect(server_name, stream).await?), path))
    };
    let (result, waiter_guard) = (handshake.await, permit.map(ConnectPermit::finish));
    let (stream, path) = result?;
    if stream.get_ref().1.alpn_protocol() != Some(b"h2") {
        pool::record_http1(origin);
        return Ok(UpstreamConnection::Http1(Http1Connection::open(origin, options, stream, path).await?));
    }
    let connection = Http2Connection::open(origin, stream, waiter_guard).await?;
    if !options.is_dedicated {
        pool::add_http2(Arc::clone(&connection));
    }
    Ok(UpstreamConnection::Http2(Http2Stream::new(connection)))
}

/// Reads the certificate store from disk, so it runs on a blocking thread, and only once a provider needs TLS.
async fn build_tls_connector() -> Result<TlsConnector, Failure> {
    let loaded = platform::run_blocking(|| ClientConfig::with_platform_verifier().map_err(io::Error::other));
    let mut config = loaded.await.flatten().map_err(|error| {
        let remedy = "Install the system's CA certificates, or name a bundle in SSL_CERT_FILE";
        Failure::new(Reason::GatewayError, format!("pinchhit cannot load trusted certificates: {error}. {remedy}"))
    })?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(TlsConnector::from(Arc::new(config)))
}

/// Without the brackets of an IPv6 address.
fn get_host(uri: &Uri) -> &str {
    uri.host().unwrap_or_default().trim_matches(['[', ']'])
}
