//! Runs batch-tui as a user would: the built binary, a job file, and no tuning.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::orders::{CSV_OUTPUT, INPUT};
use crate::{Result, command};

/// Its name in the results.
pub const NAME: &str = "batch-tui";

/// The name in the results of the binary that `--baseline` gives.
pub const BASELINE: &str = "baseline";

/// The binary that was built with the benchmark.
pub const CURRENT: Build = Build { name: NAME, binary: env!("CARGO_BIN_EXE_batch-tui") };

/// A batch-tui binary. Only its own commands may open its repository, which a newer binary would migrate.
#[derive(Clone, Copy)]
pub struct Build<'a> {
    /// Its name in the results.
    pub name: &'a str,
    /// An absolute path.
    pub binary: &'a str,
}

impl Build<'_> {
    /// The binary, with its repository in `folder`.
    pub fn command(self, folder: &Path) -> Command {
        let mut command = Command::new(self.binary);
        command.env("BATCH_TUI_DB", folder.join("repository.db"));
        command
    }

    /// Writes a job into `folder` and returns the command that runs it. `steps` is an unindented YAML list.
    pub fn job(self, folder: &Path, steps: &str) -> Result<Command> {
        let file = folder.join("job.yaml");
        fs::write(&file, format!("name: bench\nsteps:\n{steps}"))?;
        let mut command = self.command(folder);
        command.arg("run").arg(file);
        Ok(command)
    }

    /// The step executions of the latest run of the [`Self::job`] in `folder`, all of which must have completed.
    pub fn completed_steps(self, folder: &Path, count: u64) -> Result<Vec<Value>> {
        let shown = command::output(self.command(folder).args(["show", "bench", "--json"]))?;
        let execution: Value = serde_json::from_str(&shown)?;
        let steps = execution["steps"].as_array().ok_or("`show --json` printed no steps")?;
        let completed = steps.iter().filter(|step| step["status"] == "COMPLETED").count();
        if completed != steps.len() || completed as u64 != count {
            return Err(format!("{completed} of {} steps completed, expected {count}", steps.len()).into());
        }
        Ok(steps.clone())
    }

    /// Checks that the job's only step, `id`, wrote `items` in all its `partitions`, and returns its execution.
    pub fn partitioned_step(self, folder: &Path, id: &str, partitions: u64, items: u64) -> Result<Value> {
        let steps = self.completed_steps(folder, partitions + 1)?;
        let step = steps.into_iter().find(|step| step["name"] == id).ok_or_else(|| format!("no step {id} ran"))?;
        let written = &step["totals"]["write_count"];
        if written != items {
            return Err(format!("{written} items were written, expected {items}").into());
        }
        Ok(step)
    }
}

/// The step that finishes the orders. It ends inside `chunk`, so that a caller can append keys at either level.
pub fn orders_step(input: &str, types: &str, writer: &str) -> String {
    let format = if input.ends_with(".jsonl") { "jsonl" } else { "csv" };
    format!(
        "\
- id: orders
  chunk:
    read:
      {format}:
        path: {input}
        types: {{{types}}}
    process:
      - filter: status != 'cancelled'
      - set:
          country: upper(country)
          total: qty * price
    write:
      - {writer}
"
    )
}

/// [`orders_step`] from `input` to a CSV file.
pub fn csv_step_from(input: &str) -> String {
    orders_step(input, "qty: int, price: decimal", &format!("csv: {{path: {CSV_OUTPUT}}}"))
}

/// [`orders_step`] from the suite's orders to a CSV file.
pub fn csv_step() -> String {
    csv_step_from(INPUT)
}
