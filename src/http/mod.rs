//! A blocking HTTP/1.1 client. Every wait has a limit and obeys a stop.
//!
//! It does only what it is asked: it follows no redirect, sends nothing twice, unpacks no body and uses no proxy.

mod client;
mod connection;
mod response;
mod url;
mod watch;

pub(crate) use client::{Client, Payload, Request, Unanswered};
pub(crate) use response::Response;
pub(crate) use url::Url;
pub(crate) use watch::Limit;

/// How many in a row a caller should follow.
pub(crate) const MAX_REDIRECTS: usize = 10;
