//! From a failure to its mend in the console: the editor, `F`, previews, the clipboard, and what stays in sight.

use crate::{
    sandbox::{BINARY, Sandbox, assert_mentions, until},
    terminal::{Console, ESC},
};

/// `load` stands on line 4 of the job file.
fn load(options: &str) -> String {
    format!(
        "steps:\n- {{id: greet, run: echo hello >> greetings}}\n- id: load\n  chunk:\n    size: 1\n    \
         read: {{csv: {{path: in.csv, types: {{qty: int}}}}}}\n    write: [{{csv: {{path: out.csv}}}}]\n    {options}"
    )
}

fn failed(options: &str, input: &str) -> Sandbox {
    let sandbox = Sandbox::with_job(&load(options));
    sandbox.write("in.csv", input);
    sandbox.run(&[], 1);
    sandbox
}

/// An editor with an option of its own, which runs the script and then notes its line and file.
fn set_editor(sandbox: &mut Sandbox, script: &str) {
    sandbox.write("editor", format!("shift\n{script}\necho \"$1 $2\" > noted; mv noted opened\n"));
    sandbox.env.push(("VISUAL".into(), "sh ./editor --wait".into()));
    sandbox.env.push(("EDITOR".into(), "false".into()));
}

#[track_caller]
fn assert_opened(sandbox: &Sandbox, console: &Console, line: u32, file: &str) {
    until("the editor to end", || sandbox.exists("opened").then_some(()));
    assert_eq!(sandbox.read("opened"), format!("+{line} {}\n", sandbox.path(file).display()));
    std::fs::remove_file(sandbox.path("opened")).unwrap();
    console.awaits_taken();
}

const MEND: &str = r#"sed -i "${1#+}s/many/2/" "$2""#;

#[test]
fn the_editor_gets_the_terminal_with_all_its_keys_and_the_mended_line_is_restarted() {
    let mut sandbox = failed("", "name,qty\n\"two\nlines\",1\nb,many\n");
    set_editor(
        &mut sandbox,
        &format!("trap 'echo carry on' INT; echo type; until read typed; do :; done; echo \"$typed\" > typed; {MEND}"),
    );
    let mut console = Console::open(&sandbox, &["."]);
    console.sees(&["E opens line 4 of in.csv"]);
    console.press("E").sees(&["type"]);
    console.assert_given_back();
    console.press("\x03").sees(&["carry on"]);
    console.press("qRr\r");
    assert_opened(&sandbox, &console, 4, "in.csv");
    assert_eq!(sandbox.read("typed"), "qRr\n");
    console.sees(&["load", "FAILED"]);
    console.press("r").sees(&["#2 job", "COMPLETED"]);
    console.sees(&["wrote", "out.csv"]);
    assert_eq!(sandbox.read("out.csv"), "name,qty\n\"two\nlines\",1\nb,2\n");
    console.press("GE").sees(&["type"]);
    console.press("\r");
    assert_opened(&sandbox, &console, 4, "job.yaml");
    console.press("q").assert_exits_cleanly();
}

#[test]
fn an_editor_that_is_missing_fails_or_is_forbidden_is_explained() {
    let mut sandbox = failed("", "qty\nmany\n");
    sandbox.env.extend([("VISUAL".into(), String::new()), ("EDITOR".into(), String::new())]);
    for (editor, arguments, words) in [
        ("", &["."][..], "set $VISUAL or $EDITOR"),
        ("false", &["."], "the editor `false` ended with"),
        ("true", &[".", "--read-only"], "the console is read-only"),
    ] {
        sandbox.env.last_mut().unwrap().1 = editor.into();
        let mut console = Console::open(&sandbox, arguments);
        console.sees(&["load", "FAILED"]);
        console.press("E").sees(&[words]);
    }
}

#[test]
fn a_committed_line_is_edited_only_after_a_warning_and_then_f_is_offered() {
    let mut sandbox = failed("skip: {limit: 1}", "qty\n1\nmany\n3\nmore\n");
    set_editor(&mut sandbox, r#"sed -i 's/m.../2/' "$2""#);
    let mut console = Console::open(&sandbox, &["."]);
    console.sees(&["load", "FAILED"]);
    console.press("]").sees(&["in.csv:3"]);
    console.press("E").sees(&["Line 3 of in.csv is already committed"]);
    console.press("y");
    assert_opened(&sandbox, &console, 3, "in.csv");
    console.press("r").sees(&["in.csv has changed"]);
    console.sees(&["F starts load from scratch"]);
    assert!(!console.text().contains("r restart") && !console.text().contains("resumes"), "{}", console.text());
    console.press("F").sees(&["Done again, from scratch: `load`."]);
    console.sees(&["Kept: `greet`."]);
    console.press("y").sees(&["#3 job", "COMPLETED"]);
    assert_eq!([sandbox.read("out.csv"), sandbox.read("greetings")], ["qty\n1\n2\n3\n2\n", "hello\n"]);
}

#[test]
fn a_spilled_line_counts_as_committed_and_a_packed_file_is_not_opened() {
    let mut sandbox = failed("process: [{sort: [qty]}, {validate: {small: qty < 9}}]", "qty\n1\n9\n");
    set_editor(&mut sandbox, "");
    let mut console = Console::open(&sandbox, &["."]);
    console.sees(&["E opens line 3 of in.csv, which is already committed"]);
    console.press("E").sees(&["An earlier pass"]);

    sandbox.job(&load("").replace("out.csv", "in.csv.gz"));
    sandbox.run(&[], 0);
    sandbox.job(&load("process: [{validate: {small: qty < 9}}]").replace("in.csv", "in.csv.gz"));
    sandbox.run(&[], 1);
    let mut console = Console::open(&sandbox, &["."]);
    console.sees(&["in.csv.gz, line 3"]);
    console.press("E");
    assert_opened(&sandbox, &console, 4, "job.yaml");
    console.sees(&["in.csv.gz is no text file"]);
}

#[test]
fn a_child_jobs_bad_line_is_found_from_its_parent() {
    let mut sandbox = Sandbox::with_job("steps: [{id: call, job: {file: eu/child.yaml}}]");
    sandbox.write("eu/child.yaml", format!("name: child\n{}", load("")));
    sandbox.write("eu/in.csv", "qty\nmany\n");
    sandbox.run(&[], 1);
    set_editor(&mut sandbox, "");
    let mut console = Console::open(&sandbox, &["."]);
    console.sees(&["#2 child"]);
    console.press("e").sees(&["›call", "FAILED"]);
    console.press("E");
    assert_opened(&sandbox, &console, 2, "eu/in.csv");
}

#[test]
fn a_broken_job_in_a_subfolder_opens_at_its_error_and_stays_selected() {
    let mut sandbox = Sandbox::new();
    sandbox.write("jobs/a.yaml", "name: a\nsteps: [{id: a, run: date}]");
    sandbox.write("jobs/eu/torn.yaml", "name: torn\nsteps:\n  - id: sew\n    runn: echo\n");
    sandbox.write("jobs/eu/colours.yaml", "red: 1");
    set_editor(&mut sandbox, r#"sed -i s/runn/run/ "$2""#);
    let mut console = Console::open(&sandbox, &[]);
    console.sees(&["eu/torn.yaml", "invalid"]);
    assert!(!console.text().contains("colours"));
    console.press("j").sees(&["E opens the file"]);
    console.press("E");
    assert_opened(&sandbox, &console, 4, "jobs/eu/torn.yaml");
    console.sees(&["›", "torn", "never run"]);
}

#[test]
fn f_says_that_rows_stay_in_the_database_before_it_writes_them_again() {
    let rows =
        "{id: rows, chunk: {read: {range: {from: 1, to: 2}}, write: [{sql: {db: t.db, table: t, create: true}}]}}";
    let sandbox = Sandbox::with_job(&format!("steps: [{{id: both, flow: [{rows}, {{id: gate, run: test -e open}}]}}]"));
    sandbox.run(&[], 1);
    sandbox.write("open", "");
    let mut console = Console::open(&sandbox, &["."]);
    console.sees(&["›", "gate", "FAILED"]);
    console.press("F").sees(&["It begins at `both`"]);
    console.sees(&["`rows` committed rows to a database or sent requests"]);
    console.press("y").sees(&["#2 job", "COMPLETED"]);
    console.sees(&["wrote", "table t in t.db"]);
}

#[test]
fn a_preview_shows_the_executions_items_with_their_types_and_then_the_error() {
    let job = load("process: [{set: {day: params.day, run: steps.greet.status}}]");
    let sandbox = Sandbox::with_job(&format!("params: {{day: {{type: date}}}}\n{job}"));
    sandbox.write("in.csv", "name,qty\nwidget,41\nb,many\nc,3\n");
    let printed = sandbox.cli(&["preview", "job.yaml", "load", "day=2026-03-04"], 1);
    assert_mentions(&printed.stdout, &["widget", "41"]);
    assert_mentions(&printed.stderr, &["in.csv, line 3", "many"]);

    let mut console = Console::open(&sandbox, &["."]);
    console.sees(&["never run"]);
    console.press("\rp").sees(&["select one among the steps"]);
    console.press("Gp").sees(&["date, required"]);
    console.press("2026-03-04\r").sees(&["widget", "41", "2026-03-04", "null"]);
    sandbox.run(&["day=2026-12-25"], 1);
    console.press(ESC).sees(&["›load", "FAILED"]);
    console.press("p").sees(&["widget", "41", "2026-12-25", "COMPLETED"]);
    console.sees(&["text", "int", "date"]);
    console.sees(&["in.csv, line 3", "many"]);
    assert_eq!(sandbox.json(&["list"], 0).as_array().unwrap().len(), 1);
}

#[test]
fn unfinished_work_outlasts_later_successes() {
    let sandbox = Sandbox::with_job(
        "params: {day: {identifying: true}}\nlisteners: {after: test ! -e mute}\n\
         steps: [{id: gate, run: 'exit $(cat code)', exit_status_for: {3: HOLD}, on: {HOLD: stop}}]",
    );
    for (day, code, exit) in [("mon", "1", 1), ("tue", "3", 3), ("wed", "1", 1), ("wed", "0", 0), ("thu", "0", 0)] {
        sandbox.write("code", code);
        sandbox.write(if day == "thu" { "mute" } else { "other" }, "");
        sandbox.run(&[&format!("day={day}")], exit);
    }
    let mut console = Console::open(&sandbox, &["."]);
    console.sees(&["1 failed", "1 stopped", "1 listener failed"]);
    console.sees(&["✗ job", "✗1 ■1 !"]);
    console.sees(&["a listener failed: the `after` listener"]);
    console.sees(&["#3", "day=wed"]);
    for title in ["#2 job", "#1 job", "#2 job"] {
        console.press("e").sees(&[title]);
    }
    sandbox.cli(&["abandon", "1"], 0);
    sandbox.cli(&["abandon", "2"], 0);
    console.sees(&["✓ job"]);
    console.press("e").sees(&["nothing awaits a restart"]);
}

#[test]
fn a_step_says_what_it_waits_for() {
    let sandbox = Sandbox::with_job(
        "steps:\n- id: all\n  split:
    a: [{id: file, wait_for: in/*.csv, timeout: 1h}]
    b: [{id: again, run: 'false', retry: {limit: 3, backoff: 1h}}]
    c: [{id: slow, chunk: {size: 1, read: {range: {from: 1, to: 9999}}, process: [{throttle: 20}], write: [{discard: {}}]}}]
    d: [{id: locked, sql: {db: t.db, script: CREATE TABLE b (n)}, retry: {limit: 99, backoff: 1ms}}]",
    );
    let holder = rusqlite::Connection::open(sandbox.path("t.db")).unwrap();
    holder.execute_batch("CREATE TABLE a (n); BEGIN IMMEDIATE").unwrap();
    let _run = sandbox.spawn(&["run", "job.yaml"]);
    let mut console = Console::open(&sandbox, &["."]);
    console.sees(&["file", "STARTED", "waits: the file"]);
    for (step, words) in [
        ("file", ["waits for the file in/*.csv", "times out in 59:"]),
        ("again", ["the back-off before retry 1 of 3", "left"]),
        ("slow", ["its `throttle` of 20 a second", "so far"]),
        ("locked", ["the lock on t.db", "another program"]),
    ] {
        console.press(&format!("/{step}\r")).sees(&words);
    }
}

#[test]
fn the_terminal_is_given_back_for_a_suspend_and_after_a_panic() {
    let mut sandbox = Sandbox::new();
    let mut console = Console::open(&sandbox, &[]);
    console.press("\x1a").sees(&["can't be suspended"]);

    // `read` and `fg` play the user at a shell with job control.
    let script = "set -m; \"$0\"; echo at the prompt; read line; fg; echo again; read line; fg";
    let mut console = Console::open_with(&sandbox, &["sh", "-c", script, BINARY]);
    console.sees(&["batch-tui init"]);
    console.press("\x1a").sees(&["at the prompt"]);
    console.assert_given_back();
    console.press("\r").sees(&["batch-tui init"]);
    rustix::process::kill_process(console.foreground(), rustix::process::Signal::TSTP).unwrap();
    console.sees(&["again"]);
    console.assert_given_back();
    console.press("\r").sees(&["batch-tui init"]);
    console.press("q").assert_exits_cleanly();

    sandbox.env.push(("BATCH_TUI_PANIC_AT".into(), "drawn".into()));
    let console = Console::open_with(&sandbox, &[BINARY]);
    console.sees(&["asked to, at drawn"]);
    console.assert_given_back();
}
