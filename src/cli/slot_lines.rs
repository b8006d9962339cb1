//! What has been done about slots, a line for each.

use super::output::{paint, status_label};
use crate::{
    domain::{
        schedule::SlotStatus,
        text::{grouped, printable},
    },
    schedule::{Action, Entry},
};

/// Slots that are missed, or wait, for the same reason share a line.
pub(super) fn render(entries: &[Entry], prefix: &str) -> String {
    let go_together = |one: &Entry, next: &Entry| {
        matches!(one.action, Action::Missed | Action::Waiting)
            && (&one.job, one.action, &one.reason, one.status) == (&next.job, next.action, &next.reason, next.status)
    };
    entries.chunk_by(go_together).map(|group| format!("{prefix}{}\n", line(group))).collect()
}

fn line(group: &[Entry]) -> String {
    let (first, last) = (&group[0], &group[group.len() - 1]);
    let slots = match group.len() {
        1 => first.zone.label(first.slot),
        count => format!(
            "{} slots, {} to {}",
            grouped(count as u64),
            first.zone.label(first.slot),
            last.zone.label(last.slot)
        ),
    };
    let execution = first.execution_id.map(|id| format!(" #{id}")).unwrap_or_default();
    let reason = first.reason.as_deref().unwrap_or_default();
    let (label, what) = match (first.action, first.status) {
        (Action::Missed, _) => (format!("{} MISSED", SlotStatus::Missed.glyph()), reason.into()),
        (Action::Late, _) => ("! LATE".into(), format!("it {reason}")),
        (Action::Waiting, None) => (format!("{} WAITING", SlotStatus::Waiting.glyph()), format!("it {reason}")),
        (Action::Run, None) => ("would run".into(), String::new()),
        (Action::Restart | Action::Done, None) => ("would restart".into(), String::new()),
        (Action::Run, Some(status)) => (status_label(status), with_cause(format!("run{execution}"), reason)),
        (Action::Restart, Some(status)) => (status_label(status), with_cause(format!("restart{execution}"), reason)),
        (Action::Done | Action::Waiting, Some(status)) => {
            let why = if reason.is_empty() { "was done before" } else { reason };
            (status_label(status), format!("not launched: its instance{execution} {why}"))
        }
    };
    let rest =
        [first.job.clone(), slots, what].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" · ");
    format!("{} {}", paint(&format!("{label:<11}")), printable(&rest))
}

fn with_cause(run: String, cause: &str) -> String {
    if cause.is_empty() { run } else { format!("{run}: {}", cause.replace('\n', " | ")) }
}
