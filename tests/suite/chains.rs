//! Random chains of blocking processors give what the oracle does, with hardly any memory and however they are
//! interrupted.

use serde_json::value::RawValue;

use crate::{
    cases::{chunk_job, csv_records, each, litter},
    dice::{Dice, seeds},
    oracle::{Cell, Chain},
    sandbox::{Execution, Sandbox, assert_mentions},
};

/// Each with how often a chain may pass it.
const CRASH_POINTS: [(&str, usize); 10] = [
    ("run-written", 20),
    ("runs-merged", 12),
    ("pass-ended", 4),
    ("files-written", 8),
    ("chunk-committed", 8),
    ("checkpoint-saved", 12),
    ("files-synced", 8),
    ("rows-uncommitted", 3),
    ("files-finished", 1),
    ("renamed", 2),
];

fn job_of(chain: &Chain, dice: &mut Dice) -> Sandbox {
    let mut processors = chain.processors.clone();
    if dice.one_in(2) {
        // Chunks then commit one by one, so that an interruption falls inside this pass.
        processors.insert(dice.below(processors.len() + 1), "{throttle: 5000}".into());
    }
    let table = if dice.one_in(2) { ", {sql: {db: target.db, table: t}}" } else { "" };
    let mut sandbox = chunk_job(&[
        &format!("size: {}", dice.pick(&[3, 17, 50, 1000])),
        &format!("threads: {}", dice.pick(&[1, 2, 3])),
        &format!("atomic: {}", dice.one_in(8)),
        "memory: 16MB",
        &format!("read: {}", chain.reader),
        &format!("process: [{}]", processors.join(", ")),
        &format!("write: [{{jsonl: {{path: out.jsonl}}}}{table}]"),
        "skip: {limit: '${{ params.skips }}', rejects: rejects.csv}",
    ]);
    let job = sandbox.read("job.yaml") + "params: {skips: {type: int, default: 1000000}}\n";
    println!("{job}");
    sandbox.write("job.yaml", job);
    chain.files.iter().for_each(|(name, content)| sandbox.write(name, content));
    sandbox.sqlite("target.db", "CREATE TABLE t (k, t, v)");
    sandbox.env.push(("BATCH_TUI_SHRINK".into(), dice.pick(&["500", "2000"]).into()));
    sandbox
}

/// Runs the job to its end, through kills and through failures at a skip limit that is too low.
fn run_with_interruptions(sandbox: &Sandbox, skips: usize, dice: &mut Dice) -> Execution {
    let (mut launch, mut limit) = (["run", "job.yaml"], 0);
    for _ in 0..3 {
        limit += dice.below(2 * skips + 1);
        let (point, most) = dice.pick(&CRASH_POINTS);
        let point = format!("{point}:{}", 1 + dice.below(most));
        println!("{point}, with at most {limit} skips");
        let mut command = sandbox.command(&launch);
        command.arg(format!("skips={limit}")).env("BATCH_TUI_CRASH_AT", point);
        let finished = Sandbox::finish(command);
        match finished.code {
            Some(0) => return sandbox.latest().unwrap(),
            Some(_) => assert_mentions(&finished.stderr, &["past the skip limit"]),
            None => {}
        }
        launch = ["restart", "job"];
    }
    sandbox.restart(&["skips=1000000"], 0)
}

fn cells_of(line: &str) -> [Cell; 3] {
    let object: indexmap::IndexMap<&str, &RawValue> = serde_json::from_str(line).unwrap();
    assert!(object.keys().eq(&["k", "t", "v"]), "{line}");
    [0, 1, 2].map(|field| match object[field].get() {
        "null" => Cell::Null,
        text if text.starts_with('"') => Cell::Text(serde_json::from_str(text).unwrap()),
        number => Cell::Number(number.parse().unwrap()),
    })
}

#[test]
fn random_chains_agree_with_the_oracle() {
    each(seeds(30), |seed| {
        let mut dice = Dice::new(seed);
        let chain = Chain::random(&mut dice);
        let sandbox = job_of(&chain, &mut dice);
        let execution = run_with_interruptions(&sandbox, chain.skipped.len(), &mut dice);

        let written: Vec<_> = sandbox.read("out.jsonl").lines().map(cells_of).collect();
        for (nth, (written, expected)) in written.iter().zip(&chain.rows).enumerate() {
            assert_eq!(*written, expected.cells, "item {nth}");
        }
        assert_eq!(written.len(), chain.rows.len());
        let rejected: Vec<_> = csv_records(&sandbox.read("rejects.csv")).iter().map(|row| row[..2].join(",")).collect();
        assert_eq!(rejected, chain.skipped);
        if sandbox.read("job.yaml").contains("target.db") {
            assert_eq!(sandbox.sqlite("target.db", "SELECT count(*) FROM t"), written.len().to_string());
        }
        let counts = [
            ("read", chain.read),
            ("add", chain.added),
            ("write", chain.rows.len()),
            ("filter", chain.filtered),
            ("merge", chain.merged),
            ("process_skip", chain.skipped.len()),
        ];
        execution.assert_counts("load", "totals", &counts.map(|(name, count)| (name, count as u64)));
        assert_eq!(litter(&sandbox), [""; 0]);
    });
}
