//! Cuts a template into XML's tokens. It is as strict as a parser must be, since what it lets pass is written as it is.

use std::{collections::HashSet, sync::LazyLock};

use regex::Regex;

use crate::{
    domain::text::excerpt,
    item::writer::xml_text::{NAME, can_hold},
};

/// Stands for an expression. No document may hold this character.
pub(super) const VALUE: char = '\u{ffff}';

pub(super) struct Token<'t> {
    pub source: &'t str,
    pub kind: Kind<'t>,
}

pub(super) enum Kind<'t> {
    Declaration {
        encoding: Option<&'t str>,
    },
    DocumentType,
    /// A comment or a processing instruction.
    Aside,
    Start {
        name: &'t str,
        attributes: Vec<&'t str>,
        is_closed: bool,
    },
    End {
        name: &'t str,
    },
    Text,
    CharacterData,
}

struct Syntax {
    token: Regex,
    attribute: Regex,
    reference: Regex,
}

static SYNTAX: LazyLock<Result<Syntax, regex::Error>> = LazyLock::new(|| {
    let (plain, space) = (&*NAME, r"[ \t\r\n]");
    let (name, equals) = (format!("{plain}(?::{plain})?"), format!("{space}*={space}*"));
    let quoted = |inside: &str| format!(r#"(?:"{inside}"|'{inside}')"#);
    let attribute = format!(r#"{space}+({name}){equals}(?:"[^<"]*"|'[^<']*')"#);
    let declaration = format!(
        r"<\?xml{space}+version{equals}{}(?:{space}+encoding{equals}(?<encoding>{}))?(?:{space}+standalone{equals}{})?{space}*\?>",
        quoted(r"1\.0"),
        quoted("[A-Za-z][A-Za-z0-9._-]*"),
        quoted("(?:yes|no)"),
    );
    let literal = r#"(?:"[^"]*"|'[^']*')"#;
    let external = format!("{space}+(?:SYSTEM|PUBLIC{space}+{literal}){space}+{literal}");
    let kinds = [
        format!("(?<declaration>{declaration})"),
        format!("(?<type><!DOCTYPE{space}+{name}(?:{external})?{space}*>)"),
        format!(r"(?<aside><!--(?:[^-]|-[^-])*-->|<\?(?<target>{plain})(?:{space}.*?)?\?>)"),
        r"(?<data><!\[CDATA\[.*?\]\]>)".into(),
        format!("</(?<end>{name}){space}*>"),
        format!("<(?<start>{name})(?:{attribute})*{space}*/?>"),
        "[^<]+".into(),
    ];
    Ok(Syntax {
        token: Regex::new(&format!("(?s)^(?:{})", kinds.join("|")))?,
        attribute: Regex::new(&attribute)?,
        reference: Regex::new("^(?:amp|lt|gt|quot|apos|#([0-9]+)|#x([0-9a-fA-F]+));")?,
    })
});

pub(super) fn cut(mut template: &str) -> Result<Vec<Token<'_>>, String> {
    let (syntax, mut tokens) = (SYNTAX.as_ref().map_err(ToString::to_string)?, Vec::new());
    while !template.is_empty() {
        let token = syntax.first_token(template).ok_or_else(|| {
            let markup = shown(template.split_inclusive('>').next().unwrap_or(template));
            format!(
                "`{markup}` is not well-formed; names are written out, values go in quotes, and a < in text is &lt;"
            )
        })?;
        syntax.check(&token)?;
        template = &template[token.source.len()..];
        tokens.push(token);
    }
    Ok(tokens)
}

/// For a message.
pub(super) fn shown(source: &str) -> String {
    excerpt(source.trim()).replace(VALUE, "${{ … }}")
}

impl Syntax {
    fn first_token<'t>(&self, template: &'t str) -> Option<Token<'t>> {
        let found = self.token.captures(template)?;
        let (source, part) = (found.get_match().as_str(), |name| found.name(name).map(|part| part.as_str()));
        let kind = match (part("start"), part("end")) {
            (Some(name), _) => {
                let attributes = self.attribute.captures_iter(source).filter_map(|found| Some(found.get(1)?.as_str()));
                Kind::Start { name, attributes: attributes.collect(), is_closed: source.ends_with("/>") }
            }
            (_, Some(name)) => Kind::End { name },
            _ if part("declaration").is_some() => {
                Kind::Declaration { encoding: part("encoding").map(|quoted| quoted.trim_matches(['"', '\''])) }
            }
            _ if part("target").is_some_and(|target| target.eq_ignore_ascii_case("xml")) => return None,
            _ if part("type").is_some() => Kind::DocumentType,
            _ if part("aside").is_some() => Kind::Aside,
            _ if part("data").is_some() => Kind::CharacterData,
            _ => Kind::Text,
        };
        Some(Token { source, kind })
    }

    fn check(&self, Token { source, kind }: &Token) -> Result<(), String> {
        let shown = || shown(source);
        match kind {
            Kind::Start { attributes, .. } if attributes.iter().collect::<HashSet<_>>().len() < attributes.len() => {
                Err(format!("`{}` has an attribute twice", shown()))
            }
            Kind::Start { .. } | Kind::Text if !source.split('&').skip(1).all(|rest| self.is_reference(rest)) => {
                Err(format!("`{}` has a & that XML doesn't know; write &amp;, or the character itself", shown()))
            }
            Kind::Start { .. } | Kind::Text => Ok(()),
            _ if source.contains(VALUE) => Err(format!(
                "a value can't be escaped in `{}`; put it in an element's text or in an attribute",
                shown()
            )),
            _ => Ok(()),
        }
    }

    /// `rest` follows a `&`.
    fn is_reference(&self, rest: &str) -> bool {
        let Some(found) = self.reference.captures(rest) else { return false };
        let is_allowed = |(group, radix)| {
            let code = |digits: regex::Match| u32::from_str_radix(digits.as_str(), radix).ok();
            found.get(group).is_none_or(|digits| code(digits).and_then(char::from_u32).is_some_and(can_hold))
        };
        [(1, 10), (2, 16)].into_iter().all(is_allowed)
    }
}
