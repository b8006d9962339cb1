//! Loads one sheet of a workbook into memory.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{BufReader, Read},
    time::SystemTime,
};

use calamine::{Reader, SheetType, SheetVisible, Xlsx};

use super::{
    row::{Cell, Content, Row},
    zeros::adds_zeros,
};
use crate::domain::{
    Error, Result, Zone,
    text::{listing, name_key, suggest},
};

/// A sheet is held in memory, at about 50 bytes a cell plus its text.
const MAX_CELLS: usize = 20_000_000;

/// How the files of Excel 97 begin, and also workbooks with a password.
const COMPOUND_FILE: [u8; 4] = [0xd0, 0xcf, 0x11, 0xe0];

type Book<'f> = Xlsx<BufReader<&'f File>>;

/// What to load.
pub(super) struct SheetChoice {
    /// None for the first visible sheet.
    pub name: Option<String>,
    pub zone: Zone,
    /// Formats take a second pass over the sheet, and only text fields need them.
    pub with_formats: bool,
}

#[derive(Default)]
pub(super) struct Sheet {
    /// By line, without those that are blank.
    pub rows: BTreeMap<u64, Row>,
    name: String,
    other_names: Vec<String>,
    /// By style: its number format, if that adds zeros.
    formats: Vec<Option<String>>,
    origin: Option<Origin>,
}

/// The open file, and how it looked before it was read. A new file under its name is no change to this one.
struct Origin {
    file: File,
    version: (u64, SystemTime),
}

impl Origin {
    fn version_of(file: &File) -> Result<(u64, SystemTime)> {
        let metadata = file.metadata()?;
        Ok((metadata.len(), metadata.modified()?))
    }

    fn check(&self) -> Result<()> {
        if Self::version_of(&self.file)? != self.version {
            return Err(Error::fatal("it has changed while it was being read").hint("restart once it is complete"));
        }
        Ok(())
    }
}

impl Sheet {
    pub fn load(file: File, choice: &SheetChoice) -> Result<Self> {
        let origin = Origin { version: Origin::version_of(&file)?, file };
        let sheet = open_book(&origin.file).and_then(|mut book| Self::read(&mut book, choice));
        // A change explains whatever else went wrong.
        origin.check()?;
        Ok(Self { origin: Some(origin), ..sheet? })
    }

    pub fn check_unchanged(&self) -> Result<()> {
        self.origin.as_ref().map_or(Ok(()), Origin::check)
    }

    pub fn format_of(&self, cell: &Cell) -> Option<&str> {
        self.formats.get(usize::from(cell.style?))?.as_deref()
    }

    /// For when the sheet lacks what the job looks for. None if there is no other.
    pub fn advice_on_others(&self) -> Option<String> {
        let others = listing(self.other_names.iter().map(String::as_str));
        (!others.is_empty()).then(|| format!("the sheet `{}` was read, so set `sheet` if you mean {others}", self.name))
    }

    fn read(book: &mut Book, choice: &SheetChoice) -> Result<Self> {
        let name = choose_sheet(book, choice.name.as_deref())?;
        let other_names = book.sheet_names().into_iter().filter(|other| *other != name).collect();
        let mut sheet = Self { name, other_names, ..Self::default() };
        sheet.read_values(book, choice.zone)?;
        if choice.with_formats {
            sheet.read_formats(book)?;
        }
        Ok(sheet)
    }

    fn read_values(&mut self, book: &mut Book, zone: Zone) -> Result<()> {
        let (mut cells, mut count) = (book.worksheet_cells_reader(&self.name)?, 0);
        while let Some(cell) = cells.next_cell_with_formula_metadata()? {
            let Some(content) = Content::of(&cell.value, cell.formula.is_some(), zone) else { continue };
            let (row, column) = cell.pos;
            self.rows.entry(u64::from(row) + 1).or_default().0.push(Cell { column, style: None, content });
            count += 1;
            if count > MAX_CELLS {
                return Err(Error::fatal("the sheet has over 20 million cells").hint("save it as CSV"));
            }
        }
        self.rows.retain(|_, row| !row.0.iter().all(|cell| cell.content.is_white_space()));
        self.rows.values_mut().for_each(|row| row.0.sort_by_key(|cell| cell.column));
        Ok(())
    }

    fn read_formats(&mut self, book: &mut Book) -> Result<()> {
        let mut cells = book.worksheet_cells_reader(&self.name)?;
        let codes = cells.styles().iter().map(|style| style.number_format.as_ref().map(|format| &format.format_code));
        self.formats = codes.map(|code| code.filter(|code| adds_zeros(code)).cloned()).collect();
        if self.formats.iter().all(Option::is_none) {
            return Ok(());
        }
        while let Some((cell, style)) = cells.next_cell_with_style_id()? {
            let (row, column) = cell.get_position();
            if let Some(row) = self.rows.get_mut(&(u64::from(row) + 1))
                && let Some(at) = row.index_of(column as usize)
            {
                row.0[at].style = style.try_into().ok();
            }
        }
        Ok(())
    }
}

fn open_book(file: &File) -> Result<Book<'_>> {
    let mut start = Vec::new();
    file.take(COMPOUND_FILE.len() as u64).read_to_end(&mut start)?;
    if start.is_empty() {
        return Err(Error::fatal("the file is empty, and so not an xlsx workbook")
            .hint("check that it was copied whole, or save it again from Excel"));
    }
    if start == COMPOUND_FILE {
        return Err(Error::fatal("not an xlsx workbook: it is an old .xls file, or has a password")
            .hint("save it as .xlsx, without a password"));
    }
    Xlsx::new(BufReader::new(file)).map_err(|error| {
        let advice = if start.starts_with(b"PK") {
            "check that it was copied whole, or save it again as .xlsx"
        } else {
            "if it is text, use the `csv` reader"
        };
        Error::fatal(format_args!("not an xlsx workbook: {error}")).hint(advice)
    })
}

fn choose_sheet(book: &Book, wanted: Option<&str>) -> Result<String> {
    let sheets = || book.sheets_metadata().iter();
    let Some(wanted) = wanted else {
        let visible =
            sheets().find(|sheet| sheet.visible == SheetVisible::Visible && sheet.typ == SheetType::WorkSheet);
        return visible.map(|sheet| sheet.name.clone()).ok_or_else(|| {
            Error::fatal("it has no visible sheet of cells")
                .hint(format_args!("name one in `sheet`: {}", listing(sheets().map(|sheet| sheet.name.as_str()))))
        });
    };
    let names = || sheets().map(|sheet| sheet.name.as_str());
    let found =
        names().find(|name| *name == wanted).or_else(|| names().find(|name| name_key(name) == name_key(wanted)));
    found
        .map(String::from)
        .ok_or_else(|| Error::fatal(format_args!("there is no sheet `{wanted}`")).hint(suggest(wanted, names())))
}
