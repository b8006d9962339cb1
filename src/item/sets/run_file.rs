//! Runs on disk. A block is its length in four bytes, its checksum in eight, and whole entries: the lengths of key and
//! payload as packed counts, followed by both.

use std::{
    fs::{File, OpenOptions},
    io,
    ops::Range,
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::Arc,
};

use xxhash_rust::xxh3::xxh3_64;

use super::{
    packing::{Unpacker, or_unreadable, pack_count},
    spill::{EntryPlace, Run, Spill, SpillFile, damaged},
};
use crate::{
    domain::{Error, Result},
    item::cell::Span,
};

/// A block ends with the entry that takes it past this size. A merge holds two for each run.
pub(super) const BLOCK_BYTES: usize = 24 << 10;
const HEADER_BYTES: usize = 12;
const WRITE_BYTES: usize = 256 << 10;

/// It depends on the offset, so that a block in another's place is noticed.
fn checksum(entries: &[u8], offset: u64) -> u64 {
    xxh3_64(entries) ^ offset
}

/// Appends runs to a new file.
pub(crate) struct RunWriter {
    file: File,
    path: PathBuf,
    written: u64,
    /// Whole blocks that are yet to be written, and then the open one.
    pending: Vec<u8>,
    block_start: usize,
    largest_block: usize,
    run_start: u64,
    /// Those that the spill doesn't have yet.
    ended: Vec<Range<u64>>,
}

fn cannot_spill(path: &Path, error: io::Error) -> Error {
    Error::fatal(format_args!("can't spill to {}: {error}", path.parent().unwrap_or(path).display()))
        .hint("make room there or name another folder in `scratch`, and restart")
        .with_source(error)
}

impl RunWriter {
    pub fn create(folder: &Path) -> Result<Self> {
        let path = folder.join(format!("{}.runs", uuid::Uuid::new_v4().simple()));
        let create = || {
            crate::store::create_folders(folder)?;
            OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path)
        };
        let file = create().map_err(|error| cannot_spill(&path, error))?;
        let pending = vec![0; HEADER_BYTES];
        Ok(Self { file, path, written: 0, pending, block_start: 0, largest_block: 0, run_start: 0, ended: Vec::new() })
    }

    #[inline]
    pub fn push(&mut self, key: &[u8], payload: &[u8]) -> Result<()> {
        pack_count(key.len() as u64, &mut self.pending);
        pack_count(payload.len() as u64, &mut self.pending);
        self.pending.extend_from_slice(key);
        self.pending.extend_from_slice(payload);
        if self.pending.len() - self.block_start < BLOCK_BYTES { Ok(()) } else { self.end_block(WRITE_BYTES) }
    }

    /// Also writes the blocks, if they are at least so long.
    fn end_block(&mut self, write_from: usize) -> Result<()> {
        let (header, entries) = self.pending[self.block_start..].split_at_mut(HEADER_BYTES);
        if entries.is_empty() {
            self.pending.truncate(self.block_start);
        } else {
            header[..4].copy_from_slice(&Span::of(0..entries.len()).end.to_le_bytes());
            header[4..].copy_from_slice(&checksum(entries, self.written + self.block_start as u64).to_le_bytes());
            self.largest_block = self.largest_block.max(entries.len());
        }
        if self.pending.len() >= write_from {
            self.file.write_all_at(&self.pending, self.written).map_err(|error| cannot_spill(&self.path, error))?;
            self.written += self.pending.len() as u64;
            self.pending.clear();
        }
        self.block_start = self.pending.len();
        self.pending.extend_from_slice(&[0; HEADER_BYTES]);
        Ok(())
    }

    pub fn end_run(&mut self) -> Result<()> {
        self.end_block(0)?;
        let run = std::mem::replace(&mut self.run_start, self.written)..self.written;
        self.ended.extend((!run.is_empty()).then_some(run));
        Ok(())
    }

    /// Counts the file in the spill, and gives the runs that have ended since the last call.
    pub fn count_in(&mut self, spill: &mut Spill) -> Vec<Run> {
        let file = spill.files.iter().position(|file| file.path == self.path).unwrap_or_else(|| {
            spill.files.push(SpillFile { path: self.path.clone(), length: 0 });
            spill.files.len() - 1
        });
        spill.files[file].length = self.run_start;
        spill.largest_block = spill.largest_block.max(self.largest_block);
        self.ended.drain(..).map(|run| Run { file, start: EntryPlace(run.start, 0), end: run.end }).collect()
    }
}

#[derive(Default)]
struct LoadedBlock {
    /// None until it is loaded.
    offset: Option<u64>,
    /// With the header of the block after it, if that is in the run.
    bytes: Vec<u8>,
    length: usize,
}

/// Stands at one entry of a run, or at its end.
pub(super) struct RunReader {
    file: Arc<(File, PathBuf)>,
    end: u64,
    block: LoadedBlock,
    /// The one before, which a join often goes back to.
    previous: LoadedBlock,
    pub place: EntryPlace,
    key: Range<usize>,
    payload_end: usize,
}

impl RunReader {
    pub fn open(file: Arc<(File, PathBuf)>, run: &Run, place: EntryPlace) -> Result<Self> {
        let (block, previous) = Default::default();
        let mut reader = Self { file, end: run.end, block, previous, place, key: 0..0, payload_end: 0 };
        reader.seek(place).map(|()| reader)
    }

    #[inline(always)]
    pub fn is_at_end(&self) -> bool {
        self.place.0 >= self.end
    }

    #[inline(always)]
    pub fn key(&self) -> &[u8] {
        &self.block.bytes[self.key.clone()]
    }

    #[inline(always)]
    pub fn payload(&self) -> &[u8] {
        &self.block.bytes[self.key.end..self.payload_end]
    }

    #[inline(always)]
    pub fn advance(&mut self) -> Result<()> {
        if self.payload_end < self.block.length {
            self.place.1 = self.payload_end as u32;
            return or_unreadable(self.find_entry());
        }
        self.seek(EntryPlace(self.place.0 + (HEADER_BYTES + self.block.length) as u64, 0))
    }

    pub fn seek(&mut self, place: EntryPlace) -> Result<()> {
        self.place = place;
        if self.is_at_end() {
            return Ok(());
        }
        if self.block.offset != Some(place.0) {
            std::mem::swap(&mut self.block, &mut self.previous);
        }
        if self.block.offset != Some(place.0) {
            self.load(place.0)?;
        }
        or_unreadable(self.find_entry())
    }

    #[inline(always)]
    fn find_entry(&mut self) -> Option<()> {
        let mut rest = Unpacker(self.block.bytes.get(self.place.1 as usize..self.block.length)?);
        let (key, payload) = (rest.count()? as usize, rest.count()? as usize);
        let start = self.block.length - rest.0.len();
        (self.key, self.payload_end) = (start..start + key, start + key + payload);
        Some(())
    }

    fn load(&mut self, offset: u64) -> Result<()> {
        let (file, path) = &*self.file;
        let read = |bytes: &mut [u8], at: u64| match file.read_exact_at(bytes, at) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Err(damaged(path)),
            read => read.map_err(|error| Error::from(error).at(path.display())),
        };
        let mut header = [0; HEADER_BYTES];
        let follows_previous =
            self.previous.offset.map(|at| at + (HEADER_BYTES + self.previous.length) as u64) == Some(offset);
        match follows_previous {
            true => header.copy_from_slice(&self.previous.bytes[self.previous.length..][..HEADER_BYTES]),
            false => read(&mut header, offset)?,
        }
        let mut fields = Unpacker(&header);
        let length = u32::from_le_bytes(or_unreadable(fields.array())?) as usize;
        let start = offset + HEADER_BYTES as u64;
        let left = self.end.checked_sub(start + length as u64).ok_or_else(|| damaged(path))?;
        self.block.offset = None;
        self.block.bytes.reserve_exact((length + HEADER_BYTES).saturating_sub(self.block.bytes.len()));
        self.block.bytes.resize(length + if left > 0 { HEADER_BYTES } else { 0 }, 0);
        read(&mut self.block.bytes, start)?;
        if fields.array().map(u64::from_le_bytes) != Some(checksum(&self.block.bytes[..length], offset)) {
            return Err(damaged(path));
        }
        (self.block.offset, self.block.length) = (Some(offset), length);
        Ok(())
    }
}
