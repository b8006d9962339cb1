//! Output for people: chosen fields, marks, formats and zones, and the `workbook` step.

use std::{fs::File, io::read_to_string, os::unix::process::ExitStatusExt};

use calamine::{Data, Reader};

use crate::{
    cases::{chunk, each, edit, files_under, hidden_files, sheet_cells, steps_job},
    sandbox::{Sandbox, assert_mentions},
};

fn writing(writer: &str) -> Sandbox {
    let types = "{id: int, sum: decimal, ratio: float, day: date, at: timestamp}";
    let keys = [&format!("read: {{csv: {{path: in.csv, types: {types}}}}}"), &format!("write: [{{{writer}}}]")];
    let sandbox = Sandbox::with_job(&format!("timezone: Asia/Tokyo\n{}", chunk(&keys.map(String::as_str))));
    let first = "12345,\"=a\"\"b\",-1234567.50,1234.5,2026-03-01,2026-07-01T22:30:00Z";
    sandbox.write("in.csv", format!("id,name,sum,ratio,day,at\n{first}\n2,,,,,1900-01-01T00:00:00Z\n"));
    sandbox
}

#[test]
fn what_the_options_write() {
    let cases = [
        ("csv", "fields: [sum, id], decimal: ','", "sum,id\n\"-1234567,50\",12345\n,2\n"),
        (
            "csv",
            "fields: [id, sum, ratio], thousands: ., delimiter: ;",
            "id;sum;ratio\n12345;-1.234.567,50;1.234,5\n2;;\n",
        ),
        (
            "csv",
            "fields: [name, sum], thousands: ' ', escape_formulas: true",
            "name,sum\n\"'=a\"\"b\",-1 234 567.50\n\"\",\n",
        ),
        (
            "csv",
            "fields: [id, name, day], quote: always",
            "\"id\",\"name\",\"day\"\n\"12345\",\"=a\"\"b\",\"2026-03-01\"\n\"2\",\"\",\n",
        ),
        ("csv", "fields: id, bom: true, header: false", "\u{feff}12345\n2\n"),
        ("csv", "fields: [day, at], formats: {Day: '%d.%m.', at: '%d %H:%M'}", "day,at\n01.03.,02 07:30\n,01 09:00\n"),
        ("csv", "fields: at, formats: {at: '%H %Z'}, timezone: America/New_York", "at\n18 EDT\n19 EST\n"),
        // Paris was 9 minutes and 21 seconds ahead.
        ("csv", "fields: at, timezone: Europe/Paris", "at\n2026-07-02T00:30:00+02:00\n1900-01-01T00:09:00+00:09\n"),
        (
            "fixed_width",
            "widths: {ratio: 8, day: 5}, thousands: ., formats: {day: '%y%m'}",
            " 1.234,52603 \n             \n",
        ),
        ("jsonl", "fields: [day, id]", "{\"day\":\"2026-03-01\",\"id\":12345}\n{\"day\":null,\"id\":2}\n"),
    ];
    each(cases, |(kind, options, expected)| {
        let sandbox = writing(&format!("{kind}: {{path: out, {options}}}"));
        sandbox.run(&[], 0);
        assert_eq!(sandbox.read("out"), expected);
    });
}

#[test]
fn the_end_of_time_never_gets_a_year_of_five_digits() {
    let at_the_end = |options: &str| {
        let sandbox = writing(&format!("csv: {{path: out, fields: at, {options}}}"));
        edit(&sandbox, "in.csv", "1900-01-01T00:00:00Z", "9999-12-31T23:59:59Z");
        sandbox
    };
    let with_offsets = at_the_end("timezone: Europe/Berlin");
    with_offsets.run(&[], 0);
    assert_eq!(with_offsets.read("out"), "at\n2026-07-02T00:30:00+02:00\n9999-12-31T23:59:59Z\n");
    assert_mentions(at_the_end("formats: {at: '%Y%m%d'}").run(&[], 1).message(), &["line 3", "years 1 to 9999"]);

    let in_the_west = writing("csv: {path: out, fields: at}");
    edit(&in_the_west, "in.csv", "1900-01-01T00:00:00Z", "9999-12-31 23:59:59-05:00");
    in_the_west.run(&[], 0);
    assert_eq!(in_the_west.read("out"), "at\n2026-07-01T22:30:00Z\n9999-12-31T23:59:59-05:00\n");
}

#[test]
fn every_line_of_a_footer_has_the_line_ending() {
    each(["csv: {fields: id, header: false", "fixed_width: {widths: {id: 5}"], |writer| {
        let sandbox = writing(&format!(r#"{writer}, path: out, line_ending: crlf, footer: "A\nB\r\nC\n"}}"#));
        sandbox.run(&[], 0);
        assert_eq!(sandbox.read("out").replace(' ', ""), "12345\r\n2\r\nA\r\nB\r\nC\r\n");
    });
}

#[test]
fn utf_16_has_its_byte_order_mark_though_no_item_told_the_fields() {
    each(["csv: {", "fixed_width: {widths: {id: 5},"], |writer| {
        let write = format!("write: [{{{writer} path: out, encoding: utf-16, footer: A}}}}]");
        let sandbox = Sandbox::with_job(&chunk(&["read: {jsonl: {path: in.jsonl}}", &write]));
        sandbox.write("in.jsonl", "");
        sandbox.run(&[], 0);
        assert_eq!(std::fs::read(sandbox.path("out")).unwrap(), b"\xff\xfeA\0\n\0");
    });
}

#[test]
fn a_name_that_promises_a_zip_archive_is_warned_of() {
    let said = writing("csv: {path: out.zip}").cli(&["run", "job.yaml"], 0).stderr;
    assert_mentions(&said, &["out.zip is not put in a zip archive", ".gz"]);
}

#[test]
fn a_table_and_a_sheet_take_their_fields() {
    let xlsx = "xlsx: {path: out.xlsx, fields: [at], timezone: Europe/Berlin}";
    let sandbox = writing(&format!("{xlsx}}}, {{sql: {{db: t.db, table: t, create: true, fields: [day, id]}}"));
    sandbox.run(&[], 0);
    assert_eq!(sandbox.sqlite("t.db", "SELECT * FROM t"), "2026-03-01|12345\nNULL|2");
    let [Data::DateTime(clock)] = &sheet_cells(&sandbox.path("out.xlsx"))[1][..] else { panic!("not one time") };
    assert_eq!(clock.as_datetime().unwrap().to_string(), "2026-07-02 00:30:00");
}

#[test]
fn a_mistake_in_the_options_is_named() {
    let cases = [
        ("fields: [id, nam]", 1, "`name`"),
        ("fields: [id, ID]", 1, "repeated"),
        ("fields: []", 1, "`fields` is empty"),
        ("formats: {dai: '%d'}", 1, "`day`"),
        ("formats: {name: '%d'}", 1, "not a date or a timestamp"),
        ("decimal: ',', thousands: ','", 1, "two different marks"),
        ("bom: true, encoding: ascii", 1, "byte order mark"),
        ("formats: {day: dd.mm.yyyy}", 2, "strftime"),
        ("timezone: Mars/Olympus", 2, "unknown time zone"),
        ("quote: never", 2, "needed or always"),
    ];
    each(cases, |(options, code, fault)| {
        assert_mentions(
            &writing(&format!("csv: {{path: out, {options}}}")).cli(&["run", "job.yaml"], code).stderr,
            &[fault],
        );
    });
}

fn report() -> Sandbox {
    let lines = "Lines: {csv: {path: in.csv, types: {amount: decimal}}}";
    let totals = "R&D: {sql: {db: t.db, query: SELECT * FROM t ORDER BY k DESC}}";
    let sandbox =
        steps_job(&[&format!("{{id: report, workbook: {{path: out/all.xlsx, sheets: {{{lines}, {totals}}}}}}}")]);
    sandbox.sqlite("t.db", "CREATE TABLE t (k TEXT); INSERT INTO t VALUES ('a'), ('b'), ('b')");
    sandbox.write("in.csv", "id,remark,amount\n007,=1+1 東京東京,10.50\n");
    sandbox
}

#[test]
fn a_workbook_has_a_fitted_sheet_for_each_reader() {
    let sandbox = report();
    sandbox.run(&[], 0).assert_counts("report", "totals", &[("read", 4), ("write", 4)]);
    let mut book: calamine::Xlsx<_> = calamine::open_workbook(sandbox.path("out/all.xlsx")).unwrap();
    let cells =
        |range: calamine::Range<Data>| range.cells().map(|cell| cell.2.to_string()).collect::<Vec<_>>().join(",");
    let sheets: Vec<_> =
        book.worksheets().into_iter().map(|(name, range)| format!("{name}: {}", cells(range))).collect();
    assert_eq!(sheets, ["Lines: id,remark,amount,007,=1+1 東京東京,10.5", "R&D: k,b,b,a"]);

    let mut archive = zip::ZipArchive::new(File::open(sandbox.path("out/all.xlsx")).unwrap()).unwrap();
    let first = read_to_string(archive.by_name("xl/worksheets/sheet1.xml").unwrap()).unwrap();
    assert_mentions(
        &first,
        &[
            "state=\"frozen\"",
            "max=\"1\" width=\"6\"",
            "max=\"2\" width=\"16\"",
            "r=\"B1\" s=\"1\"",
            "r=\"C1\" s=\"2\"",
        ],
    );
}

#[test]
fn a_workbook_appears_whole_or_not_at_all() {
    let sandbox = report();
    sandbox.write("out/all.xlsx", "older");
    edit(&sandbox, "in.csv", "10.50", "ten");
    assert_mentions(sandbox.run(&[], 1).message(), &["sheet `Lines`", "in.csv, line 2", "ten"]);
    assert_eq!(hidden_files(&sandbox), [""; 0]);
    edit(&sandbox, "in.csv", "ten", "10");
    let killed = sandbox.command(&["restart", "job"]).env("BATCH_TUI_CRASH_AT", "publishing:1").output().unwrap();
    assert_eq!((killed.status.signal(), sandbox.read("out/all.xlsx")), (Some(9), "older".into()));
    sandbox.restart(&[], 0).assert_counts("report", "totals", &[("write", 4)]);
    assert_eq!(files_under(&sandbox.path("out")), ["all.xlsx"]);
    assert_eq!(sheet_cells(&sandbox.path("out/all.xlsx"))[1][2], Data::Float(10.0));
}

#[test]
fn a_workbook_is_compressed_if_its_name_says_so() {
    let (plain, packed) = (report(), report());
    edit(&packed, "job.yaml", "all.xlsx", "all.xlsx.gz");
    plain.run(&[], 0);
    packed.run(&[], 0);
    let mut unpacked = Vec::new();
    let mut gzip = flate2::read::GzDecoder::new(File::open(packed.path("out/all.xlsx.gz")).unwrap());
    std::io::copy(&mut gzip, &mut unpacked).unwrap();
    assert_eq!(unpacked, std::fs::read(plain.path("out/all.xlsx")).unwrap());
    assert_eq!(files_under(&packed.path("out")), ["all.xlsx.gz"]);
}

#[test]
fn a_workbook_that_cannot_work_is_refused() {
    let cases = [
        ("R&D", "lines", 2, "another sheet"),
        ("R&D", "a/b", 2, "Excel refuses"),
        ("out/all.xlsx", "t.db", 1, "database"),
    ];
    each(cases, |(old, new, code, fault)| {
        let sandbox = report();
        edit(&sandbox, "job.yaml", old, new);
        assert_mentions(&sandbox.cli(&["run", "job.yaml"], code).stderr, &[fault]);
    });
}
