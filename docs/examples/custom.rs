//! batch-tui with one custom component of each kind, which bills electricity meters. Its job is `custom.yaml`.
//!
//! ```sh
//! cargo run --example custom -- run docs/examples/custom.yaml   # fails part-way
//! cargo run --example custom -- restart billing                 # goes on from the reader's checkpoint
//! ```

use std::{
    fs::{self, File},
    io::Write,
    path::PathBuf,
    process::ExitCode,
};

use batch_tui::{
    Checkpoint, Decider, Decimal, Error, Fields, Item, ItemMut, ItemProcessor, ItemReader, ItemWriter, Listener,
    Metrics, NewItem, Outcome, Partition, Partitioner, Registry, Result, StepContext, StepExecution, Tasklet, Type,
    Value, Verdict,
};
use serde::Deserialize;

fn main() -> ExitCode {
    batch_tui::main(
        Registry::new()
            .tasklet("wake", |wake: Wake| wake)
            .partitioner("meters", |meters: Meters| meters)
            .reader("readings", |readings: Readings| readings)
            .processor("tariff", |tariff: Tariff| tariff)
            .writer("bill", |bill: Bill| bill)
            .decider("budget", |budget: Budget| budget)
            .listener(ChunkLog),
    )
}

/// Wakes one gateway in each call. The count is in the step context, so a restart goes on from it.
#[derive(Deserialize)]
struct Wake {
    gateways: i64,
}

impl Tasklet for Wake {
    fn execute(&mut self, step: &StepContext) -> Result<Outcome> {
        let awake = step.get("awake").as_int().unwrap_or(0) + 1;
        step.log(format_args!("gateway {awake} is awake"));
        step.set("awake", awake);
        Ok(if awake < self.gateways { Outcome::Again } else { Outcome::Done })
    }
}

/// One partition for each meter.
#[derive(Deserialize)]
struct Meters {
    count: i64,
}

impl Partitioner for Meters {
    fn plan(&mut self, _: &StepContext) -> Result<Vec<Partition>> {
        Ok((1..=self.count).map(|number| Partition::new(&format!("meter-{number}")).with("number", number)).collect())
    }
}

/// A day's hourly readings, from a pretend gateway that drops its first connection to meter 2.
#[derive(Deserialize)]
struct Readings {
    meter: i64,
    #[serde(skip)]
    next_hour: i64,
    #[serde(skip)]
    is_resumed: bool,
}

impl ItemReader for Readings {
    fn open(&mut self, step: &StepContext, checkpoint: &Checkpoint) -> Result<Fields> {
        if let Some(hour) = checkpoint.get()? {
            step.log(format_args!("resuming at hour {hour}"));
            (self.next_hour, self.is_resumed) = (hour, true);
        }
        Fields::new(["hour", "kwh"])
    }

    fn read(&mut self, item: &mut NewItem) -> Result<bool> {
        match self.next_hour {
            24.. => return Ok(false),
            13 if self.meter == 2 && !self.is_resumed => return Err(Error::fatal("the gateway hung up")),
            hour => {
                item.push(hour);
                item.push(self.meter + hour % 4);
            }
        }
        self.next_hour += 1;
        Ok(true)
    }

    fn checkpoint(&mut self) -> Result<Checkpoint> {
        Ok(Checkpoint::of(self.next_hour))
    }

    fn progress(&self) -> Option<f64> {
        Some(self.next_hour as f64 / 24.0)
    }
}

/// Adds the field `cost`.
#[derive(Deserialize)]
struct Tariff {
    cents: i64,
}

impl ItemProcessor for Tariff {
    fn open(&mut self, _: &StepContext, fields: &mut Fields, _: &Checkpoint) -> Result<()> {
        fields.add("cost", Type::Decimal);
        Ok(())
    }

    fn process(&mut self, item: &mut ItemMut) -> Result<Verdict> {
        let kwh = item.get("kwh")?.as_decimal().ok_or_else(|| Error::invalid("the reading is missing"))?;
        item.set("cost", kwh * Decimal::new(self.cents, 2))?;
        Ok(Verdict::Keep)
    }
}

/// Appends a line for each item. Its checkpoint is the file's length: cutting the file back to that in `open`
/// removes what a crash left uncommitted, so no line is written twice.
#[derive(Deserialize)]
struct Bill {
    path: PathBuf,
    #[serde(skip)]
    file: Option<File>,
}

impl Bill {
    fn file(&mut self) -> Result<&mut File> {
        self.file.as_mut().ok_or_else(|| Error::fatal("the bill is not open"))
    }
}

impl ItemWriter for Bill {
    fn open(&mut self, step: &StepContext, _: &Fields, checkpoint: &Checkpoint) -> Result<()> {
        let path = step.folder().join(&self.path);
        path.parent().map(fs::create_dir_all).transpose()?;
        let file = self.file.insert(File::options().create(true).append(true).open(path)?);
        Ok(file.set_len(checkpoint.get()?.unwrap_or(0))?)
    }

    fn write(&mut self, item: &Item) -> Result<()> {
        let (hour, kwh, cost) = (item.get("hour")?, item.get("kwh")?, item.get("cost")?);
        Ok(writeln!(self.file()?, "hour {hour}: {kwh} kWh, {cost}")?)
    }

    fn checkpoint(&mut self) -> Result<Checkpoint> {
        let file = self.file()?;
        file.sync_data()?;
        Ok(Checkpoint::of(file.metadata()?.len()))
    }
}

/// Compares the sum `cost` of the steps before the decision with a limit.
#[derive(Deserialize)]
struct Budget {
    limit: i64,
}

impl Decider for Budget {
    fn decide(&mut self, _: &StepContext, inputs: &[StepExecution]) -> Result<String> {
        let cost: Decimal = inputs.iter().filter_map(|step| step.context.get("cost").and_then(Value::as_decimal)).sum();
        Ok(if cost > self.limit.into() { "OVER_BUDGET" } else { "WITHIN_BUDGET" }.into())
    }
}

/// Logs every commit of every job.
struct ChunkLog;

impl Listener for ChunkLog {
    fn after_chunk(&self, step: &StepContext, totals: &Metrics) -> Result<()> {
        step.log(format_args!("{} items are committed", totals.write_count));
        Ok(())
    }
}
