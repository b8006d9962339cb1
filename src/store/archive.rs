//! The members of a zip archive, each of which is read as a file of its own.

use std::{
    fs::File,
    io::{self, BufReader, Read},
    ops::Range,
    path::Path,
};

use flate2::{CrcReader, bufread::DeflateDecoder};
use glob::Pattern;
use zip::{CompressionMethod, ZipArchive};

use super::{
    packing::{Bytes, buffered, has_extension},
    version::Version,
};
use crate::domain::{At, Error, Result, text::listing};

const MAX_MEMBERS: usize = 100_000;

#[derive(Clone)]
pub(crate) struct Member {
    pub name: String,
    /// The archive's, when it was listed.
    pub(super) version: Option<Version>,
    /// Where its bytes lie in the archive.
    pub(super) place: Range<u64>,
    is_deflated: bool,
    size: u64,
    checksum: u32,
}

pub(crate) fn is_archive(path: &Path) -> bool {
    has_extension(path, "zip")
}

/// What macOS and others add of their own.
fn is_hidden(name: &str) -> bool {
    name.split('/').any(|part| part == "__MACOSX" || (part.starts_with('.') && !matches!(part, "." | "..")))
}

/// In name order, and at least one. A name that exists as written is never taken for a glob.
pub(crate) fn members(file: &File, wanted: Option<&str>) -> Result<Vec<Member>> {
    let version = Version::of(file)?;
    let mut archive = ZipArchive::new(BufReader::new(file)).at("it is no zip archive, or is cut short")?;
    if archive.len() > MAX_MEMBERS {
        return Err(Error::fatal("it has over 100,000 members"));
    }
    if archive.has_duplicate_names() {
        return Err(Error::fatal("two of its members have one name"));
    }
    let names = archive.file_names().map(|name| name.map(String::from)).collect::<Result<Vec<_>, _>>()?;
    let mut members = Vec::new();
    for index in choose(&names, wanted)? {
        let (entry, name) = (archive.by_index_raw(index)?, names[index].clone());
        let is_deflated = entry.compression() == CompressionMethod::DEFLATE;
        if entry.encrypted() || entry.is_symlink() || !(is_deflated || entry.compression() == CompressionMethod::STORE)
        {
            let fault = format!("its member `{name}` is encrypted, is a link, or is packed otherwise than by deflate");
            return Err(Error::fatal(fault).hint("unpack the archive in a `run` step"));
        }
        let start = entry.data_start().ok_or_else(|| Error::fatal("it is damaged"))?;
        let place = start..start.saturating_add(entry.compressed_size());
        members.push(Member { name, version, place, is_deflated, size: entry.size(), checksum: entry.crc32() });
    }
    // Members that share their bytes could unpack to any size.
    members.sort_by_key(|member| member.place.start);
    if members.windows(2).any(|pair| pair[0].place.end > pair[1].place.start) {
        return Err(Error::fatal("its members overlap"));
    }
    members.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(members)
}

fn choose(names: &[String], wanted: Option<&str>) -> Result<Vec<usize>> {
    if let Some(exact) = names.iter().position(|name| Some(name.as_str()) == wanted && !name.ends_with('/')) {
        return Ok(vec![exact]);
    }
    let pattern = Pattern::new(wanted.unwrap_or("*")).map_err(|error| Error::fatal(error.msg)).at("`member`")?;
    let visible = || (0..names.len()).filter(|at| !names[*at].ends_with(['/', '\\']) && !is_hidden(&names[*at]));
    let chosen: Vec<usize> = visible().filter(|at| pattern.matches(&names[*at])).collect();
    match visible().next() {
        _ if !chosen.is_empty() => Ok(chosen),
        None => Err(Error::fatal("the archive holds no file")),
        Some(_) => Err(Error::fatal(format_args!(
            "no member matches {pattern}; it has {}",
            listing(visible().map(|at| names[at].as_str()))
        ))),
    }
}

impl Member {
    /// The same member in a new copy of its archive. If that differs, the member's checksum shows it.
    pub fn in_copy(&self, copy: &File) -> io::Result<Self> {
        Ok(Self { version: Version::of(copy)?, ..self.clone() })
    }

    /// `stored` begins at its place.
    pub(super) fn unpack(&self, stored: Bytes) -> Bytes {
        let stored = Box::new(stored.take(self.place.end - self.place.start));
        let bytes: Bytes = if self.is_deflated { Box::new(DeflateDecoder::new(buffered(stored))) } else { stored };
        Box::new(Checked { bytes: CrcReader::new(bytes), left: self.size, checksum: self.checksum })
    }
}

/// Holds a member to the size and the checksum that the archive states.
struct Checked {
    bytes: CrcReader<Bytes>,
    left: u64,
    checksum: u32,
}

impl Read for Checked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read(buffer)?;
        let damaged = || io::Error::other("it is damaged: its size or checksum is not the one that the archive states");
        self.left = self.left.checked_sub(count as u64).ok_or_else(damaged)?;
        let is_whole = self.left == 0 && self.bytes.crc().sum() == self.checksum;
        // The last bytes are held back if the sum is wrong, so nothing of a small member is used.
        if !is_whole && (self.left == 0 || (count == 0 && !buffer.is_empty())) { Err(damaged()) } else { Ok(count) }
    }
}
