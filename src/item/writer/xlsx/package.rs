//! The bytes of a workbook. Rows go straight into the archive, so it needs no temporary file and
//! little memory, and a full disk is an error like any other.

use std::{
    borrow::Cow,
    fmt,
    io::{self, BufWriter, Write},
};

use zip::{
    CompressionMethod, DateTime, ZipWriter,
    write::{SimpleFileOptions, StreamWriter},
};

use super::parts::{Escaped, HEADING_STYLE, MAIN, NumberFormat, RIGHT_HEADING_STYLE, fixed_parts, style_of, styles};
use crate::domain::{Error, Result};

const DECLARATION: &str = "<?xml version=\"1.0\" encoding=\"UTF-8\" standalone=\"yes\"?>\n";
pub(super) enum Cell<'a> {
    Blank,
    Text(Cow<'a, str>),
    /// Text in bold.
    Heading {
        text: Cow<'a, str>,
        is_aligned_right: bool,
    },
    Bool(bool),
    Number(f64, NumberFormat),
}

pub(super) fn check_sheet_name(name: &str) -> Result<()> {
    let has_odd_sign = name.contains(['*', '?', ':', '[', ']', '\\', '/'])
        || name.contains(char::is_control)
        || name.trim_matches('\'') != name;
    if has_odd_sign || !(1..=31).contains(&name.encode_utf16().count()) {
        return Err(Error::fatal(format_args!("Excel refuses the name '{name}'"))
            .hint("use 1 to 31 characters, none of * ? : [ ] \\ /, and no ' at either end"));
    }
    Ok(())
}

pub(super) struct Sheet<'a> {
    /// In characters.
    pub widths: &'a [usize],
    /// Bounds its XML: the archive needs a form of its own past 4 GiB, which not every program reads.
    pub most_bytes: u64,
    pub freezes_header: bool,
}

pub(super) struct Workbook<W: Write> {
    archive: BufWriter<ZipWriter<StreamWriter<FailsOnce<W>>>>,
    /// How many have been begun.
    sheets: usize,
    /// The letters of each column.
    columns: Vec<String>,
    rows: u32,
    /// Those in use besides General. Their styles follow the fixed ones.
    formats: Vec<NumberFormat>,
}

impl<W: Write> Workbook<W> {
    /// The sheets are then begun in this order.
    pub fn begin(file: W, sheets: &[&str]) -> Result<Self> {
        let archive = BufWriter::with_capacity(64 << 10, ZipWriter::new_stream(FailsOnce(Some(file))));
        let mut book = Self { archive, sheets: 0, columns: Vec::new(), rows: 0, formats: Vec::new() };
        for (name, xml) in fixed_parts(sheets) {
            book.start_part(name, false)?;
            book.archive.write_all(xml.as_bytes())?;
        }
        Ok(book)
    }

    pub fn begin_sheet(&mut self, Sheet { widths, most_bytes, freezes_header }: &Sheet) -> Result<()> {
        self.end_sheet()?;
        (self.sheets, self.rows, self.columns) = (self.sheets + 1, 0, (0..widths.len()).map(column_letters).collect());
        self.start_part(&format!("xl/worksheets/sheet{}.xml", self.sheets), *most_bytes > u32::MAX.into())?;
        let pane = r#"<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/>"#;
        let views = format!(r#"<sheetViews><sheetView workbookViewId="0">{pane}</sheetView></sheetViews>"#);
        let views = if *freezes_header { &views } else { "" };
        let column = |(at, width)| format!(r#"<col min="{at}" max="{at}" width="{width}" customWidth="1"/>"#);
        let columns: String = (1..).zip(*widths).map(column).collect();
        let columns = if widths.is_empty() { columns } else { format!("<cols>{columns}</cols>") };
        Ok(write!(self.archive, r#"<worksheet xmlns="{MAIN}">{views}{columns}<sheetData>"#)?)
    }

    fn end_sheet(&mut self) -> io::Result<()> {
        if self.sheets == 0 { Ok(()) } else { self.archive.write_all(b"</sheetData></worksheet>") }
    }

    pub fn add_row<'a>(&mut self, cells: impl Iterator<Item = Cell<'a>>) -> io::Result<()> {
        self.rows += 1;
        let (out, row) = (&mut self.archive, self.rows);
        write!(out, r#"<row r="{row}">"#)?;
        for (column, cell) in self.columns.iter().zip(cells) {
            match cell {
                Cell::Blank => {}
                Cell::Text(text) => write!(out, r#"<c r="{column}{row}" t="inlineStr">{}</c>"#, Inline(&text))?,
                Cell::Heading { text, is_aligned_right } => {
                    let style = if is_aligned_right { RIGHT_HEADING_STYLE } else { HEADING_STYLE };
                    write!(out, r#"<c r="{column}{row}" s="{style}" t="inlineStr">{}</c>"#, Inline(&text))?
                }
                Cell::Bool(truth) => write!(out, r#"<c r="{column}{row}" t="b"><v>{}</v></c>"#, u8::from(truth))?,
                Cell::Number(number, format) => {
                    let style = style_of(format, &mut self.formats);
                    // The debug form has an exponent where the plain one would run to hundreds of digits.
                    let digits = format!("{number:?}");
                    write!(out, r#"<c r="{column}{row}" s="{style}"><v>{}</v></c>"#, digits.trim_end_matches(".0"))?;
                }
            }
        }
        out.write_all(b"</row>")
    }

    pub fn finish(mut self) -> Result<()> {
        self.end_sheet()?;
        self.start_part("xl/styles.xml", false)?;
        self.archive.write_all(styles(&self.formats).as_bytes())?;
        self.archive.into_inner().map_err(io::IntoInnerError::into_error)?.finish()?;
        Ok(())
    }

    fn start_part(&mut self, name: &str, is_large: bool) -> Result<()> {
        // With a fixed time, the same rows give the same bytes.
        let options = SimpleFileOptions::default()
            .compression_method(CompressionMethod::Deflated)
            .last_modified_time(DateTime::default())
            .large_file(is_large);
        self.archive.flush()?;
        self.archive.get_mut().start_file(name, options)?;
        Ok(self.archive.write_all(DECLARATION.as_bytes())?)
    }
}

/// A to Z, then AA.
fn column_letters(column: usize) -> String {
    let leading = (column / 26).checked_sub(1).map(column_letters).unwrap_or_default();
    format!("{leading}{}", char::from(b'A' + (column % 26) as u8))
}

/// A cell's text.
struct Inline<'a>(&'a str);

impl fmt::Display for Inline<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let space = if self.0.trim() == self.0 { "" } else { r#" xml:space="preserve""# };
        write!(f, "<is><t{space}>{}</t></is>", Escaped(self.0))
    }
}

/// Discards what follows an error. An archive that is dropped writes its end, and would complain on standard error.
struct FailsOnce<W>(Option<W>);

impl<W: Write> Write for FailsOnce<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.0.as_mut().map_or(Ok(()), |file| file.write_all(bytes));
        written.map(|()| bytes.len()).inspect_err(|_| self.0 = None)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.as_mut().map_or(Ok(()), W::flush)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_disk_that_fills_at_any_byte_is_an_error() {
        let write = |disk: &mut [u8]| {
            let mut book = Workbook::begin(disk, &["Data"])?;
            book.begin_sheet(&Sheet { widths: &[10], most_bytes: 0, freezes_header: false })?;
            (0..50).try_for_each(|n| book.add_row([Cell::Number(n.into(), NumberFormat::Date)].into_iter()))?;
            book.finish()
        };
        let mut whole = vec![0; 4096];
        write(&mut whole).unwrap();
        let needed = whole.iter().rposition(|byte| *byte != 0).unwrap();
        for room in (0..needed).step_by(37).chain([needed]) {
            assert!(write(&mut vec![0; room]).is_err(), "{room}");
        }
    }

    #[test]
    fn columns_are_lettered_as_in_excel() {
        assert_eq!([0, 25, 26, 701, 702, 16_383].map(column_letters), ["A", "Z", "AA", "ZZ", "AAA", "XFD"]);
    }
}
