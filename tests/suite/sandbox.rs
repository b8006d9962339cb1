//! A scratch folder with its own repository, and the means to drive batch-tui in it.

use std::{
    fs,
    path::PathBuf,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use serde_json::Value;

pub const BINARY: &str = env!("CARGO_BIN_EXE_batch-tui");

/// Waits for a condition, and gives its value.
#[track_caller]
pub fn until<T>(what: &str, mut condition: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(90);
    loop {
        if let Some(value) = condition() {
            return value;
        }
        assert!(Instant::now() < deadline, "timed out waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn assert_mentions(text: &str, words: &[&str]) {
    assert!(words.iter().all(|word| text.contains(word)), "not all of {words:?} are in:\n{text}");
}

/// Whether a process exists and is no zombie.
pub fn is_alive(pid: u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat"))
        .is_ok_and(|stat| !stat.rsplit(") ").next().unwrap().starts_with('Z'))
}

pub struct Sandbox {
    folder: tempfile::TempDir,
    /// Added to the environment of every command.
    pub env: Vec<(String, String)>,
}

pub struct Finished {
    /// None if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    pub fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), env: Vec::new() }
    }

    /// With `job.yaml`, which gets the name `job`.
    pub fn with_job(yaml: &str) -> Self {
        let sandbox = Self::new();
        sandbox.job(yaml);
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// Writes `job.yaml`, without the text's common indentation and with `name: job` in front.
    pub fn job(&self, yaml: &str) {
        let lines = || yaml.lines().filter(|line| !line.trim().is_empty());
        let indent = lines().map(|line| line.len() - line.trim_start().len()).min().unwrap_or(0);
        self.write("job.yaml", lines().fold("name: job\n".to_string(), |text, line| text + &line[indent..] + "\n"));
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn exists(&self, name: &str) -> bool {
        self.path(name).exists()
    }

    /// The binary, in this folder and on this repository (`state/repository.db`).
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(BINARY);
        command.args(arguments).current_dir(self.path("")).stdin(Stdio::null());
        command.env("BATCH_TUI_DB", self.path("state/repository.db")).env("TZ", "UTC").envs(self.env.iter().cloned());
        command
    }

    #[track_caller]
    pub fn finish(mut command: Command) -> Finished {
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        assert!(!stderr.contains("panicked at"), "{stderr}");
        Finished { code: output.status.code(), stdout, stderr }
    }

    /// Runs a command, and checks its exit code.
    #[track_caller]
    pub fn cli(&self, arguments: &[&str], code: i32) -> Finished {
        let finished = Self::finish(self.command(arguments));
        assert_eq!(finished.code, Some(code), "{arguments:?}\n{}{}", finished.stdout, finished.stderr);
        finished
    }

    #[track_caller]
    pub fn json(&self, arguments: &[&str], code: i32) -> Value {
        serde_json::from_str(&self.cli(&[arguments, &["--json"]].concat(), code).stdout).unwrap()
    }

    /// `run job.yaml`, with the expected exit code.
    #[track_caller]
    pub fn run(&self, arguments: &[&str], code: i32) -> Execution {
        Execution(self.json(&[&["run", "job.yaml"], arguments].concat(), code))
    }

    /// `restart job`, with the expected exit code.
    #[track_caller]
    pub fn restart(&self, arguments: &[&str], code: i32) -> Execution {
        Execution(self.json(&[&["restart", "job"], arguments].concat(), code))
    }

    /// The job's latest execution, if there is one yet.
    pub fn latest(&self) -> Option<Execution> {
        serde_json::from_str(&Self::finish(self.command(&["show", "job", "--json"])).stdout).ok().map(Execution)
    }

    /// Waits until a step of the latest execution satisfies the condition, and gives it.
    #[track_caller]
    pub fn await_step(&self, name: &str, condition: impl Fn(&Value) -> bool) -> Value {
        until(name, || self.latest()?.steps().iter().find(|step| step["name"] == name && condition(step)).cloned())
    }

    pub fn spawn(&self, arguments: &[&str]) -> Spawned {
        Spawned(self.command(arguments).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }

    /// Runs SQL on a SQLite file. Gives the last statement's rows, a line each, with `|` between the values.
    #[track_caller]
    pub fn sqlite(&self, file: &str, sql: &str) -> String {
        use rusqlite::{fallible_iterator::FallibleIterator, types::Value as Cell};
        let connection = rusqlite::Connection::open(self.path(file)).unwrap();
        let (mut statements, mut lines) = (rusqlite::Batch::new(&connection, sql), Vec::new());
        let text = |cell| match cell {
            Cell::Null => "NULL".into(),
            Cell::Integer(number) => number.to_string(),
            Cell::Real(number) => number.to_string(),
            Cell::Text(text) => text,
            Cell::Blob(bytes) => format!("{bytes:?}"),
        };
        while let Some(mut statement) = statements.next().unwrap() {
            let width = statement.column_count();
            let rows = statement
                .query_map([], |row| Ok((0..width).map(|at| text(row.get_unwrap(at))).collect::<Vec<_>>().join("|")));
            lines = rows.unwrap().map(Result::unwrap).collect();
        }
        lines.join("\n")
    }
}

/// A process that is killed when the test ends.
pub struct Spawned(pub Child);

impl Spawned {
    pub fn kill(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }

    #[track_caller]
    pub fn exit_code(&mut self) -> Option<i32> {
        until("the process to exit", || self.0.try_wait().unwrap()).code()
    }
}

impl Drop for Spawned {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The execution object that `--json` prints.
#[derive(Debug, PartialEq)]
pub struct Execution(pub Value);

impl Execution {
    pub fn steps(&self) -> &[Value] {
        self.0["steps"].as_array().unwrap()
    }

    pub fn names(&self) -> Vec<&str> {
        self.steps().iter().map(|step| step["name"].as_str().unwrap()).collect()
    }

    /// "COMPLETED/SKIP_FOUND"
    pub fn outcome(&self) -> String {
        format!("{}/{}", self.0["status"].as_str().unwrap(), self.0["exit_status"].as_str().unwrap())
    }

    pub fn message(&self) -> &str {
        self.0["exit_message"].as_str().unwrap_or_default()
    }

    #[track_caller]
    pub fn step(&self, name: &str) -> &Value {
        self.steps()
            .iter()
            .find(|step| step["name"] == name)
            .unwrap_or_else(|| panic!("no step {name} in {:?}", self.names()))
    }

    /// `which` is "metrics" or "totals"; the counts are named without `_count`.
    #[track_caller]
    pub fn assert_counts(&self, name: &str, which: &str, expected: &[(&str, u64)]) {
        let count = |metric: &str| self.step(name)[which][format!("{metric}_count")].as_u64().unwrap();
        assert_eq!(expected.iter().map(|(metric, _)| (*metric, count(metric))).collect::<Vec<_>>(), expected);
    }
}
