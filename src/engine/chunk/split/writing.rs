//! Writes a split's files on a thread of its own, which takes the system longer than dealing out their items takes us.

use std::{
    fs::{self, OpenOptions},
    io::ErrorKind,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::{
        Arc,
        mpsc::{self, Receiver, Sender},
    },
    thread::JoinHandle,
};

use crate::{
    domain::{At, Error, Result},
    engine::{chunk::staged::damaged, publication::create_like},
};

const MAX_BYTES_UNDER_WAY: usize = 4 << 20;

/// Bytes for a place in a staged file.
pub(super) struct Piece {
    pub path: PathBuf,
    pub target: Arc<Path>,
    pub offset: u64,
    pub bytes: Vec<u8>,
}

impl Piece {
    fn write(&self) -> Result<()> {
        let Self { path, target, offset, bytes } = self;
        let write = || {
            if *offset == 0 {
                // A killed run may have left another target's file under this name.
                let _ = fs::remove_file(path);
                create_like(target, path)?;
            }
            let file = OpenOptions::new().write(true).open(path)?;
            let is_whole = file.metadata()?.len() >= *offset;
            if is_whole { file.write_all_at(bytes, *offset) } else { Err(ErrorKind::NotFound.into()) }
        };
        match write() {
            Err(error) if error.kind() == ErrorKind::NotFound => Err(damaged(path)),
            written => written.at(format_args!("can't write {}", target.display())),
        }
    }
}

/// Pieces are written in the order in which they come, and none after one that has failed.
pub(super) struct PieceWriter {
    /// None only while it is dropped.
    thread: Option<(Sender<Vec<Piece>>, JoinHandle<()>)>,
    written: Receiver<Result<Vec<Piece>>>,
    bytes_under_way: usize,
    emptied: Vec<Vec<u8>>,
    /// The bytes of a failed write are gone, so no later commit may count them.
    failure: Option<Error>,
}

impl PieceWriter {
    pub fn start() -> Result<Self> {
        let ((sender, orders), (reports, written)) = (mpsc::channel::<Vec<Piece>>(), mpsc::channel());
        let work = move || {
            for pieces in orders {
                let report = pieces.iter().try_for_each(Piece::write).map(|()| pieces);
                let has_failed = report.is_err();
                if reports.send(report).is_err() || has_failed {
                    break;
                }
            }
        };
        let thread = std::thread::Builder::new().name("split".into()).spawn(work)?;
        Ok(Self { thread: Some((sender, thread)), written, bytes_under_way: 0, emptied: Vec::new(), failure: None })
    }

    /// No piece may be empty.
    pub fn hand_over(&mut self, pieces: Vec<Piece>) -> Result<()> {
        if let Some((sender, _)) = self.thread.as_ref().filter(|_| !pieces.is_empty()) {
            self.bytes_under_way += pieces.iter().map(|piece| piece.bytes.len()).sum::<usize>();
            // If the thread has ended, its report says why.
            let _ = sender.send(pieces);
        }
        self.wait_for(MAX_BYTES_UNDER_WAY)
    }

    /// Returns when all that was handed over is in its file.
    pub fn finish(&mut self) -> Result<()> {
        self.wait_for(0)
    }

    fn wait_for(&mut self, bytes_left: usize) -> Result<()> {
        while self.failure.is_none() && self.bytes_under_way > bytes_left {
            match self
                .written
                .recv()
                .unwrap_or_else(|_| Err(Error::fatal("the thread that writes the files has ended")))
            {
                Err(error) => self.failure = Some(error),
                Ok(pieces) => {
                    self.bytes_under_way -= pieces.iter().map(|piece| piece.bytes.len()).sum::<usize>();
                    self.emptied.extend(pieces.into_iter().map(|piece| piece.bytes));
                }
            }
        }
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// Memory that has been written, if there is any and it is no larger than this.
    pub fn spare_buffer(&mut self, most_bytes: usize) -> Vec<u8> {
        let mut buffer = self.emptied.pop().filter(|buffer| buffer.capacity() <= most_bytes).unwrap_or_default();
        buffer.clear();
        buffer
    }
}

impl Drop for PieceWriter {
    /// Nothing is written once the step has ended.
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.thread.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}
