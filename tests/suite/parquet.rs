//! Parquet that other programs wrote, Parquet that they read, and restarts in the middle of a file.

#![cfg(feature = "parquet")]

use std::{fs::File, process::Command, sync::Arc};

use parquet::{
    data_type::Int32Type,
    file::{
        reader::{FileReader, SerializedFileReader},
        writer::SerializedFileWriter,
    },
    schema::{parser::parse_message_type, printer::print_schema},
};

use crate::{
    cases::{chunk, chunk_job, csv_records, each, edit, fixture, litter},
    readers::{assert_reads, assert_refuses, copy_job, items},
    sandbox::{Sandbox, assert_mentions},
};

fn in_berlin(reader: &str, content: Vec<u8>) -> Sandbox {
    let sandbox = copy_job(reader, content);
    edit(&sandbox, "job.yaml", "steps:", "timezone: Europe/Berlin\nsteps:");
    sandbox
}

#[test]
fn values_from_pyarrow_keep_their_types() {
    let sandbox = in_berlin("parquet", fixture("pyarrow-flat.parquet"));
    sandbox.run(&[], 0);
    let expected = "{i8:-7,i64:9223372036854775807,u32:4294967295,u64:18446744073709551615,f16:-1.5,f32:0.1,f64:0.1,\
        ok:true,text:'東京',bytes:'\\\\x00ff',uuid:'00000000-0000-0000-0000-000000000001',small:-0.05,\
        spark:123456789012345.50000000000000,wide:-1234567890123456789012345.2500,day:'1969-12-31',\
        time:'09:30:00.000001',utc:'2026-07-01T12:00:00.250Z',local:'2026-07-01T10:00:00.250Z',none:null}";
    let items = items(&sandbox);
    let (values, nulls) = items.split_once(' ').unwrap();
    assert_eq!((values, nulls.matches(":null").count()), (expected, 19));
}

#[test]
fn lists_maps_and_structs_become_json() {
    let expected = [
        r"{lists:[[1,null],[],null],map:{1:['a'],2:null},people:[{name:'A',born:'2000-01-02'},null],struct:{a:{b:1.50},c:['\'']}}",
        "{lists:[],map:{},people:[{name:null,born:null}],struct:{a:null,c:null}}",
        "{lists:null,map:null,people:null,struct:null}",
        "{lists:[[2]],map:{3:[]},people:[],struct:{a:{b:null},c:[]}}",
    ];
    assert_reads(("parquet", fixture("pyarrow-nested.parquet"), &expected.join(" ")));
}

#[test]
fn the_older_forms_of_a_list_are_read() {
    let cases = [
        ("repeated int32 v;", "{v:[1,2]} {v:[]}"),
        ("required group v (LIST) { repeated int32 element; }", "{v:[1,2]} {v:[]}"),
        ("required group v (LIST) { repeated group array { required int32 n; } }", "{v:[{n:1},{n:2}]} {v:[]}"),
    ];
    each(cases, |(field, expected)| {
        let (mut bytes, schema) = (Vec::new(), parse_message_type(&format!("message m {{ {field} }}")).unwrap());
        let mut file = SerializedFileWriter::new(&mut bytes, Arc::new(schema), Arc::default()).unwrap();
        let mut group = file.next_row_group().unwrap();
        let mut column = group.next_column().unwrap().unwrap();
        column.typed::<Int32Type>().write_batch(&[1, 2], Some(&[1, 1, 0]), Some(&[0, 1, 0])).unwrap();
        column.close().and_then(|()| group.close()).and_then(|_| file.close()).unwrap();
        assert_reads(("parquet", bytes, expected));
    });
}

#[test]
fn every_compression_and_encoding_gives_the_same_rows() {
    let row = |n| format!("{{n:{n},text:'t{}',at:'2026-07-01T12:00:00.250Z'}}", n % 7);
    let expected = (0..300).map(row).collect::<Vec<_>>().join(" ");
    each(["gzip", "lz4", "zstd", "none"], |way| {
        assert_reads(("parquet", fixture(&format!("pyarrow-{way}.parquet")), &expected));
    });
}

#[test]
fn columns_and_types_choose_from_what_duckdb_wrote() {
    let all = "{n:1,a:12.30,b:-12.30,c:1.500,at:'2026-07-01T10:00:00Z',choice:'x',json:{k:1.10},map:{k:[1,2]},struct:{a:'é'}}";
    let cases = [
        ("parquet columns: [n, a, b, c, at, choice, json, map, struct]", all),
        (
            "parquet columns: [AT, choice, n], types: {n: text, at: text}, nulls: [x]",
            "{at:'2026-07-01T10:00:00Z',choice:null,n:'1'}",
        ),
    ];
    each(cases, |(reader, expected)| assert_reads((reader, fixture("duckdb.parquet"), expected)));
    let refused: [(_, &[&str]); 3] = [
        ("parquet", &["in: column `span`", "`columns`"]),
        ("parquet columns: [choise]", &["in: it has no column `choise`", "did you mean `choice`"]),
        ("parquet columns: [n], types: {a: int}", &["missing `a`"]),
    ];
    each(refused, |(reader, words)| assert_refuses((reader, fixture("duckdb.parquet"), words)));
}

#[test]
fn a_value_that_fits_no_type_skips_only_its_row() {
    let sandbox = in_berlin("parquet", fixture("pyarrow-bad.parquet"));
    edit(&sandbox, "job.yaml", "size: 2", "skip: {limit: 3, rejects: bad.csv}");
    sandbox.run(&[], 0);
    let local = "local:'2026-07-01T10:00:00.250Z'";
    assert_eq!(items(&sandbox), format!("{{n:1,text:'a',amounts:[1],{local}}} {{n:5,text:'e',amounts:[4],{local}}}"));
    let expected = [["2", "`text`", "UTF-8"], ["3", "`amounts`", "more digits"], ["4", "`local`", "twice"]];
    for (reject, [row, field, word]) in csv_records(&sandbox.read("bad.csv")).iter().zip(expected) {
        assert_eq!(reject[1], row);
        assert_mentions(&reject[3], &[field, word]);
        assert_mentions(&reject[4], &[&format!("\"n\":{row}")]);
    }
}

#[test]
fn a_damaged_file_fails_by_name() {
    let whole = fixture("pyarrow-none.parquet");
    let mut flipped = whole.clone();
    flipped[500] ^= 1;
    let cases: [(&[u8], &[&str]); 4] = [
        (b"", &["in: it is no Parquet file"]),
        (b"a,b\n1,2\n3,4\n", &["in: it is no Parquet file"]),
        (&whole[..whole.len() - 1], &["in: ", "cut short"]),
        (&flipped, &["in: ", "row 1", "CRC"]),
    ];
    each(0..cases.len(), |case| assert_refuses(("parquet", cases[case].0, cases[case].1)));
}

#[test]
fn a_compression_that_is_not_read_is_named() {
    let sandbox = copy_job("parquet", "");
    write_parquet(&sandbox, "in", "{\"a\":1}", "");
    let mut file = std::fs::read(sandbox.path("in")).unwrap();
    // In the footer, the column's path is followed by its codec: 12 for zstd, 8 for brotli.
    let path = file.windows(4).rposition(|bytes| bytes == b"\x01a\x15\x0c").unwrap();
    file[path + 3] = 8;
    assert_refuses(("parquet", file, &["in: it is compressed with brotli", "zstd"]));
}

/// Writes a file from JSON lines.
fn write_parquet(sandbox: &Sandbox, name: &str, lines: &str, types: &str) {
    let read = format!("read: {{jsonl: {{path: in.jsonl, types: {{{types}}}}}}}");
    let maker = Sandbox::with_job(&chunk(&[&read, "write: [{parquet: {path: out.parquet}}]"]));
    maker.write("in.jsonl", lines);
    maker.run(&[], 0);
    sandbox.write(name, std::fs::read(maker.path("out.parquet")).unwrap());
}

#[test]
fn a_column_gets_the_type_that_holds_all_its_values() {
    let cases = [
        ("1 null", "", "INT64 v;", "1 null"),
        ("1 -0.125 2.5", "", "INT64 v (DECIMAL(18,3));", "1.000 -0.125 2.500"),
        ("1", "v: decimal", "INT64 v (DECIMAL(18,0));", "1"),
        ("-123456789012345678 0.5", "", "(16) v (DECIMAL(38,1));", "-123456789012345678.0 0.5"),
        (
            "-1e27 1e-28",
            "",
            "(32) v (DECIMAL(76,28));",
            "-1000000000000000000000000000.0 0.0000000000000000000000000001",
        ),
        ("1 \"a\" true", "", "v (STRING);", "'1' 'a' 'true'"),
        ("null", "v: date", "INT32 v (DATE);", "null"),
        ("null", "", "v (STRING);", "null"),
        ("[1] {}", "", "v (JSON);", "[1] {}"),
    ];
    each(cases, |(values, types, stored, back)| {
        let (sandbox, mut schema) = (copy_job("parquet", ""), Vec::new());
        let lines: String = values.split(' ').map(|value| format!("{{\"v\":{value}}}\n")).collect();
        write_parquet(&sandbox, "in", &lines, types);
        let file = SerializedFileReader::new(File::open(sandbox.path("in")).unwrap()).unwrap();
        print_schema(&mut schema, file.metadata().file_metadata().schema());
        assert_mentions(&String::from_utf8(schema).unwrap(), &[stored]);
        sandbox.run(&[], 0);
        assert_eq!(
            items(&sandbox),
            back.split(' ').map(|value| format!("{{v:{value}}}")).collect::<Vec<_>>().join(" ")
        );
    });
}

#[test]
fn row_groups_stay_in_order_and_share_the_most_places() {
    let set = "process: [{set: {amount: CASE WHEN n = 300 THEN 0.125 ELSE n END, pad: \"lpad('', 99000, 'x')\"}}]";
    let sandbox =
        chunk_job(&["read: {range: {from: 1, to: 300}}", set, "write: [{parquet: {path: in, compression: none}}]"]);
    sandbox.run(&[], 0);
    assert_eq!(SerializedFileReader::new(File::open(sandbox.path("in")).unwrap()).unwrap().num_row_groups(), 4);
    sandbox.job(&chunk(&["read: {parquet: {path: in, columns: [amount]}}", "write: [{csv: {path: out.csv}}]"]));
    sandbox.run(&[], 0);
    assert_eq!(
        sandbox.read("out.csv"),
        (1..300).fold("amount\n".to_string(), |all, n| all + &format!("{n}.000\n")) + "0.125\n"
    );
}

#[test]
fn a_restart_goes_on_if_the_rows_that_were_read_are_the_same() {
    let read = "read: {parquet: {path: '*.parquet', types: {n: int}}}";
    let sandbox = chunk_job(&["size: 100", read, "write: [{csv: {path: out.csv, header: false}}]"]);
    let line = |n: u32| format!("{{\"n\":\"{n}\",\"list\":[{n}]}}\n");
    let (first, second): (String, String) = ((0..250).map(line).collect(), (250..1000).map(line).collect());
    write_parquet(&sandbox, "1.parquet", &first, "");
    write_parquet(&sandbox, "2.parquet", &second.replace("\"777\"", "\"x\""), "");
    assert_mentions(sandbox.run(&[], 1).message(), &["2.parquet, line 528", "'x'"]);
    write_parquet(&sandbox, "2.parquet", &second.replace("[699]", "[996]"), "");
    assert_mentions(sandbox.restart(&[], 1).message(), &["2.parquet", "changed"]);
    write_parquet(&sandbox, "2.parquet", &second, "");
    sandbox.restart(&[], 0).assert_counts("load", "metrics", &[("read", 300)]);
    assert_eq!(sandbox.read("out.csv"), (0..1000).map(|n| format!("{n},[{n}]\n")).collect::<String>());
}

#[test]
fn a_killed_writer_gives_the_file_that_a_clean_run_gives() {
    let set = "process: [{throttle: 40}, {set: {amount: CASE WHEN n = 1 THEN 0.125 ELSE n END}}]";
    let prepare =
        || chunk_job(&["size: 2", "read: {range: {from: 1, to: 20}}", set, "write: [{parquet: {path: out}}]"]);
    let clean = prepare();
    clean.run(&[], 0);
    each(["checkpoint-saved:2", "files-finished:1"], |point| {
        let sandbox = prepare();
        assert_eq!(
            sandbox.command(&["run", "job.yaml"]).env("BATCH_TUI_CRASH_AT", point).output().unwrap().status.code(),
            None
        );
        sandbox.restart(&[], 0);
        assert_eq!(std::fs::read(sandbox.path("out")).unwrap(), std::fs::read(clean.path("out")).unwrap());
        assert!(litter(&sandbox).is_empty());
    });
}

#[test]
fn no_items_give_a_file_without_rows() {
    each(["", "n: int"], |types| {
        let sandbox = copy_job("parquet", "");
        write_parquet(&sandbox, "in", "", types);
        sandbox.run(&[], 0).assert_counts("load", "metrics", &[("read", 0)]);
    });
}

#[test]
fn a_globs_files_need_the_same_columns_in_any_order() {
    let sandbox = chunk_job(&["read: {parquet: {path: '*.parquet'}}", "write: [{jsonl: {path: out.jsonl}}]"]);
    write_parquet(&sandbox, "1.parquet", r#"{"a":1,"b":2}"#, "");
    write_parquet(&sandbox, "2.parquet", r#"{"B":4,"a":3}"#, "");
    sandbox.run(&[], 0);
    assert_eq!(items(&sandbox), "{a:1,b:2} {a:3,b:4}");
    write_parquet(&sandbox, "3.parquet", r#"{"a":5,"b":6,"c":7}"#, "");
    assert_mentions(sandbox.run(&[], 1).message(), &["3.parquet", "differ"]);
}

#[test]
#[ignore = "needs pyarrow and DuckDB"]
fn other_programs_read_what_is_written() {
    let types = "types: {n: int, price: decimal, big: decimal, ratio: float, ok: bool, day: date, at: timestamp}";
    let input = "n,price,big,ratio,ok,day,at,name\n\
                 -1,2.5,-1234567890123456789012.5,0.1,yes,1969-12-31,2026-03-01 12:00:00.000001+01:00,東京\n2,-0.125,,,,,,\n";
    let by_pyarrow =
        "import pyarrow.parquet as pq\nfor row in pq.read_table('out.parquet').to_pylist(): print(*row.values())";
    let by_duckdb =
        "SELECT * REPLACE (epoch_us(\"at\") AS \"at\"), typeof(price) FROM 'out.parquet' WHERE price < 3 AND n < 3";
    each(["zstd", "snappy", "none"], |compression| {
        let write = format!("write: [{{parquet: {{path: out.parquet, compression: {compression}}}}}]");
        let sandbox = chunk_job(&[&format!("read: {{csv: {{path: in.csv, {types}}}}}"), &write]);
        sandbox.write("in.csv", input);
        sandbox.run(&[], 0);
        let printed = |program: &str, arguments: &[&str]| {
            let output = Command::new(program).args(arguments).current_dir(sandbox.path("")).output().unwrap();
            String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
        };
        assert_eq!(
            printed("python3", &["-c", by_pyarrow]),
            "-1 2.500 -1234567890123456789012.5 0.1 True 1969-12-31 2026-03-01 11:00:00.000001+00:00 東京\n\
             2 -0.125 None None None None None \n"
        );
        assert_eq!(
            printed("duckdb", &["-list", "-noheader", "-c", by_duckdb]),
            "-1|2.500|-1234567890123456789012.5|0.1|true|1969-12-31|1772362800000001|東京|DECIMAL(18,3)\n\
             2|-0.125|NULL|NULL|NULL|NULL|NULL||DECIMAL(18,3)\n"
        );
    });
}

#[test]
fn the_end_of_time_in_any_zone_is_read_back() {
    let sandbox =
        chunk_job(&["read: {csv: {path: in.csv, types: {at: timestamp}}}", "write: [{parquet: {path: out.parquet}}]"]);
    sandbox.write("in.csv", "at\n9999-12-31 23:59:59-05:00\n");
    sandbox.run(&[], 0);
    let written = std::fs::read(sandbox.path("out.parquet")).unwrap();
    assert_reads(("parquet", written, "{at:'9999-12-31T23:59:59-05:00'}"));
}
