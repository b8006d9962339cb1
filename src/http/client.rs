use std::{io::Read, sync::Arc, time::Duration};

use ureq::{
    Agent, SendBody,
    http::{self, HeaderName, HeaderValue, header},
};

use super::{
    Limit, Response, Url,
    connection::{Dialler, NoResolver},
    response::Place,
    watch::{Carried, Watch},
};
use crate::domain::{Error, Result, Stop};

/// Below the time after which servers close an idle connection, since a request that crosses the close is in doubt.
const KEEP_IDLE: Duration = Duration::from_secs(1);

/// Keeps connections open between requests. Its clones share them, on any thread.
#[derive(Clone)]
pub(crate) struct Client {
    agent: Agent,
    watch: Arc<Watch>,
    puts_urls_in_errors: bool,
}

pub(crate) struct Request<'a, 'p> {
    pub method: &'a str,
    pub url: &'a Url,
    pub headers: &'a [(String, String)],
    pub payload: Payload<'p>,
}

pub(crate) enum Payload<'a> {
    None,
    Bytes(&'a [u8]),
    /// So many bytes of a reader.
    Stream(&'a mut dyn Read, u64),
}

/// Why a request got no answer. `?` turns it into its error.
pub(crate) struct Unanswered {
    /// Transient for a refused or lost connection and a timeout, interrupted for a stop, else fatal.
    pub error: Error,
    /// If not, it is certain that nothing was sent.
    pub may_have_arrived: bool,
}

impl From<Unanswered> for Error {
    fn from(unanswered: Unanswered) -> Self {
        unanswered.error
    }
}

impl Client {
    pub fn new(stop: &Stop, limit: Limit) -> Self {
        Self::with_grace(stop, limit, Duration::ZERO)
    }

    /// A client that after an ordinary stop still waits so long for the answer to what it has sent.
    pub fn with_grace(stop: &Stop, limit: Limit, grace: Duration) -> Self {
        let config = Agent::config_builder()
            .proxy(None)
            .http_status_as_error(false)
            .max_redirects(0)
            .max_idle_age(KEEP_IDLE)
            .user_agent(concat!("batch-tui/", env!("CARGO_PKG_VERSION")))
            .accept_encoding("identity")
            .timeout_global(if let Limit::Whole(limit) = limit { Some(limit) } else { None });
        let watch = Arc::new(Watch::new(stop.clone(), limit, grace));
        Self {
            agent: Agent::with_parts(config.build(), Dialler(watch.clone()), NoResolver),
            watch,
            puts_urls_in_errors: true,
        }
    }

    pub fn without_urls_in_errors(self) -> Self {
        Self { puts_urls_in_errors: false, ..self }
    }

    /// Sends a request once, and returns when the head of its answer is there, whatever the status.
    pub fn send(&self, request: Request) -> Result<Response, Unanswered> {
        let place = Place(self.puts_urls_in_errors.then(|| format!("{} {}", request.method, request.url)));
        let head =
            head_of(&request).map_err(|error| Unanswered { error: place.put_on(error), may_have_arrived: false })?;
        let answer = match request.payload {
            Payload::None => self.agent.run(head.map(|()| SendBody::none())),
            Payload::Bytes(mut bytes) => self.agent.run(head.map(|()| SendBody::from_reader(&mut bytes))),
            Payload::Stream(reader, length) => {
                let mut counted = reader.take(length);
                self.agent.run(head.map(|()| SendBody::from_reader(&mut counted)))
            }
        };
        match answer {
            Ok(answer) => Ok(Response::new(answer, place, self.watch.clone())),
            Err(error) => {
                let Carried { error, may_have_arrived } = Carried::unwrap(error, &self.watch);
                Err(Unanswered { error: place.put_on(error), may_have_arrived })
            }
        }
    }
}

fn head_of(request: &Request) -> Result<http::Request<()>> {
    let mut head = http::Request::builder().method(request.method).uri(request.url.without_credentials()).body(())?;
    let headers = head.headers_mut();
    for (name, value) in request.headers {
        let bad_name = |_| Error::fatal(format_args!("`{name}` can't be the name of a header"));
        let bad_value = |_| Error::fatal(format_args!("the header {name} holds a line break or a control character"));
        headers.append(HeaderName::try_from(name).map_err(bad_name)?, HeaderValue::try_from(value).map_err(bad_value)?);
    }
    if let Some(credentials) = request.url.basic_authorization() {
        headers.entry(header::AUTHORIZATION).or_insert(credentials.try_into()?);
    }
    match request.payload {
        Payload::None => None,
        Payload::Bytes(bytes) => headers.insert(header::CONTENT_LENGTH, bytes.len().into()),
        Payload::Stream(_, length) => headers.insert(header::CONTENT_LENGTH, length.into()),
    };
    Ok(head)
}
