//! An execution as text: what `run` ends with, and what `show` prints.

use chrono::{DateTime, Local, Utc};

use super::output::{paint, status_label, table};
use crate::domain::{
    Context, JobExecution, Status, StepExecution, Zone, now,
    text::{elapsed, grouped, printable, printable_lines},
};

pub(super) fn local_time(time: DateTime<Utc>) -> String {
    time.with_timezone(&Local).format("%Y-%m-%d %H:%M:%S").to_string()
}

pub(super) fn pairs(context: &Context) -> String {
    context.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
}

/// "#42 orders · day=2026-12-25 · restart of #41"
pub(super) fn title(execution: &JobExecution) -> String {
    let mut parts = vec![format!("#{} {}", execution.id, execution.job)];
    parts.extend(execution.profile.as_ref().map(|profile| format!("profile {profile}")));
    parts.extend(execution.slot.map(|slot| format!("slot {}", Zone::default().label(slot))));
    parts.extend((!execution.params.is_empty()).then(|| pairs(&execution.params)));
    parts.extend(execution.restart_of.map(|id| format!("restart of #{id}")));
    parts.extend(execution.parent_id.map(|id| format!("child of #{id}")));
    printable(&parts.join(" · ")).into_owned()
}

/// The exit status, where it says more than the status.
pub(super) fn own_exit_status(status: Status, exit_status: &str) -> String {
    if exit_status == status.as_str() { String::new() } else { exit_status.into() }
}

fn row(step: &StepExecution) -> Vec<String> {
    let metrics = &step.metrics;
    let count = |count: u64| if step.progress.counts_items || count > 0 { grouped(count) } else { String::new() };
    let mut notes = vec![own_exit_status(step.status, &step.exit_status)];
    notes.extend(
        (step.totals.read_count > metrics.read_count)
            .then(|| format!("resumed; {} read in all", grouped(step.totals.read_count))),
    );
    for (count, word) in [(metrics.add_count, "added"), (metrics.merge_count, "merged")] {
        notes.extend((count > 0).then(|| format!("{} {word}", grouped(count))));
    }
    notes.extend(step.current_pass().map(ToString::to_string));
    notes.extend(step.child_id.map(|id| format!("child #{id}")));
    notes.extend(step.progress.node.as_ref().map(|node| format!("on {node}")));
    notes.retain(|note| !note.is_empty());
    let counts =
        [metrics.read_count, metrics.write_count, metrics.filter_count, metrics.skip_count(), metrics.commit_count]
            .map(count);
    [step.name.clone(), status_label(step.status)]
        .into_iter()
        .chain(counts)
        .chain([elapsed(step.duration(now())), notes.join(", ")])
        .collect()
}

pub(super) fn render(execution: &JobExecution) -> String {
    steps_table(execution) + &outcome(execution)
}

/// Also says where each chunk step's time went. A partitioned step's line covers its partitions.
pub(super) fn render_in_full(execution: &JobExecution) -> String {
    let steps = execution.steps.iter().filter(|step| step.partition_of.is_none());
    let times = steps.filter_map(|step| Some(format!("time of {}: {}\n", printable(&step.name), step.progress.time?)));
    steps_table(execution) + &times.collect::<String>() + &outcome(execution)
}

fn steps_table(execution: &JobExecution) -> String {
    if execution.steps.is_empty() {
        return String::new();
    }
    let header = ["STEP", "STATUS", "READ", "WRITE", "FILTER", "SKIP", "COMMIT", "TIME", ""];
    table(&header, &execution.steps.iter().map(row).collect::<Vec<_>>(), |column| (2..=7).contains(&column))
}

fn outcome(execution: &JobExecution) -> String {
    let mut text = String::new();
    for decision in &execution.decisions {
        text += &format!(
            "{}\n",
            printable(&format!("◆ {}: {} · {}", decision.name, decision.exit_status, decision.reason))
        );
    }
    if !execution.context.is_empty() {
        text += &format!("context: {}\n", printable(&pairs(&execution.context)));
    }
    let exit_status = Some(own_exit_status(execution.status, &execution.exit_status)).filter(|own| !own.is_empty());
    let exit_status = exit_status.map(|own| format!(" with exit status {}", printable(&own))).unwrap_or_default();
    let (status, time) = (paint(&status_label(execution.status)), elapsed(execution.duration(now())));
    text += &format!(
        "{status}{exit_status} · {} · began {} · {time}\n",
        title(execution),
        local_time(execution.started_at)
    );
    text + &execution.exit_message.as_ref().map(|message| printable_lines(message) + "\n").unwrap_or_default()
}
