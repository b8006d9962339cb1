//! Reads the text of a job file, or of a file that it names for its profiles or its days without slots.

use std::{fs::File, io::Read, path::Path};

const MAX_BYTES: u64 = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub(super) enum Unreadable {
    #[error(transparent)]
    System(#[from] std::io::Error),
    #[error("it is over 1 MiB")]
    TooLarge,
    /// With its text, as far as that can be made out.
    #[error("it isn't UTF-8")]
    Malformed(String),
}

/// UTF-8, or what a byte order mark says.
pub(super) fn read(path: &Path) -> Result<String, Unreadable> {
    let bytes = first_bytes(path)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(Unreadable::TooLarge);
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed { Err(Unreadable::Malformed(text.into())) } else { Ok(text.into()) }
}

/// For a file of which only the ASCII counts.
pub(super) fn read_leniently(path: &Path) -> Result<String, Unreadable> {
    match read(path) {
        Err(Unreadable::Malformed(text)) => Ok(text),
        other => other,
    }
}

/// Of a file of any size and encoding, to tell what kind it is.
pub(super) fn read_start(path: &Path) -> std::io::Result<String> {
    Ok(encoding_rs::UTF_8.decode(&first_bytes(path)?).0.into())
}

/// One more than is allowed, if it has as many.
fn first_bytes(path: &Path) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes).map(|_| bytes)
}
