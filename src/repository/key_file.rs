//! The key that seals secrets. It lies beside the repository, so that a copy or a dump of that gives none away.

use std::{
    fs::{self, OpenOptions},
    io::{ErrorKind, Write},
    os::unix::fs::OpenOptionsExt,
};

use super::Tables;
use crate::{
    domain::{At, Error, Result, SealingKey},
    store::sync_folder_of,
};

impl Tables<'_> {
    /// Without a key file nothing was sealed, or nothing can be opened, so any key will do.
    pub fn sealing_key(&self) -> Result<SealingKey> {
        Ok(self.stored_key()?.unwrap_or_default())
    }

    /// Must be called in a writing transaction, so that only one process makes the key.
    pub fn durable_sealing_key(&self) -> Result<SealingKey> {
        if let Some(key) = self.stored_key()? {
            return Ok(key);
        }
        let key = SealingKey::default();
        // No crash leaves a longer file. It may be the key with a line break after it, so it is not replaced.
        if fs::metadata(self.key_file).is_ok_and(|found| found.len() > key.0.len() as u64) {
            return Err(Error::fatal(format_args!("{} is too long for a key", self.key_file.display()))
                .hint(format_args!("put back its {} bytes as they were, or remove it to get a new key", key.0.len())));
        }
        let store = || {
            let mut file =
                OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(self.key_file)?;
            file.write_all(&key.0)?;
            file.sync_all()?;
            sync_folder_of(self.key_file)
        };
        store().at(self.key_file.display()).map(|()| key)
    }

    /// A shorter file is from a crash before anything was sealed with it.
    fn stored_key(&self) -> Result<Option<SealingKey>> {
        match fs::read(self.key_file) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => Ok(read.at(self.key_file.display())?.try_into().ok().map(SealingKey)),
        }
    }
}
