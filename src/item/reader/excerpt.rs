//! A copy of a text reader's input with only some of its records, for `skip.resubmit`. It is made from the files
//! themselves, since only they have the very bytes, the header and the footer.

use std::{collections::BTreeMap, io::Write, ops::Range};

use super::{
    csv_order::RowOrder,
    files::Files,
    format::Format,
    lines::whole_lines,
    raw_lines::{LineCode, RawLines},
    source::FRAME_BYTES,
    wanted::{RecordMark, Wanted},
};
use crate::{
    domain::{At, Error, Result, text::counted},
    item::StepContext,
};

/// The lines of a file that aren't items.
struct Margins {
    /// How many there are above the first record, and the text above the header.
    head: u64,
    preamble: String,
    /// Records of other kinds, which give items their context.
    between: Vec<Range<u64>>,
    footer_start: Option<u64>,
    order: Option<RowOrder>,
}

impl Margins {
    fn of<F: Format>(files: &Files, index: usize, format: &mut F, step: &StepContext) -> Result<Self> {
        let mut file = files.open(index)?.ok_or_else(|| Error::fatal("there is no file to read"))?;
        let preamble = file.skip_lines(files.skip_lines)? + &format.begin(&mut file)?;
        let head = if file.line_at(0)?.is_some() { file.line - 1 } else { u64::MAX };
        let (mut between, mut block) = (Vec::new(), String::new());
        while (F::HAS_MEMORY || files.footer_lines > 0)
            && let Some(length) = match F::HAS_MEMORY {
                true => format.whole_records(&mut file, FRAME_BYTES)?,
                false => file.whole_records(FRAME_BYTES, whole_lines)?,
            }
        {
            step.stop.patient().check()?;
            block.clear();
            let cutting = file.cut(length, &mut block);
            format.find_other_kinds(&block, &cutting, &mut between)?;
        }
        let footer_start = (files.footer_lines > 0).then_some(file.line);
        Ok(Self { head, preamble, between, footer_start, order: format.row_order() })
    }
}

/// A file of the input, with the records that are wanted of it.
struct Original {
    name: String,
    margins: Margins,
    lines: RawLines,
    records: BTreeMap<u64, RecordMark>,
}

/// The copy, which takes its form from the first file that has a wanted record.
struct Excerpt<'a> {
    out: &'a mut dyn Write,
    step: &'a StepContext,
    name: String,
    code: LineCode,
    preamble: String,
    order: Option<RowOrder>,
    footer: Vec<u8>,
    /// Whether the last line that was written is a file's last, without a line break.
    lacks_line_break: bool,
}

/// Takes the records that it copies out of `wanted`.
pub(super) fn write<F: Format>(
    files: &Files,
    format: &mut F,
    wanted: &mut Wanted,
    step: &StepContext,
    out: &mut dyn Write,
) -> Result<()> {
    format.survey(files)?;
    let mut sources = (0..files.count()).filter_map(|index| Some((index, wanted.remove(&files.name(index))?)));
    let mut open = |(index, records)| {
        let (name, margins) = (files.name(index), Margins::of(files, index, format, step)?);
        let lines = RawLines::new(Box::new(files.bytes(index).at(&name)?), files.decoding).at(&name)?;
        Result::<_>::Ok(Original { name, margins, lines, records })
    };
    let first = open(sources.next().unwrap_or_default())?;
    out.write_all(&first.lines.mark)?;
    let (name, preamble, order) = (first.name.clone(), first.margins.preamble.clone(), first.margins.order.clone());
    let (code, footer) = (first.lines.code, Vec::new());
    let mut excerpt = Excerpt { out, step, name, code, preamble, order, footer, lacks_line_break: false };
    excerpt.add_file(first)?;
    sources.try_for_each(|source| excerpt.add_file(open(source)?))?;
    let footer = std::mem::take(&mut excerpt.footer);
    excerpt.put(&footer)
}

impl Excerpt<'_> {
    fn add_file(&mut self, Original { name, margins, mut lines, records }: Original) -> Result<()> {
        let name = name.as_str();
        let (is_first, code, stop) = (name == self.name, lines.code, self.step.stop.patient());
        if margins.preamble != self.preamble {
            let (records, first) = (counted(records.len() as u64, "record"), &self.name);
            self.step
                .warn(format_args!("`resubmit` has {records} of {name} under the preamble of {first}, which differs"));
        }
        let (head, footer_start) = if is_first { (margins.head, margins.footer_start) } else { (0, None) };
        let (mut records, mut between) = (records.iter().peekable(), margins.between.iter().peekable());
        let mut number = 1;
        while (number <= head || footer_start.is_some() || records.peek().is_some() || between.peek().is_some())
            && let Some(line) = lines.next().at(name)?
        {
            let mark = records.next_if(|(first, _)| **first == number).map(|(_, mark)| *mark);
            let other = between.next_if(|lines| lines.start == number).map(|lines| lines.end - lines.start);
            let count = mark.map(|mark| mark.lines).or(other);
            match count {
                Some(count) => {
                    let mut record = line.to_vec();
                    (1..count).try_for_each(|_| lines.next().map(|line| record.extend(line.unwrap_or_default())))?;
                    if mark.is_some_and(|mark| !mark.fits(&code.decode(&record).0)) {
                        return Err(changed_since(name, number));
                    }
                    self.add_record(&record, code, &margins.order, &format!("{name}, line {number}"))?;
                }
                None if number <= head => self.put(line)?,
                None if footer_start.is_some_and(|start| number >= start) => self.footer.extend(line),
                None if number.is_multiple_of(1024) => stop.check()?,
                None => {}
            }
            number += count.unwrap_or(1);
        }
        records.next().map_or(Ok(()), |(number, _)| Err(changed_since(name, *number)))
    }

    /// A record from a file of another form is made to fit.
    fn add_record(&mut self, record: &[u8], code: LineCode, order: &Option<RowOrder>, place: &str) -> Result<()> {
        if code.is_same_as(self.code) && *order == self.order {
            return self.put(record);
        }
        let (text, is_intact) = code.decode(record);
        let moved = match order.as_ref().zip(self.order.as_ref()).filter(|(from, to)| from != to) {
            Some((from, to)) => from.rearranged(&text, to),
            None => Some(text),
        };
        match moved.filter(|_| is_intact).and_then(|text| self.code.encode(&text)) {
            Some(fitted) => self.put(&fitted),
            None => {
                let why = format!("it can't be given the columns or the encoding of {}", self.name);
                self.step.warn(format_args!("{place} is left out of `resubmit`: {why}"));
                Ok(())
            }
        }
    }

    fn put(&mut self, lines: &[u8]) -> Result<()> {
        if lines.is_empty() {
            return Ok(());
        }
        if self.lacks_line_break {
            self.out.write_all(&self.code.encode("\n").unwrap_or_default())?;
        }
        let mut rest = lines;
        while let Some(length) = self.code.line_length(rest) {
            rest = &rest[length..];
        }
        self.lacks_line_break = !rest.is_empty();
        Ok(self.out.write_all(lines)?)
    }
}

fn changed_since(name: &str, line: u64) -> Error {
    Error::fatal(format_args!("{name}, line {line} has changed since it was skipped"))
        .hint("put it back as it was, or remove `resubmit`")
}
