//! The handover of the listening socket between two gateways of one home directory.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;

use config::Home;
use platform::handover::{Predecessor, Successor, receive_listener, send_listener};

fn get_socket_path(home: &Home) -> PathBuf {
    home.folder().join("handover")
}

/// The listening socket of a gateway that still serves on it.
pub struct Handover {
    socket: TcpListener,
    pub(super) predecessor: Predecessor,
}

impl Handover {
    /// Fails if no gateway responds, or if the home directory cannot hold a Unix socket.
    pub fn request_socket(home: &Home) -> io::Result<Self> {
        receive_listener(&get_socket_path(home)).map(|(socket, predecessor)| Self { socket, predecessor })
    }

    /// A duplicate of the socket if it is bound to `address`, where port 0 matches any port.
    pub(super) fn clone_socket(&self, address: SocketAddr) -> io::Result<Option<TcpListener>> {
        let bound = self.socket.local_addr()?;
        let is_match = bound.ip() == address.ip() && [0, bound.port()].contains(&address.port());
        is_match.then(|| self.socket.try_clone()).transpose()
    }
}

/// Succeeds if a successor was waiting and now serves.
pub(super) fn offer_socket(home: &Home, socket: &TcpListener) -> io::Result<Successor> {
    send_listener(&get_socket_path(home), socket)
}
