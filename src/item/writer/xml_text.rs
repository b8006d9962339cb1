//! What XML allows in names and in text.

use std::sync::LazyLock;

use regex::Regex;

use crate::domain::{Error, Result};

/// A name without a prefix, as a regular expression.
pub(super) static NAME: LazyLock<String> = LazyLock::new(|| {
    let first = r"A-Z_a-z\xC0-\xD6\xD8-\xF6\xF8-\u02FF\u0370-\u037D\u037F-\u1FFF\u200C\u200D\u2070-\u218F";
    let first = format!(r"{first}\u2C00-\u2FEF\u3001-\uD7FF\uF900-\uFDCF\uFDF0-\uFFFD\U00010000-\U000EFFFF");
    format!(r"[{first}][{first}.0-9\xB7\u0300-\u036F\u203F\u2040-]*")
});

pub(super) fn is_name(text: &str) -> bool {
    static WHOLE: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| Regex::new(&format!("^{}$", *NAME)));
    WHOLE.as_ref().is_ok_and(|name| name.is_match(text))
}

pub(super) fn can_hold(c: char) -> bool {
    !matches!(c, '\0'..='\x08' | '\x0b' | '\x0c' | '\x0e'..='\x1f' | '\u{fffe}' | '\u{ffff}')
}

/// Appends a text so that it reads back the same from an element or an attribute, where a parser would turn tabs and
/// line breaks into spaces.
pub(super) fn escape(text: &str, out: &mut String) -> Result<()> {
    for c in text.chars() {
        match c {
            '&' => out.push_str("&amp;"),
            '<' => out.push_str("&lt;"),
            '>' => out.push_str("&gt;"),
            '"' => out.push_str("&quot;"),
            '\'' => out.push_str("&apos;"),
            '\t' => out.push_str("&#9;"),
            '\n' => out.push_str("&#10;"),
            '\r' => out.push_str("&#13;"),
            _ if can_hold(c) => out.push(c),
            _ => return Err(Error::invalid(format_args!("XML can't hold the character U+{:04X}", u32::from(c)))),
        }
    }
    Ok(())
}
