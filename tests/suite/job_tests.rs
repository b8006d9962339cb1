//! `test`: a job's own tests tell what differs, and touch nothing real.

use serde_json::Value;

use crate::sandbox::{Sandbox, assert_mentions};

/// Each test's message; empty for one that has passed.
fn messages(sandbox: &Sandbox, code: i32) -> Vec<String> {
    let message = |result: &Value| {
        assert_eq!(result["passed"], result["message"].is_null());
        result["message"].as_str().unwrap_or_default().to_string()
    };
    sandbox.json(&["test", "job.yaml"], code).as_array().unwrap().iter().map(message).collect()
}

#[test]
fn each_expectation_can_fail() {
    let sandbox = Sandbox::with_job(
        r#"
        params: {day: {type: date}}
        steps:
          - {id: fetch, run: exit 1, promote: [lines]}
          - id: load
            chunk:
              read: {sql: {db: in.db, query: SELECT * FROM t, key: n}}
              process: [{set: {at: current_timestamp, half: n / 2}}]
              write: [{csv: {path: ../out/a.csv}}, {sql: {db: out.db, table: u, create: true}}]
        x-usual: &usual
          params: {day: 2026-03-01}
          now: 2026-03-02T02:00:00Z
          mock: {fetch: {context: {lines: 7}}}
          files: {in.db: {sql: "CREATE TABLE t (n INTEGER, s TEXT); INSERT INTO t VALUES (1, NULL)"}}
        tests:
          - <<: *usual
            name: all
            expect:
              exit_status: COMPLETED
              assert: [context.lines + 1 = 8, steps.load.write_count = 1]
              files: {../out/a.csv: want.csv}
              queries: [{db: out.db, query: "SELECT n, s, half FROM u", rows: [[1, null, 0.50]]}]
          - {<<: *usual, name: status, mock: {fetch: {fail: no route}}}
          - {<<: *usual, name: exit status, expect: {exit_status: NONE}}
          - {<<: *usual, name: assert, expect: {assert: day(params.day) = 9}}
          - {<<: *usual, name: file, expect: {files: {../out/a.csv: {text: "n,s,at,half\n2\n"}, b.csv: want.csv}}}
          - {<<: *usual, name: rows, expect: {queries: [{db: out.db, query: SELECT s FROM u, rows: [[""]]}]}}
          - {<<: *usual, name: start, params: {}}
        "#,
    );
    sandbox.write("want.csv", "n,s,at,half\n1,,2026-03-02T02:00:00Z,0.5\n");
    let found = messages(&sandbox, 1);
    assert_eq!(found[0], "");
    assert_mentions(&found[1], &["FAILED, and not COMPLETED", "no route"]);
    assert_mentions(&found[2], &["is COMPLETED, and not NONE"]);
    assert_mentions(&found[3], &["not true", "2026-03-01"]);
    assert_mentions(&found[4], &["- 2: 2\n+ 2: 1,,2026", "b.csv: the job has left no such file"]);
    assert_mentions(&found[5], &["- 1: [\"\"]\n+ 1: [null]"]);
    assert_mentions(&found[6], &["can't start", "day"]);
    assert_mentions(
        &sandbox.cli(&["test", "."], 1).stdout,
        &["✓ job: all", "✗ job: rows", "7 tests: 1 passed, 6 failed"],
    );
    assert_eq!(std::fs::read_dir(sandbox.path("")).unwrap().count(), 2, "not even a repository is made");
}

#[test]
fn nothing_real_is_reached_even_where_failure_is_expected() {
    let copy = |read: &str, rest: &str| format!("chunk: {{read: {{{read}}}, {rest}}}");
    let (one, discard) = ("range: {from: 1, to: 1}", "write: [{discard: {}}]");
    let bodies = [
        "run: touch HERE/touched".to_string(),
        "decision: {run: touch HERE/touched}".into(),
        "job: {file: child.yaml}".into(),
        "flow_step: [{id: inner, job: {file: HERE/child.yaml}}]".into(),
        "sql: {db: HERE/touched, script: CREATE TABLE t (n)}".into(),
        "sql: {db: a.db, transaction: false, script: \"ATTACH 'HERE/touched' AS o; CREATE TABLE o.t (n)\"}".into(),
        "sql: {db: a.db, transaction: false, script: \"VACUUM INTO 'file:HERE/touched'\"}".into(),
        "sql: {db: 'postgres://me:s3cret@127.0.0.1:1/shop', script: SELECT 1}".into(),
        "move: {from: HERE/in.csv, to: there}".into(),
        "move: {from: in.csv, to: HERE/touched}".into(),
        "wait_for: HERE/in.csv".into(),
        "partition: {files: HERE/*.csv}, sleep: 0s".into(),
        "workbook: {path: HERE/touched, sheets: {A: {csv: {path: in.csv}}}}".into(),
        "partition: {inbox: {files: '*.csv', done: HERE/touched}}, sleep: 0s".into(),
        copy("csv: {path: HERE/in.csv}", discard),
        copy("run: {command: touch HERE/touched}", discard),
        copy("csv: {path: in.csv}", &format!("{discard}, skip: {{limit: 1, resubmit: HERE/touched}}")),
        #[cfg(feature = "network")]
        copy("csv: {path: 'http://127.0.0.1:1/in.csv'}", discard),
        #[cfg(feature = "network")]
        copy("http: {url: 'http://me:s3cret@127.0.0.1:1/'}", discard),
        #[cfg(feature = "network")]
        copy(one, "write: [{http: {url: 'http://127.0.0.1:1/${{ n }}'}}]"),
        #[cfg(feature = "network")]
        copy(one, "write: [{csv: {path: 'sftp://me@127.0.0.1:1/out.csv'}}]"),
        copy(&format!("csv: {{path: {}HERE/in.csv}}", "../".repeat(40)), discard),
        copy(one, "write: [{csv: {path: HERE/touched}}]"),
        copy(one, "write: [{csv: {path: 'HERE/touched${{ file.number }}', split: {max_items: 1}}}]"),
        copy(one, &format!("{discard}, skip: {{limit: 1, rejects: HERE/touched}}")),
        copy(one, &format!("{discard}, process: [{{sort: [n]}}], scratch: HERE/touched")),
        copy(one, &format!("{discard}, process: [{{run: touch HERE/touched}}]")),
        copy(
            one,
            &format!(
                "{discard}, process: [{{lookup: {{read: {{csv: {{path: HERE/in.csv}}}}, match: {{n: n}}, take: [m]}}}}]"
            ),
        ),
    ];
    for body in bodies {
        let sandbox = Sandbox::new();
        let here = |text: &str| text.replace("HERE", sandbox.path("").to_str().unwrap().trim_end_matches('/'));
        sandbox.write("in.csv", "n,m\n1,2\n");
        sandbox.write("child.yaml", here("name: child\nsteps: [{id: a, run: touch HERE/touched}]"));
        sandbox.job(&here(&format!(
            "listeners: {{before: touch HERE/touched}}\n\
             steps: [{{id: first, sleep: 0s}}, {{id: it, {body}}}]\n\
             tests:\n\
             - {{name: caught, files: {{in.csv: in.csv}}, expect: {{status: FAILED}}}}\n\
             - {{name: mocked, mock: {{it: {{exit_status: OK}}}}}}"
        )));
        let found = messages(&sandbox, 1);
        assert!(found[0].contains("` would ") && !found[0].contains("s3cret"), "{body}: {}", found[0]);
        assert_eq!((found[1].as_str(), std::fs::read_dir(sandbox.path("")).unwrap().count()), ("", 3), "{body}");
    }
}

#[test]
fn what_is_real_runs_and_children_see_the_tests_time() {
    let mut sandbox = Sandbox::with_job(
        "
        steps:
          - {id: outer, flow: [{id: call, job: {file: sub/child.yaml}}]}
        tests:
          - {name: real, now: 2026-03-02T02:00:00Z, real: [outer], expect: {files: {sub/day: {text: '2026-03-02'}}}}
        ",
    );
    sandbox.env.push(("HERE".into(), sandbox.path("").display().to_string()));
    let script = "printf %s \"$DAY\" > day; touch \"$HERE/touched\"";
    sandbox.write(
        "sub/child.yaml",
        format!("name: c\nsteps:\n- id: a\n  env: {{DAY: '${{{{ current_date }}}}'}}\n  run: {script}"),
    );
    assert_eq!(messages(&sandbox, 0), [""]);
    assert!(sandbox.exists("touched") && !sandbox.exists("sub/day"));
}

#[test]
fn waits_take_no_time() {
    let sandbox = Sandbox::with_job(
        "
        steps:
          - {id: nap, sleep: 9h}
          - {id: slow, chunk: {read: {range: {from: 1, to: 5}}, process: [{throttle: 0.0001}], write: [{discard: {}}]}}
          - {id: flaky, sql: {db: a.db, script: SELECT * FROM absent}, retry: {limit: 3, backoff: 9h}, on: {FAILED: await}, next: end}
          - {id: await, wait_for: never.csv}
        tests:
          - name: quick
            expect:
              status: FAILED
              assert: [steps.slow.write_count = 5, steps.await.exit_message LIKE '%never.csv%']
        ",
    );
    assert_eq!(messages(&sandbox, 0), [""]);
}

#[test]
fn a_mistake_in_a_test_breaks_the_job_file() {
    for (test, words) in [
        ("mock: {stpe: {}}", "did you mean `step`"),
        ("real: [stpe]", "did you mean `step`"),
        ("mock: {choose: {}}", "`exit_status`"),
        ("now: yesterday", "not a timestamp"),
        ("expect: {status: DONE}", "COMPLETED, FAILED or STOPPED"),
        ("expect: {assert: [steps.stpe.status = 'x']}", "unknown step"),
        ("files: {a: {txt: x}}", "txt"),
    ] {
        let steps = "steps: [{id: step, sleep: 0s}, {id: choose, decision: {otherwise: A}}]";
        let sandbox = Sandbox::with_job(&format!("{steps}\ntests: [{{name: t, {test}}}]"));
        assert_mentions(&sandbox.cli(&["test", "."], 2).stderr, &["job.yaml:3", words]);
    }
}

#[test]
fn the_examples_pass_their_tests() {
    let sandbox = Sandbox::new();
    sandbox.cli(&["init"], 0);
    assert!(sandbox.json(&["test", "jobs"], 0).as_array().unwrap().len() >= 8);
    assert!(!sandbox.exists("out"));
}

#[test]
fn a_test_has_the_profile_that_it_names_or_the_first() {
    let mut sandbox = Sandbox::with_job(
        "
        profiles: {dev: {rate: 1}, prod: {rate: 2}}
        steps: [{id: a, set: {rate: profile.rate}}]
        tests:
          - {name: named, profile: prod, expect: {assert: steps.a.context.rate = 2}}
          - {name: first, expect: {assert: steps.a.context.rate = 1}}
        ",
    );
    sandbox.env.push(("BATCH_TUI_PROFILE".into(), "prod".into()));
    assert_eq!(messages(&sandbox, 0), ["", ""]);
}

#[test]
fn rows_that_differ_never_look_alike() {
    let sandbox = Sandbox::with_job(
        r#"steps: [{id: a, sleep: 0s}]
tests:
  - name: texts
    files: {t.db: {sql: "CREATE TABLE t (a)"}}
    expect:
      queries: [{db: t.db, query: "SELECT 'null', '', 'a, b', 'c '", rows: [[null, null, a, b, c]]}]"#,
    );
    let shown = sandbox.cli(&["test", "job.yaml"], 1).stdout;
    assert_mentions(&shown, &["- 1: [null, null, a, b, c]", r#"+ 1: ["null", "", "a, b", "c "]"#]);
}
