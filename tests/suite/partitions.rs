//! Plans, what a partitioned step adds up, and which partitions a restart runs.

use serde_json::json;

use crate::{
    cases::{each, edit, files_under, sorted_trail, steps_job, trail},
    sandbox::{Execution, Sandbox, assert_mentions},
};

#[test]
fn plans_give_names_and_values() {
    let bounds = "partition.from || '..' || partition.to";
    let cases = [
        ("range: {from: 1, to: 10, count: 3}", bounds, "p:0=1..4 p:1=5..7 p:2=8..10"),
        ("range: {from: -1, to: 0, count: 5}", bounds, "p:0=-1..-1 p:1=0..0"),
        (
            "range: {from: -9223372036854775807, to: 9223372036854775806, count: 2}",
            bounds,
            "p:0=-9223372036854775807..-1 p:1=0..9223372036854775806",
        ),
        (
            "files: in/*",
            "partition.stem || ends_with(partition.path, 'in/' || partition.name)",
            "p:a.csv.gz=atrue p:b[1].csv=b[1]true",
        ),
        ("list: [{name: z, rate: 1.10}, {name: NO, rate: 2}]", "'' || partition.rate", "p:z=1.10 p:NO=2"),
    ];
    each(cases, |(plan, value, expected)| {
        let sandbox = steps_job(&[&format!("{{id: p, partition: {{threads: 1, {plan}}}, set: {{v: {value:?}}}}}")]);
        ["in/b[1].csv", "in/a.csv.gz"].iter().for_each(|file| sandbox.write(file, ""));
        let run = sandbox.run(&[], 0);
        let value = |name: &&str| format!("{name}={}", run.step(name)["context"]["v"].as_str().unwrap());
        assert_eq!(run.names()[1..].iter().map(value).collect::<Vec<_>>().join(" "), expected);
    });
}

#[test]
fn an_empty_plan_fails_unless_allowed() {
    let sandbox = steps_job(&["{id: p, partition: {files: in/*.csv}, sleep: 0ms}"]);
    assert_mentions(sandbox.run(&[], 1).message(), &["in/*.csv"]);
    edit(&sandbox, "job.yaml", "files:", "allow_empty: true, files:");
    assert_eq!(sandbox.run(&[], 0).step("p")["exit_status"], "NO_DATA");
    sandbox.write("in/late.csv", "");
    assert_eq!(trail(&Execution(sandbox.json(&["restart", "1"], 0))), "p p:late.csv");
}

#[test]
fn clashes_fail_before_any_partition_starts() {
    let own = "write: [{csv: {path: '${{ partition.name }}.out'}}]";
    let cases = [
        ("files: '*/same.csv'", own.to_string(), "same.csv"),
        ("files: a/*.csv", "write: [{csv: {path: one.out}}]".into(), "one.out"),
        ("files: a/*.csv", format!("{own}, skip: {{limit: 1, rejects: bad.out}}"), "bad.out"),
    ];
    each(cases, |(plan, rest, word)| {
        let element =
            format!("{{id: p, partition: {{{plan}}}, chunk: {{read: {{range: {{from: 1, to: 1}}}}, {rest}}}}}");
        let sandbox = steps_job(&[&element]);
        ["a/same.csv", "a/other.csv", "b/same.csv"].iter().for_each(|file| sandbox.write(file, ""));
        let run = sandbox.run(&[], 1);
        assert_mentions(run.message(), &[word]);
        assert_eq!(trail(&run), "p!");
    });
}

#[test]
fn a_restart_runs_only_the_unfinished_partitions_of_the_stored_plan() {
    let sandbox = Sandbox::with_job(
        "
        steps:
          - id: p
            partition: {files: in/*.csv, threads: 1}
            promote: [total]
            listeners: {before: echo before >> calls, on_failure: echo failure >> calls, after: echo $BATCH_READ_COUNT >> calls}
            chunk:
              size: 1
              read:
                csv:
                  path: ${{ partition.path }}
                  types: {v: decimal}
              write:
                - csv:
                    path: out/${{ partition.name }}
                    footer: ${{ steps.p.write_count }} rows
              skip: {limit: 1}
              sums: {total: v}
        ",
    );
    sandbox.write("in/a.csv", "v\n0.1\nx\ny\n");
    sandbox.write("in/b.csv", "v\nx\n0.2\n");
    assert_eq!(trail(&sandbox.run(&[], 1)), "p! p:a.csv! p:b.csv");
    sandbox.write("in/a.csv", "v\n0.1\nx\n0.4\n");
    sandbox.write("in/c.csv", "v\n9\n");
    let restarted = sandbox.restart(&[], 0);
    assert_eq!(trail(&restarted), "p p:a.csv");
    restarted.assert_counts("p", "metrics", &[("read", 1), ("skip", 1)]);
    restarted.assert_counts("p", "totals", &[("read", 3), ("skip", 2), ("commit", 5)]);
    assert_eq!(restarted.0["context"], json!({"total": 0.7}));
    assert_eq!(files_under(&sandbox.path("out")), ["a.csv", "b.csv"]);
    assert_eq!(sandbox.read("out/a.csv"), "v\n0.1\n0.4\n2 rows\n");
    assert_eq!(sandbox.read("calls"), "before\nfailure\n2\nbefore\n3\n");
}

#[test]
fn a_partitioned_flow_step_keeps_each_partitions_steps_apart() {
    let sandbox = steps_job(&["{id: p, partition: {list: [{name: x}, {name: y}]}, flow_step: [\
        {id: a, set: {mine: partition.name}}, {id: b, assert: steps.a.context.mine = partition.name}, \
        {id: c, run: '[ $BATCH_STEP = c:x ] || [ -e mended ]'}]}"]);
    assert_eq!(sorted_trail(&sandbox.run(&[], 1)), "a:x a:y b:x b:y c:x c:y! p! p:x p:y!");
    sandbox.write("mended", "");
    assert_eq!(trail(&sandbox.restart(&[], 0)), "p p:y c:y");
}

#[test]
fn threads_is_how_many_run_at_once() {
    let script = "touch on.$BATCH_STEP; ls on.* | wc -l >> seen; until grep -q 3 seen; do ls on.* | wc -l >> seen; done; rm on.$BATCH_STEP";
    let partition = "partition: {threads: 3, range: {from: 1, to: 7, count: 7}}";
    let sandbox = steps_job(&[&format!("{{id: p, timeout: 60s, {partition}, run: '{script}'}}")]);
    sandbox.run(&[], 0);
    assert_eq!(sandbox.read("seen").lines().max(), Some("3"));
}

#[test]
fn a_stop_leaves_waiting_partitions_for_the_restart() {
    let sandbox = steps_job(&[
        "{id: p, partition: {threads: 1, list: [{name: a}, {name: b}, {name: c}]}, wait_for: '${{ partition.name }}.go'}",
    ]);
    sandbox.write("a.go", "");
    let mut running = sandbox.spawn(&["run", "job.yaml"]);
    sandbox.await_step("p:b", |_| true);
    sandbox.cli(&["stop", "job"], 0);
    assert_eq!((running.exit_code(), trail(&sandbox.latest().unwrap()).as_str()), (Some(3), "p? p:a p:b?"));
    ["b.go", "c.go"].iter().for_each(|file| sandbox.write(file, ""));
    assert_eq!(trail(&sandbox.restart(&[], 0)), "p p:b p:c");
}

#[test]
fn partitions_may_each_run_a_child_job() {
    let sandbox = steps_job(&[
        "{id: p, partition: {list: [{name: a}, {name: b}]}, job: {file: child.yaml, params: {part: '${{ partition.name }}'}}}",
    ]);
    sandbox.write(
        "child.yaml",
        "name: child\nparams: {part: {}}\nsteps: [{id: a, run: [test, -e, '${{ params.part }}']}]",
    );
    sandbox.write("a", "");
    assert_eq!(sorted_trail(&sandbox.run(&[], 1)), "p! p:a p:b!");
    sandbox.write("b", "");
    assert_eq!(trail(&sandbox.restart(&[], 0)), "p p:b");
    assert_eq!(sandbox.sqlite("state/repository.db", "SELECT count(*) FROM job_instance"), "3");
}

#[test]
fn nested_partitions_whose_names_hold_colons_never_share_a_record() {
    let inner =
        "{id: inner, partition: {list: [{name: '${{ partition.sub }}'}]}, run: 'test -e go; echo $BATCH_STEP >> ran'}";
    let plan = "{list: [{name: '10', sub: '30:x'}, {name: '10:30', sub: x}], threads: 1}";
    let sandbox = steps_job(&[&format!("{{id: outer, partition: {plan}, flow_step: [{inner}]}}")]);
    sandbox.run(&[], 1);
    sandbox.write("go", "");
    sandbox.restart(&[], 0);
    assert_eq!(sandbox.read("ran"), "inner:10:30:x\ninner:10%3A30:x\n");
}

#[test]
fn of_two_partitions_that_move_files_of_one_name_the_second_keeps_its_file() {
    let body = "move: {from: '${{ partition.name }}/*', to: archive}";
    let sandbox =
        steps_job(&[&format!("{{id: m, partition: {{list: [{{name: a}}, {{name: b}}], threads: 2}}, {body}}}")]);
    // Comparing a large file that is already there keeps both busy after each has found the other names free.
    for folder in ["a", "b", "archive"] {
        sandbox.write(&format!("{folder}/z"), vec![0; 20 << 20]);
    }
    let names: Vec<String> = (0..40).map(|number| format!("{}/{}", ["a", "b"][number % 2], number / 2)).collect();
    names.iter().for_each(|name| sandbox.write(name, name));
    assert_mentions(sandbox.run(&[], 1).message(), &["overwrite"]);
    for name in &names {
        let moved = format!("archive/{}", &name[2..]);
        assert!(sandbox.exists(name) || sandbox.read(&moved) == *name, "{name} is lost");
    }
}

#[test]
fn a_sum_over_partitions_may_outgrow_an_int() {
    let sandbox = steps_job(&[
        "{id: all, partition: {list: [name: a, name: b]}, \
          chunk: {read: {range: {from: 1, to: 1}}, write: [discard: {}], sums: {total: 9000000000000000000}}}",
        "{id: check, assert: \"steps.all.context.total::text = '18000000000000000000'\"}",
    ]);
    assert_eq!(sorted_trail(&sandbox.run(&[], 0)), "all all:a all:b check");
}
