//! Each job's last outcome, in Prometheus's text format.

use crate::{
    domain::{JobExecution, Metrics, Result, Status, now},
    repository::{Filter, Repository},
};

const FAMILIES: [(&str, &str); 7] = [
    ("running", "Executions of the job that are running."),
    ("last_status", "Always 1; the labels give the outcome of the job's last execution that has ended."),
    ("last_success", "1 if that execution completed, and otherwise 0."),
    ("last_duration_seconds", "How long that execution took."),
    ("last_end_timestamp_seconds", "When that execution ended."),
    ("last_success_timestamp_seconds", "When the job last completed."),
    ("last_counts", "That execution's metrics, added over its steps."),
];

fn label(text: &str) -> String {
    format!(
        "\"{}\"",
        text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n").replace(char::is_control, " ")
    )
}

fn end_seconds(execution: &JobExecution) -> f64 {
    execution.ended_at.unwrap_or_default().timestamp_millis() as f64 / 1000.0
}

pub(super) fn render(repository: &Repository) -> Result<String> {
    let mut samples: Vec<(&str, String, f64)> = Vec::new();
    repository.read(|tables| {
        let all_running = tables.running()?;
        for (name, _) in tables.jobs()? {
            // Prometheus puts its own `job` label on whatever it scrapes.
            let mut add =
                |family, more: String, value| samples.push((family, format!("job_name={}{more}", label(&name)), value));
            let running = all_running.iter().filter(|execution| execution.job == name).count();
            add("running", String::new(), running as f64);
            let newest = tables.executions(&Filter { job: Some(&name), limit: running + 1, ..Filter::default() })?;
            let Some(last) = newest.iter().find(|execution| !execution.status.is_running()) else { continue };
            add(
                "last_status",
                format!(",status={},exit_status={}", label(last.status.as_str()), label(&last.exit_status)),
                1.0,
            );
            add("last_success", String::new(), f64::from(last.status == Status::Completed));
            add("last_duration_seconds", String::new(), last.duration(now()).as_secs_f64());
            add("last_end_timestamp_seconds", String::new(), end_seconds(last));
            let completed = tables.executions(&Filter {
                job: Some(&name),
                status: Some(Status::Completed),
                limit: 1,
                before: None,
            })?;
            completed
                .iter()
                .for_each(|success| add("last_success_timestamp_seconds", String::new(), end_seconds(success)));
            let steps = tables.steps_changed(last.id, 0)?.0;
            let total = steps
                .iter()
                .filter(|step| step.partition_of.is_none())
                .fold(Metrics::default(), |sum, step| sum + step.metrics);
            total
                .named()
                .for_each(|(metric, count)| add("last_counts", format!(",metric={}", label(metric)), count as f64));
        }
        Ok(())
    })?;
    let family = |(family, help): &(&str, &str)| {
        let name = format!("batch_tui_job_{family}");
        let lines = samples
            .iter()
            .filter(|sample| sample.0 == *family)
            .map(|(_, labels, value)| format!("{name}{{{labels}}} {value}\n"));
        format!("# HELP {name} {help}\n# TYPE {name} gauge\n{}", lines.collect::<String>())
    };
    Ok(FAMILIES.iter().map(family).collect())
}
