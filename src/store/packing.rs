//! Compression, which a file's name announces.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Read},
    path::Path,
};

use flate2::{Compression, bufread::GzDecoder, write::GzEncoder};

use super::location::without_query;

pub(super) type Bytes = Box<dyn Read + Send>;

#[derive(Clone, Copy)]
pub(crate) enum Packing {
    Gzip,
    Zstd,
}

pub(super) fn has_extension(path: &Path, wanted: &str) -> bool {
    without_query(path).extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}

pub(super) fn buffered(bytes: Bytes) -> BufReader<Bytes> {
    BufReader::with_capacity(64 << 10, bytes)
}

impl Packing {
    pub fn of(path: &Path) -> Option<Self> {
        [("gz", Self::Gzip), ("zst", Self::Zstd)].into_iter().find(|(end, _)| has_extension(path, end)).map(|it| it.1)
    }

    pub(super) fn unpack(self, packed: Bytes) -> io::Result<Bytes> {
        Ok(match self {
            Self::Gzip => Box::new(GzipMembers(Some(GzDecoder::new(buffered(packed))))),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(buffered(packed))?),
        })
    }

    pub fn pack(self, mut plain: impl Read, packed: &Path) -> io::Result<()> {
        let file = BufWriter::new(File::create(packed)?);
        let file = match self {
            Self::Gzip => {
                let mut encoder = GzEncoder::new(file, Compression::default());
                io::copy(&mut plain, &mut encoder)?;
                encoder.finish()?
            }
            Self::Zstd => {
                let mut encoder = zstd::Encoder::new(file, zstd::DEFAULT_COMPRESSION_LEVEL)?;
                encoder.include_checksum(true)?;
                io::copy(&mut plain, &mut encoder)?;
                encoder.finish()?
            }
        };
        file.into_inner().map(drop).map_err(io::IntoInnerError::into_error)
    }
}

/// The members of a gzip file, one after another. Tapes and block devices pad them with zeros.
struct GzipMembers(Option<GzDecoder<BufReader<Bytes>>>);

impl Read for GzipMembers {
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
