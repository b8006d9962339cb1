//! Reads a spill's runs as one, in the order of their keys. Of equal keys, those of an earlier run come first.

use std::{cmp::Ordering, fs::File, sync::Arc};

use super::{
    run_file::RunReader,
    spill::{EntryPlace, Run, Spill, damaged},
};
use crate::{
    domain::{Error, Result},
    item::key::{PREFIX_BYTES, prefix},
};

/// Where each run stands.
pub(super) type MergePlace = Vec<EntryPlace>;

/// The run that is ahead among those below one node of the tournament.
#[derive(Clone, Copy)]
struct Leader {
    prefix: u128,
    run: u32,
    /// Whether the prefix is less than the whole truth: the key is longer, or the run has ended.
    needs_a_look: bool,
}

const NOBODY: Leader = Leader { prefix: u128::MAX, run: u32::MAX, needs_a_look: true };

pub(super) struct Merge {
    runs: Vec<Run>,
    readers: Vec<RunReader>,
    /// A binary tree from place 1, whose second half is the runs.
    tree: Vec<Leader>,
    /// Where the runs that have moved since [`Self::mark`] stood then.
    marked: Vec<(usize, EntryPlace)>,
    is_marking: bool,
}

impl Merge {
    pub fn open(spill: &Spill, place: Option<MergePlace>) -> Result<Self> {
        Self::of_runs(spill, &spill.runs, place)
    }

    pub fn of_runs(spill: &Spill, runs: &[Run], place: Option<MergePlace>) -> Result<Self> {
        let open = |file: &super::spill::SpillFile| match File::open(&file.path) {
            Ok(handle) => Ok(Arc::new((handle, file.path.clone()))),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Err(damaged(&file.path)),
            Err(error) => Err(Error::from(error).at(file.path.display())),
        };
        let files: Vec<_> = spill.files.iter().map(open).collect::<Result<_>>()?;
        let place = place.unwrap_or_else(|| runs.iter().map(|run| run.start).collect());
        let readers = runs.iter().zip(place).map(|(run, place)| RunReader::open(files[run.file].clone(), run, place));
        let (readers, tree) = (readers.collect::<Result<_>>()?, vec![NOBODY; 2 * runs.len().next_power_of_two()]);
        let mut merge = Self { runs: runs.to_vec(), readers, tree, marked: Vec::new(), is_marking: false };
        (0..runs.len()).for_each(|run| merge.replay(run));
        Ok(merge)
    }

    /// The key and the payload of the entry that is next; None at the end.
    #[inline(always)]
    pub fn entry(&self) -> Option<(&[u8], &[u8])> {
        self.readers.get(self.tree[1].run as usize).map(|reader| (reader.key(), reader.payload()))
    }

    #[inline(always)]
    pub fn key(&self) -> Option<&[u8]> {
        self.readers.get(self.tree[1].run as usize).map(RunReader::key)
    }

    /// There must be an entry.
    #[inline]
    pub fn advance(&mut self) -> Result<()> {
        let run = self.tree[1].run as usize;
        if self.is_marking && self.marked.last().is_none_or(|last| last.0 != run) {
            self.marked.push((run, self.readers[run].place));
        }
        self.readers[run].advance()?;
        self.replay(run);
        Ok(())
    }

    /// Advances, and tells whether the next entry has the same key. That key is left in `key`.
    #[inline]
    pub fn advance_past(&mut self, key: &mut Vec<u8>) -> Result<bool> {
        key.clear();
        key.extend_from_slice(self.key().unwrap_or_default());
        self.advance()?;
        Ok(self.key() == Some(key))
    }

    /// Plays the matches above a run that has moved.
    #[inline]
    fn replay(&mut self, run: usize) {
        let (reader, mut node) = (&self.readers[run], self.tree.len() / 2 + run);
        let mut leader = match reader.is_at_end() {
            true => NOBODY,
            false => Leader {
                prefix: prefix(reader.key()),
                run: run as u32,
                needs_a_look: reader.key().len() > PREFIX_BYTES,
            },
        };
        self.tree[node] = leader;
        while node > 1 {
            let rival = self.tree[node ^ 1];
            let rival_leads = match rival.prefix == leader.prefix {
                true => self.leads_on_a_tie(rival, leader),
                false => rival.prefix < leader.prefix,
            };
            leader = std::hint::select_unpredictable(rival_leads, rival, leader);
            node /= 2;
            self.tree[node] = leader;
        }
    }

    #[inline]
    fn leads_on_a_tie(&self, one: Leader, other: Leader) -> bool {
        let key = |leader: Leader| self.readers.get(leader.run as usize).map(RunReader::key);
        match (one.needs_a_look || other.needs_a_look).then(|| key(one).zip(key(other))).flatten() {
            Some((ours, theirs)) => (ours, one.run) < (theirs, other.run),
            None => one.run < other.run,
        }
    }

    /// Remembers where it stands, while it goes through the entries of one key.
    #[inline]
    pub fn mark(&mut self) {
        self.marked.clear();
        self.is_marking = true;
    }

    #[inline]
    pub fn forget_mark(&mut self) {
        self.marked.clear();
        self.is_marking = false;
    }

    /// Goes back to the mark.
    pub fn rewind(&mut self) -> Result<()> {
        while let Some((run, place)) = self.marked.pop() {
            self.readers[run].seek(place)?;
            self.replay(run);
        }
        Ok(())
    }

    pub fn place(&self) -> MergePlace {
        self.readers.iter().map(|reader| reader.place).collect()
    }

    pub fn place_of_mark(&self) -> MergePlace {
        let mut place = self.place();
        self.marked.iter().rev().for_each(|(run, marked)| place[*run] = *marked);
        place
    }

    /// The bytes that are behind it, and all of them.
    pub fn bytes(&self) -> (u64, u64) {
        let behind = self
            .runs
            .iter()
            .zip(&self.readers)
            .map(|(run, reader)| reader.place.0 + u64::from(reader.place.1) - run.start.0);
        (behind.sum(), self.runs.iter().map(Run::bytes).sum())
    }
}

/// The part of some merges that is done.
pub(super) fn fraction<const N: usize>(merges: [&Merge; N]) -> Option<f64> {
    let (behind, all) = merges.iter().map(|merge| merge.bytes()).fold((0, 0), |a, b| (a.0 + b.0, a.1 + b.1));
    Some(behind as f64 / all.max(1) as f64)
}

/// Which of two merges has the smaller key, with the payload of each that has an entry. None when both have ended.
#[inline(always)]
pub(super) fn first_of<'m>(one: &'m Merge, other: &'m Merge) -> Option<(Ordering, &'m [u8], &'m [u8])> {
    match (one.entry(), other.entry()) {
        (Some(ours), Some(theirs)) => Some((ours.0.cmp(theirs.0), ours.1, theirs.1)),
        (Some(ours), None) => Some((Ordering::Less, ours.1, &[])),
        (None, Some(theirs)) => Some((Ordering::Greater, &[], theirs.1)),
        (None, None) => None,
    }
}
