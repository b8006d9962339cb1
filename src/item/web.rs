//! What the `http` reader and writer have in common.

#![cfg_attr(not(feature = "network"), expect(dead_code))]

use std::time::{Duration, Instant};

use indexmap::IndexMap;

use super::{StepContext, processor::Rate};
use crate::{
    domain::{Error, Result, Stop},
    expr::{Template, TemplatePart, Templated},
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// Whether this build can use HTTP.
pub(super) const NETWORK_FEATURE: Result<(), &str> = match cfg!(feature = "network") {
    true => Ok(()),
    false => Err("this build of batch-tui lacks the cargo feature `network`; install it with its default features"),
};

/// The headers of every request, by name.
pub(super) type Headers = IndexMap<String, Templated<String>>;

/// Whether the option with this path is one of `http` that may change before a restart.
pub(super) fn may_change(path: &str) -> bool {
    let option = path.split_once("/http/").and_then(|(_, rest)| rest.split('/').next());
    matches!(option, Some("headers" | "timeout" | "rate" | "in_doubt"))
}

/// What is wrong with the options that both have, as far as that shows before templates are filled in.
pub(super) fn check(url: &Template, headers: &Headers) -> Result<(), &'static str> {
    let fits =
        |start: &str, scheme: &str| start.starts_with(scheme) || (!url.is_literal() && scheme.starts_with(start));
    let has_scheme = match url.parts().first() {
        Some(TemplatePart::Text(start)) => ["http://", "https://"].iter().any(|it| fits(&start.to_lowercase(), it)),
        first => first.is_some(),
    };
    let is_token = |name: &String| name.chars().all(|c| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c));
    match () {
        () if !has_scheme => Err("`url` must begin with http:// or https://"),
        () if !headers.keys().all(is_token) => Err("a name in `headers` holds a space or a sign such as `:`"),
        () if has_header(headers, "Content-Length") || has_header(headers, "Transfer-Encoding") => {
            Err("Content-Length and Transfer-Encoding are set for each request; remove them from `headers`")
        }
        () => NETWORK_FEATURE,
    }
}

pub(super) fn has_header(headers: &Headers, name: &str) -> bool {
    headers.keys().any(|given| given.eq_ignore_ascii_case(name))
}

/// The job's headers, and those of the `usual` ones that it doesn't replace.
pub(super) fn header_list(
    given: &Headers,
    usual: &[(&str, &str)],
    step: &StepContext,
) -> Result<Vec<(String, String)>> {
    let own = given.iter().map(|(name, value)| Ok((name.clone(), value.get(step.scope())?.trim().to_string())));
    let usual = usual.iter().filter(|(name, _)| !has_header(given, name));
    own.chain(usual.map(|(name, value)| Ok((name.to_string(), value.to_string())))).collect()
}

pub(super) fn timeout(option: &Option<Templated<Duration>>, step: &StepContext) -> Result<Duration> {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
    match Templated::optional(option, step.scope())?.unwrap_or(DEFAULT_TIMEOUT) {
        Duration::ZERO => Err(Error::fatal("the `timeout` of `http` must be above 0")),
        timeout => Ok(timeout.min(YEAR)),
    }
}

/// Keeps requests apart. Unlike a throttle it never catches up after a pause, which a server would count as a burst.
pub(super) struct Spacing {
    gap: Duration,
    last: Option<Instant>,
}

impl Spacing {
    pub fn new(rate: &Option<Templated<Rate>>, step: &StepContext) -> Result<Self> {
        Ok(Self {
            gap: Templated::optional(rate, step.scope())?
                .map_or(Duration::ZERO, |rate| Duration::from_secs_f64(rate.0.recip())),
            last: None,
        })
    }

    pub fn await_turn(&self, stop: &Stop) -> Result<()> {
        stop.sleep_for(
            "the `rate` of requests",
            self.last.map_or(Duration::ZERO, |last| self.gap.saturating_sub(last.elapsed())),
        )
    }

    pub fn note_request(&mut self) {
        self.last = Some(Instant::now());
    }
}

/// Where a link or a redirect leads. Headers may hold secrets, so they go to no other origin.
#[cfg(feature = "network")]
pub(super) fn within_origin(from: &crate::http::Url, reference: &str, what: &str) -> Result<crate::http::Url> {
    match from.join(reference).map_err(|error| error.at(what))? {
        url if url.has_origin_of(from) => Ok(url),
        url => Err(Error::fatal(format_args!("{what} leads to another origin, {url}"))
            .hint("if that is the server to use, put it in `url`")),
    }
}
