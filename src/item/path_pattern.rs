//! A split writer's `path` or an `http` writer's `url`, while the `file.` names or fields in it have no values.

use xxhash_rust::xxh3::xxh3_64;

use crate::{
    domain::Result,
    expr::{Expression, Name, Scope, Template, TemplatePart},
};

enum Stretch<'t> {
    Known(String),
    Open(&'t Expression),
}

fn stretches<'t>(path: &'t Template, scope: &dyn Scope) -> Result<Vec<Stretch<'t>>> {
    let stretch = |part: &'t TemplatePart| match part {
        TemplatePart::Expression(open) if open.uses(|name| matches!(name, Name::File(_))) => Ok(Stretch::Open(open)),
        TemplatePart::Expression(open) if open.uses_item() => Ok(Stretch::Open(open)),
        known => Ok(Stretch::Known(known.value(scope)?.to_string())),
    };
    path.parts().iter().map(stretch).collect()
}

/// One file name for all that the path may give, in the last folder that they share: `out/{file.key}.csv`.
/// The writer is locked and staged under it. A template without `file.` names is simply filled in.
pub(super) fn stand_in(path: &Template, scope: &dyn Scope) -> Result<String> {
    let mut name = String::new();
    let mut is_shared = true;
    for stretch in stretches(path, scope)? {
        is_shared &= matches!(stretch, Stretch::Known(_));
        name += &match stretch {
            Stretch::Known(text) if is_shared => text,
            Stretch::Known(text) => text.replace('/', "%"),
            Stretch::Open(expression) => placeholder(expression, scope)?,
        };
    }
    Ok(name)
}

/// It differs wherever the expression's other names do, as from one partition to the next.
fn placeholder(expression: &Expression, scope: &dyn Scope) -> Result<String> {
    let others = expression
        .names()
        .into_iter()
        .filter(|(name, _)| !matches!(name, Name::File(_) | Name::Bare(_) | Name::Source(_)));
    let values: Vec<_> = others.map(|(name, _)| name.resolve(scope)).collect::<Result<_>>()?;
    let source = expression.source();
    Ok(match values.is_empty() && source.chars().all(|c| c.is_ascii_alphabetic() || c == '.') {
        true => format!("{{{source}}}"),
        false => format!("{{{:08x}}}", xxh3_64(&serde_json::to_vec(&(source, values))?) as u32),
    })
}

pub(super) fn glob(path: &Template, scope: &dyn Scope) -> Result<String> {
    let mut glob = String::new();
    let is_number = |source: &str| source == "file.number" || source.starts_with("zeros(file.number");
    for stretch in stretches(path, scope)? {
        match stretch {
            Stretch::Known(text) => glob += &glob::Pattern::escape(&text),
            Stretch::Open(expression) if is_number(expression.source()) => glob += "[0-9]*",
            Stretch::Open(_) => glob += "?*",
        }
    }
    Ok(glob)
}
