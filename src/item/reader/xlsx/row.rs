//! A sheet's cells as values, and its rows as text.

use std::{borrow::Cow, ops::Range};

use calamine::DataRef;
use chrono::{NaiveDateTime, NaiveTime, SubsecRound};

use crate::domain::{Error, Type, Value, Zone};

pub(super) struct Cell {
    pub column: u32,
    /// The number of its style, if the sheet's styles were read.
    pub style: Option<u16>,
    pub content: Content,
}

pub(super) enum Content {
    Value(Value<'static>),
    /// A number with more digits than Excel shows.
    LongNumber(f64),
    Unreadable(Box<Unreadable>),
    /// A formula that was saved without its result.
    Uncalculated,
}

pub(super) struct Unreadable {
    /// What the cell shows, such as #N/A.
    pub text: String,
    pub error: Error,
    /// What stands for it in a checkpoint's hash, whose recipe is fixed.
    hashed: String,
}

impl Content {
    /// None for a blank cell. A formula can't leave its cell blank but by giving an empty text, so that is blank too.
    pub fn of(cell: &DataRef, is_formula: bool, zone: Zone) -> Option<Self> {
        let value = match cell {
            DataRef::Empty => return is_formula.then_some(Self::Uncalculated),
            DataRef::String(text) if is_formula && text.is_empty() => return None,
            DataRef::SharedString("") if is_formula => return None,
            DataRef::Int(number) => Value::Int(*number),
            DataRef::Float(number) => return Some(Self::number(*number)),
            DataRef::String(text) | DataRef::DurationIso(text) => text.clone().into(),
            DataRef::SharedString(text) => text.to_string().into(),
            DataRef::Bool(truth) => Value::Bool(*truth),
            DataRef::DateTime(time) if time.is_duration() || time.as_f64() < 1.0 => time_of_day(time.as_f64()).into(),
            DataRef::DateTime(time) => {
                let out_of_range =
                    || Self::unreadable(time.as_f64(), "range", Error::parse("the date is out of range"));
                return Some(
                    time.as_datetime().map_or_else(out_of_range, |clock| Self::moment(clock.round_subsecs(3), zone)),
                );
            }
            DataRef::DateTimeIso(text) => match text.parse() {
                Ok(clock) => return Some(Self::moment(clock, zone)),
                Err(_) => Value::restore(Type::Date, text.clone()).unwrap_or_else(|| text.clone().into()),
            },
            DataRef::Error(code) => {
                let error = Error::parse(format_args!("the cell holds the error {code}"));
                return Some(Self::unreadable(code, &code.to_string(), error));
            }
        };
        Some(Self::Value(value))
    }

    fn number(number: f64) -> Self {
        let shown = shown_number(number);
        let loses_nothing = matches!(shown, Value::Int(_)) || shown.borrowed().into_text().parse() == Ok(number);
        if loses_nothing { Self::Value(shown) } else { Self::LongNumber(number) }
    }

    pub fn kind(&self) -> Option<Type> {
        match self {
            Self::Value(value) => value.kind(),
            Self::LongNumber(number) => shown_number(*number).kind(),
            Self::Unreadable(_) | Self::Uncalculated => None,
        }
    }

    fn moment(clock: NaiveDateTime, zone: Zone) -> Self {
        if clock.time() == NaiveTime::MIN {
            return Self::Value(Value::Date(clock.date()));
        }
        zone.instant(clock)
            .map_or_else(|error| Self::unreadable(clock, "`timezone`", error), |at| Self::Value(at.into()))
    }

    fn unreadable(text: impl ToString, hashed: &str, error: Error) -> Self {
        Self::Unreadable(Box::new(Unreadable { text: text.to_string(), error, hashed: hashed.into() }))
    }

    pub fn is_empty_text(&self) -> bool {
        matches!(self, Self::Value(Value::Text(text)) if text.is_empty())
    }

    pub fn is_white_space(&self) -> bool {
        matches!(self, Self::Value(Value::Text(text)) if text.trim().is_empty())
    }

    fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Value(value) => value.borrowed().into_text(),
            Self::LongNumber(number) => shown_number(*number).into_text(),
            Self::Unreadable(cell) => cell.text.as_str().into(),
            Self::Uncalculated => "".into(),
        }
    }

    fn hashed_text(&self) -> Cow<'_, str> {
        if let Self::Unreadable(cell) = self { cell.hashed.as_str().into() } else { self.text() }
    }
}

/// Excel shows 15 digits; the rest is noise from binary arithmetic.
pub(super) fn shown_number(number: f64) -> Value<'static> {
    if number.fract() == 0.0 && number.abs() < 9e15 {
        return Value::Int(number as i64);
    }
    let shown = format!("{number:.14e}").parse::<f64>().ok();
    shown.and_then(|shown| Value::restore(Type::Decimal, shown.to_string())).unwrap_or(Value::Float(number))
}

fn time_of_day(days: f64) -> String {
    let seconds = (days.abs() * 86_400.0).round() as u64;
    let sign = if days < 0.0 { "-" } else { "" };
    format!("{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}

/// The cells that aren't blank, in the order of their columns.
#[derive(Default)]
pub(super) struct Row(pub Vec<Cell>);

impl Row {
    pub fn index_of(&self, column: usize) -> Option<usize> {
        self.0.binary_search_by_key(&column, |cell| cell.column as usize).ok()
    }

    pub fn get(&self, column: usize) -> Option<&Cell> {
        self.index_of(column).map(|at| &self.0[at])
    }

    /// The columns from the first cell that holds anything to the last.
    pub fn span(&self) -> Range<usize> {
        let filled = || self.0.iter().filter(|cell| !cell.content.is_empty_text()).map(|cell| cell.column as usize);
        filled().next().unwrap_or(0)..filled().next_back().map_or(0, |last| last + 1)
    }

    pub fn has_uncalculated(&self) -> bool {
        self.0.iter().any(|cell| matches!(cell.content, Content::Uncalculated))
    }

    /// Whether anything but formulas without results is in it.
    pub fn has_values(&self) -> bool {
        self.0.iter().any(|cell| !cell.content.is_white_space() && !matches!(cell.content, Content::Uncalculated))
    }

    pub fn texts(&self, columns: Range<usize>) -> impl Iterator<Item = Cow<'_, str>> {
        columns.map(|column| self.get(column).map(|cell| cell.content.text()).unwrap_or_default())
    }

    /// As a line of CSV.
    pub fn line(&self) -> String {
        self.line_of(Content::text)
    }

    /// What stands for the row in a checkpoint's hash, if that is not its line.
    pub fn hashed_line(&self) -> Option<String> {
        let differs = self.0.iter().any(|cell| matches!(cell.content, Content::Unreadable(_)));
        differs.then(|| self.line_of(Content::hashed_text))
    }

    fn line_of(&self, text_of: fn(&Content) -> Cow<'_, str>) -> String {
        let (mut line, mut commas) = (String::new(), 0);
        let texts = self.0.iter().map(|cell| (cell.column as usize, text_of(&cell.content)));
        for (column, text) in texts.filter(|(_, text)| !text.is_empty()) {
            line.extend(std::iter::repeat_n(',', column - commas));
            commas = column;
            if text.contains([',', '"', '\n']) {
                line += &format!("\"{}\"", text.replace('"', "\"\""));
            } else {
                line += &text;
            }
        }
        line
    }
}
