//! Files as people save them are read rightly, and ambiguous ones are refused by name.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

use crate::{
    cases::{chunk_job, csv_records, each, edit, gzip},
    sandbox::{Sandbox, assert_mentions},
};

/// A job that copies the file `in` to `out.jsonl`. The reader is its kind, then its options.
pub fn copy_job(reader: &str, content: impl AsRef<[u8]>) -> Sandbox {
    let (kind, options) = reader.split_once(' ').unwrap_or((reader, ""));
    let read = format!("read: {{{kind}: {{path: in, {options}}}}}");
    let sandbox = chunk_job(&["size: 2", &read, "write: [{jsonl: {path: out.jsonl}}]"]);
    sandbox.write("in", content);
    sandbox
}

/// The items on one line, without their quotes: `{a:1} {a:2}`. A text shows as `'text'`.
pub fn items(sandbox: &Sandbox) -> String {
    let keys = regex::Regex::new(r#""([^"]*)":"#).unwrap();
    keys.replace_all(sandbox.read("out.jsonl").trim_end(), "$1:").replace('"', "'").replace('\n', " ")
}

pub fn assert_reads<C: AsRef<[u8]>>((reader, content, expected): (&str, C, &str)) {
    let sandbox = copy_job(reader, content);
    sandbox.run(&[], 0);
    assert_eq!(items(&sandbox), expected);
}

pub fn assert_refuses<C: AsRef<[u8]>>((reader, content, words): (&str, C, &[&str])) {
    let sandbox = copy_job(reader, content);
    assert_mentions(sandbox.run(&[], 1).message(), words);
    assert!(!sandbox.exists("out.jsonl"));
}

#[test]
fn csv_as_people_save_it() {
    let files = [
        "sku,unit_qty\n007,5\nb,\n",
        "sku,unit_qty\r\n007,5\r\nb,",
        "sku,unit_qty\r007,5\rb,\r",
        "\u{feff}sku;unit_qty\n007; 5 \n;\n\nb;\n\n",
        "sku\tunit_qty\n007\t5\nb\t\n",
        "sku|unit_qty\n\"007\"|\"5\"\nb|\"\"\n",
        "Stock, as of today\n\n SKU ;Unit Qty\n007;5\nb;\n",
        "\"Sku\",\"UNIT-QTY\"\n007,+5\nb,  \n",
    ];
    let expected = "{sku:'007',unit_qty:5} {sku:'b',unit_qty:null}";
    each(files.map(|file| ("csv types: {sku: text, unit_qty: int}", file, expected)), assert_reads);
}

#[test]
fn csv_options_and_quoting() {
    let cases = [
        ("csv", "\n\na,b\n 1 ,\n", "{a:' 1 ',b:''}"),
        ("csv", "a,b\n5\" nail,\"x,\"\"y\"\"\nz\"\n", r"{a:'5\' nail',b:'x,\'y\'\nz'}"),
        ("csv", "a,,c\n1,2,3\n", "{a:'1',column_2:'2',c:'3'}"),
        ("csv", "a\nx;y\n", "{a:'x;y'}"),
        ("csv", "\"a,b,c\";d\n1;2\n", "{a,b,c:'1',d:'2'}"),
        ("csv", "a,b\n", ""),
        ("csv quote: none", "a,b\n\"1,2\"\n", r"{a:'\'1',b:'2\''}"),
        ("csv quote: \"'\"", "a,b\n'1,2',3\n", "{a:'1,2',b:'3'}"),
        ("csv delimiter: ';'", "a,b;c\n1,2;3\n", "{a,b:'1,2',c:'3'}"),
        ("csv columns: [x, y]", "1;2\n3;4\n", "{x:'1',y:'2'} {x:'3',y:'4'}"),
        ("csv columns: [x, y]", "", ""),
        ("csv skip_lines: 2, footer_lines: 1", "one \"\ntwo\na,b\n1,2\nEND 1\n\n", "{a:'1',b:'2'}"),
        ("csv nulls: [NA], types: {b: int}", "a,b\nNA,NA\n", "{a:null,b:null}"),
        (
            "csv decimal: ',', thousands: '.', types: {a: decimal, b: int}",
            "a;b\n-1.234,50;1.000\n",
            "{a:-1234.50,b:1000}",
        ),
    ];
    each(cases, assert_reads);
}

#[test]
fn csv_with_spaced_quotes_trailing_delimiters_and_escapes() {
    let cases = [
        ("csv", "a, \"b\"\n1,  \"x, \"\"y\"\"\"\n", r"{a:'1',b:'x, \'y\''}"),
        ("csv", "a,b\n1, \"big\" pump\n", r"{a:'1',b:' \'big\' pump'}"),
        ("csv", "a;b\n \"1;\n2\"; \"\"\r\n", r"{a:'1;\n2',b:''}"),
        ("csv", "a,b\n1,2,\n3,,\n", "{a:'1',b:'2'} {a:'3',b:''}"),
        ("csv", "a;b;\r\n1;2\r\n3;\r\n", "{a:'1',b:'2'} {a:'3',b:''}"),
        ("csv", "a\tb\n1\t\"2\"\t\n3\t4\n", "{a:'1',b:'2'} {a:'3',b:'4'}"),
        ("csv", "a,b,\n1,2,\n", "{a:'1',b:'2',column_3:''}"),
        ("csv columns: [a, b]", "1|2|\n3|4|\n", "{a:'1',b:'2'} {a:'3',b:'4'}"),
        (r"csv escape: \ ", "a,b\n\"5\\\" \\\\\",x\\,y\\\nz\n", r"{a:'5\' \\',b:'x,y\nz'}"),
        (r"csv escape: \ , nulls: [\N]", "a,b\n\\N,C:\\temp\n", r"{a:null,b:'C:\\temp'}"),
        (r"csv escape: \ , nulls: [\N]", "a,b\n\\\\N,\"\\\\N\"\n", r"{a:'\\N',b:'\\N'}"),
        (
            r"csv escape: \ , nulls: [\N], records: {d: {starts_with: D, columns: [tag, a, b]}}",
            "D,\\N,\\\\N\n",
            r"{record:'d',tag:'D',a:null,b:'\\N'}",
        ),
    ];
    each(cases, assert_reads);
    let refusals: [(_, _, &[&str]); 3] = [
        ("csv", "a,b\n1,2,\n3,4,5\n", &["line 3", "found 3"]),
        ("csv", "a,b\n1,2,\n3,4,\n5,\n", &["line 4", "found 1"]),
        ("csv", "a,b\n1,\"5\\\" nail\"\n", &["line 2", "`escape"]),
    ];
    each(refusals, assert_refuses);
}

#[test]
fn a_sep_line_is_never_a_header_or_an_item() {
    each(["sep=;", "SEP=;", "\"sep=;\"", "sep=;;"], |line| {
        assert_reads(("csv", format!("{line}\na;b\n1;2,3\n"), "{a:'1',b:'2,3'}"));
        assert_reads(("csv columns: [a, b]", format!("{line}\r\n1;2,3\r\n"), "{a:'1',b:'2,3'}"));
    });
}

#[test]
fn a_file_that_is_no_text_is_called_what_it_is() {
    let mut book = rust_xlsxwriter::Workbook::new();
    let cases = [
        (book.save_to_buffer().unwrap(), "`xlsx`"),
        (gzip("a\n1\n"), ".gz"),
        (b"\x28\xb5\x2f\xfd\0".into(), ".zst"),
        (b"PAR1\x15\0".into(), "`parquet`"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0".into(), ".xls"),
        (b"a.csv\0\0ustar\0".into(), "tar archive"),
        (b"a\0\n\0".into(), "utf-16le"),
    ];
    each(0..cases.len(), |case| assert_refuses(("csv", &cases[case].0, &["not text", cases[case].1])));
}

#[test]
fn a_bad_quote_in_the_first_line_costs_only_its_row() {
    each([",", ";", "\t", "|"], |delimiter| {
        let sandbox = copy_job("csv columns: [a, b]", "\"1\"x_2\n3_4\n5_6\n".replace('_', delimiter));
        edit(&sandbox, "job.yaml", "size: 2", "skip: {limit: 1}");
        sandbox.run(&[], 0);
        assert_eq!(items(&sandbox), "{a:'3',b:'4'} {a:'5',b:'6'}");
    });
}

#[test]
fn fixed_widths_may_count_bytes() {
    let cases: [(_, &[u8], _); 3] = [
        ("utf-8", "Åsa7\nBo  8\n".as_bytes(), "{name:'Åsa',n:'7'} {name:'Bo',n:'8'}"),
        ("shift_jis", b"\x93\x8c\x8b\x9e7\n\xb1\xb2  8\n", "{name:'東京',n:'7'} {name:'ｱｲ',n:'8'}"),
        ("windows-1252", b"\xc5sa\x807\n", "{name:'Åsa€',n:'7'}"),
    ];
    let reader = |encoding| format!("fixed_width units: bytes, encoding: {encoding}, columns: {{name: 1-4, n: 5-5}}");
    each(cases, |(encoding, content, expected)| {
        let sandbox = copy_job(&reader(encoding), content);
        let writer =
            format!("{{fixed_width: {{path: copy, units: bytes, encoding: {encoding}, widths: {{name: 4, n: 1}}}}}}");
        edit(&sandbox, "job.yaml", "write: [", &format!("write: [{writer}, "));
        sandbox.run(&[], 0);
        assert_eq!((&*items(&sandbox), &*std::fs::read(sandbox.path("copy")).unwrap()), (expected, content));
    });
    assert_refuses((&reader("utf-8"), "abcÅ7\n", &["line 1", "character"]));
}

#[test]
fn a_gzip_may_be_padded_with_zeros_but_with_nothing_else() {
    let cases = [("csv", "a\n", "1\n"), ("fixed_width columns: {a: 1-1},", "", "1"), ("json", "[{\"a\"", ":\"1\"}]")];
    each(cases, |(reader, start, end)| {
        let sandbox = copy_job(reader, "");
        edit(&sandbox, "job.yaml", "path: in,", "path: in.gz,");
        let padded = [gzip(start), vec![0; 3], gzip(end), vec![0; 70_000]].concat();
        sandbox.write("in.gz", &padded);
        sandbox.run(&[], 0);
        assert_eq!(items(&sandbox), "{a:'1'}");
        sandbox.write("in.gz", [&padded[..], b"more"].concat());
        assert_mentions(sandbox.run(&[], 1).message(), &["in.gz"]);
    });
}

#[test]
fn a_json_column_that_never_occurs_gets_a_warning() {
    let cases = [
        ("jsonl", "{\"a\":1}\n".repeat(3), true),
        ("json", "[{\"a\":1}]".into(), true),
        ("jsonl", "{\"a\":1}\n".repeat(30_000) + "{\"b\":null}", false),
        ("jsonl", String::new(), false),
    ];
    for (reader, content, warns) in cases {
        let stderr = copy_job(&format!("{reader} columns: [a, b]"), content).cli(&["run", "job.yaml"], 0).stderr;
        assert_eq!((stderr.contains("key `a`"), stderr.contains("key `b`")), (false, warns), "{stderr}");
    }
}

#[test]
fn types() {
    let dates =
        "2026-03-04|2026/3/4|4.3.2026|04 Mar 2026|4-Mar-2026|Mar 4, 2026|2026-03-04 00:00:00|2026-03-04T00:00:00";
    let cases = [
        ("date", dates, ["'2026-03-04'"; 8].join(" ")),
        ("date(%d/%m/%Y)", "03/04/2026", "'2026-04-03'".into()),
        ("bool", "TRUE|no|Y|n|1|0", "true false true false true false".into()),
        ("decimal", "1.10|-0.5|12345678901234567890.12345678", "1.10 -0.5 12345678901234567890.12345678".into()),
        ("decimal(2)", "1.005|-1.005|3", "1.01 -1.01 3.00".into()),
        ("float", "1.5|2.5e-1", "1.5 0.25".into()),
        ("int", "-9223372036854775808|007", "-9223372036854775808 7".into()),
        ("timestamp", "2026-03-04T05:06:07+02:00|2026-03-04 03:06:07", ["'2026-03-04T03:06:07Z'"; 2].join(" ")),
    ];
    each(cases, |(kind, cells, values)| {
        let reader = format!("csv delimiter: ';', types: {{v: '{kind}'}}");
        let expected: Vec<String> = values.split(' ').map(|value| format!("{{v:{value}}}")).collect();
        assert_reads((&reader, format!("v\n{}\n", cells.replace('|', "\n")), &expected.join(" ")));
    });
}

#[test]
fn what_is_ambiguous_or_broken_is_refused() {
    let cases: &[(&str, &str, &[&str])] = &[
        ("csv", "a,b;c\n1,2;3\n", &["delimiter"]),
        ("csv", "id,Name,name\n1,2,3\n", &["name"]),
        ("csv", "a,b\n1,2\n3\n", &["line 3"]),
        ("csv", "a,b\n1,2,3\n", &["line 2"]),
        ("csv", "a,b\n1,\"x\ny\"\n2,\"open\n3,4\n", &["line 4", "quote"]),
        ("csv types: {qty: int}", "sku,amount\n1,2\n", &["qty", "sku", "amount"]),
        ("csv types: {v: date}", "v\n03/04/2026\n", &["line 2", "03/04/2026", "date(%"]),
        ("csv types: {v: date}", "v\n2026-02-30\n", &["2026-02-30"]),
        ("csv types: {v: date}", "v\n2026-02-03 10:00:00\n", &["10:00"]),
        ("csv types: {v: date}", "v\n03.04.26\n", &["03.04.26"]),
        ("csv types: {v: date(%d/%m/%Y)}", "v\n03/04/26\n", &["03/04/26"]),
        ("csv types: {v: decimal}", "k;v\na;1,5\n", &["1,5", "decimal", "thousands"]),
        ("csv types: {v: decimal}", "v\n1_000\n", &["1_000"]),
        ("csv types: {v: decimal}", "v\n0.12345678901234567890123456789012\n", &["line 2"]),
        ("csv decimal: ',', types: {v: decimal}", "k;v\na;1.500\n", &["1.500"]),
        ("csv thousands: ',', types: {v: decimal}", "k;v\na;1,5\n", &["1,5"]),
        ("csv types: {v: int}", "v\n1.5\n", &["`v`", "1.5"]),
        ("csv types: {v: int}", "v\n9223372036854775808\n", &["9223372036854775808"]),
        ("csv types: {v: bool}", "v\nmaybe\n", &["maybe"]),
        ("jsonl", "{\"a\":1}\n{\"a\":\n", &["line 2"]),
        ("jsonl", "{\"a\":1}\n[1]\n", &["line 2"]),
        ("jsonl", "{\"a\":1}\n{\"a\":2}{\"a\":3}\n", &["line 2"]),
        ("json", "{\"a\":1}", &["array"]),
        ("json", "[{\"a\":1},\n{\"a\":2}", &["in"]),
        ("json", "[{\"a\":1}]\n[{\"a\":2}]", &["in"]),
        ("fixed_width columns: {n: 1-3}, types: {n: int}", "  1\n x2\n", &["line 2", "x2"]),
        ("xlsx", "a,b\n", &["in"]),
    ];
    each(cases.iter().copied(), assert_refuses);
}

#[test]
fn encodings() {
    let utf16: Vec<u8> = "\u{feff}a\tb\r\né€\t1\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let cases: [(_, &[u8], _); 4] = [
        ("csv encoding: windows-1252", b"a,b\n\xe9\x80,1\n", "{a:'é€',b:'1'}"),
        ("csv encoding: windows-1252", "\u{feff}a,b\né€,1\n".as_bytes(), "{a:'é€',b:'1'}"),
        ("csv", &utf16, "{a:'é€',b:'1'}"),
        ("fixed_width encoding: windows-1252, columns: {a: 1-2, b: 3-3}", b"\xe9\x801\n", "{a:'é€',b:'1'}"),
    ];
    each(cases, assert_reads);
    assert_refuses(("csv", b"a,b\nok,1\n\xe9,1\n", &["line 3", "encoding"]));
}

#[test]
fn fixed_width_and_json() {
    let fixed = "fixed_width columns: {name: 1-4, n: 5-7}, types: {n: int}, skip_lines: 1, footer_lines: 1";
    let cases = [
        (fixed, "HEAD\r\nÅsa   7\r\n\r\n Bo\r\nTAIL", "{name:'Åsa',n:7} {name:'Bo',n:null}"),
        ("jsonl", "{\"a\":1.10}\r\n\n{\"b\":[1,{\"c\":2.50}],\"a\":null}", "{a:1.10,b:null} {a:null,b:[1,{c:2.50}]}"),
        ("jsonl", "{\"a\":12345678901234567890.123,\"b\":\"\\u00e9\"}\n", "{a:12345678901234567890.123,b:'é'}"),
        ("jsonl", "{\"a\":123456789012345678901234567890123456789}\n", "{a:123456789012345678901234567890123456789}"),
        ("jsonl columns: [b]", "{\"a\":1,\"b\":true}\n", "{b:true}"),
        ("jsonl types: {n: int, d: date}", "{\"N\":\"5\",\"d\":\"4.3.2026\"}\n", "{n:5,d:'2026-03-04'}"),
        ("jsonl", "", ""),
        ("json", "\u{feff} [\n{\"a\": \"],\\\"\"},\n {\"a\": {\n\"b\": 1}} ]\n", r"{a:'],\''} {a:{b:1}}"),
        ("json", "[]", ""),
    ];
    each(cases, assert_reads);
}

#[test]
fn a_key_that_first_appears_late_is_never_dropped() {
    let sandbox = copy_job("jsonl", "{\"a\":1}\n".repeat(1000) + "{\"a\":1,\"late\":2}\n");
    assert_mentions(sandbox.run(&[], 1).message(), &["line 1001", "late"]);
}

#[test]
fn xlsx_cells_keep_their_types() {
    use rust_xlsxwriter::{ExcelDateTime, Format, Workbook};
    let mut workbook = Workbook::new();
    workbook.add_worksheet().write(0, 0, "cover").unwrap();
    let sheet = workbook.add_worksheet().set_name("Stock").unwrap();
    sheet.write(0, 1, "Stock list").unwrap().write_row(2, 1, ["Code", "Price", "Qty", "Day", "Ok"]).unwrap();
    sheet.write(4, 1, "007").unwrap().write(4, 2, 133.8).unwrap().write(4, 3, 5).unwrap().write(4, 5, true).unwrap();
    let (day, format) = (ExcelDateTime::from_ymd(2026, 3, 4).unwrap(), Format::new().set_num_format("yyyy-mm-dd"));
    sheet.write_with_format(4, 4, &day, &format).unwrap();
    let file = workbook.save_to_buffer().unwrap();
    assert_reads((
        "xlsx sheet: Stock, types: {qty: int}",
        &file,
        "{Code:'007',Price:133.8,qty:5,Day:'2026-03-04',Ok:true}",
    ));
    assert_refuses(("xlsx sheet: Stok", &file, &["Stok", "Stock"]));
    assert_refuses(("xlsx sheet: Stock, types: {price: int}", &file, &["5", "133.8"]));
}

#[test]
fn a_glob_is_read_in_order_and_each_file_by_its_own_header() {
    let sandbox = copy_job("csv types: {a: int}, footer_lines: 1", "");
    edit(&sandbox, "job.yaml", "path: in,", "path: 'parts/*',");
    assert_mentions(sandbox.run(&[], 1).message(), &["parts/*"]);
    sandbox.write("parts/1.csv", "a,b\n1,x\nEND\n");
    sandbox.write("parts/2.csv", "a,b\nEND\n");
    sandbox.write("parts/3.csv.gz", [gzip("Title\nline two\nB;A\ny;2\n"), gzip("z;3\nEND 2\n")].concat());
    let run = sandbox.run(&[], 0);
    assert_eq!(items(&sandbox), "{a:1,b:'x'} {a:2,b:'y'} {a:3,b:'z'}");
    assert_eq!(run.step("load")["context"], serde_json::json!({"preamble": "Title\nline two", "footer": "END 2"}));
    sandbox.write("parts/4.csv", "a,b,extra\n4,w,lost\nEND\n");
    assert_mentions(sandbox.run(&[], 1).message(), &["4.csv", "extra"]);
}

#[test]
fn a_path_that_exists_is_no_glob_and_a_cut_gzip_is_no_file() {
    let sandbox = copy_job("csv", "");
    edit(&sandbox, "job.yaml", "path: in,", "path: 'in[1].gz',");
    let whole = gzip("a\n1\n");
    sandbox.write("in[1].gz", &whole);
    sandbox.write("in1.gz", gzip("a\n2\n"));
    sandbox.run(&[], 0);
    assert_eq!(items(&sandbox), "{a:'1'}");
    sandbox.write("in[1].gz", &whole[..whole.len() - 6]);
    assert_mentions(sandbox.run(&[], 1).message(), &["in[1].gz"]);
}

#[test]
fn an_unclosed_quote_is_never_skipped() {
    each([10, 17 << 20], |length| {
        let sandbox = copy_job("csv", format!("a,b\n1,2\n3,\"{}\n", "x".repeat(length)));
        edit(&sandbox, "job.yaml", "size: 2", "skip: {limit: unlimited}");
        assert_mentions(sandbox.run(&[], 1).message(), &["line 3"]);
    });
}

#[test]
fn rejects_name_the_physical_line_and_keep_the_record() {
    let cases = [
        ("csv", "Title\r\nn,t\r\n1,\"a\r\nb\"\r\n\r\nx,\"c\nd\"\r\n2,e\r\n", "6", "x,\"c\nd\""),
        ("jsonl", "{\"n\":1}\n\n{\"n\": oops}\n{\"n\":2}\n", "3", "{\"n\": oops}"),
        ("json", "[\n{\"n\":1},\n{\"n\": \"x\"},\n{\"n\":2}]", "3", "{\"n\": \"x\"}"),
        ("fixed_width columns: {n: 1-2},", " 1\r\r=x rest\r 2", "3", "'=x rest"),
    ];
    each(cases, |(reader, content, line, record)| {
        let sandbox = copy_job(&format!("{reader} types: {{n: int}}"), content);
        edit(&sandbox, "job.yaml", "size: 2", "skip: {limit: 1, rejects: rejects.csv}");
        sandbox.run(&[], 0).assert_counts("load", "metrics", &[("read", 2), ("read_skip", 1)]);
        let rejects = csv_records(&sandbox.read("rejects.csv"));
        assert_eq!([0, 1, 2, 4].map(|column| &rejects[0][column]), ["in", line, "read", record]);
    });
}

#[test]
fn timestamps_without_an_offset_are_in_the_jobs_zone() {
    let sandbox = copy_job("csv types: {at: timestamp}", "at\n2026-07-01 12:00:00\n");
    edit(&sandbox, "job.yaml", "steps:", "timezone: Europe/Berlin\nsteps:");
    sandbox.run(&[], 0);
    assert_eq!(items(&sandbox), "{at:'2026-07-01T10:00:00Z'}");
}

#[test]
fn a_glob_does_not_feed_on_the_steps_own_output() {
    let sandbox = chunk_job(&["read: {csv: {path: '*.csv'}}", "write: [{csv: {path: all.csv}}]"]);
    ["part.csv", "all.csv"].iter().for_each(|file| sandbox.write(file, "a\n1\n"));
    Sandbox::finish(sandbox.command(&["run", "job.yaml"]));
    assert_eq!(sandbox.read("all.csv"), "a\n1\n");
}

#[test]
fn a_name_that_is_not_utf8_is_refused_only_if_the_glob_matches_it() {
    let sandbox = chunk_job(&["read: {csv: {path: 'in/*.csv'}}", "write: [{csv: {path: all.csv}}]"]);
    let add = |name: &[u8]| std::fs::write(sandbox.path("in").join(OsStr::from_bytes(name)), "a\n2\n").unwrap();
    sandbox.write("in/part.csv", "a\n1\n");
    add(b"M\xe4rz.txt");
    sandbox.run(&[], 0);
    assert_eq!(sandbox.read("all.csv"), "a\n1\n");
    add(b"M\xe4rz.csv");
    assert_mentions(sandbox.run(&[], 1).message(), &["rz.csv is not UTF-8", "rename it"]);
}
