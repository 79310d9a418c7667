//! Name resolution. getaddrinfo blocks and cannot be cancelled, so each host has at most one lookup, on a thread of
//! its own: a lookup that hangs delays neither other hosts nor the runtime's blocking pool.

use std::collections::BTreeMap;
use std::net::{SocketAddr, ToSocketAddrs};
use std::thread;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use http::Uri;
use parking_lot::Mutex;
use protocol::{Failure, Reason};
use tokio::sync::oneshot;

use super::{BoxError, get_host};

type Lookup = Shared<BoxFuture<'static, Result<Vec<SocketAddr>, String>>>;

static RUNNING_LOOKUPS: Mutex<BTreeMap<String, Lookup>> = Mutex::new(BTreeMap::new());

/// The socket addresses of `uri`, in the resolver's order of preference.
pub(super) async fn resolve(uri: &Uri) -> Result<Vec<SocketAddr>, BoxError> {
    let port = uri.port_u16().unwrap_or(match uri.scheme_str() {
        Some("https") => 443,
        Some("http") => 80,
        _ => 1080,
    });
    if let Ok(ip) = get_host(uri).parse() {
        return Ok(vec![SocketAddr::new(ip, port)]);
    }
    let mut addresses = join_lookup(get_host(uri))?.await?;
    addresses.iter_mut().for_each(|address| address.set_port(port));
    Ok(addresses)
}

fn join_lookup(host: &str) -> Result<Lookup, Failure> {
    let mut lookups = RUNNING_LOOKUPS.lock();
    if let Some(lookup) = lookups.get(host) {
        return Ok(lookup.clone());
    }
    let ((sender, receiver), name) = (oneshot::channel(), host.to_owned());
    let look_up = move || {
        let result = (name.as_str(), 0).to_socket_addrs();
        RUNNING_LOOKUPS.lock().remove(&name);
        // Every waiter may have timed out.
        let _ = sender.send(result.map(Vec::from_iter).map_err(|error| error.to_string()));
    };
    thread::Builder::new().name("dns".to_owned()).spawn(look_up).map_err(|error| {
        let remedy = "Raise its limits on memory and processes";
        Failure::new(
            Reason::GatewayError,
            format!("pinchhit cannot start a thread to resolve {host}: {error}. {remedy}"),
        )
    })?;
    let lookup = receiver.map(|result| result.unwrap_or_else(|error| Err(error.to_string()))).boxed().shared();
    lookups.insert(host.to_owned(), lookup.clone());
    Ok(lookup)
}
