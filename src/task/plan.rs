use std::{
    collections::HashSet,
    num::NonZeroUsize,
    path::{Path, PathBuf},
};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::inbox::InboxOptions;
use crate::{
    db::{self, Sql},
    domain::{At, Context, Error, Result, Value, text::grouped},
    expr::{Expression, Scope, Templated},
    item::{Plain, StepContext, Use},
    store::Stores,
};

pub(crate) const MAX_PARTITIONS: usize = 100_000;

/// One part of a partitioned step's work: a name, and the values that `partition.X` gives.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Partition(Context);

impl Partition {
    /// The name must be unique in the plan.
    pub fn new(name: &str) -> Self {
        Self(Context::from_iter([("name", name.into())]))
    }

    /// Adds a value.
    #[must_use]
    pub fn with<'v>(mut self, key: &str, value: impl Into<Value<'v>>) -> Self {
        self.0.set(key, value);
        self
    }

    pub(crate) fn of_file(path: &Path, stores: &Stores) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        Self::new(&name).with("stem", name.split('.').next()).with("path", stores.spelt(path))
    }

    pub(crate) fn name(&self) -> String {
        self.0.get_or_null("name").to_string()
    }

    pub(crate) fn values(&self) -> &Context {
        &self.0
    }
}

/// Divides a step's work. The plan is stored, so a restart doesn't ask again.
pub trait Partitioner: Send {
    /// The partitions, in the order in which they are to start.
    fn plan(&mut self, step: &StepContext) -> Result<Vec<Partition>>;
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Plan {
    /// One partition for each file of a glob, with `name`, `stem` and `path`.
    Files(Templated<String>),
    Inbox(Box<InboxOptions>),
    Range(Range),
    /// Partitions as written, each with a `name`.
    List(Vec<IndexMap<String, Plain>>),
    Query(Query),
    Use(Use),
}

/// `count` inclusive ranges that cover from..to, with `name`, `from` and `to`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Range {
    from: Templated<i64>,
    to: Templated<i64>,
    count: Templated<NonZeroUsize>,
}

/// One partition for each row, which needs a `name` column.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Query {
    db: Templated<String>,
    query: Sql,
    #[serde(default)]
    bind: IndexMap<String, Expression>,
}

impl Plan {
    /// The partitions, and what to call the plan if it has none.
    pub fn make(&self, step: &StepContext) -> Result<(Vec<Partition>, String)> {
        let scope = step.scope();
        let (partitions, label): (Vec<Partition>, String) = match self {
            Self::Files(glob) => {
                let (glob, stores) = (glob.get(scope)?, step.stores());
                (of_files(&stores.matching(&glob)?, &stores), format!("no file matches {glob}"))
            }
            Self::Inbox(options) => {
                let (folders, stores) = (options.folders(step)?, step.stores());
                (
                    of_files(&folders.settled_files(&stores)?, &stores),
                    format!("no settled file matches {}", folders.glob),
                )
            }
            Self::Range(range) => {
                let (from, to) = (range.from.get(scope)?, range.to.get(scope)?);
                (ranges(from, to, range.count.get(scope)?.get()), format!("the range {from} to {to} is empty"))
            }
            Self::List(list) => {
                (list.iter().map(|entry| listed(entry, scope)).collect::<Result<_>>()?, "the list is empty".into())
            }
            Self::Query(Query { db, query, bind }) => {
                let address = step.address(db)?;
                let query = query.query(address.dialect())?;
                let mut connection = address.connect(false, &step.stop, scope.zone())?;
                let answer = connection
                    .query(&query.text, &db::bind(&query, bind, scope)?, MAX_PARTITIONS + 1)
                    .at("the plan's query")?;
                (
                    answer.named_rows().map(Partition).collect(),
                    format!("the query `{}` gives no row", query.text.trim()),
                )
            }
            Self::Use(component) => {
                (step.build::<Box<dyn Partitioner>>(*component)?.plan(step)?, "the partitioner gives nothing".into())
            }
        };
        check(&partitions).map(|()| (partitions, label))
    }
}

fn of_files(files: &[PathBuf], stores: &Stores) -> Vec<Partition> {
    files.iter().map(|file| Partition::of_file(file, stores)).collect()
}

fn ranges(from: i64, to: i64, count: usize) -> Vec<Partition> {
    let (total, count) = (i128::from(to) - i128::from(from) + 1, count as i128);
    let start = |part: i128| i128::from(from) + part * (total / count) + part.min(total % count);
    let partition = |part: i128| {
        Partition(Context::default())
            .with("name", part as i64)
            .with("from", start(part) as i64)
            .with("to", (start(part + 1) - 1) as i64)
    };
    (0..count.min(total)).take(MAX_PARTITIONS + 1).map(partition).collect()
}

fn listed(entry: &IndexMap<String, Plain>, scope: &dyn Scope) -> Result<Partition> {
    entry.iter().map(|(key, written)| Ok((key, written.value(scope)?))).collect::<Result<_>>().map(Partition)
}

fn check(partitions: &[Partition]) -> Result<()> {
    if partitions.len() > MAX_PARTITIONS {
        return Err(Error::fatal(format_args!("the plan has over {} partitions", grouped(MAX_PARTITIONS as u64)))
            .hint("make them larger"));
    }
    let mut seen = HashSet::new();
    partitions.iter().map(Partition::name).try_for_each(|name| match seen.replace(name.clone()) {
        _ if name.is_empty() => Err(Error::fatal("each partition needs a `name`")),
        Some(twin) => Err(Error::fatal(format_args!("two partitions have the name `{twin}`"))
            .hint("names must differ, and a file's partition has its name without the folder")),
        None => Ok(()),
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn ranges_cover_everything_larger_first() {
        let bounds = |from, to, count| -> Vec<String> {
            let show =
                |part: &super::Partition| format!("{}..{}", part.0.get_or_null("from"), part.0.get_or_null("to"));
            super::ranges(from, to, count).iter().map(show).collect()
        };
        assert_eq!(bounds(1, 10, 3), ["1..4", "5..7", "8..10"]);
        assert_eq!(bounds(1, 2, 5), ["1..1", "2..2"]);
        assert_eq!(bounds(i64::MIN, i64::MAX, 2), ["-9223372036854775808..-1", "0..9223372036854775807"]);
        assert!(bounds(5, 1, 2).is_empty());
    }
}
