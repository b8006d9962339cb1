//! Files behind a URL, and what S3 is asked, against a scripted server.

#![cfg(feature = "network")]

use crate::{
    cases::{chunk, chunk_job, each, edit, gzip, steps},
    sandbox::{Sandbox, assert_mentions},
    web_server::{Reply, Request, WebServer},
};

const READ: &str = "read: {csv: {path: '${{ env.API }}/in.csv'}}";
const WRITE: &str = "write: [{jsonl: {path: out.jsonl}}]";
const RETRY: &str = "    retry: {limit: 2, backoff: 1ms}\n";

/// As a server does that knows ranges and tags.
fn ranged(content: &[u8], request: &Request) -> Reply {
    let start =
        request.header("range").strip_prefix("bytes=").map(|range| range.trim_end_matches('-').parse().unwrap());
    let reply = match start {
        Some(start) => Reply::Whole(206, String::new(), content[start..].into())
            .with("Content-Range", &format!("bytes {start}-{}/{}", content.len() - 1, content.len())),
        None => Reply::Whole(200, String::new(), content.into()),
    };
    reply.with("ETag", &format!("\"{:x}\"", xxhash_rust::xxh3::xxh3_64(content)))
}

fn cut_off(whole: &str, sent: usize, headers: &str) -> Reply {
    Reply::Raw(format!("HTTP/1.1 200 OK\r\n{headers}Content-Length: {}\r\n\r\n{}", whole.len(), &whole[..sent]))
}

#[test]
fn restarts_go_on_from_an_offset_in_any_encoding_and_can_still_check_a_new_version() {
    let rows = |row: fn(usize) -> String| (0..9000).map(row).collect::<String>();
    let csv = "n,text\n".to_string() + &rows(|n| format!("{n},{}\n", "ソé".repeat(30)));
    let encoded = |encoding: &'static encoding_rs::Encoding| encoding.encode(&csv).0.into_owned();
    let json =
        format!("[{}{{\"n\":\"end\"}}]", rows(|n| format!("{{\"n\":\"{n}\",\"text\":\"{}\"}},", "ソ".repeat(40))));
    let cases = [
        ("csv: {footer_lines: 2, ", ["\u{feff}", &csv].concat().into_bytes(), true),
        ("csv: {encoding: gb18030, ", encoded(encoding_rs::GB18030), true),
        ("csv: {encoding: windows-1252, ", encoded(encoding_rs::UTF_8), true),
        ("json: {", json.into_bytes(), true),
        (
            "fixed_width: {record_length: 99, columns: {n: 1-9, text: 10-99}, ",
            rows(|n| format!("{n:<99}")).into_bytes(),
            true,
        ),
        ("csv: {encoding: utf-16le, ", csv.encode_utf16().flat_map(u16::to_le_bytes).collect(), false),
    ];
    each(0..cases.len(), |case| {
        let (reader, content, can_jump) = cases[case].clone();
        let read = format!("read: {{{reader}path: '${{{{ env.API }}}}/in'}}}}");
        let mut sandbox = chunk_job(&[&read, "process: [{validate: {gate: n != '4000'}}]", WRITE, "size: 700"]);
        let (server, served) = (WebServer::start(&mut sandbox), content.clone());
        server.answer(move |request| ranged(&served, request));
        sandbox.run(&[], 1);
        edit(&sandbox, "job.yaml", "4000", "8000");
        sandbox.restart(&[], 1);
        assert_eq!(server.requests().iter().any(|request| !request.header("range").is_empty()), can_jump);

        server.answer(move |_| Reply::Whole(200, String::new(), content.clone()));
        edit(&sandbox, "job.yaml", "8000", "none");
        sandbox.restart(&[], 0);
        let restarted = sandbox.read("out.jsonl");
        sandbox.run(&[], 0);
        assert!(sandbox.read("out.jsonl") == restarted && restarted.lines().count() > 8990);
    });
}

#[test]
fn an_answer_that_is_cut_off_is_never_taken_for_the_whole_file() {
    let whole = "{\"a\":1}\n{\"a\":2,\"b\":3}\n";
    let mut sandbox = Sandbox::with_job(&(chunk(&[&READ.replace("csv:", "jsonl:"), WRITE]) + RETRY));
    let server = WebServer::start(&mut sandbox);
    server.answer(move |_| cut_off(whole, 8, ""));
    let failed = sandbox.run(&[], 1);
    assert_eq!((failed.step("load")["error_kind"].as_str(), sandbox.exists("out.jsonl")), (Some("transient"), false));
    failed.assert_counts("load", "totals", &[("retry", 2), ("write", 0)]);

    each(["", "ETag: \"1\"\r\n"], |tag| {
        server.answer_in_turn([Reply::ok(whole), cut_off(whole, 3, tag), cut_off(whole, whole.len(), tag)]);
        sandbox.run(&[], 0).assert_counts("load", "totals", &[("retry", 1)]);
        assert_eq!(sandbox.read("out.jsonl"), "{\"a\":1,\"b\":null}\n{\"a\":2,\"b\":3}\n");

        server.answer_in_turn([cut_off(whole, 8, tag), Reply::ok(whole.replace('1', "7"))]);
        assert_mentions(sandbox.run(&[], 1).message(), &["changed while it was being read"]);
    });
}

#[test]
fn a_url_is_no_glob_and_its_login_and_query_stay_out_of_the_output() {
    let mut sandbox = Sandbox::new();
    let server = WebServer::start(&mut sandbox);
    let url = server.url.replace("//", "//ann:tulip@");
    sandbox.job(&chunk(&[
        &format!("read: {{csv: {{path: '{url}/a*.csv.gz?key=1'}}}}"),
        "process: [{set: {f: source.file}}]",
        WRITE,
    ]));
    server.answer_in_turn([
        Reply::status(302, "").with("Location", "/b"),
        Reply::Whole(200, String::new(), gzip("n\n1\n")),
    ]);
    sandbox.run(&[], 0);
    assert_eq!(sandbox.read("out.jsonl"), format!("{{\"n\":\"1\",\"f\":\"{}/a*.csv.gz\"}}\n", server.url));
    assert_eq!(server.requests()[1].header("authorization"), "Basic YW5uOnR1bGlw");
    assert_eq!(server.take_targets(), ["/a*.csv.gz?key=1", "/b"]);
}

#[test]
fn an_error_names_the_file_once_and_without_its_query() {
    let files = [("csv", "in.csv"), ("csv", "in.zip"), ("xml", "in.xml"), ("xlsx", "in.xlsx")];
    each(files, |(reader, name)| {
        let items = if reader == "xml" { "items: a/b, " } else { "" };
        let read = format!("read: {{{reader}: {{{items}path: '${{{{ env.API }}}}/{name}?key=tulip'}}}}");
        let mut sandbox = chunk_job(&[&read, WRITE]);
        let server = WebServer::start(&mut sandbox);
        each([Reply::status(404, "gone"), Reply::dropped(), cut_off("n\n1\n", 2, "")], |reply| {
            server.answer_in_turn([reply]);
            let failed = sandbox.run(&[], 1);
            let message = failed.message();
            assert!(message.matches(name).count() == 1 && !message.contains("tulip"), "{message}");
        });
    });
}

#[test]
fn a_url_that_has_lost_a_slash_does_not_become_a_local_folder() {
    each(["s3:/bucket/out.csv", "sftp:/ann:tulip@host/out.csv", "HTTPS:/host/out.csv"], |path| {
        let sandbox = chunk_job(&["read: {range: {from: 1, to: 1}}", &format!("write: [{{csv: {{path: '{path}'}}}}]")]);
        let failed = sandbox.run(&[], 1);
        assert!(failed.message().contains("one slash") && !failed.message().contains("tulip"), "{failed:?}");
        assert!(!sandbox.exists(path.split('/').next().unwrap()));
    });
}

#[test]
fn what_a_web_server_cannot_give_fails_at_once() {
    let mut sandbox = Sandbox::with_job(&(chunk(&[READ, WRITE]) + RETRY));
    let (other, server) = (WebServer::start(&mut sandbox), WebServer::start(&mut sandbox));
    let cases = [
        (Reply::status(404, "gone"), "404"),
        (Reply::status(302, "").with("Location", &other.url), "another origin"),
        (Reply::ok("n\n").with("Content-Encoding", "br"), "packs it with br"),
    ];
    each(cases, |(reply, words)| {
        server.answer_in_turn([reply]);
        assert_mentions(sandbox.run(&[], 1).message(), &[words]);
        assert_eq!((server.take_targets().len(), other.requests().len()), (1, 0));
    });
    for body in ["wait_for: '@/a'", "chunk: {read: {range: {from: 1, to: 1}}, write: [{csv: {path: '@/a'}}]}"] {
        sandbox.job(&steps(&[&format!("{{id: a, {}}}", body.replace('@', &server.url))]));
        assert_mentions(sandbox.run(&[], 1).message(), &["can only be a reader's `path`"]);
    }
}

/// A job that writes to a scripted S3, without credentials. The other server stands for the metadata service.
fn without_credentials() -> (Sandbox, WebServer, WebServer) {
    let mut sandbox = chunk_job(&[
        "read: {range: {from: 1, to: 1}}",
        "write: [{csv: {path: 's3://b/1.csv'}}, {csv: {path: 's3://b/2.csv'}}]",
    ]);
    let (s3, metadata) = (WebServer::start(&mut sandbox), WebServer::start(&mut sandbox));
    let unset =
        ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_EC2_METADATA_DISABLED", "BATCH_TUI_INSTANCE_CREDENTIALS"];
    let set =
        [("AWS_ENDPOINT_URL", &*s3.url), ("AWS_EC2_METADATA_SERVICE_ENDPOINT", &metadata.url), ("AWS_REGION", "r-1")];
    let variables = unset.map(|name| (name, "")).into_iter().chain(set);
    sandbox.env.extend(variables.map(|(name, value)| (name.to_string(), value.to_string())));
    (sandbox, s3, metadata)
}

#[test]
fn without_credentials_nothing_is_contacted() {
    let (mut sandbox, s3, metadata) = without_credentials();
    assert_mentions(sandbox.run(&[], 1).message(), &["AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY are not set"]);
    sandbox.env.push(("AWS_ACCESS_KEY_ID".into(), "dummy".into()));
    assert_mentions(sandbox.run(&[], 1).message(), &["credentials: AWS_SECRET_ACCESS_KEY is not set"]);
    assert_eq!((s3.requests().len(), metadata.requests().len()), (0, 0));
}

#[test]
fn the_credentials_of_an_instance_are_used_on_request_and_renewed_when_they_expire() {
    each([("2999-01-01T00:00:00Z", 3), ("2020-01-01T00:00:00Z", 6)], |(expiry, questions)| {
        let (mut sandbox, s3, metadata) = without_credentials();
        sandbox.env.push(("BATCH_TUI_INSTANCE_CREDENTIALS".into(), "1".into()));
        metadata.answer(move |request| match (&*request.target, request.header("x-aws-ec2-metadata-token")) {
            ("/latest/api/token", _) if request.method == "PUT" => Reply::ok("session"),
            ("/latest/meta-data/iam/security-credentials/", "session") => Reply::ok("loader\n"),
            ("/latest/meta-data/iam/security-credentials/loader", "session") => Reply::ok(
                serde_json::json!({"AccessKeyId": "dummy", "SecretAccessKey": "s", "Token": "t", "Expiration": expiry}),
            ),
            _ => Reply::status(401, ""),
        });
        sandbox.run(&[], 0);
        let put = &s3.requests()[1];
        assert_eq!((&*put.target, &*put.body, put.header("x-amz-security-token")), ("/b/2.csv", "n\n1\n", "t"));
        assert_mentions(put.header("authorization"), &["Credential=dummy/", "/r-1/s3/"]);
        assert_eq!(metadata.requests().len(), questions);
    });
}
