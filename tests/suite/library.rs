//! Custom components: the worked example as a program, and the rest in this process, through an `Operator`.

use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, Mutex, OnceLock},
};

use batch_tui::{
    Checkpoint, Decider, Error, ErrorKind, Fields, Item, ItemMut, ItemProcessor, ItemReader, ItemWriter, JobExecution,
    Listener, Metrics, NewItem, Operator, OperatorErrorKind, Outcome, Partition, Partitioner, Registry, Result, Skip,
    Status, StepContext, StepExecution, Tasklet, Value, Verdict,
};
use serde::Deserialize;

use crate::sandbox::{BINARY, Execution, Finished, Sandbox, assert_mentions, until};

/// Runs docs/examples/custom.rs as `Sandbox::cli` runs batch-tui.
#[track_caller]
pub fn worked_example(sandbox: &Sandbox, arguments: &[&str], code: i32) -> Finished {
    static PROGRAM: OnceLock<PathBuf> = OnceLock::new();
    let program = PROGRAM.get_or_init(|| {
        let program = Path::new(BINARY).with_file_name("examples/custom");
        // Cargo builds examples only when it is given no test name.
        if !program.exists() {
            let profile: &[&str] = if cfg!(debug_assertions) { &[] } else { &["--release"] };
            assert!(Command::new(env!("CARGO")).args(["test", "--no-run"]).args(profile).status().unwrap().success());
        }
        program
    });
    let mut command = Command::new(program);
    command.args(arguments).current_dir(sandbox.path("")).env("BATCH_TUI_DB", sandbox.path("state/repository.db"));
    let finished = Sandbox::finish(command);
    assert_eq!(finished.code, Some(code), "{arguments:?}\n{}{}", finished.stdout, finished.stderr);
    finished
}

/// Gives the restart.
fn bill_with_a_restart(job: &str) -> Execution {
    let sandbox = Sandbox::new();
    sandbox.write("custom.yaml", job);
    let launch = |arguments: &[&str], code| {
        Execution(serde_json::from_str(&worked_example(&sandbox, arguments, code).stdout).unwrap())
    };
    let failed = launch(&["run", "custom.yaml", "out=bills", "--json"], 1);
    assert_mentions(failed.message(), &["bill:meter-2", "the gateway hung up"]);
    failed.assert_counts("wake", "metrics", &[("commit", 3)]);
    failed.assert_counts("bill:meter-2", "metrics", &[("write", 10)]);

    sandbox.write("bills/meter-2.txt", sandbox.read("bills/meter-2.txt") + "a line that a crash left");
    let resumed = launch(&["restart", "billing", "--json"], 0);
    assert_eq!((resumed.outcome(), resumed.names()), ("COMPLETED/OVER_BUDGET".into(), vec!["bill", "bill:meter-2"]));
    resumed.assert_counts("bill:meter-2", "metrics", &[("write", 14)]);
    assert_eq!(resumed.step("bill")["context"]["cost"], 46.08);
    for meter in 1..=2 {
        let line = |hour| {
            let kwh = meter + hour % 4;
            format!("hour {hour}: {kwh} kWh, {}.{:02}\n", kwh * 32 / 100, kwh * 32 % 100)
        };
        assert_eq!(sandbox.read(&format!("bills/meter-{meter}.txt")), (0..24).map(line).collect::<String>());
    }
    let log = worked_example(&sandbox, &["logs", "billing"], 0).stdout;
    assert_mentions(&log, &["resuming at hour 10", "24 items are committed"]);
    resumed
}

const BILLING: &str = include_str!("../../docs/examples/custom.yaml");

#[test]
fn the_worked_example_restarts_from_its_readers_checkpoint() {
    bill_with_a_restart(BILLING);
}

#[test]
fn the_worked_example_is_its_own_remote_worker() {
    let resumed =
        bill_with_a_restart(&BILLING.replace("    partition:\n", "    partition:\n      remote: {command: [env]}\n"));
    assert!(resumed.step("bill:meter-2")["node"].is_string());
}

#[test]
fn the_plain_binary_refuses_a_custom_component() {
    let sandbox = Sandbox::new();
    sandbox.write("custom.yaml", BILLING);
    assert_mentions(&sandbox.cli(&["run", "custom.yaml"], 2).stderr, &["unknown tasklet `wake`", "Rust library"]);
}

/// The options of `Probe`: how it goes wrong, and at which item.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Options {
    fault: Option<Fault>,
    at: i64,
    label: String,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Fault {
    Invalid,
    Transient,
    Fatal,
    Panic,
}

type Events = Arc<Mutex<Vec<String>>>;

/// A component of every kind. It goes wrong at most once, and reads the numbers 1 to 6.
struct Probe {
    options: Options,
    count: i64,
    events: Events,
}

impl Probe {
    fn pass(&mut self, n: i64) -> Result<()> {
        let kind = match self.options.fault.take_if(|_| n == self.options.at) {
            None => return Ok(()),
            Some(Fault::Invalid) => ErrorKind::Invalid,
            Some(Fault::Transient) => ErrorKind::Transient,
            Some(Fault::Fatal) => ErrorKind::Fatal,
            Some(Fault::Panic) => panic!("the probe broke"),
        };
        Err(Error::new(kind, "the probe refused"))
    }

    fn note(&self, event: String) -> Result<()> {
        self.events.lock().unwrap().push(event);
        Ok(())
    }
}

impl ItemReader for Probe {
    fn open(&mut self, _: &StepContext, checkpoint: &Checkpoint) -> Result<Fields> {
        self.count = checkpoint.get()?.unwrap_or(0);
        Fields::new(["n"])
    }

    fn read(&mut self, item: &mut NewItem) -> Result<bool> {
        if self.count == 6 {
            return Ok(false);
        }
        let passed = self.pass(self.count + 1);
        self.count += i64::from(!matches!(&passed, Err(error) if error.kind() == ErrorKind::Transient));
        item.push(self.count);
        passed.map(|()| true)
    }

    fn checkpoint(&mut self) -> Result<Checkpoint> {
        Ok(Checkpoint::of(self.count))
    }
}

impl ItemProcessor for Probe {
    fn process(&mut self, item: &mut ItemMut) -> Result<Verdict> {
        self.pass(item.get("n")?.as_int().unwrap()).map(|()| Verdict::Keep)
    }
}

impl ItemWriter for Probe {
    fn write(&mut self, item: &Item) -> Result<()> {
        let n = item.get("n")?.as_int().unwrap();
        self.pass(n).and_then(|()| self.note(n.to_string()))
    }
}

/// Asks to be called until it has had `at` calls.
impl Tasklet for Probe {
    fn execute(&mut self, step: &StepContext) -> Result<Outcome> {
        self.pass(0)?;
        let calls = step.get("calls").as_int().unwrap_or(0) + 1;
        step.set("calls", calls);
        Ok(match &self.options {
            Options { at, .. } if calls < *at => Outcome::Again,
            Options { label, .. } if label.is_empty() => Outcome::Done,
            Options { label, .. } => Outcome::ExitStatus(label.clone()),
        })
    }
}

impl Decider for Probe {
    fn decide(&mut self, _: &StepContext, inputs: &[StepExecution]) -> Result<String> {
        self.pass(0).map(|()| inputs.iter().map(|step| &*step.name).collect::<Vec<_>>().join("+"))
    }
}

impl Partitioner for Probe {
    fn plan(&mut self, _: &StepContext) -> Result<Vec<Partition>> {
        self.pass(0).map(|()| vec![Partition::new("only")])
    }
}

/// Notes each call, or panics in `before_step` of the step `deaf`.
impl Listener for Probe {
    fn before_job(&self, job: &JobExecution) -> Result<()> {
        self.note(format!("before {}", job.job))
    }

    fn after_job(&self, job: &JobExecution) -> Result<()> {
        self.note(format!("after {} {}", job.job, job.status))
    }

    fn before_step(&self, step: &StepContext) -> Result<()> {
        assert!(step.name() != "deaf", "the probe broke");
        self.note(format!("before {}", step.name()))
    }

    fn after_step(&self, step: &StepExecution) -> Result<()> {
        self.note(format!("after {} {}", step.name, step.status))?;
        Err(Error::fatal("this changes nothing"))
    }

    fn before_chunk(&self, _: &StepContext) -> Result<()> {
        self.note("chunk".into())
    }

    fn after_chunk(&self, _: &StepContext, totals: &Metrics) -> Result<()> {
        self.note(format!("wrote {}", totals.write_count))
    }

    fn on_skip(&self, _: &StepContext, skip: &Skip) -> Result<()> {
        self.note(format!("skipped {} in {}", skip.line, skip.phase))
    }
}

/// Emits 10 n + 1 up to 10 n + 3, as far as n % 4. It keeps an odd item too, and refuses 5 after its copies.
struct Multiply;

impl ItemProcessor for Multiply {
    fn process(&mut self, item: &mut ItemMut) -> Result<Verdict> {
        let n = item.get("n")?.as_int().unwrap();
        for copy in 1..=n % 4 {
            item.set("n", 10 * n + copy)?;
            item.emit();
        }
        item.set("n", n)?;
        match n {
            5 => Err(Error::new(ErrorKind::Invalid, "five")),
            _ => Ok(if n % 2 == 1 { Verdict::Keep } else { Verdict::Filter }),
        }
    }
}

struct Program {
    sandbox: Sandbox,
    operator: Operator,
    written: Events,
    heard: Events,
}

impl Program {
    fn new(job: &str) -> Self {
        let (sandbox, written, heard) = (Sandbox::with_job(job), Events::default(), Events::default());
        let events = written.clone();
        let probe = move |options| Probe { options, count: 0, events: events.clone() };
        let registry = Registry::new()
            .reader("probe", probe.clone())
            .processor("probe", probe.clone())
            .processor("multiply", |_: Options| Multiply)
            .writer("probe", probe.clone())
            .tasklet("probe", probe.clone())
            .decider("probe", probe.clone())
            .partitioner("probe", probe)
            .listener(Probe { options: Options::default(), count: 0, events: heard.clone() });
        let operator = Operator::open(sandbox.path("state/repository.db"), registry).unwrap();
        Self { sandbox, operator, written, heard }
    }

    /// Six items in chunks of two, of which the fourth goes wrong in one phase.
    fn chunk(phase: &str, fault: &str) -> Self {
        let [read, process, write] = ["read", "process", "write"].map(|own| match own == phase {
            true => format!("{{use: {{name: probe, with: {{fault: {fault}, at: 4}}}}}}"),
            false => "{use: {name: probe}}".into(),
        });
        Self::new(&format!(
            "steps:
              - id: copy
                retry: {{limit: 1, backoff: 1ms}}
                chunk: {{size: 2, read: {read}, process: [{process}], write: [{write}], skip: {{limit: 1}}}}"
        ))
    }

    #[track_caller]
    fn run(&self, params: &[(&str, &str)]) -> JobExecution {
        self.operator.run(self.sandbox.path("job.yaml"), params).unwrap()
    }

    fn written(&self) -> String {
        self.written.lock().unwrap().concat()
    }
}

#[test]
fn a_mistake_in_with_is_reported_at_its_place() {
    for (with, words) in [
        ("labl: x", ["job.yaml:7:9", "did you mean `label`?"]),
        ("at: soon", ["job.yaml:7:13", "expected a whole number"]),
        ("fault: slow", ["job.yaml:7:16", "`slow`"]),
        ("at: ${{ params.x }}", ["job.yaml:", "unknown parameter `x`"]),
    ] {
        let program =
            Program::new(&format!("steps:\n  - id: a\n    use:\n      name: probe\n      with:\n        {with}"));
        let error = program.operator.run(program.sandbox.path("job.yaml"), &[]).unwrap_err();
        assert_eq!(error.kind(), OperatorErrorKind::Invalid);
        assert_mentions(&error.to_string(), &words);
        assert_eq!(program.operator.executions(None, 10).unwrap(), []);
    }
}

#[test]
fn templates_in_with_keep_their_types_and_again_counts_commits() {
    let program = Program::new(
        "
        params: {calls: {type: int}, label: {}}
        steps:
          - id: a
            use:
              name: probe
              with:
                at: ${{ params.calls + 1 }}
                label: ${{ params.label }}",
    );
    let step = program.run(&[("calls", "2"), ("label", "007")]).steps.remove(0);
    assert_eq!((step.status, &*step.exit_status, step.metrics.commit_count), (Status::Completed, "007", 3));
    assert_eq!(step.context.get("calls"), Some(&Value::Int(3)));
}

#[test]
fn a_processor_may_emit_several_items() {
    for (after, expected) in [("", "11 1 21 22 31 32 33 3 61 62"), (", sort: [n]", "1 3 11 21 22 31 32 33 61 62")] {
        let program = Program::new(&format!(
            "steps:
              - id: copy
                chunk:
                  size: 2
                  read: {{use: {{name: probe}}}}
                  process: [use: {{name: multiply}}{after}]
                  write: [use: {{name: probe}}]
                  skip: {{limit: 1}}"
        ));
        let counts = program.run(&[]).steps.remove(0).totals;
        assert_eq!(program.written.lock().unwrap().join(" "), expected);
        assert_eq!((counts.read_count, counts.add_count, counts.filter_count, counts.process_skip_count), (6, 6, 1, 1));
    }
}

#[test]
fn a_panic_fails_only_its_own_step() {
    let broken = "{use: {name: probe, with: {fault: panic}}}";
    let numbers = "read: {range: {from: 0, to: 3}}";
    let program = Program::new(&format!(
        "steps:
          - id: all
            split:
              a: [{{id: reader, chunk: {{read: {{use: {{name: probe, with: {{fault: panic, at: 1}}}}}}, write: [discard: {{}}]}}}}]
              b: [{{id: processor, chunk: {{{numbers}, process: [{broken}], write: [discard: {{}}]}}}}]
              c: [{{id: writer, chunk: {{{numbers}, write: [{broken}]}}}}]
              d: [{{id: tasklet, use: {{name: probe, with: {{fault: panic}}}}}}]
              e: [{{id: partitioner, partition: {broken}, sleep: 0s}}]
              f: [{{id: deaf, sleep: 0s}}]
              g: [{{id: decider, flow_step: [{{id: first, sleep: 0s}}, {{id: choose, decision: {broken}}}]}}]
              h: [{{id: healthy, use: {{name: probe}}}}]"
    ));
    let execution = program.run(&[]);
    assert_eq!((execution.status, execution.steps.len()), (Status::Failed, 9));
    for step in execution.steps {
        match &*step.name {
            "first" | "healthy" => assert_eq!(step.status, Status::Completed),
            _ => assert_mentions(&step.exit_message.unwrap(), &["panicked: the probe broke"]),
        }
    }
}

#[test]
fn a_skippable_error_leaves_out_one_item() {
    for (phase, expected) in [("read", [5, 1, 0, 0]), ("process", [6, 0, 1, 0]), ("write", [6, 0, 0, 1])] {
        let program = Program::chunk(phase, "invalid");
        let execution = program.run(&[]);
        let counts = execution.steps[0].metrics;
        assert_eq!(
            [counts.read_count, counts.read_skip_count, counts.process_skip_count, counts.write_skip_count],
            expected
        );
        assert_eq!((execution.status, counts.write_count, program.written()), (Status::Completed, 5, "12356".into()));
        let skips = program.operator.skips(execution.id).unwrap();
        assert_eq!(skips.iter().map(|skip| (&*skip.phase, skip.line)).collect::<Vec<_>>(), [(phase, 4)]);
    }
}

#[test]
fn a_transient_error_is_retried_and_repeats_nothing() {
    for phase in ["read", "process", "write"] {
        let program = Program::chunk(phase, "transient");
        let counts = program.run(&[]).steps[0].metrics;
        assert_eq!((counts.write_count, counts.retry_count, counts.skip_count()), (6, 1, 0), "{phase}");
        assert_eq!(program.written(), "123456", "{phase}");
    }
}

/// A component of several kinds with a transient error at its first try. Its clones count as one.
#[derive(Clone, Default)]
struct Flaky(Arc<OnceLock<()>>);

impl Flaky {
    fn connect(&self) -> Result<()> {
        self.0.set(()).map_or(Ok(()), |()| Err(Error::transient("not yet")))
    }
}

impl ItemReader for Flaky {
    fn open(&mut self, _: &StepContext, _: &Checkpoint) -> Result<Fields> {
        self.connect().and_then(|()| Fields::new(["n"]))
    }

    fn read(&mut self, _: &mut NewItem) -> Result<bool> {
        Ok(false)
    }

    fn checkpoint(&mut self) -> Result<Checkpoint> {
        Ok(Checkpoint::default())
    }
}

impl ItemWriter for Flaky {
    fn open(&mut self, _: &StepContext, _: &Fields, _: &Checkpoint) -> Result<()> {
        self.connect()
    }

    fn write(&mut self, _: &Item) -> Result<()> {
        Ok(())
    }
}

impl Partitioner for Flaky {
    fn plan(&mut self, _: &StepContext) -> Result<Vec<Partition>> {
        self.connect().map(|()| vec![Partition::new("only")])
    }
}

/// It doubles `n` before it finds out that it has to be called again.
impl ItemProcessor for Flaky {
    fn process(&mut self, item: &mut ItemMut) -> Result<Verdict> {
        item.set("n", 2 * item.get("n")?.as_int().unwrap())?;
        self.connect().map(|()| Verdict::Keep)
    }
}

/// Copies 1 and 2 to out.csv under `retry`, with these further keys of the step, processors and writers.
fn copy_with_flaky_component(keys: &str, process: &str, write: &str) -> (JobExecution, String) {
    let sandbox = Sandbox::with_job(&format!(
        "steps: [{{id: copy, retry: {{limit: 1, backoff: 1ms}}, {keys} chunk: \
         {{read: {{range: {{from: 1, to: 2}}}}, process: [{process}], write: [csv: {{path: out.csv}}, {write}]}}}}]"
    ));
    let shared = Flaky::default();
    let flaky = move |(): ()| shared.clone();
    let registry = Registry::new()
        .reader("flaky", flaky.clone())
        .processor("flaky", flaky.clone())
        .writer("flaky", flaky.clone())
        .partitioner("flaky", flaky);
    let operator = Operator::open(sandbox.path("state/repository.db"), registry).unwrap();
    let execution = operator.run(sandbox.path("job.yaml"), &[]).unwrap();
    assert_eq!(execution.status, Status::Completed, "{:?}", execution.exit_message);
    (execution, sandbox.read("out.csv"))
}

#[test]
fn a_transient_error_before_the_first_item_is_retried_too() {
    let lookup = "lookup: {read: {use: {name: flaky}}, match: {n: n}, missing: empty}";
    for (process, write) in [(lookup, ""), (&format!("run: [cat], {lookup}"), ""), ("", "use: {name: flaky}")] {
        let (execution, written) = copy_with_flaky_component("", process, write);
        assert_eq!((execution.steps[0].metrics.retry_count, &*written), (1, "n\n1\n2\n"), "{process}{write}");
    }
    assert_eq!(copy_with_flaky_component("partition: {use: {name: flaky}},", "", "").1, "n\n1\n2\n");
}

#[test]
fn a_processor_that_is_called_again_gets_the_item_as_it_first_came() {
    assert_eq!(copy_with_flaky_component("", "use: {name: flaky}", "").1, "n\n2\n4\n");
}

#[test]
fn a_fatal_error_keeps_the_chunks_before_it() {
    for phase in ["read", "process", "write"] {
        let execution = Program::chunk(phase, "fatal").run(&[]);
        let counts = execution.steps[0].metrics;
        assert_eq!(execution.status, Status::Failed);
        assert_mentions(&execution.exit_message.unwrap(), &["the probe refused"]);
        assert_eq!((counts.write_count, counts.commit_count, counts.rollback_count), (2, 1, 1), "{phase}");
        assert_eq!((counts.retry_count, counts.skip_count()), (0, 0), "{phase}");
    }
}

#[test]
fn a_listener_hears_everything_in_order() {
    let program = Program::chunk("process", "invalid");
    assert_eq!(program.run(&[]).status, Status::Completed);
    assert_eq!(
        program.heard.lock().unwrap().join(", "),
        "before job, before copy, chunk, wrote 2, chunk, skipped 4 in process, wrote 3, chunk, wrote 5, \
         chunk, wrote 5, after copy COMPLETED, after job COMPLETED"
    );
}

#[test]
fn a_decider_gets_the_last_step_of_each_flow() {
    let program = Program::new(
        "steps:
          - {id: both, split: {one: [{id: a, sleep: 0s}, {id: b, sleep: 0s}], two: [{id: c, sleep: 0s}]}}
          - {id: choose, decision: {use: {name: probe}}}",
    );
    assert_eq!(program.run(&[]).exit_status, "b+c");
}

#[test]
fn a_tasklet_that_asks_for_more_is_stopped_and_resumed() {
    let program = Program::new(
        "
        params: {calls: {type: int, default: 1000000000}}
        steps: [{id: a, use: {name: probe, with: {at: '${{ params.calls }}'}}}]",
    );
    let operator = &program.operator;
    let stopped = std::thread::scope(|threads| {
        threads.spawn(|| program.run(&[]));
        until("a commit", || operator.execution(1).ok()?.steps.pop().filter(|step| step.metrics.commit_count > 0));
        operator.stop(1).unwrap()
    });
    assert_eq!((stopped.status, stopped.steps[0].status), (Status::Stopped, Status::Stopped));

    let calls = stopped.steps[0].context.get("calls").and_then(Value::as_int).unwrap();
    let resumed = operator.restart(1, &[("calls", &(calls + 2).to_string())]).unwrap();
    assert_eq!((resumed.status, resumed.steps[0].metrics.commit_count), (Status::Completed, 2));
    assert_eq!(operator.restart(resumed.id, &[]).unwrap_err().kind(), OperatorErrorKind::AlreadyComplete);
}
