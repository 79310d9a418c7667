//! The listening socket and its accept task.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};

use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::StartError;
use super::connections::Acceptor;

pub(super) struct Listener {
    /// Has the assigned port if port 0 was requested.
    pub(super) address: SocketAddr,
    /// A duplicate for a handover. `None` once closed.
    pub(super) socket: Option<TcpListener>,
    runtime: Handle,
    stop: CancellationToken,
    accept_task: JoinHandle<()>,
}

impl Listener {
    pub(super) fn bind(address: SocketAddr, acceptor: &Acceptor) -> Result<Self, StartError> {
        platform::socket::bind_listener(address)
            .and_then(|socket| Self::from_socket(socket, acceptor))
            .map_err(|source| StartError::Listen { address, source })
    }

    pub(super) fn from_socket(socket: TcpListener, acceptor: &Acceptor) -> io::Result<Self> {
        let (runtime, stop) = (acceptor.workers[0].clone(), CancellationToken::new());
        let _entered = runtime.enter();
        let listener = tokio::net::TcpListener::from_std(socket.try_clone()?)?;
        let address = listener.local_addr()?;
        let accept_task = runtime.spawn(acceptor.clone().run(listener, stop.clone()));
        Ok(Self { address, socket: Some(socket), runtime: runtime.clone(), stop, accept_task })
    }

    /// Returns once the port is free. Accepted connections stay open.
    pub(super) fn close(&mut self) {
        if self.socket.take().is_some() {
            self.stop.cancel();
            // A task that panicked has dropped its socket too.
            let _ = self.runtime.block_on(&mut self.accept_task);
        }
    }

    /// The URL for clients on this machine.
    pub(super) fn local_url(&self) -> String {
        match self.address.ip().is_unspecified() {
            true => format!("http://{}:{}", Ipv4Addr::LOCALHOST, self.address.port()),
            false => format!("http://{}", self.address),
        }
    }
}
