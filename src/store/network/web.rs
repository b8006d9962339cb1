//! A file behind an `http://` or `https://` URL, which can only be read.

use std::time::{Duration, SystemTime};

use chrono::DateTime;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{
    domain::{Error, ErrorKind, Result},
    http::{Client, Limit, MAX_REDIRECTS, Payload, Request, Response, Url},
    store::{
        access::Access,
        interface::{Body, Fetched, Listed, SILENCE, Stat, Store, Upload},
        location::Location,
        packing::Packing,
    },
};

/// A file that is older than this when it is sent can't be written to again under the same `Last-Modified`.
const TELLING_AGE: Duration = Duration::from_secs(2);

pub(super) struct Site {
    root: String,
    client: Client,
}

impl Site {
    pub fn new(location: &Location, access: &Access) -> Self {
        // Errors get the file's name further up, without the query, which may hold a key.
        let client = Client::new(&access.stop, Limit::Silence(SILENCE)).without_urls_in_errors();
        Self { root: location.root(), client }
    }

    fn get(&self, name: &str, offset: u64) -> Result<Response> {
        let mut url = Url::parse(&(self.root.clone() + name))?;
        for _ in 0..=MAX_REDIRECTS {
            let request = Request { method: "GET", url: &url, headers: &range_from(offset), payload: Payload::None };
            let response = self.client.send(request)?;
            match response.redirect().map(|reference| url.join(reference)).transpose()? {
                Some(next) if next.has_origin_of(&url) => url = next,
                Some(next) => {
                    return Err(Error::fatal(format_args!("it redirects to another origin, {}", next.authority()))
                        .hint("a job contacts only what it names, so give the URL that it leads to"));
                }
                None => return Ok(response),
            }
        }
        Err(Error::fatal(format_args!("it redirects more than {MAX_REDIRECTS} times")))
    }
}

fn only_read() -> Error {
    Error::fatal("a file on a web server can only be read")
}

impl Store for Site {
    fn fetch(&self, name: &str, offset: u64) -> Result<Fetched> {
        let response = self.get(name, offset)?;
        let is_named_packed = || Packing::of((self.root.clone() + name).as_ref()).is_some();
        match response.header("content-encoding").filter(|coding| !coding.eq_ignore_ascii_case("identity")) {
            _ if response.status() == RANGE_PAST_END && offset > 0 => self.fetch(name, 0),
            _ if response.is_transient() => Err(response.into_error(ErrorKind::Transient)),
            _ if !matches!(response.status(), 200 | 203 | 204 | 206) => Err(response.into_error(ErrorKind::Fatal)),
            Some(coding) if !is_named_packed() => {
                Err(Error::fatal(format_args!("the server packs it with {coding}, though it was asked not to"))
                    .hint("fetch it in a `run` step"))
            }
            _ => fetched(response),
        }
    }

    fn stat(&self, _: &str) -> Result<Option<Stat>> {
        Err(only_read())
    }

    fn list(&self, _: &str, _: &str) -> Result<Vec<Listed>> {
        Err(only_read())
    }

    fn put(&self, _: &str, _: &Upload) -> Result<bool> {
        Err(only_read())
    }

    fn remove(&self, _: &str) -> Result<()> {
        Err(only_read())
    }
}

pub(super) const RANGE_PAST_END: u16 = 416;

pub(super) fn range_from(offset: u64) -> Vec<(String, String)> {
    (offset > 0).then(|| ("range".into(), format!("bytes={offset}-"))).into_iter().collect()
}

/// The same for a tag in a header and in a listing, which may lack its quotes.
pub(super) fn version(tag: &str, size: u64) -> u64 {
    xxh3_64_with_seed(tag.trim_matches('"').as_bytes(), size)
}

pub(super) fn time_in(response: &Response, header: &str) -> Option<SystemTime> {
    DateTime::parse_from_rfc2822(response.header(header)?).ok().map(SystemTime::from)
}

/// From a successful answer to a GET.
pub(super) fn fetched(response: Response) -> Result<Fetched> {
    let (offset, size) = match response.status() {
        206 => rest_of_file(response.header("content-range").unwrap_or_default())
            .ok_or_else(|| Error::fatal("the server sends another part of the file than was asked for"))?,
        _ => (0, response.header("content-length").and_then(|length| length.parse().ok())),
    };
    let age = || time_in(&response, "date")?.duration_since(time_in(&response, "last-modified")?).ok();
    let tag = match response.header("etag") {
        Some(tag) => Some(tag).filter(|tag| !tag.starts_with("W/")),
        None => response.header("last-modified").filter(|_| age().is_some_and(|age| age >= TELLING_AGE)),
    };
    let proof = tag.zip(size).map(|(tag, size)| version(tag, size));
    Ok(Fetched { body: Box::new(response), offset, size, proof })
}

/// The start and the whole size in `bytes 10-99/100`, if the range goes to the end.
fn rest_of_file(range: &str) -> Option<(u64, Option<u64>)> {
    let (part, size) = range.strip_prefix("bytes ")?.split_once('/')?;
    let (first, last) = part.split_once('-')?;
    let size: u64 = size.parse().ok()?;
    (Some(last.parse().ok()?) == size.checked_sub(1)).then_some((first.parse().ok()?, Some(size)))
}

impl Body for Response {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        Response::read(self, buffer)
    }
}
