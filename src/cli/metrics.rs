//! Each job's last outcome and how its schedule stands, in Prometheus's text format.

use crate::{
    domain::{JobExecution, Metrics, Result, Status, now, schedule::Time},
    repository::{Filter, Repository, Tables},
};

const FAMILIES: [(&str, &str); 11] = [
    ("running", "Executions of the job that are running."),
    ("last_status", "Always 1; the labels give the outcome of the job's last execution that has ended."),
    ("last_success", "1 if that execution completed, and otherwise 0."),
    ("last_duration_seconds", "How long that execution took."),
    ("last_end_timestamp_seconds", "When that execution ended."),
    ("last_success_timestamp_seconds", "When the job last completed."),
    ("last_counts", "That execution's metrics, added over its steps."),
    ("oldest_running_timestamp_seconds", "When the oldest of the job's running executions began."),
    ("next_slot_timestamp_seconds", "The job's next slot, as of the last look at its schedule."),
    ("late_slots", "Slots that are past their deadline, and have yet to complete."),
    ("missed_slots", "Slots that were missed, and have not been backfilled."),
];

const LAST_LOOK: &str = "batch_tui_scheduler_last_look_timestamp_seconds";

fn label(text: &str) -> String {
    format!(
        "\"{}\"",
        text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n").replace(char::is_control, " ")
    )
}

fn seconds(time: Time) -> f64 {
    time.timestamp_millis() as f64 / 1000.0
}

/// Each with its family and its labels.
#[derive(Default)]
struct Samples(Vec<(&'static str, String, f64)>);

impl Samples {
    fn add(&mut self, family: &'static str, job: &str, value: f64) {
        self.add_labelled(family, job, "", value);
    }

    fn add_labelled(&mut self, family: &'static str, job: &str, more: &str, value: f64) {
        // Prometheus puts its own `job` label on whatever it scrapes.
        self.0.push((family, format!("job_name={}{more}", label(job)), value));
    }

    fn add_executions(&mut self, tables: &Tables) -> Result<()> {
        let all_running = tables.running()?;
        for (name, _) in tables.jobs()? {
            let running: Vec<_> = all_running.iter().filter(|execution| execution.job == name).collect();
            self.add("running", &name, running.len() as f64);
            if let Some(oldest) = running.last() {
                self.add("oldest_running_timestamp_seconds", &name, seconds(oldest.started_at));
            }
            let newest =
                tables.executions(&Filter { job: Some(&name), limit: running.len() + 1, ..Filter::default() })?;
            if let Some(last) = newest.iter().find(|execution| !execution.status.is_running()) {
                self.add_last(tables, last)?;
            }
        }
        Ok(())
    }

    fn add_last(&mut self, tables: &Tables, last: &JobExecution) -> Result<()> {
        let (name, end) = (&last.job, |execution: &JobExecution| seconds(execution.ended_at.unwrap_or_default()));
        let outcome = format!(",status={},exit_status={}", label(last.status.as_str()), label(&last.exit_status));
        self.add_labelled("last_status", name, &outcome, 1.0);
        self.add("last_success", name, f64::from(last.status == Status::Completed));
        self.add("last_duration_seconds", name, last.duration(now()).as_secs_f64());
        self.add("last_end_timestamp_seconds", name, end(last));
        for success in
            tables.executions(&Filter { job: Some(name), status: Some(Status::Completed), limit: 1, before: None })?
        {
            self.add("last_success_timestamp_seconds", name, end(&success));
        }
        let steps = tables.steps_changed(last.id, 0)?.0;
        let total = steps
            .iter()
            .filter(|step| step.partition_of.is_none())
            .fold(Metrics::default(), |sum, step| sum + step.metrics);
        for (metric, count) in total.named() {
            self.add_labelled("last_counts", name, &format!(",metric={}", label(metric)), count as f64);
        }
        Ok(())
    }

    /// Gives the time of the last look.
    fn add_schedules(&mut self, tables: &Tables) -> Result<Option<Time>> {
        let (seen, late, missed) = (tables.seen_schedules()?, tables.late_slot_counts()?, tables.missed_slot_counts()?);
        let tracks = tables.tracks()?;
        for (track, schedule) in seen.iter().filter(|(_, schedule)| schedule.file.is_some()) {
            let (name, profile) = tracks.get(track).map_or((track, None), |track| (&track.job, track.profile.as_ref()));
            let profile = profile.map(|profile| format!(",profile={}", label(profile))).unwrap_or_default();
            if let Some(next) = schedule.next_slot {
                self.add_labelled("next_slot_timestamp_seconds", name, &profile, seconds(next));
            }
            self.add_labelled("late_slots", name, &profile, *late.get(track).unwrap_or(&0) as f64);
            self.add_labelled("missed_slots", name, &profile, *missed.get(track).unwrap_or(&0) as f64);
        }
        Ok(seen.values().map(|schedule| schedule.looked_at).max())
    }
}

fn heading(name: &str, help: &str) -> String {
    format!("# HELP {name} {help}\n# TYPE {name} gauge\n")
}

pub(super) fn render(repository: &Repository) -> Result<String> {
    let mut samples = Samples::default();
    let last_look =
        repository.read(|tables| samples.add_executions(tables).and_then(|()| samples.add_schedules(tables)))?;
    let mut text = String::new();
    for (family, help) in FAMILIES {
        let name = format!("batch_tui_job_{family}");
        text += &heading(&name, help);
        let of_family = samples.0.iter().filter(|sample| sample.0 == family);
        text.extend(of_family.map(|(_, labels, value)| format!("{name}{{{labels}}} {value}\n")));
    }
    text += &heading(LAST_LOOK, "When `due` or `scheduler` last looked at a schedule.");
    text.extend(last_look.map(|time| format!("{LAST_LOOK} {}\n", seconds(time))));
    Ok(text)
}
