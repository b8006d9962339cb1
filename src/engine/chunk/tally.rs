//! What a portion adds to a commit besides its rows: sums, recorded skips, and the position that people see.

use super::{commit::Commit, held::Portion};
use crate::{
    domain::{
        Context, ErrorKind, Result, Skip, Value,
        text::{grouped, shorten},
    },
    engine::attempt::Attempt,
    expr::add,
    item::{Fields, Refusal, Row},
};

/// How many of a step's skips the repository keeps, and how much of each.
const RECORDED_SKIPS: u64 = 1000;
const RECORDED_CHARACTERS: usize = 10_000;

/// A sum that outgrows an int goes on as a decimal.
#[inline]
pub(in crate::engine) fn add_to_sum(sum: &Value, term: &Value) -> Result<Value<'static>> {
    add(sum, term).or_else(|_| add(&sum.as_decimal().into(), term))
}

/// The sums after the portion. They are added in input order, so they don't depend on the threads.
pub(super) fn add_up(portion: &Portion, names: &[String], before: &Context) -> Result<Context> {
    let mut totals: Vec<Value> = names.iter().map(|name| before.get_or_null(name)).collect();
    for slice in portion.slices() {
        for term in slice.batch.rows.routed.terms(slice.rows).iter().filter(|term| slice.batch.is_kept(term.row)) {
            let total = &mut totals[term.sum];
            *total = add_to_sum(total, &term.value).map_err(|error| {
                let error = error.with_kind(ErrorKind::Fatal).at(format_args!("the sum `{}`", names[term.sum]));
                error.at_line(slice.batch.place(term.row))
            })?;
        }
    }
    Ok(names.iter().zip(totals).collect())
}

pub(super) fn skip(row: &Row, refusal: &Refusal, read_fields: &Fields, attempt: &Attempt) -> Skip {
    Skip {
        step: attempt.name.clone(),
        source: row.origin().name.to_string(),
        line: row.line(),
        phase: refusal.phase.as_str().into(),
        error: attempt.place.run.facts.secrets.mask(&refusal.error.to_string()),
        record: row.raw(read_fields),
    }
}

/// Lists the portion's skips for the repository. The commit's totals don't include them yet.
pub(super) fn note_skips(portion: &Portion, read_fields: &Fields, token: &str, attempt: &Attempt, next: &mut Commit) {
    for (number, (batch, row, refusal)) in (next.totals.skip_count()..RECORDED_SKIPS).zip(portion.refusals()) {
        let whole = skip(&batch.row(row), refusal, read_fields, attempt);
        let [error, record] = [&whole.error, &whole.record].map(|text| shorten(text, RECORDED_CHARACTERS).into_owned());
        next.skips.push((format!("{token}-{number}"), Skip { error, record, ..whole }));
    }
}

/// After what a restart would resume; None for an empty portion.
pub(super) fn position(portion: &Portion, is_input: bool, pass: usize) -> Option<String> {
    let last = portion.slices().next_back()?;
    let row = last.batch.row(last.rows.end - 1);
    Some(match &*row.origin().name {
        _ if !is_input => format!("part of pass {}", pass + 1),
        "range" | "query" | "reader" => format!("item {}", grouped(row.line())),
        source => format!("line {} of {source}", grouped(row.line())),
    })
}
