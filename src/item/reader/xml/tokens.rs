//! The rules for single tokens: names, attributes, references and characters.

use std::borrow::Cow;

use quick_xml::{
    XmlVersion,
    errors::{Error as TokenError, IllFormedError, SyntaxError},
    escape::{EscapeError, resolve_xml_entity},
    events::{BytesRef, BytesStart, attributes::AttrError},
};

use crate::domain::{Error, Result, text::excerpt};

const MAX_NAME_BYTES: usize = 10_000;

/// By its local name, with its references resolved.
pub(super) struct Attribute<'a> {
    pub name: &'a str,
    pub has_prefix: bool,
    pub value: Cow<'a, str>,
}

/// Whether more text could make a token of `rest`.
pub(super) fn is_unfinished(error: &TokenError, rest: &str) -> bool {
    match error {
        TokenError::Syntax(SyntaxError::InvalidBangMarkup) => rest.len() <= "<!".len(),
        TokenError::Syntax(_) => true,
        TokenError::IllFormed(IllFormedError::UnclosedReference) => !rest[1..].contains(['<', '&']),
        _ => false,
    }
}

/// Without those that declare namespaces.
pub(super) fn attributes<'t>(tag: &'t BytesStart) -> Result<Vec<Attribute<'t>>> {
    let mut found = Vec::new();
    for attribute in tag.attributes() {
        let attribute = attribute.map_err(|error| refuse_attribute(&error, tag))?;
        let name = attribute.key.0;
        if !is_name(name) {
            return Err(not_a_name(name));
        }
        if !tag[..name.as_ptr().addr() - tag.as_ptr().addr()].ends_with([' ', '\t', '\r', '\n']) {
            return Err(Error::fatal(format_args!("a space is missing before the attribute `{}`", excerpt(name))));
        }
        if attribute.value.contains('<') {
            return Err(Error::fatal(format_args!("the attribute `{}` holds a `<`", excerpt(name)))
                .hint("write `&lt;`, or look for a quote that is never closed"));
        }
        let value = attribute.normalized_value_with(XmlVersion::Implicit1_0, 1, resolve_xml_entity);
        let value = value.map_err(refuse_token)?;
        if let Cow::Owned(resolved) = &value
            && let Some((_, error)) = first_forbidden(resolved)
        {
            return Err(error);
        }
        if name != "xmlns" && !name.starts_with("xmlns:") {
            found.push(Attribute { name: local_name(name), has_prefix: name.contains(':'), value });
        }
    }
    Ok(found)
}

pub(super) fn resolve<'b>(reference: &BytesRef, buffer: &'b mut [u8; 4]) -> Result<&'b str> {
    match reference.resolve_char_ref().map_err(refuse_token)? {
        Some(c) => {
            let text = c.encode_utf8(buffer);
            first_forbidden(text).map_or(Ok(text), |(_, error)| Err(error))
        }
        None => resolve_xml_entity(reference).ok_or_else(|| unknown_entity(reference)),
    }
}

/// A misspelt one could hide the encoding.
pub(super) fn check_declaration(declaration: &str) -> Result<()> {
    let tag = BytesStart::from_content(declaration, "xml".len());
    let found = attributes(&tag)?;
    let is_version = |text: &str| text.strip_prefix("1.").is_some_and(|minor| minor.parse::<u8>().is_ok());
    match found.iter().map(|attribute| attribute.name).collect::<Vec<_>>()[..] {
        ["version"] | ["version", "encoding" | "standalone"] | ["version", "encoding", "standalone"]
            if is_version(&found[0].value) =>
        {
            Ok(())
        }
        _ => Err(Error::fatal(r#"the declaration is not of the form <?xml version="1.0" encoding="UTF-8"?>"#)),
    }
}

pub(super) fn check_target(name: &str) -> Result<()> {
    match is_name(name) && !name.eq_ignore_ascii_case("xml") {
        true => Ok(()),
        false => Err(Error::fatal(format_args!("`<?{}` begins no processing instruction", excerpt(name)))),
    }
}

/// What a DOCTYPE declares is never applied, so it must declare nothing that would change a value.
pub(super) fn check_doctype(declarations: &str) -> Result<()> {
    if !declarations.split([' ', '\t', '\r', '\n', '[']).next().is_some_and(is_name) {
        return Err(Error::fatal("the DOCTYPE names no element"));
    }
    let gives_default = |declaration: &str| declaration.starts_with("ATTLIST") && declaration.contains(['"', '\'']);
    match declarations.split("<!").skip(1).find(|one| one.starts_with("ENTITY") || gives_default(one)) {
        Some(_) => Err(Error::fatal("the DOCTYPE declares an entity or an attribute's default, and those are refused")
            .hint("if you trust the file, expand them first: xmllint --noent --dtdattr --dropdtd")),
        None => Ok(()),
    }
}

/// The first character that no XML document may hold, with its place.
pub(super) fn first_forbidden(text: &str) -> Option<(usize, Error)> {
    // Without a branch for each byte, so that the compiler makes vector instructions of it.
    let is_suspect = |byte: &u8| (*byte < 0x20) & !matches!(byte, b'\t' | b'\n' | b'\r') | (*byte == 0xef);
    if !text.as_bytes().iter().fold(false, |found, byte| found | is_suspect(byte)) {
        return None;
    }
    let is_forbidden =
        |c: char| matches!(c, '\0'..='\x08' | '\x0b' | '\x0c' | '\x0e'..='\x1f' | '\u{fffe}' | '\u{ffff}');
    let (at, c) = text.char_indices().find(|(_, c)| is_forbidden(*c))?;
    Some((at, Error::fatal(format_args!("XML can't hold the character U+{:04X}", u32::from(c)))))
}

#[inline]
pub(super) fn local_name(name: &str) -> &str {
    name.bytes().position(|byte| byte == b':').map_or(name, |colon| &name[colon + 1..])
}

#[inline]
pub(super) fn is_name(name: &str) -> bool {
    let may_start = |c: char| {
        matches!(c, 'a'..='z' | 'A'..='Z' | '_' | ':')
            || matches!(u32::from(c), 0xc0..=0xd6 | 0xd8..=0xf6 | 0xf8..=0x2ff | 0x370..=0x37d | 0x37f..=0x1fff
                | 0x200c..=0x200d | 0x2070..=0x218f | 0x2c00..=0x2fef | 0x3001..=0xd7ff | 0xf900..=0xfdcf
                | 0xfdf0..=0xfffd | 0x1_0000..=0xe_ffff)
    };
    let may_follow =
        |c: char| may_start(c) || matches!(c, '0'..='9' | '-' | '.' | '·' | '\u{300}'..='\u{36f}' | '‿' | '⁀');
    let mut characters = name.chars();
    characters.next().is_some_and(may_start) && characters.all(may_follow) && name.len() <= MAX_NAME_BYTES
}

pub(super) fn not_a_name(text: &str) -> Error {
    match text.len() {
        0 => Error::fatal("a `<` is followed by no name"),
        1..=MAX_NAME_BYTES => Error::fatal(format_args!("`{}` is not an XML name", excerpt(text))),
        _ => Error::fatal("a name is over 10,000 bytes long"),
    }
}

pub(super) fn cut_short(sign: impl std::fmt::Display) -> Error {
    Error::fatal(format_args!("the file is cut short: {sign}"))
}

fn lone_ampersand() -> Error {
    Error::fatal("a `&` begins no reference").hint("write `&amp;`")
}

fn unknown_entity(name: &str) -> Error {
    if !is_name(name) {
        return lone_ampersand();
    }
    Error::fatal(format_args!("the entity `&{};` is refused", excerpt(name)))
        .hint("only &lt; &gt; &amp; &quot; &apos; and character references such as &#160; are read")
}

pub(super) fn refuse_token(error: TokenError) -> Error {
    match error {
        TokenError::IllFormed(IllFormedError::UnclosedReference)
        | TokenError::Escape(EscapeError::UnterminatedEntity(_)) => lone_ampersand(),
        TokenError::Escape(EscapeError::UnrecognizedEntity(_, name)) => unknown_entity(&name),
        other => other.into(),
    }
}

fn refuse_attribute(error: &AttrError, tag: &str) -> Error {
    let fault = match error {
        AttrError::Duplicated(..) => "an attribute is repeated",
        _ => "an attribute is not written as name=\"value\"",
    };
    Error::fatal(format_args!("{fault} in `<{}>`", excerpt(tag)))
}
