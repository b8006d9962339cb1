//! What the tests of schedules share. Times are written `03-01 02:00`, in UTC and in 2025.

use serde_json::Value;

use crate::sandbox::Sandbox;

pub const NIGHTLY: &str = "cron: 0 2 * * *, start: 2025-03-01";
/// Notes its day in `JOB.days`, and fails while there is a file `JOB.DAY.bad`.
pub const WORK: &str = r#"{id: work, env: {DAY: "${{ to_char(current_date, '%m-%d') }}"},
    run: 'echo $DAY >> $BATCH_JOB.days; test ! -e $BATCH_JOB.$DAY.bad'}"#;
pub const WAIT: &str = "{id: wait, wait_for: go, timeout: 90s}";
pub const PAGE: &str = r#"listeners: {on_late: 'echo "$BATCH_SLOT $BATCH_MESSAGE" >> $BATCH_JOB.pages'}"#;

pub fn at(time: &str) -> String {
    format!("2025-{}:00Z", time.replace(' ', "T"))
}

/// "job 03-01 02:00 run COMPLETED", for each entry, in order.
pub fn brief(report: &Value) -> Vec<String> {
    let line = |entry: &Value| {
        let text = |field: &str| entry[field].as_str().unwrap_or_default();
        let slot = text("slot")[5..16].replace('T', " ");
        format!("{} {slot} {} {}", text("job"), text("action"), text("status")).trim_end().to_string()
    };
    report.as_array().unwrap().iter().map(line).collect()
}

impl Sandbox {
    pub fn scheduled(&self, name: &str, schedule: &str, more: &str, steps: &str) {
        let text = format!("name: {name}\nschedule: {{{schedule}}}\n{more}\nsteps: [{steps}]\n");
        self.write(&format!("jobs/{name}.yaml"), text);
    }

    #[track_caller]
    pub fn due(&self, now: &str, code: i32) -> Vec<String> {
        brief(&self.json(&["due", "--now", &at(now)], code))
    }

    #[track_caller]
    pub fn backfill(&self, from: &str, to: &str, more: &[&str], code: i32) -> Vec<String> {
        let (from, to) = (format!("2025-{from}"), format!("2025-{to}"));
        brief(&self.json(&[&["backfill", "jobs/job.yaml", "--from", &from, "--to", &to], more].concat(), code))
    }

    /// None if there is no such file.
    pub fn lines(&self, file: &str) -> Vec<String> {
        std::fs::read_to_string(self.path(file)).unwrap_or_default().lines().map(String::from).collect()
    }

    /// Of the job's executions, oldest first.
    pub fn statuses(&self, job: &str) -> Vec<String> {
        let listed = self.json(&["list", job], 0);
        listed.as_array().unwrap().iter().rev().map(|execution| execution["status"].as_str().unwrap().into()).collect()
    }

    pub fn remove(&self, file: &str) {
        std::fs::remove_file(self.path(file)).unwrap();
    }
}
