//! Holds a run to a test's `expect`.

use super::{difference, files::Folders};
use crate::{
    db::Address,
    definition::{ExpectedRows, JobTest, TestFile},
    domain::{At, Conventions, Error, JobExecution, Result, Status, Value},
    expr::{Expression, Templated},
    item::StepContext,
};

pub(super) fn unmet(test: &JobTest, execution: &JobExecution, context: &StepContext, folders: &Folders) -> Vec<String> {
    let expect = &test.expect;
    // All else would only repeat that the job went another way.
    if let Err(error) = check_status(test, execution, context) {
        return vec![error.to_string()];
    }
    let exit_status =
        expect.exit_status.iter().filter(|expected| **expected != execution.exit_status).map(|expected| {
            Err(Error::fatal(format_args!("the exit status is {}, and not {expected}", execution.exit_status)))
        });
    let conditions = expect.assert.iter().flat_map(|all| &all.0).map(|condition| check_condition(condition, context));
    let files = expect.files.iter().map(|(path, file)| check_file(path, file, folders).at(path));
    let queries = expect.queries.iter().map(|query| check_rows(query, test, context, folders));
    let checked = exit_status.chain(conditions).chain(files).chain(queries);
    checked.filter_map(|result| Some(result.err()?.to_string())).collect()
}

fn check_status(test: &JobTest, execution: &JobExecution, context: &StepContext) -> Result<()> {
    let expected = Templated::optional(&test.expect.status, context.scope())?.unwrap_or(Status::Completed);
    let cause = execution.exit_message.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default();
    match execution.status {
        status if status == expected => Ok(()),
        status => Err(Error::fatal(format_args!("the job is {status}, and not {expected}{cause}"))),
    }
}

fn check_condition(condition: &Expression, context: &StepContext) -> Result<()> {
    match condition.holds(context.scope())? {
        true => Ok(()),
        false => Err(Error::fatal(format_args!("not true: {}", condition.explain(context.scope())))),
    }
}

fn check_file(path: &str, file: &TestFile, folders: &Folders) -> Result<()> {
    let (expected, written) = (folders.content_of(file)?, folders.in_scratch(path)?);
    if !written.exists() {
        return Err(Error::fatal("the job has left no such file"));
    }
    difference::of_files(&expected, &std::fs::read(written)?).map_or(Ok(()), |shown| Err(Error::fatal(shown)))
}

/// A test that lets something be real may look at the real database too.
fn check_rows(expected: &ExpectedRows, test: &JobTest, context: &StepContext, folders: &Folders) -> Result<()> {
    let (db, zone) = (expected.db.get(context.scope())?, context.scope().zone());
    let address = Address::new(&db, &folders.scratch)?;
    if test.real.is_empty() && folders.in_scratch(&db).is_err() {
        return Err(Error::fatal(format_args!(
            "{address} lies outside the scratch folder of a test that has no `real`"
        )));
    }
    let query = expected.query.query(address.dialect())?;
    let place = format!("`{}`", query.text.trim());
    let mut connection = address.connect(false, &context.stop, zone).at(&place)?;
    let found = connection.query(&query.text, &[], expected.rows.len() + difference::SHOWN_LINES).at(&place)?.rows;

    let is_value = |written: &Option<String>, value: &Value| match (written, value.kind()) {
        (Some(text), Some(kind)) => {
            *text == value.to_string()
                || Conventions::plain(zone).parse(text, &kind.into()).is_ok_and(|typed| typed == *value)
        }
        (written, kind) => written.is_none() && kind.is_none(),
    };
    let is_row = |written: &Vec<Option<String>>, row: &Vec<Value>| {
        written.len() == row.len() && written.iter().zip(row).all(|(written, value)| is_value(written, value))
    };
    let lines = difference::of_lists(
        (&expected.rows, |row| shown_row(row.iter().cloned())),
        (&found, |row| shown_row(row.iter().map(|value| (!value.is_null()).then(|| value.to_string())))),
        is_row,
    );
    lines.map_or(Ok(()), |lines| Err(Error::fatal(format_args!("{place} gives other rows {lines}"))))
}

fn shown_row(values: impl Iterator<Item = Option<String>>) -> String {
    let shown = |value: Option<String>| match value {
        None => "null".into(),
        // Bare, it would look like another row, and the difference would be out of sight.
        Some(text) if matches!(&*text, "" | "null") || text.contains(',') || text.trim() != text => format!("{text:?}"),
        Some(text) => text,
    };
    format!("[{}]", values.map(shown).collect::<Vec<_>>().join(", "))
}
