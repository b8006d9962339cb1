//! A scripted HTTP server on the loopback interface.

#![cfg(feature = "network")]

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Instant,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use parking_lot::Mutex;
use ring::signature::{Ed25519KeyPair, KeyPair};
use rustls::{ServerConfig, ServerConnection, StreamOwned, pki_types::PrivatePkcs8KeyDer};
use serde_json::Value;

use crate::sandbox::{Sandbox, until};

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// The path and the query.
    pub target: String,
    headers: Vec<(String, String)>,
    pub body: String,
    pub at: Instant,
}

impl Request {
    /// Empty if there is none.
    pub fn header(&self, name: &str) -> &str {
        self.headers.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map_or("", |(_, value)| value)
    }

    /// A query parameter, as it was sent.
    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.target.split(['?', '&']).skip(1).find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }

    /// The body's field `n`.
    pub fn n(&self) -> u64 {
        serde_json::from_str::<Value>(&self.body).unwrap()["n"].as_u64().unwrap()
    }
}

#[derive(Clone, Debug)]
pub enum Reply {
    /// A status, further header lines, and a body.
    Whole(u16, String, Vec<u8>),
    /// These bytes, and then the connection is closed.
    Raw(String),
    /// Nothing, until the client gives up.
    Silence,
}

impl Reply {
    pub fn ok(body: impl ToString) -> Self {
        Self::status(200, body)
    }

    pub fn status(status: u16, body: impl ToString) -> Self {
        Self::Whole(status, String::new(), body.to_string().into())
    }

    pub fn dropped() -> Self {
        Self::Raw(String::new())
    }

    pub fn with(self, name: &str, value: &str) -> Self {
        let Self::Whole(status, headers, body) = self else { panic!("{self:?} takes no header") };
        Self::Whole(status, format!("{headers}{name}: {value}\r\n"), body)
    }
}

type Script = Arc<dyn Fn(&Request) -> Reply + Send + Sync>;

struct Shared {
    script: Mutex<Script>,
    requests: Mutex<Vec<Request>>,
    is_closed: AtomicBool,
}

/// It notes each whole request, and then answers as its script says: at first with 200 and no body.
pub struct WebServer {
    pub url: String,
    address: SocketAddr,
    shared: Arc<Shared>,
}

impl WebServer {
    /// Puts its URL in the sandbox's `API`.
    pub fn start(sandbox: &mut Sandbox) -> Self {
        Self::listen(sandbox, None)
    }

    /// With a new certificate for 127.0.0.1, which is put in the sandbox's `server.pem`.
    pub fn start_with_tls(sandbox: &mut Sandbox) -> Self {
        let key = Ed25519KeyPair::generate_pkcs8(&ring::rand::SystemRandom::new()).unwrap();
        let certificate = self_signed(&Ed25519KeyPair::from_pkcs8(key.as_ref()).unwrap());
        let text = STANDARD.encode(&certificate);
        sandbox.write("server.pem", format!("-----BEGIN CERTIFICATE-----\n{text}\n-----END CERTIFICATE-----\n"));
        #[allow(deprecated)]
        let builder = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let key = PrivatePkcs8KeyDer::from(key.as_ref().to_vec());
        Self::listen(sandbox, Some(builder.with_single_cert(vec![certificate.into()], key.into()).unwrap().into()))
    }

    fn listen(sandbox: &mut Sandbox, tls: Option<Arc<ServerConfig>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let url = format!("{}://{address}", if tls.is_some() { "https" } else { "http" });
        sandbox.env.push(("API".into(), url.clone()));
        let script: Script = Arc::new(|_| Reply::ok(""));
        let shared = Arc::new(Shared { script: script.into(), requests: Mutex::default(), is_closed: false.into() });
        let server = Self { url, address, shared: shared.clone() };
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten().take_while(|_| !shared.is_closed.load(Ordering::SeqCst)) {
                let (shared, tls) = (shared.clone(), tls.clone());
                std::thread::spawn(move || match tls {
                    Some(tls) => serve(&mut StreamOwned::new(ServerConnection::new(tls).unwrap(), socket), &shared),
                    None => serve(&mut &socket, &shared),
                });
            }
        });
        server
    }

    pub fn answer(&self, script: impl Fn(&Request) -> Reply + Send + Sync + 'static) {
        *self.shared.script.lock() = Arc::new(script);
    }

    /// Answers with these, and then with the last for ever.
    pub fn answer_in_turn(&self, replies: impl Into<Vec<Reply>>) {
        let left = Mutex::new(replies.into());
        self.answer(move |_| {
            let mut left = left.lock();
            if left.len() > 1 { left.remove(0) } else { left[0].clone() }
        });
    }

    pub fn requests(&self) -> Vec<Request> {
        self.shared.requests.lock().clone()
    }

    /// The targets of the requests so far, which are then forgotten.
    pub fn take_targets(&self) -> Vec<String> {
        self.shared.requests.lock().drain(..).map(|request| request.target).collect()
    }

    #[track_caller]
    pub fn await_requests(&self, count: usize) {
        until("a request", || (self.shared.requests.lock().len() >= count).then_some(()));
    }
}

impl Drop for WebServer {
    fn drop(&mut self) {
        self.shared.is_closed.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(self.address);
    }
}

/// The URL of a port that refuses connections for as long as the sockets are kept: it is the near end of one.
pub fn refusing_url() -> (String, (TcpListener, TcpStream)) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let socket = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    (format!("http://{}", socket.local_addr().unwrap()), (listener, socket))
}

fn serve(stream: &mut (impl Read + Write), shared: &Shared) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let request = read_request(&mut stream)?;
        shared.requests.lock().push(request.clone());
        let script = shared.script.lock().clone();
        match script(&request) {
            Reply::Whole(status, headers, body) => {
                let head = format!("HTTP/1.1 {status} Scripted\r\n{headers}Content-Length: {}\r\n\r\n", body.len());
                stream.get_mut().write_all(&[head.as_bytes(), &body].concat())?;
            }
            Reply::Raw(text) => return stream.get_mut().write_all(text.as_bytes()),
            Reply::Silence => return stream.read_to_end(&mut Vec::new()).map(drop),
        }
    }
}

fn read_request(stream: &mut impl BufRead) -> io::Result<Request> {
    let mut lines = stream.lines();
    let mut next_line = || lines.next().unwrap_or(Err(io::ErrorKind::UnexpectedEof.into()));
    let (first, mut headers) = (next_line()?, Vec::new());
    while let Some((name, value)) = next_line()?.split_once(": ") {
        headers.push((name.into(), value.into()));
    }
    let mut words = first.split(' ').map(String::from);
    let (method, target) = (words.next().unwrap(), words.next().unwrap());
    let request = Request { method, target, headers, body: String::new(), at: Instant::now() };
    let mut body = vec![0; request.header("content-length").parse().unwrap_or(0)];
    stream.read_exact(&mut body)?;
    Ok(Request { body: String::from_utf8(body).unwrap(), ..request })
}

/// An X.509 certificate for 127.0.0.1, in DER.
fn self_signed(key: &Ed25519KeyPair) -> Vec<u8> {
    let tagged = |tag: u8, parts: &[&[u8]]| {
        let content = parts.concat();
        let length = u8::try_from(content.len()).unwrap();
        [&[tag][..], if length < 128 { &[] } else { &[0x81] }, &[length], &content].concat()
    };
    let sequence = |parts: &[&[u8]]| tagged(0x30, parts);
    let (identifier, bits) = (|id: &[u8]| tagged(6, &[id]), |bytes: &[u8]| tagged(3, &[&[0], bytes]));
    let ed25519 = sequence(&[&identifier(&[43, 101, 112])]);
    let name = sequence(&[&tagged(0x31, &[&sequence(&[&identifier(&[85, 4, 3]), &tagged(12, &[b"test"])])])]);
    let validity = sequence(&[&tagged(0x17, &[b"200101000000Z"]), &tagged(0x18, &[b"99991231235959Z"])]);
    let addresses = tagged(4, &[&sequence(&[&tagged(0x87, &[&[127, 0, 0, 1]])])]);
    let extensions = tagged(0xa3, &[&sequence(&[&sequence(&[&identifier(&[85, 29, 17]), &addresses])])]);
    let (version, serial) = (tagged(0xa0, &[&tagged(2, &[&[2]])]), tagged(2, &[&[1]]));
    let public_key = sequence(&[&ed25519, &bits(key.public_key().as_ref())]);
    let signed = sequence(&[&version, &serial, &ed25519, &name, &validity, &name, &public_key, &extensions]);
    sequence(&[&signed, &ed25519, &bits(key.sign(&signed).as_ref())])
}
