//! Builds a laid-out file from its spool. Each level that has aggregates reads the spool for itself, one group ahead
//! of the writing, so no item is held and a header has its totals as a footer does.

use std::{fs::File, io::Write, path::Path};

use super::{Layout, Level, inputs::Filling, pattern::Form, spool::SpoolReader};
use crate::{
    domain::{At, Error, ErrorKind, Result, Value, text::grouped},
    item::{
        sets::{RunningAggregates, packing::Unpacker},
        writer::{
            FileScope,
            entries::{content_of, damaged},
        },
    },
};

const WRITE_BYTES: usize = 256 << 10;

/// Headers and footers are compiled when the file is built, so that they see the step's final totals.
pub(super) fn compile_levels(layout: &Layout, file: &FileScope) -> Result<Vec<Level<Form>>> {
    let compile = |(level, aggregates): (&Level, &RunningAggregates)| {
        let names = layout.inputs.with(Some(aggregates));
        let [header, footer] = [&level.header, &level.footer]
            .map(|pattern| pattern.as_ref().map(|pattern| pattern.compile(file, &names)).transpose());
        Ok(Level { by: Vec::new(), header: header.at("`header`")?, footer: footer.at("`footer`")? })
    };
    layout.plan.levels.iter().zip(&layout.aggregates).map(compile).collect()
}

pub(super) fn build(layout: &Layout, spool: &File, built: &Path, file: &FileScope) -> Result<()> {
    let (levels, walk) = (compile_levels(layout, file)?, || Walk::new(layout, spool, file));
    let mut builder = Builder {
        layout,
        walk: walk()?,
        ahead: layout.aggregates.iter().map(|some| (!some.is_empty()).then(walk).transpose()).collect::<Result<_>>()?,
        levels,
        open_totals: Vec::new(),
        lines: 0,
        bytes: Vec::new(),
    };
    builder.write_all(&mut File::create(built)?).map_err(|error| error.with_kind(ErrorKind::Fatal))
}

/// Goes through the spooled items, and numbers them and their groups.
struct Walk<'a> {
    layout: &'a Layout,
    file: &'a FileScope<'a>,
    spool: SpoolReader<'a>,
    /// The entry at which it stands. It is empty before the first.
    entry: Vec<u8>,
    items: u64,
    /// For each level.
    groups: Vec<u64>,
}

impl<'a> Walk<'a> {
    fn new(layout: &'a Layout, spool: &'a File, file: &'a FileScope<'a>) -> Result<Self> {
        let (mut spool, described) = (SpoolReader::new(spool, spool.metadata()?.len()), layout.description());
        if spool.take()?.is_some_and(|header| serde_json::from_slice(content_of(header)).ok() != Some(described)) {
            let fault = "the fields that the templates use have changed since the step was half done";
            return Err(Error::start_over(fault, Some("change them back")));
        }
        Ok(Self { layout, file, spool, entry: Vec::new(), items: 0, groups: vec![0; layout.plan.levels.len()] })
    }

    /// How many levels the next item shares with this one: none if it is the first. None at the end.
    fn levels_shared_with_next(&mut self) -> Result<Option<usize>> {
        let Some(next) = self.spool.peek()? else { return Ok(None) };
        let (mut ours, mut theirs) = (Unpacker(content_of(&self.entry)), Unpacker(content_of(next)));
        let groups = self.layout.by.iter().take_while(|_| ours.bytes() == theirs.bytes()).count();
        Ok(Some(if self.items == 0 { 0 } else { 1 + groups }))
    }

    fn advance(&mut self, shared_levels: usize) -> Result<()> {
        self.spool.take()?.ok_or_else(damaged)?.clone_into(&mut self.entry);
        self.items += 1;
        self.groups[shared_levels..].iter_mut().for_each(|number| *number += 1);
        Ok(())
    }

    /// What a level's templates see of the item, and the item's own lines if it has them.
    fn item(&self, level: usize) -> Result<(Filling<'_>, &[u8])> {
        let mut rest = (self.items > 0).then(|| self.layout.open(&self.entry)).transpose()?.map(|(_, rest)| rest);
        // The file itself is no group, so its header and footer count the outermost ones.
        let group = self.groups.get(level.max(1)).copied().unwrap_or(0);
        let filling = self.layout.inputs.unpack(rest.as_mut(), [self.items, group], self.file)?;
        Ok((filling, rest.map_or(&[], |rest| rest.0)))
    }

    fn innermost_level(&self) -> usize {
        self.groups.len() - 1
    }

    /// Goes through the level's next group, and gives its aggregates.
    fn add_up_group(&mut self, level: usize) -> Result<Vec<Value<'static>>> {
        let (mut totals, mut next) = (self.layout.aggregates[level].start(), self.levels_shared_with_next()?);
        while let Some(shared) = next {
            self.advance(shared)?;
            totals.add(&self.item(self.innermost_level())?.0)?;
            next = self.levels_shared_with_next()?.filter(|shared| *shared > level);
        }
        totals.results()
    }
}

struct Builder<'a> {
    layout: &'a Layout,
    levels: Vec<Level<Form>>,
    walk: Walk<'a>,
    /// For each level that has aggregates.
    ahead: Vec<Option<Walk<'a>>>,
    /// The aggregates of each level whose header is written, and its footer not yet.
    open_totals: Vec<Vec<Value<'static>>>,
    lines: u64,
    bytes: Vec<u8>,
}

#[derive(Clone, Copy)]
enum End {
    Header,
    Footer,
}

impl Builder<'_> {
    fn write_all(&mut self, file: &mut File) -> Result<()> {
        self.layout.style.text.begin(&mut self.bytes);
        while let Some(shared) = self.walk.levels_shared_with_next()? {
            self.close_down_to(shared)?;
            self.walk.advance(shared)?;
            self.open_up_to(self.levels.len())?;
            self.write_item().at(format_args!("item {}", self.walk.items))?;
            if self.bytes.len() >= WRITE_BYTES {
                file.write_all(&self.bytes)?;
                self.bytes.clear();
            }
        }
        // A file without items still has its own header and footer.
        self.open_up_to(1)?;
        self.close_down_to(0)?;
        self.fill_block(file)
    }

    fn open_up_to(&mut self, count: usize) -> Result<()> {
        for level in self.open_totals.len()..count {
            let totals = self.ahead[level].as_mut().map(|ahead| ahead.add_up_group(level)).transpose();
            self.open_totals.push(totals.map_err(|error| error.at(self.name_of(level)))?.unwrap_or_default());
            self.write_end(level, End::Header)?;
        }
        Ok(())
    }

    fn close_down_to(&mut self, count: usize) -> Result<()> {
        (count..self.open_totals.len()).rev().try_for_each(|level| self.write_end(level, End::Footer))?;
        self.open_totals.truncate(count);
        Ok(())
    }

    fn write_end(&mut self, level: usize, end: End) -> Result<()> {
        let (form, key) = match end {
            End::Header => (&self.levels[level].header, "header"),
            End::Footer => (&self.levels[level].footer, "footer"),
        };
        let Some(form) = form else { return Ok(()) };
        let (mut filling, _) = self.walk.item(level)?;
        filling.0.extend(self.open_totals[level].iter().map(Value::borrowed));
        self.lines += form.lines;
        let written = form.write(&filling, &self.layout.style, &mut self.bytes);
        written.map_err(|error| error.at(format_args!("the `{key}` of {}", self.name_of(level))))
    }

    fn name_of(&self, level: usize) -> String {
        match level.checked_sub(1) {
            Some(group) => {
                format!("group {} by {}", grouped(self.walk.groups[level]), self.layout.by[group].join(", "))
            }
            None => "the file".into(),
        }
    }

    fn write_item(&mut self) -> Result<()> {
        let (filling, lines) = self.walk.item(self.walk.innermost_level())?;
        self.lines += self.layout.item.lines;
        self.bytes.extend_from_slice(lines);
        if self.layout.is_numbered {
            self.layout.item.write(&filling, &self.layout.style, &mut self.bytes)?;
        }
        Ok(())
    }

    fn fill_block(&self, file: &mut File) -> Result<()> {
        file.write_all(&self.bytes)?;
        let Some(block) = &self.layout.style.block else { return Ok(()) };
        let mut line = Vec::new();
        self.layout.style.write_line(&block.fill, &mut line).at("`block`")?;
        Ok((self.lines..self.lines.next_multiple_of(block.lines)).try_for_each(|_| file.write_all(&line))?)
    }
}
