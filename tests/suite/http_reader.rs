//! The `http` reader, against a scripted server.

#![cfg(feature = "network")]

use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    cases::{each, edit, gzip, kill_at, signal},
    sandbox::{Sandbox, assert_mentions},
    web_server::{Reply, Request, WebServer, refusing_url},
};

fn job(options: &str, more: &str) -> Sandbox {
    Sandbox::with_job(&format!(
        r#"
        steps:
          - id: load
            retry: {{limit: 2, backoff: 1ms}}
            chunk:
              read: {{http: {{url: "${{{{ env.API }}}}/v1/items", {options}}}}}
              write: [{{csv: {{path: out.csv}}}}]
              {more}"#
    ))
}

fn served(options: &str, more: &str) -> (Sandbox, WebServer) {
    let mut sandbox = job(options, more);
    let server = WebServer::start(&mut sandbox);
    (sandbox, server)
}

fn items(numbers: impl IntoIterator<Item = u64>) -> Value {
    numbers.into_iter().map(|n| json!({"n": n})).collect()
}

fn output(numbers: impl IntoIterator<Item = u64>) -> String {
    numbers.into_iter().fold("n\n".into(), |text, n| format!("{text}{n}\n"))
}

/// Four pages of ten, by the cursor `at`.
fn ten_a_page(request: &Request) -> Reply {
    let page: u64 = request.parameter("at").map_or(0, |at| at.parse().unwrap());
    Reply::ok(json!({"data": items(page * 10..page * 10 + 10), "next": (page < 3).then_some(page + 1)}))
}

const BY_CURSOR: &str = "items: data, pages: {cursor: next, param: at}";

#[test]
fn a_request_and_its_exact_values() {
    let (mut sandbox, server) = served(
        "query: {q: 'a&b =é'}, headers: {X-Key: '${{ secrets.KEY }}'}, items: result.0.rows, types: {day: date}",
        "skip: {limit: 1, rejects: bad.csv}",
    );
    sandbox.env.push(("KEY".into(), "hush".into()));
    let rows = r#"{"day": "1.3.2026", "sum": 12345678901234567.80}, 7, {"day": null, "tags": [1, 2.50]}"#;
    let body = gzip(&format!("\u{feff}{{\"result\": [{{\"rows\": [{rows}]}}]}}"));
    server.answer_in_turn([Reply::Whole(200, String::new(), body).with("Content-Encoding", "gzip")]);
    sandbox.run(&[], 0);
    assert_eq!(sandbox.read("out.csv"), "day,sum,tags\n2026-03-01,12345678901234567.80,\n,,\"[1,2.50]\"\n");
    assert_mentions(&sandbox.read("bad.csv"), &[&format!("{}/v1/items,2,read,", server.url), "not a JSON object"]);
    assert_eq!(server.requests()[0].header("x-key"), "hush");
    assert_eq!(server.take_targets(), ["/v1/items?q=a%26b%20%3D%C3%A9"]);
    assert_eq!(sandbox.json(&["preview", "job.yaml", "load"], 0).as_array().unwrap().len(), 2);
}

#[test]
fn every_kind_of_paging() {
    let linked = "/v1/items?k=v /v1/items?p=2 /v1/more /v2/last";
    let cases = [
        ("link_header", linked),
        ("{url: next}", linked),
        (
            "{cursor: meta.after, param: at}",
            "/v1/items?k=v /v1/items?k=v&at=a%2B%3D /v1/items?k=v&at=0 /v1/items?k=v&at=z",
        ),
        ("{offset: k}", "/v1/items?k=0 /v1/items?k=2 /v1/items?k=3"),
        ("{number: at}", "/v1/items?k=v&at=1 /v1/items?k=v&at=2 /v1/items?k=v&at=3"),
        ("{number: k, start: 0}", "/v1/items?k=0 /v1/items?k=1 /v1/items?k=2"),
    ];
    each(cases, |(pages, targets)| {
        let (sandbox, server) = served(&format!("query: {{k: v}}, items: data, pages: {pages}"), "");
        let page = |numbers: &[u64], next: &str, after: Value| {
            let reply = Reply::ok(json!({"data": items(numbers.to_vec()), "next": next, "meta": {"after": after}}));
            let reply = reply.with("Link", "</v1/items>; rel=\"first\"");
            if next.is_empty() { reply } else { reply.with("Link", &format!("<{next}>; rel=\"next\"")) }
        };
        server.answer_in_turn([
            page(&[1, 2], "?p=2", json!("a+=")),
            page(&[3], "more", json!(0)),
            page(&[], &format!("{}/v2/last", server.url), json!("z")),
            page(&[4], "", Value::Null),
        ]);
        sandbox.run(&[], 0);
        assert_eq!(server.take_targets().join(" "), targets);
        assert_eq!(sandbox.read("out.csv"), output(1..=targets.split(' ').count() as u64));
    });
}

#[test]
fn a_first_page_that_is_wrongly_taken_for_the_last_gets_a_warning() {
    let page = |meta: Value| Reply::ok(json!({"data": [{"n": 1, "next": "an item's own"}], "meta": meta}));
    let misspelt = "pages: {cursor: meta.nxt, param: at}";
    let cases = [
        (misspelt, page(json!({"next": "a"})), Some("`meta.next`")),
        ("", page(json!({"hasMore": true})), Some("`meta.hasMore`")),
        ("", page(json!({})).with("Link", "</2>; rel=next"), Some("its Link header")),
        (misspelt, page(json!({"next": null, "has_more": false, "next_invoice": 7})), None),
    ];
    each(cases, |(pages, reply, sign)| {
        let (sandbox, server) = served(&format!("items: data, {pages}"), "");
        server.answer_in_turn([reply]);
        let said = sandbox.cli(&["run", "job.yaml"], 0).stderr;
        let warning = said.split_once("only one page is read, but ").and_then(|(_, rest)| rest.split(" says").next());
        assert_eq!(warning, sign, "{said}");
    });
}

#[test]
fn the_fields_are_those_of_the_first_records_on_any_page_and_after_a_restart() {
    let (sandbox, server) = served("pages: {number: at}", "size: 1\n              process: [{validate: {no: n != 3}}]");
    server.answer(|request| match request.parameter("at") {
        Some("1") => Reply::ok(json!([{"n": 1, "early": "a"}])),
        Some("2") => Reply::ok(json!([{"n": 2, "late": "b"}, {"n": 3}])),
        _ => Reply::status(204, ""),
    });
    sandbox.run(&[], 1);
    edit(&sandbox, "job.yaml", "n != 3", "n != 0");
    server.take_targets();
    sandbox.restart(&[], 0);
    assert_eq!(sandbox.read("out.csv"), "n,early,late\n1,a,\n2,,b\n3,,\n");
    assert_eq!(server.take_targets(), ["/v1/items?at=2", "/v1/items?at=3"]);
}

#[test]
fn paging_that_goes_wrong_fails_the_step_and_its_restart() {
    let other = WebServer::start(&mut Sandbox::new());
    let page = |n: u64, next: Value| Reply::ok(json!({"data": items([n]), "next": next}));
    let cases = [
        ("{cursor: next, param: at}", vec![page(1, json!("a")), page(2, json!("a"))], "has come before"),
        ("{url: next}", vec![page(1, json!("b")), page(2, json!("items"))], "has come before"),
        ("{number: at}", vec![page(1, Value::Null)], "this page has come before"),
        ("{offset: at}", vec![page(1, Value::Null), Reply::ok(r#"{"error":"quota"}"#)], "no array at `data`"),
        ("{offset: at}", vec![Reply::ok(r#"{"data":null}"#)], "no array at `data`"),
        ("{offset: at}", vec![Reply::ok("<html>")], "not JSON"),
        ("{cursor: next, param: at}", vec![page(1, json!(true))], "`next` is true"),
        ("{url: next}", vec![page(1, json!(other.url))], "another origin"),
        ("link_header", vec![Reply::status(302, "").with("Location", &other.url)], "another origin"),
        ("link_header", vec![Reply::status(307, "").with("Location", "/again")], "over 10 redirects"),
    ];
    each(cases, |(pages, replies, cause)| {
        let (sandbox, server) = served(&format!("items: data, columns: [n], pages: {pages}"), "size: 1");
        server.answer_in_turn(replies);
        let failed = sandbox.run(&[], 1);
        let again = sandbox.restart(&[], 1);
        [failed.message(), again.message()].iter().for_each(|message| assert_mentions(message, &[cause]));
        again.assert_counts("load", "metrics", &[("write", 0)]);
    });
    assert!(other.requests().is_empty());
}

#[test]
fn a_redirect_within_the_origin_is_followed_with_its_credentials() {
    let (mut sandbox, server) = served("items: data, pages: {url: next}", "");
    sandbox.env.push(("API".into(), server.url.replace("://", "://ann:hunter2@")));
    server.answer_in_turn([
        Reply::status(301, "").with("Location", "/v2/items/"),
        Reply::ok(json!({"data": items([1]), "next": "2"})),
        Reply::status(404, ""),
    ]);
    assert_mentions(sandbox.run(&[], 1).message(), &["ann:***@", "/v2/items/2: 404"]);
    assert!(server.requests().iter().all(|request| request.header("authorization") == "Basic YW5uOmh1bnRlcjI="));
}

#[test]
fn each_request_has_its_own_tries() {
    let head = "HTTP/1.1 200 OK\r\n";
    let faults = [
        [Reply::status(408, ""), Reply::status(429, "")],
        [Reply::status(500, ""), Reply::status(503, "")],
        [Reply::dropped(), Reply::Raw(format!("{head}Content-Length: 99\r\n\r\n[{{\"n\": 0}}]"))],
        [
            Reply::Raw(format!("{head}\r\n[{{\"n\": 0}}")),
            Reply::Raw(format!("{head}Transfer-Encoding: chunked\r\n\r\n2\r\n[]\r\n")),
        ],
    ];
    each(["", "columns: [n],"], |columns| {
        let (sandbox, server) = served(&format!("{columns} pages: {{number: at}}"), "");
        let pages = (1..).zip(faults.clone()).flat_map(|(n, faults)| faults.into_iter().chain([Reply::ok(items([n]))]));
        server.answer_in_turn(pages.chain([Reply::ok("[]")]).collect::<Vec<_>>());
        sandbox.run(&[], 0).assert_counts("load", "totals", &[("write", 4), ("retry", 8)]);
        assert_eq!(sandbox.read("out.csv"), output(1..=4));
    });
}

#[test]
fn errors_say_what_the_server_said() {
    let cases = [
        (Reply::status(401, ""), 1, "401 Unauthorized"),
        (Reply::status(403, ""), 1, "403 Forbidden"),
        (Reply::status(404, format!("no such\n\x1bledger {}", "x ".repeat(999))), 1, "404 Not Found: no such ledger x"),
        (Reply::status(502, ""), 3, "502 Bad Gateway (gave up after 3 attempts)"),
        (Reply::status(429, "").with("Retry-After", "86400"), 1, "asks for a pause of 1day"),
    ];
    each(cases, |(reply, tries, cause)| {
        let (mut sandbox, server) = served("query: {key: '${{ secrets.KEY }}'}", "skip: {limit: 9}");
        sandbox.env.push(("KEY".into(), "hush+hush".into()));
        server.answer_in_turn([reply]);
        let failed = sandbox.run(&[], 1);
        assert_mentions(failed.message(), &["GET http://127.0.0.1", "?key=***", cause]);
        assert!(failed.message().len() < 500);
        assert_eq!(server.requests().len(), tries);
    });
}

#[test]
fn a_silent_server_times_out_and_a_closed_port_is_tried_again() {
    let (mut sandbox, server) = served("timeout: 50ms", "");
    server.answer(|_| Reply::Silence);
    assert_mentions(sandbox.run(&[], 1).message(), &["timed out after 50ms", "3 attempts"]);
    let (url, _port) = refusing_url();
    sandbox.env.push(("API".into(), url));
    edit(&sandbox, "job.yaml", "50ms", "60s");
    assert_mentions(sandbox.run(&[], 1).message(), &["can't connect", "3 attempts"]);
}

#[test]
fn retry_after_is_obeyed_as_a_number_and_as_a_date() {
    let (sandbox, server) = served("", "");
    let by_date = Reply::status(503, "").with("Date", "Sun, 06 Nov 1994 08:49:37 GMT");
    let by_date = by_date.with("Retry-After", "Sunday, 06-Nov-94 08:49:38 GMT");
    server.answer_in_turn([Reply::status(429, "").with("Retry-After", "1"), by_date, Reply::ok("[]")]);
    sandbox.run(&[], 0);
    assert!(server.requests().windows(2).all(|pair| pair[1].at - pair[0].at >= Duration::from_secs(1)));
}

#[test]
fn a_stop_ends_any_wait_and_the_restart_asks_for_that_page() {
    each([Reply::Silence, Reply::status(429, "").with("Retry-After", "3000")], |reply| {
        let (sandbox, server) =
            served(&format!("{BY_CURSOR}, columns: [n], timeout: 1h, headers: {{A: b}}"), "size: 5");
        server.answer(
            move |request| if request.parameter("at") == Some("2") { reply.clone() } else { ten_a_page(request) },
        );
        let mut process = sandbox.spawn(&["run", "job.yaml"]);
        sandbox.await_step("load", |step| step["totals"]["write_count"] == 20);
        server.await_requests(3);
        signal(&process, Signal::TERM);
        process.exit_code();
        assert_eq!(sandbox.latest().unwrap().outcome(), "STOPPED/STOPPED");

        server.answer(ten_a_page);
        server.take_targets();
        edit(&sandbox, "job.yaml", "timeout: 1h, headers: {A: b}", "rate: 900, headers: {B: c}");
        sandbox.restart(&[], 0);
        assert_eq!(server.take_targets(), ["/v1/items?at=2", "/v1/items?at=3"]);
        assert_eq!(sandbox.read("out.csv"), output(0..40));
    });
}

#[test]
fn a_restart_notices_what_has_changed() {
    let (sandbox, server) = served(BY_CURSOR, "size: 4\n              process: [{validate: {no: n != 26}}]");
    server.answer(ten_a_page);
    sandbox.run(&[], 1).assert_counts("load", "totals", &[("write", 24)]);
    edit(&sandbox, "job.yaml", "items: data", "query: {a: b}, items: data");
    assert_mentions(sandbox.restart(&[], 1).message(), &["the reader has changed"]);
    edit(&sandbox, "job.yaml", "query: {a: b}, ", "");
    server.answer_in_turn([Reply::ok(json!({"data": items(20..23)}))]);
    assert_mentions(sandbox.restart(&[], 1).message(), &["the page has changed"]);
    server.answer_in_turn([Reply::ok(json!({"data": items(21..26)}))]);
    assert_mentions(&sandbox.cli(&["restart", "job"], 0).stderr, &["read before the restart have changed"]);
}

#[test]
fn kills_between_any_chunks_lose_and_double_nothing() {
    let (sandbox, server) = served(BY_CURSOR, "size: 5\n              process: [{throttle: 999999}]");
    edit(&sandbox, "job.yaml", "csv: {path: out.csv}", "sql: {db: out.db, table: t, create: true}");
    server.answer(ten_a_page);
    kill_at(&sandbox, &["run", "job.yaml"], "chunk-committed:1");
    for point in ["rows-uncommitted:2", "chunk-committed:1"].repeat(3) {
        kill_at(&sandbox, &["restart", "job"], point);
    }
    sandbox.restart(&[], 0);
    assert_eq!(format!("n\n{}\n", sandbox.sqlite("out.db", "SELECT n FROM t")), output(0..40));
}

#[test]
fn a_certificate_must_be_trusted_and_fit_the_host() {
    let mut sandbox = job(BY_CURSOR, "");
    let server = WebServer::start_with_tls(&mut sandbox);
    server.answer(ten_a_page);
    let untrusted = sandbox.run(&[], 1);
    assert_mentions(untrusted.message(), &["certificate", "SSL_CERT_FILE"]);
    untrusted.assert_counts("load", "totals", &[("retry", 0)]);

    sandbox.env.push(("SSL_CERT_FILE".into(), sandbox.path("server.pem").display().to_string()));
    sandbox.env.push(("API".into(), server.url.replace("127.0.0.1", "localhost")));
    assert_mentions(sandbox.run(&[], 1).message(), &["certificate", "localhost"]);
    assert!(server.requests().is_empty());

    sandbox.env.pop();
    sandbox.run(&[], 0);
    assert_eq!(sandbox.read("out.csv"), output(0..40));
}

#[test]
fn mistakes_are_found_at_load() {
    let cases = [
        ("pages: links", "link_header"),
        ("pages: {cursor: next}", "{cursor: PATH, param: NAME}"),
        ("pages: {ofset: at}", "offset"),
        ("headers: {'X Key': a}", "`headers`"),
        ("rate: 0", "above 0"),
    ];
    each(cases, |(options, advice)| {
        assert_mentions(&job(options, "").cli(&["validate", "job.yaml"], 2).stderr, &["job.yaml:", advice]);
    });
}
