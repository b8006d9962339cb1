//! The packets of SFTP version 3 (draft-ietf-secsh-filexfer-02), with OpenSSH's extensions.

use std::{
    fmt,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{
    domain::{Error, Result, text::excerpt},
    store::interface::Stat,
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Init = 1,
    Version = 2,
    Open = 3,
    Close = 4,
    Read = 5,
    Write = 6,
    StatHandle = 8,
    SetStatHandle = 10,
    OpenFolder = 11,
    ReadFolder = 12,
    Remove = 13,
    MakeFolder = 14,
    Stat = 17,
    Rename = 18,
    Status = 101,
    Handle = 102,
    Data = 103,
    Names = 104,
    Attributes = 105,
    Extended = 200,
}

/// A packet that is being put together. Its length and its id are filled in when it is sent.
pub(super) struct Packet(Vec<u8>);

impl Packet {
    pub fn new(kind: Kind) -> Self {
        Self(vec![0, 0, 0, 0, kind as u8, 0, 0, 0, 0])
    }

    pub fn u32(mut self, number: u32) -> Self {
        self.0.extend(number.to_be_bytes());
        self
    }

    pub fn u64(mut self, number: u64) -> Self {
        self.0.extend(number.to_be_bytes());
        self
    }

    pub fn bytes(self, bytes: impl AsRef<[u8]>) -> Self {
        let mut packet = self.u32(bytes.as_ref().len() as u32);
        packet.0.extend_from_slice(bytes.as_ref());
        packet
    }

    /// Attributes that set the permissions, or nothing.
    pub fn mode(self, mode: Option<u32>) -> Self {
        match mode {
            Some(mode) => self.u32(HAS_MODE).u32(mode & 0o777),
            None => self.u32(0),
        }
    }

    pub fn finish(mut self, id: u32) -> Vec<u8> {
        let length = self.0.len() as u32 - 4;
        self.0[..4].copy_from_slice(&length.to_be_bytes());
        self.0[5..9].copy_from_slice(&id.to_be_bytes());
        self.0
    }
}

pub(super) fn garbled() -> Error {
    Error::fatal("the server's answer is not SFTP").hint("its login scripts must print nothing")
}

/// A packet that has come, from which the fields are taken in order.
pub(super) struct Reply {
    pub kind: u8,
    pub id: u32,
    bytes: Vec<u8>,
    taken: usize,
}

/// A status other than success.
#[derive(Debug)]
pub(super) struct Refusal {
    pub code: u32,
    message: String,
}

impl Refusal {
    pub const END: u32 = 1;
    pub const NO_SUCH_FILE: u32 = 2;
    const NOT_ALLOWED: u32 = 3;
    const NOT_SUPPORTED: u32 = 8;

    /// A server may announce an extension, and still not do it for this user.
    pub fn is_about_the_request(&self) -> bool {
        matches!(self.code, Self::NOT_ALLOWED | Self::NOT_SUPPORTED)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.message.as_str() {
            "" => write!(f, "the server answers with status {}", self.code),
            message => write!(f, "the server answers: {}", excerpt(message)),
        }
    }
}

impl std::error::Error for Refusal {}

/// The outer error is that there was no proper answer.
pub(super) type Answered<T> = Result<Result<T, Refusal>>;

const HAS_SIZE: u32 = 1;
const HAS_OWNER: u32 = 2;
const HAS_MODE: u32 = 4;
const HAS_TIMES: u32 = 8;
const HAS_EXTENSIONS: u32 = 1 << 31;

impl Reply {
    /// `bytes` follow the packet's length.
    pub fn new(bytes: Vec<u8>) -> Result<Self> {
        let mut reply = Self { kind: *bytes.first().ok_or_else(garbled)?, id: 0, bytes, taken: 1 };
        reply.id = reply.u32()?;
        Ok(reply)
    }

    /// Itself if it is of that kind, where a status must be success.
    pub fn of_kind(mut self, kind: Kind) -> Answered<Self> {
        if self.kind == Kind::Status as u8
            && let code @ 1.. = self.u32()?
        {
            return Ok(Err(Refusal {
                code,
                message: String::from_utf8_lossy(self.bytes().unwrap_or_default()).into(),
            }));
        }
        if self.kind == kind as u8 { Ok(Ok(self)) } else { Err(garbled()) }
    }

    pub fn left(&self) -> usize {
        self.bytes.len() - self.taken
    }

    pub fn take(&mut self, count: usize) -> Result<&[u8]> {
        let bytes = self.bytes[self.taken..].get(..count).ok_or_else(garbled)?;
        self.taken += count;
        Ok(bytes)
    }

    pub fn u32(&mut self) -> Result<u32> {
        Ok(u32::from_be_bytes(self.take(4)?.try_into()?))
    }

    pub fn bytes(&mut self) -> Result<&[u8]> {
        let length = self.u32()?;
        self.take(length as usize)
    }

    pub fn attributes(&mut self) -> Result<Attributes> {
        let flags = self.u32()?;
        let mut pair = |flag: u32| (flags & flag != 0).then(|| Result::<_>::Ok((self.u32()?, self.u32()?))).transpose();
        let size = pair(HAS_SIZE)?.map(|(high, low)| u64::from(high) << 32 | u64::from(low));
        pair(HAS_OWNER)?;
        let mode = (flags & HAS_MODE != 0).then(|| self.u32()).transpose()?;
        let modified = (flags & HAS_TIMES != 0).then(|| self.u32().and_then(|_accessed| self.u32())).transpose()?;
        for _ in 0..if flags & HAS_EXTENSIONS != 0 { self.u32()? } else { 0 } {
            self.bytes()?;
            self.bytes()?;
        }
        Ok(Attributes { size, mode, modified })
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Attributes {
    pub size: Option<u64>,
    pub mode: Option<u32>,
    /// In whole seconds.
    pub modified: Option<u32>,
}

impl Attributes {
    fn is_of_type(self, bits: u32) -> bool {
        self.mode.is_some_and(|mode| mode & 0o170_000 == bits)
    }

    pub fn is_link(self) -> bool {
        self.is_of_type(0o120_000)
    }

    pub fn stat(self) -> Stat {
        let (size, seconds) = (self.size.unwrap_or(0), u64::from(self.modified.unwrap_or(0)));
        // The latest moment that the seconds can stand for.
        let modified = UNIX_EPOCH + Duration::from_secs(seconds + 1);
        // A file that has only just been written may be written to again within its second.
        let is_old = SystemTime::now() > modified + Duration::from_secs(1);
        Stat {
            is_folder: self.is_of_type(0o040_000),
            size,
            modified,
            version: xxh3_64_with_seed(&seconds.to_le_bytes(), size),
            is_version_proof: is_old && self.size.is_some() && seconds > 0,
        }
    }
}
