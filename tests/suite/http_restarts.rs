//! The `http` writer's promise: through kills and stops, no item that was accepted or skipped is sent again.

#![cfg(feature = "network")]

use std::{
    fs,
    sync::{Arc, Barrier},
};

use rustix::process::Signal;

use crate::{
    cases::{csv_records, each, edit, files_under, kill_at, litter, signal},
    dice::{Dice, seeds},
    http_writer::{SKIP, arrived, job, numbers},
    sandbox::{Sandbox, assert_mentions, until},
    web_server::{Reply, WebServer},
};

const RUN: &[&str] = &["run", "job.yaml"];
const RESTART: &[&str] = &["restart", "job"];

fn refuse_every_fifth(server: &WebServer) {
    server.answer(|request| Reply::status(if request.n() % 5 == 0 { 422 } else { 200 }, ""));
}

fn journal(sandbox: &Sandbox) -> String {
    format!("state/repository.db-scratch/{}", files_under(&sandbox.path("state/repository.db-scratch"))[0])
}

#[test]
fn a_kill_at_each_crash_point() {
    // With the item that is then in doubt, and whether it has gone out.
    let mut cases = vec![("send-noted:1", Some((1, false))), ("send-noted:6", Some((6, false)))];
    cases.extend([("send-answered:1", Some((1, true))), ("send-answered:7", Some((7, true)))]);
    let calm = "journal-created:1 outcome-noted:1 outcome-noted:5 outcome-noted:7 files-written:5 chunk-committed:5 \
                chunk-committed:8 files-finished:1 publishing:1 renamed:1 row-forgotten:1 step-done:1";
    cases.extend(calm.split_whitespace().map(|point| (point, None)));
    each(cases, |(point, doubted)| {
        for policy in ["resend", "skip"] {
            let (sandbox, server) = job(7, &format!("in_doubt: {policy}"), &[SKIP, "sums: {total: n}"]);
            refuse_every_fifth(&server);
            kill_at(&sandbox, RUN, point);
            let done = sandbox.restart(&[], 0);
            let times = |n| match (doubted, policy) {
                (Some((doubted, true)), "resend") if n == doubted => 2,
                (Some((doubted, false)), "skip") if n == doubted => 0,
                _ => 1,
            };
            assert_eq!(arrived(&server), (1..=7).flat_map(|n| vec![n; times(n)]).collect::<Vec<_>>());
            let is_skipped =
                |n: &u64| *n == 5 || (policy == "skip" && doubted.is_some_and(|(doubted, _)| doubted == *n));
            let (skipped, written): (Vec<u64>, Vec<u64>) = (1..=7).partition(is_skipped);
            assert_eq!(done.step("load")["context"]["total"], written.iter().sum::<u64>());
            assert_eq!(sandbox.read("sent.csv"), numbers(written));
            let rejected = csv_records(&sandbox.read("bad.csv")).into_iter().map(|reject| reject[4].parse().unwrap());
            assert_eq!(rejected.collect::<Vec<u64>>(), skipped);
            assert_eq!(litter(&sandbox), [""; 0]);
        }
    });
}

#[test]
fn kills_and_stops_at_random() {
    const ITEMS: u64 = 240;
    let explode = r#"{set: {n: "'[' || (n * 2 - 1) || ',' || (n * 2) || ']'"}}, {explode: {field: n}}"#;
    each(seeds(6), |seed| {
        let (mut dice, policy) = (Dice::new(seed), ["resend", "skip"][seed as usize % 2]);
        let (records, process) = [(ITEMS, ""), (ITEMS / 2, explode), (ITEMS, "{sort: [n]}")][seed as usize % 3];
        let (size, process) = (format!("size: {}", dice.pick(&[1, 7, 1000])), format!("process: [{process}]"));
        let (sandbox, server) = job(records, &format!("in_doubt: {policy}, rate: 300"), &[SKIP, &size, &process]);
        refuse_every_fifth(&server);
        let mut kills = 0;
        while server.requests().len() < ITEMS as usize - 100 {
            let (before, mut process) =
                (server.requests().len(), sandbox.spawn(if kills == 0 { RUN } else { RESTART }));
            server.await_requests(before + 1 + dice.below(60));
            signal(&process, dice.pick(&[Signal::KILL, Signal::KILL, Signal::TERM]));
            process.exit_code();
            kills += 1;
        }
        if sandbox.latest().unwrap().outcome() != "COMPLETED/COMPLETED" {
            sandbox.restart(&[], 0);
        }
        let (all, rejects) = (arrived(&server), csv_records(&sandbox.read("bad.csv")));
        let (mut once, doubts) = (all.clone(), rejects.iter().filter(|reject| reject[3].contains("in doubt")).count());
        once.dedup();
        assert!(once.is_sorted() && once.len() + doubts >= ITEMS as usize && doubts <= kills, "{all:?}");
        assert!(all.len() - once.len() <= if policy == "skip" { 0 } else { kills }, "{all:?}");
        let written: Vec<u64> =
            csv_records(&sandbox.read("sent.csv")).iter().map(|row| row[0].parse().unwrap()).collect();
        assert!(written.is_sorted_by(|a, b| a < b) && written.iter().all(|n| n % 5 != 0 && once.contains(n)));
        assert_eq!(written.len() + rejects.len(), ITEMS as usize);
    });
}

#[test]
fn a_stop_waits_for_the_answer_but_not_for_ever() {
    let (sandbox, server) = job(4, "in_doubt: skip, timeout: 1h", &[SKIP]);
    let stopping = Arc::new(Barrier::new(2));
    let awaited = stopping.clone();
    server.answer(move |request| match request.n() {
        2 => (awaited.wait(), Reply::ok("")).1,
        3 => Reply::Silence,
        _ => Reply::ok(""),
    });
    let mut process = sandbox.spawn(RUN);
    server.await_requests(2);
    signal(&process, Signal::TERM);
    until("the stop to be noticed", || (sandbox.latest()?.0["status"] == "STOPPING").then_some(()));
    stopping.wait();
    process.exit_code();
    sandbox.latest().unwrap().assert_counts("load", "totals", &[("write", 2)]);

    let mut process = sandbox.spawn(RESTART);
    server.await_requests(3);
    signal(&process, Signal::TERM);
    process.exit_code();
    assert_eq!(sandbox.latest().unwrap().outcome(), "STOPPED/STOPPED");
    sandbox.restart(&[], 0);
    assert_eq!((arrived(&server), sandbox.read("sent.csv")), (vec![1, 2, 3, 4], numbers([1, 2, 4])));
    assert_mentions(&sandbox.read("bad.csv"), &["in doubt"]);
}

#[test]
fn the_item_that_failed_may_be_mended_or_removed_but_not_one_that_was_accepted() {
    each([(422, "\n30\n", 30), (500, "\n30\n", 30), (500, "\n", 4)], |(status, mended, next)| {
        let (sandbox, server) = job(4, "in_doubt: skip", &[]);
        server.answer(move |request| Reply::status(if request.n() == 3 { status } else { 200 }, ""));
        sandbox.run(&[], 1);
        edit(&sandbox, "in.csv", "\n3\n", mended);
        sandbox.restart(&[], 0);
        assert_eq!(arrived(&server)[..4], [1, 2, 3, next]);
    });
    let (sandbox, server) = job(4, "", &[]);
    kill_at(&sandbox, RUN, "outcome-noted:2");
    edit(&sandbox, "in.csv", "\n2\n", "\n");
    assert_mentions(sandbox.restart(&[], 1).message(), &["in.csv, line 3", "changed"]);
    assert_eq!(arrived(&server), [1, 2]);
}

#[test]
fn a_querys_rows_are_known_by_their_key_whatever_sending_does_to_them() {
    each(["DELETE FROM t WHERE n <= 2", "UPDATE t SET note = 'reminded' WHERE n <= 3"], |effect| {
        let (sandbox, server) = job(0, "", &[]);
        edit(
            &sandbox,
            "job.yaml",
            "csv: {path: in.csv, types: {n: int}}",
            "sql: {db: a.db, query: SELECT * FROM t, key: n}",
        );
        sandbox.sqlite("a.db", "CREATE TABLE t (n INTEGER, note TEXT); INSERT INTO t (n) VALUES (1), (2), (3), (4)");
        kill_at(&sandbox, RUN, "send-answered:3");
        sandbox.sqlite("a.db", effect);
        sandbox.restart(&[], 0);
        assert_eq!(arrived(&server), [1, 2, 3, 3, 4]);
    });
}

#[test]
fn a_torn_journal_is_mended_and_a_lost_one_fails_the_step() {
    let (sandbox, server) = job(4, "", &[]);
    kill_at(&sandbox, RUN, "outcome-noted:2");
    let (path, whole) = (journal(&sandbox), sandbox.read(&journal(&sandbox)));
    fs::remove_file(sandbox.path(&path)).unwrap();
    assert_mentions(sandbox.restart(&[], 1).message(), &["journal", "is gone"]);
    sandbox.write(&path, format!("{whole}{{\"place\":"));
    kill_at(&sandbox, RESTART, "outcome-noted:1");
    sandbox.restart(&[], 0);
    assert_eq!(arrived(&server), [1, 2, 3, 4]);

    kill_at(&sandbox, RUN, "outcome-noted:1");
    sandbox.cli(&["abandon", "job"], 0);
    assert_eq!(litter(&sandbox), [""; 0]);
}

#[test]
fn remote_partitions_keep_the_promise_too() {
    let mut sandbox = Sandbox::with_job(
        r#"
        steps:
          - id: load
            partition: {range: {from: 1, to: 6, count: 2}, threads: 1, remote: {command: [env]}}
            chunk:
              read: {range: {from: "${{ partition.from }}", to: "${{ partition.to }}"}}
              write: [{http: {url: "${{ env.API }}"}}]"#,
    );
    let server = WebServer::start(&mut sandbox);
    Sandbox::finish({
        let mut command = sandbox.command(RUN);
        command.env("BATCH_TUI_CRASH_AT", "outcome-noted:2");
        command
    });
    assert_eq!(arrived(&server)[..2], [1, 2]);
    sandbox.restart(&[], 0).assert_counts("load", "totals", &[("write", 6)]);
    let mut all = arrived(&server);
    all.sort_unstable();
    assert_eq!((all, litter(&sandbox)), (vec![1, 2, 3, 4, 5, 6], Vec::new()));
}
