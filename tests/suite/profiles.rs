//! One job file for several environments.

use serde_json::{Value, json};

use crate::{
    cases::{each, edit},
    sandbox::{Execution, Sandbox, assert_mentions},
};

const PROFILES: &str = "profiles:
  dev: {label: d, rate: 0.50, token: none}
  prod: {label: p, rate: 2, token: '${{ secrets.TOKEN }}'}
";
const GATED: &str = "steps:
  - {id: gate, run: test ! -e closed}
  - {id: note, run: 'echo $LABEL $BATCH_TUI_PROFILE >> seen', env: {LABEL: '${{ profile.label }}'}}
";
const TRAIL: &str = "steps:
  - {id: mark, set: {trail: \"coalesce(previous.context.trail, '') || LABEL\"}, promote: [trail]}
";

fn with_variable(mut sandbox: Sandbox, profile: &str) -> Sandbox {
    sandbox.env.push(("BATCH_TUI_PROFILE".into(), profile.into()));
    sandbox
}

fn job(parts: &[&str]) -> Sandbox {
    with_variable(Sandbox::with_job(&parts.concat()), "")
}

#[test]
fn the_option_or_the_variable_picks_one_and_only_its_secrets_are_needed() {
    let mut sandbox = job(&[PROFILES, "steps: [{id: a, set: {twice: profile.rate * 2, token: profile.token}}]"]);
    sandbox.cli(&["validate", "job.yaml"], 0);
    assert_mentions(&sandbox.cli(&["run", "job.yaml"], 2).stderr, &["`dev`", "`prod`", "--profile"]);
    assert_mentions(&sandbox.cli(&["run", "job.yaml", "--profile", "prd"], 2).stderr, &["`prd`", "`prod`"]);
    sandbox = with_variable(sandbox, "prod");
    let in_dev = sandbox.run(&["--profile", "dev"], 0);
    assert_eq!(
        (&in_dev.0["profile"], &in_dev.step("a")["context"]),
        (&json!("dev"), &json!({"twice": 1.0, "token": "none"}))
    );
    assert_mentions(sandbox.run(&[], 1).message(), &["profile.token", "secrets.TOKEN"]);
    sandbox.env.push(("TOKEN".into(), "t0p-s3cret".into()));
    assert_eq!(sandbox.restart(&[], 0).step("a")["context"], json!({"twice": 4, "token": "***"}));
    assert_mentions(&sandbox.cli(&["list"], 0).stdout, &["job (dev)", "job (prod)"]);
    sandbox.job("steps: [{id: a, sleep: 0s}]");
    assert_eq!(sandbox.run(&["--profile", "other"], 0).0["profile"], Value::Null);
}

#[test]
fn mistakes_are_found_at_load_in_the_file_that_has_them() {
    let cases = [
        ("{dev: {label: d, x: 1}, prod: {label: p}}", "`prod` lacks `x`"),
        ("{dev: {lable: d}}", "did you mean `lable`"),
        ("{dev: {label: [d]}}", "one text"),
        ("{dev: {label: '${{ params.no }}'}}", "unknown parameter `no`"),
        ("{dev: {label: '${{ steps.gate.status }}'}}", "at the launch"),
        ("{dev: {label: '${{ secrets.A }}'}}", "a parameter can't use `profile.label`"),
        ("{a b: {label: d}}", "can't be a profile's name"),
        ("{dev: d}", "not a map"),
        ("{profiles: {dev: {label: d}}}", "one level too deep"),
        ("{}", "no profile"),
    ];
    each(cases, |(profiles, fault)| {
        let sandbox =
            job(&[&format!("profiles: {profiles}\n"), "params: {p: {default: '${{ profile.label }}'}}\n", GATED]);
        assert_mentions(&sandbox.cli(&["validate", "job.yaml"], 2).stderr, &[fault, "job.yaml:"]);
        edit(&sandbox, "job.yaml", profiles, "places.yaml");
        assert_mentions(
            &sandbox.cli(&["validate", "job.yaml"], 2).stderr,
            &["places.yaml: No such file", "job.yaml:2"],
        );
        sandbox.write("places.yaml", profiles);
        let file = if fault.contains("mean") || fault.contains("can't use") { "job.yaml:" } else { "places.yaml:1" };
        assert_mentions(&sandbox.cli(&["validate", "job.yaml"], 2).stderr, &[fault, file]);
    });
    assert_mentions(&job(&[GATED]).cli(&["validate", "job.yaml"], 2).stderr, &["give the job `profiles`"]);
}

#[test]
fn a_restart_keeps_the_profile_and_a_rerun_can_change_it() {
    let params = "params: {a: {default: '${{ params.b }}!'}, b: {default: '${{ profile.label }}'}, c: {}}\n";
    let sandbox = with_variable(job(&[PROFILES, params, GATED]), "prod");
    sandbox.write("closed", "");
    sandbox.run(&["--profile", "dev", "c=1"], 1);
    assert_mentions(&sandbox.cli(&["restart", "job", "--profile", "prod"], 2).stderr, &["`dev`", "keeps"]);
    edit(&sandbox, "job.yaml", "dev:", "test:");
    assert_mentions(&sandbox.cli(&["restart", "job"], 2).stderr, &["no profile `dev`"]);
    std::fs::remove_file(sandbox.path("closed")).unwrap();
    edit(&sandbox, "job.yaml", "test:", "dev:");
    sandbox.restart(&[], 0);
    assert_eq!(sandbox.json(&["rerun", "job"], 0)["params"], json!({"a": "d!", "b": "d", "c": "1"}));
    assert_eq!(
        sandbox.json(&["rerun", "job", "--profile", "prod"], 0)["params"],
        json!({"a": "p!", "b": "p", "c": "1"})
    );
    assert_eq!(sandbox.read("seen"), "d dev\nd dev\np prod\n");
}

#[test]
fn each_has_its_own_history_and_the_first_inherits_that_from_before() {
    let params = "params: {day: {type: int, identifying: true}, n: {increment: true}}\n";
    let sandbox = job(&[params, &TRAIL.replace("LABEL", "'old'")]);
    sandbox.run(&["day=1"], 0);
    let write = |order: &str| {
        sandbox.job(&[&format!("profiles: {order}\n"), params, &TRAIL.replace("LABEL", "profile.label")].concat())
    };
    let run = |profile: &str, day: &str| {
        let Execution(done) = sandbox.run(&["--profile", profile, day], 0);
        format!("{} {}", done["context"]["trail"].as_str().unwrap(), done["params"]["n"])
    };
    write("{prod: {label: p}, dev: {label: d}}");
    assert_eq!(run("dev", "day=1"), "d 1");
    write("{new: {label: x}, dev: {label: d}, prod: {label: p}}");
    sandbox.cli(&["run", "job.yaml", "--profile", "prod", "day=1"], 4);
    sandbox.cli(&["run", "job.yaml", "--profile", "dev", "day=1"], 4);
    assert_eq!([run("prod", "day=2"), run("dev", "day=2"), run("new", "day=2")], ["oldp 2", "dd 2", "x 1"]);
}

#[test]
fn a_parent_without_profiles_passes_the_choice_on_and_keeps_it() {
    let steps = "steps: [{id: a, job: {file: child.yaml}}, {id: gate, run: test ! -e closed}, {id: b, job: {file: child.yaml}}]";
    let sandbox = with_variable(job(&[steps]), "dev");
    sandbox.write("places.yaml", "x-usual: &usual {label: d, other: '${{ params.of_another_job }}'}\ndev: *usual\nprod: {<<: *usual, label: p}\n");
    sandbox.write("child.yaml", ["name: child\nprofiles: places.yaml\n", &GATED.replace("closed", "never")].concat());
    sandbox.cli(&["validate", "job.yaml", "child.yaml", "places.yaml"], 0);
    sandbox.write("closed", "");
    assert_mentions(sandbox.run(&["--profile", "prd"], 1).message(), &["no profile `prd`"]);
    assert_eq!(sandbox.restart(&["--profile", "prod"], 1).0["profile"], Value::Null);
    sandbox.cli(&["restart", "job", "--profile", "dev"], 2);
    std::fs::remove_file(sandbox.path("closed")).unwrap();
    sandbox.restart(&[], 0);
    assert_eq!(sandbox.read("seen"), "p prod\np prod\n");
    assert_eq!(sandbox.json(&["show", "child"], 0)["profile"], "prod");
}

#[test]
fn preview_and_a_remote_partition_have_the_values() {
    let steps = "steps:
  - {id: remove, run: rm places.yaml}
  - id: load
    partition: {list: [{name: one}], remote: {command: [env]}}
    chunk: {read: {range: {from: 1, to: 1}}, process: [{set: {n: profile.n}}], write: [{csv: {path: out.csv}}]}";
    let sandbox = job(&["profiles: places.yaml\nparams: {base: {type: int, default: 4}}\n", steps]);
    sandbox.write("places.yaml", "dev: {n: '${{ params.base + 1 }}'}");
    sandbox.cli(&["preview", "job.yaml", "load"], 2);
    assert_eq!(sandbox.json(&["preview", "job.yaml", "load", "--profile", "dev"], 0), json!([{"n": 5}]));
    sandbox.run(&["--profile", "dev"], 0);
    assert_eq!(sandbox.read("out.csv"), "n\n5\n");
}

#[test]
fn each_has_its_own_slots_and_pauses() {
    let schedule = "timezone: UTC\nschedule: {cron: '0 2 * * *', catch_up: 7d}\n";
    let sandbox = job(&[PROFILES, schedule, &TRAIL.replace("LABEL", "profile.label || to_char(current_date, '%d')")]);
    let due = |profile: &str, day: u32| {
        sandbox.cli(&["due", ".", "--profile", profile, "--now", &format!("2026-03-0{day} 02:00")], 0);
    };
    assert_mentions(&sandbox.cli(&["due", ".", "--now", "2026-03-01 02:00"], 1).stderr, &["--profile"]);
    for (profile, day) in [("prod", 1), ("dev", 2), ("prod", 2), ("dev", 2), ("prod", 3), ("dev", 3)] {
        due(profile, day);
    }
    sandbox.cli(&["backfill", "job.yaml", "--from", "2026-03-01", "--to", "2026-03-02", "--profile", "dev"], 0);
    let executions = sandbox.json(&["list"], 0);
    let trails: Vec<_> =
        executions.as_array().unwrap().iter().rev().map(|one| one["context"]["trail"].clone()).collect();
    assert_eq!(trails, ["p01", "d02", "p01p02", "p01p02p03", "d02d03", "d01"]);

    sandbox.cli(&["pause", "job"], 2);
    sandbox.cli(&["pause", "job", "--profile", "prod"], 0);
    let is_paused = |profile| sandbox.json(&["schedules", ".", "--profile", profile], 0)[0]["paused"].clone();
    assert_eq!([is_paused("dev"), is_paused("prod")], [false, true]);
    let has_next = |profile: &str| {
        sandbox
            .cli(&["metrics"], 0)
            .stdout
            .contains(&format!("next_slot_timestamp_seconds{{job_name=\"job\",profile=\"{profile}\"}}"))
    };
    assert!(has_next("dev") && has_next("prod"));
    edit(&sandbox, "job.yaml", "prod:", "live:");
    due("dev", 3);
    assert!(has_next("dev") && !has_next("prod"));
}

#[test]
fn a_shared_file_may_be_saved_as_a_job_may() {
    let sandbox = job(&["profiles: places.yaml\n", GATED]);
    let utf16 = "\u{feff}dev: {label: d}\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    sandbox.write("places.yaml", utf16.collect::<Vec<u8>>());
    sandbox.cli(&["validate", "job.yaml"], 0);
    sandbox.write("places.yaml", b"dev: {label: K\xf6ln}");
    assert_mentions(&sandbox.cli(&["validate", "job.yaml"], 2).stderr, &["places.yaml: it isn't UTF-8"]);
}

#[test]
fn a_value_that_fails_names_its_profile() {
    let sandbox = job(&["profiles: {dev: {label: \"${{ 'x'::int }}\"}}\n", GATED]);
    assert_mentions(sandbox.run(&["--profile", "dev"], 1).message(), &["in `profile.label`: profile `dev`: in `'x'"]);
}
