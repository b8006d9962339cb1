//! Sockets and TLS for ureq. Its own would block where no stop can reach them.

use std::{
    io::{self, ErrorKind, Read, Write},
    net::{TcpStream, ToSocketAddrs},
    sync::{Arc, OnceLock, mpsc},
    time::Duration,
};

use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned, crypto::ring, pki_types::ServerName};
use ureq::{
    config::Config,
    http::Uri,
    unversioned::{
        resolver::{ResolvedSocketAddrs, Resolver},
        transport::{Buffers, ConnectionDetails, Connector, LazyBuffers, NextTimeout, Transport},
    },
};

use super::watch::{Carried, Wait, Watch};
use crate::domain::{Error, Result, Stop};

/// How long one address of a host may take, while it has others to try.
const TIME_FOR_AN_ADDRESS: Duration = Duration::from_secs(5);

/// Leaves names to the [`Dialler`].
#[derive(Debug)]
pub(super) struct NoResolver;

impl Resolver for NoResolver {
    fn resolve(&self, _: &Uri, _: &Config, _: NextTimeout) -> Result<ResolvedSocketAddrs, ureq::Error> {
        Ok(self.empty())
    }
}

#[derive(Debug)]
pub(super) struct Dialler(pub Arc<Watch>);

impl Connector for Dialler {
    type Out = Connection;

    fn connect(&self, details: &ConnectionDetails, _: Option<()>) -> Result<Option<Connection>, ureq::Error> {
        let host = details.uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let port = details.uri.port_u16().unwrap_or(if details.needs_tls() { 443 } else { 80 });
        let wait = self.0.wait(*details.timeout.after);
        let socket = dial(host, port, &wait).map_err(Carried::unsent)?;
        let stream = match details.needs_tls() {
            true => Stream::Tls(Box::new(shake_hands(socket, host, &wait).map_err(Carried::unsent)?)),
            false => Stream::Plain(socket),
        };
        let buffers = LazyBuffers::new(details.config.input_buffer_size(), details.config.output_buffer_size());
        Ok(Some(Connection { stream, buffers, watch: self.0.clone(), refuses_output: false }))
    }
}

/// Looking up a name can't be interrupted, so a thread does it, and is left behind if need be.
fn dial(host: &str, port: u16, wait: &Wait) -> Result<TcpStream> {
    let (sender, receiver) = mpsc::channel();
    let name = host.to_string();
    std::thread::Builder::new().name("dialler".into()).spawn(move || sender.send(connect(&name, port)).is_ok())?;
    loop {
        wait.check()?;
        if let Ok(socket) = receiver.recv_timeout(Stop::POLL) {
            return socket.map_err(|error| Error::transient(format_args!("can't connect: {error}")));
        }
    }
}

fn connect(host: &str, port: u16) -> io::Result<TcpStream> {
    let addresses: Vec<_> = (host, port).to_socket_addrs()?.collect();
    let (last, others) = addresses.split_last().ok_or_else(|| io::Error::other("the host has no address"))?;
    let early = others.iter().find_map(|address| TcpStream::connect_timeout(address, TIME_FOR_AN_ADDRESS).ok());
    let socket = early.map_or_else(|| TcpStream::connect(last), Ok)?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(Stop::POLL))?;
    socket.set_write_timeout(Some(Stop::POLL))?;
    Ok(socket)
}

fn shake_hands(mut socket: TcpStream, host: &str, wait: &Wait) -> Result<StreamOwned<ClientConnection, TcpStream>> {
    let mut tls = ClientConnection::new(tls_config()?, ServerName::try_from(host.to_string())?)?;
    while tls.is_handshaking() {
        wait.check()?;
        match tls.complete_io(&mut socket) {
            Err(error) if !is_pause(&error) => return Err(handshake_error(&error)),
            _ => {}
        }
    }
    Ok(StreamOwned::new(tls, socket))
}

fn handshake_error(error: &io::Error) -> Error {
    match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(fault)) => {
            Error::fatal(format_args!("the server's certificate is not trusted: {fault}"))
                .hint("if it comes from an authority of your own, put that one's certificate in SSL_CERT_FILE")
        }
        Some(other) => Error::fatal(format_args!("can't agree on TLS with the server: {other}")),
        None => Error::transient(format_args!("can't connect: {error}")),
    }
}

/// Trusts the system's certificates, or those in `SSL_CERT_FILE`. They are read when they are first needed.
fn tls_config() -> Result<Arc<ClientConfig>> {
    static CONFIG: OnceLock<Result<Arc<ClientConfig>>> = OnceLock::new();
    let build = || {
        let found = rustls_native_certs::load_native_certs();
        if let ([], [error, ..]) = (&found.certs[..], &found.errors[..]) {
            return Err(Error::fatal(format_args!("can't read the trusted certificates: {error}")));
        }
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(found.certs);
        // ring builds with a C compiler alone. It is deprecated only for lacking post-quantum key exchange.
        #[allow(deprecated)]
        let builder = ClientConfig::builder_with_provider(Arc::new(ring::default_provider()));
        Ok(Arc::new(builder.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth()))
    };
    CONFIG.get_or_init(build).clone()
}

/// Whether the socket only had nothing to do for a while.
fn is_pause(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}

#[derive(Debug)]
enum Stream {
    Plain(TcpStream),
    Tls(Box<StreamOwned<ClientConnection, TcpStream>>),
}

trait Duplex: Read + Write {}

impl<T: Read + Write> Duplex for T {}

impl Stream {
    fn bytes(&mut self) -> &mut dyn Duplex {
        match self {
            Self::Plain(socket) => socket,
            Self::Tls(tls) => tls,
        }
    }

    fn socket(&self) -> &TcpStream {
        match self {
            Self::Plain(socket) => socket,
            Self::Tls(tls) => &tls.sock,
        }
    }
}

#[derive(Debug)]
pub(super) struct Connection {
    stream: Stream,
    buffers: LazyBuffers,
    watch: Arc<Watch>,
    /// A server may refuse a request and hang up before it has all of it. Its answer is still worth reading.
    refuses_output: bool,
}

/// Repeats a call on the socket until it has done something.
fn persist<T>(wait: &Wait, mut call: impl FnMut() -> io::Result<T>) -> Result<io::Result<T>, ureq::Error> {
    loop {
        wait.check_with_grace().map_err(Carried::sent)?;
        match call() {
            Err(error) if is_pause(&error) => {}
            outcome => return Ok(outcome),
        }
    }
}

impl Transport for Connection {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), ureq::Error> {
        let (wait, stream) = (self.watch.wait(*timeout.after), self.stream.bytes());
        let mut output = &self.buffers.output()[..amount];
        while !output.is_empty() && !self.refuses_output {
            match persist(&wait, || stream.write(output))? {
                Ok(written @ 1..) => output = &output[written..],
                _ => self.refuses_output = true,
            }
        }
        self.refuses_output = self.refuses_output || persist(&wait, || stream.flush())?.is_err();
        Ok(())
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, ureq::Error> {
        let (wait, stream) = (self.watch.wait(*timeout.after), self.stream.bytes());
        let room = self.buffers.input_append_buf();
        let amount = match persist(&wait, || stream.read(room))? {
            Ok(amount) => amount,
            // Many servers end TLS without a goodbye. A body with a length is still checked against it.
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => 0,
            Err(error) => {
                return Err(Carried::sent(Error::transient(format_args!("the connection was lost: {error}"))));
            }
        };
        self.buffers.input_appended(amount);
        Ok(amount > 0)
    }

    /// An idle connection on which anything has come, even its end, is not used again.
    fn is_open(&mut self) -> bool {
        let socket = self.stream.socket();
        let is_quiet = || socket.peek(&mut [0]).is_err_and(|error| is_pause(&error));
        !self.refuses_output
            && socket.set_nonblocking(true).is_ok()
            && is_quiet()
            && socket.set_nonblocking(false).is_ok()
    }

    fn is_tls(&self) -> bool {
        matches!(self.stream, Stream::Tls(_))
    }
}
