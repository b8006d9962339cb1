//! Version 0.1.0 stored a secret's name in place of any text in a checkpoint that equalled its value. Such a checkpoint
//! opens to what the secret is now, so after a change it has keys and paths that never existed. Before a step goes
//! on from one, something outside the checkpoint has to show that the secret is the same.
//! The layouts read here are those of 0.1.0, and never change.

use std::path::Path;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value as Json;

use super::attempt::Attempt;
use crate::{
    db::{self, Address, Keyset, Row, Sql, checkpoint},
    domain::{Error, Result, is_sealed_by_name, text::name_key},
    expr::{Expression, Template},
    item::{Chunk, StepContext},
    task::{Partition, Plan},
};

fn secret_has_changed(place: &str) -> Error {
    Error::start_over(
        format_args!("a secret seems to have changed since the step was half done, and its value was part of {place}"),
        Some("give the secret its old value for this restart"),
    )
}

/// The opened items of a list that have such a seal.
fn marked<'a>(attempt: &Attempt, items: impl IntoIterator<Item = &'a Json>) -> Result<Vec<Json>> {
    items
        .into_iter()
        .filter(|item| is_sealed_by_name(item))
        .map(|item| attempt.place.run.facts.secrets.open(item))
        .collect()
}

fn items(list: &Json) -> impl Iterator<Item = &Json> {
    list.as_array().into_iter().flatten()
}

/// A partition vouches for the secret if it was recorded under its opened name, or if the plan would have it again.
pub(super) fn check_plan(whole: &Attempt, id: &str, plan: &Plan, context: &StepContext) -> Result<()> {
    let Some(sealed) = whole.update(|record| record.checkpoint.clone()).filter(is_sealed_by_name) else {
        return Ok(());
    };
    let partitions = |items: Vec<Json>| serde_json::from_value::<Vec<Partition>>(items.into());
    let named = partitions(marked(whole, items(&sealed["plan"]).filter(|entry| is_sealed_by_name(&entry["name"])))?)?;
    if named.iter().any(|partition| whole.place.run.latest(&whole.place.inside(partition).name_of(id)).is_some()) {
        return Ok(());
    }
    let stored = partitions(marked(whole, items(&sealed["plan"]))?)?;
    let stored: IndexMap<String, &Partition> = stored.iter().map(|partition| (partition.name(), partition)).collect();
    match plan.make(context)?.0.iter().any(|partition| stored.get(&partition.name()) == Some(&partition)) {
        true => Ok(()),
        false => Err(secret_has_changed("its plan")),
    }
}

/// A half-written file vouches for the secret by being there, and a query's key by being in the query.
pub(super) fn check_chunk(attempt: &Attempt, chunk: &Chunk, context: &StepContext) -> Result<()> {
    let Some(sealed) = attempt.update(|record| record.checkpoint.clone()) else { return Ok(()) };
    if !sealed["publishing"].is_null() {
        return Ok(());
    }
    let state = &sealed["state"];
    let files = marked(attempt, items(&state["files"]).chain([&state["rejects"]]).map(|file| &file["path"]))?;
    if !files.iter().filter_map(Json::as_str).all(|file| Path::new(file).exists()) {
        return Err(secret_has_changed("a file's name"));
    }
    if chunk.read.written("query").is_none() || attempt.place.run.facts.secrets.longest() == 0 {
        return Ok(());
    }
    let in_target = state_in_target(&sealed, chunk, context).unwrap_or_default();
    let keys = [state, &in_target].map(|state| [&state["reader"]["last"], &state["reader"]["greatest"]]);
    let keys = marked(attempt, keys.into_iter().flatten())?;
    for key in &keys {
        if query_has_key(chunk, Row::deserialize(key)?, context)? {
            return Ok(());
        }
    }
    if keys.is_empty() { Ok(()) } else { Err(secret_has_changed("the query's key")) }
}

fn render(option: &str, context: &StepContext) -> Result<String> {
    option.parse::<Template>().map_err(Error::fatal)?.render(context.scope())
}

fn address(db: &str, context: &StepContext) -> Result<Address> {
    Address::new(&render(db, context)?, context.folder())
}

/// It may be ahead of the repository's. If it can't be read, the step itself will say so.
fn state_in_target(sealed: &Json, chunk: &Chunk, context: &StepContext) -> Option<Json> {
    let target = address(chunk.write.iter().find_map(|route| route.writer.written("db"))?, context).ok()?;
    let mut connection = target.connect(false, &context.stop, context.scope().zone()).ok()?;
    let (_, state) = checkpoint::recorded(&mut *connection, sealed["token"].as_str()?).ok()??;
    serde_json::from_str(&state).ok()
}

fn query_has_key(chunk: &Chunk, key: Row, context: &StepContext) -> Result<bool> {
    let written = |option: &str| chunk.read.written(option).ok_or_else(|| secret_has_changed("the query's key"));
    let source = address(written("db")?, context)?;
    let query = Sql::deserialize(Json::from(written("query")?))?.query(source.dialect())?;
    let mut bind = IndexMap::new();
    for name in &query.parameters {
        bind.insert(name.clone(), written(&format!("bind/{name}"))?.parse::<Expression>().map_err(Error::fatal)?);
    }
    let parameters = db::bind(&query, &bind, context.scope())?;
    let mut connection = source.connect(false, &context.stop, context.scope().zone())?;
    let columns = connection.describe(&query.text, &parameters)?;
    let spelt = |at: usize| {
        let name = render(written("key").or_else(|_| written(&format!("key/{at}")))?, context)?;
        let column = columns.iter().find(|column| name_key(&column.name) == name_key(&name));
        Ok(column.map_or(name, |column| column.name.clone()))
    };
    let names: Vec<String> = (0..key.len()).map(spelt).collect::<Result<_>>()?;
    Ok(connection.greatest_key(&query.text, &parameters, &Keyset { key: &names, after: &[], up_to: &key })? == key)
}
