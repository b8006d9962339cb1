//! Stretches of bytes that each come after their length, as in the spools of layouts and of Parquet.

use crate::domain::{Error, Result};

pub(super) const LENGTH_BYTES: usize = size_of::<u32>();

/// Appends an entry with whatever `write` appends.
#[inline]
pub(super) fn append_entry(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<()> {
    let start = out.len();
    out.extend_from_slice(&[0; LENGTH_BYTES]);
    write(out)?;
    let length = u32::try_from(out.len() - start - LENGTH_BYTES).map_err(|_| Error::invalid("it takes over 4 GiB"))?;
    out[start..start + LENGTH_BYTES].copy_from_slice(&length.to_le_bytes());
    Ok(())
}

/// One entry without its length.
#[inline]
pub(super) fn content_of(entry: &[u8]) -> &[u8] {
    entry.get(LENGTH_BYTES..).unwrap_or_default()
}

#[cold]
pub(super) fn damaged() -> Error {
    Error::start_over("the half-written file has changed", None)
}
