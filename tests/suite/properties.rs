//! Generated jobs and data. The seed is fixed, so a failure comes back on every run.

use proptest::{
    collection::vec,
    option,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};
use serde_json::{Value, json};

use crate::{
    cases::{chunk, chunk_job, csv_records, edit, hidden_files, steps_job},
    sandbox::{Execution, Sandbox},
};

fn config(cases: u32) -> Config {
    Config {
        cases,
        failure_persistence: None,
        rng_seed: RngSeed::Fixed(352),
        max_shrink_iters: 60,
        ..Config::default()
    }
}

#[derive(Debug, Clone)]
enum Element {
    /// Fails in the executions whose bit is set. If `caught`, it then leaves its list.
    Step {
        fails_in: u8,
        caught: bool,
        partitioned: bool,
    },
    /// A step, then a decision that stops the job in this execution.
    Pause(u8),
    Flow(Vec<Element>),
    FlowStep(Vec<Element>),
    Split(Vec<Vec<Element>>),
}

fn elements() -> impl Strategy<Value = Vec<Element>> {
    let step = (prop_oneof![Just(0), 0..16u8], prop::bool::weighted(0.2), prop::bool::weighted(0.2))
        .prop_map(|(fails_in, caught, partitioned)| Element::Step { fails_in, caught, partitioned });
    let element = prop_oneof![5 => step, 1 => (1..4u8).prop_map(Element::Pause)].prop_recursive(3, 12, 3, |inner| {
        let list = vec(inner, 1..3);
        prop_oneof![
            list.clone().prop_map(Element::Flow),
            list.clone().prop_map(Element::FlowStep),
            vec(list, 2..4).prop_map(Element::Split)
        ]
    });
    vec(element, 1..4)
}

/// Each step that succeeds adds its name to the file `done`. `expected` gets the names of all steps.
fn yaml_of(elements: &[Element], prefix: &str, expected: &mut Vec<String>) -> String {
    let yaml = elements.iter().enumerate().map(|(at, element)| {
        let id = format!("{prefix}_{at}");
        let run =
            |mask| format!("run: '[ $(({mask} >> ($BATCH_EXECUTION_ID - 1) & 1)) = 0 ]; echo $BATCH_STEP >> done'");
        let body = match element {
            Element::Step { fails_in, caught, partitioned } => {
                let on = if *caught { ", on: {FAILED: leave}" } else { "" };
                if *partitioned {
                    expected.extend([format!("{id}:1"), format!("{id}:2")]);
                    let mask = format!("{fails_in} * ${{BATCH_STEP#*:}} % 16");
                    format!("{}, partition: {{list: [{{name: 1}}, {{name: 2}}]}}{on}", run(mask))
                } else {
                    expected.push(id.clone());
                    format!("{}{on}", run(fails_in.to_string()))
                }
            }
            Element::Pause(execution) => {
                expected.push(id.clone());
                let decision = format!("decision: {{cases: {{HOLD: job.execution_id = {execution}}}, otherwise: GO}}");
                format!(
                    "flow: [{{id: {id}, {}}}, {{id: {id}d, {decision}, on: {{HOLD: stop, GO: leave}}}}]",
                    run("0".into())
                )
            }
            Element::Flow(inner) => format!("flow: [{}]", yaml_of(inner, &id, expected)),
            Element::FlowStep(inner) => format!("flow_step: [{}]", yaml_of(inner, &id, expected)),
            Element::Split(flows) => {
                let flows = flows.iter().enumerate();
                let flows =
                    flows.map(|(at, flow)| format!("{id}f{at}: [{}]", yaml_of(flow, &format!("{id}x{at}"), expected)));
                format!("split: {{{}}}", flows.collect::<Vec<_>>().join(", "))
            }
        };
        format!("{{id: {id}{}, {body}}}", if matches!(element, Element::Pause(_)) { "p" } else { "" })
    });
    yaml.collect::<Vec<_>>().join(", ")
}

/// A text, an int, a decimal's cents, a bool and a day of the month.
type Row = (String, Option<i32>, Option<i32>, Option<bool>, Option<u8>);

fn rows() -> impl Strategy<Value = Vec<Row>> {
    let pieces = [
        "a", "é", "日", "😀", " ", ",", ";", "|", "\t", "\"", "'", "\\", "\n", "\r", "\r\n", "=", "007", "<&",
        "_x0041_",
    ];
    let text = vec(select(pieces.to_vec()), 0..5).prop_map(|pieces| pieces.concat());
    vec((text, any::<Option<i32>>(), any::<Option<i32>>(), any::<Option<bool>>(), option::of(1..29u8)), 1..25)
}

fn assert_round_trip(rows: &[Row], writer: &str, reader: &str) -> Sandbox {
    let types = "types: {k: int, t: text, n: int, d: decimal(2), b: bool, day: date}";
    let copy = |id, reader: &str, writer| {
        format!("{{id: {id}, chunk: {{size: 4, read: {{{reader}, {types}}}}}, write: [{writer}]}}}}")
    };
    let sandbox = steps_job(&[
        &copy("write", "jsonl: {path: in.jsonl", format!("{{{writer}}}}}")),
        &copy("read", reader, "{jsonl: {path: out.jsonl}}".into()),
    ]);
    let line = |(k, (t, n, cents, b, day)): (usize, &Row)| {
        let (d, day) = (cents.map(|cents| f64::from(cents) / 100.0), day.map(|day| format!("2024-02-{day:02}")));
        json!({"k": k, "t": t, "n": n, "d": d, "b": b, "day": day})
    };
    let items: Vec<Value> = rows.iter().enumerate().map(line).collect();
    sandbox.write("in.jsonl", items.iter().map(|item| format!("{item}\n")).collect::<String>());
    sandbox.run(&[], 0);
    let output = sandbox.read("out.jsonl");
    assert_eq!(output.lines().count(), items.len(), "{writer}");
    for (line, item) in output.lines().zip(&items) {
        let mut read: Value = serde_json::from_str(line).unwrap();
        // A text file or a sheet can't tell an empty text from a null.
        read["t"] = read["t"].as_str().unwrap_or_default().into();
        assert_eq!(&read, item, "{writer}");
    }
    sandbox
}

/// What becomes of a line of input.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Fate {
    Written,
    Filtered,
    Unparsable,
    Invalid,
    Refused,
}

fn fates() -> impl Strategy<Value = Vec<Fate>> {
    use Fate::*;
    vec(select(vec![Written, Written, Written, Filtered, Unparsable, Invalid, Refused]), 0..30)
}

proptest! {
    #![proptest_config(config(16))]

    #[test]
    fn every_step_succeeds_exactly_once_however_the_job_fails_and_stops(elements in elements()) {
        let mut expected = Vec::new();
        let sandbox = Sandbox::with_job(&format!("steps: [{}]", yaml_of(&elements, "s", &mut expected)));
        let mut completed: Vec<String> = Vec::new();
        for attempt in 1..=5 {
            let arguments = if attempt == 1 { ["run", "job.yaml", "--json"] } else { ["restart", "job", "--json"] };
            let finished = Sandbox::finish(sandbox.command(&arguments));
            prop_assert!(matches!(finished.code, Some(0 | 1 | 3)), "{}", finished.stderr);
            let execution = Execution(serde_json::from_str(&finished.stdout).unwrap());
            for record in execution.steps().iter().chain([&execution.0]) {
                prop_assert!(["COMPLETED", "FAILED", "STOPPED"].contains(&record["status"].as_str().unwrap()));
                prop_assert!(record["ended_at"].is_string());
            }
            for name in execution.names() {
                prop_assert!(!completed.iter().any(|done| done == name), "{name} ran again");
                completed.extend((execution.step(name)["status"] == "COMPLETED").then(|| name.to_string()));
            }
            if finished.code == Some(0) {
                break;
            }
            prop_assert!(attempt < 5, "{}", finished.stderr);
        }
        let mut done: Vec<String> = sandbox.read("done").lines().map(String::from).collect();
        done.sort();
        expected.sort();
        prop_assert_eq!(done, expected);
    }

    #[test]
    fn the_counts_add_up_and_neither_chunk_size_nor_restarts_change_the_output(
        fates in fates(),
        sizes in vec(1..8usize, 3),
        limits in vec(0..8usize, 2),
        refuses in any::<bool>(),
    ) {
        let refuser = if refuses { "{sql: {db: shop.db, table: t}}" } else { "{discard: {}, when: fate != 'Refused'}" };
        let write = format!("write: [{{csv: {{path: out.csv}}, when: fate != 'Refused' OR {refuses}}}, {refuser}]");
        let sandbox = Sandbox::new();
        let line = |(n, fate): (usize, &Fate)| format!("{n}{},{fate:?}\n", if *fate == Fate::Unparsable { "x" } else { "" });
        sandbox.write("in.csv", format!("n,fate\n{}", fates.iter().enumerate().map(line).collect::<String>()));
        sandbox.sqlite("shop.db", "CREATE TABLE t (n, fate CHECK (fate != 'Refused'))");
        let mut skip_lines = Vec::new();
        // Each execution but the last may run into its skip limit.
        for (attempt, (size, limit)) in sizes.iter().zip([limits[0], limits[0] + limits[1], 99]).enumerate() {
            sandbox.job(&chunk(&[
                &format!("size: {size}"),
                "read: {csv: {path: in.csv, types: {n: int}}}",
                "process: [{filter: fate != 'Filtered'}, {validate: {bad: fate != 'Invalid'}}]",
                &write,
                &format!("skip: {{limit: {limit}, rejects: rejects.csv}}"),
                "sums: {total: n}",
            ]));
            let is_enough = fates.iter().filter(|fate| !matches!(fate, Fate::Written | Fate::Filtered)).count() <= limit;
            let code = i32::from(!is_enough);
            let execution = if attempt == 0 { sandbox.run(&[], code) } else { sandbox.restart(&[], code) };
            for which in ["metrics", "totals"] {
                let count = |name: &str| execution.step("load")[which][format!("{name}_count")].as_u64().unwrap();
                prop_assert_eq!(count("read"), ["write", "filter", "process_skip", "write_skip"].map(count).iter().sum::<u64>());
            }
            let skips = sandbox.json(&["skips", "job"], 0);
            skip_lines.extend(skips.as_array().unwrap().iter().map(|skip| skip["line"].to_string()));
            if is_enough {
                break;
            }
        }
        let with = |wanted: Fate| fates.iter().enumerate().filter(move |(_, fate)| **fate == wanted);
        let last = sandbox.latest().unwrap();
        let counts = [("write", Fate::Written), ("filter", Fate::Filtered), ("read_skip", Fate::Unparsable), ("process_skip", Fate::Invalid), ("write_skip", Fate::Refused)];
        last.assert_counts("load", "totals", &counts.map(|(name, fate)| (name, with(fate).count() as u64)));
        prop_assert_eq!(&last.step("load")["context"]["total"], &json!(with(Fate::Written).map(|(n, _)| n).sum::<usize>()));
        let written: String = with(Fate::Written).map(line).collect();
        prop_assert_eq!(sandbox.read("out.csv"), format!("n,fate\n{written}"));
        prop_assert_eq!(sandbox.sqlite("shop.db", "SELECT n || ',' || fate FROM t"), if refuses { written.trim_end() } else { "" });
        let skipped = fates.iter().enumerate().filter(|(_, fate)| !matches!(fate, Fate::Written | Fate::Filtered));
        let lines: Vec<String> = skipped.map(|(n, _)| (n + 2).to_string()).collect();
        prop_assert_eq!(&csv_records(&sandbox.read("rejects.csv")).iter().map(|reject| reject[1].clone()).collect::<Vec<_>>(), &lines);
        prop_assert_eq!(skip_lines, lines);
        prop_assert!(hidden_files(&sandbox).is_empty());
    }
}

proptest! {
    #![proptest_config(config(5))]

    #[test]
    fn csv_is_read_as_written_and_the_csv_crate_agrees(rows in rows()) {
        let sandbox = assert_round_trip(&rows, "csv: {path: mid", "csv: {path: mid");
        let texts: Vec<String> = csv_records(&sandbox.read("mid")).into_iter().map(|mut record| record.remove(1)).collect();
        prop_assert_eq!(texts, rows.iter().map(|row| row.0.clone()).collect::<Vec<_>>());
        assert_round_trip(&rows, "csv: {path: mid.gz, delimiter: '|', line_ending: crlf", "csv: {path: mid.gz");
    }

    #[test]
    fn jsonl_xlsx_and_sqlite_are_read_as_written(rows in rows()) {
        assert_round_trip(&rows, "jsonl: {path: mid", "jsonl: {path: mid");
        assert_round_trip(&rows, "xlsx: {path: mid.xlsx", "xlsx: {path: mid.xlsx");
        assert_round_trip(&rows, "sql: {db: mid.db, table: t, create: true", "sql: {db: mid.db, query: SELECT * FROM t, key: k");
    }

    #[test]
    fn fixed_width_is_read_as_written(mut rows in rows()) {
        rows.iter_mut().for_each(|row| row.0 = row.0.replace(['\r', '\n'], "").trim().into());
        assert_round_trip(
            &rows,
            "fixed_width: {path: mid, widths: {k: 2, t: 28, n: 11, d: 12, b: 5, day: 10}",
            "fixed_width: {path: mid, columns: {k: 1-2, t: 3-30, n: 31-41, d: 42-53, b: 54-58, day: 59-68}",
        );
    }
}

proptest! {
    #![proptest_config(config(2))]

    /// The input is far larger than any buffer, so every kind of piece falls on a buffer's edge somewhere.
    #[test]
    fn a_reader_resumes_at_any_record(rows in rows(), fails_at in 1..12_000u32) {
        let records = || rows.iter().cycle().zip(0..12_000u32).map(|(row, k)| (k, &row.0));
        let mut writer = csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(Vec::new());
        writer.write_record(["k", "t"]).unwrap();
        records().for_each(|(k, t)| writer.write_record([&k.to_string(), t]).unwrap());
        let csv = String::from_utf8(writer.into_inner().unwrap()).unwrap();
        let items: Vec<Value> = records().map(|(k, t)| json!({"k": k, "t": t})).collect();
        let lines: String = items.iter().map(|item| format!("{item}\n")).collect();
        let files = [
            ("csv", "in", csv.clone().into_bytes()),
            ("csv", "in.gz", crate::cases::gzip(&csv)),
            ("csv", "in", format!("\u{feff}{csv}").encode_utf16().flat_map(u16::to_be_bytes).collect()),
            ("jsonl", "in", lines.clone().into_bytes()),
            ("json", "in", serde_json::to_vec_pretty(&items).unwrap()),
        ];
        for (kind, name, content) in files {
            let sandbox = chunk_job(&[
                "size: 7",
                &format!("read: {{{kind}: {{path: {name}, types: {{k: int}}}}}}"),
                &format!("process: [{{validate: {{not yet: k != {fails_at}}}}}]"),
                "write: [{jsonl: {path: out}}]",
            ]);
            sandbox.write(name, content);
            sandbox.run(&[], 1).assert_counts("load", "metrics", &[("write", u64::from(fails_at / 7 * 7))]);
            edit(&sandbox, "job.yaml", "k != ", "k != -");
            sandbox.restart(&[], 0);
            prop_assert!(sandbox.read("out") == lines);
        }
    }
}
