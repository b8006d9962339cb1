//! Excel workbooks as people save them.

use std::io::{Cursor, Write};

use calamine::Data;
use zip::{ZipWriter, write::SimpleFileOptions};

use crate::{
    cases::{chunk, chunk_job, each, hidden_files, sheet_cells},
    sandbox::{Sandbox, assert_mentions},
};

/// A sheet is its name, its state, and rows of cells. A cell is a number, a text or `<c>` XML; style 1 is `00000`, and
/// style 2 a timestamp.
fn workbook(sheets: &[(&str, &str, &[&[&str]])]) -> Vec<u8> {
    let cell = |text: &&str| match text.parse::<f64>() {
        Ok(_) => format!("<c><v>{text}</v></c>"),
        Err(_) if text.starts_with("<c") => text.to_string(),
        Err(_) => format!(r#"<c t="inlineStr"><is><t>{text}</t></is></c>"#),
    };
    let link = |id: &str, role: &str, target: &str| {
        let roles = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
        format!(r#"<Relationship Id="{id}" Type="{roles}/{role}" Target="{target}"/>"#)
    };
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    let mut add = |name: &str, xml: String| {
        archive.start_file(name, SimpleFileOptions::default()).unwrap();
        archive.write_all(xml.as_bytes()).unwrap();
    };
    let (mut tabs, mut links) = (String::new(), String::new());
    for (name, state, rows) in sheets {
        let rows: String =
            rows.iter().map(|row| format!("<row>{}</row>", row.iter().map(cell).collect::<String>())).collect();
        add(&format!("xl/worksheets/{name}.xml"), format!("<worksheet><sheetData>{rows}</sheetData></worksheet>"));
        tabs += &format!(r#"<sheet name="{name}" state="{state}" r:id="{name}"/>"#);
        links += &link(name, "worksheet", &format!("worksheets/{name}.xml"));
    }
    add("_rels/.rels", format!("<Relationships>{}</Relationships>", link("book", "officeDocument", "xl/workbook.xml")));
    add("xl/_rels/workbook.xml.rels", format!("<Relationships>{links}</Relationships>"));
    add("xl/workbook.xml", format!("<workbook><sheets>{tabs}</sheets></workbook>"));
    let formats = r#"<numFmts><numFmt numFmtId="164" formatCode="00000"/></numFmts>"#;
    let styles = r#"<cellXfs><xf numFmtId="0"/><xf numFmtId="164"/><xf numFmtId="22"/></cellXfs>"#;
    add("xl/styles.xml", format!("<styleSheet>{formats}{styles}</styleSheet>"));
    archive.finish().unwrap().into_inner()
}

fn one_sheet(rows: &[&[&str]]) -> Vec<u8> {
    workbook(&[("Data", "visible", rows)])
}

fn reading(options: &str, more: &str, file: Vec<u8>) -> Sandbox {
    let read = format!("read: {{xlsx: {{path: '*.xlsx', {options}}}}}");
    let keys = chunk(&["size: 1", &read, "write: [{jsonl: {path: out}}]", more]);
    let sandbox = Sandbox::with_job(&format!("timezone: Europe/Berlin\n{keys}"));
    sandbox.write("a.xlsx", file);
    sandbox
}

/// The items on one line, without their double quotes.
fn written(sandbox: &Sandbox) -> String {
    sandbox.read("out").trim_end().replace("\"\"", "''").replace('"', "").replace('\n', " ")
}

const UNCALCULATED: &str = "<c><f>1+1</f><v/></c>";

#[test]
fn the_default_sheet_is_the_first_visible_one() {
    let file = workbook(&[
        ("Cache", "veryHidden", &[&["a"], &["1"]]),
        ("Old", "hidden", &[]),
        ("Data", "visible", &[&["a"], &["2"]]),
    ]);
    each([("", "{a:2}"), ("sheet: cache", "{a:1}")], |(options, expected)| {
        let sandbox = reading(options, "", file.clone());
        sandbox.run(&[], 0);
        assert_eq!(written(&sandbox), expected);
    });
}

#[test]
fn a_formula_needs_a_stored_result() {
    let empty_result = r#"<c t="str"><f>""</f><v></v></c>"#;
    let shared = r#"<c><f t="shared" si="0"/></c>"#;
    let rows: &[&[&str]] =
        &[&["a", "b"], &["1", UNCALCULATED], &["2", "<c><f>2*4</f><v>8</v></c>"], &["3", empty_result], &[shared]];
    let sandbox = reading("nulls: ['']", "skip: {limit: 2, only: [parse], rejects: bad}", one_sheet(rows));
    sandbox.run(&[], 0).assert_counts("load", "totals", &[("read", 2), ("read_skip", 2)]);
    assert_eq!(written(&sandbox), "{a:2,b:8} {a:3,b:null}");
    assert_mentions(&sandbox.read("bad"), &["a.xlsx,2,", "a.xlsx,5,", "field `b`", "no stored result"]);
}

#[test]
fn a_restart_passes_over_skipped_rows_of_formulas_once() {
    let rows = |last| one_sheet(&[&["a"], &["1"], &[UNCALCULATED], &["2"], &[UNCALCULATED], &[UNCALCULATED], &[last]]);
    let sandbox = reading("types: {a: int}", "skip: {limit: 3}", rows("x"));
    sandbox.run(&[], 1);
    sandbox.write("a.xlsx", rows("3"));
    sandbox.restart(&[], 0).assert_counts("load", "totals", &[("read", 3), ("read_skip", 3)]);
    assert_eq!(written(&sandbox), "{a:1} {a:2} {a:3}");
}

#[test]
fn only_a_text_field_takes_the_zeros_of_its_format() {
    let zip = r#"<c s="1"><v>501</v></c>"#;
    let sandbox = reading("types: {a: text, b: int}", "", one_sheet(&[&["a", "b", "c"], &[zip, zip, zip], &["7"]]));
    sandbox.run(&[], 0);
    assert_eq!(written(&sandbox), "{a:00501,b:501,c:501} {a:7,b:null,c:null}");
}

#[test]
fn a_refusal_says_what_to_do() {
    let cases: [(Vec<u8>, &[&str]); 10] = [
        (workbook(&[("Notes", "visible", &[&["Read me"]]), ("Data", "visible", &[])]), &["`a`", "`sheet`", "`Data`"]),
        (workbook(&[("Data", "hidden", &[&["a"]])]), &["visible", "`sheet`", "`Data`"]),
        (one_sheet(&[]), &["empty", "`sheet`"]),
        (one_sheet(&[&["a", "A"]]), &["repeated", "rename"]),
        (one_sheet(&[&["a", UNCALCULATED]]), &["header", "formula"]),
        (one_sheet(&[&["a"], &["46085"]]), &["46085", "format the cell as a date"]),
        (Vec::new(), &["empty", "copied whole"]),
        (one_sheet(&[&["a"]])[..200].to_vec(), &["copied whole"]),
        (b"\xd0\xcf\x11\xe0\xa1\xb1".to_vec(), &[".xls", "password"]),
        (b"a\n1\n".to_vec(), &["`csv`"]),
    ];
    each(0..cases.len(), |at| {
        assert_mentions(reading("types: {a: date}", "", cases[at].0.clone()).run(&[], 1).message(), cases[at].1);
    });
}

#[test]
fn a_glob_may_start_with_an_empty_sheet_and_each_file_has_its_own_preamble() {
    let sandbox = reading("types: {a: int}", "", one_sheet(&[&["Title"], &["a"], &["1"]]));
    assert_eq!(sandbox.run(&[], 0).step("load")["context"]["preamble"], "Title");
    sandbox.write("b.xlsx", one_sheet(&[&["a"], &["2"]]));
    assert_eq!(sandbox.run(&[], 0).step("load")["context"]["preamble"], "");

    let sandbox = reading("", "", one_sheet(&[]));
    sandbox.write("b.xlsx", one_sheet(&[&["a"], &["2"]]));
    sandbox.run(&[], 0);
    assert_eq!(written(&sandbox), "{a:2}");
}

/// The hash is the one that version 0.1.0 stored for these rows.
#[test]
fn the_checkpoint_keeps_its_recipe() {
    let (twice, missing) = (r#"<c s="2"><v>46320.104166666664</v></c>"#, r#"<c t="e"><v>#N/A</v></c>"#);
    let zip = r#"<c s="1"><v>501</v></c>"#;
    let rows: &[&[&str]] =
        &[&["a", "b", "c"], &["1", twice], &[UNCALCULATED], &["2", missing, UNCALCULATED], &["3", zip, ""], &["x"]];
    let sandbox = reading("types: {a: int, b: text}", "skip: {limit: 3}", one_sheet(rows));
    sandbox.run(&[], 1);
    let hash = ["1,`timezone`", "2,#N/A", "3,501"]
        .iter()
        .fold(0, |hash, line| xxhash_rust::xxh3::xxh3_64_with_seed(line.as_bytes(), hash));
    let stored = sandbox.sqlite("state/repository.db", "SELECT * FROM step_execution_context");
    assert_mentions(&stored, &[&format!("\"rows\":3,\"hash\":{hash}")]);
}

#[test]
fn a_workbook_that_is_overwritten_while_it_is_read_fails_the_step() {
    let rows = [vec![&["a"][..]], vec![&["1"][..]; 3000]].concat();
    let wait = "process: [{run: [sh, -c, 'read l; : > a.xlsx; echo $l; cat']}]";
    assert_mentions(reading("", wait, one_sheet(&rows)).run(&[], 1).message(), &["a.xlsx", "changed"]);
}

#[test]
fn what_is_written_is_read_back_unchanged() {
    let texts = ["", " a ", "<&>\"", "a\r\nb\t", "\r", "\0\u{1b}\u{ffff}", "_x0041_", "_x0041\u{1}", "_x005F_x0041_"];
    let times = [
        "2026-07-01T10:00:00Z",
        "2026-07-01T10:00:00.025Z",
        "2026-07-01T10:00:00.123456Z",
        "2026-10-25T00:30:00Z",
        "2026-10-25T01:30:00Z",
        "1900-02-28T12:00:00Z",
        "9999-12-31T22:59:59.999Z",
        "2026-06-30T22:00:00Z",
        "1900-03-01T12:00:00Z",
    ];
    let line = |(text, time)| format!("{}\n", serde_json::json!({"t": text, "at": time}));
    let lines: String = texts.into_iter().zip(times).map(line).collect();
    let step = |id: &str, reader: &str, writer: &str| {
        format!(
            "  - {{id: {id}, chunk: {{read: {{{reader}, types: {{at: timestamp}}}}}}, write: [{{{writer}}}}}]}}}}\n"
        )
    };
    let there = step("there", "jsonl: {path: in", "xlsx: {path: mid.xlsx, sheet: 'R&D \"1\"'");
    let back = step("back", "xlsx: {path: mid.xlsx, sheet: 'R&D \"1\"'", "jsonl: {path: out");
    let sandbox = Sandbox::with_job(&format!("timezone: Europe/Berlin\nsteps:\n{there}{back}"));
    sandbox.write("in", &lines);
    sandbox.run(&[], 0);
    assert_eq!(sandbox.read("out"), lines);
    let is_clock: Vec<bool> =
        sheet_cells(&sandbox.path("mid.xlsx"))[1..].iter().map(|row| matches!(row[1], Data::DateTime(_))).collect();
    assert_eq!(is_clock, [true, true, false, false, false, false, true, true, true]);
}

#[test]
fn a_full_disk_is_a_plain_error_and_a_restart_builds_the_workbook() {
    let sandbox = chunk_job(&[
        "read: {range: {from: 1, to: 3000}}",
        "process: [{run: [sh, link.sh]}]",
        "write: [{xlsx: {path: out.xlsx}}]",
    ]);
    // The workbook is built beside its spool, under a name that is known once the step runs.
    sandbox
        .write("link.sh", "read l; for f in .out.xlsx.*.part; do ln -s /dev/full ${f%part}built; done; echo $l; cat");
    let failed = sandbox.cli(&["run", "job.yaml"], 1);
    assert_mentions(&failed.stderr, &["out.xlsx", "No space left"]);
    assert!(!failed.stderr.contains("Zip"), "{}", failed.stderr);
    sandbox.write("link.sh", "cat");
    sandbox.restart(&[], 0);
    assert_eq!((sheet_cells(&sandbox.path("out.xlsx")).len(), hidden_files(&sandbox)), (3001, vec![]));
}

#[test]
fn only_a_float_field_gets_the_digits_that_excel_hides() {
    let sum = "0.30000000000000004";
    let sandbox = reading("types: {a: float, b: decimal}", "", one_sheet(&[&["a", "b", "c"], &[sum, sum, sum]]));
    sandbox.run(&[], 0);
    assert_eq!(written(&sandbox), "{a:0.30000000000000004,b:0.3,c:0.3}");
}

#[test]
fn a_preview_tells_of_an_empty_first_sheet() {
    let sandbox = reading("", "", workbook(&[("Cover", "visible", &[]), ("Data", "visible", &[&["a"], &["1"]])]));
    assert_mentions(&sandbox.cli(&["preview", "job.yaml", "load"], 0).stderr, &["the sheet is empty", "Data"]);
}

#[test]
fn validate_warns_of_a_workbook_or_resubmit_file_that_another_step_writes() {
    let workbook = "{id: a, workbook: {path: out, sheets: {A: {csv: {path: in.csv}}}}}";
    let load = "{id: b, chunk: {read: {csv: {path: in.csv}}, skip: {limit: 1, resubmit: out}, write: [{discard: {}}]}}";
    let said = crate::cases::steps_job(&[workbook, load]).cli(&["validate", "job.yaml"], 0).stderr;
    assert_mentions(&said, &["`a` and `b` both write out"]);
}
