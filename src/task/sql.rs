use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Outcome, Tasklet};
use crate::{
    db::{self, Connection, Sql, Statement, checkpoint},
    domain::{At, Context, Result, crash_point},
    expr::{Expression, Templated},
    item::StepContext,
};

/// SQL statements, run in one transaction.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Script {
    /// A postgres:// URL, or the path of a SQLite file.
    pub db: Templated<String>,
    script: Sql,
    /// The value of each :name in the script.
    #[serde(default)]
    bind: IndexMap<String, Expression>,
}

/// What keeps a script that has committed from running again.
pub(crate) struct Fence<'a> {
    pub owner: checkpoint::Owner<'a>,
    /// The calls that the repository knows to be made.
    pub calls: i64,
    /// Makes the token durable, and fails if this attempt has been given up.
    pub before_commit: &'a (dyn Fn() -> Result<()> + Sync),
}

impl Script {
    pub fn tasklet<'a>(&'a self, fence: Fence<'a>) -> impl Tasklet + 'a {
        Call { script: self, fence }
    }
}

struct Call<'a> {
    script: &'a Script,
    fence: Fence<'a>,
}

impl Call<'_> {
    fn run(&self, connection: &mut dyn Connection, statements: &[Statement], step: &StepContext) -> Result<Context> {
        let (owner, call) = (self.fence.owner, self.fence.calls + 1);
        if let Some((_, result)) = checkpoint::read(connection, owner.token)?.filter(|(sequence, _)| *sequence == call)
        {
            step.log("the script had already committed, and is not run again");
            (self.fence.before_commit)()?;
            return Ok(serde_json::from_str(&result)?);
        }
        let (mut result, mut changed_rows) = (Context::default(), 0);
        for (number, statement) in (1..).zip(statements) {
            let parameters = db::bind(statement, &self.script.bind, step.scope())?;
            let answer = connection.query(&statement.text, &parameters, 1).at(format_args!("statement {number}"))?;
            changed_rows += if statement.changes_rows() { answer.changed } else { 0 };
            if !answer.columns.is_empty() {
                let nulls = || answer.columns.iter().map(|column| (&*column.name, Default::default())).collect();
                result = answer.named_rows().next().unwrap_or_else(nulls);
            }
        }
        result.set("changed_rows", changed_rows as i64);
        if connection.has_changes()? {
            checkpoint::record(connection, owner, call, &serde_json::to_string(&result)?)?;
            (self.fence.before_commit)()?;
            crash_point("script-uncommitted");
        }
        Ok(result)
    }
}

impl Tasklet for Call<'_> {
    fn execute(&mut self, step: &StepContext) -> Result<Outcome> {
        let address = step.address(&self.script.db)?;
        let statements = self.script.script.statements(address.dialect())?;
        let writes = !statements.iter().all(Statement::only_reads);
        let names_table = |statement: &Statement| statement.text.to_lowercase().contains("from");
        let mut connection =
            address.connect(writes || !statements.iter().any(names_table), &step.stop, step.scope().zone())?;
        connection.displace(self.fence.owner.token, self.fence.owner.attempt);
        let result = db::transaction(&mut *connection, writes, |connection| self.run(connection, &statements, step))?;
        crash_point("script-committed");
        step.values.lock().merge(&result);
        self.fence.calls += 1;
        Ok(Outcome::Done)
    }
}
