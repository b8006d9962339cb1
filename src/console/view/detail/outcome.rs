//! What went wrong, and the way on from it.

use super::page::Page;
use crate::{
    console::{
        advice::Advice,
        state::App,
        tree::{Row, RowState},
        view::{text::span, theme},
    },
    domain::{
        JobExecution, LineOrigin, Status,
        text::{counted, grouped},
    },
};

const CAUSE_LINES: usize = 4;

pub(super) fn add(page: &mut Page, app: &App, row: &Row, execution: &JobExecution) {
    let (status, message) = match &row.state {
        RowState::Job(status) => (*status, &execution.exit_message),
        RowState::Ran(step) => (step.status, &step.exit_message),
        _ => return,
    };
    // Only the start of a long cause comes before the advice, which must never be pushed out of sight.
    let mut cause = message.iter().flat_map(|text| text.lines());
    let start = cause.by_ref().take(CAUSE_LINES).collect::<Vec<_>>().join("\n");
    if !start.is_empty() {
        let style = theme::of_cause(status).patch(theme::STRONG);
        // A tick would belie the reason for which an inbox has rejected a file.
        let lead = match row.step().filter(|step| status == Status::Completed && step.exit_status != status.as_str()) {
            Some(step) => span(format!("{} ", step.exit_status), theme::DECISION),
            None => span(format!("{} ", status.glyph()), theme::of(status)),
        };
        page.add(lead, &start, style);
    }
    if let Some(advice) = app.snapshot.advice.as_ref().filter(|_| matches!(status, Status::Failed | Status::Stopped)) {
        way_on(page, app, advice);
    }
    for line in cause {
        page.add(span("│ ", theme::FAINT), line, theme::PLAIN);
    }
    if let Some(error) = &execution.listener_error {
        page.warn(&format!("a listener failed: {error}"));
    }
}

fn way_on(page: &mut Page, app: &App, advice: &Advice) {
    let acts = !app.settings.read_only;
    let mut offer = |key: &str, without_key: &str, text: &str| {
        let lead =
            if acts { span(format!("{key} "), theme::KEY) } else { span(format!("{without_key} "), theme::STRONG) };
        page.add(lead, text, theme::PLAIN)
    };
    let from_scratch = format!("starts {} from scratch", app.restart_point().unwrap_or_default());
    match advice {
        Advice::Restart(plan) => {
            offer("r", "A restart", plan);
            if let Some(bad) = app
                .failure()
                .and_then(|failure| failure.line.as_ref())
                .filter(|bad| acts && app.snapshot.text_sources.contains(&bad.source))
            {
                let opens = format!("opens line {} of {}", grouped(bad.line), bad.source);
                match bad.origin {
                    LineOrigin::Spilled => {
                        offer("E", "", &format!("{opens}, which is already committed; then F {from_scratch}"))
                    }
                    LineOrigin::Input | LineOrigin::LookUp => offer("E", "", &opens),
                }
            }
        }
        Advice::StartOver => offer("F", "A restart with --from", &from_scratch),
        Advice::MendJobFile if acts => {
            offer("E", "", "opens the job file at its error; until that is mended, nothing can run")
        }
        Advice::MendJobFile => page.warn("the job file is now invalid"),
        Advice::Impossible { with_keys, with_commands } => page.warn(if acts { with_keys } else { with_commands }),
    }
}

/// For the job's own row, so that a success doesn't hide earlier failures.
pub(super) fn add_others(page: &mut Page, app: &App, execution: &JobExecution) {
    let Some(job) = app.job_row().filter(|job| job.is_restartable()) else { return };
    let others = job.unfinished.total().saturating_sub(execution.awaits_restart().into());
    if others > 0 {
        let text = format!(
            "{} of this job {} a restart; e visits what is unfinished",
            counted(others, "other instance"),
            if others == 1 { "awaits" } else { "await" }
        );
        page.warn(&text);
    }
    if job.fault().is_some() && app.snapshot.advice != Some(Advice::MendJobFile) {
        let way_on = if app.settings.read_only { "" } else { "; E opens it at its error" };
        page.warn(&format!("the job file is now invalid{way_on}"));
    }
}
