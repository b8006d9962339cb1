//! How values go into SQLite's five storage classes and come back.

use rusqlite::{Statement, types::ValueRef};

use super::{
    numbers::{NumberText, WHOLE_REALS, check_digits, fits_real, real_as_decimal, to_real, too_many_digits},
    times::{self, Spelling},
};
use crate::{
    db::{
        bytes::{bytes_as_text, bytes_of, spells_bytes},
        driver::Column,
        guesses::{changed_by_column, is_odd_number},
        load::{LoadField, NewColumn},
    },
    domain::{Error, Result, Type, Value},
};

/// The declared type of a column whose times have the sortable spelling.
const SORTABLE_TIMESTAMP: &str = "TIMESTAMP(6)";

pub(super) fn column_type(column: &NewColumn) -> &'static str {
    match column.kind {
        _ if column.holds_bytes => "BLOB",
        None => "",
        Some(Type::Int) => "INTEGER",
        Some(Type::Decimal) => "NUMERIC",
        Some(Type::Float) => "REAL",
        Some(Type::Bool) => "BOOLEAN",
        Some(Type::Date) => "DATE",
        Some(Type::Timestamp) => SORTABLE_TIMESTAMP,
        Some(Type::Text | Type::Json) => "TEXT",
    }
}

/// What a column turns its values into.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Affinity {
    /// Nothing: the column has no type, or there is no column.
    #[default]
    Any,
    Text,
    /// Integers where they are whole, and otherwise REALs.
    Numeric,
    Real,
    Blob,
}

/// SQLite's rules for a declared type, in their order, and then the names that `create` uses.
const DECLARED_TYPES: [(&[&str], Affinity, Option<Type>); 8] = [
    (&["INT"], Affinity::Numeric, Some(Type::Int)),
    (&["CHAR", "CLOB", "TEXT"], Affinity::Text, Some(Type::Text)),
    (&["BLOB"], Affinity::Blob, None),
    (&["REAL", "FLOA", "DOUB"], Affinity::Real, Some(Type::Float)),
    (&["BOOL"], Affinity::Numeric, Some(Type::Bool)),
    (&["TIMESTAMP", "DATETIME"], Affinity::Numeric, Some(Type::Timestamp)),
    (&["DATE"], Affinity::Numeric, Some(Type::Date)),
    (&["NUM", "DEC"], Affinity::Numeric, Some(Type::Decimal)),
];

/// How to bind a value so that its column keeps it. The default is for a value that goes into no known column.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Storage {
    affinity: Affinity,
    pub kind: Option<Type>,
    pub spelling: Spelling,
    /// Whether text that spells bytes is stored as them.
    takes_bytes: bool,
    /// Whether nobody has said that the column's text stands for numbers, so that `007` is not 7.
    keeps_spelling: bool,
    /// Whether a bool is `true` or `false`, as it is among JSON or other text.
    spells_bools: bool,
}

impl Storage {
    pub fn declared(declared: &str) -> Self {
        let declared = declared.to_uppercase();
        let known = DECLARED_TYPES.iter().find(|(words, ..)| words.iter().any(|word| declared.contains(word)));
        let (affinity, kind) = match known {
            Some((_, affinity, kind)) => (*affinity, *kind),
            None if declared.is_empty() || declared == "ANY" => (Affinity::Any, None),
            None => (Affinity::Numeric, None),
        };
        Self {
            affinity,
            kind,
            spelling: if declared == SORTABLE_TIMESTAMP { Spelling::Sortable } else { Spelling::Short },
            takes_bytes: affinity == Affinity::Blob || declared == "BYTEA" || declared.contains("BINARY"),
            keeps_spelling: !kind.is_some_and(Type::is_number),
            spells_bools: false,
        }
    }

    /// The column's storage for one field. Readers give bytes in a field that has no type.
    pub fn for_field(mut self, field: &LoadField, is_guessed: bool) -> Self {
        self.takes_bytes |= field.kind.is_none() && self.affinity == Affinity::Any;
        self.keeps_spelling |= is_guessed;
        self.spells_bools =
            self.holds_text() && (field.kind == Some(Type::Json) || (is_guessed && field.kind != Some(Type::Bool)));
        self
    }

    /// Whether every value of the type is kept as it is.
    pub fn keeps(self, kind: Option<Type>) -> bool {
        match kind {
            Some(Type::Int) => self.affinity != Affinity::Real,
            Some(Type::Bool | Type::Date | Type::Timestamp) => true,
            _ => self.holds_text(),
        }
    }

    fn holds_text(self) -> bool {
        self.affinity == Affinity::Text
    }

    /// Refuses a value that the column would change.
    #[inline]
    pub fn check(self, value: &Value) -> Result<()> {
        match (value, self.affinity) {
            (_, Affinity::Text) => Ok(()),
            (Value::Text(text) | Value::Json(text), Affinity::Numeric | Affinity::Real) => self.check_text(text, value),
            (Value::Int(number), Affinity::Real) if *number as f64 as i128 != i128::from(*number) => {
                Err(too_many_digits(value))
            }
            (Value::Float(number), _) if number.is_nan() => {
                Err(Error::invalid("SQLite would store NaN as null").hint("store it in a TEXT column"))
            }
            _ => check_digits(value),
        }
    }

    fn check_text(self, text: &str, value: &Value) -> Result<()> {
        let Some(number) = NumberText::of(text) else { return Ok(()) };
        if !(if self.affinity == Affinity::Real { number.fits_real() } else { number.fits_integer_or_real() }) {
            return Err(too_many_digits(value));
        }
        let loses_zeros =
            text.contains('.') && text.ends_with('0') && !matches!(self.kind, Some(Type::Decimal | Type::Float));
        if self.keeps_spelling && (loses_zeros || is_odd_number(text)) {
            Err(changed_by_column(value, "numeric"))
        } else {
            Ok(())
        }
    }

    /// `index` counts from 1.
    #[inline]
    pub fn bind(self, statement: &mut Statement, index: usize, value: &Value) -> rusqlite::Result<()> {
        let as_text = self.holds_text();
        match value {
            Value::Null => statement.raw_bind_parameter(index, rusqlite::types::Null),
            Value::Text(text) if !as_text => self.bind_text(statement, index, text),
            Value::Text(text) | Value::Json(text) => statement.raw_bind_parameter(index, &**text),
            Value::Int(number) => statement.raw_bind_parameter(index, number),
            Value::Decimal(number) if !as_text => match to_real(*number) {
                real if real.abs() < WHOLE_REALS as f64 => statement.raw_bind_parameter(index, real),
                // SQLite would make an integer of the REAL, with other last digits.
                real => match i64::try_from(*number) {
                    Ok(whole) => statement.raw_bind_parameter(index, whole),
                    Err(_) => statement.raw_bind_parameter(index, real),
                },
            },
            Value::Float(number) if !as_text => statement.raw_bind_parameter(index, number),
            Value::Bool(truth) if !self.spells_bools => statement.raw_bind_parameter(index, truth),
            Value::Timestamp(instant) => statement.raw_bind_parameter(index, self.spelling.write(*instant)),
            other => statement.raw_bind_parameter(index, other.to_string()),
        }
    }

    fn bind_text(self, statement: &mut Statement, index: usize, text: &str) -> rusqlite::Result<()> {
        if text.is_empty() && self.affinity != Affinity::Any {
            statement.raw_bind_parameter(index, rusqlite::types::Null)
        } else if self.takes_bytes && spells_bytes(text) {
            statement.raw_bind_parameter(index, bytes_of(text))
        } else if let Some(instant) =
            (self.spelling == Spelling::Sortable).then(|| times::explicit_instant(text)).flatten()
        {
            statement.raw_bind_parameter(index, self.spelling.write(instant))
        } else {
            statement.raw_bind_parameter(index, text)
        }
    }
}

pub(super) fn columns(statement: &Statement) -> Vec<Column> {
    let kind = |declared: Option<&str>| Storage::declared(declared?).kind;
    statement.columns().map(|column| Column::new(column.name(), kind(column.decl_type()))).collect()
}

/// A value takes its column's declared type only if it is spelt as batch-tui would write it. A key has no column.
pub(super) fn read(stored: ValueRef, column: Option<&Column>) -> Result<Value<'static>> {
    Ok(match (stored, column.map(|column| column.kind)) {
        (ValueRef::Null, _) => Value::Null,
        (ValueRef::Integer(truth @ (0 | 1)), Some(Some(Type::Bool))) => Value::Bool(truth == 1),
        (ValueRef::Integer(number), Some(Some(Type::Decimal))) => Value::Decimal(number.into()),
        (ValueRef::Integer(number), _) => Value::Int(number),
        (ValueRef::Real(number), None | Some(Some(Type::Float))) => Value::Float(number),
        (ValueRef::Real(number), _) => {
            real_as_decimal(number).filter(|exact| fits_real(*exact)).map_or(Value::Float(number), Value::Decimal)
        }
        (ValueRef::Text(bytes), kind) => {
            let name = column.map_or("key", |column| &column.name);
            let text = str::from_utf8(bytes).map_err(|_| Error::parse(format_args!("field `{name}` isn't UTF-8")))?;
            read_dated(text, kind.flatten()).unwrap_or_else(|| text.to_string().into())
        }
        (ValueRef::Blob(_), None) => {
            return Err(Error::fatal("a key can't be a blob").hint("select its hex() as the key"));
        }
        (ValueRef::Blob(bytes), _) => bytes_as_text(bytes).into(),
    })
}

fn read_dated(text: &str, kind: Option<Type>) -> Option<Value<'static>> {
    match kind? {
        Type::Date => Value::restore(Type::Date, text.into()).filter(|day| day.to_string() == text),
        Type::Timestamp => {
            let instant = times::explicit_instant(text)?;
            (Spelling::Short.matches(text) || Spelling::Sortable.matches(text)).then(|| instant.into())
        }
        _ => None,
    }
}
