//! Remote partitions on a real Slurm: `tests/slurm.sh cargo test --test suite slurm:: -- --ignored --test-threads 1`.

use std::{path::PathBuf, process::Command};

use rustix::process::Signal;

use crate::{
    postgres_server::Server,
    remote::{ITEMS, assert_as_if_local, await_hold, job, release, signal, worker},
    sandbox::{Sandbox, Spawned, assert_mentions, is_alive, until},
};

/// One partition on each node.
const SLURM: &str = "{slurm: {args: [--partition=etl, \"--nodelist=n${{ partition.name + 1 }}\"]}}";

fn cluster() -> PathBuf {
    std::env::var_os("BATCH_TUI_TEST_CLUSTER").expect("run this through tests/slurm.sh").into()
}

fn slurm(program: &str, arguments: &[&str]) -> String {
    String::from_utf8(Command::new(program).args(arguments).output().unwrap().stdout).unwrap()
}

fn await_empty_queue() {
    until("an empty queue", || slurm("squeue", &["--noheader"]).is_empty().then_some(()));
}

/// A run into files and PostgreSQL, held part-way.
fn held_run(server: &Server) -> (Sandbox, Spawned) {
    cluster();
    let sandbox = job(SLURM, &format!(", {{sql: {{db: \"{}\", table: t, create: true}}}}", server.url()), "");
    sandbox.write("hold", "");
    let run = sandbox.spawn(&["run", "job.yaml"]);
    await_hold(&sandbox);
    (sandbox, run)
}

#[track_caller]
fn assert_exactly_once(sandbox: &Sandbox, server: &Server) {
    assert_as_if_local(sandbox);
    assert_eq!(server.sql("SELECT count(*), count(DISTINCT n) FROM t"), format!("{0}|{0}", ITEMS - 30));
    await_empty_queue();
}

#[test]
#[ignore = "needs Slurm"]
fn a_clean_run_uses_both_nodes() {
    let server = Server::start();
    let mut sandbox = job(SLURM, &format!(", {{sql: {{db: \"{}\", table: t, create: true}}}}", server.url()), "");
    sandbox.env.push(("SLURM_LABELIO".into(), "1".into()));
    let execution = sandbox.run(&[], 0);
    assert_eq!([&execution.step("load:0")["node"], &execution.step("load:1")["node"]], ["n1", "n2"]);
    assert_exactly_once(&sandbox, &server);
}

#[test]
#[ignore = "needs Slurm"]
fn a_killed_worker_is_resumed() {
    let server = Server::start();
    let (sandbox, mut run) = held_run(&server);
    signal(worker(&sandbox, 0), Signal::KILL);
    release(&sandbox);
    assert_eq!(run.exit_code(), Some(1));
    assert_eq!(sandbox.restart(&[], 0).names(), ["load", "load:0"]);
    assert_exactly_once(&sandbox, &server);
}

#[test]
#[ignore = "needs Slurm"]
fn a_dead_node_fails_only_its_partition_and_its_stale_worker_commits_nothing() {
    let server = Server::start();
    let (sandbox, mut run) = held_run(&server);
    let stale = worker(&sandbox, 1);
    signal(std::fs::read_to_string(cluster().join("n2.pid")).unwrap().trim().parse().unwrap(), Signal::KILL);
    signal(stale, Signal::STOP);
    release(&sandbox);
    assert_eq!(run.exit_code(), Some(1));
    assert_mentions(sandbox.latest().unwrap().message(), &["1 of 2 partitions", "n2", "lost"]);
    sandbox.write("job.yaml", sandbox.read("job.yaml").replace("partition.name + 1", "1"));
    let restarted = Sandbox::finish(sandbox.command(&["restart", "job"]));
    let outlived = is_alive(stale);
    if outlived {
        signal(stale, Signal::CONT);
    }
    assert!(Command::new(cluster().join("start-node")).arg("n2").status().unwrap().success());
    until("the stale worker to exit", || (!is_alive(stale)).then_some(()));
    assert!(outlived && restarted.code == Some(0), "{outlived}: {}", restarted.stderr);
    assert_exactly_once(&sandbox, &server);
    until("n2 to return", || {
        (slurm("sinfo", &["--noheader", "--nodes=n2", "--format=%t"]).trim() == "idle").then_some(())
    });
}

#[test]
#[ignore = "needs Slurm"]
fn a_killed_coordinator_leaves_no_worker_and_is_resumed() {
    let server = Server::start();
    let (sandbox, mut run) = held_run(&server);
    let workers = [0, 1].map(|partition| worker(&sandbox, partition));
    run.kill();
    release(&sandbox);
    sandbox.restart(&[], 0);
    until("the old workers to exit", || workers.iter().all(|pid| !is_alive(*pid)).then_some(()));
    assert_exactly_once(&sandbox, &server);
}

#[test]
#[ignore = "needs Slurm"]
fn a_stop_is_a_message() {
    let server = Server::start();
    let (sandbox, mut run) = held_run(&server);
    sandbox.cli(&["stop", "job"], 0);
    assert_eq!(run.exit_code(), Some(3));
    assert_eq!(sandbox.latest().unwrap().step("load:1")["status"], "STOPPED");
    release(&sandbox);
    sandbox.restart(&[], 0);
    assert_exactly_once(&sandbox, &server);
}

#[test]
#[ignore = "needs Slurm"]
fn a_queued_partition_is_starting_and_a_stop_withdraws_it() {
    let sandbox = job("{slurm: {args: [--begin=now+1hour]}}", "", "");
    let mut run = sandbox.spawn(&["run", "job.yaml"]);
    until("two queued jobs", || {
        (slurm("squeue", &["--noheader", "--states=PENDING"]).lines().count() == 2).then_some(())
    });
    assert_eq!(sandbox.latest().unwrap().step("load:0")["status"], "STARTING");
    sandbox.cli(&["stop", "job"], 0);
    assert_eq!(run.exit_code(), Some(3));
    await_empty_queue();
}

#[test]
#[ignore = "needs Slurm"]
fn a_bad_option_is_reported_in_sruns_words() {
    cluster();
    for (option, words) in [("--partition=nowhere", "nvalid partition"), ("--no-such-option", "unrecognized option")] {
        assert_mentions(
            job(&format!("{{slurm: {{args: [{option}]}}}}"), "", "").run(&[], 1).message(),
            &["srun", words],
        );
    }
}
