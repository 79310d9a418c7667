//! Races connections to every address of a host (RFC 8305).

use std::net::SocketAddr;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use http::Uri;
use tokio::net::TcpStream;

use super::{BoxError, dns};

/// RFC 8305, section 5.
const CONNECTION_ATTEMPT_DELAY: Duration = Duration::from_millis(250);

pub(super) async fn connect(uri: &Uri) -> Result<TcpStream, BoxError> {
    race_addresses(dns::resolve(uri).await?, async |address| Ok(TcpStream::connect(address).await?)).await
}

/// Starts the next attempt after each delay or failure. Returns the first success, or else the first error.
pub(super) async fn race_addresses<T, F: Future<Output = Result<T, BoxError>>>(
    addresses: Vec<SocketAddr>,
    connect: impl Fn(SocketAddr) -> F,
) -> Result<T, BoxError> {
    let mut remaining = interleave_families(addresses).into_iter();
    let (mut attempts, mut first_error) = (FuturesUnordered::new(), None);
    loop {
        attempts.extend(remaining.next().map(&connect));
        tokio::select! {
            biased;
            result = attempts.next() => match result {
                Some(Ok(stream)) => return Ok(stream),
                Some(Err(error)) => first_error = first_error.or(Some(error)),
                None => return Err(first_error.unwrap_or_else(|| "the host name has no address".into())),
            },
            () = tokio::time::sleep(CONNECTION_ATTEMPT_DELAY), if remaining.len() > 0 => {}
        }
    }
}

/// Alternates between IPv6 and IPv4, beginning with the family of the first address (RFC 8305, section 4).
fn interleave_families(addresses: Vec<SocketAddr>) -> Vec<SocketAddr> {
    let (preferred, other): (Vec<_>, Vec<_>) = addresses.iter().partition(|it| it.is_ipv6() == addresses[0].is_ipv6());
    (0..addresses.len()).flat_map(|index| [preferred.get(index), other.get(index)]).flatten().copied().collect()
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;

    /// Port 1 drops SYNs, port 2 refuses, port 3 accepts, and port 4 accepts after 900 ms.
    #[tokio::test(start_paused = true)]
    async fn first_address_to_accept_wins() {
        for (addresses, expected, expected_millis) in [
            ("192.0.2.1:1 192.0.2.2:1 192.0.2.3:3", Some("192.0.2.3:3"), 500),
            ("192.0.2.1:2 192.0.2.2:3", Some("192.0.2.2:3"), 0),
            ("[2001:db8::1]:1 [2001:db8::2]:1 192.0.2.1:3", Some("192.0.2.1:3"), 250),
            ("192.0.2.1:4 192.0.2.2:1 192.0.2.3:2", Some("192.0.2.1:4"), 900),
            ("192.0.2.1:2 192.0.2.2:2", None, 0),
            ("", None, 0),
        ] {
            let connect = async |address: SocketAddr| match address.port() {
                1 => std::future::pending().await,
                2 => Err("refused".into()),
                port => {
                    tokio::time::sleep(Duration::from_millis(900) * u32::from(port - 3)).await;
                    Ok(address.to_string())
                }
            };
            let start = Instant::now();
            let winner =
                race_addresses(addresses.split_whitespace().map(|it| it.parse().unwrap()).collect(), connect).await;
            assert_eq!(
                (winner.ok().as_deref(), start.elapsed().as_millis()),
                (expected, expected_millis),
                "{addresses}"
            );
        }
    }
}
