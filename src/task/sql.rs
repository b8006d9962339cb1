use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Outcome, Tasklet};
use crate::{
    db::{self, Connection, Sql, Statement, checkpoint},
    domain::{At, Context, Error, Result, Secrets, crash_point},
    expr::{Expression, Templated},
    item::StepContext,
};

/// SQL statements, by default in one transaction.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Script {
    /// A postgres:// or mysql:// URL, or the path of a SQLite file.
    pub db: Templated<String>,
    script: Sql,
    /// The value of each :name in the script.
    #[serde(default)]
    bind: IndexMap<String, Expression>,
    /// False commits each statement by itself, as VACUUM needs. After a crash the script may then run twice.
    transaction: Option<Templated<bool>>,
}

/// What keeps a script that has committed from running again.
pub(crate) struct Fence<'a> {
    pub owner: checkpoint::Owner<'a>,
    /// The calls that the repository knows to be made.
    pub calls: i64,
    /// The recorded result is sealed with these, since the target's users can read it.
    pub secrets: &'a Secrets,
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
    fn number(&self) -> i64 {
        self.fence.calls + 1
    }

    /// The result of this call, if it committed and the repository never heard of it.
    fn earlier_result(&self, connection: &mut dyn Connection) -> Result<Option<Context>> {
        let recorded = checkpoint::recorded(connection, self.fence.owner.token)?;
        let Some((_, sealed)) = recorded.filter(|(call, _)| *call == self.number()) else { return Ok(None) };
        Ok(Some(self.fence.secrets.unseal_context(&serde_json::from_str(&sealed)?)))
    }

    /// Passes over the statements at the positions `done`.
    fn run(
        &self,
        connection: &mut dyn Connection,
        statements: &[Statement],
        done: &[usize],
        step: &StepContext,
    ) -> Result<Context> {
        let (mut result, mut changed_rows) = (Context::default(), 0);
        for (at, statement) in statements.iter().enumerate().filter(|(at, _)| !done.contains(at)) {
            let parameters = db::bind(statement, &self.script.bind, step.scope())?;
            let answer = connection.query(&statement.text, &parameters, 1).at(format_args!("statement {}", at + 1))?;
            changed_rows += if statement.changes_rows() { answer.changed } else { 0 };
            if !answer.columns.is_empty() {
                let nulls = || answer.columns.iter().map(|column| (&*column.name, Default::default())).collect();
                result = answer.named_rows().next().unwrap_or_else(nulls);
            }
        }
        result.set("changed_rows", changed_rows as i64);
        Ok(result)
    }

    /// The script's first statement is the transaction's first, as SET TRANSACTION has to be.
    fn run_once(
        &self,
        connection: &mut dyn Connection,
        statements: &[Statement],
        step: &StepContext,
    ) -> Result<Context> {
        let settings = connection.prepare_script(statements)?;
        db::transaction(connection, writes(statements), |connection| {
            let result = self.run(connection, statements, &settings, step)?;
            if connection.has_changes()? {
                let sealed = serde_json::to_string(&self.fence.secrets.seal_context(&result))?;
                checkpoint::record(connection, self.fence.owner, self.number(), &sealed)?;
                (self.fence.before_commit)()?;
                crash_point("script-uncommitted");
            }
            Ok(result)
        })
    }

    fn run_without_transaction(
        &self,
        connection: &mut dyn Connection,
        statements: &[Statement],
        step: &StepContext,
    ) -> Result<Context> {
        // In SQLite it would begin a transaction, which nothing would commit.
        if statements.iter().any(|statement| statement.verb() == "savepoint") {
            return Err(Error::fatal("a SAVEPOINT needs a transaction").hint("remove `transaction: false`"));
        }
        if writes(statements) {
            (self.fence.before_commit)()?;
        }
        self.run(connection, statements, &[], step)
    }
}

fn writes(statements: &[Statement]) -> bool {
    !statements.iter().all(Statement::only_reads)
}

impl Tasklet for Call<'_> {
    fn execute(&mut self, step: &StepContext) -> Result<Outcome> {
        let address = step.address(&self.script.db)?;
        let statements = self.script.script.statements(address.dialect())?;
        let in_transaction = Templated::optional(&self.script.transaction, step.scope())?.unwrap_or(true);
        let may_create = writes(&statements) || !statements.iter().any(|statement| statement.has_word("from"));
        let connection = &mut *address.connect(may_create, &step.stop, step.scope().zone())?;
        connection.displace(self.fence.owner);
        let result = match self.earlier_result(connection)? {
            Some(result) => {
                step.log("the script had already committed, and is not run again");
                (self.fence.before_commit)().map(|()| result)
            }
            None if in_transaction => self.run_once(connection, &statements, step),
            None => self.run_without_transaction(connection, &statements, step),
        };
        if let Some(warning) = connection.take_warning().filter(|_| self.fence.calls == 0) {
            step.warn(warning);
        }
        let result = result?;
        crash_point("script-committed");
        step.values.lock().merge(&result);
        self.fence.calls += 1;
        Ok(Outcome::Done)
    }
}
