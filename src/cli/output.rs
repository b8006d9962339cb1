//! Standard output and error. A closed pipe is no error, and users' text is shown, never obeyed.

use std::{
    io::{ErrorKind, IsTerminal, Write},
    path::Path,
};

use crossterm::style::{Color, Stylize};
use unicode_width::UnicodeWidthStr;

use super::CommandResult;
use crate::{
    domain::{
        At, Status,
        text::{printable, printable_lines},
    },
    engine::OperatorError,
};

/// False if nobody reads any more.
pub(super) fn print_while_read(text: &str) -> CommandResult<bool> {
    let mut out = std::io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        written => Ok(written.map(|()| true).at("standard output")?),
    }
}

pub(super) fn print(text: &str) -> CommandResult<()> {
    print_while_read(text).map(drop)
}

pub(super) fn print_json(value: &impl serde::Serialize) -> CommandResult<()> {
    let text = serde_json::to_string_pretty(value).at("JSON")?;
    // JSON escapes only the first 32 control characters.
    let escaped = |c: char| if c.is_control() && c >= '\x7f' { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    print(
        &(if text.contains(|c: char| c.is_control() && c >= '\x7f') {
            text.chars().map(escaped).collect()
        } else {
            text
        } + "\n"),
    )
}

/// To standard error.
pub(super) fn note(text: impl AsRef<str>) {
    let _ = std::io::stderr().write_all((printable_lines(text.as_ref()) + "\n").as_bytes());
}

/// With the heading `error:`, which a job file's rendered errors have already.
pub(super) fn complaint(error: &OperatorError) -> String {
    if error.is_rendered() { error.to_string() } else { format!("error: {error}") }
}

/// For a command that the user is told to type.
pub(super) fn as_typed(path: &Path) -> String {
    let path = path.to_string_lossy();
    let is_plain = path.chars().all(|c| c.is_alphanumeric() || "/._-+,:@%".contains(c));
    if is_plain { path.into() } else { format!("'{}'", path.replace('\'', "'\\''")) }
}

pub(super) fn status_label(status: Status) -> String {
    format!("{} {status}", status.glyph())
}

/// Colours the status that starts a text, if standard output is a terminal that wants colour.
pub(super) fn paint(text: &str) -> String {
    let colours = [
        (Status::Completed, Color::DarkGreen),
        (Status::Failed, Color::DarkRed),
        (Status::Stopped, Color::DarkYellow),
        (Status::Started, Color::DarkCyan),
    ];
    let wanted =
        || std::io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    match colours.iter().find(|(status, _)| text.starts_with(status.glyph())) {
        Some((_, colour)) if wanted() => text.with(*colour).to_string(),
        _ => text.into(),
    }
}

/// Lines up rows under a header. `to_the_right` tells by position which columns hold numbers.
pub(super) fn table(header: &[&str], rows: &[Vec<String>], to_the_right: impl Fn(usize) -> bool) -> String {
    let header: Vec<String> = header.iter().map(ToString::to_string).collect();
    let rows: Vec<Vec<_>> =
        [&header].into_iter().chain(rows).map(|row| row.iter().map(|cell| printable(cell)).collect()).collect();
    let width =
        |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.width()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..header.len()).map(width).collect();
    let line = |row: &Vec<std::borrow::Cow<str>>| {
        let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, width))| {
            let (padding, cell) = (" ".repeat(width - cell.width()), paint(cell));
            if to_the_right(column) { padding + &cell } else { cell + &padding }
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_string() + "\n"
    };
    rows.iter().map(line).collect()
}
