//! A file that is being read: unpacked, and watched for changes in place.

use std::{
    fs::File,
    io::{self, Read},
    ops::Range,
    os::unix::fs::FileExt,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    archive::Member,
    download::SharedDownload,
    packing::{Bytes, Packing},
    version::{Version, changed},
};

/// How much of what was last read is compared after the file has been written to.
const COMPARED_BYTES: usize = 256;
/// Real data unpacks to a small part of this many times its size. It is held to that once it has given so many bytes.
const MAX_GROWTH: u64 = 10_000;
const UNQUESTIONED_BYTES: u64 = 1 << 30;

pub(crate) struct Input {
    stored: Stored,
    /// The part of the file that is read.
    place: Range<u64>,
    member: Option<Member>,
    packing: Option<Packing>,
    bytes: Bytes,
    given: u64,
}

enum Stored {
    Local(Arc<OpenFile>),
    /// With what [`Input::proof`] gives.
    OnServer(SharedDownload, Option<u64>),
}

struct OpenFile {
    handle: File,
    /// None for a pipe or a device, which can be neither read again nor watched.
    version: Option<Version>,
    offset: AtomicU64,
}

impl Input {
    /// The file as it is, or unpacked if its name says so; or a member of it.
    pub fn unpacking(file: File, path: &Path, member: Option<&Member>) -> io::Result<Self> {
        let packing = Packing::of(member.map_or(path, |member| Path::new(&member.name)));
        Self::from_start(file, member.cloned(), packing)
    }

    pub(super) fn downloading(shared: SharedDownload, path: &Path) -> io::Result<Self> {
        let (packing, download) = (Packing::of(path), shared.download.lock());
        let (place, proof) = (0..download.size.unwrap_or(0), download.proof.map(|proof| Self::proof_for(path, proof)));
        drop(download);
        let bytes: Bytes = Box::new(shared.clone());
        let bytes = match packing {
            Some(packing) => packing.unpack(bytes)?,
            None => bytes,
        };
        Ok(Self { stored: Stored::OnServer(shared, proof), place, member: None, packing, bytes, given: 0 })
    }

    /// The file as it is stored, for a format that reads it in an order of its own.
    #[cfg(feature = "parquet")]
    pub fn watching(file: &File) -> io::Result<Self> {
        Self::from_start(file.try_clone()?, None, None)
    }

    /// The same file from its start, whatever has become of its name. Only for one that [`Self::was_modified`].
    pub fn again(&self) -> io::Result<Self> {
        let Stored::Local(file) = &self.stored else { return Err(changed()) };
        Self::from_start(file.handle.try_clone()?, self.member.clone(), self.packing)
    }

    /// For a file on a server: as long as this is the same, so are its name and its bytes.
    pub fn proof(&self) -> Option<u64> {
        if let Stored::OnServer(_, proof) = self.stored { proof } else { None }
    }

    pub(super) fn proof_for(path: &Path, of_version: u64) -> u64 {
        xxh3_64_with_seed(path.as_os_str().as_encoded_bytes(), of_version)
    }

    pub fn can_seek(&self) -> bool {
        self.proof().is_some() && self.packing.is_none()
    }

    /// Only if it [`Self::can_seek`].
    pub fn seek(&mut self, offset: u64) {
        if let Stored::OnServer(shared, _) = &self.stored {
            shared.download.lock().seek(offset);
            (self.bytes, self.given) = (Box::new(shared.clone()), offset);
        }
    }

    /// How many bytes it has given.
    pub fn offset(&self) -> u64 {
        self.given
    }

    fn from_start(handle: File, member: Option<Member>, packing: Option<Packing>) -> io::Result<Self> {
        let version = Version::of(&handle)?;
        let place = match &member {
            Some(member) if member.version != version => return Err(Self::changed()),
            Some(member) => member.place.clone(),
            None => 0..version.map_or(0, |version| version.size),
        };
        let file = Arc::new(OpenFile { version, handle, offset: AtomicU64::new(place.start) });
        let mut bytes: Bytes = Box::new(Watched { file: file.clone(), last_read: Vec::new() });
        if let Some(member) = &member {
            bytes = member.unpack(bytes);
        }
        if let Some(packing) = packing {
            bytes = packing.unpack(bytes)?;
        }
        Ok(Self { stored: Stored::Local(file), place, member, packing, bytes, given: 0 })
    }

    /// The next bytes, which are still to be read afterwards. Fewer only at the end.
    pub fn peek(&mut self, count: usize) -> io::Result<Vec<u8>> {
        let mut ahead = Vec::new();
        self.bytes.by_ref().take(count as u64).read_to_end(&mut ahead)?;
        let rest = std::mem::replace(&mut self.bytes, Box::new(io::empty()));
        self.bytes = Box::new(io::Cursor::new(ahead.clone()).chain(rest));
        Ok(ahead)
    }

    /// Whether it has been written to since it was opened. That may have been harmless, such as an append.
    pub fn was_modified(&self) -> io::Result<bool> {
        match &self.stored {
            Stored::Local(file) => Ok(Version::of(&file.handle)? != file.version),
            // A download notices by itself, and fails.
            Stored::OnServer(..) => Ok(false),
        }
    }

    /// The part that has been read, from 0 to 1.
    pub fn fraction(&self) -> f64 {
        let size = self.place.end - self.place.start;
        if size == 0 { 0.0 } else { (self.taken() as f64 / size as f64).min(1.0) }
    }

    /// The stored bytes that have been read.
    fn taken(&self) -> u64 {
        match &self.stored {
            Stored::Local(file) => file.offset.load(Ordering::Relaxed) - self.place.start,
            Stored::OnServer(shared, _) => shared.download.lock().offset,
        }
    }

    pub fn changed() -> io::Error {
        changed()
    }
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (read, is_packed) = (self.bytes.read(buffer), self.packing.is_some() || self.member.is_some());
        // A packed file that is overwritten looks corrupt, which is not the cause.
        let explain = |error| if is_packed && self.was_modified().unwrap_or(false) { Self::changed() } else { error };
        let count = read.map_err(explain)?;
        self.given += count as u64;
        let is_pipe = matches!(&self.stored, Stored::Local(file) if file.version.is_none());
        if self.given > UNQUESTIONED_BYTES && !is_pipe && self.given / MAX_GROWTH > self.taken() {
            return Err(io::Error::other("it unpacks to over 10,000 times its size"));
        }
        Ok(count)
    }
}

/// Gives no bytes from a file that has shrunk, or in which those just before them have changed.
struct Watched {
    file: Arc<OpenFile>,
    last_read: Vec<u8>,
}

impl Read for Watched {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let OpenFile { handle, version, offset } = &*self.file;
        let Some(at_open) = version else { return { handle }.read(buffer) };
        let start = offset.load(Ordering::Relaxed);
        let count = handle.read_at(buffer, start)?;
        if let Some(now) = Version::of(handle)?.filter(|now| now != at_open) {
            let mut before = vec![0; self.last_read.len()];
            let found = handle.read_exact_at(&mut before, start - self.last_read.len() as u64);
            if now.size < at_open.size || found.is_err() || before != self.last_read {
                return Err(Input::changed());
            }
        }
        if count > 0 {
            self.last_read.clear();
            self.last_read.extend_from_slice(&buffer[count.saturating_sub(COMPARED_BYTES)..count]);
        }
        offset.store(start + count as u64, Ordering::Relaxed);
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_unpacks_out_of_all_proportion_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let (path, frame) = (folder.path().join("in.zst"), zstd::encode_all(&vec![b'\n'; 16 << 20][..], 1).unwrap());
        std::fs::write(&path, frame.repeat(200)).unwrap();
        let error = io::copy(&mut Input::unpacking(File::open(&path).unwrap(), &path, None).unwrap(), &mut io::sink())
            .unwrap_err();
        assert!(error.to_string().contains("10,000 times"), "{error}");
    }
}
