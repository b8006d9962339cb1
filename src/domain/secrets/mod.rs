//! Keeps secrets and the passwords of URLs out of everything that is stored or shown.
//!
//! What only people read is *masked*. What the engine reads back is *sealed*: each secret in it is encrypted, so that
//! the text comes back as it was even if the secret has a new value by then. It may only have looked like the secret.

mod key;
mod passwords;
mod seal;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

pub(crate) use key::SealingKey;
use passwords::passwords;
pub(crate) use passwords::{MASK, has_masked_password, mask_passwords, without_postgres_passwords};
use seal::{Piece, Seal, pieces, replace_seals, seals};
pub(crate) use seal::{is_sealed_by_name, mask_sealed, require_opened};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::{Context, Failure, Result, text::percent_encoded};

/// The values of the secrets that a job names.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Secrets {
    values: BTreeMap<String, String>,
    /// Named by the job, and not given to this execution, which therefore can't open them either.
    unset: BTreeSet<String>,
    /// Texts with their secrets' names. Longest first, so that one secret inside another is still hidden whole.
    hidden: Vec<(String, String)>,
    key: SealingKey,
}

impl Secrets {
    pub fn new(key: SealingKey) -> Self {
        Self { values: BTreeMap::new(), unset: BTreeSet::new(), hidden: Vec::new(), key }
    }

    pub fn add(&mut self, name: &str, value: Option<String>) {
        let Some(value) = value else {
            self.unset.insert(name.into());
            return;
        };
        self.hide(name, &value);
        self.values.insert(name.into(), value);
    }

    fn hide(&mut self, name: &str, value: &str) {
        // Logs are masked a line at a time, and messages quote only the start of a long value.
        let start = value.char_indices().nth(60).map(|(end, _)| &value[..end]);
        let quoted = Json::from(value).to_string();
        let inside_json = &quoted[1..quoted.len() - 1];
        let in_url = percent_encoded(value);
        let lines = value.lines().map(str::trim).filter(|line| line.len() > 3);
        let parts = lines.chain(start).chain([value, inside_json, &in_url]);
        self.hidden.extend(parts.filter(|part| !part.is_empty()).map(|part| (part.into(), name.into())));
        self.hidden.sort_by(|a, b| b.0.len().cmp(&a.0.len()).then(a.cmp(b)));
        self.hidden.dedup();
    }

    /// Goes on hiding the values that secrets had when this was sealed.
    pub fn hide_earlier_values(&mut self, sealed: &impl Serialize) -> Result<()> {
        let mut earlier = BTreeSet::new();
        edit_texts(&mut serde_json::to_value(sealed)?, &mut |text| {
            let named = seals(text).filter(|seal| !seal.name.is_empty());
            earlier.extend(named.filter_map(|seal| Some((seal.name.to_string(), self.key.decrypt(seal.encrypted?)?))));
            text.into()
        });
        earlier.iter().for_each(|(name, value)| self.hide(name, value));
        Ok(())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    /// The length of the longest text that has to be seen whole to be hidden.
    pub fn longest(&self) -> usize {
        self.hidden.first().map_or(0, |(text, _)| text.len())
    }

    pub fn mask(&self, text: &str) -> String {
        self.hidden.iter().fold(mask_passwords(text).into_owned(), |text, (secret, _)| text.replace(secret, MASK))
    }

    pub fn mask_failure(&self, failure: &Failure) -> Failure {
        let mut masked = failure.clone();
        let source = masked.line.as_mut().map(|line| &mut line.source);
        masked.hints.iter_mut().chain(source).for_each(|text| *text = self.mask(text));
        masked
    }

    pub fn mask_context(&self, context: &Context) -> Context {
        context.map_texts(|text| self.mask(text))
    }

    /// Seals every text and key of a checkpoint.
    pub fn seal(&self, checkpoint: &mut Json) {
        edit_texts(checkpoint, &mut |text| self.seal_text(text));
    }

    /// The checkpoint as it was before it was sealed.
    pub fn open(&self, sealed: &Json) -> Result<Json> {
        let (mut checkpoint, mut refusal) = (sealed.clone(), None);
        edit_texts(&mut checkpoint, &mut |text| {
            self.open_text(text).map_err(|error| refusal = Some(error)).unwrap_or_default()
        });
        refusal.map_or(Ok(checkpoint), |refusal| Err(refusal.at("the checkpoint")))
    }

    /// Text that looks like a seal is sealed in turn, so that it too comes back as it is.
    fn seal_text(&self, text: &str) -> String {
        let sealed = pieces(text).map(|piece| match piece {
            Piece::Plain(plain) => self.seal_plain(plain),
            Piece::Sealed(_, whole) => self.seal_of("", whole),
        });
        sealed.collect()
    }

    /// For a text that is both shown and read back.
    pub fn seal_if_masked(&self, text: &str) -> Option<String> {
        (self.mask(text) != text).then(|| self.seal_text(text))
    }

    pub fn open_text(&self, sealed: &str) -> Result<String> {
        let mut refusal = None;
        let opened =
            replace_seals(sealed, |seal| self.open_seal(seal).ok_or_else(|| refusal = Some(seal.refusal())).ok());
        refusal.map_or(Ok(opened), Err)
    }

    /// Seals that could not be opened are kept as they are, for an execution that can.
    pub fn seal_context(&self, context: &Context) -> Context {
        context.map_keys_and_texts(|text| {
            let sealed = pieces(text).map(|piece| match piece {
                Piece::Plain(plain) => self.seal_plain(plain),
                Piece::Sealed(_, whole) => whole.into(),
            });
            sealed.collect()
        })
    }

    /// What can't be opened stays sealed, and fails only the step that uses it.
    pub fn unseal_context(&self, context: &Context) -> Context {
        context.map_keys_and_texts(|text| replace_seals(&with_lost_passwords_sealed(text), |seal| self.open_seal(seal)))
    }

    fn seal_plain(&self, text: &str) -> String {
        let (mut sealed, mut copied) = (String::new(), 0);
        for (place, name) in self.places_to_hide(text) {
            sealed.extend([&text[copied..place.start], &self.seal_of(name, &text[place.clone()])]);
            copied = place.end;
        }
        sealed + &text[copied..]
    }

    /// In order, and joined where they overlap. A password that is no secret has an empty name.
    fn places_to_hide(&self, text: &str) -> Vec<(Range<usize>, &str)> {
        let mut places = Vec::new();
        for (secret, name) in &self.hidden {
            places.extend(text.match_indices(secret).map(|(at, _)| (at..at + secret.len(), name.as_str())));
        }
        places.extend(passwords(text).into_iter().map(|place| (place, "")));
        places.sort_by_key(|(place, _)| place.start);
        places.dedup_by(|(later, _), (earlier, _)| {
            let overlaps = later.start < earlier.end;
            if overlaps {
                earlier.end = earlier.end.max(later.end);
            }
            overlaps
        });
        places
    }

    fn seal_of(&self, name: &str, text: &str) -> String {
        Seal { name, encrypted: Some(&self.key.encrypt(text)) }.to_string()
    }

    fn open_seal(&self, seal: Seal) -> Option<String> {
        match seal.encrypted {
            None => self.values.get(seal.name).cloned(),
            Some(_) if self.unset.contains(seal.name) && !self.values.contains_key(seal.name) => None,
            Some(encrypted) => self.key.decrypt(encrypted),
        }
    }
}

/// Version 0.1.0 stored `***` for the password of a PostgreSQL URL. It becomes a seal that nothing opens.
fn with_lost_passwords_sealed(text: &str) -> String {
    let mut text = text.to_string();
    if text.contains("postgres") {
        for password in passwords(&text).into_iter().rev() {
            if text[password.clone()] == *MASK {
                text.replace_range(password, &Seal { name: "", encrypted: None }.to_string());
            }
        }
    }
    text
}

/// The keys of objects too.
fn edit_texts(json: &mut Json, edit: &mut dyn FnMut(&str) -> String) {
    match json {
        Json::String(text) => *text = edit(text),
        Json::Array(items) => items.iter_mut().for_each(|item| edit_texts(item, edit)),
        Json::Object(entries) => {
            entries.values_mut().for_each(|value| edit_texts(value, edit));
            *entries = std::mem::take(entries).into_iter().map(|(key, value)| (edit(&key), value)).collect();
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;
    use crate::domain::{Type, Value};

    fn secrets(key: &SealingKey, value: Option<&str>) -> Secrets {
        let mut secrets = Secrets::new(key.clone());
        secrets.add("A", value.map(String::from));
        secrets.add("B", Some("secrets".into()));
        secrets
    }

    fn awkward_text() -> impl Strategy<Value = String> {
        let parts = vec!["shop", "sh", "secrets", "\0", "\0secrets.A", "=", "ftp://u:", "hunter2@h", "***", "é", " "];
        prop::collection::vec(prop::sample::select(parts), 0..8).prop_map(|parts| parts.concat())
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 500, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_checkpoint_comes_back_whole_whatever_the_secret_is_by_then(key in awkward_text(), text in awkward_text()) {
            let (sealing_key, original) = (SealingKey::default(), json!({key: [text, 1, null]}));
            let mut sealed = original.clone();
            secrets(&sealing_key, Some("shop")).seal(&mut sealed);
            prop_assert!(!sealed.to_string().contains("shop") && !sealed.to_string().contains("u:hunter2@"));
            prop_assert_eq!(secrets(&sealing_key, Some("sh")).open(&sealed).unwrap(), original);
        }
    }

    #[test]
    fn nothing_opens_without_the_key_or_the_secret() {
        let (key, mut sealed) = (SealingKey::default(), json!("shop-09"));
        secrets(&key, Some("shop")).seal(&mut sealed);
        assert!(secrets(&SealingKey::default(), Some("shop")).open(&sealed).is_err());
        assert!(secrets(&key, None).open(&sealed).is_err());
        assert_eq!(Secrets::new(key).open(&sealed).unwrap(), "shop-09", "the job no longer names the secret");
    }

    #[test]
    fn json_with_a_secret_is_still_json() {
        let secrets = secrets(&SealingKey::default(), Some("say \"hi\""));
        let json = Value::restore(Type::Json, json!({"a": "say \"hi\""}).to_string()).unwrap();
        let context = Context::from_iter([("k", json)]);
        let sealed = secrets.seal_context(&context);
        assert_eq!(mask_sealed(&sealed).get_or_null("k").to_string(), r#"{"a":"***"}"#);
        assert_eq!(secrets.unseal_context(&sealed), context);
    }
}
