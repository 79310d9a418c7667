//! Passes a listening socket to a successor process over a Unix socket, so that a restart refuses no connection.
//!
//! The successor listens at an agreed path. The predecessor connects and sends its socket, and stops accepting only
//! when the successor confirms that it serves. A successor that fails to start therefore changes nothing.

use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::net::TcpListener;
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};

const HANDOVER_TIMEOUT: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// The successor's connection to the process that still accepts on the socket.
pub struct Predecessor(UnixStream);

impl Predecessor {
    /// Confirms that this process serves, and returns once the predecessor has stopped accepting.
    pub fn confirm_handover(mut self) {
        // The predecessor responds by closing the connection. An error means that it has exited.
        let _ = self.0.write_all(&[1]).and_then(|()| self.0.read_to_end(&mut Vec::new()));
    }
}

/// The predecessor's connection to a successor that serves. Drop it after closing the listening socket.
pub struct Successor {
    _connection: UnixStream,
}

/// Waits at `path` for [`send_listener`]. Fails if `path` cannot be a Unix socket.
pub fn receive_listener(path: &Path) -> io::Result<(TcpListener, Predecessor)> {
    // A successor that was killed leaves the path behind.
    let _ = fs::remove_file(path);
    let accepted = accept_with_timeout(&UnixListener::bind(path)?);
    fs::remove_file(path)?;
    let connection = accepted?;
    connection.set_nonblocking(false)?;
    connection.set_read_timeout(Some(HANDOVER_TIMEOUT))?;
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    recvmsg(&connection, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::empty())?;
    let socket = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut sockets) => sockets.next(),
        _ => None,
    });
    let socket = socket.ok_or(ErrorKind::UnexpectedEof)?;
    fcntl_setfd(&socket, FdFlags::CLOEXEC)?;
    Ok((socket.into(), Predecessor(connection)))
}

/// Succeeds if a successor was waiting at `path` and has confirmed the handover.
pub fn send_listener(path: &Path, socket: &TcpListener) -> io::Result<Successor> {
    let mut connection = UnixStream::connect(path)?;
    connection.set_read_timeout(Some(HANDOVER_TIMEOUT))?;
    let (sockets, mut space) = ([socket.as_fd()], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&sockets));
    sendmsg(&connection, &[IoSlice::new(&[1])], &mut control, SendFlags::empty())?;
    connection.read_exact(&mut [0])?;
    Ok(Successor { _connection: connection })
}

fn accept_with_timeout(listener: &UnixListener) -> io::Result<UnixStream> {
    listener.set_nonblocking(true)?;
    let start = Instant::now();
    while start.elapsed() < HANDOVER_TIMEOUT {
        match listener.accept() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => thread::sleep(POLL_INTERVAL),
            accepted => return Ok(accepted?.0),
        }
    }
    Err(ErrorKind::TimedOut.into())
}
