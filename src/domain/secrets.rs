//! Keeps secrets and database passwords out of everything that is stored or shown.

use std::{borrow::Cow, collections::BTreeMap, sync::LazyLock};

use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::{Context, Failure};

pub(crate) const MASK: &str = "***";
const MARKER_START: &str = "\0secrets.";

/// The values of the secrets that a job names.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Secrets {
    values: BTreeMap<String, String>,
    /// Longest first, so that one secret inside another is still hidden whole.
    hidden: Vec<String>,
}

impl Secrets {
    pub fn add(&mut self, name: &str, value: String) {
        // Logs are masked a line at a time, and messages quote only the start of a long value.
        let start = value.char_indices().nth(60).map(|(end, _)| &value[..end]);
        let parts = value.lines().map(str::trim).filter(|line| line.len() > 3).chain(start);
        self.hidden.extend(parts.chain([value.as_str()]).filter(|part| !part.is_empty()).map(String::from));
        self.hidden.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        self.hidden.dedup();
        self.values.insert(name.into(), value);
    }

    /// Also hides what a parent job hides.
    pub fn inherit(&mut self, parent: &Self) {
        parent.values.iter().for_each(|(name, value)| self.add(name, value.clone()));
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    /// The length of the longest text that has to be seen whole to be hidden.
    pub fn longest(&self) -> usize {
        self.hidden.first().map_or(0, String::len)
    }

    pub fn mask(&self, text: &str) -> String {
        self.hidden.iter().fold(mask_passwords(text).into_owned(), |text, secret| text.replace(secret, MASK))
    }

    pub fn mask_failure(&self, failure: &Failure) -> Failure {
        Failure { hints: failure.hints.iter().map(|hint| self.mask(hint)).collect(), ..failure.clone() }
    }

    pub fn mask_context(&self, context: &Context) -> Context {
        context.map_texts(|text| self.mask(text))
    }

    /// Replaces secrets with their names, in state that a restart needs back whole.
    pub fn seal(&self, state: &mut Json) {
        if !self.values.is_empty() {
            edit_strings(state, &|text| *text = self.seal_text(text));
        }
    }

    pub fn unseal(&self, state: &mut Json) {
        edit_strings(state, &|text| *text = self.unseal_text(text));
    }

    /// A password in a URL has no name to stand for it, and is masked for good.
    pub fn seal_context(&self, context: &Context) -> Context {
        context.map_texts(|text| {
            let sealed = self.seal_text(text);
            // In a URL a sealed secret is safe already.
            if sealed.contains(MARKER_START) { sealed } else { mask_passwords(text).into_owned() }
        })
    }

    pub fn unseal_context(&self, context: &Context) -> Context {
        context.map_texts(|text| self.unseal_text(text))
    }

    fn seal_text(&self, text: &str) -> String {
        let first_in = |rest: &str| {
            let secrets = self.values.iter().filter(|(_, value)| !value.is_empty());
            let found = secrets.filter_map(|(name, value)| Some((rest.find(value)?, name, value.len())));
            found.min_by_key(|(at, _, length)| (*at, usize::MAX - length))
        };
        let (mut sealed, mut rest) = (String::new(), text);
        while let Some((at, name, length)) = first_in(rest) {
            sealed += &rest[..at];
            sealed += &marker(name);
            rest = &rest[at + length..];
        }
        sealed + rest
    }

    fn unseal_text(&self, text: &str) -> String {
        self.values.iter().fold(text.into(), |text, (name, value)| text.replace(&marker(name), value))
    }
}

/// The name of a secret that a text still lacks after unsealing, because it isn't set in this execution.
pub(crate) fn missing_secret(text: &str) -> Option<&str> {
    text.split_once(MARKER_START)?.1.split('\0').next()
}

/// A sealed context as people may see it.
pub(crate) fn mask_sealed(context: &Context) -> Context {
    context.map_texts(|text| {
        let mut parts = text.split(MARKER_START);
        let start = parts.next().unwrap_or_default().to_string();
        parts.fold(start, |shown, part| shown + MASK + part.split_once('\0').map_or(part, |(_, rest)| rest))
    })
}

fn marker(name: &str) -> String {
    format!("{MARKER_START}{name}\0")
}

fn edit_strings(json: &mut Json, edit: &dyn Fn(&mut String)) {
    match json {
        Json::String(text) => edit(text),
        Json::Array(items) => items.iter_mut().for_each(|item| edit_strings(item, edit)),
        Json::Object(entries) => entries.values_mut().for_each(|item| edit_strings(item, edit)),
        _ => {}
    }
}

/// Hides the password of every PostgreSQL URL in a text. A template in its place is no secret, and stays.
pub(crate) fn mask_passwords(text: &str) -> Cow<'_, str> {
    static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
        let before_host = r#"(postgres(?:ql)?://(?:\$\{\{.*?\}\}|[^\s:/])*:)(\$\{\{.*?\}\}|[^\s"]+)(@)"#;
        let as_option = r#"(postgres(?:ql)?://(?:\$\{\{.*?\}\}|\S)*?[?&]password=)(\$\{\{.*?\}\}|[^\s&"']+)()"#;
        [as_option, before_host].iter().filter_map(|pattern| Regex::new(pattern).ok()).collect()
    });
    if !text.contains("postgres") || !text.contains("://") {
        return text.into();
    }
    let hide = |found: &Captures| match found[2].starts_with("${{") {
        true => found[0].to_string(),
        false => format!("{}{MASK}{}", &found[1], &found[3]),
    };
    Cow::Owned(PATTERNS.iter().fold(text.to_string(), |text, pattern| pattern.replace_all(&text, hide).into_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn url_passwords_are_hidden_and_templates_are_kept() {
        for (text, masked) in [
            ("db: postgres://etl:p@ss/w@db:5432/shop", "db: postgres://etl:***@db:5432/shop"),
            ("\"postgresql://db/x?user=a&password=pw&b=1\"", "\"postgresql://db/x?user=a&password=***&b=1\""),
            ("postgres://${{ params.user }}:pw@db", "postgres://${{ params.user }}:***@db"),
            ("postgres://etl:${{ secrets.PW }}@db", "postgres://etl:${{ secrets.PW }}@db"),
            ("postgres://etl@db:5432/shop", "postgres://etl@db:5432/shop"),
        ] {
            assert_eq!(mask_passwords(text), masked);
        }
    }

    #[test]
    fn sealed_state_holds_no_secret_and_comes_back_whole() {
        let mut secrets = Secrets::default();
        secrets.add("A", "hunter2".into());
        secrets.add("B", "secrets".into());
        let original = serde_json::json!({"plan": ["x hunter2 secrets hunter2"]});
        let mut state = original.clone();
        secrets.seal(&mut state);
        assert!(!state.to_string().contains("hunter2"));
        secrets.unseal(&mut state);
        assert_eq!(state, original);
    }
}
