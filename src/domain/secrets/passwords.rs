//! Finds the passwords in URLs of any scheme.

use std::{borrow::Cow, ops::Range, sync::LazyLock};

use regex::{Captures, Regex};

pub(crate) const MASK: &str = "***";

/// Hides the password of every URL in a text. A template in its place is no secret, and stays.
pub(crate) fn mask_passwords(text: &str) -> Cow<'_, str> {
    let passwords = passwords(text);
    if passwords.is_empty() {
        return text.into();
    }
    let (mut masked, mut copied) = (String::new(), 0);
    for password in passwords {
        masked.extend([&text[copied..password.start], MASK]);
        copied = password.end;
    }
    (masked + &text[copied..]).into()
}

/// Whether a URL in the text has lost its password to masking.
pub(crate) fn has_masked_password(text: &str) -> bool {
    passwords(text).into_iter().any(|password| text[password] == *MASK)
}

/// Hides the passwords of PostgreSQL URLs only. Stored hashes are made from its result, so it must never change.
pub(crate) fn without_postgres_passwords(text: &str) -> Cow<'_, str> {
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

/// Where the passwords are, in order and apart.
pub(super) fn passwords(text: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let mut separators = text.match_indices("://").map(|(at, _)| at).peekable();
    while let Some(separator) = separators.next() {
        let before = text[..separator].trim_end_matches(|c: char| c.is_ascii_alphanumeric() || "+-.".contains(c));
        let (start, end) = (separator + 3, separators.peek().copied().unwrap_or(text.len()));
        let url = Url {
            scheme: &text[before.len()..separator],
            rest: text[start..end].lines().next().unwrap_or_default(),
            opening: before.chars().next_back(),
        };
        found.extend(url.passwords().into_iter().map(|password| start + password.start..start + password.end));
    }
    found
}

struct Url<'a> {
    scheme: &'a str,
    /// From `://` to the next URL or the end of the line. Where in it the URL ends can only be guessed.
    rest: &'a str,
    /// The character before the scheme. None if the text starts with the URL, and so probably is nothing else.
    opening: Option<char>,
}

impl Url<'_> {
    fn passwords(&self) -> Vec<Range<usize>> {
        let mut found = self.passwords_in_options();
        // An @ in an option's password is not the one before the host.
        let mut before_options = self.rest.get(..found.first().map_or(self.rest.len(), |option| option.start));
        if self.opening.is_some() {
            before_options = before_options.and_then(|text| text.split('"').next());
        }
        found.splice(..0, before_options.and_then(|text| self.password_before_host(text)));
        found.retain(|password| !password.is_empty() && !self.rest[password.clone()].starts_with("${{"));
        found
    }

    fn password_before_host(&self, text: &str) -> Option<Range<usize>> {
        static USER: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"^(\$\{\{.*?\}\}|[^\s:/?\[])*:").ok());
        let start = USER.as_ref()?.find(text)?.end();
        let after = &text[start..];
        let first_at = after.find('@')?;
        let word_end = after[first_at..].find(char::is_whitespace).map_or(after.len(), |length| first_at + length);
        let password = &after[..after[..word_end].rfind('@')?];
        (!self.starts_with_port(password)).then_some(start..start + password.len())
    }

    /// As in `http://host:8080/to/ann@example.org`, or in `see http://host:8080 or ask ann@example.org`.
    fn starts_with_port(&self, password: &str) -> bool {
        let after_digits = password.trim_start_matches(|c: char| c.is_ascii_digit());
        let has_space = password.contains(char::is_whitespace);
        match after_digits.chars().next() {
            _ if after_digits.len() == password.len() => false,
            Some('/' | '?' | '#' | ';') => {
                has_space || !["postgres", "mysql", "mariadb"].iter().any(|database| self.scheme.contains(database))
            }
            Some(' ' | ',' | ':' | '.' | ')' | '\'' | '`') => has_space && !self.stands_apart(),
            _ => false,
        }
    }

    fn passwords_in_options(&self) -> Vec<Range<usize>> {
        static NAME: LazyLock<Option<Regex>> =
            LazyLock::new(|| Regex::new(r"(?i)[?&;](ssl)?(password|passwd|pwd)=").ok());
        let mut found: Vec<Range<usize>> = Vec::new();
        for name in NAME.iter().flat_map(|pattern| pattern.find_iter(self.rest)) {
            if found.last().is_some_and(|last| name.start() < last.end) {
                continue;
            }
            let separator = if name.as_str().starts_with(';') { ';' } else { '&' };
            let ends = |c: char| match self.opening {
                _ if c == separator => true,
                None => false,
                Some(quote @ ('"' | '\'' | '`')) => c == quote,
                Some(_) => c.is_whitespace() || c == '"' || c == '\'',
            };
            let value = &self.rest[name.end()..];
            found.push(name.end()..name.end() + value.find(ends).unwrap_or(value.len()));
        }
        found
    }

    /// Whether it is a value of its own, and not a word in a sentence.
    fn stands_apart(&self) -> bool {
        matches!(self.opening, None | Some('"' | '\'' | '`' | '='))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passwords_are_hidden() {
        for (text, masked) in [
            ("db: postgres://etl:p@ss/w@db:5432/shop", "db: postgres://etl:***@db:5432/shop"),
            ("\"postgresql://db/x?user=a&password=pw&b=1\"", "\"postgresql://db/x?user=a&password=***&b=1\""),
            ("postgres://${{ params.user }}:pw@db", "postgres://${{ params.user }}:***@db"),
            ("postgres://etl:12/34@db", "postgres://etl:***@db"),
            ("mysql://etl:12/34@db", "mysql://etl:***@db"),
            ("postgres://db:5432/x?password=a@b c&x=1", "postgres://db:5432/x?password=***&x=1"),
            ("postgresql+psycopg2://u:pw@db/x", "postgresql+psycopg2://u:***@db/x"),
            ("mysql://u:12 \"monkeys\"@h/db", "mysql://u:***@h/db"),
            ("can't reach sftp://u:two words@h, sorry@all", "can't reach sftp://u:***@h, sorry@all"),
            ("redis://:pw@h amqp://u:1234@h", "redis://:***@h amqp://u:***@h"),
            ("jdbc:sqlserver://h;user=u;Password=a&b;x=1", "jdbc:sqlserver://h;user=u;Password=***;x=1"),
            ("{\"a\":\"ftp://u:pw@h\",\"b\":\"x@y\"}", "{\"a\":\"ftp://u:***@h\",\"b\":\"x@y\"}"),
        ] {
            assert_eq!(mask_passwords(text), masked);
            assert!(has_masked_password(masked) && !has_masked_password(text), "{text}");
        }
    }

    #[test]
    fn what_is_no_password_is_kept() {
        for text in [
            "postgres://etl:${{ secrets.PW }}@db",
            "postgres://etl@db:5432/shop",
            "https://host:8443/users?mail=ann@example.org",
            "https://host?at=10:30&mail=ann@example.org",
            "http://[::1]:80/@ann",
            "see http://host:8080 or ask ann@example.org",
            "ftp://host:21\nann@example.org",
            "://://:@",
        ] {
            assert_eq!(mask_passwords(text), text);
        }
    }

    #[test]
    fn the_recipe_behind_stored_hashes_is_that_of_0_1_0() {
        let text = "postgres://u:pw@h mysql://u:pw@h postgres://u:two words@h";
        assert_eq!(without_postgres_passwords(text), "postgres://u:***@h mysql://u:pw@h postgres://u:two words@h");
    }
}
