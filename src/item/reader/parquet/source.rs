//! Goes through the Parquet files of a glob, and resumes among them.

use std::{path::PathBuf, sync::Arc};

use super::{
    file::ParquetFile,
    leaf::Leaf,
    rows::{Conversion, Rows, RowsRead},
};
use crate::{
    domain::{
        At, Context, Error, Result,
        text::{name_key, suggest},
    },
    item::{
        Checkpoint, Fields, Frame, StepContext,
        frame::{Bookmark, Ending},
        reader::{
            source::{FRAME_BYTES, Opened, Pace, Source, changed},
            typing::{Typing, fields_of, positions_in},
        },
        records::Origin,
    },
    store,
};

/// Nothing tells how large rows are until they are read, so frames begin with few and grow by this factor at most.
const FRAME_GROWTH: usize = 8;
const MAX_FRAME_ROWS: usize = 4096;

pub(super) struct ParquetReader {
    step: StepContext,
    paths: Vec<PathBuf>,
    opened: usize,
    name: Arc<str>,
    file: ParquetFile,
    conversion: Arc<Conversion>,
    /// Whether `columns` chose the fields, so that others are left out on purpose.
    is_selection: bool,
    fields: Fields,
    consumed: RowsRead,
    /// The size of the last frame: its rows, and their bytes.
    last_size: (usize, usize),
}

impl ParquetReader {
    pub fn new(step: &StepContext, paths: Vec<PathBuf>, chosen: Option<Vec<String>>, typing: Typing) -> Result<Self> {
        let first = paths.first().ok_or_else(|| Error::fatal("there is no file to read"))?;
        let name: Arc<str> = store::shown(step.folder(), first).into();
        let (file, is_selection) = (ParquetFile::open(first, &step.stores()).at(&name)?, chosen.is_some());
        let names = chosen.unwrap_or_else(|| file.names());
        typing.require(&names).at(if is_selection { "`columns`" } else { &name })?;
        let conversion = Conversion { columns: typing.columns(&names), typing, zone: step.scope().zone() };
        let mut reader = Self {
            step: step.clone(),
            paths,
            opened: 1,
            name,
            file,
            conversion: Arc::new(conversion),
            is_selection,
            fields: Fields::default(),
            consumed: RowsRead::default(),
            last_size: (FRAME_GROWTH, 1),
        };
        reader.choose_columns().at(&reader.name)?;
        reader.fields = fields_of(&reader.conversion.columns, |at| reader.file.kind_of(at)).at(&reader.name)?;
        Ok(reader)
    }

    fn choose_columns(&mut self) -> Result<()> {
        let (names, columns) = (self.file.names(), &self.conversion.columns);
        let positions = match self.is_selection {
            true => columns.iter().map(|column| position_of(&column.name, &names)).collect::<Result<_>>()?,
            false => positions_in(&names, columns)?,
        };
        self.file.choose(&positions)
    }

    /// Opens the next file if it has to. 0 at the end of the last.
    fn rows_at_hand(&mut self) -> Result<u64> {
        loop {
            let rows = self.file.rows_at_hand()?;
            let Some(next) = self.paths.get(self.opened).filter(|_| rows == 0) else { return Ok(rows) };
            (self.name, self.opened) = (store::shown(self.step.folder(), next).into(), self.opened + 1);
            self.file = ParquetFile::open(next, &self.step.stores())?;
            self.last_size = (FRAME_GROWTH, 1);
            self.choose_columns()?;
        }
    }

    /// About so many bytes of rows, and no more than `most`. None at the end.
    fn read(&mut self, bytes: usize, most: u64, text: &mut String) -> Result<Option<Rows>> {
        let (last_rows, last_bytes) = self.last_size;
        let fitting = (last_rows * bytes / last_bytes).clamp(1, MAX_FRAME_ROWS.min(last_rows * FRAME_GROWTH));
        let count = self.rows_at_hand().at(&self.name)?.min(most).min(fitting as u64) as usize;
        if count == 0 {
            return Ok(None);
        }
        let (start, first_number) = (self.fraction(), self.file.rows_read + 1);
        let leaves = self.file.read(count, text).at(&self.name)?;
        self.last_size = (count, 1 + text.len() + leaves.iter().map(Leaf::bytes).sum::<usize>());
        let (conversion, nodes, fractions) = (self.conversion.clone(), self.file.nodes.clone(), start..self.fraction());
        let rows = Rows { conversion, nodes, leaves, count, before: self.consumed, first_number, fractions };
        self.consumed = rows.read_after(count, text);
        Ok(Some(rows))
    }

    fn fraction(&self) -> f64 {
        let of_file = (self.file.rows_read as f64 / self.file.row_count().max(1) as f64).min(1.0);
        ((self.opened - 1) as f64 + of_file) / self.paths.len() as f64
    }

    /// The rows before the checkpoint are decoded again, so a file may be written anew as long as they are the same.
    fn resume(&mut self, position: RowsRead) -> Result<()> {
        let mut text = String::new();
        while self.consumed.rows < position.rows
            && self.read(FRAME_BYTES, position.rows - self.consumed.rows, &mut text)?.is_some()
        {
            self.step.stop.check()?;
            text.clear();
        }
        match self.paths.len() {
            _ if self.consumed == position => Ok(()),
            1 => Err(changed(&self.name)),
            _ => Err(changed(&format!("{}, or the set of files before it,", self.name))),
        }
    }
}

/// The exact spelling wins, since a file may have both `id` and `ID`.
fn position_of(wanted: &str, names: &[String]) -> Result<usize> {
    let similar = || names.iter().position(|name| name_key(name) == name_key(wanted));
    names.iter().position(|name| name == wanted).or_else(similar).ok_or_else(|| {
        Error::fatal(format_args!("it has no column `{wanted}`"))
            .hint(suggest(wanted, names.iter().map(String::as_str)))
    })
}

impl Source for ParquetReader {
    fn open(&mut self, checkpoint: &Checkpoint, _: Pace) -> Result<Opened> {
        self.resume(checkpoint.get()?.unwrap_or_default())?;
        Ok(Opened { fields: self.fields.clone(), context: Context::default() })
    }

    fn fill(&mut self, frame: &mut Frame, bytes: usize) -> Result<()> {
        if let Some(rows) = self.read(bytes, u64::MAX, &mut frame.unparsed)? {
            frame.records.set_origin(Origin { name: self.name.clone(), preamble: None });
            frame.block = Some(Box::new(rows));
        }
        if self.rows_at_hand().at(&self.name)? == 0 {
            let bookmark = Bookmark { checkpoint: Checkpoint::of(self.consumed), fraction: Some(1.0) };
            frame.ending = Some(Ending::EndOfInput(bookmark, Context::default()));
        }
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        Ok(())
    }
}
