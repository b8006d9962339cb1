//! The option `records`: the kinds of record in one file, and the fields that they give together.

use indexmap::IndexMap;
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::typing::{Column, Types, Typing};
use crate::{
    domain::{At, Error, Result, Type},
    expr::{FromText, Scope, Templated},
    item::Fields,
};

/// The field that names an item's kind. It comes first.
const KIND_FIELD: &str = "record";

pub(super) type KindsOptions<C> = IndexMap<String, KindOptions<C>>;

/// One kind of record. The first whose `starts_with` or `matches` fits a record's text is taken.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub(super) struct KindOptions<C> {
    starts_with: Option<Templated<String>>,
    /// A regular expression.
    matches: Option<Templated<Regex>>,
    /// item (default); carry, whose fields go to the items that follow; context, for the step context; or ignore.
    r#as: Option<Templated<Role>>,
    pub columns: Option<C>,
    #[serde(default)]
    pub types: Types,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Role {
    #[default]
    Item,
    Carry,
    Context,
    Ignore,
}

impl FromText for Role {
    fn from_text(text: &str) -> Result<Self, String> {
        match text.to_lowercase().as_str() {
            "item" => Ok(Self::Item),
            "carry" => Ok(Self::Carry),
            "context" => Ok(Self::Context),
            "ignore" => Ok(Self::Ignore),
            _ => Err(format!("`{text}` is nothing that a record can be; choose item, carry, context or ignore")),
        }
    }
}

impl FromText for Regex {
    fn from_text(text: &str) -> Result<Self, String> {
        Self::new(text).map_err(|error| {
            let error = error.to_string();
            format!("`{text}` is not a regular expression: {}", error.rsplit("error: ").next().unwrap_or_default())
        })
    }
}

/// `has_own` tells whether the reader has `columns` or `types` too.
pub(super) fn check_kinds<C>(kinds: &Option<KindsOptions<C>>, has_own: bool) -> Result<(), &'static str> {
    match kinds {
        Some(_) if has_own => {
            Err("`records` takes the place of `columns` and `types`; give each kind of record its own")
        }
        Some(kinds) if kinds.is_empty() => Err("`records` is empty; name at least one kind of record"),
        Some(kinds) if kinds.values().any(|kind| kind.starts_with.is_some() == kind.matches.is_some()) => Err(
            "each kind in `records` needs either `starts_with` or `matches`; for all other records, write `matches: .`",
        ),
        _ => Ok(()),
    }
}

enum Sign {
    Start(String),
    Pattern(Regex),
}

pub(super) struct Kind {
    pub name: String,
    sign: Sign,
    pub role: Role,
    pub typing: Typing,
    pub columns: Vec<Column>,
    /// The field of each column, where items have them.
    pub slots: Vec<usize>,
}

pub(super) struct Kinds {
    pub list: Vec<Kind>,
    pub fields: Fields,
}

impl Kinds {
    pub fn new<C>(
        options: &KindsOptions<C>,
        scope: &dyn Scope,
        typing_of: impl Fn(&Types) -> Result<Typing>,
        names_in: impl Fn(&C) -> Result<Vec<String>>,
    ) -> Result<Self> {
        let mut kinds = Self { list: Vec::new(), fields: Fields::default() };
        kinds.fields.put(KIND_FIELD, Some(Type::Text));
        for (name, kind) in options {
            let mut add = || {
                let (typing, names) =
                    (typing_of(&kind.types)?, kind.columns.as_ref().map_or(Ok(Vec::new()), &names_in)?);
                typing.require(&names).and_then(|()| Fields::new(&names)).at("`columns`")?;
                let sign = match Templated::optional(&kind.matches, scope)? {
                    Some(pattern) => Sign::Pattern(pattern),
                    None => Sign::Start(Templated::optional(&kind.starts_with, scope)?.unwrap_or_default()),
                };
                let (role, columns) =
                    (Templated::optional(&kind.r#as, scope)?.unwrap_or_default(), typing.columns(&names));
                let given = columns.iter().filter(|_| matches!(role, Role::Item | Role::Carry));
                let slots = given.map(|column| kinds.slot_for(column)).collect::<Result<_>>()?;
                kinds.list.push(Kind { name: name.clone(), sign, role, typing, columns, slots });
                Result::<()>::Ok(())
            };
            add().at(format_args!("the record `{name}`"))?;
        }
        Ok(kinds)
    }

    /// Kinds may share a field.
    fn slot_for(&mut self, column: &Column) -> Result<usize> {
        let own = column.declared.as_ref().map_or(Type::Text, |declared| declared.kind);
        let kind = match self.fields.find(&column.name) {
            Some(field) if field.slot == 0 => {
                return Err(
                    Error::fatal("the field `record` names an item's kind").hint("give the column another name")
                );
            }
            Some(field) => field.kind.map_or(own, |kind| kind.widen(own)),
            None => own,
        };
        Ok(self.fields.put(&column.name, Some(kind)))
    }

    /// The number of a record's kind.
    #[inline]
    pub fn find(&self, text: &str) -> Option<usize> {
        self.list.iter().position(|kind| match &kind.sign {
            Sign::Start(start) => text.starts_with(start.as_str()),
            Sign::Pattern(pattern) => pattern.is_match(text),
        })
    }
}
