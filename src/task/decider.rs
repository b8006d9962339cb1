use chrono::{DateTime, Utc};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    domain::{Error, Metrics, Result, StepExecution, Value, Zone},
    expr::{Expression, Name, Scope},
    item::{StepContext, Use},
    process::{Command, Running},
};

/// Chooses an exit status from the steps before a decision.
pub trait Decider: Send {
    /// `inputs` is the step before the decision, or after a split the last step of each flow. An error fails the job.
    fn decide(&mut self, context: &StepContext, inputs: &[StepExecution]) -> Result<String>;
}

/// Chooses an exit status: by `cases` and `otherwise`, by a command, or by a registered decider.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Decision {
    /// Exit statuses with their conditions. The first that is true is taken.
    cases: Option<IndexMap<String, Expression>>,
    /// The exit status if no case is true.
    otherwise: Option<String>,
    /// A command that gets the inputs as JSON, and prints the exit status as its last line.
    run: Option<Command>,
    #[serde(rename = "use")]
    decider: Option<Use>,
}

impl Decision {
    pub fn check(&self) -> Result<(), &'static str> {
        match (&self.cases, &self.otherwise, &self.run, &self.decider) {
            (Some(_), None, None, None) => Err("`cases` needs `otherwise`: the exit status when no case is true"),
            (_, Some(_), None, None) | (None, None, Some(_), None) | (None, None, None, Some(_)) => Ok(()),
            _ => Err("a decision takes exactly one of `cases` (with `otherwise`), `run` and `use`"),
        }
    }

    /// Every exit status that it can give, unless other code decides.
    pub fn outcomes(&self) -> Option<Vec<&str>> {
        let cases = self.cases.iter().flat_map(IndexMap::keys);
        Some(cases.chain([self.otherwise.as_ref()?]).map(String::as_str).collect())
    }

    pub fn reads_metrics(&self) -> bool {
        let names = self.cases.iter().flat_map(IndexMap::values).flat_map(Expression::names);
        names.into_iter().any(|(name, _)| matches!(name, Name::Bare(_)))
    }

    /// The exit status, and the reason for it.
    pub fn decide(&self, context: &StepContext, inputs: &[StepExecution]) -> Result<(String, String)> {
        if let Some(command) = &self.run {
            return ask(command, context, inputs).map(|status| (status, "the command's last line".into()));
        }
        if let Some(component) = self.decider {
            let status = context.build::<Box<dyn Decider>>(component)?.decide(context, inputs)?;
            return Ok((status, "the decider's answer".into()));
        }
        let scope =
            WithTotals(context.scope(), inputs.iter().fold(Metrics::default(), |sum, input| sum + input.totals));
        let mut untrue = Vec::new();
        for (status, condition) in self.cases.iter().flatten() {
            if condition.holds(&scope)? {
                return Ok((status.clone(), condition.explain(&scope)));
            }
            untrue.push(condition.explain(&scope));
        }
        Ok((self.otherwise.clone().unwrap_or_default(), format!("not: {}", untrue.join("; nor: "))))
    }
}

fn ask(command: &Command, context: &StepContext, inputs: &[StepExecution]) -> Result<String> {
    let mut running = Running::converse(&context.shell, &command.arguments(context.scope())?, &[])?;
    running.send(&serde_json::to_vec(&inputs.iter().map(StepExecution::to_json).collect::<Vec<_>>())?);
    running.send(b"\n");
    running.close_input();
    let mut last = None;
    while let Some(line) = running.next_line(&context.stop)? {
        let line = String::from_utf8_lossy(&line).trim().to_string();
        context.log(&line);
        context.stop.check()?;
        last = Some(line).filter(|line| !line.is_empty()).or(last);
    }
    running.wait(&context.stop)?.check()?;
    last.ok_or_else(|| Error::fatal("the command printed nothing").hint("its last line must be the exit status"))
}

/// Lets bare metric names stand for the inputs' totals.
struct WithTotals<'a>(&'a dyn Scope, Metrics);

impl Scope for WithTotals<'_> {
    fn value(&self, name: &Name) -> Result<Value<'static>> {
        let total = if let Name::Bare(metric) = name { self.1.get(metric) } else { None };
        total.map_or_else(|| self.0.value(name), |total| Ok(Value::Int(total as i64)))
    }

    fn zone(&self) -> Zone {
        self.0.zone()
    }

    fn launched_at(&self) -> DateTime<Utc> {
        self.0.launched_at()
    }
}
