use std::{ops::Range, sync::Arc};

use super::{
    csv_kinds::CsvKinds,
    csv_layout::{FirstRow, RowWidths, Search, counted_fields, grids, take_announcement},
    csv_order::RowOrder,
    csv_syntax::{FieldSpan, RecordSpan, Splitter, Syntax, quote_error},
    files::{Files, text_options},
    format::{Format, Parser},
    glance::Glance,
    kinds::{Kinds, KindsOptions, check_kinds},
    multi_record::MultiRecord,
    source::{ReaderOptions, Source, Touched},
    text_file::{Cutting, TextFile},
    text_reader::TextReader,
    typing::{Column, Typing, fields_of, positions_in, require_text_types},
};
use crate::{
    domain::{At, Error, ErrorKind, Phase, Result, Type, text::counted},
    expr::{Scope, Templated},
    item::{
        Fields, NewItem, StepContext,
        cell::{Cell, Span},
        options::{Delimiter, OptionalSign},
        records::Records,
    },
};

text_options! {
    /// Delimited text.
    #[schemars(rename = "CsvReader")]
    {
        /// Default: whichever of comma, semicolon, tab and `|` splits the header into the most fields.
        delimiter: Option<Templated<Delimiter>>,
        /// The quote character, or `none`. Default: a double quote.
        quote: Option<Templated<OptionalSign>>,
        /// The sign, usually a backslash, that makes a following quote, delimiter or line break ordinary text.
        escape: Option<Templated<OptionalSign>>,
        /// The names of the fields, for a file without a header.
        columns: Option<Vec<Templated<String>>>,
        /// For a file with several kinds of record, in place of `columns` and `types`. It has no header.
        records: Option<KindsOptions<Vec<Templated<String>>>>,
        /// Lines to pass over at the start of each file.
        skip_lines: Option<Templated<u64>>,
        /// Lines at the end of each file that are no records.
        footer_lines: Option<Templated<u64>>,
    }
}

pub(super) struct Csv {
    delimiter: Option<u8>,
    /// For the current file.
    rows: Arc<CsvRows>,
    quoted: Vec<Range<usize>>,
}

#[derive(Clone)]
struct CsvRows {
    typing: Arc<Typing>,
    syntax: Syntax,
    has_header: bool,
    columns: Arc<[Column]>,
    /// Each column's position in the file.
    positions: Vec<usize>,
    has_trailing_delimiters: bool,
    /// Whether a good row's fields are just the columns, in their order.
    is_regular: bool,
}

impl ReaderOptions for Options {
    fn source(&self, step: &StepContext) -> Result<Box<dyn Source>> {
        let (scope, files) =
            (step.scope(), self.files(step)?.with_margins(step, &self.skip_lines, &self.footer_lines)?);
        let Some(records) = &self.records else { return Ok(Box::new(TextReader::new(files, self.format(scope)?)?)) };
        let kinds = Kinds::new(records, scope, |types| self.text_typing(types, scope), |names| names_in(names, scope))?;
        let format =
            MultiRecord::new(CsvKinds::new(self.syntax(scope)?, self.delimiter.is_some()), kinds, files.decoding);
        Ok(Box::new(TextReader::new(files, format)?))
    }

    fn glance(&self, step: &StepContext) -> Result<Glance> {
        let Some(mut file) = self.files(step)?.open(0)? else { return Ok(Glance::default()) };
        Ok(Glance { grids: grids(self.syntax(step.scope())?, &mut file), ..Glance::default() })
    }

    fn touches(&self) -> Touched<'_> {
        Touched::Files(&self.path)
    }

    fn check(&self) -> Result<(), &'static str> {
        check_kinds(&self.records, self.columns.is_some() || !self.types.is_empty())?;
        let all_types = self.records.iter().flat_map(|kinds| kinds.values()).map(|kind| &kind.types);
        all_types.chain([&self.types]).try_for_each(require_text_types)
    }
}

fn names_in(columns: &[Templated<String>], scope: &dyn Scope) -> Result<Vec<String>> {
    columns.iter().map(|name| name.get(scope)).collect()
}

impl Options {
    /// With a comma, unless `delimiter` is set.
    fn syntax(&self, scope: &dyn Scope) -> Result<Syntax> {
        let delimiter = Templated::optional(&self.delimiter, scope)?.map(|delimiter| delimiter.0);
        let quote = Templated::optional(&self.quote, scope)?.map_or(Some(b'"'), |quote| quote.0);
        // A quote that escapes itself is the usual doubling.
        let escape =
            Templated::optional(&self.escape, scope)?.and_then(|sign| sign.0).filter(|sign| Some(*sign) != quote);
        if escape.is_some() && escape == delimiter {
            return Err(Error::fatal("`escape` and `delimiter` must be different signs"));
        }
        Ok(Syntax { delimiter: delimiter.unwrap_or(b','), quote, escape })
    }

    fn format(&self, scope: &dyn Scope) -> Result<Csv> {
        let (typing, syntax) = (self.text_typing(&self.types, scope)?, self.syntax(scope)?);
        let names = names_in(self.columns.as_deref().unwrap_or_default(), scope)?;
        if self.columns.is_some() {
            typing.require(&names).at("`columns`")?;
        }
        let rows = CsvRows {
            syntax,
            has_header: self.columns.is_none(),
            columns: typing.columns(&names).into(),
            positions: (0..names.len()).collect(),
            has_trailing_delimiters: false,
            is_regular: true,
            typing: Arc::new(typing),
        };
        Ok(Csv {
            delimiter: self.delimiter.as_ref().map(|_| syntax.delimiter),
            rows: Arc::new(rows),
            quoted: Vec::new(),
        })
    }
}

impl CsvRows {
    /// Consumes the header, and gives the text above it.
    fn take_header(&mut self, file: &mut TextFile, mut header: FirstRow) -> Result<String> {
        let preamble = file.window()[..header.start].to_string();
        file.consume(header.start);
        let place = file.place();
        file.check_encoding(0..header.record.end)
            .map_err(|error| error.with_kind(ErrorKind::Fatal).at_line(place.clone()))?;
        file.consume(header.record.next);

        let widths = RowWidths::survey(self.syntax, file, header.names.len());
        let has_a_column_too_many = match self.columns.len() {
            0 => widths.one_fewer > widths.equal,
            known => header.names.len() == known + 1,
        };
        if has_a_column_too_many {
            header.drop_trailing_delimiter();
        }
        if self.columns.is_empty() {
            self.columns = self.typing.columns(&header.names).into();
        }
        self.positions = positions_in(&header.names, &self.columns).map_err(|error| error.at_line(place))?;
        Ok(preamble)
    }

    /// Splits the next record, and fills the item on the way. Also tells whether that has gone well.
    #[inline(always)]
    fn fill_quickly(&self, text: &str, splitter: &mut Splitter, item: &mut NewItem) -> Option<(RecordSpan, bool)> {
        let (mut columns, mut is_good) = (self.columns.iter(), self.is_regular);
        while is_good
            && let [column, ..] = columns.as_slice()
            && let Some(field) = splitter.plain_field()
        {
            is_good = self.push(text, field, column, item).is_ok();
            columns.next();
        }
        let record = splitter.split_rest(
            #[inline(always)]
            |field| {
                is_good = is_good && columns.next().is_some_and(|column| self.push(text, field, column, item).is_ok())
            },
        )?;
        Some((record, is_good && columns.len() == 0))
    }

    fn fill(&self, text: &str, start: usize, item: &mut NewItem) -> Result<()> {
        let (mut splitter, mut fields) =
            (Splitter::new(self.syntax, text.as_bytes(), true), Vec::with_capacity(self.columns.len() + 1));
        splitter.skip_to(start);
        splitter.split(&mut fields);
        let count = counted_fields(&fields, text, self.has_trailing_delimiters);
        if count != self.columns.len() {
            return Err(self.wrong_count(count));
        }
        self.columns.iter().zip(&self.positions).try_for_each(|(column, at)| self.push(text, fields[*at], column, item))
    }

    #[inline(always)]
    fn push(&self, text: &str, field: FieldSpan, column: &Column, item: &mut NewItem) -> Result<()> {
        if column.is_plain && !field.is_escaped {
            item.push_cell(Cell::Text(field.span));
        } else if !self.typing.push_short_number(&text.as_bytes()[field.span.range()], column, item) {
            return self.parse_and_push(&text[field.span.range()], field.is_quoted, field.is_escaped, column, item);
        }
        Ok(())
    }

    #[inline(never)]
    fn parse_and_push(
        &self,
        written: &str,
        is_quoted: bool,
        is_escaped: bool,
        column: &Column,
        item: &mut NewItem,
    ) -> Result<()> {
        if column.is_plain {
            item.push_text(|plain| self.syntax.unescape(written, is_quoted, plain));
            return Ok(());
        }
        let field = FieldSpan { span: Span::of(0..written.len()), is_quoted, is_escaped };
        let text = self.syntax.text(written, field);
        self.typing.parse_spelt(&text, self.syntax.null_spelling(written, &text), column).map(|value| item.push(value))
    }

    #[cold]
    fn wrong_count(&self, count: usize) -> Error {
        let (found, wanted) = (counted(count as u64, "field"), self.columns.len());
        let error = Error::parse(format_args!("wrong number of fields: found {found}, expected {wanted}"));
        match wanted {
            1 if self.has_header => error
                .hint("if a title stands above the header, set `skip_lines` or `types`")
                .hint("if this is one value, set `delimiter` (and for a number, `decimal` or `thousands`)"),
            _ => error,
        }
    }
}

impl Parser for CsvRows {
    fn parse(&self, text: &str, cutting: &Cutting, records: &mut Records) -> Result<()> {
        let mut splitter = Splitter::new(self.syntax, text.as_bytes(), true);
        let mut next_line = cutting.line;
        while splitter.start < text.len() {
            let (start, line) = (splitter.start, next_line);
            records.add(start..start, line, Phase::Read, |item| {
                let first_cell = item.mark();
                let Some((record, is_filled)) = self.fill_quickly(text, &mut splitter, item) else {
                    return Err(Error::fatal("the record has no end").at_line(cutting.place(line)));
                };
                next_line += record.inner_lines + 1;
                item.set_raw(start..record.end);
                if self.syntax.is_empty_row(&text.as_bytes()[start..record.end]) {
                    return Ok(false);
                }
                if let Some(fault) = record.fault {
                    return Err(quote_error(fault, &record, &text[start..record.end], cutting, line));
                }
                cutting.check(start..record.end, line)?;
                if !is_filled {
                    item.take_back(first_cell);
                    self.fill(text, start, item)?;
                }
                Ok(true)
            })?;
        }
        Ok(())
    }
}

impl Format for Csv {
    /// The first files of a glob may be empty, and so have no header.
    fn survey(&mut self, files: &Files) -> Result<()> {
        for index in 0..files.count() {
            if self.rows.columns.is_empty()
                && files.count() > 1
                && let Some(mut file) = files.open(index)?
            {
                file.skip_lines(files.skip_lines)?;
                self.begin(&mut file)?;
            }
        }
        Ok(())
    }

    fn begin(&mut self, file: &mut TextFile) -> Result<String> {
        let rows = Arc::make_mut(&mut self.rows);
        let width = (!rows.has_header).then_some(rows.columns.len());
        let search = Search { typing: &rows.typing, syntax: rows.syntax, delimiter: self.delimiter, width };
        let found = search.first_row(file).map_err(|error| error.with_kind(ErrorKind::Fatal))?;
        rows.syntax.delimiter = found.as_ref().map(|row| row.delimiter).or(self.delimiter).unwrap_or(b',');
        let preamble = match found {
            Some(header) if rows.has_header => rows.take_header(file, header)?,
            _ if rows.has_header => String::new(),
            _ => take_announcement(file)?,
        };
        let widths = RowWidths::survey(rows.syntax, file, rows.columns.len());
        rows.has_trailing_delimiters = widths.trailing_delimiter >= widths.equal.max(1);
        rows.is_regular = !rows.has_trailing_delimiters && rows.positions.is_sorted();
        Ok(preamble)
    }

    fn fields(&self) -> Result<Fields> {
        fields_of(&self.rows.columns, |_| Some(Type::Text))
    }

    fn whole_records(&mut self, file: &mut TextFile, wanted: usize) -> Result<Option<usize>> {
        file.whole_records(wanted, |bytes| self.rows.syntax.whole_records(bytes, &mut self.quoted))
    }

    fn parser(&self) -> Arc<dyn Parser> {
        self.rows.clone()
    }

    fn row_order(&self) -> Option<RowOrder> {
        let CsvRows { syntax, positions, has_trailing_delimiters, .. } = CsvRows::clone(&self.rows);
        Some(RowOrder { syntax, positions, has_trailing_delimiters })
    }
}
