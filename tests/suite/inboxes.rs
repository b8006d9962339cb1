//! Inboxes: each file goes through the step once, and then to the folder that it has earned.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs::{self, File},
    os::unix::ffi::OsStrExt,
    time::{Duration, SystemTime},
};

use crate::{
    cases::{each, edit, files_under, gzip, kill_at, litter, steps, steps_job},
    sandbox::{Execution, Sandbox, assert_mentions},
};

const FOLDERS: &str = "done: archive, bad: quarantine, duplicate: repeated";
const READ: &str = "read: {csv: {path: '${{ partition.path }}', types: {n: int}}}";
const WRITE: &str = "write: [{sql: {db: shop.db, table: t}}]";
const TABLE: &str = "CREATE TABLE t (n INTEGER CHECK (n <> 13))";

fn step(options: &str, body: &str) -> String {
    steps(&[&format!("{{id: each, partition: {{inbox: {{files: 'in/*', {options}}}, threads: 1}}, {body}}}")])
}

fn load(keys: &str) -> String {
    format!("chunk: {{{READ}, {WRITE}, {keys}}}")
}

fn inbox(options: &str, body: &str) -> Sandbox {
    let sandbox = Sandbox::with_job(&step(options, body));
    sandbox.sqlite("shop.db", TABLE);
    sandbox
}

/// A file that has long settled.
fn arrive(sandbox: &Sandbox, name: &str, content: impl AsRef<[u8]>) {
    sandbox.write("arriving", content);
    File::open(sandbox.path("arriving")).unwrap().set_modified(SystemTime::now() - Duration::from_secs(600)).unwrap();
    fs::create_dir_all(sandbox.path("in")).unwrap();
    fs::rename(sandbox.path("arriving"), sandbox.path("in").join(name)).unwrap();
}

fn loaded(sandbox: &Sandbox) -> String {
    sandbox.sqlite("shop.db", "SELECT n FROM t ORDER BY n").replace('\n', " ")
}

/// The files in the inbox and its folders.
fn places(sandbox: &Sandbox) -> String {
    let is_kept = |file: &String| file.contains('/') && !file.starts_with("state/");
    files_under(&sandbox.path("")).into_iter().filter(is_kept).collect::<Vec<_>>().join(" ")
}

/// The exit statuses of the inbox step, and of its partitions in name order.
fn outcomes(execution: &Execution) -> String {
    let own = execution.steps().iter().filter(|step| step["name"].as_str().unwrap().starts_with("each"));
    let by_name: BTreeMap<_, _> =
        own.map(|step| (step["name"].as_str(), step["exit_status"].as_str().unwrap())).collect();
    by_name.into_values().collect::<Vec<_>>().join(" ")
}

/// A good file, a bad one, a twin of each, and one whose name is taken by a file with the same content.
const MIXED: [(&str, &str); 5] = [
    ("a.csv", "n\n1\n2\n"),
    ("b.csv", "n\n3\nx\n"),
    ("c.csv", "n\n1\n2\n"),
    ("d.csv", "n\n3\nx\n"),
    ("e.csv", "n\n4\n"),
];
const SORTED: &str = "archive/a.csv archive/e.2.csv archive/e.csv quarantine/b.csv quarantine/b.csv.error.txt \
                      quarantine/d.csv quarantine/d.csv.error.txt repeated/c.csv";

fn kills() -> impl Iterator<Item = &'static str> {
    "inbox-held:1 plan-stored:1 row-claimed:1 verified:1 chunk-committed:1 row-forgotten:1 step-done:1 step-recorded:1 \
     inbox-named:1 move-linked:1 inbox-moved:1 inbox-rejecting:1 step-done:3 step-recorded:2 inbox-named:2 move-linked:2 \
     inbox-moved:2 step-recorded:3 move-linked:3 inbox-named:5 move-linked:5 inbox-moved:5"
        .split(' ')
}

#[test]
fn a_kill_at_any_point_changes_no_outcome() {
    each(kills(), |point| {
        let sandbox = inbox(FOLDERS, &load("atomic: true"));
        MIXED.iter().for_each(|(name, content)| arrive(&sandbox, name, content));
        sandbox.write("archive/e.csv", "n\n4\n");
        kill_at(&sandbox, &["run", "job.yaml"], point);
        assert_eq!(sandbox.restart(&[], 0).step("each")["exit_status"], "REJECTED");
        assert_eq!((&*loaded(&sandbox), &*places(&sandbox)), ("1 2 4", SORTED));
        assert_mentions(&sandbox.read("quarantine/b.csv.error.txt"), &["in/b.csv, line 3", "'x'"]);
        assert_eq!(sandbox.sqlite("state/repository.db", "SELECT count(*) FROM inbox_file"), "0");
        assert_eq!(outcomes(&sandbox.run(&[], 0)), "NO_DATA");
    });
}

#[test]
#[ignore = "needs MinIO and OpenSSH"]
#[cfg(feature = "network")]
fn on_stores_too_a_kill_changes_no_outcome() {
    use crate::store_servers::{KINDS, Store};
    each(KINDS, |kind| {
        let store = Store::start(kind);
        each(
            kills().enumerate().skip(8).step_by(2).chain([(1, "move-linked:1"), (3, "move-linked:2")]),
            |(at, point)| {
                let options = format!("settle: 0s, {}", FOLDERS.replace(": ", &format!(": @/{at}/")));
                let sandbox =
                    store.job(&step(&options, &load("atomic: true")).replace("in/*", &format!("@/{at}/in/*")));
                sandbox.sqlite("shop.db", TABLE);
                MIXED.iter().for_each(|(name, content)| store.put(&format!("{at}/in/{name}"), content));
                store.put(&format!("{at}/archive/e.csv"), "n\n4\n");
                kill_at(&sandbox, &["run", "job.yaml"], point);
                sandbox.restart(&[], 0);
                assert_eq!((&*loaded(&sandbox), &*store.names(&format!("{at}/")).join(" ")), ("1 2 4", SORTED));
            },
        );
    });
}

#[test]
fn remote_partitions_are_sorted_alike() {
    let sandbox =
        inbox(FOLDERS, &format!("chunk: {{{READ}, write: [{{csv: {{path: 'out/${{{{ partition.name }}}}'}}}}]}}"));
    edit(&sandbox, "job.yaml", "threads: 1", "threads: 3, remote: {command: [env]}");
    MIXED.iter().for_each(|(name, content)| arrive(&sandbox, name, content));
    assert_eq!(outcomes(&sandbox.run(&[], 0)), "REJECTED COMPLETED REJECTED DUPLICATE REJECTED COMPLETED");
    assert_eq!(files_under(&sandbox.path("out")), ["a.csv", "e.csv"]);
    assert_eq!(litter(&sandbox), [""; 0]);
}

#[test]
fn a_file_of_any_format_that_is_ill_formed_or_lacks_a_field_is_rejected() {
    let cut_short = gzip("n\n1\n")[..15].to_vec();
    let mut cases = vec![
        ("csv", "a.csv", b"m\n1\n".to_vec()),
        ("csv", "a.csv", b"n\n\"1\n2\n".to_vec()),
        ("csv", "a.csv", b"n,n\n1,2\n".to_vec()),
        ("csv", "a.csv", b"n\n1\n13\n".to_vec()),
        ("csv", "a.csv.gz", cut_short),
        ("csv", "a.zip", b"PK".to_vec()),
        ("json", "a.json", b"[{\"n\": 1}, {".to_vec()),
        ("xml", "a.xml", b"<a><i><n>1</n></i><i>".to_vec()),
        ("xlsx", "a.xlsx", b"n\n1\n".to_vec()),
    ];
    cases.extend(cfg!(feature = "parquet").then(|| ("parquet", "a.parquet", b"PAR1".to_vec())));
    each(cases, |(reader, name, content)| {
        let items = if reader == "xml" { ", items: i" } else { "" };
        let read = format!("read: {{{reader}: {{path: '${{{{ partition.path }}}}'{items}}}}}");
        let sandbox =
            inbox(FOLDERS, &format!("chunk: {{atomic: true, {read}, process: [{{filter: n IS NOT NULL}}], {WRITE}}}"));
        arrive(&sandbox, name, content);
        assert_eq!(outcomes(&sandbox.run(&[], 0)), "REJECTED REJECTED");
        assert_eq!(
            (places(&sandbox), &*loaded(&sandbox)),
            (format!("quarantine/{name} quarantine/{name}.error.txt"), "")
        );
    });
}

#[test]
fn a_file_stays_if_the_fault_is_not_its_own_or_rows_of_it_are_committed() {
    let other = "read: {csv: {path: other.csv, types: {n: int}}}, match: {n: n}";
    let bodies = [
        load(&format!("atomic: true, process: [{{lookup: {{{other}, take: [m]}}}}]")),
        load(&format!("atomic: true, process: [{{join: {{{other}, kind: left, take: [m]}}}}]")),
        load("atomic: true").replace("table: t", "table: missing"),
        load("atomic: true").replace("types:", "encoding: '${{ partition.stem }}', types:"),
        load("size: 1"),
        format!("flow_step: [{{id: a, {}}}, {{id: b, {}}}]", load("process: [{filter: n = 1}]"), load("atomic: true")),
    ];
    each(bodies, |body| {
        let sandbox = inbox(FOLDERS, &body);
        sandbox.write("other.csv", "n,m\nx,1\n");
        arrive(&sandbox, "a.csv", "n\n1\n13\n");
        assert_eq!((&*outcomes(&sandbox.run(&[], 1)), &*places(&sandbox)), ("FAILED FAILED", "in/a.csv"));
    });
}

#[test]
fn a_half_loaded_file_and_its_twins_wait_for_their_instance() {
    let sandbox = inbox(FOLDERS, &load("size: 1"));
    ["a.csv", "b.csv"].iter().for_each(|name| arrive(&sandbox, name, "n\n1\n13\n"));
    assert_mentions(sandbox.run(&[], 1).step("each:b.csv")["exit_message"].as_str().unwrap(), &["content of a.csv"]);
    arrive(&sandbox, "c.csv", "n\n1\n13\n");
    arrive(&sandbox, "d.csv", "n\n2\n");
    assert_eq!(outcomes(&sandbox.run(&[], 0)), "COMPLETED LEFT COMPLETED");
    assert_mentions(&sandbox.cli(&["logs", "job"], 0).stdout, &["in/a.csv is left to #1", "in/c.csv is left"]);
    sandbox.sqlite("shop.db", "CREATE TABLE u AS SELECT * FROM t; DROP TABLE t; ALTER TABLE u RENAME TO t");
    sandbox.cli(&["restart", "1"], 0);
    assert_eq!(outcomes(&sandbox.run(&[], 0)), "COMPLETED DUPLICATE");
    assert_eq!(loaded(&sandbox), "1 2 13");
    assert_eq!(places(&sandbox), "archive/a.csv archive/d.csv repeated/b.csv repeated/c.csv");
}

#[test]
fn a_file_is_free_again_once_its_instance_is_abandoned_and_its_name_once_it_has_moved() {
    let sandbox = inbox("done: archive", &load("atomic: true"));
    arrive(&sandbox, "a.csv", "n\n1\n");
    arrive(&sandbox, "b.csv", "n\nx\n");
    sandbox.run(&[], 1);
    arrive(&sandbox, "a.csv", "n\n1\n");
    arrive(&sandbox, "b.csv", "n\n2\n");
    assert_eq!(sandbox.run(&[], 0).names(), ["each", "each:a.csv"]);
    sandbox.cli(&["abandon", "1"], 0);
    sandbox.run(&[], 0);
    assert_eq!((&*loaded(&sandbox), &*places(&sandbox)), ("1 1 2", "archive/a.2.csv archive/a.csv archive/b.csv"));
}

#[test]
fn what_was_taken_is_remembered_through_a_purge_for_that_step_only() {
    let sandbox = inbox("done: archive", &load(""));
    arrive(&sandbox, "a.csv", "n\n1\n");
    sandbox.run(&[], 0);
    sandbox.cli(&["purge", "--older-than", "0s"], 0);
    edit(&sandbox, "job.yaml", "done: archive", FOLDERS);
    arrive(&sandbox, "b.csv", "n\n1\n");
    assert_mentions(sandbox.run(&[], 0).step("each:b.csv")["exit_message"].as_str().unwrap(), &["taken as a.csv"]);
    edit(&sandbox, "job.yaml", "id: each", "id: each2");
    arrive(&sandbox, "c.csv", "n\n1\n");
    sandbox.run(&[], 0);
    assert_eq!((&*loaded(&sandbox), &*places(&sandbox)), ("1 1", "archive/a.csv archive/c.csv repeated/b.csv"));
}

#[test]
fn a_file_that_is_overwritten_after_its_load_stays_for_the_next_run() {
    let gated = format!("flow_step: [{{id: load, {}}}, {{id: gate, run: test -e go}}]", load(""));
    let cases = [
        (load("atomic: true"), "chunk-committed:1"),
        (load(""), "files-finished:1"),
        (load(""), "row-forgotten:1"),
        (load(""), "inbox-named:1"),
        (gated, ""),
    ];
    each(cases, |(body, point)| {
        let sandbox = inbox(FOLDERS, &body);
        arrive(&sandbox, "a.csv", "n\n1\n");
        if point.is_empty() {
            drop(sandbox.run(&[], 1))
        } else {
            kill_at(&sandbox, &["run", "job.yaml"], point)
        }
        sandbox.write("go", "");
        arrive(&sandbox, "a.csv", "n\n2\n");
        if point == "files-finished:1" {
            return assert_mentions(sandbox.restart(&[], 1).message(), &["has changed"]);
        }
        sandbox.restart(&[], 0);
        assert_eq!((&*loaded(&sandbox), &*places(&sandbox)), ("1", "in/a.csv"));
        arrive(&sandbox, "b.csv", "n\n1\n");
        sandbox.run(&[], 0);
        assert_eq!((&*loaded(&sandbox), &*places(&sandbox)), ("1 2", "archive/a.csv repeated/b.csv"));
    });
}

#[test]
fn a_file_that_is_mended_before_the_restart_is_put_away() {
    let in_flow = format!("flow_step: [{{id: first, sleep: 0s}}, {{id: load, {}}}]", load("size: 1"));
    each([load("size: 1"), in_flow, "job: {file: child.yaml, params: {p: '${{ partition.path }}'}}".into()], |body| {
        let sandbox = inbox(&format!("{FOLDERS}, settle: 100ms"), &body);
        let child = load("size: 1").replace("partition.path", "params.p");
        sandbox.write("child.yaml", format!("name: child\nparams: {{p: }}\nsteps: [{{id: load, {child}}}]"));
        arrive(&sandbox, "a.csv", "n\n1\nx\n");
        sandbox.run(&[], 1);
        sandbox.write("in/a.csv", "n\n1\n");
        sandbox.restart(&[], 0);
        assert_eq!((&*loaded(&sandbox), &*places(&sandbox)), ("1", "archive/a.csv"));
    });
}

#[test]
fn a_file_that_is_still_arriving_is_left_also_when_that_begins_during_the_run() {
    let sandbox = inbox("done: archive, settle: 5m", "run: echo half > in/b.csv");
    ["a.csv", "b.csv"].iter().for_each(|name| arrive(&sandbox, name, name));
    sandbox.write("in/c.csv", "half");
    assert_eq!(outcomes(&sandbox.run(&[], 0)), "COMPLETED COMPLETED LEFT");
    assert_eq!(places(&sandbox), "archive/a.csv in/b.csv in/c.csv");

    sandbox.job("steps: [{id: await, wait_for: {files: in/*, settle: 5m}, timeout: 300ms}]");
    assert_mentions(sandbox.run(&[], 1).message(), &["timed out"]);
    arrive(&sandbox, "c.csv", "whole");
    sandbox.restart(&[], 0);
}

#[test]
fn a_move_that_fails_is_finished_by_the_restart_without_another_load() {
    let sandbox = inbox(FOLDERS, &load(""));
    sandbox.write("archive", "in the way");
    arrive(&sandbox, "a.csv", "n\n1\n");
    assert_eq!(sandbox.json(&["preview", "job.yaml", "each"], 0)[0]["n"], 1);
    assert_mentions(sandbox.run(&[], 1).message(), &["moving in/a.csv to archive"]);
    fs::remove_file(sandbox.path("archive")).unwrap();
    sandbox.restart(&[], 0);
    assert_eq!((&*loaded(&sandbox), &*places(&sandbox)), ("1", "archive/a.csv"));
}

#[test]
fn a_glob_passes_over_what_was_put_away_and_namesakes_take_turns() {
    let sandbox = inbox("done: in/done, settle: 0s", &load(""));
    edit(&sandbox, "job.yaml", "in/*", "in/**/*.csv");
    sandbox.write("in/1/a.csv", "n\n1\n");
    sandbox.write("in/2/a.csv", "n\n2\n");
    assert_eq!(
        [(); 3].map(|()| outcomes(&sandbox.run(&[], 0))),
        ["COMPLETED COMPLETED", "COMPLETED COMPLETED", "NO_DATA"]
    );
    assert_eq!((&*loaded(&sandbox), &*places(&sandbox)), ("1 2", "in/done/a.2.csv in/done/a.csv"));
}

#[test]
fn an_inbox_that_cannot_work_is_refused() {
    assert_mentions(inbox("done: ./in", "sleep: 0s").run(&[], 1).message(), &["`done` is the inbox itself"]);
    let inner = "{id: b, partition: {inbox: {files: in/*, done: d}}, sleep: 0s}";
    let sandbox = steps_job(&[&format!(
        "{{id: a, partition: {{list: [{{name: a}}], remote: {{command: [env]}}}}, flow_step: [{inner}]}}"
    )]);
    assert_mentions(&sandbox.cli(&["validate", "job.yaml"], 2).stderr, &["inside a remote partition"]);
}

#[test]
fn a_folder_that_changes_between_runs_must_lie_outside_the_glob() {
    let sandbox = inbox("done: 'in/done/${{ job.execution_id }}'", &load(""));
    edit(&sandbox, "job.yaml", "in/*", "in/**/*.csv");
    arrive(&sandbox, "a.csv", "n\n1\n");
    assert_mentions(sandbox.run(&[], 1).message(), &["`done` changes from run to run"]);
    edit(&sandbox, "job.yaml", "in/**/*.csv", "in/*.csv");
    sandbox.restart(&[], 0);
    assert_eq!(outcomes(&sandbox.run(&[], 0)), "NO_DATA");
    assert_eq!((&*loaded(&sandbox), &*places(&sandbox)), ("1", "in/done/2/a.csv"));
}

#[test]
fn a_run_says_why_it_loads_nothing_unless_the_inbox_is_empty() {
    let sandbox = inbox(&format!("{FOLDERS}, settle: 5m"), &load(""));
    let said = || sandbox.cli(&["run", "job.yaml"], 0).stderr;
    assert_mentions(&said(), &["warning", "the inbox's folder in is not there"]);
    sandbox.write("in/a.csv", "n\n");
    assert_mentions(&said(), &["warning", "in/a.csv is left until it has been unchanged for 5m"]);
    arrive(&sandbox, "a.csv", "n\nx\n");
    assert_mentions(&said(), &["warning", "a.csv is rejected", "line 2", "'x'"]);
    assert!(!said().contains("warning"));
    edit(&sandbox, "job.yaml", "in/*", "in/");
    assert_mentions(&said(), &["warning", "write in/*"]);
    edit(&sandbox, "job.yaml", "'in/'", "'in/**'");
    assert_mentions(&said(), &["warning", "write in/**/*"]);
}

#[test]
#[ignore = "needs MinIO and OpenSSH"]
#[cfg(feature = "network")]
fn on_stores_too_a_run_says_why_it_loads_nothing() {
    use crate::store_servers::{KINDS, Kind, Store};
    each(KINDS, |kind| {
        let store = Store::start(kind);
        store.put("in/a.csv", "n\n1\n");
        let said =
            |files| store.job(&step(FOLDERS, &load("")).replace("in/*", files)).cli(&["run", "job.yaml"], 0).stderr;
        for folder in ["@/in", "@/in/"] {
            assert_mentions(&said(folder), &["warning", &format!("write {}/in/* for the files", store.url)]);
        }
        assert!(!said("@/in/*.json").contains("warning"));
        assert_eq!(said("@/inn/*").contains("/inn is not there"), kind == Kind::Sftp);
        let reader = store.job(&steps(&["{id: s, chunk: {read: {csv: {path: '@/in'}}, write: [{csv: {path: o}}]}}"]));
        assert_mentions(reader.run(&[], 1).message(), &["/in is a folder"]);
    });
}

#[test]
#[ignore = "needs MinIO and OpenSSH"]
#[cfg(feature = "network")]
fn a_file_is_taken_once_however_its_folder_on_a_server_is_spelt() {
    use crate::store_servers::{Kind, Store};
    let store = Store::start(Kind::Sftp);
    let without_user = format!("sftp://{}", store.url.split_once('@').unwrap().1);
    let local = &without_user[without_user.match_indices('/').nth(2).unwrap().0..];
    each([&*without_user, local, "@/../files"].into_iter().enumerate(), |(at, top)| {
        store.put(&format!("{at}/a.csv"), "n\n1\n");
        let job = |files: &str, done: &str| {
            let step = step(&format!("settle: 0s, done: '{top}/{at}{done}'"), &load(""));
            let sandbox = store.job(&step.replace("'in/*'", &format!("'@/{at}/{files}'")));
            sandbox.sqlite("shop.db", TABLE);
            sandbox
        };
        assert_mentions(job("*", "").run(&[], 1).message(), &["`done` is the inbox itself"]);
        let sandbox = job("**/*", "/done");
        sandbox.run(&[], 0);
        assert_eq!(outcomes(&sandbox.run(&[], 0)), "NO_DATA");
        assert_eq!((&*loaded(&sandbox), &*store.names(&format!("{at}/")).join(" ")), ("1", "done/a.csv"));
    });
}

#[test]
fn no_other_file_is_read_for_one_that_is_gone() {
    let sandbox = inbox(FOLDERS, &load(""));
    arrive(&sandbox, "a[1].csv", "n\n1\n");
    kill_at(&sandbox, &["run", "job.yaml"], "plan-stored:1");
    fs::remove_file(sandbox.path("in/a[1].csv")).unwrap();
    arrive(&sandbox, "a1.csv", "n\n2\n");
    assert_mentions(sandbox.restart(&[], 1).message(), &["in/a[1].csv is gone"]);
    assert_eq!(loaded(&sandbox), "");
}

#[test]
fn a_name_that_is_not_utf8_is_left_and_holds_up_no_other_file() {
    let sandbox = inbox(FOLDERS, &load(""));
    arrive(&sandbox, "a.csv", "n\n1\n");
    arrive(&sandbox, "b.csv", "n\n2\n");
    let odd = sandbox.path("in").join(OsStr::from_bytes(b"M\xe4rz.csv"));
    fs::rename(sandbox.path("in/b.csv"), &odd).unwrap();
    assert_mentions(&sandbox.cli(&["run", "job.yaml"], 0).stderr, &["rz.csv is left", "not UTF-8"]);
    assert_eq!((&*loaded(&sandbox), odd.exists()), ("1", true));
}
