//! Warnings, hints and the kinds of failures.

use serde_json::json;

use crate::{
    cases::{each, edit, steps, steps_job, trail},
    sandbox::{Sandbox, assert_mentions},
};

const LOAD: &str = "chunk: {read: {csv: {path: '${{ coalesce(params.file, ''in'') }}.csv', types: {n: int}}},
    process: [{validate: {too small: n > 0}}], write: [{discard: {}}]}";

#[test]
fn a_caught_failure_has_its_message_and_kind_however_deep_it_lay() {
    let around = [
        LOAD.to_string(),
        format!("flow_step: [{{id: inner, {LOAD}}}]"),
        format!("flow_step: [{{id: inner, {LOAD}, on: {{FAILED: fail}}}}]"),
        format!("partition: {{list: [{{name: p}}]}}, {LOAD}"),
        format!("partition: {{list: [{{name: p}}], remote: {{command: [env]}}}}, flow_step: [{{id: inner, {LOAD}}}]"),
        "job: {file: child.yaml}".into(),
    ];
    each(around, |body| {
        let load = format!("{{id: load, {body}, on: {{FAILED: report}}, next: report}}");
        let report = "{id: report, set: {message: steps.load.exit_message, kind: steps.load.error_kind}, next: end}";
        let params = "params: {file: {default: in}}";
        let sandbox = Sandbox::with_job(&format!("{params}\n{}", steps(&[&load, report])));
        sandbox.write("child.yaml", format!("name: child\n{params}\nsteps: [{{id: a, {LOAD}}}]"));
        let cases = [
            (None, json!("fatal"), "in.csv"),
            (Some("oops"), json!("parse"), "oops"),
            (Some("-1"), json!("invalid"), "too small"),
            (Some("1"), json!(null), ""),
        ];
        for (value, kind, word) in cases {
            value.inspect(|value| sandbox.write("in.csv", format!("n\n{value}\n")));
            let execution = sandbox.run(&[], 0);
            let context = &execution.step("report")["context"];
            assert_eq!((&context["kind"], &execution.step("load")["error_kind"]), (&kind, &kind));
            assert_eq!(context["message"].is_null(), kind.is_null());
            assert_mentions(context["message"].as_str().unwrap_or_default(), &[word]);
        }
    });
}

#[test]
fn bad_data_in_one_partition_does_not_hide_a_broken_system_in_another() {
    let load = LOAD.replace("coalesce(params.file, ''in'')", "partition.name");
    let sandbox =
        steps_job(&[&format!("{{id: load, partition: {{list: [{{name: bad}}, {{name: missing}}]}}, {load}}}")]);
    sandbox.write("bad.csv", "n\noops\n");
    let failed = sandbox.run(&[], 1);
    assert_eq!(["load:bad", "load"].map(|step| failed.step(step)["error_kind"].clone()), ["parse", "fatal"]);
}

#[test]
fn a_failure_keeps_its_kind_over_a_restart() {
    each(
        [("run: exit 7", "fatal"), ("sleep: 1h, timeout: 1ms", "fatal"), ("set: {x: 1 / 0}", "invalid")],
        |(body, kind)| {
            let failing = format!("{{id: a, {body}, on: {{FAILED: {{restart: b}}}}, next: end}}");
            let sandbox = steps_job(&[&failing, "{id: b, set: {kind: steps.a.error_kind}}"]);
            sandbox.run(&[], 3);
            assert_eq!(sandbox.restart(&[], 0).step("b")["context"]["kind"], kind);
        },
    );
}

#[test]
fn a_bare_restart_stops_and_keeps_the_exit_status() {
    each([("sleep: 0s", "STOPPED/STOPPED"), ("decision: {otherwise: HELD}", "STOPPED/HELD")], |(body, outcome)| {
        let sandbox = steps_job(&[
            "{id: a, sleep: 0s}",
            &format!("{{id: b, {body}, next: {{restart: c}}}}"),
            "{id: c, sleep: 0s}",
        ]);
        assert_eq!(sandbox.run(&[], 3).outcome(), outcome);
        assert_eq!(trail(&sandbox.restart(&[], 0)), "c");
    });
}

#[test]
fn validate_warns_of_what_was_probably_not_meant() {
    let rules = |rules: &str| steps(&[&format!("{{id: a, run: x, on: {{{rules}}}}}")]);
    let write = |id: &str, path: &str, more: &str| {
        format!(
            "{{id: {id}, chunk: {{read: {{range: {{from: 1, to: 2}}}}, write: [{{csv: {{path: '{path}'}}}}]}}{more}}}"
        )
    };
    let (first, second) = (write("a", "out.csv", ""), write("b", "./out.csv", ""));
    let choice = "{id: d, decision: {run: x}, on: {A: a, B: b}}";
    let load = |writer: &str| {
        steps(&[&format!(
            "{{id: a, allow_start_if_complete: true, chunk: {{read: {{range: {{from: 1, to: 2}}}}, write: [{{sql: {{db: t.db, {writer}}}}}]}}}}"
        )])
    };
    let repeat = |id: &str| {
        let env = format!("env: {{PAGE: \"${{{{ coalesce(steps.{id}.context.page, 1) }}}}\"}}");
        steps(&["{id: z, run: x}", &format!("{{id: a, run: x, repeat: {{while: true}}, {env}}}")])
    };
    let code = |key: &str, decision: &str| {
        let elements = ["{id: a, run: x, on: {X: {end: NO_DATA}}}", &format!("{{id: d, decision: {decision}}}")];
        format!("exit_code_for: {{{key}: 10}}\n{}", steps(&elements))
    };
    let cases = [
        (rules("'*': end, NO_DATA: stop"), Some("`NO_DATA`")),
        (rules("'NO_*': end, 'NO_D*': stop"), Some("`NO_D*`")),
        (rules("'NO_?': end, 'NO_*': stop, '*': end, FAILED: fail"), None),
        (steps(&[&first, &second]), Some("out.csv")),
        (steps(&[&format!("{{id: s, split: {{x: [{first}], y: [{second}]}}}}")]), Some("out.csv")),
        (steps(&[&first, &write("b", "other.csv", "")]), None),
        (steps(&["{id: z, run: x}", choice, &write("a", "out.csv", ", next: end"), &second]), None),
        (load("table: t"), Some("allow_start_if_complete")),
        (load("statement: INSERT INTO t VALUES (:n)"), Some("allow_start_if_complete")),
        (load("statement: INSERT INTO t VALUES (:n) ON CONFLICT DO NOTHING"), None),
        (load("table: t, upsert: n"), None),
        (load("table: t, upsert: [n]"), None),
        (repeat("a"), Some("PAGE")),
        (repeat("z"), None),
        (code("NO_DTA", "{run: x}"), Some("did you mean `NO_DATA`")),
        (code("ELSEWHERE", "{otherwise: CLEAN}"), Some("`ELSEWHERE`")),
        (code("ELSEWHERE", "{run: x}"), None),
        (code("CLEAN", "{otherwise: CLEAN}"), None),
    ];
    each(cases, |(job, warning)| {
        let said = Sandbox::with_job(&job).cli(&["validate", "job.yaml"], 0).stderr;
        assert_eq!(said.matches("warning:").count(), warning.iter().count(), "{said}");
        assert_mentions(&said, warning.as_slice());
    });
}

#[test]
fn source_is_refused_where_there_is_no_item() {
    let said = steps_job(&["{id: a, set: {file: source.file}}"]).cli(&["validate", "job.yaml"], 2).stderr;
    assert_mentions(&said, &["job.yaml:3:", "no item"]);
}

#[track_caller]
fn assert_hints(said: &str, words: &[&str]) {
    assert_mentions(said.split_once("hint:").map_or("", |(_, hints)| hints), words);
}

#[test]
fn a_warning_reaches_standard_error_once() {
    let load = "chunk: {read: {xlsx: {path: empty.xlsx}}, write: [{discard: {}}]}";
    let partitions = "partition: {list: [{name: p}, {name: q}], remote: {command: [env]}}";
    each([load.to_string(), format!("{partitions}, {load}"), "job: {file: child.yaml}".into()], |body| {
        let sandbox = steps_job(&[&format!("{{id: load, {body}}}")]);
        sandbox.write("child.yaml", format!("name: child\nsteps: [{{id: load, {load}}}]"));
        let mut workbook = rust_xlsxwriter::Workbook::new();
        workbook.add_worksheet();
        workbook.add_worksheet().write(0, 0, "the data is on the second sheet").unwrap();
        workbook.save(sandbox.path("empty.xlsx")).unwrap();
        let said = sandbox.cli(&["run", "job.yaml"], 0).stderr;
        assert_eq!(said.matches("warning: load").count(), 1, "{said}");
        assert_mentions(&said, &["the sheet is empty"]);
    });
}

#[test]
fn past_the_skip_limit_the_hint_names_the_limit() {
    let load = "chunk: {read: {csv: {path: in.csv, types: {n: int}}}, write: [{discard: {}}], skip: {limit: 1}}";
    each(["", "partition: {list: [{name: p}], remote: {command: [env]}},"], |partition| {
        let sandbox = steps_job(&[&format!("{{id: load, {partition} {load}}}")]);
        sandbox.write("in.csv", "n\none\ntwo\n");
        assert_hints(&sandbox.cli(&["run", "job.yaml"], 1).stderr, &["`limit`", "restart 1"]);
    });
}

#[test]
fn a_failing_decision_says_what_to_do() {
    each([("{run: exit 1}", "decides again"), ("{otherwise: X}, on: {Y: end}", "add a rule")], |(decision, hint)| {
        let sandbox = steps_job(&["{id: a, sleep: 0s}", &format!("{{id: d, decision: {decision}}}")]);
        assert_hints(&sandbox.cli(&["run", "job.yaml"], 1).stderr, &[hint]);
    });
}

#[test]
fn a_step_that_has_to_start_over_is_named_with_the_command() {
    let inner = "{id: inner, run: exit 1}";
    let sandbox = steps_job(&[&format!(
        "{{id: outer, partition: {{list: [{{name: p}}], remote: {{command: [env]}}}}, flow_step: [{inner}]}}"
    )]);
    sandbox.run(&[], 1);
    edit(&sandbox, "job.yaml", "run: exit 1", "partition: {list: [{name: q}]}, run: exit 1");
    assert_hints(&sandbox.cli(&["restart", "job"], 1).stderr, &["`batch-tui restart 2 --from outer`"]);
}

#[test]
fn a_url_is_no_path() {
    let url = "ftp://ann:tulip@example.invalid/x";
    let bodies = [
        "wait_for: 'URL'",
        "move: {from: 'URL', to: done}",
        "move: {from: job.yaml, to: 'URL'}",
        "partition: {files: 'URL', allow_empty: true}, sleep: 0s",
        "job: {file: 'URL'}",
    ];
    each(bodies, |body| {
        let sandbox = steps_job(&[&format!("{{id: a, {}}}", body.replace("URL", url))]);
        assert_mentions(sandbox.run(&[], 1).message(), &["ftp://", "local file"]);
        assert!(sandbox.exists("job.yaml") && !sandbox.exists("ftp:"));
    });
    let sandbox = Sandbox::with_job("params: {p: {type: path, default: x}}\nsteps: [{id: a, sleep: 0s}]");
    let given = format!("p={url}");
    for arguments in [&["--db", url][..], &["--db", "host=h password=tulip"], &[&given]] {
        let said = sandbox.cli(&[&["run", "job.yaml"], arguments].concat(), 2).stderr;
        assert!(said.contains("local") && !said.contains("tulip"), "{said}");
    }
    assert!(!sandbox.exists("ftp:") && !sandbox.exists("host=h password=tulip"));
}
