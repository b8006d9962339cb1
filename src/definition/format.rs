//! The job file's keys. Their doc comments are the descriptions in the JSON Schema.

use std::{borrow::Cow, fmt, num::NonZeroUsize, time::Duration};

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{
    Deserialize, Deserializer,
    de::{self, value::MapAccessDeserializer},
};

use super::{diagnostic::Span, job_tests::JobTest, params::Param, profiles::ProfilesKey, schedule::ScheduleFile};
use crate::{
    domain::{Status, outline::RuleTarget},
    expr::{Expression, Templated},
    item::{Chunk, OrFiles, Use, schema_of_content, writer::Report},
    process::Command,
    task::{Decision, Listeners, Move, Plan, Script, WaitFor},
};

/// A value with its place in the file.
#[derive(Deserialize)]
#[serde(rename = "$located")]
pub(crate) struct Located<T> {
    pub(super) span: Span,
    pub value: T,
}

/// None for a part with an error in it, which has been noted; the parts beside it are still read.
pub(crate) struct Recovering<T>(pub(super) Option<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Recovering<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(rename = "$recovering")]
        struct Marked<T>(T);
        Ok(Self(Marked::deserialize(deserializer).ok().map(|marked| marked.0)))
    }
}

schema_of_content!(Located, Recovering);

pub(crate) type Elements = Located<Vec<Recovering<ElementFile>>>;

/// A batch-tui job.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "batch-tui job", extend("patternProperties" = {"^x-": true}))]
pub(super) struct JobFile {
    pub name: Located<String>,
    /// The job's full name becomes group.name.
    pub group: Option<Located<String>>,
    /// Shown in the console.
    pub description: Option<String>,
    /// Default: true.
    pub restartable: Option<bool>,
    /// The console asks before it starts, restarts or reruns this job.
    #[serde(default)]
    pub confirm: bool,
    /// Several executions may run at once.
    #[serde(default)]
    pub concurrent: bool,
    /// An IANA name, for current_date and for timestamps without an offset. Default: the machine's.
    pub timezone: Option<Located<String>>,
    /// The process's exit code, 10 to 63, for a job that completes with that exit status.
    #[serde(default)]
    pub exit_code_for: IndexMap<String, Located<i64>>,
    #[serde(default)]
    pub params: IndexMap<String, Recovering<Located<Param>>>,
    /// The values of profile.KEY in each environment, or the path of a YAML file that holds them. --profile picks one.
    pub profiles: Option<ProfilesKey>,
    pub schedule: Option<Recovering<Located<ScheduleFile>>>,
    #[serde(default)]
    pub listeners: Listeners,
    pub steps: Elements,
    #[serde(default)]
    pub tests: Vec<Recovering<JobTest>>,
}

/// A step, flow, split or decision.
#[derive(Deserialize, JsonSchema)]
#[schemars(rename = "Element", deny_unknown_fields)]
pub(crate) struct ElementFile {
    /// Letters, digits, _ and -; unique in the job.
    pub(super) id: Located<String>,
    /// Where to go by exit status. The first pattern that matches is followed; * and ? are wildcards.
    #[serde(default)]
    pub(super) on: IndexMap<String, Located<TargetFile>>,
    /// Where to go if no rule of `on` matches.
    pub(super) next: Option<Located<TargetFile>>,
    /// Run again, from scratch, on restart.
    pub allow_start_if_complete: Option<Templated<bool>>,
    /// How often the step may start within an instance.
    pub start_limit: Option<Templated<NonZeroUsize>>,
    /// The step is ended and FAILED after this long.
    pub timeout: Option<Templated<Duration>>,
    pub retry: Option<Retry>,
    pub repeat: Option<Repeat>,
    /// Step context keys to copy to the job context on completion.
    #[serde(default)]
    pub promote: Vec<Templated<String>>,
    /// Environment variables for the step's commands.
    #[serde(default)]
    pub env: IndexMap<String, Templated<String>>,
    /// Exit codes of a `run` that complete the step, with the exit status for each.
    #[serde(default)]
    pub exit_status_for: IndexMap<u8, Templated<String>>,
    #[serde(default)]
    pub listeners: Listeners,
    pub partition: Option<Partitioning>,
    #[serde(rename = "$body")]
    #[schemars(flatten)]
    pub body: Body,
}

/// An element that is a step. The elements inside a `flow_step` are in the outline.
pub(crate) type Step = ElementFile;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Body {
    Chunk(Box<Chunk>),
    Run(Command),
    Sql(Box<Script>),
    /// Puts values in the step context.
    Set(IndexMap<String, Expression>),
    Move(Move),
    Workbook(Box<Report>),
    /// Fails the step unless the condition is true.
    Assert(Expression),
    /// Waits: 250ms, 30s, 5m, 2h.
    Sleep(Templated<Duration>),
    /// Waits until a file matches the glob.
    WaitFor(OrFiles<WaitFor>),
    Job(ChildJob),
    /// Elements that are recorded as one step.
    FlowStep(Elements),
    Use(Use),
    /// A list of elements.
    Flow(Elements),
    /// Named flows that all run at the same time.
    Split(IndexMap<String, Elements>),
    Decision(Decision),
}

impl Body {
    pub(super) fn key(&self) -> &'static str {
        match self {
            Self::Chunk(_) => "chunk",
            Self::Run(_) => "run",
            Self::Sql(_) => "sql",
            Self::Set(_) => "set",
            Self::Move(_) => "move",
            Self::Workbook(_) => "workbook",
            Self::Assert(_) => "assert",
            Self::Sleep(_) => "sleep",
            Self::WaitFor(_) => "wait_for",
            Self::Job(_) => "job",
            Self::FlowStep(_) => "flow_step",
            Self::Use(_) => "use",
            Self::Flow(_) => "flow",
            Self::Split(_) => "split",
            Self::Decision(_) => "decision",
        }
    }
}

/// Runs another job as a child.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ChildJob {
    pub file: Located<Templated<String>>,
    #[serde(default)]
    pub params: IndexMap<String, Templated<String>>,
    /// Takes the result of an instance that is already complete, instead of failing.
    pub reuse: Option<Templated<bool>>,
}

/// Tries again: a chunk or a request to a server after a transient error, `run` and `sql` after any failure.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Retry {
    /// How many more tries.
    pub limit: Templated<u64>,
    /// The first wait, which doubles each time. Default: 1s.
    pub backoff: Option<Templated<Duration>>,
}

/// Calls a `run`, `sql` or `use` step again while a condition holds.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Repeat {
    #[serde(rename = "while")]
    pub condition: Expression,
    /// The wait between calls.
    pub every: Option<Templated<Duration>>,
    /// The step fails if the condition still holds after this many calls.
    pub max: Option<Templated<NonZeroUsize>>,
}

/// Runs the step once for each part of a plan.
#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(crate) struct Partitioning {
    /// How many partitions run at a time. Default: the number of cores.
    pub threads: Option<Templated<NonZeroUsize>>,
    /// An empty plan completes with the exit status NO_DATA, instead of failing.
    pub allow_empty: Option<Templated<bool>>,
    pub remote: Option<Remote>,
    #[serde(rename = "$body")]
    #[schemars(flatten)]
    pub plan: Plan,
}

/// Hands each partition to a scheduler.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Remote {
    Slurm(Slurm),
    /// A launcher that runs the command after it and forwards standard input and output, such as [ssh, HOST].
    Command(Vec<Templated<String>>),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Slurm {
    /// Options for srun.
    #[serde(default)]
    pub args: Vec<Templated<String>>,
}

pub(super) struct TargetFile(pub RuleTarget);

impl<'de> Deserialize<'de> for TargetFile {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TargetVisitor).map(Self)
    }
}

struct TargetVisitor;

fn final_status(word: &str) -> Option<Status> {
    [("end", Status::Completed), ("fail", Status::Failed), ("stop", Status::Stopped)]
        .into_iter()
        .find(|pair| pair.0 == word)
        .map(|pair| pair.1)
}

impl<'de> de::Visitor<'de> for TargetVisitor {
    type Value = RuleTarget;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an id, leave, end, fail, stop, or a map such as {end: STATUS}")
    }

    fn visit_str<E>(self, word: &str) -> Result<RuleTarget, E> {
        Ok(match final_status(word) {
            Some(status) => RuleTarget::Finish { status, exit_status: None, restart: None },
            None if word == "leave" => RuleTarget::Leave,
            None => RuleTarget::Element(word.into()),
        })
    }

    fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<RuleTarget, A::Error> {
        let mut entries = IndexMap::<String, String>::deserialize(MapAccessDeserializer::new(map))?;
        let restart = entries.shift_remove("restart");
        if let Some(key) = entries.keys().find(|key| final_status(key).is_none()) {
            return Err(de::Error::custom(format_args!(
                "unknown key `{key}`; a target takes end, fail or stop, and restart"
            )));
        }
        match entries.pop().and_then(|(key, exit_status)| Some((final_status(&key)?, exit_status))) {
            Some((Status::Completed, _)) if restart.is_some() => Err(de::Error::custom(
                "`restart` can't go with `end`; a completed job is never restarted, so use stop or fail",
            )),
            None if restart.is_some() => Ok(RuleTarget::Finish { status: Status::Stopped, exit_status: None, restart }),
            Some((status, exit_status)) if entries.is_empty() => {
                Ok(RuleTarget::Finish { status, exit_status: Some(exit_status), restart })
            }
            _ => Err(de::Error::custom(
                "a target needs exactly one of end, fail and stop; write {stop: STATUS, restart: ID}",
            )),
        }
    }
}

impl JsonSchema for TargetFile {
    fn schema_name() -> Cow<'static, str> {
        "Target".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let status = json_schema!({"description": "The job's exit status", "type": "string"});
        let restart =
            json_schema!({"description": "The top-level element at which the next execution begins", "type": "string"});
        json_schema!({
            "description": "An id in the same list, leave, end, fail or stop",
            "type": ["string", "object"],
            "properties": {"end": status, "fail": status, "stop": status, "restart": restart},
            "additionalProperties": false
        })
    }
}

/// The JSON Schema of a job file.
pub(crate) fn schema() -> String {
    format!("{:#}\n", schemars::schema_for!(JobFile).as_value())
}
