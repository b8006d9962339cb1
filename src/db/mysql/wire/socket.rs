//! A socket whose waits obey a stop.

use std::{
    io::{self, ErrorKind, Read, Write},
    net::{TcpStream, ToSocketAddrs},
    os::{fd::OwnedFd, unix::net::UnixStream},
    sync::mpsc,
    time::{Duration, Instant},
};

use socket2::TcpKeepalive;

use super::Server;
use crate::{
    db::driver::SILENT_SERVER,
    domain::{Error, Result, Stop},
};

/// A server that has vanished is noticed sooner than the system's two hours would allow.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new().with_time(Duration::from_secs(30));

#[derive(Debug, thiserror::Error)]
#[error("stopped")]
struct Stopped;

pub(super) struct Socket {
    inner: socket2::Socket,
    patience: Patience,
}

struct Patience {
    stop: Stop,
    /// When connecting began, and how long it may take.
    limit: Option<(Instant, Duration)>,
}

impl Patience {
    /// Calls again while the call only times out.
    fn wait<T>(&self, mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        let (start, mut waiting) = (Instant::now(), None);
        loop {
            if let Some((_, limit)) = self.limit.filter(|(began, limit)| began.elapsed() > *limit) {
                let silence = format!("timed out: no answer within {} s", limit.as_secs());
                return Err(io::Error::new(ErrorKind::TimedOut, silence));
            }
            match call() {
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                done => return done,
            }
            self.stop.check_waiting_since(start).map_err(|_| io::Error::other(Stopped))?;
            waiting.get_or_insert_with(|| self.stop.waiting_for(SILENT_SERVER));
        }
    }
}

impl Socket {
    /// The limit holds until `lift_limit`.
    pub fn open(server: &Server, limit: Duration, stop: &Stop) -> Result<Self> {
        let patience = Patience { stop: stop.clone(), limit: Some((Instant::now(), limit)) };
        // Neither looking up a name nor connecting can be interrupted, so they are left to a thread.
        let ((sender, receiver), server) = (mpsc::channel(), server.clone());
        std::thread::Builder::new().name("connect".into()).spawn(move || drop(sender.send(reach(&server, limit))))?;
        let reached = patience.wait(|| receiver.recv_timeout(Stop::POLL).map_err(|_| ErrorKind::WouldBlock.into()));
        let inner =
            reached.map_err(classify)?.map_err(|error| Error::transient(format_args!("can't connect: {error}")))?;
        inner.set_read_timeout(Some(Stop::POLL))?;
        inner.set_write_timeout(Some(Stop::POLL))?;
        Ok(Self { inner, patience })
    }

    pub fn lift_limit(&mut self) {
        self.patience.limit = None;
    }

    /// The server then rolls back what is open.
    pub fn close(&self) {
        let _ = self.inner.shutdown(std::net::Shutdown::Both);
    }
}

fn reach(server: &Server, limit: Duration) -> io::Result<socket2::Socket> {
    let addresses: Vec<_> = match server {
        Server::Socket(path) => return Ok(OwnedFd::from(UnixStream::connect(path)?).into()),
        Server::Tcp { host, port } => (host.as_str(), *port).to_socket_addrs()?.collect(),
    };
    let mut stream = Err(ErrorKind::AddrNotAvailable.into());
    for address in &addresses {
        stream = stream.or_else(|_| TcpStream::connect_timeout(address, limit / addresses.len() as u32));
    }
    let socket = socket2::Socket::from(stream?);
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_keepalive(&KEEPALIVE)?;
    Ok(socket)
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.patience.wait(|| self.inner.read(buffer))
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.patience.wait(|| self.inner.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) fn classify(error: io::Error) -> Error {
    match error.kind() {
        _ if error.get_ref().is_some_and(|cause| cause.is::<Stopped>()) => Error::interrupted(),
        ErrorKind::InvalidData => Error::fatal(format_args!("TLS failed: {error}")),
        ErrorKind::UnexpectedEof => Error::transient("the server closed the connection"),
        ErrorKind::TimedOut => Error::transient(error),
        _ => Error::transient(format_args!("the connection was lost: {error}")),
    }
}
