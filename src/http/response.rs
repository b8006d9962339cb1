use std::{
    io::Read,
    sync::Arc,
    time::{Duration, SystemTime},
};

use chrono::{DateTime, NaiveDateTime};
use ureq::{
    Body, BodyReader,
    http::{self, HeaderMap, StatusCode},
};

use super::watch::{Carried, Watch};
use crate::domain::{Error, ErrorKind, Result, text::grouped};

/// How much of a body is quoted in an error.
const QUOTED_BYTES: usize = 300;

/// An answer whose body is yet to be read. Its connection is used again only if the body is read to its end.
pub(crate) struct Response {
    status: StatusCode,
    headers: HeaderMap,
    body: BodyReader<'static>,
    place: Place,
    watch: Arc<Watch>,
}

/// The method and the masked URL with which a request's errors begin, if they do.
pub(super) struct Place(pub Option<String>);

impl Place {
    pub fn put_on(&self, error: Error) -> Error {
        self.0.iter().fold(error, Error::at)
    }
}

impl Response {
    pub(super) fn new(answer: http::Response<Body>, place: Place, watch: Arc<Watch>) -> Self {
        let (head, body) = answer.into_parts();
        Self { status: head.status, headers: head.headers, body: body.into_reader(), place, watch }
    }

    pub fn status(&self) -> u16 {
        self.status.as_u16()
    }

    pub fn is_success(&self) -> bool {
        self.status.is_success()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers(name).next()
    }

    pub fn headers<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        self.headers.get_all(name).into_iter().filter_map(|value| str::from_utf8(value.as_bytes()).ok())
    }

    /// Where a redirect leads, as the server wrote it.
    pub fn redirect(&self) -> Option<&str> {
        self.header("location").filter(|_| matches!(self.status(), 301..=303 | 307 | 308))
    }

    /// How long the server asks to be left alone.
    pub fn retry_after(&self) -> Option<Duration> {
        let text = self.header("retry-after")?.trim();
        if let Ok(seconds) = text.parse() {
            return Duration::try_from_secs_f64(seconds).ok();
        }
        // A date is by the server's clock.
        let now = self.header("date").and_then(http_date).unwrap_or_else(SystemTime::now);
        http_date(text)?.duration_since(now).ok()
    }

    /// Reads the next bytes of the body, as they were sent. 0 is its end; a body that is cut off is a transient error.
    pub fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        self.body.read(buffer).map_err(|error| self.place.put_on(Carried::unwrap(error.into(), &self.watch).error))
    }

    /// The rest of the body, which may have `limit` bytes.
    pub fn read_all(&mut self, limit: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.read_past(limit, &mut bytes)?;
        if bytes.len() > limit {
            let error = Error::fatal(format_args!("the answer is over {} bytes long", grouped(limit as u64)));
            return Err(self.place.put_on(error));
        }
        Ok(bytes)
    }

    /// Reads to the end of the body, or until there are more than `length` bytes.
    fn read_past(&mut self, length: usize, bytes: &mut Vec<u8>) -> Result<()> {
        let mut buffer = [0; 16 << 10];
        while bytes.len() <= length {
            match self.read(&mut buffer)? {
                0 => break,
                read => bytes.extend(&buffer[..read]),
            }
        }
        Ok(())
    }

    /// Whether the same request may well succeed later, if it is one that changes nothing.
    pub fn is_transient(&self) -> bool {
        matches!(self.status(), 408 | 429 | 500..)
    }

    /// An error with the status and the start of the body.
    pub fn into_error(mut self, kind: ErrorKind) -> Error {
        let mut bytes = Vec::new();
        // The status says enough if the body doesn't come.
        let is_whole = self.read_past(QUOTED_BYTES, &mut bytes).is_ok() && bytes.len() <= QUOTED_BYTES;
        bytes.truncate(QUOTED_BYTES);
        let text = String::from_utf8_lossy(&bytes);
        // The start of a secret would not be masked, so a word that was cut is dropped.
        let is_in_word = |c: char| !is_whole && (c.is_ascii_alphanumeric() || "-_.~+/=%".contains(c));
        let text = Some(text.trim_end_matches(is_in_word)).filter(|kept| !kept.is_empty()).unwrap_or(&text);
        let mut words: Vec<_> = text.split(|c: char| c.is_whitespace() || c.is_control()).collect();
        words.retain(|word| !word.is_empty());
        let status = format!("{} {}", self.status(), self.status.canonical_reason().unwrap_or_default());
        let message = match (words.is_empty(), is_whole) {
            (true, _) => status.trim_end().to_string(),
            (false, true) => format!("{}: {}", status.trim_end(), words.join(" ")),
            (false, false) => format!("{}: {}…", status.trim_end(), words.join(" ")),
        };
        self.place.put_on(Error::new(kind, message).with_retry_after(self.retry_after()))
    }
}

/// Reads any of the three forms that HTTP allows.
fn http_date(text: &str) -> Option<SystemTime> {
    let obsolete = |format| NaiveDateTime::parse_from_str(text, format).ok().map(|time| time.and_utc());
    let time = DateTime::parse_from_rfc2822(text).ok().map(|time| time.to_utc());
    time.or_else(|| obsolete("%A, %d-%b-%y %T GMT")).or_else(|| obsolete("%a %b %e %T %Y")).map(SystemTime::from)
}
