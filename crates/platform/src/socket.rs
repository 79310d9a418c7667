//! TCP socket options, the kernel's view of a connection, and the limit on open files.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};
use tokio::net::TcpStream;

const LISTEN_BACKLOG: i32 = 8192;
const INBOUND_KEEPALIVE_TIME: Duration = Duration::from_secs(60);
const KEEPALIVE_PROBE_COUNT: u32 = 3;

/// Returns a non-blocking listener.
pub fn bind_listener(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(LISTEN_BACKLOG)?;
    Ok(socket.into())
}

/// Configures an accepted connection. Linux closes it once sent data has been unacknowledged for `ack_timeout`.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub fn configure_inbound(stream: &TcpStream, ack_timeout: Duration) -> io::Result<()> {
    let socket = SockRef::from(stream);
    socket.set_tcp_nodelay(true)?;
    #[cfg(target_os = "linux")]
    {
        socket.set_tcp_user_timeout(Some(ack_timeout))?;
        // Without this limit, a slow reader must drain megabytes before the socket is writable again.
        socket.set_tcp_notsent_lowat(128 * 1024)?;
    }
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(INBOUND_KEEPALIVE_TIME))
}

/// Configures a connection to a provider. Keepalive probes start after `keepalive_time` of silence, and close the
/// connection if none is answered in as long again. The kernel counts whole seconds.
///
/// `TCP_USER_TIMEOUT` is not set: it also closes a connection to a live peer whose receive window stays at zero.
pub fn configure_outbound(stream: &TcpStream, keepalive_time: Duration) -> io::Result<()> {
    let time = keepalive_time.clamp(Duration::from_secs(KEEPALIVE_PROBE_COUNT.into()), Duration::from_secs(60));
    let keepalive = TcpKeepalive::new().with_time(time).with_interval(time / KEEPALIVE_PROBE_COUNT);
    stream.set_nodelay(true)?;
    SockRef::from(stream).set_tcp_keepalive(&keepalive.with_retries(KEEPALIVE_PROBE_COUNT))
}

/// Fails if the process cannot open another socket.
pub fn check_socket_available() -> io::Result<()> {
    Socket::new(Domain::IPV4, Type::STREAM, None).map(drop)
}

/// Raises the soft limit on open files toward `target`, and returns the limit that is then in force.
pub fn raise_open_file_limit(target: u64) -> u64 {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let (current, raised) = (current.unwrap_or(u64::MAX), maximum.unwrap_or(u64::MAX).min(target));
    let is_raised = raised > current && setrlimit(Resource::Nofile, Rlimit { current: Some(raised), maximum }).is_ok();
    if is_raised { raised } else { current }
}

/// What has become of the data that was written to a TCP connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeliveryState {
    Acknowledged,
    /// Some is in flight, or waits for a live peer to open its receive window.
    Pending,
    /// Repeated retransmissions or window probes are unanswered.
    Unanswered {
        since_last_ack: Duration,
    },
}

/// `None` if the kernel does not tell. Only Linux does.
#[cfg(not(target_os = "linux"))]
pub fn query_delivery_state(_local: SocketAddr, _peer: SocketAddr) -> Option<DeliveryState> {
    None
}

/// `None` if the kernel does not tell. Reads `tcp_info` through sock_diag(7), which needs no `unsafe`.
#[cfg(target_os = "linux")]
pub fn query_delivery_state(local: SocketAddr, peer: SocketAddr) -> Option<DeliveryState> {
    use std::io::Read;
    use std::net::IpAddr;

    const AF_NETLINK: i32 = 16;
    const NETLINK_SOCK_DIAG: i32 = 4;
    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    const NLM_F_REQUEST: u16 = 1;
    const IPPROTO_TCP: u8 = 6;
    const INET_DIAG_INFO: u16 = 2;

    let encode_ip = |address: SocketAddr| match address.ip() {
        IpAddr::V4(ip) => (u128::from(ip.to_bits()) << 96).to_be_bytes(),
        IpAddr::V6(ip) => ip.octets(),
    };
    let family = i32::from(Domain::for_address(local)) as u8;
    // `nlmsghdr`, then `inet_diag_req_v2` for any state, interface and cookie.
    #[rustfmt::skip]
    let request = [
        &72u32.to_ne_bytes()[..], &SOCK_DIAG_BY_FAMILY.to_ne_bytes(), &NLM_F_REQUEST.to_ne_bytes(), &[0; 8],
        &[family, IPPROTO_TCP, 1 << (INET_DIAG_INFO - 1), 0], &[0xff; 4],
        &local.port().to_be_bytes(), &peer.port().to_be_bytes(), &encode_ip(local), &encode_ip(peer), &[0; 4], &[0xff; 8],
    ];
    let mut socket = Socket::new(AF_NETLINK.into(), Type::DGRAM.nonblocking(), Some(NETLINK_SOCK_DIAG.into())).ok()?;
    socket.send(&request.concat()).ok()?;
    let mut buffer = [0; 1024];
    let length = socket.read(&mut buffer).ok()?;
    let read_u16 = |offset: usize| Some(u16::from_ne_bytes(*buffer[..length].get(offset..)?.first_chunk()?));
    let read_u32 = |offset: usize| Some(u32::from_ne_bytes(*buffer[..length].get(offset..)?.first_chunk()?));

    // `nlmsghdr`, `inet_diag_msg` with `idiag_wqueue` at 76, then attributes from 88.
    read_u16(4).filter(|&message_type| message_type == SOCK_DIAG_BY_FAMILY)?;
    if read_u32(76)? == 0 {
        return Some(DeliveryState::Acknowledged);
    }
    let mut attribute = 88;
    while read_u16(attribute + 2)? != INET_DIAG_INFO {
        attribute += usize::from(read_u16(attribute)?).max(1).next_multiple_of(4);
    }
    let tcp_info = attribute + 4;
    let since_last_ack = Duration::from_millis(read_u32(tcp_info + 56)?.into());
    // A live peer rate-limits its replies to window probes, so those get one more try.
    let (retransmit_count, probe_count) = (buffer[tcp_info + 2], buffer[tcp_info + 3]);
    let is_unanswered = retransmit_count >= 2 || probe_count >= 3;
    Some(if is_unanswered { DeliveryState::Unanswered { since_last_ack } } else { DeliveryState::Pending })
}
