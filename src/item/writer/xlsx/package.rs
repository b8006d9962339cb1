//! The bytes of a workbook with one sheet. Rows go straight into the archive, so it needs no temporary file and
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

use crate::domain::{Error, Result};

const DECLARATION: &str = "<?xml version=\"1.0\" encoding=\"UTF-8\" standalone=\"yes\"?>\n";
const MAIN: &str = "http://schemas.openxmlformats.org/spreadsheetml/2006/main";
const RELATIONS: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
const PACKAGE: &str = "http://schemas.openxmlformats.org/package/2006";
const MEDIA: &str = "application/vnd.openxmlformats";

/// Lower numbers are Excel's own formats.
const FIRST_FORMAT_ID: usize = 164;

pub(super) enum Cell<'a> {
    Blank,
    Text(Cow<'a, str>),
    Bool(bool),
    Number(f64, NumberFormat),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum NumberFormat {
    General,
    Places(u32),
    Date,
    Seconds,
    Milliseconds,
}

impl NumberFormat {
    fn code(self) -> String {
        match self {
            Self::General => "General".into(),
            Self::Places(0) => "0".into(),
            Self::Places(places) => format!("0.{}", "0".repeat(places as usize)),
            Self::Date => "yyyy-mm-dd".into(),
            Self::Seconds => "yyyy-mm-dd hh:mm:ss".into(),
            Self::Milliseconds => "yyyy-mm-dd hh:mm:ss.000".into(),
        }
    }
}

pub(super) fn check_sheet_name(name: &str) -> Result<()> {
    let has_odd_sign = name.contains(['*', '?', ':', '[', ']', '\\', '/', '\0']) || name.trim_matches('\'') != name;
    if has_odd_sign || !(1..=31).contains(&name.encode_utf16().count()) {
        return Err(Error::fatal(format_args!("Excel refuses the name '{name}'"))
            .hint("use 1 to 31 characters, none of * ? : [ ] \\ /, and no ' at either end"));
    }
    Ok(())
}

pub(super) struct Workbook<W: Write> {
    archive: BufWriter<ZipWriter<StreamWriter<FailsOnce<W>>>>,
    /// The letters of each column.
    columns: Vec<String>,
    rows: u32,
    /// Those in use. A cell's style is its format's place here.
    formats: Vec<NumberFormat>,
}

impl<W: Write> Workbook<W> {
    /// `most_bytes` bounds the sheet's XML: the archive needs a form of its own past 4 GiB, which not every program reads.
    pub fn begin(file: W, sheet: &str, widths: &[usize], most_bytes: u64) -> Result<Self> {
        let mut book = Self {
            archive: BufWriter::with_capacity(64 << 10, ZipWriter::new_stream(FailsOnce(Some(file)))),
            columns: (0..widths.len()).map(column_letters).collect(),
            rows: 0,
            formats: vec![NumberFormat::General],
        };
        for (name, xml) in fixed_parts(sheet) {
            book.start_part(name, false)?;
            book.archive.write_all(xml.as_bytes())?;
        }
        book.start_part("xl/worksheets/sheet1.xml", most_bytes > u32::MAX.into())?;
        let column = |(at, width)| format!(r#"<col min="{at}" max="{at}" width="{width}" customWidth="1"/>"#);
        let columns: String = (1..).zip(widths).map(column).collect();
        let columns = if widths.is_empty() { columns } else { format!("<cols>{columns}</cols>") };
        write!(book.archive, r#"<worksheet xmlns="{MAIN}">{columns}<sheetData>"#)?;
        Ok(book)
    }

    pub fn add_row<'a>(&mut self, cells: impl Iterator<Item = Cell<'a>>) -> io::Result<()> {
        self.rows += 1;
        let (out, row) = (&mut self.archive, self.rows);
        write!(out, r#"<row r="{row}">"#)?;
        for (column, cell) in self.columns.iter().zip(cells) {
            match cell {
                Cell::Blank => {}
                Cell::Text(text) => {
                    let space = if text.trim() == text { "" } else { r#" xml:space="preserve""# };
                    write!(out, r#"<c r="{column}{row}" t="inlineStr"><is><t{space}>{}</t></is></c>"#, Escaped(&text))?;
                }
                Cell::Bool(truth) => write!(out, r#"<c r="{column}{row}" t="b"><v>{}</v></c>"#, u8::from(truth))?,
                Cell::Number(number, format) => {
                    let style = self.formats.iter().position(|known| *known == format).unwrap_or_else(|| {
                        self.formats.push(format);
                        self.formats.len() - 1
                    });
                    // The debug form has an exponent where the plain one would run to hundreds of digits.
                    let digits = format!("{number:?}");
                    write!(out, r#"<c r="{column}{row}" s="{style}"><v>{}</v></c>"#, digits.trim_end_matches(".0"))?;
                }
            }
        }
        out.write_all(b"</row>")
    }

    pub fn finish(mut self) -> Result<()> {
        self.archive.write_all(b"</sheetData></worksheet>")?;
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

fn fixed_parts(sheet: &str) -> [(&'static str, String); 4] {
    let relations = |targets: &[(&str, &str)]| {
        let relation = |(id, (role, path)): (u8, &(&str, &str))| {
            format!(r#"<Relationship Id="rId{id}" Type="{RELATIONS}/{role}" Target="{path}"/>"#)
        };
        let all: String = (1..).zip(targets).map(relation).collect();
        format!(r#"<Relationships xmlns="{PACKAGE}/relationships">{all}</Relationships>"#)
    };
    let media = |(path, kind)| {
        format!(
            r#"<Override PartName="/xl/{path}.xml" ContentType="{MEDIA}-officedocument.spreadsheetml.{kind}+xml"/>"#
        )
    };
    let types = [
        format!(r#"<Types xmlns="{PACKAGE}/content-types">"#),
        format!(r#"<Default Extension="rels" ContentType="{MEDIA}-package.relationships+xml"/>"#),
        r#"<Default Extension="xml" ContentType="application/xml"/>"#.into(),
        [("workbook", "sheet.main"), ("worksheets/sheet1", "worksheet"), ("styles", "styles")].map(media).concat(),
        "</Types>".into(),
    ];
    let name = Escaped(sheet).to_string().replace('"', "&quot;");
    let sheets = format!(r#"<sheets><sheet name="{name}" sheetId="1" r:id="rId1"/></sheets>"#);
    [
        ("[Content_Types].xml", types.concat()),
        ("_rels/.rels", relations(&[("officeDocument", "xl/workbook.xml")])),
        ("xl/_rels/workbook.xml.rels", relations(&[("worksheet", "worksheets/sheet1.xml"), ("styles", "styles.xml")])),
        ("xl/workbook.xml", format!(r#"<workbook xmlns="{MAIN}" xmlns:r="{RELATIONS}">{sheets}</workbook>"#)),
    ]
}

/// Excel insists on a font, two fills and a border. The first format is General.
fn styles(formats: &[NumberFormat]) -> String {
    let own = || (FIRST_FORMAT_ID..).zip(&formats[1..]);
    let code =
        |(id, format): (usize, &NumberFormat)| format!(r#"<numFmt numFmtId="{id}" formatCode="{}"/>"#, format.code());
    let style =
        |id| format!(r#"<xf numFmtId="{id}" fontId="0" fillId="0" borderId="0" xfId="0" applyNumberFormat="1"/>"#);
    let codes = match own().count() {
        0 => String::new(),
        count => format!(r#"<numFmts count="{count}">{}</numFmts>"#, own().map(code).collect::<String>()),
    };
    let styles: String = [0].into_iter().chain(own().map(|(id, _)| id)).map(style).collect();
    [
        &format!(r#"<styleSheet xmlns="{MAIN}">{codes}"#),
        r#"<fonts count="1"><font><sz val="11"/><name val="Calibri"/><family val="2"/></font></fonts>"#,
        r#"<fills count="2"><fill><patternFill patternType="none"/></fill>"#,
        r#"<fill><patternFill patternType="gray125"/></fill></fills>"#,
        r#"<borders count="1"><border><left/><right/><top/><bottom/><diagonal/></border></borders>"#,
        r#"<cellStyleXfs count="1"><xf numFmtId="0" fontId="0" fillId="0" borderId="0"/></cellStyleXfs>"#,
        &format!(r#"<cellXfs count="{}">{styles}</cellXfs>"#, formats.len()),
        r#"<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>"#,
    ]
    .concat()
}

/// Text as XML. Excel spells what XML can't hold as `_x001B_`, so text that looks like that needs an escape too.
struct Escaped<'a>(&'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let looks_escaped = |rest: &[u8]| matches!(rest, [b'_', b'x', a, b, c, d, ..] if [a, b, c, d].iter().all(|digit| digit.is_ascii_hexdigit()));
        let mut copied = 0;
        for (at, c) in self.0.char_indices() {
            let escape: Cow<str> = match c {
                '&' => "&amp;".into(),
                '<' => "&lt;".into(),
                '>' => "&gt;".into(),
                '_' if looks_escaped(&self.0.as_bytes()[at..]) => "_x005F_".into(),
                '\0'..='\x08' | '\x0b'..='\x1f' | '\u{fffe}' | '\u{ffff}' => format!("_x{:04X}_", u32::from(c)).into(),
                _ => continue,
            };
            write!(f, "{}{escape}", &self.0[copied..at])?;
            copied = at + c.len_utf8();
        }
        f.write_str(&self.0[copied..])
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
            let mut book = Workbook::begin(disk, "Data", &[10], 0)?;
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
