use std::path::Path;

use super::*;

fn load(steps: &str) -> Result<Job, Invalid> {
    Job::parse(format!("name: job\n{steps}"), Path::new("/jobs/job.yaml"), &Registry::new())
}

fn refusal(steps: &str) -> String {
    load(steps).err().unwrap_or_else(|| panic!("accepted: {steps}")).text
}

#[test]
fn each_fault_is_named_with_its_place() {
    let chunk =
        |options: &str| format!("steps: [{{id: a, chunk: {{read: {{range: {{from: 1, to: 2}}}}, {options}}}}}]");
    for (steps, words) in [
        ("steps:\n  - id: a\n    slep: 1s", "job.yaml:4:5|unknown key `slep`|did you mean `sleep`"),
        ("steps:\n  - id: a\n    sleep: 5", "job.yaml:4:12|not a duration"),
        ("steps:\n  - id: a\n    sleep: 1s\n    sleep: 2s", "job.yaml:5:5|repeated"),
        ("steps: [{id: a, run: x}, {id: a, run: x}]", "`a` is repeated"),
        ("steps: [{id: end, run: x}]", "reserved"),
        ("steps: [{id: a}]", "`a` has no body"),
        ("steps: [{id: a, run: x, sleep: 1s}]", "`a` has more than one body"),
        ("steps: []", "no elements"),
        ("steps: [{id: a, run: x, next: nowhere}]", "unknown target `nowhere`"),
        ("steps: [{id: f, flow: [{id: a, run: x, next: b}]}, {id: b, run: x}]", "`b` is out of scope"),
        ("steps: [{id: a, run: x}, {id: b, run: x, next: a}]", "loop: a → b → a"),
        ("steps: [{id: a, run: x, next: end}, {id: b, run: x}]", "`b` is unreachable"),
        ("steps: [{id: a, run: x, on: {FAILED: b}}, {id: b, run: x}]", "ambiguous fall-through|next: b"),
        ("steps: [{id: d, decision: {run: x}}]", "nothing before it"),
        ("steps: [{id: a, run: x}, {id: d, decision: {cases: {A: true}}}]", "`otherwise`"),
        ("steps: [{id: a, run: x}, {id: d, decision: {cases: {A: skips > 0}, otherwise: B}}]", "unknown name `skips`"),
        (
            "steps: [{id: a, run: x, next: {stop: X, restart: d}}, {id: d, decision: {run: x}}]",
            "can't begin at the decision",
        ),
        ("steps: [{id: s, split: {f: [{id: a, run: x}]}, on: {A: end}}]", "no `on`"),
        ("steps: [{id: f, flow: [{id: a, run: x}], timeout: 1s}]", "no `timeout`"),
        ("steps: [{id: a, assert: params.x = 1}]", "unknown parameter `x`"),
        ("steps: [{id: a, assert: steps.b.status = 1}]", "unknown step `b`"),
        ("steps: [{id: a, assert: nope(1)}]", "unknown function `nope`"),
        ("steps: [{id: a, sleep: \"${{ partition.x }}\"}]", "partition.x"),
        ("steps: [{id: a, set: {c: 'open'}}]", "\"'open'\""),
        ("steps: [{id: a, set: {c: coalesce(1, 2)}}]", "a comma ends the value"),
        ("steps: [{id: a, run: echo a, b}]", "a comma ends the value"),
        ("steps: [{id: a, sleep: ${{ job.name }}}]", "double quotes"),
        ("steps:\n  - id: a\n    run: x\n    on:\n      *: end", "\"*\""),
        (
            "steps:\n  - id: a\n    chunk:\n      write: [discard: {}]\n      read:\n        csv:\n          delimiter: |\n          path: a",
            "\"|\"",
        ),
        ("steps: [{id: a, run: [bash, -ec, \"echo ${{ job.name }}\"]}]", "`env`"),
        ("steps: [{id: a, sql: {db: d, script: \"select ${{ job.name }}\"}}]", "`bind`"),
        ("steps: [{id: a, use: {name: mine}}]", "unknown tasklet `mine`"),
        ("steps: [{id: a, job: {file: b.yaml}, partition: {files: x, remote: {slurm: {}}}}]", "can't be remote"),
        ("params: {n: {type: int, default: many}}\nsteps: [{id: a, run: x}]", "'many' is not an int"),
        ("params: {n: {default: \"${{ secrets.X }}\"}}\nsteps: [{id: a, run: x}]", "secrets"),
        ("timezone: Mars\nsteps: [{id: a, run: x}]", "time zone `Mars`"),
        ("exit_code_for: {A: 3}\nsteps: [{id: a, run: x}]", "10 to 63"),
        (&chunk("write: [{sql: {db: a, table: t}}, {sql: {db: b, table: t}}]"), "only one database"),
        (&chunk("write: [{sql: {db: a, table: t, checkpoint: false}}]"), "needs `upsert`"),
        (&chunk("write: [{csv: {paht: a}}]"), "did you mean `path`"),
        (&chunk("size: 0, write: [discard: {}]"), "1 or more"),
    ] {
        let message = refusal(steps);
        assert!(message.contains("job.yaml:"), "{message}");
        let words: Vec<&str> = if words.starts_with('"') { vec![words] } else { words.split('|').collect() };
        assert!(words.iter().all(|word| message.contains(word)), "{words:?} in\n{message}");
    }
}

#[test]
fn errors_in_several_steps_come_at_once() {
    let message = refusal("steps:\n  - {id: a, slep: 1s}\n  - {id: b, sleep: soon}\n  - {id: c, assert: params.x}");
    assert_eq!(message.matches("error:").count(), 3, "{message}");
}

#[test]
fn a_password_is_not_shown_in_an_error() {
    assert!(!refusal("steps: [{id: a, sql: {db: \"postgres://u:hunter2@h/d\", scrpt: x}}]").contains("hunter2"));
}

#[test]
fn scalars_keep_their_text_and_merges_chain() {
    let job = load(
        "x-a: &a {timeout: 1.10s}\nx-b: &b {<<: *a, run: x}\nparams: {v: {default: 1.10}, c: {default: NO}}\n\
         steps: [{<<: *b, id: 007, on: {1.0: end}}]",
    )
    .unwrap();
    let defaults: Vec<&str> =
        job.params.0.values().map(|param| param.default.as_ref().unwrap().template().source()).collect();
    assert_eq!(defaults, ["1.10", "NO"]);
    assert_eq!(job.steps["007"].timeout.as_ref().unwrap().template().source(), "1.10s");
    assert_eq!(job.outline.elements[0].on[0].0, "1.0");
}

#[test]
fn files_past_the_limits_are_refused() {
    let levels: String = (1..30).map(|n| format!("x-{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    assert!(refusal(&format!("x-0: &a0 [x]\n{levels}")).contains("16 MiB"));
    assert!(refusal(&format!("x-0: {}{}", "[".repeat(200), "]".repeat(200))).contains("too deep"));
    let nested = (0..40).fold("{id: a, run: x}".to_string(), |inner, n| format!("{{id: f{n}, flow: [{inner}]}}"));
    assert!(refusal(&format!("steps: [{nested}]")).contains("32 lists"));
}

#[test]
fn a_decision_on_metrics_that_nothing_has_gets_a_warning() {
    let job = load("steps: [{id: a, run: x}, {id: d, decision: {cases: {A: skip_count > 0}, otherwise: B}}]").unwrap();
    assert!(job.warnings[0].contains("always 0"));
}

#[test]
fn what_can_have_no_effect_gets_a_warning() {
    let decision = |rule: &str| {
        let decision = "decision: {cases: {REJECTS: 1 > 0}, otherwise: OK}";
        format!("steps: [{{id: a, run: x}}, {{id: d, {decision}, on: {{{rule}: fail, '*': end}}}}]")
    };
    let path = |path: &str| format!("params: {{day: }}\nsteps: [{{id: a, wait_for: '{path}'}}]");
    for (job, warning) in [
        (decision("REJCTS"), Some("`REJECTS`")),
        (decision("REJ*"), None),
        (decision("FAILED"), None),
        (path("out-${params.day}.csv"), Some("plain text")),
        (path("out-{{ params.day }}.csv"), Some("plain text")),
        (path("out-${{ params.day }}-${{params.day}}-${HOME}.csv"), None),
    ] {
        let warnings = load(&job).unwrap().warnings;
        assert_eq!(warnings.len(), warning.iter().count(), "{job}");
        assert!(warning.is_none_or(|words| warnings[0].contains(words)), "{warnings:?}");
    }
}

#[test]
fn other_tools_spellings_are_named() {
    let chunk = "{read: {csv: {path: a, types: {day: date(DD/MM/YYYY)}}}, write: [{discard: {}}]}";
    assert!(refusal(&format!("steps: [{{id: a, chunk: {chunk}}}]")).contains("%d/%m/%Y"));
    assert!(refusal("steps:\n- id: a\n  run: x\n  on:\n    *: fail").contains("a bare *"));
}
