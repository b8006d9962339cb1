//! Which page follows which, and whether the server goes round in circles.

use std::collections::HashSet;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use xxhash_rust::xxh3::xxh3_64;

use super::{Pages, fetching::Answer};
use crate::{
    domain::{Error, Result, json_at, text::excerpt},
    expr::{Scope, Templated},
    http::Url,
    item::web::within_origin,
};

/// How many of the first pages and requests, and of the latest, a checkpoint remembers.
const REMEMBERED: usize = 16;
/// The keys by which APIs commonly say that a page follows, in lower case and with only their letters.
const KEYS_FOR_MORE: &str = "next nextcursor nextlink nextpage nextpagetoken nextpageurl nexttoken nexturl \
    odatanextlink hasmore hasnext hasnextpage";
/// How deep in a body they are looked for.
const KEY_DEPTH: usize = 3;

pub(super) enum Paging {
    OnePage,
    LinkHeader,
    Url { path: String },
    Cursor { path: String, param: String },
    Offset { param: String },
    Number { param: String, start: u64 },
}

/// All that it takes to ask for a page.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct PageRequest {
    pub pages_before: u64,
    pub items_before: u64,
    /// The cursor, or the path and query, that the page before gave.
    given: Option<String>,
    /// Hashes of some that came before it, so that a restart too notices a circle.
    earlier: Vec<u64>,
}

impl Paging {
    pub fn new(pages: &Option<Pages>, scope: &dyn Scope) -> Result<Self> {
        Ok(match pages {
            None => Self::OnePage,
            Some(Pages::LinkHeader) => Self::LinkHeader,
            Some(Pages::Url(path)) => Self::Url { path: path.get(scope)? },
            Some(Pages::Cursor { path, param }) => Self::Cursor { path: path.get(scope)?, param: param.get(scope)? },
            Some(Pages::Offset(param)) => Self::Offset { param: param.get(scope)? },
            Some(Pages::Number { param, start }) => {
                Self::Number { param: param.get(scope)?, start: Templated::optional(start, scope)?.unwrap_or(1) }
            }
        })
    }

    /// `first` is the job's URL with its query.
    pub fn url(&self, first: &Url, request: &PageRequest) -> Url {
        match (self, &request.given) {
            (Self::Offset { param }, _) => first.with_parameter(param, &request.items_before.to_string()),
            (Self::Number { param, start }, _) => {
                first.with_parameter(param, &start.saturating_add(request.pages_before).to_string())
            }
            (Self::Cursor { param, .. }, Some(cursor)) => first.with_parameter(param, cursor),
            (_, Some(target)) => first.with_target(target),
            (_, None) => first.clone(),
        }
    }

    /// The request after the one that got this answer, with so many items. None after the last page.
    pub fn next(&self, request: &PageRequest, answer: &Answer, items: usize) -> Result<Option<PageRequest>> {
        let target_of = |link: &str| within_origin(&answer.url, link, "the next URL").map(|url| url.target().into());
        let given = match self {
            Self::OnePage => None,
            Self::LinkHeader => answer.next_link.as_deref().map(target_of).transpose()?,
            Self::Url { path } => text_at(&answer.body, path)?.as_deref().map(target_of).transpose()?,
            Self::Cursor { path, .. } => text_at(&answer.body, path)?,
            Self::Offset { .. } | Self::Number { .. } => None,
        };
        let is_counted = matches!(self, Self::Offset { .. } | Self::Number { .. });
        Ok((given.is_some() || (is_counted && items > 0)).then(|| PageRequest {
            pages_before: request.pages_before + 1,
            items_before: request.items_before + items as u64,
            given,
            earlier: request.earlier.clone(),
        }))
    }
}

/// None if it is absent, null or empty.
fn text_at(body: &RawValue, path: &str) -> Result<Option<String>> {
    let text = match json_at(body, path).map(RawValue::get) {
        None | Some("null" | "{}" | "[]") => String::new(),
        Some(json) if json.starts_with('"') => serde_json::from_str(json)?,
        Some(number) if number.starts_with(|c: char| c == '-' || c.is_ascii_digit()) => number.into(),
        Some(other) => {
            return Err(Error::fatal(format_args!("`{path}` is {}, which leads to no page", excerpt(other))));
        }
    };
    Ok(Some(text).filter(|text| !text.is_empty()))
}

/// What in an answer suggests that it is not the last.
pub(super) fn sign_of_more(answer: &Answer) -> Option<String> {
    match answer.next_link {
        Some(_) => Some("its Link header".into()),
        None => key_for_more(&answer.body, KEY_DEPTH).map(|path| format!("`{path}`")),
    }
}

/// The path of such a key that has a value. Arrays hold the items, and are passed over.
fn key_for_more(json: &RawValue, depth: usize) -> Option<String> {
    let depth = depth.checked_sub(1)?;
    let object: IndexMap<String, &RawValue> = serde_json::from_str(json.get()).ok()?;
    object.into_iter().find_map(|(key, value)| {
        let letters = key.to_lowercase().replace(|c: char| !c.is_ascii_alphabetic(), "");
        let has_value = !matches!(value.get(), "null" | "false" | "0" | "\"\"" | "{}" | "[]");
        match has_value && KEYS_FOR_MORE.split(' ').any(|known| known == letters) {
            true => Some(key),
            false => key_for_more(value, depth).map(|path| format!("{key}.{path}")),
        }
    })
}

/// The hashes of the pages and requests so far.
#[derive(Default)]
pub(super) struct Seen(HashSet<u64>);

impl Seen {
    pub fn before(request: &PageRequest) -> Self {
        Self(request.earlier.iter().copied().collect())
    }

    /// Notes a page by the hash of its items, if it has any, and the request that it leads to.
    pub fn note(&mut self, asked: &Url, items: Option<u64>, next: Option<(&mut PageRequest, Url)>) -> Result<()> {
        let hash_of = |url: &Url| xxh3_64(url.target().as_bytes());
        let new: Vec<u64> = items.into_iter().chain([hash_of(asked)]).collect();
        if items.is_some_and(|items| self.0.contains(&items)) {
            return Err(Error::fatal("this page has come before").hint("check `pages` against the server's manual"));
        }
        self.0.extend(&new);
        let Some((next, url)) = next else { return Ok(()) };
        if self.0.contains(&hash_of(&url)) {
            return Err(Error::fatal("the cursor or URL that it gives for the next page has come before"));
        }
        next.earlier.extend(new);
        if next.earlier.len() > 4 * REMEMBERED {
            next.earlier.drain(2 * REMEMBERED..next.earlier.len() - 2 * REMEMBERED);
        }
        Ok(())
    }
}
