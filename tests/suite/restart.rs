//! Restart, stop and abandon; killed and racing runs; the repository file.

use std::{fs, os::unix::fs::PermissionsExt};

use rustix::process::Signal;

use crate::{
    cases::{await_line, chunk_job, each, edit, hidden_files, signal, sorted_trail, steps_job, trail},
    sandbox::{Execution, Sandbox, assert_mentions, is_alive, until},
};

const NEEDS_FILE: &str = "{id: gate, run: test -e ready}";

#[test]
fn completed_steps_route_without_running_and_decisions_are_made_again() {
    let mut sandbox = steps_job(&[
        "{id: once, run: 'echo exit_status=ODD > $BATCH_OUTPUT', on: {ODD: always}, next: fail}",
        "{id: always, set: {seen: \"coalesce(steps.always.context.seen, 0) + 1\"}, allow_start_if_complete: true}",
        "{id: d, decision: {cases: {GO: env.GO IS NOT NULL}, otherwise: WAIT}, on: {WAIT: stop}, next: last}",
        "{id: last, sleep: 0ms}",
    ]);
    assert_eq!(trail(&sandbox.run(&[], 3)), "once always");
    sandbox.env.push(("GO".into(), "1".into()));
    let restarted = sandbox.restart(&[], 0);
    assert_eq!((trail(&restarted).as_str(), restarted.outcome().as_str()), ("always last", "COMPLETED/GO"));
    assert_eq!(restarted.step("always")["context"]["seen"], 1);
}

#[test]
fn a_restart_position_holds_for_one_execution() {
    let sandbox = steps_job(&[
        "{id: a, sleep: 0ms, allow_start_if_complete: true, next: {stop: HOLD, restart: gate}}",
        NEEDS_FILE,
    ]);
    assert_eq!(sandbox.run(&[], 3).outcome(), "STOPPED/HOLD");
    assert_eq!(trail(&sandbox.restart(&[], 1)), "gate!");
    assert_eq!(trail(&sandbox.restart(&[], 3)), "a");
}

#[test]
fn splits_and_flow_steps_run_only_what_is_unfinished() {
    let left = format!("[{{id: f, flow_step: [{{id: a, sleep: 0ms}}, {NEEDS_FILE}]}}]");
    let sandbox = steps_job(&[&format!("{{id: s, split: {{left: {left}, right: [{{id: b, sleep: 0ms}}]}}}}")]);
    assert_eq!(sorted_trail(&sandbox.run(&[], 1)), "a b f! gate!");
    sandbox.write("ready", "");
    assert_eq!(trail(&sandbox.restart(&[], 0)), "f gate");
}

#[test]
fn refusals() {
    let sandbox = steps_job(&[NEEDS_FILE]);
    sandbox.run(&[], 1);
    sandbox.restart(&[], 1);
    let commands = [
        ("restart 1", 6),
        ("stop 2", 6),
        ("restart 9", 2),
        ("show nobody", 2),
        ("restart 2 --from nowhere", 2),
        ("abandon 2", 0),
        ("restart 2", 6),
    ];
    each(commands, |(command, code)| drop(sandbox.cli(&command.split(' ').collect::<Vec<_>>(), code)));
    edit(&sandbox, "job.yaml", "steps:", "restartable: false\nsteps:");
    assert_eq!(sandbox.run(&[], 1).0["id"], 3);
    assert_mentions(&sandbox.cli(&["restart", "job"], 6).stderr, &["restartable"]);
}

#[test]
fn the_stored_job_file_serves_when_the_file_is_gone() {
    let sandbox = steps_job(&[NEEDS_FILE]);
    sandbox.run(&[], 1);
    fs::remove_file(sandbox.path("job.yaml")).unwrap();
    sandbox.write("ready", "");
    sandbox.restart(&[], 0);
}

#[test]
fn start_limit_counts_within_the_instance_until_from() {
    let sandbox =
        steps_job(&["{id: a, sleep: 0ms}", "{id: b, sleep: 0ms}", "{id: gate, run: test -e ready, start_limit: 2}"]);
    sandbox.run(&[], 1);
    assert_eq!(trail(&sandbox.restart(&[], 1)), "gate!");
    let refused = sandbox.restart(&[], 1);
    assert_mentions(refused.message(), &["gate", "start_limit"]);
    assert_eq!(trail(&refused), "");
    assert_eq!(trail(&sandbox.restart(&["--from", "b"], 1)), "b gate!");
    sandbox.write("ready", "");
    assert_eq!(trail(&sandbox.restart(&[], 0)), "gate");
}

#[test]
fn steps_after_from_count_as_never_run_in_later_restarts_too() {
    let sandbox = steps_job(&["{id: a, run: test ! -e broken}", "{id: b, sleep: 0ms}", NEEDS_FILE]);
    sandbox.run(&[], 1);
    sandbox.write("broken", "");
    assert_eq!(trail(&sandbox.restart(&["--from", "a"], 1)), "a!");
    fs::remove_file(sandbox.path("broken")).unwrap();
    assert_eq!(trail(&sandbox.restart(&[], 1)), "a b gate!");
}

/// Fails on line 4, after one chunk, and has that line mended.
fn half_done(also: &str) -> Sandbox {
    let write = format!("write: [{{csv: {{path: out.csv}}}}{also}]");
    let sandbox =
        chunk_job(&["size: 2", "read: {csv: {path: 'in*.csv', types: {n: int}}}", "process: [{set: {m: n}}]", &write]);
    sandbox.write("in5.csv", "n\n1\n2\nx\n4\n");
    sandbox.run(&[], 1).assert_counts("load", "metrics", &[("write", 2)]);
    edit(&sandbox, "in5.csv", "x", "3");
    sandbox
}

#[test]
fn from_needs_force_once_a_database_has_rows() {
    let sandbox = half_done(", {sql: {db: shop.db, table: t, create: true}}");
    assert_mentions(&sandbox.cli(&["restart", "job", "--from", "load"], 6).stderr, &["--force"]);
    sandbox.restart(&["--from", "load", "--force"], 0).assert_counts("load", "totals", &[("write", 4)]);
    assert_eq!(sandbox.sqlite("shop.db", "SELECT group_concat(n) FROM t"), "1,2,1,2,3,4");
    assert_eq!(hidden_files(&sandbox), [""; 0]);
}

#[test]
fn from_needs_force_even_if_the_commit_never_reached_the_repository() {
    let chunk = "chunk: {read: {range: {from: 1, to: 1}}, write: [{sql: {db: shop.db, table: t, create: true}}]}";
    each(
        [
            (chunk, "chunk-committed:1"),
            ("sql: {db: shop.db, script: CREATE TABLE t AS SELECT 1}", "script-committed:1"),
        ],
        |(body, point)| {
            let sandbox = steps_job(&[&format!("{{id: a, {body}}}")]);
            assert_eq!(
                sandbox.command(&["run", "job.yaml"]).env("BATCH_TUI_CRASH_AT", point).output().unwrap().status.code(),
                None
            );
            sandbox.cli(&["restart", "job", "--from", "a"], 6);
        },
    );
}

#[test]
fn processors_size_and_skip_may_change() {
    let sandbox = half_done("");
    edit(&sandbox, "job.yaml", "size: 2", "size: 7\n      skip: {limit: 1, rejects: rejects.csv}");
    edit(&sandbox, "job.yaml", "m: n", "m: n * 10");
    sandbox.restart(&[], 0);
    assert_eq!(sandbox.read("out.csv"), "n,m\n1,1\n2,2\n3,30\n4,40\n");
}

#[test]
fn a_changed_reader_target_field_or_input_fails_and_writes_nothing() {
    let cases = [
        ("job.yaml", "n: int", "n: decimal"),
        ("job.yaml", "out.csv", "other.csv"),
        ("job.yaml", "out.csv", "out.csv, delimiter: ';'"),
        ("job.yaml", "m: n", "k: n"),
        ("in5.csv", "1\n", "7\n"),
        ("in5.csv", "\n2\n3\n4\n", "\n"),
        ("in1.csv", "", "n\n0\n"),
    ];
    each(cases, |(file, old, new)| {
        let sandbox = half_done("");
        if old.is_empty() {
            sandbox.write(file, new)
        } else {
            edit(&sandbox, file, old, new)
        }
        assert_mentions(
            sandbox.restart(&[], 1).message(),
            &["changed", if file == "job.yaml" { "--from" } else { ".csv" }],
        );
        assert!(!sandbox.exists("out.csv") && !sandbox.exists("other.csv"));
        sandbox.restart(&["--from", "load"], 0);
        assert_eq!(hidden_files(&sandbox), [""; 0]);
    });
}

#[test]
fn a_half_written_file_that_was_removed_is_not_published_short() {
    let sandbox = half_done("");
    hidden_files(&sandbox).iter().for_each(|file| fs::remove_file(sandbox.path(file)).unwrap());
    assert_mentions(sandbox.restart(&[], 1).message(), &["out.csv", "--from"]);
    assert!(!sandbox.exists("out.csv"));
}

#[test]
fn a_database_that_was_replaced_is_not_continued() {
    let sandbox = half_done(", {sql: {db: shop.db, table: t, create: true}}");
    fs::remove_file(sandbox.path("shop.db")).unwrap();
    assert_mentions(sandbox.restart(&[], 1).message(), &["--from"]);
}

#[test]
fn abandon_removes_half_written_files() {
    let sandbox = half_done("");
    assert_ne!(hidden_files(&sandbox), [""; 0]);
    sandbox.cli(&["abandon", "job"], 0);
    assert_eq!(sandbox.latest().unwrap().0["status"], "ABANDONED");
    assert_eq!(hidden_files(&sandbox), [""; 0]);
}

fn parent_of(child_steps: &str) -> Sandbox {
    let sandbox = steps_job(&["{id: call, job: {file: child.yaml}, on: {STOPPED: end}}"]);
    sandbox.write("child.yaml", format!("name: child\nsteps: [{{id: first, run: echo >> firsts}}, {child_steps}]"));
    sandbox
}

#[test]
fn a_restart_continues_the_child_or_adopts_it() {
    each([false, true], |by_hand| {
        let sandbox = parent_of(NEEDS_FILE);
        assert_mentions(sandbox.run(&[], 1).message(), &["call", "gate"]);
        sandbox.write("ready", "");
        if by_hand {
            sandbox.cli(&["restart", "child"], 0);
        }
        assert_eq!(trail(&sandbox.restart(&[], 0)), "call");
        assert_eq!(
            (sandbox.read("firsts").len(), sandbox.json(&["list", "child"], 0).as_array().unwrap().len()),
            (1, 2)
        );
    });
}

#[test]
fn a_stop_of_either_parent_or_child_stops_both() {
    each(["job", "child"], |which| {
        let sandbox = parent_of("{id: nap, run: 'echo > napping; sleep 999'}");
        let mut running = sandbox.spawn(&["run", "job.yaml"]);
        await_line(&sandbox, "napping");
        sandbox.cli(&["stop", which], 0);
        assert_eq!(trail(&Execution(sandbox.json(&["show", "child"], 0))), "first nap?");
        assert_eq!((running.exit_code(), trail(&sandbox.latest().unwrap()).as_str()), (Some(3), "call?"));
    });
}

#[test]
fn a_stopped_chunk_step_continues_where_it_was() {
    each([None, Some(Signal::INT), Some(Signal::TERM)], |how| {
        let sandbox = chunk_job(&[
            "size: 3",
            "read: {range: {from: 1, to: 9000}}",
            "process: [{throttle: 100}]",
            "write: [{csv: {path: out.csv}}]",
        ]);
        let mut running = sandbox.spawn(&["run", "job.yaml"]);
        sandbox.await_step("load", |step| step["metrics"]["commit_count"] != 0);
        how.map_or_else(|| drop(sandbox.cli(&["stop", "job"], 0)), |how| signal(&running, how));
        assert_eq!((running.exit_code(), trail(&sandbox.latest().unwrap()).as_str()), (Some(3), "load?"));
        assert!(!sandbox.exists("out.csv"));
        edit(&sandbox, "job.yaml", "{throttle: 100}", "");
        sandbox.restart(&[], 0).assert_counts("load", "totals", &[("write", 9000), ("commit", 3001)]);
        assert!(sandbox.read("out.csv") == (1..=9000).fold("n\n".to_string(), |text, n| format!("{text}{n}\n")));
    });
}

#[test]
fn a_killed_run_takes_its_grandchildren_along_and_is_marked_interrupted() {
    let sandbox = steps_job(&["{id: a, run: 'test -e pid || { sleep 999 & echo $! > pid; wait; }'}"]);
    let mut running = sandbox.spawn(&["run", "job.yaml"]);
    let grandchild = await_line(&sandbox, "pid").parse().unwrap();
    signal(&running, Signal::STOP);
    assert_eq!(sandbox.latest().unwrap().0["status"], "STARTED");
    running.kill();
    until("the grandchild to end", || (!is_alive(grandchild)).then_some(()));
    let marked = until("the mark", || sandbox.latest().filter(|latest| latest.0["status"] == "FAILED"));
    assert_mentions(marked.message(), &["interrupted"]);
    assert_eq!(trail(&marked), "a!");
    sandbox.restart(&[], 0);
}

#[test]
fn of_racing_launches_on_a_new_repository_one_wins() {
    let sandbox = steps_job(&["{id: a, wait_for: go}"]);
    for command in [["run", "job.yaml"], ["restart", "job"]] {
        let mut racers: Vec<_> = (0..6).map(|_| sandbox.spawn(&command)).collect();
        until("five to give up", || {
            (racers.iter_mut().filter_map(|racer| racer.0.try_wait().unwrap()).count() >= 5).then_some(())
        });
        sandbox.cli(&["stop", "job"], 0);
        let mut codes: Vec<_> = racers.iter_mut().map(|racer| racer.exit_code().unwrap()).collect();
        codes.sort_unstable();
        assert_eq!(codes, [3, 5, 5, 5, 5, 5]);
    }
}

#[test]
fn the_repository_is_private_and_has_spring_batchs_tables() {
    let sandbox = half_done("");
    assert_eq!(sandbox.path("state/repository.db").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let query = |sql| sandbox.sqlite("state/repository.db", sql);
    assert_eq!(query("PRAGMA journal_mode"), "wal");
    let joined =
        "SELECT i.job_name, e.status, s.step_name, s.exit_code, s.read_count, s.commit_count, c.serialized_context
        FROM job_instance i JOIN job_execution e USING (job_instance_id) JOIN step_execution s USING (job_execution_id)
        JOIN step_execution_context c USING (step_execution_id) JOIN job_execution_context USING (job_execution_id)";
    assert_eq!(query(joined), "job|FAILED|load|FAILED|2|1|{}");
}

#[test]
fn a_foreign_or_newer_repository_is_refused_untouched() {
    let sandbox = steps_job(&[NEEDS_FILE]);
    sandbox.cli(&["list", "--db", "newer.db"], 0);
    sandbox.sqlite("newer.db", "PRAGMA user_version = 9999");
    sandbox.sqlite("shop.db", "CREATE TABLE orders (id)");
    sandbox.sqlite("versioned.db", "CREATE TABLE orders (id); PRAGMA user_version = 1");
    each(["newer.db", "shop.db", "versioned.db", "job.yaml"], |file| {
        let before = fs::read(sandbox.path(file)).unwrap();
        assert_mentions(&sandbox.cli(&["run", "job.yaml", "--db", file], 1).stderr, &[file]);
        assert!(fs::read(sandbox.path(file)).unwrap() == before);
    });
}

#[test]
fn a_restart_waits_for_a_killed_runs_command_that_ignores_sigterm() {
    let script = "if [ -e began ]; then touch again; else trap '' TERM; echo > began; until [ -e again ]; do sleep 0.05; done; touch overlap; fi; sleep 0.2";
    let sandbox = steps_job(&[&format!("{{id: a, run: {script:?}}}")]);
    let mut running = sandbox.spawn(&["run", "job.yaml"]);
    await_line(&sandbox, "began");
    running.kill();
    sandbox.restart(&[], 0);
    assert!(!sandbox.exists("overlap"));
}

#[test]
fn a_step_that_fails_after_its_last_chunk_writes_nothing_twice() {
    let sandbox = half_done(", {sql: {db: shop.db, table: t, create: true}}");
    edit(&sandbox, "job.yaml", "    chunk:", "    promote: [absent]\n    chunk:");
    sandbox.restart(&[], 1);
    assert!(!sandbox.exists("out.csv"));
    edit(&sandbox, "job.yaml", "[absent]", "[]");
    sandbox.restart(&[], 0).assert_counts("load", "totals", &[("write", 4), ("commit", 3)]);
    assert_eq!(sandbox.sqlite("shop.db", "SELECT group_concat(n) FROM t"), "1,2,3,4");
    assert_eq!(sandbox.read("out.csv"), "n,m\n1,1\n2,2\n3,3\n4,4\n");
}

#[test]
fn renaming_a_step_that_wrote_rows_needs_force_and_abandon_reaches_a_child() {
    let child = |id: &str| {
        let chunk = "{size: 2, read: {range: {from: 1, to: 4}}, process: [{validate: {late: n < 4}}], \
                     write: [{sql: {db: t.db, table: t, create: true}}]}";
        format!("name: child\nsteps: [{{id: {id}, chunk: {chunk}}}]")
    };
    let sandbox = Sandbox::with_job("steps: [{id: sub, job: {file: child.yaml}}]");
    sandbox.write("child.yaml", child("old"));
    sandbox.run(&[], 1);
    sandbox.write("child.yaml", child("new"));
    assert_mentions(&sandbox.cli(&["restart", "child"], 6).stderr, &["`old`", "--force"]);
    assert_eq!(sandbox.sqlite("t.db", "SELECT count(*) FROM t"), "2");
    sandbox.cli(&["abandon", "job"], 0);
    assert_eq!(sandbox.json(&["show", "child"], 0)["status"], "ABANDONED");
}

#[test]
fn a_step_that_wrote_rows_needs_force_wherever_it_would_get_a_new_record() {
    let body = "chunk: {size: 2, read: {range: {from: 1, to: 4}}, process: [{validate: {late: n < 4}}], \
                write: [{sql: {db: t.db, table: t, create: true}}]}";
    let plain = format!("{{id: load, {body}}}");
    let partitioned = format!("{{id: all, partition: {{list: [name: a]}}, flow_step: [{plain}]}}");
    let wrapped = format!("{{id: load, flow_step: [{{id: inner, {body}}}]}}");
    let cases =
        [(&plain, &partitioned, "`partition`"), (&partitioned, &plain, "`partition`"), (&plain, &wrapped, "body")];
    each(cases, |(old, new, change)| {
        let sandbox = steps_job(&[old]);
        sandbox.run(&[], 1);
        edit(&sandbox, "job.yaml", old, &new.replace("n < 4", "n < 5"));
        assert_mentions(&sandbox.cli(&["restart", "job"], 6).stderr, &["`load`", change, "--force"]);
        assert_eq!(sandbox.sqlite("t.db", "SELECT count(*) FROM t"), "2");
        sandbox.restart(&["--force"], 0);
    });
}

#[test]
fn an_abandoned_child_leads_to_starting_its_step_again() {
    let sandbox = steps_job(&["{id: sub, job: {file: child.yaml}}"]);
    sandbox.write("child.yaml", format!("name: child\nsteps: [{NEEDS_FILE}]"));
    sandbox.run(&[], 1);
    sandbox.cli(&["abandon", "child"], 0);
    sandbox.write("ready", "");
    assert_mentions(&sandbox.cli(&["restart", "job"], 1).stderr, &["was abandoned", "--from sub"]);
    sandbox.restart(&["--from", "sub"], 0);
}
