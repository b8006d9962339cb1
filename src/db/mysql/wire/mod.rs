//! A client of the MySQL protocol: connections, statements and rows, and nothing about jobs.
//!
//! It never offers LOCAL INFILE, by which a server could ask for any file, nor several statements in one request.

mod arguments;
mod bytes;
mod client;
mod errors;
mod login;
mod packets;
mod results;
mod rsa;
mod socket;

use std::{path::PathBuf, sync::Arc, time::Duration};

pub(super) use arguments::Arguments;
pub(super) use client::{Client, Prepared, Reply};
pub(super) use errors::{code, code_of};
pub(super) use results::{Cell, Class, Definition, Encoding};

#[derive(Clone)]
pub(super) enum Server {
    Tcp { host: String, port: u16 },
    Socket(PathBuf),
}

pub(super) struct Tls {
    pub config: Arc<rustls::ClientConfig>,
    /// Otherwise a server without TLS will do.
    pub is_required: bool,
}

/// All that it takes to connect.
pub(super) struct Settings {
    pub server: Server,
    pub user: String,
    pub password: Vec<u8>,
    pub database: Option<String>,
    pub tls: Option<Tls>,
    /// Up to the first answer to a query.
    pub timeout: Duration,
}
