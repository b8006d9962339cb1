//! Parameters, launch guards, contexts, secrets, listeners and exit codes.

use std::fs;

use serde_json::json;

use crate::{
    cases::{each, edit, files_under, steps, trail},
    sandbox::{Sandbox, assert_mentions},
};

const NEEDS_FILE: &str = "{id: a, run: test -e ready}";

fn job(head: &str, elements: &[&str]) -> Sandbox {
    Sandbox::with_job(&format!("{head}\n{}", steps(elements)))
}

#[test]
fn parameters_are_typed_and_checked() {
    let sandbox = Sandbox::new();
    let yaml = "name: job
params:
  t: {default: 1.10}
  n: {type: int, check: params.n > 0}
  d: {type: decimal, default: '${{ params.n / 2 }}'}
  b: {type: bool, default: false}
  day: {type: date, default: 2026-01-02}
  at: {type: timestamp, default: '2026-01-02T03:00:00+01:00'}
  file: {type: path, default: x}
steps: [{id: a, sleep: 0ms}]";
    sandbox.write("sub/job.yaml", yaml);
    let cases: &[(&[&str], &str)] = &[
        (&[], "`n`"),
        (&["n=0"], "check"),
        (&["n=one"], "one"),
        (&["n=1", "dya=1"], "day"),
        (&["n=1", "day=01/02/2026"], "01/02/2026"),
        (&["n=1", "stray"], "stray"),
        (&["n=1", "n=2"], "`n`"),
        (&["n="], "`n`"),
    ];
    each(cases, |(given, word)| {
        assert_mentions(&sandbox.cli(&[&["run", "sub/job.yaml"], *given].concat(), 2).stderr, &[word])
    });
    let run = sandbox.json(&["run", "sub/job.yaml", "n=3", "b=yes", "file=in.csv"], 0);
    let expected = json!({"t": "1.10", "n": 3, "d": 1.5, "b": true, "day": "2026-01-02", "at": "2026-01-02T02:00:00Z",
        "file": sandbox.path("in.csv")});
    assert_eq!((&run["id"], &run["params"]), (&json!(1), &expected));
}

#[test]
fn identifying_parameters_pick_the_instance() {
    let head = "params: {day: {type: date, identifying: true}, rate: {type: decimal, identifying: true, default: 1.0}, note: {default: a}}";
    let sandbox = job(head, &[NEEDS_FILE]);
    sandbox.run(&["day=2026-01-02", "note=b"], 1);
    assert_eq!(sandbox.run(&["day=2026-01-03"], 1).0["instance_id"], 2);
    sandbox.cli(&["restart", "1", "day=2026-01-09"], 2);
    sandbox.write("ready", "");
    let resumed = sandbox.run(&["day=2.1.2026", "rate=1.00"], 0);
    assert_eq!((&resumed.0["instance_id"], &resumed.0["params"]["note"]), (&json!(1), &json!("b")));
    sandbox.cli(&["run", "job.yaml", "day=2026-01-02"], 4);
    sandbox.cli(&["restart", "job"], 4);
    assert_mentions(&sandbox.cli(&["rerun", "job"], 6).stderr, &["--force"]);
    assert_eq!(sandbox.json(&["rerun", "job", "--force"], 0)["instance_id"], 3);
    assert_eq!(sandbox.json(&["rerun", "job", "day=2026-01-04"], 0)["params"]["note"], "b");
    sandbox.cli(&["abandon", "2"], 0);
    sandbox.cli(&["run", "job.yaml", "day=2026-01-03"], 6);
}

#[test]
fn only_restart_resumes_what_was_stopped() {
    let sandbox = job(
        "params: {k: {identifying: true}}",
        &["{id: a, sleep: 0ms, next: {stop: WAIT, restart: b}}", "{id: b, sleep: 0ms}"],
    );
    sandbox.run(&["k=1"], 3);
    assert_mentions(&sandbox.cli(&["run", "job.yaml", "k=1"], 6).stderr, &["restart"]);
    assert_eq!(sandbox.restart(&["k=1"], 0).outcome(), "COMPLETED/COMPLETED");
}

#[test]
fn an_increment_moves_on_with_each_instance() {
    let sandbox = job("params: {n: {type: int, increment: true, identifying: true}}", &[NEEDS_FILE]);
    let commands: [&[&str]; 5] =
        [&["run", "job.yaml"], &["restart", "1"], &["rerun", "1"], &["run", "job.yaml", "n=7"], &["run", "job.yaml"]];
    assert_eq!(commands.map(|command| sandbox.json(command, 1)["params"]["n"].as_u64().unwrap()), [1, 1, 2, 7, 8]);
}

#[test]
fn a_running_job_is_launched_again_only_if_concurrent() {
    let sandbox = job("params: {k: {identifying: true}}", &["{id: a, wait_for: '${{ params.k }}'}"]);
    sandbox.write("here", "");
    let _running = sandbox.spawn(&["run", "job.yaml", "k=never"]);
    sandbox.await_step("a", |_| true);
    let refused: [&[&str]; 4] =
        [&["run", "job.yaml", "k=here"], &["restart", "1"], &["rerun", "1", "k=here"], &["abandon", "1"]];
    each(refused, |command| drop(sandbox.cli(command, 5)));
    edit(&sandbox, "job.yaml", "params:", "concurrent: true\nparams:");
    sandbox.run(&["k=here"], 0);
    sandbox.cli(&["run", "job.yaml", "k=never"], 5);
}

#[test]
fn contexts_keep_their_types_across_a_restart() {
    let check = "context.price * 3 || '' = '3.30' AND context.day + 1 = DATE '2026-01-03' AND context.began = current_timestamp \
        AND context.private IS NULL AND steps.\"set-up\".context.private = 1 AND steps.later.status IS NULL AND job.execution_id = 2";
    let sandbox = job(
        "",
        &[
            "{id: set-up, set: {price: 1.10, day: DATE '2026-01-02', began: current_timestamp, private: 1}, promote: [price, day, began]}",
            &format!("{{id: check, assert: {check:?}}}"),
            "{id: later, sleep: 0ms}",
        ],
    );
    sandbox.run(&[], 1);
    sandbox.restart(&[], 0);
}

#[test]
fn previous_is_the_newest_completed_instance_that_set_it_as_of_the_launch() {
    let sandbox = job(
        "params: {mark: {type: int}, ok: {type: bool, default: true}}",
        &[
            "{id: start, sleep: 0ms}",
            "{id: d, decision: {cases: {SET: params.mark > 0}, otherwise: KEEP}, on: {KEEP: end}, next: note}",
            "{id: note, set: {mark: params.mark}, promote: [mark]}",
            "{id: check, assert: params.ok}",
            "{id: look, set: {seen: previous.context.mark}}",
        ],
    );
    let seen = |run: crate::sandbox::Execution| run.step("look")["context"]["seen"].clone();
    assert_eq!(seen(sandbox.run(&["mark=1"], 0)), json!(null));
    sandbox.run(&["mark=2", "ok=false"], 1);
    sandbox.run(&["mark=0"], 0);
    assert_eq!(seen(sandbox.run(&["mark=4"], 0)), 1);
    assert_eq!(seen(crate::sandbox::Execution(sandbox.json(&["restart", "2", "ok=true"], 0))), 1);
    assert_eq!(seen(sandbox.run(&["mark=5"], 0)), 4);
}

const SECRET: &str = "hunter2-xyzzy";

/// Neither a command's output nor any byte of the repository holds the secret.
fn assert_kept_secret(sandbox: &Sandbox, run: &[&str]) {
    let commands = [run, &["show", "job"], &["show", "job", "--json"], &["logs", "job"], &["skips", "job"], &["list"]];
    for command in commands {
        let finished = Sandbox::finish(sandbox.command(command));
        let output = finished.stdout + &finished.stderr;
        assert!(!output.contains(SECRET) && finished.code != Some(2), "{command:?}: {output}");
    }
    for file in files_under(&sandbox.path("state")) {
        let bytes = fs::read(sandbox.path("state").join(&file)).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains(SECRET), "{file}");
    }
}

#[test]
fn secrets_are_masked_and_never_stored() {
    let env = "env: {T: '${{ secrets.TOKEN }}'}";
    let bodies = [
        format!("{env}, run: 'echo $T; printf %.5s $T; sleep 0.05; echo ${{T#?????}}; echo k=$T > $BATCH_OUTPUT; echo $T >&2; exit 1'"),
        format!("{env}, run: 'echo exit_status=$T > $BATCH_OUTPUT', listeners: {{after: echo $T}}"),
        "set: {k: secrets.TOKEN}, promote: [k]".into(),
        "assert: secrets.TOKEN = ''".into(),
        "run: ['${{ secrets.TOKEN }}']".into(),
        "job: {file: child.yaml, params: {p: '${{ secrets.TOKEN }}'}}".into(),
        "partition: {list: [{name: a, key: '${{ secrets.TOKEN }}'}]}, assert: partition.key = ''".into(),
        "chunk: {read: {range: {from: 1, to: 3}}, process: [{set: {x: CAST(secrets.TOKEN AS int)}}], write: [{discard: {}}], size: 1, skip: {limit: 1}}".into(),
        "chunk: {read: {range: {from: 1, to: 3}}, process: [{validate: {big: n < 3}}], write: [{csv: {path: '${{ secrets.TOKEN }}.csv'}}], size: 1}".into(),
    ];
    each(bodies, |body| {
        let mut sandbox = job("", &[&format!("{{id: a, {body}}}")]);
        sandbox.write("child.yaml", "name: child\nparams: {p: {}}\nsteps: [{id: a, run: [echo, '${{ params.p }}']}]");
        sandbox.env.push(("TOKEN".into(), SECRET.into()));
        assert_kept_secret(&sandbox, &["run", "job.yaml"]);
    });
}

#[test]
fn a_secret_may_come_from_a_file() {
    let mut sandbox = job("", &["{id: a, env: {T: '${{ secrets.TOKEN }}'}, run: 'printf \"<%s>\" \"$T\" | tee seen'}"]);
    assert_mentions(sandbox.run(&[], 1).message(), &["TOKEN"]);
    sandbox.write("token", format!("{SECRET}\n"));
    sandbox.env.push(("TOKEN_FILE".into(), sandbox.path("token").display().to_string()));
    assert_kept_secret(&sandbox, &["restart", "job"]);
    assert_eq!(sandbox.read("seen"), format!("<{SECRET}>"));
    assert_mentions(&sandbox.cli(&["logs", "job"], 0).stdout, &["<***>"]);
}

#[test]
fn the_password_of_a_url_is_never_stored() {
    each(["URL", "${{ env.DB }}", "${{ params.db }}"], |db| {
        let mut sandbox = Sandbox::new();
        // The host is a socket folder in the sandbox, where no server listens.
        let url = format!("postgres://ann:{SECRET}@/shop?host={}", sandbox.path("").display());
        let step = format!("{{id: a, sql: {{db: '{}', script: SELECT 1}}}}", db.replace("URL", &url));
        sandbox.job(&format!("params: {{db: {{default: none}}}}\n{}", steps(&[&step])));
        let given = format!("db={}", if db.contains("params") { &url } else { "none" });
        sandbox.env.push(("DB".into(), url));
        assert_kept_secret(&sandbox, &["run", "job.yaml", &given]);
    });
}

#[test]
fn listeners_run_in_order_and_only_before_can_fail_anything() {
    let listeners = |owner: &str| {
        let note = |event| format!("{event}: 'echo {owner}.{event} $BATCH_STATUS >> calls; [ ! -e {owner}.{event} ]'");
        format!("listeners: {{{}}}", ["before", "on_failure", "after"].map(note).join(", "))
    };
    let started = "job.before STARTED, step.before STARTED";
    let failed =
        format!("{started}, step.on_failure FAILED, step.after FAILED, job.on_failure FAILED, job.after FAILED");
    let cases = [
        ("step.after job.after", 0, "a", format!("{started}, step.after COMPLETED, job.after COMPLETED")),
        ("broken step.on_failure job.on_failure", 1, "a!", failed.clone()),
        ("step.before", 1, "a!", failed),
        ("job.before", 1, "", "job.before STARTED, job.on_failure FAILED, job.after FAILED".into()),
    ];
    each(cases, |(failing, code, steps, calls)| {
        let sandbox = job(&listeners("job"), &[&format!("{{id: a, run: test ! -e broken, {}}}", listeners("step"))]);
        failing.split(' ').for_each(|file| sandbox.write(file, ""));
        assert_eq!(trail(&sandbox.run(&[], code)), steps);
        assert_eq!(sandbox.read("calls").trim_end().replace('\n', ", "), calls);
    });
}

#[test]
fn a_listener_is_told_the_message_and_the_totals() {
    let sandbox = job(
        "listeners: {after: 'echo $BATCH_EXIT_STATUS \"$BATCH_MESSAGE\" > job.txt'}",
        &[
            "{id: load, chunk: {size: 2, read: {range: {from: 1, to: 3}}, process: [{validate: {too big: n < 3}}], write: [{discard: {}}]}, \
           listeners: {after: 'echo $BATCH_WRITE_COUNT $BATCH_SKIP_COUNT $BATCH_ROLLBACK_COUNT \"$BATCH_MESSAGE\" > step.txt'}}",
        ],
    );
    sandbox.run(&[], 1);
    assert_mentions(&sandbox.read("step.txt"), &["2 0 1 ", "too big"]);
    assert_mentions(&sandbox.read("job.txt"), &["FAILED ", "load", "too big"]);
}

#[test]
fn exit_code_for_applies_to_completed_jobs() {
    let sandbox = job("exit_code_for: {ODD: 12}", &["{id: a, sleep: 0ms, next: {end: ODD}}"]);
    sandbox.run(&[], 12);
    sandbox.cli(&["show", "job"], 0);
    edit(&sandbox, "job.yaml", "end:", "fail:");
    sandbox.run(&[], 1);
    edit(&sandbox, "job.yaml", "12", "64");
    assert_mentions(&sandbox.cli(&["run", "job.yaml"], 2).stderr, &["64", "63"]);
}

#[test]
fn a_value_that_holds_a_secret_is_never_used_masked() {
    let mut sandbox = job(
        "",
        &[
            "{id: a, set: {header: \"'Bearer ' || secrets.TOKEN\"}, promote: [header]}",
            "{id: b, env: {H: '${{ context.header }}'}, run: 'echo \"$H\" >> seen; exit 1'}",
        ],
    );
    sandbox.env.push(("TOKEN".into(), SECRET.into()));
    assert_kept_secret(&sandbox, &["run", "job.yaml"]);
    Sandbox::finish(sandbox.command(&["restart", "job"]));
    let seen = fs::read_to_string(sandbox.path("seen")).unwrap_or_default();
    assert!(seen.lines().all(|line| line == format!("Bearer {SECRET}")), "{seen}");
}
