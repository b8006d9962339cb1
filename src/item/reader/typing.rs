//! The options `types`, `nulls`, `decimal`, `thousands` and `currency`, and the rules for headers, which all readers share.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::notation::{FieldType, NEEDS_RECORD_LENGTH, Notation};
use crate::{
    domain::{
        Conventions, DeclaredType, Error, ErrorKind, Result, Type, Value, short_number,
        text::{listing, name_key},
    },
    expr::{FromText, Scope, Templated, cast},
    item::{Fields, NewItem, cell::Cell, ebcdic::CodePage},
};

/// A title above the header may have this many lines, less one.
pub(super) const HEADER_SEARCH_LINES: usize = 50;

pub(super) type Types = IndexMap<String, Templated<FieldType>>;

/// For a reader that has no bytes for a packed or a binary number.
pub(super) fn require_text_types(types: &Types) -> Result<(), &'static str> {
    let written = types.values().filter_map(|one| FieldType::from_text(one.template().source()).ok());
    if written.filter_map(|one| one.notation).all(Notation::is_text) { Ok(()) } else { Err(NEEDS_RECORD_LENGTH) }
}

/// Declares a file reader's options: its own, and those that all have. serde's `flatten` would lose their positions.
macro_rules! file_options {
    ($(#[$attribute:meta])* { $($own:tt)* }) => {
        #[derive(serde::Deserialize, schemars::JsonSchema)]
        #[serde(deny_unknown_fields)]
        $(#[$attribute])*
        pub(crate) struct Options {
            /// A file, or a glob whose files are read in sorted order.
            path: Templated<String>,
            $($own)*
            /// Types of fields: text, int, decimal, decimal(2), float, bool, date, date(%d/%m/%Y), timestamp, implied(2), zoned(2).
            #[serde(default)]
            types: super::typing::Types,
            /// Texts that stand for null.
            #[serde(default)]
            nulls: Vec<Templated<String>>,
            /// The decimal mark. Default: a point.
            decimal: Option<Templated<char>>,
            /// The mark between groups of digits. Default: none.
            thousands: Option<Templated<char>>,
            /// A sign or code that may stand before or after a number, such as € or USD. Default: none.
            currency: Option<Templated<String>>,
        }

        impl Options {
            fn typing(&self, types: &super::typing::Types, scope: &dyn crate::expr::Scope) -> Result<Typing> {
                let marks = (Templated::optional(&self.decimal, scope)?, Templated::optional(&self.thousands, scope)?);
                Typing::new(types, &self.nulls, marks, scope)?.with_currency(Templated::optional(&self.currency, scope)?)
            }
        }
    };
}
pub(super) use file_options;

pub(super) struct Typing {
    /// By name key: the spelling in `types`, and the type.
    declared: IndexMap<String, (String, FieldType)>,
    nulls: Vec<String>,
    conventions: Conventions,
    /// The file's, if it is in EBCDIC.
    code_page: Option<&'static CodePage>,
}

/// One field of the input.
#[derive(Clone)]
pub(super) struct Column {
    pub name: String,
    pub declared: Option<DeclaredType>,
    pub notation: Option<Notation>,
    /// Whether its text passes through without being looked at.
    pub is_plain: bool,
    /// Whether `nulls` may list a number or a date, and so has to see the values that aren't text.
    pub has_typed_nulls: bool,
    short_numbers: ShortNumbers,
}

/// The numbers that a column takes just as they are spelt.
#[derive(Clone, Copy)]
enum ShortNumbers {
    None,
    Ints,
    Decimals,
    WithPlaces(u32),
}

impl Typing {
    pub fn new(
        types: &Types,
        nulls: &[Templated<String>],
        marks: (Option<char>, Option<char>),
        scope: &dyn Scope,
    ) -> Result<Self> {
        let (decimal, thousands) = (marks.0.unwrap_or(if marks.1 == Some('.') { ',' } else { '.' }), marks.1);
        if Some(decimal) == thousands
            || [decimal].iter().chain(&thousands).any(|mark| mark.is_alphanumeric() || *mark == '-')
        {
            return Err(Error::fatal("`decimal` and `thousands` must be two different marks, such as , and ."));
        }
        Fields::new(types.keys()).map_err(|error| error.at("`types`"))?;
        let declared = types.iter().map(|(name, declared)| Ok((name_key(name), (name.clone(), declared.get(scope)?))));
        Ok(Self {
            declared: declared.collect::<Result<_>>()?,
            nulls: nulls.iter().map(|null| null.get(scope)).collect::<Result<_>>()?,
            conventions: Conventions { decimal, thousands, currency: None, zone: scope.zone() },
            code_page: None,
        })
    }

    pub fn with_currency(mut self, currency: Option<String>) -> Result<Self> {
        let currency = currency.map(|currency| currency.trim().to_string());
        // Taking it off must never change the number. A point may end it, as in `kr.`.
        let is_numeric = |c: char| c.is_ascii_digit() || "+-−()".contains(c);
        let is_mark =
            |c: char| ".,'’".contains(c) || c == self.conventions.decimal || Some(c) == self.conventions.thousands;
        if currency.as_ref().is_some_and(|currency| currency.contains(is_numeric) || currency.chars().all(is_mark)) {
            return Err(Error::fatal("`currency` must be a sign or a code, such as € or USD"));
        }
        self.conventions.currency = currency;
        Ok(self)
    }

    pub fn with_code_page(self, code_page: Option<&'static CodePage>) -> Self {
        Self { code_page, ..self }
    }

    pub fn has_nulls(&self) -> bool {
        !self.nulls.is_empty()
    }

    pub fn declares_text(&self) -> bool {
        self.declared.values().any(|(_, one)| one.declared.kind == Type::Text)
    }

    /// Whether `nulls` lists the text.
    #[inline]
    pub fn is_null(&self, text: &str) -> bool {
        self.nulls.iter().any(|null| null == text.trim())
    }

    /// Whether `nulls` lists the spelling of a number, a date or a timestamp.
    #[inline]
    pub fn is_typed_null(&self, value: &Value, column: &Column) -> bool {
        column.has_typed_nulls
            && value.kind().is_some_and(|kind| kind.is_number() || matches!(kind, Type::Date | Type::Timestamp))
            && self.is_null(&value.to_string())
    }

    /// The fields in `types` that aren't among these names.
    pub fn missing(&self, names: &[String]) -> Vec<&str> {
        let found: HashSet<String> = names.iter().map(|name| name_key(name)).collect();
        self.declared.iter().filter(|(key, _)| !found.contains(*key)).map(|(_, (name, _))| name.as_str()).collect()
    }

    pub fn require(&self, names: &[String]) -> Result<()> {
        match self.missing(names) {
            missing if missing.is_empty() => Ok(()),
            missing if names.is_empty() => {
                Err(Error::fatal(format_args!("there is no header; missing {}", listing(missing))))
            }
            missing => Err(Error::fatal(format_args!(
                "not every field in `types` is there: missing {}; found {}",
                listing(missing),
                listing(names.iter().map(String::as_str))
            ))),
        }
    }

    /// The columns for these names, spelt as in `types`.
    pub fn columns(&self, names: &[String]) -> Vec<Column> {
        let has_typed_nulls =
            self.nulls.iter().any(|null| null.contains(|c: char| c.is_ascii_digit()) || null.parse::<f64>().is_ok());
        let column = |name: &String| {
            let (name, declared, notation) = match self.declared.get(&name_key(name)) {
                Some((name, FieldType { declared, notation })) => (name, Some(declared), *notation),
                None => (name, None, None),
            };
            let is_plain = self.nulls.is_empty() && declared.is_none_or(|declared| declared.kind == Type::Text);
            let short_numbers = match declared.filter(|_| self.nulls.is_empty() && notation.is_none()) {
                Some(DeclaredType { kind: Type::Int, scale: None, format: None }) => ShortNumbers::Ints,
                Some(DeclaredType { kind: Type::Decimal, scale, format: None }) => {
                    scale.map_or(ShortNumbers::Decimals, ShortNumbers::WithPlaces)
                }
                _ => ShortNumbers::None,
            };
            Column {
                name: name.clone(),
                declared: declared.cloned(),
                notation,
                is_plain,
                has_typed_nulls,
                short_numbers,
            }
        };
        names.iter().map(column).collect()
    }

    #[inline]
    pub fn parse<'a>(&self, text: &'a str, column: &Column) -> Result<Value<'a>> {
        self.parse_spelt(text, text, column)
    }

    /// `spelling` is what `nulls` is compared with.
    #[inline]
    pub fn parse_spelt<'a>(&self, text: &'a str, spelling: &str, column: &Column) -> Result<Value<'a>> {
        match &column.declared {
            _ if self.is_null(spelling) => Ok(Value::Null),
            _ if let Some(notation) = column.notation => {
                notation.of_text(text, self.code_page).map_err(|error| column.refuse(text, error))
            }
            Some(declared) => self.conventions.parse(text, declared).map_err(|error| column.refuse(text, error)),
            None => Ok(text.into()),
        }
    }

    /// Pushes a number that is spelt in the usual way, and tells whether it was one.
    #[inline(always)]
    pub fn push_short_number(&self, text: &[u8], column: &Column, item: &mut NewItem) -> bool {
        if matches!(column.short_numbers, ShortNumbers::None) {
            return false;
        }
        let Some((digits, scale)) = short_number(text, self.conventions.decimal) else { return false };
        item.push_cell(match column.short_numbers {
            ShortNumbers::Ints if scale == 0 => Cell::Int(digits),
            ShortNumbers::Decimals => Cell::Decimal { digits, scale: scale as u8 },
            ShortNumbers::WithPlaces(places) if places == scale => Cell::Decimal { digits, scale: scale as u8 },
            _ => return false,
        });
        true
    }

    /// For sources whose values have types of their own.
    pub fn convert<'a>(&self, value: Value<'a>, column: &Column) -> Result<Value<'a>> {
        match (&value, &column.declared) {
            (Value::Text(_), _) if column.is_plain => Ok(value),
            (Value::Text(text), _) => self.parse(text, column).map(Value::into_owned),
            _ if self.is_typed_null(&value, column) => Ok(Value::Null),
            _ if column.notation.is_some() => self.parse(&value.to_string(), column).map(Value::into_owned),
            (Value::Timestamp(instant), Some(declared)) if declared.kind == Type::Date => {
                let clock = self.conventions.zone.clock(*instant).naive_local().to_string();
                self.conventions
                    .parse(&clock, &Type::Date.into())
                    .map(Value::into_owned)
                    .map_err(|error| column.locate(error))
            }
            (_, Some(declared)) => cast(value, declared, self.conventions.zone)
                .map_err(|error| column.locate(error.with_kind(ErrorKind::Parse))),
            (_, None) => Ok(value),
        }
    }
}

impl Column {
    /// Whether it is a packed or a binary number.
    pub fn is_bytes(&self) -> bool {
        self.notation.is_some_and(|notation| !notation.is_text())
    }

    #[cold]
    pub fn locate(&self, error: Error) -> Error {
        error.at(format_args!("field `{}`", self.name))
    }

    /// Locates the error, and points to `nulls` if the text looks like a way of saying that there is no value.
    #[cold]
    pub fn refuse(&self, text: &str, error: Error) -> Error {
        let (text, error) = (text.trim(), self.locate(error));
        let words = ["na", "n/a", "n.a.", "nan", "null", "none", "\\n", "-", "--", "–", "?"];
        let is_zero_date = text.starts_with("00") && text.chars().all(|c| "0-./: ".contains(c));
        let is_placeholder =
            text.starts_with('#') || is_zero_date || words.iter().any(|word| word.eq_ignore_ascii_case(text));
        if is_placeholder { error.hint("if it means no value, list it in a file reader's `nulls`") } else { error }
    }
}

/// `undeclared` gives the type of a column that `types` doesn't name, where the source knows it.
pub(super) fn fields_of(columns: &[Column], undeclared: impl Fn(usize) -> Option<Type>) -> Result<Fields> {
    let mut fields = Fields::default();
    for (at, column) in columns.iter().enumerate() {
        let kind = column.declared.as_ref().map(|declared| declared.kind).or_else(|| undeclared(at));
        fields.append(&column.name, kind).map_err(advise_on_repeat)?;
    }
    fields.provisional = columns.is_empty();
    Ok(fields)
}

fn advise_on_repeat(error: Error) -> Error {
    error.hint(
        "rename one of them in the header or the query, or give a CSV file's names in `columns`, with `skip_lines: 1`",
    )
}

pub(super) fn header_names<S: AsRef<str>>(cells: impl IntoIterator<Item = S>) -> Vec<String> {
    let name = |(at, cell): (usize, S)| match cell.as_ref().trim() {
        "" => format!("column_{}", at + 1),
        name => name.to_string(),
    };
    cells.into_iter().enumerate().map(name).collect()
}

/// For each of the first file's columns, its position in a later file of the glob, which may order them otherwise.
pub(super) fn positions_in(names: &[String], columns: &[Column]) -> Result<Vec<usize>> {
    let theirs = Fields::new(names).map_err(advise_on_repeat)?;
    let positions: Option<Vec<usize>> = columns.iter().map(|column| Some(theirs.find(&column.name)?.slot)).collect();
    positions.filter(|_| names.len() == columns.len()).ok_or_else(|| {
        Error::fatal(format_args!(
            "its columns ({}) differ from the first file's ({})",
            listing(theirs.names()),
            listing(columns.iter().map(|column| column.name.as_str()))
        ))
    })
}
