//! All the files of one split: which an item goes to, when its bytes are written, and what a commit counts of them.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap, VecDeque},
    fs::{self, File},
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    rc::Rc,
};

use super::{
    part::{Extent, IndexLine, Part},
    targets::Targets,
    writing::PieceWriter,
};
use crate::{
    domain::{At, Error, Result, shrink_factor},
    engine::{
        chunk::{
            commit::CountedFile,
            staged::{StagedFile, damaged},
        },
        publication::{copy_start, create_like, parts_folder},
    },
    item::{
        StepContext,
        writer::{FileFormat, FileScope, SplitKeys, Splitting},
    },
};

const MAX_FILES: usize = 1_000_000;
/// What waits in memory, so that a file is opened for more than a few lines at a time.
const UNWRITTEN_BYTES: usize = 10 << 20;
/// The memory that the files keep between writes, all together.
const SPARE_BYTES: usize = 40 << 20;

pub(in crate::engine::chunk) struct Parts {
    pub splitting: Splitting,
    pub(super) targets: Rc<RefCell<Targets>>,
    pub(super) context: StepContext,
    pub(super) folder: PathBuf,
    pub(super) keys: SplitKeys,
    /// One that has no items was begun for a portion that was taken back.
    pub(super) parts: Vec<Part>,
    by_key_and_number: HashMap<(usize, u64), usize>,
    /// For each key, the part that took its last item.
    latest: Vec<Option<usize>>,
    next_name: u64,
    /// The parts that have unwritten bytes, by how long those have waited.
    waiting: VecDeque<usize>,
    unwritten_bytes: usize,
    writer: PieceWriter,
    /// The parts that have changed since the last commit.
    unindexed: Vec<usize>,
    /// The index's length with their lines, once those have been written.
    index_length: Option<u64>,
    items: u64,
    portion: u64,
    /// The parts that the latest portion has changed, as they were before it.
    before_portion: Vec<(usize, Extent)>,
}

impl Parts {
    /// Goes on from a committed index. `earlier` is the index of which it is a copy, if it is one.
    pub fn open(
        splitting: Splitting,
        index: &CountedFile,
        earlier: Option<&Path>,
        targets: &Rc<RefCell<Targets>>,
        context: &StepContext,
    ) -> Result<Self> {
        let mut parts = Self {
            splitting,
            targets: targets.clone(),
            context: context.clone(),
            folder: parts_folder(&index.path),
            keys: SplitKeys::default(),
            parts: Vec::new(),
            by_key_and_number: HashMap::new(),
            latest: Vec::new(),
            next_name: 0,
            waiting: VecDeque::new(),
            unwritten_bytes: 0,
            writer: PieceWriter::start()?,
            unindexed: Vec::new(),
            index_length: None,
            items: index.items,
            portion: 0,
            before_portion: Vec::new(),
        };
        fs::create_dir_all(&parts.folder).at(format_args!("can't write {}", index.target.display()))?;
        parts.read_index(index)?;
        parts.take_over_files(&parts_folder(earlier.unwrap_or(&index.path))).map(|()| parts)
    }

    fn read_index(&mut self, index: &CountedFile) -> Result<()> {
        let mut by_name = BTreeMap::new();
        for line in BufReader::new(File::open(&index.path)?).lines() {
            let line: IndexLine = serde_json::from_str(&line?).map_err(|_| damaged(&index.path))?;
            by_name.insert(line.0, line);
        }
        for IndexLine(name, key, number, extent) in by_name.into_values() {
            let key = self.keys.number_of(key);
            self.next_name = name;
            let part = self.begin_part(key, number)?;
            self.parts[part].extent = extent;
            self.set_latest(part);
        }
        Ok(())
    }

    fn take_over_files(&self, from: &Path) -> Result<()> {
        for part in &self.parts {
            let (earlier, own, length) = (part.path(from), part.path(&self.folder), part.extent.length);
            if !earlier.metadata().is_ok_and(|found| found.len() >= length) {
                return Err(damaged(&earlier));
            }
            if earlier != own {
                let copied = create_like(&part.target, &own).and_then(|()| copy_start(&earlier, &own, length));
                copied.at(format_args!("can't write {}", part.target.display()))?;
            }
        }
        Ok(())
    }

    fn begin_part(&mut self, key: usize, number: u64) -> Result<usize> {
        if let Some(known) = self.by_key_and_number.get(&(key, number)) {
            return Ok(*known);
        }
        if self.parts.len() >= MAX_FILES {
            return Err(Error::fatal("a `split` can make at most 1,000,000 files").hint("split by something coarser"));
        }
        let value = self.keys.value(key);
        let target = self.targets.borrow_mut().take(self.splitting.target(value, number)?, value)?;
        let (name, extent, unwritten) = (self.next_name, Extent::default(), Vec::new());
        self.next_name += 1;
        self.by_key_and_number.insert((key, number), self.parts.len());
        self.parts.push(Part { name, key, number, target, extent, unwritten, changed_by: 0, is_indexed: true });
        Ok(self.parts.len() - 1)
    }

    fn set_latest(&mut self, part: usize) {
        let key = self.parts[part].key;
        self.latest.resize(self.latest.len().max(key + 1), None);
        self.latest[key] = Some(part);
    }

    /// Comes before each portion, with the index as the engine counts it. That shows whether the portion before was
    /// kept: a commit whose answer was lost is rolled back, and may yet turn out to have taken place.
    pub fn settle(&mut self, index: &CountedFile) {
        if self.index_length.take() == Some(index.length) {
            self.unindexed.drain(..).for_each(|part| self.parts[part].is_indexed = true);
        }
        if std::mem::replace(&mut self.items, index.items) != index.items {
            while let Some((at, extent)) = self.before_portion.pop() {
                let part = &mut self.parts[at];
                self.unwritten_bytes -= part.unwritten.len();
                part.go_back_to(extent);
                self.unwritten_bytes += part.unwritten.len();
                self.set_latest(at);
            }
        }
        self.before_portion.clear();
        self.portion += 1;
    }

    /// Takes an encoded item, and counts it in the index. After an error the item has left no trace.
    #[inline]
    pub fn add(
        &mut self,
        encoded: &[u8],
        header: &[u8],
        format: &dyn FileFormat,
        index: &mut CountedFile,
    ) -> Result<()> {
        let (key, bytes) = self.keys.open(encoded)?;
        let at = self.part_with_room(key)?;
        let (part, before) = (&self.parts[at], self.parts[at].extent);
        format.check_count(before.items + 1).map_err(|error| error.at(part.target.display()))?;
        let groups = format.numbered().map_or(Ok(before.groups), |numbered| {
            let (step, key) = (self.context.scope(), self.keys.value(key));
            numbered.admit(bytes, before.groups, &FileScope { step, key, number: part.number, count: before.items })
        })?;

        self.note_change(at);
        let part = &mut self.parts[at];
        if before.items == 0 {
            part.append(header);
        }
        part.append(&bytes[if before.items == 0 { format.separator_length() } else { 0 }..]);
        (part.extent.items, part.extent.groups) = (before.items + 1, groups);
        self.unwritten_bytes += (part.extent.length - before.length) as usize;
        self.items += 1;
        index.items = self.items;
        Ok(())
    }

    #[inline]
    fn part_with_room(&mut self, key: usize) -> Result<usize> {
        let number = match self.latest.get(key).copied().flatten() {
            Some(latest) if self.parts[latest].extent.items < self.splitting.max_items => return Ok(latest),
            Some(full) => self.parts[full].number + 1,
            None => 1,
        };
        self.begin_part(key, number).inspect(|part| self.set_latest(*part))
    }

    #[inline]
    fn note_change(&mut self, at: usize) {
        let part = &mut self.parts[at];
        if std::mem::replace(&mut part.changed_by, self.portion) != self.portion {
            self.before_portion.push((at, part.extent));
        }
        if std::mem::take(&mut part.is_indexed) {
            self.unindexed.push(at);
        }
        if part.unwritten.is_empty() {
            self.waiting.push_back(at);
        }
    }

    /// Writing a few files after each portion keeps the workers busier than writing all now and then.
    pub fn make_room(&mut self) -> Result<()> {
        self.write_down_to(UNWRITTEN_BYTES / shrink_factor() as usize)
    }

    fn write_down_to(&mut self, bytes: usize) -> Result<()> {
        let (most_spare, mut pieces) = (SPARE_BYTES / self.parts.len().max(1), Vec::new());
        while let Some(at) = self.waiting.pop_front_if(|_| self.unwritten_bytes > bytes) {
            let part = &mut self.parts[at];
            if !part.unwritten.is_empty() {
                self.unwritten_bytes -= part.unwritten.len();
                let is_full = part.extent.items == self.splitting.max_items;
                let spare = self.writer.spare_buffer(if is_full { 0 } else { most_spare });
                pieces.push(part.take_unwritten(&self.folder, spare));
            }
        }
        self.writer.hand_over(pieces)
    }

    /// How many files a commit has to write; right after one, how many that wrote.
    pub fn changed_files(&self) -> usize {
        self.unindexed.len()
    }

    /// Writes all that waits, and the index's lines for it.
    pub fn flush(&mut self, file: &mut StagedFile, index: &mut CountedFile) -> Result<()> {
        self.write_down_to(0)?;
        self.writer.finish()?;
        let mut lines = Vec::new();
        for part in self.unindexed.iter().map(|at| &self.parts[*at]).filter(|part| part.extent.items > 0) {
            let line = IndexLine(part.name, self.keys.value(part.key).borrowed(), part.number, part.extent);
            serde_json::to_writer(&mut lines, &line)?;
            lines.push(b'\n');
        }
        file.append(index, &lines)?;
        self.index_length = Some(index.length);
        Ok(())
    }
}
