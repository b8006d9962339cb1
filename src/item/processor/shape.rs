//! `select`, `drop` and `rename`. They change only the list of fields, and do nothing for each item.

use indexmap::IndexMap;

use crate::{
    domain::{At, Error, Result},
    expr::{Scope, Templated},
    item::{Fields, fields::Field},
};

fn named(names: &[Templated<String>], scope: &dyn Scope, fields: &Fields) -> Result<Vec<Field>> {
    names.iter().map(|name| fields.get(&name.get(scope)?).cloned()).collect()
}

fn keep(kept: Vec<Field>, fields: &mut Fields) -> Result<()> {
    if kept.is_empty() { Err(Error::fatal("no field would be left")) } else { fields.reshape(kept) }
}

pub(super) fn select(names: &[Templated<String>], scope: &dyn Scope, fields: &mut Fields) -> Result<()> {
    named(names, scope, fields).and_then(|selected| keep(selected, fields)).at("select")
}

pub(super) fn drop(names: &[Templated<String>], scope: &dyn Scope, fields: &mut Fields) -> Result<()> {
    let dropped = named(names, scope, fields).at("drop")?;
    let kept = fields.iter().filter(|field| dropped.iter().all(|gone| gone.slot != field.slot));
    keep(kept.cloned().collect(), fields).at("drop")
}

/// All at once, so that two fields can swap names.
pub(super) fn rename(
    names: &IndexMap<String, Templated<String>>,
    scope: &dyn Scope,
    fields: &mut Fields,
) -> Result<()> {
    let mut renamed: Vec<Field> = fields.iter().cloned().collect();
    for (old, new) in names {
        let (slot, new) = (fields.get(old).at("rename")?.slot, new.get(scope)?);
        renamed.iter_mut().filter(|field| field.slot == slot).for_each(|field| field.name.clone_from(&new));
    }
    fields.reshape(renamed).at("rename")
}
