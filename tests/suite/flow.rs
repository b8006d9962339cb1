//! Transitions, flows, splits and decisions, and the job files that are refused.

use serde_json::json;

use crate::{
    cases::{each, sorted_trail, steps, trail},
    sandbox::{Sandbox, assert_mentions},
};

/// Elements with ` | ` between them. As a body, `OK` completes, `BAD` fails, `SAY_X` completes with exit status X,
/// `PICK_X` decides X, and `SKIPS` is a chunk step with two skips.
fn job(elements: &str) -> Sandbox {
    let skips = "chunk: {read: {range: {from: 1, to: 3}}, write: [{discard: {}, when: n = 1}], skip: {limit: 2}}";
    let replacements = [
        (r"\bOK\b", "sleep: 0ms"),
        (r"\bBAD\b", "assert: 1 = 2"),
        (r"\bSAY_(\w+)", "run: 'echo exit_status=$1 > $$BATCH_OUTPUT'"),
        (r"\bPICK_(\w+)", "decision: {cases: {NEVER: 1 = 2}, otherwise: $1}"),
        (r"\bSKIPS\b", skips),
    ];
    let yaml = steps(&elements.split(" | ").collect::<Vec<_>>());
    let replace =
        |yaml: String, (old, new): &(&str, &str)| regex::Regex::new(old).unwrap().replace_all(&yaml, *new).into();
    Sandbox::with_job(&replacements.iter().fold(yaml, replace))
}

fn exit_code(outcome: &str) -> i32 {
    [("FAILED", 1), ("STOPPED", 3)].iter().find(|(status, _)| outcome.starts_with(status)).map_or(0, |found| found.1)
}

const COMPLETED: &str = "COMPLETED/COMPLETED";
const FAILED: &str = "FAILED/FAILED";
const STOPPED: &str = "STOPPED/STOPPED";

#[test]
fn transitions() {
    let cases = [
        ("{id: a, SAY_X} | {id: b, SAY_Y}", "a b", COMPLETED),
        ("{id: a, BAD} | {id: b, OK}", "a!", FAILED),
        (
            "{id: a, SAY_NO_DATA, on: {'N?': fail, 'no*': fail, 'NO_*': {end: EMPTY}, NO_DATA: fail}}",
            "a",
            "COMPLETED/EMPTY",
        ),
        ("{id: a, SAY_AB, on: {A: fail, 'A??': fail, '?B': end}} | {id: b, OK}", "a", COMPLETED),
        ("{id: a, SAY_X, on: {Y: b}, next: c} | {id: b, OK} | {id: c, OK}", "a c", COMPLETED),
        ("{id: a, OK, next: c} | {id: b, OK, next: end} | {id: c, OK, next: b}", "a c b", COMPLETED),
        ("{id: a, BAD, on: {'*': b, 'FAIL*': b}} | {id: b, OK}", "a!", FAILED),
        ("{id: a, BAD, next: end}", "a!", FAILED),
        ("{id: a, BAD, on: {FAILED: b}, next: end} | {id: b, OK}", "a! b", FAILED),
        ("{id: a, BAD, on: {FAILED: b}, next: end} | {id: b, OK, next: end}", "a! b", COMPLETED),
        ("{id: a, BAD, on: {FAILED: leave}}", "a!", FAILED),
        ("{id: a, OK, next: {fail: WHY}}", "a", "FAILED/WHY"),
        ("{id: a, OK, next: stop}", "a", STOPPED),
        ("{id: f, flow: [{id: a, OK, on: {COMPLETED: leave}}, {id: b, OK}]} | {id: c, OK}", "a c", COMPLETED),
        ("{id: f, flow: [{id: a, OK, next: end}]} | {id: c, OK}", "a", COMPLETED),
        ("{id: f, flow: [{id: a, SAY_X}], on: {X: {end: SAW}}}", "a", "COMPLETED/SAW"),
        ("{id: f, flow: [{id: a, BAD}], on: {FAILED: end}}", "a!", FAILED),
        ("{id: f, flow: [{id: a, BAD, on: {FAILED: leave}}]} | {id: b, OK, next: end}", "a! b", COMPLETED),
        ("{id: f, flow: [{id: a, BAD, on: {FAILED: leave}}]} | {id: b, OK}", "a! b", FAILED),
        ("{id: f, flow_step: [{id: a, OK, next: end}]} | {id: c, OK}", "f a c", COMPLETED),
        ("{id: f, flow_step: [{id: a, SAY_X}], on: {X: {end: SAW}}}", "f a", "COMPLETED/SAW"),
        ("{id: f, flow_step: [{id: a, OK, next: {end: X}}], on: {X: {end: SAW}}}", "f a", "COMPLETED/SAW"),
        ("{id: f, flow_step: [{id: a, BAD}], on: {FAILED: end}}", "f! a!", COMPLETED),
        ("{id: f, flow_step: [{id: a, OK, next: {fail: X}}], on: {X: end}}", "f! a", FAILED),
        ("{id: f, flow_step: [{id: a, BAD, on: {FAILED: leave}}]}", "f! a!", FAILED),
        ("{id: f, flow_step: [{id: a, BAD, on: {FAILED: end}}]}", "f a!", COMPLETED),
        ("{id: f, flow_step: [{id: a, OK, next: stop}], on: {'*': end}}", "f? a", STOPPED),
        ("{id: a, OK} | {id: d, PICK_X} | {id: b, SAY_Y}", "a b", "COMPLETED/X"),
        ("{id: a, OK} | {id: d, PICK_X} | {id: e, PICK_Y, on: {Y: end}}", "a", "COMPLETED/Y"),
        ("{id: a, OK} | {id: d, PICK_X, on: {Y: end}, next: {end: Z}}", "a", "COMPLETED/Z"),
        ("{id: f, flow_step: [{id: a, OK}, {id: d, PICK_X}]}", "f a", COMPLETED),
        ("{id: f, flow: [{id: a, OK}, {id: d, PICK_X}]}", "a", "COMPLETED/X"),
        ("{id: a, OK} | {id: d, decision: {run: 'echo one; echo two'}}", "a", "COMPLETED/two"),
        ("{id: a, OK} | {id: d, decision: {run: 'echo X; exit 1'}}", "a", FAILED),
        ("{id: a, OK} | {id: d, decision: {run: 'true'}}", "a", FAILED),
        (
            "{id: a, OK} | {id: d, decision: {cases: {A: context.unset > 1, B: 1 = 1, C: 1 = 1}, otherwise: D}}",
            "a",
            "COMPLETED/B",
        ),
    ];
    each(cases, |(elements, expected, outcome)| {
        let run = job(elements).run(&[], exit_code(outcome));
        assert_eq!((trail(&run).as_str(), run.outcome().as_str()), (expected, outcome));
    });
}

#[test]
fn a_split_waits_for_every_flow_and_ends_by_precedence() {
    let cases = [
        ("{id: a, BAD}", "{id: b, sleep: 30ms}, {id: c, OK}", "a! b c", FAILED),
        ("{id: a, OK, next: stop}", "{id: b, OK, next: {fail: F}}", "a b", "FAILED/F"),
        ("{id: a, OK, next: {end: E}}", "{id: b, OK, next: {stop: S}}", "a b", "STOPPED/S"),
        ("{id: a, sleep: 30ms, next: {end: ONE}}", "{id: b, OK, next: {end: TWO}}", "a b", "COMPLETED/ONE"),
        ("{id: a, OK}, {id: d, PICK_X}", "{id: b, OK, next: leave}", "a after b", COMPLETED),
        ("{id: a, BAD, on: {FAILED: leave}}", "{id: b, OK}", "a! after b", FAILED),
    ];
    each(cases, |(left, right, expected, outcome)| {
        let elements = format!("{{id: s, split: {{left: [{left}], right: [{right}]}}}} | {{id: after, OK}}");
        let run = job(&elements).run(&[], exit_code(outcome));
        assert_eq!((sorted_trail(&run).as_str(), run.outcome().as_str()), (expected, outcome));
    });
}

#[test]
fn all_flows_of_nested_splits_run_at_once() {
    let meet = |n| {
        format!(
            "f{n}: [{{id: m{n}, timeout: 60s, run: 'touch at{n}; until [ $(ls at? |wc -l) = 6 ]; do sleep 0.01; done'}}]"
        )
    };
    let [outer, inner] = [0..3, 3..6].map(|range| range.map(meet).collect::<Vec<_>>().join(", "));
    job(&format!("{{id: s, split: {{{outer}, more: [{{id: t, split: {{{inner}}}}}]}}}}")).run(&[], 0);
}

#[test]
fn decisions_take_their_inputs_from_what_came_before() {
    let sandbox = job(
        "{id: f, flow: [{id: first, SKIPS}, {id: s, split: {z: [{id: slow, sleep: 20ms}, {id: a, SKIPS}], y: [{id: b, SKIPS}]}}]} | \
         {id: d, decision: {cases: {FOUR: skip_count = 4}, otherwise: OTHER}} | \
         {id: e, decision: {run: 'cat > inputs.json; echo SEEN'}}",
    );
    let run = sandbox.run(&[], 0);
    let decisions = run.0["decisions"].as_array().unwrap().iter();
    let seen: Vec<_> = decisions.map(|made| json!([made["name"], made["exit_status"], made["inputs"]])).collect();
    assert_eq!(seen, [json!(["d", "FOUR", ["a", "b"]]), json!(["e", "SEEN", ["a", "b"]])]);
    let inputs: serde_json::Value = serde_json::from_str(&sandbox.read("inputs.json")).unwrap();
    assert_eq!(inputs, json!([run.step("a"), run.step("b")]));
}

#[test]
fn an_unmatched_decision_fails_by_name() {
    assert_mentions(job("{id: a, OK} | {id: d, PICK_ODD, on: {EVEN: end}}").run(&[], 1).message(), &["ODD"]);
}

#[test]
fn bad_jobs_are_refused_with_their_place_before_anything_is_recorded() {
    let cases: &[(&str, u32, &[&str])] = &[
        ("{id: a, OK, nxt: end}", 3, &["unknown", "nxt", "next"]),
        ("{id: a, OK, next: end, next: fail}", 3, &["repeated", "next"]),
        ("{id: a, OK} | {id: f, flow: [{id: a, OK}]}", 4, &["repeated", "`a`"]),
        ("{id: end, OK}", 3, &["end"]),
        ("{id: 'a:b', OK}", 3, &["a:b"]),
        ("{id: a}", 3, &["`a`"]),
        ("{id: a, OK, BAD}", 3, &["sleep", "assert"]),
        ("{id: a, OK, next: nowhere}", 3, &["unknown", "nowhere"]),
        ("{id: f, flow: [{id: a, OK, next: b}]} | {id: b, OK}", 3, &["scope", "`b`"]),
        ("{id: a, OK} | {id: b, OK, next: a}", 4, &["loop"]),
        ("{id: a, OK, next: end} | {id: b, OK}", 4, &["unreachable", "`b`"]),
        ("{id: a, OK, on: {X: c}} | {id: b, OK} | {id: c, OK}", 4, &["ambiguous fall-through", "next"]),
        ("{id: d, PICK_X}", 3, &["decision", "before"]),
        ("{id: a, OK} | {id: d, decision: {cases: {X: 1 = 1}}}", 4, &["otherwise"]),
        ("{id: a, OK, next: {stop: X, restart: d}} | {id: d, PICK_X}", 3, &["decision"]),
        ("{id: s, split: {x: [{id: a, OK}]}, on: {X: end}}", 3, &["split", "on"]),
        ("{id: f, flow: [{id: a, OK}], timeout: 1s}", 3, &["timeout"]),
        ("{id: a, assert: 1 +}", 3, &["parse"]),
        ("{id: a, assert: params.nope = 1}", 3, &["unknown parameter", "nope"]),
        ("{id: a, assert: steps.nope.status = 1}", 3, &["unknown step", "nope"]),
        ("{id: a, assert: uper(1) = 1}", 3, &["unknown function", "uper"]),
        ("{id: a, set: {c: 'open'}}", 3, &["\"'open'\""]),
        ("{id: a, run: 'echo ${{ job.name }}'}", 3, &["env"]),
        ("{id: a, run: [sh, -c, 'echo ${{ job.name }}']}", 3, &["env"]),
        ("{id: a, run: [/bin/bash, -ec, 'echo ${{ job.name }}']}", 3, &["env"]),
        ("{id: a, sql: {db: a.db, script: 'SELECT ${{ job.name }}'}}", 3, &["bind"]),
        ("{id: a, sleep: ${{ job.name }}}", 3, &["${{"]),
        ("{id: a, OK, on: {*: end}}", 3, &["*"]),
        ("{id: a, sleep: soon}", 3, &["soon"]),
        ("{id: a, OK, repeat: {while: 1 = 1}}", 3, &["repeat"]),
    ];
    each(cases, |(elements, line, words)| {
        let sandbox = job(elements);
        let stderr = sandbox.cli(&["run", "job.yaml"], 2).stderr;
        assert_mentions(&stderr, &[&[format!("job.yaml:{line}:").as_str()], *words].concat());
        assert_eq!(sandbox.json(&["list"], 0), json!([]));
    });
}

#[test]
fn yaml_scalars_anchors_and_limits() {
    let sandbox = Sandbox::with_job(
        r#"
        x-base: &base {env: {A: 1.10, B: NO, C: on, D: 007}}
        x-more: &more {<<: *base, run: echo $A $B $C $D > out}
        steps:
          - {<<: *more, id: a}
        "#,
    );
    sandbox.run(&[], 0);
    assert_eq!(sandbox.read("out"), "1.10 NO on 007\n");
    let good = sandbox.read("job.yaml");
    let aliases = (1..12).map(|n| format!("x-{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9)));
    for addition in [format!("#{}\n", " ".repeat(1 << 20)), format!("x-0: &a0 word\n{}", aliases.collect::<String>())] {
        sandbox.write("job.yaml", format!("{good}{addition}"));
        assert_mentions(&sandbox.cli(&["validate", "job.yaml"], 2).stderr, &["MiB"]);
    }
}
