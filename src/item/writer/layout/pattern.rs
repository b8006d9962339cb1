//! One template, and how it becomes lines of a file.

use crate::{
    domain::{Error, Result, Value, text::shorten},
    expr::{Compiled, Expression, FieldNames, Scope, Slots, Template, TemplatePart},
    item::writer::{text_style::TextStyle, xml_text},
};

#[derive(Clone)]
pub(crate) enum Piece {
    /// Text that gives no element its content.
    Literal(String),
    Content(String),
    /// The next expression.
    Value {
        is_content: bool,
    },
    /// What lies between this and its `End` is left out unless it has content.
    Begin,
    End,
}

#[derive(Clone, Default)]
pub(crate) struct Pattern {
    pub pieces: Vec<Piece>,
    pub expressions: Vec<Expression>,
}

/// What keeps a value from being taken for part of the layout.
#[derive(Clone, Copy)]
pub(crate) enum Values {
    OnOneLine,
    EscapedForXml,
}

pub(crate) struct Block {
    pub lines: u64,
    pub fill: String,
}

pub(crate) struct Style {
    pub values: Values,
    pub text: TextStyle,
    pub line_length: Option<usize>,
    pub block: Option<Block>,
}

impl Pattern {
    /// Its line ends become `\n`, and it loses a last one.
    pub fn of_text(template: &Template) -> Self {
        let piece = |part: &TemplatePart| match part {
            TemplatePart::Text(text) => Piece::Literal(text.replace("\r\n", "\n")),
            TemplatePart::Expression(_) => Piece::Value { is_content: true },
        };
        let mut pieces: Vec<Piece> = template.parts().iter().map(piece).collect();
        if let Some(Piece::Literal(last)) = pieces.last_mut() {
            last.truncate(last.strip_suffix('\n').unwrap_or(last).len());
        }
        Self { pieces, expressions: template.expressions().cloned().collect() }
    }

    pub(super) fn compile(&self, scope: &dyn Scope, fields: &dyn FieldNames) -> Result<Form> {
        let expressions = self.expressions.iter().map(|expression| expression.compile(scope, fields));
        let breaks = |piece: &Piece| if let Piece::Literal(text) = piece { text.matches('\n').count() } else { 0 };
        Ok(Form {
            pieces: self.pieces.clone(),
            expressions: expressions.collect::<Result<_>>()?,
            lines: 1 + self.pieces.iter().map(breaks).sum::<usize>() as u64,
        })
    }
}

/// A pattern that is ready to be filled in.
pub(super) struct Form {
    pieces: Vec<Piece>,
    expressions: Vec<Compiled>,
    /// In text, where no value can add one.
    pub lines: u64,
}

impl Form {
    pub fn write(&self, item: &impl Slots, style: &Style, out: &mut Vec<u8>) -> Result<()> {
        self.fill_in(item, style.values)?.split('\n').try_for_each(|line| style.write_line(line, out))
    }

    fn fill_in(&self, item: &impl Slots, values: Values) -> Result<String> {
        let (mut text, mut expressions) = (String::with_capacity(256), self.expressions.iter());
        // Where each open element began, and where the latest content ended.
        let (mut begun, mut content_end) = (Vec::new(), 0);
        for piece in &self.pieces {
            let start = text.len();
            match piece {
                Piece::Literal(literal) | Piece::Content(literal) => text.push_str(literal),
                Piece::Value { .. } => {
                    expressions.next().map_or(Ok(()), |expression| values.write(expression, item, &mut text))?
                }
                Piece::Begin => begun.push(start),
                Piece::End => text.truncate(begun.pop().filter(|begin| content_end <= *begin).unwrap_or(start)),
            }
            if matches!(piece, Piece::Content(_) | Piece::Value { is_content: true }) && text.len() > start {
                content_end = text.len();
            }
        }
        Ok(text)
    }
}

impl Values {
    fn write(self, expression: &Compiled, item: &impl Slots, out: &mut String) -> Result<()> {
        let text = Value::into_text(expression.evaluate(item)?);
        let written = match self {
            Self::EscapedForXml => xml_text::escape(&text, out),
            Self::OnOneLine if text.contains(['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}']) => {
                Err(Error::invalid("it has a line break").hint("remove it with regexp_replace(FIELD, '\\s+', ' ')"))
            }
            Self::OnOneLine => {
                out.push_str(&text);
                Ok(())
            }
        };
        written.map_err(|error| error.at(format_args!("`{}`", expression.explain(item))))
    }
}

impl Style {
    pub(super) fn write_line(&self, line: &str, out: &mut Vec<u8>) -> Result<()> {
        if let Some(wanted) = self.line_length.filter(|wanted| *wanted != line.chars().count()) {
            let (length, shown) = (line.chars().count(), shorten(line, 200));
            return Err(Error::invalid(format_args!(
                "the line '{shown}' has {length} characters, but `line_length` is {wanted}"
            )));
        }
        let start = out.len();
        out.extend_from_slice(line.as_bytes());
        self.text.end_line(start, out).map_err(|error| match self.values {
            Values::EscapedForXml => error.hint("an `xml` writer's encoding is set in the declaration in its `header`"),
            Values::OnOneLine => error,
        })
    }
}
