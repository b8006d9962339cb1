//! Reads a file on a server from start to end, over as many connections as that takes.

use std::{
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use xxhash_rust::xxh3::Xxh3Default;

use super::{
    access::Access,
    interface::{Body, Store},
    version::changed,
};
use crate::domain::{Error, ErrorKind, Result};

/// Servers drop a reader that is slow for long. So the loss of a connection that has served this long uses up no retry.
const LONG_SERVICE: Duration = Duration::from_secs(30);

/// The first error of some downloads. Unpackers and formats would lose its kind, or take it for the file's fault.
pub(super) type Outage = Arc<Mutex<Option<Error>>>;

pub(super) struct Download {
    store: Arc<dyn Store>,
    access: Access,
    name: String,
    /// With the time at which it was asked for.
    body: Option<(Box<dyn Body>, Instant)>,
    pub offset: u64,
    pub size: Option<u64>,
    pub proof: Option<u64>,
    /// Of the bytes so far, if there is no proof. Nothing else then shows that a new connection gives the same file.
    hasher: Xxh3Default,
    has_ended: bool,
}

impl Download {
    pub fn open(store: Arc<dyn Store>, name: &str, access: &Access) -> Result<Self> {
        let fetched = access.persist(|| store.fetch(name, 0))?;
        Ok(Self {
            store,
            access: access.clone(),
            name: name.into(),
            body: Some((fetched.body, Instant::now())),
            offset: 0,
            size: fetched.size,
            proof: fetched.proof,
            hasher: Xxh3Default::new(),
            has_ended: false,
        })
    }

    /// Only for a file that has a proof of its version.
    pub fn seek(&mut self, offset: u64) {
        (self.body, self.offset, self.has_ended) = (None, offset, self.size == Some(offset));
    }

    pub fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        if self.has_ended || buffer.is_empty() {
            return Ok(0);
        }
        let count = self.access.clone().persist(|| self.read_once(buffer))?;
        if self.proof.is_none() {
            self.hasher.update(&buffer[..count]);
        }
        self.offset += count as u64;
        self.has_ended = count == 0;
        if self.has_ended {
            self.body = None;
        }
        Ok(count)
    }

    fn read_once(&mut self, buffer: &mut [u8]) -> Result<usize> {
        if let Some((body, since)) = &mut self.body {
            let has_served_long = since.elapsed() > LONG_SERVICE;
            match body.read(buffer).inspect_err(|_| self.body = None) {
                Err(error) if has_served_long && error.kind() == ErrorKind::Transient => {}
                read => return read,
            }
        }
        let mut body = self.reconnect()?;
        let count = body.read(buffer)?;
        self.body = Some((body, Instant::now()));
        Ok(count)
    }

    /// Gives the rest of the same file.
    fn reconnect(&self) -> Result<Box<dyn Body>> {
        let mut fetched = self.store.fetch(&self.name, if self.proof.is_some() { self.offset } else { 0 })?;
        if (self.proof.is_some() && fetched.proof != self.proof) || fetched.offset > self.offset {
            return Err(changed().into());
        }
        let (mut left, mut hasher, mut passed) = (self.offset - fetched.offset, Xxh3Default::new(), vec![0; 64 << 10]);
        while left > 0 {
            let wanted = left.min(passed.len() as u64) as usize;
            let count = fetched.body.read(&mut passed[..wanted])?;
            if count == 0 {
                return Err(changed().into());
            }
            hasher.update(&passed[..count]);
            left -= count as u64;
        }
        let is_same = self.proof.is_some() || hasher.digest() == self.hasher.digest();
        if is_same { Ok(fetched.body) } else { Err(changed().into()) }
    }
}

/// A download as a source of bytes, which others can still ask how far it has got.
#[derive(Clone)]
pub(super) struct SharedDownload {
    pub download: Arc<Mutex<Download>>,
    pub outage: Outage,
    /// What the outage calls the file.
    pub shown: Arc<str>,
}

impl io::Read for SharedDownload {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.download.lock().read(buffer).map_err(|error| {
            let message = error.to_string();
            self.outage.lock().get_or_insert(error.at(&self.shown));
            io::Error::other(message)
        })
    }
}
