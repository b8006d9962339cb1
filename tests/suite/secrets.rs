//! Secrets stay out of all that is stored or shown, and change nothing that is read back.

use std::fs;

use crate::{
    cases::{each, files_under, hidden_files, steps, trail},
    sandbox::{Sandbox, assert_mentions},
};

const NAMES_SECRET: &str = "env: {P: '${{ secrets.PW }}'}";

fn job_with_secret(yaml: &str, secret: &str) -> Sandbox {
    let mut sandbox = Sandbox::with_job(&yaml.replace("NAMES_SECRET", NAMES_SECRET));
    set_secret(&mut sandbox, secret);
    sandbox
}

fn set_secret(sandbox: &mut Sandbox, secret: &str) {
    sandbox.env = vec![("PW".into(), secret.into())];
}

/// Neither the history's commands nor any file of the repository gives it away.
#[track_caller]
fn assert_hidden(sandbox: &Sandbox, secret: &str) {
    for command in [&["show", "job"][..], &["show", "job", "--json"], &["logs", "job"], &["skips", "job"], &["list"]] {
        let finished = sandbox.cli(command, 0);
        assert!(!(finished.stdout + &finished.stderr).contains(secret), "{command:?}");
    }
    for file in files_under(&sandbox.path("state")) {
        let bytes = fs::read(sandbox.path("state").join(&file)).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains(secret), "{file}");
    }
}

/// Fails half-way through keys, and into a file, whose names hold the secret `tulip`.
fn half_done_export() -> Sandbox {
    let sandbox = job_with_secret(
        "params: {bad: {type: int}}
steps:
  - id: load
    NAMES_SECRET
    chunk:
      size: 1
      read: {sql: {db: in.db, query: SELECT * FROM t, key: k}}
      process: [{validate: {gate: n != params.bad}}, {select: [n]}]
      write: [{csv: {path: \"${{ lower('TULIP') }}.csv\"}}, {sql: {db: out.db, table: t, create: true}}]",
        "tulip",
    );
    sandbox
        .sqlite("in.db", "CREATE TABLE t AS SELECT value AS n, 'tulip-' || value AS k FROM json_each('[1,2,3,4,5]')");
    sandbox.run(&["bad=3"], 1);
    sandbox
}

#[test]
fn a_new_value_of_a_secret_moves_no_key_and_no_path() {
    let mut sandbox = half_done_export();
    assert_hidden(&sandbox, "tulip");
    assert_eq!(sandbox.sqlite("out.db", "SELECT instr(state, 'tulip') FROM batch_tui_checkpoint"), "0");
    set_secret(&mut sandbox, "zebra");
    sandbox.restart(&["bad=4"], 1);
    assert_hidden(&sandbox, "tulip");
    sandbox.restart(&["bad=0"], 0);
    assert_eq!(sandbox.read("tulip.csv"), "n\n1\n2\n3\n4\n5\n");
    assert_eq!(sandbox.sqlite("out.db", "SELECT group_concat(n) FROM t"), "1,2,3,4,5");
    assert_eq!(hidden_files(&sandbox), [""; 0]);
}

#[test]
fn without_its_key_a_checkpoint_is_refused_and_kept() {
    let sandbox = half_done_export();
    let key = fs::read(sandbox.path("state/repository.db-key")).unwrap();
    fs::remove_file(sandbox.path("state/repository.db-key")).unwrap();
    assert_mentions(sandbox.restart(&["bad=0"], 1).message(), &["PW", "-key file"]);
    let with_line_break = [&key[..], b"\n"].concat();
    sandbox.write("state/repository.db-key", &with_line_break);
    assert_mentions(&sandbox.cli(&["restart", "job", "bad=0"], 1).stderr, &["too long for a key"]);
    assert_eq!(fs::read(sandbox.path("state/repository.db-key")).unwrap(), with_line_break);
    sandbox.write("state/repository.db-key", key);
    sandbox.restart(&["bad=0"], 0);
    assert_eq!(sandbox.read("tulip.csv"), "n\n1\n2\n3\n4\n5\n");
}

#[test]
fn abandoning_removes_files_whose_names_hold_a_secret() {
    let mut sandbox = half_done_export();
    sandbox.env.clear();
    sandbox.cli(&["abandon", "job"], 0);
    assert_eq!(hidden_files(&sandbox), [""; 0]);
}

#[test]
fn a_new_value_of_a_secret_moves_no_watermark() {
    let mut sandbox = job_with_secret(
        &steps(&[
            "{id: a, env: {SINCE: \"${{ coalesce(previous.context.mark, '') }}\"}, run: 'echo $SINCE > since'}",
            "{id: b, NAMES_SECRET, set: {mark: \"lower('TULIP-') || job.execution_id\"}, promote: [mark]}",
        ]),
        "tulip",
    );
    sandbox.run(&[], 0);
    set_secret(&mut sandbox, "zebra");
    sandbox.run(&[], 0);
    assert_eq!(sandbox.read("since"), "tulip-1\n");
    assert_hidden(&sandbox, "tulip");
}

#[test]
fn masking_an_exit_status_changes_no_transition() {
    let child = "name: child\nsteps: [{id: c, sleep: 0s, next: {end: NO_DATA}}]";
    each(["run: exit 3, exit_status_for: {3: NO_DATA}", "job: {file: child.yaml}"], |body| {
        let first = format!("{{id: a, NAMES_SECRET, {body}, on: {{NO_DATA: b, '*': fail}}}}");
        let yaml = steps(&[&first, "{id: b, assert: params.go, next: {end: NO_DATA}}"]);
        let sandbox =
            job_with_secret(&format!("params: {{go: {{type: bool}}}}\nexit_code_for: {{NO_DATA: 10}}\n{yaml}"), "DATA");
        sandbox.write("child.yaml", child);
        let failed = sandbox.run(&["go=no"], 1);
        assert_eq!((trail(&failed).as_str(), failed.step("a")["exit_status"].as_str()), ("a b!", Some("NO_***")));
        assert_eq!(sandbox.restart(&["go=yes"], 10).outcome(), "COMPLETED/NO_***");
    });
}

#[test]
fn partitions_named_by_secrets_are_recorded_masked_and_restart_whole() {
    each(["", ", remote: {command: [env]}"], |remote| {
        let list = "[{name: '${{ secrets.PW }}'}, {name: '${{ secrets.OTHER }}'}, {name: '${{ env.URL }}'}]";
        let step = format!(
            "{{id: a, partition: {{list: {list}, threads: 1{remote}}}, env: {{NAME: '${{{{ partition.name }}}}'}},
              run: 'test -e go -o ! -e seen; echo $NAME >> seen'}}"
        );
        let mut sandbox = job_with_secret(&steps(&[&step]), "tulip");
        let others = [("OTHER".to_string(), "orchid".to_string()), ("URL".into(), "ftp://u:daisy@h".into())];
        sandbox.env.extend(others.clone());
        assert_eq!(trail(&sandbox.run(&[], 1)), "a! a:*** a:***#2! a:ftp://u:***@h!");
        set_secret(&mut sandbox, "zebra");
        sandbox.env.extend(others);
        sandbox.write("go", "");
        assert_eq!(trail(&sandbox.restart(&[], 0)), "a a:***#2 a:ftp://u:***@h");
        assert_eq!(sandbox.read("seen"), "tulip\norchid\nftp://u:daisy@h\n");
        ["tulip", "orchid", "daisy"].iter().for_each(|secret| assert_hidden(&sandbox, secret));
    });
}

#[test]
fn a_secret_as_a_context_key_is_hidden_and_comes_back() {
    let sandbox = job_with_secret(
        &steps(&[
            "{id: a, NAMES_SECRET, run: 'echo $P=1 >> $BATCH_OUTPUT; test -e go', promote: ['${{ secrets.PW }}']}",
        ]),
        "tulip",
    );
    sandbox.run(&[], 1);
    sandbox.write("go", "");
    assert_eq!(sandbox.restart(&[], 0).0["context"], serde_json::json!({"***": "1"}));
    assert_hidden(&sandbox, "tulip");
}

#[test]
fn a_value_that_holds_a_secret_needs_that_secret_again() {
    let mut sandbox = job_with_secret(
        &steps(&[
            "{id: a, set: {header: \"'Bearer ' || secrets.PW\"}}",
            "{id: b, env: {H: '${{ steps.a.context.header }}'}, run: 'test -e go; echo $H > seen'}",
        ]),
        "tulip",
    );
    sandbox.run(&[], 1);
    sandbox.write("go", "");
    sandbox.env.clear();
    assert_mentions(sandbox.restart(&[], 1).message(), &["PW", "not set"]);
    set_secret(&mut sandbox, "tulip");
    sandbox.restart(&[], 0);
    assert_eq!(sandbox.read("seen"), "Bearer tulip\n");
}

#[test]
fn the_password_of_any_url_is_hidden_and_never_used_masked() {
    each(["mysql://u:tulip@h/db", "postgres://u:two tulips@h/db", "a+b://h/db?x=1&password=tulip bulb"], |url| {
        let sandbox = Sandbox::with_job(&format!(
            "params: {{url: }}\n{}",
            steps(&[
                "{id: a, set: {url: params.url}, promote: [url]}",
                "{id: b, env: {A: '${{ params.url }}', B: '${{ context.url }}'}, run: 'echo $A; test -e go; echo $A $B > seen'}",
            ])
        ));
        let given = format!("url={url}");
        sandbox.run(&[&given], 1);
        sandbox.write("go", "");
        assert_mentions(&sandbox.cli(&["restart", "job"], 2).stderr, &["url=... again"]);
        sandbox.restart(&[&given], 0);
        assert_eq!(sandbox.read("seen"), format!("{url} {url}\n"));
        assert_hidden(&sandbox, "tulip");
    });
}

#[test]
fn the_stored_copy_of_a_job_never_runs_with_a_masked_password() {
    let (gate, uses) = ("{id: gate, run: test -e go}", "{id: uses, run: 'echo ftp://u:tulip@h >> seen'}");
    let by_default = "{id: uses, env: {U: '${{ params.u }}'}, run: 'echo $U >> seen'}";
    let cases = [
        (steps(&[uses, gate]), 0),
        (steps(&[gate, uses]), 1),
        (steps(&[gate, &format!("{{id: f, flow_step: [{uses}]}}")]), 1),
        (format!("listeners: {{after: 'echo ftp://u:tulip@h >> seen'}}\n{}", steps(&[gate])), 1),
        (format!("params: {{u: {{default: 'ftp://u:tulip@h'}}}}\n{}", steps(&[gate, by_default])), 2),
    ];
    each(cases, |(yaml, code)| {
        let sandbox = Sandbox::with_job(&yaml);
        sandbox.write("seen", "");
        sandbox.run(&[], 1);
        sandbox.write("go", "");
        fs::remove_file(sandbox.path("job.yaml")).unwrap();
        let restarted = sandbox.cli(&["restart", "job"], code);
        assert!(code == 0 || restarted.stderr.contains("password"), "{}", restarted.stderr);
        assert!(!sandbox.read("seen").contains("***"));
        assert_hidden(&sandbox, "tulip");
    });
}

#[test]
fn a_scripts_result_is_sealed_in_its_database_and_comes_back() {
    let script = "CREATE TABLE t (n); SELECT 'Bearer ' || :pw AS header";
    let first = format!("{{id: a, sql: {{db: out.db, script: \"{script}\", bind: {{pw: secrets.PW}}}}}}");
    let second = "{id: b, env: {H: '${{ steps.a.context.header }}'}, run: 'echo $H > seen'}";
    let mut sandbox = job_with_secret(&steps(&[&first, second]), "tulip");
    sandbox.env.push(("BATCH_TUI_CRASH_AT".into(), "script-committed:1".into()));
    Sandbox::finish(sandbox.command(&["run", "job.yaml"]));
    assert_eq!(sandbox.sqlite("out.db", "SELECT instr(state, 'tulip') FROM batch_tui_checkpoint"), "0");
    set_secret(&mut sandbox, "zebra");
    sandbox.restart(&[], 0);
    assert_eq!(sandbox.read("seen"), "Bearer tulip\n");
}
