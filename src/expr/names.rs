//! What a name in an expression stands for.

use chrono::{DateTime, Utc};

use crate::domain::{Error, Metrics, Result, Value, Zone, require_opened, text::suggest};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Name {
    /// A field of the item, or in a decision a metric of its inputs.
    Bare(String),
    Param(String),
    Env(String),
    Secret(String),
    Profile(String),
    Job,
    InstanceId,
    ExecutionId,
    Step(String, StepProperty),
    Context(String),
    Previous(String),
    Partition(String),
    /// Where the item was read.
    Source(SourceProperty),
    /// Of the file that is being written.
    File(FileProperty),
    /// `item_number()` and `group_number()`.
    ItemNumber,
    GroupNumber,
    CurrentDate,
    CurrentTimestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum StepProperty {
    Status,
    ExitStatus,
    ExitMessage,
    ErrorKind,
    Metric(String),
    Context(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum SourceProperty {
    File,
    Line,
    Preamble,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum FileProperty {
    Key,
    Number,
    Count,
}

const STEP_PROPERTIES: [&str; 4] = ["status", "exit_status", "exit_message", "error_kind"];

/// Gives names their values when a step starts.
pub(crate) trait Scope {
    /// Never asked for the current date or time.
    fn value(&self, name: &Name) -> Result<Value<'static>>;
    fn zone(&self) -> Zone;
    /// When the instance was first launched.
    fn launched_at(&self) -> DateTime<Utc>;
}

impl Name {
    /// `quoted` tells whether the first part was in double quotes, which makes it a field's name.
    pub(super) fn from_parts(parts: &[String], quoted: bool) -> Result<Self, String> {
        let first = parts[0].to_lowercase();
        let rest: Vec<&str> = parts[1..].iter().map(String::as_str).collect();
        Ok(match (first.as_str(), rest.as_slice()) {
            ("current_date", []) if !quoted => Self::CurrentDate,
            ("current_timestamp", []) if !quoted => Self::CurrentTimestamp,
            (_, []) => Self::Bare(parts[0].clone()),
            ("params", [name]) => Self::Param(name.to_string()),
            ("env", [name]) => Self::Env(name.to_string()),
            ("secrets", [name]) => Self::Secret(name.to_string()),
            ("profile", [key]) => Self::Profile(key.to_string()),
            ("context", [key]) => Self::Context(key.to_string()),
            ("partition", [key]) => Self::Partition(key.to_string()),
            ("previous", ["context", key]) => Self::Previous(key.to_string()),
            ("source", ["file"]) => Self::Source(SourceProperty::File),
            ("source", ["line"]) => Self::Source(SourceProperty::Line),
            ("source", ["preamble"]) => Self::Source(SourceProperty::Preamble),
            ("file", ["key"]) => Self::File(FileProperty::Key),
            ("file", ["number"]) => Self::File(FileProperty::Number),
            ("file", ["count"]) => Self::File(FileProperty::Count),
            ("job", ["name"]) => Self::Job,
            ("job", ["instance_id"]) => Self::InstanceId,
            ("job", ["execution_id"]) => Self::ExecutionId,
            ("steps", [id, "status"]) => Self::Step(id.to_string(), StepProperty::Status),
            ("steps", [id, "exit_status"]) => Self::Step(id.to_string(), StepProperty::ExitStatus),
            ("steps", [id, "exit_message"]) => Self::Step(id.to_string(), StepProperty::ExitMessage),
            ("steps", [id, "error_kind"]) => Self::Step(id.to_string(), StepProperty::ErrorKind),
            ("steps", [id, "context", key]) => Self::Step(id.to_string(), StepProperty::Context(key.to_string())),
            ("steps", [id, metric]) if Metrics::NAMES.contains(metric) => {
                Self::Step(id.to_string(), StepProperty::Metric(metric.to_string()))
            }
            (root, rest) => return Err(format!("unknown name `{}`; {}", parts.join("."), hint(root, rest))),
        })
    }

    /// The names that are written as calls.
    pub(super) fn called(function: &str) -> Option<Self> {
        match function {
            "item_number" => Some(Self::ItemNumber),
            "group_number" => Some(Self::GroupNumber),
            _ => None,
        }
    }

    pub fn resolve(&self, scope: &dyn Scope) -> Result<Value<'static>> {
        match self {
            Self::CurrentDate => Ok(scope.zone().clock(scope.launched_at()).date_naive().into()),
            Self::CurrentTimestamp => Ok(scope.launched_at().into()),
            other => scope.value(other).and_then(|value| require_opened(&value).map(|()| value)),
        }
    }

    /// For a scope in which this name means nothing.
    pub fn unavailable(&self) -> Error {
        match self {
            Self::Bare(name) => Error::fatal(format_args!("unknown name `{name}`; text needs quotes: '{name}'")),
            _ => Error::fatal("this name has no value here"),
        }
    }
}

fn hint(root: &str, rest: &[&str]) -> String {
    let roots =
        ["params", "profile", "env", "secrets", "job", "steps", "context", "previous", "partition", "source", "file"];
    match (root, rest) {
        ("steps", [_]) => "write steps.ID.PROPERTY, and quote an id with a dash: steps.\"a-b\".status".into(),
        ("steps", [_, property]) => suggest(property, Metrics::NAMES.into_iter().chain(STEP_PROPERTIES)),
        ("steps", _) => "write steps.ID.context.KEY".into(),
        ("job", [property, ..]) => suggest(property, ["name", "instance_id", "execution_id"]),
        ("source", [property, ..]) => suggest(property, ["file", "line", "preamble"]),
        ("file", [property, ..]) => suggest(property, ["key", "number", "count"]),
        ("previous", _) => "write previous.context.KEY".into(),
        _ if roots.contains(&root) => format!("write {root}.NAME"),
        _ => format!("{} (a field with a dot in its name needs double quotes)", suggest(root, roots)),
    }
}
