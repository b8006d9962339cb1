//! Objects in a bucket of Amazon S3, or of a server that speaks its protocol.

mod answer;
mod credentials;
mod endpoint;
mod signing;
mod upload;

use std::{collections::HashSet, sync::Arc, time::UNIX_EPOCH};

use answer::{Element, accepted, document};
use chrono::DateTime;
pub(super) use credentials::InstanceCredentials;
use endpoint::{Call, Endpoint};
use percent_encoding::percent_decode_str;

use super::web::{RANGE_PAST_END, fetched, range_from, time_in, version};
use crate::{
    domain::{Error, Result},
    store::{
        access::Access,
        interface::{Fetched, Listed, Stat, Store, Upload},
    },
};

const FOLDER: Stat = Stat { is_folder: true, size: 0, modified: UNIX_EPOCH, version: 0, is_version_proof: false };

pub(super) struct Bucket {
    endpoint: Endpoint,
    access: Access,
}

impl Bucket {
    pub fn new(name: &str, access: &Access, known: &Arc<InstanceCredentials>) -> Result<Self> {
        Ok(Self { endpoint: Endpoint::new(name, access, known)?, access: access.clone() })
    }

    fn stat_once(&self, name: &str) -> Result<Option<Stat>> {
        let call = |method| self.endpoint.send(Call { method, name, ..Call::default() }).map(accepted);
        // Only the answer to a GET says why: a missing key is no error, but a missing bucket is.
        let response = match call("HEAD")? {
            Ok(response) => response,
            Err(_) => match call("GET")? {
                Err(refusal) if refusal.code == "NoSuchKey" => return Ok(None),
                answered => answered?,
            },
        };
        let size = response.header("content-length").and_then(|size| size.parse().ok());
        let size = size.ok_or_else(|| Error::fatal("the server doesn't tell its size"))?;
        Ok(Some(object(size, time_in(&response, "last-modified").unwrap_or(UNIX_EPOCH), response.header("etag"))))
    }

    fn page(&self, prefix: &str, token: Option<&str>) -> Result<Element> {
        let query = [("list-type", "2"), ("delimiter", "/"), ("encoding-type", "url"), ("prefix", prefix)];
        let query: Vec<_> = query.into_iter().chain(token.map(|token| ("continuation-token", token))).collect();
        let response = self.endpoint.send(Call { method: "GET", query: &query, ..Call::default() })?;
        Ok(document(response, "ListBucketResult")??)
    }
}

fn object(size: u64, modified: std::time::SystemTime, tag: Option<&str>) -> Stat {
    let version = version(tag.unwrap_or_default(), size);
    Stat { is_folder: false, size, modified, version, is_version_proof: tag.is_some() }
}

/// What a page of a listing has in the folder, whose keys start with `folder`.
fn entries(page: &Element, folder: &str) -> Result<Vec<Listed>> {
    let listed = |key: &str, stat| {
        let key = match page.get("EncodingType") {
            Some("url") => percent_decode_str(&key.replace('+', " ")).decode_utf8()?.into_owned(),
            _ => key.into(),
        };
        let name = key.strip_prefix(folder).ok_or_else(|| Error::fatal("the server lists keys of another folder"))?;
        Ok(Listed { name: name.trim_end_matches('/').into(), stat, is_link: false })
    };
    let file = |found: &Element| {
        let modified = DateTime::parse_from_rfc3339(found.require("LastModified")?)?.into();
        listed(found.require("Key")?, object(found.require("Size")?.parse()?, modified, found.get("ETag")))
    };
    let folders = page.all("CommonPrefixes").map(|found| listed(found.require("Prefix")?, FOLDER));
    page.all("Contents").map(file).chain(folders).collect()
}

impl Store for Bucket {
    fn stat(&self, name: &str) -> Result<Option<Stat>> {
        if name.is_empty() || name.ends_with('/') { Ok(None) } else { self.access.persist(|| self.stat_once(name)) }
    }

    fn list(&self, folder: &str, prefix: &str) -> Result<Vec<Listed>> {
        let (folder, mut all, mut token, mut seen) = (&folder[1..], Vec::new(), None::<String>, HashSet::new());
        loop {
            let page = self.access.persist(|| self.page(&format!("{folder}{prefix}"), token.as_deref()))?;
            all.extend(entries(&page, folder)?);
            if page.require("IsTruncated")? != "true" {
                return Ok(all);
            }
            token = Some(page.require("NextContinuationToken")?.into());
            if !seen.insert(token.clone()) {
                return Err(Error::fatal("the server gives the same page of its listing twice"));
            }
        }
    }

    fn fetch(&self, name: &str, offset: u64) -> Result<Fetched> {
        let call = Call { method: "GET", name, headers: range_from(offset), ..Call::default() };
        match accepted(self.endpoint.send(call)?) {
            Err(refusal) if refusal.status == RANGE_PAST_END && offset > 0 => self.fetch(name, 0),
            answered => fetched(answered?),
        }
    }

    fn put(&self, name: &str, upload: &Upload) -> Result<bool> {
        upload::Uploader { endpoint: &self.endpoint, access: &self.access, name, upload }.run()
    }

    fn remove(&self, name: &str) -> Result<()> {
        self.access.persist(|| {
            match accepted(self.endpoint.send(Call { method: "DELETE", name, ..Call::default() })?) {
                Err(refusal) if refusal.code != "NoSuchKey" => Err(refusal.into()),
                _ => Ok(()),
            }
        })
    }
}
