//! The console in a real terminal: keys, resizing, and giving the terminal back.

use std::{
    io::{Read, Write},
    sync::Arc,
};

use parking_lot::Mutex;
use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};
use rustix::process::{Pid, Signal, kill_process};

use crate::sandbox::{BINARY, Sandbox, until};

pub const ESC: &str = "\x1b[27u";
const GATE: &str = "steps: [{id: first, run: echo hello}, {id: gate, run: test -e open}]";
const WAIT: &str = "steps: [{id: wait, wait_for: go, timeout: 90s}]";

pub struct Console {
    child: Box<dyn Child + Send + Sync>,
    terminal: Box<dyn MasterPty + Send>,
    keyboard: Box<dyn Write + Send>,
    parser: Arc<Mutex<vt100::Parser>>,
    modes_before: String,
}

fn size(cols: u16, rows: u16) -> PtySize {
    PtySize { rows, cols, ..PtySize::default() }
}

fn start(sandbox: &Sandbox, argv: &[&str]) -> (Box<dyn MasterPty + Send>, Box<dyn Child + Send + Sync>, String) {
    let pair = native_pty_system().openpty(size(120, 36)).unwrap();
    let modes = format!("{:?}", pair.master.get_termios());
    let mut command = CommandBuilder::from_argv(argv.iter().map(Into::into).collect());
    command.cwd(sandbox.path(""));
    command.env("BATCH_TUI_DB", sandbox.path("state/repository.db"));
    sandbox.env.iter().for_each(|(name, value)| command.env(name, value));
    let child = pair.slave.spawn_command(command).unwrap();
    (pair.master, child, modes)
}

impl Console {
    pub fn open(sandbox: &Sandbox, arguments: &[&str]) -> Self {
        let console = Self::open_with(sandbox, &[&[BINARY], arguments].concat());
        console.sees(&["batch-tui", "Executions"]);
        console
    }

    pub fn open_with(sandbox: &Sandbox, argv: &[&str]) -> Self {
        let (terminal, child, modes_before) = start(sandbox, argv);
        let parser = Arc::new(Mutex::new(vt100::Parser::new(36.try_into().unwrap(), 120.try_into().unwrap(), 0)));
        let (mut output, shared) = (terminal.try_clone_reader().unwrap(), parser.clone());
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(count @ 1..) = output.read(&mut bytes) {
                shared.lock().process(&bytes[..count]);
            }
        });
        Self { child, keyboard: terminal.take_writer().unwrap(), terminal, parser, modes_before }
    }

    pub fn foreground(&self) -> Pid {
        Pid::from_raw(self.terminal.process_group_leader().unwrap()).unwrap()
    }

    pub fn text(&self) -> String {
        self.parser.lock().screen().contents()
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Waits for one line that has all these words.
    #[track_caller]
    pub fn sees(&self, words: &[&str]) {
        let mut last = String::new();
        until(&format!("{words:?}"), || {
            let lines: Vec<String> = self.parser.lock().screen().rows(0, u16::MAX).collect();
            if last != lines.join("\n") {
                last = lines.join("\n");
                println!("{last}");
            }
            lines.iter().any(|line| words.iter().all(|word| line.contains(word))).then_some(())
        });
    }

    fn resize(&self, cols: u16, rows: u16) {
        self.parser.lock().screen_mut().set_size(rows.try_into().unwrap(), cols.try_into().unwrap());
        self.terminal.resize(size(cols, rows)).unwrap();
    }

    #[track_caller]
    pub fn assert_exits_cleanly(&mut self) {
        assert!(until("the console to exit", || self.child.try_wait().unwrap()).success());
        self.assert_given_back();
    }

    #[track_caller]
    pub fn assert_given_back(&self) {
        until("the screen to be given back", || {
            let parser = self.parser.lock();
            let screen = parser.screen();
            let has_mouse = screen.mouse_protocol_mode() != vt100::MouseProtocolMode::None;
            (!screen.alternate_screen() && !screen.hide_cursor() && !screen.bracketed_paste() && !has_mouse)
                .then_some(())
        });
        assert_eq!(format!("{:?}", self.terminal.get_termios()), self.modes_before);
    }

    #[track_caller]
    pub fn awaits_taken(&self) {
        until("the console to take the screen", || self.parser.lock().screen().alternate_screen().then_some(()));
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            let _ = self.child.kill();
        }
    }
}

fn count_executions(sandbox: &Sandbox) -> usize {
    sandbox.json(&["list"], 0).as_array().unwrap().len()
}

#[test]
fn the_terminal_is_restored_after_keys_and_signals() {
    let sandbox = Sandbox::new();
    for key in ["q", "\x03"] {
        let mut console = Console::open(&sandbox, &[]);
        console.sees(&["batch-tui init"]);
        assert!(console.parser.lock().screen().alternate_screen());
        console.press(key).assert_exits_cleanly();
    }
    for signal in [Signal::TERM, Signal::HUP, Signal::INT] {
        let mut console = Console::open(&sandbox, &[]);
        kill_process(Pid::from_raw(console.child.process_id().unwrap() as i32).unwrap(), signal).unwrap();
        console.assert_exits_cleanly();
    }
}

#[test]
fn losing_the_terminal_ends_the_console_but_not_its_run() {
    let sandbox = Sandbox::with_job(WAIT);
    // The shell leads the session and ignores the hang-up, so no signal reaches the console.
    let (terminal, mut shell, _) = start(&sandbox, &["sh", "-c", "trap '' HUP; \"$0\" job.yaml; touch ended", BINARY]);
    sandbox.await_step("wait", |step| step["status"] == "STARTED");
    drop(terminal);
    until("the console to exit", || shell.try_wait().unwrap());
    assert!(sandbox.exists("ended"));
    sandbox.write("go", "");
    sandbox.await_step("wait", |step| step["status"] == "COMPLETED");
}

#[test]
fn the_layout_follows_the_size() {
    let sandbox = Sandbox::with_job(GATE);
    let mut console = Console::open(&sandbox, &["job.yaml"]);
    console.sees(&["gate", "FAILED"]);
    console.resize(80, 24);
    console.sees(&["Jobs › job › #1"]);
    console.press(ESC).sees(&["#1 FAILED"]);
    console.resize(49, 11);
    console.sees(&["Too small"]);
    console.resize(130, 40);
    console.sees(&["Jobs", "#1 job"]);
}

#[test]
fn a_failure_says_what_r_does_and_r_does_it() {
    let sandbox = Sandbox::with_job(GATE);
    let mut console = Console::open(&sandbox, &["job.yaml"]);
    console.sees(&["r keeps first; resumes gate"]);
    sandbox.job(&GATE.replace("test -e open", "echo fixed"));
    console.sees(&["the job file has changed"]);
    console.press("r").sees(&["#2 job", "restart of #1", "COMPLETED"]);
    console.sees(&["first", "done in #1"]);
    console.press("r").sees(&["#2 completed; R runs it again"]);
    console.press("e").sees(&["nothing awaits a restart"]);
    console.press(ESC).press("j").sees(&["#1 is not the latest execution"]);
    console.press("3").sees(&["test -e open"]);
}

#[test]
fn a_second_console_opens_on_the_run_and_can_stop_and_abandon_it() {
    let sandbox = Sandbox::with_job(WAIT);
    let mut first = Console::open(&sandbox, &["job.yaml"]);
    first.sees(&["wait", "STARTED"]);
    first.press("q").assert_exits_cleanly();
    let mut console = Console::open(&sandbox, &["job.yaml"]);
    console.sees(&["wait", "STARTED"]);
    console.press("s").sees(&["#1 job", "STOPPED"]);
    console.press("a").sees(&["Abandon #1 job?"]);
    console.press("y").sees(&["#1 job", "ABANDONED"]);
    assert_eq!(count_executions(&sandbox), 1);
}

#[test]
fn a_killed_run_is_seen_to_fail() {
    let sandbox = Sandbox::with_job(WAIT);
    let (console, mut run) = (Console::open(&sandbox, &["."]), sandbox.spawn(&["run", "job.yaml"]));
    console.sees(&["wait", "STARTED"]);
    run.kill();
    console.sees(&["interrupted"]);
}

#[test]
fn the_form_asks_until_the_parameters_are_right() {
    let sandbox = Sandbox::with_job("params: {n: {type: int, identifying: true}}\nsteps: [{id: only, run: 'true'}]");
    let mut console = Console::open(&sandbox, &["job.yaml"]);
    console.sees(&["int, required, identifying"]);
    console.press("\r").sees(&["`n` is required"]);
    console.press("7q\r").sees(&["parameter `n`", "7q"]);
    console.press("\x7f\r").sees(&["#1 job", "n=7", "COMPLETED"]);
    console.press("t7\r").sees(&["already complete"]);
    console.press(ESC).press("R").sees(&["It repeats the instance with n=7"]);
    console.press("y").sees(&["#2 job", "n=7", "COMPLETED"]);
}

#[test]
fn a_password_is_hidden_and_asked_for_again() {
    let sandbox = Sandbox::with_job("params: {db: {}}\nsteps: [{id: gate, run: test -e open}]");
    sandbox.run(&["db=postgres://ann:hunter2@db/shop"], 1);
    sandbox.write("open", "");
    let mut console = Console::open(&sandbox, &["."]);
    console.sees(&["gate", "FAILED"]);
    console.press("r").sees(&["Restart #1 job"]);
    console.press("postgres://ann:hunter2@db/other").sees(&["postgres://ann:***@db/other"]);
    console.press("\r").sees(&["#2 job", "COMPLETED"]);
}

#[test]
fn a_job_with_profiles_asks_for_one_unless_the_console_has_one() {
    let sandbox = Sandbox::with_job("profiles: {dev: {}, prod: {}}\nsteps: [{id: gate, run: test -e open}]");
    let mut console = Console::open(&sandbox, &["job.yaml"]);
    console.sees(&["dev, prod"]);
    console.press("\x1b[D\r").sees(&["#1 job", "prod", "FAILED"]);
    let mut console = Console::open(&sandbox, &["job.yaml", "--profile", "dev"]);
    console.sees(&["#2 job", "dev", "FAILED"]);
    sandbox.write("open", "");
    console.press("r").sees(&["#3 job", "dev", "COMPLETED"]);
}

#[test]
fn a_job_with_confirm_waits_for_y() {
    let sandbox = Sandbox::with_job("confirm: true\nsteps: [{id: only, run: 'true'}]");
    let mut console = Console::open(&sandbox, &["job.yaml"]);
    console.sees(&["Start job?"]);
    console.sees(&["never run"]);
    console.press("\r").sees(&["nothing was done"]);
    console.press("ty").sees(&["#1 job", "COMPLETED"]);
    assert_eq!(count_executions(&sandbox), 1);
}

#[test]
fn read_only_and_pasted_text_start_nothing() {
    let sandbox = Sandbox::with_job(GATE);
    sandbox.run(&[], 1);
    let mut console = Console::open(&sandbox, &["--read-only", "job.yaml"]);
    console.sees(&["gate", "FAILED"]);
    console.press("rRt").sees(&["the console is read-only"]);
    let mut console = Console::open(&sandbox, &["."]);
    console.sees(&["gate", "FAILED"]);
    console.press("\x1b[200~rRq\x1b[201~?").sees(&["next that awaits a restart"]);
    assert_eq!(count_executions(&sandbox), 1);
}

#[test]
fn a_job_step_opens_its_child_and_its_log_can_be_searched() {
    let sandbox = Sandbox::with_job("steps: [{id: call, job: {file: child.yaml}}]");
    sandbox.write("child.yaml", "name: child\nsteps: [{id: count, run: seq -f 'item %g.' 500}]");
    let mut console = Console::open(&sandbox, &["job.yaml"]);
    console.sees(&["call → #2", "COMPLETED"]);
    console.press("G\r").sees(&["#2 child", "child of #1"]);
    console.press("l").sees(&["following", "line 500 of 500"]);
    console.press("/item 123\r").sees(&["item 123."]);
    console.press(&ESC.repeat(3)).sees(&["›call → #2"]);
}

#[test]
fn a_long_history_is_paged_and_filtered() {
    let sandbox = Sandbox::with_job("steps: [{id: only, run: 'true'}]");
    sandbox.run(&[], 0);
    sandbox.sqlite(
        "state/repository.db",
        "WITH RECURSIVE ids(id) AS (SELECT 2 UNION ALL SELECT id + 1 FROM ids WHERE id < 1000)
         INSERT INTO job_execution (job_execution_id, job_instance_id, create_time, start_time, end_time, status, exit_code,
             last_updated, job_name, file, job_definition_id)
         SELECT id, 1, create_time, start_time, end_time, status, iif(id = 345, 'RARE', exit_code), last_updated, job_name, file, 1
         FROM ids, job_execution",
    );
    let mut console = Console::open(&sandbox, &["."]);
    console.sees(&["#1000 job"]);
    console.press(ESC).press("G").sees(&["#1 job"]);
    for id in (21..=201).step_by(20) {
        console.press(&"k".repeat(20)).sees(&[&format!("#{id} job")]);
    }
    console.press("/rare\r").sees(&["#345 job", "RARE"]);
    console.press(ESC).sees(&["#346"]);
    sandbox.run(&[], 0);
    console.press("j").sees(&["#344 job"]);
    console.press("g").sees(&["#1001 job"]);
}

#[test]
fn a_schedule_in_a_subfolder_is_paused_and_backfilled() {
    let sandbox = Sandbox::new();
    let job = "name: close\ntimezone: UTC\nschedule: {cron: 0 2 * * mon-fri}\nparams: {to: {default: nobody}}";
    sandbox.write("jobs/eu/close.yaml", format!("{job}\nsteps: [{{id: a, sleep: 0s}}]"));
    let mut console = Console::open(&sandbox, &[]);
    console.sees(&["no scheduler"]);
    console.press("4").sees(&["close", "new", "Mon–Fri at 02:00"]);
    console.press("P").sees(&["close", "paused", "Mon–Fri"]);
    console.press("b").sees(&["`from` needs a day"]);
    console.press("2025-03-07\t2025-03-10\tann").sees(&["2 slots", "2 to run"]);
    console.sees(&["Mon 2025-03-10 02:00 UTC"]);
    console.press("\r").sees(&["close", "✓✓"]);
    console.press("\r").sees(&["#2 close", "to=ann", "COMPLETED"]);
}
