//! The SQL functions that every connection has: `decimal_sum` for the user, and those that rewritten statements call.

use std::path::Path;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use rusqlite::{
    Connection,
    functions::{Aggregate, Context, FunctionFlags},
    types::{Value as Cell, ValueRef},
};
use rust_decimal::Decimal;

use super::{
    numbers::{fits_real, real_as_decimal, to_real},
    times::{self, SORTABLE_LENGTH, Spelling},
};
use crate::{db::driver::ConnectOptions, expr::add};

/// `(time)`: the sortable spelling.
pub(super) const INSTANT: &str = "batch_tui_instant";
/// `(time)`: the short spelling.
pub(super) const SHORT: &str = "batch_tui_short";
/// `(time, days)`: the date that many days later.
pub(super) const SHIFTED_DATE: &str = "batch_tui_shifted_date";
/// `(time, example)`: the time spelt like the example, if it has an offset and can be.
pub(super) const SPELL_LIKE: &str = "batch_tui_spell_like";
/// `(time)`: the time with its sortable spelling in front.
pub(super) const RANKED: &str = "batch_tui_ranked";
/// `(ranked)`: the time again.
pub(super) const UNRANKED: &str = "batch_tui_unranked";
/// `(path)`: the path or `file:` URI, starting at the job's folder.
pub(super) const PATH: &str = "batch_tui_path";

const RANK_END: char = '\u{1}';

pub(super) fn register(connection: &mut Connection, options: &ConnectOptions) -> rusqlite::Result<()> {
    let (folder, confinement, zone) = (options.folder.to_path_buf(), options.confinement.clone(), options.zone);
    let sortable = move |text: &str| times::instant(text, zone).map(|instant| Spelling::Sortable.write(instant));
    on_text(connection, INSTANT, 1, move |text, _| sortable(text))?;
    on_text(connection, SHORT, 1, |text, _| Some(Spelling::Short.write(times::explicit_instant(text)?)))?;
    on_text(connection, SHIFTED_DATE, 2, move |text, call| {
        times::shifted_date(times::instant(text, zone)?, call.get(1).ok()?)
    })?;
    on_text(connection, SPELL_LIKE, 2, move |text, call| {
        times::spell_like(times::explicit_instant(text)?, call.get_raw(1).as_str().ok()?, zone)
    })?;
    on_text(connection, RANKED, 1, move |text, _| Some(format!("{}{RANK_END}{text}", sortable(text)?)))?;
    on_text(connection, UNRANKED, 1, |text, _| Some(text.get(SORTABLE_LENGTH..)?.strip_prefix(RANK_END)?.into()))?;
    on_text(connection, PATH, 1, move |path, _| {
        let file = path.strip_prefix("file:").map_or(path.into(), |uri| percent_decode_str(uri).decode_utf8_lossy());
        // The test has failed then, and its SQL goes on with a database that touches nothing.
        confinement.admit(&folder, &file).map_or_else(|_| Some(":memory:".into()), |()| in_folder(&folder, path))
    })?;
    connection.create_aggregate_function("decimal_sum", 1, FunctionFlags::SQLITE_DETERMINISTIC, DecimalSum)
}

/// A function that gives back its first argument, unless that is text and `change` has something else for it.
fn on_text(
    connection: &mut Connection,
    name: &str,
    arguments: i32,
    change: impl Fn(&str, &Context) -> Option<String> + Send + 'static,
) -> rusqlite::Result<()> {
    connection.create_scalar_function(name, arguments, FunctionFlags::SQLITE_DETERMINISTIC, move |call| {
        let changed = call.get_raw(0).as_str().ok().and_then(|text| change(text, call));
        changed.map_or_else(|| call.get(0), |text| Ok(Cell::Text(text)))
    })
}

fn in_folder(folder: &Path, path: &str) -> Option<String> {
    const SPECIAL_IN_URI: &AsciiSet = &CONTROLS.add(b'%').add(b'?').add(b'#');
    let is_relative = |path: &str| !(path.is_empty() || path.starts_with(['/', '?']) || path.starts_with(":memory:"));
    let folder = std::path::absolute(folder).ok()?;
    let folder = percent_encode(folder.as_os_str().as_encoded_bytes(), SPECIAL_IN_URI);
    match path.strip_prefix("file:") {
        Some(uri) => is_relative(uri).then(|| format!("file:{folder}/{uri}")),
        None => is_relative(path).then(|| format!("file:{folder}/{}", percent_encode(path.as_bytes(), SPECIAL_IN_URI))),
    }
}

/// `decimal_sum(x)`: a number if the exact total fits one, and otherwise its text.
struct DecimalSum;

impl Aggregate<Option<Decimal>, Cell> for DecimalSum {
    fn init(&self, _: &mut Context<'_>) -> rusqlite::Result<Option<Decimal>> {
        Ok(None)
    }

    fn step(&self, context: &mut Context<'_>, total: &mut Option<Decimal>) -> rusqlite::Result<()> {
        let term = match context.get_raw(0) {
            ValueRef::Null => return Ok(()),
            ValueRef::Integer(number) => Some(number.into()),
            // Digits past the fifteenth are noise from SQLite's own arithmetic, as in 3 * 1.1.
            ValueRef::Real(number) => format!("{number:.14e}").parse().ok().and_then(real_as_decimal),
            other => other.as_str().ok().and_then(|text| Decimal::from_str_exact(text.trim()).ok()),
        };
        let sum = term.and_then(|term| add(&total.unwrap_or_default().into(), &term.into()).ok()?.as_decimal());
        let fault =
            || rusqlite::Error::UserFunctionError("decimal_sum: a value is not a number, or the sum overflows".into());
        *total = Some(sum.ok_or_else(fault)?);
        Ok(())
    }

    fn finalize(&self, _: &mut Context<'_>, total: Option<Option<Decimal>>) -> rusqlite::Result<Cell> {
        Ok(match total.flatten() {
            None => Cell::Null,
            Some(total) if fits_real(total) => Cell::Real(to_real(total)),
            Some(total) => Cell::Text(total.to_string()),
        })
    }
}
