//! The `http` writer, against a scripted server: what it sends, and what it makes of each answer.

#![cfg(feature = "network")]

use std::{collections::BTreeSet, time::Duration};

use serde_json::json;

use crate::{
    cases::{chunk_job, csv_records, each, edit, litter},
    sandbox::{Sandbox, assert_mentions},
    web_server::{Reply, WebServer, refusing_url},
};

pub const SKIP: &str = "skip: {limit: unlimited, rejects: bad.csv}";

/// Sends the numbers from 1 in `in.csv`, and writes them to `sent.csv`. Each further key of the chunk has a line.
pub fn job(count: u64, options: &str, keys: &[&str]) -> (Sandbox, WebServer) {
    let write =
        format!("write: [{{http: {{url: '${{{{ env.API }}}}/items', {options}}}}}, {{csv: {{path: sent.csv}}}}]");
    let mut sandbox = chunk_job(&[&["read: {csv: {path: in.csv, types: {n: int}}}", &write], keys].concat());
    edit(&sandbox, "job.yaml", "    chunk:", "    retry: {limit: 2, backoff: 1ms}\n    chunk:");
    sandbox.write("in.csv", numbers(1..=count));
    let server = WebServer::start(&mut sandbox);
    (sandbox, server)
}

pub fn numbers(numbers: impl IntoIterator<Item = u64>) -> String {
    numbers.into_iter().fold("n\n".into(), |text, n| format!("{text}{n}\n"))
}

/// The items in the order that they arrived. Each must have had one key, which no other had.
#[track_caller]
pub fn arrived(server: &WebServer) -> Vec<u64> {
    let requests = server.requests();
    let pairs: BTreeSet<_> = requests.iter().map(|request| (request.n(), request.header("idempotency-key"))).collect();
    let (items, keys): (BTreeSet<_>, BTreeSet<_>) = pairs.iter().copied().unzip();
    assert!(items.len() == pairs.len() && keys.len() == pairs.len(), "{pairs:?}");
    requests.iter().map(|request| request.n()).collect()
}

#[test]
fn a_request_for_each_item_at_its_rate() {
    let url = "${{ env.API }}/to/${{ who }}/${{ 'a/b' }} c?line=${{ source.line }}";
    let options = "method: put, headers: {X-Key: '${{ env.HOME }}'}, fields: [sum], rate: 5";
    let mut sandbox = chunk_job(&[
        "read: {csv: {path: in.csv, types: {sum: decimal}, nulls: [NA]}}",
        &format!("write: [{{http: {{url: \"{url}\", {options}}}}}]"),
        SKIP,
    ]);
    sandbox.write("in.csv", "who,sum\n../a?é#,10.50\n,1\n.,1\n..,1\nNA,1\n7,0.10\n7,0.10\n");
    sandbox.env.push(("HOME".into(), "/home".into()));
    let server = WebServer::start(&mut sandbox);
    sandbox.cli(&["preview", "job.yaml", "load"], 0);
    sandbox.run(&[], 0).assert_counts("load", "totals", &[("write", 3), ("write_skip", 4)]);
    assert_mentions(&sandbox.read("bad.csv"), &["`who` is '..', which can't stand in `url`"]);
    sandbox.run(&[], 0);

    let requests = server.requests();
    let first = &requests[0];
    assert_eq!(
        [&*first.method, first.header("x-key"), first.header("content-type")],
        ["PUT", "/home", "application/json"]
    );
    assert_eq!([&*first.target, &*first.body], ["/to/..%2Fa%3F%C3%A9%23/a/b%20c?line=2", r#"{"sum":10.50}"#]);
    assert_eq!(requests.iter().map(|request| request.header("idempotency-key")).collect::<BTreeSet<_>>().len(), 6);
    let step = sandbox.latest().unwrap().step("load").clone();
    let time = |key: &str| chrono::DateTime::parse_from_rfc3339(step[key].as_str().unwrap()).unwrap();
    assert!((time("ended_at") - time("started_at")).to_std().unwrap() >= Duration::from_millis(399));
    assert_eq!(litter(&sandbox), [""; 0]);
}

#[test]
fn what_each_answer_makes_of_an_item() {
    let status = |status| Reply::status(status, "because");
    let moved = |code| status(code).with("Location", "/new");
    let cut_off = Reply::Raw("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{".into());
    // The first answer; then how often the item goes out and how it ends, with `resend` and with `skip`.
    let cases = [
        (status(201), "1 written", "1 written"),
        (cut_off, "1 written", "1 written"),
        (moved(303), "1 written", "1 written"),
        (moved(307), "2 written", "2 written"),
        (moved(301), "1 failed", "1 failed"),
        (moved(302), "1 failed", "1 failed"),
        (status(401), "1 failed", "1 failed"),
        (status(403), "1 failed", "1 failed"),
        (status(404), "1 refused", "1 refused"),
        (status(422), "1 refused", "1 refused"),
        (status(408), "2 written", "2 written"),
        (status(429), "2 written", "2 written"),
        (status(503), "2 written", "2 written"),
        (status(500), "2 written", "1 in doubt"),
        (status(504), "2 written", "1 in doubt"),
        (Reply::dropped(), "2 written", "1 in doubt"),
        (Reply::Raw("nonsense\r\n\r\n".into()), "2 written", "1 in doubt"),
    ];
    each(cases, |(reply, with_resend, with_skip)| {
        for (policy, expected) in [("resend", with_resend), ("skip", with_skip)] {
            let (sandbox, server) = job(1, &format!("in_doubt: {policy}"), &[SKIP]);
            server.answer_in_turn([reply.clone(), Reply::ok("")]);
            Sandbox::finish(sandbox.command(&["run", "job.yaml"]));
            let end = match csv_records(&sandbox.read("bad.csv")).first().map(|reject| &reject[3]) {
                Some(error) if error.contains("in doubt") => "in doubt",
                Some(error) if error.ends_with("because") => "refused",
                _ if sandbox.exists("sent.csv") => "written",
                _ => "failed",
            };
            assert_eq!(format!("{} {end}", arrived(&server).len()), expected, "{policy}");
            assert!(end == "failed" || (sandbox.read("sent.csv") == numbers([1])) == (end == "written"));
        }
    });
}

#[test]
fn each_item_has_its_own_tries_and_the_restart_sends_the_one_that_failed() {
    let (sandbox, server) = job(4, "in_doubt: skip", &[]);
    let (busy, ok) = (Reply::status(503, ""), Reply::ok(""));
    let (twice, refused) = ([busy.clone(), busy.clone(), ok.clone()], Reply::status(422, "no such customer"));
    server.answer_in_turn([&twice[..], &twice, &[busy.clone(), busy.clone(), busy, refused, ok]].concat());
    let failed = sandbox.run(&[], 1);
    assert_mentions(failed.message(), &["in.csv, line 4", "503", "3 attempts"]);
    failed.assert_counts("load", "totals", &[("write", 2), ("retry", 6)]);
    assert_mentions(sandbox.restart(&[], 1).message(), &["in.csv, line 4", "no such customer"]);
    assert_mentions(&sandbox.cli(&["restart", "job", "--from", "load"], 6).stderr, &["sent requests", "--force"]);
    sandbox.restart(&[], 0);
    assert_eq!(arrived(&server), [1, 1, 1, 2, 2, 2, 3, 3, 3, 3, 3, 4]);
    assert_eq!(sandbox.read("sent.csv"), numbers(1..=4));
}

#[test]
fn a_timeout_is_in_doubt_and_a_refused_connection_is_not() {
    let (mut sandbox, server) = job(1, "in_doubt: skip, timeout: 60s", &[]);
    let (url, _port) = refusing_url();
    sandbox.env.push(("API".into(), url));
    assert_mentions(sandbox.run(&[], 1).message(), &["can't connect", "3 attempts"]);

    sandbox.env.pop();
    edit(&sandbox, "job.yaml", "60s", "1s");
    server.answer_in_turn([Reply::Silence, Reply::ok("")]);
    assert_mentions(sandbox.restart(&[], 1).message(), &["in doubt", "timed out after 1s"]);
    assert_mentions(sandbox.restart(&[], 1).message(), &["in doubt"]);
    assert_eq!(arrived(&server), [1]);
    edit(&sandbox, "job.yaml", "in_doubt: skip, timeout: 1s", "rate: 900, headers: {A: b}");
    sandbox.restart(&[], 0);
    assert_eq!(arrived(&server), [1, 1]);
}

#[test]
fn the_refusal_of_a_repeat_says_that_the_item_may_have_been_taken() {
    let (sandbox, server) = job(2, "", &[SKIP]);
    let refused = Reply::status(409, "exists");
    server.answer_in_turn([Reply::dropped(), refused.clone(), Reply::status(503, ""), refused]);
    sandbox.run(&[], 0);
    let rejects = csv_records(&sandbox.read("bad.csv"));
    assert_mentions(&rejects[0][3], &["409", "an earlier try is in doubt"]);
    assert!(rejects[1][3].ends_with("exists"), "{rejects:?}");
}

#[test]
fn nothing_goes_to_another_origin() {
    let ((sandbox, server), other) = (job(1, "", &[SKIP]), WebServer::start(&mut Sandbox::new()));
    server.answer_in_turn([Reply::status(307, "").with("Location", &other.url)]);
    assert_mentions(sandbox.run(&[], 1).message(), &["another origin"]);
    edit(&sandbox, "job.yaml", "/items", "${{ n }}");
    assert_mentions(sandbox.run(&[], 1).message(), &["only after the `/` that follows the host"]);
    assert!(other.requests().is_empty());
}

#[test]
fn what_cant_be_undone_together_is_refused_at_load() {
    let cases = [
        ("csv: {path: sent.csv}", "sql: {db: a.db, table: t}", "a `sql` writer"),
        ("csv: {path: sent.csv}", "http: {url: 'http://127.0.0.1/'}", "only one `http` writer"),
        ("size: 5", "atomic: true", "`atomic`"),
        ("method: POST", "method: GET", "POST, PUT"),
        ("method: POST", "in_doubt: guess", "resend or skip"),
        ("method: POST", "headers: {idempotency-key: a}", "of its own"),
        ("method: POST", "headers: {A: '${{ n }}'}", "no fields here"),
        ("${{ env.API }}", "127.0.0.1", "http://"),
    ];
    each(cases, |(old, new, advice)| {
        let (sandbox, _server) = job(1, "method: POST", &["size: 5"]);
        edit(&sandbox, "job.yaml", old, new);
        assert_mentions(&sandbox.cli(&["validate", "job.yaml"], 2).stderr, &["job.yaml:", advice]);
    });
}

#[test]
fn the_recipe_reminds_each_overdue_invoice_once() {
    let recipes = include_str!("../../docs/recipes.md");
    let job = recipes.split("```").find_map(|block| block.strip_prefix("yaml\nname: reminders\n")).unwrap();
    let mut sandbox = Sandbox::with_job(job);
    sandbox.env.push(("TOKEN".into(), "hush".into()));
    let server = WebServer::start(&mut sandbox);
    let invoice = |id, due, open| json!({"id": id, "customer": format!("c{id}"), "due": due, "open": open, "x": 0});
    server.answer(move |request| match (&*request.method, request.parameter("after")) {
        ("GET", None) => Reply::ok(json!({"data": [invoice(1, "2020-01-01", "9.50")], "meta": {"next": "b"}})),
        ("GET", _) => {
            Reply::ok(json!({"data": [invoice(2, "2020-01-01", "0"), invoice(3, "9999-01-01", "5"), invoice(4, "2020-01-01", "10")]}))
        }
        _ => Reply::status(if request.target.contains("c4") { 422 } else { 201 }, ""),
    });
    sandbox.run(&[], 0);
    sandbox.run(&[], 0);
    let posted = server.requests().into_iter().filter(|request| request.method == "POST").map(|request| request.target);
    assert_eq!(posted.collect::<Vec<_>>(), ["c1", "c4", "c4"].map(|who| format!("/customers/{who}/reminders")));
}
