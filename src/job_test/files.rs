//! The files that a test starts with, and those that it compares with.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use crate::{
    db::Address,
    definition::TestFile,
    domain::{At, Error, Result, Stop, Zone},
    store::{local_path, real_path},
};

/// Files are made this old, so that `settle` takes no time.
const AGE: Duration = Duration::from_secs(30 * 86_400);

pub(super) struct Folders<'a> {
    /// The job file's.
    pub real: &'a Path,
    /// What stands for it.
    pub scratch: PathBuf,
    /// What no path may leave.
    pub bounds: PathBuf,
}

impl Folders<'_> {
    pub fn in_scratch(&self, written: &str) -> Result<PathBuf> {
        let path = real_path(&local_path(&self.scratch, written)?);
        match path.starts_with(&self.bounds) {
            true => Ok(path),
            false => Err(Error::fatal("it lies outside the test's scratch folder").hint("give a relative path")),
        }
    }

    pub fn put(&self, written: &str, file: &TestFile, zone: Zone) -> Result<()> {
        let path = self.in_scratch(written)?;
        path.parent().map(fs::create_dir_all).transpose()?;
        match file {
            TestFile::Copy(source) => return copy(&self.real.join(source), &path).at(source),
            TestFile::Text(text) => fs::write(&path, text)?,
            TestFile::Sql(script) => {
                let address = Address::new(written, &self.scratch)?;
                let mut connection = address.connect(true, &Stop::default(), zone)?;
                for statement in script.statements(address.dialect())? {
                    connection.query(&statement.text, &[], 0)?;
                }
            }
        }
        Ok(age(&path)?)
    }

    pub fn content_of(&self, file: &TestFile) -> Result<Vec<u8>> {
        match file {
            TestFile::Copy(source) => fs::read(self.real.join(source)).at(source),
            TestFile::Text(text) => Ok(text.clone().into()),
            TestFile::Sql(_) => Err(Error::fatal("a database isn't compared as a file").hint("use `queries`")),
        }
    }
}

/// Links are followed, so that none leads out of the scratch folder.
fn copy(source: &Path, target: &Path) -> std::io::Result<()> {
    if !source.is_dir() {
        std::io::copy(&mut File::open(source)?, &mut File::create(target)?)?;
        return age(target);
    }
    fs::create_dir_all(target)?;
    fs::read_dir(source)?
        .try_for_each(|entry| entry.and_then(|entry| copy(&entry.path(), &target.join(entry.file_name()))))
}

fn age(file: &Path) -> std::io::Result<()> {
    File::open(file)?.set_modified(SystemTime::now() - AGE)
}
