//! What is wrong with a job file, and where.

use std::fmt;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use crate::domain::{mask_passwords, text::printable};

const MAX_SHOWN: usize = 20;

/// A job file that is refused, with every error rendered.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{text}")]
pub(crate) struct Invalid {
    pub text: String,
    /// That of the first error.
    pub line: usize,
}

impl Invalid {
    /// For a fault of the file as a whole.
    pub fn new(text: String) -> Self {
        Self { text, line: 1 }
    }
}

/// A place in a job file: its line from 1, and its column from 0 and length in characters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize)]
pub(crate) struct Span {
    pub line: usize,
    pub column: usize,
    pub length: usize,
}

impl Span {
    pub const START: Self = Self { line: 1, column: 0, length: 1 };
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Diagnostic {
    /// None until the error has risen to a node that knows its place.
    pub span: Option<Span>,
    pub message: String,
    pub hint: Option<String>,
    pub is_warning: bool,
}

impl Diagnostic {
    pub fn error(span: Span, message: impl Into<String>) -> Self {
        Self { span: Some(span), message: message.into(), hint: None, is_warning: false }
    }

    pub fn warning(span: Span, message: impl Into<String>) -> Self {
        Self { is_warning: true, ..Self::error(span, message) }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// For a fault that can reach us only as text, as serde's do, and that is written "fault; advice".
    pub fn from_text(span: Option<Span>, text: &str) -> Self {
        let (message, hint) = text.rsplit_once("; ").map_or((text, None), |(fault, advice)| (fault, Some(advice)));
        Self { span, message: message.into(), hint: hint.map(String::from), is_warning: false }
    }

    pub fn refuse(self, file: &str, source: &str) -> Invalid {
        refuse(vec![self], file, source)
    }

    pub fn render(&self, file: &str, source: &str) -> String {
        let span = self.span.unwrap_or(Span::START);
        let line = source.lines().nth(span.line.saturating_sub(1)).unwrap_or_default();
        let line = mask_passwords(line).replace(|c: char| c.is_control(), " ") + " ";
        let offset = |characters: usize| line.char_indices().nth(characters).map_or(line.len() - 1, |(at, _)| at);
        let marked = AnnotationKind::Primary.span(offset(span.column)..offset(span.column + span.length));
        let snippet = Snippet::source(&line).line_start(span.line).path(file).annotation(marked);
        let (message, hint) = (&self.message, self.hint.as_deref());
        let shown = |text: &str| printable(&mask_passwords(text)).into_owned();
        let level = if self.is_warning { Level::WARNING } else { Level::ERROR };
        let hint = hint.map(|hint| Level::HELP.with_name("hint").message(shown(hint)));
        Renderer::plain().render(&[level.primary_title(shown(message)).element(snippet).elements(hint)])
    }
}

pub(super) fn refuse(mut errors: Vec<Diagnostic>, file: &str, source: &str) -> Invalid {
    errors.sort_by_key(|error| error.span);
    errors.dedup();
    let mut shown: Vec<String> = errors.iter().take(MAX_SHOWN).map(|error| error.render(file, source)).collect();
    shown.extend((errors.len() > MAX_SHOWN).then(|| format!("and {} more errors", errors.len() - MAX_SHOWN)));
    Invalid { text: shown.join("\n\n"), line: errors.first().and_then(|first| first.span).map_or(1, |span| span.line) }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.hint.iter().try_for_each(|hint| write!(f, "; {hint}"))
    }
}

impl std::error::Error for Diagnostic {}

impl serde::de::Error for Diagnostic {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::from_text(None, &message.to_string())
    }

    fn missing_field(field: &'static str) -> Self {
        Self::custom(format_args!("the key `{field}` is missing")).hint("add it here")
    }
}
