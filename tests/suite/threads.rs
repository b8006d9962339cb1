//! What a step writes, skips, counts and reports doesn't depend on its threads, nor on its chunks' size.

use std::{collections::BTreeMap, fs};

use crate::{
    cases::{chunk_job, csv_records, each},
    dice::{Dice, seeds},
    sandbox::Execution,
};

/// Enough for several frames.
const RECORDS: usize = 2500;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Format {
    Csv,
    FixedWidth,
    JsonLines,
}

struct Input {
    format: Format,
    text: String,
    has_table: bool,
    skip_limit: usize,
    /// The id and the note of each item that is to be written.
    written: Vec<Vec<String>>,
    total: usize,
    /// `LINE,PHASE` of each record that is to be skipped.
    skipped: Vec<String>,
}

impl Input {
    fn random(format: Format, dice: &mut Dice) -> Self {
        let (ending, has_table) = (dice.pick(&["\n", "\r\n"]), dice.one_in(2));
        let text = if format == Format::Csv { format!("id,qty,note{ending}") } else { String::new() };
        let mut line = 1 + text.lines().count();
        let mut input = Self { format, text, has_table, skip_limit: 0, written: vec![], total: 0, skipped: vec![] };
        for id in 1..=RECORDS {
            let (qty, note) = (dice.below(200), random_note(format, dice));
            let record = input.record(id, if qty == 1 { "x".into() } else { qty.to_string() }, &note) + ending;
            match qty {
                0 => {}
                1 => input.skipped.push(format!("{line},read")),
                2 => input.skipped.push(format!("{line},process")),
                3 if has_table => input.skipped.push(format!("{line},write")),
                _ => {
                    input.written.push(vec![id.to_string(), note]);
                    input.total += qty;
                }
            }
            line += record.matches('\n').count();
            input.text += &record;
        }
        input.skip_limit = if dice.one_in(2) { input.skipped.len() } else { dice.below(input.skipped.len()) };
        input
    }

    fn record(&self, id: usize, qty: String, note: &str) -> String {
        match self.format {
            Format::Csv => format!("{id},{qty},\"{}\"", note.replace('"', "\"\"")),
            Format::FixedWidth => format!("{id:>6}{qty:>4}{note}"),
            Format::JsonLines => serde_json::json!({"id": id, "qty": qty, "note": note}).to_string(),
        }
    }

    fn reader(&self) -> &str {
        match self.format {
            Format::Csv => "csv: {",
            Format::FixedWidth => "fixed_width: {columns: {id: 1-6, qty: 7-10, note: 11-900}, ",
            Format::JsonLines => "jsonl: {",
        }
    }

    /// Everything that can be seen of a run.
    fn outcome(&self, threads: usize, size: usize) -> BTreeMap<&str, String> {
        let table = if self.has_table { ", {sql: {db: target.db, table: t}}" } else { "" };
        let sandbox = chunk_job(&[
            &format!("threads: {threads}"),
            &format!("size: {size}"),
            &format!("read: {{{}path: in, types: {{id: int, qty: int}}}}}}", self.reader()),
            "process: [{filter: qty != 0}, {validate: {two: qty != 2}}]",
            &format!("write: [{{csv: {{path: out.csv}}}}{table}]"),
            &format!("skip: {{limit: {}, rejects: rejects.csv}}", self.skip_limit),
            "sums: {total: qty}",
        ]);
        sandbox.write("in", &self.text);
        sandbox.sqlite("target.db", "CREATE TABLE t (id INTEGER, qty INTEGER CHECK (qty <> 3), note TEXT)");
        let execution: Execution = sandbox.run(&[], i32::from(self.skip_limit < self.skipped.len()));
        let step = execution.step("load");
        let file = |name| fs::read_to_string(sandbox.path(name)).unwrap_or_default();
        BTreeMap::from([
            ("message", execution.message().into()),
            ("counts", step["metrics"].to_string()),
            ("total", step["context"]["total"].to_string()),
            ("output", file("out.csv")),
            ("rejects", file("rejects.csv")),
            ("table", sandbox.sqlite("target.db", "SELECT group_concat(id), sum(qty), sum(length(note)) FROM t")),
        ])
    }

    fn assert_right(&self, outcome: &BTreeMap<&str, String>) {
        let rejected: Vec<_> = csv_records(&outcome["rejects"]).iter().map(|row| row[1..3].join(",")).collect();
        if self.skip_limit < self.skipped.len() {
            assert!(outcome["message"].contains("past the skip limit"), "{}", outcome["message"]);
            assert!(rejected.len() <= self.skip_limit && self.skipped.starts_with(&rejected), "{rejected:?}");
            return;
        }
        assert_eq!(rejected, self.skipped);
        assert_eq!(outcome["total"], self.total.to_string());
        let written = csv_records(&outcome["output"]).into_iter().map(|row| vec![row[0].clone(), row[2].clone()]);
        assert!(written.eq(self.written.iter().cloned()), "other items were written");
    }
}

/// With pieces that look like the end of a record, or like a whole one.
fn random_note(format: Format, dice: &mut Dice) -> String {
    let pieces = ["some plain words to fill the frames with", "größer €", "\"", ",", "\n", "\r\n", "\n7,7,\"x\"\n"];
    let pieces = if format == Format::FixedWidth { &pieces[..4] } else { &pieces };
    format!("a{}z", (0..dice.below(30)).map(|_| dice.pick(pieces)).collect::<String>())
}

fn is_the_same_for_any_threads_and_size(format: Format) {
    each(seeds(4), |seed| {
        let mut dice = Dice::new(3 * seed + format as u64);
        let input = Input::random(format, &mut dice);
        let size = dice.pick(&[7, 100, 1000]);
        let alone = input.outcome(1, size);
        input.assert_right(&alone);
        for threads in [2, 5] {
            for (name, value) in input.outcome(threads, size) {
                assert!(value == alone[name], "{name}, with {threads} threads:\n{value:.900}\n{:.900}", alone[name]);
            }
        }
        let resized = input.outcome(2, dice.pick(&[33, 5000]));
        input.assert_right(&resized);
        // A table's refusals come to light after all the other skips of their chunk.
        if !input.has_table {
            assert_eq!(resized["message"], alone["message"]);
        }
    });
}

#[test]
fn csv() {
    is_the_same_for_any_threads_and_size(Format::Csv);
}

#[test]
fn fixed_width() {
    is_the_same_for_any_threads_and_size(Format::FixedWidth);
}

#[test]
fn json_lines() {
    is_the_same_for_any_threads_and_size(Format::JsonLines);
}
