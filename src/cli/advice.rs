//! What a run that didn't complete ends with on standard error, which is what cron mails.

use std::io::IsTerminal;

use crate::domain::{JobExecution, Remedy, Status, StepPath, outline::Outline};

/// The lines that give the cause, unless the summary on the screen has just done so, and what to do next.
pub(super) fn after(execution: &JobExecution, outline: &Outline, is_json: bool) -> Vec<String> {
    let mut lines = Vec::new();
    if let (Some(failure), Some(message)) = (&execution.failure, &execution.exit_message)
        && (is_json || !std::io::stdout().is_terminal())
    {
        lines.push(format!("error: {}", failure.without_hints(message)));
        lines.extend(failure.hints.iter().map(|hint| format!("hint: {hint}")));
    }
    if matches!(execution.status, Status::Failed | Status::Stopped) {
        lines.push(format!("hint: {}", next_command(execution, outline)));
    }
    lines
}

fn next_command(execution: &JobExecution, outline: &Outline) -> String {
    let id = execution.id;
    let plain = match outline.restartable {
        true => format!("`batch-tui restart {id}` continues it"),
        false => format!("`batch-tui rerun {id}` starts it anew"),
    };
    match execution.failure.as_ref().and_then(|failure| failure.remedy) {
        Some(Remedy::StartOver) if outline.restartable => {
            let from = element_to_start_over(execution, outline).unwrap_or("STEP");
            format!("`batch-tui restart {id} --from {from}` starts a step again")
        }
        Some(Remedy::RaiseSkipLimit) => format!("once the input is mended or the skip `limit` is raised, {plain}"),
        _ => plain,
    }
}

/// The top-level element around the step that has to start over.
fn element_to_start_over<'a>(execution: &JobExecution, outline: &'a Outline) -> Option<&'a str> {
    let step = execution.failure.as_ref()?.step.as_deref()?;
    Some(&outline.top_level_around(StepPath(step).id())?.id)
}
