//! The commands that read or tidy the repository.

use std::time::Duration;

use super::{
    CommandResult, Session,
    output::{note, print, print_json, print_while_read, status_label, table},
    summary,
};
use crate::{
    domain::{
        JobExecution, LogEntry, Status, StepPath, in_profile, now,
        text::{counted, elapsed, printable, shorten, suggest},
    },
    engine::{Operator, OperatorError},
    repository::Filter,
};

const FOLLOW_EVERY: Duration = Duration::from_millis(100);

pub(super) fn list(session: &Session, job: Option<&str>, status: Option<Status>, limit: usize) -> CommandResult<()> {
    let executions = session
        .operator()?
        .repository
        .read(|tables| tables.executions(&Filter { job, status, before: None, limit }))?;
    if session.json {
        return print_json(&executions.iter().map(|execution| execution.to_json(false)).collect::<Vec<_>>());
    }
    if executions.is_empty() {
        note(if job.is_some() || status.is_some() || limit == 0 {
            "no execution matches"
        } else {
            "nothing has run yet; try `batch-tui init demo`"
        });
        return Ok(());
    }
    let has_slots = executions.iter().any(|execution| execution.slot.is_some());
    let row = |execution: &JobExecution| {
        let mut row = vec![
            execution.id.to_string(),
            in_profile(&execution.job, execution.profile.as_deref()),
            status_label(execution.status),
            summary::own_exit_status(execution.status, &execution.exit_status),
            summary::local_time(execution.started_at),
            elapsed(execution.duration(now())),
        ];
        row.extend(has_slots.then(|| execution.slot.map(summary::local_time).unwrap_or_default()));
        row.push(shorten(&summary::pairs(&execution.params), 80).into_owned());
        row
    };
    let mut header = vec!["ID", "JOB", "STATUS", "EXIT STATUS", "BEGAN", "TIME", "SLOT", "PARAMETERS"];
    header.retain(|column| has_slots || *column != "SLOT");
    print(&table(&header, &executions.iter().map(row).collect::<Vec<_>>(), |column| column == 0 || column == 5))
}

pub(super) fn show(session: &Session, execution: &str) -> CommandResult<()> {
    let operator = session.operator()?;
    let execution = operator.execution(operator.find(execution)?.id)?;
    if session.json { print_json(&execution.to_json(true)) } else { print(&summary::render_in_full(&execution)) }
}

pub(super) fn change(
    session: &Session,
    execution: &str,
    action: fn(&Operator, i64) -> CommandResult<JobExecution>,
) -> CommandResult<()> {
    let operator = session.operator()?;
    let execution = action(&operator, operator.find(execution)?.id)?;
    if session.json {
        print_json(&execution.to_json(true))
    } else {
        print(&format!("{} is {}\n", summary::title(&execution), execution.status))
    }
}

/// A step that has yet to start is known from the job's outline.
fn check_step(operator: &Operator, execution: &JobExecution, step: Option<&str>) -> CommandResult<()> {
    let Some(id) = step.map(|step| StepPath(step).id()) else { return Ok(()) };
    let outline = operator.repository.read(|tables| tables.definition(execution.definition_id))?.outline;
    if outline.all_elements().any(|element| element.id == id) {
        return Ok(());
    }
    let hint = suggest(id, outline.all_elements().map(|element| element.id.as_str()));
    Err(OperatorError::invalid(format_args!("#{} has no step `{id}`; {hint}", execution.id)))
}

pub(super) fn logs(session: &Session, execution: &str, step: Option<&str>, follow: bool) -> CommandResult<()> {
    let operator = session.operator()?;
    let execution = operator.find(execution)?;
    check_step(&operator, &execution, step)?;
    let lines = |entry: &LogEntry| {
        let source = if entry.step.as_deref() == step && step.is_some() {
            String::new()
        } else {
            format!("{} | ", entry.step.as_deref().unwrap_or("job"))
        };
        let prefix = format!("{} {}", entry.time.with_timezone(&chrono::Local).format("%H:%M:%S"), printable(&source));
        entry.text.lines().map(|line| format!("{prefix}{}\n", printable(line))).collect::<String>()
    };
    let mut after = 0;
    loop {
        // The status is read first: whatever was logged before the end is then in the entries.
        let is_live = follow && operator.summary(execution.id)?.status.is_running();
        let entries = operator.repository.read(|tables| tables.logs(execution.id, step, after, 100))?;
        match entries.last() {
            Some(last) if print_while_read(&entries.iter().map(lines).collect::<String>())? => after = last.id,
            None if is_live => std::thread::sleep(FOLLOW_EVERY),
            None if after == 0 => {
                note("nothing was logged");
                break Ok(());
            }
            _ => break Ok(()),
        }
    }
}

pub(super) fn skips(session: &Session, execution: &str, step: Option<&str>) -> CommandResult<()> {
    let operator = session.operator()?;
    let execution = operator.find(execution)?;
    check_step(&operator, &execution, step)?;
    let skips = operator.repository.read(|tables| tables.skips(execution.id, step, usize::MAX))?;
    if session.json {
        return print_json(&skips);
    }
    if skips.is_empty() {
        note(format!("#{} skipped nothing", execution.id));
    }
    let describe = |skip: &crate::domain::Skip| {
        let cause = format!("{}: {}, line {} ({}): {}", skip.step, skip.source, skip.line, skip.phase, skip.error);
        format!("{}\n    {}\n", printable(&cause), printable(&shorten(&skip.record, 300)))
    };
    print(&skips.iter().map(describe).collect::<String>())
}

pub(super) fn purge(session: &Session, age: Duration, dry_run: bool) -> CommandResult<()> {
    let before =
        chrono::TimeDelta::from_std(age).ok().and_then(|age| now().checked_sub_signed(age)).unwrap_or_default();
    let (instances, executions) = session.operator()?.repository.purge(before.max(Default::default()), dry_run)?;
    if session.json {
        return print_json(&serde_json::json!({"instances": instances, "executions": executions, "dry_run": dry_run}));
    }
    let verb = if dry_run { "would remove" } else { "removed" };
    print(&format!("{verb} {} with {}\n", counted(instances, "instance"), counted(executions, "execution")))
}
