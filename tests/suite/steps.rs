//! The bodies other than `chunk` and `sql`, and the keys that every step takes.

use serde_json::json;

use crate::{
    cases::{await_line, each, edit, files_under, steps, steps_job, trail},
    sandbox::{Sandbox, assert_mentions, is_alive, until},
};

#[test]
fn a_command_gets_its_environment_and_the_job_files_folder() {
    let sandbox = Sandbox::new();
    let elements = [
        r#"{id: script, env: {WHO: "${{ job.name }}; $HOME"}, run: 'cat; echo "$BATCH_JOB $BATCH_EXECUTION_ID $BATCH_STEP $WHO" > seen; echo out; echo err >&2'}"#,
        r#"{id: program, run: [touch, "$HOME ${{ job.instance_id + 1 }}"]}"#,
    ];
    sandbox.write("sub/job.yaml", format!("name: job\ngroup: night\n{}", steps(&elements)));
    assert_eq!(sandbox.json(&["run", "sub/job.yaml"], 0)["job"], "night.job");
    assert_eq!(sandbox.read("sub/seen"), "night.job 1 script night.job; $HOME\n");
    assert!(sandbox.exists("sub/$HOME 2"));
    assert_mentions(&sandbox.cli(&["logs", "night.job", "script"], 0).stdout, &["out\n", "err\n"]);
}

#[test]
fn outputs_and_exit_codes() {
    let cases = [
        ("run: 'printf \"a=1\\nb=x=y\\nexit_status=ODD\" > $BATCH_OUTPUT'", 0, "ODD", json!({"a": "1", "b": "x=y"})),
        ("run: 'printf \"a=1\\nexit_status=ODD\\n\" > $BATCH_OUTPUT; exit 4'", 1, "FAILED", json!({"a": "1"})),
        ("run: 'false; echo a=1 > $BATCH_OUTPUT'", 1, "FAILED", json!({})),
        ("run: exit 3, exit_status_for: {3: NO_DATA}", 0, "NO_DATA", json!({})),
        ("run: exit 4, exit_status_for: {3: NO_DATA}", 1, "FAILED", json!({})),
        ("run: kill -9 $$", 1, "FAILED", json!({})),
        (
            "set: {a: 1.10 * 2, b: \"'x'\", c: DATE '2026-01-02'}",
            0,
            "COMPLETED",
            json!({"a": 2.2, "b": "x", "c": "2026-01-02"}),
        ),
    ];
    each(cases, |(body, code, exit_status, context)| {
        let run = steps_job(&[&format!("{{id: a, {body}}}")]).run(&[], code);
        assert_eq!((&run.step("a")["exit_status"], &run.step("a")["context"]), (&json!(exit_status), &context));
        assert!(run.step("a")["metrics"].as_object().unwrap().values().all(|count| count == 0));
    });
}

#[test]
fn failures_name_the_step_and_the_cause() {
    let cases: &[(&str, &[&str])] = &[
        ("run: exit 42", &["42"]),
        ("run: [no-such-program]", &["no-such-program"]),
        ("assert: job.execution_id + 40 = 7", &["job.execution_id", "1"]),
        ("assert: context.unset = 1", &["context.unset"]),
        ("sleep: '${{ env.BATCH_TUI_UNSET }}'", &["BATCH_TUI_UNSET", "null"]),
        ("sleep: '${{ job.name }}'", &["job"]),
        ("sleep: 1h, timeout: 20ms", &["timed out after 20ms"]),
        ("wait_for: '*.never', timeout: 20ms", &["timed out after"]),
        ("flow_step: [{id: inner, sleep: 1h}], timeout: 20ms", &["timed out after"]),
        ("job: {file: child.yaml}, timeout: 100ms", &["timed out after"]),
        ("run: exit 1, retry: {limit: 5, backoff: 1h}, timeout: 100ms", &["timed out after"]),
        ("sleep: 1h, partition: {range: {from: 1, to: 2, count: 2}}, timeout: 20ms", &["timed out after"]),
        (
            "chunk: {read: {range: {from: 1, to: 999}}, process: [{throttle: 1}], write: [{discard: {}}]}, timeout: 20ms",
            &["timed out after"],
        ),
        (
            "chunk: {read: {range: {from: 1, to: 9}}, process: [{run: sleep 999}], write: [{discard: {}}]}, timeout: 50ms",
            &["timed out after"],
        ),
        ("set: {a: 1}, promote: [b]", &["`b`"]),
        ("run: 'true', repeat: {while: 1 = 1, max: 2}", &["2"]),
        ("move: {from: absent.csv, to: done}", &["absent.csv"]),
    ];
    each(cases, |(body, words)| {
        let sandbox = steps_job(&[&format!("{{id: culprit, {body}}}")]);
        sandbox.write("child.yaml", "name: child\nsteps: [{id: nap, sleep: 1h}]");
        assert_eq!(sandbox.spawn(&["run", "job.yaml"]).exit_code(), Some(1));
        assert_mentions(sandbox.latest().unwrap().message(), &[&["culprit"], *words].concat());
    });
}

#[test]
fn retry_gives_limit_more_tries() {
    let sandbox =
        steps_job(&["{id: a, run: 'echo >> tries; [ $(wc -l < tries) = 5 ]', retry: {limit: 2, backoff: 1ms}}"]);
    sandbox.run(&[], 1);
    assert_eq!(sandbox.read("tries").len(), 3);
    assert_eq!(trail(&sandbox.restart(&[], 0)), "a");
    assert_eq!(sandbox.read("tries").len(), 5);
}

#[test]
fn repeat_saves_the_context_of_each_call_and_continues_from_it() {
    let sandbox = Sandbox::with_job(
        "
        steps:
          - id: page
            repeat: {while: steps.page.context.more = 'yes', every: 1ms, max: 3}
            run: |
              [ -e mended ] || [ ! -e pages ] || exit 1
              echo >> pages
              if [ $(wc -l < pages) -lt 3 ]; then echo more=yes; else echo more=no; fi > $BATCH_OUTPUT
        ",
    );
    let failed = sandbox.run(&[], 1);
    failed.assert_counts("page", "metrics", &[("commit", 1)]);
    assert_eq!(failed.step("page")["context"], json!({"more": "yes"}));
    sandbox.write("mended", "");
    sandbox.restart(&[], 0).assert_counts("page", "totals", &[("commit", 3)]);
}

#[test]
fn a_timeout_ends_the_whole_process_group() {
    let sandbox = steps_job(&["{id: a, timeout: 500ms, run: 'sleep 999 & echo $! > pid; wait'}"]);
    assert_eq!(trail(&sandbox.run(&[], 1)), "a!");
    let pid = await_line(&sandbox, "pid").parse().unwrap();
    until("the grandchild to end", || (!is_alive(pid)).then_some(()));
}

#[test]
fn wait_for_waits_until_a_file_matches() {
    let sandbox = steps_job(&["{id: arrival, wait_for: in/*.csv}"]);
    sandbox.write("in/.hidden.csv", "");
    let mut running = sandbox.spawn(&["run", "job.yaml"]);
    sandbox.await_step("arrival", |step| step["status"] == "STARTED");
    sandbox.write("in/a.csv", "");
    assert_eq!(running.exit_code(), Some(0));
}

#[test]
fn move_never_overwrites() {
    let sandbox = steps_job(&["{id: archive, move: {from: in/*.csv, to: done/today}}"]);
    ["in/a.csv", "in/b.csv", "in/c.txt", "done/today/b.csv"].iter().for_each(|file| sandbox.write(file, file));
    assert_mentions(sandbox.run(&[], 1).message(), &["b.csv"]);
    assert_eq!([sandbox.read("done/today/b.csv"), sandbox.read("in/b.csv")], ["done/today/b.csv", "in/b.csv"]);
    std::fs::remove_file(sandbox.path("done/today/b.csv")).unwrap();
    sandbox.restart(&[], 0);
    assert_eq!(files_under(&sandbox.path("done/today")), ["a.csv", "b.csv"]);
    assert_eq!(files_under(&sandbox.path("in")), ["c.txt"]);
}

#[test]
fn moving_a_file_into_its_own_folder_does_not_delete_it() {
    let sandbox = steps_job(&["{id: archive, move: {from: in/a.csv, to: alias}}"]);
    sandbox.write("in/a.csv", "precious");
    std::os::unix::fs::symlink("in", sandbox.path("alias")).unwrap();
    Sandbox::finish(sandbox.command(&["run", "job.yaml"]));
    assert_eq!(sandbox.read("in/a.csv"), "precious");
}

#[test]
fn a_child_job_takes_parameters_and_gives_its_exit_status() {
    let sandbox =
        steps_job(&[r#"{id: call, job: {file: sub/child.yaml, params: {n: "${{ 1 + 2 }}"}}, on: {ODD: {end: SAW}}}"#]);
    let child = "name: child\nparams: {n: {type: int}}\nsteps: [{id: a, assert: params.n = 3, next: {end: ODD}}]";
    sandbox.write("sub/child.yaml", child);
    assert_eq!(sandbox.run(&[], 0).outcome(), "COMPLETED/SAW");
    assert_eq!(sandbox.json(&["show", "child"], 0)["instance_id"], 2);
    edit(&sandbox, "sub/child.yaml", "assert: params.n = 3", "job: {file: ../job.yaml}");
    let refused = Sandbox::finish(sandbox.command(&["run", "job.yaml"]));
    assert!(matches!(refused.code, Some(1 | 2)) && refused.stderr.contains("cycle"), "{}", refused.stderr);
}

#[test]
fn a_killed_run_leaves_no_output_file_of_a_command() {
    let sandbox = steps_job(&["{id: a, run: 'echo $BATCH_OUTPUT > file; sleep 600'}"]);
    let mut run = sandbox.spawn(&["run", "job.yaml"]);
    let file = std::path::PathBuf::from(await_line(&sandbox, "file"));
    assert!(file.exists());
    run.kill();
    until("the file's folder to go", || (!file.parent().unwrap().exists()).then_some(()));
}

#[test]
fn a_second_signal_ends_a_run_whose_repository_is_locked() {
    let sandbox = steps_job(&["{id: a, run: 'echo > began; test -e go || sleep 600'}"]);
    let mut run = sandbox.spawn(&["run", "job.yaml"]);
    await_line(&sandbox, "began");
    let holder = rusqlite::Connection::open(sandbox.path("state/repository.db")).unwrap();
    holder.execute_batch("BEGIN IMMEDIATE").unwrap();
    let began = std::time::Instant::now();
    let ended = until("the run to end", || {
        crate::cases::signal(&run, rustix::process::Signal::TERM);
        run.0.try_wait().unwrap()
    });
    assert!(ended.code() == Some(1) && began.elapsed().as_secs() < 30, "{ended} after {:?}", began.elapsed());
    drop(holder);
    sandbox.write("go", "");
    sandbox.restart(&[], 0);
}

#[test]
fn move_refuses_a_destination_that_is_no_folder() {
    each([("''", "`to` is empty"), ("old.csv", "a new name in `as`")], |(to, words)| {
        let sandbox = steps_job(&[&format!("{{id: away, move: {{from: in/a.csv, to: {to}}}}}")]);
        sandbox.write("in/a.csv", "new");
        sandbox.write("old.csv", "old");
        assert_mentions(sandbox.run(&[], 1).message(), &[words]);
        assert_eq!([sandbox.read("in/a.csv"), sandbox.read("old.csv")], ["new", "old"]);
    });
}
