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
            Self::Gzip => Box::new(Members(Some(GzDecoder::begin(buffered(packed))?))),
            Self::Zstd => Box::new(Members(Some(zstd::Decoder::begin(buffered(packed))?))),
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

/// Unpacks one member of a gzip file, or one frame of a zstd file.
trait Member: Read + Sized {
    fn begin(packed: BufReader<Bytes>) -> io::Result<Self>;

    /// What follows it, once it has been read.
    fn rest(&mut self) -> &mut BufReader<Bytes>;

    fn into_rest(self) -> BufReader<Bytes>;
}

impl Member for GzDecoder<BufReader<Bytes>> {
    fn begin(packed: BufReader<Bytes>) -> io::Result<Self> {
        Ok(Self::new(packed))
    }

    fn rest(&mut self) -> &mut BufReader<Bytes> {
        self.get_mut()
    }

    fn into_rest(self) -> BufReader<Bytes> {
        self.into_inner()
    }
}

impl Member for zstd::Decoder<'static, BufReader<Bytes>> {
    fn begin(packed: BufReader<Bytes>) -> io::Result<Self> {
        Self::with_buffer(packed).map(Self::single_frame)
    }

    fn rest(&mut self) -> &mut BufReader<Bytes> {
        self.get_mut()
    }

    fn into_rest(self) -> BufReader<Bytes> {
        self.into_inner()
    }
}

/// A file's members, one after another. Tapes and block devices pad them with zeros.
struct Members<M>(Option<M>);

impl<M: Member> Read for Members<M> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let count = member.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            let has_another = skip_zeros(member.rest())?;
            self.0 = self.0.take().filter(|_| has_another).map(|ended| M::begin(ended.into_rest())).transpose()?;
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
