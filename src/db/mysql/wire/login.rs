//! The handshake: the server's greeting, TLS, and proof of the password.

use ring::digest::{SHA256, digest};
use rustls::{ClientConnection, pki_types::ServerName};

use super::{
    Server, Settings,
    bytes::{Fields, malformed, put_counted, put_terminated},
    errors::refusal,
    packets::{Channel, LONGEST_MESSAGE},
    rsa::{self, masked, sha1},
    socket::Socket,
};
use crate::domain::{Error, ErrorKind, Result, Stop};

/// MariaDB leaves it out, and then has capabilities of its own.
const IS_MYSQL: u64 = 1;
/// An UPDATE counts the rows that it finds, as in other databases, and not only those that differ.
const FOUND_ROWS: u64 = 1 << 1;
const LONG_FLAGS: u64 = 1 << 2;
const WITH_DATABASE: u64 = 1 << 3;
const PROTOCOL_41: u64 = 1 << 9;
const TLS: u64 = 1 << 11;
const TRANSACTIONS: u64 = 1 << 13;
const SECURE_CONNECTION: u64 = 1 << 15;
/// For CALL, as text and prepared.
const MANY_RESULTS: u64 = 1 << 17 | 1 << 18;
const PLUGINS: u64 = 1 << 19;
/// MariaDB then tells JSON from text.
const EXTENDED_TYPES: u64 = 1 << 35;

const NEEDED: u64 = PROTOCOL_41 | SECURE_CONNECTION | PLUGINS;
const WANTED: u64 = NEEDED | IS_MYSQL | FOUND_ROWS | LONG_FLAGS | TRANSACTIONS | MANY_RESULTS | EXTENDED_TYPES;
const UTF8MB4: u8 = 45;
const NONCE_LENGTH: usize = 20;

pub(super) struct Greeting {
    pub connection_id: u64,
    capabilities: u64,
    nonce: Vec<u8>,
    method: Method,
}

impl Greeting {
    fn read(packet: &[u8]) -> Result<Self> {
        let mut fields = Fields(packet);
        match fields.number(1)? {
            10 => {}
            0xff => return Err(refusal(packet)),
            _ => return Err(malformed()),
        }
        let (_version, connection_id, mut nonce) = (fields.terminated(), fields.number(4)?, fields.take(8)?.to_vec());
        let (_filler, mut capabilities, _character_set_and_status) =
            (fields.take(1)?, fields.number(2)?, fields.take(3)?);
        capabilities |= fields.number(2)? << 16;
        let (nonce_length, _reserved, extended) = (fields.number(1)? as usize, fields.take(6)?, fields.number(4)?);
        if capabilities & IS_MYSQL == 0 {
            capabilities |= extended << 32;
        }
        if capabilities & NEEDED != NEEDED {
            return Err(Error::fatal("the server is too old"));
        }
        nonce.extend(fields.take(nonce_length.saturating_sub(8).max(13))?);
        nonce.truncate(NONCE_LENGTH);
        // The account's own method may be another than the server's default, and the server then asks for it.
        let method = Method::named(fields.terminated()).unwrap_or(Method::Native);
        Ok(Self { connection_id, capabilities, nonce, method })
    }

    pub fn is_mariadb(&self) -> bool {
        self.capabilities & IS_MYSQL == 0
    }

    pub fn has_extended_types(&self) -> bool {
        self.capabilities & EXTENDED_TYPES != 0
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Method {
    Native,
    CachingSha2,
}

impl Method {
    fn name(self) -> &'static str {
        match self {
            Self::Native => "mysql_native_password",
            Self::CachingSha2 => "caching_sha2_password",
        }
    }

    fn named(name: &[u8]) -> Result<Self> {
        [Self::Native, Self::CachingSha2].into_iter().find(|method| method.name().as_bytes() == name).ok_or_else(|| {
            Error::fatal(format_args!("the account logs in by {}, which is not supported", name.escape_ascii()))
                .hint("use one with caching_sha2_password or mysql_native_password")
        })
    }

    /// Shows that we know the password, without telling it.
    fn proof(self, password: &[u8], nonce: &[u8]) -> Vec<u8> {
        let sha256 = |parts: &[&[u8]]| digest(&SHA256, &parts.concat()).as_ref().to_vec();
        match self {
            _ if password.is_empty() => Vec::new(),
            Self::Native => masked(&sha1(&[password]), &sha1(&[nonce, &sha1(&[&sha1(&[password])])])),
            Self::CachingSha2 => masked(&sha256(&[password]), &sha256(&[&sha256(&[&sha256(&[password])]), nonce])),
        }
    }
}

pub(super) fn log_in(settings: &Settings, stop: &Stop) -> Result<(Channel, Greeting)> {
    let mut channel = Channel::new(Socket::open(&settings.server, settings.timeout, stop)?);
    channel.receive()?;
    let greeting = Greeting::read(&channel.message)?;
    let tls = settings.tls.as_ref().filter(|tls| tls.is_required || greeting.capabilities & TLS != 0);
    if tls.is_some() && greeting.capabilities & TLS == 0 {
        return Err(Error::fatal("the server has no TLS, which the URL's `ssl-mode` requires"));
    }
    let chosen = WANTED | tls.map_or(0, |_| TLS) | settings.database.as_ref().map_or(0, |_| WITH_DATABASE);
    let capabilities = (chosen & greeting.capabilities).to_le_bytes();
    let longest = (LONGEST_MESSAGE as u32).to_le_bytes();
    let mut response = [&capabilities[..4], &longest, &[UTF8MB4], &[0; 19], &capabilities[4..]].concat();
    if let Some(tls) = tls {
        channel.reply(&[&response]);
        channel.flush()?;
        let host = if let Server::Tcp { host, .. } = &settings.server { host } else { "localhost" };
        let name =
            ServerName::try_from(host.to_string()).map_err(|_| Error::fatal("TLS can't take the host's name"))?;
        channel =
            channel.encrypt(ClientConnection::new(tls.config.clone(), name)?).map_err(|error| match error.kind() {
                ErrorKind::Fatal => error.hint("check the URL's `ssl-mode` and `ssl-ca`"),
                _ => error,
            })?;
    }
    put_terminated(settings.user.as_bytes(), &mut response);
    put_counted(&greeting.method.proof(&settings.password, &greeting.nonce), &mut response);
    settings.database.iter().for_each(|database| put_terminated(database.as_bytes(), &mut response));
    put_terminated(greeting.method.name().as_bytes(), &mut response);
    channel.reply(&[&response]);

    let is_private = tls.is_some() || matches!(settings.server, Server::Socket(_));
    answer_questions(&mut channel, &greeting, &settings.password, is_private)?;
    Ok((channel, greeting))
}

/// Goes on until the server lets us in, or refuses.
fn answer_questions(channel: &mut Channel, greeting: &Greeting, password: &[u8], is_private: bool) -> Result<()> {
    const PUBLIC_KEY_PLEASE: u8 = 2;
    const PROOF_ACCEPTED: u8 = 3;
    const PASSWORD_PLEASE: u8 = 4;
    let (mut method, mut nonce, password_in_full) =
        (greeting.method, greeting.nonce.clone(), [password, &[0]].concat());
    loop {
        channel.receive()?;
        let answer = match (channel.message.as_slice(), method) {
            ([0, ..], _) => return Ok(()),
            (packet @ [0xff, ..], _) => return Err(refusal(packet)),
            ([0xfe, switch @ ..], _) => {
                let mut fields = Fields(switch);
                method = Method::named(fields.terminated())?;
                nonce = fields.take(NONCE_LENGTH)?.into();
                method.proof(password, &nonce)
            }
            ([1, PROOF_ACCEPTED], Method::CachingSha2) => continue,
            ([1, PASSWORD_PLEASE], Method::CachingSha2) if is_private => password_in_full.clone(),
            ([1, PASSWORD_PLEASE], Method::CachingSha2) => vec![PUBLIC_KEY_PLEASE],
            ([1, public_key @ ..], Method::CachingSha2) => {
                rsa::encrypt(&masked(&password_in_full, &nonce), public_key)?
            }
            _ => return Err(malformed()),
        };
        channel.reply(&[&answer]);
    }
}
