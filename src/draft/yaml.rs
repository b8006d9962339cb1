//! Lines of YAML, in which any text stays text.

use std::fmt;

use crate::domain::text::{printable, shorten};

#[derive(Clone, Default)]
pub(super) struct Lines(Vec<String>);

impl Lines {
    /// The line must be YAML already.
    pub fn push(&mut self, line: impl Into<String>) {
        self.0.push(line.into());
    }

    pub fn set(&mut self, key: &str, value: &str) {
        self.push(format!("{}: {}", scalar(key), scalar(value)));
    }

    pub fn comment(&mut self, text: impl AsRef<str>) {
        let shown = printable(text.as_ref()).replace(needs_escape, "?");
        self.push(format!("# {}", shorten(&shown, 200)));
    }

    pub fn append(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    pub fn under(self, key: &str) -> Self {
        Self([format!("{key}:")].into_iter().chain(self.0.iter().map(|line| format!("  {line}"))).collect())
    }

    /// As an item of a list.
    pub fn listed(self) -> Self {
        Self(
            self.0.iter().enumerate().map(|(at, line)| format!("{} {line}", if at == 0 { '-' } else { ' ' })).collect(),
        )
    }
}

impl fmt::Display for Lines {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|line| writeln!(f, "{line}"))
    }
}

fn needs_escape(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// Quoted, unless YAML is sure to take it for this text.
pub(super) fn scalar(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_alphabetic() || matches!(c, '_' | '/'))
        && !text.ends_with(' ')
        && text.chars().all(|c| c.is_alphanumeric() || " _-./()%".contains(c))
        && !["null", "true", "false"].contains(&text.to_lowercase().as_str());
    if is_plain {
        return text.into();
    }
    let spelt = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '\n' => "\\n".into(),
        _ if needs_escape(c) => format!("\\u{:04x}", u32::from(c)),
        _ => c.into(),
    };
    format!("\"{}\"", text.chars().map(spelt).collect::<String>())
}

/// A template that gives this text.
pub(super) fn literal(text: &str) -> String {
    text.replace("${{", "${{ '$' }}{{")
}
