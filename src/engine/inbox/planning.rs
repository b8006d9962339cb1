//! Which files a run takes, and in which order.

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
};

use indexmap::IndexMap;

use super::held::{Inbox, InboxFile};
use crate::{
    domain::{Result, crash_point, text::grouped},
    engine::place::Place,
    repository::Durability,
    task::{MAX_PARTITIONS, Partition},
};

impl Inbox<'_> {
    /// The files that have settled and are nobody else's. They are this instance's from now on.
    pub fn plan(&self) -> Result<Vec<Partition>> {
        let files: Vec<InboxFile> = self.candidates()?.iter().map(|path| self.file_at(path)).collect();
        let holders: Vec<_> = self.repository.write(Durability::Synced, |tables| {
            tables.release_files(&self.key)?;
            files.iter().map(|file| tables.hold_file(&self.key, &file.hash, &file.name)).collect()
        })?;
        crash_point("inbox-held");
        // Another run may have put one away, and let go of it, since it was listed.
        let still_there: HashSet<PathBuf> = if files.is_empty() {
            HashSet::new()
        } else {
            self.folders.settled_files(&self.stores)?.into_iter().collect()
        };
        let mut plan = Vec::new();
        for (file, holder) in files.iter().zip(holders) {
            match holder {
                Some(holder) => self.context.warn(format_args!(
                    "{} is left to #{}, until that completes or is abandoned",
                    self.stores.shown(&file.path),
                    holder.execution_id
                )),
                None if still_there.contains(&file.path) => plan.push(Partition::of_file(&file.path, &self.stores)),
                None => {
                    self.repository.write(Durability::Buffered, |tables| tables.release_file(&self.key, &file.hash))?
                }
            }
        }
        Ok(plan)
    }

    /// What can't be in this plan waits, since refusing the plan would stop the inbox for good.
    fn candidates(&self) -> Result<Vec<PathBuf>> {
        let settled = self.folders.settled_files(&self.stores)?;
        let (mut files, mut names) = (self.folders.without_put_away(settled, &self.stores)?, HashSet::new());
        match files.first() {
            Some(file) => self.folders.check_stays_away(file, self.context)?,
            None => self.folders.why_none(&self.stores)?.into_iter().for_each(|reason| self.context.warn(reason)),
        }
        files.retain(|file| {
            let reason = match file.to_str() {
                None => "its name is not UTF-8; rename it",
                Some(_) if !names.insert(file.file_name().map(ToOwned::to_owned)) => {
                    "another file of this run has its name, so it waits for the next"
                }
                Some(_) => return true,
            };
            self.context.warn(format_args!("{} is left: {reason}", self.stores.shown(file)));
            false
        });
        if files.len() > MAX_PARTITIONS {
            let over = grouped((files.len() - MAX_PARTITIONS) as u64);
            self.context.warn(format_args!("{over} files are left for the next run, since a plan holds no more"));
            files.truncate(MAX_PARTITIONS);
        }
        Ok(files)
    }

    /// The waiting partitions, with twins in one line. A line is worked in order, so a twin waits for the first.
    pub fn lines<'p>(&self, waiting: &[&'p Place]) -> Result<Vec<Vec<&'p Place>>> {
        if self.folders.duplicate.is_none() {
            return Ok(waiting.iter().map(|place| vec![*place]).collect());
        }
        // A file that can't be read fails its own partition.
        let (mut files, mut count_of_size) = (Vec::new(), HashMap::<_, usize>::new());
        for place in waiting {
            self.context.stop.check()?;
            let path = self.file_of(place)?.path;
            let size = self.stores.stat(&path).ok().flatten().map(|stat| stat.size);
            *count_of_size.entry(size).or_default() += 1;
            files.push((*place, path, size));
        }
        let mut lines = IndexMap::<Result<String, usize>, Vec<_>>::new();
        for (at, (place, path, size)) in files.into_iter().enumerate() {
            let digest = (count_of_size[&size] > 1).then(|| self.stores.digest(&path).ok()).flatten();
            lines.entry(digest.ok_or(at)).or_default().push(place);
        }
        Ok(lines.into_values().collect())
    }
}
