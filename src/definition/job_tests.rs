//! The `tests` key.

use std::{borrow::Cow, collections::HashMap, fmt};

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{
    Deserialize, Deserializer,
    de::{self, value::MapAccessDeserializer},
};

use super::{diagnostic::Diagnostic, format::Located};
use crate::{
    db::Sql,
    domain::{
        Conventions, Status, Type, Value, Zone,
        outline::{Element, Kind},
        text::suggest,
    },
    expr::{Expression, FromText, Templated},
    item::{OneOrMany, Plain},
};

/// A run of the job in a scratch folder, for `batch-tui test`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Test")]
pub(crate) struct JobTest {
    pub name: Located<String>,
    #[serde(default)]
    #[schemars(with = "IndexMap<String, Plain>")]
    pub params: IndexMap<String, String>,
    /// Default: the job's first, if it has any.
    pub profile: Option<String>,
    /// What current_timestamp gives. Default: the real time.
    pub now: Option<Located<String>>,
    /// What the scratch folder holds at the start, by path.
    #[serde(default)]
    pub files: IndexMap<String, TestFile>,
    /// Steps and decisions that don't run, by id, with how they end.
    #[serde(default)]
    pub mock: IndexMap<String, Located<Mock>>,
    /// The ids of elements that may run commands, and use URLs and paths outside the scratch folder.
    #[serde(default)]
    pub real: Vec<Located<String>>,
    #[serde(default)]
    pub expect: Expectations,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Mock {
    /// Default: COMPLETED.
    pub exit_status: Option<String>,
    /// The step's context.
    #[serde(default)]
    pub context: IndexMap<String, Plain>,
    /// It fails with this message.
    pub fail: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Expectations {
    /// Default: COMPLETED.
    pub status: Option<Templated<Status>>,
    pub exit_status: Option<String>,
    /// Conditions that hold when the job has ended.
    pub assert: Option<OneOrMany<Expression>>,
    /// What files in the scratch folder hold, by path.
    #[serde(default)]
    pub files: IndexMap<String, TestFile>,
    #[serde(default)]
    pub queries: Vec<ExpectedRows>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ExpectedRows {
    pub db: Templated<String>,
    pub query: Sql,
    /// Each is a list of its values.
    #[schemars(with = "Vec<Vec<Option<Plain>>>")]
    pub rows: Vec<Vec<Option<String>>>,
}

pub(crate) enum TestFile {
    /// A file or a folder, relative to the job file.
    Copy(String),
    Text(String),
    /// A SQLite database, made by this script.
    Sql(Sql),
}

impl<'de> Deserialize<'de> for TestFile {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "snake_case")]
        enum Made {
            Text(String),
            Sql(Sql),
        }
        struct Visitor;
        impl<'de> de::Visitor<'de> for Visitor {
            type Value = TestFile;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a path, {text: TEXT} or {sql: SCRIPT}")
            }

            fn visit_str<E>(self, path: &str) -> Result<TestFile, E> {
                Ok(TestFile::Copy(path.into()))
            }

            fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<TestFile, A::Error> {
                Made::deserialize(MapAccessDeserializer::new(map)).map(|made| match made {
                    Made::Text(text) => TestFile::Text(text),
                    Made::Sql(script) => TestFile::Sql(script),
                })
            }
        }
        deserializer.deserialize_any(Visitor)
    }
}

impl JsonSchema for TestFile {
    fn schema_name() -> Cow<'static, str> {
        "TestFile".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "A path beside the job file, a text, or a script that makes a SQLite database",
            "type": ["string", "object"],
            "properties": {"text": {"type": "string"}, "sql": {"type": "string"}},
            "additionalProperties": false
        })
    }
}

impl FromText for Status {
    fn from_text(text: &str) -> Result<Self, String> {
        let ending =
            text.parse().ok().filter(|status| matches!(status, Self::Completed | Self::Failed | Self::Stopped));
        ending.ok_or_else(|| format!("a job doesn't end as `{text}`; use COMPLETED, FAILED or STOPPED"))
    }
}

impl JobTest {
    pub fn now(&self, zone: Zone) -> crate::domain::Result<Option<chrono::DateTime<chrono::Utc>>> {
        let now = self.now.as_ref().map(|now| Conventions::plain(zone).parse(&now.value, &Type::Timestamp.into()));
        Ok(if let Some(Value::Timestamp(now)) = now.transpose()? { Some(now) } else { None })
    }
}

/// What is wrong with the tests of a job that has these elements.
pub(super) fn faults(tests: &[JobTest], elements: &[Element], zone: Zone) -> Vec<Diagnostic> {
    let all = || elements.iter().flat_map(Element::descendants);
    let kinds: HashMap<&str, &Kind> = all().map(|element| (element.id.as_str(), &element.kind)).collect();
    let unknown = |id: &str| (format!("unknown element `{id}`"), suggest(id, all().map(|element| element.id.as_str())));
    let (mut found, mut names) = (Vec::new(), std::collections::HashSet::new());
    for test in tests {
        let mut note = |span, (fault, hint): (String, String)| found.push(Diagnostic::error(span, fault).hint(hint));
        if !names.insert(&test.name.value) {
            note(test.name.span, (format!("two tests have the name `{}`", test.name.value), "rename one".into()));
        }
        if let (Some(now), Err(error)) = (&test.now, test.now(zone)) {
            note(now.span, (error.message().into(), "write it like 2026-03-02T02:00:00Z".into()));
        }
        for id in test.real.iter().filter(|id| !kinds.contains_key(id.value.as_str())) {
            note(id.span, unknown(&id.value));
        }
        for (id, Located { span, value: mock }) in &test.mock {
            let (fault, hint) = match kinds.get(id.as_str()) {
                None => {
                    note(*span, unknown(id));
                    continue;
                }
                Some(_) if mock.fail.is_some() && mock.exit_status.is_some() => {
                    ("has both `fail` and `exit_status`", "a failed step has no exit status of its own")
                }
                Some(Kind::Decision) if mock.fail.is_none() && mock.exit_status.is_none() => {
                    ("is a decision's, and names no outcome", "give it an `exit_status`")
                }
                Some(Kind::Decision | Kind::Flow(_) | Kind::Split(_)) if !mock.context.is_empty() => {
                    ("has a `context`, which only a step has", "mock the step")
                }
                Some(_) => continue,
            };
            note(*span, (format!("the mock of `{id}` {fault}"), hint.into()));
        }
    }
    found
}
