//! A file that is being read: unpacked, and watched for changes in place.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    os::unix::fs::FileExt,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::SystemTime,
};

use flate2::bufread::GzDecoder;

use super::is_gzip;

/// How much of what was last read is compared after the file has been written to.
const COMPARED_BYTES: usize = 256;

pub(crate) struct Input {
    file: Arc<OpenFile>,
    is_packed: bool,
    bytes: Box<dyn Read + Send>,
}

struct OpenFile {
    handle: File,
    /// None for a pipe or a device, which can be neither read again nor watched.
    version: Option<Version>,
    offset: AtomicU64,
}

#[derive(Clone, Copy, PartialEq)]
struct Version {
    size: u64,
    modified: SystemTime,
}

impl Version {
    fn of(file: &File) -> io::Result<Option<Self>> {
        let metadata = file.metadata()?;
        Ok(metadata.is_file().then_some(Self { size: metadata.len(), modified: metadata.modified()? }))
    }
}

impl Input {
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::from_start(File::open(path)?, is_gzip(path))
    }

    /// The file as it is stored, for a format that reads it in an order of its own.
    #[cfg(feature = "parquet")]
    pub fn handle(&self) -> io::Result<File> {
        self.file.handle.try_clone()
    }

    /// The same file from its start, whatever has become of its name.
    pub fn again(&self) -> io::Result<Self> {
        Self::from_start(self.file.handle.try_clone()?, self.is_packed)
    }

    fn from_start(handle: File, is_packed: bool) -> io::Result<Self> {
        let file = Arc::new(OpenFile { version: Version::of(&handle)?, handle, offset: AtomicU64::new(0) });
        let watched = Watched { file: file.clone(), last_read: Vec::new() };
        let bytes: Box<dyn Read + Send> = match is_packed {
            true => Box::new(Members(Some(GzDecoder::new(BufReader::with_capacity(64 << 10, watched))))),
            false => Box::new(watched),
        };
        Ok(Self { file, is_packed, bytes })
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
        Ok(Version::of(&self.file.handle)? != self.file.version)
    }

    /// The part that has been read, from 0 to 1.
    pub fn fraction(&self) -> f64 {
        let size = self.file.version.map_or(0, |version| version.size);
        if size == 0 { 0.0 } else { (self.file.offset.load(Ordering::Relaxed) as f64 / size as f64).min(1.0) }
    }

    pub fn changed() -> io::Error {
        io::Error::other("it has changed while it was being read")
    }
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.bytes.read(buffer);
        // A gzip that is overwritten looks corrupt, which is not the cause.
        let explain =
            |error| if self.is_packed && self.was_modified().unwrap_or(false) { Self::changed() } else { error };
        read.map_err(explain)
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

/// The members of a gzip file, one after another. Tapes and block devices pad them with zeros.
struct Members(Option<GzDecoder<BufReader<Watched>>>);

impl Read for Members {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let count = member.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            let has_another = skip_zeros(member.get_mut())?;
            self.0 = self.0.take().filter(|_| has_another).map(|ended| GzDecoder::new(ended.into_inner()));
        }
        Ok(0)
    }
}

/// False if nothing else follows.
fn skip_zeros(bytes: &mut impl BufRead) -> io::Result<bool> {
    loop {
        let ahead = bytes.fill_buf()?;
        match ahead.iter().take_while(|byte| **byte == 0).count() {
            0 => return Ok(!ahead.is_empty()),
            zeros => bytes.consume(zeros),
        }
    }
}
