//! Reads an `xml` writer's templates, and refuses those that could make an ill-formed document with any items at all.

use super::tokens::{self, Kind, Token, VALUE, shown};
use crate::{
    expr::{FromText, Template},
    item::writer::{
        layout::{Pattern, Piece, Plan},
        text_style::OutputEncoding,
        xml_text::can_hold,
    },
};

pub(super) struct Document {
    /// With a `Begin` and an `End` around each element of an item.
    plan: Plan,
    /// As its declaration says.
    pub encoding: OutputEncoding,
}

impl Document {
    pub fn read(templates: Plan<&Template>) -> Result<Self, String> {
        let mut plan = templates.map(Pattern::of_text);
        let mut reader = Reader { open: Vec::new(), stage: Stage::Start, encoding: OutputEncoding::Utf8 };
        let name = |level, key| if level == 0 { format!("`{key}`") } else { format!("the `{key}` of group {level}") };
        let mut depths = Vec::new();
        for (number, level) in plan.levels.iter_mut().enumerate() {
            depths.push(reader.open.len());
            reader.read(level.header.as_mut(), depths[number], false, &name(number, "header"))?;
            if reader.open.is_empty() {
                return Err("the items would have no element around them; open one in `header`, such as <Document>, \
                            and close it in `footer`"
                    .into());
            }
        }
        let depth = reader.open.len();
        reader.read(Some(&mut plan.item), depth, true, "`item`")?;
        reader.require_depth(depth, "`item`")?;
        for (number, level) in plan.levels.iter_mut().enumerate().rev() {
            reader.read(level.footer.as_mut(), depths[number], false, &name(number, "footer"))?;
            reader.require_depth(depths[number], &name(number, "footer"))?;
        }
        Ok(Self { plan, encoding: reader.encoding })
    }

    pub fn plan(&self, omits_empty: bool) -> Plan {
        let mut plan = self.plan.clone();
        plan.item.pieces.retain(|piece| omits_empty || !matches!(piece, Piece::Begin | Piece::End));
        plan
    }
}

/// How far a document has got, outside its root.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Stage {
    Start,
    Prolog,
    Typed,
    Rooted,
}

struct OpenElement {
    name: String,
    /// The prefixes that it declares.
    prefixes: Vec<String>,
}

/// Goes through the templates in the order of a document with one item.
struct Reader {
    open: Vec<OpenElement>,
    stage: Stage,
    encoding: OutputEncoding,
}

impl Reader {
    /// It may not close the first `depth` of the open elements, which belong to the templates around it.
    fn read(&mut self, pattern: Option<&mut Pattern>, depth: usize, is_item: bool, key: &str) -> Result<(), String> {
        let Some(pattern) = pattern else { return Ok(()) };
        let mut read = || {
            let skeleton = skeleton(pattern)?;
            let tokens = tokens::cut(&skeleton)?;
            tokens.iter().try_for_each(|token| self.follow(token, depth))?;
            Ok(pieces(&tokens, is_item))
        };
        pattern.pieces = read().map_err(|fault: String| format!("in {key}, {fault}"))?;
        Ok(())
    }

    fn require_depth(&self, depth: usize, key: &str) -> Result<(), String> {
        match self.open[depth..].last() {
            Some(OpenElement { name, .. }) => Err(format!("<{name}> is not closed; add </{name}> to {key}")),
            None => Ok(()),
        }
    }

    fn follow(&mut self, token: &Token, depth: usize) -> Result<(), String> {
        let (is_outside, before) = (self.open.is_empty(), self.stage);
        let refuse = |fault: &str| Err(format!("`{}` {fault}", shown(token.source)));
        if before == Stage::Start {
            self.stage = Stage::Prolog;
        }
        match &token.kind {
            Kind::Declaration { .. } if before != Stage::Start => return refuse("must come first in `header`"),
            Kind::Declaration { encoding: Some(label) } => self.encoding = OutputEncoding::from_text(label)?,
            Kind::DocumentType if before >= Stage::Typed => return refuse("must come once, before the root element"),
            Kind::DocumentType => self.stage = Stage::Typed,
            Kind::Text | Kind::CharacterData if is_outside && !is_blank(token.source) => {
                return refuse("lies outside the root element");
            }
            Kind::Start { .. } if is_outside && before == Stage::Rooted => return refuse("is a second root element"),
            Kind::Start { name, attributes, is_closed } => self.open_element(name, attributes, *is_closed)?,
            Kind::End { name } => match self.open[depth..].last() {
                Some(open) if open.name == *name => drop(self.open.pop()),
                Some(open) => return refuse(&format!("comes where </{}> should", open.name)),
                None => return refuse("closes an element that isn't open here"),
            },
            _ => {}
        }
        Ok(())
    }

    fn open_element(&mut self, name: &str, attributes: &[&str], is_closed: bool) -> Result<(), String> {
        let declared = attributes.iter().filter_map(|attribute| attribute.strip_prefix("xmlns:"));
        self.open.push(OpenElement { name: name.into(), prefixes: declared.map(String::from).collect() });
        self.stage = Stage::Rooted;
        let is_known = |prefix: &str| {
            matches!(prefix, "xml" | "xmlns")
                || self.open.iter().flat_map(|open| &open.prefixes).any(|known| known == prefix)
        };
        let mut prefixes = [&name].into_iter().chain(attributes).filter_map(|name| Some(name.split_once(':')?.0));
        if let Some(prefix) = prefixes.find(|prefix| !is_known(prefix)) {
            return Err(format!("the prefix `{prefix}` is not declared; add xmlns:{prefix}=\"…\" to the root element"));
        }
        self.open.truncate(self.open.len() - usize::from(is_closed));
        Ok(())
    }
}

fn is_blank(text: &str) -> bool {
    text.trim_matches([' ', '\t', '\r', '\n']).is_empty()
}

/// The template's text, with a mark for each value.
fn skeleton(pattern: &Pattern) -> Result<String, String> {
    let text = |piece: &Piece| match piece {
        Piece::Literal(text) => match text.chars().find(|c| !can_hold(*c)) {
            Some(c) => Err(format!("XML can't hold the character U+{:04X}", u32::from(c))),
            None => Ok(text.clone()),
        },
        _ => Ok(VALUE.to_string()),
    };
    pattern.pieces.iter().map(text).collect()
}

fn pieces(tokens: &[Token], marks_elements: bool) -> Vec<Piece> {
    let mut pieces = Vec::new();
    for (at, Token { source, kind }) in tokens.iter().enumerate() {
        if marks_elements && matches!(kind, Kind::Start { .. }) {
            // An element that is left out takes its line with it.
            let is_indented = at > 0 && is_blank(tokens[at - 1].source) && tokens[at - 1].source.contains('\n');
            pieces.insert(pieces.len() - usize::from(is_indented), Piece::Begin);
        }
        let is_content = matches!(kind, Kind::Text | Kind::CharacterData);
        for (values_before, text) in source.split(VALUE).enumerate() {
            pieces.extend((values_before > 0).then_some(Piece::Value { is_content }));
            // After a value that ends in `]]`, a `>` would be ill-formed.
            let text = if let Kind::Text = kind { text.replace('>', "&gt;") } else { text.into() };
            pieces.push(if is_content && !is_blank(&text) { Piece::Content(text) } else { Piece::Literal(text) });
        }
        if marks_elements && matches!(kind, Kind::End { .. } | Kind::Start { is_closed: true, .. }) {
            pieces.push(Piece::End);
        }
    }
    pieces
}
