//! Processors, expressions as a job sees them, and the counting of skips and retries.

use serde_json::json;

use crate::{
    cases::{chunk_job, csv_records, each, edit},
    sandbox::{Sandbox, assert_mentions, until},
};

const READ: &str = "read: {csv: {path: in.csv, types: {n: int}}}";
const WRITE: &str = "write: [{csv: {path: out.csv}}]";

fn process_job(processors: &str) -> Sandbox {
    let sandbox = chunk_job(&["size: 2", READ, &format!("process: [{processors}]"), WRITE]);
    sandbox.write("in.csv", "n,Full Name\n1,ann\n2,bo\n,cy\n");
    sandbox.write("codes.csv", "code,label,n\n1,one,7\n,none,7\n");
    sandbox
}

fn lookup(rest: &str) -> String {
    format!("{{lookup: {{read: {{csv: {{path: codes.csv, types: {{code: int}}}}}}, {rest}}}}}")
}

#[test]
fn processors_shape_items() {
    let cases = [
        ("{filter: n > 1}".into(), "n,Full Name\n2,bo\n"),
        ("{filter: NOT n > 1}".into(), "n,Full Name\n1,ann\n"),
        ("{set: {m: n * 2, n: m + 1}}".into(), "n,Full Name,m\n3,ann,2\n5,bo,4\n,cy,\n"),
        ("{select: [full_name, n]}, {filter: n = 1}".into(), "Full Name,n\nann,1\n"),
        ("{drop: [n]}, {rename: {Full Name: who}}, {set: {who: upper(who)}}".into(), "who\nANN\nBO\nCY\n"),
        ("{rename: {n: Full Name, Full Name: n}}, {filter: n = 'bo'}".into(), "Full Name,n\n2,bo\n"),
        (lookup("match: {code: n}, take: [label], missing: filter"), "n,Full Name,label\n1,ann,one\n"),
        (
            lookup("match: {code: n * 1.0}, take: [label], missing: empty"),
            "n,Full Name,label\n1,ann,one\n2,bo,\n,cy,\n",
        ),
        ("{run: cat}, {filter: n = 2}".into(), "n,Full Name\n2,bo\n"),
        ("{filter: n > 9}, {run: cat}".into(), "n,Full Name\n"),
    ];
    each::<(String, _)>(cases, |(processors, expected)| {
        let sandbox = process_job(&processors);
        sandbox.run(&[], 0);
        assert_eq!(sandbox.read("out.csv"), expected);
    });
}

#[test]
fn mistakes_in_the_job_are_never_skipped() {
    let cases: [(String, &[&str]); 11] = [
        ("{set: {x: upper(ful_name)}}".into(), &["ful_name", "Full Name"]),
        ("{filter: full_name > 1}".into(), &["text"]),
        ("{set: {x: full_name + 1}}".into(), &["text"]),
        ("{select: [m]}".into(), &["`m`"]),
        ("{rename: {n: full name}}".into(), &["ame"]),
        (lookup("match: {code: n}, take: [n]"), &["`n`"]),
        (lookup("match: {n: full_name}, take: [label]"), &["7"]),
        (lookup("match: {code: full_name}, take: [label]"), &["text"]),
        ("{run: 'read line; echo \"$line\"; exit 7'}".into(), &["7"]),
        ("{run: 'while read line; do echo nonsense; done'}".into(), &["nonsense"]),
        ("{run: [no-such-program]}".into(), &["no-such-program"]),
    ];
    each(cases, |(processors, words)| {
        let sandbox = process_job(&processors);
        edit(&sandbox, "job.yaml", "size: 2", "skip: {limit: unlimited}");
        assert_mentions(sandbox.run(&[], 1).message(), words);
        assert!(!sandbox.exists("out.csv"));
    });
}

#[test]
fn a_fault_of_one_item_is_invalid() {
    let cases = [
        ("{validate: {must be one: n = 1}}".into(), 2, "must be one"),
        ("{set: {x: 1 / (n - 2)}}".into(), 1, "zero"),
        ("{set: {x: n * 9223372036854775807}}".into(), 1, "overflow"),
        ("{set: {x: CAST(1 / n AS int)}}".into(), 1, "0.5"),
        (lookup("match: {code: n}, take: [label]"), 2, "2"),
    ];
    each::<(String, _, _)>(cases, |(processors, skips, word)| {
        let sandbox = process_job(&processors);
        assert_mentions(sandbox.run(&[], 1).message(), &["in.csv", "line 3", word]);
        edit(&sandbox, "job.yaml", "size: 2", "skip: {limit: 2, only: [invalid], rejects: rejects.csv}");
        let counts = [("read", 3), ("write", 3 - skips), ("process_skip", skips), ("rollback", 0)];
        sandbox.restart(&[], 0).assert_counts("load", "metrics", &counts);
        assert_eq!(
            [1, 2, 4].map(|at| csv_records(&sandbox.read("rejects.csv"))[0][at].clone()),
            ["3", "process", "2,bo"]
        );
    });
}

#[test]
fn expressions_follow_sql_with_exact_decimals() {
    let cases = [
        ("3 * 1.10", "3.30"),
        ("7 / 2", "3.5"),
        ("6.00 / 2", "3"),
        ("-7 % 3", "-1"),
        ("round(-2.5)", "-3"),
        ("round(1.005, 2)", "1.01"),
        ("floor(-1.5) || '/' || ceil(1.2)", "-2/2"),
        ("1 IN (2, NULL)", ""),
        ("NULL OR true", "true"),
        ("'a.c' LIKE 'a._' AND 'ÉA' ILIKE 'é%' AND NOT 'abc' LIKE 'a.c'", "true"),
        ("CASE n WHEN 1 THEN 'one' END", "one"),
        ("n NOT BETWEEN 2 AND 3", "true"),
        ("DATE '2026-03-01' - 1", "2026-02-28"),
        ("DATE '2026-03-01' - DATE '2026-02-01'", "28"),
        ("add_months(DATE '2024-01-31', 1)", "2024-02-29"),
        ("to_char(to_date('4/3/2026', '%d/%m/%Y'), '%Y%m%d')", "20260304"),
        ("substr('héllo', 2, 3) || length('héllo')", "éll5"),
        ("split_part('a-b-c', '-', 2) || lpad('7', 3, '0')", "b007"),
        ("regexp_replace('a1b2', '[0-9]', '_')", "a_b_"),
        ("coalesce(nullif(n, 1), greatest(2, 3.5))", "3.5"),
        ("substr(sha256('abc'), 1, 8)", "ba7816bf"),
        ("CAST('12' AS int) + 1", "13"),
    ];
    let fields: Vec<String> = cases.iter().enumerate().map(|(at, case)| format!("f{at}: {:?}", case.0)).collect();
    let sandbox = process_job(&format!("{{set: {{{}}}}}", fields.join(", ")));
    sandbox.run(&[], 0);
    let values = csv_records(&sandbox.read("out.csv")).remove(0);
    each(cases.iter().zip(&values[2..]), |((_, expected), value)| assert_eq!(value, expected));
}

const ANSWERS: &str = r#"while read -r line; do case $line in
  *'"n":2'*) echo null;;
  *'"n":3'*) echo '{"$invalid": "three is out"}';;
  *'"n":4'*) echo x >> tries; if [ $(wc -l < tries) -le 2 ]; then echo '{"$retry": "busy"}'; else echo '{"v": 4.40}'; fi;;
  *) echo '{"v": 1.10}';;
esac; done"#;

fn program_job(retries: u32) -> Sandbox {
    let process = "process: [{run: [sh, answers.sh]}]";
    let sandbox = chunk_job(&["size: 2", "read: {range: {from: 1, to: 5}}", process, WRITE, "skip: {limit: 5}"]);
    edit(&sandbox, "job.yaml", "    chunk:", &format!("    retry: {{limit: {retries}, backoff: 1ms}}\n    chunk:"));
    sandbox.write("answers.sh", ANSWERS);
    sandbox
}

#[test]
fn a_program_filters_rejects_and_asks_for_retries() {
    let sandbox = program_job(2);
    let counts =
        [("read", 5), ("write", 3), ("filter", 1), ("process_skip", 1), ("retry", 2), ("rollback", 2), ("commit", 3)];
    sandbox.run(&[], 0).assert_counts("load", "metrics", &counts);
    assert_eq!(sandbox.read("out.csv"), "v\n1.10\n4.40\n1.10\n");
    assert_eq!(sandbox.json(&["skips", "job"], 0).as_array().unwrap().len(), 1);
}

#[test]
fn a_transient_error_past_the_retry_limit_fails_and_is_never_skipped() {
    let sandbox = program_job(1);
    let run = sandbox.run(&[], 1);
    assert_mentions(run.message(), &["busy"]);
    run.assert_counts("load", "metrics", &[("read", 2), ("skip", 0), ("retry", 1), ("rollback", 2)]);
    sandbox.restart(&[], 0).assert_counts("load", "totals", &[("read", 5), ("write", 3), ("skip", 1)]);
    assert_eq!(sandbox.read("out.csv"), "v\n1.10\n4.40\n1.10\n");
}

/// Five items in one chunk. The program notes each in `asked`, and wants a retry while the condition holds.
fn busy_job(retry: &str, condition: &str) -> Sandbox {
    let sandbox = chunk_job(&["read: {range: {from: 1, to: 5}}", "process: [{run: [sh, busy.sh]}]", WRITE]);
    edit(&sandbox, "job.yaml", "    chunk:", &format!("    retry: {retry}\n    chunk:"));
    let answer = format!(r#"if {condition}; then echo '{{"$retry": "busy"}}'; else echo "$item"; fi"#);
    sandbox
        .write("busy.sh", format!(r#"while read -r item; do echo "$item" | tr -dc '0-9\n' >> asked; {answer}; done"#));
    sandbox
}

#[test]
fn each_item_of_a_program_has_its_own_tries() {
    let sandbox = busy_job("{limit: 1, backoff: 1ms}", "[ $(($(wc -l < asked) % 2)) = 1 ]");
    sandbox.run(&[], 0).assert_counts("load", "totals", &[("write", 5), ("retry", 5)]);
    assert_eq!(sandbox.read("asked").replace('\n', ""), "1122334455");
}

#[test]
fn a_stop_during_a_back_off_keeps_the_answers_so_far() {
    let sandbox = busy_job("{limit: 1, backoff: 1h}", "[ $(wc -l < asked) = 4 ]");
    let mut running = sandbox.spawn(&["run", "job.yaml"]);
    until("the fourth item", || {
        std::fs::read_to_string(sandbox.path("asked")).ok().filter(|asked| asked.contains('4'))
    });
    sandbox.cli(&["stop", "job"], 0);
    running.exit_code();
    sandbox.latest().unwrap().assert_counts("load", "totals", &[("write", 3)]);
    sandbox.restart(&[], 0).assert_counts("load", "totals", &[("read", 5), ("write", 5)]);
    assert_eq!(sandbox.read("asked").replace('\n', ""), "123445");
    assert_eq!(sandbox.read("out.csv"), "n\n1\n2\n3\n4\n5\n");
}

#[test]
fn a_program_gets_more_than_a_pipe_holds_without_a_deadlock() {
    let process = r#"process: [{set: {wide: "lpad('x', 5000, '.')"}}, {run: cat}]"#;
    let sandbox = chunk_job(&["read: {range: {from: 1, to: 200}}", process, "write: [{discard: {}}]"]);
    sandbox.run(&[], 0).assert_counts("load", "metrics", &[("write", 200)]);
}

#[test]
fn the_skip_limit_spans_restarts_and_rejects_can_be_read_after_a_failure() {
    let sandbox = chunk_job(&["size: 1", READ, WRITE, "skip: {limit: 1, rejects: rejects.csv}", "sums: {total: n}"]);
    sandbox.write("in.csv", "n,t\n1,a\nx,b\n,c\ny,d\n5,e\n");
    assert_mentions(sandbox.run(&[], 1).message(), &["in.csv", "line 5", "`n`", "'y'"]);
    assert_eq!(csv_records(&sandbox.read("rejects.csv")).len(), 1);
    sandbox.restart(&[], 1);
    edit(&sandbox, "job.yaml", "limit: 1", "limit: 2");
    let last = sandbox.restart(&[], 0);
    last.assert_counts("load", "metrics", &[("read", 1), ("read_skip", 1)]);
    last.assert_counts("load", "totals", &[("read", 3), ("read_skip", 2), ("commit", 4)]);
    assert_eq!(last.step("load")["context"], json!({"total": 6}));
    assert_eq!(csv_records(&sandbox.read("rejects.csv")).len(), 2);
    assert_eq!(["1", "2", "3"].map(|id| sandbox.json(&["skips", id], 0).as_array().unwrap().len()), [1, 0, 1]);
}

#[test]
fn only_limits_what_is_skipped_and_rejects_is_always_written() {
    let sandbox = chunk_job(&[READ, WRITE, "skip: {limit: 9, only: [invalid], rejects: rejects.csv}"]);
    sandbox.write("in.csv", "n\nx\n");
    sandbox.run(&[], 1);
    sandbox.write("in.csv", "n\n1\n");
    sandbox.run(&[], 0);
    assert_eq!(sandbox.read("rejects.csv"), "source,line,phase,error,record\n");
}

#[test]
fn the_repository_keeps_the_first_thousand_skips_and_rejects_all() {
    let sandbox = chunk_job(&[READ, WRITE, "skip: {limit: unlimited, rejects: rejects.csv}"]);
    sandbox.write("in.csv", format!("n\n{}", "x\n".repeat(1200)));
    sandbox.run(&[], 0).assert_counts("load", "metrics", &[("read", 0), ("read_skip", 1200), ("commit", 1)]);
    let skips = sandbox.json(&["skips", "job"], 0);
    assert_eq!((skips.as_array().unwrap().len(), &skips[999]["line"]), (1000, &json!(1001)));
    assert_eq!(csv_records(&sandbox.read("rejects.csv")).len(), 1200);
}

#[test]
fn a_throttle_takes_its_time() {
    let sandbox = chunk_job(&["read: {range: {from: 1, to: 21}}", "process: [{throttle: 100}]", WRITE]);
    let start = std::time::Instant::now();
    sandbox.run(&[], 0);
    assert!(start.elapsed().as_millis() >= 200);
}

/// The writers are slower than the reader, so the reading thread does part of the processing.
#[test]
fn a_long_input_is_processed_once_whichever_thread_does_it() {
    let sandbox = chunk_job(&[
        "size: 100",
        READ,
        "process:",
        "  - set: {n: n + 1}",
        "  - filter: n % 10 != 0",
        "  - validate: {unlucky: n % 9973 != 0}",
        "  - set: {m: CASE WHEN word = 'fatal' THEN word + 1 ELSE n * 2 END}",
        "  - drop: [word]",
        "write: [{csv: {path: out.csv}}, {jsonl: {path: a.jsonl}}, {jsonl: {path: b.jsonl}}]",
        "skip: {limit: unlimited, rejects: rejects.csv}",
    ]);
    let input = |word: &str| {
        let row = |n| format!("{n},{}\n", if n == 55_050 { word } else { "fine" });
        "n,word\n".to_string() + &(0..60_000).map(row).collect::<String>()
    };
    sandbox.write("in.csv", input("fatal"));
    let failed = sandbox.run(&[], 1);
    assert_mentions(failed.message(), &["line 55052", "word"]);
    failed.assert_counts("load", "totals", &[("read", 55_000), ("filter", 5_500), ("process_skip", 5)]);

    sandbox.write("in.csv", input("fine"));
    sandbox.restart(&[], 0).assert_counts(
        "load",
        "totals",
        &[("read", 60_000), ("filter", 6_000), ("process_skip", 6)],
    );
    let kept = (1..=60_000).filter(|n| n % 10 != 0 && n % 9973 != 0);
    let expected = "n,m\n".to_string() + &kept.map(|n| format!("{n},{}\n", n * 2)).collect::<String>();
    assert!(sandbox.read("out.csv") == expected, "the output differs");
    assert_eq!(sandbox.read("rejects.csv").lines().count(), 1 + 6);
}

#[test]
fn a_key_that_a_program_answers_twice_makes_the_item_invalid() {
    let sandbox = chunk_job(&[READ, r#"process: [run: [sed, -u, '2s/}/,"N":7}/']]"#, WRITE]);
    sandbox.write("in.csv", "n\n1\n2\n");
    let failed = sandbox.run(&[], 1);
    assert_mentions(failed.message(), &["line 3", "`N` is repeated"]);
    assert_eq!(failed.step("load")["error_kind"], "invalid");
}

#[test]
fn ranges_that_overlap_only_as_text_lead_to_types() {
    let lookup = "process: [lookup: {read: {csv: {path: rates.csv}}, between: {value: n, from: low, to: high}}]";
    let sandbox = chunk_job(&[READ, lookup, WRITE]);
    sandbox.write("in.csv", "n\n5\n");
    sandbox.write("rates.csv", "low,high\n1,9\n10,99\n");
    assert_mentions(&sandbox.cli(&["run", "job.yaml"], 1).stderr, &["overlap", "`types`"]);
}
