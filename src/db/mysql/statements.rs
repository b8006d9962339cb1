//! Runs the user's statements for each item, without a round trip for each.

use super::{
    binding::{Request, Template},
    commits::{commits_by_itself, may_hide_a_commit},
    roles::Roles,
    session::Session,
    syntax::DIALECT,
    wire::{Encoding, code, code_of},
};
use crate::{
    db::{
        driver::{Connection, Load, session_of},
        load::Rows,
        phrases::Syntax,
        sql::Statement,
    },
    domain::{Error, Result},
};

/// So little that the sockets hold it: the server doesn't read while it waits for us to take its replies.
const BYTES_IN_FLIGHT: usize = 32 << 10;
const REQUESTS_IN_FLIGHT: usize = 256;

pub(super) struct Statements {
    /// Each with the position of its first field.
    templates: Vec<(Template, usize)>,
    may_commit: bool,
    engine_without_rollback: Option<String>,
}

impl Statements {
    pub fn prepare(session: &mut Session, statements: &[Statement]) -> Result<Self> {
        if let Some(found) = statements.iter().find(|statement| commits_by_itself(statement)) {
            return Err(Error::fatal(format_args!(
                "{} would commit the step's transaction",
                found.verb().to_uppercase()
            ))
            .hint("move it to a `sql` step with `transaction: false`"));
        }
        let (mut templates, mut first_field, mut engine) = (Vec::new(), 0, None);
        for statement in statements {
            let syntax = Syntax::of(&statement.text, &DIALECT);
            let roles = Roles::of(session, &syntax)?;
            engine = engine.or_else(|| roles.target()?.engine_without_rollback.clone());
            templates.push((Template::new(&statement.text, &roles, statement.parameters.len())?, first_field));
            first_field += statement.parameters.len();
        }
        Ok(Self { templates, may_commit: statements.iter().any(may_hide_a_commit), engine_without_rollback: engine })
    }

    fn run(&self, session: &mut Session, rows: &dyn Rows) -> Result<()> {
        let (mut pipeline, mut request) = (Pipeline { session, due: 0 }, Request::default());
        let queued = (0..rows.count()).try_for_each(|row| {
            self.templates.iter().try_for_each(|(template, first_field)| {
                template.fill(&|at| rows.value(row, first_field + at), &pipeline.session.clocks, &mut request)?;
                pipeline.push(&request)
            })
        });
        pipeline.settle().and(queued)
    }
}

struct Pipeline<'a> {
    session: &'a mut Session,
    /// How many requests are still to be answered.
    due: usize,
}

impl Pipeline<'_> {
    fn push(&mut self, request: &Request) -> Result<()> {
        let is_full = self.session.client.unsent_bytes() + request.arguments.bytes() > BYTES_IN_FLIGHT;
        if is_full || self.due == REQUESTS_IN_FLIGHT || !self.session.is_prepared(&request.sql) {
            self.settle()?;
        }
        let statement = self.session.prepare(&request.sql)?;
        self.session.client.queue_execution(&statement, &request.arguments)?;
        self.due += 1;
        Ok(())
    }

    /// The server goes on after an error, and the caller rolls that back. The first error counts, unless a later one
    /// is more than a row's fault: a deadlock has ended the transaction.
    fn settle(&mut self) -> Result<()> {
        let answers = (0..std::mem::take(&mut self.due)).map(|_| self.session.answer(Encoding::Binary, 0));
        let errors: Vec<Error> = answers.filter_map(Result::err).collect();
        errors.into_iter().min_by_key(Error::is_skippable).map_or(Ok(()), Err)
    }
}

impl Load for Statements {
    fn write(&self, connection: &mut dyn Connection, rows: &dyn Rows) -> Result<()> {
        let session: &mut Session = session_of(connection)?;
        if !self.may_commit {
            return self.run(session, rows);
        }
        // A savepoint ends with its transaction.
        session.run("SAVEPOINT batch_tui_intact")?;
        match self.run(session, rows) {
            Err(error) if !error.is_skippable() => Err(error),
            ran => match session.run("RELEASE SAVEPOINT batch_tui_intact") {
                Err(error) if code_of(&error) == Some(code::NO_SUCH_SAVEPOINT) => Err(Error::fatal(
                    "`statement` has ended the step's transaction, so rows may be stored that a restart would repeat",
                )
                .hint("take COMMIT, ROLLBACK and DDL out of what it calls")),
                released => released.and(ran),
            },
        }
    }

    fn engine_without_rollback(&self) -> Option<&str> {
        self.engine_without_rollback.as_deref()
    }
}
