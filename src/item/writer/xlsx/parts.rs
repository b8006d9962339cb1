//! What a workbook holds besides its sheets: their list, and the styles of their cells.

use std::{borrow::Cow, fmt};

pub(super) const MAIN: &str = "http://schemas.openxmlformats.org/spreadsheetml/2006/main";
const RELATIONS: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
const PACKAGE: &str = "http://schemas.openxmlformats.org/package/2006";
const MEDIA: &str = "application/vnd.openxmlformats";

/// The styles that every workbook has: General, bold, and bold aligned right.
pub(super) const HEADING_STYLE: usize = 1;
pub(super) const RIGHT_HEADING_STYLE: usize = 2;
const FIXED_STYLES: usize = 3;

/// Lower numbers are Excel's own formats.
const FIRST_FORMAT_ID: usize = 164;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum NumberFormat {
    General,
    Places(u32),
    Date,
    Seconds,
    Milliseconds,
}

impl NumberFormat {
    pub fn code(self) -> String {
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

pub(super) fn style_of(format: NumberFormat, in_use: &mut Vec<NumberFormat>) -> usize {
    if format == NumberFormat::General {
        return 0;
    }
    let place = in_use.iter().position(|known| *known == format).unwrap_or_else(|| {
        in_use.push(format);
        in_use.len() - 1
    });
    FIXED_STYLES + place
}

pub(super) fn fixed_parts(sheets: &[&str]) -> [(&'static str, String); 4] {
    let relations = |targets: &[(&str, &str)]| {
        let relation = |(id, (role, path)): (usize, &(&str, &str))| {
            format!(r#"<Relationship Id="rId{id}" Type="{RELATIONS}/{role}" Target="{path}"/>"#)
        };
        let all: String = (1..).zip(targets).map(relation).collect();
        format!(r#"<Relationships xmlns="{PACKAGE}/relationships">{all}</Relationships>"#)
    };
    let media = |(kind, path): &(&str, &str)| {
        format!(r#"<Override PartName="/xl/{path}" ContentType="{MEDIA}-officedocument.spreadsheetml.{kind}+xml"/>"#)
    };
    let paths: Vec<String> = (1..=sheets.len()).map(|number| format!("worksheets/sheet{number}.xml")).collect();
    let parts: Vec<_> =
        paths.iter().map(|path| ("worksheet", path.as_str())).chain([("styles", "styles.xml")]).collect();
    let types = [
        format!(r#"<Types xmlns="{PACKAGE}/content-types">"#),
        format!(r#"<Default Extension="rels" ContentType="{MEDIA}-package.relationships+xml"/>"#),
        r#"<Default Extension="xml" ContentType="application/xml"/>"#.into(),
        [("sheet.main", "workbook.xml")].iter().chain(&parts).map(media).collect(),
        "</Types>".into(),
    ];
    let sheet = |(id, name): (usize, &&str)| {
        let name = Escaped(name).to_string().replace('"', "&quot;");
        format!(r#"<sheet name="{name}" sheetId="{id}" r:id="rId{id}"/>"#)
    };
    let sheets: String = (1..).zip(sheets).map(sheet).collect();
    let sheets = format!("<bookViews><workbookView/></bookViews><sheets>{sheets}</sheets>");
    [
        ("[Content_Types].xml", types.concat()),
        ("_rels/.rels", relations(&[("officeDocument", "xl/workbook.xml")])),
        ("xl/_rels/workbook.xml.rels", relations(&parts)),
        ("xl/workbook.xml", format!(r#"<workbook xmlns="{MAIN}" xmlns:r="{RELATIONS}">{sheets}</workbook>"#)),
    ]
}

/// Excel insists on a font, two fills and a border.
pub(super) fn styles(formats: &[NumberFormat]) -> String {
    let own = || (FIRST_FORMAT_ID..).zip(formats);
    let code =
        |(id, format): (usize, &NumberFormat)| format!(r#"<numFmt numFmtId="{id}" formatCode="{}"/>"#, format.code());
    let xf = |format: usize, font: u8| {
        format!(r#"<xf numFmtId="{format}" fontId="{font}" fillId="0" borderId="0" xfId="0""#)
    };
    let fixed = [
        xf(0, 0) + "/>",
        xf(0, 1) + r#" applyFont="1"/>"#,
        xf(0, 1) + r#" applyFont="1" applyAlignment="1"><alignment horizontal="right"/></xf>"#,
    ];
    let font = r#"<sz val="11"/><name val="Calibri"/><family val="2"/>"#;
    let codes = match own().count() {
        0 => String::new(),
        count => format!(r#"<numFmts count="{count}">{}</numFmts>"#, own().map(code).collect::<String>()),
    };
    let styles: String =
        fixed.into_iter().chain(own().map(|(id, _)| xf(id, 0) + r#" applyNumberFormat="1"/>"#)).collect();
    [
        &format!(r#"<styleSheet xmlns="{MAIN}">{codes}"#),
        &format!(r#"<fonts count="2"><font>{font}</font><font><b/>{font}</font></fonts>"#),
        r#"<fills count="2"><fill><patternFill patternType="none"/></fill>"#,
        r#"<fill><patternFill patternType="gray125"/></fill></fills>"#,
        r#"<borders count="1"><border><left/><right/><top/><bottom/><diagonal/></border></borders>"#,
        r#"<cellStyleXfs count="1"><xf numFmtId="0" fontId="0" fillId="0" borderId="0"/></cellStyleXfs>"#,
        &format!(r#"<cellXfs count="{}">{styles}</cellXfs>"#, FIXED_STYLES + formats.len()),
        r#"<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>"#,
    ]
    .concat()
}

/// Text as XML. Excel spells what XML can't hold as `_x001B_`, so text that looks like that needs an escape too.
pub(super) struct Escaped<'a>(pub &'a str);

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
