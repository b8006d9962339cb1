//! Gets one page from the server.

use std::io::Read;

use serde_json::value::RawValue;

use super::{Options, links::next_link};
use crate::{
    domain::{At, Error, ErrorKind, Result, Stop, text::excerpt},
    http::{Client, Limit, MAX_REDIRECTS, Payload, Request, Response, Url},
    item::{
        StepContext,
        web::{self, Spacing},
    },
};

const MAX_PAGE_BYTES: usize = 256 << 20;

pub(super) struct Answer {
    /// After any redirects.
    pub url: Url,
    pub next_link: Option<String>,
    pub body: Box<RawValue>,
}

pub(super) struct Fetcher {
    client: Client,
    headers: Vec<(String, String)>,
    spacing: Spacing,
    stop: Stop,
}

impl Fetcher {
    pub fn new(options: &Options, step: &StepContext) -> Result<Self> {
        step.shell.confinement.forbid("send HTTP requests")?;
        let usual = [("Accept", "application/json, */*;q=0.1"), ("Accept-Encoding", "gzip")];
        Ok(Self {
            client: Client::new(&step.stop, Limit::Whole(web::timeout(&options.timeout, step)?)),
            headers: web::header_list(&options.headers, &usual, step)?,
            spacing: Spacing::new(&options.rate, step)?,
            stop: step.stop.clone(),
        })
    }

    pub fn get(&mut self, mut url: Url) -> Result<Answer> {
        for _ in 0..=MAX_REDIRECTS {
            self.spacing.await_turn(&self.stop)?;
            self.spacing.note_request();
            let request = Request { method: "GET", url: &url, headers: &self.headers, payload: Payload::None };
            let mut response = self.client.send(request)?;
            if let Some(location) = response.redirect() {
                url = web::within_origin(&url, location, "the redirect").at(&url)?;
            } else if response.is_success() {
                let next_link = response.headers("link").find_map(next_link).map(String::from);
                let bytes = response.read_all(MAX_PAGE_BYTES)?;
                return Ok(Answer { body: json_of(&response, bytes).at(&url)?, url, next_link });
            } else {
                let kind = if response.is_transient() { ErrorKind::Transient } else { ErrorKind::Fatal };
                return Err(response.into_error(kind));
            }
        }
        Err(Error::fatal(format_args!("over {MAX_REDIRECTS} redirects, the last to {url}")))
    }
}

fn json_of(response: &Response, bytes: Vec<u8>) -> Result<Box<RawValue>> {
    const NO_CONTENT: u16 = 204;
    let bytes = match response.header("content-encoding").map(str::to_ascii_lowercase).as_deref() {
        _ if response.status() == NO_CONTENT => b"[]".into(),
        None | Some("" | "identity") => bytes,
        Some("gzip" | "x-gzip") => unpacked(&bytes)?,
        Some(other) => return Err(Error::fatal(format_args!("the answer is packed with {other}, and not with gzip"))),
    };
    let text = str::from_utf8(&bytes).map_err(|error| match error.error_len() {
        Some(_) => Error::fatal("the answer is not UTF-8"),
        None => Error::transient("the answer is cut off"),
    })?;
    serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| match error.is_eof() {
        // An answer without a length ends where its connection does.
        true => Error::transient(format_args!("the answer is cut off: {error}")),
        false => Error::fatal(format_args!("the answer is not JSON ({error}): {}", excerpt(text.trim()))),
    })
}

fn unpacked(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut plain = Vec::new();
    match flate2::read::MultiGzDecoder::new(bytes).take(MAX_PAGE_BYTES as u64 + 1).read_to_end(&mut plain) {
        Ok(..=MAX_PAGE_BYTES) => Ok(plain),
        Ok(_) => Err(Error::fatal("the answer unpacks to over 256 MiB")),
        Err(error) => Err(Error::transient(format_args!("the answer can't be unpacked: {error}"))),
    }
}
