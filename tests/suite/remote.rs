//! Remote partitions through the `command` launcher, and what the tests on Slurm share with these.

use rustix::process::{Pid, Signal, kill_process};

use crate::sandbox::{Sandbox, assert_mentions, is_alive, until};

pub const ITEMS: u64 = 3000;

/// Two partitions into files, with skips and a sum. Each worker leaves its process id in `NAME.pid`, and hangs
/// at its 500th item for as long as the file `hold` exists.
pub fn job(remote: &str, more_writers: &str, more_options: &str) -> Sandbox {
    let sandbox = Sandbox::with_job(&format!(
        r#"
        steps:
          - id: load
            partition: {{range: {{from: 1, to: {ITEMS}, count: 2}}, threads: 2, remote: {remote}}}
            env: {{PART: "${{{{ partition.name }}}}"}}
            {more_options}
            chunk:
              size: 20
              read: {{range: {{from: "${{{{ partition.from }}}}", to: "${{{{ partition.to }}}}"}}}}
              process: [{{run: . ./pass.sh}}, {{validate: {{unlucky: n % 100 != 13}}}}]
              write: [{{csv: {{path: "out/${{{{ partition.name }}}}.csv"}}}}{more_writers}]
              skip: {{limit: 15, rejects: "out/bad-${{{{ partition.name }}}}.csv"}}
              sums: {{total: n}}"#
    ));
    sandbox.write(
        "pass.sh",
        r#"echo $PPID > $PART.pid; echo "hello from $PART" >&2
        while read -r item; do
            case $item in *:501} | *:2001}) while [ -e hold ]; do sleep 0.05; done; esac
            echo "$item"
        done"#,
    );
    sandbox
}

pub fn await_hold(sandbox: &Sandbox) {
    for name in ["load:0", "load:1"] {
        sandbox.await_step(name, |step| step["status"] == "STARTED" && step["totals"]["read_count"] == 500);
    }
}

pub fn release(sandbox: &Sandbox) {
    std::fs::remove_file(sandbox.path("hold")).unwrap();
}

pub fn worker(sandbox: &Sandbox, partition: u8) -> u32 {
    sandbox.read(&format!("{partition}.pid")).trim().parse().unwrap()
}

pub fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

/// The same files as a local run gives, no others, and each skip recorded once.
#[track_caller]
pub fn assert_as_if_local(sandbox: &Sandbox) {
    let files = |sandbox: &Sandbox| {
        let names = std::fs::read_dir(sandbox.path("out"))
            .unwrap()
            .map(|file| file.unwrap().file_name().into_string().unwrap());
        names.map(|name| (sandbox.read(&format!("out/{name}")), name)).collect::<std::collections::BTreeSet<_>>()
    };
    let local = job("{command: [no-such-launcher]}", "", "");
    let (expected, execution) = (local.run(&["--local"], 0), sandbox.latest().unwrap());
    assert_eq!(files(sandbox), files(&local));
    execution.assert_counts("load", "totals", &[("read", ITEMS), ("write", ITEMS - 30), ("skip", 30), ("commit", 152)]);
    assert_eq!(execution.step("load")["context"], expected.step("load")["context"]);
    assert_eq!(sandbox.sqlite("state/repository.db", "SELECT count(*) FROM skip"), "30");
}

const HERE: &str = "{command: [env]}";

#[test]
fn a_remote_run_gives_what_a_local_one_does() {
    let sandbox = job("{command: [sh, -c, 'echo Welcome; exec \"$@\"', launcher]}", "", "");
    assert!(sandbox.run(&[], 0).step("load:1")["node"].is_string());
    assert_as_if_local(&sandbox);
    assert_mentions(&sandbox.cli(&["logs", "job", "load:1"], 0).stdout, &["Welcome", "hello from 1"]);
}

#[test]
fn a_lost_worker_fails_only_its_partition_and_a_restart_resumes_it() {
    let sandbox = job(HERE, "", "");
    sandbox.write("hold", "");
    let mut run = sandbox.spawn(&["run", "job.yaml"]);
    await_hold(&sandbox);
    signal(worker(&sandbox, 0), Signal::KILL);
    release(&sandbox);
    assert_eq!(run.exit_code(), Some(1));
    assert_mentions(sandbox.latest().unwrap().message(), &["1 of 2 partitions", "load:0", "was lost"]);
    sandbox.restart(&[], 0).assert_counts("load", "metrics", &[("read", 1000)]);
    assert_as_if_local(&sandbox);
}

#[test]
fn retry_resumes_a_lost_worker() {
    let sandbox = job(HERE, "", "retry: {limit: 1, backoff: 10ms}");
    sandbox.write("hold", "");
    let mut run = sandbox.spawn(&["run", "job.yaml"]);
    await_hold(&sandbox);
    signal(worker(&sandbox, 1), Signal::KILL);
    release(&sandbox);
    assert_eq!(run.exit_code(), Some(0));
    assert_as_if_local(&sandbox);
}

#[test]
fn a_launcher_may_deliver_messages_in_pieces() {
    let launcher = r#"[sh, -c, 'exec 3<&0; mkfifo $$.in; dd bs=7 <&3 >$$.in & "$@" <$$.in | dd bs=7', launcher]"#;
    let sandbox = job(&format!("{{command: {launcher}}}"), "", "");
    sandbox.run(&[], 0);
    assert_as_if_local(&sandbox);
}

#[test]
fn a_stale_worker_changes_nothing() {
    // The worker gets a session of its own, so that it survives its launcher, as on a node that is cut off.
    let sandbox = job("{command: [sh, -c, 'exec 3<&0; setsid \"$@\" <&3 & wait', launcher]}", "", "");
    sandbox.write("hold", "");
    let mut run = sandbox.spawn(&["run", "job.yaml"]);
    await_hold(&sandbox);
    let stale = [0, 1].map(|partition| worker(&sandbox, partition));
    stale.iter().for_each(|pid| signal(*pid, Signal::STOP));
    run.kill();
    release(&sandbox);
    let restarted = Sandbox::finish(sandbox.command(&["restart", "job"]));
    stale.iter().for_each(|pid| signal(*pid, Signal::CONT));
    until("the stale workers to exit", || stale.iter().all(|pid| !is_alive(*pid)).then_some(()));
    assert_eq!(restarted.code, Some(0), "{}", restarted.stderr);
    assert_as_if_local(&sandbox);
}

#[test]
fn a_stop_reaches_the_workers_and_the_rest_can_run_locally() {
    let sandbox = job(HERE, "", "");
    sandbox.write("hold", "");
    let mut run = sandbox.spawn(&["run", "job.yaml"]);
    await_hold(&sandbox);
    sandbox.cli(&["stop", "job"], 0);
    assert_eq!(run.exit_code(), Some(3));
    assert_eq!(sandbox.latest().unwrap().step("load:0")["status"], "STOPPED");
    release(&sandbox);
    sandbox.restart(&["--local"], 0);
    assert_as_if_local(&sandbox);
}

#[test]
fn a_flow_step_runs_remotely_with_its_secrets_and_a_timeout() {
    let mut sandbox = Sandbox::with_job(
        r#"
        params: {nap: {default: 0s}}
        steps:
          - id: each
            timeout: 5s
            partition: {list: [{name: a}], remote: {command: [env, -u, TOKEN]}}
            flow_step:
              - {id: say, run: 'echo "token $T"; printf %s "$T" > token', env: {T: "${{ secrets.TOKEN }}"}}
              - {id: which, decision: {cases: {SAID: steps.say.status = 'COMPLETED'}, otherwise: MUTE}}
              - {id: nap, sleep: "${{ params.nap }}"}"#,
    );
    sandbox.env.push(("TOKEN".into(), "t0p-s3cret".into()));
    let failed = sandbox.run(&["nap=1h"], 1);
    assert_eq!(
        (failed.names(), &failed.0["decisions"][0]["exit_status"]),
        (vec!["each", "each:a", "say:a", "nap:a"], &"SAID".into())
    );
    assert_eq!(failed.step("nap:a")["exit_message"], "timed out after 5s");
    assert_eq!(sandbox.read("token"), "t0p-s3cret");
    assert_mentions(&sandbox.cli(&["logs", "job"], 0).stdout, &["token ***"]);
    assert_eq!(sandbox.restart(&["nap=0s"], 0).names(), ["each", "each:a", "nap:a"]);
}

#[test]
fn a_launcher_that_gives_no_worker_is_quoted() {
    for (launcher, words) in [
        ("[no-such-launcher]", &["can't start `no-such-launcher`"][..]),
        ("[sh, -c, 'echo no route to worker7 >&2; exit 255']", &["no worker started", "255", "no route to worker7"]),
        ("['true']", &["no worker started", "code 0"]),
        ("[sh, old.sh]", &["version 0.0.1", "n9", "same binary"]),
    ] {
        let sandbox = job(&format!("{{command: {launcher}}}"), "", "");
        sandbox.write("old.sh", r#"echo '{"hello": {"version": "0.0.1", "node": "n9"}}'; cat > /dev/null"#);
        assert_mentions(sandbox.run(&[], 1).message(), words);
    }
}

#[test]
fn a_remote_partition_cannot_write_to_sqlite() {
    let sandbox = job(HERE, ", {sql: {db: \"${{ 't' }}.db\", table: t, create: true}}", "");
    assert_mentions(sandbox.run(&[], 1).message(), &["can't write to SQLite"]);
    assert!(!sandbox.exists("t.db"));
}

#[test]
fn a_lost_worker_gives_up_only_an_allocation_of_its_own() {
    use std::os::unix::fs::PermissionsExt;
    let hello = r#"{"hello": {"version": "VERSION", "node": "n1", "slurm_step": ["77", "3"]}}"#;
    let srun = format!(
        "read -r _; read -r line; v=${{line##*:\\\"}}; echo '{hello}' | sed \"s/VERSION/${{v%%\\\"*}}/\"; read -r _"
    );
    let (step_only, both) = ("--quiet --signal=KILL 77.3\n", "--quiet --signal=KILL 77.3\n--quiet 77\n");
    let cases = [
        ("", None, both),
        ("--jobid=77", None, step_only),
        ("--jobid, '77'", None, step_only),
        ("", Some("SLURM_JOBID"), step_only),
    ];
    crate::cases::each(cases, |(args, variable, cancelled)| {
        let mut sandbox = job(&format!("{{slurm: {{args: [{args}]}}}}"), "", "");
        for (program, script) in
            [("bin/srun", srun.as_str()), ("bin/scancel", "echo \"$@\" >> \"cancelled-$BATCH_STEP\"")]
        {
            sandbox.write(program, format!("#!/bin/sh\n{script}\n"));
            std::fs::set_permissions(sandbox.path(program), std::fs::Permissions::from_mode(0o755)).unwrap();
        }
        sandbox.env.push(("PATH".into(), format!("{}:/usr/bin:/bin", sandbox.path("bin").display())));
        sandbox.env.extend(variable.map(|name| (name.into(), "77".into())));
        assert_mentions(sandbox.run(&[], 1).message(), &["was lost"]);
        assert_eq!(sandbox.read("cancelled-load:0"), cancelled);
    });
}
