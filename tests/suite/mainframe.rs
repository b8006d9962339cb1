//! EBCDIC, records without line ends, and COBOL's numbers.

use crate::{
    cases::{chunk_job, csv_records, each, edit, fixture},
    readers::{assert_reads, assert_refuses, copy_job, items},
    sandbox::assert_mentions,
};

const PAGES: [&str; 5] = ["ibm037", "ibm273", "ibm500", "ibm1047", "ibm1140"];

/// What `iconv` makes of each byte.
fn characters(page: &str) -> Vec<char> {
    String::from_utf8(fixture(&format!("{page}.utf8"))).unwrap().chars().collect()
}

fn encoded(text: &str, page: &str) -> Vec<u8> {
    let characters = characters(page);
    text.chars().map(|c| characters.iter().position(|known| *known == c).unwrap() as u8).collect()
}

#[test]
fn every_byte_of_a_code_page_is_what_iconv_says_both_ways() {
    each(PAGES, |page| {
        let record = |byte| [0xc1, byte, 0xc1];
        let read =
            format!("read: {{fixed_width: {{path: in, record_length: 3, encoding: {page}, columns: {{t: 1-3}}}}}}");
        let write =
            format!("write: [{{fixed_width: {{path: out, widths: {{t: 3}}, encoding: {page}, line_ending: none}}}}]");
        let sandbox = chunk_job(&[&read, "write: [{jsonl: {path: out.jsonl}}]"]);
        sandbox.write("in", (0..=255).flat_map(record).collect::<Vec<u8>>());
        sandbox.run(&[], 0);
        let lines = characters(page).into_iter().map(|c| format!("{}\n", serde_json::json!({"t": format!("A{c}A")})));
        assert_eq!(sandbox.read("out.jsonl"), lines.collect::<String>());

        edit(
            &sandbox,
            "job.yaml",
            "write: [{jsonl: {path: out.jsonl}}]",
            &format!("{write}\n      skip: {{limit: 3}}"),
        );
        sandbox.run(&[], 0);
        let without_line_breaks = (0..=255).filter(|byte| ![0x0d, 0x15, 0x25].contains(byte));
        assert_eq!(
            std::fs::read(sandbox.path("out")).unwrap(),
            without_line_breaks.flat_map(record).collect::<Vec<_>>()
        );
    });
}

#[test]
fn every_text_reader_takes_ebcdic() {
    let cases = [
        ("csv encoding: IBM-273, types: {n: zoned(1)}", "t;n\nÄß;12ü\u{85}x;5ä\r\n", "{t:'Äß',n:-12.0} {t:'x',n:5.0}"),
        (
            "fixed_width encoding: cp273, units: bytes, columns: {t: 1-2, n: 3}",
            "Äß1\u{85}x 2",
            "{t:'Äß',n:'1'} {t:'x',n:'2'}",
        ),
        ("jsonl encoding: ibm273", "{\"t\":\"[Ä]\"}\n", "{t:'[Ä]'}"),
        ("xml items: r", "<?xml version=\"1.0\" encoding=\"IBM273\"?>\u{85}<r t='Ä'/>", "{t:'Ä'}"),
    ];
    each(cases, |(reader, text, expected)| assert_reads((reader, encoded(text, "ibm273"), expected)));
    assert_reads(("csv encoding: ibm037", "\u{feff}t\né\n", "{t:'é'}"));
}

#[test]
fn what_gnucobol_wrote_is_what_was_moved_there() {
    let reader = "fixed_width record_length: 49, \
        columns: {holder: 1-4, a: 5-9, b: 10-12, c: 13-18, d: 19-24, e: 25-26, f: 27-34, g: 35-49}, \
        types: {a: packed(2), b: packed(0), c: zoned(3), d: implied(2), e: binary(0), f: binary(2), g: packed(6)}";
    let expected = "{holder:'Ann',a:7654321.09,b:2026,c:1.250,d:2.50,e:2570,f:9999999999999999.99,g:9999999999999999999999.999999} \
                    {holder:'Bo',a:-0.01,b:0,c:-999.999,d:-0.05,e:-1,f:-33.38,g:-2020.200000}";
    assert_reads((reader, fixture("cobol.dat"), expected));
}

#[test]
fn no_byte_of_a_record_is_a_mark_a_line_end_or_a_blank() {
    let bytes = b"\xef\xbb\xbf\xff\xfe\x00\r\n\n   \x1a\x1a\x1a";
    let expected = "{n:-1066049} {n:-512} {n:854538} {n:2105376} {n:1710618}";
    assert_reads(("fixed_width record_length: 3, columns: {n: 1-3}, types: {n: binary(0)}", bytes, expected));
}

#[test]
fn a_bad_record_is_rejected_in_hex_by_its_number() {
    let reader = r"fixed_width record_length: 4, encoding: ibm037, skip_lines: 1, footer_lines: 1, nulls: ['\x4040'],
        columns: {p: 1-2, z: 3-4}, types: {p: packed(0), z: zoned(0)}";
    let records: [&[u8]; 8] = [
        b"\xc8\xc5\xc1\xc4",
        b"\x12\x3c\xf1\xd2",
        b"\x1a\x3c\xf1\xf2",
        b"\x12\x34\xf1\xf2",
        b"\x12\x3c\xf1\x92",
        b"\x12\x3c\xf1\x40",
        b"\x40\x40\x40\x40",
        b"\xc5\xd5\xc4\x40",
    ];
    let sandbox = copy_job(&reader.replace('\n', ""), records.concat());
    edit(&sandbox, "job.yaml", "size: 2", "skip: {limit: 4, rejects: bad.csv}");
    let context = sandbox.run(&[], 0).step("load")["context"].clone();
    assert_eq!(context, serde_json::json!({"preamble": "HEAD", "footer": "END "}));
    assert_eq!(items(&sandbox), "{p:123,z:-12} {p:null,z:null}");
    let rejects: Vec<String> =
        csv_records(&sandbox.read("bad.csv")).iter().map(|row| format!("{} {}", row[1], row[4])).collect();
    assert_eq!(rejects, ["3 1a3cf1f2", "4 1234f1f2", "5 123cf192", "6 123cf140"]);
}

#[test]
fn a_short_last_record_fails_until_the_file_is_whole() {
    let reader = "fixed_width record_length: 2, columns: {n: 1-2}, types: {n: binary(0)}";
    let sandbox = copy_job(reader, b"\0\x01\0\n\0\x03\0");
    edit(&sandbox, "job.yaml", "size: 2", "size: 2\n      skip: {limit: unlimited}");
    assert_mentions(sandbox.run(&[], 1).message(), &["in: record 4 ends after 1 of its 2 bytes"]);
    sandbox.write("in", b"\0\x01\0\n\0\x03\0\x04");
    sandbox.restart(&[], 0).assert_counts("load", "metrics", &[("read", 2)]);
    assert_eq!(items(&sandbox), "{n:1} {n:10} {n:3} {n:4}");
}

#[test]
fn numbers_without_a_point_come_from_any_reader_and_never_from_a_cut_line() {
    assert_reads(("jsonl types: {n: implied(2)}", "{\"n\":150}\n{\"n\":\"-5\"}", "{n:1.50} {n:-0.05}"));
    assert_reads(("csv types: {n: implied(2), m: implied(0)}", "n,m\n150,-7\n", "{n:1.50,m:-7}"));
    let cases: [(_, _, &[&str]); 4] = [
        ("jsonl types: {n: implied(2)}", "{\"n\":1.50}", &["'1.50' is not digits"]),
        ("csv types: {n: implied(2)}", "n\n1.50\n", &["'1.50' is not digits"]),
        ("csv types: {n: zoned(0)}", "n\n-15\n", &["'-15' is not a zoned number"]),
        ("fixed_width columns: {n: 1-6}, types: {n: implied(2)}", "1234\n", &["ends after 4 characters"]),
    ];
    each(cases, assert_refuses);
}

#[test]
fn layouts_that_cannot_be_are_refused() {
    let at_load = [
        ("fixed_width columns: {n: 1-2}, types: {n: packed(0)}", "`record_length`"),
        ("fixed_width records: {a: {starts_with: A, columns: {n: 2-3}, types: {n: binary(0)}}}", "`record_length`"),
        ("csv types: {n: binary(0)}", "`record_length`"),
        ("csv types: {n: zoned}", "zoned(2)"),
        ("csv encoding: ibm038", "ibm037"),
    ];
    each(at_load, |(reader, word)| {
        assert_mentions(&copy_job(reader, "").cli(&["validate", "job.yaml"], 2).stderr, &[word])
    });
    let csv = chunk_job(&["read: {range: {from: 1, to: 1}}", "write: [{csv: {path: out.csv, line_ending: none}}]"]);
    assert_mentions(&csv.cli(&["validate", "job.yaml"], 2).stderr, &["lf or crlf"]);
    let at_start: [(_, _, &[&str]); 3] = [
        ("fixed_width record_length: 4, columns: {n: 3-5}", "", &["`n`", "4 bytes"]),
        ("fixed_width record_length: 20, columns: {n: 1-17}, types: {n: packed(0)}", "", &["`n`", "16 bytes"]),
        ("fixed_width record_length: 4, units: characters, columns: {n: 1}", "", &["`units`"]),
    ];
    each(at_start, assert_refuses);
}
