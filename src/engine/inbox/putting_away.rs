//! Moves a file to its folder, once its partition is recorded as completed.

use std::path::{Path, PathBuf};

use super::held::{Inbox, InboxFile};
use crate::{
    domain::{At, Result, Status, crash_point},
    engine::place::Place,
    repository::{Durability, Fate, HeldFile, Sighting, Tables},
    store::Moved,
};

/// The first has the file's own name. The number comes before the extensions, which tell how a file is packed.
fn numbered(name: &str, number: u64) -> String {
    match name.split_once('.') {
        _ if number == 1 => name.into(),
        Some((stem, extensions)) if !stem.is_empty() => format!("{stem}.{number}.{extensions}"),
        _ => format!("{name}.{number}"),
    }
}

fn note_beside(file: &Path) -> PathBuf {
    let mut name = file.as_os_str().to_owned();
    name.push(".error.txt");
    name.into()
}

/// A free number, found by doubling and halving: a file that comes daily has had thousands.
fn free_number(is_taken: &dyn Fn(u64) -> Result<bool>) -> Result<u64> {
    let (mut taken, mut free) = (0, 1);
    while is_taken(free)? {
        (taken, free) = (free, free * 2);
    }
    while free - taken > 1 {
        let middle = taken.midpoint(free);
        if is_taken(middle)? { taken = middle } else { free = middle }
    }
    Ok(free)
}

impl Inbox<'_> {
    /// Safe to repeat, and does nothing for a partition that hasn't completed.
    pub fn put_away(&self, place: &Place) -> Result<()> {
        let record = place.run.latest(&place.name_of(&self.element.id)).filter(|it| it.status == Status::Completed);
        let file = self.file_of(place)?;
        let (Some(record), Some(held)) = (record, self.held(&file)?) else { return Ok(()) };
        let (folder, content) = match held.fate {
            Fate::Done => (Some(&self.folders.done), self.loaded(place, &file, &held)?),
            Fate::Duplicate => (self.folders.duplicate.as_ref(), held.sightings.last()),
            Fate::Rejected => (self.folders.bad.as_ref(), held.sightings.last()),
            Fate::Left => (None, None),
        };
        if let (Fate::Done, Some(content)) = (held.fate, content) {
            let remember = |tables: &Tables| tables.remember_content(&self.key, &content.digest, &file.name);
            self.repository.write(Durability::Buffered, remember)?;
        }
        if let Some((folder, content)) = folder.zip(content) {
            let note = (held.fate == Fate::Rejected).then(|| format!("{}\n", record.exit_message.unwrap_or_default()));
            let moved = self.move_into(folder, &file, content, held.clone(), note.as_deref());
            moved.at(format_args!("moving {} to {}", self.stores.shown(&file.path), self.stores.shown(folder)))?;
        }
        crash_point("inbox-moved");
        self.repository.write(Durability::Buffered, |tables| tables.release_file(&self.key, &file.hash))
    }

    /// The file's version, if it still has that content.
    pub(super) fn version_if_still(&self, file: &InboxFile, content: &Sighting) -> Result<Option<u64>> {
        let stores = self.context.patient_stores();
        let Some(stat) = stores.stat(&file.path)? else { return Ok(None) };
        let is_proven = stat.proof().is_some() && stat.proof() == content.proof;
        Ok((is_proven || stores.digest(&file.path)? == content.digest).then_some(stat.version))
    }

    /// An ordinary stop lets it finish.
    fn move_into(
        &self,
        folder: &Path,
        file: &InboxFile,
        content: &Sighting,
        mut held: HeldFile,
        note: Option<&str>,
    ) -> Result<()> {
        let (stores, name) =
            (self.context.patient_stores(), file.path.file_name().unwrap_or_default().to_string_lossy());
        let destination = |number| folder.join(numbered(&name, number));
        let is_taken = |number| -> Result<bool> {
            let has_note = || stores.stat(&note_beside(&destination(number))).map(|stat| stat.is_some());
            Ok(stores.stat(&destination(number))?.is_some() || (note.is_some() && has_note()?))
        };
        let mut refused = 0;
        while let Some(version) = self.version_if_still(file, content)? {
            // The name is stored first, so that a restart knows a copy under it for this file's own.
            let number =
                held.number.map_or_else(|| free_number(&|number| Ok(number <= refused || is_taken(number)?)), Ok)?;
            held.number = Some(number);
            self.save(file, &held, Durability::Synced)?;
            crash_point("inbox-named");
            if let Some(note) = note {
                stores.write_new(&note_beside(&destination(number)), note)?;
            }
            match stores.move_file(&file.path, Some(version), &destination(number))? {
                Moved::Done => return Ok(()),
                Moved::NameTaken => (held.number, refused) = (None, number),
                Moved::SourceChanged => self.context.stop.check()?,
            }
        }
        if stores.stat(&file.path)?.is_some() {
            let shown = stores.shown(&file.path);
            self.context
                .warn(format_args!("{shown} has been overwritten since it was read, and stays for the next run"));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_number_follows_those_that_are_taken() {
        for count in [0, 1, 2, 3, 1000] {
            assert_eq!(free_number(&|number| Ok(number <= count)), Ok(count + 1));
        }
        let names = [("a.csv.gz", 1), ("a.csv.gz", 2), ("a", 3)].map(|(name, number)| numbered(name, number));
        assert_eq!(names, ["a.csv.gz", "a.2.csv.gz", "a.3"]);
    }
}
