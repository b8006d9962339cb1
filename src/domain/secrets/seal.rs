//! The mark that stands for a secret in a stored text: `\0secrets.NAME=ENCRYPTED\0`.

use std::fmt;

use serde_json::Value as Json;

use super::passwords::MASK;
use crate::domain::{Context, Error, Remedy, Value};

const START: &str = "\0secrets.";

#[derive(Clone, Copy)]
pub(super) struct Seal<'a> {
    /// Empty for the password of a URL.
    pub name: &'a str,
    /// None in what version 0.1.0 stored, which is the name alone.
    pub encrypted: Option<&'a str>,
}

impl fmt::Display for Seal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.encrypted {
            Some(encrypted) => write!(f, "{START}{}={encrypted}\0", self.name),
            None => write!(f, "{START}{}\0", self.name),
        }
    }
}

impl Seal<'_> {
    /// Why it stays shut.
    pub fn refusal(self) -> Error {
        let holds = |what: &str| Error::fatal(format_args!("the stored value holds {what}"));
        let key_file = "put the repository's -key file back";
        match (self.name, self.encrypted) {
            ("", None) => holds("a password that was not kept")
                .hint("start the step that set it again with --from")
                .with_remedy(Remedy::StartOver),
            ("", Some(_)) => holds("a password that was sealed with another key").hint(key_file),
            (name, None) => holds(&format!("the secret {name}, which is not set now")).hint("set it"),
            (name, Some(_)) => {
                holds(&format!("the secret {name}, which is not set now or was sealed with another key"))
                    .hint(format_args!("set it, or {key_file}"))
            }
        }
    }
}

pub(super) enum Piece<'a> {
    Plain(&'a str),
    /// With its whole text.
    Sealed(Seal<'a>, &'a str),
}

pub(super) fn pieces(mut text: &str) -> impl Iterator<Item = Piece<'_>> {
    std::iter::from_fn(move || {
        let Some(inside) = text.strip_prefix(START) else {
            let plain;
            (plain, text) = text.split_at(text.find(START).unwrap_or(text.len()));
            return (!plain.is_empty()).then_some(Piece::Plain(plain));
        };
        let (inside, rest) = inside.split_once('\0').unwrap_or((inside, ""));
        let (name, encrypted) = inside.split_once('=').map_or((inside, None), |(name, hex)| (name, Some(hex)));
        let whole = &text[..text.len() - rest.len()];
        text = rest;
        Some(Piece::Sealed(Seal { name, encrypted }, whole))
    })
}

pub(super) fn seals(text: &str) -> impl Iterator<Item = Seal<'_>> {
    pieces(text).filter_map(|piece| if let Piece::Sealed(seal, _) = piece { Some(seal) } else { None })
}

/// Keeps the seals for which there is no replacement.
pub(super) fn replace_seals(text: &str, mut replacement: impl FnMut(Seal) -> Option<String>) -> String {
    let replaced = pieces(text).map(|piece| match piece {
        Piece::Plain(plain) => plain.into(),
        Piece::Sealed(seal, whole) => replacement(seal).unwrap_or_else(|| whole.to_string()),
    });
    replaced.collect()
}

/// Refuses a value in which a secret could not be opened.
pub(crate) fn require_opened(value: &Value) -> Result<(), Error> {
    let (Value::Text(text) | Value::Json(text)) = value else { return Ok(()) };
    seals(text).next().map_or(Ok(()), |seal| Err(seal.refusal()))
}

/// A sealed context as people may see it.
pub(crate) fn mask_sealed(context: &Context) -> Context {
    let mask = |text: &str| replace_seals(text, |_| Some(MASK.into()));
    context.map_texts(mask).iter().map(|(key, value)| (mask(key), value.clone())).collect()
}

/// Whether it has a seal of version 0.1.0, which opens to whatever value the secret has now.
pub(crate) fn is_sealed_by_name(json: &Json) -> bool {
    match json {
        Json::String(text) => seals(text).any(|seal| seal.encrypted.is_none()),
        Json::Array(items) => items.iter().any(is_sealed_by_name),
        Json::Object(entries) => entries.values().any(is_sealed_by_name),
        _ => false,
    }
}
