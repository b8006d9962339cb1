//! Files on a real MinIO and a real OpenSSH.

#![cfg(feature = "network")]

use std::{fs, os::unix::fs::PermissionsExt};

use rustix::process::Signal;

use crate::{
    cases::{chunk, each, edit, gzip, kill_at, litter, signal, steps},
    sandbox::{Sandbox, assert_mentions, until},
    store_servers::{KINDS, Kind, Line, SECRET, Store, contents},
};

const MB: usize = 1 << 20;
const RETRY: &str = "\n    retry: {limit: 2, backoff: 1ms}";

/// A CSV file with 1,000 bytes in a row.
fn wide(rows: usize) -> String {
    (0..rows).fold("id,note\n".into(), |text, id| text + &format!("{id:05},{}\n", format!("{id:03}")[..3].repeat(331)))
}

fn copy(from: &str, to: &str, more: &str) -> String {
    let (read, write) = (format!("read: {{csv: {{path: '{from}'}}}}"), format!("write: [{{csv: {{path: '{to}'}}}}]"));
    chunk(&[&read, &write, "size: 100", more])
}

fn move_job(options: &str) -> String {
    steps(&[&format!("{{id: away, move: {{{options}}}}}")])
}

/// Every kind of path and of file, in the folder `@/`.
const EVERYTHING: &str = r#"
params: {names: {type: path, default: "@/names.csv.gz"}}
steps:
  - {id: await, wait_for: "@/in/*.csv", timeout: 60s}
  - id: all
    chunk:
      read: {csv: {path: "@/in/**/*.csv", types: {n: int}}}
      process: [{lookup: {read: {csv: {path: "${{ params.names }}", types: {n: int}}}, match: {n: n}, take: [name]}}]
      write:
        - xlsx: {path: "@/made/all.xlsx"}
        - jsonl: {path: "@/made/all.jsonl.zst"}
        - csv: {path: "@/out/by/${{ file.key }}/n.csv", split: {by: name}}
      skip: {limit: 1, rejects: rejects.csv}
  - {id: book, workbook: {path: "@/made/book.xlsx", sheets: {All: {jsonl: {path: "@/made/all.jsonl.zst"}}}}}
  - {id: sheets, chunk: {read: {xlsx: {path: "@/made/*.xlsx"}}, write: [{csv: {path: "@/out/sheets.csv"}}]}}
  - {id: zips, chunk: {read: {csv: {path: "@/?.zip"}}, write: [{csv: {path: "@/out/zips.csv"}}]}}
  - id: each
    partition: {files: "@/in/*.csv", remote: {command: [env]}}
    chunk: {read: {csv: {path: "${{ partition.path }}"}}, write: [{json: {path: "@/out/${{ partition.stem }}.json"}}]}
  - {id: put-away, move: {from: "@/in/*.csv", to: "@/out/done"}}
"#;

fn zip_of(text: &str) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    archive.start_file("in.csv", zip::write::SimpleFileOptions::default()).unwrap();
    std::io::Write::write_all(&mut archive, text.as_bytes()).unwrap();
    archive.finish().unwrap().into_inner()
}

#[test]
#[ignore = "needs MinIO and OpenSSH"]
fn every_kind_of_path_gives_what_a_local_one_does() {
    let inputs = [
        ("in/a[1].csv", "n\n1\n2\n".into()),
        ("in/b 1+1%20é&.csv", "n\n3\nx\n".into()),
        ("in/.hidden.csv", "n\n8\n".into()),
        ("in/deep/er/c.csv", "n\n1\n".into()),
        ("names.csv.gz", gzip("n,name\n1,one\n2,two\n3,three\n")),
        ("1.zip", zip_of("n\n1\n")),
        ("2.zip", zip_of("n\n2\n")),
        ("out/zips.csv", "old".into()),
    ];
    let local = Sandbox::with_job(&EVERYTHING.replace("@/", ""));
    inputs.iter().for_each(|(name, content)| local.write(name, content));
    local.run(&[], 0);
    each(KINDS, |kind| {
        let store = Store::start(kind);
        inputs.iter().for_each(|(name, content)| store.put(name, content));
        let sandbox = store.job(EVERYTHING);
        assert_eq!(sandbox.json(&["preview", "job.yaml", "all", "--limit", "1"], 0)[0]["name"], "one");
        sandbox.run(&[], 0);
        assert_eq!(store.files("out/"), contents(&local.path("out")));
        assert_eq!(store.names("in/"), [".hidden.csv", "deep/er/c.csv"]);
        assert_mentions(&sandbox.read("rejects.csv"), &[&format!("{}/in/b 1+1%20é&.csv,3,", store.url)]);
        assert_eq!(litter(&sandbox), [""; 0]);
    });
}

#[test]
#[ignore = "needs MinIO and OpenSSH"]
#[cfg(feature = "parquet")]
fn parquet_goes_there_and_back() {
    each(KINDS, |kind| {
        let store = Store::start(kind);
        let sandbox = store.job(&steps(&[
            "{id: out, chunk: {read: {range: {from: 1, to: 3}}, write: [{parquet: {path: '@/n.parquet'}}]}}",
            "{id: back, chunk: {read: {parquet: {path: '@/n.parquet'}}, write: [{csv: {path: out.csv}}]}}",
        ]));
        sandbox.run(&[], 0);
        assert_eq!(sandbox.read("out.csv"), "n\n1\n2\n3\n");
    });
}

#[test]
#[ignore = "needs MinIO and OpenSSH"]
fn a_kill_at_any_point_of_an_upload_shows_nothing_and_is_mended() {
    let content = wide(17_500);
    each(KINDS, |kind| {
        let store = Store::start(kind);
        let points = "files-finished:1 publishing:1 part-uploaded:1 uploaded:1 renamed:1 renamed:2 row-forgotten:1";
        each(points.split(' '), |point| {
            store.put("out.csv", "old");
            let sandbox = store.job(&copy("in.csv", "@/out.csv", "skip: {limit: 1, rejects: '@/rejects.csv'}"));
            sandbox.write("in.csv", &content);
            kill_at(&sandbox, &["run", "job.yaml"], point);
            assert!(["old", &content].contains(&&*store.files("")["out.csv"]), "half of it is visible");
            sandbox.restart(&[], 0).assert_counts("load", "totals", &[("write", 17_500)]);
            assert_eq!(store.names(""), ["out.csv", "rejects.csv"]);
            assert!(store.files("")["out.csv"] == content);
            assert!(kind == Kind::Sftp || store.keys("uploads").is_empty(), "parts are left");
            assert_eq!(litter(&sandbox), [""; 0]);
        });
    });
}

#[test]
#[ignore = "needs MinIO and OpenSSH"]
fn a_restart_fetches_only_the_rest_unless_the_file_was_replaced() {
    let content = wide(24_000);
    each(KINDS, |kind| {
        let store = Store::start(kind);
        ["in/1.csv", "in/2.csv"].iter().for_each(|name| store.put(name, wide(2000)));
        store.put("in/3.csv", &content);
        let sandbox = store.job(&copy("@/in/*.csv", "out.csv", "process: [{validate: {gate: id != '20000'}}]"));
        sandbox.run(&[], 1);
        store.set_line(Line::default());
        edit(&sandbox, "job.yaml", "20000", "23000");
        sandbox.restart(&[], 1).assert_counts("load", "totals", &[("write", 27_000)]);
        assert!(store.bytes_down() < 15 * MB, "{} bytes were fetched", store.bytes_down());

        edit(&sandbox, "job.yaml", "23000", "none");
        for changed_id in ["\n00001,", "\n22000,"] {
            store.put("in/3.csv", content.replace(changed_id, "\n99999,"));
            assert_mentions(sandbox.restart(&[], 1).message(), &["3.csv", "has changed"]);
        }
        store.put("in/3.csv", content.replace("\n23999,", "\n99999,"));
        sandbox.restart(&[], 0);
        let expected = wide(2000) + &wide(2000)[8..] + &content[8..].replace("\n23999,", "\n99999,");
        assert!(sandbox.read("out.csv") == expected);
    });
}

#[test]
#[ignore = "needs MinIO and OpenSSH"]
fn a_cut_connection_is_transient_in_either_direction() {
    let content = wide(17_500);
    each(KINDS, |kind| {
        let store = Store::start(kind);
        store.put("in.csv", &content);
        let cuts = [(Some(5 * MB), None), (None, Some(5 * MB))];
        each(cuts, |(cut_down_at, cut_up_at)| {
            let job = copy("@/in.csv", "@/out.csv", "");
            store.set_line(Line { cut_down_at, cut_up_at, ..Line::default() });
            let sandbox = store.job(&job);
            assert_eq!(sandbox.run(&[], 1).step("load")["error_kind"], "transient");
            sandbox.restart(&[], 0);
            assert!(store.files("")["out.csv"] == content);

            store.put("out.csv", "old");
            store.set_line(Line { cut_down_at, cut_up_at, ..Line::default() });
            store.job(&(job + RETRY)).run(&[], 0).assert_counts("load", "totals", &[("write", 17_500), ("retry", 1)]);
            assert!(store.files("")["out.csv"] == content);
            assert_eq!(store.names(""), ["in.csv", "out.csv"]);
        });
    });
}

#[test]
#[ignore = "needs MinIO and OpenSSH"]
fn a_stalled_read_obeys_a_stop_and_a_killed_server_loses_nothing() {
    let content = wide(12_000);
    each(KINDS, |kind| {
        let mut store = Store::start(kind);
        store.put("in.csv", &content);
        let sandbox = store.job(&copy("@/in.csv", "out.csv", ""));
        let has_written = |least: u64| {
            sandbox.await_step("load", |step| {
                step["status"] == "STARTED" && step["metrics"]["write_count"].as_u64() >= Some(least)
            })
        };
        store.set_line(Line { hold_down_at: Some(2 * MB), ..Line::default() });
        let mut process = sandbox.spawn(&["run", "job.yaml"]);
        has_written(1000);
        signal(&process, Signal::TERM);
        process.exit_code();
        assert_eq!(sandbox.latest().unwrap().0["status"], "STOPPED");

        store.set_line(Line { hold_down_at: Some(9 * MB), ..Line::default() });
        let mut process = sandbox.spawn(&["restart", "job"]);
        has_written(1);
        until("the line to be held", || (store.bytes_down() >= 9 * MB).then_some(()));
        store.kill();
        assert_eq!(process.exit_code(), Some(1));
        assert_eq!(sandbox.restart(&[], 1).step("load")["error_kind"], "transient");
        store.set_line(Line::default());
        store.revive();
        sandbox.restart(&[], 0);
        assert!(sandbox.read("out.csv") == content);
    });
}

#[test]
#[ignore = "needs MinIO and OpenSSH"]
fn a_move_between_any_two_places_survives_a_kill_and_overwrites_nothing() {
    let (bucket, server) = (Store::start(Kind::S3), Store::start(Kind::Sftp));
    let mut sandbox = bucket.job("");
    server.admit(&mut sandbox);
    let (s3, sftp) = (&bucket.url, &server.url);
    let route = ["1", "S3/2", "S3/3", "SFTP/4", "SFTP/5", "6", "SFTP/7", "S3/8", "9"];
    let places = || [contents(&sandbox.path("files")), bucket.files(""), server.files("")].into_iter().flatten();
    let place = |stop: &str| {
        if stop.len() == 1 { format!("files/{stop}") } else { stop.replace("S3", s3).replace("SFTP", sftp) }
    };
    sandbox.write("files/1/1.csv", "mine");
    for hop in route.windows(2) {
        let [from, to] = [hop[0], hop[1]].map(|stop| &stop[stop.len() - 1..]);
        sandbox.job(&move_job(&format!("from: '{}/{from}.csv', to: '{}', as: {to}.csv", place(hop[0]), place(hop[1]))));
        kill_at(&sandbox, &["run", "job.yaml"], "move-linked:1");
        sandbox.restart(&[], 0);
        assert_eq!(places().collect::<Vec<_>>(), [(format!("{to}/{to}.csv"), "mine".to_string())], "{hop:?}");
    }
    for store in [&bucket, &server] {
        store.put("9.csv", "them");
        sandbox.job(&move_job(&format!("from: files/9/9.csv, to: '{}'", store.url)));
        assert_mentions(sandbox.run(&[], 1).message(), &["would overwrite"]);
        assert_eq!((&*sandbox.read("files/9/9.csv"), &*store.files("")["9.csv"]), ("mine", "them"));
    }
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_file_that_is_reached_in_two_ways_is_not_taken_for_its_own_copy() {
    let server = Store::start(Kind::Sftp);
    server.put("a.csv", "only");
    server.job(&move_job(&format!("from: '@/a.csv', to: {:?}", server.home.path("files")))).run(&[], 0);
    assert_eq!(server.files("").into_iter().collect::<Vec<_>>(), [("a.csv".into(), "only".into())]);
}

#[test]
#[ignore = "needs MinIO"]
fn a_listing_goes_past_a_thousand_keys() {
    let store = Store::start(Kind::S3);
    (0..1050).for_each(|n| {
        store.put(&format!("in/{n:04}.{}", if n % 100 == 49 { "csv" } else { "txt" }), format!("n\n{n}\n"))
    });
    let sandbox = store.job(&copy("@/in/*.csv", "out.csv", ""));
    sandbox.run(&[], 0);
    assert_eq!(sandbox.read("out.csv"), "n\n49\n149\n249\n349\n449\n549\n649\n749\n849\n949\n1049\n");
}

#[test]
#[ignore = "needs MinIO"]
fn an_upload_whose_last_answer_is_lost_has_still_gone_through() {
    let (store, content) = (Store::start(Kind::S3), wide(17_500));
    each([copy("in.csv", "@/in.csv", ""), steps(&["id: load\n    move: {from: in.csv, to: '@/moved'}"])], |job| {
        let sandbox = store.job(&(job + RETRY));
        sandbox.write("in.csv", &content);
        store.set_line(Line { loses_answer_to: Some("<CompleteMultipartUpload>"), ..Line::default() });
        sandbox.run(&[], 0).assert_counts("load", "totals", &[("retry", 1)]);
    });
    assert!(store.files("").into_values().eq([content.clone(), content]));
}

#[test]
#[ignore = "needs MinIO"]
fn what_s3_refuses_is_told_with_its_reason() {
    let store = Store::start(Kind::S3);
    let wrong_key = copy("in.csv", "@/out.csv", "") + "\n    env: {AWS_SECRET_ACCESS_KEY: wrong}";
    let cases = [
        (steps(&["{id: load, wait_for: 's3://other/a.csv'}"]), "NoSuchBucket"),
        (copy("@/a.csv", "out.csv", ""), "no such file: s3://store/a.csv"),
        (copy("in.csv", "@/", ""), "names no file"),
        (wrong_key + RETRY, "check AWS_ACCESS_KEY_ID"),
    ];
    each(cases, |(job, words)| {
        let sandbox = store.job(&job);
        sandbox.write("in.csv", "n\n1\n");
        let failed = sandbox.run(&[], 1);
        assert_mentions(failed.message(), &[words]);
        failed.assert_counts("load", "totals", &[("retry", 0)]);
    });
}

#[test]
#[ignore = "needs MinIO and OpenSSH"]
fn skipped_records_are_resubmitted_there_and_replace_no_input() {
    each(KINDS, |kind| {
        let store = Store::start(kind);
        store.put("in/1.csv", "id\r\na\r\nb\r\n");
        let keys = "process: [{validate: {odd: id != 'b'}}]\n      skip: {limit: 1, resubmit: '@/again.csv'}";
        store.job(&copy("@/in/*.csv", "out.csv", keys)).run(&[], 0);
        assert_eq!(store.files("")["again.csv"], "id\r\nb\r\n");
        for clash in ["resubmit: '@/in/again.csv'", "rejects: '@/in/1.csv'"] {
            let sandbox = store.job(&copy("@/in/*.csv", "out.csv", &format!("skip: {{limit: 1, {clash}}}")));
            assert_mentions(sandbox.run(&[], 1).message(), &["is also this step's input"]);
        }
    });
}

#[test]
#[ignore = "needs MinIO and OpenSSH"]
fn the_rejects_so_far_are_shown_after_a_failure() {
    each(KINDS, |kind| {
        let store = Store::start(kind);
        let keys = "process: [{validate: {odd: id != '00007' and id != '00150'}}]\n      skip: {limit: 1, rejects: '@/bad.csv'}";
        let sandbox = store.job(&copy("in.csv", "@/out.csv", keys));
        sandbox.write("in.csv", wide(200));
        sandbox.run(&[], 1);
        assert_eq!(store.names(""), ["bad.csv"]);
        assert_mentions(&store.files("")["bad.csv"], &["00007"]);
        sandbox.cli(&["abandon", "job"], 0);
        assert_eq!(litter(&sandbox), [""; 0]);
    });
}

#[test]
#[ignore = "needs OpenSSH"]
fn an_unknown_host_key_or_a_refused_login_fails_without_a_retry() {
    let store = Store::start(Kind::Sftp);
    let sandbox = store.job(&(copy("@/in.csv", "out.csv", "") + RETRY));
    for (file, words) in [("user.pub", "refuses the login"), ("known_hosts", "host key is unknown")] {
        store.home.write(file, "");
        let failed = sandbox.run(&[], 1);
        assert_mentions(failed.message(), &[words]);
        failed.assert_counts("load", "totals", &[("retry", 0)]);
    }
    assert_eq!(store.home.read("known_hosts"), "");
}

/// A real login by password would need an account, so a script stands for `ssh`, and asks as it does.
#[test]
#[ignore = "needs OpenSSH"]
fn a_password_reaches_only_ssh_and_may_change_before_a_restart() {
    each(["", "-P posix-rename,fsync,fstat"], |denied| {
        let mut sandbox = Sandbox::new();
        let root = format!("sftp://ann:${{{{ env.PASSWORD }}}}@127.0.0.1{}", sandbox.path("far").display());
        sandbox.job(&copy(
            "in.csv",
            &format!("{root}/out.csv"),
            &format!("skip: {{limit: 1, rejects: '{root}/bad.csv'}}"),
        ));
        sandbox.write("in.csv", "n\n1\n");
        sandbox.write("far/out.csv", "old");
        fs::set_permissions(sandbox.path("far/out.csv"), fs::Permissions::from_mode(0o664)).unwrap();
        let script = format!(
            "echo \"$@\" > arguments\n[ \"$($SSH_ASKPASS \"ann's password: \")\" = '{SECRET}/!' ] && ! $SSH_ASKPASS 'sure (yes/no)?' ||\n\
             {{ echo Permission denied >&2; exit 255; }}\nexec /usr/lib/openssh/sftp-server {denied}"
        );
        sandbox.write("ssh.sh", script);
        sandbox.env = vec![("BATCH_TUI_SSH".into(), "sh ssh.sh".into()), ("PASSWORD".into(), "expired-tulip".into())];
        assert_mentions(sandbox.run(&[], 1).message(), &["refuses the login"]);
        sandbox.env.push(("PASSWORD".into(), format!("{SECRET}%2F!")));
        sandbox.restart(&[], 0);
        assert_eq!(contents(&sandbox.path("far")).keys().collect::<Vec<_>>(), ["bad.csv", "out.csv"]);
        let mode = sandbox.path("far/out.csv").metadata().unwrap().permissions().mode() & 0o777;
        assert_eq!((&*sandbox.read("far/out.csv"), mode), ("n\n1\n", 0o664));
        let kept = contents(&sandbox.path("state")).into_values().collect::<String>() + &sandbox.read("arguments");
        assert!(!kept.contains(SECRET) && !kept.contains("tulip"));
    });
}
